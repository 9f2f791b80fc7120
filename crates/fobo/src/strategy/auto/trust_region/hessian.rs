//! Estimates of the Lagrangian's Hessian, rebuilt at each step from the gradients near the center.

use fobo_gp::{Metric, SecantPair, axpy};

use super::chart::Chart;
use super::local_model::LocalProblem;
use crate::tuning::Tunable;
use crate::vector::{difference, norm, scaled};

/// The most secant pairs. It keeps the cost of a step linear in the dimension.
const MAX_PAIRS: usize = 50;
/// The latest pairs, from which the diagonal is estimated.
const DIAGONAL_PAIRS: usize = 20;
/// A kernel is isotropic in this power of the Hessian. A valley that bends looks needlessly rough in
/// the Hessian itself.
const KERNEL_EXPONENT: Tunable = Tunable::new("hessian.kernel_exponent", 0.4);

/// The metric for a kernel, with a determinant of 1.
pub fn make_kernel_metric(hessian: &Metric) -> Metric {
    let largest = hessian.eigenpairs().map(|(value, _)| value).fold(0.0, f64::max);
    hessian.map_eigenvalues(|value| value.max(1e-9 * largest)).to_unit_power(KERNEL_EXPONENT.get())
}

/// 2JᵀJ, for the rows of J one after another.
pub fn compute_gauss_newton_hessian(jacobian: &[f64], dim: usize) -> Metric {
    let gram = Metric::from_jacobian(jacobian, dim).unwrap_or_else(|| Metric::isotropic(dim, 1.0));
    gram.map_eigenvalues(|value| 2.0 * value)
}

/// The BFGS matrix from `neighbors`, nearest first, for the Lagrangian with these `weights`. `chart`
/// is rescaled to make its diagonal more even.
pub fn estimate_hessian(
    problem: &LocalProblem,
    neighbors: &[usize],
    weights: &[f64],
    chart: &mut Chart,
) -> Metric {
    let dim = chart.dim();
    let outputs = Vec::from_iter((0..weights.len()).filter(|&output| weights[output] != 0.0));
    // A far point that this search did not lead to says little about its basin.
    let is_informative =
        |(rank, index): &(usize, &usize)| *rank < 3 || problem.members.contains(index);
    let informative = neighbors.iter().enumerate().filter(is_informative).map(|(_, index)| index);
    let sample = |&index: &usize| {
        let mut sum = vec![0.0; dim];
        let samples = problem.get_samples(index, &outputs, chart);
        for (gradient, &output) in samples.gradients.chunks(dim).zip(&outputs) {
            axpy(&mut sum, weights[output], gradient);
        }
        (chart.to_local(&problem.dataset[index].x), sum)
    };
    let samples = Vec::from_iter(informative.take(MAX_PAIRS.min(2 * dim + 3) + 1).map(sample));
    let make_pair = |ends: &[SecantPair]| {
        (difference(&ends[0].0, &ends[1].0), difference(&ends[0].1, &ends[1].1))
    };
    let is_usable = |(s, y): &SecantPair| norm(s).is_normal() && norm(y).is_finite();
    let mut pairs = Vec::from_iter(samples.windows(2).rev().map(make_pair).filter(is_usable));

    let factors = estimate_diagonal(&pairs[pairs.len().saturating_sub(DIAGONAL_PAIRS)..], dim);
    chart.rescale(&factors);
    for (s, y) in &mut pairs {
        (0..dim).for_each(|i| (s[i], y[i]) = (s[i] * factors[i], y[i] / factors[i]));
    }
    // At this curvature, a gradient step would just reach the radius.
    let slope =
        norm(&problem.get_samples(problem.center, &[0], chart).gradients).max(norm(&samples[0].1));
    let fallback = if slope.is_normal() { slope / problem.radius } else { 1.0 };
    // The geometric mean of the two estimates of Barzilai and Borwein (1988). It is 0 on a plane.
    let estimate = pairs.last().map(|(s, y)| (norm(y) / norm(s)).max(1e-4 * fallback));
    let initial = estimate.filter(|curvature| curvature.is_normal()).unwrap_or(fallback * 0.5);
    Metric::from_secants(&pairs, dim, initial).unwrap_or_else(|| Metric::isotropic(dim, initial))
}

/// The root of each axis's own curvature, as far as the axes seem to act alone, with a product of 1.
fn estimate_diagonal(pairs: &[SecantPair], dim: usize) -> Vec<f64> {
    let mut sums = vec![[1e-12; 3]; dim];
    for (s, y) in pairs.iter().filter(|(_, y)| norm(y).is_normal()) {
        let (s, y) = (scaled(s, 1.0 / norm(s)), scaled(y, 1.0 / norm(y)));
        for (sum, (s, y)) in sums.iter_mut().zip(s.iter().zip(y)) {
            *sum = [sum[0] + s * s, sum[1] + s * y, sum[2] + y * y];
        }
    }
    let correlation =
        sums.iter().map(|[ss, sy, yy]| sy / (ss * yy).sqrt()).sum::<f64>() / dim as f64;
    let count = pairs.len() as f64;
    let trust = correlation.max(0.0).powi(2) * count / (count + 1.0);
    // An axis that has not moved, or on which the gradient is constant, gives no estimate.
    let estimate =
        |[ss, _, yy]: &[f64; 3]| (ss.min(*yy) > 1e-10).then(|| 0.25 * trust * (yy / ss).ln());
    let known = Vec::from_iter(sums.iter().filter_map(estimate));
    let mean = known.iter().sum::<f64>() / known.len().max(1) as f64;
    sums.iter().map(|sum| estimate(sum).map_or(1.0, |log| (log - mean).exp())).collect()
}
