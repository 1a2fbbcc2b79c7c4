//! Copies a service from one database to another: every table, in one transaction.
//!
//! The tables are found from the migrations and the catalogue, so a new one needs nothing here.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures_util::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Executor, Row};

use super::connection::without_nul;
use super::{Database, Db, Error, Result, Sql, open};

/// One statement inserts this many rows, or ends with the row that takes it to this size.
const ROWS_AT_ONCE: usize = 64;
const BYTES_AT_ONCE: usize = 4 << 20;

/// A service that was started and given nothing has rows here, and is still empty.
const OF_NO_WORTH: [&str; 2] = ["nodes", "offers"];

const COLUMNS: &str =
    "SELECT table_name::text, column_name::text, udt_name::text, is_identity::text
    FROM information_schema.columns WHERE table_schema = current_schema()
    ORDER BY table_name, ordinal_position";

const REFERENCES: &str = "SELECT one.relname::text, other.relname::text FROM pg_constraint
    JOIN pg_class one ON one.oid = conrelid JOIN pg_class other ON other.oid = confrelid
    WHERE connamespace = current_schema()::regnamespace AND conrelid <> confrelid";

/// A database that no daemon is using.
pub struct Idle(Db);

struct Table {
    name: String,
    /// Each with PostgreSQL's name for its type.
    columns: Vec<(String, String)>,
    /// The column whose values the database gives out.
    counter: Option<String>,
}

