//! `checkpoint=DIR`: a command's journal, as the one job of a database of its own.
//!
//! The crawl is unfinished for as long as the folder holds its record. Items go to the journal
//! first and to the outputs second, and the record goes only once the outputs are on disk.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::crawl::{Batch, Committed, Outcome, Project, Reason};
use crate::export::{Destination, Resumable};
use crate::model::{Fingerprint, Object};
use crate::service::DataFolder;
use crate::store::{self, Ending, Entry, Feed, Inputs, Lease, Order, Store};

const RECORD: &str = "checkpoint.json";
/// Holds the database, and whatever else an attempt leaves.
const JOURNAL: &str = "checkpoint.journal";
const JOB: &str = "crawl";

pub struct Checkpoint {
    folder: DataFolder,
    record: Record,
    /// A digest of the spider's file.
    source: Option<Fingerprint>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    spider: String,
    /// A digest, since arguments may be secrets.
    args: Fingerprint,
    /// Each output file, and its length when this crawl first had it.
    outputs: BTreeMap<String, u64>,
}

impl Checkpoint {
    /// Takes the folder for a run of the spider in `file`.
    pub fn claim(setting: &Path, file: &Path, spider: &str, args: &Object) -> Result<Self, String> {
        let path = Project::around(file).root.join(setting);
        let name = path.display();
        let unusable = |cause| format!("cannot use {name} as a checkpoint: {cause}");
        let folder = DataFolder::lock(&path).map_err(unusable)?.ok_or_else(|| {
            format!("another crawl is using the checkpoint {name}; stop it, or choose another")
        })?;
        let sorted: BTreeMap<_, _> = args.iter().collect();
        let args = Fingerprint::of(&serde_json::to_vec(&sorted).expect("arguments are JSON"));
        let record: Record = match fs::read(folder.path().join(RECORD)) {
            Ok(json) => serde_json::from_slice(&json).map_err(|cause| unusable(cause.into()))?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                remove_all(&folder.path().join(JOURNAL)).map_err(unusable)?;
                Record {
                    spider: spider.to_owned(),
                    args,
                    outputs: BTreeMap::new(),
                }
            }
            Err(cause) => return Err(unusable(cause)),
        };
        let source = fs::read(file).ok().map(|text| Fingerprint::of(&text));
        let other = match (record.spider == spider, record.args == args) {
            (true, true) => {
                return Ok(Checkpoint {
                    folder,
                    record,
                    source,
                });
            }
            (true, false) => "with other arguments".to_owned(),
            (false, _) => format!("of spider {}", record.spider),
        };
        Err(format!(
            "the checkpoint {name} holds an unfinished crawl {other}; run that again, choose \
             another checkpoint, or delete this one"
        ))
    }

    /// Lets an output tell this crawl's part of its file from the rest.
    pub fn adopt(&mut self, to: &mut Destination) -> io::Result<()> {
        let spools = self.folder.path().join(JOURNAL).join("spools");
        remove_all(&spools)?;
        // It holds cookies, and the folder around it may be open to others.
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&spools)?;
        let Some(path) = &to.path else { return Ok(()) };
        let kept = fs::metadata(path).ok().filter(|_| !to.overwrite);
        let length = kept.map_or(0, |found| found.len());
        let path = std::path::absolute(path)?;
        let outputs = &mut self.record.outputs;
        let start = *outputs.entry(path.display().to_string()).or_insert(length);
        to.resumable = Some(Resumable { start, spools });
        Ok(())
    }

    /// Begins an attempt.
    pub(super) async fn open(self) -> io::Result<(Journal, Committed)> {
        let opened = async {
            self.write_record()?;
            let file = self.folder.path().join(JOURNAL).join("netweir.db");
            let store = Store::open(&file).await?;
            let order = Order {
                project: String::new(),
                spider: self.record.spider.clone(),
                priority: 0.0,
                inputs: Inputs::default(),
            };
            store.add(JOB, &order, &order.inputs).await?;
            let suspended = Ending::Judged(Outcome {
                reason: Reason::Suspended,
                fault: None,
            });
            let suspended = Entry::of_log(String::new(), Some(suspended)).await;
            for last in store.leases().await? {
                store.commit(last.lease, &suspended).await?;
            }
            let lease = store.claim(&store::Taker::default()).await?.taken();
            let lease = lease.ok_or_else(no_job)?.lease;
            store::Result::Ok((store.committed(lease).await?, store, lease))
        };
        let (mut committed, store, lease) = opened.await.map_err(|cause| self.failed(cause))?;
        committed.source = self.source;
        let journal = Journal {
            checkpoint: self,
            store,
            lease,
            is_empty: committed.ledgers == 0,
        };
        Ok((journal, committed))
    }

    fn write_record(&self) -> io::Result<()> {
        let folder = self.folder.path();
        let draft = folder.join(JOURNAL).join(RECORD);
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&self.record)?)?;
        file.sync_all()?;
        fs::rename(draft, folder.join(RECORD))?;
        File::open(folder)?.sync_all()
    }

    fn failed(&self, cause: impl std::fmt::Display) -> io::Error {
        let name = self.folder.path().display();
        io::Error::other(format!("cannot use the checkpoint {name}: {cause}"))
    }
}

