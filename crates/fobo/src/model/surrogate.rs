//! Keeps one Gaussian process per output fitted as trials arrive.

use fobo_gp::{Data, Gp, Hyperparameters, Mean, NormalPrior, Prior, WarpKind, fit};
use serde::{Deserialize, Serialize};

use super::training_set::{Output, TrainingSet};
use crate::tuning::Tunable;

/// Below these log odds the additive part holds under 2% of the variance. A model then leaves it out,
/// which saves one kernel evaluation per parameter.
const MIN_ADDITIVE_LOGIT: f64 = -4.0;
/// One fit renews the hyperparameters of about this many constraints, which take turns. A change
/// of those matters less than the new data, on which every model is conditioned.
const MAX_REFITTED_CONSTRAINTS: usize = 4;
/// The most trials between two fits.
const MAX_REFIT_INTERVAL: usize = 100;
/// A refit is due when the history has grown by this fraction, which bounds the cost per trial.
const REFIT_GROWTH: Tunable = Tunable::new("surrogate.refit_growth", 0.125);
/// The likelihood evaluations of a refit. A fit from the prior's mode gets twice as many.
const FIT_EVALUATIONS: Tunable = Tunable::new("surrogate.fit_evaluations", 10.0);
/// A fit of fewer rows is cheap and easily misled, so the next one does not start from it.
const MIN_WARM_START_ROWS: Tunable = Tunable::new("surrogate.min_warm_start_rows", 40.0);
/// The log noise variance of a function that a smooth model cannot interpolate: one that is noisy or
/// rough, or the step from success to failure. A fit that starts from no noise never finds any.
pub const NOISY_LOG_NOISE: Tunable = Tunable::new("surrogate.noisy_log_noise", -5.0);

/// That of a function that a model must interpolate.
pub const EXACT_LOG_NOISE: Tunable = Tunable::new("surrogate.exact_log_noise", -16.0);
/// The log scale of an output warp that is nearly linear.
pub const MILD_LOG_WARP_SCALE: Tunable = Tunable::new("surrogate.mild_log_warp_scale", 2.0);

/// A normal prior on a logarithm, truncated where it no longer matters or the arithmetic fails.
pub fn make_normal_prior(mean: f64, sd: f64) -> NormalPrior {
    NormalPrior {
        center: mean,
        sd,
        low: (mean - 4.0 * sd).max(-27.0),
        high: (mean + 4.0 * sd).min(12.0),
    }
}

/// Its saved part determines every model to the last bit. The cache only saves time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Surrogate {
    hyperparameters: Vec<(Output, Hyperparameters)>,
    /// How many observations there were at the last scheduled fit.
    fitted_count: usize,
    /// How many fits there have been.
    refit_count: usize,
    #[serde(skip)]
    cache: Vec<Gp>,
}

impl Surrogate {
    pub fn get_hyperparameters(&self, output: Output) -> Option<&Hyperparameters> {
        self.hyperparameters.iter().find(|(own, _)| *own == output).map(|(_, hyper)| hyper)
    }

    /// Refits at ever longer intervals of `observation_count`.
    pub fn refit_if_due(
        &mut self,
        observation_count: usize,
        set: &TrainingSet,
        prior: &Prior,
        max_rows: usize,
    ) {
        let interval = (REFIT_GROWTH.get() * self.fitted_count as f64) as usize;
        let is_fitted = |(output, data): &(Output, Data)| {
            self.get_hyperparameters(*output)
                .is_some_and(|hyper| hyper.is_compatible(prior, data.dim()))
        };
        if observation_count > self.fitted_count + interval.min(MAX_REFIT_INTERVAL)
            || !set.outputs.iter().all(is_fitted)
        {
            if set.outputs[0].1.rows() < MIN_WARM_START_ROWS.get_count() {
                self.hyperparameters.clear();
            }
            self.refit(set, prior, FIT_EVALUATIONS.get_count(), max_rows);
            self.fitted_count = observation_count;
        }
    }

