//! The options of a choice: their JSON types, and their lookup by text or by value.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use fobo::{Domain, Param};
use serde_json::Value as Json;

use crate::text::{self, NameIndex, quote_text};

/// The value of a label that has no declared type: a number, boolean or null if JSON or Python
/// would write one that way, and otherwise a string.
pub fn infer_value(label: &str) -> Json {
    match (label, serde_json::from_str::<Json>(label)) {
        ("True", _) => true.into(),
        ("False", _) => false.into(),
        ("None", _) => Json::Null,
        (_, Ok(json @ (Json::Number(_) | Json::Bool(_) | Json::Null)))
            if *json.to_string() == *label =>
        {
            json
        }
        _ => label.into(),
    }
}

/// The value of the option at `level`. An object that JSON cannot represent gives its label.
pub fn get_value(param: &Param, labels: &[String], level: usize) -> Json {
    match param.get_choice_value(level) {
        Some(value) => value.clone(),
        None if param.choice_values.is_empty() => infer_value(&labels[level]),
        None => labels[level].as_str().into(),
    }
}

/// Finds the options of one choice in constant time.
pub struct ChoiceIndex<'a> {
    labels: NameIndex<'a>,
    /// By the JSON text of the option's value.
    levels: HashMap<String, usize>,
}

impl<'a> ChoiceIndex<'a> {
    /// `None` unless `param` is a choice.
    pub fn new(param: &'a Param) -> Option<Self> {
        let Domain::Choice(labels) = &param.domain else { return None };
        let levels = (0..labels.len()).map(|i| (get_value(param, labels, i).to_string(), i));
        Some(Self {
            labels: NameIndex::new(labels.iter().map(String::as_str)),
            levels: levels.collect(),
        })
    }

    pub fn find_value(&self, value: &Json) -> Option<usize> {
        self.levels.get(&value.to_string()).copied()
    }

    /// The option that `text` denotes, or `None` for a missing value.
    pub fn find_text(&self, text: &str) -> Result<Option<usize>> {
        let null_level = self.find_value(&Json::Null);
        let exact_level = self.labels.find_exact(text).or_else(|| self.find_value(&text.into()));
        // Other tools write both null and the empty string as an empty cell.
        if text.is_empty() && null_level.is_some() && exact_level.is_some() {
            return Ok(None);
        }
        let is_missing = text::is_missing(text);
        let level = exact_level.or(null_level.filter(|_| is_missing));
        let level = level.or_else(|| self.labels.find(text));
        ensure!(level.is_some() || is_missing, "{} is not one of its choices", quote_text(text));
        Ok(level)
    }
}
