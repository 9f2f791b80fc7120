//! `fobo run`: runs programs concurrently until a stopping criterion is met.

mod runner;

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use fobo::{Ending, Error, Rules, Run, Space, Study};

use super::{EXIT_NO_RESULT, EXIT_SUCCESS, best};
use crate::args::{RunArgs, RunOptions};
use crate::program::{self, Program};
use crate::progress::Progress;
use crate::signals::Interrupt;
use crate::study_file::StudyFile;
use crate::text::{pluralize, print_stderr};
use crate::{point, setup};
use runner::Runner;

/// Below the core's limit: each worker holds a file open, and systems commonly allow 1,024.
const MAX_WORKERS: usize = 1000;
/// The tag under which a store keeps the digest of its command.
const COMMAND_TAG: &str = "command";

pub fn run(args: RunArgs, out: &mut impl Write) -> Result<u8> {
    // A container's first process would ignore TERM until a handler is installed.
    let interrupt = Interrupt::catch()?;
    match run_until_interrupted(args, out, &interrupt) {
        Err(error) if is_interrupted_wait(&error) => interrupt.get_exit_code().ok_or(error),
        exit_code => exit_code,
    }
}

fn is_interrupted_wait(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Interrupted))
}

fn run_until_interrupted(args: RunArgs, out: &mut impl Write, interrupt: &Interrupt) -> Result<u8> {
    let file = StudyFile::read(args.study.as_deref())?;
    let program_args = args.program.merge_with(file.program);
    let options = args.options.merge_with(file.options);
    let store = args.store.or(file.store);
    let search = args.search.merge_with(file.search);
    let sources = search.warm_start.clone();
    let (space, settings) = search.define(store.as_deref(), &options.x0)?;
    let has_curves = settings.max_steps.is_some()
        || options.cost_budget.is_some()
        || options.max_paused.is_some();
    let program =
        Program::new(&program_args, &space, settings.directional, has_curves, file.directory)?;
    let workers = program::count_workers(options.workers, &program_args.worker_env)?;
    ensure!(
        (1..=MAX_WORKERS).contains(&workers),
        "--workers must be in 1..{MAX_WORKERS}, got {workers}"
    );
    let rules = build_rules(&options, &space, workers)?;
    // Validate in memory first, so that a rejected request creates no store.
    let mut study = Study::new(space.clone(), settings.clone())?;
    Run::new(&study, rules.clone())?;
    if !store.as_ref().is_some_and(|store| store.exists()) {
        setup::add_sources(&mut study, &sources)?;
    }

    let store = store.map_or_else(setup::create_default_store, Ok)?;
    let mut study = Study::open_deferred(&store, space, settings)?;
    setup::add_sources(&mut study, &sources)?;
    setup::print_warnings(&mut study);
    pin_command(&mut study, &program.identity, args.new_command)?;
    let (store_name, trial_count) = (store.display(), study.resumed());
    if trial_count > 0 {
        print_stderr(format!("resuming {store_name} with {}", pluralize(trial_count, "trial")));
    } else if !args.quiet {
        print_stderr(format!("starting {store_name}"));
    }

    let run = Run::new(&study, rules)?;
    let progress = Progress::new(args.quiet);
    let directory = setup::get_trials_directory(&store);
    let runner = Runner::new(&mut study, run, program, directory, progress, interrupt);
    let ending = match runner.run_workers(workers) {
        Err(error) if is_interrupted_wait(&error) => Ending::Interrupted,
        ending => ending?,
    };

    let message = match ending {
        Ending::Interrupted => {
            format!("interrupted: run again with --store {store_name} to resume")
        }
        ending => ending.describe(&study).inspect_err(|_| {
            if study.trials().iter().all(|trial| trial.failure.is_some()) {
                print_stderr(format!(
                    "failed trials stay in the study: delete {store_name} to start anew"
                ));
            }
        })?,
    };
    best::write_run_summary(out, &study, args.format, ending, &message)?;
    let exit_code = if study.best().is_some() { EXIT_SUCCESS } else { EXIT_NO_RESULT };
    Ok(interrupt.get_exit_code().filter(|_| ending == Ending::Interrupted).unwrap_or(exit_code))
}

fn build_rules(options: &RunOptions, space: &Space, worker_count: usize) -> Result<Rules> {
    let RunOptions { budget, cost_budget, time_limit, target, gtol, ftol, .. } = *options;
    ensure!(
        budget.is_some()
            || time_limit.is_some()
            || cost_budget.or(target).or(gtol).or(ftol).is_some(),
        "the run would never end: give --budget, --cost-budget, --time-limit, --target, --gtol or \
         --ftol"
    );
    let x0 = options.x0.iter().map(|values| point::read_point(space, values));
    Ok(Rules {
        budget,
        cost_budget,
        max_paused: options.max_paused.unwrap_or_default(),
        workers: Some(worker_count),
        x0: x0.collect::<Result<_>>().context("x0")?,
        time_limit,
        target,
        gtol,
        ftol,
    })
}

/// The store keeps only a digest, since a command may contain a password or a token.
fn pin_command(study: &mut Study, identity: &str, is_new: bool) -> Result<()> {
    let pinned = match is_new {
        true => study.retag_secret(COMMAND_TAG, identity),
        false => study.tag_secret(COMMAND_TAG, identity),
    };
    match pinned {
        Err(Error::Retagged { .. }) => bail!(
            "the store's trials came from another command, template or result source. If the two \
             measure the same thing, add --new-command. If not, use another --store"
        ),
        pinned => Ok(pinned?),
    }
}
