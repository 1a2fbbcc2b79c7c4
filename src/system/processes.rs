//! Finding and killing what a process has started.

use std::ffi::CStr;
use std::fmt::Arguments;
use std::io::Write;
use std::mem::MaybeUninit;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, RawDir, open, openat};

/// Reaches those that left its process group too, as a browser does. Safe in a signal handler.
pub fn kill_descendants(ancestor: Pid) {
    for_each_child(ancestor, &mut |child| {
        kill_descendants(child);
        let _ = (killpg(child, Signal::SIGKILL), kill(child, Signal::SIGKILL));
    });
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let mut all = Vec::new();
    for_each_child(parent, &mut |child| all.push(child));
    all
}

/// Those of every thread. It allocates nothing.
fn for_each_child(parent: Pid, visit: &mut dyn FnMut(Pid)) -> Option<()> {
    let (flags, mode) = (OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let tasks = open(
        path(&mut [0; 64], format_args!("/proc/{parent}/task")),
        flags,
        mode,
    )
    .ok()?;
    let mut entries = [MaybeUninit::uninit(); 512];
    let mut threads = RawDir::new(&tasks, &mut entries);
    while let Some(Ok(thread)) = threads.next() {
        let name = thread.file_name().to_str().unwrap_or_default();
        let list = openat(
            &tasks,
            path(&mut [0; 64], format_args!("{name}/children")),
            flags,
            mode,
        );
        let Ok(list) = list else { continue };
        let (mut text, mut pid) = ([0; 1024], 0);
        while let Ok(length @ 1..) = nix::unistd::read(&list, &mut text) {
            for byte in &text[..length] {
                match byte {
                    b'0'..=b'9' => pid = 10 * pid + i32::from(byte - b'0'),
                    _ if pid > 0 => visit(Pid::from_raw(std::mem::take(&mut pid))),
                    _ => {}
                }
            }
        }
    }
    Some(())
}

fn path<'a>(zeros: &'a mut [u8], text: Arguments) -> &'a CStr {
    let _ = (&mut *zeros).write_fmt(text);
    CStr::from_bytes_until_nul(zeros).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_children_of_any_thread_are_found() {
        let found = std::thread::spawn(|| {
            let mut child = Command::new("sleep").arg("60").spawn().unwrap();
            let found = children(Pid::this()).contains(&Pid::from_raw(child.id() as i32));
            child.kill().and_then(|()| child.wait()).unwrap();
            found
        });
        assert!(found.join().unwrap());
    }
}
