//! The `[params]` table of a study file.

use anyhow::{Context, Result, bail, ensure};
use fobo::{Domain, Param};
use serde::Deserialize;
use serde_json::Value as Json;

use super::parse_one_or_many;
use crate::point::Object;
use crate::syntax::param::{self, Modifiers, Range};
use crate::text::quote_text;

/// A table with one of these keys declares a parameter, perhaps in another tool's words. Any other
/// that is no valid declaration holds the parameters that TOML made of dotted names.
const DECLARATION_KEYS: [&str; 9] =
    ["low", "high", "choices", "fidelity", "min", "max", "bounds", "range", "values"];
/// Settings that are lists of strings, and so would pass for choices.
const LIST_SETTINGS: [&str; 3] = ["command", "subject_to", "goal"];

/// A parameter written as a table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ParamKeys {
    /// TOML's `inf` arrives as null, and so as an omitted bound.
    low: Option<f64>,
    high: Option<f64>,
    step: Option<f64>,
    shape: Option<Json>,
    #[serde(default)]
    int: bool,
    #[serde(default)]
    log: bool,
    choices: Option<Vec<Json>>,
    default: Option<Json>,
    /// The levels of a fidelity.
    fidelity: Option<Vec<Json>>,
    costs: Option<Vec<f64>>,
    when: Option<String>,
}

/// TOML puts every key below a heading into that table, so a setting may end up here by mistake.
/// `is_setting` tells whether a name and a value look like one.
pub fn parse_params(
    table: &Object,
    is_setting: &dyn Fn(&str, &Json) -> bool,
) -> Result<Vec<Param>> {
    let mut params = Vec::new();
    for (name, spec) in table {
        let (start, parsed) = (params.len(), append_params(name, spec, &mut params));
        let is_constant = |param: &Param| match &param.domain {
            Domain::Choice(labels) => labels.len() == 1,
            Domain::Int { low, high, .. } => low == high,
            Domain::Float { low, high, .. } => low == high,
        };
        let may_be_misplaced = match spec {
            Json::Array(_) => {
                LIST_SETTINGS.contains(&name.as_str())
                    || name.starts_with("read_") && has_source(spec)
            }
            Json::Object(table) if table.contains_key("choices") => false,
            _ => parsed.is_err() || params[start..].iter().all(is_constant),
        };
        ensure!(
            !may_be_misplaced || !is_setting(name, spec),
            "the setting {} belongs above [params]. To declare a parameter of that name, write \
             {{ choices = [...] }}",
            quote_text(name)
        );
        parsed?;
    }
    Ok(params)
}

fn has_source(spec: &Json) -> bool {
    spec.to_string().contains(['{', '<', '>'])
}

/// Appends the parameter `name`, or all whose names start with `name` and a dot.
fn append_params(name: &str, spec: &Json, params: &mut Vec<Param>) -> Result<()> {
    if let Json::Object(table) = spec
        && !DECLARATION_KEYS.iter().any(|key| table.get(*key).is_some_and(|v| !v.is_string()))
        && (table.get("default").is_some_and(Json::is_string)
            || ParamKeys::deserialize(spec).is_err())
    {
        let mut entries = table.iter();
        return entries.try_for_each(|(key, v)| append_params(&format!("{name}.{key}"), v, params));
    }
    params
        .push(parse_param(name, spec).with_context(|| format!("parameter {}", quote_text(name)))?);
    Ok(())
}

fn parse_param(name: &str, spec: &Json) -> Result<Param> {
    match spec {
        Json::Object(_) => parse_param_table(name, ParamKeys::deserialize(spec)?),
        Json::String(text) => param::parse_param(name, text),
        Json::Array(values) => {
            ensure!(
                !matches!(&values[..], [Json::Number(_), Json::Number(_)]),
                "two numbers may be a range or choices: write \"A..B\" or {{ choices = [A, B] }}"
            );
            param::build_typed_choice(name, values.clone())
        }
        Json::Null => bail!("a constant must be finite"),
        Json::Number(_) | Json::Bool(_) => param::parse_param(name, &spec.to_string()),
    }
}

fn parse_param_table(name: &str, keys: ParamKeys) -> Result<Param> {
    let ParamKeys { low, high, step, shape, int, log, choices, default, fidelity, costs, when } =
        keys;
    let is_range = low.or(high).or(step).is_some() || shape.is_some() || int || log;
    let modifiers = Modifiers { default, is_fidelity: fidelity.is_some(), costs };
    let param = match (choices, fidelity) {
        (Some(options), None) | (None, Some(options)) if !is_range => {
            param::build_typed_choice(name, options)?
        }
        (Some(_), _) | (_, Some(_)) => {
            bail!("expected either `low` and `high`, or `choices`, or `fidelity`")
        }
        (None, None) => {
            let (low, high) = (low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY));
            let shape = shape.map(|shape| parse_one_or_many(Some(shape))).transpose();
            Range { low, high, int, log, step, shape: shape.context("shape")? }.into_param(name)?
        }
    };
    Ok(Param {
        when: when.as_deref().map(param::parse_condition).transpose()?,
        ..modifiers.apply(param)?
    })
}
