//! Unpacks an egg, which is a ZIP file that nobody has vouched for.
//!
//! Only plain files and folders are made, inside a new folder whose name owes nothing to a caller.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use zip::ZipArchive;

pub const LARGEST_EGG: usize = 64 << 20;
const LARGEST_UNPACKED: u64 = 512 << 20;
const MOST_FILES: usize = 50_000;
const DEEPEST: usize = 32;

/// A folder that is deleted when nothing runs its code any more.
pub struct Unpacked(PathBuf);

impl Unpacked {
    /// Unpacks `egg` below `parent`. It blocks.
    pub fn new(egg: &[u8], parent: &Path) -> Result<Unpacked, String> {
        let mut archive = ZipArchive::new(Cursor::new(egg))
            .map_err(|_| "egg is not a ZIP file (if using curl, use egg=@path not egg=path)")?;
        if archive.len() > MOST_FILES {
            return Err(too_many());
        }
        let folder = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
        let folder = folder.map_err(|cause| format!("egg cannot be unpacked: {cause}"))?;
        // What the files claim is enough to refuse them, and too little to trust them.
        if archive.decompressed_size() > Some(LARGEST_UNPACKED.into()) {
            return Err(too_large());
        }
        let (mut room, mut folders) = (LARGEST_UNPACKED, HashSet::new());
        for index in 0..archive.len() {
            let broken = |cause| format!("egg is broken: {cause}");
            let mut file = archive.by_index(index).map_err(broken)?;
            let name = file.name().map_err(broken)?.into_owned();
            let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            if file.is_symlink() || !Path::new(&name).components().all(is_plain) {
                return Err(format!(
                    "egg holds {name:?}, which is a link or leads out of the egg"
                ));
            }
            // One short entry can imply a long chain of folders.
            let above = Path::new(&name).ancestors().skip(1);
            for (depth, parent) in above.enumerate() {
                if depth > DEEPEST || folders.len() > MOST_FILES {
                    return Err(too_many());
                }
                folders.insert(parent.to_owned());
            }
            let path = folder.path().join(&name);
            let written = if file.is_dir() {
                fs::create_dir_all(path).map(|()| 0)
            } else {
                let mode = 0o600 | (file.unix_mode().unwrap_or(0) & 0o100);
                write(&path, mode, Read::take(&mut file, room + 1))
            };
            let size =
                written.map_err(|cause| format!("egg's {name:?} cannot be unpacked: {cause}"))?;
            room = room.checked_sub(size).ok_or_else(too_large)?;
        }
        Ok(Unpacked(folder.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.0);
        // What an exit cuts short is cleared at the next start.
        let _ = std::thread::Builder::new().spawn(move || fs::remove_dir_all(folder));
    }
}

fn write(path: &Path, mode: u32, mut contents: impl Read) -> io::Result<u64> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(mode);
    io::copy(&mut contents, &mut options.open(path)?)
}

fn too_many() -> String {
    format!("egg holds more than {MOST_FILES} files or folders, or nests them over {DEEPEST} deep")
}

fn too_large() -> String {
    let most = LARGEST_UNPACKED >> 20;
    format!("egg unpacks to more than {most} MiB")
}
