//! Multistart local search: which point the next trust region starts from.
//!
//! The best point comes first. Later starts are the best points far from every earlier search, as
//! in multi-level single linkage (Rinnooy Kan and Timmer, 1987), or random perturbations of the best
//! point, as in monotonic basin hopping (Leary, 2000).

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::trust_region::{StartKind, TrustRegion, is_first_order, list_movable_axes};
use crate::model::{BASIN_RADIUS, Dataset, Utility};
use crate::random::{Rng, log_uniform, normal};
use crate::space::Params;
use crate::strategy::diagnostics::propose_replicate;
use crate::strategy::generator::{Context, Generator, NoProposal};
use crate::tuning::Tunable;
use crate::vector::{distance, select_lowest};

/// The most visited points that are remembered.
const MAX_VISITED: usize = 200;
/// The share of the trials, at equal rewards, of a search that holds the best point, and of one
/// that does not. The second has to catch up before it gains anything.
const LEADING_SHARE: Tunable = Tunable::new("local.leading_share", 0.8);
const TRAILING_SHARE: Tunable = Tunable::new("local.trailing_share", 0.15);
/// The share with gradients, which make a restart cheap and the global model strong too.
const RESTART_SHARE: Tunable = Tunable::new("local.restart_share", 0.4);
/// In a coarse space it waits for this many trials per active parameter, in which the global search
/// chooses the basin and the discrete values.
const DELAY_PER_DIM: Tunable = Tunable::new("local.delay_per_dim", 6.0);
/// With this many parameters, half of the restarts are hops. In more dimensions, no distant point
/// comes close to the best one.
const HOP_DIM: Tunable = Tunable::new("local.hop_dim", 12.0);
/// The range of a hop's length, relative to the diagonal. The distance between basins is unknown.
const MIN_HOP: Tunable = Tunable::new("local.min_hop", 0.04);
const MAX_HOP: Tunable = Tunable::new("local.max_hop", 0.2);

fn compute_hop_probability(dataset: &Dataset) -> f64 {
    1.0 / (1.0 + (HOP_DIM.get() / dataset.space.free_dim() as f64).powi(2))
}

/// A distance to the next basin, relative to the diagonal.
pub fn draw_hop_length(rng: &mut Rng) -> f64 {
    log_uniform(MIN_HOP.get(), MAX_HOP.get(), rng)
}

/// Whether a search from an observation soon knows its slopes: from exact gradients, or by
/// interpolating residuals.
fn has_slopes(dataset: &Dataset, index: usize) -> bool {
    is_first_order(dataset, index) || (!dataset[index].residuals.is_empty() && !dataset.is_noisy())
}

#[derive(Default, Serialize, Deserialize)]
pub struct LocalSearch {
    region: Option<TrustRegion>,
    /// Observations that cover the paths of the searches so far.
    visited: Vec<usize>,
    /// The trial number of a running hop.
    hop: Option<usize>,
}

impl LocalSearch {
    /// Whether it should get this trial whatever its rewards. With slopes, a search ends within a few
    /// steps, the last of which gain too little to compete.
    pub fn has_priority(&self, dataset: &Dataset) -> bool {
        match &self.region {
            Some(region) => {
                has_slopes(dataset, region.get_center()) && region.is_progressing(dataset)
            }
            None => {
                self.find_new_incumbent(dataset).is_some_and(|best| is_first_order(dataset, best))
            }
        }
    }

    /// Whether it is improving the best point, or is about to start from it.
    pub fn is_leading(&self, dataset: &Dataset) -> bool {
        let is_due = || self.find_new_incumbent(dataset).is_some();
        self.region
            .as_ref()
            .map_or_else(is_due, |region| region.is_leading(dataset) && !region.is_polishing())
    }

    /// Its share of the trials while its rewards equal those of the global search.
    pub fn get_prior_share(&self, dataset: &Dataset) -> f64 {
        let delay = DELAY_PER_DIM.get()
            * dataset.compute_coarseness()
            * dataset.count_active_params() as f64;
        if let Some(best) = dataset.get_incumbent().filter(|&best| has_slopes(dataset, best)) {
            // The global model sees only the sum of the residuals, and little in many dimensions.
            let share =
                if dataset[best].residuals.is_empty() { RESTART_SHARE } else { LEADING_SHARE }
                    .get();
            share + (1.0 - share) * compute_hop_probability(dataset).powi(2)
        } else if (dataset.history.observations.len() as f64) < delay {
            0.0
        } else if self.is_leading(dataset) {
            if dataset.is_noisy() { 0.5 } else { LEADING_SHARE.get() }
        } else {
            TRAILING_SHARE.get() / dataset.objective_count.pow(2) as f64
        }
    }

    /// The best point, unless a search has ended there.
    fn find_new_incumbent(&self, dataset: &Dataset) -> Option<usize> {
        dataset.get_incumbent().filter(|best| !self.visited.contains(best))
    }

