//! One local search: a trust region with the ratio test on an ℓ₁ merit function (Conn, Gould and
//! Toint, 2000). Its model follows from the data at its center, and its objective from a utility.

mod blocks;
mod chart;
mod gradient_model;
mod hessian;
mod local_model;
mod merit;
mod predicate;
mod proposal;
mod radius;
mod residual_model;
mod subproblem;
mod termination;
mod value_model;

use serde::{Deserialize, Serialize};

use crate::model::{BASIN_RADIUS, Dataset, Utility};
use crate::space::Params;
use crate::strategy::generator::{Context, NoProposal};
use crate::tuning::Tunable;
use crate::vector::distance;
use blocks::{Blocks, filter_differentiable};
pub use blocks::{is_first_order, list_movable_axes};
use merit::MeritFunction;
use radius::StepPrediction;
use termination::FTOL;
use value_model::WarmStart;

/// The latest steps that a search remembers as its own.
const MAX_MEMBERS: usize = 100;

/// The first radius is that of a basin. From the user's start, which may lie anywhere, it is this
/// fraction of the diagonal if there are exact gradients: an overshoot still gives the curvature.
const GIVEN_START_RADIUS: Tunable = Tunable::new("trust_region.given_start_radius", 0.28);

/// Where a search's first point comes from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StartKind {
    /// The user, as with `x0`.
    Given,
    /// Another generator.
    Found,
    /// A perturbation of the best point. The search then sees only its own observations.
    Hop,
}

#[derive(Serialize, Deserialize)]
pub struct TrustRegion {
    merit: MeritFunction,
    blocks: Blocks,
    /// Indices of observations.
    start: usize,
    center: usize,
    members: Vec<usize>,
    start_kind: StartKind,
    radius: f64,
    /// The merit at the end of the first block, if there has been a second.
    first_block_merit: Option<f64>,
    /// What the latest step achieved or was predicted to, and how many in a row have failed.
    last_reduction: Option<f64>,
    failure_count: usize,
    /// How many steps in a row have tied with the center exactly.
    tie_count: usize,
    /// The running steps, by their trial numbers.
    running: Vec<(usize, StepPrediction)>,
    warm_start: WarmStart,
    suspects_noise: bool,
    /// Whether it is past its tolerance, and only adds digits.
    is_polishing: bool,
}

impl TrustRegion {
    pub fn new(
        dataset: &Dataset,
        start: usize,
        utility: Utility,
        start_kind: StartKind,
        context: &mut Context,
    ) -> Self {
        let mut region = Self {
            merit: MeritFunction::new(dataset, utility),
            blocks: Blocks::new(dataset, start, context),
            start,
            center: start,
            members: Vec::new(),
            start_kind,
            radius: 0.0,
            first_block_merit: None,
            last_reduction: None,
            failure_count: 0,
            tie_count: 0,
            running: Vec::new(),
            warm_start: WarmStart::default(),
            suspects_noise: false,
            is_polishing: false,
        };
        region.start_block(dataset);
        region
    }

    fn start_block(&mut self, dataset: &Dataset) {
        let is_long = self.is_first_order(dataset) && self.start_kind == StartKind::Given;
        let radius = if is_long { GIVEN_START_RADIUS } else { BASIN_RADIUS };
        self.radius = radius.get() * (self.blocks.axes.len() as f64).sqrt();
        (self.members, self.last_reduction, self.tie_count) = (vec![self.center], None, 0);
        self.warm_start = WarmStart::default();
    }

    /// Whether the best point is one of its own.
    pub fn is_leading(&self, dataset: &Dataset) -> bool {
        dataset
            .get_incumbent()
            .is_some_and(|best| best == self.center || self.members.contains(&best))
    }

    pub fn get_center(&self) -> usize {
        self.center
    }

    /// Whether its center has exact gradients on its axes.
    fn is_first_order(&self, dataset: &Dataset) -> bool {
        let axes = &self.blocks.axes;
        filter_differentiable(dataset, self.center, axes).len() == axes.len().max(1)
    }

