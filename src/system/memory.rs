//! Memory that two processes share, which one can still read when the other is stuck or dead.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

pub struct SharedWords<const COUNT: usize>(NonNull<[AtomicU64; COUNT]>);

// SAFETY: it points only to atomics.
unsafe impl<const COUNT: usize> Send for SharedWords<COUNT> {}
unsafe impl<const COUNT: usize> Sync for SharedWords<COUNT> {}

impl<const COUNT: usize> SharedWords<COUNT> {
    const SIZE: NonZeroUsize = NonZeroUsize::new(COUNT * size_of::<u64>()).unwrap();

    /// Zeros, and the descriptor from which the other process opens them.
    pub fn new(name: &str) -> io::Result<(Self, OwnedFd)> {
        let file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
        file.set_len(Self::SIZE.get() as u64)?;
        Ok((Self::open(&file)?, file.into()))
    }

    pub fn open(file: impl AsFd) -> io::Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is mapped over.
        let memory = unsafe { mmap(None, Self::SIZE, access, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(SharedWords(memory.cast()))
    }
}

impl<const COUNT: usize> Deref for SharedWords<COUNT> {
    type Target = [AtomicU64; COUNT];

    fn deref(&self) -> &Self::Target {
        // SAFETY: the mapping lasts as long as `self`, and any bytes are valid atomics.
        unsafe { self.0.as_ref() }
    }
}

impl<const COUNT: usize> Drop for SharedWords<COUNT> {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.0.cast(), Self::SIZE.get()) };
    }
}
