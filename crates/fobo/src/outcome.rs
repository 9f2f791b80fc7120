//! What an evaluation returns, in the user's units.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::float_json;
use crate::residuals::Residuals;
use crate::space::Space;

/// The most measured constraints that a trial takes.
pub const MAX_CONSTRAINTS: usize = 10_000;
/// How far, relatively, an objective may be from the sum of squares of its residuals. It allows for
/// a sum that was computed in single precision.
const SUM_OF_SQUARES_TOLERANCE: f64 = 1e-4;

/// One measured quantity, with whatever is known of its derivatives and its noise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    /// NaN or an infinity makes the trial a failed one, except that −∞ satisfies an inequality.
    #[serde(with = "float_json::number_or_negative_infinity")]
    pub value: f64,
    /// One entry for each parameter, or for each continuous one, in the order of declaration.
    /// NaN marks an unknown entry. A study keeps the first form.
    #[serde(default, deserialize_with = "float_json::deserialize_optional_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gradient: Option<Vec<f64>>,
    /// The derivative along [`Outcome::direction`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slope: Option<f64>,
    /// The standard error of the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

impl From<f64> for Measure {
    fn from(value: f64) -> Self {
        Self { value, ..Self::default() }
    }
}

impl From<(f64, Vec<f64>)> for Measure {
    fn from((value, gradient): (f64, Vec<f64>)) -> Self {
        Self { gradient: Some(gradient), ..value.into() }
    }
}

/// A measured constraint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    /// An inequality holds where this is at most 0.
    pub measure: Measure,
    /// Makes it an equality, which holds within this distance of 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
}

/// The `value` of a constraint less its tolerance: positive where it is violated.
pub(crate) fn compute_excess(value: f64, tolerance: Option<f64>) -> f64 {
    tolerance.map_or(value, |tolerance| value.abs() - tolerance)
}

impl Constraint {
    /// Holds where `measure` is at most 0.
    pub fn at_most_zero(measure: impl Into<Measure>) -> Self {
        Self { measure: measure.into(), tolerance: None }
    }

    /// Holds where `measure` is within `tolerance` of 0.
    pub fn equal_to_zero(measure: impl Into<Measure>, tolerance: f64) -> Self {
        Self { measure: measure.into(), tolerance: Some(tolerance) }
    }

    /// The amount by which it is violated: 0 if it holds.
    pub fn violation(&self) -> f64 {
        compute_excess(self.measure.value, self.tolerance).max(0.0)
    }

    /// Whether its violation is a finite number.
    pub(crate) fn is_defined(&self) -> bool {
        !self.measure.value.is_nan() && self.violation().is_finite()
    }
}

/// The result of one evaluation. A number, or a number with its gradient, converts into one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// One for each goal of the study.
    pub objectives: Vec<Measure>,
    /// The same constraints, in the same order, for every trial. One that is marked infeasible may have none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    /// What the slopes are measured along, if not along the trial's own direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Vec<f64>>,
    /// The residuals whose sum of squares is the objective. [`Residuals`] converts into an outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residuals: Option<Residuals>,
    /// Makes the trial infeasible whatever its constraints, as a table's `feasible` column does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_marked_infeasible: bool,
    /// What the evaluation cost, in any unit. In a report, it is the trial's total so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Kept with the trial and never read: other metrics, paths of artifacts.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub info: serde_json::Map<String, serde_json::Value>,
}

impl<M: Into<Measure>> From<M> for Outcome {
    fn from(objective: M) -> Self {
        Self { objectives: vec![objective.into()], ..Self::default() }
    }
}

impl From<Residuals> for Outcome {
    fn from(residuals: Residuals) -> Self {
        let (value, gradient) = (residuals.compute_sum_of_squares(), residuals.compute_gradient());
        Self { residuals: Some(residuals), ..Measure { gradient, ..value.into() }.into() }
    }
}

impl Outcome {
    /// Adds a measured constraint.
    #[must_use]
    pub fn subject_to(mut self, constraint: Constraint) -> Self {
        self.constraints.push(constraint);
        self
    }

    /// Whether every measured constraint holds, and the outcome is not marked infeasible.
    pub fn is_feasible(&self) -> bool {
        !self.is_marked_infeasible && self.violation() == 0.0
    }

    /// The largest [violation](Constraint::violation) of a measured constraint: 0 if all hold.
    pub fn violation(&self) -> f64 {
        self.constraints.iter().map(Constraint::violation).fold(0.0, f64::max)
    }

    /// Whether it is infeasible without a constraint to show it. It then need not have the study's.
    pub(crate) fn has_unmeasured_constraints(&self) -> bool {
        self.is_marked_infeasible && self.constraints.is_empty()
    }

