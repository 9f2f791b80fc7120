//! Projects a point onto the linear constraints, and then onto the grids.
//!
//! The work is done in the user's units, where the constraints are linear even on log scales. Each
//! row gets a bounded slack variable, which leaves equalities and a box. Their dual is concave,
//! unconstrained and piecewise quadratic, so Newton's method with exact line searches converges quickly.
//! Rows enter a working set only once they are violated, which keeps the Newton system small.

use faer::linalg::matmul::matmul;
use faer::linalg::solvers::Solve;
use faer::{Accum, Col, Mat, Par, Side};

use super::constraints::{Row, TOLERANCE};
use super::{Params, Scale, Space};
use crate::error::{Error, Result};

const MAX_NEWTON_STEPS: usize = 30;
/// With more rows, an active-set method provides the starting point.
const MAX_NEWTON_ROWS: usize = 200;
/// The most inequalities that enter the working set at once.
const ROWS_PER_ROUND: usize = 32;
/// Longer columns enter the Newton system through a dense matrix product.
const MAX_SPARSE_COLUMN: usize = 16;
/// The residual at which a row is solved, relative to the sum of its absolute terms.
const PRECISION: f64 = 1e-14;
/// The relative margin with which inequalities are satisfied, so that rounding cannot violate them.
const MARGIN: f64 = 1e-12;
/// Keeps the steps bounded when rows depend on each other, or leave no room for the margin.
const RIDGE: f64 = 1e-12;
/// The inverse weight of a slack relative to its row's parameters: large, so that moving it is cheap.
const SLACK_INVERSE_WEIGHT: f64 = 1e3;

struct Variable {
    /// Its value before it is clamped to `bounds`.
    unclamped: f64,
    bounds: (f64, f64),
    /// The square of the distance that counts as one unit.
    inverse_weight: f64,
    /// Its rows, with its coefficients in them.
    column: Vec<(usize, f64)>,
}

impl Variable {
    fn compute_value_after(&self, length: f64, dual_direction: f64) -> f64 {
        (self.unclamped - length * (dual_direction * self.inverse_weight))
            .clamp(self.bounds.0, self.bounds.1)
    }

    fn value(&self) -> f64 {
        self.unclamped.clamp(self.bounds.0, self.bounds.1)
    }
}

impl Space {
    /// The point nearest to `point` that satisfies the linear constraints, with the same choices.
    /// A point that satisfies them, a partial point and a row of a table are returned unchanged.
    /// Predicates are not checked.
    pub fn project_point(&self, point: &Params) -> Result<Params> {
        let point = self.named_partial_point(point.named())?;
        if point.is_partial() || self.has_candidates() || self.satisfies_rows(&point) {
            return Ok(point);
        }
        let level = point.get_fidelity_level().unwrap_or_default();
        self.repair(&point).map(|point| point.with_fidelity_level(level)).ok_or_else(|| {
            Error::Invalid(format!("cannot project {point:?} onto the linear constraints"))
        })
    }

    /// A point close to `start` that satisfies the linear constraints, with the same choices.
    pub(super) fn repair(&self, start: &Params) -> Option<Params> {
        let bounds = self.get_bounds_at(start);
        let relaxed = self.project(start, &bounds)?;
        let point = self.round_greedily(relaxed.clone(), bounds.clone());
        point.or_else(|| self.search_lattice(&relaxed, bounds))
    }

    /// Fixes one parameter after another to its grid, and projects the others again.
    fn round_greedily(&self, mut x: Vec<f64>, mut bounds: Vec<(f64, f64)>) -> Option<Params> {
        for (axis, scale) in self.0.scales.iter().enumerate() {
            let Some(step) = scale.step.filter(|_| self.is_movable(axis, &bounds)) else {
                continue;
            };
            if let Some(point) = self.round_if_feasible(&x) {
                return Some(point);
            }
            let near = scale.nearest(x[axis]);
            let far = scale.nearest(near + step.copysign(x[axis] - near));
            x = [near, far].into_iter().find_map(|level| {
                bounds[axis] = (level, level);
                self.project(&x, &bounds)
            })?;
        }
        self.round_if_feasible(&x)
    }

