//! An approximate projection onto many linear constraints, as a quadratic program.
//!
//! The active-set method updates one factorization, where each Newton step of `projection` makes a
//! new one. It is less precise, so its result is the starting point of those steps.

use fobo_gp::{LinearConstraint, Normal, solve_qp};

use super::Space;
use crate::vector::norm;

/// The distance in the unit cube that the result keeps from each inequality. It exceeds the
/// solver's tolerance, so that no inequality is left for the Newton steps.
const MARGIN: f64 = 1e-9;
/// A result that is farther from a row, relative to the length of the step, shows that no point is
/// feasible.
const MAX_VIOLATION: f64 = 1e-6;

impl Space {
    /// A point within `bounds` that is close to the projection of `start`, unless none is feasible.
    pub(super) fn project_approximately(
        &self,
        start: &[f64],
        bounds: &[(f64, f64)],
    ) -> Option<Vec<f64>> {
        let origin =
            Vec::from_iter(start.iter().zip(bounds).map(|(x, &(low, high))| x.max(low).min(high)));
        let compute_length = |axis: usize| {
            if self.is_movable(axis, bounds) {
                self.0.scales[axis].jacobian(origin[axis])
            } else {
                0.0
            }
        };
        let lengths: Vec<f64> = (0..self.dim()).map(compute_length).collect();

        // Each side of each row: its value, its unit normal, and whether it is an equality.
        let mut sides = Vec::new();
        for row in &self.0.constraints.rows {
            let mut gradient = vec![0.0; self.dim()];
            row.terms.iter().for_each(|&(axis, weight)| gradient[axis] = weight * lengths[axis]);
            let (scale, sum, is_equality) =
                (norm(&gradient), row.sum(&origin), row.low == row.high);
            let margin = MARGIN.min((row.high - row.low) / scale / 4.0);
            for (sign, bound) in
                [(1.0, row.high), (-1.0, row.low)].into_iter().take(2 - usize::from(is_equality))
            {
                if bound.is_finite() && scale > 0.0 {
                    let normal = Vec::from_iter(gradient.iter().map(|g| sign * g / scale));
                    sides.push((sign * (sum - bound) / scale + margin, normal, is_equality));
                }
            }
        }
        let build_constraint = |value, normal, is_equality| LinearConstraint {
            value,
            normal,
            is_equality,
            max_multiplier: f64::INFINITY,
        };
        let mut constraints = Vec::from_iter(sides.iter().map(|(value, normal, is_equality)| {
            build_constraint(*value, Normal::Dense(normal), *is_equality)
        }));
        for axis in (0..self.dim()).filter(|&axis| lengths[axis] > 0.0) {
            for (sign, bound) in [(1.0, bounds[axis].1), (-1.0, bounds[axis].0)] {
                let value = sign * (origin[axis] - bound) / lengths[axis];
                constraints.extend(
                    value
                        .is_finite()
                        .then(|| build_constraint(value, Normal::Coordinate(axis, sign), false)),
                );
            }
        }
        let Some((step, _)) = solve_qp(&vec![0.0; self.dim()], <[f64]>::to_vec, &constraints)
        else {
            // The solver has cycled, which says nothing about feasibility.
            return Some(origin);
        };
        let tolerance = MAX_VIOLATION * norm(&step).max(1.0);
        let is_feasible = constraints.iter().all(|constraint| {
            let residual = constraint.value
                + match constraint.normal {
                    Normal::Dense(normal) => fobo_gp::dot(normal, &step),
                    Normal::Coordinate(axis, sign) => sign * step[axis],
                };
            residual <= tolerance && (!constraint.is_equality || -residual <= tolerance)
        });
        is_feasible.then(|| {
            (0..self.dim()).map(|axis| origin[axis] + step[axis] * lengths[axis]).collect()
        })
    }
}
