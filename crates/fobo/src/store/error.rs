//! Why an operation on a store failed, in the detail that a study needs to react.

use std::fmt::Display;
use std::path::Path;

use crate::error::Error;

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Debug)]
pub enum StoreError {
    /// The file is inconsistent with itself. Some of its events may still be readable.
    Damaged(String),
    /// The path no longer leads to the log that this process has read.
    Replaced(&'static str),
    /// The file is no store, unless its header is damaged.
    Foreign,
    Interrupted,
    Other(String),
}

impl StoreError {
    pub fn from_cause(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }

    /// For an event that is readable but contradicts the events before it.
    pub fn from_invalid(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub fn into_error(self, path: &Path) -> Error {
        const RECOVERY: &str = "Nothing is written to it: to continue, copy the study to a new \
            store with `save_as`, or with `fobo trials` and `fobo import`";
        let cause = match self {
            Self::Interrupted => return Error::Interrupted,
            Self::Damaged(cause) => format!("the file is damaged ({cause}). {RECOVERY}"),
            Self::Replaced(how) => {
                format!("the file was {how} after this process had read it. {RECOVERY}")
            }
            Self::Foreign => "it is not a fobo store".into(),
            Self::Other(cause) => cause,
        };
        Error::Store(format!("store {}: {cause}", path.display()))
    }
}

#[cfg(feature = "store")]
impl From<rusqlite::Error> for StoreError {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode;

        let Some(code) = cause.sqlite_error_code() else {
            return match cause {
                rusqlite::Error::InvalidQuery => {
                    Self::from_cause("this process was forked during a transaction")
                }
                // A row is missing, or a column has a type that fobo does not write.
                _ => Self::Damaged(cause.to_string()),
            };
        };
        match code {
            ErrorCode::NotADatabase => Self::Foreign,
            // The queries are fixed, so a plain SQL error means that the schema is altered.
            ErrorCode::DatabaseCorrupt | ErrorCode::Unknown => Self::Damaged(cause.to_string()),
            ErrorCode::DiskFull => Self::from_cause("the disk is full, so nothing was written"),
            ErrorCode::SystemIoFailure => Self::Other(format!(
                "{cause}: check for a full disk, a quota, a lost mount or a mount without locks"
            )),
            ErrorCode::ReadOnly => Self::from_cause("the file or its directory is read-only"),
            ErrorCode::DatabaseBusy => Self::from_cause(
                "timed out after ten minutes waiting for its lock: check for a suspended process",
            ),
            _ => Self::from_cause(cause),
        }
    }
}