    pub(super) fn round_if_feasible(&self, x: &[f64]) -> Option<Params> {
        let values = self.0.scales.iter().zip(x).map(|(scale, &x)| scale.nearest(x));
        Some(self.mask_inactive(values.collect())).filter(|point| self.satisfies_rows(point))
    }

    /// The bounds of each parameter under the choices of `point`. An inactive one is fixed at 0.
    pub(super) fn get_bounds_at(&self, point: &[f64]) -> Vec<(f64, f64)> {
        self.mask_ranges(self.0.scales.iter().map(|scale| (scale.low, scale.high)), point)
    }

    /// Like [`get_bounds_at`](Self::get_bounds_at), within the starting box.
    pub(super) fn get_sampling_bounds_at(&self, point: &[f64]) -> Vec<(f64, f64)> {
        self.mask_ranges(self.0.scales.iter().map(|scale| scale.sampling_range), point)
    }

    fn mask_ranges(
        &self,
        ranges: impl Iterator<Item = (f64, f64)>,
        point: &[f64],
    ) -> Vec<(f64, f64)> {
        let mask = |(range, x): (_, &f64)| if x.is_nan() { (0.0, 0.0) } else { range };
        let mut ranges = Vec::from_iter(ranges.zip(point).map(mask));
        // An integer parent keeps its value, as a choice does, so that the active parameters stay.
        for parent in self.list_parents().filter(|&i| self.is_in_row(i) && !point[i].is_nan()) {
            ranges[parent] = (point[parent], point[parent]);
        }
        ranges
    }

    /// Whether a parameter is in a linear constraint, and has room to move.
    pub(super) fn is_movable(&self, axis: usize, bounds: &[(f64, f64)]) -> bool {
        self.is_in_row(axis) && bounds[axis].0 < bounds[axis].1
    }

    /// The closest point within `bounds` that meets the rows, with no regard for grids. Distances
    /// are those of the unit cube near `start`, unless log scales skew them beyond solving.
    pub(super) fn project(&self, start: &[f64], bounds: &[(f64, f64)]) -> Option<Vec<f64>> {
        let has_many_rows = self.0.constraints.rows.len() > MAX_NEWTON_ROWS;
        let start = if has_many_rows { &self.project_approximately(start, bounds)? } else { start };
        let x = self.project_by(Scale::jacobian, start, bounds)?;
        if self.satisfies_rows(&x) {
            return Some(x);
        }
        self.project_by(|scale, _| scale.get_sampling_width(), &x, bounds)
    }

    /// The values of the parameters. A row's tolerance is relative to its terms, so a row whose
    /// terms converge to 0 holds only once they are exactly 0.
    fn extract_values(&self, variables: &[Variable]) -> Vec<f64> {
        let mut x: Vec<f64> = variables[..self.dim()].iter().map(Variable::value).collect();
        for row in &self.0.constraints.rows {
            let is_near_zero = |&(axis, _): &(usize, f64)| {
                let Variable { bounds: (low, high), inverse_weight, .. } = variables[axis];
                x[axis].abs() <= MARGIN * inverse_weight.sqrt() && (low..=high).contains(&0.0)
            };
            if row.terms.iter().all(is_near_zero) && !row.is_satisfied(&x) {
                row.terms.iter().for_each(|&(axis, _)| x[axis] = 0.0);
            }
        }
        x
    }

    /// Gives `None` if no point is feasible, and its last iterate if it runs out of steps.
    fn project_by(
        &self,
        unit_length: fn(&Scale, f64) -> f64,
        start: &[f64],
        bounds: &[(f64, f64)],
    ) -> Option<Vec<f64>> {
        let rows = &self.0.constraints.rows;
        let build_variable = |axis: usize| {
            let (low, high) = bounds[axis];
            let unclamped = start[axis].max(low).min(high);
            let length =
                if low < high { unit_length(&self.0.scales[axis], unclamped) } else { 0.0 };
            Variable {
                unclamped,
                bounds: (low, high),
                inverse_weight: length * length,
                column: Vec::new(),
            }
        };
        let mut variables: Vec<_> = (0..self.dim()).map(build_variable).collect();
        let mut omitted_rows: Vec<&Row> = rows.iter().collect();
        loop {
            let new_rows = take_working_rows(&mut omitted_rows, &variables[..self.dim()]);
            if new_rows.is_empty() {
                return Some(self.extract_values(&variables));
            }
            for row in new_rows {
                let row_index = variables.len() - self.dim();
                variables.push(build_slack(row, row_index, &variables)?);
                row.terms
                    .iter()
                    .for_each(|&(axis, weight)| variables[axis].column.push((row_index, weight)));
            }
            let row_count = variables.len() - self.dim();
            solve(&mut variables, row_count)?;
        }
    }
}