    /// Whether it should go on without interruption. A search from the user's start or from a hop is
    /// followed to its end. Another holds the best point only by chance, and yields once a step fails.
    pub fn is_progressing(&self, dataset: &Dataset) -> bool {
        let is_on_course = self.failure_count == 0 && self.is_leading(dataset);
        !self.is_polishing && (self.start_kind != StartKind::Found || is_on_course)
    }

    pub fn is_polishing(&self) -> bool {
        self.is_polishing
    }

    pub fn suspects_noise(&self) -> bool {
        self.suspects_noise && self.failure_count > 0
    }

    /// The observations from which a finished search leaves nothing to gain. If a later block has
    /// gained much, the earlier ones may gain again.
    pub fn list_exhausted_starts(&self, dataset: &Dataset) -> Vec<usize> {
        let merit = self.merit.evaluate(dataset, self.center);
        let tolerance = self.merit.utility.compute_min_reduction(dataset, merit, FTOL.get());
        let is_final = self.first_block_merit.is_none_or(|first| first - merit <= tolerance);
        let best = dataset.get_incumbent().filter(|_| self.is_leading(dataset));
        [self.center].into_iter().chain(best).filter(|_| is_final).chain([self.start]).collect()
    }

    /// Whether it should react to a new best point that another generator found. A search that is
    /// still infeasible may be nearer to a good solution than that point is.
    pub fn is_outperformed(&self, dataset: &Dataset, index: usize) -> bool {
        let is_comparable = dataset[index].is_feasible || self.start_kind == StartKind::Found;
        is_comparable
            && self.merit.evaluate(dataset, index) < self.merit.evaluate(dataset, self.center)
    }

    /// Moves to a better point that another generator found, if it lies within `max_distance` and
    /// differs only on the moving axes. Returns whether it does.
    pub fn move_center(&mut self, dataset: &Dataset, index: usize, max_distance: f64) -> bool {
        let (old, new) = (&dataset[self.center].x, &dataset[index].x);
        let is_movable = |axis: usize| old[axis] == new[axis] || self.blocks.axes.contains(&axis);
        let is_near = distance(old, new) < max_distance && (0..old.len()).all(is_movable);
        if is_near {
            (self.center, self.last_reduction, self.is_polishing) = (index, None, false);
            self.radius = self.radius.max(distance(old, new));
            self.members.push(index);
        }
        is_near
    }

    /// The ratio test, if observation `index` is one of its steps. Returns whether it is.
    pub fn update(&mut self, dataset: &Dataset, index: usize) -> bool {
        let slot = self.running.iter().position(|(number, _)| *number == dataset[index].number);
        let Some((_, step)) = slot.map(|slot| self.running.remove(slot)) else { return false };
        self.members.push(index);
        self.members.drain(..self.members.len().saturating_sub(MAX_MEMBERS));
        let reduction =
            self.merit.evaluate(dataset, self.center) - self.merit.evaluate(dataset, index);
        self.radius = step.update_radius(self.radius, reduction, self.blocks.axes.len());
        // The best feasible point is accepted whatever the weights say.
        if reduction > 0.0 || (dataset.get_incumbent() == Some(index) && dataset[index].is_feasible)
        {
            (self.center, self.failure_count) = (index, 0);
        } else {
            self.failure_count += 1;
        }
        self.tie_count = if reduction == 0.0 { self.tie_count + 1 } else { 0 };
        self.last_reduction = Some(reduction.max(step.reduction).clamp(0.0, f64::MAX));
        true
    }

    pub fn propose(
        &mut self,
        dataset: &Dataset,
        context: &mut Context,
    ) -> Result<Params, NoProposal> {
        let pending = &dataset.history.pending;
        self.running.retain(|(own, _)| pending.iter().any(|(number, _)| number == own));
        if !dataset.is_usable(self.center)
            || self.merit.utility.get_losses(&dataset[self.center]).is_empty()
        {
            return Err(NoProposal::Failed("the center of the trust region has no usable result"));
        }
        loop {
            let result = self.propose_in_block(dataset, context);
            let is_converged = matches!(result, Err(NoProposal::Converged));
            if !(is_converged
                && self.is_leading(dataset)
                && self.blocks.advance(dataset, self.center))
            {
                return result;
            }
            self.first_block_merit.get_or_insert(self.merit.evaluate(dataset, self.center));
            self.start_block(dataset);
        }
    }
}
