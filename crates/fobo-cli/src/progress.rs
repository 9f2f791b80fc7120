//! Progress output: a bar on a terminal, and one line per trial when redirected.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use fobo::{ProgressUnit, Run, State, Study, Trial};
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};

use crate::text::{self, escape_controls, format_rounded};
use crate::{logging, point};

/// How many parameters a line of progress shows.
const MAX_SHOWN_PARAMS: usize = 10;
/// The length of the bar, whose limit may be a count, a cost or a time.
const BAR_LENGTH: u64 = 1000;

pub struct Progress {
    bar: Option<ProgressBar>,
    quiet: bool,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let bar = ProgressBar::new(BAR_LENGTH);
        // Log records would break up the bar.
        let is_shown = !quiet && !bar.is_hidden() && !logging::is_enabled();
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}").ok();
        Self { bar: style.filter(|_| is_shown).map(|style| bar.with_style(style)), quiet }
    }

    /// Shows the progress toward the run's nearest limit, counting other processes' trials too.
    pub fn update(&self, run: &Run, study: &Study) {
        let Some(bar) = &self.bar else { return };
        let progress = run.get_progress(study);
        let format_amount = |amount: f64| match progress.unit {
            ProgressUnit::Seconds => {
                FormattedDuration(Duration::from_secs(amount as u64)).to_string()
            }
            _ => format_rounded(amount).trim_end_matches(".0").into(),
        };
        let total = progress.total.map(|total| format!("/{}", format_amount(total)));
        let amounts = format_amount(progress.done) + &total.unwrap_or_default();
        let elapsed = FormattedDuration(bar.elapsed());
        let status = match progress.unit {
            ProgressUnit::Trials => format!("{amounts} trials in {elapsed}"),
            ProgressUnit::Cost => format!("cost {amounts} in {elapsed}"),
            ProgressUnit::Seconds => amounts,
        };
        bar.set_position((progress.fraction().unwrap_or(0.0) * BAR_LENGTH as f64) as u64);
        bar.set_message(status + &format_best(study));
    }

    /// Prints a trial that has ended or is paused. With a bar, only a failure is printed.
    pub fn print_trial(&self, study: &Study, trial: &Trial, directory: &Path) {
        let number = trial.number;
        match (&trial.failure, &self.bar) {
            _ if self.quiet => {}
            (Some(reason), _) => {
                self.print_stderr(format!(
                    "trial {number} failed: {} (see {})",
                    escape_controls(reason),
                    directory.display()
                ));
            }
            (None, Some(_)) => {}
            (None, None) if trial.is_paused() => {
                self.print_stderr(format!("trial {number} paused after {}", format_steps(trial)));
            }
            (None, None) => {
                self.print_stderr(format!(
                    "trial {number}: {} at {}{}",
                    format_values(trial),
                    format_point(trial),
                    format_best(study)
                ));
            }
        }
    }

    /// Prints a persistent line above the bar.
    pub fn print_stderr(&self, message: impl Display) {
        match &self.bar {
            Some(bar) => bar.suspend(|| text::print_stderr(message)),
            None => text::print_stderr(message),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn format_best(study: &Study) -> String {
    let best = study.best().filter(|_| study.settings().goals.len() == 1);
    let best = best.and_then(|trial| Some((format_rounded(trial.value()?), trial.number)));
    best.map(|(value, number)| format!(", best {value} in trial {number}")).unwrap_or_default()
}

fn format_values(trial: &Trial) -> String {
    let objectives = trial.outcome.iter().flat_map(|outcome| &outcome.objectives);
    let values: Vec<_> = objectives.map(|measure| format_rounded(measure.value)).collect();
    values.join(", ") + &format_remarks(trial)
}

/// What qualifies a trial's value, in parentheses after a space, or nothing.
pub fn format_remarks(trial: &Trial) -> String {
    let pruning = match trial.state() {
        State::Pruned if trial.curve.is_empty() => Some("pruned".into()),
        State::Pruned => Some(format!("pruned after {}", format_steps(trial))),
        _ => None,
    };
    let remarks = [
        pruning,
        (!trial.params.is_full_fidelity()).then(|| "low fidelity".into()),
        (!trial.is_feasible()).then(|| "infeasible".into()),
    ];
    let remarks: Vec<String> = remarks.into_iter().flatten().collect();
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) }
}

fn format_steps(trial: &Trial) -> String {
    text::pluralize(trial.curve.step_count() as usize, "step")
}

fn format_point(trial: &Trial) -> String {
    let mut pairs =
        trial.params.named().map(|(name, x)| format!("{name}={}", point::format_rounded(x)));
    let shown: Vec<_> = pairs.by_ref().take(MAX_SHOWN_PARAMS).collect();
    shown.join(" ") + if pairs.next().is_some() { " …" } else { "" }
}
