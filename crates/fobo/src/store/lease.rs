//! Detects dead workers. A worker locks an empty file beside the store while it has trials.
//!
//! The system drops the lock when the process dies, so a death shows at once, on any host, with no
//! heartbeat and no clock. The lock is of the same kind as the store's, so it works wherever the
//! store does, and does not live on in forked children.

use std::path::PathBuf;

use rusqlite::{ErrorCode, OpenFlags};

use super::connection::Connection;
use super::error::StoreError;
use super::file::Store;
use crate::error::Result;
use crate::random;

/// The leases of a store. Use them under its write lock, so that no file is seen
/// before it is locked.
pub struct Leases<'a>(pub &'a Store);

/// A held lock, which is released on drop.
pub struct Lease {
    pub worker: u64,
    path: PathBuf,
    /// `None` only during `drop`.
    lock: Option<Connection>,
}

impl Leases<'_> {
    pub fn acquire(&self) -> Result<Lease> {
        let worker = random::generate_entropy_seed();
        let path = self.get_lease_path(worker);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let lock = Connection::open(&path, flags).and_then(|lock| {
            lock.run(|db| db.execute_batch("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE"))?;
            Ok(lock)
        });
        let lock = lock.map_err(|cause| StoreError::from_cause(cause).into_error(self.0.path()))?;
        Ok(Lease { worker, path, lock: Some(lock) })
    }

    /// Whether `worker` still holds its lease. The file of a dead worker is removed.
    pub fn is_held(&self, worker: u64) -> Result<bool> {
        let path = self.get_lease_path(worker);
        let probe = Connection::open(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|probe| probe.run(|db| db.execute_batch("PRAGMA schema_version")));
        match probe {
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(true),
            Err(cause) if path.exists() => {
                Err(StoreError::from_cause(cause).into_error(self.0.path()))
            }
            _ => {
                // An empty file that stays does no harm.
                let _ = std::fs::remove_file(path);
                Ok(false)
            }
        }
    }

    /// Removes the files of workers that died between two trials.
    pub fn remove_stale_files(&self) {
        let path = self.0.path();
        let prefix = format!("{}-worker-", path.file_name().unwrap_or_default().display());
        let entries = path.parent().and_then(|directory| directory.read_dir().ok());
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name().display().to_string();
            if let Some(Ok(worker)) = name.strip_prefix(&prefix).map(str::parse) {
                let _ = self.is_held(worker);
            }
        }
    }

    fn get_lease_path(&self, worker: u64) -> PathBuf {
        let mut path = self.0.path().as_os_str().to_owned();
        path.push(format!("-worker-{worker}"));
        path.into()
    }
}

impl Lease {
    /// Whether it came over a fork, and so belongs to another process.
    pub fn is_inherited(&self) -> bool {
        self.lock.as_ref().is_none_or(Connection::is_inherited)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // Windows cannot remove an open file.
            self.lock = None;
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
