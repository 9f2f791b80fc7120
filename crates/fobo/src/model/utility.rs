//! Maps the losses of a point to the one number that a local search minimizes.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use crate::history::{Measurement, Observation};
use crate::random::Rng;
use crate::tuning::Tunable;

/// The width over which the smooth maximum blends objectives, relative to the front's extent. It
/// keeps the scalarization differentiable, and its minimizers Pareto optimal.
const SMOOTHING: Tunable = Tunable::new("utility.smoothing", 0.03);

/// Each variant holds the scales that bring its losses to order 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Utility {
    /// The only objective.
    Identity { scale: f64 },
    /// The losses are residuals.
    SumOfSquares { scale: f64 },
    /// The smooth maximum of each objective's distance from an anchor: Chebyshev's scalarization
    /// in the form of Pascoletti and Serafini (1984). The anchor selects a point of the front.
    Chebyshev { anchor: Vec<f64>, scales: Vec<f64> },
}

impl Utility {
    /// The utility for a local search, from the usable observation `index`.
    pub fn new(dataset: &Dataset, index: usize, rng: &mut Rng) -> Self {
        let Observation { outputs, residuals, .. } = &dataset[index];
        let get_size = |loss: &Measurement| {
            let partials = loss.gradient.iter().flatten();
            partials.fold(loss.value.abs(), |size, partial| size.max(partial.abs()))
        };
        let or_one = |size: f64| if size.is_normal() { size } else { 1.0 };
        if !residuals.is_empty() {
            return Self::SumOfSquares { scale: or_one(outputs[0].value.sqrt()) };
        } else if dataset.objective_count == 1 {
            let scale = or_one(get_size(&outputs[0]).max(dataset.objective_scales[0]));
            return Self::Identity { scale };
        }
        // A uniform point of the simplex through the front's ends, as in Das and Dennis (1998).
        let front = &dataset.ranked[..dataset.front_size.max(1)];
        let weights =
            Vec::from_iter((0..dataset.objective_count).map(|_| -(1.0 - rng.random::<f64>()).ln()));
        let total: f64 = weights.iter().sum();
        let compute_range = |(objective, weight): (usize, &f64)| {
            let values = || front.iter().map(|&i| dataset[i].outputs[objective].value);
            let (low, high) =
                (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
            let scale =
                [high - low, dataset.objective_scales[objective], get_size(&outputs[objective])];
            let scale = scale.into_iter().find(|scale| scale.is_normal()).unwrap_or(1.0);
            (low + scale * weight / total, scale)
        };
        let (anchor, scales) = weights.iter().enumerate().map(compute_range).unzip();
        Self::Chebyshev { anchor, scales }
    }

    /// The measurements that it is a function of.
    pub fn get_losses<'a>(&self, observation: &'a Observation) -> &'a [Measurement] {
        match self {
            Self::Identity { .. } => &observation.outputs[..1],
            Self::SumOfSquares { .. } => &observation.residuals,
            Self::Chebyshev { scales, .. } => &observation.outputs[..scales.len()],
        }
    }

    /// The unit of loss `index`.
    pub fn get_scale(&self, index: usize) -> f64 {
        match self {
            Self::Identity { scale } | Self::SumOfSquares { scale } => *scale,
            Self::Chebyshev { scales, .. } => scales[index],
        }
    }

    /// The same of the objectives themselves, whatever residuals they have.
    pub fn without_residuals(&self) -> Self {
        match self {
            Self::SumOfSquares { scale } => Self::Identity { scale: scale * scale },
            other => other.clone(),
        }
    }

    /// The value and the gradient, at losses in their units.
    pub fn evaluate(&self, losses: &[f64]) -> (f64, Vec<f64>) {
        match self {
            Self::Identity { .. } => (losses[0], vec![1.0]),
            Self::SumOfSquares { .. } => {
                (fobo_gp::dot(losses, losses), losses.iter().map(|r| 2.0 * r).collect())
            }
            Self::Chebyshev { anchor, scales } => {
                let gaps =
                    losses.iter().zip(anchor).zip(scales).map(|((y, a), scale)| y - a / scale);
                let (max, width) = (gaps.clone().fold(f64::MIN, f64::max), SMOOTHING.get());
                let terms = Vec::from_iter(gaps.map(|gap| ((gap - max) / width).exp()));
                let sum: f64 = terms.iter().sum();
                (max + width * sum.ln(), terms.iter().map(|term| term / sum).collect())
            }
        }
    }

    /// The value at a usable observation.
    pub fn evaluate_at(&self, observation: &Observation) -> f64 {
        let direct = self.without_residuals();
        let losses = direct.get_losses(observation).iter().enumerate();
        direct.evaluate(&Vec::from_iter(losses.map(|(i, loss)| loss.value / direct.get_scale(i)))).0
    }

    /// The reduction from `value` that is no longer worth a trial, at a relative `tolerance`.
    pub fn compute_min_reduction(&self, dataset: &Dataset, value: f64, tolerance: f64) -> f64 {
        let objective_scale = dataset.objective_scales[0] / self.without_residuals().get_scale(0);
        match self {
            Self::Identity { .. } => tolerance * objective_scale,
            Self::SumOfSquares { .. } => tolerance * objective_scale.min(value),
            // A new anchor would gain about the spacing of the front's points.
            Self::Chebyshev { .. } => SMOOTHING.get().sqrt() / dataset.front_size.max(1) as f64,
        }
    }
}
