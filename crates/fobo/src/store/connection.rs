//! A SQLite connection whose locks survive `close` by other code, and that is safe across `fork`.
//!
//! Linux and macOS get OFD locks. Windows needs none: its locks belong to a handle, and it has no
//! fork. Other systems keep SQLite's POSIX locks.

use std::path::Path;
use std::time::Duration;

use rusqlite::OpenFlags;

pub struct Connection {
    /// `None` only during `drop`.
    sqlite: Option<rusqlite::Connection>,
    process_id: u32,
}

impl Connection {
    /// Opens a connection that reports a held lock at once.
    pub fn open(path: &Path, flags: OpenFlags) -> rusqlite::Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let sqlite = run_without_fork(|| {
            #[cfg(any(target_os = "linux", target_os = "macos"))]
            let sqlite = {
                let vfs = super::vfs::register_vfs();
                rusqlite::Connection::open_with_flags_and_vfs(path, flags, vfs)?
            };
            #[cfg(not(any(target_os = "linux", target_os = "macos")))]
            let sqlite = rusqlite::Connection::open_with_flags(path, flags)?;
            sqlite.busy_timeout(Duration::ZERO).map(|()| sqlite)
        })?;
        Ok(Self { sqlite: Some(sqlite), process_id: std::process::id() })
    }

    /// Whether it came over a fork, after which it may be neither used nor closed.
    pub fn is_inherited(&self) -> bool {
        self.process_id != std::process::id()
    }

    pub fn run<T>(
        &self,
        query: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let sqlite = self.sqlite.as_ref().filter(|_| !self.is_inherited());
        run_without_fork(|| query(sqlite.ok_or(rusqlite::Error::InvalidQuery)?))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let sqlite = self.sqlite.take();
        if self.is_inherited() {
            std::mem::forget(sqlite);
        } else {
            run_without_fork(|| drop(sqlite));
        }
    }
}

fn run_without_fork<T>(call: impl FnOnce() -> T) -> T {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    let _guard = super::fork::ForkGuard::acquire();
    call()
}
