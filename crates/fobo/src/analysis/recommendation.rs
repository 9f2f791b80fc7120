//! The trial with the best noise-free objective, and an interval for that value.

use serde::Serialize;

use super::model::Prediction;
use super::smoother::{Observations, Smoother};
use crate::random::{Purpose, derive_rng};
use crate::space::{Domain, Param};
use crate::study::Study;
use crate::trial::Trial;
use crate::vector::{distance, quantile};

/// Without told errors, fewer trials cannot separate the noise from the objective.
const MIN_TRIALS: usize = 5;
/// The limit on the trials in the regression, which factors their covariance about 400 times.
const MAX_TRIALS: usize = 200;
/// In a longer study, this many of them are the nearest to a first estimate of the optimum.
const LOCAL_TRIALS: usize = 150;

/// The trial with the best posterior value. Under noise it need not have the best observed value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    /// The number of the trial.
    pub number: usize,
    /// Its noise-free objective.
    pub prediction: Prediction,
}

impl Study {
    /// The feasible trial whose first objective is best once the noise is removed. `None` without a
    /// feasible trial, and with fewer than 5 complete trials unless a standard error was told.
    /// Pruned trials and those at a low fidelity do not count.
    pub fn recommendation(&self) -> Option<Recommendation> {
        let sign = self.settings().goals[0].sign();
        let trials = self.select_regression_trials(sign)?;
        let measures = trials.iter().filter_map(|trial| trial.outcome.as_ref()?.objectives.first());
        let (values, errors): (_, Vec<f64>) =
            measures.map(|measure| (sign * measure.value, measure.error.unwrap_or(0.0))).unzip();
        if trials.len() < MIN_TRIALS && errors.iter().all(|&error| error == 0.0) {
            return None;
        }
        let space = self.space();
        let is_choice = |param: &Param| matches!(param.domain, Domain::Choice(_));
        let observations = Observations {
            points: trials.iter().map(|trial| space.encode(&trial.params)).collect(),
            is_categorical: space.params().iter().map(is_choice).collect(),
            values,
            errors,
        };
        let rng = &mut derive_rng(0, Purpose::Importance, 1);
        let smoother = Smoother::fit(&observations, rng)?;
        let feasible = (0..trials.len()).filter(|&index| trials[index].is_feasible());
        let predicted = feasible.map(|index| (index, smoother.predict_value(index)));
        let (index, _) = predicted.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let draws = smoother.draw_values(index, rng)?;
        let [value, low, high] =
            [0.5, 0.025, 0.975].map(|level| quantile(draws.iter().map(|loss| sign * loss), level));
        let prediction = Prediction { value: value?, low: low?, high: high? };
        Some(Recommendation { number: trials[index].number, prediction })
    }

    /// The complete trials without penalty values. A long study is sampled by location, since a
    /// selection by value would keep the favorable noise and drop the unfavorable.
    fn select_regression_trials(&self, sign: f64) -> Option<Vec<&Trial>> {
        self.best()?;
        let training_set = self.build_training_set(0, 2 * MAX_TRIALS, 0);
        let max_loss = quantile(training_set.data.values().iter().copied(), 1.0)?;
        let is_usable = |trial: &&Trial| {
            trial.has_final_value() && trial.value().is_some_and(|y| sign * y <= max_loss)
        };
        let trials = Vec::from_iter(self.trials().iter().filter(is_usable));
        if trials.len() <= MAX_TRIALS {
            return Some(trials);
        }

        let model = self.model(0).ok()?;
        let candidates = model.trial_numbers.iter().map(|&number| &self.trials()[number]);
        let candidates = candidates.filter(|trial| trial.is_feasible());
        let points = Vec::from_iter(candidates.map(|trial| trial.params.clone()));
        let losses = model.predict_in_space(&points).into_iter().map(|p| sign * p.value);
        let (center, _) = points.iter().zip(losses).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let center = self.space().encode(center);
        let compute_distance =
            |trial: &Trial| distance(&self.space().encode(&trial.params), &center);
        let mut sorted = Vec::from_iter(trials.into_iter().map(|t| (compute_distance(t), t)));
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (local, distant) = sorted.split_at(LOCAL_TRIALS);
        let stride = distant.len().div_ceil(MAX_TRIALS - LOCAL_TRIALS);
        Some(local.iter().chain(distant.iter().step_by(stride)).map(|entry| entry.1).collect())
    }
}
