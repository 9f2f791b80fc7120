//! First-order optimality (the KKT conditions) at the best trial, with Lagrange multipliers.
//!
//! The Lagrangian is L = f + Σ λᵢcᵢ, where f is the objective, negated if it is maximized. The
//! multipliers minimize ‖∇L‖ in [`LocalCoordinates`], in which all parameters have a like scale.

use fobo_gp::{axpy, dot};
use serde::Serialize;

use super::coordinates::LocalCoordinates;
use super::nnls::{Column, solve_nnls};
use crate::outcome::{Measure, Outcome};
use crate::space::Domain;
use crate::study::Study;
use crate::trial::Trial;

/// A point is stationary up to this `relative_optimality`. Near a smooth minimum the objective is
/// then within about 1e-8 of its range from the minimum.
const STATIONARITY_TOLERANCE: f64 = 1e-4;
/// The scaled distances within which a constraint may count as active. The one with the
/// smallest KKT error is used, since a wide one admits slack constraints in degenerate problems.
const ACTIVE_DISTANCES: [f64; 3] = [1e-9, 1e-6, 1e-3];
/// The number of nearest trials from which the curvature is estimated.
const NEIGHBOR_COUNT: usize = 8;

/// How well a trial satisfies the first-order optimality conditions. Discrete parameters are fixed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stationarity {
    /// The number of the trial.
    pub number: usize,
    /// The infinity norm of the projected gradient of the Lagrangian, in the user's units, or the
    /// largest product of a multiplier and its constraint's slack if that is larger.
    pub optimality: f64,
    /// The same error in [0, 1], independent of the objective's units and offset. It estimates the
    /// distance to a stationary point as a fraction of each parameter's range, or of 2·max(|x|, 1)
    /// where that is smaller.
    pub relative_optimality: f64,
    /// Whether `relative_optimality` is at most 1e-4.
    pub is_stationary: bool,
    /// For each measured constraint, the rate at which the objective improves as the constraint's
    /// limit rises from 0. It is 0 for an inactive constraint, and negative only for an equality.
    pub multipliers: Vec<f64>,
    /// The same for each linear constraint: positive at its `high`, negative at its `low`.
    pub linear_multipliers: Vec<f64>,
    /// The same for each parameter: positive at its upper bound, negative at its lower bound.
    pub bound_multipliers: Vec<f64>,
}

#[derive(Clone, Copy)]
enum ConstraintId {
    Measured(usize),
    Linear(usize),
    Bound(usize),
}

/// One side of a constraint, linearized in local coordinates.
struct HalfSpace {
    id: ConstraintId,
    /// The outward unit normal.
    normal: Column,
    /// `normal` times this is the constraint's gradient.
    signed_norm: f64,
    /// From the point to the boundary. It is 0 for an equality.
    distance: f64,
}

/// The multipliers for one active set, and the KKT errors that they leave.
struct KktSolution {
    /// One for each half-space, for an objective whose gradient has an infinity norm of 1.
    coefficients: Vec<f64>,
    lagrangian_gradient: Vec<f64>,
    complementarity: f64,
}

impl KktSolution {
    fn solve(gradient: &[f64], active: &[HalfSpace]) -> Option<Self> {
        let normals = Vec::from_iter(active.iter().map(|side| &side.normal));
        let coefficients = solve_nnls(&normals, &Vec::from_iter(gradient.iter().map(|g| -g)))?;
        let (mut lagrangian_gradient, mut complementarity) = (gradient.to_vec(), 0.0);
        for (side, &coefficient) in active.iter().zip(&coefficients) {
            side.normal.add_to(&mut lagrangian_gradient, coefficient);
            complementarity = f64::max(complementarity, coefficient * side.distance);
        }
        Some(Self { coefficients, lagrangian_gradient, complementarity })
    }

    fn compute_error(&self) -> f64 {
        compute_max_norm(&self.lagrangian_gradient).max(self.complementarity)
    }
}

