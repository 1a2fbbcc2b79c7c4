//! Waits for a project's files to change.
//!
//! An event is only a cue to read the files and compare them. Each reading sets up its watches
//! afresh, each before what it covers is read, so no edit falls between two readings and no watch
//! stays on a folder that has been replaced.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use crate::crawl::Project;

/// A save is often several steps, so reading waits for this much quiet, but not for ever.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_WAIT: Duration = Duration::from_millis(300);

/// The kernel's own limit on the links in a path.
const MOST_LINKS: usize = 40;

pub struct Watch {
    /// Says where the project is.
    located: Arc<Project>,
    cue: Arc<Notify>,
    /// That of the last whole reading, and of the last one if it was cut short.
    watchers: [Option<RecommendedWatcher>; 2],
    /// Readings take a fifth of the time at most, however busy the folder.
    rested: Instant,
}

pub struct Reading {
    pub project: Result<Project, String>,
    /// Why edits may go unnoticed.
    pub unwatched: Option<String>,
}

impl Watch {
    pub fn new(located: Project) -> Watch {
        Watch {
            located: located.into(),
            cue: Arc::default(),
            watchers: [None, None],
            rested: Instant::now(),
        }
    }

    /// Waits for a cue. Cancel-safe.
    pub async fn cued(&self) {
        self.cue.notified().await;
    }

    /// Lets the events that follow a cue pass.
    pub async fn settle(&self) {
        let quiet = async { while timeout(QUIET, self.cued()).await.is_ok() {} };
        let _ = timeout(LONGEST_WAIT, quiet).await;
        sleep_until(self.rested).await;
    }

    pub async fn read(&mut self) -> Reading {
        let (located, cue, began) = (self.located.clone(), self.cue.clone(), Instant::now());
        let read = tokio::task::spawn_blocking(move || {
            let mut watches = Watches::new(cue);
            let project = located.read_again(&mut |path| watches.add(path));
            (project, watches)
        });
        let (project, watches) = read.await.expect("reading files does not panic");
        self.rested = Instant::now() + began.elapsed() * 4;
        match (watches.watcher, &project) {
            (None, _) => {}
            (watcher, Ok(_)) => self.watchers = [watcher, None],
            (watcher, Err(_)) => self.watchers[1] = watcher,
        }
        let unwatched = watches.failure.map(|cause| {
            format!("edits may go unnoticed: {cause}; raise the limits in /proc/sys/fs/inotify")
        });
        Reading { project, unwatched }
    }
}

/// The paths whose events are cues.
#[derive(Default)]
struct Cues {
    /// The project's folders, for anything in them.
    folders: HashSet<PathBuf>,
    /// Each file, and each name on the way to a file or folder.
    names: HashSet<PathBuf>,
}

impl Cues {
    fn include(&self, event: &Event) -> bool {
        let is_inside = |path: &Path| path.parent().is_some_and(|it| self.folders.contains(it));
        let mut paths = event.paths.iter();
        event.need_rescan() || paths.any(|path| self.names.contains(path) || is_inside(path))
    }
}

struct Watches {
    watcher: Option<RecommendedWatcher>,
    cues: Arc<Mutex<Cues>>,
    watched: HashSet<PathBuf>,
    failure: Option<notify::Error>,
}

impl Watches {
    fn new(cue: Arc<Notify>) -> Watches {
        let cues = Arc::<Mutex<Cues>>::default();
        let wanted = cues.clone();
        let handler = move |event: notify::Result<Event>| {
            let wanted = wanted.lock().expect("no holder panics");
            if event.is_err() || event.is_ok_and(|event| wanted.include(&event)) {
                cue.notify_one();
            }
        };
        // A write counts when its file is closed: before that the file is half written.
        let kinds =
            (EventKindMask::CORE - EventKindMask::MODIFY_DATA) | EventKindMask::ACCESS_CLOSE;
        let made = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds));
        let (watcher, failure) = match made {
            Ok(watcher) => (Some(watcher), None),
            Err(cause) => (None, Some(cause)),
        };
        Watches {
            watcher,
            cues,
            watched: HashSet::new(),
            failure,
        }
    }

    fn cues(&self) -> std::sync::MutexGuard<'_, Cues> {
        self.cues.lock().expect("no holder panics")
    }

    /// Watches a file or folder, and every step to it: a rename or a new link at any of them
    /// changes what the path means.
    fn add(&mut self, path: &Path) {
        let mut links = MOST_LINKS;
        let real = self.follow(PathBuf::new(), path, &mut links);
        if real.is_dir() {
            self.cues().folders.insert(real.clone());
        }
        // A file has a watch of its own for the writes that come through a mount or a hard link.
        self.watch(&real);
    }

    /// The real path of `path`, seen from the real folder `at`.
    fn follow(&mut self, mut at: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
        for part in path {
            if part == ".." {
                at.pop();
                continue;
            }
            let next = at.join(part);
            if self.cues().names.insert(next.clone()) {
                self.watch(&at);
            }
            at = match next.read_link() {
                Ok(target) if *links > 0 => {
                    *links -= 1;
                    self.follow(at, &target, links)
                }
                _ => next,
            };
        }
        at
    }

    fn watch(&mut self, path: &Path) {
        // What is missing or closed to us is covered by the watch on the step before it.
        if path.is_absolute()
            && self.watched.insert(path.to_owned())
            && let Some(watcher) = &mut self.watcher
            && let Err(cause) = watcher.watch(path, RecursiveMode::NonRecursive)
            && matches!(cause.kind, notify::ErrorKind::MaxFilesWatch)
        {
            self.failure = Some(cause);
        }
    }
}
