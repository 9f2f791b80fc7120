//! The exploration sequence: points spread evenly over the space, fixed by the seed alone.

use super::sobol::Sobol;
use crate::history::History;
use crate::random::{Purpose, derive_rng, uniform};
use crate::settings::Method;
use crate::space::{Params, Space};
use crate::trial::Origin;

/// After this many draws for each point of a finite space, the sequence lists the points in order.
/// Draws alone would take too long to find the last few.
const DRAWS_PER_POINT: usize = 32;
/// This many draws in a row without a new point mean that a space too large to list is exhausted.
const MAX_DRAW_ATTEMPTS: usize = 1 << 18;
/// The same under known constraints, where each draw searches for a feasible point by itself.
const MAX_CONSTRAINED_DRAW_ATTEMPTS: usize = 1 << 11;

pub struct ExplorationSequence {
    seed: u64,
    sobol: Option<Sobol>,
}

impl ExplorationSequence {
    pub fn new(method: Method, seed: u64, dim: usize) -> Self {
        let is_sobol = !matches!(method, Method::Random | Method::Hbo);
        Self {
            seed,
            sobol: is_sobol.then(|| Sobol::new(dim, &mut derive_rng(seed, Purpose::Scramble, 0))),
        }
    }

    pub fn get_origin(&self) -> Origin {
        if self.sobol.is_some() { Origin::Sobol } else { Origin::Random }
    }

    /// The first unused point that no trial has, or only a pruned one, with its index.
    pub fn find_next(&self, space: &Space, history: &History) -> Option<(usize, Params)> {
        let size = space.grid_size().unwrap_or(usize::MAX);
        let draw_count = size.saturating_mul(DRAWS_PER_POINT);
        let get_point = |index: usize| match index.checked_sub(draw_count) {
            None => self.draw(space, index),
            Some(listed) => space.grid_point(listed),
        };
        let cursor = history.exploration_counts.next_index;
        let max_attempts =
            if space.is_constrained() { MAX_CONSTRAINED_DRAW_ATTEMPTS } else { MAX_DRAW_ATTEMPTS };
        let listed =
            (cursor.max(draw_count)..draw_count.saturating_add(size)).take(MAX_DRAW_ATTEMPTS);
        // The guarantee needs a complete result at each point. A row of a table is never repeated.
        let is_new = |p: &Params| {
            !history.contains_point(p) || (history.is_pruned_point(p) && !space.has_candidates())
        };
        (cursor..draw_count)
            .take(max_attempts)
            .chain(listed)
            .find_map(|index| Some((index, get_point(index).filter(is_new)?)))
    }

    /// The draw at `index`, whether or not a trial has it.
    pub fn draw(&self, space: &Space, index: usize) -> Option<Params> {
        let rng = &mut derive_rng(self.seed, Purpose::Exploration, index);
        let unit =
            self.sobol.as_ref().map_or_else(|| uniform(space.dim(), rng), |s| s.point(index));
        space.sample_feasible(&unit, rng)
    }
}
