//! Uniform draws from the feasible set: by rejection, and by random walks where that fails.

use std::borrow::Cow;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::hit_and_run::{MAX_SHRINK_STEPS, Polytope, compute_chord};
use super::{Axis, Params, Space};
use crate::error::{Error, Result};
use crate::random::{Purpose, Rng, derive_rng, normal, uniform};

/// Rejection sampling draws in one round, before it falls back to hit-and-run in the polytope.
const DRAWS_PER_ROUND: usize = 64;
/// Rounds after which a draw fails.
const MAX_ROUNDS: usize = 64;
/// Rounds after which a draw walks from a feasible starting point, if there is one.
const ROUNDS_BEFORE_WALK: usize = 16;
/// Failed draws after which the feasible set counts as empty.
const MAX_SAMPLE_ATTEMPTS: usize = 16;
/// Above this many linear constraints, all draws share one polytope, whose setup would dominate.
const MAX_UNCACHED_ROWS: usize = 16;
/// Sweeps of the walk within a predicate. One sweep makes two moves for each parameter,
const SWEEP_COUNT: usize = 10;
/// up to this limit, since each move calls the predicate several times.
const MAX_MOVES_PER_SWEEP: usize = 200;

impl Space {
    /// A random point that satisfies the known constraints. The same seed gives the same point.
    pub fn sample(&self, seed: u64) -> Result<Params> {
        let rng = &mut derive_rng(seed, Purpose::Sample, 0);
        let mut draws =
            (0..MAX_SAMPLE_ATTEMPTS).map(|_| self.sample_feasible(&uniform(self.dim(), rng), rng));
        draws.find_map(|draw| draw).ok_or_else(|| self.make_infeasible_error())
    }

    pub(super) fn make_infeasible_error(&self) -> Error {
        let cause = match self.linear().last() {
            Some(linear) if self.0.constraints.predicates.is_empty() => {
                format!("{linear} is among them")
            }
            None if !self.has_predicates() => "the `fixed` values are among them".into(),
            _ => "the predicate is among them. If its region is small, give a feasible x0".into(),
        };
        Error::Invalid(format!(
            "no point of the space was found that satisfies the known constraints, once {cause}"
        ))
    }

    /// Maps a uniform draw from the cube to a uniform draw from the feasible set, if it finds one.
    /// A feasible draw is only decoded.
    pub(crate) fn sample_feasible(&self, unit: &[f64], rng: &mut Rng) -> Option<Params> {
        if self.has_candidates() {
            // Independent draws, less the repeats that exploration skips, are a uniform shuffle.
            return self.get_candidate(rng.random_range(0..self.count_candidates().max(1)));
        }
        let first = self.decode(unit);
        if self.satisfies_constraints(&first) {
            return Some(first);
        }
        let constraints = &self.0.constraints;
        let round_count =
            if constraints.feasible_starts.is_empty() { MAX_ROUNDS } else { ROUNDS_BEFORE_WALK };
        for _ in 0..round_count {
            let mut draws = (0..DRAWS_PER_ROUND).map(|_| self.decode(&uniform(self.dim(), rng)));
            let point = if constraints.rows.is_empty() {
                draws.find(|point| self.satisfies_predicates(point))
            } else {
                let point = draws.find(|point| self.satisfies_rows(point)).or_else(|| {
                    let draw = self.decode(&uniform(self.dim(), rng));
                    self.sample_polytope(&*self.get_polytope(&draw, rng)?, &draw, rng)
                });
                point.filter(|point| self.satisfies_predicates(point))
            };
            if point.is_some() {
                return point;
            }
            if matches!(constraints.cache.polytope.get(), Some(None)) {
                break;
            }
        }
        let start = self.wrap_values(constraints.feasible_starts.choose(rng)?.clone());
        Some(self.walk_within_predicates(start, rng))
    }

    fn get_polytope(&self, point: &[f64], rng: &mut Rng) -> Option<Cow<'_, Polytope>> {
        if self.0.constraints.rows.len() <= MAX_UNCACHED_ROWS || self.has_conditional_rows() {
            return self.build_polytope(point, rng).map(Cow::Owned);
        }
        let build = || {
            self.build_polytope(
                &self.decode(&vec![0.5; self.dim()]),
                &mut derive_rng(0, Purpose::Sample, 1),
            )
        };
        self.0.constraints.cache.polytope.get_or_init(build).as_ref().map(Cow::Borrowed)
    }

    /// Hit-and-run with shrinkage (Neal 2003, "Slice sampling") from a feasible point. Parameters
    /// in linear constraints move within their polytope, and the others in the unit cube.
    fn walk_within_predicates(&self, mut point: Params, rng: &mut Rng) -> Params {
        let is_free = |&axis: &usize| self.axes()[axis] != Axis::Fixed && !self.is_in_row(axis);
        let free_axes: Vec<usize> = (0..self.dim()).filter(is_free).collect();
        let has_rows = !self.0.constraints.rows.is_empty();
        for _ in 0..SWEEP_COUNT {
            for _ in 0..(2 * free_axes.len()).min(MAX_MOVES_PER_SWEEP) {
                point = self.move_in_cube(&point, &free_axes, rng).unwrap_or(point);
            }
            if let Some(polytope) = has_rows.then(|| self.get_polytope(&point, rng)).flatten() {
                let end = polytope.run_chain(point.clone(), 2, true, rng);
                // The chain's rounding errors may violate a row.
                let end = end.and_then(|end| self.repair(&end));
                point = end.filter(|end| self.satisfies_predicates(end)).unwrap_or(point);
            }
        }
        point
    }

    /// One move along a coordinate axis or an isotropic direction within `axes`.
    fn move_in_cube(&self, point: &Params, axes: &[usize], rng: &mut Rng) -> Option<Params> {
        let direction: Vec<(usize, f64)> = if rng.random() {
            vec![(*axes.choose(rng)?, 1.0)]
        } else {
            axes.iter().copied().zip(normal(axes.len(), rng)).collect()
        };
        // A move of a choice may activate a parameter, which then needs a value.
        let (scales, mut origin) = (&self.0.scales, point.values.clone());
        for (x, scale) in origin.iter_mut().zip(scales).filter(|(x, _)| x.is_nan()) {
            *x = scale.decode(rng.random());
        }
        let unit = self.encode(&origin);
        let limits = direction.iter().map(|&(axis, component)| (unit[axis], component, (0.0, 1.0)));
        let (mut min_step, mut max_step) = compute_chord(limits, 0.0);
        (0..MAX_SHRINK_STEPS).find_map(|_| {
            let step = min_step + rng.random::<f64>() * (max_step - min_step);
            *(if step < 0.0 { &mut min_step } else { &mut max_step }) = step;
            let mut values = origin.clone();
            for &(axis, component) in &direction {
                values[axis] = scales[axis].decode(unit[axis] + step * component);
            }
            Some(self.mask_inactive(values)).filter(|proposal| self.satisfies_constraints(proposal))
        })
    }
}
