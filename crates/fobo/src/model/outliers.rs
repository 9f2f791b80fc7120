//! Finds the values that an objective returns in place of a failure, such as 1e10.

use crate::history::Observation;
use crate::vector::{distance, select_lowest};

/// The factor by which a value must exceed the extrapolation of the lower ones to be an outlier.
const OUTLIER_RATIO: f64 = 1e3;
/// Noise, a kink or an active bound makes the curvature from one point grow without limit as it
/// nears the minimum. The points within this distance therefore give one estimate together.
const CLUSTER_RADIUS: f64 = 0.01;

/// The highest value of `objective` that is no outlier. Outliers begin at a jump that a parabola
/// through the lower values could not make over the unit cube.
///
/// The low values may be the odd ones, as where a cost vanishes for an infeasible design. So the
/// value of none of `incumbents` is an outlier, unless it is the highest and was told twice.
pub fn find_outlier_threshold(
    complete: &[&Observation],
    incumbents: &[&Observation],
    objective: usize,
) -> f64 {
    let value = |i: usize| complete[i].outputs[objective].value;
    let order = select_lowest((0..complete.len()).map(|i| (value(i), i)), complete.len());
    let is_sentinel = |y: f64| matches!(order[..], [.., a, b] if value(a) == y && value(b) == y);
    let protected = incumbents.iter().map(|o| o.outputs[objective].value);
    let min_threshold = protected.filter(|&y| !is_sentinel(y)).fold(f64::NEG_INFINITY, f64::max);
    let (mut outer_curvature, mut cluster_excess, mut cluster_radius) = (0.0_f64, 0.0, 0.0_f64);
    for (rank, pair) in order.windows(2).enumerate() {
        let excess = |i: usize| value(i) - value(order[0]);
        let radius = distance(&complete[pair[0]].x, &complete[order[0]].x).min(1.0);
        if radius < CLUSTER_RADIUS {
            (cluster_excess, cluster_radius) = (excess(pair[0]), cluster_radius.max(radius));
        } else {
            outer_curvature = outer_curvature.max(excess(pair[0]) / (radius * radius));
        }
        let curvature = outer_curvature.max(cluster_excess / (cluster_radius * cluster_radius));
        let is_jump = curvature > 0.0 && excess(pair[1]) > OUTLIER_RATIO * curvature;
        if is_jump && rank >= order.len() / 4 && value(pair[0]) >= min_threshold {
            return value(pair[0]);
        }
    }
    f64::INFINITY
}
