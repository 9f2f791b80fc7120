//! Bayesian optimization over the entire space, with a Gaussian process of bounded size.

use fobo_gp::Acquisition;
use rand::RngExt;

use serde::{Deserialize, Serialize};

use super::local_search::draw_hop_length;
use crate::model::{
    CostModel, Dataset, Features, Output, Surrogate, build_acquisition, compute_max_fit_rows,
    make_global_prior, select_training_subset,
};
use crate::random::uniform;
use crate::space::Params;
use crate::strategy::acquisition_optimizer::{AcquisitionOptimizer, Candidate};
use crate::strategy::generator::{Context, Generator, NoProposal};
use crate::tuning::Tunable;

/// The most rows in a model, of which four fifths may be values. It bounds the time per trial.
const MAX_ROWS: usize = 250;
/// The random points at which the unexplained variance is averaged.
const PROBE_COUNT: usize = 32;

/// The least distance between training points, relative to the diagonal. Finer detail is the local
/// search's, and would shorten the lengthscales.
const MIN_SPACING: Tunable = Tunable::new("global.min_spacing", 0.007);
/// The fraction of the proposals that keep to a box around the best point, as in TuRBO (Eriksson et
/// al., 2019). Expected improvement alone explores too much. In a coarse space the pessimistic
/// mean already prevents that.
const BOX_FRACTION: Tunable = Tunable::new("global.box_fraction", 0.7);
/// It has converged below this expected improvement, relative to the objective scale. A model that
/// is this certain of a smooth function can only be refuted by exploration.
const MIN_IMPROVEMENT: Tunable = Tunable::new("global.min_improvement", 1e-3);
/// ξ of an exploratory proposal in a coarse space, in prior standard deviations. The pessimistic mean
/// holds expected improvement to the best basin, and only a distant target leads out of it.
const EXPLORATORY_MARGIN: Tunable = Tunable::new("global.exploratory_margin", 0.5);
/// The fraction of such proposals. They come at random, since a cycle could fall in phase with the
/// scheduler's turns.
const EXPLORATORY_FRACTION: f64 = 1.0 / 3.0;

#[derive(Default, Serialize, Deserialize)]
pub struct GlobalBo {
    surrogate: Surrogate,
    unexplained_variance: f64,
    /// How many observations there were when that was measured.
    measured_count: usize,
}

impl GlobalBo {
    pub fn get_log_lengthscales(&self) -> Vec<f64> {
        let hyperparameters = self.surrogate.get_hyperparameters(Output::Objective(0));
        hyperparameters.map_or(Vec::new(), |hyper| hyper.offsets.clone())
    }

    /// The fraction of the first objective's variance over the space that the model cannot explain.
    pub fn get_unexplained_variance(&mut self, dataset: &Dataset, context: &mut Context) -> f64 {
        let count = dataset.history.observations.len();
        // With several rows per trial, the scheduler gives it next to no weight.
        if count > self.measured_count + self.measured_count / 6
            && dataset.count_rows_per_trial() <= 2.0
            && let Ok((_, acquisition)) = self.build_acquisition(dataset, context, 0.0)
        {
            let (features, dim) = (Features::new(dataset.space), dataset.space.dim());
            let probes =
                (0..PROBE_COUNT).map(|_| features.transform(&uniform(dim, &mut context.rng)));
            self.unexplained_variance =
                acquisition.models[0].compute_unexplained_variance(&Vec::from_iter(probes));
            self.measured_count = count;
        }
        self.unexplained_variance
    }

    /// The training points, best first, and the acquisition function over them.
    fn build_acquisition(
        &mut self,
        dataset: &Dataset,
        context: &Context,
        margin: f64,
    ) -> Result<(Vec<usize>, Acquisition), NoProposal> {
        // Under noise, and among coarse parameters, close points are as informative as any.
        let fineness = f64::from(!dataset.is_noisy()) * (1.0 - dataset.compute_coarseness());
        let spacing = fineness * MIN_SPACING.get() * dataset.space.diagonal();
        let indices = select_training_subset(dataset, spacing, MAX_ROWS * 4 / 5);
        // Each output has a factorization of its own, so more outputs get fewer derivatives.
        let max_rows = MAX_ROWS / (1 + dataset.constraint_scales.len()).isqrt();
        let mut set = Features::new(dataset.space).gather(dataset, &indices, max_rows);
        let prior =
            make_global_prior(dataset, dataset.compute_coarseness(), context.settings.kernel);
        let observation_count = dataset.history.observations.len();
        self.surrogate.refit_if_due(observation_count, &set, &prior, compute_max_fit_rows(dataset));
        context.transfer.shape_prior_mean(&mut set);
        let models = self.surrogate.condition(&set, &prior);
        let acquisition =
            models.and_then(|models| build_acquisition(dataset, &set, models, margin));
        Ok((indices, acquisition.ok_or(NoProposal::SINGULAR_COVARIANCE)?))
    }
}

impl Generator for GlobalBo {
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal> {
        let coarseness = dataset.compute_coarseness();
        let is_exploratory =
            coarseness > 0.0 && context.rng.random_bool(coarseness * EXPLORATORY_FRACTION);
        let margin = f64::from(is_exploratory) * EXPLORATORY_MARGIN.get();
        let (ranked, acquisition) = self.build_acquisition(dataset, context, margin)?;
        let scales = acquisition.models.iter().zip(&dataset.objective_scales);
        let log_unit: f64 = scales.map(|(gp, scale)| (scale / gp.warp().scale()).ln()).sum();
        // Another feasible region may lie anywhere, however well the objective is known.
        let is_unconstrained = f64::from(acquisition.limits.is_empty());
        // On a plateau it is the margin for ties that makes the improvement small, not certainty.
        let losses = Vec::from_iter(dataset.list_usable().take(2).map(|i| dataset.get_loss(i)));
        let is_untied = f64::from(!matches!(losses[..], [first, second] if first == second));
        let threshold = is_untied * is_unconstrained * (1.0 - coarseness) * MIN_IMPROVEMENT.get()
            / dataset.count_rows_per_trial().powi(2);
        let log_threshold = log_unit + dataset.objective_count as f64 * threshold.ln();
        let is_worthwhile =
            |candidate: &Candidate| threshold == 0.0 || candidate.log_value > log_threshold;

        let cost_model = CostModel::fit(dataset);
        let rng = &mut context.rng;
        let make_optimizer = || {
            AcquisitionOptimizer::new(dataset, &acquisition).with_cost_model(cost_model.as_ref())
        };
        let box_fraction = is_unconstrained * BOX_FRACTION.get() * (1.0 - coarseness)
            / dataset.count_rows_per_trial();
        let best =
            dataset.get_incumbent().filter(|_| rng.random_bool(box_fraction)).and_then(|center| {
                make_optimizer().optimize_in_box(
                    &dataset[center].x,
                    2.0 * draw_hop_length(rng),
                    rng,
                )
            });
        let best =
            best.filter(is_worthwhile).or_else(|| make_optimizer().optimize_global(&ranked, rng));
        let best = best.ok_or(NoProposal::Failed("every candidate has been evaluated"))?;
        let improvement = (best.log_value - log_unit).exp();
        log::debug!(
            "trial {}: the global model's best point has an expected improvement of {improvement:.2e} objective scales",
            context.number
        );
        if is_worthwhile(&best) { Ok(best.params) } else { Err(NoProposal::Converged) }
    }
}
