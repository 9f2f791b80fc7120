//! The declaration of one parameter.
//!
//! Every value is held as an f64: a float or an integer as itself, and a choice as its index.

use serde::{Deserialize, Deserializer, Serialize};

use super::scale::Scale;
use super::{Condition, Value};
use crate::error::{Error, Result, require};

/// Integers up to this size are exact in an f64.
const MAX_INTEGER: i64 = 1 << 53;

/// The values that a parameter can take. Both bounds are included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Domain {
    /// A real number, or with a step one of `low`, `low + step`, and so on. Without a step, a
    /// bound may be infinite: see [`Space::new_around`](super::Space::new_around).
    Float {
        #[serde(deserialize_with = "deserialize_low")]
        low: f64,
        #[serde(deserialize_with = "deserialize_high")]
        high: f64,
        log: bool,
        step: Option<f64>,
    },
    /// One of `low`, `low + step`, and so on.
    Int { low: i64, high: i64, log: bool, step: i64 },
    /// One of some labels, which have no order.
    Choice(Vec<String>),
}

/// A named dimension of a space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Param {
    /// Unique in its space.
    pub name: String,
    /// The values that it can take.
    pub domain: Domain,
    /// When it is active, if not always.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    /// The value behind each label of a [typed choice](Self::typed_choice), and otherwise empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choice_values: Vec<serde_json::Value>,
    /// The shape of the [vector parameter](Self::into_vector) of which this is an element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vector_shape: Option<Vec<usize>>,
    /// The range that exploration covers, if not the bounds. An open bound needs one, which
    /// [`Space::new_around`](super::Space::new_around) derives from x0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starting_box: Option<(f64, f64)>,
    /// The best guess, as in a point: see [`with_default`](Self::with_default).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<f64>,
    /// The value at which it is [held](super::Space::with_fixed), as in a point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed: Option<f64>,
    /// The cost of each level of a [fidelity](Self::into_fidelity), and otherwise empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fidelity_costs: Vec<f64>,
}

fn collect_strings(labels: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    labels.into_iter().map(Into::into).collect()
}

impl Param {
    /// A parameter that is always active.
    pub fn new(name: impl Into<String>, domain: Domain) -> Self {
        Self {
            name: name.into(),
            domain,
            when: None,
            choice_values: Vec::new(),
            vector_shape: None,
            starting_box: None,
            default: None,
            fixed: None,
            fidelity_costs: Vec::new(),
        }
    }

    /// A real number.
    pub fn float(name: impl Into<String>, low: f64, high: f64) -> Self {
        Self::new(name, Domain::Float { low, high, log: false, step: None })
    }

    /// A positive real number, searched on a log scale.
    pub fn log_float(name: impl Into<String>, low: f64, high: f64) -> Self {
        Self::new(name, Domain::Float { low, high, log: true, step: None })
    }

    /// An integer.
    pub fn int(name: impl Into<String>, low: i64, high: i64) -> Self {
        Self::new(name, Domain::Int { low, high, log: false, step: 1 })
    }

    /// A positive integer, searched on a log scale.
    pub fn log_int(name: impl Into<String>, low: i64, high: i64) -> Self {
        Self::new(name, Domain::Int { low, high, log: true, step: 1 })
    }

    /// One of some labels.
    pub fn choice(name: impl Into<String>, labels: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(name, Domain::Choice(collect_strings(labels)))
    }

    /// A parameter with one value. Trials keep their own if that number changes or gets a range.
    pub fn constant(name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        let value = value.into();
        match (value.as_i64(), value.as_f64()) {
            (Some(n), _) if (-MAX_INTEGER..=MAX_INTEGER).contains(&n) => Self::int(name, n, n),
            (_, Some(x)) if value.is_f64() => Self::float(name, x, x),
            _ => Self::typed_choice(name, [value]),
        }
    }

