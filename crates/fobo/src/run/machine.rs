//! The worker loop as a state machine. Each interface only starts, polls and stops evaluations.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use super::convergence::ConvergenceTest;
use super::ending::Ending;
use super::rules::Rules;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::space::Params;
use crate::study::{Conclusion, Limits, Study, Task, TrialResult};
use crate::trial::{Origin, State, Trial};

/// An objective that fails this often before it ever succeeds is taken to be broken. NaN does not
/// count, since it shows that the objective runs.
const MAX_INITIAL_FAILURES: usize = 8;
/// This many consecutive abandoned trials mean that workers die whatever the point.
const MAX_CONSECUTIVE_ABANDONED: usize = 5;

/// What the loop of a run should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Evaluate the trial with this number from its start, then [finish](Run::finish) it.
    Evaluate(usize),
    /// Continue this paused trial. A process that has died may have paused it, with a checkpoint.
    Resume(usize),
    /// This paused trial has ended as pruned: free whatever the loop holds for it.
    Discard(usize),
    /// Call again when one of the loop's own trials ends, or after [`Run::POLL_INTERVAL`].
    Wait,
    /// Stop. None of the loop's own trials is running, nor paused unless it was interrupted.
    Done(Ending),
}

/// What an evaluation should do after a report. It takes effect in [`Run::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    /// Do the next step.
    Continue,
    /// Stop in a way that can be resumed.
    Pause,
    /// Stop for good.
    Stop,
}

/// How an evaluation ended.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "it is short-lived")]
pub enum Completion {
    /// It ran to its end and has this result, whatever was decided.
    Returned(Outcome),
    /// It ran to its end, and its best report is its result.
    Finished,
    /// It was stopped. The trial is pruned, or complete if it has done `max_steps`.
    Stopped,
    /// It was suspended after [`Decision::Pause`].
    Paused {
        /// Whether another process could resume it. If not, it is pruned when this one dies.
        has_checkpoint: bool,
    },
    /// It failed for this reason.
    Failed(String),
    /// Its worker died, so the trial is tried again.
    Lost,
}

/// What a [`Progress`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgressUnit {
    /// Trials, towards `budget`.
    Trials,
    /// Cost, towards `cost_budget`.
    Cost,
    /// Seconds, towards `time_limit`.
    Seconds,
}

/// How far a run is towards one of its limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// At most `total`.
    pub done: f64,
    /// `None` if the run has no limit of trials, cost or time.
    pub total: Option<f64>,
    /// What the two count.
    pub unit: ProgressUnit,
}

impl Progress {
    /// From 0 to 1.
    pub fn fraction(&self) -> Option<f64> {
        self.total.map(|total| if self.done < total { self.done / total } else { 1.0 })
    }
}

/// One call of the objective.
#[derive(Debug, Default)]
struct Attempt {
    /// The step of its latest report.
    last_step: u64,
    /// The last step that an earlier call has stored, and that this one may repeat.
    stored_step: Option<u64>,
    is_resumed: bool,
}

/// A run under way. Call [`step`](Self::step) whenever a worker is free, pass each intermediate
/// result to [`report`](Self::report), and [`finish`](Self::finish) each evaluation.
#[derive(Debug)]
pub struct Run {
    /// Each point leaves `x0` once this run has begun a trial there.
    rules: Rules,
    started_at: Instant,
    earlier_failed_count: usize,
    earlier_abandoned_count: usize,
    /// The trials of earlier runs, if they only show that the objective was broken. Otherwise 0.
    broken_trial_count: usize,
    convergence: ConvergenceTest,
    requested_ending: Option<Ending>,
    /// By trial number.
    attempts: HashMap<usize, Attempt>,
}

impl Run {
    /// How long to wait before looking again at what other processes have done.
    pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

    /// Checks the rules and starts the clock.
    pub fn new(study: &Study, rules: Rules) -> Result<Self> {
        let rules = rules.validate(study)?;
        let was_broken =
            study.complete_count() == 0 && study.failed_count() >= MAX_INITIAL_FAILURES;
        Ok(Self {
            convergence: ConvergenceTest::new(rules.gtol, rules.ftol),
            rules,
            started_at: Instant::now(),
            earlier_failed_count: study.failed_count(),
            earlier_abandoned_count: study.consecutive_abandoned_count(),
            broken_trial_count: if was_broken { study.trials().len() } else { 0 },
            requested_ending: None,
            attempts: HashMap::new(),
        })
    }