impl Study {
    /// Checks the first-order optimality conditions at the best trial.
    ///
    /// `None` without a feasible trial or a continuous parameter, with several objectives, if the
    /// best trial was pruned, if the gradients are inconsistent with the values, or if the objective
    /// or an active constraint lacks a partial derivative. Predicates have no gradient, and are
    /// ignored.
    pub fn compute_stationarity(&self) -> Option<Stationarity> {
        let [goal] = self.settings().goals[..] else { return None };
        let best = self.best().filter(|best| best.has_final_value())?;
        let (outcome, coordinates) = (best.outcome.as_ref()?, LocalCoordinates::new(&best.params)?);
        let gradient = transform_gradient(&coordinates, &outcome.objectives[0])?;
        if self.believes_gradients() == Some(false) {
            return None;
        }
        let scale = compute_max_norm(&gradient).max(f64::MIN_POSITIVE);
        let gradient = Vec::from_iter(gradient.iter().map(|g| goal.sign() * g / scale));
        let sides = self.collect_half_spaces(best, outcome, &coordinates)?;
        let mut counts =
            ACTIVE_DISTANCES.map(|max| sides.partition_point(|s| s.distance <= max)).to_vec();
        counts.dedup();
        let solutions = counts.iter().filter_map(|&n| KktSolution::solve(&gradient, &sides[..n]));
        let solution = solutions.min_by(|a, b| a.compute_error().total_cmp(&b.compute_error()))?;

        let mut multipliers = vec![0.0; outcome.constraints.len()];
        let mut linear_multipliers = vec![0.0; self.space().linear().len()];
        let mut bound_multipliers = vec![0.0; best.params.len()];
        let mut free_gradient = gradient;
        for (side, &coefficient) in sides.iter().zip(&solution.coefficients) {
            let multiplier = scale * coefficient / side.signed_norm;
            match side.id {
                ConstraintId::Measured(index) => multipliers[index] += multiplier,
                ConstraintId::Linear(index) => linear_multipliers[index] += multiplier,
                ConstraintId::Bound(index) => {
                    bound_multipliers[index] += multiplier;
                    side.normal.add_to(&mut free_gradient, coefficient);
                }
            }
        }
        // ‖∇L‖ is compared with its own rate of change, or with the terms that cancel in it.
        let curvature = self.estimate_curvature(&coordinates, outcome, goal.sign(), &multipliers);
        let reference = compute_max_norm(&free_gradient).max(curvature / scale).max(f64::EPSILON);
        let gradient_error = compute_max_norm(&solution.lagrangian_gradient) / reference;
        let relative_optimality = gradient_error.max(solution.complementarity).min(1.0);
        let partials = solution.lagrangian_gradient.iter().zip(&coordinates.scales);
        let partials = Vec::from_iter(partials.map(|(partial, dx_du)| partial / dx_du));
        Some(Stationarity {
            number: best.number,
            optimality: scale * compute_max_norm(&partials).max(solution.complementarity),
            relative_optimality,
            is_stationary: relative_optimality <= STATIONARITY_TOLERANCE,
            multipliers,
            linear_multipliers,
            bound_multipliers,
        })
    }

