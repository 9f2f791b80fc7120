//! The history, ranked, with the traits of the problem as data: scales, noise and usable gradients.

use std::collections::BTreeMap;

use super::outliers::find_outlier_threshold;
use crate::history::{History, Measurement, Observation};
use crate::outcome::compute_excess;
use crate::space::{Axis, Domain, Params, Space};
use crate::tuning::Tunable;
use crate::vector::{distance, quantile, select_lowest};

/// A long history is represented by this many each of its best, its latest and evenly spaced trials.
const POOL_SIZE: usize = 400;
/// The objective scale is this quantile of the gaps between the best value and those of distant
/// points. A low quantile ignores the steep walls that most boxes have.
const SCALE_QUANTILE: Tunable = Tunable::new("dataset.scale_quantile", 0.25);
/// Points within this fraction of the diagonal are taken to share a basin. The objective scale leaves
/// out those near the best, so that it does not shrink as a local search converges.
pub const BASIN_RADIUS: Tunable = Tunable::new("dataset.basin_radius", 0.16);
/// Noise matters once it can reorder the best points: above this fraction of the gap between the
/// best value and the tenth best.
const NOISE_FRACTION: Tunable = Tunable::new("dataset.noise_fraction", 0.01);
/// A space counts as entirely coarse from about this fraction of coarse parameters.
const COARSE_FRACTION: Tunable = Tunable::new("dataset.coarse_fraction", 0.5);
/// A smaller difference between replicates, relative to the objective scale, is rounding.
const ROUNDING_FRACTION: f64 = 1e-5;

/// The order of observations, best first. The order of the variants comes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Merit {
    /// The first loss.
    Feasible(f64),
    /// The sum of the violations, each relative to its constraint's scale.
    Infeasible(f64),
    /// A failure or an outlier.
    Unusable,
}

pub struct Dataset<'a> {
    pub space: &'a Space,
    pub history: &'a History,
    pub objective_count: usize,
    /// The indices of the observations in the pool, best first.
    pub ranked: Vec<usize>,
    /// How many of the first of `ranked` are feasible and not dominated.
    pub front_size: usize,
    /// For each objective, the size of an improvement that would be substantial. 0 while every
    /// value is the same.
    pub objective_scales: Vec<f64>,
    /// For each constraint, the median of its magnitude.
    pub constraint_scales: Vec<f64>,
    /// For each objective, the standard deviation of its noise, or 0 if none is known to matter.
    pub noise_sds: Vec<f64>,
    /// The outputs whose gradients contradict their values.
    pub contradicted_outputs: Vec<usize>,
    outlier_thresholds: Vec<f64>,
    /// The partial observations of the pool, with their predicted final losses.
    imputed: BTreeMap<usize, Observation>,
}

impl std::ops::Index<usize> for Dataset<'_> {
    type Output = Observation;

    fn index(&self, index: usize) -> &Observation {
        self.imputed.get(&index).unwrap_or(&self.history.observations[index])
    }
}

fn select_pool(all: &[Observation], objective_count: usize) -> Vec<usize> {
    if all.len() <= 3 * POOL_SIZE {
        return (0..all.len()).collect();
    }
    let mut pool = Vec::from_iter(all.len() - POOL_SIZE..all.len());
    // A power of two keeps the sample the same from one trial to the next.
    pool.extend((0..all.len()).step_by((all.len() / POOL_SIZE).next_power_of_two()));
    for objective in 0..objective_count {
        let feasible = all.iter().zip(0..).filter(|(o, _)| o.is_feasible);
        let losses = feasible.map(|(o, index)| (o.outputs[objective].value, index));
        pool.extend(select_lowest(losses, POOL_SIZE / objective_count));
    }
    pool.sort_unstable();
    pool.dedup();
    pool
}

/// A partial observation with the losses that its curve predicts.
fn impute_losses(space: &Space, history: &History, partial: &Observation) -> Option<Observation> {
    let model = partial.is_partial.then(|| history.get_curve_model(space))?;
    let mut imputed = Observation {
        x: partial.x.clone(),
        outputs: partial.outputs.clone(),
        residuals: Vec::new(),
        curve: Default::default(),
        ..*partial
    };
    let losses = model.predict_losses(space, &partial.x, &partial.curve);
    for (loss, value) in imputed.outputs.iter_mut().zip(losses) {
        *loss = Measurement { value, ..Measurement::default() };
    }
    Some(imputed)
}

