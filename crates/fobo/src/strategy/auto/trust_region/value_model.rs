//! The local model for values, and for derivatives that are noisy or incomplete: one Gaussian
//! process per output on the nearest points.
//!
//! A smooth kernel at a long lengthscale acts as a polynomial of whatever degree the points support.
//! Its coordinates come from a metric that adapts to the Hessian of the model's own Lagrangian.

use fobo_gp::{Data, Gp, Kernel, Mean, Metric, Prior, Samples, WarpKind, axpy, dot};
use serde::{Deserialize, Serialize};

use super::chart::Chart;
use super::local_model::{Fit, HORIZON, LocalModel, LocalProblem, ModelKind};
use crate::history::Measurement;
use crate::model::{
    EXACT_LOG_NOISE, MILD_LOG_WARP_SCALE, NOISY_LOG_NOISE, Output, Surrogate, TrainingSet,
    condition_on_pending, make_normal_prior,
};
use crate::tuning::Tunable;
use crate::vector::{difference, norm, scaled, select_lowest};

/// The most rows in one output's process, which bounds the time per step.
const MAX_ROWS: usize = 240;
/// A fitted log noise variance above this is more than a nugget.
const MAX_LOG_NUGGET: f64 = -10.0;

/// The points for each dimension. More reach too far to be fitted by one lengthscale.
const POINTS_PER_DIM: Tunable = Tunable::new("value_model.points_per_dim", 6.0);
/// Noisy values take this many times as many, to average the noise.
const NOISY_POINT_FACTOR: Tunable = Tunable::new("value_model.noisy_point_factor", 3.0);
/// The prior of the log lengthscale, in units of the points' median distance from the center.
const LOG_LENGTHSCALE: Tunable = Tunable::new("value_model.log_lengthscale", 1.4);
const LOG_LENGTHSCALE_SD: Tunable = Tunable::new("value_model.log_lengthscale_sd", 1.3);
/// How far the log lengthscales may differ. The metric has removed most of the anisotropy.
const ARD_SD: Tunable = Tunable::new("value_model.ard_sd", 0.2);
/// The likelihood evaluations per step. Each fit starts from the last.
const FIT_EVALUATIONS: Tunable = Tunable::new("value_model.fit_evaluations", 4.0);
/// The fraction of the way that the metric moves towards the model's Hessian at each step.
const LEARNING_RATE: Tunable = Tunable::new("value_model.learning_rate", 0.2);

/// What one fit hands to the next.
#[derive(Default, Serialize, Deserialize)]
pub struct WarmStart {
    /// The entries of a symmetric matrix, of which only the shape counts. Empty for the identity.
    metric: Vec<f64>,
    surrogate: Surrogate,
    has_found_noise: bool,
}

/// The principal axes of a metric, scaled so that the typical point lies at a distance of 1.
struct Basis {
    /// For each coordinate, the row that measures it and the step that raises it by 1.
    rows: Vec<Vec<f64>>,
    steps: Vec<Vec<f64>>,
}

impl Basis {
    fn new(metric: &Metric, unit: f64) -> Self {
        let scale = |(value, vector): (f64, &[f64])| {
            (scaled(vector, value.sqrt() / unit), scaled(vector, unit / value.sqrt()))
        };
        let (rows, steps) = metric.eigenpairs().map(scale).unzip();
        Self { rows, steps }
    }

    fn transform(&self, step: &[f64]) -> Vec<f64> {
        self.rows.iter().map(|row| dot(row, step)).collect()
    }

