//! The `fobo` binary, used as a user would. The programs that it runs need a POSIX shell.
#![cfg(unix)]

mod ask_tell;
mod candidates;
mod check;
mod crash_recovery;
mod curves;
mod decks;
mod imports;
mod manual;
mod prior_knowledge;
mod programs;
mod reports;
mod runs;
mod simulations;
mod stores;
mod study_files;
mod support;
mod tables;
mod workers;
