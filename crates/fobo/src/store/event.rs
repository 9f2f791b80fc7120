//! The events of a study. As JSON they are the format of a store, so they may only ever grow.
//!
//! A reader ignores a field that it does not know, and refuses an unknown kind of event. So a later
//! release adds a field for what an older one may ignore, and a kind for anything else.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::curve::Curve;
use crate::error::{Error, Result};
use crate::float_json;
use crate::outcome::Outcome;
use crate::settings::Settings;
use crate::space::{Param, SpaceSchema};
use crate::time::Microseconds;
use crate::trial::Origin;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The space and the settings from here on. Every log starts with one.
    Define {
        space: SpaceSchema,
        settings: Settings,
        /// The same throughout a log.
        #[serde(default)]
        id: u64,
    },
    Tag {
        key: String,
        text: String,
    },
    /// An earlier study of a warm start.
    Source {
        name: String,
        source: Arc<StoredSource>,
    },
    /// A trial begins, and takes the next number.
    Begin(Begin),
    /// A worker takes over an orphan.
    Retry {
        number: usize,
        worker: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        slot: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        started_at: Option<Microseconds>,
    },
    /// A worker gives up a trial, which makes it an orphan.
    Release {
        number: usize,
    },
    /// All reports of a running trial so far. It precedes the trial's `Pause` or `End`.
    Curve {
        number: usize,
        curve: Curve,
        /// The best report, if the trial continues and that has more than its values.
        #[serde(skip_serializing_if = "Option::is_none")]
        best: Option<Box<Outcome>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
    },
    Pause {
        number: usize,
        /// Whether the trial can be resumed after its worker has died.
        has_checkpoint: bool,
        /// Of the period that ends.
        duration: Microseconds,
    },
    Resume {
        number: usize,
        worker: u64,
        slot: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        started_at: Option<Microseconds>,
    },
    End {
        number: usize,
        end: End,
        /// Replaces the start time that the trial began with.
        #[serde(skip_serializing_if = "Option::is_none")]
        started_at: Option<Microseconds>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration: Option<Microseconds>,
        /// The told cost, if `end` has no outcome to hold it.
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
    },
}

/// The results of an earlier study, in its own space.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredSource {
    pub id: u64,
    /// Of the parameters' names, the points and the losses.
    pub hash: u64,
    pub params: Vec<Param>,
    /// One row for each loss.
    #[serde(with = "float_json::packed")]
    pub points: Vec<f64>,
    /// +∞ for a trial that failed or was infeasible.
    #[serde(with = "float_json::packed")]
    pub losses: Vec<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Begin {
    /// Redundant in an intact log, but it ties results to points after a gap. Format 1 lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<usize>,
    #[serde(deserialize_with = "float_json::deserialize_list")]
    pub params: Vec<f64>,
    pub origin: Origin,
    #[serde(default, deserialize_with = "float_json::deserialize_optional_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Vec<f64>>,
    /// The index of the point in the exploration sequence, if it is from there.
    #[serde(rename = "drawn", skip_serializing_if = "Option::is_none")]
    pub sequence_index: Option<usize>,
    /// Who evaluates it, unless it was asked for by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Microseconds>,
    /// In a copy of a log, the seed that the trial had in the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// In a copy of a log, the values of the parameters that have been removed.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub removed_params: Map<String, Json>,
    /// In a copy of a log, whether one of those differed from its default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
}

/// How a trial ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Complete(Outcome),
    Pruned(Outcome),
    /// The objective returned NaN or an infinity.
    Undefined(String),
    /// The objective returned nothing.
    Failed(String),
    /// An orphan that is not tried again. It does not count against a budget.
    Abandoned(String),
}

impl Begin {
    /// A trial with none of the optional fields.
    pub fn new(number: usize, params: &[f64], origin: Origin) -> Self {
        Self {
            number: Some(number),
            params: params.to_vec(),
            origin,
            direction: None,
            sequence_index: None,
            worker: None,
            started_at: None,
            seed: None,
            slot: None,
            removed_params: Map::new(),
            is_stale: false,
        }
    }
}

impl Event {
    /// An `End` with none of the optional fields.
    pub fn new_end(number: usize, end: End) -> Self {
        Self::End { number, end, started_at: None, duration: None, cost: None }
    }

    /// The number of the trial that it concerns, if it states one.
    pub fn get_number(&self) -> Option<usize> {
        match *self {
            Self::Begin(Begin { number, .. }) => number,
            Self::Retry { number, .. }
            | Self::Release { number }
            | Self::Curve { number, .. }
            | Self::Pause { number, .. }
            | Self::Resume { number, .. }
            | Self::End { number, .. } => Some(number),
            Self::Define { .. } | Self::Tag { .. } | Self::Source { .. } => None,
        }
    }

    /// The number of the trial that it concerns, unless it begins that trial.
    pub fn get_number_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Retry { number, .. }
            | Self::Release { number }
            | Self::Curve { number, .. }
            | Self::Pause { number, .. }
            | Self::Resume { number, .. }
            | Self::End { number, .. } => Some(number),
            Self::Define { .. } | Self::Tag { .. } | Self::Source { .. } | Self::Begin(_) => None,
        }
    }

    /// The text of its row. An event that cannot be read back, such as one that is nested too
    /// deeply, is refused, since it would spoil the log.
    pub fn encode(&self) -> Result<String> {
        serde_json::to_string(self)
            .and_then(|text| serde_json::from_str::<Self>(&text).map(|_| text))
            .map_err(|cause| Error::Invalid(format!("this cannot be stored as JSON: {cause}")))
    }

    /// Whether `text` encodes a `Define`.
    pub fn is_definition(text: &str) -> bool {
        text.starts_with("{\"define\"")
    }
}
