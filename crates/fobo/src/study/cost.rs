//! What the trials of a study have cost.

use super::Study;
use crate::trial::Trial;

/// What the [costs](Trial::cost) of a study count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CostUnit {
    /// Trials, each weighted by the cost of its fidelity.
    Trials,
    /// Steps, each weighted by the cost of its fidelity.
    Steps,
    /// The unit of [`Outcome::cost`](crate::Outcome::cost).
    Told,
    /// Measured seconds.
    Seconds,
}

impl Study {
    /// The cost of the trials that have ended, and of what the running ones have reported.
    pub fn spent_cost(&self) -> f64 {
        let running = self.state.running.keys().map(|&number| self.get_reported_cost(number));
        self.state.totals.cost + running.sum::<f64>()
    }

    /// What its costs count.
    pub fn cost_unit(&self) -> CostUnit {
        let trials = self.trials();
        if trials.iter().any(|trial| trial.told_cost.is_some()) {
            CostUnit::Told
        } else if self.settings().time_as_cost {
            CostUnit::Seconds
        } else if trials.iter().any(|trial| !trial.curve.is_empty()) {
            CostUnit::Steps
        } else {
            CostUnit::Trials
        }
    }

    /// What a running trial is known to have cost so far.
    pub(super) fn get_reported_cost(&self, number: usize) -> f64 {
        let trial = &self.trials()[number];
        let step_count = if self.counts_steps() { trial.curve.step_count() } else { 0 };
        trial.told_cost.or(trial.implied_cost).unwrap_or(step_count as f64 * trial.get_step_cost())
    }

    /// What a running trial is expected to cost from now on, unless it is pruned.
    pub(super) fn estimate_remaining_cost(&self, trial: &Trial) -> f64 {
        let max_steps = self.settings().max_steps.unwrap_or(1) as f64;
        let step_total = if self.counts_steps() { max_steps * trial.get_step_cost() } else { 0.0 };
        let total = self.state.totals.get_mean_measured_cost().unwrap_or(step_total);
        (total - self.get_reported_cost(trial.number)).max(0.0)
    }

    fn counts_steps(&self) -> bool {
        !self.settings().time_as_cost && self.state.totals.get_mean_measured_cost().is_none()
    }
}
