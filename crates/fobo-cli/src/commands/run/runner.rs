//! Carries out the steps of a `Run` with child processes, and passes on what they print.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use fobo::{Completion, Decision, Ending, Error, Outcome, Record, Run, State, Step, Study};

use crate::commands::format_unknown_key_warning;
use crate::outcome::ParsedResult;
use crate::program::{
    self, Evaluation, EvaluationRequest, Program, Report, StopReason, TrialDirectory,
};
use crate::progress::Progress;
use crate::signals::Interrupt;

pub struct Runner<'a> {
    study: &'a mut Study,
    run: Run,
    program: Program,
    /// The parent of the trials' directories.
    directory: PathBuf,
    progress: Progress,
    interrupt: &'a Interrupt,
    /// The oldest first.
    running: Vec<Evaluation>,
    /// Why the trials with an invalid report fail, once their programs have exited.
    report_errors: HashMap<usize, anyhow::Error>,
    /// The warnings that were already printed.
    warnings: HashSet<String>,
}

impl<'a> Runner<'a> {
    pub fn new(
        study: &'a mut Study,
        run: Run,
        program: Program,
        directory: PathBuf,
        progress: Progress,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (running, report_errors, warnings) = Default::default();
        Self {
            study,
            run,
            program,
            directory,
            progress,
            interrupt,
            running,
            report_errors,
            warnings,
        }
    }

    /// Runs to the end, or to an interrupt, which leaves running and paused trials to the next run.
    pub fn run_workers(mut self, worker_count: usize) -> Result<Ending> {
        let ending = self.poll_until_done(worker_count);
        // After a failed write, other programs may have finished too.
        let may_be_truncated = self.program.has_curves() && self.is_interrupted();
        for evaluation in self.running.iter_mut().filter(|_| !may_be_truncated) {
            let trial = self.study.trial(evaluation.number)?;
            let directory = TrialDirectory::new(&self.directory, self.study, trial);
            if evaluation.poll_finished()
                && self.program.check_status(evaluation, &directory.path).is_ok()
            {
                directory.mark_unrecorded(evaluation.get_elapsed());
            }
        }
        program::terminate_all(self.running);
        ending
    }

    fn poll_until_done(&mut self, worker_count: usize) -> Result<Ending> {
        let trials = self.study.trials().iter().filter(|trial| trial.state() == State::Running);
        for number in trials.map(|trial| trial.number).collect::<Vec<_>>() {
            self.recover_result(number)?;
        }
        let mut next_step = Instant::now();
        loop {
            let running_count = self.running.len();
            let has_unread_output = self.poll_evaluations()?;
            if self.running.len() < running_count {
                next_step = Instant::now();
            }
            program::reap_orphans(&self.running);
            if self.is_interrupted() {
                return Ok(Ending::Interrupted);
            }
            if self.running.len() < worker_count && Instant::now() >= next_step {
                match self.run.step(self.study)? {
                    Step::Evaluate(number) | Step::Resume(number) => self.start_trial(number)?,
                    Step::Discard(number) => self.print_trial(number)?,
                    Step::Wait => next_step = Instant::now() + Run::POLL_INTERVAL,
                    Step::Done(ending) => return Ok(ending),
                }
                for warning in self.study.take_warnings() {
                    self.progress.print_stderr(format!("warning: {warning}"));
                }
            } else if !has_unread_output {
                program::sleep_until_next_poll(self.running.last());
            }
            self.progress.update(&self.run, self.study);
        }
    }

    /// Records new reports and results. Returns whether a program has more output to read.
    fn poll_evaluations(&mut self) -> Result<bool> {
        let (mut index, mut has_unread_output) = (0, false);
        while index < self.running.len() {
            let is_finished = self.running[index].poll_finished();
            let is_at_end = self.record_reports(index, is_finished)?;
            has_unread_output |= !is_at_end;
            if is_finished && is_at_end {
                let evaluation = self.running.remove(index);
                self.finish_trial(evaluation)?;
            } else {
                index += 1;
            }
        }
        Ok(has_unread_output)
    }

