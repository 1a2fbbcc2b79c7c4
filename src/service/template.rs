//! The daemon's side of a template, and of the workers that it forks.
//!
//! Dropping a [`Process`] kills its worker. A template lives while it or a worker of its is held.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Child;
use tokio::sync::{SetOnce, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::egg::Unpacked;
use super::interpreter::Interpreter;
use super::output::Output;
use super::{TEMPLATE_COMMAND, TOKEN_VARIABLE, WEBHOOK_SECRET_VARIABLE};
use crate::crawl::Project;
use crate::worker::messages::{Command, Exited, RELEASE, Ready, Role, Setup};
use crate::worker::wire::{self, Inbox, Outbox};

pub const DIED_WITH_TEMPLATE: &str = "was stopped with its template process";

/// Enough to preload heavy libraries from a cold disk.
const LAUNCH_LIMIT: Duration = Duration::from_secs(120);

/// Starts the templates of one project.
pub struct Launcher {
    /// The project's.
    pub name: String,
    pub interpreter: Interpreter,
    pub environment: Vec<(String, String)>,
    pub preload: Vec<String>,
    pub realtime_workers: Option<usize>,
    pub closed: CancellationToken,
    /// One for each living template.
    pub tasks: TaskTracker,
    /// A deployed version's, which stay on disk while this is held.
    pub files: Option<Unpacked>,
}

#[derive(Clone)]
pub struct Template {
    commands: mpsc::UnboundedSender<(Command, Vec<OwnedFd>)>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    numbered: AtomicU64,
    workers: Mutex<HashMap<u64, Watched>>,
    ending: CancellationToken,
}

/// A living worker.
struct Watched {
    /// Our end, shut when the worker dies: a process that it forked may still hold the other.
    socket: UnixStream,
    exit: Arc<SetOnce<String>>,
}

/// A worker that sends messages of type `T`.
pub struct Worker<T> {
    pub inbox: Inbox<T>,
    pub outbox: Outbox,
    pub output: Output,
    pub process: Process,
}

pub struct Process {
    number: u64,
    template: Template,
    exit: Arc<SetOnce<String>>,
}

impl Launcher {
    pub async fn check_interpreter(&self) -> Result<(), String> {
        let checked = self.interpreter.check().await;
        checked.map_err(|cause| format!("project {}: {cause}", self.name))
    }

    /// Call it on the main thread: the template dies with the thread that started it.
    pub async fn launch(&self, project: &Project) -> Result<Template, String> {
        let started = tokio::time::timeout(LAUNCH_LIMIT, self.start(project));
        let cause = match self.closed.run_until_cancelled(started).await {
            Some(Ok(Ok(template))) => return Ok(template),
            Some(Ok(Err(cause))) => cause,
            Some(Err(_)) => format!("its Python process did not start in {LAUNCH_LIMIT:?}"),
            None => "the service is stopping".to_owned(),
        };
        Err(format!("project {}: {cause}", self.name))
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    async fn start(&self, project: &Project) -> Result<Template, String> {
        let unstarted = |cause| format!("cannot start its Python process: {cause}");
        let (mut child, socket) = self.spawn().map_err(unstarted)?;
        let (mut inbox, mut outbox) = wire::open::<Ready>(socket).map_err(unstarted)?;
        let setup = Setup {
            project: project.clone(),
            preload: self.preload.clone(),
        };
        // If this fails the process is gone, which reading finds too.
        let _ = outbox.queue(&RELEASE).and(outbox.send(&setup).await);
        let Some(ready) = inbox.next().await else {
            let status = child.wait().await.map_err(unstarted)?;
            return Err(format!("its Python process ended as it started ({status})"));
        };
        ready?;
        let (commands, queued) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            ending: self.closed.child_token(),
            ..Shared::default()
        });
        self.tasks
            .spawn((shared.clone()).attend(child, inbox.expecting(), outbox, queued));
        Ok(Template { commands, shared })
    }

    fn spawn(&self) -> io::Result<(Child, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = self.interpreter.command();
        command
            .arg(TEMPLATE_COMMAND)
            .envs(self.environment.clone())
            .env_remove(TOKEN_VARIABLE)
            .env_remove(WEBHOOK_SECRET_VARIABLE)
            // So that what a spider printed before a crash, and where it crashed, reach its log.
            .envs([("PYTHONUNBUFFERED", "1"), ("PYTHONFAULTHANDLER", "1")])
            .stdin(OwnedFd::from(theirs))
            .stdout(io::stderr())
            // Ctrl-C is for the daemon, which stops the workers in good order.
            .process_group(0);
        let mut command = tokio::process::Command::from(command);
        Ok((command.kill_on_drop(true).spawn()?, ours))
    }
}

