//! Runs: the loop that evaluates trials until a rule says to stop.

mod convergence;
mod ending;
mod machine;
mod rules;
mod search;
mod threads;

pub use ending::Ending;
pub use machine::{Completion, Decision, Progress, ProgressUnit, Run, Step};
pub use rules::{MAX_WORKERS, Rules};
pub use search::{Found, Search, maximize, minimize};
pub use threads::Evaluation;
