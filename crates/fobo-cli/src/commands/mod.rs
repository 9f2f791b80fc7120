//! The subcommands. Each prints its result to `out`, and returns the exit code.

pub mod ask_tell;
pub mod best;
pub mod check;
mod diagnostics;
pub mod export;
pub mod import;
pub mod report;
pub mod run;

use crate::text::quote_text;

pub const EXIT_SUCCESS: u8 = 0;
/// No error occurred, but there is no feasible result, or a check failed.
pub const EXIT_NO_RESULT: u8 = 1;
/// The input was rejected, or I/O failed. It is also clap's code for bad usage.
pub const EXIT_ERROR: u8 = 2;

/// Exposes a misspelled `gradient` or `constraints`.
fn format_unknown_key_warning(key: &str) -> String {
    let hint = if key == "step" { ". Reports need --max-steps, or `fobo report-step`" } else { "" };
    format!("warning: unknown result key {}, stored under `info`{hint}", quote_text(key))
}
