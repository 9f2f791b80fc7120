//! Trials from a JSON list, or from one JSON object a line.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::column::{OPTUNA_CONSTRAINTS, strip_word_prefix};
use super::row::{RawRow, RowState};
use super::{Schema, Table, check_row_length};
use crate::outcome::{take_flag, take_key, take_number, take_outcome, take_text};
use crate::point::Object;
use crate::text::{LineCounter, quote_text, replace_non_finite_literals};

/// The keys of an export that the importing study derives again.
const DERIVED_KEYS: [&str; 3] = ["origin", "seed", "step_count"];

pub fn read(text: &str, schema: &Schema) -> Result<Table> {
    let mut table = Table::default();
    for_each_object(text, |record, line_number| {
        add_record(&mut table, record, line_number, schema)
    })?;
    Ok(table)
}

/// Visits each object with the number of its first line.
pub fn for_each_object(
    text: &str,
    mut visit: impl FnMut(Object, usize) -> Result<()>,
) -> Result<()> {
    // The replacement keeps the line numbers.
    let text = replace_non_finite_literals(text);
    let records: Result<Vec<&RawValue>, _> = if text.trim_start().starts_with('[') {
        serde_json::from_str(&text)
    } else {
        serde_json::Deserializer::from_str(&text).into_iter().collect()
    };
    let mut lines = LineCounter::new(&text);
    for (index, record) in records.context("invalid JSON")?.into_iter().enumerate() {
        let line_number = lines.advance_to(record.get().as_ptr().addr() - text.as_ptr().addr());
        let visited = parse_object(record).and_then(|object| visit(object, line_number));
        visited.with_context(|| format!("line {line_number}, record {}", index + 1))?;
    }
    Ok(())
}

fn parse_object(record: &RawValue) -> Result<Object> {
    check_row_length(record.get())?;
    match serde_json::from_str(record.get())? {
        Json::Object(object) => Ok(object),
        _ => bail!("the record is not a JSON object"),
    }
}

fn add_record(
    table: &mut Table,
    mut record: Object,
    line_number: usize,
    schema: &Schema,
) -> Result<()> {
    let point = schema.points.read_coordinates(&take_params(&mut record, schema)?)?;
    let state = RowState::parse(&take_text(&mut record, "state").unwrap_or_default())?;
    if state != RowState::Failed {
        let renamed = rename_values(&mut record, schema.value_titles);
        renamed.or_else(|error| if state == RowState::Complete { Err(error) } else { Ok(()) })?;
    }
    let mut row = RawRow {
        line_number,
        trial_number: take_key(&mut record, "number").and_then(|number| number.as_f64()),
        state,
        point,
        outcome: None,
        curve: take_key(&mut record, "curve"),
        cost: take_number(&mut record, "cost")?,
        failure: take_text(&mut record, "failure"),
        in_space: take_flag(&mut record, "in_space")?,
        has_start_column: record.contains_key("started_at"),
        started_at: take_text(&mut record, "started_at"),
        duration: take_text(&mut record, "duration"),
    };
    let is_set = |key: &&str| record.get(*key).is_some_and(|value| !value.is_null());
    let has_value = ["value", "values", "residuals"].iter().any(is_set);
    if state == RowState::Complete || state != RowState::Failed && has_value {
        rename_optuna_constraints(&mut record);
        row.outcome = Some(take_outcome(&mut record, schema.space)?);
        let unknown_keys = record.keys().filter(|key| !DERIVED_KEYS.contains(&key.as_str()));
        table.ignored.extend(unknown_keys.map(|key| quote_text(key)));
    }
    table.push(row, schema)
}

/// The parameters are under `params`, or beside the value, with or without the prefix `params_`.
fn take_params(record: &mut Object, schema: &Schema) -> Result<Object> {
    match take_key(record, "params") {
        Some(Json::Object(params)) => return Ok(params),
        Some(_) => bail!("\"params\" must be an object"),
        None => {}
    }
    let mut params = Object::new();
    record.retain(|key, value| {
        let names = [Some(key.as_str()), strip_word_prefix(key, &["params", "param"])];
        let name = names.into_iter().flatten().find(|name| schema.points.has_name(name));
        name.map(|name| params.insert(name.into(), value.take())).is_none()
    });
    Ok(params)
}

fn rename_values(record: &mut Object, names: &[String]) -> Result<()> {
    let take_value = |name: &String| {
        record.shift_remove(name).with_context(|| format!("there is no {}", quote_text(name)))
    };
    let mut values = names.iter().map(take_value).collect::<Result<Vec<_>>>()?;
    match values.len() {
        0 => None,
        1 => record.insert("value".into(), values.remove(0)),
        _ if values.iter().all(Json::is_null) => record.insert("value".into(), Json::Null),
        _ => record.insert("values".into(), values.into()),
    };
    Ok(())
}

/// Moves Optuna's list of constraints, or its keys for named ones, under `constraints`.
fn rename_optuna_constraints(record: &mut Object) {
    let mut constraints = Vec::new();
    record.retain(|key, value| {
        let is_constraint = key.starts_with(OPTUNA_CONSTRAINTS);
        constraints.extend(is_constraint.then(|| value.take()));
        !is_constraint
    });
    if !constraints.is_empty() {
        record.insert("constraints".into(), constraints.into());
    }
}
