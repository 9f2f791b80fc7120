//! Coordinates around a point: its active continuous parameters, each divided by its scale.

use fobo_gp::dot;

use crate::space::{Linear, Params};
use crate::trial::Trial;

pub struct LocalCoordinates<'a> {
    origin: &'a Params,
    /// The index of the parameter behind each coordinate.
    pub indices: Vec<usize>,
    /// dx/du of the unit cube at the origin, but at most 2·max(|x|, 1). Bounds such as ±1e8 often
    /// stand for none, and would make every distance look negligible.
    pub scales: Vec<f64>,
}

impl<'a> LocalCoordinates<'a> {
    /// `None` if the point has no active continuous parameter, or is a row of a table, from
    /// which no small step leads to another.
    pub fn new(origin: &'a Params) -> Option<Self> {
        let entries = origin.space().jacobian(origin).into_iter().enumerate();
        let (indices, scales): (Vec<_>, _) = entries
            .filter(|(_, dx_du)| !dx_du.is_nan())
            .map(|(index, dx_du)| (index, dx_du.min(2.0 * origin[index].abs().max(1.0))))
            .unzip();
        let is_continuous = !indices.is_empty() && !origin.space().has_candidates();
        is_continuous.then_some(Self { origin, indices, scales })
    }

    /// Applies the chain rule to one partial derivative per parameter. `None` if one is unknown.
    pub fn transform_gradient(&self, gradient: &[f64]) -> Option<Vec<f64>> {
        let partials = self.indices.iter().zip(&self.scales).map(|(&i, scale)| gradient[i] * scale);
        partials.map(|partial| partial.is_finite().then_some(partial)).collect()
    }

    /// The sum of a linear constraint's terms at the origin, and its gradient.
    pub fn evaluate_linear(&self, linear: &Linear) -> (f64, Vec<f64>) {
        let (mut sum, mut gradient) = (0.0, vec![0.0; self.indices.len()]);
        for (name, weight) in &linear.terms {
            let index = self.origin.space().position(name);
            let Some(index) = index.filter(|&index| !self.origin[index].is_nan()) else { continue };
            sum += weight * self.origin[index];
            if let Ok(coordinate) = self.indices.binary_search(&index) {
                gradient[coordinate] += weight * self.scales[coordinate];
            }
        }
        (sum, gradient)
    }

    /// The complete trials that differ from the origin in these coordinates only, nearest first,
    /// each with its step from the origin.
    pub fn find_neighbors<'t>(
        &self,
        trials: &'t [Trial],
    ) -> impl Iterator<Item = (&'t Trial, Vec<f64>)> {
        let compute_step = |trial: &Trial| {
            let pairs = self.indices.iter().zip(&self.scales);
            Vec::from_iter(pairs.map(|(&i, scale)| (trial.params[i] - self.origin[i]) / scale))
        };
        let is_other = |index: &usize| self.indices.binary_search(index).is_err();
        let others = Vec::from_iter((0..self.origin.len()).filter(is_other));
        let mut neighbors = Vec::new();
        for trial in trials.iter().filter(|t| t.has_final_value() && !t.params.is_stale()) {
            let is_equal =
                |&i: &usize| self.origin[i].is_nan() || trial.params[i] == self.origin[i];
            if others.iter().all(is_equal) {
                let step = compute_step(trial);
                neighbors.push((dot(&step, &step), trial));
            }
        }
        neighbors.sort_by(|a, b| a.0.total_cmp(&b.0));
        neighbors.into_iter().map(move |(_, trial)| (trial, compute_step(trial)))
    }
}