    /// Claims the next trial, or says why there is none.
    pub fn step(&mut self, study: &mut Study) -> Result<Step> {
        let step = self.select_step(study)?;
        if matches!(step, Step::Done(_)) {
            study.remove_journal();
        }
        Ok(step)
    }

    /// Records an intermediate result, as [`Study::report_step`] does, and decides what follows.
    ///
    /// Without `step`, the steps count from 1 after [`Step::Evaluate`], and from the last one after
    /// [`Step::Resume`]. The steps that an earlier attempt has stored are skipped.
    pub fn report(
        &mut self,
        study: &mut Study,
        number: usize,
        step: Option<u64>,
        outcome: impl Into<Outcome>,
    ) -> Result<Decision> {
        // Another worker may have ended the trial, if this one has lost its lease.
        let has_ended = |study: &Study| study.trial(number).map(|t| t.state() != State::Running);
        let attempt = self.attempts.entry(number).or_default();
        let step = step.unwrap_or(attempt.last_step + 1);
        if has_ended(study)? || study.exceeds_max_steps(number, step) {
            return Ok(Decision::Stop);
        }
        if Some(step) > attempt.stored_step {
            match study.report_step(number, Some(step), outcome) {
                Err(Error::Invalid(_)) if has_ended(study)? => return Ok(Decision::Stop),
                reported => reported?,
            }
        }
        attempt.last_step = step;
        // The decision at the last stored step may have been lost with its worker.
        let is_decided = Some(step) < attempt.stored_step
            || Some(step) == attempt.stored_step && attempt.is_resumed;
        Ok(match !is_decided && study.should_prune(number)? {
            false => Decision::Continue,
            true if self.rules.max_paused > 0 => Decision::Pause,
            true => Decision::Stop,
        })
    }

