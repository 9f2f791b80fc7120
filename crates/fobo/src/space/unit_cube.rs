//! The space as strategies see it: the unit cube, with one axis for each parameter.
//!
//! A grid value sits inside its bin. An inactive parameter is encoded as [`INACTIVE_COORDINATE`]. A
//! fixed axis decodes to one value, but an earlier trial's other value keeps its own coordinate.

use super::constraints::Row;
use super::{Domain, Param, Params, Scale, Space};

pub(super) const INACTIVE_COORDINATE: f64 = 0.5;

/// What a strategy needs to know of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Fixed,
    Continuous,
    /// This many values, in order.
    Grid(usize),
    /// This many values, in no order.
    Choice(usize),
}

impl Axis {
    pub(super) fn new(param: &Param, scale: &Scale) -> Self {
        match (scale.count_levels(), &param.domain) {
            (None, _) => Axis::Continuous,
            (Some(1), _) => Axis::Fixed,
            (Some(levels), Domain::Choice(_)) => Axis::Choice(levels),
            (Some(levels), _) => Axis::Grid(levels),
        }
    }
}

impl Space {
    pub(crate) fn dim(&self) -> usize {
        self.0.params.len()
    }

    /// The number of axes that are not fixed.
    pub(crate) fn free_dim(&self) -> usize {
        self.axes().iter().filter(|&&axis| axis != Axis::Fixed).count()
    }

    /// The length of the cube's diagonal, and at least 1.
    pub(crate) fn diagonal(&self) -> f64 {
        (self.free_dim().max(1) as f64).sqrt()
    }

    pub(crate) fn axes(&self) -> &[Axis] {
        &self.0.axes
    }

    pub(crate) fn encode(&self, params: &[f64]) -> Vec<f64> {
        let encode = |(scale, &x): (&Scale, &f64)| {
            if x.is_nan() { INACTIVE_COORDINATE } else { scale.encode(x) }
        };
        self.0.scales.iter().zip(params).map(encode).collect()
    }

    pub(crate) fn decode(&self, unit: &[f64]) -> Params {
        self.mask_inactive(self.0.scales.iter().zip(unit).map(|(s, &u)| s.decode(u)).collect())
    }

    /// The coordinate of each parameter's default, unless it has none or its axis is fixed.
    pub fn get_default_coordinates(&self) -> Vec<Option<f64>> {
        let encode = |(index, param): (usize, &Param)| {
            let default = param.default.filter(|_| self.axes()[index] != Axis::Fixed);
            default.map(|x| self.0.scales[index].encode(x))
        };
        self.params().iter().enumerate().map(encode).collect()
    }

    /// How far below the cube zero lies, on a linear axis of positive values.
    pub(crate) fn get_origin_offset(&self, axis: usize) -> Option<f64> {
        let scale = &self.0.scales[axis];
        Some(-scale.encode(0.0))
            .filter(|below| scale.low > 0.0 && *below > 0.0 && below.is_finite())
    }

    /// The coordinates of the bounds of the parameter at `index`. The unit cube is the starting
    /// box, so they are 0 and 1 unless a bound is open (infinite) or lies outside that box.
    pub fn get_unit_bounds(&self, index: usize) -> (f64, f64) {
        self.0.scales[index].unit_bounds
    }

    /// dx/du for each parameter, and NaN for one that has no derivative at this point.
    pub(crate) fn jacobian(&self, params: &[f64]) -> Vec<f64> {
        let entry = |((scale, axis), &x): ((&Scale, &Axis), &f64)| match axis {
            Axis::Continuous if !x.is_nan() => scale.jacobian(x),
            _ => f64::NAN,
        };
        self.0.scales.iter().zip(self.axes()).zip(params).map(entry).collect()
    }

    /// Decodes `unit` and projects it onto the linear constraints. `None` if the projection fails
    /// or a predicate rejects it.
    pub(crate) fn nearest(&self, unit: &[f64]) -> Option<Params> {
        let point = self.decode(unit);
        let is_inside = |row: &Row| (row.low..=row.high).contains(&row.sum(&point));
        let point = if self.0.constraints.rows.iter().all(is_inside) {
            point
        } else {
            self.repair(&point)?
        };
        self.satisfies_predicates(&point).then_some(point)
    }

    /// The coordinate that lies `steps` values along a grid from `unit`, within its ends.
    pub(crate) fn step_along(&self, axis: usize, unit: f64, steps: f64) -> f64 {
        let scale = &self.0.scales[axis];
        scale.encode(scale.nearest(scale.decode(unit) + steps * scale.step.unwrap_or(0.0)))
    }

    /// The number of indices of [`grid_point`](Self::grid_point), unless a parameter is continuous
    /// or the number overflows. If few points satisfy the linear constraints, it counts only those.
    pub(crate) fn grid_size(&self) -> Option<usize> {
        if self.has_candidates() {
            return Some(self.count_candidates());
        }
        let level_counts: Vec<usize> =
            self.0.scales.iter().map(Scale::count_levels).collect::<Option<_>>()?;
        let lattice = self.enumerate_lattice();
        let mut axes = (0..self.dim()).filter(|&axis| lattice.is_none() || !self.is_in_row(axis));
        axes.try_fold(lattice.map_or(1, <[_]>::len), |size, axis| {
            size.checked_mul(level_counts[axis])
        })
    }

    /// The point at this index of the grid, if it is feasible.
    pub(crate) fn grid_point(&self, mut index: usize) -> Option<Params> {
        if self.has_candidates() {
            return self.get_candidate(index);
        }
        let mut take_digit = |base: usize| {
            let digit = index.checked_rem(base)?;
            index /= base;
            Some(digit)
        };
        let lattice_point = match self.enumerate_lattice() {
            Some(points) => Some(&points[take_digit(points.len())?]),
            None => None,
        };
        let values = self.0.scales.iter().enumerate().map(|(axis, scale)| match lattice_point {
            Some(point) if self.is_in_row(axis) => Some(point[axis]),
            _ => Some(scale.level(take_digit(scale.count_levels()?)? as f64)),
        });
        Some(self.mask_inactive(values.collect::<Option<_>>()?))
            .filter(|point| self.satisfies_constraints(point))
    }
}