    fn is_unvisited(&self, dataset: &Dataset, index: usize) -> bool {
        let radius = BASIN_RADIUS.get() * dataset.space.diagonal();
        self.visited
            .iter()
            .rev()
            .all(|&other| distance(&dataset[other].x, &dataset[index].x) > radius)
    }

    fn mark_visited(&mut self, index: usize) {
        self.visited.push(index);
        self.visited.drain(..self.visited.len().saturating_sub(MAX_VISITED));
    }

    /// Where the next search starts, unless it should start with a hop.
    fn select_start(&self, dataset: &Dataset, utility: &Utility, rng: &mut Rng) -> Option<usize> {
        let Some(best) = dataset.get_incumbent() else {
            let front = dataset.ranked[..dataset.front_size].iter();
            return select_lowest(
                front.map(|&index| (utility.evaluate_at(&dataset[index]), index)),
                1,
            )
            .pop();
        };
        if !self.visited.contains(&best) {
            return Some(best);
        }

        let hops = has_slopes(dataset, best) && rng.random_bool(compute_hop_probability(dataset));
        dataset.list_usable().find(|&index| !hops && self.is_unvisited(dataset, index))
    }

    /// Moves a random subset of the best point's coordinates. The fewer move, the further they do.
    fn propose_hop(&mut self, dataset: &Dataset, context: &mut Context) -> Option<Params> {
        let best = dataset.get_incumbent().filter(|&best| has_slopes(dataset, best))?;
        let (axes, rng) = (list_movable_axes(dataset, best), &mut context.rng);
        let count = log_uniform(1.0, 1.0 + axes.len() as f64, rng) as usize;
        let count = count.min(axes.len());
        let sd = draw_hop_length(rng) * (axes.len() as f64 / count as f64).sqrt();
        let mut x = dataset[best].x.clone();
        for (slot, step) in
            rand::seq::index::sample(rng, axes.len(), count).iter().zip(normal(count, rng))
        {
            // Reflection keeps a long hop off the bounds.
            let (old, new) = (x[axes[slot]], x[axes[slot]] + sd * step);
            let reflected = 1.0 - (new.rem_euclid(2.0) - 1.0).abs();
            x[axes[slot]] = if (0.0..=1.0).contains(&old) { reflected } else { new };
        }
        log::debug!(
            "trial {}: a hop of {count} coordinates from trial {}",
            context.number,
            dataset[best].number
        );
        dataset.make_new_point(&x).inspect(|_| self.hop = Some(context.number))
    }
}

impl Generator for LocalSearch {
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal> {
        let best = dataset.get_best().ok_or(NoProposal::Waiting)?;
        if self.region.is_none() {
            if dataset.history.pending.iter().any(|(number, _)| self.hop == Some(*number)) {
                return Err(NoProposal::Waiting);
            }
            let utility = Utility::new(dataset, best, &mut context.rng);
            let Some(start) = self.select_start(dataset, &utility, &mut context.rng) else {
                return self.propose_hop(dataset, context).ok_or(NoProposal::Converged);
            };
            let given_count = dataset.history.count_given_trials();
            let is_given = self.visited.is_empty() && given_count > 0 && dataset.front_size <= 1;
            let kind = if is_given { StartKind::Given } else { StartKind::Found };
            self.region = Some(TrustRegion::new(dataset, start, utility, kind, context));
        }
        let Some(region) = &mut self.region else { return Err(NoProposal::Converged) };
        if region.suspects_noise()
            && let Some(params) = propose_replicate(dataset)
        {
            log::debug!(
                "trial {}: a replicate of the best point, to test for noise",
                context.number
            );
            return Ok(params);
        }
        let result = region.propose(dataset, context);
        if result.as_ref().is_err_and(|reason| *reason != NoProposal::Waiting) {
            for index in region.list_exhausted_starts(dataset) {
                self.mark_visited(index);
            }
            self.region = None;
        }
        result
    }

    fn update(&mut self, dataset: &Dataset, index: usize, context: &mut Context) {
        let is_hop = self.hop.take_if(|number| *number == dataset[index].number).is_some();
        if is_hop && dataset.is_usable(index) {
            let utility = Utility::new(dataset, index, &mut context.rng);
            self.region = Some(TrustRegion::new(dataset, index, utility, StartKind::Hop, context));
            return;
        }
        let Some(region) = &mut self.region else { return };
        if region.update(dataset, index) {
            if self.is_unvisited(dataset, index) {
                self.mark_visited(index);
            }
        } else if dataset.get_incumbent() == Some(index) && region.is_outperformed(dataset, index) {
            let radius = BASIN_RADIUS.get() * dataset.space.diagonal();
            if let Some(region) =
                self.region.take_if(|region| !region.move_center(dataset, index, radius))
            {
                self.mark_visited(region.get_center());
            }
        }
    }
}