/// A checkpoint during an attempt.
pub struct Journal {
    checkpoint: Checkpoint,
    store: Store,
    lease: Lease,
    is_empty: bool,
}

impl Journal {
    /// Gives the items of earlier attempts to `write`, a page at a time.
    pub async fn each_page(
        &self,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let failed = |cause| self.checkpoint.failed(cause);
        let lines = self.store.lines(JOB, Feed::Items, 0, None).await;
        let mut lines = lines.map_err(failed)?.ok_or_else(no_job)?;
        while let Some(page) = lines.page().await.map_err(failed)? {
            write(&page)?;
        }
        Ok(())
    }

    pub async fn ledgers(&self, numbers: Range<u64>) -> io::Result<Vec<Bytes>> {
        let ledgers = self.store.ledgers(self.lease, numbers).await;
        ledgers.map_err(|cause| self.checkpoint.failed(cause))
    }

    /// Stores what a resume needs. The job itself never ends; `close` deletes it.
    pub async fn commit(&mut self, batch: &Batch) -> io::Result<()> {
        if (batch.outcome.as_ref()).is_some_and(|end| end.reason == Reason::NotStarted) {
            return Ok(());
        }
        self.is_empty &= batch.ledger.is_empty();
        let entry = Entry::of_batch(Batch {
            items: batch.items.clone(),
            ledger: batch.ledger.clone(),
            obsolete_ledgers: batch.obsolete_ledgers,
            snapshot: batch.snapshot.clone(),
            stats: batch.stats.clone(),
            ..Batch::default()
        });
        let stored = self.store.commit(self.lease, &entry.await).await;
        let stored = stored.and_then(|state| Ok(state.ok_or_else(no_job)?));
        stored
            .map(drop)
            .map_err(|cause| self.checkpoint.failed(cause))
    }

    /// Ends the attempt. If the crawl can go on, says how.
    pub async fn close(self, reason: &Reason) -> io::Result<Option<String>> {
        self.store.close().await;
        let folder = self.checkpoint.folder.path();
        let goes_on = match reason {
            Reason::NotStarted => !self.is_empty,
            Reason::MaxErrors
            | Reason::MaxMemory
            | Reason::Stuck
            | Reason::CodeChanged
            | Reason::LoginFailed => true,
            reason => !reason.is_judged(),
        };
        if goes_on {
            return Ok(Some(format!(
                "run the same command again to go on, or delete {} to start afresh",
                folder.display()
            )));
        }
        let clear = || {
            let outputs = self.checkpoint.record.outputs.keys().map(Path::new);
            for output in outputs.filter(|output| output.is_file()) {
                File::open(output)?.sync_all()?;
            }
            fs::remove_file(folder.join(RECORD))?;
            remove_all(&folder.join(JOURNAL))
        };
        clear().map_err(|cause| self.checkpoint.failed(cause))?;
        Ok(None)
    }
}

fn no_job() -> io::Error {
    io::Error::other("the checkpoint's database has lost its crawl")
}

fn remove_all(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|cause| match cause.kind() {
        ErrorKind::NotFound => Ok(()),
        _ => Err(cause),
    })
}
