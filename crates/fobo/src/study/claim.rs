//! Shares a budget between workers, pauses their trials, and reassigns those of dead ones.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use super::Study;
use super::results::{Conclusion, TrialResult};
use super::state::StudyState;
use crate::error::{Error, Result, require};
use crate::space::Params;
use crate::store::event::{Begin, End, Event};
use crate::store::{Access, Lease, Leases};
use crate::time::Microseconds;
use crate::trial::Trial;

/// A trial is abandoned once this many workers have left it unfinished.
const MAX_ATTEMPTS: usize = 3;

/// What a worker should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Evaluate the trial with this number, then tell, fail or release it.
    Trial(usize),
    /// Nothing for now: the remaining trials are running in live workers, perhaps in this one.
    Wait,
    /// Nothing: the budget is spent.
    Spent,
}

/// A [`Claim`], for a run that may pause trials and limit their cost.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Evaluate(usize),
    Resume(usize),
    /// This paused trial has ended.
    Discard(usize),
    Wait,
    Spent,
}

/// What a claim may spend. The default allows nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub budget: usize,
    pub cost_budget: f64,
    pub max_paused: usize,
}

/// The events to write, and the task that follows. Without a task, the claim is decided again.
type Plan = (Option<Task>, Vec<Event>);

/// This study, as the owner of claimed trials.
#[derive(Default)]
pub(super) struct Worker {
    /// Held for as long as it has trials in a store.
    lease: Option<Lease>,
    has_removed_stale_leases: bool,
    /// The trials that it has claimed and has neither ended nor released, whatever the log says.
    claimed_trials: HashSet<usize>,
    /// How many of its own trials it has abandoned since one last completed or failed.
    consecutive_abandoned_count: usize,
}

impl Worker {
    pub fn has_claimed(&self, number: usize) -> bool {
        self.claimed_trials.contains(&number)
    }

    pub fn record_end(&mut self, number: usize) {
        self.claimed_trials.remove(&number);
        self.consecutive_abandoned_count = 0;
    }

    pub fn release_lease(&mut self) {
        self.lease = None;
    }

    pub fn release_unused_lease(&mut self, state: &StudyState) {
        self.lease.take_if(|lease| {
            !state.assignments.values().any(|assignment| assignment.worker == Some(lease.worker))
        });
    }
}

impl Study {
    /// Takes an orphan or a new trial for this process to evaluate, within a budget that counts
    /// every trial of the study but the abandoned ones. Unlike a trial from [`ask`](Self::ask), a
    /// claimed one becomes an orphan if the process dies or drops the study.
    pub fn claim(&mut self, budget: usize) -> Result<Claim> {
        let limits = Limits { budget, cost_budget: f64::INFINITY, max_paused: 0 };
        loop {
            return Ok(match self.claim_task(limits, |_| None)? {
                Task::Evaluate(number) | Task::Resume(number) => Claim::Trial(number),
                Task::Discard(_) => continue,
                Task::Wait => Claim::Wait,
                Task::Spent => Claim::Spent,
            });
        }
    }

    /// Gives up a claimed trial, so that it is tried again. After three attempts it is abandoned:
    /// it fails, and does not count against the budget.
    pub fn release(&mut self, number: usize) -> Result<()> {
        let mut is_abandoned = false;
        self.transact(Access::Write, |study| {
            study.trial(number)?;
            let Some(assignment) = study.state.assignments.get(&number) else {
                return Ok(Vec::new());
            };
            if assignment.worker.is_none() || assignment.worker != study.get_worker_id() {
                return Ok(Vec::new());
            }
            is_abandoned =
                assignment.attempt_count >= MAX_ATTEMPTS && !study.trials()[number].is_paused();
            if is_abandoned {
                return Ok(study.plan_abandonment(number, describe_max_attempts()));
            }
            Ok(vec![Event::Release { number }])
        })?;
        self.worker.claimed_trials.remove(&number);
        self.worker.consecutive_abandoned_count += usize::from(is_abandoned);
        Ok(())
    }

    /// Gives up every claimed trial, as dropping the study would. It writes nothing to a store, so
    /// it works also while that is locked or its disk is full.
    pub fn release_all(&mut self) -> Result<()> {
        self.worker.release_lease();
        self.worker.claimed_trials.clear();
        // Only a study in memory, which needs no lease, still has any.
        self.list_assigned_trials().into_iter().try_for_each(|number| self.release(number))
    }

    /// How many trials count against a budget: all but the abandoned ones.
    pub fn spent(&self) -> usize {
        self.trials().len() - self.state.abandoned_count
    }

    /// The numbers of the running trials that this study has claimed and has not paused.
    pub fn claimed(&self) -> Vec<usize> {
        let mut numbers = self.list_assigned_trials();
        numbers.retain(|&number| !self.trials()[number].is_paused());
        numbers
    }

