//! One row of a table, in the form that all file formats share.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use fobo::{Constraint, MAX_TRIALS, Outcome, Record};
use serde_json::Value as Json;

use super::{Schema, Table};
use crate::outcome::{convert_to_step, parse_numbers};
use crate::text::{self, normalize_name, quote_text};

pub struct Row {
    /// The line of the file, or the row of the sheet, from 1.
    pub line_number: usize,
    /// The row's `number` cell, which may identify a trial of the study.
    pub trial_number: Option<usize>,
    /// Whether the state is `running` although there is a result, as in a filled-in batch.
    pub is_filled_in: bool,
    pub record: Record,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RowState {
    #[default]
    Complete,
    Failed,
    Pruned,
    Running,
}

impl RowState {
    /// Parses fobo's name of a state, or Optuna's.
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match normalize_name(name).trim_start_matches("trialstate.") {
            "" | "complete" | "completed" => Self::Complete,
            "failed" | "fail" => Self::Failed,
            "pruned" => Self::Pruned,
            "running" | "waiting" => Self::Running,
            _ => bail!("the state {} is not complete, failed, pruned or running", quote_text(name)),
        })
    }

    /// Whether the row's value is the trial's result. That of a pruned trial is, if it is fobo's
    /// best report. Optuna's is the last intermediate value, which Optuna itself never ranks.
    pub fn has_result(self, has_curve: bool, has_start_column: bool) -> bool {
        match self {
            Self::Complete | Self::Running => true,
            Self::Pruned => has_curve || has_start_column,
            Self::Failed => false,
        }
    }
}

/// A row as read, before validation.
#[derive(Default)]
pub struct RawRow {
    pub line_number: usize,
    pub trial_number: Option<f64>,
    pub state: RowState,
    pub point: Vec<f64>,
    /// `None` if the row has no value.
    pub outcome: Option<Outcome>,
    pub curve: Option<Json>,
    pub cost: Option<f64>,
    pub failure: Option<String>,
    pub in_space: Option<bool>,
    pub started_at: Option<String>,
    pub duration: Option<String>,
    /// Whether the table has a `started_at` column, even if this row's cell is empty.
    pub has_start_column: bool,
}

impl Table {
    pub(super) fn push(&mut self, row: RawRow, schema: &Schema) -> Result<()> {
        // No study holds more, so a longer table is rejected before it fills the memory.
        ensure!(self.rows.len() < MAX_TRIALS, "the limit is {MAX_TRIALS} trials");
        let has_result = row.state.has_result(row.curve.is_some(), row.has_start_column);
        let result = match (row.state, row.outcome, row.failure) {
            (_, Some(mut outcome), _) if has_result => {
                outcome.cost = row.cost;
                outcome.is_marked_infeasible &= row.in_space != Some(false);
                Ok(outcome)
            }
            (RowState::Running, None, None) => {
                self.running_count += 1;
                return Ok(());
            }
            (_, _, Some(reason)) => Err(reason),
            (RowState::Pruned, Some(outcome), None) => {
                let value = outcome.objectives.first().map_or(f64::NAN, |measure| measure.value);
                Err(format!("pruned at the intermediate value {value:?}"))
            }
            (RowState::Pruned, ..) => Err("pruned".into()),
            _ => Err("imported with state `failed`".into()),
        };
        let params = match schema.space.point(&row.point) {
            Err(_) if result.is_err() && row.point.iter().any(|x| x.is_nan()) => {
                self.incomplete_count += 1;
                return Ok(());
            }
            params => params?,
        };
        let reports = row.curve.map(|curve| parse_curve(&curve, result.as_ref().ok(), schema));
        let mut reports = reports.transpose().context("in `curve`")?.unwrap_or_default();
        // A failed trial has no outcome to hold its cost.
        if let Some((_, last_report)) = reports.last_mut() {
            last_report.cost = row.cost;
        }
        let is_pruned = row.state == RowState::Pruned;
        let started_at = row.started_at.as_deref().and_then(parse_start_time);
        let duration = row.duration.as_deref();
        let duration = duration.and_then(|text| parse_duration(text, row.has_start_column));
        if row.started_at.is_some() && started_at.is_none() {
            self.ignored.insert("`started_at` where it is not a time in UTC".into());
        }
        if row.duration.is_some() && duration.is_none() {
            self.ignored.insert("`duration` where its unit is unknown".into());
        }
        let trial_number = row.trial_number.filter(|x| *x >= 0.0 && x.fract() == 0.0);
        self.rows.push(Row {
            line_number: row.line_number,
            trial_number: trial_number.map(|x| x as usize),
            is_filled_in: row.state == RowState::Running,
            record: Record {
                started_at,
                duration,
                is_pruned,
                reports,
                ..Record::new(params, result)
            },
        });
        Ok(())
    }
}

/// Parses rows of a step, the objectives and the constraints, which are those of `result`.
fn parse_curve(
    curve: &Json,
    result: Option<&Outcome>,
    schema: &Schema,
) -> Result<Vec<(u64, Outcome)>> {
    let parse_report = |row: &Json| {
        let numbers = parse_numbers(row)?;
        let (step_and_objectives, constraints) = numbers
            .split_at_checked(1 + schema.objective_count)
            .context("a report is a list of its step and each objective")?;
        let build_constraint = |(index, &value): (usize, &f64)| Constraint {
            measure: value.into(),
            tolerance: result.and_then(|outcome| outcome.constraints.get(index)?.tolerance),
        };
        let outcome = Outcome {
            objectives: step_and_objectives[1..].iter().map(|&value| value.into()).collect(),
            constraints: constraints.iter().enumerate().map(build_constraint).collect(),
            ..Outcome::default()
        };
        Ok((convert_to_step(numbers[0])?, outcome))
    };
    curve.as_array().context("expected a list of reports")?.iter().map(parse_report).collect()
}

/// A time without an offset is local to an unknown zone, so it is not read.
fn parse_start_time(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    humantime::parse_rfc3339_weak(text.strip_suffix('Z').or(text.strip_suffix("+00:00"))?).ok()
}

/// Parses pandas' `0 days 00:01:02.5`. A bare number is in seconds only next to `started_at`, since
/// other tools' columns of that name have other units.
fn parse_duration(text: &str, is_in_seconds: bool) -> Option<Duration> {
    let seconds = match text.split_once(" days ") {
        Some((days, time)) => {
            let fields = [days].into_iter().chain(time.split(':')).map(text::parse_number);
            let [days, hours, minutes, seconds] = fields.collect::<Result<Vec<_>>>().ok()?[..]
            else {
                return None;
            };
            ((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds
        }
        None => text::parse_number(&text.replace(',', ".")).ok().filter(|_| is_in_seconds)?,
    };
    (0.0..1e12).contains(&seconds).then(|| Duration::from_micros((seconds * 1e6).round() as u64))
}
