//! The local model for residuals without a Jacobian: one Gaussian process that interpolates them all.
//!
//! At a long lengthscale it is the linear interpolant of DFO-LS (Cartis et al., 2019), and it adds
//! curvature where further points support that.

use fobo_gp::{Design, Kernel, Metric, Samples, SharedGp, axpy, dot};

use super::chart::Chart;
use super::hessian::{compute_gauss_newton_hessian, make_kernel_metric};
use super::local_model::{Fit, HORIZON, LocalModel, LocalProblem, ModelKind};
use crate::history::DIFFERENCE_STEP;
use crate::tuning::Tunable;
use crate::vector::{difference, norm, quantile, scaled};

/// About this many residuals choose the hyperparameters.
const LIKELIHOOD_OUTPUTS: usize = 32;
/// The grid of lengthscales, in units of the points' median distance from the center.
const LENGTHSCALES: [f64; 5] = [1.0, 3.0, 10.0, 30.0, 100.0];
/// The nugget of exact values, and the grid for noisy ones.
const NUGGETS: [f64; 5] = [1e-13, 1e-7, 1e-5, 1e-3, 1e-1];
/// The points for each dimension. One gives a slope, and the rest give curvature.
const POINTS_PER_DIM: Tunable = Tunable::new("residual_model.points_per_dim", 4.0);
/// A point counts as data in a new direction if it reaches this fraction of the radius outside the
/// span of the nearer ones, as in ORBIT (Wild, Regis and Shoemaker, 2008).
const MIN_PIVOT: Tunable = Tunable::new("residual_model.min_pivot", 0.03);

struct ResidualModel {
    /// The outputs at the center, less what the nugget leaves of the process there.
    offsets: Vec<f64>,
    gp: SharedGp,
}

pub fn fit_residual_model(problem: &LocalProblem) -> Option<Fit> {
    let (dataset, dim) = (problem.dataset, problem.axes.len());
    let chart = Chart::linear(&dataset[problem.center].x, problem.axes);
    let mut neighbors = problem.find_neighbors();
    neighbors.retain(|&index| problem.is_complete(index));
    neighbors.truncate(POINTS_PER_DIM.get_count() * dim + 2);
    let mut points =
        Vec::from_iter(neighbors.iter().map(|&index| chart.to_local(&dataset[index].x)));
    let (missing, _) = find_missing_direction(&points, problem.radius, HORIZON.get());
    let (_, needed) = find_missing_direction(&points, problem.radius, f64::INFINITY);
    let near = points.partition_point(|point| norm(point) < HORIZON.get() * problem.radius);
    points.truncate(near.max(needed).max(dim + 1));

    let center = problem.get_values(problem.center);
    let changes = Vec::from_iter(
        neighbors[..points.len()].iter().map(|&i| difference(&problem.get_values(i), &center)),
    );
    let gather = |stride: usize| Samples {
        values: changes.iter().flat_map(|row| row.iter().step_by(stride)).copied().collect(),
        gradients: Vec::new(),
    };
    let fit = |metric| {
        let design = Design::new(Kernel::RationalQuadratic, points.clone(), metric, false);
        let unit =
            quantile(design.compute_distances().into_iter().skip(1), 0.5).unwrap_or(problem.radius);
        let targets = design.split(gather(center.len().div_ceil(LIKELIHOOD_OUTPUTS)));
        let nuggets: &[f64] = if dataset.is_noisy() { &NUGGETS[1..] } else { &NUGGETS[..1] };
        let lengthscales: &[f64] =
            if points.len() <= dim + 1 { &LENGTHSCALES[3..4] } else { &LENGTHSCALES };
        let grid =
            nuggets.iter().flat_map(|nugget| lengthscales.iter().map(move |l| (l * unit, *nugget)));
        let evaluate = |(lengthscale, nugget): (f64, f64)| {
            let covariance = design.factor(lengthscale, nugget)?;
            let (log_determinant, forms) = design.compute_likelihood_terms(&covariance, &targets);
            Some((
                points.len() as f64 * forms.iter().sum::<f64>().max(1e-300).ln() + log_determinant,
                covariance,
            ))
        };
        let (cost, covariance) = grid.filter_map(evaluate).min_by(|a, b| a.0.total_cmp(&b.0))?;
        let targets = design.split(gather(1));
        let gp = design.condition(covariance, targets);
        let mut at_center =
            Samples { values: vec![0.0; center.len()], gradients: vec![0.0; center.len() * dim] };
        gp.add_means(&vec![0.0; dim], 1.0, &mut at_center);
        let hessian =
            compute_gauss_newton_hessian(&at_center.gradients[..problem.count_losses() * dim], dim);
        Some((cost, hessian, ResidualModel { offsets: difference(&center, &at_center.values), gp }))
    };
    let mut best = fit(Metric::isotropic(dim, 1.0))?;
    if points.len() > dim + 1 {
        best = fit(make_kernel_metric(&best.1)).filter(|other| other.0 < best.0).unwrap_or(best);
    }
    Some(Fit {
        model: Box::new(best.2),
        kind: ModelKind::Residuals,
        chart,
        utility: problem.utility.clone(),
        hessian: best.1,
        noise_sd: 0.0,
        // An interpolant of noise fails at every radius.
        suspects_noise: problem.radius < DIFFERENCE_STEP,
        is_poised: true,
        missing_direction: missing,
    })
}

/// A unit vector outside the span of those `points` that lie within `max_radii`, unless they span
/// every direction, and how many of the points it took to find that span.
fn find_missing_direction(
    points: &[Vec<f64>],
    radius: f64,
    max_radii: f64,
) -> (Option<Vec<f64>>, usize) {
    let dim = points[0].len();
    let orthogonalize = |mut vector: Vec<f64>, basis: &[Vec<f64>]| {
        for direction in basis {
            let overlap = dot(direction, &vector);
            axpy(&mut vector, -overlap, direction);
        }
        vector
    };
    let (mut basis, mut count) = (Vec::new(), 0);
    for (index, point) in points.iter().enumerate().filter(|(_, x)| norm(x) <= max_radii * radius) {
        let rest = orthogonalize(point.clone(), &basis);
        if basis.len() < dim && norm(&rest) > MIN_PIVOT.get() * radius.max(norm(point)) {
            basis.push(scaled(&rest, 1.0 / norm(&rest)));
            count = index + 1;
        }
    }
    let axes = (0..dim)
        .filter(|_| basis.len() < dim)
        .map(|i| (0..dim).map(|j| f64::from(i == j)).collect());
    let furthest =
        axes.map(|axis| orthogonalize(axis, &basis)).max_by(|a, b| norm(a).total_cmp(&norm(b)));
    (furthest.map(|rest| scaled(&rest, 1.0 / norm(&rest))), count)
}

impl LocalModel for ResidualModel {
    fn predict(&self, step: &[f64], _beta: f64) -> Samples {
        let values = self.offsets.clone();
        let mut outputs = Samples { gradients: vec![0.0; values.len() * step.len()], values };
        self.gp.add_means(step, 1.0, &mut outputs);
        outputs
    }

    fn predict_sds(&self, step: &[f64]) -> Vec<f64> {
        self.gp.predict_sds(step)
    }
}