/// Removes the rows that should enter the working set from `rows`: the equalities, and the
/// inequalities that are farthest from being satisfied with their margin.
fn take_working_rows<'a>(rows: &mut Vec<&'a Row>, variables: &[Variable]) -> Vec<&'a Row> {
    if rows.len() <= ROWS_PER_ROUND {
        return std::mem::take(rows);
    }
    let x: Vec<f64> = variables.iter().map(Variable::value).collect();
    let compute_distance = |row: &Row| {
        let (mut sum, mut size, mut squared_norm) = (0.0, 0.0, f64::MIN_POSITIVE);
        for &(axis, weight) in &row.terms {
            sum += weight * x[axis];
            size += (weight * x[axis]).abs();
            squared_norm += weight * weight * variables[axis].inverse_weight;
        }
        let violation = (row.low - sum).max(sum - row.high) + MARGIN * size;
        if row.low == row.high { f64::INFINITY } else { violation / squared_norm.sqrt() }
    };
    let mut ranked: Vec<_> = rows.iter().map(|&row| (compute_distance(row), row)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let equality_count = ranked.partition_point(|&(distance, _)| distance == f64::INFINITY);
    let violated_count = ranked.partition_point(|&(distance, _)| distance > 0.0);
    *rows = ranked.into_iter().map(|(_, row)| row).collect();
    rows.drain(..violated_count.min(equality_count + ROWS_PER_ROUND)).collect()
}

/// The variable that stands for a row's sum, unless the box cannot reach the row's bounds.
fn build_slack(row: &Row, row_index: usize, variables: &[Variable]) -> Option<Variable> {
    let (mut sum, mut size, mut inverse_weight, mut min_sum, mut max_sum) =
        (0.0, 0.0, 0.0, 0.0, 0.0);
    for &(axis, weight) in &row.terms {
        let variable = &variables[axis];
        let ends = (weight * variable.bounds.0, weight * variable.bounds.1);
        sum += weight * variable.value();
        size += (weight * variable.value()).abs();
        inverse_weight += weight * weight * variable.inverse_weight;
        min_sum += ends.0.min(ends.1);
        max_sum += ends.0.max(ends.1);
    }
    let size = size + sum.clamp(row.low, row.high).abs();
    let is_attainable =
        min_sum <= row.high + TOLERANCE * size && max_sum >= row.low - TOLERANCE * size;
    let margin = (MARGIN * size).min((row.high - row.low) / 4.0);
    let clamp_to_attainable = |bound: f64| bound.max(min_sum).min(max_sum);
    let bounds = (clamp_to_attainable(row.low + margin), clamp_to_attainable(row.high - margin));
    // A row whose parameters are all held still needs a positive entry in the Newton system.
    let inverse_weight =
        if inverse_weight > 0.0 { SLACK_INVERSE_WEIGHT * inverse_weight } else { 1.0 };
    (is_attainable && (size + inverse_weight).is_finite()).then_some(Variable {
        unclamped: sum,
        bounds,
        inverse_weight,
        column: vec![(row_index, -1.0)],
    })
}