    /// How many trials count against a budget and are in no worker's hands.
    pub(crate) fn count_settled_trials(&self) -> usize {
        self.spent() - self.state.assignments.len()
    }

    pub(crate) fn consecutive_abandoned_count(&self) -> usize {
        self.worker.consecutive_abandoned_count
    }

    /// Pauses a claimed trial, which frees its worker slot.
    pub(crate) fn pause(&mut self, number: usize, has_checkpoint: bool) -> Result<()> {
        let paused_at = SystemTime::now();
        self.transact(Access::Write, |study| {
            let trial = study.trial(number)?;
            require!(!trial.curve.is_empty(), "trial {number} has no report, so it cannot pause");
            // Another worker has the trial if this one has lost its lease.
            let Some(period) = trial.periods.last().filter(|_| study.claimed().contains(&number))
            else {
                return Ok(Vec::new());
            };
            let elapsed = paused_at.duration_since(period.started_at).unwrap_or_default();
            let duration = Microseconds::from_duration(elapsed)?;
            let pause = Event::Pause { number, has_checkpoint, duration };
            Ok(study.state.make_curve_event(number).into_iter().chain([pause]).collect())
        })?;
        self.worker.claimed_trials.remove(&number);
        self.prunable_trials.remove(&number);
        Ok(())
    }

    /// Like [`claim`](Self::claim), but a new trial goes to the point that `select_start` returns,
    /// if any. That is called under the store's lock, so that no two workers take one point.
    pub(crate) fn claim_task(
        &mut self,
        limits: Limits,
        select_start: impl Fn(&Self) -> Option<Params>,
    ) -> Result<Task> {
        self.stage_pending_settings()?;
        loop {
            let mut task = None;
            self.transact(Access::Write, |study| {
                let events;
                (task, events) = study.plan_task(limits, &select_start)?;
                Ok(events)
            })?;
            if let Some(Task::Evaluate(number) | Task::Resume(number)) = task {
                self.worker.claimed_trials.insert(number);
            }
            if let Some(task) = task {
                return Ok(task);
            }
        }
    }

    fn plan_task(
        &mut self,
        limits: Limits,
        select_start: impl Fn(&Self) -> Option<Params>,
    ) -> Result<Plan> {
        let is_paused = |number: &usize| self.trials()[*number].is_paused();
        let (mut paused, orphans): (Vec<_>, Vec<_>) =
            self.find_orphans()?.into_iter().partition(is_paused);
        if let Some(&lost) = paused.iter().find(|n| !self.state.assignments[n].has_checkpoint) {
            return self.plan_discard(lost);
        }
        if !orphans.is_empty() {
            return self.plan_orphan(&orphans, limits);
        }
        paused.extend(self.list_assigned_trials().into_iter().filter(is_paused));
        paused.sort_unstable();

        // Reserving the cost of the running trials keeps the excess to about one trial.
        let is_busy = self.list_active_trials().next().is_some();
        let reserved = self.list_active_trials().map(|trial| self.estimate_remaining_cost(trial));
        let is_affordable = reserved.sum::<f64>() + self.spent_cost() < limits.cost_budget;
        if !paused.is_empty() {
            self.sync_strategy();
            let may_resume = is_affordable && limits.max_paused > 0;
            let select = || self.strategy.select_resumed(self.history(), &paused);
            if let Some(number) = may_resume.then(select).flatten() {
                self.check_can_propose()?;
                let slot = self.select_slot(&[], self.trials()[number].worker_slot());
                let (worker, started_at) = (self.register_worker()?, Microseconds::now());
                let resume = Event::Resume { number, worker, slot, started_at };
                return Ok((Some(Task::Resume(number)), vec![resume]));
            }
            if paused.len() > limits.max_paused {
                return self.plan_discard(self.strategy.select_evicted(self.history(), &paused));
            }
        }

        let begin =
            (is_affordable && self.spent() < limits.budget).then(|| match select_start(self) {
                Some(start) => self.check_can_propose().and_then(|()| self.plan_trial_at(&start)),
                None => self.propose_trial(),
            });
        match begin {
            None | Some(Err(Error::Exhausted)) if is_busy => Ok((Some(Task::Wait), Vec::new())),
            None | Some(Err(Error::Exhausted)) if !paused.is_empty() => {
                self.plan_discard(self.strategy.select_evicted(self.history(), &paused))
            }
            None => Ok((Some(Task::Spent), Vec::new())),
            Some(begin) => {
                let begin = Begin { slot: Some(self.select_slot(&[], None)), ..begin? };
                let begin = Begin { worker: Some(self.register_worker()?), ..begin };
                Ok((Some(Task::Evaluate(self.trials().len())), vec![Event::Begin(begin)]))
            }
        }
    }

