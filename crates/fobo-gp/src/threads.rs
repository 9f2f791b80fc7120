//! Threads for large jobs. A job is cut by its size alone, so results ignore the thread count.
//!
//! The threads are scoped: a pool would hang in a forked child.

use std::sync::{LazyLock, Mutex};
use std::thread;

/// About a quarter of a millisecond of work, which repays starting a thread.
const FLOPS_PER_THREAD: usize = 12_000_000;

/// Schedulers and worker pools set `OMP_NUM_THREADS` to say how many cores a process may use.
static THREADS: LazyLock<usize> = LazyLock::new(|| {
    let allowed = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    allowed.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
});

/// Does `work` on every piece of a job that costs about `flops` in all.
pub fn for_each<T>(pieces: impl Iterator<Item = T> + Send, flops: usize, work: impl Fn(T) + Sync) {
    let threads = (flops / FLOPS_PER_THREAD).min(pieces.size_hint().1.unwrap_or(usize::MAX));
    if threads < 2 || *THREADS < 2 {
        return pieces.for_each(work);
    }
    let pieces = Mutex::new(pieces);
    let drain = || std::iter::from_fn(|| pieces.lock().ok()?.next()).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..threads.min(*THREADS) {
            // If the system refuses a thread, this one does its part.
            _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
}
