//! Points of a space, and vectors over its parameters, to and from text and JSON.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fobo::{Domain, Param, Params, Space, Value};
use serde_json::{Map, Value as Json};

use crate::choice::{self, ChoiceIndex};
use crate::text::{self, NameIndex, quote_text};

pub type Object = Map<String, Json>;

/// Reads the coordinates of many points. It needs no `Space`, since open bounds need x0 first.
pub struct PointReader<'a> {
    pub params: &'a [Param],
    pub names: NameIndex<'a>,
    choices: Vec<Option<ChoiceIndex<'a>>>,
    vector_ranges: HashMap<&'a str, Range<usize>>,
}

impl<'a> PointReader<'a> {
    pub fn new(params: &'a [Param]) -> Self {
        let vectors = group_params(params).filter(|group| group.shape.is_some());
        Self {
            params,
            names: NameIndex::new(params.iter().map(|param| &*param.name)),
            choices: params.iter().map(ChoiceIndex::new).collect(),
            vector_ranges: vectors.map(|group| (group.name, group.range)).collect(),
        }
    }

    /// Coordinates with the constants filled in, and NaN for all others.
    pub fn create_blank_point(&self) -> Vec<f64> {
        let get_fixed_value = |domain: &Domain| match *domain {
            Domain::Float { low, high, .. } if low == high => low,
            Domain::Int { low, high, .. } if low == high => low as f64,
            Domain::Choice(ref labels) if labels.len() == 1 => 0.0,
            _ => f64::NAN,
        };
        self.params.iter().map(|param| get_fixed_value(&param.domain)).collect()
    }

    pub fn is_choice(&self, index: usize) -> bool {
        self.choices[index].is_some()
    }

    /// Whether `name` is a parameter, a vector parameter or an element of one.
    pub fn has_name(&self, name: &str) -> bool {
        self.vector_ranges.contains_key(name) || self.names.find(name).is_some()
    }

    /// The coordinate of parameter `index` that `text` denotes, or NaN for a missing value.
    pub fn parse_coordinate(&self, index: usize, text: &str) -> Result<f64> {
        match &self.choices[index] {
            Some(choices) => Ok(choices.find_text(text)?.map_or(f64::NAN, |level| level as f64)),
            None if text::is_missing(text) => Ok(f64::NAN),
            None => text::parse_number(text),
        }
    }

    /// Like `parse_coordinate`, but the JSON type tells options such as `1` and `"1"` apart.
    pub fn convert_coordinate(&self, index: usize, value: &Json) -> Result<f64> {
        let level = self.choices[index].as_ref().and_then(|choices| choices.find_value(value));
        match (level, value) {
            (Some(level), _) => Ok(level as f64),
            (None, Json::Null) => Ok(f64::NAN),
            (None, Json::String(text)) => self.parse_coordinate(index, text),
            (None, _) => self.parse_coordinate(index, &value.to_string()),
        }
    }

    pub fn read_coordinates(&self, values: &Object) -> Result<Vec<f64>> {
        let mut point = self.create_blank_point();
        self.assign_coordinates(values, &mut point).map(|()| point)
    }

    /// A vector parameter takes a list, numbers separated by spaces, or one number for all.
    fn assign_coordinates(&self, values: &Object, point: &mut [f64]) -> Result<()> {
        for (name, value) in values {
            let describe = || format!("parameter {}", quote_text(name));
            let Some(range) = self.vector_ranges.get(name.trim()) else {
                let index = self.names.find(name);
                let index = index.with_context(|| format!("there is no {}", describe()))?;
                point[index] = self.convert_coordinate(index, value).with_context(describe)?;
                continue;
            };
            let elements: Vec<Json> = match value {
                Json::String(text) => text.split_whitespace().map(Into::into).collect(),
                _ => flatten(value).into_iter().cloned().collect(),
            };
            let (actual, expected) = (elements.len(), range.len());
            ensure!(
                actual == expected || actual == 1 && !value.is_array(),
                "{} has {expected} elements, got {actual}",
                describe()
            );
            for (index, element) in range.clone().zip(elements.iter().cycle()) {
                point[index] = self.convert_coordinate(index, element).with_context(describe)?;
            }
        }
        Ok(())
    }
}

/// The point of `space` with these values by name. It is partial if they omit a parameter.
pub fn read_point(space: &Space, values: &Object) -> Result<Params> {
    Ok(space.partial_point(&PointReader::new(space.params()).read_coordinates(values)?)?)
}