impl Shared {
    /// Carries commands to the template and deaths from it, until either side is done.
    async fn attend(
        self: Arc<Self>,
        mut child: Child,
        mut inbox: Inbox<Exited>,
        mut outbox: Outbox,
        mut queued: mpsc::UnboundedReceiver<(Command, Vec<OwnedFd>)>,
    ) {
        let speak = async {
            while let Some((command, descriptors)) = queued.recv().await {
                let raw: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
                outbox.queue(&command)?;
                outbox.flush_with(&raw).await?;
            }
            io::Result::Ok(())
        };
        let listen = async {
            while let Some(Exited { worker, how }) = inbox.next().await {
                let watched = self.workers().remove(&worker);
                watched.into_iter().for_each(|watched| watched.end(&how));
            }
        };
        tokio::select! {
            _ = speak => {}
            () = listen => {}
            () = self.ending.cancelled() => {}
        }
        self.ending.cancel();
        // Its group holds what a preloaded library started. It is unreaped, so the id is its own.
        if let Some(group) = child.id() {
            let _ = killpg(Pid::from_raw(group as i32), Signal::SIGKILL);
        }
        let _ = child.kill().await;
        queued.close();
        for (_, watched) in self.workers().drain() {
            watched.end(DIED_WITH_TEMPLATE);
        }
    }

    fn workers(&self) -> std::sync::MutexGuard<'_, HashMap<u64, Watched>> {
        self.workers.lock().expect("no holder panics")
    }
}

impl Watched {
    fn end(self, how: &str) {
        let _ = self.exit.set(how.to_owned());
        // What the worker had already sent can still be read.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Template {
    pub fn is_alive(&self) -> bool {
        !self.shared.ending.is_cancelled()
    }

    /// The worker can be written to at once, while the template is still forking it.
    pub fn fork<T>(&self, role: Role) -> io::Result<Worker<T>> {
        let (socket, theirs) = UnixStream::pair()?;
        let (inbox, outbox) = wire::open(socket.try_clone()?)?;
        let (output, printed) = Output::pipe()?;
        let number = self.shared.numbered.fetch_add(1, Ordering::Relaxed);
        let exit = Arc::new(SetOnce::new());
        let process = Process {
            number,
            template: self.clone(),
            exit: exit.clone(),
        };
        let fork = (Command::Fork(number, role), vec![theirs.into(), printed]);
        let sent = self.commands.send(fork);
        sent.map_err(|_| io::Error::other("its template process has ended"))?;
        (self.shared.workers()).insert(number, Watched { socket, exit });
        Ok(Worker {
            inbox,
            outbox,
            output,
            process,
        })
    }

    /// Waits for the template's end, and does not keep it alive.
    pub fn death(&self) -> impl Future<Output = ()> + use<> {
        self.shared.ending.clone().cancelled_owned()
    }
}

impl Process {
    /// Kills the worker and its process group.
    pub fn kill(&self) {
        if !self.exit.initialized() {
            let kill = (Command::Kill(self.number), Vec::new());
            let _ = self.template.commands.send(kill);
        }
    }

    /// Waits for the worker's end. The text completes "the worker ...".
    pub async fn exited(&self) -> &str {
        self.exit.wait().await
    }

    /// For a worker that has stopped talking: makes sure that it is dead, and says how it died.
    pub async fn finish_off(&self) -> &str {
        self.kill();
        self.exited().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
