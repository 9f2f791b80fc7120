//! `fobo check`: runs the program around one point, and compares its derivatives with its values.

use std::io::Write;

use anyhow::{Context, Result, bail};
use fobo::{Comparison, Outcome, Params, Study, check_gradient};

use super::{EXIT_NO_RESULT, EXIT_SUCCESS};
use crate::args::CheckArgs;
use crate::point;
use crate::program::{self, EvaluationRequest, Program};
use crate::signals::Interrupt;
use crate::study_file::StudyFile;
use crate::table::writer;
use crate::text::{format_rounded, print_stderr};

pub fn check(args: CheckArgs, out: &mut impl Write) -> Result<u8> {
    let file = StudyFile::read(args.study.as_deref())?;
    let x0 = [args.at.as_slice(), &file.options.x0].concat();
    let (space, mut settings) = args.search.merge_with(file.search).define(None, &x0)?;
    let program_args = args.program.merge_with(file.program);
    let program = Program::new(&program_args, &space, settings.directional, false, file.directory)?;
    let seed = *settings.seed.get_or_insert(0);
    let point = match args.at {
        Some(at) => point::read_point(&space, &at)?,
        None => space.sample(seed)?,
    };
    // Every evaluation has this trial's seed, so that the program's own noise cancels.
    let trial = Study::new(space, settings)?.ask_at(&point)?.clone();
    let point = trial.params.clone();
    print_stderr(format!("checking at {}", point::convert_to_json(&point)));

    let (interrupt, directory) = (Interrupt::catch()?, tempfile::tempdir()?);
    let mut numbers = 0..;
    let checked = check_gradient(&point, |params: &Params| -> Result<Outcome> {
        let (number, direction) = (numbers.next().unwrap_or_default(), trial.direction.as_deref());
        let request = EvaluationRequest {
            number,
            seed: trial.seed,
            worker_slot: 0,
            value_index: 0,
            params,
            direction,
        };
        let directory = directory.path().join(number.to_string());
        std::fs::create_dir(&directory)?;
        let mut evaluation = program.start(&request, &directory)?;
        while !evaluation.poll_finished() {
            if interrupt.get_exit_code().is_some() {
                program::terminate_all(vec![evaluation]);
                bail!("interrupted");
            }
            program::sleep_until_next_poll(Some(&evaluation));
        }
        let finished = program.check_status(&mut evaluation, &directory);
        let finished = finished.and_then(|()| program.read_result(&directory, params.space()));
        let (outcome, _) =
            finished.with_context(|| format!("at {}", point::convert_to_json(params)))?;
        Ok(Outcome { direction: outcome.direction.or(trial.direction.clone()), ..outcome })
    });
    if let Some(code) = interrupt.get_exit_code() {
        return Ok(code);
    }
    let checked = checked?;
    let titles =
        ["derivative of", "along", "provided", "estimated", "agrees"].map(String::from).into();
    let rows: Vec<_> =
        [titles].into_iter().chain(checked.comparisons.iter().map(format_row)).collect();
    writer::write_grid(out, &rows)?;
    writeln!(out, "{checked}")?;
    Ok(if checked.passed() { EXIT_SUCCESS } else { EXIT_NO_RESULT })
}

fn format_row(comparison: &Comparison) -> Vec<String> {
    let Comparison { quantity, param, derivative, estimate, agrees } = comparison;
    let (along, agrees) =
        (param.as_deref().unwrap_or("the direction"), if *agrees { "yes" } else { "NO" });
    vec![
        quantity.clone(),
        along.into(),
        format_rounded(*derivative),
        format_rounded(*estimate),
        agrees.into(),
    ]
}