impl<'a> Dataset<'a> {
    pub fn new(space: &'a Space, history: &'a History, objective_count: usize) -> Self {
        let all = &history.observations;
        let pool = select_pool(all, objective_count);
        let complete =
            Vec::from_iter(pool.iter().map(|&i| &all[i]).filter(|o| !o.outputs.is_empty()));
        let compute_scale = |constraint: usize| {
            let sizes =
                complete.iter().map(|o| o.outputs[objective_count + constraint].value.abs());
            quantile(sizes.filter(|size| size.is_normal()), 0.5).unwrap_or(1.0)
        };
        let mut dataset = Self {
            space,
            history,
            objective_count,
            ranked: Vec::new(),
            front_size: 0,
            objective_scales: Vec::new(),
            constraint_scales: (0..history.tolerances.len()).map(compute_scale).collect(),
            noise_sds: Vec::new(),
            contradicted_outputs: Vec::new(),
            outlier_thresholds: Vec::new(),
            imputed: pool
                .iter()
                .filter_map(|&i| Some((i, impute_losses(space, history, &all[i])?)))
                .collect(),
        };
        let objectives = 0..objective_count;
        let incumbents = objectives.clone().filter_map(|m| dataset.find_incumbent(&pool, m));
        let incumbents = Vec::from_iter(incumbents.map(|index| &all[index]));
        let find_threshold = |objective| find_outlier_threshold(&complete, &incumbents, objective);
        dataset.outlier_thresholds = objectives.clone().map(find_threshold).collect();
        dataset.rank(&pool);
        dataset.objective_scales = objectives.clone().map(|m| dataset.compute_scale(m)).collect();
        dataset.noise_sds = objectives.map(|m| dataset.estimate_noise(m)).collect();
        // Under noise a finite difference proves nothing, and the models fit the derivatives' noise.
        if !dataset.is_noisy() {
            dataset.contradicted_outputs = history.gradient_check.list_contradicted().collect();
            // A model would read an exact replicate as a plateau.
            let is_original = |index: &usize| !all[*index].is_replicate;
            let originals = Vec::from_iter(pool.iter().copied().filter(is_original));
            if originals.len() < pool.len() {
                dataset.rank(&originals);
            }
        }
        dataset
    }

    /// The best of `indices` for one objective alone, or else the one nearest to feasible.
    fn find_incumbent(&self, indices: &[usize], objective: usize) -> Option<usize> {
        let get_merit = |&index: &usize| match self.compute_merit(index) {
            Merit::Feasible(_) => (Merit::Feasible(self[index].outputs[objective].value), index),
            merit => (merit, index),
        };
        let usable = indices.iter().filter(|&&index| self.is_usable(index));
        Some(usable.map(get_merit).reduce(|a, b| if b < a { b } else { a })?.1)
    }

    /// With several objectives, a point ranks by how many others dominate it.
    fn rank(&mut self, pool: &[usize]) {
        let count = self.objective_count;
        let get_losses = |index: usize| self[index].outputs[..count].iter().map(|m| m.value);
        let feasible = pool.iter().filter(|&&index| count > 1 && self[index].is_feasible);
        let others: Vec<f64> = feasible.flat_map(|&index| get_losses(index)).collect();
        let get_merit = |&index: &usize| match self.compute_merit(index) {
            Merit::Feasible(_) if count > 1 => {
                let own: Vec<f64> = get_losses(index).collect();
                let dominates = |y: &&[f64]| y.iter().zip(&own).all(|(a, b)| a <= b) && **y != own;
                (Merit::Feasible(others.chunks(count).filter(dominates).count() as f64), index)
            }
            merit => (merit, index),
        };
        let mut ranked = Vec::from_iter(pool.iter().map(get_merit));
        ranked.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        let on_front = ranked.iter().take_while(|(merit, _)| *merit == Merit::Feasible(0.0));
        self.front_size = match ranked.first() {
            Some((Merit::Feasible(_), _)) if count == 1 => 1,
            _ => on_front.count(),
        };
        self.ranked = ranked.into_iter().map(|(_, index)| index).collect();
    }

    fn compute_scale(&self, objective: usize) -> f64 {
        let Some(best) = self.find_incumbent(&self.ranked, objective) else { return 0.0 };
        let get_value = |index: usize| self[index].outputs[objective].value;
        let compute_quantile = |min_distance: f64| {
            let is_distant =
                |&index: &usize| distance(&self[index].x, &self[best].x) >= min_distance;
            let gaps =
                self.list_usable().filter(is_distant).map(|i| get_value(i) - get_value(best));
            quantile(gaps.map(f64::abs).filter(|&gap| gap > 0.0), SCALE_QUANTILE.get())
        };
        let min_distance = BASIN_RADIUS.get() * self.space.diagonal();
        compute_quantile(min_distance).or_else(|| compute_quantile(0.0)).unwrap_or(0.0)
    }

    /// The median of the told errors, or else the estimate from replicates if it matters.
    fn estimate_noise(&self, objective: usize) -> f64 {
        let get_output = |index: usize| &self[index].outputs[objective];
        let errors = self.list_usable().map(|index| get_output(index).error);
        if let Some(error) = quantile(errors.filter(|&error| error > 0.0), 0.5) {
            return error;
        }
        let pairs = self.history.replicates.iter().rev().take(POOL_SIZE);
        let pairs = pairs.filter(|pair| pair.iter().all(|&index| self.is_usable(index)));
        let gaps = Vec::from_iter(pairs.map(|&[a, b]| get_output(a).value - get_output(b).value));
        let sd = gaps.iter().fold(0.0, |sum: f64, gap| sum.hypot(*gap))
            / (2.0 * gaps.len() as f64).sqrt();
        let leading = || self.list_usable().take(10).map(|index| get_output(index).value);
        let spread = leading().fold(f64::MIN, f64::max) - leading().fold(f64::MAX, f64::min);
        let threshold = (NOISE_FRACTION.get() * spread)
            .max(ROUNDING_FRACTION * self.objective_scales[objective]);
        if sd > threshold { sd } else { 0.0 }
    }

