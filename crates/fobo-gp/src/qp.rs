//! Strictly convex quadratic programs with elastic constraints, by the dual active-set method of
//! Goldfarb and Idnani (1983).
//!
//! It minimizes gᵀp + ½ pᵀBp and needs only products with H = B⁻¹. A limit on a multiplier turns
//! its constraint into an ℓ₁ penalty of that weight, so inconsistent constraints have a solution.

use crate::simd::{axpy, dot, vectorized};

/// A constraint is met within this violation. Callers scale their constraints to order 1.
const FEASIBILITY_TOLERANCE: f64 = 1e-11;
/// A normal with a smaller squared sine to the span of the active ones depends on them.
const DEPENDENCE_TOLERANCE: f64 = 1e-13;
/// The most violated constraints of one scan, among which the next pivots are chosen.
const PRICING_COUNT: usize = 12;

/// The gradient of a linear constraint.
#[derive(Clone, Copy, Debug)]
pub enum Normal<'a> {
    /// Every entry.
    Dense(&'a [f64]),
    /// The index and the value of the only entry that is not 0.
    Coordinate(usize, f64),
}

impl Normal<'_> {
    #[inline(always)]
    fn dot(self, vector: &[f64]) -> f64 {
        match self {
            Normal::Dense(entries) => dot(entries, vector),
            Normal::Coordinate(index, entry) => entry * vector[index],
        }
    }

    pub(crate) fn add_to(self, vector: &mut [f64], factor: f64) {
        match self {
            Normal::Dense(entries) => axpy(vector, factor, entries),
            Normal::Coordinate(index, entry) => vector[index] += factor * entry,
        }
    }
}

/// `value` + `normal` · p ≤ 0, or = 0.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct LinearConstraint<'a> {
    pub value: f64,
    pub normal: Normal<'a>,
    pub is_equality: bool,
    /// The weight of its ℓ₁ penalty. Infinity makes it a hard constraint.
    pub max_multiplier: f64,
}

impl LinearConstraint<'_> {
    /// The limit that its multiplier meets by moving in the direction of `sign`.
    fn get_multiplier_limit(&self, sign: f64) -> f64 {
        if sign > 0.0 || self.is_equality { self.max_multiplier.copysign(sign) } else { 0.0 }
    }
}

/// The minimizer and the multiplier of each constraint, or `None` if the iteration cycles.
pub fn solve_qp(
    gradient: &[f64],
    multiply_inverse_hessian: impl Fn(&[f64]) -> Vec<f64>,
    constraints: &[LinearConstraint],
) -> Option<(Vec<f64>, Vec<f64>)> {
    let mut solver = ActiveSet {
        constraints,
        step: multiply_inverse_hessian(gradient).iter().map(|x| -x).collect(),
        multipliers: vec![0.0; constraints.len()],
        is_excluded: vec![false; constraints.len()],
        active: Vec::new(),
        factor: Vec::new(),
    };
    let mut candidates: Vec<(f64, usize)> = Vec::new();
    vectorized!({
        for _ in 0..10 * (constraints.len() + gradient.len()) {
            candidates.iter_mut().for_each(|(violation, j)| *violation = solver.get_violation(*j));
            candidates.retain(|(violation, _)| *violation > FEASIBILITY_TOLERANCE);
            if candidates.is_empty() {
                for j in 0..constraints.len() {
                    let violation = solver.get_violation(j);
                    candidates
                        .extend((violation > FEASIBILITY_TOLERANCE).then_some((violation, j)));
                }
            }
            candidates.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            candidates.truncate(PRICING_COUNT);
            let Some(&(_, index)) = candidates.first() else {
                return Some((solver.step, solver.multipliers));
            };
            let mut normal = vec![0.0; gradient.len()];
            constraints[index].normal.add_to(&mut normal, 1.0);
            solver.add_constraint(index, multiply_inverse_hessian(&normal));
        }
        None
    })
}

