//! The inputs of one evaluation: placeholders, environment variables and JSON files.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use fobo::{Params, Space};
use serde_json::Value as Json;

use crate::point;

/// The placeholders that every evaluation has besides its parameters.
const BUILT_IN_NAMES: [&str; 6] = ["trial", "seed", "worker", "dir", "study_dir", "params"];

/// The point and the identity of one evaluation.
pub struct EvaluationRequest<'a> {
    pub number: usize,
    pub seed: u32,
    pub worker_slot: usize,
    /// Which of the values of each `--worker-env` it gets.
    pub value_index: usize,
    pub params: &'a Params,
    pub direction: Option<&'a [f64]>,
}

/// One value, as plain text and with its type.
#[derive(Clone)]
pub struct Scalar {
    pub text: String,
    pub json: Json,
    /// Whether it is a float that may be reformatted, unlike an option of a choice.
    pub is_float: bool,
}

impl Scalar {
    /// The text of a string is the string itself: its `label` may be quoted to keep it distinct.
    pub fn from_option(label: String, json: Json) -> Self {
        Self { text: json.as_str().map_or(label, Into::into), json, is_float: false }
    }

    pub fn from_json(json: impl Into<Json>) -> Self {
        let json = json.into();
        match json.as_f64().filter(|_| json.is_f64()) {
            Some(x) => Self { text: format!("{x:?}"), json, is_float: true },
            None => Self::from_option(json.to_string(), json),
        }
    }
}

/// The value of a placeholder: a scalar, or the elements of a vector parameter.
pub struct Input {
    pub elements: Vec<Scalar>,
    pub json: Json,
}

impl From<Scalar> for Input {
    fn from(scalar: Scalar) -> Self {
        Self { json: scalar.json.clone(), elements: vec![scalar] }
    }
}

impl Input {
    /// The elements, separated by spaces.
    pub fn format_text(&self) -> String {
        self.elements.iter().map(|scalar| &*scalar.text).collect::<Vec<_>>().join(" ")
    }
}

/// The values of the active placeholders, by name.
pub type Placeholders = HashMap<String, Input>;

/// The same values under two sets of names.
#[derive(Default)]
pub struct Inputs {
    pub placeholders: Placeholders,
    pub variables: Vec<(String, String)>,
}

/// Every placeholder's name, with the index of its parameter, or of its vector's first element.
pub fn list_placeholders(space: &Space, directional: bool) -> HashMap<String, Option<usize>> {
    let params = space.params();
    let groups = point::group_params(params).map(|group| (group.name, group.range.start));
    let named: Vec<_> = params.iter().map(|param| &*param.name).zip(0..).chain(groups).collect();
    let mut names: HashMap<_, _> = BUILT_IN_NAMES.map(|name| (name.into(), None)).into();
    if directional {
        let continuous = named.iter().filter(|(_, index)| params[*index].is_continuous());
        names.extend(continuous.map(|(name, _)| (format!("direction.{name}"), None)));
        names.insert("direction".into(), None);
    }
    names.extend(named.into_iter().map(|(name, index)| (name.into(), Some(index))));
    names
}

impl Inputs {
    /// Collects the inputs of `request`, and writes its JSON files into `directory`.
    pub fn write(
        request: &EvaluationRequest,
        directory: &Path,
        study_directory: &Path,
    ) -> Result<Self> {
        let (params, space) = (request.params, request.params.space());
        let mut inputs = Self::default();
        let format_path = |path: &Path| Json::from(path.display().to_string());
        let mut built_in = vec![
            ("trial", request.number.into()),
            ("seed", request.seed.into()),
            ("worker", request.worker_slot.into()),
            ("dir", format_path(directory)),
            ("study_dir", format_path(study_directory)),
        ];
        let mut files = vec![("params", point::convert_to_json(params))];
        if let Some(direction) = request.direction {
            let json = point::convert_vector_to_json(space, direction);
            inputs.add_params(space, ("direction.", "FOBO_DIRECTION_"), &json, |index| {
                let is_known = space.params()[index].is_continuous() && !direction[index].is_nan();
                is_known.then(|| Scalar::from_json(direction[index]))
            });
            files.push(("direction", json));
        }
        for (name, json) in &files {
            let path = directory.join(format!("{name}.json"));
            fs::write(&path, format!("{json}\n"))?;
            built_in.push((name, format_path(&path)));
        }
        for (name, json) in built_in {
            let scalar = Scalar::from_json(json);
            inputs.variables.push((format!("FOBO_{}", name.to_uppercase()), scalar.text.clone()));
            // A placeholder with a parameter's name is that parameter, active or not.
            if point::group_params(space.params()).all(|group| group.name != name) {
                inputs.placeholders.insert(name.into(), scalar.into());
            }
        }
        inputs.add_params(space, ("", "FOBO_PARAM_"), &files[0].1, |index| {
            let json = point::get_json_value(params, index)?;
            Some(match params.get(&space.params()[index].name)? {
                fobo::Value::Label(label) => Scalar::from_option(label.into(), json),
                _ => Scalar::from_json(json),
            })
        });
        Ok(inputs)
    }

    /// Adds each parameter for which `get_scalar` has a value. `json` has the same values by name.
    fn add_params(
        &mut self,
        space: &Space,
        (placeholder_prefix, variable_prefix): (&str, &str),
        json: &Json,
        get_scalar: impl Fn(usize) -> Option<Scalar>,
    ) {
        for group in point::group_params(space.params()) {
            let elements = group.range.clone().map(&get_scalar).collect::<Option<Vec<_>>>();
            let Some(elements) = elements else { continue };
            for (param, scalar) in space.params()[group.range].iter().zip(&elements) {
                let name = format!("{placeholder_prefix}{}", param.name);
                self.placeholders.insert(name, scalar.clone().into());
            }
            let input = Input { elements, json: json[group.name].clone() };
            self.variables.push((format!("{variable_prefix}{}", group.name), input.format_text()));
            self.placeholders.insert(format!("{placeholder_prefix}{}", group.name), input);
        }
    }
}
