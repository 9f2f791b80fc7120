//! Parses a result from JSON. Programs, `tell` and `import` share this one form.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use fobo::{Constraint, Measure, Outcome, Residuals, Space};
use serde_json::Value as Json;

use crate::point::{self, Object};
use crate::text::{self, quote_text};

/// The relative difference allowed between a given `value` and the residuals' sum of squares,
/// which covers output rounded to six digits.
const SUM_OF_SQUARES_TOLERANCE: f64 = 1e-4;

/// Larger integers are not exact in an f64.
const MAX_STEP: f64 = (1u64 << 53) as f64;

/// A parsed result, with the unknown keys that were stored as its info.
pub type ParsedResult = (Outcome, Vec<String>);

/// Parses a number, a list of objectives, or an object.
pub fn parse_result(text: &str, space: &Space) -> Result<ParsedResult> {
    convert_to_result(parse_record(text)?, space).with_context(|| quote_text(text.trim()))
}

/// The text of a result as an object.
pub fn parse_record(text: &str) -> Result<Object> {
    let text = text.trim();
    if !text.starts_with(['{', '[']) {
        let value = text::convert_number_to_json(text::parse_number(text)?);
        return Ok(Object::from_iter([("value".into(), value)]));
    }
    Ok(match parse_json(text)? {
        Json::Object(record) => record,
        values => Object::from_iter([("values".into(), values)]),
    })
}

pub fn convert_to_result(mut record: Object, space: &Space) -> Result<ParsedResult> {
    let mut outcome = take_outcome(&mut record, space)?;
    let unknown_keys = record.keys().cloned().collect();
    outcome.info.extend(record);
    Ok((outcome, unknown_keys))
}

pub fn take_step(record: &mut Object) -> Result<Option<u64>> {
    take_number(record, "step")?.map(convert_to_step).transpose()
}

pub fn convert_to_step(number: f64) -> Result<u64> {
    let is_valid = (0.0..=MAX_STEP).contains(&number) && number.fract() == 0.0;
    ensure!(is_valid, "`step` must be an integer in [0, 2^53], got {number:?}");
    Ok(number as u64)
}

/// Parses JSON that may contain NaN and infinities.
pub fn parse_json(text: &str) -> Result<Json> {
    let json = serde_json::from_str(&text::replace_non_finite_literals(text));
    json.with_context(|| format!("{} is not JSON", quote_text(text)))
}

/// Takes the keys of a result out of `record`.
pub fn take_outcome(record: &mut Object, space: &Space) -> Result<Outcome> {
    let residuals = take_key(record, "residuals");
    if residuals.is_some() {
        record.entry("value").or_insert(Json::Null);
    }
    let objectives = match take_key(record, "values") {
        Some(values) => {
            record.shift_remove("value");
            parse_list(values, |entry| take_measure(entry, space)).context("in \"values\"")?
        }
        None => vec![take_measure(record, space)?],
    };
    let constraints = take_key(record, "constraints").map(|list| parse_constraints(list, space));
    let info = match take_key(record, "info") {
        Some(Json::Object(info)) => info,
        Some(_) => bail!("\"info\" must be an object"),
        None => Object::new(),
    };
    let mut outcome = Outcome {
        objectives,
        constraints: constraints.transpose().context("in \"constraints\"")?.unwrap_or_default(),
        direction: take_vector(record, "direction", space, 0.0)?,
        cost: take_number(record, "cost")?,
        info,
        ..Outcome::default()
    };
    if let Some(residuals) = residuals {
        attach_residuals(&mut outcome, &residuals, take_key(record, "jacobian").as_ref(), space)?;
    }
    if take_flag(record, "feasible")? == Some(false) {
        outcome.is_marked_infeasible = outcome.is_feasible();
    }
    Ok(outcome)
}

/// Makes the sum of squares of `residuals` the objective. A value that is there must equal it.
pub fn attach_residuals(
    outcome: &mut Outcome,
    residuals: &Json,
    jacobian: Option<&Json>,
    space: &Space,
) -> Result<()> {
    let values = parse_numbers(residuals).context("in \"residuals\"")?;
    ensure!(!values.is_empty(), "\"residuals\" is empty");
    let jacobian = jacobian.map(|rows| parse_matrix(rows, values.len(), space));
    let jacobian = jacobian.transpose().context("in \"jacobian\"")?.map(|rows| rows.concat());
    let mut derived = Outcome::from(Residuals { values, jacobian });
    let [objective] = &mut outcome.objectives[..] else {
        bail!("\"residuals\" needs a single objective");
    };
    let Measure { value: sum, gradient, .. } = derived.objectives.remove(0);
    let is_different = (objective.value - sum).abs() > SUM_OF_SQUARES_TOLERANCE * sum;
    ensure!(
        !is_different,
        "\"value\" is {}, but the sum of squares of \"residuals\" is {sum}: omit \"value\"",
        objective.value
    );
    (objective.value, objective.gradient) = (sum, gradient.or(objective.gradient.take()));
    outcome.residuals = derived.residuals;
    Ok(())
}

/// Removes a key. A null counts as a missing key.
pub fn take_key(record: &mut Object, key: &str) -> Option<Json> {
    record.shift_remove(key).filter(|value| !value.is_null())
}

/// Removes a key, and returns its value as text.
pub fn take_text(record: &mut Object, key: &str) -> Option<String> {
    take_key(record, key).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
}

