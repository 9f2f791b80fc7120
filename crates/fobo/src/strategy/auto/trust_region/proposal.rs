//! How a trust region chooses its next point: it fits a model, solves the subproblem, and takes a
//! geometry step instead where the model lacks data.

use super::blocks::MAX_MODEL_DIM;
use super::gradient_model::fit_gradient_model;
use super::local_model::{Fit, LocalProblem, ModelKind};
use super::radius::{CONTRACTION, DECAY, StepPrediction};
use super::residual_model::fit_residual_model;
use super::subproblem::StepSolver;
use super::termination::{OPTIMISM, Phase};
use super::value_model::fit_value_model;
use super::{StartKind, TrustRegion};
use crate::model::{Dataset, Utility};
use crate::random::{Rng, normal};
use crate::space::Params;
use crate::strategy::generator::{Context, NoProposal};
use crate::tuning::Tunable;
use crate::vector::{norm, scaled};

/// How often the radius is reduced in search of a step that no trial has.
const MAX_ATTEMPTS: usize = 4;

/// β of the lower confidence bound μ − βσ that a model of values minimizes. It keeps the points
/// spread out, as geometry steps would.
const BETA: Tunable = Tunable::new("trust_region.beta", 0.8);

impl TrustRegion {
    fn get_problem<'a>(&'a self, dataset: &'a Dataset) -> LocalProblem<'a> {
        LocalProblem {
            dataset,
            utility: &self.merit.utility,
            constraint_scales: &self.merit.constraint_scales,
            multipliers: &self.merit.multipliers,
            axes: &self.blocks.axes,
            center: self.center,
            radius: self.radius,
            members: &self.members,
            is_isolated: self.start_kind == StartKind::Hop,
            warp: None,
        }
    }

    /// The richest model that the data at the center support.
    fn fit_model(&mut self, dataset: &Dataset) -> Result<Fit, NoProposal> {
        let problem = self.get_problem(dataset);
        let fit = if !dataset.is_noisy() && problem.has_gradients(self.center) {
            fit_gradient_model(&problem)
        } else if problem.axes.len() > MAX_MODEL_DIM {
            return Err(NoProposal::Failed("the center has no exact gradient on its many axes"));
        } else if matches!(problem.utility, Utility::SumOfSquares { .. }) {
            fit_residual_model(&problem)
        } else {
            let mut warm_start = std::mem::take(&mut self.warm_start);
            let mut fit = fit_value_model(&self.get_problem(dataset), &mut warm_start);
            if let Some((_, Some(better))) = fit {
                self.center = better;
                fit = fit_value_model(&self.get_problem(dataset), &mut warm_start);
            }
            self.warm_start = warm_start;
            fit.map(|(fit, _)| fit)
        };
        fit.ok_or(NoProposal::SINGULAR_COVARIANCE)
    }

    pub(super) fn propose_in_block(
        &mut self,
        dataset: &Dataset,
        context: &mut Context,
    ) -> Result<Params, NoProposal> {
        if self.blocks.axes.is_empty() {
            return Err(NoProposal::Converged);
        }
        let fit = self.fit_model(dataset)?;
        self.suspects_noise = fit.suspects_noise;
        let stop =
            if self.running.is_empty() { NoProposal::Converged } else { NoProposal::Waiting };
        for _ in 0..MAX_ATTEMPTS {
            let (mut params, reaches_feasibility) =
                self.solve_subproblem(dataset, &fit, &mut context.rng);
            let mut step = self.predict_step(dataset, &fit, &params)?;
            let phase = self.determine_phase(dataset, &fit, &step, reaches_feasibility);
            self.is_polishing = phase != Phase::Descending;
            let is_finished = phase == Phase::Finished;
            let is_stuck =
                is_finished || self.failure_count > 0 || dataset.history.contains_point(&params);
            if let Some(direction) = fit.missing_direction.as_ref().filter(|_| is_stuck) {
                params = self.select_geometry_point(dataset, &fit, direction).unwrap_or(params);
                step = self.predict_step(dataset, &fit, &params)?;
                // The points in reach can never span a direction that a constraint blocks.
                self.radius *=
                    if self.failure_count > fit.chart.dim() + 2 { DECAY.get() } else { 1.0 };
            } else if is_finished {
                return Err(stop);
            }
            if !dataset.history.contains_point(&params) {
                log::debug!(
                    "trial {}: a step of length {:.2e} from trial {} in a radius of {:.2e}, where the \
                     model of {:?} predicts a reduction of {:.2e}",
                    context.number,
                    step.length,
                    dataset[self.center].number,
                    self.radius,
                    fit.kind,
                    step.reduction * fit.utility.without_residuals().get_scale(0),
                );
                self.running.push((context.number, step));
                return Ok(params);
            } else if step.length == 0.0 || stop == NoProposal::Waiting {
                return Err(stop);
            }
            self.radius = CONTRACTION * step.length.min(self.radius);
        }
        Err(NoProposal::Failed("every step repeats a trial"))
    }

