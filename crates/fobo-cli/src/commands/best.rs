//! `fobo best`, and the same summary at the end of `fobo run`.

use std::io::Write;

use anyhow::{Result, ensure};
use fobo::{Ending, Error, Goal, Outcome, Prediction, Study, Trial};
use serde_json::{Value as Json, json};

use super::EXIT_SUCCESS;
use super::diagnostics::Diagnostics;
use crate::args::{BestArgs, SummaryFormat};
use crate::table::writer;
use crate::text::{escape_controls, format_rounded, format_short_list, pluralize, print_stderr};
use crate::{progress, record};

pub fn show_best(args: BestArgs, out: &mut impl Write) -> Result<u8> {
    let study = args.store.load()?;
    let is_single = study.settings().goals.len() == 1;
    ensure!(!is_single || args.reference.is_none(), "--reference needs several objectives");
    warn_of_excluded_trials(&study);
    if study.best().is_none() {
        return Err(Error::NoResult(explain_missing_best(&study)).into());
    }
    let summary = Summary::compute(&study, args.reference.as_deref(), true)?;
    match args.format {
        SummaryFormat::Text => {
            summary.write(out, &study)?;
            if let Summary::Best { diagnostics, .. } = &summary
                && let Some(sentence) = diagnostics.describe_stationarity()
            {
                writeln!(out, "{sentence}")?;
            }
        }
        SummaryFormat::Json => writeln!(out, "{}", summary.convert_to_json())?,
    }
    Ok(EXIT_SUCCESS)
}

fn explain_missing_best(study: &Study) -> String {
    if study.trials().iter().any(Trial::is_feasible) {
        return "no feasible trial is at full fidelity".into();
    }
    match study.least_infeasible().and_then(|trial| Some((trial.number, trial.violation()?))) {
        Some((number, violation)) if violation > 0.0 => format!(
            "no trial is feasible: trial {number} has the smallest constraint violation, {}",
            format_rounded(violation)
        ),
        _ if study.trials().iter().any(|t| t.outcome.is_some()) => "no trial is feasible".into(),
        _ => "no trial has a result".into(),
    }
}

/// Writes the summary with the termination reason.
pub fn write_run_summary(
    out: &mut impl Write,
    study: &Study,
    format: SummaryFormat,
    ending: Ending,
    message: &str,
) -> Result<()> {
    warn_of_excluded_trials(study);
    // After an interrupt, skip the model fit so that the process exits promptly.
    let summary = Summary::compute(study, None, ending != Ending::Interrupted)?;
    match format {
        SummaryFormat::Text => {
            writeln!(out, "{message}")?;
            summary.write(out, study)
        }
        SummaryFormat::Json => {
            let mut summary = summary.convert_to_json();
            summary["ending"] = json!(ending);
            summary["message"] = message.into();
            Ok(writeln!(out, "{summary}")?)
        }
    }
}

/// A trial outside the present space cannot be the best, however good its value.
fn warn_of_excluded_trials(study: &Study) {
    let is_maximized = study.settings().goals[0] == Goal::Maximize;
    let best_value =
        study.best().and_then(Trial::value).filter(|_| study.settings().goals.len() == 1);
    let is_excluded = |trial: &&Trial| {
        let is_better = |best| {
            if is_maximized { trial.value() > Some(best) } else { trial.value() < Some(best) }
        };
        !trial.in_space
            && trial.params.is_full_fidelity()
            && trial.outcome.as_ref().is_some_and(Outcome::is_feasible)
            && best_value.is_none_or(is_better)
    };
    let numbers: Vec<_> = study.trials().iter().filter(is_excluded).map(|t| t.number).collect();
    if !numbers.is_empty() {
        print_stderr(format!(
            "warning: {} outside the present space or its known constraints cannot be the best (trial {})",
            pluralize(numbers.len(), "trial"),
            format_short_list(numbers.iter())
        ));
    }
}

enum Summary<'a> {
    Empty,
    Best {
        best: &'a Trial,
        recommended: Option<(&'a Trial, Prediction)>,
        diagnostics: Box<Diagnostics>,
    },
    Front {
        trials: Vec<&'a Trial>,
        hypervolume: f64,
    },
}

impl<'a> Summary<'a> {
    fn compute(study: &'a Study, reference: Option<&[f64]>, is_detailed: bool) -> Result<Self> {
        let Some(best) = study.best() else { return Ok(Self::Empty) };
        if study.settings().goals.len() > 1 {
            let hypervolume = study.hypervolume(reference)?;
            return Ok(Self::Front { trials: study.pareto_front(), hypervolume });
        }
        let recommendation = is_detailed.then(|| study.recommendation()).flatten();
        let recommended = recommendation.map(|r| (&study.trials()[r.number], r.prediction));
        let diagnostics =
            if is_detailed { Diagnostics::compute(study) } else { Diagnostics::default() };
        Ok(Self::Best { best, recommended, diagnostics: Box::new(diagnostics) })
    }

    fn convert_to_json(&self) -> Json {
        match self {
            Self::Empty => json!({}),
            Self::Best { best, recommended, diagnostics } => {
                let mut summary = record::convert_trial_to_json(best);
                diagnostics.insert_json(&mut summary, best.params.space());
                if let Some((trial, prediction)) = recommended {
                    summary["recommendation"] = record::convert_trial_to_json(trial);
                    summary["recommendation"]["prediction"] = json!(prediction);
                }
                summary
            }
            Self::Front { trials, hypervolume } => {
                let front: Json =
                    trials.iter().copied().map(record::convert_trial_to_json).collect();
                json!({"front": front, "hypervolume": hypervolume})
            }
        }
    }

    fn write(&self, out: &mut impl Write, study: &Study) -> Result<()> {
        match self {
            Self::Empty => {}
            Self::Best { best, recommended, diagnostics } => {
                let value = best.value().unwrap_or(f64::NAN);
                let remarks = progress::format_remarks(best);
                writeln!(out, "best value seen: {value:?} in trial {}{remarks}", best.number)?;
                write_params(out, best)?;
                diagnostics.write_text(out, study.space())?;
                let Some((trial, Prediction { value, low, high })) = *recommended else {
                    return Ok(());
                };
                let [value, low, high] = [value, low, high].map(format_rounded);
                let expected = format!("expects {value} there (95% interval: {low} to {high})");
                if trial.number == best.number {
                    writeln!(out, "the model recommends it too, and {expected}")?;
                } else {
                    writeln!(
                        out,
                        "accounting for noise, the model recommends trial {}, and {expected}",
                        trial.number
                    )?;
                    write_params(out, trial)?;
                }
            }
            Self::Front { trials, hypervolume } => {
                let size = pluralize(trials.len(), "trial");
                writeln!(
                    out,
                    "Pareto front of {size}, with hypervolume {}",
                    format_rounded(*hypervolume)
                )?;
                writer::write_aligned(out, study, trials)?;
            }
        }
        Ok(())
    }
}

fn write_params(out: &mut impl Write, trial: &Trial) -> Result<()> {
    for (name, value) in trial.params.named() {
        writeln!(out, "  {}", escape_controls(&format!("{name} = {value}")))?;
    }
    Ok(())
}
