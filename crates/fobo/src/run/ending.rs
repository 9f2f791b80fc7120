//! Why a run ended.

use std::fmt;

use crate::error::{Error, Result};
use crate::study::Study;
use crate::trial::Trial;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The budget of trials or of cost is spent.
    Budget,
    /// The time is up.
    TimeLimit,
    /// The target is reached.
    Target,
    /// The best trial meets `gtol` or `ftol`.
    Converged,
    /// Every point of a finite space has been tried.
    Exhausted,
    /// The first trials all failed.
    Failing,
    /// Several consecutive trials were abandoned because their workers died.
    WorkersDie,
    /// The user's callback [stopped](crate::Run::stop) it.
    Callback,
    /// A signal [stopped](crate::Run::stop) it.
    Interrupted,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ending::Budget => "the budget is spent",
            Ending::TimeLimit => "the time limit is reached",
            Ending::Target => "the target is reached",
            Ending::Converged => "the search has converged",
            Ending::Exhausted => "the space is used up",
            Ending::Failing => "the first trials all failed",
            Ending::WorkersDie => "the workers keep dying",
            Ending::Callback => "the callback stopped the run",
            Ending::Interrupted => "the run was interrupted",
        })
    }
}

impl Ending {
    /// A sentence on how the run ended. It is [`Error::NoResult`] if the workers keep dying, or if
    /// no trial succeeded in a run that was not stopped. A run that found nothing feasible is no
    /// error, and the sentence says so. With gradients, it also says whether the best trial is
    /// stationary.
    pub fn describe(self, study: &Study) -> Result<String> {
        let count = study.spent();
        let summary = format!("{self} after {count} trial{}", if count == 1 { "" } else { "s" });
        let has_result = study.complete_count() > 0;
        if has_result && self != Ending::WorkersDie {
            return Ok(summary + &describe_best(study));
        }
        if matches!(self, Ending::Callback | Ending::Interrupted) {
            return Ok(summary);
        }
        let mut trials = study.trials().iter().rev();
        let failure = trials.find_map(|trial| Some((trial.number, trial.failure.as_ref()?)));
        let cause = failure.map(|(number, reason)| format!(" (trial {number}: {reason})"));
        let prefix = if has_result { "" } else { "no trial succeeded: " };
        Err(Error::NoResult(format!("{prefix}{summary}{}", cause.unwrap_or_default())))
    }
}

fn describe_best(study: &Study) -> String {
    match study.compute_stationarity() {
        Some(stationarity) => format!(
            "; the best trial is {}stationary (first-order optimality {:.1e})",
            if stationarity.is_stationary { "" } else { "not " },
            stationarity.optimality
        ),
        None if study.best().is_some() => String::new(),
        None if study.trials().iter().any(Trial::is_feasible) => {
            ", but no trial at full fidelity is feasible".into()
        }
        None => ", but no trial is feasible".into(),
    }
}
