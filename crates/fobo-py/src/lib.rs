//! `fobo._core`: the private extension module under the Python package.
//!
//! It takes and returns plain numbers, lists and dicts. The package turns those into its public types.

mod array;
mod check;
mod error;
mod logging;
mod model;
mod outcome;
mod run;
mod shared;
mod space;
mod study;
mod table;
mod trial;
mod worker;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        check::check_gradient,
        error::{Exhausted, NoResult, StoreError},
        model::Model,
        run::Run,
        space::{Space, list_element_names},
        study::Study,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const POLL_INTERVAL: f64 = fobo::Run::POLL_INTERVAL.as_secs_f64();
    #[pymodule_export]
    const MAX_WORKERS: usize = fobo::MAX_WORKERS;

    #[pymodule_init]
    fn init(_module: &Bound<PyModule>) -> PyResult<()> {
        fobo::interrupt_waits_when(|| match crate::error::check_signals() {
            Ok(()) => false,
            Err(exception) => crate::error::unwind_with(exception),
        });
        Ok(())
    }

    /// Refuses a path that belongs to a store.
    #[pyfunction]
    fn check_output_path(path: std::path::PathBuf) -> PyResult<()> {
        fobo::check_output_path(&path).map_err(crate::error::to_python_error)
    }

    /// Creates a trial's directory, as the command line does.
    #[pyfunction]
    fn claim_directory(path: std::path::PathBuf, owner: &str) -> PyResult<()> {
        Ok(fobo_cli::claim_directory(&path, owner)?)
    }

    /// Runs the command line, and gives its exit code.
    #[pyfunction]
    fn command(py: Python, args: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| fobo_cli::run(args))
    }
}
