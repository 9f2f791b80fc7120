//! Ends trials with their results, and adds results that were obtained elsewhere.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::change::Change;
use super::shape::OutcomeShape;
use super::{MAX_TRIALS, Study};
use crate::curve::{Curve, Report};
use crate::error::{Error, Result, require};
use crate::outcome::{Outcome, is_valid_cost};
use crate::settings::Goal;
use crate::space::Params;
use crate::store::Access;
use crate::store::event::{Begin, End, Event};
use crate::time::Microseconds;
use crate::trial::{Origin, State, Trial};

/// An outcome, or why an evaluation failed.
type EvaluationResult = std::result::Result<Outcome, String>;

/// One row for [`Study::record_all`].
#[derive(Clone, Debug)]
pub struct Record {
    /// The point that was evaluated.
    pub params: Params,
    /// The outcome, or why the evaluation failed.
    pub result: EvaluationResult,
    /// The running trial that this row ends. `None` adds a new trial.
    pub number: Option<usize>,
    /// When the evaluation started, if that is known.
    pub started_at: Option<SystemTime>,
    /// How long the evaluation took, if that is known.
    pub duration: Option<Duration>,
    /// Whether the evaluation was stopped early, with `result` as its best report.
    pub is_pruned: bool,
    /// Its intermediate results, by step. A running trial keeps its own, if it has as many.
    pub reports: Vec<(u64, Outcome)>,
}

impl Record {
    /// A row that adds a new trial with unknown times.
    pub fn new(params: Params, result: EvaluationResult) -> Self {
        let (number, started_at, duration, is_pruned, reports) = Default::default();
        Self { params, result, number, started_at, duration, is_pruned, reports }
    }
}

/// What a trial ends with.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "it is short-lived")]
pub(crate) enum Conclusion {
    Result(EvaluationResult),
    Pruned(Outcome),
    BestReport { is_pruned: bool },
}

/// The result of a trial, as the caller gave it.
pub(crate) struct TrialResult {
    pub number: usize,
    pub conclusion: Conclusion,
    pub finished_at: SystemTime,
}

impl TrialResult {
    /// For an evaluation that has just finished.
    pub fn new(number: usize, conclusion: Conclusion) -> Self {
        Self { number, conclusion, finished_at: SystemTime::now() }
    }
}

impl Study {
    /// Ends a trial with its result. A value that is not finite makes it a failed one. Telling the
    /// same result again does nothing.
    ///
    /// In a store, the result is on the disk when this returns `Ok`. If the write fails, the study
    /// keeps the result as [unsaved](Self::unsaved_trials).
    pub fn tell(&mut self, number: usize, outcome: impl Into<Outcome>) -> Result<&Trial> {
        self.end_trial(TrialResult::new(number, Conclusion::Result(Ok(outcome.into()))))
    }

    /// Ends a trial that has no result.
    pub fn fail(&mut self, number: usize, reason: impl Into<String>) -> Result<&Trial> {
        self.end_trial(TrialResult::new(number, Conclusion::Result(Err(reason.into()))))
    }

    /// Records a result from elsewhere. If its point violates a known constraint, the models learn
    /// from it, but it is never the best.
    pub fn add(&mut self, params: &Params, outcome: impl Into<Outcome>) -> Result<&Trial> {
        self.add_all([(params.clone(), Ok(outcome.into()))]).map_err(|error| match error {
            Error::Row { reason, .. } => Error::Invalid(reason),
            other => other,
        })?;
        self.get_latest_trial()
    }

    /// Records all of these results or none. A row with `Err(reason)` is a failed trial.
    pub fn add_all(
        &mut self,
        rows: impl IntoIterator<Item = (Params, EvaluationResult)>,
    ) -> Result<()> {
        self.record_all(rows.into_iter().map(|(params, result)| Record::new(params, result)))
    }

    /// Like [`add_all`](Self::add_all), but a row may carry its times, and may end a running trial.
    pub fn record_all(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let records: Vec<_> = records.into_iter().take(MAX_TRIALS + 1).collect();
        self.transact(Access::Write, |study| {
            study.check_capacity(records.iter().filter(|row| row.number.is_none()).count())?;
            let mut batch = Batch {
                events: Vec::with_capacity(2 * records.len()),
                shape: study.state.shape.clone(),
                next_number: study.trials().len(),
                ended_trials: HashSet::new(),
            };
            for (index, record) in records.into_iter().enumerate() {
                let planned = study.plan_record(record, &mut batch);
                planned.map_err(|cause| Error::Row { index, reason: cause.to_string() })?;
            }
            Ok(batch.events)
        })
    }