    /// Adds the derivatives of `measurement` on `axes` to the latest point of `data`.
    fn add_derivatives(&self, axes: &[usize], measurement: &Measurement, data: &mut Data) {
        let restrict = |vector: &[f64]| Vec::from_iter(axes.iter().map(|&axis| vector[axis]));
        let mut add_slope = |direction: Vec<f64>, slope: f64| {
            let length = norm(&direction);
            if length > 0.0 && !slope.is_nan() {
                data.push_slope(scaled(&direction, 1.0 / length), slope / length);
            }
        };
        match (measurement.gradient.as_deref().map(restrict), &measurement.slope) {
            (Some(gradient), _) if gradient.iter().any(|g| g.is_nan()) => {
                for (index, partial) in gradient.into_iter().enumerate() {
                    add_slope(self.rows.iter().map(|row| row[index]).collect(), partial);
                }
            }
            (Some(gradient), _) => {
                data.push_gradient(&Vec::from_iter(
                    self.steps.iter().map(|step| dot(step, &gradient)),
                ));
            }
            // A direction that also moves a fixed axis says nothing of these alone.
            (None, Some((direction, slope))) if norm(&restrict(direction)) > 1.0 - 1e-9 => {
                add_slope(self.transform(&restrict(direction)), *slope);
            }
            (None, _) => {}
        }
    }
}

struct ValueModel {
    basis: Basis,
    /// The index of each process's output, and that output's unit.
    processes: Vec<(usize, f64, Gp)>,
    loss_count: usize,
    /// The outputs at the center. Those without a process stay there.
    center: Vec<f64>,
}

