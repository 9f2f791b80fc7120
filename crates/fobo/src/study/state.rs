//! The state that a log of events adds up to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rand::RngExt;

use super::shape::OutcomeShape;
use crate::curve::{Curve, Report};
use crate::error::{Error, Result, require};
use crate::history::{History, Source, get_rung};
use crate::outcome::Outcome;
use crate::random::{self, Purpose, derive_rng};
use crate::settings::Settings;
use crate::space::Space;
use crate::store::event::{Begin, End, Event, StoredSource};
use crate::time::Microseconds;
use crate::trial::{Period, Trial};

/// The worker of a running trial that was claimed.
#[derive(Clone, Copy)]
pub struct Assignment {
    /// `None` once it is released.
    pub worker: Option<u64>,
    pub attempt_count: usize,
    /// Whether its latest pause left a checkpoint.
    pub has_checkpoint: bool,
}

/// What is known of the reports of a running trial, besides its curve.
#[derive(Default)]
pub struct RunningTrial {
    /// The index of its best report in its curve.
    pub best_index: Option<usize>,
    /// That report, if it has more than its values.
    pub best_outcome: Option<Box<Outcome>>,
    /// How much of its report file has been read.
    pub file_offset: u64,
}

/// What the events of a trial hold besides the [`Trial`].
#[derive(Clone, Copy)]
pub struct TrialMetadata {
    pub sequence_index: Option<usize>,
    pub is_undefined: bool,
}

/// Sums over the trials that have ended.
#[derive(Default)]
pub struct CostTotals {
    pub cost: f64,
    /// Of the trials whose cost is told or is their seconds.
    measured_cost: f64,
    measured_count: usize,
}

impl CostTotals {
    pub fn get_mean_measured_cost(&self) -> Option<f64> {
        (self.measured_count > 0).then(|| self.measured_cost / self.measured_count as f64)
    }
}

pub struct StudyState {
    pub id: u64,
    pub space: Space,
    /// With the seed filled in.
    pub settings: Settings,
    pub tags: BTreeMap<String, String>,
    /// The earlier studies of a warm start, with their names.
    pub sources: Vec<(String, Arc<StoredSource>)>,
    pub trials: Vec<Trial>,
    /// By number.
    pub running: BTreeMap<usize, RunningTrial>,
    /// The numbers of the trials that have ended, in the order in which they did.
    pub end_order: Vec<usize>,
    pub history: History,
    pub shape: OutcomeShape,
    /// The number of the best of the trials that can be, the earliest in a tie.
    pub best: Option<usize>,
    pub assignments: BTreeMap<usize, Assignment>,
    pub totals: CostTotals,
    /// Whether a complete trial has had objectives other than those of its best report.
    has_distinct_reports: bool,
    /// The trials that have a result, pruned ones too.
    pub complete_count: usize,
    /// The trials that returned nothing, not even NaN.
    pub failed_count: usize,
    pub abandoned_count: usize,
    pub metadata: Vec<TrialMetadata>,
    /// The number of the first trial since the latest definition.
    pub first_current_trial: usize,
}

impl StudyState {
    pub fn new(space: Space, settings: Settings) -> Self {
        Self {
            id: random::generate_entropy_seed(),
            space,
            settings,
            tags: BTreeMap::new(),
            sources: Vec::new(),
            trials: Vec::new(),
            running: BTreeMap::new(),
            totals: CostTotals::default(),
            has_distinct_reports: false,
            end_order: Vec::new(),
            history: History::default(),
            shape: OutcomeShape::default(),
            best: None,
            assignments: BTreeMap::new(),
            complete_count: 0,
            failed_count: 0,
            abandoned_count: 0,
            metadata: Vec::new(),
            first_current_trial: 0,
        }
    }

    /// The state after the first event of a log, which must be a definition.
    pub fn from_definition(event: Option<Event>, declared: Option<&Space>) -> Result<Self> {
        let Some(Event::Define { space, settings, id }) = event else {
            return Err(Error::Invalid("the log does not start with a definition".into()));
        };
        settings.check()?;
        let declared = declared.filter(|declared| space == declared.to_schema());
        Ok(Self { id, ..Self::new(declared.cloned().map_or_else(|| space.build(), Ok)?, settings) })
    }

    pub fn from_events(events: Vec<Event>, declared: Option<&Space>) -> Result<Self> {
        let mut events = events.into_iter();
        let mut state = Self::from_definition(events.next(), declared)?;
        events.try_for_each(|event| state.apply(event, declared))?;
        Ok(state)
    }

    pub fn seed(&self) -> u64 {
        self.settings.seed.unwrap_or_default()
    }

