//! The talk's Bayesian optimization: one Gaussian process and expected improvement.

use fobo_gp::{Data, Kernel, Mean, NormalPrior, Prior, WarpKind};
use serde::{Deserialize, Serialize};

use super::acquisition_optimizer::AcquisitionOptimizer;
use super::generator::{Context, Generator, NoProposal};
use crate::history::Measurement;
use crate::model::{
    Dataset, Features, Output, Surrogate, add_derivatives, add_directional_derivative,
    build_acquisition, make_normal_prior, select_training_subset,
};
use crate::random::{Purpose, derive_rng, normal};
use crate::settings::Derivatives;
use crate::space::{Params, Space};

/// The exploration points that come before the first model.
const INITIAL_POINT_COUNT: usize = 5;
/// The most rows in all the models together. Past this, each point keeps one derivative, and past
/// that, the points are thinned.
const MAX_ROWS: usize = 3000;
/// Hyperparameters are fitted to a sample of about this many rows.
const MAX_FIT_ROWS: usize = 600;

/// The baseline's own prior, which stays as it is when `auto` is tuned.
fn make_prior(space: &Space, kernel: Option<Kernel>) -> Prior {
    Prior {
        kernel: kernel.unwrap_or(Kernel::Matern),
        mean: Mean::Fitted,
        warp_kind: WarpKind::Log,
        length: make_normal_prior((0.3 * space.diagonal()).ln(), 1.0),
        ard_sd: 0.45,
        input_warp_sd: 0.0,
        main_effects: None,
        trend: None,
        noise: NormalPrior { center: -9.0, sd: 4.0, low: -20.0, high: 3.0 },
        derivative_noise: make_normal_prior(-7.0, 4.0),
        warp_scale: NormalPrior { center: 0.0, sd: 2.0, low: -3.5, high: 7.0 },
        scale_quantile: 0.5,
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Bo {
    surrogate: Surrogate,
}

impl Generator for Bo {
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal> {
        let (all, space) = (&dataset.history.observations, dataset.space);
        if all.len() < INITIAL_POINT_COUNT || dataset.get_best().is_none() {
            return Err(NoProposal::Waiting);
        }
        let max_rows =
            MAX_ROWS / (dataset.objective_count + dataset.constraint_scales.len()).isqrt();
        let count_rows = |max_derivatives: usize| -> usize {
            all.iter().map(|o| 1 + o.count_derivatives().min(max_derivatives)).sum()
        };
        let derivatives = match context.settings.derivatives {
            Derivatives::Full if count_rows(usize::MAX) > max_rows => Derivatives::AlongGradient,
            derivatives => derivatives,
        };
        let has_all = count_rows(1) <= max_rows;
        let indices = match has_all {
            true => (0..all.len()).collect(),
            false => select_training_subset(dataset, 0.0, max_rows / 3),
        };
        let derive = |index: usize, measurement: &Measurement, data: &mut Data| match derivatives {
            Derivatives::Full => add_derivatives(measurement, data),
            Derivatives::AlongGradient => add_directional_derivative(measurement, None, data),
            Derivatives::RandomDirection => {
                let rng = &mut derive_rng(context.seed, Purpose::Direction, all[index].number);
                add_directional_derivative(measurement, Some(&normal(space.dim(), rng)), data);
            }
        };
        let set = Features::new(space).gather_with(dataset, &indices, derive);
        let prior = make_prior(space, context.settings.kernel);
        self.surrogate.refit_if_due(all.len(), &set, &prior, MAX_FIT_ROWS);
        // Told errors and failures change the earlier rows, which an append cannot.
        let has_errors = all.iter().flat_map(|o| &o.outputs).any(|output| output.error > 0.0);
        let has_failures = set.outputs.iter().any(|(output, _)| *output == Output::Failure);
        let models = match has_all && !has_errors && !has_failures {
            true => self.surrogate.extend(&set, &prior),
            false => self.surrogate.condition(&set, &prior),
        };
        let acquisition = models.and_then(|models| build_acquisition(dataset, &set, models, 0.0));
        let acquisition = acquisition.ok_or(NoProposal::SINGULAR_COVARIANCE)?;
        let optimizer = AcquisitionOptimizer::new(dataset, &acquisition);
        let best = optimizer.optimize_global(&dataset.ranked, &mut context.rng);
        Ok(best.ok_or(NoProposal::Failed("every candidate has been evaluated"))?.params)
    }
}
