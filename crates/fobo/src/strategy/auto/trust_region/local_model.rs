//! What a trust region needs of a model, and what a model is fitted to.

use fobo_gp::{Metric, Samples, Warp};
use serde::{Deserialize, Serialize};

use super::chart::Chart;
use crate::history::Measurement;
use crate::model::{Dataset, Utility};
use crate::tuning::Tunable;
use crate::vector::{distance, scaled, select_lowest};

/// The most observations among which a model chooses its points.
const MAX_NEIGHBORS: usize = 300;
/// A model leaves out the points beyond this many radii that it can spare. Its kernel is stationary,
/// and their larger variation would drown the detail that convergence needs.
pub const HORIZON: Tunable = Tunable::new("local_model.horizon", 15.0);

/// The outputs are the utility's losses, the measured constraints, and any further constraints of
/// the model's own. Each is in the unit of its [`LocalProblem`], over the coordinates of a [`Chart`].
pub trait LocalModel {
    /// Each output's mean and its gradient. The losses are lowered by `beta` standard deviations.
    fn predict(&self, step: &[f64], beta: f64) -> Samples;

    /// Each output's standard deviation.
    fn predict_sds(&self, step: &[f64]) -> Vec<f64>;
}

/// The data that a local model is fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ModelKind {
    /// Exact gradients of every output.
    Gradients,
    /// The values of residuals.
    Residuals,
    /// Values, with any noisy or incomplete derivatives.
    Values,
}

/// A fitted model, with the geometry that it suggests for the step.
pub struct Fit {
    pub model: Box<dyn LocalModel>,
    pub kind: ModelKind,
    pub chart: Chart,
    pub utility: Utility,
    /// An estimate of the Hessian of the Lagrangian.
    pub hessian: Metric,
    /// The standard deviation of the noise on the utility, as far as the model finds any.
    pub noise_sd: f64,
    /// Whether the data look noisy, or so rough that they may be.
    pub suspects_noise: bool,

    /// Whether it has enough points nearby to tell convergence from a lack of data.
    pub is_poised: bool,
    /// A unit direction in which it needs a point, if its steps do not see to that.
    pub missing_direction: Option<Vec<f64>>,
}

impl Fit {
    /// The power of the Hessian that defines the trust region's norm. A model of values needs its
    /// points spread in its own metric. With gradients, the Euclidean norm does as well.
    pub fn get_norm_exponent(&self) -> f64 {
        f64::from(self.kind == ModelKind::Values)
    }

    pub fn get_norm(&self) -> Metric {
        self.hessian.to_unit_power(self.get_norm_exponent())
    }
}

/// The problem that one trust region solves, at its present center.
#[derive(Clone, Copy)]
pub struct LocalProblem<'a> {
    pub dataset: &'a Dataset<'a>,
    pub utility: &'a Utility,
    pub constraint_scales: &'a [f64],
    /// The latest estimate of each measured constraint's Lagrange multiplier.
    pub multipliers: &'a [f64],
    /// The axes of the unit cube that move.
    pub axes: &'a [usize],
    pub center: usize,
    pub radius: f64,
    /// The observations that are this search's own.
    pub members: &'a [usize],
    /// Whether it sees only those. The points of the next basin would draw it back.
    pub is_isolated: bool,
    /// The warp of the samples of a lone output. Its origin is the center's value.
    pub warp: Option<Warp>,
}

