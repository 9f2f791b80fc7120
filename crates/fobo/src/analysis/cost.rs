//! Which trials have a final value, and how their costs compare.

use crate::study::Study;
use crate::trial::{State, Trial};

impl Trial {
    /// Whether its value is that of the true objective: it ran to its end at full fidelity.
    pub(crate) fn has_final_value(&self) -> bool {
        self.state() == State::Complete && self.params.is_full_fidelity()
    }
}

impl Study {
    /// The trials that have ended and count against a budget, in the order in which they ended.
    pub(crate) fn list_charged_trials(&self) -> impl Iterator<Item = &Trial> {
        let ended = self.end_order().iter().map(|&number| &self.trials()[number]);
        ended.filter(|trial| !trial.is_abandoned())
    }
}

/// Whether the trials with a result differ in cost. A failure often has no known cost.
pub fn has_varying_costs<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> bool {
    let mut costs = trials.into_iter().filter(|trial| trial.outcome.is_some()).map(Trial::cost);
    costs.next().is_some_and(|first| costs.any(|cost| cost != first))
}
