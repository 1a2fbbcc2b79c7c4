//! The data folder: private to its owner, and used by one process at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PRIVATE: u32 = 0o700;

pub struct DataFolder {
    path: PathBuf,
    /// The kernel lets go of the lock when the daemon dies, however it dies.
    _lock: File,
}

impl DataFolder {
    pub fn claim(path: &Path) -> Result<DataFolder, String> {
        let name = path.display();
        let unusable = |cause| format!("cannot use {name} as the data folder: {cause}");
        DataFolder::lock(path).map_err(unusable)?.ok_or_else(|| {
            format!("another netweir serve is using {name}; stop it, or choose another --dir")
        })
    }

    /// `None` if another process has it.
    pub fn lock(path: &Path) -> io::Result<Option<DataFolder>> {
        let path = create(path)?;
        let lock = File::open(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(DataFolder { path, _lock: lock })),
            Err(TryLockError::Error(cause)) => Err(cause),
            Err(TryLockError::WouldBlock) => Ok(None),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn create(path: &Path) -> io::Result<PathBuf> {
    let mut folders = DirBuilder::new();
    folders.recursive(true).mode(PRIVATE).create(path)?;
    // A folder that holds other things is not ours to close; our files in it are private anyway.
    if fs::read_dir(path)?.next().is_none() {
        let private = fs::set_permissions(path, Permissions::from_mode(PRIVATE));
        // A mounted volume may belong to someone else.
        private.or_else(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied => Ok(()),
            _ => Err(cause),
        })?;
        // By default it lies in the project's checkout, and it holds the secrets of jobs.
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        options.open(path.join(".gitignore"))?.write_all(b"*\n")?;
    }
    path.canonicalize()
}
