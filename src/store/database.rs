//! Which database a user means, and how it is shown without its password.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use sqlx::postgres::PgConnectOptions;
use url::Url;

/// Those that the driver reads. It would pass over any other, and so over a misspelt `sslmode`.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

const FORM: &str = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
    with any of / ? # @ % in the password escaped, as in %2F";

/// It has no `Debug`, which would show the password.
#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Database {
    /// From a URL or a path. The error repeats nothing that may be part of a password.
    pub fn parse(text: &str) -> Result<Database, String> {
        let text = text.trim();
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => postgres(text),
            "sqlite" => sqlite(rest.strip_prefix("//").unwrap_or(rest)),
            // A file of such a name would only hide the mistake, and show the password.
            _ if text.contains(":/") || text.contains(['=', '"', '\'']) => Err(unknown()),
            _ if !scheme.is_empty() && !scheme.contains('/') => Err(unknown()),
            _ => sqlite(text),
        }
    }

    /// The file, if it is one.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Database::Sqlite(file) => Some(file),
            Database::Postgres(_) => None,
        }
    }
}

fn unknown() -> String {
    format!("that is neither a PostgreSQL URL nor a SQLite file; {FORM}")
}

fn sqlite(path: &str) -> Result<Database, String> {
    if path.is_empty() || path.contains(":memory:") || path.contains('?') {
        return Err("a SQLite database is a file, as in sqlite:/srv/netweir.db".into());
    }
    Ok(Database::Sqlite(path.into()))
}

fn postgres(text: &str) -> Result<Database, String> {
    let unreadable = || format!("the URL cannot be read; {FORM}");
    let mut url = Url::parse(text).map_err(|_| unreadable())?;
    // What follows an unescaped character of the password would pass for the name of a database.
    let has_stray = url.path().contains('@') || url.fragment().is_some();
    if has_stray || !url.has_authority() || percent_decode_str(url.path()).any(|byte| byte == 0) {
        return Err(unreadable());
    }
    if (url.query_pairs()).any(|(name, _)| !PARAMETERS.contains(&&*name)) {
        let known = PARAMETERS.join(", ");
        return Err(format!(
            "the URL has an unknown parameter; there are {known}"
        ));
    }
    if let Err(cause) = url.as_str().parse::<PgConnectOptions>() {
        let cause = std::error::Error::source(&cause).map(ToString::to_string);
        return Err(format!("the URL is wrong: {}", cause.unwrap_or_default()));
    }
    if !(url.query_pairs()).any(|(name, _)| name == "application_name") {
        (url.query_pairs_mut()).append_pair("application_name", "netweir");
    }
    Ok(Database::Postgres(url))
}

impl fmt::Display for Database {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Database::Sqlite(file) => file.display().fmt(out),
            Database::Postgres(url) => {
                let options: PgConnectOptions = url.as_str().parse().map_err(|_| fmt::Error)?;
                let (user, port) = (options.get_username(), options.get_port());
                let socket = options.get_socket().map(|path| path.to_string_lossy());
                let host = socket.unwrap_or(options.get_host().into());
                let name = options.get_database().unwrap_or(user);
                write!(out, "postgres://{user}@{host}:{port}/{name}")
            }
        }
    }
}
