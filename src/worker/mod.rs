//! The processes that run spiders, and the messages that they and the daemon exchange.
//!
//! A template holds a project's compiled files and forks a worker whenever the daemon asks. Each
//! worker has one [`Role`], a socket to the daemon, and a pipe for what it prints.

mod job;
pub mod messages;
mod realtime;
mod reply;
mod route;
mod scrapyrt;
pub mod slate;
mod stream;
mod template;
pub mod turns;
pub mod wire;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use crate::crawl::Host;
use messages::{Inspected, Role};
pub use reply::Reply;
pub use scrapyrt::as_python_writes;
pub use template::run as run_template;

fn work(role: Role, host: &'static dyn Host, socket: UnixStream) -> io::Result<()> {
    match role {
        Role::Inspector => inspect(host, &socket),
        Role::Job => job::run(host, socket),
        Role::Realtime => realtime::run(host, socket),
    }
}

/// Loads each file that the daemon names, and answers with its spiders.
fn inspect(host: &dyn Host, socket: &UnixStream) -> io::Result<()> {
    loop {
        let file: PathBuf = wire::read(socket)?;
        wire::write::<Inspected>(socket, &host.inspect(&file))?;
    }
}
