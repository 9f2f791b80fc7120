//! The inputs of a model of the entire space: its coordinates and its training points.

use std::collections::BTreeSet;

use fobo_gp::Data;

use super::dataset::Dataset;
use super::training_set::{TrainingSet, add_derivatives};
use crate::history::Measurement;
use crate::space::{Axis, Space};
use crate::tuning::Tunable;
use crate::vector::{distance, norm, quantile, scaled};

/// The most constraints that get a model of their own over the entire space.
const MAX_CONSTRAINT_MODELS: usize = 12;
/// A point whose slope exceeds the typical one by this factor lies beside a pole.
pub const POLE_RATIO: Tunable = Tunable::new("features.pole_ratio", 10.0);

/// The unit cube, with each choice stretched so that its labels lie 1 apart.
pub struct Features(Vec<Axis>);

impl Features {
    pub fn new(space: &Space) -> Self {
        Self(space.axes().to_vec())
    }

    pub fn transform(&self, unit: &[f64]) -> Vec<f64> {
        let feature = |(axis, u): (&Axis, &f64)| match *axis {
            Axis::Choice(levels) => u * levels as f64,
            _ => *u,
        };
        self.0.iter().zip(unit).map(feature).collect()
    }

    pub fn make_empty_data(&self) -> Data {
        Data::new(self.0.iter().map(|axis| matches!(axis, Axis::Choice(_))).collect())
    }

    /// The training set of `indices`, with the derivatives that `derive` adds.
    pub fn gather_with(
        &self,
        dataset: &Dataset,
        indices: &[usize],
        derive: impl Fn(usize, &Measurement, &mut Data),
    ) -> TrainingSet {
        TrainingSet::new(
            dataset,
            indices,
            MAX_CONSTRAINT_MODELS,
            &self.make_empty_data(),
            |x| self.transform(x),
            derive,
        )
    }

    /// The same in about `max_rows` rows. The first observations keep every derivative, and the next
    /// ones the derivative along their gradient.
    pub fn gather(&self, dataset: &Dataset, indices: &[usize], max_rows: usize) -> TrainingSet {
        let mut spare_rows = max_rows.saturating_sub(indices.len());
        let mut select = |max_count: usize, excluded: &BTreeSet<usize>| -> BTreeSet<usize> {
            let fits = |index: &&usize| {
                let count = dataset[**index].count_derivatives().min(max_count);
                spare_rows.checked_sub(count).map(|rest| spare_rows = rest).is_some()
            };
            indices.iter().filter(|index| !excluded.contains(index)).filter(fits).copied().collect()
        };
        let steep = find_steep_points(dataset, indices);
        let full = select(usize::MAX, &steep);
        let projected = select(1, &(&full | &steep));
        self.gather_with(dataset, indices, |index, measurement, data| {
            if full.contains(&index) {
                add_derivatives(measurement, data);
            } else if projected.contains(&index) {
                add_directional_derivative(measurement, None, data);
            }
        })
    }
}

/// The observations beside a pole of an objective. A front often ends at one, where a slope holds
/// over no distance, and a model that obeyed it would trust no other.
fn find_steep_points(dataset: &Dataset, indices: &[usize]) -> BTreeSet<usize> {
    let mut steep = BTreeSet::new();
    for objective in (0..dataset.objective_count).filter(|_| dataset.objective_count > 1) {
        let get_slope =
            |&index: &usize| dataset[index].outputs.get(objective)?.gradient.as_deref().map(norm);
        let typical =
            quantile(indices.iter().filter_map(get_slope).filter(|&slope| slope > 0.0), 0.5);
        let limit = typical.map_or(f64::INFINITY, |typical| POLE_RATIO.get() * typical);
        steep.extend(
            indices.iter().filter(|index| get_slope(index).is_some_and(|slope| slope > limit)),
        );
    }
    steep
}

/// Adds one derivative to the latest point of `data`: along `direction`, or else along the gradient.
pub fn add_directional_derivative(
    measurement: &Measurement,
    direction: Option<&[f64]>,
    data: &mut Data,
) {
    let Some(gradient) = &measurement.gradient else { return add_derivatives(measurement, data) };
    let keep_known = |v: &[f64]| -> Vec<f64> {
        v.iter().zip(gradient).map(|(&v, g)| if g.is_nan() { 0.0 } else { v }).collect()
    };
    let direction = keep_known(direction.unwrap_or(gradient));
    let unit = scaled(&direction, 1.0 / norm(&direction));
    if norm(&unit) > 0.5 {
        let slope = fobo_gp::dot(&unit, &keep_known(gradient));
        data.push_slope(unit, slope);
    }
}

/// At most `count` observations, best first, no two of them closer than `spacing`. Half are the
/// best that the spacing allows, and the rest are an even sample of the others.
pub fn select_training_subset(dataset: &Dataset, spacing: f64, count: usize) -> Vec<usize> {
    select_spaced(&dataset.ranked, |index| &dataset[index].x, spacing, count)
}

/// The same for any `ranked` indices of points.
pub fn select_spaced<'a>(
    ranked: &[usize],
    get_point: impl Fn(usize) -> &'a [f64],
    spacing: f64,
    count: usize,
) -> Vec<usize> {
    let mut selected: Vec<usize> = Vec::new();
    let (mut rest, mut stride) = (ranked, 1);
    while let Some(&index) = rest.first() {
        let is_apart = |&other: &usize| distance(get_point(index), get_point(other)) >= spacing;
        if selected.iter().all(is_apart) {
            selected.push(index);
        }
        if selected.len() == count {
            break;
        } else if selected.len() >= count / 2 {
            stride = rest.len().div_ceil(count - selected.len() + 1);
        }
        rest = &rest[stride..];
    }
    selected
}
