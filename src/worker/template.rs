//! The template: a process that has compiled a project and does nothing but fork.
//!
//! It never runs project code and has no runtime or thread of ours, so a fork of it is sound.
//! Nothing outlives its parent: the kernel kills the template when the daemon dies, a worker kills
//! its own process group when the template dies, and the template kills that group when the worker
//! dies. Only the template signals workers, because only a parent knows that a pid is still theirs.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl::{set_child_subreaper, set_pdeathsig};
use nix::sys::signal::{self, SigHandler, SigSet, Signal, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{self, Pid};

use super::messages::{Command, Exited, RELEASE, Ready, Role, Setup};
use super::wire;
use crate::crawl::Host;
use crate::fetch::browser::{remove_profiles, remove_profiles_in_handler};
use crate::system::{children, kill_descendants};

/// Tells a worker that its template is dead. Neither Python nor common libraries use it.
const ORPHANED: Signal = Signal::SIGPWR;

/// Serves the daemon whose socket is this process's standard input, until it hangs up.
pub fn run(host: &'static dyn Host) -> io::Result<()> {
    // If the daemon died before this, its socket is closed and the first write ends us.
    set_pdeathsig(Signal::SIGKILL)?;
    // What a dead worker leaves outside its process group then becomes ours to kill.
    set_child_subreaper(true)?;
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    unistd::dup2_stdin(File::open("/dev/null")?)?;
    // Blocked first, so that a thread which a preloaded library starts cannot take the signal.
    let deaths = SigSet::from(Signal::SIGCHLD);
    deaths.thread_block()?;
    let deaths = SignalFd::with_flags(&deaths, SfdFlags::SFD_CLOEXEC)?;

    let prepared = match wire::read::<String>(&daemon)? {
        release if release == RELEASE => prepare(host, wire::read(&daemon)?),
        release => Err(format!(
            "Netweir {RELEASE} has been installed under a service that runs {release}; restart it"
        )),
    };
    wire::write::<Ready>(&daemon, &prepared.clone().map(drop))?;
    let Ok(root) = prepared else {
        return Ok(());
    };
    let template = Template {
        host,
        root,
        daemon,
        deaths,
        workers: HashMap::new(),
        helpers: children(Pid::this()),
    };
    template.serve().or_else(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof
        | io::ErrorKind::BrokenPipe
        | io::ErrorKind::ConnectionReset => Ok(()),
        _ => Err(cause),
    })
}

/// Gives the folder that workers work in.
fn prepare(host: &dyn Host, setup: Setup) -> Result<PathBuf, String> {
    let root = crate::model::settings::home(&setup.project.root);
    std::env::set_current_dir(&root).map_err(|cause| format!("{}: {cause}", root.display()))?;
    host.install(&setup.project)?;
    host.preload(&setup.preload)?;
    Ok(root)
}

struct Template {
    host: &'static dyn Host,
    root: PathBuf,
    daemon: UnixStream,
    deaths: SignalFd,
    /// The daemon's number for each child that has not been reaped.
    workers: HashMap<Pid, u64>,
    /// The children that preloaded libraries started.
    helpers: Vec<Pid>,
}