impl LocalProblem<'_> {
    /// The center, then the nearest observations that agree with it on the axes that do not move.
    pub fn find_neighbors(&self) -> Vec<usize> {
        let (dataset, x) = (self.dataset, &self.dataset[self.center].x);
        let mut is_fixed = vec![true; x.len()];
        self.axes.iter().for_each(|&axis| is_fixed[axis] = false);
        let fixed = Vec::from_iter((0..x.len()).filter(|&axis| is_fixed[axis]));
        let is_comparable = |&&index: &&usize| {
            index != self.center && fixed.iter().all(|&axis| dataset[index].x[axis] == x[axis])
        };
        let candidates = if self.is_isolated { self.members } else { &dataset.ranked };
        let distances =
            candidates.iter().filter(is_comparable).map(|&i| (distance(&dataset[i].x, x), i));
        [vec![self.center], select_lowest(distances, MAX_NEIGHBORS)].concat()
    }

    /// Whether the latest step pressed against a measured constraint.
    pub fn has_active_constraint(&self) -> bool {
        self.multipliers.iter().any(|&multiplier| multiplier != 0.0)
    }

    pub fn count_losses(&self) -> usize {
        self.utility.get_losses(&self.dataset[self.center]).len()
    }

    /// Whether an observation has a value of every output.
    pub fn is_complete(&self, index: usize) -> bool {
        self.dataset.is_usable(index)
            && self.utility.get_losses(&self.dataset[index]).len() == self.count_losses()
    }

    /// The measurement of an output, and its unit.
    fn get_output(&self, index: usize, output: usize) -> (&Measurement, f64) {
        let (observation, losses) =
            (&self.dataset[index], self.utility.get_losses(&self.dataset[index]));
        match output.checked_sub(losses.len()) {
            None => (&losses[output], self.utility.get_scale(output)),
            Some(c) => {
                (&observation.outputs[self.dataset.objective_count + c], self.constraint_scales[c])
            }
        }
    }

    pub fn get_value(&self, index: usize, output: usize) -> f64 {
        match self.get_output(index, output) {
            (measurement, scale) if measurement.value.is_finite() => measurement.value / scale,
            _ => -1.0,
        }
    }

    pub fn get_values(&self, index: usize) -> Vec<f64> {
        (0..self.count_losses() + self.constraint_scales.len())
            .map(|j| self.get_value(index, j))
            .collect()
    }

    /// The factor by which the warp multiplies the gradient at an observation.
    pub fn compute_warp_slope(&self, index: usize) -> f64 {
        self.warp.map_or(1.0, |warp| warp.compute_slope(self.get_value(index, 0)))
    }

    /// The values of `outputs` at an observation, and the gradients of those that have one.
    pub fn get_samples(&self, index: usize, outputs: &[usize], chart: &Chart) -> Samples {
        let jacobian = chart.compute_jacobian(&self.dataset[index].x);
        let mut gradients = Vec::with_capacity(outputs.len() * chart.dim());
        for (measurement, scale) in outputs.iter().map(|&output| self.get_output(index, output)) {
            if let Some(gradient) = &measurement.gradient {
                gradients.extend(chart.transform_gradient(&jacobian, gradient).map(|g| g / scale));
            }
        }
        let mut values = Vec::from_iter(outputs.iter().map(|&j| self.get_value(index, j)));
        if let Some(warp) = self.warp {
            values[0] = self.get_value(self.center, 0) + warp.scale() * warp.forward(values[0]);
            gradients = scaled(&gradients, self.compute_warp_slope(index));
        }
        Samples { values, gradients }
    }

    /// Whether an observation has a trusted partial derivative of every output on every axis.
    pub fn has_gradients(&self, index: usize) -> bool {
        let is_known = |output: usize| {
            let gradient = self.get_output(index, output).0.gradient.as_ref();
            gradient.is_some_and(|gradient| self.axes.iter().all(|&axis| !gradient[axis].is_nan()))
        };
        self.dataset.contradicted_outputs.is_empty()
            && self.is_complete(index)
            && (0..self.count_losses() + self.constraint_scales.len()).all(is_known)
    }

    /// The weight of each output in the Lagrangian at the center.
    pub fn compute_lagrangian_weights(&self) -> Vec<f64> {
        let losses = &self.get_values(self.center)[..self.count_losses()];
        [&self.utility.evaluate(losses).1, self.multipliers].concat()
    }
}