    pub fn derive_trial_seed(&self, number: usize) -> u32 {
        derive_rng(self.seed(), Purpose::TrialSeed, number).random::<u32>() >> 1
    }

    /// Fails only on an event that fobo did not write, and then changes nothing. A log cannot hold
    /// predicates, so `declared` stands in for any stored space that it matches.
    pub fn apply(&mut self, event: Event, declared: Option<&Space>) -> Result<()> {
        match event {
            Event::Define { .. } => self.redefine(Self::from_definition(Some(event), declared)?)?,
            Event::Tag { key, text } => drop(self.tags.insert(key, text)),
            Event::Source { name, source } => {
                self.history.sources.push(encode_source(&name, &source, &self.space)?);
                self.sources.push((name, source));
            }
            Event::Begin(begin) => self.begin_trial(begin)?,
            Event::Retry { number, worker, slot, started_at } => {
                if let Some(assignment) = self.assignments.get_mut(&number) {
                    assignment.worker = Some(worker);
                    assignment.attempt_count += 1;
                    let trial = &mut self.trials[number];
                    trial.periods.pop_if(|period| period.duration.is_none());
                    if trial.periods.is_empty() {
                        trial.started_at = started_at.map(Microseconds::to_timestamp);
                    }
                    trial.periods.extend(slot.map(|slot| open_period(slot, started_at)));
                }
            }
            Event::Release { number } => {
                self.assignments.entry(number).and_modify(|assignment| assignment.worker = None);
            }
            Event::Curve { number, curve, best, cost } => {
                self.set_curve(number, curve, best, cost)?
            }
            Event::Pause { number, has_checkpoint, duration } => {
                let trial = self.get_running_trial(number)?;
                require!(!trial.is_paused, "trial {number} is paused twice");
                trial.is_paused = true;
                close_period(trial, duration.to_duration());
                self.assignments.entry(number).and_modify(|a| a.has_checkpoint = has_checkpoint);
                self.imply_time_cost(number);
                self.history.pause(number);
            }
            Event::Resume { number, worker, slot, started_at } => {
                let trial = self.get_running_trial(number)?;
                require!(trial.is_paused, "trial {number} is resumed, but is not paused");
                trial.is_paused = false;
                trial.periods.push(open_period(slot, started_at));
                self.assignments.entry(number).and_modify(|a| a.worker = Some(worker));
                self.history.resume(number);
            }
            Event::End { number, end, started_at, duration, cost } => {
                self.set_result(number, end)?;
                self.compare_with_reports(number);
                let trial = &mut self.trials[number];
                let outcome_cost = trial.outcome.as_ref().and_then(|outcome| outcome.cost);
                trial.told_cost = outcome_cost.or(cost).or(trial.told_cost);
                trial.started_at = started_at.map(Microseconds::to_timestamp).or(trial.started_at);
                trial.duration = duration.map(Microseconds::to_duration);
                if let Some(duration) = trial.duration {
                    close_period(trial, duration.saturating_sub(trial.sum_periods()));
                }
                trial.is_paused = false;
                self.running.remove(&number);
                self.assignments.remove(&number);
                self.end_order.push(number);
                self.observe_end(number);
            }
        }
        Ok(())
    }

    /// Appends a report to the curve of a running trial.
    pub fn apply_report(&mut self, number: usize, report: Report) -> Result<()> {
        let objective_count = self.settings.goals.len();
        let trial = self.get_running_trial(number)?;
        let index = trial.curve.len();
        trial.curve.push(&report, objective_count)?;
        trial.told_cost = report.cost.or(trial.told_cost);
        self.observe_new_reports(number, index, report.outcome);
        Ok(())
    }

    /// The result that a running trial would end with now.
    pub fn get_best_report(&self, number: usize) -> Option<Outcome> {
        let (running, trial) = (self.running.get(&number)?, &self.trials[number]);
        let index = running.best_index?;
        let outcome = running.best_outcome.as_deref().cloned();
        let outcome = outcome.unwrap_or_else(|| trial.curve.get_outcome(index));
        Some(Outcome { cost: trial.told_cost, ..outcome })
    }

    fn get_running_trial(&mut self, number: usize) -> Result<&mut Trial> {
        require!(self.running.contains_key(&number), "trial {number} is not running");
        Ok(&mut self.trials[number])
    }

