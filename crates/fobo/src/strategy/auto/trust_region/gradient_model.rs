//! The local model for exact gradients: SQP's model as the prior mean, and a Gaussian process of its
//! error at the nearest points.
//!
//! The prior mean linearizes every output, and gives the objective the Lagrangian's BFGS Hessian.
//! For residuals it is the Gauss–Newton model. The process then gives each output its own curvature.
//! The marginal likelihood chooses the lengthscale, the nugget, the chart and the output warp.

use fobo_gp::{Covariance, Design, Kernel, Metric, Samples, SharedGp, Warp, axpy, dot};

use super::chart::Chart;
use super::hessian::{compute_gauss_newton_hessian, estimate_hessian, make_kernel_metric};
use super::local_model::{Fit, HORIZON, LocalModel, LocalProblem, ModelKind};
use crate::model::{POLE_RATIO, Utility};
use crate::tuning::Tunable;
use crate::vector::{distance, norm, quantile, scaled, select_lowest};

/// The most values and derivatives in the process, over all outputs. It bounds memory and time.
const MAX_ENTRIES: usize = 1 << 23;
/// The most rows of one output within the span of the points. The Hessian remembers the far past,
/// and more rows gain nothing.
const MAX_ROWS: usize = 100;
/// The most neighbors that are examined, and the most outputs by which each is screened.
const MAX_SCREENED: usize = 100;
/// The outputs that weigh most in the Lagrangian, whose likelihood chooses the hyperparameters.
const MAX_LIKELIHOOD_OUTPUTS: usize = 12;
/// The nuggets of exact data, of data in single precision, and of data that may be noisy.
const NUGGETS: [f64; 3] = [1e-12, 1e-7, 1e-3];
/// The grid of log lengthscales, as offsets from their prior mean. The prior's deviation is 1.
const LENGTHSCALE_GRID: [f64; 4] = [-1.2, 0.0, 1.0, 2.0];
/// That mean, in units of the points' median distance from the center.
const LOG_LENGTHSCALE: Tunable = Tunable::new("gradient_model.log_lengthscale", 1.0);

/// The SQP model of some outputs.
struct PriorMean {
    center: Samples,
    hessian: Metric,
    /// Each output's share of the Hessian.
    curvatures: Vec<f64>,
}

impl PriorMean {
    /// The changes of the outputs from the center, and their gradients.
    fn predict_changes(&self, step: &[f64]) -> Samples {
        let product = self.hessian.multiply(step);
        let (mut gradients, quadratic) = (self.center.gradients.clone(), 0.5 * dot(step, &product));
        let predict = |(gradient, &curvature): (&mut [f64], &f64)| {
            let linear = dot(gradient, step);
            if curvature != 0.0 {
                axpy(gradient, curvature, &product);
            }
            linear + curvature * quadratic
        };
        let values = gradients.chunks_mut(step.len()).zip(&self.curvatures).map(predict).collect();
        Samples { values, gradients }
    }
}

/// The training points in one chart.
struct Frame<'a> {
    problem: &'a LocalProblem<'a>,
    chart: Chart,
    hessian: Metric,
    /// Each output's weight in the Lagrangian, and its share of the Hessian.
    weights: &'a [f64],
    curvatures: &'a [f64],
    indices: &'a [usize],
}

/// One choice of hyperparameters.
struct Candidate {
    /// The negative log posterior, up to a constant that no chart or warp changes.
    cost: f64,
    log_lengthscale: f64,
    nugget: f64,
    covariance: Covariance,
}

