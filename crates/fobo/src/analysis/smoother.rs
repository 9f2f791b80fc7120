//! The posterior of the noise-free values at noisy trials, by fully Bayesian GP regression.
//!
//! A posterior needs no correction for selecting the best of many points, provided that it holds
//! all the uncertainty (Dawid, 1994). Point estimates of hyperparameters do not: they fit part of
//! the noise, most of all at the lowest values. So the mean and the noise variance are integrated
//! out analytically, and the other hyperparameters by Metropolis-within-Gibbs.
//!
//! | Symbol | Meaning |
//! |---|---|
//! | t | the values, with their upper tail compressed by a logarithmic warp |
//! | σ²D | the diagonal covariance of the noise on t |
//! | σ²K | the covariance of t: σ²(D + ηR), for the correlation R |
//!
//! R mixes a smooth and a non-differentiable Matérn kernel. The first alone would round off a kink
//! at the optimum, and the second alone would follow the noise.

use faer::{Mat, Side};
use fobo_gp::{dot, sum_over};
use rand::RngExt;
use rand_distr::{StandardNormal, StudentT};

use crate::random::Rng;
use crate::vector::quantile;

/// The sweeps that adapt the step sizes and are discarded, and those that are kept.
const WARMUP_SWEEPS: usize = 20;
const SAMPLE_SWEEPS: usize = 40;
/// The draws of a value for each sample of the hyperparameters.
const DRAWS_PER_SAMPLE: usize = 200;
/// The factors on a step size after an accepted and a rejected move. They balance at a third.
const STEP_FACTORS: (f64, f64) = (1.4, 0.85);
/// Told errors weigh as much as this many residuals, which trusts them to 10%.
const TOLD_ERROR_WEIGHT: f64 = 50.0;
const MIN_WARPED_VALUES: usize = 5;
/// The limit on η, which keeps K positive definite in double precision.
const MAX_SIGNAL_RATIO: f64 = 1e10;

/// The positions of the hyperparameters: ln η; ln of the lengthscale over half the cube's diagonal;
/// ln of the height at which the warp turns logarithmic; the logit of the degree to which the noise
/// is additive rather than multiplicative; the logit of the weight of Matérn 1/2 in R; and
/// one log offset of the lengthscale per dimension.
const SIGNAL_RATIO: usize = 0;
const LENGTHSCALE: usize = 1;
const WARP_SCALE: usize = 2;
const NOISE_ADDITIVITY: usize = 3;
const ROUGHNESS: usize = 4;
const OFFSETS: usize = 5;
/// The mean and the standard deviation of their normal priors, all weakly informative.
const PRIORS: [(f64, f64); 6] =
    [(3.0, 4.0), (0.0, 1.0), (1.0, 2.0), (0.0, 3.0), (-5.0, 3.0), (0.0, 0.7)];

#[derive(Clone, Copy)]
enum Move {
    Single(usize),
    Offsets,
    /// The data determine η/lengthscale³ much better than either (Zhang, 2004).
    Ridge,
}

/// Each move with its initial step size.
const MOVES: [(Move, f64); 7] = [
    (Move::Single(SIGNAL_RATIO), 1.0),
    (Move::Single(LENGTHSCALE), 0.4),
    (Move::Single(WARP_SCALE), 1.0),
    (Move::Single(NOISE_ADDITIVITY), 2.0),
    (Move::Single(ROUGHNESS), 2.0),
    (Move::Offsets, 0.4),
    (Move::Ridge, 0.7),
];

/// Noisy values at points of the unit cube.
pub struct Observations {
    pub points: Vec<Vec<f64>>,
    pub is_categorical: Vec<bool>,
    pub values: Vec<f64>,
    /// The standard error of each value, or 0 if none was told.
    pub errors: Vec<f64>,
}

/// The posterior, as one Student-t distribution of each warped value per hyperparameter sample.
pub struct Smoother {
    origin: f64,
    scale: f64,
    degrees_of_freedom: f64,
    samples: Vec<PosteriorSample>,
}

