//! A node's own connection to PostgreSQL, for its heartbeat and for news.
//!
//! They share it, so a heartbeat waits behind no batch, and proves that news can still arrive.

use std::time::Instant;

use sqlx::Executor;
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::clock::{self, server_time};
use super::{NodeId, Result, Store};

/// Only a node that has itself been in touch for as long as another may be silent gives that one
/// up. So after an outage every node has its whole time to come back.
const BEAT: &str = concat!(
    "WITH time AS (",
    server_time!(),
    "), own AS (
        UPDATE nodes SET seen_at = now, steady_since =
            CASE WHEN $2 OR now - seen_at > timeout_ms / 2 THEN now ELSE steady_since END
        FROM time WHERE seq = $1 AND gone = 0 RETURNING steady_since
    ), lost AS (
        UPDATE nodes SET gone = 1 WHERE seq IN (
            SELECT seq FROM nodes, time, own
            WHERE gone = 0 AND seq <> $1 AND GREATEST(seen_at, own.steady_since) + timeout_ms < now
            FOR UPDATE OF nodes SKIP LOCKED)
        RETURNING name
    ), forgotten AS (
        DELETE FROM nodes WHERE seq IN (
            SELECT seq FROM nodes, time WHERE gone > 0 AND seen_at < now - 3600000
            FOR UPDATE OF nodes SKIP LOCKED)
    )
    SELECT now, EXISTS (SELECT FROM own), ARRAY (SELECT name FROM lost) FROM time"
);

/// Nothing sent here need outlast a crash of the server, so it does not wait for the disk. The
/// server keeps all news until each listener has had it, so it must drop one that is gone.
const SESSION: &str = "SET synchronous_commit = off; SET tcp_user_timeout = '30s';
    SET default_transaction_isolation = 'read committed'; SET jit = off";

pub struct Wire {
    listener: PgListener,
    is_new: bool,
}

pub struct Beat {
    /// False if this node has been given up.
    pub is_live: bool,
    /// The names of the nodes that it has just given up.
    pub lost: Vec<String>,
}

impl Store {
    pub async fn wire(&self) -> Result<Wire> {
        let options = self.postgres().expect("only PostgreSQL has a wire").clone();
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None);
        let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
        listener.eager_reconnect(false);
        listener.execute(SESSION).await?;
        listener.listen("netweir").await?;
        Ok(Wire {
            listener,
            is_new: true,
        })
    }
}

impl Wire {
    /// Says that the node is alive, and gives up those that have been silent for too long.
    pub async fn beat(&mut self, node: NodeId) -> Result<Beat> {
        let asked = Instant::now();
        let beat = sqlx::query_as(BEAT).bind(node);
        let beat = beat.bind(std::mem::take(&mut self.is_new));
        let (time, is_live, lost) = beat.fetch_one(&mut self.listener).await?;
        clock::set(time, asked);
        Ok(Beat { is_live, lost })
    }

    pub async fn leave(&mut self, node: NodeId) -> Result<()> {
        let leave = sqlx::query("UPDATE nodes SET gone = 2, seen_at = $2 WHERE seq = $1");
        let leave = leave.bind(node).bind(clock::now());
        leave.execute(&mut self.listener).await?;
        Ok(())
    }

    /// To every node, this one included.
    pub async fn send(&mut self, messages: &[String]) -> Result<()> {
        let send = sqlx::query("SELECT pg_notify('netweir', message) FROM unnest($1) AS message");
        send.bind(messages).execute(&mut self.listener).await?;
        Ok(())
    }

    /// It can be dropped without losing a message.
    pub async fn receive(&mut self) -> Result<String> {
        let closed = || std::io::Error::other("the server closed the connection");
        let message = self.listener.try_recv().await?.ok_or_else(closed)?;
        Ok(message.payload().to_owned())
    }
}
