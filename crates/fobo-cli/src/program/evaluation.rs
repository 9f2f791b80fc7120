//! One running instance of the program, and how it is stopped.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::curve::CurveReader;
use super::group::ProcessGroup;
use super::inputs::EvaluationRequest;

/// The delay between TERM and KILL.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The same for a pause, in which a program may save a checkpoint. Slurm and Kubernetes allow this.
const CHECKPOINT_GRACE_PERIOD: Duration = Duration::from_secs(30);

/// Why a program was sent TERM.
#[derive(Clone, Copy, PartialEq)]
pub enum StopReason {
    Interrupt,
    TimeLimit,
    Prune,
    Pause,
}

pub(super) enum Process {
    Started(ProcessGroup),
    /// Holds the reason.
    NotStarted(String),
    /// It succeeded in an earlier run, which could not store the result.
    Recovered,
}

/// Dropping it kills the program and all that it started.
pub struct Evaluation {
    pub number: usize,
    pub value_index: usize,
    pub curve_reader: Option<CurveReader>,
    started_at: Instant,
    process: Process,
    time_limit: Option<Duration>,
    /// Why TERM was sent, and when KILL follows.
    stop: Option<(StopReason, Instant)>,
}

impl Evaluation {
    pub(super) fn new(
        request: &EvaluationRequest,
        process: Process,
        time_limit: Option<Duration>,
        curve_reader: Option<CurveReader>,
    ) -> Self {
        let EvaluationRequest { number, value_index, .. } = *request;
        let started_at = Instant::now();
        Self { number, value_index, curve_reader, started_at, process, time_limit, stop: None }
    }

    pub fn get_elapsed(&self) -> Duration {
        self.started_at.elapsed()
    }

    pub fn get_stop_reason(&self) -> Option<StopReason> {
        self.stop.map(|(reason, _)| reason)
    }

    /// Whether the program has exited. After TERM, whether all its processes have or the grace
    /// period is over. Polling is also what enforces the time limit.
    pub fn poll_finished(&mut self) -> bool {
        let has_exited = !matches!(self.poll_status(), Ok(None));
        if let (Some((_, deadline)), Process::Started(group)) = (self.stop, &self.process) {
            return has_exited && !group.has_members() || Instant::now() > deadline;
        }
        if !has_exited && self.time_limit.is_some_and(|limit| self.get_elapsed() > limit) {
            self.terminate(StopReason::TimeLimit);
        }
        has_exited
    }

    /// The exit status of a finished evaluation, or why it has none.
    pub(super) fn get_status(&mut self) -> Result<ExitStatus> {
        match (self.get_stop_reason(), self.time_limit) {
            (None, _) => self.poll_status()?.context("the program is running"),
            (Some(StopReason::TimeLimit), Some(limit)) => {
                bail!(
                    "the program exceeded its time limit of {}",
                    humantime::format_duration(limit)
                )
            }
            _ => bail!("the program was stopped"),
        }
    }

    /// Sends TERM, once. Later output does not count as a result.
    pub fn terminate(&mut self, reason: StopReason) {
        if self.stop.is_some() {
            return;
        }
        if let Process::Started(group) = &mut self.process {
            group.terminate();
        }
        let delay =
            if reason == StopReason::Pause { CHECKPOINT_GRACE_PERIOD } else { GRACE_PERIOD };
        self.stop = Some((reason, Instant::now() + delay));
    }

    fn poll_status(&mut self) -> Result<Option<ExitStatus>> {
        match &mut self.process {
            Process::Started(group) => Ok(group.poll_status()?),
            Process::NotStarted(reason) => Err(anyhow!("{reason}")),
            Process::Recovered => Ok(Some(ExitStatus::default())),
        }
    }
}

/// Sleeps for about 3% of the age of `youngest`, which bounds the polling overhead.
pub fn sleep_until_next_poll(youngest: Option<&Evaluation>) {
    let (min_delay, max_delay) = (Duration::from_micros(200), Duration::from_millis(50));
    let delay = youngest.map_or(max_delay, |evaluation| evaluation.get_elapsed() / 32);
    std::thread::sleep(delay.clamp(min_delay, max_delay));
}

/// Reaps the exited children that belong to none of the `running` evaluations, whose zombies would
/// fill the process table.
pub fn reap_orphans(running: &[Evaluation]) {
    super::group::reap_orphans(running.iter().filter_map(|evaluation| match &evaluation.process {
        Process::Started(group) => Some(group),
        _ => None,
    }));
}

/// Sends TERM to all programs, and KILL to those still running after `GRACE_PERIOD`.
pub fn terminate_all(mut evaluations: Vec<Evaluation>) {
    let deadline = Instant::now() + GRACE_PERIOD;
    evaluations.iter_mut().for_each(|evaluation| evaluation.terminate(StopReason::Interrupt));
    while !evaluations.is_empty() && Instant::now() < deadline {
        sleep_until_next_poll(evaluations.last());
        evaluations.retain_mut(|evaluation| !evaluation.poll_finished());
        reap_orphans(&evaluations);
    }
}
