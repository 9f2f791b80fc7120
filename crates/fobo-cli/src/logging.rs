//! `--verbose`: prints fobo's log records to stderr.

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::text::{escape_controls, print_stderr};

struct StderrLogger;

impl Log for StderrLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("fobo")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let level = record.level().as_str().to_lowercase();
            print_stderr(format!("{level}: {}", escape_controls(&record.args().to_string())));
        }
    }

    fn flush(&self) {}
}

pub fn enable() {
    match log::set_logger(&StderrLogger) {
        Ok(()) => log::set_max_level(LevelFilter::Debug),
        Err(_) => print_stderr("warning: --verbose has no effect, since a logger is already set"),
    }
}

pub fn is_enabled() -> bool {
    log::log_enabled!(Level::Debug)
}
