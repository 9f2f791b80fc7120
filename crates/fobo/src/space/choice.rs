//! Typed choices: the JSON value behind each label.
//!
//! The label is the text that tables and reports show. The value identifies the option across
//! resumes and front ends, so `true` labelled `True` in Python is `true` on the command line too.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::param::{Domain, Param};
use crate::error::{Result, require};

impl Param {
    /// A choice between JSON values. A string is its own label, and any other value is labelled
    /// by its JSON text. If the two collide, as in `[1, "1"]`, the strings' labels are quoted.
    pub fn typed_choice(
        name: impl Into<String>,
        values: impl IntoIterator<Item: Into<Json>>,
    ) -> Self {
        let values: Vec<Json> = values.into_iter().map(Into::into).collect();
        let format_bare =
            |value: &Json| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let mut labels: Vec<String> = values.iter().map(format_bare).collect();
        if find_duplicate(labels.iter()).is_some() {
            labels = values.iter().map(Json::to_string).collect();
        }
        Self::labelled_choice(name, labels.into_iter().zip(values))
    }

    /// A choice between JSON values with the given labels, such as `("None", Null)`. A JSON object
    /// is an opaque identifier of an option that JSON cannot represent.
    pub fn labelled_choice(
        name: impl Into<String>,
        options: impl IntoIterator<Item = (impl Into<String>, Json)>,
    ) -> Self {
        let (labels, values): (Vec<_>, _) = options.into_iter().unzip();
        Self { choice_values: values, ..Self::choice(name, labels) }
    }

    /// The JSON value of the option at index `level`, unless the option is untyped or opaque.
    pub fn get_choice_value(&self, level: usize) -> Option<&Json> {
        self.choice_values.get(level).filter(|value| !value.is_object())
    }

    /// The index of the option with this value. An exact match precedes an equal number of
    /// another type, so `2` finds `2.0` unless `2` is an option too.
    pub fn find_choice(&self, value: &Json) -> Option<usize> {
        let is_equal_number = |option: &Json| {
            (option.is_f64() || value.is_f64())
                && value.is_number()
                && option.as_f64() == value.as_f64()
        };
        let exact_match = self.choice_values.iter().position(|option| option == value);
        exact_match.or_else(|| self.choice_values.iter().position(is_equal_number))
    }

    /// Checks that the labels are distinct, and that the values are distinct and match them.
    pub(super) fn validate_choices(&self) -> Result<()> {
        let (name, value_count) = (&self.name, self.choice_values.len());
        let Domain::Choice(labels) = &self.domain else {
            require!(value_count == 0, "parameter {name:?} has `choice_values` but is no choice");
            return Ok(());
        };
        require!(!labels.is_empty(), "parameter {name:?} has no choices");
        require!(
            value_count == 0 || value_count == labels.len(),
            "parameter {name:?} has {value_count} `choice_values` for {} labels",
            labels.len()
        );
        let duplicate = find_duplicate(labels.iter())
            .or_else(|| find_duplicate(self.choice_values.iter().map(Json::to_string)));
        require!(
            duplicate.is_none(),
            "parameter {name:?} has the choice {:?} twice",
            labels[duplicate.unwrap_or_default()]
        );
        Ok(())
    }
}

/// The index of the first item that equals an earlier one.
fn find_duplicate<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> Option<usize> {
    let mut seen = HashSet::new();
    items.position(|item| !seen.insert(item))
}
