//! The local Chromium: finding it, starting it, and leaving nothing of it behind.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use tempfile::TempDir;

use super::wrong;
use crate::model::Failure;
use crate::system::children;

const NAMES: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    // No name resolves, and no address either.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-gpu",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-back-forward-cache",
    "--disable-field-trial-config",
    "--block-new-web-contents",
    "--mute-audio",
    "--password-store=basic",
    "--disable-features=RenderDocument,ProactivelySwapBrowsingInstance,PaintHolding,Translate,\
     MediaRouter,OptimizationHints,HttpsUpgrades,SpareRendererForSitePerProcess,\
     AutofillServerCommunication,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI",
];

/// Chromium speaks on descriptors 3 and 4, and exits when they close. The shell outlives it, to
/// remove the profile if this process was killed.
const SHELL: &str = r#"exec 3<&0 4>&1 </dev/null >&2; "$@"; exec 3<&- 4>&-
command -p rm -rf "$TMPDIR"; command -p rmdir "${TMPDIR%/*}""#;

/// The folder of this process's profiles, once it has had one.
static HOME: OnceLock<CString> = OnceLock::new();

pub struct Process {
    group: Pid,
    folder: Option<TempDir>,
    /// Has no name, so that it can be read once the profile is gone.
    output: File,
}

impl Process {
    pub fn start() -> Result<(Process, PipeWriter, PipeReader), Failure> {
        let program = find().ok_or_else(|| {
            wrong(
                "this page needs a browser, and none is on PATH; install Chromium \
                 (apt install chromium), or set browser_endpoint",
            )
        })?;
        Process::spawn(&program)
            .map_err(|cause| wrong(format!("cannot start {}: {cause}", program.display())))
    }

    fn spawn(program: &Path) -> io::Result<(Process, PipeWriter, PipeReader)> {
        // SAFETY: it has no precondition.
        let user = unsafe { libc::geteuid() };
        let home = home_of(std::process::id());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&home)?;
        if fs::symlink_metadata(&home)?.uid() != user {
            let message = format!("{} is another user's", home.display());
            return Err(io::Error::other(message));
        }
        let _ = HOME.set(CString::new(home.as_os_str().as_bytes())?);
        let folder = tempfile::Builder::new().prefix("").tempdir_in(&home)?;
        let output = tempfile::tempfile()?;
        let ((their_input, commands), (replies, their_output)) = (io::pipe()?, io::pipe()?);
        let profile = format!("--user-data-dir={}/profile", folder.path().display());
        let child = Command::new("/bin/sh")
            .args(["-c", SHELL, "sh"])
            .arg(program)
            .args(FLAGS)
            .args((user == 0).then_some("--no-sandbox"))
            .arg(profile)
            .envs(["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, folder.path())))
            .stdin(their_input)
            .stdout(their_output)
            .stderr(output.try_clone()?)
            .process_group(0)
            .spawn()?;
        let process = Process {
            group: Pid::from_raw(child.id() as i32),
            folder: Some(folder),
            output,
        };
        Ok((process, commands, replies))
    }

    /// What it said about a failure to start.
    pub fn last_words(&self) -> String {
        let mut start = vec![0; 16_384];
        let length = std::os::unix::fs::FileExt::read_at(&self.output, &mut start, 0);
        let text = String::from_utf8_lossy(&start[..length.unwrap_or_default()]);
        let mut lines = text.lines().filter(|line| !line.starts_with("rm"));
        let fatal = lines.clone().find(|line| line.contains("FATAL"));
        let line = fatal.or_else(|| lines.next_back());
        line.unwrap_or("it said nothing").to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
        // A worker adopts the orphans among them too.
        while waitpid(Pid::from_raw(-self.group.as_raw()), None).is_ok() {}
        if let Some(folder) = self.folder.take() {
            let path = folder.path().to_owned();
            reap_crash_handlers(&path);
            // A process that was in the middle of a write may have added a file.
            let _ = folder.close().or_else(|_| fs::remove_dir_all(path));
        }
        let _ = fs::remove_dir(home_of(std::process::id()));
    }
}

/// Chromium's crash handlers leave its group, and a worker adopts them.
fn reap_crash_handlers(folder: &Path) {
    for child in children(Pid::this()) {
        let read = |file| fs::read_to_string(format!("/proc/{child}/{file}")).unwrap_or_default();
        let command = read("cmdline");
        // One that has ended has no command line.
        let is_ours = command.is_empty() || command.contains(&*folder.to_string_lossy());
        if is_ours && read("comm").starts_with("chrome_crashpad") {
            let _ = (kill(child, Signal::SIGKILL), waitpid(child, None));
        }
    }
}

/// Removes what the browsers of a process left, once it and they have been killed.
pub fn remove_profiles(owner: u32) {
    let _ = fs::remove_dir_all(home_of(owner));
}

/// The same for this process, from a signal handler that is about to kill its group.
pub fn remove_profiles_in_handler() {
    let Some(home) = HOME.get() else { return };
    let command = [
        c"rm".as_ptr(),
        c"-rf".as_ptr(),
        home.as_ptr(),
        std::ptr::null(),
    ];
    // SAFETY: each call is async-signal-safe. Unlike `fork`, a bare `clone` runs no library's hooks.
    unsafe {
        match libc::syscall(
            libc::SYS_clone,
            libc::SIGCHLD as usize,
            0usize,
            0usize,
            0usize,
            0usize,
        ) as libc::pid_t
        {
            0 => {
                libc::setpgid(0, 0);
                libc::execv(c"/bin/rm".as_ptr(), command.as_ptr());
                libc::_exit(1);
            }
            -1 => {}
            child => _ = libc::setpgid(child, child),
        }
    }
}

fn home_of(owner: u32) -> PathBuf {
    std::env::temp_dir().join(format!("netweir-{owner}"))
}

fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let is_program = |file: &PathBuf| {
        fs::metadata(file).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    NAMES.iter().find_map(|name| {
        let mut files = std::env::split_paths(&path).map(|folder| folder.join(name));
        files.find(is_program)
    })
}
