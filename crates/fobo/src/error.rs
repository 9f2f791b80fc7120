//! The error type of the crate.

/// The result of any call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. The study is as it was before the call, except that it keeps an
/// [unsaved](crate::Study::unsaved_trials) result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A space, a setting, a point or a result is invalid. The message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// Every point of a finite space has been tried.
    #[error("the space is used up: every point of it has been tried")]
    Exhausted,
    /// A store cannot be read or written. The message names the file and the cause.
    #[error("{0}")]
    Store(String),
    /// A wait for a store's lock was [interrupted](crate::interrupt_waits_when).
    #[error("interrupted while another process held the store's lock")]
    Interrupted,
    /// A text that the study has pinned differs. [`retag`](crate::Study::retag) changes it.
    #[error("the study was run with the {key} {old:?}, not {new:?}")]
    #[allow(missing_docs)]
    Retagged { key: String, old: String, new: String },
    /// A row given to [`add_all`](crate::Study::add_all), counted from 0, is invalid.
    #[error("row {index}: {reason}")]
    #[allow(missing_docs)]
    Row { index: usize, reason: String },
    /// A run ended without a result to show. Its trials stay in the study.
    #[error("{0}")]
    NoResult(String),
    /// A [`Search`](crate::Search) stopped early, or no trial of it succeeded.
    #[error("{cause}")]
    Stopped {
        /// What stopped it.
        cause: Box<Error>,
        /// Its trials, so that none is lost even without a store.
        trials: Vec<crate::trial::Trial>,
    },
}

/// Returns [`Error::Invalid`] with the formatted message unless `condition` is true.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let is_met: bool = $condition;
        if !is_met {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
