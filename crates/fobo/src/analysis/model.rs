//! The Gaussian process that answers a user's queries: predictions and parameter importances.

use fobo_gp::{
    Data, Gp, Hyperparameters, Kernel, MainEffects, Mean, Moments, NormalPrior, Prior, WarpKind,
    fit,
};
use rand::RngExt;
use serde::Serialize;

use super::training_set::{InputTransform, TrainingSet};
use crate::error::{Error, Result, require};
use crate::random::{Purpose, Rng, derive_rng, normal, uniform};
use crate::space::{Axis, Params, Space};
use crate::study::Study;

/// The maximum number of values, and of values plus derivatives. A fit costs the cube of these.
const MAX_POINTS: usize = 300;
const MAX_ROWS: usize = 400;
/// The maximum number of likelihood evaluations in a fit.
const FIT_EVALUATIONS: usize = 20;
/// The additive kernel costs one kernel evaluation per dimension, so it is used up to this many.
const MAX_ADDITIVE_DIMENSIONS: usize = 24;
/// The points in one prediction, which bounds its memory.
const BATCH_SIZE: usize = 1024;
/// A smaller standard deviation, relative to the prior's, leaves under 1% of the variance unexplained.
const CERTAIN_SD: f64 = 0.1;
/// The 97.5% quantile of the standard normal distribution.
const Z_95: f64 = 1.96;

/// A model's posterior for an objective, in the user's units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The median.
    pub value: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// The upper end of the 95% interval.
    pub high: f64,
}

/// A Gaussian process of one objective, fitted to a study's trials.
pub struct Model {
    space: Space,
    input_transform: InputTransform,
    gp: Gp,
    sign: f64,
    /// The number of the trial behind each training point.
    pub(super) trial_numbers: Vec<usize>,
}

impl Study {
    /// Fits a model of the objective with this index to the complete trials at full fidelity.
    pub fn model(&self, objective: usize) -> Result<Model> {
        self.validate_objective_index(objective)?;
        let TrainingSet { data, trial_numbers, input_transform } =
            self.build_training_set(objective, MAX_POINTS, MAX_ROWS);
        require!(
            !trial_numbers.is_empty(),
            "a model needs a complete trial at full fidelity, and there is none"
        );
        let prior = build_prior(self.space());
        let hyperparameters = fit_hyperparameters(&data, &prior);
        let gp = Gp::new(data, &prior, &hyperparameters).ok_or_else(|| {
            Error::Invalid("GP fit failed: the covariance matrix is not positive definite".into())
        })?;
        let sign = self.settings().goals[objective].sign();
        Ok(Model { space: self.space().clone(), input_transform, gp, sign, trial_numbers })
    }

    pub(crate) fn validate_objective_index(&self, objective: usize) -> Result<()> {
        let count = self.settings().goals.len();
        require!(objective < count, "there is no objective {objective}: the study has {count}");
        Ok(())
    }
}

impl Model {
    /// The noise-free objective at each point, at full fidelity. Parameters are matched by name.
    pub fn predict(&self, points: &[Params]) -> Result<Vec<Prediction>> {
        let converted = points.iter().map(|point| self.space.named_point(point.named()));
        Ok(self.predict_in_space(&converted.collect::<Result<Vec<_>>>()?))
    }

    /// As [`Self::predict`], for points of the model's own space.
    pub(crate) fn predict_in_space(&self, points: &[Params]) -> Vec<Prediction> {
        let predict_batch = |points: &[Params]| {
            self.gp.predict(&Vec::from_iter(points.iter().map(|x| self.to_input(x))), false)
        };
        let moments = points.chunks(BATCH_SIZE).flat_map(predict_batch);
        moments.map(|moments| self.to_prediction(&moments)).collect()
    }

    /// The losses of up to `count` trials of random search, each drawn from the posterior with noise.
    pub(crate) fn sample_losses(&self, count: usize, best_loss: f64, rng: &mut Rng) -> Vec<f64> {
        let best = self.gp.warp().forward(best_loss);
        let draw = |_| self.space.sample_feasible(&uniform(self.space.dim(), rng), rng);
        let inputs = Vec::from_iter((0..count).map_while(draw).map(|x| self.to_input(&x)));
        let moments = inputs.chunks(BATCH_SIZE).flat_map(|batch| self.gp.predict(batch, false));
        let to_loss = |(Moments { mean, sd, .. }, z): (Moments, f64)| {
            let sd = sd.hypot(self.gp.noise_sd());
            let loss = mean + z * sd;
            // Where the model is certain, the search would have found any real gain, so a loss below
            // the best is beyond the model's resolution.
            let is_artifact = loss < best && sd < CERTAIN_SD * self.gp.prior_sd();
            self.gp.warp().inverse(if is_artifact { 2.0 * best - loss } else { loss })
        };
        moments.zip(normal(inputs.len(), rng)).map(to_loss).collect()
    }

