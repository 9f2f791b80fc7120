//! Evaluates the trials of a run on threads, and refills each thread as soon as it is free.

use std::collections::HashMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::thread;
use std::time::SystemTime;

use super::ending::Ending;
use super::machine::{Completion, Decision, Run, Step};
use crate::error::{Error, Result};
use crate::outcome::{Measure, Outcome};
use crate::residuals::Residuals;
use crate::study::Study;
use crate::trial::Trial;

/// What an objective may return: a value, a value with its gradient, a [`Measure`], an
/// [`Outcome`], [`Residuals`], or a `Result` of one of these, whose error makes the trial a failed one.
pub trait Evaluation {
    /// The outcome, or why there is none.
    fn into_result(self) -> std::result::Result<Outcome, String>;
}

impl<M: Into<Measure>> Evaluation for M {
    fn into_result(self) -> std::result::Result<Outcome, String> {
        Ok(self.into().into())
    }
}

impl Evaluation for Outcome {
    fn into_result(self) -> std::result::Result<Outcome, String> {
        Ok(self)
    }
}

impl Evaluation for Residuals {
    fn into_result(self) -> std::result::Result<Outcome, String> {
        Ok(self.into())
    }
}

impl<T: Evaluation, E: Display> Evaluation for std::result::Result<T, E> {
    fn into_result(self) -> std::result::Result<Outcome, String> {
        self.map_err(|error| error.to_string())?.into_result()
    }
}

/// What one call into the objective gives.
pub(super) enum Output {
    Report(Outcome),
    End(Completion),
}

/// A trial under evaluation. `iterator` holds its state from one step to the next.
struct Job<I> {
    trial: Trial,
    iterator: Option<I>,
    step: u64,
}

/// The state of the calling thread, which alone uses the study.
struct Coordinator<'a, I> {
    run: &'a mut Run,
    study: &'a mut Study,
    observer: &'a mut dyn FnMut(&Study, &Trial),
    paused: HashMap<usize, Job<I>>,
}

/// Runs to the end. After a panic or an error no trial begins, but those that are running finish.
pub(super) fn run_on_threads<I: Send>(
    run: &mut Run,
    study: &mut Study,
    workers: usize,
    advance: &(impl Fn(&Trial, &mut Option<I>) -> Output + Sync),
    observer: &mut dyn FnMut(&Study, &Trial),
) -> Result<Ending> {
    let mut coordinator = Coordinator { run, study, observer, paused: HashMap::new() };
    let (sender, receiver) = channel();
    thread::scope(|scope| {
        let dispatch = |mut job: Job<I>| {
            let sender = sender.clone();
            let work = move || {
                let output =
                    catch_unwind(AssertUnwindSafe(|| advance(&job.trial, &mut job.iterator)));
                drop(sender.send((job, output, SystemTime::now())));
            };
            // A single worker is the caller's own thread, with its stack and its thread-locals.
            if workers == 1 { work() } else { drop(scope.spawn(work)) }
        };
        let (mut running_count, mut first_error) = (0, None);
        loop {
            while running_count < workers && first_error.is_none() {
                match coordinator.run.step(coordinator.study) {
                    Ok(Step::Evaluate(number) | Step::Resume(number)) => {
                        dispatch(coordinator.take_job(number));
                        running_count += 1;
                    }
                    Ok(Step::Discard(number)) => coordinator.discard_job(number),
                    Ok(Step::Wait) => break,
                    Ok(Step::Done(ending)) => return Ok(ending),
                    Err(error) => first_error = Some(error),
                }
            }
            if let Some(error) = first_error.take_if(|_| running_count == 0) {
                return Err(error);
            }
            // Every result that has come is told before the next proposal, which then uses it.
            let first = receiver.recv_timeout(Run::POLL_INTERVAL).ok();
            let messages = first.into_iter().chain(receiver.try_iter()).take(running_count);
            for (job, output, finished_at) in messages {
                match coordinator.record_output(job, output, finished_at) {
                    Ok(Some(job)) => dispatch(job),
                    ended => {
                        running_count -= 1;
                        first_error = first_error.or(ended.err());
                    }
                }
            }
        }
    })
}

impl<I> Coordinator<'_, I> {
    /// The paused job of a trial, or else a new one.
    fn take_job(&mut self, number: usize) -> Job<I> {
        let trial = self.study.trials()[number].clone();
        self.paused.remove(&number).unwrap_or(Job { trial, iterator: None, step: 0 })
    }

    fn discard_job(&mut self, number: usize) {
        self.paused.remove(&number);
        (self.observer)(self.study, &self.study.trials()[number]);
    }

    /// Returns the job if it continues.
    fn record_output(
        &mut self,
        mut job: Job<I>,
        output: thread::Result<Output>,
        finished_at: SystemTime,
    ) -> Result<Option<Job<I>>> {
        let number = job.trial.number;
        let output = output.map_err(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Error::NoResult(format!("the objective panicked in trial {number}: {text}"))
        })?;
        job.step += 1;
        let completion = match output {
            Output::End(completion) => completion,
            Output::Report(outcome) => {
                match self.run.report(self.study, number, Some(job.step), outcome)? {
                    Decision::Continue => return Ok(Some(job)),
                    Decision::Pause => Completion::Paused { has_checkpoint: false },
                    Decision::Stop => Completion::Stopped,
                }
            }
        };
        self.run.finish_at(self.study, number, completion, finished_at)?;
        if self.study.trials()[number].is_paused() {
            self.paused.insert(number, job);
        } else {
            (self.observer)(self.study, &self.study.trials()[number]);
        }
        Ok(None)
    }
}
