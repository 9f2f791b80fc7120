//! The residuals of a least-squares objective.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, require};
use crate::float_json;
use crate::space::Space;

/// The most residuals that a trial takes.
pub const MAX_RESIDUALS: usize = 1_000_000;
/// The most residuals times parameters of a Jacobian. With the largest constraint gradients, a
/// result then still fits SQLite's limit of 10⁹ bytes for one row.
pub const MAX_JACOBIAN_ENTRIES: usize = 40_000_000;

/// The residuals r of a least-squares objective, whose value is Σ rᵢ².
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Residuals {
    /// The same residuals, in the same order, for every trial.
    #[serde(with = "float_json::packed")]
    pub values: Vec<f64>,
    /// Row-major: one row for each residual, and one column for each parameter or for each
    /// continuous one. NaN marks an unknown entry. A study keeps the first form.
    #[serde(default, with = "float_json::optional_packed")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jacobian: Option<Vec<f64>>,
}

impl Residuals {
    /// The objective value Σ rᵢ².
    pub(crate) fn compute_sum_of_squares(&self) -> f64 {
        self.values.iter().map(|residual| residual * residual).sum()
    }

    /// The objective's gradient 2 Jᵀr, if there is a Jacobian with one row for each residual.
    pub(crate) fn compute_gradient(&self) -> Option<Vec<f64>> {
        let jacobian = self.jacobian.as_ref()?;
        let column_count = self.count_columns()?;
        let mut gradient = vec![0.0; column_count];
        for (row, residual) in jacobian.chunks_exact(column_count).zip(&self.values) {
            for (partial, entry) in gradient.iter_mut().zip(row) {
                *partial += 2.0 * residual * entry;
            }
        }
        Some(gradient)
    }

    /// Checks the shapes, and gives the Jacobian one column for each parameter.
    pub(crate) fn normalize(mut self, space: &Space) -> Result<Self> {
        let (row_count, param_count) = (self.values.len(), space.params().len());
        require!(
            (1..=MAX_RESIDUALS).contains(&row_count),
            "a result takes 1 to {MAX_RESIDUALS} residuals, got {row_count}"
        );
        let Some(entry_count) = self.jacobian.as_ref().map(Vec::len) else { return Ok(self) };
        require!(
            row_count * param_count <= MAX_JACOBIAN_ENTRIES,
            "a Jacobian of {row_count} residuals and {param_count} parameters exceeds the limit of \
             {MAX_JACOBIAN_ENTRIES} entries"
        );
        let column_count = self.count_columns().filter(|&count| count <= param_count);
        let sources = column_count
            .and_then(|n| space.expand_to_all_params("", &make_indices(n), f64::NAN).ok());
        let sources = sources.ok_or_else(|| {
            Error::Invalid(format!(
                "the Jacobian has {entry_count} entries, but needs one row for each of the \
                 {row_count} residuals, and one column for each of the {param_count} parameters \
                 or for each continuous one"
            ))
        })?;
        self.select_columns(&sources);
        for entry in self.jacobian.iter_mut().flatten().filter(|entry| !entry.is_finite()) {
            *entry = f64::NAN;
        }
        Ok(self)
    }

    pub(crate) fn is_normalized(&self, param_count: usize) -> bool {
        !self.values.is_empty()
            && self.values.iter().all(|residual| residual.is_finite())
            && (self.jacobian.is_none() || self.count_columns() == Some(param_count))
    }

    /// Normalized residuals, with the Jacobian's columns rearranged for a changed space.
    pub(crate) fn migrate(mut self, from: &Space, to: &Space) -> Self {
        self.select_columns(&to.reorder(from, &make_indices(from.params().len()), f64::NAN));
        self
    }

    /// Makes column `i` of the Jacobian the old column `sources[i]`, or unknown where that is NaN.
    fn select_columns(&mut self, sources: &[f64]) {
        let Some(column_count) = self.count_columns() else { return };
        if sources == make_indices(column_count) {
            return;
        }
        let rows = self.jacobian.iter().flat_map(|jacobian| jacobian.chunks_exact(column_count));
        let select = |row: &[f64], i: f64| if i.is_nan() { f64::NAN } else { row[i as usize] };
        let entries = rows.flat_map(|row| sources.iter().map(move |&index| select(row, index)));
        self.jacobian = Some(entries.collect());
    }

    /// `None` unless the Jacobian divides into one non-empty row for each residual.
    fn count_columns(&self) -> Option<usize> {
        let (entry_count, row_count) = (self.jacobian.as_ref()?.len(), self.values.len());
        let column_count = entry_count.checked_div(row_count)?;
        (column_count > 0 && column_count * row_count == entry_count).then_some(column_count)
    }
}

/// 0, 1, 2, …, which a space rearranges as it would a row, and so shows where each column goes.
fn make_indices(count: usize) -> Vec<f64> {
    (0..count).map(|index| index as f64).collect()
}
