//! A study: ask for trials and tell their results.

mod change;
mod claim;
mod compact;
mod cost;
mod reports;
mod results;
#[cfg(feature = "store")]
mod salvage;
mod shape;
mod snapshot;
mod state;
#[cfg(feature = "store")]
mod stored;
mod transaction;
mod warm_start;

use std::collections::HashSet;
use std::fmt;

use crate::error::{Result, require};
use crate::history::History;
use crate::random;
use crate::settings::Settings;
use crate::space::{Axis, Params, Space};
use crate::store::event::{Begin, Event};
use crate::store::{Access, Store, StrategyState};
use crate::strategy::Strategy;
use crate::time::Microseconds;
use crate::trial::{Origin, Trial};
pub use claim::Claim;
use claim::Worker;
pub(crate) use claim::{Limits, Task};
pub use cost::CostUnit;
pub use results::Record;
pub(crate) use results::{Conclusion, TrialResult};
use state::StudyState;
use transaction::StagedChange;
pub use warm_start::WarmStart;

/// The most trials that a study takes.
pub const MAX_TRIALS: usize = 1_000_000;
/// Increase it when the strategy's state changes its meaning. A state of another version is
/// discarded and rebuilt from the trials. The state of format 1 counts as version 1.
const STRATEGY_STATE_VERSION: i64 = 2;

/// A search of one space, in memory or in a store: the state of an append-only log of events.
pub struct Study {
    state: StudyState,
    strategy: Strategy,
    /// What the caller opened it with. Another process may change the study's own since.
    declared_space: Space,
    declared_settings: Settings,
    /// Whether the declared settings wait for the first trial, so that reading changes nothing.
    has_pending_settings: bool,
    store: Option<Store>,
    /// What the study has and its store lacks, in order.
    staged: Vec<StagedChange>,
    /// Whether tags and sources are staged too, as they are until the first write after `open_deferred`.
    defers_changes: bool,
    /// The strategy's state after the latest proposal in the log.
    committed_strategy_state: Option<StrategyState>,
    /// The strategy's state after the proposal of the current transaction.
    proposed_strategy_state: Option<StrategyState>,
    /// Whether the strategy must load `committed_strategy_state` before it proposes.
    is_strategy_stale: bool,
    resumed_count: usize,
    worker: Worker,
    /// The running trials that were found not to be worth more steps at their latest rung.
    prunable_trials: HashSet<usize>,
    damage: Vec<String>,
    warnings: Vec<String>,
    /// How many of `warnings` have been handed out.
    drained_warning_count: usize,
}

impl fmt::Debug for Study {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut study = f.debug_struct("Study");
        study.field("trials", &self.trials().len()).field("best", &self.best());
        study.field("store", &self.path()).finish_non_exhaustive()
    }
}

impl Study {
    /// An empty study in memory.
    pub fn new(space: Space, mut settings: Settings) -> Result<Self> {
        settings.check()?;
        require!(
            !settings.directional || space.axes().contains(&Axis::Continuous),
            "slopes need a continuous parameter, and the space has none"
        );
        settings.seed.get_or_insert_with(|| random::generate_entropy_seed() >> 32);
        Ok(Self::from_state(StudyState::new(space, settings)))
    }

    fn from_state(state: StudyState) -> Self {
        Self {
            strategy: Strategy::new(&state.space, &state.settings, state.seed()),
            declared_space: state.space.clone(),
            declared_settings: state.settings.clone(),
            state,
            has_pending_settings: false,
            store: None,
            staged: Vec::new(),
            defers_changes: false,
            committed_strategy_state: None,
            proposed_strategy_state: None,
            is_strategy_stale: false,
            resumed_count: 0,
            worker: Worker::default(),
            prunable_trials: HashSet::new(),
            damage: Vec::new(),
            warnings: Vec::new(),
            drained_warning_count: 0,
        }
    }

    /// Begins a trial at the most useful point, given the results so far and the running trials.
    /// It stays running until it is told, whatever becomes of this process.
    pub fn ask(&mut self) -> Result<&Trial> {
        self.stage_pending_settings()?;
        self.transact(Access::Write, |study| Ok(vec![Event::Begin(study.propose_trial()?)]))?;
        self.get_latest_trial()
    }

    /// Begins a trial at a point of the user's choice, which must meet the known constraints. A
    /// partial point is completed with the defaults, and then from a proposal.
    pub fn ask_at(&mut self, params: &Params) -> Result<&Trial> {
        self.stage_pending_settings()?;
        self.transact(Access::Write, |study| Ok(vec![Event::Begin(study.plan_trial_at(params)?)]))?;
        self.get_latest_trial()
    }

    /// Every trial, in the order of their numbers.
    pub fn trials(&self) -> &[Trial] {
        &self.state.trials
    }

    /// The trial with this number.
    pub fn trial(&self, number: usize) -> Result<&Trial> {
        require!(number < self.state.trials.len(), "there is no trial {number}");
        Ok(&self.state.trials[number])
    }

    /// Of the trials that [can be](Trial::can_be_best), the one with the best first objective.
    pub fn best(&self) -> Option<&Trial> {
        self.state.best.map(|number| &self.state.trials[number])
    }

