//! A fitted model of one objective.

use pyo3::prelude::*;

use crate::error::catch_python_error;

/// The median, and the two ends of the interval.
pub type Prediction = (f64, f64, f64);

pub fn prediction(fobo::Prediction { value, low, high }: fobo::Prediction) -> Prediction {
    (value, low, high)
}

#[pyclass(frozen, module = "fobo._core")]
pub struct Model {
    pub model: fobo::Model,
    /// The space of the study when the model was fitted.
    pub space: fobo::Space,
    /// The space in whose order the caller gives points.
    pub declared: fobo::Space,
}

#[pymethods]
impl Model {
    fn predict(&self, py: Python, points: Vec<Vec<f64>>) -> PyResult<Vec<Prediction>> {
        let predict = || {
            let points = points.iter().map(|values| self.declared.point(values));
            let points = points.collect::<fobo::Result<Vec<_>>>()?;
            Ok(self.model.predict(&points)?.into_iter().map(prediction).collect())
        };
        py.detach(|| catch_python_error(predict))
    }

    fn leave_one_out(&self, py: Python) -> Vec<(usize, Prediction)> {
        let predictions = py.detach(|| self.model.leave_one_out());
        predictions.into_iter().map(|(number, p)| (number, prediction(p))).collect()
    }

    fn importances(&self, py: Python) -> Vec<(String, f64)> {
        let names = self.space.params().iter().map(|param| param.name.clone());
        names.zip(py.detach(|| self.model.importances())).collect()
    }
}