    /// Retries or ends the first of the `orphans`.
    fn plan_orphan(&mut self, orphans: &[usize], limits: Limits) -> Result<Plan> {
        let number = orphans[0];
        if self.state.assignments[&number].attempt_count >= MAX_ATTEMPTS {
            return Ok((None, self.plan_abandonment(number, describe_max_attempts())));
        }
        let orphan_cost: f64 = orphans.iter().map(|&number| self.get_reported_cost(number)).sum();
        if self.spent() - orphans.len() >= limits.budget
            || self.spent_cost() - orphan_cost >= limits.cost_budget
        {
            if self.state.get_best_report(number).is_some() {
                // When its worker stopped is unknown, so its open period counts as empty.
                let started_at = self.trials()[number].periods.last().map(|p| p.started_at);
                return Ok((None, self.plan_pruning(number, started_at)?));
            }
            let reason = "its worker stopped, and the run ended without it";
            return Ok((None, self.plan_abandonment(number, reason.into())));
        }
        self.check_can_propose()?;
        let slot = Some(self.select_slot(orphans, None));
        let (worker, started_at) = (self.register_worker()?, Microseconds::now());
        Ok((Some(Task::Evaluate(number)), vec![Event::Retry { number, worker, slot, started_at }]))
    }

    fn plan_discard(&self, number: usize) -> Result<Plan> {
        Ok((Some(Task::Discard(number)), self.plan_pruning(number, None)?))
    }

    fn plan_pruning(&self, number: usize, finished_at: Option<SystemTime>) -> Result<Vec<Event>> {
        let conclusion = Conclusion::BestReport { is_pruned: true };
        let finished_at = finished_at.unwrap_or_else(SystemTime::now);
        self.plan_result(&TrialResult { number, conclusion, finished_at }, false)
    }

    fn plan_abandonment(&self, number: usize, reason: String) -> Vec<Event> {
        let end = Event::new_end(number, End::Abandoned(reason));
        self.state.make_curve_event(number).into_iter().chain([end]).collect()
    }

    /// The `preferred` worker slot if it is free, or else the lowest free one. `orphans` hold none.
    fn select_slot(&self, orphans: &[usize], preferred: Option<usize>) -> usize {
        let holders = self.list_active_trials().filter(|trial| !orphans.contains(&trial.number));
        let used: HashSet<_> = holders.filter_map(Trial::worker_slot).collect();
        let mut candidates = preferred.into_iter().chain(0..=used.len());
        candidates.find(|slot| !used.contains(slot)).unwrap_or_default()
    }

    /// The trials of all workers that are not paused.
    fn list_active_trials(&self) -> impl Iterator<Item = &Trial> {
        let trials = self.state.assignments.keys().map(|&number| &self.trials()[number]);
        trials.filter(|trial| !trial.is_paused())
    }

    /// The numbers of this worker's trials, paused ones too.
    fn list_assigned_trials(&self) -> Vec<usize> {
        let id = self.get_worker_id();
        let assignments = self.state.assignments.iter();
        assignments.filter(|(_, a)| id.is_some() && a.worker == id).map(|(&n, _)| n).collect()
    }

    /// The running trials that were released, or whose worker is dead.
    fn find_orphans(&self) -> Result<Vec<usize>> {
        let mut is_alive: HashMap<u64, bool> =
            self.get_worker_id().map(|id| (id, true)).into_iter().collect();
        let mut orphans = Vec::new();
        for (&number, assignment) in &self.state.assignments {
            if let Some((worker, store)) = assignment.worker.zip(self.store.as_ref())
                && !is_alive.contains_key(&worker)
            {
                is_alive.insert(worker, Leases(store).is_held(worker)?);
            }
            if assignment.worker.is_none_or(|worker| is_alive.get(&worker) != Some(&true)) {
                orphans.push(number);
            }
        }
        Ok(orphans)
    }

    /// The id under which it holds trials. A study in memory is its own only worker.
    fn get_worker_id(&self) -> Option<u64> {
        let lease = self.worker.lease.as_ref().filter(|lease| !lease.is_inherited());
        if self.store.is_some() { lease.map(|lease| lease.worker) } else { Some(0) }
    }

    /// Its worker id, with a new lease if it has a store and holds none.
    fn register_worker(&mut self) -> Result<u64> {
        let (None, Some(store)) = (self.get_worker_id(), &self.store) else {
            return Ok(self.get_worker_id().unwrap_or_default());
        };
        let leases = Leases(store);
        if !std::mem::replace(&mut self.worker.has_removed_stale_leases, true) {
            leases.remove_stale_files();
        }
        Ok(self.worker.lease.insert(leases.acquire()?).worker)
    }
}

fn describe_max_attempts() -> String {
    format!("its worker stopped before it ended, {MAX_ATTEMPTS} times")
}