#[derive(Hash)]
enum Value {
    Integer(Option<i64>),
    /// As its bits.
    Float(Option<u64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

/// Of some rows, in any order.
#[derive(Default, PartialEq)]
struct Tally {
    rows: u64,
    hash: u64,
}

impl Idle {
    /// One that holds a service. The caller keeps daemons from a SQLite file.
    pub async fn source(database: &Database) -> Result<Idle> {
        open::alone(database, true).await.map(Idle)
    }

    /// One that is made if need be.
    pub async fn target(database: &Database) -> Result<Idle> {
        open::alone(database, false).await.map(Idle)
    }

    /// Gives the rows of each table. At least one of the two must be PostgreSQL.
    pub async fn copy_to(self, target: Idle) -> Result<Vec<(String, u64)>> {
        let (mut from, mut to) = (self.0, target.0);
        let copied = copy(&mut from, &mut to).await;
        from.close().await;
        to.close().await;
        copied
    }
}

async fn copy(from: &mut Db, to: &mut Db) -> Result<Vec<(String, u64)>> {
    from.execute("BEGIN").await?;
    to.execute("BEGIN").await?;
    let ours = open::table_names().await?;
    let catalogue = if to.is_postgres() {
        &mut *to
    } else {
        &mut *from
    };
    let tables = tables(catalogue, &ours).await?;
    for Table { name, .. } in &tables {
        if OF_NO_WORTH.contains(&name.as_str()) {
            continue;
        }
        let any = AssertSqlSafe(format!("SELECT 1 FROM {name} LIMIT 1"));
        if to.fetch_optional(any).await?.is_some() {
            return Err(Error::Copy(format!(
                "the target is not empty: its table {name} has rows"
            )));
        }
    }
    let mut counts = Vec::new();
    for table in &tables {
        let name = &table.name;
        to.execute(AssertSqlSafe(format!("DELETE FROM {name}")))
            .await?;
        let sent = table.copy(from, to).await?;
        if table.tally(to).await? != sent {
            let why = format!("the table {name} did not read back as it was written");
            return Err(Error::Copy(why));
        }
        table.copy_counter(from, to).await?;
        if to.is_postgres() {
            to.execute(AssertSqlSafe(format!("ANALYZE {name}"))).await?;
        }
        counts.push((name.clone(), sent.rows));
    }
    // The next daemon need not wait to find that out.
    to.execute("UPDATE nodes SET gone = 1 WHERE gone = 0")
        .await?;
    to.execute("COMMIT").await?;
    Ok(counts)
}

/// Those of these names, each after all that it refers to.
async fn tables(db: &mut Db, names: &[String]) -> Result<Vec<Table>> {
    let columns: Vec<(String, String, String, String)> =
        sqlx::query_as(COLUMNS).fetch_all(&mut *db).await?;
    let references: Vec<(String, String)> = sqlx::query_as(REFERENCES).fetch_all(db).await?;
    let (mut left, mut tables) = (names.to_vec(), Vec::new());
    while !left.is_empty() {
        let waits = |name| (references.iter()).any(|(one, on)| one == name && left.contains(on));
        let next = left.iter().position(|name| !waits(name));
        let name = left.remove(next.expect("no two tables refer to each other"));
        let own = || columns.iter().filter(|column| column.0 == name);
        tables.push(Table {
            columns: own().map(|one| (one.1.clone(), one.2.clone())).collect(),
            counter: own().find(|one| one.3 == "YES").map(|one| one.1.clone()),
            name,
        });
    }
    Ok(tables)
}

impl Table {
    fn select(&self) -> AssertSqlSafe<String> {
        // SQLite keeps a float that is whole as an integer.
        let shown = |(name, kind): &(String, String)| match kind.as_str() {
            "float8" => format!("CAST({name} AS DOUBLE PRECISION)"),
            _ => name.clone(),
        };
        let columns: Vec<_> = self.columns.iter().map(shown).collect();
        AssertSqlSafe(format!("SELECT {} FROM {}", columns.join(", "), self.name))
    }

    fn read(&self, row: &AnyRow) -> Result<Vec<Value>> {
        let read = |(at, (_, kind)): (usize, &(String, String))| {
            Ok(match kind.as_str() {
                "float8" => {
                    let number: Option<f64> = row.try_get(at)?;
                    // SQLite has no negative zero.
                    Value::Float(number.map(|number| (number + 0.0).to_bits()))
                }
                "text" => Value::Text(row.try_get::<Option<&str>, _>(at)?.map(without_nul)),
                "bytea" => Value::Blob(row.try_get(at)?),
                _ => Value::Integer(row.try_get(at)?),
            })
        };
        self.columns.iter().enumerate().map(read).collect()
    }

    async fn copy(&self, from: &mut Db, to: &mut Db) -> Result<Tally> {
        let (mut tally, mut batch, mut bytes) = (Tally::default(), Vec::new(), 0);
        let mut rows = sqlx::query(self.select()).fetch(from);
        while let Some(row) = rows.try_next().await? {
            let values = self.read(&row)?;
            tally.add(&values);
            bytes += values.iter().map(Value::size).sum::<usize>();
            batch.push(values);
            if batch.len() == ROWS_AT_ONCE || bytes >= BYTES_AT_ONCE {
                self.insert(to, std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            self.insert(to, batch).await?;
        }
        Ok(tally)
    }

    async fn insert(&self, db: &mut Db, rows: Vec<Vec<Value>>) -> Result<()> {
        let names: Vec<_> = self.columns.iter().map(|one| one.0.as_str()).collect();
        let (table, names) = (&self.name, names.join(", "));
        let mut insert = Sql::new(format!("INSERT INTO {table} ({names}) VALUES "));
        for (number, row) in rows.into_iter().enumerate() {
            insert.push(if number == 0 { "(" } else { ", (" });
            for (at, value) in row.into_iter().enumerate() {
                insert.push(if at == 0 { "" } else { ", " });
                match value {
                    Value::Integer(number) => insert.push_bind(number),
                    Value::Float(bits) => insert.push_bind(bits.map(f64::from_bits)),
                    Value::Text(text) => insert.push_bind(text),
                    Value::Blob(data) => insert.push_bind(data),
                };
            }
            insert.push(")");
        }
        insert.build().execute(db).await?;
        Ok(())
    }

    async fn tally(&self, db: &mut Db) -> Result<Tally> {
        let (mut tally, mut rows) = (Tally::default(), sqlx::query(self.select()).fetch(db));
        while let Some(row) = rows.try_next().await? {
            tally.add(&self.read(&row)?);
        }
        Ok(tally)
    }

    /// So that no number is given out twice, not even that of a row which was deleted.
    async fn copy_counter(&self, from: &mut Db, to: &mut Db) -> Result<()> {
        let (name, Some(column)) = (&self.name, &self.counter) else {
            return Ok(());
        };
        let sequence = format!("pg_get_serial_sequence('{name}', '{column}')");
        let given = match from.is_postgres() {
            true => format!("pg_sequence_last_value({sequence})"),
            false => format!("(SELECT seq FROM sqlite_sequence WHERE name = '{name}')"),
        };
        let last = format!("SELECT COALESCE({given}, MAX({column}), 0) FROM {name}");
        let last: i64 = sqlx::query_scalar(AssertSqlSafe(last))
            .fetch_one(from)
            .await?;
        let set = match to.is_postgres() {
            true => format!("SELECT setval({sequence}, GREATEST({last}, 1), {last} > 0)"),
            false => format!(
                "DELETE FROM sqlite_sequence WHERE name = '{name}';
                 INSERT INTO sqlite_sequence (name, seq) VALUES ('{name}', {last})"
            ),
        };
        to.execute(AssertSqlSafe(set)).await?;
        Ok(())
    }
}

impl Value {
    fn size(&self) -> usize {
        match self {
            Value::Text(Some(text)) => text.len(),
            Value::Blob(Some(data)) => data.len(),
            _ => 0,
        }
    }
}

impl Tally {
    fn add(&mut self, row: &[Value]) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        self.rows += 1;
        self.hash = self.hash.wrapping_add(hasher.finish());
    }
}