/// `space` with parameters held at `assignments`, of which a later one replaces an earlier one.
pub fn hold_params(space: Space, assignments: &[Object]) -> Result<Space> {
    if assignments.is_empty() {
        return Ok(space);
    }
    let (reader, mut values) = (PointReader::new(space.params()), vec![None; space.params().len()]);
    for object in assignments {
        let mut coordinates = vec![f64::NAN; values.len()];
        reader.assign_coordinates(object, &mut coordinates)?;
        for ((param, x), value) in space.params().iter().zip(coordinates).zip(&mut values) {
            *value = Some(match &param.domain {
                _ if x.is_nan() => continue,
                Domain::Choice(labels) => (&*param.name, Value::Label(&labels[x as usize])),
                Domain::Int { .. } if x.fract() == 0.0 => (&*param.name, Value::Int(x as i64)),
                _ => (&*param.name, Value::Float(x)),
            });
        }
    }
    Ok(space.clone().with_fixed(values.into_iter().flatten())?)
}

/// A scalar parameter, or all elements of a vector parameter.
pub struct ParamGroup<'a> {
    pub name: &'a str,
    pub range: Range<usize>,
    pub shape: Option<&'a [usize]>,
}

pub fn group_params(params: &[Param]) -> impl Iterator<Item = ParamGroup<'_>> {
    let is_same_vector = |a: &Param, b: &Param| {
        a.get_vector_name().is_some() && a.get_vector_name() == b.get_vector_name()
    };
    let mut start = 0;
    params.chunk_by(is_same_vector).map(move |elements| {
        let (first, range) = (&elements[0], start..start + elements.len());
        start = range.end;
        let name = first.get_vector_name().unwrap_or(&first.name);
        ParamGroup { name, range, shape: first.vector_shape.as_deref() }
    })
}

/// The scalars of nested lists, in row-major order.
pub fn flatten(value: &Json) -> Vec<&Json> {
    match value {
        Json::Array(items) => items.iter().flat_map(flatten).collect(),
        scalar => vec![scalar],
    }
}

/// Nests the row-major `elements` into lists of this shape.
fn reshape(elements: &[Json], shape: &[usize]) -> Json {
    let Some((length, inner)) = shape.split_first() else { return elements[0].clone() };
    elements.chunks(elements.len() / length).map(|row| reshape(row, inner)).collect()
}

/// The entries that `get_entry` has, by name. A vector parameter is one list.
fn collect_entries(space: &Space, get_entry: impl Fn(usize) -> Option<Json>) -> Json {
    let convert_group = |group: ParamGroup<'_>| {
        let entries: Vec<_> = group.range.map(&get_entry).collect();
        entries.iter().any(Option::is_some).then(|| {
            let entries: Vec<_> = entries.into_iter().map(Option::unwrap_or_default).collect();
            (group.name.to_owned(), reshape(&entries, group.shape.unwrap_or_default()))
        })
    };
    group_params(space.params()).filter_map(convert_group).collect()
}

/// Values by name, from `x=1,act=relu` or a JSON object.
pub fn parse_assignments(text: &str) -> Result<Object> {
    if text.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(text)?);
    }
    let parse_pair = |pair: &str| {
        let (name, value) = pair.split_once('=').context("expected NAME=VALUE,NAME=VALUE")?;
        Ok((name.into(), value.into()))
    };
    text.split(',').map(parse_pair).collect()
}

/// The typed value of parameter `index`, unless it is inactive.
pub fn get_json_value(params: &Params, index: usize) -> Option<Json> {
    let (param, x) = (&params.space().params()[index], params[index]);
    match param.domain {
        _ if x.is_nan() => None,
        Domain::Choice(ref labels) => Some(choice::get_value(param, labels, x as usize)),
        _ => params.get_json(index),
    }
}

/// The active parameters by name.
pub fn convert_to_json(params: &Params) -> Json {
    collect_entries(params.space(), |index| get_json_value(params, index))
}

/// The known entries of a gradient or a direction, by name.
pub fn convert_vector_to_json(space: &Space, vector: &[f64]) -> Json {
    collect_entries(space, |index| {
        let is_known = space.params()[index].is_continuous() && !vector[index].is_nan();
        is_known.then(|| text::convert_number_to_json(vector[index]))
    })
}

/// Formats `value` for display, with floats rounded.
pub fn format_rounded(value: Value) -> String {
    match value {
        Value::Float(x) => text::format_rounded(x),
        _ => text::escape_controls(&value.to_string()).into_owned(),
    }
}
