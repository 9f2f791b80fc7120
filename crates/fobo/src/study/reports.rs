//! Intermediate results, and the advice to prune a trial.

use super::Study;
use super::results::{Conclusion, TrialResult};
use crate::curve::{MAX_STEP, Report};
use crate::error::{Error, Result, require};
use crate::history::get_rung;
use crate::outcome::Outcome;
use crate::store::report_files::ReportFiles;
use crate::trial::{State, Trial};

impl Study {
    /// Records the result that a running trial has after `step`, which is the last step plus 1 if
    /// it is `None`. It takes no lock, and with a store it survives the death of this process.
    ///
    /// A value that is not finite stays in the curve, but is never the trial's best report. A step
    /// may repeat, and one below the last is ignored with a warning. Derivatives are dropped.
    pub fn report_step(
        &mut self,
        number: usize,
        step: Option<u64>,
        outcome: impl Into<Outcome>,
    ) -> Result<()> {
        let outcome = outcome.into().into_report(&self.declared_space)?;
        let given_step = step.unwrap_or_default();
        require!(given_step <= MAX_STEP, "`step` must be at most {MAX_STEP}, got {given_step}");
        self.read_reports(number);
        let (Some(step), is_new_rung) = self.select_step(number, step)? else { return Ok(()) };
        if is_new_rung && self.store.is_some() {
            // Curves are compared at a rung, so that is when those of other processes matter.
            match self.refresh() {
                Err(Error::Store(message)) => self.push_warning(message),
                refreshed => refreshed?,
            }
            self.select_step(number, Some(step))?;
        }
        if !outcome.constraints.is_empty() {
            self.state.shape.check(&outcome)?;
        }
        let curve = &self.trials()[number].curve;
        let report = Report::new(curve.len(), step, outcome);
        curve.check_next(&report, self.state.settings.goals.len())?;
        if let Some(files) = self.get_report_files().filter(|_| self.damage.is_empty())
            && let Err(cause) = files.append(number, &report)
        {
            self.push_warning(format!(
                "cannot write reports beside the store ({cause}): they stay in memory until their \
                 trial ends"
            ));
        }
        self.state.apply_report(number, report)?;
        if is_new_rung {
            self.prunable_trials.remove(&number);
            if self.should_prune(number)? {
                self.prunable_trials.insert(number);
            }
        }
        Ok(())
    }

    /// Whether a trial is no longer worth its remaining steps. It is advice, and changes no trial.
    pub fn should_prune(&mut self, number: usize) -> Result<bool> {
        let state = self.trial(number)?.state();
        if state != State::Running || self.has_reached_max_steps(number) {
            return Ok(state == State::Pruned);
        }
        self.sync_strategy();
        Ok(self.prunable_trials.contains(&number)
            || self.strategy.should_prune(&self.state.history, number))
    }

    /// Ends a trial as pruned, with its best report as its result. It fails if none was finite.
    pub fn prune(&mut self, number: usize) -> Result<&Trial> {
        self.end_trial(TrialResult::new(number, Conclusion::BestReport { is_pruned: true }))
    }

    /// Ends a trial as pruned with this result, which may have constraints that its reports lack.
    pub fn prune_with(&mut self, number: usize, outcome: impl Into<Outcome>) -> Result<&Trial> {
        self.end_trial(TrialResult::new(number, Conclusion::Pruned(outcome.into())))
    }

    /// Ends a trial with its best report: as pruned if it [should be](Self::should_prune), and
    /// otherwise as complete.
    pub fn tell_best_report(&mut self, number: usize) -> Result<&Trial> {
        self.read_reports(number);
        let is_pruned = self.should_prune(number)?;
        self.end_trial(TrialResult::new(number, Conclusion::BestReport { is_pruned }))
    }

    pub(crate) fn has_reached_max_steps(&self, number: usize) -> bool {
        let step_count = self.trials()[number].curve.step_count();
        self.settings().max_steps.is_some_and(|max_steps| step_count >= max_steps)
    }

    /// Whether `step` comes after the trial has done its `max_steps`.
    pub(crate) fn exceeds_max_steps(&self, number: usize, step: u64) -> bool {
        self.has_reached_max_steps(number) && Some(step) > self.settings().max_steps
    }

    /// The step of a new report unless that is ignored, and whether it enters a new rung.
    fn select_step(&mut self, number: usize, step: Option<u64>) -> Result<(Option<u64>, bool)> {
        if number >= self.trials().len() {
            self.refresh()?;
        }
        let trial = self.trial(number)?;
        require!(trial.state() == State::Running, "trial {number} has ended, so it cannot report");
        require!(!trial.is_paused(), "trial {number} is paused, so it cannot report");
        let (curve, last_step) = (&trial.curve, trial.curve.steps().last().copied());
        let step = step.unwrap_or(last_step.unwrap_or(0) + 1);
        if Some(step) < last_step {
            self.push_warning(
                "a trial reported a step below its last one: such reports are ignored".into(),
            );
            return Ok((None, false));
        }
        require!(
            !self.exceeds_max_steps(number, step),
            "trial {number} reports step {step}, but `max_steps` is {}",
            self.settings().max_steps.unwrap_or_default()
        );
        let rung = get_rung(curve.count_steps_at(step));
        Ok((Some(step), curve.is_empty() || rung > get_rung(curve.step_count())))
    }

    pub(super) fn get_report_files(&self) -> Option<ReportFiles> {
        self.path().map(ReportFiles::new)
    }

    /// Applies the new reports of all running trials, and returns the trials that have a file.
    pub(super) fn read_all_reports(&mut self) -> Vec<usize> {
        let numbers = self.get_report_files().map(|files| files.list_trials()).unwrap_or_default();
        numbers.iter().for_each(|&number| self.read_reports(number));
        numbers
    }

    fn read_reports(&mut self, number: usize) {
        // The trials of a damaged store may be renumbered.
        let is_readable = self.state.running.contains_key(&number) && self.damage.is_empty();
        let Some(files) = self.get_report_files().filter(|_| is_readable) else { return };
        let offset = self.state.running[&number].file_offset;
        let offset = files.read(number, offset, |report| {
            if report.index >= self.state.trials[number].curve.len()
                && let Err(cause) = self.state.apply_report(number, report)
            {
                log::debug!("trial {number}: a stored report is skipped: {cause}");
            }
        });
        self.state.running.entry(number).and_modify(|running| running.file_offset = offset);
    }
}
