//! The search space.

use fobo::{Linear, Param, Params};
use pyo3::prelude::*;

use crate::array::Array;
use crate::error::{catch_python_error, parse_json, to_python_error, unwind_with};
use crate::trial::encode_point;

/// The terms and the two bounds of a linear constraint.
type Row = (Vec<(String, f64)>, Option<f64>, Option<f64>);

/// A scalar parameter as a store holds it, or a choice that is still to become a fidelity.
#[derive(serde::Deserialize)]
struct Declaration {
    #[serde(flatten)]
    param: Param,
    fidelity: Option<Fidelity>,
}

#[derive(serde::Deserialize)]
struct Fidelity {
    costs: Option<Vec<f64>>,
}

impl Declaration {
    fn into_param(self) -> fobo::Result<Param> {
        match self.fidelity {
            Some(Fidelity { costs }) => self.param.into_fidelity(costs.as_deref()),
            None => Ok(self.param),
        }
    }
}

fn call_predicate(predicate: &Py<PyAny>, params: &Params) -> bool {
    let point = encode_point(params, params.space());
    let result = Python::attach(|py| predicate.call1(py, (point,))?.is_truthy(py));
    result.unwrap_or_else(|exception| unwind_with(exception))
}

#[pyclass(frozen, module = "fobo._core")]
pub struct Space(pub fobo::Space);

#[pymethods]
impl Space {
    /// `params` is a JSON list of declarations. With `cells`, they are the columns of a table.
    #[new]
    #[pyo3(signature = (params, is_array, rows, predicates, x0, cells=None))]
    fn new(
        py: Python,
        params: &str,
        is_array: bool,
        rows: Vec<Row>,
        predicates: Vec<Py<PyAny>>,
        x0: Vec<Vec<f64>>,
        cells: Option<Array>,
    ) -> PyResult<Self> {
        let declarations: Vec<Declaration> = parse_json(params)?;
        let build = || {
            let params = declarations.into_iter().map(Declaration::into_param);
            let params = params.collect::<fobo::Result<Vec<_>>>()?;
            let linear = rows.into_iter().map(|(terms, low, high)| Linear { terms, low, high });
            let mut space = match cells {
                Some(Array(cells)) => {
                    fobo::Space::from_candidate_cells(params, cells)?.subject_to_all(linear)?
                }
                None => fobo::Space::new_around(params, linear, &x0)?,
            };
            for predicate in predicates {
                space = space.filtered(move |params| call_predicate(&predicate, params))?;
            }
            Ok(Self(if is_array { space.into_array() } else { space }))
        };
        py.detach(|| catch_python_error(build))
    }

    /// The first three arguments of the constructor.
    fn describe(&self) -> (String, bool, Vec<Row>) {
        let rows = self.0.linear().iter().map(|row| (row.terms.clone(), row.low, row.high));
        (serde_json::json!(self.0.params()).to_string(), self.0.is_array(), rows.collect())
    }

    fn get_cells(&self) -> Option<Array> {
        self.0.get_candidate_cells().map(|cells| Array(cells.to_vec()))
    }

    fn get_starting_box(&self) -> Vec<(f64, f64)> {
        self.0.get_starting_box()
    }
}

/// The names of the scalar parameters that form a vector parameter.
#[pyfunction]
pub fn list_element_names(name: String, shape: Vec<usize>) -> PyResult<Vec<String>> {
    let elements = Param::int(name, 0, 0).into_vector(&shape).map_err(to_python_error)?;
    Ok(elements.into_iter().map(|element| element.name).collect())
}
