//! The files of `migrations/`, which the program carries.
//!
//! Nodes of the last release go on running while one of the next migrates their database. So a
//! migration only adds, and what it adds has a default.
//!
//! `sqlx::migrate!` would do, but has the build compile SQLite and a TLS library a second time.

use include_dir::{Dir, include_dir};
use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/migrations");

/// Those in the database's folder, each named `NUMBER_DESCRIPTION.sql`.
pub(super) fn of(database: &str) -> Migrator {
    let folder = FILES.get_dir(database).expect("each database has a folder");
    let read = |file: &'static include_dir::File| {
        let (number, name) = file.path().file_stem()?.to_str()?.split_once('_')?;
        let (number, name) = (number.parse().ok()?, name.replace('_', " ").into());
        let sql = file.contents_utf8()?.into_sql_str();
        Some(Migration::new(
            number,
            name,
            MigrationType::Simple,
            sql,
            false,
        ))
    };
    let files = folder.files().map(read);
    Migrator::with_migrations(files.map(|read| read.expect("a migration")).collect())
}