/// Moves the variables until every row sums to 0. The slacks are the last `rows` of them.
fn solve(variables: &mut [Variable], rows: usize) -> Option<()> {
    let slacks = &variables[variables.len() - rows..];
    let ridge: Vec<f64> =
        slacks.iter().map(|slack| RIDGE * slack.inverse_weight / SLACK_INVERSE_WEIGHT).collect();
    for _ in 0..MAX_NEWTON_STEPS {
        let (mut residual, mut size) = (Col::<f64>::zeros(rows), vec![0.0; rows]);
        for variable in &*variables {
            for &(row, weight) in &variable.column {
                residual[row] += weight * variable.value();
                size[row] += (weight * variable.value()).abs();
            }
        }
        if (0..rows).all(|row| residual[row].abs() <= PRECISION * size[row]) {
            break;
        }
        let direction =
            compute_curvature(variables, &ridge).llt(Side::Lower).ok()?.solve(&residual);
        let dual_direction =
            |v: &Variable| v.column.iter().map(|&(row, w)| w * direction[row]).sum();
        let dual_directions: Vec<f64> = variables.iter().map(dual_direction).collect();
        let over_rows = |term: &dyn Fn(usize) -> f64| (0..rows).map(term).sum::<f64>();
        let dual = LineSearch {
            variables,
            dual_directions: &dual_directions,
            slope: over_rows(&|row| direction[row] * residual[row]),
            damping: over_rows(&|row| direction[row].powi(2) * ridge[row]),
        };
        // An unbounded dual proves that no point is feasible.
        let tolerance = over_rows(&|row| direction[row].abs() * TOLERANCE * size[row]);
        let length =
            (dual.compute_undamped_slope(f64::MAX) <= tolerance).then(|| dual.find_maximum())?;
        for (variable, dual_direction) in variables.iter_mut().zip(dual_directions) {
            variable.unclamped -= length * dual_direction * variable.inverse_weight;
        }
    }
    Some(())
}

/// The negated Hessian of the dual, to which the variables within their bounds contribute.
fn compute_curvature(variables: &[Variable], ridge: &[f64]) -> Mat<f64> {
    let is_interior = |v: &&Variable| v.unclamped == v.value() && v.bounds.0 < v.bounds.1;
    let (dense, sparse): (Vec<_>, Vec<_>) =
        variables.iter().filter(is_interior).partition(|v| v.column.len() > MAX_SPARSE_COLUMN);
    let mut matrix = Mat::zeros(ridge.len(), ridge.len());
    if !dense.is_empty() {
        let mut factor = Mat::zeros(ridge.len(), dense.len());
        for (index, variable) in dense.iter().enumerate() {
            let length = variable.inverse_weight.sqrt();
            variable
                .column
                .iter()
                .for_each(|&(row, weight)| factor[(row, index)] = weight * length);
        }
        matmul(&mut matrix, Accum::Replace, &factor, factor.transpose(), 1.0, Par::Seq);
    }
    for variable in sparse {
        for &(i, a) in &variable.column {
            for &(j, b) in &variable.column {
                matrix[(i, j)] += a * b * variable.inverse_weight;
            }
        }
    }
    ridge.iter().enumerate().for_each(|(row, ridge)| matrix[(row, row)] += ridge);
    matrix
}

/// The dual along one direction, where its slope falls piecewise linearly.
struct LineSearch<'a> {
    variables: &'a [Variable],
    dual_directions: &'a [f64],
    /// At the start.
    slope: f64,
    /// The curvature that the ridge adds.
    damping: f64,
}

impl LineSearch<'_> {
    fn compute_undamped_slope(&self, length: f64) -> f64 {
        let drop = |(v, &dual_direction): (&Variable, &f64)| {
            dual_direction * (v.value() - v.compute_value_after(length, dual_direction))
        };
        self.slope - self.variables.iter().zip(self.dual_directions).map(drop).sum::<f64>()
    }

    /// The step length at which the slope reaches 0.
    fn find_maximum(&self) -> f64 {
        let slope = |length: f64| self.compute_undamped_slope(length) - length * self.damping;
        let breakpoints =
            self.variables.iter().zip(self.dual_directions).flat_map(|(v, dual_direction)| {
                [v.bounds.0, v.bounds.1]
                    .map(|bound| (v.unclamped - bound) / (dual_direction * v.inverse_weight))
            });
        // The damping alone cancels the slope at this length.
        let end = self.slope / self.damping;
        let mut breakpoints: Vec<f64> =
            breakpoints.filter(|&k| 0.0 < k && k < end).chain([0.0, end]).collect();
        breakpoints.sort_unstable_by(f64::total_cmp);
        let past = breakpoints
            .partition_point(|&breakpoint| slope(breakpoint) > 0.0)
            .clamp(1, breakpoints.len() - 1);
        let (near, far) = (breakpoints[past - 1], breakpoints[past]);
        let length = near + (far - near) * slope(near) / (slope(near) - slope(far));
        if length.is_finite() { length } else { 0.0 }
    }
}
