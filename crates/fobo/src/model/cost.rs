//! Predicts the cost of a trial, by a ridge regression of its logarithm (Guinet et al., 2020).

use super::dataset::Dataset;
use crate::ridge::{Ridge, encode_one_hot};
use crate::space::{Axis, Space};
use crate::tuning::Tunable;

/// The latest trials are all that a fit uses.
const MAX_ROWS: usize = 200;
/// With more parameters, a fit would take longer than the rest of a proposal.
const MAX_DIM: usize = 200;
/// Costs are nearly deterministic: a parameter's range moves them by this many times their noise.
const FEATURE_SCALE: f64 = 4.0;

/// The improvement is divided by this power of the predicted cost. A cheap trial that tells little
/// would win at a power of 1 (Guinet et al., 2020).
const EXPONENT: Tunable = Tunable::new("cost.exponent", 0.5);

pub struct CostModel {
    ridge: Ridge,
    /// The predicted log cost of the best trial.
    reference: f64,
    space: Space,
}

impl CostModel {
    /// `None` unless complete trials have differed in cost.
    pub fn fit(dataset: &Dataset) -> Option<Self> {
        let latest = dataset.history.observations.iter().rev().take(MAX_ROWS);
        let complete = Vec::from_iter(
            latest.filter(|o| !o.is_partial && !o.outputs.is_empty() && o.cost > 0.0),
        );
        if complete.iter().all(|o| o.cost == complete[0].cost) || dataset.space.dim() > MAX_DIM {
            return None;
        }
        let rows = Vec::from_iter(
            complete.iter().map(|o| encode_one_hot(dataset.space, &o.x, FEATURE_SCALE)),
        );
        let ridge = Ridge::fit(&rows, &Vec::from_iter(complete.iter().map(|o| o.cost.ln())))?;
        let reference = ridge.predict(&encode_one_hot(
            dataset.space,
            &dataset[dataset.get_best()?].x,
            FEATURE_SCALE,
        ));
        Some(Self { ridge, reference, space: dataset.space.clone() })
    }

    /// What its cost takes from the log acquisition at `x`, with the gradient. It is 0 at the best trial.
    pub fn compute_penalty(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let get_slope = |(axis, weight): (&Axis, &f64)| {
            EXPONENT.get() * FEATURE_SCALE * weight * f64::from(!matches!(axis, Axis::Choice(_)))
        };
        let gradient = self.space.axes().iter().zip(&self.ridge.weights).map(get_slope).collect();
        let log_cost = self.ridge.predict(&encode_one_hot(&self.space, x, FEATURE_SCALE));
        (EXPONENT.get() * (log_cost - self.reference), gradient)
    }
}