    /// For each trial in the model, its number and its prediction from the other trials, noise
    /// included. A long study is represented by a sample of its trials.
    pub fn leave_one_out(&self) -> Vec<(usize, Prediction)> {
        let predictions =
            self.gp.leave_one_out().into_iter().map(|moments| self.to_prediction(&moments));
        self.trial_numbers.iter().copied().zip(predictions).collect()
    }

    /// Each parameter's fraction of the variance of the posterior mean: Sobol's total indices by
    /// Jansen's estimator, scaled to sum to 1. All are 0 if the posterior mean is constant. In a
    /// table of candidates, each value is replaced by that of another row.
    pub fn importances(&self) -> Vec<f64> {
        let (space, rng) = (&self.space, &mut derive_rng(0, Purpose::Importance, 0));
        // Decoding rounds to the grids and masks inactive parameters. A row needs neither.
        let predict_mean = |unit: &[f64]| {
            let input = if space.has_candidates() {
                self.input_transform.transform(unit)
            } else {
                self.to_input(&space.decode(unit))
            };
            self.gp.predict_mean(&input).0
        };
        let mut effects = vec![0.0; space.dim()];
        for _ in 0..(20_000 / space.free_dim().max(1)).clamp(1, 1000) {
            let (mut x, resampled) = (self.draw_point(rng), self.draw_point(rng));
            let base_mean = predict_mean(&x);
            for index in (0..space.dim()).filter(|&index| space.axes()[index] != Axis::Fixed) {
                let original = std::mem::replace(&mut x[index], resampled[index]);
                effects[index] += (predict_mean(&x) - base_mean).powi(2);
                x[index] = original;
            }
        }
        let total = effects.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        effects.iter().map(|effect| effect / total).collect()
    }

    /// A uniform point of the unit cube, or a uniform row of a table.
    fn draw_point(&self, rng: &mut Rng) -> Vec<f64> {
        let row_count = if self.space.has_candidates() { self.space.count_candidates() } else { 0 };
        match (row_count > 0)
            .then(|| self.space.get_candidate(rng.random_range(0..row_count)))
            .flatten()
        {
            Some(row) => self.space.encode(&row),
            None => uniform(self.space.dim(), rng),
        }
    }

    fn to_input(&self, params: &Params) -> Vec<f64> {
        self.input_transform.transform(&self.space.encode(params))
    }

    fn to_prediction(&self, moments: &Moments) -> Prediction {
        let [value, low, high] = [0.0, -Z_95, Z_95]
            .map(|z| self.sign * self.gp.warp().inverse(moments.mean + self.sign * z * moments.sd));
        Prediction { value, low, high }
    }
}

/// A weakly informative prior, independent of the search's so that retuning that leaves a user's
/// importances unchanged. All hyperparameters are logarithms.
fn build_prior(space: &Space) -> Prior {
    let normal = |center, sd, low, high| NormalPrior { center, sd, low, high };
    let additive =
        MainEffects { odds: normal(-1.0, 3.0, -8.0, 14.0), length: normal(-1.0, 1.0, -5.0, 4.0) };
    Prior {
        kernel: Kernel::Matern,
        mean: Mean::Fitted,
        warp_kind: WarpKind::Log,
        // Distances in the unit cube grow as the square root of the dimension.
        length: normal((0.25 * space.diagonal()).ln(), 1.0, -5.0, 6.0),
        ard_sd: 1.2,
        input_warp_sd: 0.0,
        main_effects: (2..=MAX_ADDITIVE_DIMENSIONS).contains(&space.dim()).then_some(additive),
        trend: None,
        noise: normal(-9.0, 4.0, -20.0, 3.0),
        derivative_noise: normal(-7.0, 4.0, -20.0, 10.0),
        warp_scale: normal(0.0, 2.0, -3.5, 7.0),
        scale_quantile: 0.5,
    }
}

/// Maximizes the posterior from the best of several starts: the prior's mode, and additive
/// functions with short lengthscales, which the mode would explain as noise.
fn fit_hyperparameters(data: &Data, prior: &Prior) -> Hyperparameters {
    let mode = prior.mode(data.dim());
    let additive = Hyperparameters {
        additive_logit: 5.0,
        warp_scale: 5.0,
        noise: -8.0,
        derivative_noise: -6.0,
        ..mode.clone()
    };
    let mut starts = vec![mode];
    if prior.main_effects.is_some() {
        starts.extend(
            [-1.0, -2.0, -3.0]
                .map(|additive_length| Hyperparameters { additive_length, ..additive.clone() }),
        );
    }
    fit(data, prior, &starts, FIT_EVALUATIONS)
}
