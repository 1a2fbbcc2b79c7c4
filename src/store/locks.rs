//! PostgreSQL's locks, held until the transaction ends. SQLite's one writer needs none.

use super::{Db, Result};

/// Locks the job that has this id.
pub(super) async fn job(db: &mut Db, id: &str) -> Result<()> {
    if db.is_postgres() {
        let lock = sqlx::query("SELECT 1 FROM jobs WHERE id = $1 FOR UPDATE");
        lock.bind(id).execute(db).await?;
    }
    Ok(())
}

/// Locks a name, for what has no row.
pub(super) async fn name(db: &mut Db, name: &str) -> Result<()> {
    if db.is_postgres() {
        let lock = sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))");
        lock.bind(name).execute(db).await?;
    }
    Ok(())
}
