//! The prior of the global model. It moves gradually with the traits of the data.

use fobo_gp::{Kernel, MainEffects, Mean, Prior, WarpKind};

use super::dataset::Dataset;
use super::surrogate::{EXACT_LOG_NOISE, MILD_LOG_WARP_SCALE, NOISY_LOG_NOISE, make_normal_prior};
use crate::tuning::Tunable;

/// The most parameters for which the kernel has an additive part, whose cost grows with them.
const MAX_ADDITIVE_DIM: usize = 24;
const MIN_FIT_POINTS: usize = 64;
const FIT_POINTS_PER_DIM: usize = 8;

/// The median lengthscale, relative to the diagonal, as in Hvarfner, Hellsten and Nardi (2024). It
/// doubles among coarse or very many parameters, most of which act slowly.
const LENGTHSCALE: Tunable = Tunable::new("prior.lengthscale", 0.25);
/// The standard deviation of each parameter's log lengthscale. It doubles where few parameters
/// matter, as among coarse or very many ones.
const ARD_SD: Tunable = Tunable::new("prior.ard_sd", 0.55);
/// The log noise variance of a smooth function, and the standard deviation of every noise prior.
const LOG_NOISE: Tunable = Tunable::new("prior.log_noise", -9.0);
const LOG_NOISE_SD: Tunable = Tunable::new("prior.log_noise_sd", 4.0);
/// The log odds of the additive part. On values of a smooth function they start lower, since at
/// even odds that part would explain away a function that has no structure.
const ADDITIVE_LOGIT: Tunable = Tunable::new("prior.additive_logit", -1.0);
const LOW_ADDITIVE_LOGIT: Tunable = Tunable::new("prior.low_additive_logit", -4.0);
/// In a coarse space, the standard deviation of each input warp: a parameter often runs from a
/// plateau to a cliff.
const INPUT_WARP_SD: Tunable = Tunable::new("prior.input_warp_sd", 2.2);

/// A front is traced along its entire length, which takes a model that is exact and reaches far. It
/// gets twice the lengthscale, less noise, little warping, and a polynomial trend of this log variance.
const FRONT_LOG_TREND: Tunable = Tunable::new("prior.front_log_trend", -2.0);
/// That warp is relative to this quantile, as many points may share an objective's lowest value.
const FRONT_SCALE_QUANTILE: Tunable = Tunable::new("prior.front_scale_quantile", 0.8);

/// `coarseness` is from 0 to 1, as [`Dataset::compute_coarseness`] gives it.
pub fn make_global_prior(dataset: &Dataset, coarseness: f64, kernel: Option<Kernel>) -> Prior {
    let space = dataset.space;
    let breadth =
        f64::from(dataset.objective_count > 1 && !dataset.is_noisy()) * (1.0 - coarseness);
    let blend = |smooth: f64, coarse: f64, front: f64| {
        smooth + coarseness * (coarse - smooth) + breadth * (front - smooth)
    };
    // From 0 while the kernel can have an additive part, to 1 at twice that many parameters.
    let sparsity = (space.free_dim() as f64 / MAX_ADDITIVE_DIM as f64 - 1.0).clamp(0.0, 1.0);
    let has_derivatives =
        dataset.get_best().is_some_and(|best| dataset[best].count_derivatives() > 0);
    let logit = if has_derivatives { ADDITIVE_LOGIT } else { LOW_ADDITIVE_LOGIT }.get();
    let additive = MainEffects {
        odds: make_normal_prior(blend(logit, ADDITIVE_LOGIT.get(), LOW_ADDITIVE_LOGIT.get()), 3.0),
        length: make_normal_prior(-1.0, 1.0),
    };
    let diagonal = (dataset.count_active_params().max(1) as f64).sqrt();
    let lengthscale = LENGTHSCALE.get() * (1.0 + breadth.max(sparsity).max(coarseness)) * diagonal;
    let log_noise = blend(LOG_NOISE.get(), NOISY_LOG_NOISE.get(), EXACT_LOG_NOISE.get());
    // From the median to the worst value. Most of a coarse space is poor, and a pessimistic mean
    // keeps the search out of its corners.
    let quantile = 0.5 + 0.5 * coarseness.max(sparsity);
    let is_smooth = coarseness < 0.5;
    // Derivatives make a model confident early, and a bowl then keeps it out of the corners.
    let is_bowl = is_smooth && (has_derivatives || breadth > 0.0);
    Prior {
        kernel: kernel.unwrap_or(if is_smooth {
            Kernel::RationalQuadratic
        } else {
            Kernel::Matern
        }),
        mean: if is_bowl { Mean::Quadratic(0.5) } else { Mean::Quantile(quantile) },
        warp_kind: WarpKind::Log,
        length: make_normal_prior(lengthscale.ln(), 1.0),
        ard_sd: ARD_SD.get() * (1.0 + (coarseness + breadth).max(sparsity)),
        input_warp_sd: INPUT_WARP_SD.get() * coarseness,
        main_effects: (2..=MAX_ADDITIVE_DIM).contains(&space.dim()).then_some(additive),
        trend: (breadth > 0.0)
            .then(|| make_normal_prior(FRONT_LOG_TREND.get(), LOG_NOISE_SD.get())),
        noise: make_normal_prior(log_noise, LOG_NOISE_SD.get() / (1.0 + coarseness)),
        derivative_noise: make_normal_prior(NOISY_LOG_NOISE.get(), LOG_NOISE_SD.get()),
        warp_scale: make_normal_prior(blend(0.0, 0.0, MILD_LOG_WARP_SCALE.get()), 2.0),
        scale_quantile: blend(0.5, 0.5, FRONT_SCALE_QUANTILE.get()),
    }
}

/// The rows to which its hyperparameters are fitted. A fit costs their cube, and more than this many
/// points change the hyperparameters too little to give better trials.
pub fn compute_max_fit_rows(dataset: &Dataset) -> usize {
    let point_count = MIN_FIT_POINTS.max(FIT_POINTS_PER_DIM * dataset.space.dim());
    point_count * dataset.count_rows_per_trial() as usize
}
