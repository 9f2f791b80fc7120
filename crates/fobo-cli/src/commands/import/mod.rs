//! `fobo import`: adds the results in a file to a study, all of them or none.

mod matching;
mod rounding;

use std::io::Write;

use anyhow::{Context, Result, anyhow};
use fobo::{Error, State, Study, Trial};

use super::EXIT_SUCCESS;
use crate::args::ImportArgs;
use crate::table::{self, Row, Schema, Table};
use crate::text::{self, format_short_list, pluralize, print_stderr};

pub fn import(args: ImportArgs, out: &mut impl Write) -> Result<u8> {
    let describe_failure = || format!("nothing was imported from {}", args.file.display());
    let bytes = text::read_bytes(&args.file, table::MAX_FILE_BYTES);
    let bytes = bytes.with_context(describe_failure)?;
    let request = args.store.prepare(args.search, &args.x0)?;
    let schema = Schema::new(&request.space, request.settings.goals.len(), &args.value);
    let table = table::read_table(bytes, args.sheet.as_deref(), &schema);
    let table = table.with_context(describe_failure)?;
    let validate = |study: &mut Study| record_rows(study, &table.rows);
    let mut study = request.open(validate).with_context(describe_failure)?;
    let summary = import_table(&mut study, table).with_context(describe_failure)?;
    writeln!(out, "{summary}")?;
    Ok(EXIT_SUCCESS)
}

fn record_rows(study: &mut Study, rows: &[Row]) -> Result<()> {
    study.record_all(rows.iter().map(|row| row.record.clone())).map_err(|error| match error {
        Error::Row { index, reason } => anyhow!("line {}: {reason}", rows[index].line_number),
        other => other.into(),
    })
}

fn import_table(study: &mut Study, mut table: Table) -> Result<String> {
    let projected_lines = rounding::project_rounded_rows(&mut table.rows);
    let duplicate_count = matching::match_trials(&mut table.rows, study)?;
    let rows = &table.rows;
    record_rows(study, rows)?;

    let added_count = rows.iter().filter(|row| row.record.number.is_none()).count();
    let mut added_numbers = study.trials().len() - added_count..;
    let get_trial = |row: &Row| {
        &study.trials()[row.record.number.or_else(|| added_numbers.next()).unwrap_or_default()]
    };
    let trials: Vec<&Trial> = rows.iter().map(get_trial).collect();
    let select_lines = |is_selected: &dyn Fn(&Row, &Trial) -> bool| -> Vec<usize> {
        let selected = rows.iter().zip(&trials).filter(|(row, trial)| is_selected(row, trial));
        selected.map(|(row, _)| row.line_number).collect()
    };
    let outside_lines = select_lines(&|_, trial| trial.outcome.is_some() && !trial.in_space);
    let edited_lines = select_lines(&|row, _| {
        let asked = row.trial_number.and_then(|number| study.trials().get(number));
        row.is_filled_in && asked.is_some_and(matching::is_running)
    });
    if !table.ignored.is_empty() {
        print_stderr(format!("warning: ignored {}", format_short_list(table.ignored.iter())));
    }
    warn_of_lines(&projected_lines, "moved onto the known constraints, missed only by rounding");
    warn_of_lines(&outside_lines, "violating a known constraint, and so never the best");
    warn_of_lines(&edited_lines, "added as new trials: the parameters differ from those asked for");

    let counts = [
        (rows.len() - added_count, "of them previously running"),
        (
            select_lines(&|_, trial| matches!(trial.state(), State::Failed | State::Pruned)).len(),
            "of them failed or pruned",
        ),
        (
            select_lines(&|_, trial| trial.outcome.is_some() && !trial.is_feasible()).len(),
            "of them infeasible",
        ),
        (duplicate_count, "skipped as already in the study"),
        (table.running_count, "skipped as still running"),
        (table.incomplete_count, "skipped as failed or pruned with missing parameters"),
    ];
    let remarks = counts.iter().filter(|(n, _)| *n > 0).map(|(n, text)| format!(", {n} {text}"));
    Ok(format!("imported {}{}", pluralize(rows.len(), "trial"), remarks.collect::<String>()))
}

fn warn_of_lines(line_numbers: &[usize], description: &str) {
    if !line_numbers.is_empty() {
        let (rows, lines) = (pluralize(line_numbers.len(), "row"), line_numbers.iter());
        print_stderr(format!("warning: {rows} {description} (line {})", format_short_list(lines)));
    }
}
