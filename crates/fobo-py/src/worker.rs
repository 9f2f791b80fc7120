//! The thread that does long work for a Python thread, which stays free to handle signals.
//!
//! It is kept between jobs, since a new thread's cold allocator would add a quarter to a short proposal.

use std::cell::Cell;
use std::sync::mpsc::{Sender, channel};

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static IDLE_WORKER: Cell<Option<Worker>> = const { Cell::new(None) };
}

/// Its thread ends once it is dropped and its job is done.
pub struct Worker {
    process_id: u32,
    jobs: Sender<Job>,
}

impl Worker {
    /// Starts `job` on the calling thread's idle worker, or else on a new one.
    pub fn start(job: impl FnOnce() + Send + 'static) -> Self {
        let worker = match IDLE_WORKER.take() {
            Some(worker) if worker.process_id == std::process::id() => worker,
            inherited => {
                // A forked child lacks the thread, which may have held the channel's lock.
                std::mem::forget(inherited);
                let (jobs, queue) = channel::<Job>();
                std::thread::spawn(move || queue.into_iter().for_each(|job| job()));
                Self { process_id: std::process::id(), jobs }
            }
        };
        worker.jobs.send(Box::new(job)).expect("an idle worker waits for jobs");
        worker
    }

    /// Keeps it for the next job, now that its last one is done.
    pub fn release(self) {
        IDLE_WORKER.set(Some(self));
    }
}
