//! Depth-first search for grid points that satisfy the linear constraints.
//!
//! Interval propagation bounds each parameter, and an equality on grids restricts it to a residue
//! class, so 101a + 197b = c is solved without trying each value of a.

use std::ops::ControlFlow;

use super::constraints::{Row, TOLERANCE};
use super::rational::{compute_extended_gcd, find_common_divisor};
use super::{Params, Space};

/// The row updates after which the search for one point gives up.
const MAX_SEARCH_WORK: usize = 20_000;
/// The same for the enumeration of all points, which runs once for each space.
const MAX_ENUMERATION_WORK: usize = 200_000;
/// Projections of the continuous parameters after which the search for one point gives up.
const MAX_PROJECTIONS: usize = 8;
/// A feasible set with more points is not enumerated: a study is unlikely to exhaust it.
const MAX_ENUMERATED_POINTS: usize = 4096;

/// An equality on grids, as Σ coefficient · level = remainder in integers.
struct IntegerEquation {
    /// For each depth, the coefficient and the greatest common divisor of all later ones.
    terms: Vec<(i128, i128)>,
    /// The right-hand side minus the terms that are already assigned.
    remainder: i128,
}

struct LatticeSearch<'a> {
    space: &'a Space,
    /// The grid parameters to assign, in order.
    axes: Vec<usize>,
    /// The search tries the levels nearest to this point first.
    target: &'a [f64],
    /// The range of each parameter. An assigned one has equal bounds.
    bounds: Vec<(f64, f64)>,
    /// The range of each row's sum within `bounds`, widened by its tolerance.
    sum_ranges: Vec<(f64, f64)>,
    equations: Vec<IntegerEquation>,
    remaining_work: usize,
}

