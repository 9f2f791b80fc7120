//! A finished trial in the unit cube, with every objective to be minimized.

use super::curves::Curve;
use crate::outcome::{Measure, compute_excess};
use crate::settings::Goal;
use crate::trial::{State, Trial};

/// One output at one point.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub value: f64,
    /// NaN where a partial derivative is unknown.
    pub gradient: Option<Vec<f64>>,
    /// A unit direction, and the derivative along it.
    pub slope: Option<(Vec<f64>, f64)>,
    /// The standard error, or 0 if none was told.
    pub error: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub number: usize,
    pub x: Vec<f64>,
    /// The losses, then the constraints. Empty if the trial failed or was marked infeasible.
    pub outputs: Vec<Measurement>,
    /// The residuals, if the loss is their sum of squares.
    pub residuals: Vec<Measurement>,
    pub is_feasible: bool,
    /// Whether an earlier observation has the same point, or all but the same.
    pub is_replicate: bool,
    /// Whether it was pruned or paused, so that its outputs are only the best that it reported.
    pub is_partial: bool,
    pub curve: Curve,
    pub cost: f64,
}

impl Observation {
    pub(super) fn new(trial: &Trial, goals: &[Goal], curve: Curve) -> Self {
        let space = trial.params.space();
        let mut observation = Self {
            number: trial.number,
            x: space.encode(&trial.params),
            is_feasible: trial.is_feasible(),
            is_partial: trial.state() == State::Pruned,
            curve,
            cost: trial.cost(),
            ..Self::default()
        };
        let Some(outcome) = trial.outcome.as_ref().filter(|o| !o.is_marked_infeasible) else {
            return observation;
        };
        let (jacobian, direction) = (space.jacobian(&trial.params), outcome.direction.as_deref());
        let signs = goals.iter().map(|goal| goal.sign()).chain(std::iter::repeat(1.0));
        let convert = |(measure, sign)| Measurement::new(measure, sign, &jacobian, direction);
        observation.outputs = outcome.measures().zip(signs).map(convert).collect();
        if let Some(residuals) = outcome.residuals.as_ref().filter(|_| goals == [Goal::Minimize]) {
            let mut rows = residuals.jacobian.as_deref().unwrap_or_default().chunks(space.dim());
            let convert = |&value: &f64| Measurement {
                value,
                gradient: rows.next().and_then(|row| transform_gradient(row, 1.0, &jacobian)),
                ..Measurement::default()
            };
            observation.residuals = residuals.values.iter().map(convert).collect();
        }
        observation
    }

    /// That of a paused trial. A constraint that its reports lack counts as satisfied.
    pub(super) fn from_curve(
        number: usize,
        x: &[f64],
        curve: &Curve,
        output_count: usize,
        tolerances: &[Option<f64>],
    ) -> Self {
        let mut values = curve.latest.clone();
        values.resize(output_count, f64::NEG_INFINITY);
        let holds = |(c, tolerance): (&f64, &Option<f64>)| {
            *c == f64::NEG_INFINITY || compute_excess(*c, *tolerance) <= 0.0
        };
        Self {
            number,
            x: x.to_vec(),
            is_feasible: values.iter().rev().zip(tolerances.iter().rev()).all(holds),
            outputs: values
                .into_iter()
                .map(|value| Measurement { value, ..Measurement::default() })
                .collect(),
            is_partial: true,
            curve: curve.clone(),
            ..Self::default()
        }
    }

    /// The most rows that its derivatives add to a model of one output.
    pub fn count_derivatives(&self) -> usize {
        let count_known = |gradient: &Vec<f64>| gradient.iter().filter(|g| !g.is_nan()).count();
        let count = |output: &Measurement| {
            output.gradient.as_ref().map_or(usize::from(output.slope.is_some()), count_known)
        };
        self.outputs.iter().map(count).max().unwrap_or(0)
    }
}

impl Measurement {
    /// Applies the chain rule. `jacobian` holds dx/du for each parameter.
    fn new(measure: &Measure, sign: f64, jacobian: &[f64], direction: Option<&[f64]>) -> Self {
        let (value, error) = (sign * measure.value, measure.error.unwrap_or(0.0));
        if value == f64::NEG_INFINITY {
            let gradient =
                measure.gradient.as_ref().map(|_| jacobian.iter().map(|x| 0.0 * x).collect());
            return Self { value, gradient, ..Self::default() };
        }
        let gradient =
            measure.gradient.as_ref().and_then(|g| transform_gradient(g, sign, jacobian));
        let slope = measure.slope.zip(direction).and_then(|(slope, direction)| {
            let unit = direction.iter().zip(jacobian).map(|(v, scale)| keep_finite(v / scale, 0.0));
            let length = unit.clone().fold(0.0, f64::hypot);
            let slope = sign * slope / length;
            slope.is_finite().then(|| (unit.map(|v| v / length).collect(), slope))
        });
        Self { value, gradient, slope, error }
    }
}

/// Partial derivatives that overflow become unknown.
fn transform_gradient(gradient: &[f64], sign: f64, jacobian: &[f64]) -> Option<Vec<f64>> {
    let partial = |(g, scale): (&f64, &f64)| keep_finite(sign * g * scale, f64::NAN);
    let unit: Vec<f64> = gradient.iter().zip(jacobian).map(partial).collect();
    unit.iter().any(|g| g.is_finite()).then_some(unit)
}

fn keep_finite(x: f64, fallback: f64) -> f64 {
    if x.is_finite() { x } else { fallback }
}
