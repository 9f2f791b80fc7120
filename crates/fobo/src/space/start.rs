//! Spaces that depend on starting points: open bounds, and predicates with a tiny feasible set.

use std::sync::Arc;

use super::param::{Domain, Param};
use super::{Linear, Space};
use crate::error::{Error, Result, require};

/// The starting box on a log scale spans this factor on each side of x0.
const LOG_BOX_FACTOR: f64 = 10.0;

impl Space {
    /// A space with linear constraints and starting points `x0`, given as for
    /// [`Space::partial_point`].
    ///
    /// A continuous parameter may have an infinite bound. Exploration, and so the guarantee, then
    /// covers its starting box: x0 ± |x0| within the bounds (± 1 at 0, and a factor of 10 on a log
    /// scale), for every point of `x0`, its projection onto the constraints, and the default. The
    /// models search beyond that box.
    ///
    /// If a [predicate](Space::filtered) accepts too few points for rejection sampling, exploration
    /// is a random walk from the points of `x0` that it accepts.
    pub fn new_around(
        params: impl IntoIterator<Item = Param>,
        constraints: impl IntoIterator<Item = Linear>,
        x0: &[Vec<f64>],
    ) -> Result<Self> {
        let params = Vec::from_iter(params.into_iter().take(super::MAX_PARAMS + 1));
        for point in x0 {
            let (actual, expected) = (point.len(), params.len());
            require!(
                actual == expected,
                "x0: the point has {actual} values for {expected} parameters"
            );
        }
        let build = |constraints: Vec<Linear>, points: &[Vec<f64>]| {
            let boxed = params.iter().enumerate().map(|(index, param)| Param {
                starting_box: param
                    .starting_box
                    .or_else(|| compute_starting_box(param, index, points)),
                ..param.clone()
            });
            constraints.into_iter().try_fold(Space::new(boxed)?, Space::add_linear)
        };
        let mut space = build(constraints.into_iter().collect(), x0)?;

        let mut projections = Vec::new();
        for point in x0 {
            let point = space
                .partial_point(point)
                .map_err(|cause| Error::Invalid(format!("x0: {cause}")))?;
            let projection = space.project_point(&space.fill_defaults(point)).ok();
            // Rounding gives held parameters and a fidelity the values that exploration has.
            let start =
                projection.filter(|x| !x.is_partial()).and_then(|x| space.round_if_feasible(&x));
            projections.extend(start.map(|start| start.values));
        }
        let is_in_box = |point: &Vec<f64>| {
            let mut coordinates = space.0.scales.iter().zip(point);
            coordinates
                .all(|(scale, &x)| !(x < scale.sampling_range.0 || x > scale.sampling_range.1))
        };
        if !projections.iter().all(is_in_box) {
            space = build(space.linear().to_vec(), &[x0, &projections].concat())?;
        }
        Arc::make_mut(&mut space.0).constraints.feasible_starts = projections;
        space.require_feasible(0)
    }

    /// The range that exploration covers for each parameter: its bounds, or its starting box.
    pub fn get_starting_box(&self) -> Vec<(f64, f64)> {
        self.0.scales.iter().map(|scale| scale.sampling_range).collect()
    }
}

/// The starting box of the parameter at `index`, if it has an open bound and a value to centre it on.
fn compute_starting_box(param: &Param, index: usize, points: &[Vec<f64>]) -> Option<(f64, f64)> {
    let Domain::Float { low, high, log, step: None } = param.domain else { return None };
    let compute_range = |x: f64| {
        // `Space::point` reports a value outside the bounds.
        let x = x.max(low).min(high);
        let radius = if x == 0.0 { 1.0 } else { x.abs() };
        if log { (x / LOG_BOX_FACTOR, x * LOG_BOX_FACTOR) } else { (x - radius, x + radius) }
    };
    let values = points.iter().map(|point| point[index]).chain(param.default).chain(param.fixed);
    let ranges = values.filter(|x| x.is_finite()).map(compute_range);
    let hull = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    (low.is_infinite() || high.is_infinite()).then_some((hull.0.max(low), hull.1.min(high)))
}