    pub(crate) fn end_trial(&mut self, result: TrialResult) -> Result<&Trial> {
        let (number, is_claimed) = (result.number, self.worker.has_claimed(result.number));
        let written = self.transact(Access::Write, |study| study.plan_result(&result, is_claimed));
        let is_kept = match written {
            Ok(()) => true,
            Err(Error::Store(_) | Error::Interrupted) => {
                self.plan_result(&result, is_claimed).is_ok()
                    && self.stage(Change::Result(result)).is_ok()
            }
            Err(_) => false,
        };
        if is_kept {
            self.worker.record_end(number);
            self.prunable_trials.remove(&number);
        }
        written.and_then(|()| self.trial(number))
    }

    /// The events of a result. With `keeps_conflict`, a result for a trial that has ended with
    /// another one becomes a trial of its own: it cost as much as any other.
    pub(super) fn plan_result(
        &self,
        &TrialResult { number, ref conclusion, finished_at }: &TrialResult,
        keeps_conflict: bool,
    ) -> Result<Vec<Event>> {
        let trial = self.trial(number)?;
        let is_running = trial.state() == State::Running;
        let convert = |result: EvaluationResult, is_pruned| {
            let (shape, direction) = (&mut self.state.shape.clone(), trial.direction.as_deref());
            let cost = get_cost_of_failure(&result);
            self.make_end(result, is_pruned, &trial.params, direction, shape).map(|end| (end, cost))
        };
        let (end, cost) = match *conclusion {
            Conclusion::Result(ref result) => convert(result.clone(), false)?,
            Conclusion::Pruned(ref outcome) => convert(Ok(outcome.clone()), true)?,
            Conclusion::BestReport { .. } if !is_running => return Ok(Vec::new()),
            Conclusion::BestReport { is_pruned } => (self.make_report_end(trial, is_pruned)?, None),
        };
        if is_running {
            let duration = measure_duration(trial, finished_at);
            let end = Event::End { number, end, started_at: None, duration, cost };
            return Ok(self.state.make_curve_event(number).into_iter().chain([end]).collect());
        }
        let is_repeat = match (&end, &trial.outcome) {
            (End::Complete(new) | End::Pruned(new), Some(old)) => new.eq_with_nan(old),
            (End::Complete(_) | End::Pruned(_), None) | (_, Some(_)) => false,
            (_, None) => true,
        };
        if is_repeat {
            return Ok(Vec::new());
        }
        require!(
            keeps_conflict,
            "trial {number} has already ended with another result: add this one as a new trial"
        );
        let number = self.trials().len();
        let begin = Event::Begin(Begin::new(number, &trial.params, Origin::Added));
        Ok(vec![begin, Event::End { number, end, started_at: None, duration: None, cost }])
    }

    /// How a running trial ends with its best report.
    fn make_report_end(&self, trial: &Trial, is_pruned: bool) -> Result<End> {
        let number = trial.number;
        require!(!trial.curve.is_empty(), "trial {number} has neither a result nor a report");
        let Some(outcome) = self.state.get_best_report(number) else {
            let reason = trial.curve.get_outcome(0).failure().unwrap_or_default();
            return Ok(End::Undefined(format!("no report is finite: {reason}")));
        };
        let shape = &self.state.shape;
        if is_pruned && outcome.constraints.is_empty() && shape.has_constraints() {
            // It is not known to be feasible, so it must never be the best trial.

            return Ok(End::Pruned(Outcome { is_marked_infeasible: true, ..outcome }));
        }
        Ok(match shape.check(&outcome) {
            Ok(()) if is_pruned => End::Pruned(outcome),
            Ok(()) => End::Complete(outcome),
            Err(_) if outcome.constraints.is_empty() && shape.has_constraints() => {
                End::Undefined("it ended before its constraints were measured".into())
            }
            Err(cause) => End::Undefined(cause.to_string()),
        })
    }