    /// The sides of all constraints that may be active, nearest first.
    fn collect_half_spaces(
        &self,
        trial: &Trial,
        outcome: &Outcome,
        coordinates: &LocalCoordinates,
    ) -> Option<Vec<HalfSpace>> {
        let [.., max_distance] = ACTIVE_DISTANCES;
        let mut sides = Vec::new();
        // `slacks` are the margins to the lower and the upper limit.
        let mut add_sides = |id, start: usize, gradient: &[f64], slacks: [f64; 2]| {
            let largest = compute_max_norm(gradient);
            let norm = largest * gradient.iter().map(|g| (g / largest).powi(2)).sum::<f64>().sqrt();
            for (signed_norm, slack) in [-norm, norm].into_iter().zip(slacks) {
                // A zero gradient gives NaN, which fails the comparison.
                let distance = slack.max(0.0) / norm;
                if distance <= max_distance {
                    let values = gradient.iter().map(|g| g / signed_norm).collect();
                    sides.push(HalfSpace {
                        id,
                        normal: Column { start, values },
                        signed_norm,
                        distance,
                    });
                }
            }
        };
        for (start, &index) in coordinates.indices.iter().enumerate() {
            if let Domain::Float { low, high, .. } = self.space().params()[index].domain {
                let (x, dx_du) = (trial.params[index], coordinates.scales[start]);
                add_sides(ConstraintId::Bound(index), start, &[dx_du], [x - low, high - x]);
            }
        }
        for (index, linear) in self.space().linear().iter().enumerate() {
            let (sum, gradient) = coordinates.evaluate_linear(linear);
            let slacks = [linear.low.map(|low| sum - low), linear.high.map(|high| high - sum)];
            let slacks = slacks.map(|slack| slack.unwrap_or(f64::INFINITY));
            add_sides(ConstraintId::Linear(index), 0, &gradient, slacks);
        }
        for (index, constraint) in outcome.constraints.iter().enumerate() {
            let value = constraint.measure.value;
            let slacks = constraint.tolerance.map_or([f64::INFINITY, -value], |_| [0.0; 2]);
            if let Some(gradient) = transform_gradient(coordinates, &constraint.measure) {
                add_sides(ConstraintId::Measured(index), 0, &gradient, slacks);
            } else {
                // Without a gradient, its range over the trials stands in for the gradient's norm.
                let outcomes = self.trials().iter().filter_map(|trial| trial.outcome.as_ref());
                let mut values =
                    outcomes.filter_map(|o| Some(o.constraints.get(index)?.measure.value));
                if values.any(|other| slacks[1] <= max_distance * (other - value).abs()) {
                    return None;
                }
            }
        }
        sides.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        Some(sides)
    }

    /// The Lagrangian's curvature, from the secants sᵀy / sᵀs to the nearest
    /// trials, or 0 without any. Their lower quartile keeps the steep sides of a narrow valley from
    /// hiding a slope along it.
    fn estimate_curvature(
        &self,
        coordinates: &LocalCoordinates,
        outcome: &Outcome,
        sign: f64,
        multipliers: &[f64],
    ) -> f64 {
        // Bounds and linear constraints add a constant, which cancels in a secant.
        let compute_gradient = |outcome: &Outcome| {
            let weights = std::iter::once(&sign).chain(multipliers);
            let mut sum = vec![0.0; coordinates.indices.len()];
            for (measure, &weight) in outcome.measures().zip(weights).filter(|(_, w)| **w != 0.0) {
                axpy(&mut sum, weight, &transform_gradient(coordinates, measure)?);
            }
            Some(sum)
        };
        let Some(gradient) = compute_gradient(outcome) else { return 0.0 };
        let secants = coordinates.find_neighbors(self.trials()).filter_map(|(neighbor, step)| {
            let mut change = compute_gradient(neighbor.outcome.as_ref()?)?;
            axpy(&mut change, -1.0, &gradient);
            // A secant over many scales is discounted as if the function grew like a quartic.
            let discount = compute_max_norm(&step).max(1.0).powi(2);
            let secant = dot(&step, &change) / dot(&step, &step) / discount;
            secant.is_finite().then_some(secant.abs())
        });
        let mut secants = Vec::from_iter(secants.take(NEIGHBOR_COUNT));
        secants.sort_by(f64::total_cmp);
        secants.get(secants.len() / 4).copied().unwrap_or(0.0)
    }
}

fn transform_gradient(coordinates: &LocalCoordinates, measure: &Measure) -> Option<Vec<f64>> {
    coordinates.transform_gradient(measure.gradient.as_ref()?)
}

fn compute_max_norm(vector: &[f64]) -> f64 {
    vector.iter().fold(0.0, |norm, x| x.abs().max(norm))
}