    /// The objectives, then the constraints.
    pub(crate) fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.objectives.iter().chain(self.constraints.iter().map(|c| &c.measure))
    }

    fn measures_mut(&mut self) -> impl Iterator<Item = &mut Measure> {
        self.objectives.iter_mut().chain(self.constraints.iter_mut().map(|c| &mut c.measure))
    }

    /// Equality, but with the NaN entries of gradients equal to each other, as they are in JSON.
    pub(crate) fn eq_with_nan(&self, other: &Self) -> bool {
        serde_json::json!(self) == serde_json::json!(other)
    }

    /// A normalized outcome, with its derivatives rearranged for a changed space.
    pub(crate) fn migrate(mut self, from: &Space, to: &Space) -> Self {
        for gradient in self.measures_mut().filter_map(|measure| measure.gradient.as_mut()) {
            *gradient = to.reorder(from, gradient, f64::NAN);
        }
        self.direction = self.direction.map(|direction| to.reorder(from, &direction, 0.0));
        self.residuals = self.residuals.map(|residuals| residuals.migrate(from, to));
        self
    }

    /// Fills in what the residuals imply of the objective, and checks what is there already.
    pub(crate) fn with_residual_objective(mut self) -> Result<Self> {
        let Some(residuals) = &self.residuals else { return Ok(self) };
        let sum = residuals.compute_sum_of_squares();
        if self.objectives.is_empty() {
            self.objectives.push(sum.into());
        }
        let objective = &mut self.objectives[0];
        if !sum.is_finite() {
            objective.value = sum;
        }
        require!(
            !objective.value.is_finite()
                || (objective.value - sum).abs() <= SUM_OF_SQUARES_TOLERANCE * sum,
            "the objective is {}, but the sum of squares of its residuals is {sum}",
            objective.value
        );
        objective.gradient = objective.gradient.take().or_else(|| residuals.compute_gradient());
        Ok(self)
    }

    pub(crate) fn remove_slopes(&mut self) {
        self.measures_mut().for_each(|measure| measure.slope = None);
    }

    /// A normalized outcome without derivatives and residuals, which a curve does not keep.
    pub(crate) fn into_report(self, space: &Space) -> Result<Self> {
        let mut outcome = Self { residuals: None, ..self.with_residual_objective()? };
        outcome.measures_mut().for_each(|measure| (measure.gradient, measure.slope) = (None, None));
        outcome.normalize(space, None)
    }

    /// Whether it has the shapes that a study keeps, as an outcome from an intact log has.
    pub(crate) fn is_normalized(&self, param_count: usize, objective_count: usize) -> bool {
        let mut vectors = self.measures().map(|m| &m.gradient).chain([&self.direction]).flatten();
        self.objectives.len() == objective_count
            && self.failure().is_none()
            && vectors.all(|vector| vector.len() == param_count)
            && self.residuals.as_ref().is_none_or(|r| r.is_normalized(param_count))
    }

    /// Why this outcome makes its trial a failed one, if it does.
    pub(crate) fn failure(&self) -> Option<String> {
        if let Some(objective) = self.objectives.iter().find(|m| !m.value.is_finite()) {
            return Some(format!("the objective returned {}", objective.value));
        }
        let index = self.constraints.iter().position(|constraint| !constraint.is_defined())?;
        Some(format!("constraint {index} is {}", self.constraints[index].measure.value))
    }

    /// Checks the shapes, and converts the derivatives to the form that a study keeps.
    pub(crate) fn normalize(
        mut self,
        space: &Space,
        trial_direction: Option<&[f64]>,
    ) -> Result<Self> {
        let count = self.constraints.len();
        require!(
            count <= MAX_CONSTRAINTS,
            "the result has {count} measured constraints, but the limit is {MAX_CONSTRAINTS}"
        );
        let cost = self.cost.unwrap_or_default();
        require!(is_valid_cost(cost), "`cost` must be finite and not negative, got {cost}");
        self.residuals = self.residuals.map(|residuals| residuals.normalize(space)).transpose()?;
        let has_slope = self.measures().any(|measure| measure.slope.is_some());
        self.direction = match self.direction.as_deref().or(trial_direction) {
            _ if !has_slope => None,
            direction => Some(normalize_direction(space, direction)?),
        };
        for tolerance in self.constraints.iter().filter_map(|c| c.tolerance) {
            require!(
                tolerance > 0.0 && tolerance.is_finite(),
                "the tolerance of an equality must be positive and finite, got {tolerance}"
            );
        }
        for measure in self.measures_mut() {
            if let Some(gradient) = &measure.gradient {
                let full = space.expand_to_all_params("gradient", gradient, f64::NAN)?;
                let finite_or_nan = |x: f64| if x.is_finite() { x } else { f64::NAN };
                measure.gradient = Some(full.into_iter().map(finite_or_nan).collect());
            }
            measure.slope = measure.slope.filter(|slope| slope.is_finite());
            measure.error = measure.error.filter(|_| measure.value.is_finite());
            if let Some(error) = measure.error {
                require!(
                    error >= 0.0 && error.is_finite(),
                    "a standard error must be finite and not negative, got {error}"
                );
            }
        }
        Ok(self)
    }
}

pub(crate) fn is_valid_cost(cost: f64) -> bool {
    cost >= 0.0 && cost.is_finite()
}

fn normalize_direction(space: &Space, direction: Option<&[f64]>) -> Result<Vec<f64>> {
    require!(direction.is_some(), "a slope needs the direction along which it was measured");
    let direction = space.expand_to_all_params("direction", direction.unwrap_or_default(), 0.0)?;
    require!(direction.iter().all(|x| x.is_finite()), "the direction is not finite");
    require!(
        direction.iter().any(|&x| x != 0.0),
        "the direction is zero on every continuous parameter"
    );
    Ok(direction)
}