impl Template {
    fn serve(mut self) -> io::Result<()> {
        loop {
            let watched = [self.daemon.as_fd(), self.deaths.as_fd()];
            let mut watched = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut watched, PollTimeout::NONE) {
                Err(nix::Error::EINTR) => continue,
                polled => polled?,
            };
            let [asked, bereaved] = watched.map(|fd| fd.any().unwrap_or(true));
            if bereaved {
                self.deaths.read_signal()?;
                self.reap()?;
            }
            if !asked {
                continue;
            }
            match wire::read_with_descriptors(&self.daemon)? {
                (Command::Kill(worker), _) => self.kill(worker),
                (Command::Fork(worker, role), descriptors) => {
                    let template = Pid::this();
                    match self.host.fork() {
                        Ok(0) => self.become_worker(template, role, descriptors),
                        Ok(child) => self.adopt(Pid::from_raw(child as i32), worker),
                        Err(cause) => self.report(worker, format!("could not start: {cause}"))?,
                    }
                }
            }
        }
    }

    fn adopt(&mut self, child: Pid, worker: u64) {
        // The child does the same: whichever runs first, the group exists before it is needed.
        let _ = unistd::setpgid(child, child);
        self.workers.insert(child, worker);
    }

    fn kill(&self, worker: u64) {
        if let Some((child, _)) = self.workers.iter().find(|entry| *entry.1 == worker) {
            // Now too, since at shutdown the template may not live to reap it.
            clear_after(*child);
            // The rest of its group follows when it is reaped.
            let _ = signal::kill(*child, Signal::SIGKILL);
        }
    }

    fn reap(&mut self) -> io::Result<()> {
        // A child is left unreaped until its group is killed, so that its pid cannot be reused.
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        loop {
            let (child, how) = match waitid(Id::All, peek) {
                Ok(WaitStatus::Exited(child, code)) => {
                    (child, format!("exited with status {code}"))
                }
                Ok(WaitStatus::Signaled(child, signal, _)) => {
                    (child, format!("was killed by {signal}"))
                }
                Ok(_) | Err(nix::Error::ECHILD) => return Ok(()),
                Err(cause) => return Err(cause.into()),
            };
            let _ = killpg(child, Signal::SIGKILL);
            waitpid(child, None)?;
            if let Some(worker) = self.workers.remove(&child) {
                self.kill_orphans();
                remove_profiles(child.as_raw() as u32);
                self.report(worker, how)?;
            }
        }
    }

    fn kill_orphans(&self) {
        let is_known =
            |child: &Pid| self.workers.contains_key(child) || self.helpers.contains(child);
        for orphan in children(Pid::this())
            .into_iter()
            .filter(|child| !is_known(child))
        {
            kill_descendants(orphan);
            let _ = signal::kill(orphan, Signal::SIGKILL);
        }
    }

    fn report(&self, worker: u64, how: String) -> io::Result<()> {
        wire::write(&self.daemon, &Exited { worker, how })
    }

    fn become_worker(self, template: Pid, role: Role, descriptors: Vec<OwnedFd>) -> ! {
        let host = self.host;
        // The root may have been replaced since the template entered it. If it has only gone, we stay.
        let _ = std::env::set_current_dir(&self.root);
        drop(self);
        let worked = catch_unwind(AssertUnwindSafe(|| {
            let [socket, output] = <[OwnedFd; 2]>::try_from(descriptors)
                .map_err(|_| io::Error::other("its socket did not arrive"))?;
            detach(template, output)?;
            super::work(role, host, socket.into())
        }));
        if let Ok(Err(cause)) = &worked {
            eprintln!("the worker cannot go on: {cause}");
        }
        host.flush();
        clear_after(Pid::this());
        // SAFETY: it only ends the process, skipping exit handlers that are the template's.
        unsafe { libc::_exit(i32::from(!matches!(worked, Ok(Ok(()))))) }
    }
}

/// Kills what the worker started, and removes its browsers' profiles.
fn clear_after(worker: Pid) {
    kill_descendants(worker);
    remove_profiles(worker.as_raw() as u32);
}

/// Gives a new worker its own process group and output, and ties it to the template.
fn detach(template: Pid, output: OwnedFd) -> io::Result<()> {
    extern "C" fn kill_group(_: libc::c_int) {
        kill_descendants(Pid::this());
        remove_profiles_in_handler();
        let _ = signal::kill(Pid::from_raw(0), Signal::SIGKILL);
    }
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // SAFETY: the handler makes only async-signal-safe calls, and needs neither the GIL nor a lock.
    unsafe { signal::signal(ORPHANED, SigHandler::Handler(kill_group)) }?;
    set_pdeathsig(ORPHANED)?;
    // So that only its own end kills what it has started in the background.
    set_child_subreaper(true)?;
    if Pid::parent() != template {
        signal::raise(ORPHANED)?;
    }
    SigSet::from(Signal::SIGCHLD).thread_unblock()?;
    unistd::dup2_stdout(&output)?;
    unistd::dup2_stderr(&output)?;
    Ok(())
}
