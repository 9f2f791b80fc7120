//! A point of a space, in the user's units.

use std::fmt;
use std::ops::Deref;

use super::{Domain, Space};

/// The value of one parameter.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    /// Of a float parameter.
    Float(f64),
    /// Of an integer parameter.
    Int(i64),
    /// Of a choice.
    Label(&'a str),
}

impl From<f64> for Value<'_> {
    fn from(x: f64) -> Self {
        Self::Float(x)
    }
}

impl From<i64> for Value<'_> {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(label: &'a str) -> Self {
        Self::Label(label)
    }
}

impl fmt::Display for Value<'_> {
    /// Floats print so that they read back exactly.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Float(x) => write!(f, "{x:?}"),
            Value::Int(n) => write!(f, "{n}"),
            Value::Label(label) => f.write_str(label),
        }
    }
}

/// A point of a space. It derefs to one number for each parameter, in the order of declaration: a
/// choice is its index, and an inactive parameter or an empty cell of a table is NaN.
#[derive(Clone)]
pub struct Params {
    pub(super) space: Space,
    pub(super) values: Vec<f64>,
    pub(super) is_stale: bool,
}

impl Deref for Params {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.values
    }
}

impl Params {
    /// The space that it belongs to.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Whether it had a value other than the default for a parameter that has since been removed.
    /// Its result then cannot be reproduced from it, so it does not count as in the space.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Marks it as [stale](Self::is_stale).
    #[must_use]
    pub fn into_stale(self) -> Self {
        Self { is_stale: true, ..self }
    }

    pub(super) fn value(&self, index: usize) -> Option<Value<'_>> {
        let x = Some(self.values[index]).filter(|x| !x.is_nan())?;
        Some(match &self.space.params()[index].domain {
            Domain::Float { .. } => Value::Float(x),
            Domain::Int { .. } => Value::Int(x as i64),
            Domain::Choice(labels) => Value::Label(&labels[x as usize]),
        })
    }

    /// The value of a parameter, unless it is unknown or inactive.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.value(self.space.position(name)?)
    }

    /// The value of the parameter at `index` as JSON, unless it is inactive. An untyped or opaque
    /// option of a choice gives its label.
    pub fn get_json(&self, index: usize) -> Option<serde_json::Value> {
        let value = self.value(index)?;
        let typed = self.space.params()[index].get_choice_value(self.values[index] as usize);
        Some(typed.cloned().unwrap_or_else(|| serde_json::json!(value)))
    }

    /// The active parameters, in the order of declaration.
    pub fn named(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let params = self.space.params().iter().enumerate();
        params.filter_map(|(index, param)| Some((param.name.as_str(), self.value(index)?)))
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.named()).finish()
    }
}

impl PartialEq for Params {
    fn eq(&self, other: &Self) -> bool {
        self.named().eq(other.named())
    }
}