/// The fit, and the observation near the center whose posterior mean is lowest, if that is another.
pub fn fit_value_model(
    problem: &LocalProblem,
    warm_start: &mut WarmStart,
) -> Option<(Fit, Option<usize>)> {
    let utility = problem.utility.without_residuals();
    let problem = &LocalProblem { utility: &utility, ..*problem };
    let (dataset, dim) = (problem.dataset, problem.axes.len());
    let chart = Chart::linear(&dataset[problem.center].x, problem.axes);
    let entry = |i: usize, j: usize| {
        warm_start.metric.get(i + j * dim).copied().unwrap_or(f64::from(i == j))
    };
    let metric = Metric::from_fn(dim, entry)?.to_unit_power(1.0);

    let neighbors = problem.find_neighbors();
    let get_distance = |&index: &usize| metric.compute_norm(&chart.to_local(&dataset[index].x));
    let distances = Vec::from_iter(neighbors.iter().map(get_distance));
    let factor = if warm_start.has_found_noise { NOISY_POINT_FACTOR.get_count() } else { 1 };
    let point_count = POINTS_PER_DIM.get_count() * (dim + 1);
    let rows_per_point = 1 + dataset[problem.center].count_derivatives().min(dim)
        * usize::from(dataset.contradicted_outputs.first() != Some(&0));
    let max_count = ((factor * point_count).min(MAX_ROWS / rows_per_point))
        .min(factor * (point_count / rows_per_point).max(2 * POINTS_PER_DIM.get_count()));
    let mut nearest = select_lowest(distances.iter().copied().zip(0..), max_count);
    let near_count = nearest.partition_point(|&i| distances[i] < HORIZON.get() * problem.radius);
    nearest.truncate(near_count.max(point_count / 2));
    let unit =
        if nearest.len() == 1 { problem.radius } else { distances[nearest[nearest.len() / 2]] };
    let basis = Basis::new(&metric, unit.max(0.01 * problem.radius));
    let indices = Vec::from_iter(nearest.iter().map(|&i| neighbors[i]));

    let transform = |x: &[f64]| basis.transform(&chart.to_local(x));
    let derive = |_, measurement: &Measurement, data: &mut Data| {
        basis.add_derivatives(problem.axes, measurement, data)
    };
    let set = TrainingSet::new(
        dataset,
        &indices,
        2 * dim + 4,
        &Data::new(vec![false; dim]),
        transform,
        derive,
    );
    let is_constrained =
        set.outputs.iter().any(|(output, _)| matches!(output, Output::Constraint(_)));
    let mut prior = make_prior(dataset.is_noisy(), is_constrained);
    // Derivatives make a model confident, and a pessimistic mean keeps its steps near its data.
    if rows_per_point > 1 {
        prior.mean = Mean::Quantile(1.0);
    }
    warm_start.surrogate.reset_dimensions(dim);
    warm_start.surrogate.refit(
        &set,
        &prior,
        FIT_EVALUATIONS.get_count() * (1 + usize::from(is_constrained)),
        MAX_ROWS,
    );
    let mut models = warm_start.surrogate.condition(&set, &prior)?;
    let (objective, hyper) = (&models[0], models[0].hyper());
    warm_start.has_found_noise = hyper.noise > MAX_LOG_NUGGET;
    let is_rough = hyper.length < -1.0 && indices.len() > dim + 3;
    let level = objective.warp().forward(dataset.get_loss(problem.center));
    let noise_sd = (objective.warp().inverse(level + objective.noise_sd())
        - dataset.get_loss(problem.center))
        / utility.get_scale(0);

    // Under noise, the lowest draw need not be the best point.
    let is_rival = |&(_, index): &(f64, usize)| {
        dataset[index].is_feasible
            && dataset[problem.center].is_feasible
            && get_distance(&index) < 2.0 * problem.radius
    };
    let means = objective.predict_training_means().into_iter().zip(set.usable.iter().copied());
    let rival = select_lowest(means.filter(is_rival), 1).pop().filter(|&index| {
        dataset.objective_count == 1 && dataset.get_loss(index) > dataset.get_loss(problem.center)
    });
    condition_on_pending(dataset, &set, &mut models, transform)?;

    let (loss_count, mut center) = (problem.count_losses(), problem.get_values(problem.center));
    let mut locate = |((output, _), gp): (&(Output, Data), Gp)| match *output {
        Output::Objective(index) => (index, utility.get_scale(index), gp),
        Output::Constraint(index) => (loss_count + index, problem.constraint_scales[index], gp),
        Output::Failure => {
            center.push(-1.0);
            (center.len() - 1, 1.0, gp)
        }
    };
    let processes = set.outputs.iter().zip(models).map(&mut locate).collect();
    let model = ValueModel { basis, processes, loss_count, center };

    let weights = problem.compute_lagrangian_weights();
    let hessian = model.estimate_hessian(&weights);
    if let Some(hessian) = hessian
        .as_ref()
        .filter(|_| indices.len() * rows_per_point > dim + 1 && !problem.has_active_constraint())
    {
        warm_start.adapt_metric(&model.basis, hessian);
    }
    // The step's solver starts from the metric, at the model's typical curvature.
    let trace = hessian.iter().flat_map(Metric::eigenpairs).map(|(value, _)| value).sum::<f64>();
    let curvature = trace / dim as f64 / unit.max(0.01 * problem.radius).powi(2);
    let curvature = if curvature.is_normal() { curvature } else { 1.0 };
    let near_count = distances.iter().filter(|&&distance| distance < 2.0 * problem.radius).count();
    let fit = Fit {
        model: Box::new(model),
        chart,
        utility: utility.clone(),
        hessian: metric.map_eigenvalues(|value| curvature * value),
        kind: ModelKind::Values,
        missing_direction: None,
        noise_sd: if noise_sd.is_finite() { noise_sd } else { 0.0 },
        suspects_noise: warm_start.has_found_noise || is_rough,
        is_poised: near_count.max(problem.members.len()) * rows_per_point > dim + 2,
    };
    Some((fit, rival))
}

/// Where constraints meet, slopes find the best point, so the models start out nearly linear.
fn make_prior(is_noisy: bool, is_linear: bool) -> Prior {
    let noise = match is_noisy {
        true => make_normal_prior(NOISY_LOG_NOISE.get(), 2.0),
        false => {
            fobo_gp::NormalPrior { high: 2.0, ..make_normal_prior(EXACT_LOG_NOISE.get(), 7.0) }
        }
    };
    let factor = 1.0 + f64::from(is_linear);
    Prior {
        kernel: Kernel::RationalQuadratic,
        mean: Mean::Fitted,
        warp_kind: WarpKind::Log,
        length: fobo_gp::NormalPrior {
            high: 4.0 + 2.0 * f64::from(is_linear),
            ..make_normal_prior(
                LOG_LENGTHSCALE.get() + f64::from(is_linear),
                LOG_LENGTHSCALE_SD.get() / factor,
            )
        },
        ard_sd: ARD_SD.get() * factor,
        input_warp_sd: 0.0,
        main_effects: None,
        trend: None,
        noise,
        derivative_noise: noise,
        warp_scale: make_normal_prior(MILD_LOG_WARP_SCALE.get(), 2.0),
        scale_quantile: 0.5,
    }
}