    fn begin_trial(&mut self, begin: Begin) -> Result<()> {
        let Begin { params, origin, direction, sequence_index, worker, started_at, .. } = begin;
        let number = self.trials.len();
        require!(begin.number.is_none_or(|n| n == number), "trial {number} has another number");
        let params = self.space.wrap_stored_point(params)?;
        let params = if begin.is_stale { params.into_stale() } else { params };
        require!(
            direction.as_ref().is_none_or(|direction| direction.len() == params.len())
                && sequence_index.is_none_or(|index| u32::try_from(index).is_ok()),
            "trial {number} has an invalid direction or sequence index"
        );
        let trial = Trial {
            number,
            in_space: self.space.contains(&params),
            params,
            origin,
            seed: begin.seed.unwrap_or_else(|| self.derive_trial_seed(number)),
            direction,
            outcome: None,
            failure: None,
            started_at: started_at.map(Microseconds::to_timestamp),
            duration: None,
            curve: Curve::default(),
            periods: Vec::from_iter(begin.slot.map(|slot| open_period(slot, started_at))),
            removed_params: begin.removed_params,
            told_cost: None,
            implied_cost: None,
            is_abandoned: false,
            is_pruned: false,
            is_incomparable: false,
            is_paused: false,
        };
        self.history.begin(&trial);
        self.history.count_proposal(&trial, sequence_index);
        self.trials.push(trial);
        self.running.insert(number, RunningTrial::default());
        self.metadata.push(TrialMetadata { sequence_index, is_undefined: false });
        if worker.is_some() {
            let assignment = Assignment { worker, attempt_count: 1, has_checkpoint: false };
            self.assignments.insert(number, assignment);
        }
        Ok(())
    }

    fn set_curve(
        &mut self,
        number: usize,
        curve: Curve,
        best: Option<Box<Outcome>>,
        cost: Option<f64>,
    ) -> Result<()> {
        let is_valid = curve.has_objective_count(self.settings.goals.len());
        require!(is_valid, "the curve of trial {number} does not fit the study");
        let trial = self.get_running_trial(number)?;
        let known_count = trial.curve.len();
        if curve.len() > known_count {
            (trial.curve, trial.told_cost) = (curve, cost);
            self.observe_new_reports(number, known_count, best);
        }
        Ok(())
    }

    /// `outcome` holds the details of the best report, if that is one from `start` on.
    fn observe_new_reports(&mut self, number: usize, start: usize, outcome: Option<Box<Outcome>>) {
        let Some(running) = self.running.get_mut(&number) else { return };
        let (trial, best) = (&self.trials[number], running.best_index);
        running.best_index = observe_curve(&mut self.history, &self.settings, trial, start, best);
        if running.best_index != best {
            running.best_outcome = outcome;
        }
    }

    fn set_result(&mut self, number: usize, end: End) -> Result<()> {
        require!(self.running.contains_key(&number), "trial {number} ends, but is not running");
        let (trial, is_pruned) = (&mut self.trials[number], matches!(end, End::Pruned(_)));
        match end {
            End::Complete(outcome) | End::Pruned(outcome) => {
                require!(
                    outcome.is_normalized(self.space.params().len(), self.settings.goals.len()),
                    "the result of trial {number} does not fit the study"
                );
                self.shape.record(&outcome)?;
                (trial.outcome, trial.is_pruned) = (Some(outcome), is_pruned);
                self.complete_count += 1;
            }
            End::Undefined(reason) => {
                trial.failure = Some(reason);
                self.metadata[number].is_undefined = true;
            }
            End::Failed(reason) => {
                trial.failure = Some(reason);
                self.failed_count += 1;
            }
            End::Abandoned(reason) => {
                (trial.failure, trial.is_abandoned) = (Some(reason), true);
                self.abandoned_count += 1;
            }
        }
        Ok(())
    }

    /// Keeps pruned trials from being the best once a result shows that reports are no results.
    fn compare_with_reports(&mut self, number: usize) {
        let trial = &self.trials[number];
        let result =
            trial.outcome.as_ref().filter(|_| !trial.is_pruned && !self.has_distinct_reports);
        let differs = result.zip(self.get_best_report(number)).is_some_and(|(result, report)| {
            result.objectives.iter().zip(&report.objectives).any(|(a, b)| a.value != b.value)
        });
        if differs {
            (self.has_distinct_reports, self.best) = (true, None);
            self.trials.iter_mut().for_each(|trial| trial.is_incomparable = trial.is_pruned);
            (0..self.trials.len()).for_each(|number| self.update_best(number));
        }
        let trial = &mut self.trials[number];
        trial.is_incomparable = trial.is_pruned && self.has_distinct_reports;
    }

    fn imply_time_cost(&mut self, number: usize) {
        let trial = &mut self.trials[number];
        let duration = trial.duration.or_else(|| trial.is_paused.then(|| trial.sum_periods()));
        let seconds = duration.as_ref().map(Duration::as_secs_f64);
        trial.implied_cost = seconds.filter(|_| self.settings.time_as_cost);
    }

