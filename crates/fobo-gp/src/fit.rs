//! Hyperparameters by maximum a posteriori, with the amplitude and the mean profiled out.

use crate::gp::{known_variance, quantile_row};
use crate::simd::{axpy, dot, vectorized};
use crate::{Data, Gp, Hyperparameters, Prior, SolverOptions, minimize_lbfgs};

/// How far, in logarithms, the fitted noise may stray from the errors that the user told.
const KNOWN_NOISE_SD: f64 = 0.1;
/// A step that gains less than this in log probability ends the fit.
const TOLERANCE: f64 = 0.1;

/// Improves on the likeliest of `starts`, with at most this many more factorizations.
pub fn fit(
    data: &Data,
    prior: &Prior,
    starts: &[Hyperparameters],
    evaluations: usize,
) -> Hyperparameters {
    // These say nothing of a lengthscale, and their likelihood has no maximum.
    if data.points.len() < 2 || data.is_flat() {
        return prior.mode(data.dim());
    }
    let cost = |hyper| {
        Gp::new(data.clone(), prior, hyper).map_or(f64::INFINITY, |gp| gp.negative_log_posterior())
    };
    let costs =
        starts.iter().map(|hyper| (if starts.len() > 1 { cost(hyper) } else { 0.0 }, hyper));
    let start = costs
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(|| prior.mode(data.dim()), |(_, start)| start.clone());
    // The minimization runs in units of roughly one posterior standard deviation, which spares it the
    // evaluations that it would spend on learning them.
    let (rows, dim) = (data.rows() as f64, data.dim() as f64);
    let offset = (prior.ard_sd.powi(-2) + 0.5 * rows / dim).powf(-0.5);
    let offsets = vec![offset; data.dim()];
    let input_warps =
        vec![(prior.input_warp_sd.powi(-2) + 0.1 * rows / dim).powf(-0.5); start.input_warps.len()];
    let length = (1.0 + 0.5 * rows).powf(-0.5);
    let units = Hyperparameters {
        length,
        offsets,
        input_warps,
        additive_length: length,
        additive_logit: 0.7,
        trend: [1.0; 3],
        noise: 1.5,
        derivative_noise: 1.0,
        warp_scale: 0.5,
    }
    .to_vec();
    let to_units = |hyper: &Hyperparameters| {
        hyper.to_vec().iter().zip(&units).map(|(x, unit)| x / unit).collect()
    };
    let times_units =
        |x: &[f64]| -> Vec<f64> { x.iter().zip(&units).map(|(x, unit)| x * unit).collect() };

    let low: Vec<f64> = to_units(&prior.pick(data.dim(), |hyperprior| hyperprior.low));
    let high: Vec<f64> = to_units(&prior.pick(data.dim(), |hyperprior| hyperprior.high));
    let options = SolverOptions { evaluations, first_step: 2.5, tolerance: TOLERANCE };
    let (best, _) = minimize_lbfgs(to_units(&start), &low, &high, options, |x| {
        let actual = loss(data, prior, &Hyperparameters::from_slice(&times_units(x), data.dim()));
        actual.map_or((f64::INFINITY, Vec::new()), |(loss, slopes)| {
            (loss, times_units(&slopes.to_vec()))
        })
    });
    Hyperparameters::from_slice(&times_units(&best), data.dim())
}

impl Gp {
    /// What [`fit`] minimizes. It compares models of the same values and as many derivatives.
    pub fn negative_log_posterior(&self) -> f64 {
        value(self).0
    }
}

/// The loss, and how far the fitted noise is from the told errors, in standard deviations.
fn value(gp: &Gp) -> (f64, f64) {
    let mismatch = known_variance(&gp.targets)
        .map_or(0.0, |known| (gp.hyper().noise + (gp.amplitude / known).ln()) / KNOWN_NOISE_SD);
    let hyperpriors = gp.prior.hyperpriors(gp.hyper().offsets.len());
    let z_scores = hyperpriors
        .zip(gp.hyper().to_vec())
        .map(|(hyperprior, x)| (x - hyperprior.center) / hyperprior.sd);
    let prior_cost: f64 = z_scores.chain([mismatch]).map(|z| z * z).sum();
    let deviance = gp.alpha.len() as f64 * gp.amplitude.ln() + gp.factor.log_determinant();
    (0.5 * (deviance + prior_cost) - gp.targets.log_jacobian, mismatch)
}

/// Minus the log posterior of `hyper` up to a constant, and its gradient.
pub fn loss(data: &Data, prior: &Prior, hyper: &Hyperparameters) -> Option<(f64, Hyperparameters)> {
    let gp = Gp::new(data.clone(), prior, hyper)?;
    let (n, rows) = (data.points.len(), data.rows());
    let (alpha, targets) = (&gp.alpha, &gp.targets);
    let (loss, mismatch) = value(&gp);

    // The loss moves by Σ w∘dK / 2 + pull · α·dt, where w = K⁻¹ − pull · ααᵀ.
    let pull = (1.0 + 2.0 * mismatch / KNOWN_NOISE_SD / rows as f64) / gp.amplitude;
    let mut w = gp.factor.inverse();
    vectorized!(for j in 0..rows {
        axpy(&mut w.col_as_slice_mut(j)[j..], -pull * alpha[j], &alpha[j..]);
    });
    for j in 1..rows {
        let (left, right) = w.as_mut().split_at_col_mut(j);
        right.col_mut(0).subrows_mut(0, j).copy_from(left.as_ref().row(j).transpose());
    }
    let trend = gp.trend.differentiate(&w);
    let mut by_noise = [2.0 * mismatch / KNOWN_NOISE_SD, 0.0];
    for (i, (noise, variance)) in gp.diagonal.iter().enumerate() {
        by_noise[usize::from(i >= n)] += w[(i, i)] * noise * variance;
        w[(i, i)] *= 1.0 + noise;
    }
    let mean_by_scale =
        quantile_row(prior.mean, &data.values).map_or(0.0, |i| targets.rows_by_scale[i]);
    let fit_by_scale =
        dot(alpha, &targets.rows_by_scale) - mean_by_scale * alpha[..n].iter().sum::<f64>();
    let total = rows as f64 * (1.0 - pull * gp.amplitude) - trend.iter().sum::<f64>();
    let of_kernels = gp.inputs.differentiate(data, w, total);
    let [noise, derivative_noise] = by_noise;
    let warp_scale = 2.0 * (pull * fit_by_scale - targets.log_jacobian_by_scale);
    let doubled = Hyperparameters { noise, derivative_noise, warp_scale, trend, ..of_kernels };
    let mut gradient: Vec<f64> = doubled.to_vec().iter().map(|slope| 0.5 * slope).collect();

    for ((hyperprior, x), slope) in
        prior.hyperpriors(data.dim()).zip(hyper.to_vec()).zip(&mut gradient)
    {
        *slope += (x - hyperprior.center) / hyperprior.sd.powi(2);
    }
    Some((loss, Hyperparameters::from_slice(&gradient, data.dim())))
}
