//! Makes `fork` safe while other threads use stores.
//!
//! A child inherits two hazards. A mutex of SQLite that another thread holds stays locked for ever,
//! so a fork waits until no thread is inside SQLite. And a lock on an open file description lasts
//! until every process has closed it, which would make a dead parent look alive, so the child
//! closes its copies.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_micros(100);

// Counters and not an `RwLock`, whose queue of waiting threads would be invalid in the child.
static ACTIVE_CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
static PENDING_FORK_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Locked only under a [`ForkGuard`], and so never during a fork.
static LOCK_DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

/// Delays every fork while it lives. A thread must hold at most one.
pub struct ForkGuard(());

impl ForkGuard {
    pub fn acquire() -> Self {
        static REGISTRATION: Once = Once::new();
        REGISTRATION.call_once(|| {
            // SAFETY: the handlers are plain functions that do not unwind.
            unsafe {
                libc::pthread_atfork(Some(prepare_fork), Some(resume_parent), Some(reset_child))
            };
        });
        loop {
            ACTIVE_CALL_COUNT.fetch_add(1, SeqCst);
            if PENDING_FORK_COUNT.load(SeqCst) == 0 {
                return Self(());
            }
            ACTIVE_CALL_COUNT.fetch_sub(1, SeqCst);
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        ACTIVE_CALL_COUNT.fetch_sub(1, SeqCst);
    }
}

/// A file that a forked child closes at once. Create and drop it under a [`ForkGuard`], and never
/// use or drop it in a child.
pub struct UninheritedFile(File);

impl UninheritedFile {
    pub fn new(file: File) -> Self {
        lock_descriptors().push(file.as_raw_fd());
        Self(file)
    }

    pub fn sync_data(&self) -> std::io::Result<()> {
        self.0.sync_data()
    }
}

impl AsRawFd for UninheritedFile {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Drop for UninheritedFile {
    fn drop(&mut self) {
        lock_descriptors().retain(|&descriptor| descriptor != self.0.as_raw_fd());
    }
}

fn lock_descriptors() -> MutexGuard<'static, Vec<RawFd>> {
    LOCK_DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn prepare_fork() {
    PENDING_FORK_COUNT.fetch_add(1, SeqCst);
    while ACTIVE_CALL_COUNT.load(SeqCst) > 0 {
        std::thread::sleep(POLL_INTERVAL);
    }
}

extern "C" fn resume_parent() {
    PENDING_FORK_COUNT.fetch_sub(1, SeqCst);
}

extern "C" fn reset_child() {
    for descriptor in lock_descriptors().drain(..) {
        // SAFETY: its owner is an inherited connection, which the child leaks without using it.
        unsafe { libc::close(descriptor) };
    }
    ACTIVE_CALL_COUNT.store(0, SeqCst);
    PENDING_FORK_COUNT.store(0, SeqCst);
}