    fn get_directory(&self, number: usize) -> Result<TrialDirectory> {
        Ok(TrialDirectory::new(&self.directory, self.study, self.study.trial(number)?))
    }

    fn start_trial(&mut self, number: usize) -> Result<()> {
        // Another process may have left the result since this run started.
        if self.recover_result(number)? {
            return Ok(self.study.release(number)?);
        }
        let (directory, trial) = (self.get_directory(number)?, self.study.trial(number)?);
        let worker_slot = trial.worker_slot().unwrap_or_default();
        let request = EvaluationRequest {
            number,
            seed: trial.seed,
            worker_slot,
            value_index: self.program.select_value_index(worker_slot, &self.running),
            params: &trial.params,
            direction: trial.direction.as_deref(),
        };
        let is_recovered = self.program.has_curves() && directory.has_unrecorded_result();
        directory.create()?;
        log::debug!("trial {number}: starting the program for {}", directory.path.display());
        self.running.push(match is_recovered {
            true => self.program.recover(&request, &directory.path),
            false => self.program.start(&request, &directory.path)?,
        });
        Ok(())
    }

    /// Records the result that a run could not write, if the trial's directory has one. A curve
    /// needs the trial to be claimed, so `start_trial` recovers those.
    fn recover_result(&mut self, number: usize) -> Result<bool> {
        let directory = self.get_directory(number)?;
        if self.program.has_curves() || !directory.has_unrecorded_result() {
            return Ok(false);
        }
        let Ok((outcome, _)) = self.program.read_result(&directory.path, self.study.space()) else {
            return Ok(false);
        };
        let record = Record {
            number: Some(number),
            duration: directory.read_unrecorded_duration(),
            ..Record::new(self.study.trial(number)?.params.clone(), Ok(outcome))
        };
        match self.study.record_all([record]) {
            // The result is invalid, or another process has recovered it.
            Err(Error::Row { .. }) => return Ok(false),
            recorded => recorded?,
        }
        directory.clear_unrecorded();
        self.print_trial(number)?;
        Ok(true)
    }

    /// Records the new reports of `running[index]`, up to the one that stops it. Returns whether
    /// none is left to read.
    fn record_reports(&mut self, index: usize, has_exited: bool) -> Result<bool> {
        let evaluation = &mut self.running[index];
        let (number, is_stopped) = (evaluation.number, evaluation.get_stop_reason().is_some());
        let Some(reader) = evaluation.curve_reader.as_mut().filter(|_| !is_stopped) else {
            return Ok(true);
        };
        let reports = reader.read_reports(self.study.space(), has_exited);
        let (is_at_end, may_repeat_steps) = (reader.is_at_end, reader.may_repeat_steps);
        let steps: Vec<_> = reports.iter().flatten().map(|report| report.step).collect();
        // Stopping a program that has done all its steps would save nothing and lose its result.
        let is_complete = has_exited || self.has_last_step(number, &steps)?;
        for report in reports {
            let decision = report.and_then(|r| self.record_report(number, r, may_repeat_steps));
            let reason = match decision {
                Ok(Decision::Continue) => continue,
                // The report is beyond `max_steps`.
                Ok(_) if self.has_last_step(number, &[])? => StopReason::Prune,
                Ok(_) if is_complete => {
                    self.warn_once(
                        "warning: a program had done all its steps when its reports were read, so \
                         it was not stopped early. If it buffers its output, flush each line"
                            .into(),
                    );
                    continue;
                }
                Ok(Decision::Pause) => StopReason::Pause,
                Ok(Decision::Stop) => StopReason::Prune,
                Err(error) if matches!(error.downcast_ref(), None | Some(Error::Invalid(_))) => {
                    self.report_errors.insert(number, error);
                    StopReason::Prune
                }
                Err(error) => return Err(error),
            };
            self.running[index].terminate(reason);
            return Ok(true);
        }
        Ok(is_at_end)
    }

    fn record_report(
        &mut self,
        number: usize,
        report: Report,
        may_repeat: bool,
    ) -> Result<Decision> {
        let last_step = self.study.trial(number)?.curve.steps().last();
        if may_repeat && last_step.is_some_and(|&last| report.step <= last) {
            return Ok(Decision::Continue);
        }
        let outcome = self.warn_of_unknown_keys(report.result);
        Ok(self.run.report(self.study, number, Some(report.step), outcome)?)
    }