struct PosteriorSample {
    warp_scale: f64,
    /// The location and the scale at each point.
    marginals: Vec<(f64, f64)>,
}

impl Smoother {
    /// `None` without values, or if they have no finite likelihood.
    pub fn fit(observations: &Observations, rng: &mut Rng) -> Option<Self> {
        let Observations { values, errors, .. } = observations;
        let get_quantile = |fraction| quantile(values.iter().copied(), fraction);
        let (min, max) = (get_quantile(0.0)?, get_quantile(1.0)?);
        let max_error = errors.iter().copied().fold(0.0, f64::max);
        let spreads = [get_quantile(0.75)? - min, max - min, max_error];
        // The warp starts at the lower quartile, or beyond the noise if the data cannot determine it.
        let is_warped = values.len() >= MIN_WARPED_VALUES && min < max;
        let origin = if is_warped { get_quantile(0.25)? } else { max + 10.0 * max_error };
        let Some(scale) = spreads.into_iter().find(|&spread| spread > 0.0) else {
            let constant =
                PosteriorSample { warp_scale: 1.0, marginals: vec![(0.0, 0.0); values.len()] };
            return Some(Self {
                origin,
                scale: 0.0,
                degrees_of_freedom: 1.0,
                samples: vec![constant],
            });
        };
        let regression = Regression::new(observations, origin, scale.min(f64::MAX));
        Some(Self {
            origin,
            scale: scale.min(f64::MAX),
            degrees_of_freedom: regression.degrees_of_freedom,
            samples: regression.sample_posterior(rng)?,
        })
    }

    /// The posterior median at the point with this index, averaged over the hyperparameters.
    pub fn predict_value(&self, index: usize) -> f64 {
        let medians = self.samples.iter().map(|s| self.invert_warp(s, s.marginals[index].0));
        medians.map(|median| median / self.samples.len() as f64).sum()
    }

    /// Draws from the posterior of the noise-free value at the point with this index.
    pub fn draw_values(&self, index: usize, rng: &mut Rng) -> Option<Vec<f64>> {
        let student_t = StudentT::new(self.degrees_of_freedom).ok()?;
        let mut draws = Vec::new();
        for sample in &self.samples {
            let (location, scale) = sample.marginals[index];
            let warped = (0..DRAWS_PER_SAMPLE).map(|_| location + scale * rng.sample(student_t));
            draws.extend(warped.map(|t| self.invert_warp(sample, t)));
        }
        Some(draws)
    }

    fn invert_warp(&self, sample: &PosteriorSample, t: f64) -> f64 {
        let height = if t > 0.0 { sample.warp_scale * (t / sample.warp_scale).exp_m1() } else { t };
        (self.origin + self.scale * height).clamp(f64::MIN, f64::MAX)
    }
}

struct Regression<'a> {
    observations: &'a Observations,
    /// The standardized values. The warp is the identity below 0.
    heights: Vec<f64>,
    /// The noise variances relative to σ². A value without a told error gets their mean, 1.
    relative_variances: Vec<f64>,
    /// The sum of squares of the conjugate prior on σ², which is 0 without told errors.
    prior_sum_of_squares: f64,
    degrees_of_freedom: f64,
}

/// The regression conditioned on hyperparameters.
struct Conditional {
    /// Of the hyperparameters, up to a constant.
    log_posterior: f64,
    warp_scale: f64,
    targets: Vec<f64>,
    /// D.
    noise: Vec<f64>,
    /// L, where LLᵀ = K.
    factor: Mat<f64>,
    /// L⁻¹(t − mean) and L⁻¹1.
    whitened: [Vec<f64>; 2],
    /// The scale of the posterior of σ².
    noise_variance: f64,
}

