//! Finding and killing what a process has started.

use std::ffi::CStr;
use std::io::Write;

use nix::fcntl::OFlag;
use nix::sys::signal::{self, Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{self, Pid};

/// Reaches those that left its process group too, as a browser does.
pub fn kill_descendants(ancestor: Pid) {
    let mut unvisited = children(ancestor);
    while let Some(process) = unvisited.pop() {
        unvisited.extend(children(process));
        let _ = killpg(process, Signal::SIGKILL);
        let _ = signal::kill(process, Signal::SIGKILL);
    }
}

/// The same without allocating, and so only for what each process's first thread has started.
pub fn kill_descendants_in_handler(parent: Pid) {
    let (mut path, mut list) = ([0; 64], [0; 1024]);
    let _ = write!(&mut path[..], "/proc/{parent}/task/{parent}/children");
    let Ok(path) = CStr::from_bytes_until_nul(&path) else {
        return;
    };
    let file = nix::fcntl::open(path, OFlag::O_RDONLY, Mode::empty());
    let length = file
        .and_then(|file| unistd::read(file, &mut list))
        .unwrap_or(0);
    // Each pid ends with a space, so one that the buffer cut short is left out.
    let pids = str::from_utf8(&list[..length])
        .unwrap_or_default()
        .split_inclusive(' ');
    for child in pids
        .filter_map(|pid| pid.strip_suffix(' ')?.parse().ok())
        .map(Pid::from_raw)
    {
        kill_descendants_in_handler(child);
        let _ = signal::kill(child, Signal::SIGKILL);
    }
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task"));
    let lists: String = (threads.into_iter().flatten().flatten())
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let pids = lists.split_whitespace().filter_map(|pid| pid.parse().ok());
    pids.map(Pid::from_raw).collect()
}
