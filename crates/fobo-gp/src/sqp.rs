//! Sequential quadratic programming in a trust region, for functions that are cheap to evaluate.
//!
//! Each iteration solves an elastic QP. Its Hessian is a given matrix, updated by L-BFGS and damped
//! as in Levenberg–Marquardt, and a line search on the ℓ₁ penalty function accepts the step.

use crate::metric::{Metric, SecantPair, damp_secant};
use crate::qp::{LinearConstraint, Normal, solve_qp};
use crate::simd::{axpy, dot};

/// The least damping, relative to the curvature at which a gradient step would reach the radius.
/// It bounds the unconstrained step, from which the QP solver starts.
const MIN_DAMPING: f64 = 1e-6;
/// A scaled constraint is met within this violation.
const FEASIBILITY_TOLERANCE: f64 = 1e-10;
/// The Newton steps onto the constraints that follow the last iteration.
const RESTORATION_STEPS: usize = 3;
const MAX_BACKTRACKS: usize = 6;

/// The objective and then the constraints at one point, each scaled to change by about 1 over the
/// radius.
#[derive(Clone, Debug, Default)]
pub struct Linearization {
    /// One for each function.
    pub values: Vec<f64>,
    /// The gradient of each function, one after another.
    pub gradients: Vec<f64>,
    /// The Hessian of the Lagrangian, where a good one is known at every point.
    pub hessian: Option<Metric>,
}

/// A minimization over the steps s in a box with ‖s‖ ≤ `radius`. The box contains 0.
pub struct Subproblem<'a> {
    /// The lower bounds of the step.
    pub low: &'a [f64],
    /// The upper bounds of the step.
    pub high: &'a [f64],
    /// The largest norm of the step.
    pub radius: f64,
    /// An estimate of the Hessian of the Lagrangian.
    pub hessian: &'a Metric,
    /// The norm is that of [`Metric::to_unit_power`] of the Hessian with this exponent.
    pub norm_exponent: f64,
    /// For each constraint, whether it is an equality, and the limit of its multiplier.
    pub constraint_kinds: &'a [(bool, f64)],
    /// The most QPs to solve.
    pub max_iterations: usize,
    /// It stops when an iteration predicts less than this fraction of the reduction so far.
    pub tolerance: f64,
}

/// The result of [`Subproblem::solve`].
#[derive(Clone, Debug)]
pub struct Solution {
    /// The minimizer.
    pub step: Vec<f64>,
    /// One for each constraint.
    pub multipliers: Vec<f64>,
    /// Whether the step meets every constraint.
    pub is_feasible: bool,
}