    /// The best trial, or else the one with the smallest [violation](Trial::violation). Trials in
    /// the space and at full fidelity come first.
    pub fn least_infeasible(&self) -> Option<&Trial> {
        let rank = |trial: &Trial| {
            let outcome = trial.outcome.as_ref()?;
            let is_excluded = outcome.is_marked_infeasible
                || trial.is_incomparable
                || !trial.in_space
                || !trial.params.is_full_fidelity();
            Some((is_excluded, outcome.violation()))
        };
        self.best().or_else(|| {
            let ranked = self.trials().iter().filter_map(|trial| Some((rank(trial)?, trial)));
            ranked.reduce(|a, b| if b.0 < a.0 { b } else { a }).map(|(_, trial)| trial)
        })
    }

    /// A random number that distinguishes it from other studies. Its store and its copies keep it.
    pub fn id(&self) -> u64 {
        self.state.id
    }

    /// The space that it searches.
    pub fn space(&self) -> &Space {
        &self.state.space
    }

    /// Its settings, with the seed filled in.
    pub fn settings(&self) -> &Settings {
        if self.has_pending_settings { &self.declared_settings } else { &self.state.settings }
    }

    /// The trials as the models see them.
    pub(crate) fn history(&self) -> &History {
        &self.state.history
    }

    /// The seed of its proposals so far.
    pub(crate) fn seed(&self) -> u64 {
        self.state.seed()
    }

    /// The numbers of the trials that have ended, in the order in which they did.
    pub(crate) fn end_order(&self) -> &[usize] {
        &self.state.end_order
    }

    /// How many trials have a result, pruned ones too.
    pub(crate) fn complete_count(&self) -> usize {
        self.state.complete_count
    }

    /// How many trials returned nothing, not even NaN.
    pub(crate) fn failed_count(&self) -> usize {
        self.state.failed_count
    }

    /// Queues a warning, unless the same one has been queued before.
    pub(crate) fn push_warning(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The warnings that have not been handed out yet.
    pub(crate) fn drain_warnings(&mut self) -> Vec<String> {
        let start = std::mem::replace(&mut self.drained_warning_count, self.warnings.len());
        let strategy_warning = self.strategy.take_warning().into_iter();
        self.warnings[start..].iter().cloned().chain(strategy_warning).collect()
    }

    fn get_latest_trial(&self) -> Result<&Trial> {
        self.trial(self.trials().len().saturating_sub(1))
    }

    fn check_capacity(&self, new_count: usize) -> Result<()> {
        let count = self.trials().len();
        require!(
            count + new_count <= MAX_TRIALS,
            "the study has {count} trials and the limit is {MAX_TRIALS}, so these do not fit"
        );
        Ok(())
    }

    fn propose_trial(&mut self) -> Result<Begin> {
        self.check_capacity(1)?;
        self.check_can_propose()?;
        self.sync_strategy();
        // Until this proposal is committed, the strategy is ahead of the store.
        self.is_strategy_stale = self.store.is_some();
        let number = self.trials().len();
        let proposal = self.strategy.propose(&self.state.history, number)?;
        if self.store.is_some() {
            self.proposed_strategy_state = self.serialize_strategy();
        }
        Ok(Begin {
            direction: proposal.direction,
            sequence_index: proposal.drawn,
            started_at: Microseconds::now(),
            ..Begin::new(number, &proposal.params, proposal.origin)
        })
    }

    /// Makes the strategy take up the state of the latest proposal in the log.
    fn sync_strategy(&mut self) {
        if std::mem::take(&mut self.is_strategy_stale) {
            let state = self.committed_strategy_state.as_ref();
            self.strategy.load_state(state.map(|state| &*state.json));
        }
    }

    /// Completes a partial point, and leaves the strategy as it was.
    fn complete_point(&mut self, partial: &Params, number: usize) -> Result<Params> {
        let (space, seed) = (self.space().clone(), self.state.derive_trial_seed(number));
        let sample = || space.sample(seed.into());
        let params = space.complete_point(partial, || {
            self.sync_strategy();
            let saved_state = self.strategy.save_state();
            let proposal = self.strategy.propose(&self.state.history, number);
            self.strategy.load_state(saved_state.as_deref());
            // A point of the exploration sequence stays unused, and would be proposed every time.
            let proposal = proposal.ok().filter(|proposal| proposal.drawn.is_none());
            proposal.map_or_else(sample, |proposal| Ok(proposal.params))
        })?;
        if partial.is_partial() && self.history().contains_point(&params) {
            return space.complete_point(partial, sample);
        }
        Ok(params)
    }

    fn plan_trial_at(&mut self, params: &Params) -> Result<Begin> {
        self.check_capacity(1)?;
        let number = self.trials().len();
        let params = self.complete_point(params, number)?;
        Ok(Begin {
            direction: self.strategy.direction(&params, number),
            started_at: Microseconds::now(),
            ..Begin::new(number, &params, Origin::Given)
        })
    }

    fn serialize_strategy(&self) -> Option<StrategyState> {
        self.strategy
            .save_state()
            .map(|json| StrategyState { version: STRATEGY_STATE_VERSION, json })
    }

    /// The state from which the next proposal would start.
    fn export_strategy_state(&self) -> Option<StrategyState> {
        if self.is_strategy_stale {
            self.committed_strategy_state.clone()
        } else {
            self.serialize_strategy()
        }
    }

    fn set_committed_strategy_state(&mut self, state: Option<StrategyState>) {
        self.committed_strategy_state = state.filter(|state| {
            let (version, is_current) = (state.version, state.version == STRATEGY_STATE_VERSION);
            if !is_current {
                log::info!("the strategy state has version {version}, and is rebuilt");
            }
            is_current
        });
        self.is_strategy_stale = true;
    }
}