struct ActiveSet<'a> {
    constraints: &'a [LinearConstraint<'a>],
    step: Vec<f64>,
    multipliers: Vec<f64>,
    /// The constraints that are active, or that rounding keeps from being met.
    is_excluded: Vec<bool>,
    /// The index of each active constraint, and H times its normal.
    active: Vec<(usize, Vec<f64>)>,
    /// The rows of the Cholesky factor of AᵀHA, where A holds the active normals.
    factor: Vec<Vec<f64>>,
}

impl ActiveSet<'_> {
    #[inline(always)]
    fn get_residual(&self, index: usize) -> f64 {
        self.constraints[index].value + self.constraints[index].normal.dot(&self.step)
    }

    /// The residual's size if the multiplier can still move to reduce it, and otherwise 0.
    #[inline(always)]
    fn get_violation(&self, index: usize) -> f64 {
        if self.is_excluded[index] {
            return 0.0;
        }
        let residual = self.get_residual(index);
        let limit = self.constraints[index].get_multiplier_limit(residual);
        if self.multipliers[index] == limit { 0.0 } else { residual.abs() }
    }

    /// Moves the multiplier of constraint `index` until it holds or the multiplier is at its limit.
    #[inline(always)]
    fn add_constraint(&mut self, index: usize, direction: Vec<f64>) {
        let constraint = self.constraints[index];
        let (sign, diagonal) =
            (self.get_residual(index).signum(), constraint.normal.dot(&direction));
        loop {
            let mut row = Vec::with_capacity(self.active.len() + 1);
            for ((other, _), lower) in self.active.iter().zip(&self.factor) {
                let entry = self.constraints[*other].normal.dot(&direction) - dot(&row, lower);
                row.push(entry / lower[row.len()]);
            }
            let mut rates = row.clone();
            for (i, lower) in self.factor.iter().enumerate().rev() {
                rates[i] /= lower[i];
                let rate = rates[i];
                axpy(&mut rates[..i], -rate, lower);
            }
            let curvature = diagonal - dot(&row, &row);
            let is_independent = curvature > DEPENDENCE_TOLERANCE * diagonal;
            let to_feasible = match is_independent {
                true => (sign * self.get_residual(index)).max(0.0) / curvature,
                false => f64::INFINITY,
            };
            let own_limit = constraint.get_multiplier_limit(sign);
            let to_limit = (own_limit - self.multipliers[index]).abs();
            let (mut length, mut blocking) = (to_feasible.min(to_limit), None);
            for (slot, ((other, _), rate)) in self.active.iter().zip(&rates).enumerate() {
                let limit = self.constraints[*other].get_multiplier_limit(-sign * rate);
                let distance = ((limit - self.multipliers[*other]) / rate).abs();
                if distance < length {
                    (length, blocking) = (distance, Some((slot, limit)));
                }
            }
            if !length.is_finite() {
                self.is_excluded[index] = true;
                return;
            }
            self.multipliers[index] += sign * length;
            axpy(&mut self.step, -sign * length, &direction);
            for ((other, other_direction), rate) in self.active.iter().zip(&rates) {
                self.multipliers[*other] -= sign * length * rate;
                axpy(&mut self.step, sign * length * rate, other_direction);
            }
            if let Some((slot, limit)) = blocking {
                self.remove_constraint(slot, limit);
            } else if to_limit <= to_feasible {
                self.multipliers[index] = own_limit;
                return;
            } else {
                row.push(curvature.sqrt());
                self.factor.push(row);
                self.active.push((index, direction));
                self.is_excluded[index] = true;
                return;
            }
        }
    }

    /// Deletes a row of the factor, and restores its triangular form by Givens rotations.
    fn remove_constraint(&mut self, slot: usize, multiplier: f64) {
        let (index, _) = self.active.remove(slot);
        (self.multipliers[index], self.is_excluded[index]) = (multiplier, false);
        self.factor.remove(slot);
        for i in slot..self.factor.len() {
            let (a, b) = (self.factor[i][i], self.factor[i][i + 1]);
            let (cosine, sine) = (a / a.hypot(b), b / a.hypot(b));
            for row in &mut self.factor[i..] {
                (row[i], row[i + 1]) =
                    (cosine * row[i] + sine * row[i + 1], cosine * row[i + 1] - sine * row[i]);
            }
            self.factor[i].pop();
        }
    }
}
