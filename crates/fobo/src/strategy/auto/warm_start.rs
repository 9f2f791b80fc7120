//! The first points of a search that has defaults, earlier studies or lower fidelities: their best ones.

use serde::{Deserialize, Serialize};

use crate::model::{Dataset, Merit};
use crate::space::Params;
use crate::strategy::generator::{Context, Generator, NoProposal};
use crate::tuning::Tunable;
use crate::vector::distance;

/// How many of them are tried. Later ones repeat what the first have told (Hellan et al., 2025).
const PORTFOLIO_SIZE: Tunable = Tunable::new("warm_start.portfolio_size", 4.0);
/// A point this close to a trial, relative to the diagonal, is left to the local search.
const MIN_DISTANCE: f64 = 0.02;

#[derive(Default, Serialize, Deserialize)]
pub struct WarmStart {
    pub proposal_count: usize,
}

impl Generator for WarmStart {
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal> {
        let (history, size) = (dataset.history, PORTFOLIO_SIZE.get_count());
        // The best point of a lower fidelity moves, so the portfolio grows slowly.
        let growth =
            dataset.space.get_fidelity_costs().map_or(0, |_| history.count_trials() / (2 * size));
        if self.proposal_count >= size + growth {
            return Err(NoProposal::Converged);
        }
        let is_untried = |params: &Params| {
            let (x, radius) =
                (dataset.space.encode(params), MIN_DISTANCE * dataset.space.diagonal());
            let finished = dataset.ranked.iter().map(|&index| &dataset[index].x);
            finished
                .chain(history.pending.iter().map(|(_, x)| x))
                .all(|other| distance(other, &x) > radius)
        };
        // A change of the space may have left every result outside it.
        let outside = dataset
            .get_best()
            .filter(|&best| dataset.compute_merit(best) == Merit::Infeasible(0.0));
        let projected = outside.and_then(|best| dataset.make_new_point(&dataset[best].x));
        let points = context.transfer.list_best_points().into_iter().take(size);
        let params =
            projected.or_else(|| points.filter_map(|x| dataset.make_new_point(x)).find(is_untried));
        params.inspect(|_| self.proposal_count += 1).ok_or(NoProposal::Converged)
    }
}