    /// Records how an evaluation ended, which frees its worker. After [`Error::Invalid`] the trial
    /// is still running, and may be finished in another way.
    pub fn finish<'a>(
        &mut self,
        study: &'a mut Study,
        number: usize,
        completion: Completion,
    ) -> Result<&'a Trial> {
        self.finish_at(study, number, completion, SystemTime::now())?;
        study.trial(number)
    }

    /// Begins no more trials. The run is done, for this reason, once its own have finished.
    /// [`Ending::Interrupted`] leaves paused trials and orphans to the next run.
    pub fn stop(&mut self, ending: Ending) {
        self.requested_ending.get_or_insert(ending);
    }

    /// The progress towards the limit that is nearest.
    pub fn get_progress(&self, study: &Study) -> Progress {
        let Rules { budget, cost_budget, time_limit, .. } = self.rules;
        let trial_count = study.count_settled_trials() as f64;
        let limits = [
            (trial_count, budget.map(|budget| budget as f64), ProgressUnit::Trials),
            (study.spent_cost(), cost_budget, ProgressUnit::Cost),
            (
                self.started_at.elapsed().as_secs_f64(),
                time_limit.map(|limit| limit.as_secs_f64()),
                ProgressUnit::Seconds,
            ),
        ];
        let [trials, cost, time] = limits.map(|(done, total, unit)| Progress {
            done: total.map_or(done, |total| done.min(total)),
            total,
            unit,
        });
        [cost, time]
            .into_iter()
            .fold(trials, |a, b| if b.fraction() > a.fraction() { b } else { a })
    }

    pub(super) fn finish_at(
        &mut self,
        study: &mut Study,
        number: usize,
        completion: Completion,
        finished_at: SystemTime,
    ) -> Result<()> {
        study.trial(number)?;
        let is_partial = !study.has_reached_max_steps(number);
        let mut end =
            |conclusion| study.end_trial(TrialResult { number, conclusion, finished_at }).map(drop);
        match completion {
            Completion::Returned(outcome) => end(Conclusion::Result(Ok(outcome))),
            Completion::Failed(reason) => end(Conclusion::Result(Err(reason))),
            Completion::Finished => end(Conclusion::BestReport { is_pruned: false }),
            Completion::Paused { has_checkpoint } if is_partial => {
                study.pause(number, has_checkpoint)
            }
            Completion::Stopped | Completion::Paused { .. } => {
                end(Conclusion::BestReport { is_pruned: is_partial })
            }
            Completion::Lost => study.release(number),
        }?;
        self.attempts.remove(&number);
        Ok(())
    }

    fn select_step(&mut self, study: &mut Study) -> Result<Step> {
        study.refresh()?;
        if let Some(ending) = self.find_early_ending(study) {
            if !study.claimed().is_empty() {
                return Ok(Step::Wait);
            }
            if ending == Ending::Interrupted {
                return Ok(Step::Done(ending));
            }
            // This ends the orphans and the paused trials, which would stay running for ever.
            return Ok(match study.claim_task(Limits::default(), |_| None)? {
                Task::Discard(number) => Step::Discard(number),
                _ => Step::Done(ending),
            });
        }
        if self.rules.workers.is_some_and(|workers| study.claimed().len() >= workers) {
            return Ok(Step::Wait);
        }
        Ok(match study.claim_task(self.rules.get_limits(), |study| self.select_start(study)) {
            Ok(Task::Evaluate(number)) => {
                let trial = &study.trials()[number];
                // Otherwise a point that kills its workers would be abandoned and begun for ever.
                self.rules.x0.retain(|start| !is_at_start(trial, start));
                self.begin_attempt(trial, false);
                Step::Evaluate(number)
            }
            Ok(Task::Resume(number)) => {
                self.begin_attempt(&study.trials()[number], true);
                Step::Resume(number)
            }
            Ok(Task::Discard(number)) => Step::Discard(number),
            Ok(Task::Wait) => Step::Wait,
            Ok(Task::Spent) => Step::Done(Ending::Budget),
            Err(Error::Exhausted) => Step::Done(Ending::Exhausted),
            Err(error) => return Err(error),
        })
    }

    fn begin_attempt(&mut self, trial: &Trial, is_resumed: bool) {
        let stored_step = trial.curve.steps().last().copied();
        let last_step = stored_step.filter(|_| is_resumed).unwrap_or(0);
        self.attempts.insert(trial.number, Attempt { last_step, stored_step, is_resumed });
    }

    /// The first point of `x0` at which the study has no trial that counts.
    fn select_start(&self, study: &Study) -> Option<Params> {
        let is_evaluated = |start: &Params| match self.broken_trial_count {
            0 if !start.is_partial() && start.is_full_fidelity() => {
                study.history().contains_point(start)
            }
            count => {
                let mut later_trials = study.trials().iter().skip(count);
                later_trials.any(|trial| is_at_start(trial, start) && !trial.is_abandoned())
            }
        };
        self.rules.x0.iter().find(|start| !is_evaluated(start)).cloned()
    }

    fn find_early_ending(&mut self, study: &mut Study) -> Option<Ending> {
        let sign = study.settings().goals[0].sign();
        let best = study.best().and_then(|trial| trial.value());
        let abandoned_count = study.consecutive_abandoned_count();
        self.earlier_abandoned_count = self.earlier_abandoned_count.min(abandoned_count);
        if self.requested_ending.is_some() {
            self.requested_ending
        } else if best.zip(self.rules.target).is_some_and(|(best, to)| sign * best <= sign * to) {
            Some(Ending::Target)
        } else if self.convergence.is_met(study) {
            Some(Ending::Converged)
        } else if study.complete_count() == 0
            && study.failed_count() >= self.earlier_failed_count + MAX_INITIAL_FAILURES
        {
            Some(Ending::Failing)
        } else if abandoned_count >= self.earlier_abandoned_count + MAX_CONSECUTIVE_ABANDONED {
            Some(Ending::WorkersDie)
        } else {
            let is_late = |limit| self.started_at.elapsed() >= limit;
            self.rules.time_limit.is_some_and(is_late).then_some(Ending::TimeLimit)
        }
    }
}

/// A proposal that happens to have the values of a partial point does not stand for it.
fn is_at_start(trial: &Trial, start: &Params) -> bool {
    trial.in_space
        && start.matches(&trial.params)
        && (trial.origin == Origin::Given || !start.is_partial())
}
