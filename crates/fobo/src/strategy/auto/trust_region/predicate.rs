//! The step under a predicate, which has no gradient but is cheap to ask.
//!
//! The model is minimized by the (1+1)-CMA-ES with active constraint handling of Arnold and Hansen
//! (2012), which learns the orientation of the boundary from the points that it rejects.

use fobo_gp::{axpy, dot};

use crate::random::{Rng, normal};
use crate::vector::{norm, scaled};

/// The samples for each dimension, and the most in all.
const SAMPLES_PER_DIM: usize = 200;
const MAX_SAMPLES: usize = 4000;

/// A point near the origin, which is allowed, where `evaluate` is low. It is `None` where a point is
/// not allowed.
pub fn minimize_with_rejection(
    dim: usize,
    radius: f64,
    evaluate: impl Fn(&[f64]) -> Option<f64>,
    rng: &mut Rng,
) -> Vec<f64> {
    let (size, mut best) = (dim as f64, vec![0.0; dim]);
    let (mut best_value, mut step_size) =
        (evaluate(&best).unwrap_or(f64::INFINITY), 0.3 * radius / size.sqrt());
    // The columns of the covariance's factor, and the mean of the rejected draws before that factor.
    let mut factor: Vec<Vec<f64>> =
        (0..dim).map(|i| (0..dim).map(|j| f64::from(i == j)).collect()).collect();
    let mut normal_estimate = vec![0.0; dim];
    let multiply = |factor: &[Vec<f64>], vector: &[f64]| {
        let mut product = vec![0.0; dim];
        factor.iter().zip(vector).for_each(|(column, &x)| axpy(&mut product, x, column));
        product
    };
    for _ in 0..MAX_SAMPLES.min(SAMPLES_PER_DIM * dim) {
        let (draw, mut point) = (normal(dim, rng), best.clone());
        axpy(&mut point, step_size, &multiply(&factor, &draw));
        if let Some(value) = evaluate(&point) {
            // The one-fifth success rule.
            let is_better = value < best_value;
            step_size *= ((f64::from(is_better) - 0.2) / (1.0 + 0.5 * size)).exp();
            if is_better {
                (best, best_value) = (point, value);
            }
        } else {
            let rate = 1.0 / (size + 2.0);
            normal_estimate = scaled(&normal_estimate, 1.0 - rate);
            axpy(&mut normal_estimate, rate, &draw);
            let shrunk = multiply(&factor, &normal_estimate);
            let weight = 0.5 * rate / dot(&normal_estimate, &normal_estimate);
            factor
                .iter_mut()
                .zip(&normal_estimate)
                .for_each(|(column, x)| axpy(column, -weight * x, &shrunk));
        }
        if step_size * factor.iter().map(|column| norm(column)).fold(0.0, f64::max) < 1e-6 * radius
        {
            break;
        }
    }
    best
}