impl Subproblem<'_> {
    /// A local minimizer, from `start`. Where the constraints cannot be met it minimizes their
    /// penalty.
    pub fn solve(&self, start: &[f64], evaluate: impl Fn(&[f64]) -> Linearization) -> Solution {
        let (dim, count) = (start.len(), self.constraint_kinds.len());
        let norm = self.hessian.to_unit_power(self.norm_exponent);
        let mut step = self.project(start.to_vec(), &norm);
        let mut point = evaluate(&step);
        let mut inverse = InverseHessian::new(self.hessian, self.norm_exponent);
        // The constraints, the lower bounds, the upper bounds and the trust region.
        let mut multipliers = vec![0.0; count + 2 * dim + 1];
        let mut weights = vec![0.0; count];
        let mut total_reduction = 0.0;
        for _ in 0..self.max_iterations {
            if let Some(hessian) = &point.hessian {
                inverse = InverseHessian::new(hessian, self.norm_exponent);
            }
            let outward =
                Vec::from_iter(norm.multiply(&step).iter().map(|x| x / self.radius.powi(2)));
            let mut constraints = self.linearize(&step, &point);
            let gradient = &point.gradients[..dim];
            let lagrangian = add_normals(gradient, &constraints, &multipliers);
            let floor = MIN_DAMPING * dot(gradient, gradient).sqrt() / self.radius;
            let damping = inverse.solve_secular_equation(&step, &lagrangian, self.radius);
            inverse.set_damping(
                damping.max(floor).max(multipliers[count + 2 * dim] / self.radius.powi(2)),
            );
            constraints.push(LinearConstraint {
                value: 0.5 * (dot(&outward, &step) - 1.0).min(0.0),
                normal: Normal::Dense(&outward),
                is_equality: false,
                max_multiplier: f64::INFINITY,
            });
            let Some((direction, estimates)) =
                solve_qp(gradient, |v| inverse.multiply(v), &constraints)
            else {
                break;
            };
            multipliers = estimates;
            // Powell's (1978) weights.
            for (weight, multiplier) in weights.iter_mut().zip(&multipliers) {
                *weight = (1.1 * multiplier.abs()).max(0.5 * (*weight + multiplier.abs()));
            }
            let compute_merit = |values: &[f64]| {
                let penalties = self.compute_violations(values).zip(&weights).map(|(v, w)| v * w);
                values[0] + penalties.sum::<f64>()
            };
            let rows = point.values.iter().zip(point.gradients.chunks(dim));
            let linear = Vec::from_iter(rows.map(|(value, row)| value + dot(row, &direction)));
            let merit = compute_merit(&point.values);
            let predicted = merit - compute_merit(&linear);
            if predicted.is_nan() || predicted <= self.tolerance * total_reduction {
                break;
            }
            let mut length = (2.0 * self.radius / norm.compute_norm(&direction)).min(1.0);
            let accepted = (0..MAX_BACKTRACKS).find_map(|_| {
                let mut next = step.clone();
                axpy(&mut next, length, &direction);
                let next = self.project(next, &norm);
                let next_point = evaluate(&next);
                let reduction = merit - compute_merit(&next_point.values);
                if reduction > 0.0 {
                    return Some((next, next_point, reduction));
                }
                // The minimum of the interpolating parabola.
                length *= (0.5 * length * predicted / (length * predicted - reduction)).max(0.1);
                None
            });
            let Some((next, next_point, reduction)) = accepted else { break };
            let moved = Vec::from_iter(next.iter().zip(&step).map(|(new, old)| new - old));
            let mut change = vec![0.0; dim];
            let rows = next_point.gradients.chunks(dim).zip(point.gradients.chunks(dim));
            for ((new, old), &factor) in rows.zip([1.0].iter().chain(&multipliers)) {
                if factor != 0.0 {
                    axpy(&mut change, factor, new);
                    axpy(&mut change, -factor, old);
                }
            }
            // By the QP's stationarity, this is its Hessian times the step.
            let mut product = add_normals(gradient, &constraints, &multipliers);
            product.iter_mut().for_each(|x| *x *= -length);
            inverse.update(moved, change, &product);
            (step, point, total_reduction) = (next, next_point, total_reduction + reduction);
        }
        multipliers.truncate(count);

        let get_violation =
            |point: &Linearization| self.compute_violations(&point.values).fold(0.0, f64::max);
        for _ in 0..RESTORATION_STEPS {
            if get_violation(&point) <= FEASIBILITY_TOLERANCE {
                break;
            }
            let mut constraints = self.linearize(&step, &point);
            constraints.iter_mut().for_each(|row| row.max_multiplier *= 1e3);
            let identity = |v: &[f64]| v.iter().map(|x| x * self.radius.powi(2)).collect();
            let Some((mut next, _)) = solve_qp(&vec![0.0; dim], identity, &constraints) else {
                break;
            };
            axpy(&mut next, 1.0, &step);
            self.clamp(&mut next);
            let next_point = evaluate(&next);
            let is_better = get_violation(&next_point) < 0.5 * get_violation(&point);
            if !is_better || norm.compute_norm(&next) > 1.2 * self.radius {
                break;
            }
            (step, point) = (next, next_point);
        }
        let is_feasible = get_violation(&point) <= FEASIBILITY_TOLERANCE.sqrt();
        Solution { step, multipliers, is_feasible }
    }

    fn compute_violations(&self, values: &[f64]) -> impl Iterator<Item = f64> {
        let rows = values[1..].iter().zip(self.constraint_kinds);
        rows.map(|(&value, &(is_equality, _))| compute_violation(value, is_equality))
    }

    fn clamp(&self, step: &mut [f64]) {
        for ((x, low), high) in step.iter_mut().zip(self.low).zip(self.high) {
            *x = x.max(*low).min(*high);
        }
    }

    fn project(&self, mut step: Vec<f64>, norm: &Metric) -> Vec<f64> {
        let factor = (self.radius / norm.compute_norm(&step)).min(1.0);
        step.iter_mut().for_each(|x| *x *= factor);
        self.clamp(&mut step);
        step
    }

    /// The constraints, the lower bounds and the upper bounds, as functions of a move from `step`.
    fn linearize<'a>(&self, step: &[f64], point: &'a Linearization) -> Vec<LinearConstraint<'a>> {
        let rows = point.values.iter().zip(point.gradients.chunks(step.len())).skip(1);
        let general = rows.zip(self.constraint_kinds).map(|((&value, row), kind)| {
            let &(is_equality, max_multiplier) = kind;
            LinearConstraint { value, normal: Normal::Dense(row), is_equality, max_multiplier }
        });
        let bounds = [(self.low, -1.0), (self.high, 1.0)].into_iter().flat_map(|(limits, sign)| {
            let slope = sign / self.radius;
            (0..step.len()).map(move |i| LinearConstraint {
                value: slope * (step[i] - limits[i]),
                normal: Normal::Coordinate(i, slope),
                is_equality: false,
                max_multiplier: f64::INFINITY,
            })
        });
        general.chain(bounds).collect()
    }
}

