//! `fobo ask`, `report-step` and `tell`, for evaluations made manually or by a job script.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use fobo::Error;

use super::{EXIT_SUCCESS, format_unknown_key_warning};
use crate::args::{AskArgs, ReportStepArgs, TableFormat, TellArgs};
use crate::program::output_log;
use crate::table::writer;
use crate::text::{escape_controls, print_stderr, quote_text};
use crate::{outcome, point, record, setup};

pub fn ask(args: AskArgs, out: &mut impl Write) -> Result<u8> {
    let request = args.store.prepare(args.search, args.at.as_slice())?;
    let at = args.at.map(|values| point::read_point(&request.space, &values)).transpose()?;
    let mut study = request.open(|study| match &at {
        Some(point) => Ok(study.ask_at(point).map(drop)?),
        None => Ok(()),
    })?;
    let mut numbers = Vec::new();
    let asked = (0..args.count).try_for_each(|_| {
        let trial = match &at {
            Some(point) => study.ask_at(point)?,
            None => study.ask()?,
        };
        numbers.push(trial.number);
        Ok::<_, Error>(())
    });
    setup::print_warnings(&mut study);
    // Trials started before an error are running, so they must still be printed.
    let trials: Vec<_> = numbers.iter().map(|&number| &study.trials()[number]).collect();
    match args.format {
        TableFormat::Json => {
            trials.iter().try_for_each(|t| writeln!(out, "{}", record::convert_trial_to_json(t)))?
        }
        TableFormat::Csv => writer::write_csv(out, &study, &trials)?,
        TableFormat::Table => writer::write_aligned(out, &study, &trials)?,
    }
    Ok(asked.map(|()| EXIT_SUCCESS)?)
}

pub fn tell(args: TellArgs) -> Result<u8> {
    let line = args.result.map(read_result_line).transpose()?;
    let describe = || describe_unrecorded(line.as_deref());
    let mut study = args.store.load().with_context(describe)?;
    let trial = match (&line, args.failed) {
        (Some(line), _) => {
            let (outcome, unknown_keys) = outcome::parse_result(line, study.space())?;
            let trial = study.tell(args.trial, outcome).with_context(describe)?;
            unknown_keys.iter().for_each(|key| print_stderr(format_unknown_key_warning(key)));
            trial
        }
        (None, Some(reason)) => return Ok(study.fail(args.trial, reason).map(|_| EXIT_SUCCESS)?),
        (None, None) if args.pruned => study.prune(args.trial)?,
        (None, None) => {
            ensure!(
                !study.trial(args.trial)?.curve.is_empty(),
                "trial {} has no report: give its RESULT, or --failed",
                args.trial
            );
            study.tell_best_report(args.trial)?
        }
    };
    if let Some(reason) = &trial.failure {
        print_stderr(format!("trial {} failed: {}", trial.number, escape_controls(reason)));
    }
    Ok(EXIT_SUCCESS)
}

pub fn report_step(args: ReportStepArgs, out: &mut impl Write) -> Result<u8> {
    let line = read_result_line(args.result)?;
    let describe = || describe_unrecorded(Some(&line));
    let mut study = args.store.load().with_context(describe)?;
    let mut record = outcome::parse_record(&line)?;
    let step = match (args.step, outcome::take_step(&mut record)?) {
        (Some(a), Some(b)) if a != b => bail!("--step is {a}, but the result's `step` is {b}"),
        (from_flag, from_result) => from_flag.or(from_result),
    };
    let (outcome, unknown_keys) = outcome::convert_to_result(record, study.space())?;
    study.report_step(args.trial, step, outcome).with_context(describe)?;
    let should_prune = study.should_prune(args.trial)?;
    unknown_keys.iter().for_each(|key| print_stderr(format_unknown_key_warning(key)));
    setup::print_warnings(&mut study);
    writeln!(out, "{}", if should_prune { "prune" } else { "continue" })?;
    Ok(EXIT_SUCCESS)
}

/// The argument, or for `-` the last line of the standard input.
fn read_result_line(argument: String) -> Result<String> {
    if argument == "-" {
        output_log::read_last_stream_line(io::stdin().lock())
    } else {
        Ok(argument)
    }
}

/// A result from a pipe exists nowhere else, so an error repeats it.
fn describe_unrecorded(line: Option<&str>) -> String {
    match line {
        Some(line) => format!("the result {} was not recorded", quote_text(line)),
        None => "the end of the trial was not recorded".into(),
    }
}
