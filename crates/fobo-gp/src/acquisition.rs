//! The value of a point: its expected improvement times the probability that it is feasible, in logs.

use crate::normal::log_cdf;
use crate::simd::axpy;
use crate::{BoxDecomposition, Gp, Moments};

/// Requires that `sign` times the output of a model is at most `bound`, in warped units.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct OutcomeConstraint {
    pub model: usize,
    pub sign: f64,
    pub bound: f64,
}

/// Log expected improvement of the hypervolume, which for one objective is plain log EI.
pub struct Acquisition {
    /// The objectives first, then the models that the limits speak of.
    pub models: Vec<Gp>,
    /// How many of the models are objectives.
    pub objectives: usize,
    /// Whether the objectives' warps are undone before their predictions meet the front.
    pub is_unwarped: bool,
    /// What to beat. While nothing is feasible, only the limits count.
    pub front: Option<BoxDecomposition>,
    /// What makes a point feasible.
    pub limits: Vec<OutcomeConstraint>,
}

impl Acquisition {
    /// The value of each point, with its gradient if `gradients` is set.
    pub fn evaluate(&self, points: &[Vec<f64>], gradients: bool) -> Vec<(f64, Vec<f64>)> {
        let mut posteriors: Vec<_> =
            self.models.iter().map(|gp| gp.predict(points, gradients)).collect();
        if self.is_unwarped {
            for (gp, posteriors) in self.models.iter().zip(&mut posteriors).take(self.objectives) {
                posteriors.iter_mut().for_each(|posterior| gp.warp().unwarp_moments(posterior));
            }
        }
        let evaluate_point = |(j, point): (usize, &Vec<f64>)| {
            let (mut total, mut gradient) =
                (0.0, vec![0.0; if gradients { point.len() } else { 0 }]);
            let mut chain = |posterior: &Moments, by_mean: f64, by_sd: f64| {
                axpy(&mut gradient, by_mean, &posterior.mean_gradient);
                axpy(&mut gradient, by_sd, &posterior.sd_gradient);
            };
            if let Some(front) = &self.front {
                let losses: Vec<_> = posteriors[..self.objectives].iter().map(|p| &p[j]).collect();
                let (gain, slopes) = front.compute_log_ehvi(&losses, gradients);
                total += gain;
                losses.iter().zip(slopes).for_each(|(loss, (mean, sd))| chain(loss, mean, sd));
            }
            for &OutcomeConstraint { model, sign, bound } in &self.limits {
                let posterior = &posteriors[model][j];
                let z = (bound - sign * posterior.mean) / posterior.sd;
                let (log_probability, slope) = log_cdf(z);
                total += log_probability;
                chain(posterior, -sign * slope / posterior.sd, -z * slope / posterior.sd);
            }
            (total, gradient)
        };
        points.iter().enumerate().map(evaluate_point).collect()
    }
}
