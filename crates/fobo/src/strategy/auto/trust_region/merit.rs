//! The ℓ₁ merit function by which a trust region compares points: the utility, plus each measured
//! constraint's violation times its weight.

use fobo_gp::compute_violation;
use serde::{Deserialize, Serialize};

use super::subproblem::Step;
use crate::model::{Dataset, Utility};
use crate::tuning::Tunable;

/// A constraint's weight relative to its multiplier. Above 1, the penalty is exact.
const PENALTY_FACTOR: Tunable = Tunable::new("merit.penalty_factor", 1.5);
/// The least weight, relative to the one at which the constraint's slope equals the utility's. A
/// constraint that the model does not expect to bind may still be violated.
const MIN_WEIGHT: Tunable = Tunable::new("merit.min_weight", 0.1);

#[derive(Serialize, Deserialize)]
pub struct MeritFunction {
    pub utility: Utility,
    /// For each measured constraint: its unit, its Lagrange multiplier and its weight.
    pub constraint_scales: Vec<f64>,
    pub multipliers: Vec<f64>,
    weights: Vec<f64>,
}

impl MeritFunction {
    pub fn new(dataset: &Dataset, utility: Utility) -> Self {
        let (constraint_scales, zeros) =
            (dataset.constraint_scales.clone(), vec![0.0; dataset.constraint_scales.len()]);
        Self { utility, constraint_scales, multipliers: zeros.clone(), weights: zeros }
    }

    /// Weights rise at once and fall gradually, as in Powell (1978). The multipliers of a step that
    /// cannot reach feasibility are only the limits of its penalty.
    pub fn update(&mut self, step: &Step) {
        if step.is_feasible {
            self.multipliers.clone_from(&step.multipliers);
        }
        let estimates = step.multipliers.iter().zip(&step.reference_multipliers);
        for (weight, (multiplier, reference)) in self.weights.iter_mut().zip(estimates) {
            let needed = (PENALTY_FACTOR.get() * multiplier.abs())
                .max(MIN_WEIGHT.get() * reference)
                .min(1e150);
            *weight = needed.max((needed * *weight).sqrt());
        }
    }

    /// The penalty for these values of the constraints, in their units.
    pub fn compute_penalty(&self, dataset: &Dataset, values: impl Iterator<Item = f64>) -> f64 {
        let rows = values.zip(&dataset.history.tolerances);
        let violations = rows.map(|(c, tolerance)| compute_violation(c, tolerance.is_some()));
        violations.zip(&self.weights).map(|(violation, weight)| violation * weight).sum()
    }

    /// The merit of an observation.
    pub fn evaluate(&self, dataset: &Dataset, index: usize) -> f64 {
        if !dataset.is_usable(index) {
            return f64::INFINITY;
        }
        let scales = self.constraint_scales.iter().enumerate();
        let values =
            scales.map(|(constraint, scale)| dataset.get_constraint(index, constraint) / scale);
        self.utility.evaluate_at(&dataset[index]) + self.compute_penalty(dataset, values)
    }

    /// How far an observation's merit lies above that of the best feasible one.
    pub fn compute_gap(&self, dataset: &Dataset, index: usize) -> f64 {
        let front = dataset.ranked[..dataset.front_size].iter();
        let best = front.map(|&other| self.evaluate(dataset, other)).fold(f64::INFINITY, f64::min);
        self.evaluate(dataset, index) - best
    }
}