impl Frame<'_> {
    fn make_prior_mean(&self, outputs: &[usize]) -> PriorMean {
        PriorMean {
            center: self.problem.get_samples(self.problem.center, outputs, &self.chart),
            hessian: self.hessian.clone(),
            curvatures: outputs.iter().map(|&output| self.curvatures[output]).collect(),
        }
    }

    /// The errors of `prior`, which is that of `outputs`, at the training points.
    fn compute_errors(&self, prior: &PriorMean, outputs: &[usize]) -> Samples {
        let mut errors = Samples::default();
        for &index in self.indices {
            let mut observed = self.problem.get_samples(index, outputs, &self.chart);
            let expected =
                prior.predict_changes(&self.chart.to_local(&self.problem.dataset[index].x));
            axpy(&mut observed.values, -1.0, &prior.center.values);
            axpy(&mut observed.values, -1.0, &expected.values);
            axpy(&mut observed.gradients, -1.0, &expected.gradients);
            errors.values.append(&mut observed.values);
            errors.gradients.append(&mut observed.gradients);
        }
        errors
    }

    /// For each output, the largest ratio of the gradient of its `errors` to the distance from the
    /// center.
    fn estimate_max_curvatures(&self, errors: &Samples) -> Vec<f64> {
        let (dim, mut curvatures) = (self.chart.dim(), vec![0.0_f64; self.weights.len()]);
        let points = self.indices.iter().zip(errors.gradients.chunks(dim * curvatures.len()));
        for (&index, gradients) in points.skip(1) {
            let length = norm(&self.chart.to_local(&self.problem.dataset[index].x));
            for (curvature, gradient) in curvatures.iter_mut().zip(gradients.chunks(dim)) {
                *curvature = curvature.max(norm(gradient) / length);
            }
        }
        curvatures
    }

    /// The most probable hyperparameters for `outputs`, whose amplitudes add up as in the Lagrangian.
    fn select_hyperparameters(&self, outputs: &[usize]) -> Option<(Design, Candidate)> {
        let points = self.indices.iter().map(|&index| &self.problem.dataset[index].x);
        let local = points.clone().map(|x| self.chart.to_local(x)).collect();
        let design =
            Design::new(Kernel::RationalQuadratic, local, make_kernel_metric(&self.hessian), true);
        let distances = design.compute_distances().into_iter().skip(1);
        let unit =
            quantile(distances, 0.5).unwrap_or(self.problem.radius) * LOG_LENGTHSCALE.get().exp();
        let targets = design.split(self.compute_errors(&self.make_prior_mean(outputs), outputs));
        // A chart or a warp rescales the data, and must not look more likely for making them small.
        let log_slopes = self.indices.iter().map(|&i| self.problem.compute_warp_slope(i).ln());
        let log_jacobian =
            points.flat_map(|x| self.chart.compute_jacobian(x)).map(f64::ln).sum::<f64>()
                + (self.chart.dim() + 1) as f64 * log_slopes.sum::<f64>();
        let row_count = (self.indices.len() * (self.chart.dim() + 1)) as f64;

        let evaluate = |log_lengthscale: f64, nugget: f64| {
            let covariance = design.factor(unit * log_lengthscale.exp(), nugget)?;
            let (log_determinant, forms) = design.compute_likelihood_terms(&covariance, &targets);
            let amplitudes =
                forms.iter().zip(outputs).map(|(form, &j)| self.weights[j].abs() * form.sqrt());
            let cost = row_count * amplitudes.sum::<f64>().max(1e-150).ln() - log_jacobian
                + 0.5 * (log_determinant + log_lengthscale.powi(2));
            cost.is_finite().then_some(Candidate { cost, log_lengthscale, nugget, covariance })
        };
        let compare = |a: &Candidate, b: &Candidate| a.cost.total_cmp(&b.cost);
        let exact = LENGTHSCALE_GRID
            .iter()
            .filter_map(|&length| evaluate(length, NUGGETS[0]))
            .min_by(compare);
        let length = exact.as_ref().map_or(0.0, |best| best.log_lengthscale.max(0.0));
        let noisy = NUGGETS[1..].iter().filter_map(|&nugget| evaluate(length, nugget));
        let best = exact.into_iter().chain(noisy).min_by(compare)?;
        Some((design, best))
    }
}

/// The center, then the nearest points that have gradients. A point whose slope far exceeds its
/// secant's lies beside a pole, and would swamp both the Hessian and the process.
fn select_neighbors(problem: &LocalProblem, chart: &Chart, output_count: usize) -> Vec<usize> {
    let outputs = Vec::from_iter((0..output_count).step_by(output_count.div_ceil(MAX_SCREENED)));
    let center = problem.get_samples(problem.center, &outputs, chart);
    let center_slopes = Vec::from_iter(center.gradients.chunks(chart.dim()).map(norm));
    let is_regular = |&index: &usize| {
        let step = chart.to_local(&problem.dataset[index].x);
        let Samples { values, gradients } = problem.get_samples(index, &outputs, chart);
        gradients.chunks(step.len()).enumerate().all(|(j, gradient)| {
            let secant = (values[j] - center.values[j]).abs() + center_slopes[j] * norm(&step);
            dot(gradient, &step).abs() <= POLE_RATIO.get() * secant
        })
    };
    let neighbors = problem.find_neighbors().into_iter().take(MAX_SCREENED);
    let others = neighbors.skip(1).filter(|&index| problem.has_gradients(index)).filter(is_regular);
    [problem.center].into_iter().chain(others).collect()
}

/// A logarithm of the objective's rise above the center, on the scale of the median rise at `indices`.
/// Steep walls, as of a quartic or an exponential, are closer to a quadratic under it.
fn make_warp(problem: &LocalProblem, indices: &[usize]) -> Option<Warp> {
    let origin = problem.get_value(problem.center, 0);
    let rises = indices.iter().map(|&index| (problem.get_value(index, 0) - origin).max(0.0));
    Some(Warp::logarithmic(origin, quantile(rises.filter(|rise| rise.is_normal()), 0.5)?))
}

