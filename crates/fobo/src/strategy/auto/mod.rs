//! The default method. After an initial design, a scheduler gives each trial to a local search, to
//! Bayesian optimization over the entire space, or to exploration. All learn from every trial.

mod global_bo;
mod initial_design;
mod local_search;
mod scheduler;
mod trust_region;
mod warm_start;

use serde::{Deserialize, Serialize};

use super::Decision;
use super::generator::{Context, Generator, NoProposal};
use crate::model::Dataset;
use crate::trial::Origin;
use global_bo::GlobalBo;
use local_search::LocalSearch;
use scheduler::{Arm, Scheduler};
use warm_start::WarmStart;

#[derive(Default, Serialize, Deserialize)]
pub struct Auto {
    scheduler: Scheduler,
    warm_start: WarmStart,
    global: GlobalBo,
    local: LocalSearch,
    /// How many observations its components have taken in.
    update_count: usize,
}

impl Auto {
    pub(super) fn decide(&mut self, dataset: &Dataset, context: &mut Context) -> Decision {
        let (number, count) = (context.number, dataset.history.observations.len());
        context.log_lengthscales = self.global.get_log_lengthscales();
        for index in std::mem::replace(&mut self.update_count, count)..count {
            self.scheduler.update(dataset, index);
            self.local.update(dataset, index, context);
        }
        let has_priority = self.local.has_priority(dataset);
        // The center comes second, which soon shows a warm start that misleads.
        let warm_count = self.warm_start.proposal_count;
        let is_center_due = !has_priority && warm_count == 1 && dataset.history.count_trials() == 1;
        if !is_center_due && let Ok(params) = self.warm_start.propose(dataset, context) {
            log::debug!(
                "trial {number}: the defaults, or the best point of an earlier study or a lower fidelity"
            );
            return Decision::Evaluate(params, Origin::Start);
        }
        if !has_priority
            && let Some(decision) = initial_design::decide(dataset, context, warm_count)
        {
            log::debug!("trial {number}: the initial design");
            return decision;
        }
        if dataset.get_best().is_none() || (dataset.is_constant() && !has_priority) {
            return Decision::from_result(Err(NoProposal::Waiting), Origin::Global, number);
        }
        let arm = if has_priority {
            Arm::Local
        } else {
            let unexplained_variance = self.global.get_unexplained_variance(dataset, context);
            let (share, is_refining) =
                (self.local.get_prior_share(dataset), self.local.is_leading(dataset));
            self.scheduler.select_arm(dataset, share, is_refining, unexplained_variance)
        };
        if arm == Arm::Exploration {
            log::debug!(
                "trial {number}: exploration, as the search has stalled or the global model explains too little"
            );
            return Decision::Explore;
        } else if arm == Arm::Local {
            match self.local.propose(dataset, context) {
                Ok(params) => {
                    self.scheduler.record(dataset, number, Arm::Local);
                    return Decision::Evaluate(params, Origin::Local);
                }
                Err(reason) => log::debug!("trial {number}: no local step: {reason}"),
            }
        }
        self.scheduler.record(dataset, number, Arm::Global);
        Decision::from_result(self.global.propose(dataset, context), Origin::Global, number)
    }
}