    /// The best point of the space in the region, and whether the model expects it to be feasible.
    fn solve_subproblem(&mut self, dataset: &Dataset, fit: &Fit, rng: &mut Rng) -> (Params, bool) {
        let problem = self.get_problem(dataset);
        // Noise calls for a wider spread. Derivatives or an active constraint make it needless.
        let spread = (1.0 + f64::from(dataset.is_noisy()))
            * if problem.has_active_constraint() { OPTIMISM.get() } else { 1.0 };
        let beta = BETA.get() * spread / dataset.count_rows_per_trial();
        // Each running step raises β for the next, which spreads them out.
        let beta = beta + (self.running.len() as f64).sqrt();
        let solver =
            StepSolver::new(&problem, fit, if fit.kind == ModelKind::Values { beta } else { 0.0 });
        let mut step = solver.solve(rng);
        if fit.kind != ModelKind::Values && !self.running.is_empty() {
            // An interpolant would repeat its step. Scattered ones teach it new directions.
            let (mut local, noise) = (fit.chart.to_local(&step.x), normal(fit.chart.dim(), rng));
            let size = 0.5 * norm(&local) / norm(&noise);
            fobo_gp::axpy(&mut local, size, &noise);
            step.x = fit.chart.to_unit_cube(&local);
        }
        let params =
            dataset.space.nearest(&step.x).unwrap_or_else(|| solver.solve_by_sampling(rng));
        self.merit.update(&step);
        (params, step.is_feasible)
    }

    /// A new point along `direction`: on the side that the space allows, or else on the better one.
    fn select_geometry_point(
        &self,
        dataset: &Dataset,
        fit: &Fit,
        direction: &[f64],
    ) -> Option<Params> {
        let length = CONTRACTION * self.radius;
        let rate = |sign: f64| {
            let params = dataset
                .make_new_point(&fit.chart.to_unit_cube(&scaled(direction, sign * length)))?;
            let step = self.predict_step(dataset, fit, &params).ok()?;
            Some(((step.length > DECAY.get() * length, step.reduction), params))
        };
        let sides = [1.0, -1.0].into_iter().filter_map(rate);
        Some(sides.reduce(|a, b| if b.0 > a.0 { b } else { a })?.1)
    }

    fn predict_step(
        &self,
        dataset: &Dataset,
        fit: &Fit,
        params: &Params,
    ) -> Result<StepPrediction, NoProposal> {
        let step = fit.chart.to_local(&dataset.space.encode(params));
        let loss_count = fit.utility.get_losses(&dataset[self.center]).len();
        let predict_merit = |step: &[f64]| {
            let values = fit.model.predict(step, 0.0).values;
            let (losses, constraints) = values.split_at(loss_count);
            fit.utility.evaluate(losses).0
                + self.merit.compute_penalty(dataset, constraints.iter().copied())
        };
        let prediction = StepPrediction {
            kind: fit.kind,
            is_geometry_step: fit.missing_direction.is_some()
                || (fit.kind != ModelKind::Values && !self.running.is_empty()),
            length: fit.get_norm().compute_norm(&step),
            reduction: predict_merit(&vec![0.0; step.len()]) - predict_merit(&step),
            sd: if fit.kind == ModelKind::Values { fit.model.predict_sds(&step)[0] } else { 0.0 },
            noise_sd: fit.noise_sd,
        };
        let is_finite = (prediction.length + prediction.reduction + prediction.sd).is_finite();
        is_finite
            .then_some(prediction)
            .ok_or(NoProposal::Failed("the local model's prediction overflows"))
    }
}
