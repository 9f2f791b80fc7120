//! A study that threads share, and that works without the GIL and yields to Ctrl-C.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use fobo::{Method, Result, Study};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::{catch_python_error, check_signals};
use crate::logging;
use crate::worker::Worker;

/// The longest delay of a response to Ctrl-C.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The sleep between attempts to lock the study.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(1);

thread_local! {
    /// The keys of the studies that this thread has locked.
    static HELD_KEYS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Lists a key in `HELD_KEYS` while it lives.
struct HeldKey;

impl HeldKey {
    fn new(key: u64) -> Self {
        HELD_KEYS.with_borrow_mut(|keys| keys.push(key));
        Self
    }
}

impl Drop for HeldKey {
    fn drop(&mut self) {
        HELD_KEYS.with_borrow_mut(Vec::pop);
    }
}

pub struct SharedStudy {
    /// Identifies its locks: unique in memory, and the id of the study if it has a store.
    key: u64,
    study: Mutex<Study>,
    /// Whether its proposals fit models.
    has_model: bool,
    /// Whether the next holder of the lock should release the claimed trials.
    must_release: AtomicBool,
}

impl SharedStudy {
    pub fn new(study: Study) -> Arc<Self> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let key = study.path().map_or_else(|| NEXT_KEY.fetch_add(1, Relaxed), |_| study.id());
        let has_model = !matches!(study.settings().method, Method::Random | Method::Sobol);
        Arc::new(Self { key, study: Mutex::new(study), has_model, must_release: false.into() })
    }

    /// Runs short `work`. The GIL is released first, since the holder of the lock may call a predicate.
    pub fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut Study) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.require_not_held()?;
        let result = py.detach(|| self.run_locked(work));
        logging::emit_records(py, logging::take_records())?;
        result
    }

    /// Reads the study, with what other processes have written.
    pub fn read<T: Send>(
        &self,
        py: Python,
        read: impl FnOnce(&Study) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.with(py, |study| study.refresh().and_then(|()| read(study)))
    }

    /// Like [`read`](Self::read), for work that fits models.
    pub fn run_analysis<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python,
        read: impl FnOnce(&Study) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        logging::update_level(py)?;
        self.run_interruptibly(py, |study| study.refresh().and_then(|()| read(study)))
    }

    /// Makes a proposal. One without a model takes less time than a switch of threads would.
    pub fn propose<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python,
        work: impl FnOnce(&mut Study) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        logging::update_level(py)?;
        if self.has_model { self.run_interruptibly(py, work) } else { self.with(py, work) }
    }

    /// Runs long `work` on another thread, which finishes by itself if a signal ends the wait.
    fn run_interruptibly<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python,
        work: impl FnOnce(&mut Study) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.require_not_held()?;
        let (shared, (sender, receiver)) = (self.clone(), channel());
        let worker = Worker::start(move || {
            let result = catch_unwind(AssertUnwindSafe(|| shared.run_locked(work)));
            if sender.send((result, logging::take_records())).is_err() {
                // The caller was interrupted, so this thread runs its pending release.
                drop(shared.run_locked(|_| Ok(())));
            }
        });
        let (result, records) = py.detach(move || -> PyResult<_> {
            loop {
                match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                    Ok(message) => return Ok(message),
                    Err(_) => check_signals()?,
                }
            }
        })?;
        worker.release();
        logging::emit_records(py, records)?;
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Refuses a call from a callback of the same study, which would wait for its own lock.
    fn require_not_held(&self) -> PyResult<()> {
        if HELD_KEYS.with_borrow(|keys| keys.contains(&self.key)) {
            return Err(PyRuntimeError::new_err(
                "a `subject_to` predicate cannot use its own study, which is locked while it runs",
            ));
        }
        Ok(())
    }

    /// Releases the claimed trials, now or as soon as an interrupted proposal has finished.
    pub fn release_claimed(&self, py: Python) -> PyResult<()> {
        self.must_release.store(true, Relaxed);
        let is_busy = matches!(self.study.try_lock(), Err(TryLockError::WouldBlock));
        if is_busy { Ok(()) } else { self.with(py, |_| Ok(())) }
    }

    fn run_locked<T>(&self, work: impl FnOnce(&mut Study) -> Result<T>) -> PyResult<T> {
        let mut study = self.lock()?;
        let _held_key = HeldKey::new(self.key);
        catch_python_error(|| {
            if self.must_release.swap(false, Relaxed) {
                study.release_all()?;
            }
            work(&mut study)
        })
    }

    /// Yields to Ctrl-C, since the holder may itself be waiting for a store.
    fn lock(&self) -> PyResult<MutexGuard<'_, Study>> {
        loop {
            match self.study.try_lock() {
                Ok(study) => return Ok(study),
                // A call that panics leaves the log of a study as it was.
                Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => check_signals()?,
            }
            std::thread::sleep(LOCK_POLL_INTERVAL);
        }
    }
}
