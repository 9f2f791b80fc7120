//! What the sections share about one objective: its ranked trials, its axis and its model.

use std::cell::OnceCell;

use maud::{Markup, html};

use super::format::{count_distinguishing_digits, format_digits, format_variant};
use super::scale::Scale;
use crate::advantage::BaselineComparison;
use crate::analysis::Model;
use crate::settings::Goal;
use crate::study::Study;
use crate::trial::{Origin, Trial};
use crate::vector::quantile;

/// A model of fewer complete trials would show little but its prior.
pub const MIN_MODEL_TRIALS: usize = 8;
/// An axis omits the values whose gap to the best exceeds this multiple of `typical_gap`, so
/// that a few penalties do not flatten the rest.
const OUTLIER_RATIO: f64 = 1e3;
/// The same on a linear axis, which has less room.
const LINEAR_OUTLIER_RATIO: f64 = 6.0;

pub struct Objective<'a> {
    pub study: &'a Study,
    pub index: usize,
    pub goal: Goal,
    /// Its column name in the tables of trials.
    pub name: String,
    /// The trials with a result: first those that can be the best, then by value.
    pub ranked_trials: Vec<&'a Trial>,
    /// The median gap to the best value among the trials that no model chose.
    pub typical_gap: f64,
    pub scale: Scale,
    /// Computed on demand, since a comparison and some charts need neither.
    model: OnceCell<Option<Model>>,
    importances: OnceCell<Vec<(usize, f64)>>,
    digits: usize,
}

impl<'a> Objective<'a> {
    pub fn list(study: &'a Study) -> Vec<Self> {
        (0..study.settings().goals.len()).map(|index| Self::new(study, index)).collect()
    }

    fn new(study: &'a Study, index: usize) -> Self {
        let goals = &study.settings().goals;
        let sign = goals[index].sign();
        let loss = |trial: &&Trial| sign * get_objective_value(trial, index);
        let mut ranked_trials: Vec<&Trial> =
            study.trials().iter().filter(|t| t.outcome.is_some()).collect();
        ranked_trials.sort_by(|a, b| {
            b.can_be_best().cmp(&a.can_be_best()).then(loss(a).total_cmp(&loss(b)))
        });

        let best = ranked_trials.first().map_or(0.0, loss);
        let compute_gap = |trial: &&Trial| (loss(trial) - best).abs().min(f64::MAX);
        let is_model_free =
            |trial: &&&Trial| !matches!(trial.origin, Origin::Global | Origin::Local);
        let gaps =
            ranked_trials.iter().filter(is_model_free).map(compute_gap).filter(|&gap| gap > 0.0);
        let typical_gap = quantile(gaps, 0.5)
            .or(quantile(ranked_trials.iter().map(compute_gap), 0.5))
            .unwrap_or(0.0);
        let build_scale = |ratio: f64| {
            let inliers = ranked_trials
                .iter()
                .filter(|trial| typical_gap == 0.0 || compute_gap(trial) <= ratio * typical_gap);
            Scale::from_values(inliers.map(|trial| get_objective_value(trial, index)))
        };
        let scale = Some(build_scale(OUTLIER_RATIO)).filter(Scale::is_log);

        Self {
            study,
            index,
            goal: goals[index],
            name: if goals.len() == 1 { "value".into() } else { format!("value_{index}") },
            typical_gap,
            scale: scale.unwrap_or_else(|| build_scale(LINEAR_OUTLIER_RATIO)),
            model: OnceCell::new(),
            importances: OnceCell::new(),
            digits: count_distinguishing_digits(best, best + typical_gap),
            ranked_trials,
        }
    }

    pub fn get_model(&self) -> Option<&Model> {
        let final_trials = self.ranked_trials.iter().filter(|trial| trial.has_final_value());
        let has_enough_trials = final_trials.count() >= MIN_MODEL_TRIALS;
        let fit = || has_enough_trials.then(|| self.study.model(self.index).ok()).flatten();
        self.model.get_or_init(fit).as_ref()
    }

    /// Each parameter that the model depends on, with its importance, in descending order.
    pub fn get_importances(&self) -> &[(usize, f64)] {
        self.importances.get_or_init(|| {
            let all = self.get_model().into_iter().flat_map(Model::importances).enumerate();
            let mut importances = Vec::from_iter(all.filter(|&(_, fraction)| fraction > 0.0));
            importances.sort_by(|a, b| b.1.total_cmp(&a.1));
            importances
        })
    }

    pub fn compare_with_random_search(&self) -> BaselineComparison {
        BaselineComparison::new(self.study, self.index, self.get_model())
    }

    pub fn get_best_trial(&self) -> Option<&'a Trial> {
        self.ranked_trials.first().copied().filter(|trial| trial.can_be_best())
    }

    /// Its value in a trial, or NaN if the trial has none.
    pub fn get_value(&self, trial: &Trial) -> f64 {
        get_objective_value(trial, self.index)
    }

    /// One of its values, with the digits that distinguish it from the others.
    pub fn format_value(&self, value: f64) -> String {
        format_digits(value, self.digits)
    }

    /// Its name, and its direction.
    pub fn format_title(&self) -> String {
        let better = if self.goal == Goal::Minimize { "lower" } else { "higher" };
        format!("{} ({better} is better)", self.name)
    }
}

fn get_objective_value(trial: &Trial, index: usize) -> f64 {
    trial.outcome.as_ref().map_or(f64::NAN, |outcome| outcome.objectives[index].value)
}

/// Calls `render` for each objective, under its name if there are several.
pub fn render_each(objectives: &[Objective], render: impl Fn(&Objective) -> Markup) -> Markup {
    html! {
        @for objective in objectives {
            @if objectives.len() > 1 { h3 { (objective.name) " (" (format_variant(objective.goal)) ")" } }
            (render(objective))
        }
    }
}
