//! The wait for a lock that another process holds.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use rusqlite::ErrorCode;

use super::error::{StoreError, StoreResult};

/// Short and constant, so that a process that has waited long is as quick as a newcomer.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// About ten minutes, which is far longer than any queue of proposals.
const MAX_ATTEMPTS: usize = 120_000;
/// About a second, so that a process that is told to stop can still record its last results.
const UNINTERRUPTIBLE_ATTEMPTS: usize = 200;

type InterruptCheck = Box<dyn Fn() -> bool + Send + Sync>;

/// One for the whole process, as signals are.
static INTERRUPT_CHECK: RwLock<Option<InterruptCheck>> = RwLock::new(None);

/// Lets a program that catches Ctrl-C end a wait for the lock of any store.
///
/// A thread that has waited for a second calls `is_interrupted` every few milliseconds, and fails
/// with [`Error::Interrupted`](crate::Error::Interrupted) once that returns true. It replaces any
/// earlier function.
pub fn interrupt_waits_when(is_interrupted: impl Fn() -> bool + Send + Sync + 'static) {
    *INTERRUPT_CHECK.write().unwrap_or_else(PoisonError::into_inner) =
        Some(Box::new(is_interrupted));
}

/// Repeats `query` while the file is locked. SQLite's own busy handler could not report why it
/// gave up.
pub fn retry_while_locked<T>(query: impl Fn() -> rusqlite::Result<T>) -> StoreResult<T> {
    for attempt in 1..MAX_ATTEMPTS {
        match query() {
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
            result => return Ok(result?),
        }
        if attempt > UNINTERRUPTIBLE_ATTEMPTS && is_interrupted() {
            return Err(StoreError::Interrupted);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(query()?)
}

fn is_interrupted() -> bool {
    INTERRUPT_CHECK.read().is_ok_and(|check| check.as_ref().is_some_and(|check| check()))
}
