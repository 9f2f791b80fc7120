//! Keeps reports and exports from overwriting a store.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Result, require};

/// The first bytes of every SQLite database.
const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// Refuses an output path at which a store, or the rollback journal of one, would be overwritten.
///
/// Every SQLite database counts as a store, since damage can erase the mark of one.
pub fn check_output_path(path: &Path) -> Result<()> {
    let journal_owner = path.to_str().and_then(|name| name.strip_suffix("-journal"));
    require!(
        !is_database(path) && !journal_owner.is_some_and(|owner| is_database(owner.as_ref())),
        "the output would overwrite the store {}: choose another output path",
        path.display()
    );
    Ok(())
}

fn is_database(path: &Path) -> bool {
    let mut magic = [0; SQLITE_MAGIC.len()];
    // Reading anything but a regular file, such as a pipe, could block or consume input.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *SQLITE_MAGIC
}
