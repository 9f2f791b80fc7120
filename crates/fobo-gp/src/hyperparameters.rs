//! A model's hyperparameters, and their priors.

use serde::{Deserialize, Serialize};

use crate::{Kernel, WarpKind};

/// How many hyperparameters belong to no single axis.
const SHARED: usize = 9;

/// What is fitted, all in logarithms. The amplitude and the mean have closed forms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hyperparameters {
    /// The lengthscale that the axes have in common.
    pub length: f64,
    /// How far each axis's own lengthscale lies from that.
    pub offsets: Vec<f64>,
    /// How much faster the function changes at 0 than at 1, on each axis or on none.
    pub input_warps: Vec<f64>,
    /// The odds of the main effects' fraction in the variance.
    pub additive_logit: f64,
    /// What [`Self::length`] is to the main effects.
    pub additive_length: f64,
    /// The variances of a trend's linear terms, squares and products, relative to the kernel's.
    pub trend: [f64; 3],
    /// The variance of the noise on a value, relative to the value's prior variance.
    pub noise: f64,
    /// The same for a derivative.
    pub derivative_noise: f64,
    /// The scale of the warp, relative to the spread of the values.
    pub warp_scale: f64,
}

/// A normal prior of a logarithm, within hard limits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct NormalPrior {
    pub center: f64,
    pub sd: f64,
    pub low: f64,
    pub high: f64,
}

/// Holds a hyperparameter of a part that the model lacks.
const UNUSED: NormalPrior = NormalPrior { center: 0.0, sd: 1.0, low: 0.0, high: 0.0 };

/// What a model predicts far from its data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mean {
    /// The most likely constant.
    Fitted,
    /// This quantile of the values. A high one keeps a search out of the corners.
    Quantile(f64),
    /// The most likely round quadratic whose lowest point has this coordinate on every numeric axis.
    Quadratic(f64),
}

/// Priors of the part of a function in which each axis acts alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MainEffects {
    /// The prior of [`Hyperparameters::additive_logit`].
    pub odds: NormalPrior,
    /// The prior of [`Hyperparameters::additive_length`].
    pub length: NormalPrior,
}

/// All that defines a model besides its data and its hyperparameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    /// The kernel.
    pub kernel: Kernel,
    /// The mean.
    pub mean: Mean,
    /// The family of the output warp.
    pub warp_kind: WarpKind,
    /// The prior of [`Hyperparameters::length`].
    pub length: NormalPrior,
    /// The standard deviation of each of [`Hyperparameters::offsets`].
    pub ard_sd: f64,
    /// The standard deviation of each of [`Hyperparameters::input_warps`], or 0 for a model without them.
    pub input_warp_sd: f64,
    /// Whether it has main effects, and their priors.
    pub main_effects: Option<MainEffects>,
    /// Whether it has a trend over the unit cube, and the prior of each of [`Hyperparameters::trend`].
    pub trend: Option<NormalPrior>,
    /// The prior of [`Hyperparameters::noise`].
    pub noise: NormalPrior,
    /// The prior of [`Hyperparameters::derivative_noise`].
    pub derivative_noise: NormalPrior,
    /// The prior of [`Hyperparameters::warp_scale`].
    pub warp_scale: NormalPrior,
    /// The quantile of the values, as distances from the warp's origin, that counts as their spread.
    pub scale_quantile: f64,
}

impl Prior {
    /// The most likely hyperparameters before any data.
    pub fn mode(&self, dim: usize) -> Hyperparameters {
        self.pick(dim, |hyperprior| hyperprior.center.clamp(hyperprior.low, hyperprior.high))
    }

    pub(crate) fn pick(&self, dim: usize, of: impl Fn(&NormalPrior) -> f64) -> Hyperparameters {
        Hyperparameters {
            length: of(&self.length),
            offsets: vec![of(&make_zero_mean_prior(self.ard_sd)); dim],
            input_warps: vec![
                of(&make_zero_mean_prior(self.input_warp_sd));
                if self.input_warp_sd > 0.0 { dim } else { 0 }
            ],
            additive_logit: of(&self.main().odds),
            additive_length: of(&self.main().length),
            noise: of(&self.noise),
            derivative_noise: of(&self.derivative_noise),
            warp_scale: of(&self.warp_scale),
            trend: [of(&self.trend.unwrap_or(UNUSED)); 3],
        }
    }

    fn main(&self) -> MainEffects {
        self.main_effects.unwrap_or(MainEffects { odds: UNUSED, length: UNUSED })
    }

    /// The hyperpriors, in the order of [`Hyperparameters::to_vec`].
    pub(crate) fn hyperpriors(&self, dim: usize) -> impl Iterator<Item = NormalPrior> {
        let MainEffects { odds, length } = self.main();
        let trend = [self.trend.unwrap_or(UNUSED); 3];
        let shared =
            [self.noise, self.derivative_noise, self.warp_scale, self.length, odds, length];
        let for_each_axis = |sd: f64| std::iter::repeat_n(make_zero_mean_prior(sd), dim);
        let axes = for_each_axis(self.ard_sd).chain(for_each_axis(self.input_warp_sd));
        shared.into_iter().chain(trend).chain(axes)
    }
}

fn make_zero_mean_prior(sd: f64) -> NormalPrior {
    NormalPrior { center: 0.0, sd, low: -8.0 * sd, high: 8.0 * sd }
}

impl Hyperparameters {
    /// Whether it has the entries that a model with this prior and `dim` axes needs.
    pub fn is_compatible(&self, prior: &Prior, dim: usize) -> bool {
        self.offsets.len() == dim && self.input_warps.is_empty() == (prior.input_warp_sd == 0.0)
    }

    pub(crate) fn to_vec(&self) -> Vec<f64> {
        let Self {
            noise,
            derivative_noise,
            warp_scale,
            length,
            additive_logit,
            additive_length,
            ..
        } = *self;
        let shared = [noise, derivative_noise, warp_scale, length, additive_logit, additive_length];
        [&shared, &self.trend[..], &self.offsets, &self.input_warps].concat()
    }

    pub(crate) fn from_slice(x: &[f64], dim: usize) -> Self {
        let [
            noise,
            derivative_noise,
            warp_scale,
            length,
            additive_logit,
            additive_length,
            trend @ ..,
        ]: [f64; SHARED] = std::array::from_fn(|i| x[i]);
        let (offsets, input_warps) = (x[SHARED..][..dim].to_vec(), x[SHARED + dim..].to_vec());
        Self {
            noise,
            derivative_noise,
            warp_scale,
            length,
            additive_logit,
            additive_length,
            trend,
            offsets,
            input_warps,
        }
    }
}
