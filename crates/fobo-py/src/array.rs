//! Arrays of f64, which cross the boundary with one copy and no Python object for each element.

use std::convert::Infallible;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// Comes from a NumPy array of float64, in row-major order. Goes out as a `bytearray`, for
/// `numpy.frombuffer`.
pub struct Array(pub Vec<f64>);

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        PyBuffer::<f64>::get(&object)?.to_vec(object.py()).map(Self)
    }
}

impl<'py> IntoPyObject<'py> for Array {
    type Target = PyByteArray;
    type Output = Bound<'py, PyByteArray>;
    type Error = Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Infallible> {
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&self.0)))
    }
}