    /// Sets the best guess. The search starts there, and it stands in where a partial point, or a
    /// trial from before the parameter was added, has no value.
    pub fn with_default<'a>(self, value: impl Into<Value<'a>>) -> Result<Self> {
        Ok(Self { default: Some(self.encode_value(value.into())?), ..self })
    }

    /// Makes it active only while the earlier choice or integer `parent` has one of these
    /// [labels](Condition::labels).
    #[must_use]
    pub fn when(self, parent: &str, labels: impl IntoIterator<Item: Into<String>>) -> Self {
        let when = Some(Condition { parent: parent.into(), labels: collect_strings(labels) });
        Self { when, ..self }
    }

    /// Whether derivatives can belong to it: it is a float without a step.
    pub fn is_continuous(&self) -> bool {
        matches!(self.domain, Domain::Float { step: None, .. })
    }

    /// The f64 representation of a value.
    pub(super) fn encode_value(&self, value: Value) -> Result<f64> {
        let name = &self.name;
        match (&self.domain, value) {
            (Domain::Choice(labels), _) => {
                let text = value.to_string();
                let level = labels.iter().position(|label| *label == text);
                let unknown =
                    || Error::Invalid(format!("parameter {name:?} has no choice {text:?}"));
                level.map(|level| level as f64).ok_or_else(unknown)
            }
            (_, Value::Float(x)) => Ok(x),
            (_, Value::Int(n)) => Ok(n as f64),
            (_, Value::Label(text)) => {
                Err(Error::Invalid(format!("parameter {name:?} takes a number, not {text:?}")))
            }
        }
    }

    /// The value of `scale` that equals `x` up to rounding. `description` precedes `x` in the error.
    pub(super) fn snap_value(&self, scale: &Scale, x: f64, description: &str) -> Result<f64> {
        scale.snap(x).ok_or_else(|| {
            let grid = scale.step.map_or(String::new(), |step| format!(" by {step}"));
            let (name, low, high) = (&self.name, scale.low, scale.high);
            Error::Invalid(format!(
                "parameter {name:?}: {description}{x} is not in {low} to {high}{grid}"
            ))
        })
    }

    /// Checks the domain, and gives its map onto the unit interval.
    pub(super) fn build_scale(&self) -> Result<Scale> {
        let name = &self.name;
        require!(!name.is_empty(), "a parameter has no name");
        self.validate_choices()?;
        self.validate_fidelity()?;
        require!(
            self.starting_box.is_none() || self.is_continuous(),
            "parameter {name:?} has a `starting_box` but is not continuous"
        );
        match self.domain {
            Domain::Float { low, high, log, step: None } => {
                let (box_low, box_high) = self.starting_box.unwrap_or((low, high));
                self.validate_range(low, high, log, None)?;
                require!(
                    box_low.is_finite() && box_high.is_finite(),
                    "parameter {name:?} needs finite bounds, or a finite value in x0 for its open \
                     bounds {low} and {high}"
                );
                self.validate_width(box_low, box_high)?;
                require!(
                    self.starting_box.is_none()
                        || low <= box_low && box_low < box_high && box_high <= high,
                    "parameter {name:?}: the starting box from {box_low} to {box_high} must have \
                     a positive width and lie within {low} to {high}"
                );
                Ok(Scale::new_continuous(low, high, log, (box_low, box_high)))
            }
            Domain::Float { low, high, log, step: Some(step) } => {
                self.validate_range(low, high, log, Some(step))?;
                self.validate_width(low, high)?;
                Ok(Scale::new_float_grid(low, high, log, step))
            }
            Domain::Int { low, high, log, step } => {
                require!(
                    [low, high, step].iter().all(|x| (-MAX_INTEGER..=MAX_INTEGER).contains(x)),
                    "parameter {name:?}: integers beyond 2^53 are past the limit"
                );
                self.validate_range(low as f64, high as f64, log, Some(step as f64))?;
                Ok(Scale::new_integer_grid(low, high, log, step))
            }
            Domain::Choice(ref labels) => {
                Ok(Scale::new_integer_grid(0, labels.len() as i64 - 1, false, 1))
            }
        }
    }

    fn validate_range(&self, low: f64, high: f64, log: bool, step: Option<f64>) -> Result<()> {
        let name = &self.name;
        require!(!low.is_nan() && !high.is_nan(), "parameter {name:?} has a bound that is NaN");
        require!(low <= high, "parameter {name:?}: low ({low}) is above high ({high})");
        require!(!log || low > 0.0, "parameter {name:?}: a log scale needs low above 0, not {low}");
        if let Some(step) = step {
            require!(
                step > 0.0 && step.is_finite(),
                "parameter {name:?}: the step must be positive and finite, not {step}"
            );
        }
        Ok(())
    }

    fn validate_width(&self, low: f64, high: f64) -> Result<()> {
        require!(
            (high - low).is_finite(),
            "parameter {:?} needs finite bounds and a finite width, but has {low:?} and {high:?}",
            self.name
        );
        Ok(())
    }
}

// JSON writes an infinite bound as null.
fn deserialize_low<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NEG_INFINITY))
}

fn deserialize_high<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::INFINITY))
}