impl<'a> Regression<'a> {
    fn new(observations: &'a Observations, origin: f64, scale: f64) -> Self {
        // The limit keeps squares finite.
        let standardize = |x: f64| (x / scale).clamp(-1e100, 1e100);
        let variances = observations.errors.iter().map(|&error| standardize(error).powi(2));
        let told = Vec::from_iter(variances.clone().filter(|&variance| variance > 0.0));
        let mean_variance = told.iter().sum::<f64>() / told.len().max(1) as f64;
        let prior_weight = if told.is_empty() { 0.0 } else { TOLD_ERROR_WEIGHT };
        Self {
            observations,
            heights: observations.values.iter().map(|y| standardize(y - origin)).collect(),
            relative_variances: variances
                .map(|variance| if variance > 0.0 { variance / mean_variance } else { 1.0 })
                .collect(),
            prior_sum_of_squares: prior_weight * mean_variance,
            degrees_of_freedom: prior_weight + (observations.values.len() - 1) as f64,
        }
    }

    fn sample_posterior(&self, rng: &mut Rng) -> Option<Vec<PosteriorSample>> {
        let count = OFFSETS + self.observations.is_categorical.len();
        let mut current = Vec::from_iter((0..count).map(|index| PRIORS[index.min(OFFSETS)].0));
        let mut distances = self.compute_distances(&current);
        let mut conditional = self.condition(&current, &distances)?;
        let (mut moves, mut samples) = (MOVES, Vec::new());
        for sweep in 0..WARMUP_SWEEPS + SAMPLE_SWEEPS {
            for (kind, step_size) in &mut moves {
                let mut draw_step = || *step_size * rng.sample::<f64, _>(StandardNormal);
                let (mut proposal, mut new_distances) = (current.clone(), None);
                match *kind {
                    Move::Single(index) => proposal[index] += draw_step(),
                    Move::Offsets => {
                        proposal[OFFSETS..].iter_mut().for_each(|offset| *offset += draw_step());
                        new_distances = Some(self.compute_distances(&proposal));
                    }
                    Move::Ridge => {
                        let step = draw_step();
                        proposal[LENGTHSCALE] += step;
                        proposal[SIGNAL_RATIO] += 3.0 * step;
                    }
                }
                let threshold = conditional.log_posterior + rng.random::<f64>().ln();
                let accepted = self
                    .condition(&proposal, new_distances.as_ref().unwrap_or(&distances))
                    .filter(|candidate| candidate.log_posterior > threshold);
                if sweep < WARMUP_SWEEPS {
                    *step_size *= if accepted.is_some() { STEP_FACTORS.0 } else { STEP_FACTORS.1 };
                }
                if let Some(accepted) = accepted {
                    (current, conditional) = (proposal, accepted);
                    distances = new_distances.unwrap_or(distances);
                }
            }
            if sweep >= WARMUP_SWEEPS {
                samples.push(conditional.compute_marginals());
            }
        }
        Some(samples)
    }

    /// The lower triangle of the distances in units of half the cube's diagonal, with each dimension
    /// scaled by its offset. Different labels of a choice are 1 apart.
    fn compute_distances(&self, hyperparameters: &[f64]) -> Mat<f64> {
        let Observations { points, is_categorical, .. } = self.observations;
        let dim = is_categorical.len();
        let factors = hyperparameters[OFFSETS..].iter().map(|offset| (-offset).exp());
        let factors = Vec::from_iter(factors.map(|factor| 2.0 * factor / (dim as f64).sqrt()));
        let (choices, numeric): (Vec<usize>, Vec<usize>) =
            (0..dim).partition(|&k| is_categorical[k]);
        let scale_point = |x: &Vec<f64>| Vec::from_iter(numeric.iter().map(|&k| x[k] * factors[k]));
        let scaled = Vec::from_iter(points.iter().map(scale_point));
        Mat::from_fn(points.len(), points.len(), |i, j| {
            if i <= j {
                return 0.0;
            }
            let mismatches = choices.iter().filter(|&&k| points[i][k] != points[j][k]);
            let categorical: f64 = mismatches.map(|&k| factors[k] * factors[k]).sum();
            (categorical + sum_over(&scaled[i], &scaled[j], |a, b| (a - b) * (a - b))).sqrt()
        })
    }

