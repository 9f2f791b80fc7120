//! Points and trials as they cross the boundary.
//!
//! Another process may change the space of a shared study, so everything is translated into the
//! space that the caller declared.

use std::time::{SystemTime, UNIX_EPOCH};

use fobo::{Domain, Params, Space, State, Study};
use pyo3::prelude::*;

use crate::array::Array;
use crate::outcome::RawOutcome;

#[derive(IntoPyObject)]
pub enum Value {
    Float(f64),
    Int(i64),
    Label(String),
}

/// The active parameters of a point, by name.
pub type Point = Vec<(String, Value)>;

fn is_same_space(a: &Space, b: &Space) -> bool {
    std::ptr::eq(a.params(), b.params())
}

pub fn encode_point(params: &Params, declared: &Space) -> Point {
    let space = params.space();
    let find_declared_label = |name: &str| {
        let index = space.position(name).filter(|_| !is_same_space(space, declared))?;
        let value = space.params()[index].choice_values.get(params[index] as usize)?;
        let param = &declared.params()[declared.position(name)?];
        let Domain::Choice(labels) = &param.domain else { return None };
        Some(labels[param.find_choice(value)?].as_str())
    };
    let encode = |name: &str, value: fobo::Value| match value {
        fobo::Value::Float(x) => Value::Float(x),
        fobo::Value::Int(n) => Value::Int(n),
        fobo::Value::Label(label) => {
            Value::Label(find_declared_label(name).unwrap_or(label).into())
        }
    };
    params.named().map(|(name, value)| (name.into(), encode(name, value))).collect()
}

/// Rearranges row-major `rows`, with a column for each parameter of `space`, for `declared`.
pub fn reorder_columns(rows: &[f64], space: &Space, declared: &Space, fill_value: f64) -> Array {
    if is_same_space(space, declared) {
        return Array(rows.to_vec());
    }
    let columns = Vec::from_iter(declared.params().iter().map(|param| space.position(&param.name)));
    let reordered = rows.chunks_exact(space.params().len()).flat_map(|row| {
        columns.iter().map(move |column| column.map_or(fill_value, |column| row[column]))
    });
    Array(reordered.collect())
}

/// A copy of a trial, which Python receives as a dict.
#[derive(IntoPyObject)]
pub struct Trial {
    number: usize,
    point: Point,
    value: Option<f64>,
    state: String,
    origin: String,
    seed: u32,
    direction: Option<Array>,
    outcome: Option<RawOutcome>,
    failure: Option<String>,
    feasible: bool,
    /// In microseconds since the Unix epoch.
    started_at: Option<i64>,
    /// In seconds.
    duration: Option<f64>,
    violation: Option<f64>,
    step_count: u64,
    cost: f64,
    is_paused: bool,
    worker_slot: Option<usize>,
    /// The steps, and the values of the first objective.
    curve: Option<(Array, Array)>,
    /// While it runs, the text that marks its directory as its own.
    directory_owner: Option<String>,
}

impl Trial {
    pub fn read(study: &Study, number: usize, declared: &Space) -> fobo::Result<Self> {
        Ok(Self::new(study.trial(number)?, study.id(), declared))
    }

    pub fn new(trial: &fobo::Trial, study_id: u64, declared: &Space) -> Self {
        let reorder = |rows: &[f64], fill_value| {
            reorder_columns(rows, trial.params.space(), declared, fill_value)
        };
        let curve = (!trial.curve.is_empty()).then(|| {
            let reports = trial.curve.iter().map(|(step, values)| (step as f64, values[0]));
            let (steps, values) = reports.unzip();
            (Array(steps), Array(values))
        });
        let is_running = trial.state() == State::Running;
        Self {
            number: trial.number,
            point: encode_point(&trial.params, declared),
            value: trial.value(),
            state: format_variant(trial.state()),
            origin: format_variant(trial.origin),
            seed: trial.seed,
            direction: trial.direction.as_ref().map(|direction| reorder(direction, 0.0)),
            outcome: trial.outcome.as_ref().map(|outcome| RawOutcome::new(outcome, reorder)),
            failure: trial.failure.clone(),
            feasible: trial.is_feasible(),
            started_at: trial.started_at.and_then(to_microseconds),
            duration: trial.duration.map(|duration| duration.as_secs_f64()),
            violation: trial.violation(),
            step_count: trial.curve.step_count(),
            cost: trial.cost(),
            is_paused: trial.is_paused(),
            worker_slot: trial.worker_slot(),
            curve,
            directory_owner: is_running.then(|| fobo_cli::format_owner(study_id, &trial.params)),
        }
    }
}

/// The microseconds since the Unix epoch.
pub fn to_microseconds(time: SystemTime) -> Option<i64> {
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_micros() as i64)
}

/// The name of a plain variant, as stores and the command line spell it.
pub fn format_variant(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