pub fn fit_gradient_model(problem: &LocalProblem) -> Option<Fit> {
    let (dataset, dim) = (problem.dataset, problem.axes.len());
    let (weights, loss_count) = (problem.compute_lagrangian_weights(), problem.count_losses());
    let center = &dataset[problem.center].x;
    let linear = Chart::linear(center, problem.axes);
    let neighbors = select_neighbors(problem, &linear, weights.len());
    let fits = |count: usize| {
        count * count.min(dim + 1).max(6) <= MAX_ROWS
            && count * (dim + 1) * weights.len() <= MAX_ENTRIES
            && distance(&dataset[neighbors[count - 1]].x, center)
                <= HORIZON.get() * 2.0 * problem.radius
    };
    let indices =
        &neighbors[..(1..=neighbors.len()).take_while(|&count| count <= 2 || fits(count)).count()];

    let is_gauss_newton = matches!(problem.utility, Utility::SumOfSquares { .. });
    let mut curvatures = vec![0.0; weights.len()];
    if !is_gauss_newton {
        let losses = &weights[..loss_count];
        axpy(&mut curvatures, dot(losses, losses).recip(), losses);
    }
    let mut decisive =
        select_lowest(weights.iter().map(|weight| -weight.abs()).zip(0..), MAX_LIKELIHOOD_OUTPUTS);
    decisive.retain(|&output| weights[output] != 0.0 || output == 0);
    let warp = (weights.len() == 1 && !is_gauss_newton).then(|| make_warp(problem, indices));
    let warped = warp.flatten().map(|warp| LocalProblem { warp: Some(warp), ..*problem });
    let problems = Vec::from_iter([*problem].into_iter().chain(warped));
    let select = |(index, mut chart): (usize, Chart)| {
        let problem = &problems[index];
        let hessian = if is_gauss_newton {
            let residuals =
                problem.get_samples(problem.center, &Vec::from_iter(0..loss_count), &chart);
            compute_gauss_newton_hessian(&residuals.gradients, dim)
        } else {
            estimate_hessian(problem, &neighbors, &weights, &mut chart)
        };
        let frame =
            Frame { problem, chart, hessian, weights: &weights, curvatures: &curvatures, indices };
        let (design, candidate) = frame.select_hyperparameters(&decisive)?;
        Some((frame, design, candidate))
    };
    // One point is no evidence for logarithms.
    let points = Vec::from_iter(neighbors.iter().map(|&index| dataset[index].x.as_slice()));
    let logarithmic = linear.to_logarithmic(dataset.space, &points).filter(|_| indices.len() > 1);
    let charts = [linear].into_iter().chain(logarithmic);
    let selections = charts
        .flat_map(|chart| (0..problems.len()).map(move |i| (i, chart.clone())))
        .filter_map(select);
    let (frame, design, best) = selections.min_by(|a, b| a.2.cost.total_cmp(&b.2.cost))?;

    let outputs = Vec::from_iter(0..weights.len());
    let mut prior = frame.make_prior_mean(&outputs);
    let errors = frame.compute_errors(&prior, &outputs);
    let max_curvatures = frame.estimate_max_curvatures(&errors);
    let targets = design.split(errors);
    let gp = design.condition(best.covariance, targets);
    // The error at the center is known to be 0, so what the nugget leaves of it is taken out.
    gp.add_means(&vec![0.0; dim], -1.0, &mut prior.center);
    Some(Fit {
        model: Box::new(GradientModel { prior, gp, max_curvatures, warp: frame.problem.warp }),
        kind: ModelKind::Gradients,
        chart: frame.chart,
        utility: problem.utility.clone(),
        hessian: frame.hessian,
        noise_sd: 0.0,
        suspects_noise: best.nugget == NUGGETS[2] && indices.len() > 3,
        is_poised: true,
        missing_direction: None,
    })
}

struct GradientModel {
    prior: PriorMean,
    gp: SharedGp,
    /// For each output, the largest curvature of the prior mean's error.
    max_curvatures: Vec<f64>,
    warp: Option<Warp>,
}

impl LocalModel for GradientModel {
    fn predict(&self, step: &[f64], _beta: f64) -> Samples {
        let mut outputs = self.prior.predict_changes(step);
        self.gp.add_means(step, 1.0, &mut outputs);
        if let Some(warp) = self.warp {
            // The exponential continues below the center, so no reduction exceeds the warp's scale.
            let t = outputs.values[0] / warp.scale();
            let (change, slope) = if t < 0.0 { (t.exp_m1(), t.exp()) } else { warp.unwarp(t) };
            outputs.values[0] = warp.scale() * change;
            outputs.gradients = scaled(&outputs.gradients, slope);
        }
        axpy(&mut outputs.values, 1.0, &self.prior.center.values);
        outputs
    }

    /// Taylor's bound on the prior mean's error limits each. The nugget gives the process's own a
    /// floor, and a constraint's margin at that floor would make convergence linear.
    fn predict_sds(&self, step: &[f64]) -> Vec<f64> {
        let (sds, square) = (self.gp.predict_sds(step), dot(step, step));
        sds.iter().zip(&self.max_curvatures).map(|(sd, k)| sd.min(0.5 * k * square)).collect()
    }
}