impl Space {
    /// A feasible point near `target` with the same active parameters, if the search finds one.
    pub(super) fn search_lattice(&self, target: &[f64], bounds: Vec<(f64, f64)>) -> Option<Params> {
        let (mut found, mut projection_count) = (None, 0);
        let mut search = LatticeSearch::new(self, target, bounds, MAX_SEARCH_WORK)?;
        let _ = search.visit(0, &mut |bounds| {
            found = self.project(target, bounds).and_then(|x| self.round_if_feasible(&x));
            projection_count += 1;
            let is_done = found.is_some() || projection_count == MAX_PROJECTIONS;
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// Every feasible assignment of the parameters in linear constraints, with the other parameters
    /// at their lower bounds. `None` if they are too many, or if one is continuous or conditional.
    pub(super) fn enumerate_lattice(&self) -> Option<&[Vec<f64>]> {
        let enumerate = || {
            let is_finite = |axis: usize| self.0.scales[axis].count_levels().is_some();
            if self.has_conditional_rows() || !self.list_row_axes().all(is_finite) {
                return None;
            }
            let origin: Vec<f64> =
                self.0.scales.iter().map(|scale| scale.sampling_range.0).collect();
            let mut points = Vec::new();
            let bounds = self.get_bounds_at(&origin);
            let mut search = LatticeSearch::new(self, &origin, bounds, MAX_ENUMERATION_WORK)?;
            let flow = search.visit(0, &mut |bounds| {
                let point: Vec<f64> = bounds.iter().map(|&(low, _)| low).collect();
                points.extend(self.satisfies_rows(&point).then_some(point));
                let is_full = points.len() > MAX_ENUMERATED_POINTS;
                if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            flow.is_continue().then_some(points)
        };
        self.0.constraints.cache.lattice_points.get_or_init(enumerate).as_deref()
    }
}

/// The range of `weight · x` for x within `bounds`.
fn scale_range(weight: f64, (low, high): (f64, f64)) -> (f64, f64) {
    if weight > 0.0 { (weight * low, weight * high) } else { (weight * high, weight * low) }
}

impl<'a> LatticeSearch<'a> {
    /// `None` if no grid parameter is in a linear constraint.
    fn new(
        space: &'a Space,
        target: &'a [f64],
        bounds: Vec<(f64, f64)>,
        max_work: usize,
    ) -> Option<Self> {
        let is_grid =
            |&axis: &usize| space.0.scales[axis].step.is_some() && space.is_movable(axis, &bounds);
        let axes: Vec<usize> = space.list_row_axes().filter(is_grid).collect();
        if axes.is_empty() {
            return None;
        }
        let compute_sum_range = |row: &Row| {
            let ranges = row.terms.iter().map(|&(axis, weight)| scale_range(weight, bounds[axis]));
            ranges.fold((0.0, 0.0), |(min_sum, max_sum), (low, high)| {
                let tolerance = TOLERANCE * low.abs().max(high.abs());
                (min_sum + low - tolerance, max_sum + high + tolerance)
            })
        };
        let rows = &space.0.constraints.rows;
        let sum_ranges = rows.iter().map(compute_sum_range).collect();
        let equations =
            rows.iter().filter_map(|row| build_equation(space, row, &axes, &bounds)).collect();
        Some(Self { space, axes, target, bounds, sum_ranges, equations, remaining_work: max_work })
    }

    /// Calls `on_leaf` with the bounds of each assignment of the parameters from `depth` on that
    /// propagation does not exclude. Breaks when `on_leaf` does, or when the work limit is reached.
    fn visit(
        &mut self,
        depth: usize,
        on_leaf: &mut impl FnMut(&[(f64, f64)]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(&axis) = self.axes.get(depth) else { return on_leaf(&self.bounds) };
        let (space, range) = (self.space, self.bounds[axis]);
        let column = &space.0.constraints.columns[axis];
        // The range of each row's sum without this parameter.
        let other_ranges = Vec::from_iter(column.iter().map(|&(row, weight)| {
            let (sums, own) = (self.sum_ranges[row], scale_range(weight, range));
            (sums.0 - own.0, sums.1 - own.1)
        }));
        for level in self.list_levels(depth, &other_ranges).into_iter().flatten() {
            let Some(remaining_work) = self.remaining_work.checked_sub(column.len()) else {
                return ControlFlow::Break(());
            };
            self.remaining_work = remaining_work;
            let x = space.0.scales[axis].level(level as f64);
            self.set_range(axis, (x, x), &other_ranges);
            self.subtract_level(depth, level);
            self.visit(depth + 1, on_leaf)?;
            self.subtract_level(depth, -level);
        }
        self.set_range(axis, range, &other_ranges);
        ControlFlow::Continue(())
    }

    fn set_range(&mut self, axis: usize, range: (f64, f64), other_ranges: &[(f64, f64)]) {
        self.bounds[axis] = range;
        for (&(row, weight), others) in
            self.space.0.constraints.columns[axis].iter().zip(other_ranges)
        {
            let own = scale_range(weight, range);
            self.sum_ranges[row] = (others.0 + own.0, others.1 + own.1);
        }
    }

    fn subtract_level(&mut self, depth: usize, level: i128) {
        for equation in &mut self.equations {
            equation.remainder -= equation.terms[depth].0 * level;
        }
    }

    /// The candidate levels of the parameter at `depth`, by distance from the target.
    fn list_levels(
        &self,
        depth: usize,
        other_ranges: &[(f64, f64)],
    ) -> Option<impl Iterator<Item = i128> + use<>> {
        let (axis, constraints) = (self.axes[depth], &self.space.0.constraints);
        let (scale, (mut low, mut high)) = (&self.space.0.scales[axis], self.bounds[axis]);
        for (&(row, weight), others) in constraints.columns[axis].iter().zip(other_ranges) {
            let row = &constraints.rows[row];
            let allowed = scale_range(weight.recip(), (row.low - others.1, row.high - others.0));
            (low, high) = (low.max(allowed.0), high.min(allowed.1));
        }
        let step = scale.step?;
        // Rounding must not exclude a level that lies on a bound.
        let to_level = |x: f64, margin: f64| (x - scale.low) / step + margin;
        let (first, last) =
            (to_level(low, -1e-3).ceil() as i128, to_level(high, 1e-3).floor() as i128);

        let (residue, modulus) = self.find_residue_class(depth)?;
        let first = first.checked_add(residue.checked_sub(first)?.rem_euclid(modulus))?;
        let count = last.checked_sub(first).filter(|span| *span >= 0)? / modulus + 1;
        let offset = (to_level(self.target[axis], 0.0) - first as f64) / modulus as f64;
        let center = (offset.round() as i128).clamp(0, count - 1);
        let radius = center.max(count - 1 - center);
        let indices = (1..=radius).flat_map(move |distance| [center + distance, center - distance]);
        let indices =
            [center].into_iter().chain(indices).filter(move |index| (0..count).contains(index));
        Some(indices.map(move |index| first + index * modulus))
    }

    /// The most restrictive congruence on the level at `depth`, as a residue and a modulus. `None`
    /// if an equation has no integer solution.
    fn find_residue_class(&self, depth: usize) -> Option<(i128, i128)> {
        let mut class = (0, 1);
        for IntegerEquation { terms, remainder } in &self.equations {
            let (coefficient, later_divisor) = terms[depth];
            let (divisor, inverse) = compute_extended_gcd(coefficient, later_divisor);
            if remainder.checked_rem(divisor).unwrap_or(*remainder) != 0 {
                return None;
            }
            if let Some(modulus) = later_divisor.checked_div(divisor).filter(|&m| m > class.1) {
                class = ((remainder / divisor % modulus * inverse).rem_euclid(modulus), modulus);
            }
        }
        Some(class)
    }
}

/// The integer form of `row`, if it is an equality on grids with commensurable coefficients.
fn build_equation(
    space: &Space,
    row: &Row,
    axes: &[usize],
    bounds: &[(f64, f64)],
) -> Option<IntegerEquation> {
    /// Above this, an f64 does not determine the integer, and products could overflow an i128.
    const MAX_MAGNITUDE: f64 = 1e14;
    let scales = &space.0.scales;
    let is_discrete =
        |&(axis, _): &(usize, f64)| scales[axis].step.is_some() || !space.is_movable(axis, bounds);
    if row.low < row.high || !row.terms.iter().all(is_discrete) {
        return None;
    }
    let increments = Vec::from_iter(
        axes.iter().map(|&axis| row.weight(axis) * scales[axis].step.unwrap_or(0.0)),
    );
    let unit = find_common_divisor(increments.iter().map(|x| x.abs()).filter(|&x| x > 0.0))?;
    let origin: Vec<f64> = bounds.iter().map(|&(low, _)| low).collect();
    let size = row
        .terms
        .iter()
        .map(|&(axis, weight)| weight.abs() * bounds[axis].0.abs().max(bounds[axis].1.abs()));
    if size.sum::<f64>() / unit > MAX_MAGNITUDE {
        return None;
    }
    let (mut terms, mut later_divisor) = (vec![(0, 0); axes.len()], 0);
    for (term, increment) in terms.iter_mut().zip(increments).rev() {
        *term = ((increment / unit).round() as i128, later_divisor);
        later_divisor = compute_extended_gcd(term.0, later_divisor).0;
    }
    let remainder = ((row.low - row.sum(&origin)) / unit).round() as i64;
    Some(IntegerEquation { terms, remainder: remainder.into() })
}