    fn observe_end(&mut self, number: usize) {
        self.imply_time_cost(number);
        let (trial, totals) = (&mut self.trials[number], &mut self.totals);
        if trial.is_abandoned {
            return self.history.discard(trial);
        }
        match trial.told_cost.or(trial.implied_cost) {
            Some(cost) => {
                totals.measured_cost += cost;
                totals.measured_count += 1;
            }
            None => trial.implied_cost = totals.get_mean_measured_cost(),
        }
        totals.cost += trial.cost();
        self.history.finish(trial, &self.settings.goals);
        self.update_best(number);
    }

    fn update_best(&mut self, number: usize) {
        let (can_be_best, sign) =
            (self.trials[number].can_be_best(), self.settings.goals[0].sign());
        let rank = |n: usize| (self.trials[n].value().map(|value| sign * value), n);
        if can_be_best && self.best.is_none_or(|best| rank(number) < rank(best)) {
            self.best = Some(number);
        }
    }

    /// Carries the trials over into another space, where the guarantee counts anew.
    fn redefine(&mut self, Self { id, space, settings, .. }: Self) -> Result<()> {
        require!(
            self.trials.is_empty() || settings.goals == self.settings.goals,
            "the goals change after the first trial"
        );
        let sources = self.sources.iter().map(|(name, source)| encode_source(name, source, &space));
        let sources = sources.collect::<Result<_>>()?;
        let migrate = |trial: &Trial| trial.migrate_to(&space);
        self.trials = self.trials.iter().map(migrate).collect::<Result<_>>()?;
        (self.id, self.space, self.settings) = (id, space, settings);
        (self.history, self.best, self.totals) = Default::default();
        self.history.sources = sources;
        self.first_current_trial = self.trials.len();
        for number in Vec::from_iter(self.end_order.iter().chain(self.running.keys()).copied()) {
            let trial = &self.trials[number];
            self.history.begin(trial);
            observe_curve(&mut self.history, &self.settings, trial, 0, None);
            if trial.is_paused {
                self.imply_time_cost(number);
                self.history.pause(number);
            } else if !self.running.contains_key(&number) {
                self.observe_end(number);
            }
        }
        Ok(())
    }
}

fn open_period(worker_slot: usize, started_at: Option<Microseconds>) -> Period {
    let started_at = started_at.map_or(SystemTime::UNIX_EPOCH, Microseconds::to_timestamp);
    Period { worker_slot, started_at, duration: None }
}

fn close_period(trial: &mut Trial, duration: Duration) {
    if let Some(period) = trial.periods.last_mut() {
        period.duration.get_or_insert(duration);
    }
}

/// Gives `history` the reports from `start` on that it needs: the first of each rung, and the
/// latest. `best` is the index of the best report before them, and the new one is returned.
fn observe_curve(
    history: &mut History,
    settings: &Settings,
    trial: &Trial,
    start: usize,
    mut best: Option<usize>,
) -> Option<usize> {
    let (curve, max_steps) = (&trial.curve, settings.max_steps.unwrap_or(u64::MAX));
    let count_steps = |index: usize| curve.count_steps_at(curve.steps()[index]).min(max_steps);
    let mut previous_count = start.checked_sub(1).map_or(0, count_steps);
    let last_count = curve.step_count().min(max_steps);
    for index in start..curve.len() {
        if curve.is_improvement(index, best, &settings.goals) {
            best = Some(index);
        }
        let count = count_steps(index);
        let is_new_rung = previous_count == 0 || get_rung(count) > get_rung(previous_count);
        if is_new_rung || count == last_count && count > previous_count {
            let mut outcome = curve.get_outcome(best.unwrap_or(index));
            if best.is_none() {
                outcome.objectives.fill(f64::NAN.into());
            }
            history.report(trial.number, count, &outcome, &settings.goals);
        }
        previous_count = count;
    }
    best
}

/// The results of an earlier study, in the unit cube of `space`.
fn encode_source(name: &str, source: &StoredSource, space: &Space) -> Result<Source> {
    let source_space = Space::new(source.params.iter().cloned())?;
    let rows = source.points.chunks(source.params.len());
    require!(rows.len() == source.losses.len(), "the points of {name} do not match its losses");
    let encode =
        |row: &[f64]| Ok(space.encode_foreign(&source_space.wrap_stored_point(row.to_vec())?));
    Ok(Source::new(name.into(), rows.map(encode).collect::<Result<_>>()?, source.losses.clone()))
}
