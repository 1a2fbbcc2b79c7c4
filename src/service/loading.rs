//! Finds the spiders of a version, by having short-lived forks load its files.
//!
//! A file that fails costs only its own spiders, and one that is slow keeps no other waiting.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::redact;
use super::template::{DIED_WITH_TEMPLATE, Worker};
use super::version::Version;
use crate::model::{Object, Secrets};
use crate::worker::messages::{Inspected, Role};

/// For one file to load. Enough for heavy libraries on a cold disk.
pub const LOAD_LIMIT: Duration = Duration::from_secs(20);

/// After this long on one file, the rest go to another inspector.
const SLOW: Duration = Duration::from_millis(150);
const MOST_INSPECTORS: usize = 4;

/// For a file whose template dies under it, which is seldom that file's doing.
const MOST_TRIES: usize = 3;

type Inspector = Worker<Inspected>;

/// Dropping it kills the inspectors.
pub struct Loading {
    pub version: Arc<Version>,
    /// What each file gave, of those that are done.
    pub results: BTreeMap<PathBuf, Inspected>,
    /// The files that differ from the version before, and are not done.
    edited: Vec<PathBuf>,
    queue: VecDeque<PathBuf>,
    running: JoinSet<(PathBuf, Inspected, Option<Inspector>)>,
    last_begun: Instant,
}

impl Loading {
    /// The files that `is_edited` picks are loaded first.
    pub fn new(version: Arc<Version>, is_edited: impl Fn(&Path) -> bool) -> Loading {
        let files = version.project.spider_files().map(Path::to_owned);
        let (edited, others): (Vec<_>, Vec<_>) = files.partition(|file| is_edited(file));
        Loading {
            queue: edited.iter().cloned().chain(others).collect(),
            edited,
            version,
            results: BTreeMap::new(),
            running: JoinSet::new(),
            last_begun: Instant::now(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty() && self.running.is_empty()
    }

    /// Whether a spider that is missing so far may yet turn up in another file.
    pub fn has_edits_left(&self) -> bool {
        !self.edited.is_empty()
    }

    /// Waits until one more file is done, if any is left. Cancel-safe.
    pub async fn step(&mut self) {
        while !self.is_done() {
            if self.running.is_empty() {
                self.begin(None);
            }
            let has_room = self.running.len() < MOST_INSPECTORS && !self.queue.is_empty();
            tokio::select! {
                Some(ended) = self.running.join_next() => {
                    let (file, result, inspector) = ended.expect("inspecting does not panic");
                    self.record(file, result);
                    return self.begin(inspector);
                }
                () = sleep_until(self.last_begun + SLOW), if has_room => self.begin(None),
            }
        }
    }

    fn begin(&mut self, mut inspector: Option<Inspector>) {
        let Some(file) = self.queue.pop_front() else {
            return;
        };
        let version = self.version.clone();
        self.last_begun = Instant::now();
        self.running.spawn(async move {
            let mut tries = 1..MOST_TRIES;
            loop {
                let inspected = async {
                    let mut inspector = match inspector.take() {
                        Some(inspector) => inspector,
                        None => version.fork(Role::Inspector).await?,
                    };
                    Ok::<_, String>((inspect(&mut inspector, &file).await?, inspector))
                };
                match inspected.await {
                    Ok((result, inspector)) => return (file, result, Some(inspector)),
                    Err(how) if how.ends_with(DIED_WITH_TEMPLATE) && tries.next().is_some() => {}
                    Err(how) => return (file, Err(how), None),
                }
            }
        });
    }

    fn record(&mut self, file: PathBuf, result: Inspected) {
        self.edited.retain(|other| *other != file);
        let result = result.map_err(|message| Secrets::default().scrub(&message));
        let has_settings = result.iter().flatten().any(|one| !one.settings.is_empty());
        self.results.insert(file, result);
        if has_settings {
            let spiders = self.results.values().flatten().flatten();
            let secrets = redact::secrets(&Object::new(), spiders.map(|one| &one.settings));
            *self.version.secrets.lock().expect("no holder panics") = secrets;
        }
    }
}

/// What the file holds, or how it cost the inspector its life.
async fn inspect(inspector: &mut Inspector, file: &Path) -> Result<Inspected, String> {
    let conversation = async {
        // If this fails the inspector is gone, which reading finds too.
        let _ = inspector.outbox.send(&file).await;
        loop {
            tokio::select! {
                answer = inspector.inbox.next() => return answer,
                // The file prints the same again in each job, which has a log for it.
                _ = inspector.output.lines() => {}
            }
        }
    };
    match tokio::time::timeout(LOAD_LIMIT, conversation).await {
        Ok(Some(inspected)) => Ok(inspected),
        Ok(None) => {
            let how = inspector.process.finish_off().await;
            Err(format!("the process that was loading it {how}"))
        }
        Err(_) => Err(format!(
            "loading it took more than {} s; move slow work out of the file's top level",
            LOAD_LIMIT.as_secs()
        )),
    }
}