    /// Whether the trial's curve, followed by `new_steps`, reaches `max_steps`.
    fn has_last_step(&self, number: usize, new_steps: &[u64]) -> Result<bool> {
        let steps = || self.study.trial(number).map(|t| t.curve.steps().iter().chain(new_steps));
        let offset = u64::from(steps()?.next() == Some(&0));
        let step_count = steps()?.next_back().map_or(0, |last| last + offset);
        Ok(self.study.settings().max_steps.is_some_and(|max_steps| step_count >= max_steps))
    }

    fn finish_trial(&mut self, mut evaluation: Evaluation) -> Result<()> {
        let (number, duration) = (evaluation.number, evaluation.get_elapsed());
        let directory = self.get_directory(number)?;
        let completion = match self.read_completion(&mut evaluation, &directory) {
            // A scheduler signals the program along with fobo. That must neither fail the trial,
            // nor complete it in mid-curve if the program exits with success.
            Err(_) if self.is_interrupted() => return Ok(()),
            Ok(Completion::Finished | Completion::Returned(_))
                if self.is_interrupted()
                    && self.program.has_curves()
                    && !self.has_last_step(number, &[])? =>
            {
                return Ok(());
            }
            Ok(completion) => completion,
            Err(error) => Completion::Failed(self.program.describe_failure(&error)),
        };
        drop(evaluation);
        let result_text = match &completion {
            Completion::Returned(outcome) => {
                Some(format!("{:?}", Vec::from_iter(outcome.objectives.iter().map(|m| m.value))))
            }
            Completion::Finished => Some("from the reports".into()),
            _ => None,
        };
        match (self.run.finish(self.study, number, completion).map(drop), result_text) {
            (Err(invalid @ Error::Invalid(_)), _) => {
                let reason = self.program.describe_failure(&invalid.into());
                self.run.finish(self.study, number, Completion::Failed(reason))?;
            }
            (Err(error), Some(result_text)) => {
                directory.mark_unrecorded(duration);
                return Err(error).context(format!(
                    "cannot record the result {result_text} of trial {number}. It stays in {}, and \
                     the next run records it",
                    directory.path.display()
                ));
            }
            (finished, _) => finished?,
        }
        self.print_trial(number)
    }

    /// How a finished evaluation ended. An error fails the trial.
    fn read_completion(
        &mut self,
        evaluation: &mut Evaluation,
        directory: &TrialDirectory,
    ) -> Result<Completion> {
        if let Some(error) = self.report_errors.remove(&evaluation.number) {
            return Err(error);
        }
        match evaluation.get_stop_reason() {
            Some(StopReason::Prune) => return Ok(Completion::Stopped),
            Some(StopReason::Pause) => return Ok(Completion::Paused { has_checkpoint: true }),
            _ => self.program.check_status(evaluation, &directory.path)?,
        }
        let (path, space) = (&directory.path, self.study.space());
        let result = match self.study.trial(evaluation.number)?.curve.is_empty() {
            false if self.program.has_curves() => {
                self.program.read_result_after_reports(evaluation, path, space)?
            }
            _ => Some(self.program.read_result(path, space)?),
        };
        let outcome = result.map(|result| self.warn_of_unknown_keys(result));
        Ok(outcome.map_or(Completion::Finished, Completion::Returned))
    }

    fn warn_of_unknown_keys(&mut self, (outcome, unknown_keys): ParsedResult) -> Outcome {
        unknown_keys.iter().for_each(|key| self.warn_once(format_unknown_key_warning(key)));
        outcome
    }

    fn warn_once(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            self.progress.print_stderr(warning);
        }
    }

    fn print_trial(&self, number: usize) -> Result<()> {
        let directory = self.directory.join(number.to_string());
        self.progress.print_trial(self.study, self.study.trial(number)?, &directory);
        Ok(())
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.get_exit_code().is_some()
    }
}
