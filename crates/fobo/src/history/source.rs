//! The results of an earlier study, in this study's unit cube.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fobo_gp::Gp;

use crate::vector::select_lowest;

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub points: Vec<Vec<f64>>,
    pub losses: Vec<f64>,
    /// The parameters that it lacks.
    pub missing_axes: Vec<usize>,
    /// The index of its lowest finite loss.
    pub best_index: Option<usize>,
    /// Its model, which is fitted on first use and depends on nothing else.
    pub model: OnceLock<Option<Arc<Gp>>>,
    /// What that model has predicted for this study's trials, by their numbers.
    predictions: Arc<Mutex<HashMap<usize, f64>>>,
}

impl Source {
    /// A coordinate is NaN where the earlier study lacks the parameter, and a loss is +∞ where its
    /// trial failed or was infeasible.
    pub fn new(name: String, points: Vec<Vec<f64>>, losses: Vec<f64>) -> Self {
        let is_missing = |&axis: &usize| points.iter().all(|x| x[axis].is_nan());
        let missing_axes = (0..points.first().map_or(0, Vec::len)).filter(is_missing).collect();
        let finite = losses.iter().copied().zip(0..).filter(|(loss, _)| loss.is_finite());
        let best_index = select_lowest(finite, 1).pop();
        let (model, predictions) = Default::default();
        Self { name, points, losses, missing_axes, best_index, model, predictions }
    }

    /// The prediction for trial `number`, which calls `predict` only the first time.
    pub fn get_prediction(&self, number: usize, predict: impl FnOnce() -> f64) -> f64 {
        let mut predictions = self.predictions.lock().unwrap_or_else(PoisonError::into_inner);
        *predictions.entry(number).or_insert_with(predict)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).finish_non_exhaustive()
    }
}

/// How much an earlier study contributes to the search.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceWeight {
    /// The name of the earlier study.
    pub name: String,
    /// Its fraction of the prior mean, from 0 to 1. The weights add up to at most 1.
    pub weight: f64,
    /// Spearman's coefficient between its predictions and this study's values.
    pub rank_correlation: Option<f64>,
}
