//! Environment variables that differ between workers, such as the GPU to use.

use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;

use crate::text::quote_text;

/// The value of `--worker-env`: a variable with one value for each worker.
#[derive(Clone)]
pub struct WorkerVariable {
    pub name: String,
    pub values: Vec<String>,
}

impl WorkerVariable {
    /// Parses `NAME=A,B`, or `NAME=["A,B", "C,D"]` for values with commas.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, list) = text.split_once('=').context("expected NAME=A,B")?;
        let (name, list) = (name.trim(), list.trim());
        let is_valid = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(is_valid, "{} is not the name of an environment variable", quote_text(name));
        let values: Vec<String> = if list.starts_with('[') {
            let items: Vec<Json> = serde_json::from_str(list).context("not a JSON list")?;
            let is_scalar = |item: &Json| item.is_string() || item.is_number();
            ensure!(items.iter().all(is_scalar), "a value must be a string or a number");
            items.iter().map(|x| x.as_str().map_or_else(|| x.to_string(), Into::into)).collect()
        } else {
            ensure!(list.split(',').all(|value| !value.trim().is_empty()), "a value is empty");
            list.split(',').map(|value| value.trim().into()).collect()
        };
        ensure!(!values.is_empty(), "the list is empty");
        Ok(Self { name: name.into(), values })
    }
}

/// `requested`, or else one worker for each value of `variables`.
pub fn count_workers(requested: Option<usize>, variables: &[WorkerVariable]) -> Result<usize> {
    let Some(shortest) = variables.iter().min_by_key(|variable| variable.values.len()) else {
        return Ok(requested.unwrap_or(1));
    };
    let value_count = shortest.values.len();
    let worker_count = requested.unwrap_or(value_count);
    ensure!(
        worker_count <= value_count,
        "--workers is {worker_count}, but --worker-env {} has values for {value_count}: repeat a \
         value to share it",
        shortest.name
    );
    Ok(worker_count)
}

/// The index of the values for a trial in `slot`, which none of `used_indices` equals. Slots are
/// shared with the store's other runs, so two of this run's may have the same remainder.
pub fn select_value_index(
    variables: &[WorkerVariable],
    slot: usize,
    used_indices: &[usize],
) -> usize {
    let count = variables.iter().map(|variable| variable.values.len()).min().unwrap_or(0);
    let mut indices = (slot..slot + count).map(|index| index % count);
    indices.find(|index| !used_indices.contains(index)).unwrap_or(0)
}
