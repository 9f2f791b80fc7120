//! Turns fobo's errors into Python's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pyo3::create_exception;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

create_exception!(fobo, Exhausted, PyRuntimeError, "Every point of a finite space has been tried.");
create_exception!(fobo, NoResult, PyRuntimeError, "A run ended without a result to show.");
create_exception!(fobo, StoreError, PyOSError, "A store cannot be read or written.");

pub fn to_python_error(error: fobo::Error) -> PyErr {
    let message = error.to_string();
    match error {
        fobo::Error::Exhausted => Exhausted::new_err(message),
        fobo::Error::NoResult(_) => NoResult::new_err(message),
        fobo::Error::Store(_) => StoreError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Carries an exception out of a callback, which has no way to return one, up to [`catch_python_error`].
pub fn unwind_with(exception: PyErr) -> ! {
    resume_unwind(Box::new(exception))
}

/// Raises what a signal's handler raises, if this is the main thread and a signal has come.
pub fn check_signals() -> PyResult<()> {
    Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))
}

/// Does work that may call a predicate or wait for a store.
pub fn catch_python_error<T>(work: impl FnOnce() -> fobo::Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(to_python_error),
        Err(payload) => Err(*payload.downcast().unwrap_or_else(|panic| resume_unwind(panic))),
    }
}

/// Reads JSON that the package wrote from the user's arguments.
pub fn parse_json<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    // By way of a value, so that a message names no line and column of text that nobody sees.
    let parsed = serde_json::from_str(json).and_then(serde_json::from_value);
    parsed.map_err(|error| PyValueError::new_err(error.to_string()))
}
