//! Chooses the fidelity of the next trial.
//!
//! Each fidelity has a search of its own, to which the lower ones are earlier studies. The search at
//! full fidelity therefore converges whatever the others say.

use serde::{Deserialize, Serialize};

use crate::history::{History, Source};
use crate::model::{Dataset, Transfer};
use crate::space::Space;
use crate::tuning::Tunable;

/// The lower fidelities together may cost as much as the full one plus this many of its trials, since
/// they are most useful early. That falls with the square of their rank correlation with it.
const HEAD_START: Tunable = Tunable::new("fidelity.head_start", 6.0);
/// A level is checked for stagnation from this many trials per parameter.
const MIN_TRIALS_PER_DIM: usize = 20;
/// A smaller gain, relative to the objective scale, is lost in the error of a lower fidelity.
const STAGNATION_TOLERANCE: f64 = 1e-3;

/// The levels below `level`, as earlier studies.
pub fn list_lower_sources<'a>(
    space: &Space,
    history: &'a History,
    objective_count: usize,
    level: usize,
) -> Vec<&'a Source> {
    let convert = |lower: &History| {
        let dataset = Dataset::new(space, lower, objective_count);
        // Ranks order infeasible points and fronts too.
        let get_row = |(rank, &index): (usize, &usize)| {
            (
                dataset[index].x.clone(),
                if dataset.is_usable(index) { rank as f64 } else { f64::INFINITY },
            )
        };
        let (points, losses) = dataset.ranked.iter().enumerate().map(get_row).unzip();
        Source::new(String::new(), points, losses)
    };
    history
        .low_fidelities
        .iter()
        .take(level)
        .map(|lower| lower.as_source.get_or_init(|| convert(lower)))
        .collect()
}

/// Whether the later half of a level's trials has gained nothing. Each of the `full_count` trials at
/// full fidelity allows it two more.
fn is_stagnant(space: &Space, lower: &History, objective_count: usize, full_count: usize) -> bool {
    let count = lower.observations.len();
    if count <= MIN_TRIALS_PER_DIM * (space.free_dim() + 1) {
        return false;
    }
    let dataset = Dataset::new(space, lower, objective_count);
    dataset.get_best().is_none()
        || dataset.get_incumbent().is_some_and(|best| {
            let limit = dataset.get_loss(best) + STAGNATION_TOLERANCE * dataset.objective_scales[0];
            let ties = dataset
                .list_usable()
                .take_while(|&i| dataset[i].is_feasible && dataset.get_loss(i) <= limit);
            count >= 2 * (ties.min().unwrap_or(best) + full_count)
        })
}

#[derive(Default, Serialize, Deserialize)]
pub struct FidelitySelector {
    /// The trust in each lower level.
    trusts: Vec<f64>,
    /// How many results at full fidelity there were when that was measured.
    measured_count: usize,
}

impl FidelitySelector {
    /// The lowest level that has not used up its allowance, or else the full fidelity.
    pub fn select_level(
        &mut self,
        space: &Space,
        history: &History,
        objective_count: usize,
        costs: &[f64],
    ) -> usize {
        let (full_level, full_count) = (costs.len() - 1, history.count_trials());
        if full_count == 0 {
            // Every run then has a result.
            return full_level;
        } else if self.trusts.is_empty() || self.measured_count != history.observations.len() {
            let sources = list_lower_sources(space, history, objective_count, full_level);
            let dataset = Dataset::new(space, history, objective_count);
            let transfer = Transfer::new(&dataset, sources);
            self.trusts = (0..full_level).map(|level| transfer.get_source_trust(level)).collect();
            self.measured_count = history.observations.len();
        }
        // A level at most doubles its trials between two at full fidelity, so that the result never
        // lags far behind.
        let max_count = (space.free_dim() + 1) as f64 * ((full_count as f64 + 1.0).exp2() - 2.0);
        let full_cost = (full_count as f64 + HEAD_START.get()) * costs[full_level];
        let is_due = |(level, trust): (usize, &f64)| {
            let lower = history.get_level(level);
            let count = lower.count_trials() as f64 + 1.0;
            count <= max_count
                && count * costs[level] <= trust.powi(2) * full_cost / full_level as f64
                && !is_stagnant(space, lower, objective_count, full_count)
        };
        self.trusts.iter().enumerate().position(is_due).unwrap_or(full_level)
    }
}
