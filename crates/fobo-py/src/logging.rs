//! Forwards the core's `log` records to the Python logger "fobo".
//!
//! The core logs while it holds the locks of a study and its store, and a Python handler may read
//! that study. So records wait in a thread-local buffer until the call has released its locks.

use std::cell::RefCell;

use log::{Level, LevelFilter, Log, Metadata};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// Each level with its number in Python, from the most verbose.
const LEVELS: [(Level, i32); 5] = [
    (Level::Trace, 5),
    (Level::Debug, 10),
    (Level::Info, 20),
    (Level::Warn, 30),
    (Level::Error, 40),
];

thread_local! {
    static PENDING_RECORDS: RefCell<Vec<Record>> = const { RefCell::new(Vec::new()) };
}

pub struct Record {
    level: Level,
    message: String,
}

struct BufferingLogger;

impl Log for BufferingLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &log::Record) {
        let record = Record { level: record.level(), message: record.args().to_string() };
        PENDING_RECORDS.with_borrow_mut(|records| records.push(record));
    }

    fn flush(&self) {}
}

fn get_logger(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static LOGGER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let install = || {
        // Not at import, since the command line installs a logger of its own in this module.
        log::set_logger(&BufferingLogger).ok();
        py.import("logging")?.call_method1("getLogger", ("fobo",)).map(Bound::unbind)
    };
    Ok(LOGGER.get_or_try_init(py, install)?.bind(py))
}

/// Copies the Python logger's level to the core, which then skips the records below it.
pub fn update_level(py: Python) -> PyResult<()> {
    let threshold: i32 =
        get_logger(py)?.call_method0(intern!(py, "getEffectiveLevel"))?.extract()?;
    let level = LEVELS.into_iter().find(|&(_, number)| number >= threshold);
    log::set_max_level(level.map_or(LevelFilter::Off, |(level, _)| level.to_level_filter()));
    Ok(())
}

/// Removes this thread's pending records.
pub fn take_records() -> Vec<Record> {
    PENDING_RECORDS.take()
}

pub fn emit_records(py: Python, records: Vec<Record>) -> PyResult<()> {
    for Record { level, message } in records {
        let number =
            LEVELS.into_iter().find_map(|(known, number)| (known == level).then_some(number));
        get_logger(py)?.call_method1(intern!(py, "log"), (number, message))?;
    }
    Ok(())
}
