//! The cache's files: a checksum, the head in MessagePack, and then the decoded body.
//!
//! A file gets its name only once it is whole, and one that fails its checksum is not there.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use blake3::{Hash, Hasher};
use bytes::Bytes;
use http::Version;
use serde::{Deserialize, Serialize};

use crate::model::Response;
use crate::model::settings::parse_headers;

const VERSIONS: [Version; 3] = [Version::HTTP_11, Version::HTTP_10, Version::HTTP_2];

pub struct Entry {
    pub stored: SystemTime,
    /// The address that answered, unless a proxy did.
    pub peer: Option<IpAddr>,
    /// Whether it was fetched free of the address rules.
    pub named: bool,
    pub response: Response,
}

#[derive(Serialize, Deserialize)]
struct Head {
    stored: SystemTime,
    peer: Option<IpAddr>,
    named: bool,
    status: u16,
    version: usize,
    headers: Vec<(String, Bytes)>,
}

#[derive(Clone)]
pub struct Shelf {
    pub folder: Arc<Path>,
}

impl Shelf {
    pub fn new(folder: PathBuf) -> Shelf {
        Shelf {
            folder: folder.into(),
        }
    }

    fn path(&self, key: Hash) -> PathBuf {
        let name = key.to_hex();
        self.folder.join(&name[..2]).join(&name[2..])
    }

    pub fn has(&self, key: Hash) -> bool {
        self.path(key).exists()
    }

    pub fn remove(&self, key: Hash) {
        let _ = fs::remove_file(self.path(key));
    }

    pub fn read(&self, key: Hash) -> Option<Entry> {
        let file = Bytes::from(fs::read(self.path(key)).ok()?);
        let (checksum, mut rest) = file.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        if blake3::hash(rest) != *checksum {
            return None;
        }
        let head: Head = rmp_serde::from_read(&mut rest).ok()?;
        Some(Entry {
            stored: head.stored,
            peer: head.peer,
            named: head.named,
            response: Response {
                status: head.status,
                version: *VERSIONS.get(head.version)?,
                headers: parse_headers(head.headers).ok()?,
                body: file.slice_ref(rest),
                ..Response::default()
            },
        })
    }

    /// Files the entry under `key`, and under `alias` too.
    pub fn write(&self, entry: &Entry, key: Hash, alias: Option<Hash>) -> io::Result<()> {
        let response = &entry.response;
        let headers = response.headers.iter();
        let version = VERSIONS.iter().position(|one| *one == response.version);
        let head = rmp_serde::to_vec(&Head {
            stored: entry.stored,
            peer: entry.peer,
            named: entry.named,
            status: response.status,
            version: version.unwrap_or_default(),
            headers: headers
                .map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_ref())))
                .collect(),
        });
        let head = head.map_err(io::Error::other)?;
        let checksum = Hasher::new()
            .update(&head)
            .update(&response.body)
            .finalize();
        let write = |path: &Path| {
            let mut options = OpenOptions::new();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            file.write_all(&[checksum.as_bytes(), &head[..]].concat())?;
            file.write_all(&response.body)
        };
        self.put(key, write)?;
        // Some file systems have no hard links.
        let link = |path: &Path| fs::hard_link(self.path(key), path).or_else(|_| write(path));
        alias.map_or(Ok(()), |alias| self.put(alias, link))
    }

    fn put(&self, key: Hash, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = self.path(key);
        make_folder_of(&path)?;
        let draft = path.with_extension(uuid::Uuid::now_v7().to_string());
        let put = make(&draft).and_then(|()| fs::rename(&draft, &path));
        put.inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// The folders that it makes are private.
pub fn make_folder_of(file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