/// How far `value` is from meeting `value` ≤ 0, or `value` = 0.
pub fn compute_violation(value: f64, is_equality: bool) -> f64 {
    if is_equality { value.abs() } else { value.max(0.0) }
}

/// The gradient of the Lagrangian.
fn add_normals(
    gradient: &[f64],
    constraints: &[LinearConstraint],
    multipliers: &[f64],
) -> Vec<f64> {
    let mut sum = gradient.to_vec();
    for (constraint, &multiplier) in constraints.iter().zip(multipliers).filter(|(_, m)| **m != 0.0)
    {
        constraint.normal.add_to(&mut sum, multiplier);
    }
    sum
}

/// (B + λM)⁻¹ under L-BFGS updates, where M is the matrix of the trust region's norm.
struct InverseHessian {
    hessian: Metric,
    norm: Metric,
    /// An eigenvalue b of B belongs to the eigenvalue (b / `mean_eigenvalue`)^`exponent` of M.
    mean_eigenvalue: f64,
    exponent: f64,
    /// s, y and M s for each update of B.
    updates: Vec<[Vec<f64>; 3]>,
    damping: f64,
    /// The initial matrix and the pairs at the present damping.
    initial: Metric,
    damped_pairs: Vec<(SecantPair, f64)>,
}

impl InverseHessian {
    fn new(hessian: &Metric, exponent: f64) -> Self {
        Self {
            hessian: hessian.clone(),
            norm: hessian.to_unit_power(exponent),
            mean_eigenvalue: hessian.compute_mean_eigenvalue(),
            exponent,
            updates: Vec::new(),
            damping: 0.0,
            initial: hessian.clone(),
            damped_pairs: Vec::new(),
        }
    }

    fn to_norm_eigenvalue(&self, eigenvalue: f64) -> f64 {
        (eigenvalue / self.mean_eigenvalue).powf(self.exponent)
    }

    /// The least λ at which the damped Newton step from `step` ends within `radius`, by the Newton
    /// iteration of Moré and Sorensen (1983).
    fn solve_secular_equation(&self, step: &[f64], gradient: &[f64], radius: f64) -> f64 {
        let mut at_origin = self.hessian.multiply(step);
        axpy(&mut at_origin, -1.0, gradient);
        let mut parts = self.hessian.split_spectrum(&at_origin);
        for (value, square) in &mut parts {
            let weight = self.to_norm_eigenvalue(*value);
            (*value, *square) = (*value / weight, *square / weight);
        }
        let mut damping = 0.0;
        for _ in 0..20 {
            let sum = |power: i32| -> f64 {
                parts.iter().map(|(value, square)| square / (value + damping).powi(power)).sum()
            };
            let (excess, increment) = (sum(2).sqrt() / radius - 1.0, sum(2) / sum(3));
            if excess < 1e-3 || !increment.is_finite() {
                break;
            }
            damping += increment * excess;
        }
        damping
    }

    fn set_damping(&mut self, damping: f64) {
        self.damping = damping;
        self.initial = (self.hessian)
            .map_eigenvalues(|value| 1.0 / (value + damping * self.to_norm_eigenvalue(value)));
        self.damped_pairs.clear();
        for [s, y, stretched] in &self.updates {
            let mut y = y.clone();
            axpy(&mut y, damping, stretched);
            let curvature = dot(s, &y);
            if curvature > 1e-8 * (dot(s, s) * dot(&y, &y)).sqrt() {
                self.damped_pairs.push(((s.clone(), y), curvature));
            }
        }
    }

    /// `product` is the present damped Hessian times `s`.
    fn update(&mut self, s: Vec<f64>, mut y: Vec<f64>, product: &[f64]) {
        let stretched = self.norm.multiply(&s);
        axpy(&mut y, self.damping, &stretched);
        if let Some(mut y) = damp_secant(&s, &y, product) {
            axpy(&mut y, -self.damping, &stretched);
            self.updates.push([s, y, stretched]);
        }
    }

    /// The two-loop recursion.
    fn multiply(&self, vector: &[f64]) -> Vec<f64> {
        let mut vector = vector.to_vec();
        let mut weights = Vec::with_capacity(self.damped_pairs.len());
        for ((s, y), curvature) in self.damped_pairs.iter().rev() {
            weights.push(dot(s, &vector) / curvature);
            axpy(&mut vector, -weights[weights.len() - 1], y);
        }
        let mut vector = self.initial.multiply(&vector);
        for (((s, y), curvature), weight) in self.damped_pairs.iter().zip(weights.iter().rev()) {
            let correction = weight - dot(y, &vector) / curvature;
            axpy(&mut vector, correction, s);
        }
        vector
    }
}