    fn plan_record(&self, record: Record, batch: &mut Batch) -> Result<()> {
        let params = self.space().named_point(record.params.named())?;
        let started_at = record.started_at.map(Microseconds::from_timestamp).transpose()?;
        let mut duration = record.duration.map(Microseconds::from_duration).transpose()?;
        let (number, direction) = match record.number {
            Some(number) => {
                let trial = self.trial(number)?;
                require!(
                    trial.state() == State::Running && batch.ended_trials.insert(number),
                    "trial {number} has already ended"
                );
                require!(trial.params == params, "trial {number} is at {:?}", trial.params);
                duration = duration.or_else(|| measure_duration(trial, SystemTime::now()));
                (number, trial.direction.as_deref())
            }
            None => {
                let number = batch.next_number;
                batch.events.push(Event::Begin(Begin::new(number, &params, Origin::Added)));
                batch.next_number += 1;
                (number, None)
            }
        };
        let (mut curve, mut curve_cost) = (Curve::default(), None);
        for (index, (step, outcome)) in record.reports.into_iter().enumerate() {
            let report = Report::new(index, step, outcome.into_report(&self.declared_space)?);
            curve.push(&report, self.state.settings.goals.len())?;
            curve_cost = report.cost.or(curve_cost);
        }
        batch.events.extend(record.number.and_then(|number| self.state.make_curve_event(number)));
        if !curve.is_empty() {
            batch.events.push(Event::Curve { number, curve, best: None, cost: curve_cost });
        }
        let cost = get_cost_of_failure(&record.result);
        let end =
            self.make_end(record.result, record.is_pruned, &params, direction, &mut batch.shape)?;
        batch.events.push(Event::End { number, end, started_at, duration, cost });
        Ok(())
    }

    /// Checks the result at `params`, and converts it to the form that the log keeps.
    fn make_end(
        &self,
        result: EvaluationResult,
        is_pruned: bool,
        params: &Params,
        direction: Option<&[f64]>,
        shape: &mut OutcomeShape,
    ) -> Result<End> {
        let mut outcome = match result {
            Ok(outcome) => outcome.with_residual_objective()?,
            Err(reason) => return Ok(End::Failed(reason)),
        };
        if let Some(reason) = outcome.failure() {
            return Ok(End::Undefined(reason));
        }
        let goals = &self.state.settings.goals;
        let (actual, expected) = (outcome.objectives.len(), goals.len());
        require!(
            actual == expected,
            "the result has {actual} objectives, but the study has {expected}"
        );
        require!(
            outcome.residuals.is_none() || goals == &[Goal::Minimize],
            "residuals need a single objective that is minimized"
        );
        let (from, to) = (&self.declared_space, self.space());
        let direction = direction.map(|direction| from.reorder(to, direction, 0.0));
        let used_direction = outcome.direction.as_deref().or(direction.as_deref());
        let is_zero = |direction: &[f64]| direction.iter().all(|&entry| entry == 0.0);
        // Where no continuous parameter is active, the direction is zero and a slope says nothing.
        let is_degenerate = direction.as_deref().is_some_and(is_zero) || !has_active_float(params);
        if is_degenerate && used_direction.is_some_and(is_zero) {
            outcome.remove_slopes();
        }
        let outcome = outcome.normalize(from, direction.as_deref())?;
        shape.check(&outcome).and_then(|()| shape.record(&outcome))?;
        let outcome = outcome.migrate(from, to);
        Ok(if is_pruned { End::Pruned(outcome) } else { End::Complete(outcome) })
    }
}

/// The events of the rows so far, and what they imply for the next row.
struct Batch {
    events: Vec<Event>,
    shape: OutcomeShape,
    next_number: usize,
    ended_trials: HashSet<usize>,
}

fn has_active_float(params: &Params) -> bool {
    let mut pairs = params.space().params().iter().zip(params.iter());
    pairs.any(|(param, value)| param.is_continuous() && !value.is_nan())
}

/// The told cost of an outcome that fails its trial, and so is not kept.
fn get_cost_of_failure(result: &EvaluationResult) -> Option<f64> {
    let outcome = result.as_ref().ok()?;
    outcome.cost.filter(|&cost| is_valid_cost(cost) && outcome.failure().is_some())
}

/// The time that a trial has run, without its pauses. A system clock that was set back gives 0.
fn measure_duration(trial: &Trial, finished_at: SystemTime) -> Option<Microseconds> {
    let started_at = trial.periods.last().map(|period| period.started_at).or(trial.started_at)?;
    let latest = finished_at.duration_since(started_at).ok().filter(|_| !trial.is_paused());
    Microseconds::from_duration(trial.sum_periods() + latest.unwrap_or_default()).ok()
}
