//! The one place where the service's stated limits are kept, for jobs and realtime calls alike.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::LazyLock;

use crate::crawl::Keeper;
use crate::worker;

static KEEPER: LazyLock<Keeper> = LazyLock::new(Keeper::default);

/// Goes on from the counts in the data folder.
pub fn keep_in(folder: &Path) {
    KEEPER.keep_in(folder.join("netweir.rates"));
}

/// A socket over which a worker of the project asks for turns.
pub fn socket_for(project: &str) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair()?;
    worker::turns::serve(KEEPER.link(project), ours)?;
    Ok(theirs.into())
}