    fn condition(&self, hyperparameters: &[f64], distances: &Mat<f64>) -> Option<Conditional> {
        let warp_scale = hyperparameters[WARP_SCALE].exp();
        let to_fraction = |index: usize| 1.0 / (1.0 + (-hyperparameters[index]).exp());
        // Told errors are in the user's units, so they are additive.
        let additivity =
            if self.prior_sum_of_squares > 0.0 { 1.0 } else { to_fraction(NOISE_ADDITIVITY) };
        let (mut targets, mut noise, mut log_jacobian) = (Vec::new(), Vec::new(), 0.0);
        for (&height, variance) in self.heights.iter().zip(&self.relative_variances) {
            let log_slope = -(height.max(0.0) / warp_scale).ln_1p();
            targets.push(height.min(0.0) - warp_scale * log_slope);
            noise.push(variance * (2.0 * additivity * log_slope).exp());
            log_jacobian += log_slope;
        }

        let signal_ratio = hyperparameters[SIGNAL_RATIO].exp().min(MAX_SIGNAL_RATIO);
        let rate = 3f64.sqrt() * (-hyperparameters[LENGTHSCALE]).exp();
        let (count, smooth_weight) = (targets.len(), 1.0 - to_fraction(ROUGHNESS));
        let mut covariance = Mat::zeros(count, count);
        for (j, noise) in noise.iter().enumerate() {
            let column = &mut covariance.col_as_slice_mut(j)[j..];
            for (entry, distance) in column.iter_mut().zip(&distances.col_as_slice(j)[j..]) {
                let r = rate * distance;
                *entry = signal_ratio * (1.0 + smooth_weight * r) * (-r).exp();
            }
            // The jitter covers replicates whose noise the warp has compressed to nothing.
            column[0] += noise + 1e-12 * signal_ratio;
        }
        let factor = covariance.llt(Side::Lower).ok()?.L().to_owned();
        let mut columns = Mat::from_fn(count, 2, |i, j| if j == 0 { targets[i] } else { 1.0 });
        factor.solve_lower_triangular_in_place(&mut columns);
        let [mut residuals, ones] = [0, 1].map(|j| columns.col_as_slice(j).to_vec());
        let mean = dot(&residuals, &ones) / dot(&ones, &ones);
        fobo_gp::axpy(&mut residuals, -mean, &ones);

        let sum_of_squares = self.prior_sum_of_squares + dot(&residuals, &residuals);
        let log_determinant: f64 = (0..count).map(|i| 2.0 * factor[(i, i)].ln()).sum();
        let z_scores = hyperparameters.iter().enumerate().map(|(index, x)| {
            let (mean, sd) = PRIORS[index.min(OFFSETS)];
            (x - mean) / sd
        });
        let deviance = self.degrees_of_freedom * sum_of_squares.ln()
            + log_determinant
            + dot(&ones, &ones).ln()
            + z_scores.map(|z| z * z).sum::<f64>();
        deviance.is_finite().then(|| Conditional {
            log_posterior: log_jacobian - 0.5 * deviance,
            warp_scale,
            targets,
            noise,
            factor,
            whitened: [residuals, ones],
            noise_variance: sum_of_squares / self.degrees_of_freedom,
        })
    }
}

impl Conditional {
    /// At a training point, the mean is t − D·K⁻¹(t − mean) and the variance is σ²(D − D·P·D), where
    /// P is K⁻¹ with the direction of the unknown mean projected out.
    fn compute_marginals(&self) -> PosteriorSample {
        let mut inverse = Mat::identity(self.targets.len(), self.targets.len());
        self.factor.solve_lower_triangular_in_place(&mut inverse);
        let [residuals, ones] = &self.whitened;
        let compute_marginal = |(i, (target, noise)): (usize, (&f64, &f64))| {
            let column = inverse.col_as_slice(i);
            let precision = dot(column, column) - dot(column, ones).powi(2) / dot(ones, ones);
            let variance = self.noise_variance * noise * (1.0 - noise * precision).max(0.0);
            (target - noise * dot(column, residuals), variance.sqrt())
        };
        let marginals = self.targets.iter().zip(&self.noise).enumerate().map(compute_marginal);
        PosteriorSample { warp_scale: self.warp_scale, marginals: marginals.collect() }
    }
}
