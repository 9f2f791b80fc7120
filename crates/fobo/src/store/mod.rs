//! A study's log, and the SQLite file that holds it and that many processes may share.

pub mod digest;
pub mod error;
pub mod event;
pub mod report_files;
mod update;

pub use update::{Access, StrategyState, Update};

#[cfg(not(feature = "store"))]
mod disabled;
#[cfg(not(feature = "store"))]
pub use disabled::{Lease, Leases, Store};

#[cfg(feature = "store")]
mod connection;
#[cfg(feature = "store")]
mod file;
#[cfg(all(feature = "store", any(target_os = "linux", target_os = "macos")))]
mod fork;
#[cfg(feature = "store")]
mod format;
#[cfg(feature = "store")]
mod lease;
#[cfg(feature = "store")]
pub mod output;
#[cfg(feature = "store")]
pub mod scan;
#[cfg(all(feature = "store", any(target_os = "linux", target_os = "macos")))]
mod vfs;
#[cfg(feature = "store")]
pub mod wait;
#[cfg(feature = "store")]
pub use {
    file::Store,
    lease::{Lease, Leases},
};
