//! The data of some observations, for one Gaussian process per output.

use fobo_gp::Data;
use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use crate::history::Measurement;
use crate::vector::select_lowest;

/// A constraint that stays this many times its observed range inside its limit gets no model.
const INACTIVE_RANGES: f64 = 3.0;

/// What a Gaussian process models.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Objective(usize),
    Constraint(usize),
    /// 1 where a trial is unusable or violates a constraint that has no model, and otherwise −1.
    Failure,
}

pub struct TrainingSet {
    /// The observation behind each point of an objective's or a constraint's data.
    pub usable: Vec<usize>,
    pub unusable: Vec<usize>,
    /// The objectives, the constraints nearest to being violated, and failure if there is any.
    pub outputs: Vec<(Output, Data)>,
}

impl TrainingSet {
    /// `transform` maps a point to the model's coordinates, and `derive` adds the derivatives of an
    /// observation's measurement.
    pub fn new(
        dataset: &Dataset,
        indices: &[usize],
        max_constraints: usize,
        empty: &Data,
        transform: impl Fn(&[f64]) -> Vec<f64>,
        derive: impl Fn(usize, &Measurement, &mut Data),
    ) -> Self {
        let (usable, unusable): (Vec<_>, Vec<_>) =
            indices.iter().partition(|&&i| dataset.is_usable(i));
        let mut constraints = rank_constraints(dataset, &usable);
        let omitted = constraints.split_off(constraints.len().min(max_constraints));
        constraints.sort_unstable();
        let points = Vec::from_iter(usable.iter().map(|&index| transform(&dataset[index].x)));
        let gather = |output: usize| {
            let mut data = empty.clone();
            for (&index, point) in usable.iter().zip(&points) {
                let Measurement { value, error, .. } = dataset[index].outputs[output];
                let constraint = output.checked_sub(dataset.objective_count);
                data.push(
                    point.clone(),
                    constraint.map_or(value, |c| dataset.get_constraint(index, c)),
                    error,
                );
                if let Some(measurement) = dataset.get_derivatives(index, output) {
                    derive(index, measurement, &mut data);
                }
            }
            data
        };
        let objectives = (0..dataset.objective_count).map(|m| (Output::Objective(m), gather(m)));
        let constraints = constraints
            .iter()
            .map(|&c| (Output::Constraint(c), gather(dataset.objective_count + c)));
        let mut outputs = Vec::from_iter(objectives.chain(constraints));

        let is_failure = |&index: &usize| {
            !dataset.is_usable(index)
                || omitted.iter().any(|&c| dataset.compute_excess(index, c) > 0.0)
        };
        if indices.iter().any(is_failure) {
            let mut data = empty.clone();
            for index in indices {
                data.push(
                    transform(&dataset[*index].x),
                    if is_failure(index) { 1.0 } else { -1.0 },
                    0.0,
                );
            }
            outputs.push((Output::Failure, data));
        }
        Self { usable, unusable, outputs }
    }
}

/// The constraints that may matter at or near `indices`, by how close the first is to violating them.
fn rank_constraints(dataset: &Dataset, indices: &[usize]) -> Vec<usize> {
    let score = |constraint: usize| {
        let excesses = || indices.iter().map(|&index| dataset.compute_excess(index, constraint));
        let highest = excesses().reduce(f64::max)?;
        let range = highest - excesses().reduce(f64::min)?;
        let is_equality = dataset.history.tolerances[constraint].is_some();
        (is_equality || highest + INACTIVE_RANGES * range >= 0.0)
            .then_some((-excesses().next()? / range.max(f64::MIN_POSITIVE), constraint))
    };
    select_lowest((0..dataset.constraint_scales.len()).filter_map(score), usize::MAX)
}

/// Adds every derivative of `measurement` to the latest point of `data`.
pub fn add_derivatives(measurement: &Measurement, data: &mut Data) {
    match (&measurement.gradient, &measurement.slope) {
        (Some(gradient), _) => data.push_gradient(gradient),
        (None, Some((direction, slope))) => data.push_slope(direction.clone(), *slope),
        (None, None) => {}
    }
}