pub fn take_flag(record: &mut Object, key: &str) -> Result<Option<bool>> {
    let flag = take_text(record, key).map(|text| parse_flag(&text));
    flag.transpose().with_context(|| format!("in {key:?}"))
}

pub fn parse_flag(text: &str) -> Result<bool> {
    match text::normalize_name(text).as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => bail!("{} is not true or false", quote_text(text)),
    }
}

/// Parses a list of objects, in which any other entry stands for an object with that value.
fn parse_list<T>(list: Json, take: impl Fn(&mut Object) -> Result<T>) -> Result<Vec<T>> {
    let Json::Array(list) = list else { bail!("expected a list") };
    let parse_entry = |entry| {
        let mut record = match entry {
            Json::Object(record) => record,
            value => Object::from_iter([("value".into(), value)]),
        };
        let entry = take(&mut record)?;
        match record.keys().next() {
            Some(unknown) => bail!("the key {} is unknown", quote_text(unknown)),
            None => Ok(entry),
        }
    };
    list.into_iter().map(parse_entry).collect()
}

/// An entry whose value is a list is a vector constraint, and its gradient is a Jacobian.
fn parse_constraints(list: Json, space: &Space) -> Result<Vec<Constraint>> {
    let take_constraints = |record: &mut Object| {
        let tolerance = take_number(record, "tolerance")?;
        if !record.get("value").is_some_and(Json::is_array) {
            return Ok(vec![Constraint { measure: take_measure(record, space)?, tolerance }]);
        }
        let values = parse_numbers(&take_key(record, "value").unwrap_or_default())?;
        let rows = take_key(record, "gradient").map(|j| parse_matrix(&j, values.len(), space));
        let mut rows = rows.transpose().context("in \"gradient\"")?.into_iter().flatten();
        let build_constraint = |value: f64| Constraint {
            measure: Measure { gradient: rows.next(), ..value.into() },
            tolerance,
        };
        Ok(values.into_iter().map(build_constraint).collect())
    };
    Ok(parse_list(list, take_constraints)?.into_iter().flatten().collect())
}

fn take_measure(record: &mut Object, space: &Space) -> Result<Measure> {
    let value = record.shift_remove("value").context("there is no \"value\"")?;
    ensure!(!value.is_array(), "several objectives go under \"values\", not \"value\"");
    Ok(Measure {
        value: parse_json_number(&value)?,
        gradient: take_vector(record, "gradient", space, f64::NAN)?,
        slope: take_number(record, "slope")?,
        error: take_number(record, "standard_error")?,
    })
}

pub fn take_number(record: &mut Object, key: &str) -> Result<Option<f64>> {
    let number = take_key(record, key).map(|value| parse_json_number(&value));
    number.transpose().with_context(|| format!("in {key:?}"))
}

/// Removes a vector, with `fill_value` for the entries that it omits by name.
fn take_vector(
    record: &mut Object,
    key: &str,
    space: &Space,
    fill_value: f64,
) -> Result<Option<Vec<f64>>> {
    let vector = take_key(record, key).map(|vector| parse_vector(&vector, space, fill_value));
    vector.transpose().with_context(|| format!("in {key:?}"))
}

/// Parses numbers by parameter name, or a list of them in the order of declaration.
fn parse_vector(vector: &Json, space: &Space, fill_value: f64) -> Result<Vec<f64>> {
    let entries = match vector {
        Json::Array(_) => return parse_numbers(vector),
        Json::Object(entries) => entries,
        _ => bail!("expected numbers by parameter name, or a list of them"),
    };
    let params = space.params();
    let vectors = space.get_vector_ranges().into_iter();
    let vectors: HashMap<_, _> = vectors.map(|r| (params[r.start].get_vector_name(), r)).collect();
    let mut partials = Vec::new();
    for (name, entry) in entries {
        let Some(range) = vectors.get(&Some(name)) else {
            partials.push((name.as_str(), parse_json_number(entry)?));
            continue;
        };
        let numbers = parse_numbers(entry)?;
        let (actual, expected) = (numbers.len(), range.len());
        ensure!(actual == expected, "{} has {expected} elements, got {actual}", quote_text(name));
        partials.extend(params[range.clone()].iter().map(|param| &*param.name).zip(numbers));
    }
    let vector = space.named_gradient(partials)?;
    Ok(vector.into_iter().map(|x| if x.is_nan() { fill_value } else { x }).collect())
}

/// Parses `row_count` rows of equal length, each in the form of a gradient.
fn parse_matrix(rows: &Json, row_count: usize, space: &Space) -> Result<Vec<Vec<f64>>> {
    let rows = rows.as_array().context("expected a list of rows")?;
    ensure!(rows.len() == row_count, "expected {row_count} rows, got {}", rows.len());
    let rows = rows.iter().map(|row| parse_vector(row, space, f64::NAN));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    ensure!(rows.iter().all(|row| row.len() == rows[0].len()), "the rows differ in length");
    Ok(rows)
}

/// The numbers of nested lists, in row-major order.
pub fn parse_numbers(list: &Json) -> Result<Vec<f64>> {
    point::flatten(list).into_iter().map(parse_json_number).collect()
}

fn parse_json_number(value: &Json) -> Result<f64> {
    match value {
        Json::Null => Ok(f64::NAN),
        Json::String(text) => text::parse_number(text),
        _ => value
            .as_f64()
            .with_context(|| format!("{} is not a number", quote_text(&value.to_string()))),
    }
}
