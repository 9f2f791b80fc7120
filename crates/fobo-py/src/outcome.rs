//! Outcomes as they cross the boundary. Their derivatives are in the order of the caller's space.

use pyo3::prelude::*;

use crate::array::Array;
use crate::error::parse_json;

/// The value, gradient, directional derivative and standard error.
type Measure = (f64, Option<Array>, Option<f64>, Option<f64>);

/// An outcome, as a dict in Python.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct RawOutcome {
    /// Empty on the way in if the residuals determine the objective.
    objectives: Vec<Measure>,
    /// Each with its tolerance, if it is an equality.
    constraints: Vec<(Measure, Option<f64>)>,
    direction: Option<Array>,
    /// The residuals and their Jacobian.
    residuals: Option<(Array, Option<Array>)>,
    is_marked_infeasible: bool,
    cost: Option<f64>,
    /// JSON text.
    info: Option<String>,
}

/// The value of one step of a curve.
#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "it is converted at once, and never stored")]
pub enum RawReport {
    Value(f64),
    Outcome(RawOutcome),
}

impl RawReport {
    pub fn decode(self) -> PyResult<fobo::Outcome> {
        match self {
            Self::Value(value) => Ok(fobo::Measure::from(value).into()),
            Self::Outcome(outcome) => outcome.decode(),
        }
    }
}

impl RawOutcome {
    /// `reorder` rearranges rows with one entry for each parameter, and fills in its second argument
    /// for a missing parameter.
    pub fn new(outcome: &fobo::Outcome, reorder: impl Fn(&[f64], f64) -> Array) -> Self {
        let reorder_gradient =
            |rows: &Option<Vec<f64>>| rows.as_ref().map(|rows| reorder(rows, f64::NAN));
        let encode = |m: &fobo::Measure| (m.value, reorder_gradient(&m.gradient), m.slope, m.error);
        let residuals = outcome.residuals.as_ref();
        Self {
            objectives: outcome.objectives.iter().map(encode).collect(),
            constraints: outcome
                .constraints
                .iter()
                .map(|c| (encode(&c.measure), c.tolerance))
                .collect(),
            direction: outcome.direction.as_ref().map(|direction| reorder(direction, 0.0)),
            residuals: residuals.map(|r| (Array(r.values.clone()), reorder_gradient(&r.jacobian))),
            is_marked_infeasible: outcome.is_marked_infeasible,
            cost: outcome.cost,
            info: (!outcome.info.is_empty()).then(|| serde_json::json!(outcome.info).to_string()),
        }
    }

    pub fn decode(self) -> PyResult<fobo::Outcome> {
        let into_vec = |array: Option<Array>| array.map(|Array(values)| values);
        let decode = |(value, gradient, slope, error)| fobo::Measure {
            value,
            gradient: into_vec(gradient),
            slope,
            error,
        };
        let mut outcome =
            self.residuals.map_or_else(fobo::Outcome::default, |(Array(values), jacobian)| {
                fobo::Residuals { values, jacobian: into_vec(jacobian) }.into()
            });
        if !self.objectives.is_empty() {
            outcome.objectives = self.objectives.into_iter().map(decode).collect();
        }
        let constraints = self.constraints.into_iter();
        outcome.constraints = constraints
            .map(|(m, tolerance)| fobo::Constraint { measure: decode(m), tolerance })
            .collect();
        outcome.direction = into_vec(self.direction);
        outcome.is_marked_infeasible = self.is_marked_infeasible;
        outcome.cost = self.cost;
        outcome.info = self.info.as_deref().map(parse_json).transpose()?.unwrap_or_default();
        Ok(outcome)
    }
}
