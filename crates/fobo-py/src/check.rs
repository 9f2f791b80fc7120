//! The gradient check, on a Python objective.

use pyo3::prelude::*;

use crate::error::to_python_error;
use crate::outcome::RawOutcome;
use crate::space::Space;
use crate::trial::encode_point;

struct PythonError(PyErr);

impl From<fobo::Error> for PythonError {
    fn from(error: fobo::Error) -> Self {
        Self(to_python_error(error))
    }
}

/// The quantity, the parameter, what was told, the estimate, and whether they agree.
type Comparison = (String, Option<String>, f64, f64, bool);

/// A sentence on the check, and its comparisons.
#[pyfunction]
pub fn check_gradient(
    space: &Space,
    at: Vec<f64>,
    evaluate: &Bound<PyAny>,
) -> PyResult<(String, Vec<Comparison>)> {
    let outcome = |params: &fobo::Params| {
        evaluate.call1((encode_point(params, &space.0),))?.extract::<RawOutcome>()?.decode()
    };
    let at = space.0.point(&at).map_err(to_python_error)?;
    let check = fobo::check_gradient(&at, |params| outcome(params).map_err(PythonError));
    let check = check.map_err(|PythonError(exception)| exception)?;
    let row = |c: fobo::Comparison| (c.quantity, c.param, c.derivative, c.estimate, c.agrees);
    Ok((check.to_string(), check.comparisons.into_iter().map(row).collect()))
}
