//! All that analysis and the report read from the search's history and models.

use fobo_gp::Data;

use crate::model::{Dataset, Features, select_training_subset};
use crate::study::Study;

/// The minimum distance in the unit cube between noise-free training points. A cluster around an
/// optimum would displace the other points. Under noise every replicate is kept.
const MIN_SPACING: f64 = 1e-4;

/// Maps a point of the unit cube to the inputs of a Gaussian process.
pub struct InputTransform(Features);

impl InputTransform {
    pub fn transform(&self, unit: &[f64]) -> Vec<f64> {
        self.0.transform(unit)
    }
}

/// The data for a model of one objective, with its sign such that lower is better.
pub struct TrainingSet {
    pub data: Data,
    /// The number of the trial behind each point of `data`.
    pub trial_numbers: Vec<usize>,
    pub input_transform: InputTransform,
}

impl Study {
    /// Selects at most `max_points` trials with final values, without penalties: the best, and an
    /// even sample of the others. Consistent derivatives are added up to a total of `max_rows` rows.
    pub(crate) fn build_training_set(
        &self,
        objective: usize,
        max_points: usize,
        max_rows: usize,
    ) -> TrainingSet {
        let mut dataset = self.build_dataset();
        // The search also ranks pruned and paused trials, by a prediction of their final values.
        let observations = &self.history().observations;
        dataset.ranked.retain(|&index| self.trials()[observations[index].number].has_final_value());
        let spacing = if dataset.is_noisy() { 0.0 } else { MIN_SPACING };
        let mut indices = select_training_subset(&dataset, spacing, max_points);
        indices.retain(|&index| dataset.is_usable(index));
        let features = Features::new(self.space());
        TrainingSet {
            data: features.gather(&dataset, &indices, max_rows).outputs.swap_remove(objective).1,
            trial_numbers: indices.iter().map(|&index| dataset[index].number).collect(),
            input_transform: InputTransform(features),
        }
    }

    fn build_dataset(&self) -> Dataset<'_> {
        Dataset::new(self.space(), self.history(), self.settings().goals.len())
    }

    /// Whether an objective has a told standard error, or replicates that differ by more than rounding.
    pub(crate) fn is_noisy(&self) -> bool {
        self.build_dataset().is_noisy()
    }

    /// The number of points that fobo has proposed since the space last changed.
    pub(crate) fn get_proposal_count(&self) -> usize {
        let histories = std::iter::once(self.history()).chain(&self.history().low_fidelities);
        histories.map(|history| history.exploration_counts.proposed).sum()
    }

    /// Whether the gradients are consistent with the values, or `None` if no gradient was told.
    pub fn believes_gradients(&self) -> Option<bool> {
        let history = self.history();
        let mut outputs = history.observations.iter().filter_map(|o| o.outputs.first());
        let has_gradient = outputs.any(|output| output.gradient.is_some());
        has_gradient.then(|| self.build_dataset().contradicted_outputs.is_empty())
    }

    /// Returns the warnings for the user. Each warning is returned once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.drain_warnings()
    }
}
