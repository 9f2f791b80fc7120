//! Which axes a trust region moves: all at once where one model can hold them, and otherwise block
//! by block, as in block coordinate descent.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::model::Dataset;
use crate::strategy::acquisition_optimizer::is_relaxable;
use crate::strategy::generator::Context;
use crate::vector::select_lowest;

/// The most axes of a model without exact gradients, whose cost grows with their cube.
pub const MAX_MODEL_DIM: usize = 40;
/// The axes in a block, when there are more.
const BLOCK_SIZE: usize = 12;

/// The active axes of an observation along which a local search can move.
pub fn list_movable_axes(dataset: &Dataset, index: usize) -> Vec<usize> {
    let (space, params) = (dataset.space, dataset.space.decode(&dataset[index].x));
    let is_movable = |&axis: &usize| is_relaxable(space.axes()[axis]) && !params[axis].is_nan();
    (0..space.dim()).filter(is_movable).collect()
}

/// Of `axes`, those on which every output of an observation has an exact partial derivative.
pub fn filter_differentiable(dataset: &Dataset, index: usize, axes: &[usize]) -> Vec<usize> {
    let is_exact = !dataset.is_noisy() && dataset.contradicted_outputs.is_empty();
    let mut axes = if is_exact { axes.to_vec() } else { Vec::new() };
    for output in &dataset[index].outputs {
        axes.retain(|&axis| {
            output.gradient.as_ref().is_some_and(|partials| !partials[axis].is_nan())
        });
    }
    axes
}

/// The axes with exact partial derivatives, if they are all the movable ones or fill a block. Fewer
/// are better modeled together with the rest.
fn select_differentiable_block(dataset: &Dataset, index: usize) -> Option<Vec<usize>> {
    let movable = list_movable_axes(dataset, index);
    let block = filter_differentiable(dataset, index, &movable);
    (block.len() >= movable.len().clamp(1, BLOCK_SIZE)).then_some(block)
}

/// Whether a search from a usable observation would start with exact gradients.
pub fn is_first_order(dataset: &Dataset, index: usize) -> bool {
    select_differentiable_block(dataset, index).is_some()
}

#[derive(Serialize, Deserialize)]
pub struct Blocks {
    /// The axes that move now, in ascending order.
    pub axes: Vec<usize>,
    /// Those that have not moved yet, the next one last.
    waiting: Vec<usize>,
}

impl Blocks {
    /// Exact gradients come first. Then come the axes on which the global model varies fastest.
    pub fn new(dataset: &Dataset, start: usize, context: &mut Context) -> Self {
        let axes = select_differentiable_block(dataset, start).unwrap_or_default();
        let waiting = list_movable_axes(dataset, start)
            .into_iter()
            .filter(|a| axes.binary_search(a).is_err());
        let get_key = |axis: usize| {
            let tie_breaker = 0.1 * context.rng.random::<f64>();
            (tie_breaker - context.log_lengthscales.get(axis).unwrap_or(&0.0), axis)
        };
        let mut blocks = Self { waiting: select_lowest(waiting.map(get_key), usize::MAX), axes };
        if blocks.axes.is_empty() {
            blocks.advance(dataset, start);
        }
        blocks
    }

    /// Moves on to the next block, and returns whether there is one.
    pub fn advance(&mut self, dataset: &Dataset, center: usize) -> bool {
        if self.waiting.is_empty() {
            return false;
        }
        self.axes = list_movable_axes(dataset, center);
        if self.axes.len() <= MAX_MODEL_DIM {
            self.waiting.clear();
        } else {
            self.axes = self.waiting.split_off(self.waiting.len().saturating_sub(BLOCK_SIZE));
            self.axes.sort_unstable();
        }
        true
    }
}
