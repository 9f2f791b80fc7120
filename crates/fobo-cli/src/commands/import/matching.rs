//! Matches the rows of a table with the trials that a study already has.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use fobo::{Origin, Outcome, Param, Params, State, Study, Trial};

use crate::table::Row;
use crate::text::{estimate_rounding_error, format_rounded};

/// A coordinate that is further from a trial's than this fraction of its range was edited, even if
/// it has so few digits that rounding could explain it.
const MAX_ROUNDING_FRACTION: f64 = 0.01;

pub fn is_running(trial: &Trial) -> bool {
    trial.state() == State::Running
}

/// Assigns rows to the running trials that they end, and removes the rows of finished trials, so
/// that a table that has grown can be imported again. Returns how many were removed.
pub fn match_trials(rows: &mut Vec<Row>, study: &Study) -> Result<usize> {
    inherit_tolerances(rows, study);
    let mut ended = HashSet::new();
    let mut edited_rows = Vec::new();
    let ranges = study.space().get_starting_box();
    for row in rows.iter_mut() {
        let trial = row.trial_number.and_then(|number| study.trials().get(number));
        let is_same_point = |trial: &&Trial| {
            trial.in_space && is_rounding_of(&row.record.params, &trial.params, &ranges)
        };
        let Some(trial) = trial.filter(is_same_point) else { continue };
        if is_running(trial) {
            if ended.insert(trial.number) {
                assign_row(row, trial);
            }
        } else if get_value_bits(row.record.result.as_ref().ok())
            == get_value_bits(trial.outcome.as_ref())
        {
            row.record.params = trial.params.clone();
        } else if row.is_filled_in {
            edited_rows.push((row.line_number, trial.number));
        }
    }
    let duplicate_count = remove_duplicates(rows, study);
    for (line_number, number) in edited_rows {
        ensure!(
            !rows.iter().any(|row| row.line_number == line_number),
            "line {line_number}: trial {number} has already ended with another result: to add \
             this one as a new trial, clear its `number`"
        );
    }

    // Without a `number`, a row ends the earliest running trial with the same point.
    let mut running: HashMap<_, Vec<&Trial>> = HashMap::new();
    let is_open = |t: &&Trial| is_running(t) && t.in_space && !ended.contains(&t.number);
    for trial in study.trials().iter().rev().filter(is_open) {
        running.entry(format_point(&trial.params)).or_default().push(trial);
    }
    if !running.is_empty() {
        for row in rows.iter_mut().filter(|row| row.record.number.is_none()) {
            if let Some(trial) =
                running.get_mut(&format_point(&row.record.params)).and_then(Vec::pop)
            {
                assign_row(row, trial);
            }
        }
    }
    Ok(duplicate_count)
}

/// A batch has no tolerance columns, so its equality constraints take the study's tolerances.
fn inherit_tolerances(rows: &mut [Row], study: &Study) {
    let Some(known) = study.trials().iter().find_map(|trial| trial.outcome.as_ref()) else {
        return;
    };
    for outcome in rows
        .iter_mut()
        .filter(|row| row.is_filled_in)
        .filter_map(|row| row.record.result.as_mut().ok())
    {
        for (constraint, known) in outcome.constraints.iter_mut().zip(&known.constraints) {
            constraint.tolerance = constraint.tolerance.or(known.tolerance);
        }
    }
}

fn assign_row(row: &mut Row, trial: &Trial) {
    (row.record.number, row.record.params) = (Some(trial.number), trial.params.clone());
}

/// Whether `rounded` is `exact` as a spreadsheet may have saved it.
fn is_rounding_of(rounded: &Params, exact: &Params, ranges: &[(f64, f64)]) -> bool {
    exact.space().params().iter().enumerate().all(|(index, param)| {
        let (x, y, (low, high)) = (rounded[index], exact[index], ranges[index]);
        let get_tolerance = || {
            let tolerance = estimate_rounding_error(x).min(MAX_ROUNDING_FRACTION * (high - low));
            tolerance + 4.0 * f64::EPSILON * y.abs()
        };
        x.total_cmp(&y).is_eq() || param.is_continuous() && (x - y).abs() <= get_tolerance()
    })
}

/// A key that survives rounding to six significant digits.
fn format_point(params: &Params) -> Vec<String> {
    let coordinates = params.space().params().iter().zip(params.iter());
    let format = |(param, &x): (&Param, &f64)| match param.is_continuous() {
        true => format_rounded(x),
        false => x.to_string(),
    };
    coordinates.map(format).collect()
}

/// Removes one row for each finished trial with the same point and values. A trial that was asked
/// for also stands for its point in six digits, since such a row may have ended it.
fn remove_duplicates(rows: &mut Vec<Row>, study: &Study) -> usize {
    let get_bits = |params: &Params| Vec::from_iter(params.iter().map(|x| x.to_bits()));
    let mut by_values: HashMap<_, HashMap<_, usize>> = HashMap::new();
    let mut asked_points = HashMap::new();
    for trial in study.trials().iter().filter(|trial| !is_running(trial)) {
        let values = get_value_bits(trial.outcome.as_ref());
        if trial.origin != Origin::Added {
            asked_points.insert((format_point(&trial.params), values.clone()), &trial.params);
        }
        *by_values.entry(values).or_default().entry(get_bits(&trial.params)).or_default() += 1;
    }
    let is_duplicate = |row: &mut Row| {
        let values = get_value_bits(row.record.result.as_ref().ok());
        let Some(counts) = by_values.get_mut(&values).filter(|_| row.record.number.is_none())
        else {
            return false;
        };
        let mut point = get_bits(&row.record.params);
        if !counts.contains_key(&point)
            && let Some(asked) = asked_points.get(&(format_point(&row.record.params), values))
        {
            point = get_bits(asked);
        }
        counts.get_mut(&point).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    };
    rows.extract_if(.., is_duplicate).count()
}

/// The bits of the objectives and constraints, or nothing for a failed trial.
fn get_value_bits(outcome: Option<&Outcome>) -> Vec<u64> {
    let Some(outcome) = outcome else { return Vec::new() };
    let objectives = outcome.objectives.iter().map(|measure| measure.value);
    let constraints = outcome.constraints.iter().map(|constraint| constraint.measure.value);
    let is_complete = objectives.clone().all(f64::is_finite)
        && constraints.clone().all(|value| value < f64::INFINITY);
    objectives.chain(constraints).filter(|_| is_complete).map(f64::to_bits).collect()
}
