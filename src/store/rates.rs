//! The ledgers of a cluster's stated limits, and the sites that rest. PostgreSQL alone has them.

use std::time::Duration;

use data_encoding::HEXLOWER;
use serde_json::{Value, json};

use super::{Result, Store, now};
use crate::crawl::{Folio, Rewrite};
use crate::model::Fingerprint;

const READ: &str = "SELECT time, subject, version, ledger
    FROM (SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT) AS time) AS clock
    LEFT JOIN rates ON subject = ANY (string_to_array($1, ' '))";

/// In one order on every node, so that two writes cannot each wait for the other.
const WRITE: &str = "INSERT INTO rates (subject, version, replaces, expires_at, ledger)
    SELECT subject, version, replaces, expires_at, decode(ledger, 'hex')
    FROM json_to_recordset(CAST($1 AS json))
        AS given (subject TEXT, version BIGINT, replaces BIGINT, expires_at BIGINT, ledger TEXT)
    ORDER BY subject
    ON CONFLICT (subject) DO UPDATE
        SET version = excluded.version, expires_at = excluded.expires_at, ledger = excluded.ledger
        WHERE rates.version = excluded.replaces
    RETURNING subject";

const REST: &str = "INSERT INTO rests (site, until)
    SELECT site, MAX(until) FROM json_to_recordset(CAST($1 AS json)) AS given (site TEXT, until BIGINT)
    GROUP BY site ORDER BY site
    ON CONFLICT (site) DO UPDATE SET until = GREATEST(rests.until, excluded.until)";

const SWEEP: &str = "WITH ended AS (DELETE FROM rests WHERE site IN
        (SELECT site FROM rests WHERE until < $1 FOR UPDATE SKIP LOCKED))
    DELETE FROM rates WHERE subject IN
        (SELECT subject FROM rates WHERE expires_at < $1 FOR UPDATE SKIP LOCKED)";

type Row = (i64, Option<String>, Option<i64>, Option<Vec<u8>>);

impl Store {
    /// The server's time in microseconds, and those of the ledgers that exist.
    pub async fn rate_ledgers(&self, keys: &[Fingerprint]) -> Result<(u64, Vec<Folio>)> {
        let subjects = Vec::from_iter(keys.iter().map(subject_of)).join(" ");
        let read = sqlx::query_as(READ).bind(subjects);
        let rows: Vec<Row> = read.fetch_all(&self.readers).await?;
        let time = rows.first().ok_or(sqlx::Error::RowNotFound)?.0;
        let folio = |(_, subject, version, data): Row| {
            let (key, version, data) = (key_of(&subject?)?, version?, data?);
            Some(Folio { key, version, data })
        };
        Ok((time as u64, rows.into_iter().filter_map(folio).collect()))
    }

    /// Gives the keys of those that nobody else had changed, and that were therefore written.
    pub async fn rewrite_rate_ledgers(&self, rewrites: &[Rewrite]) -> Result<Vec<Fingerprint>> {
        let row = |one: &Rewrite| {
            json!({
                "subject": subject_of(&one.folio.key),
                "version": one.folio.version,
                "replaces": one.replaces,
                "expires_at": one.expiry / 1000,
                "ledger": HEXLOWER.encode(&one.folio.data),
            })
        };
        let rows = Value::from_iter(rewrites.iter().map(row));
        let write = sqlx::query_scalar::<_, String>(WRITE).bind(rows.to_string());
        let written = write.fetch_all(&self.writer).await?;
        Ok(written.iter().filter_map(|one| key_of(one)).collect())
    }

    /// Gives each site with the end of its rest, for [`left_of`].
    pub async fn add_rests(&self, sites: &[(String, Duration)]) -> Result<Vec<(String, i64)>> {
        let end = |wait: &Duration| now() + wait.as_millis() as i64 + 1;
        let rests = Vec::from_iter(sites.iter().map(|(site, wait)| (site.clone(), end(wait))));
        let rows = (rests.iter()).map(|(site, until)| json!({"site": site, "until": until}));
        let add = sqlx::query(REST).bind(Value::from_iter(rows).to_string());
        add.execute(&self.writer).await?;
        Ok(rests)
    }

    pub async fn rests(&self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as("SELECT site, until FROM rests WHERE until > $1").bind(now());
        Ok(query.fetch_all(&self.readers).await?)
    }

    /// Deletes the ledgers and rests that hold nothing back any more.
    pub async fn sweep_rates(&self) -> Result<()> {
        sqlx::query(SWEEP).bind(now()).execute(&self.writer).await?;
        Ok(())
    }
}

/// How much is left of a rest that has this end.
pub fn left_of(until: i64) -> Duration {
    Duration::from_millis((until - now()).max(0) as u64)
}

fn subject_of(key: &Fingerprint) -> String {
    let [first, second]: [u64; 2] = (*key).into();
    format!("{first:016x}{second:016x}")
}

fn key_of(subject: &str) -> Option<Fingerprint> {
    let key = u128::from_str_radix(subject, 16).ok()?;
    Some([(key >> 64) as u64, key as u64].into())
}