    /// Moves the hyperparameters towards their posterior mode, by `evaluations` of the likelihood
    /// of an even sample of about `max_rows` rows.
    pub fn refit(&mut self, set: &TrainingSet, prior: &Prior, evaluations: usize, max_rows: usize) {
        let is_constraint = |output: &Output| matches!(output, Output::Constraint(_));
        let constraint_count =
            set.outputs.iter().filter(|(output, _)| is_constraint(output)).count();
        let period = constraint_count.div_ceil(MAX_REFITTED_CONSTRAINTS).max(1);
        self.refit_count += 1;
        let refit_output = |(index, (output, data)): (usize, &(Output, Data))| {
            let last = self
                .get_hyperparameters(*output)
                .filter(|hyper| hyper.is_compatible(prior, data.dim()));
            let is_due =
                !is_constraint(output) || (index + self.refit_count).is_multiple_of(period);
            if let Some(last) = last.filter(|_| !is_due) {
                return (*output, last.clone());
            }
            let evaluations = if last.is_some() { evaluations } else { 2 * evaluations };
            let point_count = data.points().len();
            let count = point_count.min(point_count.saturating_mul(max_rows) / data.rows().max(1));
            let sample = data.select((0..count).map(|index| index * point_count / count));
            (*output, fit_hyperparameters(&sample, &adapt_prior(prior, *output), last, evaluations))
        };
        self.hyperparameters = set.outputs.iter().enumerate().map(refit_output).collect();
        self.cache.clear();
    }

    /// Forgets each dimension's own lengthscale, for coordinates that are about to change.
    pub fn reset_dimensions(&mut self, dim: usize) {
        self.hyperparameters.iter_mut().for_each(|(_, hyper)| hyper.offsets = vec![0.0; dim]);
    }

    /// The models of a training set that may differ in any way from the last.
    pub fn condition(&self, set: &TrainingSet, prior: &Prior) -> Option<Vec<Gp>> {
        let condition = |(output, data): &(Output, Data)| {
            let (mut prior, hyper) =
                (adapt_prior(prior, *output), self.get_hyperparameters(*output)?);
            prior.main_effects.take_if(|_| hyper.additive_logit < MIN_ADDITIVE_LOGIT);
            Gp::new(data.clone(), &prior, hyper)
        };
        set.outputs.iter().map(condition).collect()
    }

    /// The models of a training set that holds every observation in order. Those since the last fit
    /// are appended to its factor.
    pub fn extend(&mut self, set: &TrainingSet, prior: &Prior) -> Option<Vec<Gp>> {
        let mut cache = std::mem::take(&mut self.cache).into_iter();
        let extend = |(output, data): &(Output, Data)| {
            let (prior, hyper) = (adapt_prior(prior, *output), self.get_hyperparameters(*output)?);
            let refactor = || Gp::new(data.select(0..self.fitted_count), &prior, hyper);
            let cached = cache.next().filter(|gp| gp.can_extend_to(data, &prior, hyper));
            cached.or_else(refactor)?.extend_to(data.clone())
        };
        self.cache = set.outputs.iter().map(extend).collect::<Option<_>>()?;
        Some(self.cache.clone())
    }
}

/// Fits from the most probable of several starts. `last` is the usual one. The others let the fit
/// escape an explanation that new data have outdated: a smooth function, or an additive one at each
/// of several lengthscales.
fn fit_hyperparameters(
    data: &Data,
    prior: &Prior,
    last: Option<&Hyperparameters>,
    evaluations: usize,
) -> Hyperparameters {
    let mode = prior.mode(data.dim());
    let mut starts = vec![mode.clone()];
    starts.extend(last.cloned());
    if prior.main_effects.is_some() {
        let additive = Hyperparameters {
            additive_logit: 5.0,
            warp_scale: 5.0,
            noise: mode.noise.max(-8.0),
            ..mode
        };
        starts.extend(
            [-1.0, -2.0, -3.0]
                .map(|additive_length| Hyperparameters { additive_length, ..additive.clone() }),
        );
    }
    fit(data, prior, &starts, evaluations)
}

/// The prior of `output`, given that of an objective.
fn adapt_prior(prior: &Prior, output: Output) -> Prior {
    match output {
        Output::Objective(_) => *prior,
        Output::Constraint(_) => Prior { warp_kind: WarpKind::Asinh, mean: Mean::Fitted, ..*prior },
        Output::Failure => {
            // Interpolating the step would shrink the lengthscale to nothing.
            let noise = NormalPrior { low: -9.0, ..make_normal_prior(NOISY_LOG_NOISE.get(), 1.5) };
            Prior { warp_kind: WarpKind::Identity, mean: Mean::Fitted, noise, ..*prior }
        }
    }
}
