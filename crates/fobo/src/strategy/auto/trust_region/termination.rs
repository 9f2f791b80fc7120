//! When a trust region stops: it has converged, or it cannot catch up with the best point.

use super::local_model::{Fit, ModelKind};
use super::radius::StepPrediction;
use super::{StartKind, TrustRegion};
use crate::model::Dataset;
use crate::tuning::Tunable;

/// After this many failed steps in a row, a search no longer waits for a feasible trial.
const MAX_INFEASIBLE_STEPS: usize = 4;

/// A step's expected reduction is at least this fraction of its standard deviation and of the last
/// reduction, so that one poor prediction does not end a search.
pub const OPTIMISM: Tunable = Tunable::new("trust_region.optimism", 0.2);
/// A search is given up if it needs more than this many expected reductions to match the best point.
/// Without gradients it gets three times as many, since each step achieves less.
const MAX_STEPS_TO_INCUMBENT: Tunable = Tunable::new("trust_region.max_steps_to_incumbent", 10.0);
/// It has converged when a step is expected to gain less than this fraction of the objective scale.
/// Gradients and residuals make digits cheap, and get powers of it.
pub const FTOL: Tunable = Tunable::new("trust_region.ftol", 3e-5);
/// A longer step may be crossing a plateau, and the tolerance falls with its square.
const XTOL: Tunable = Tunable::new("trust_region.xtol", 3e-3);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Descending,
    /// Past its tolerance, but at the best point. It adds digits, so that a run's own tolerances can
    /// be met.
    Polishing,
    Finished,
}

impl TrustRegion {
    /// The phase, given the step `next` that `fit` advises.
    pub(super) fn determine_phase(
        &self,
        dataset: &Dataset,
        fit: &Fit,
        next: &StepPrediction,
        reaches_feasibility: bool,
    ) -> Phase {
        let is_exact = fit.kind != ModelKind::Values;
        let is_below = |power: f64| {
            self.is_finished(dataset, fit, next, reaches_feasibility, FTOL.get().powf(power))
        };
        if !is_below(if is_exact && self.start_kind != StartKind::Found { 1.5 } else { 1.0 }) {
            Phase::Descending
        } else if self.is_leading(dataset) && !is_below(if is_exact { 3.0 } else { 1.5 }) {
            Phase::Polishing
        } else {
            Phase::Finished
        }
    }

    /// Whether it has converged, or cannot catch up with the best point.
    fn is_finished(
        &self,
        dataset: &Dataset,
        fit: &Fit,
        next: &StepPrediction,
        reaches_feasibility: bool,
        tolerance: f64,
    ) -> bool {
        // On an exact plateau a model stays uncertain, but has nothing to find.
        if self.tie_count > self.blocks.axes.len() {
            return true;
        }
        let Some(last) = self.last_reduction.filter(|_| fit.is_poised) else { return false };
        let expected = next.reduction.abs().max(OPTIMISM.get() * next.sd.max(last));
        let step_count =
            MAX_STEPS_TO_INCUMBENT.get() * if fit.kind == ModelKind::Gradients { 1.0 } else { 3.0 };
        if !self.is_leading(dataset)
            && step_count * expected < self.merit.compute_gap(dataset, self.center)
        {
            return true;
        }
        // An optimum counts only once a trial at it is feasible.
        if !dataset[self.center].is_feasible
            && reaches_feasibility
            && self.failure_count < MAX_INFEASIBLE_STEPS
        {
            return false;
        }

        let tolerance = tolerance * (XTOL.get() / next.length).powi(2).clamp(1e-3, 1.0);
        let merit = self.merit.evaluate(dataset, self.center);
        let rounding = 4.0 * f64::EPSILON * merit.abs();
        expected
            <= self.merit.utility.compute_min_reduction(dataset, merit, tolerance).max(rounding)
    }
}