impl WarmStart {
    /// Moves part of the way to the metric in which `hessian`, given in `basis`, is isotropic.
    fn adapt_metric(&mut self, basis: &Basis, hessian: &Metric) {
        let dim = basis.rows.len();
        let largest = hessian.eigenpairs().map(|(value, _)| value).fold(0.0, f64::max);
        let mut metric = vec![0.0; dim * dim];
        for (value, vector) in hessian.eigenpairs() {
            let mut row = vec![0.0; dim];
            basis.rows.iter().zip(vector).for_each(|(own, &factor)| axpy(&mut row, factor, own));
            // One step believes a condition number of at most 100.
            let weight = (value / largest).max(0.01).powf(LEARNING_RATE.get());
            metric.chunks_mut(dim).zip(&row).for_each(|(column, x)| axpy(column, weight * x, &row));
        }
        let size = norm(&metric);
        if size.is_normal() {
            self.metric = scaled(&metric, 1.0 / size);
        }
    }
}

impl ValueModel {
    /// The absolute Hessian of the Lagrangian at the center, in the basis, by central differences.
    fn estimate_hessian(&self, weights: &[f64]) -> Option<Metric> {
        const STEP: f64 = 0.01;
        let dim = self.basis.rows.len();
        let mut columns = vec![vec![0.0; dim]; dim];
        for (output, scale, gp) in &self.processes {
            let Some(weight) = weights.get(*output).filter(|&&weight| weight != 0.0) else {
                continue;
            };
            let get_gradient = |axis: usize, by: f64| {
                gp.predict_mean(&Vec::from_iter((0..dim).map(|i| by * f64::from(i == axis)))).1
            };
            let factor = weight * gp.warp().scale() / scale / (4.0 * STEP);
            for (axis, column) in columns.iter_mut().enumerate() {
                axpy(
                    column,
                    factor,
                    &difference(&get_gradient(axis, STEP), &get_gradient(axis, -STEP)),
                );
            }
        }
        Metric::from_fn(dim, |i, j| columns[i][j] + columns[j][i])
    }
}

impl LocalModel for ValueModel {
    fn predict(&self, step: &[f64], beta: f64) -> Samples {
        let (dim, point) = (step.len(), self.basis.transform(step));
        let mut outputs =
            Samples { values: self.center.clone(), gradients: vec![0.0; self.center.len() * dim] };
        for (output, scale, gp) in &self.processes {
            let (mean, gradient) = if beta > 0.0 && *output < self.loss_count {
                let mut moments = gp.predict(std::slice::from_ref(&point), true).remove(0);
                axpy(&mut moments.mean_gradient, -beta, &moments.sd_gradient);
                (moments.mean - beta * moments.sd, moments.mean_gradient)
            } else {
                gp.predict_mean(&point)
            };
            outputs.values[*output] = gp.warp().inverse(mean) / scale;
            let slope = gp.warp().unwarp(mean).1 * (gp.warp().scale() / scale);
            for (row, partial) in self.basis.rows.iter().zip(gradient) {
                axpy(&mut outputs.gradients[output * dim..], slope * partial, row);
            }
        }
        outputs
    }

    fn predict_sds(&self, step: &[f64]) -> Vec<f64> {
        let (point, mut sds) = (self.basis.transform(step), vec![0.0; self.center.len()]);
        for (output, scale, gp) in &self.processes {
            sds[*output] =
                gp.predict(std::slice::from_ref(&point), false)[0].sd * (gp.warp().scale() / scale);
        }
        sds
    }
}