    /// The parameters that are continuous and on a linear scale. The others are coarse: their user
    /// knows them only roughly, and an objective is rougher along them than along a physical quantity.
    pub fn list_fine_axes(&self) -> Vec<usize> {
        let is_fine = |&index: &usize| {
            let is_linear =
                matches!(self.space.params()[index].domain, Domain::Float { log: false, .. });
            is_linear && self.space.axes()[index] == Axis::Continuous
        };
        (0..self.space.dim()).filter(is_fine).collect()
    }

    /// From 0 to 1, how coarse the space is. It rises with the number and the fraction of coarse
    /// parameters, so that no single one changes the search much.
    pub fn compute_coarseness(&self) -> f64 {
        let (dim, fine_count) = (self.space.free_dim(), self.list_fine_axes().len());
        let fraction = (dim - fine_count) as f64 / (dim + fine_count.min(1)).max(1) as f64;
        (fraction / COARSE_FRACTION.get()).powi(2).min(1.0)
    }

    /// The free parameters that are active at the best point: the dimension of its branch of a
    /// conditional space.
    pub fn count_active_params(&self) -> usize {
        self.get_best().map_or(self.space.free_dim(), |best| {
            self.space.mark_effective_axes(&self[best].x).into_iter().map(usize::from).sum()
        })
    }

    /// How many numbers about the objective the best trial has told: its value, and its derivatives or
    /// its residuals.
    pub fn count_rows_per_trial(&self) -> f64 {
        let count = |best: usize| self[best].count_derivatives() + self[best].residuals.len();
        1.0 + self.get_best().map_or(0, count) as f64
    }

    /// Whether every feasible value is the same, so that a model has nothing to fit.
    pub fn is_constant(&self) -> bool {
        self.front_size > 0 && self.objective_scales.iter().all(|&scale| scale == 0.0)
    }

    pub fn is_noisy(&self) -> bool {
        self.noise_sds.iter().any(|&sd| sd > 0.0)
    }

    pub fn is_usable(&self, index: usize) -> bool {
        let outputs = &self[index].outputs;
        // A value that stands for a failure comes without a slope of its own size.
        let is_genuine = |(output, threshold): (&Measurement, &f64)| {
            output.value <= *threshold
                || output.gradient.iter().flatten().any(|g| g.abs() > output.value - threshold)
        };
        !outputs.is_empty() && outputs.iter().zip(&self.outlier_thresholds).all(is_genuine)
    }

    /// The usable observations, best first.
    pub fn list_usable(&self) -> impl Iterator<Item = usize> {
        self.ranked.iter().copied().take_while(|&index| self.is_usable(index))
    }

    /// The best observation, unless none is usable.
    pub fn get_best(&self) -> Option<usize> {
        self.list_usable().next()
    }

    /// The best observation, unless a front holds several.
    pub fn get_incumbent(&self) -> Option<usize> {
        self.get_best().filter(|_| self.front_size <= 1)
    }

    /// The first objective of a usable observation.
    pub fn get_loss(&self, index: usize) -> f64 {
        self[index].outputs[0].value
    }

    /// The value of a constraint at a usable observation. −∞ becomes a finite slack.
    pub fn get_constraint(&self, index: usize, constraint: usize) -> f64 {
        let value = self[index].outputs[self.objective_count + constraint].value;
        if value.is_finite() { value } else { -self.constraint_scales[constraint] }
    }

    /// The same less its tolerance: positive where the constraint is violated.
    pub fn compute_excess(&self, index: usize, constraint: usize) -> f64 {
        compute_excess(self.get_constraint(index, constraint), self.history.tolerances[constraint])
    }

    pub fn compute_merit(&self, index: usize) -> Merit {
        if !self.is_usable(index) {
            Merit::Unusable
        } else if self[index].is_feasible {
            Merit::Feasible(self.get_loss(index))
        } else {
            let scales = self.constraint_scales.iter().enumerate();
            Merit::Infeasible(
                scales.map(|(c, scale)| self.compute_excess(index, c).max(0.0) / scale).sum(),
            )
        }
    }

    /// An output of a usable observation, unless its derivatives are not to be trusted.
    pub fn get_derivatives(&self, index: usize, output: usize) -> Option<&Measurement> {
        self[index].outputs.get(output).filter(|_| !self.contradicted_outputs.contains(&output))
    }

    /// The point of the space that `x` stands for, unless a trial has it already.
    pub fn make_new_point(&self, x: &[f64]) -> Option<Params> {
        self.space.nearest(x).filter(|params| !self.history.contains_point(params))
    }
}
