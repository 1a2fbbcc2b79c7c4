//! Databases as the commands take them, and `netweir copy-db`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Exit;
use crate::service::{DATABASE, DataFolder, carry_rates};
use crate::store::{Database, Idle};

pub(super) const VARIABLE: &str = "NETWEIR_DB";

/// Where PostgreSQL's clients look for a password that their URL lacks.
const PASSWORD_VARIABLE: &str = "PGPASSWORD";

#[derive(clap::Args)]
#[command(after_help = "Stop the service first. PGPASSWORD can give a URL its password.")]
pub struct CopyDb {
    /// The service's data folder, SQLite file or PostgreSQL URL
    from: String,
    /// An empty database: postgres://USER:PASSWORD@HOST/NAME, or a folder or file for SQLite
    to: String,
}

/// Reads each, and puts their passwords out of other programs' sight. It must be called before
/// any thread starts. Errors are not clap's, which would show the text.
pub(super) fn read<const N: usize>(named: [(&str, &str); N]) -> Result<[Database; N], Exit> {
    let (mut databases, mut borrowed) = (Vec::new(), false);
    for (name, text) in named {
        let parsed = Database::parse(text).map_err(|why| Exit::Usage(format!("{name}: {why}")));
        let mut database = parsed?;
        match &mut database {
            Database::Sqlite(path) if path.is_dir() || text.ends_with('/') => path.push(DATABASE),
            Database::Sqlite(_) => {}
            Database::Postgres(url) => {
                // A kernel may forbid it, and the docs advise the variable.
                let _ = blot_argument(text);
                let has_own = url.query_pairs().any(|(name, _)| name == "password");
                if let (None, false, Ok(password)) =
                    (url.password(), has_own, std::env::var(PASSWORD_VARIABLE))
                {
                    url.query_pairs_mut().append_pair("password", &password);
                    borrowed = true;
                }
            }
        }
        databases.push(database);
    }
    if databases.iter().any(|one| one.file().is_none()) {
        // Otherwise a spider could read this process's memory, and /proc/PID/environ.
        nix::sys::prctl::set_dumpable(false).map_err(|cause| Exit::Failed(cause.to_string()))?;
    }
    for name in [VARIABLE]
        .into_iter()
        .chain(borrowed.then_some(PASSWORD_VARIABLE))
    {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::remove_var(name) };
    }
    Ok(databases.try_into().ok().expect("there is one for each"))
}

/// Writes stars over `text` in the command line that `ps` shows to every user.
fn blot_argument(text: &str) -> io::Result<()> {
    let line = fs::read("/proc/self/cmdline")?;
    let status = fs::read_to_string("/proc/self/stat")?;
    // The 48th field of proc_pid_stat(5) is where it lies, and the second is the name.
    let fields = status.rsplit(')').next().unwrap_or_default();
    let start = fields.split_whitespace().nth(45).unwrap_or_default();
    let start: u64 = start.parse().map_err(io::Error::other)?;
    for at in memchr::memmem::find_iter(&line, text) {
        let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
        memory.write_all_at(&vec![b'*'; text.len()], start + at as u64)?;
    }
    Ok(())
}

/// Keeps every daemon from a SQLite file, by the lock on its folder, unless that is `held` already.
pub(super) fn reserve(
    database: &Database,
    held: Option<&Path>,
) -> Result<Option<DataFolder>, Exit> {
    let Some(file) = database.file() else {
        return Ok(None);
    };
    let failed = |why: String| Exit::Failed(format!("cannot open {database}: {why}"));
    let file = file.canonicalize().or_else(|_| std::path::absolute(file));
    let file = file.map_err(|cause| failed(cause.to_string()))?;
    let folder = file.parent().unwrap_or(&file);
    if held.is_some() && folder.canonicalize().ok().as_deref() == held {
        return Ok(None);
    }
    match DataFolder::lock(folder) {
        Ok(None) => Err(failed(
            "a netweir serve is using its folder; stop it first".into(),
        )),
        locked => locked.map_err(|cause| failed(cause.to_string())),
    }
}

pub fn copy(args: CopyDb) -> Result<(), Exit> {
    let [from, mut to] = read([("FROM", &args.from), ("TO", &args.to)])?;
    if from.file().is_some() && to.file().is_some() {
        let why = "FROM or TO must be a postgres:// URL; to copy SQLite, copy the data folder";
        return Err(Exit::Usage(why.into()));
    }
    if from.file().is_some_and(|file| !file.exists()) {
        return Err(Exit::Usage(format!("FROM: there is no {from}")));
    }
    // A new name that is not a file's is meant for `--dir`.
    if let Database::Sqlite(path) = &mut to
        && !path.exists()
        && path.extension().is_none()
    {
        path.push(DATABASE);
    }
    let _reserved = (reserve(&from, None)?, reserve(&to, None)?);
    let copy = async {
        let closed = |one: &Database, cause| format!("cannot open {one}: {cause}");
        let source = (Idle::source(&from).await).map_err(|cause| closed(&from, cause))?;
        let target = (Idle::target(&to).await).map_err(|cause| closed(&to, cause))?;
        let copied = source.copy_to(target).await;
        let counts = copied.map_err(|cause| format!("cannot copy to {to}: {cause}"))?;
        if let Some(folder) = from.file().and_then(Path::parent) {
            let lost = |cause| format!("all is copied but the counts of its rates: {cause}");
            carry_rates(folder, &to).await.map_err(lost)?;
        }
        Ok(counts)
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build();
    let runtime = runtime.map_err(|cause| Exit::Failed(cause.to_string()))?;
    let counts = runtime.block_on(copy).map_err(Exit::Failed)?;
    let mut out = io::stdout();
    for (table, rows) in counts.iter().filter(|count| count.1 > 0) {
        let _ = writeln!(out, "{rows:>10} {table}");
    }
    let _ = writeln!(out, "Copied {from} to {to}, and checked every row.");
    Ok(())
}
