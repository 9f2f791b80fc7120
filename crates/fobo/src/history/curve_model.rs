//! Predicts the final report of a partial learning curve, from the study's own curves.
//!
//! Each rung has a ridge regression of the gain that is still to come, on the value there, its fall
//! over the last doubling of the steps, and the parameters. The rungs are fitted from the last to the
//! first, and a trial that stopped at a later rung counts with its predicted result. Pruning depends
//! only on what was observed, so fitting to the survivors is unbiased (Little and Rubin, 2002).

use fobo_gp::{Warp, find_non_dominated};

use super::calibration::Calibration;
use super::curves::Curve;
use super::observation::Observation;
use crate::ridge::{Ridge, encode_one_hot};
use crate::space::Space;
use crate::tuning::Tunable;
use crate::vector::quantile;

/// The latest partial curves, and as many complete ones, are all that a fit uses.
const MAX_CURVES: usize = 150;
/// With more parameters, their effects on the gain are too many to learn.
const MAX_PARAMETER_FEATURES: usize = 32;
/// The prior standard deviation of a gain, relative to the typical gain, and of the weight of a value.
const PRIOR_SD: Tunable = Tunable::new("curves.prior_sd", 0.35);
/// The prior of the gains' variance counts as this many curves.
const PRIOR_COUNT: f64 = 2.0;

/// A logarithmic warp, which keeps detail near the best value.
#[derive(Clone, Copy, Debug)]
struct CappedWarp {
    inner: Warp,
    /// The highest warped value. A diverged trial would otherwise decide every fit.
    cap: f64,
}

impl CappedWarp {
    fn forward(self, y: f64) -> f64 {
        self.inner.forward(y).max(-self.cap)
    }
}

/// The distribution of one output at the end of a curve. Its moments are in warped units.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    mean: f64,
    variance: f64,
    warp: CappedWarp,
}

impl Forecast {
    /// By Student's t with 4 degrees of freedom. Under a normal tail, a model of a few curves can
    /// prune every later trial, and never learn of its error.
    pub fn compute_probability_below(self, value: f64) -> f64 {
        let gap = self.warp.forward(value) - self.mean;
        let u = gap / gap.hypot((2.0 * self.variance).sqrt()).max(f64::MIN_POSITIVE);
        0.5 + 0.25 * u * (3.0 - u * u)
    }
}

#[derive(Debug)]
struct RungModel {
    ridge: Ridge,
    /// The factor of the curve's features.
    feature_scale: f64,
    noise_variance: f64,
    /// The mean variance of the predictions that stood in for final values.
    imputation_variance: f64,
}

#[derive(Debug)]
struct OutputModel {
    output: usize,
    warp: CappedWarp,
    /// `None` where no curve has passed the rung.
    rungs: Vec<Option<RungModel>>,
}

fn encode_point(space: &Space, x: &[f64]) -> Vec<f64> {
    // Uniform coordinates have a variance of 1/12, so all parameters together vary the gain by 1.15
    // times as much as its noise does.
    let scale = (16.0 / space.free_dim().max(1) as f64).sqrt();
    if x.len() > MAX_PARAMETER_FEATURES { Vec::new() } else { encode_one_hot(space, x, scale) }
}

impl OutputModel {
    fn fit(space: &Space, trials: &[&Observation], output: usize) -> Option<Self> {
        let complete = trials.iter().filter(|trial| !trial.is_partial);
        let get_final = |trial: &&Observation| trial.curve.latest[output];
        let origin = trials.iter().map(get_final).filter(|y| y.is_finite()).reduce(f64::min)?;
        let firsts = || trials.iter().map(|trial| trial.curve.rungs[0][output]);
        let find_gap = |values: &mut dyn Iterator<Item = f64>, fraction: f64| {
            quantile(values.map(|y| y - origin).filter(|&gap| gap > 0.0), fraction)
        };
        let scale = find_gap(&mut complete.map(get_final).chain(quantile(firsts(), 0.0)), 0.25);
        let scale = scale.or_else(|| find_gap(&mut firsts(), 0.0)).unwrap_or(1.0);
        let cap = (find_gap(&mut firsts(), 0.9).unwrap_or(scale) / scale).ln_1p() + 1.0;
        let warp = CappedWarp { inner: Warp::logarithmic(origin, scale), cap };

        let points = Vec::from_iter(trials.iter().map(|trial| encode_point(space, &trial.x)));
        let know_final = |trial: &&Observation| {
            let mean = warp.forward(get_final(trial)).min(cap);
            (!trial.is_partial).then_some(Forecast { mean, variance: 0.0, warp })
        };
        let mut finals = Vec::from_iter(trials.iter().map(know_final));
        let rung_count = trials.iter().map(|trial| trial.curve.rungs.len()).max()?;
        let mut model = Self { output, warp, rungs: (0..rung_count).map(|_| None).collect() };
        for rung in (0..rung_count).rev() {
            let reached = || (0..trials.len()).filter(|&i| trials[i].curve.rungs.len() > rung);
            let list_sample = |i: usize| Some((&trials[i].curve, &points[i][..], finals[i]?));
            let samples = Vec::from_iter(reached().filter_map(list_sample));
            model.rungs[rung] =
                model.fit_rung(&samples, rung, 1.0 - rung as f64 / rung_count as f64);
            for i in reached().filter(|&i| trials[i].curve.rungs.len() == rung + 1) {
                finals[i] = finals[i].or_else(|| model.predict(&trials[i].curve, &points[i]));
            }
        }
        Some(model)
    }

    /// `remaining` is the fraction of the rungs that lies ahead.
    fn fit_rung(
        &self,
        samples: &[(&Curve, &[f64], Forecast)],
        rung: usize,
        remaining: f64,
    ) -> Option<RungModel> {
        let average =
            |terms: &mut dyn Iterator<Item = f64>| terms.sum::<f64>() / samples.len() as f64;
        let values = Vec::from_iter(samples.iter().map(|(curve, ..)| self.get_warped(curve, rung)));
        let gains = Vec::from_iter(values.iter().zip(samples).map(|(z, (.., end))| z - end.mean));
        let mean_value = average(&mut values.iter().copied());
        let spread = average(&mut values.iter().map(|z| (z - mean_value).powi(2)));
        let typical =
            average(&mut gains.iter().map(|gain| gain * gain)) + remaining.powi(2) * spread;
        let prior_variance = PRIOR_SD.get().powi(2) * typical.max(1e-6);
        let feature_scale = PRIOR_SD.get() * remaining.sqrt() / prior_variance.sqrt();
        let rows = samples
            .iter()
            .map(|(curve, point, _)| self.make_row(curve, rung, point, feature_scale));
        let ridge = Ridge::fit(&Vec::from_iter(rows), &gains)?;

        let noise_variance = (ridge.residual_sum + PRIOR_COUNT * prior_variance)
            / (samples.len() as f64 - 1.0 + PRIOR_COUNT);
        let imputation_variance = average(&mut samples.iter().map(|(.., end)| end.variance));
        Some(RungModel { ridge, feature_scale, noise_variance, imputation_variance })
    }

    fn get_warped(&self, curve: &Curve, rung: usize) -> f64 {
        self.warp.forward(curve.rungs[rung][self.output]).min(self.warp.cap)
    }

    fn make_row(&self, curve: &Curve, rung: usize, point: &[f64], scale: f64) -> Vec<f64> {
        let value = self.get_warped(curve, rung);
        let fall = self.get_warped(curve, rung.saturating_sub(2)) - value;
        [&[scale * value, 2.0 * scale * fall], point].concat()
    }

    fn predict(&self, curve: &Curve, point: &[f64]) -> Option<Forecast> {
        let rung = curve.rungs.len().checked_sub(1)?;
        let model = self.rungs.get(rung)?.as_ref()?;
        let row = self.make_row(curve, rung, point, model.feature_scale);
        Some(Forecast {
            mean: self.get_warped(curve, rung) - model.ridge.predict(&row),
            variance: model.noise_variance * (1.0 + model.ridge.compute_leverage(&row))
                + model.imputation_variance,
            warp: self.warp,
        })
    }
}

/// One model for each output that every curve reports.
#[derive(Debug, Default)]
pub struct CurveModel {
    outputs: Vec<OutputModel>,
    /// The steps of the longest complete curve.
    pub full_step_count: u64,
    /// The number and the best reported losses of each feasible trial that no other dominates.
    pub front: Vec<(usize, Vec<f64>)>,
    /// One for each objective.
    calibrations: Vec<Calibration>,
}

impl CurveModel {
    pub(super) fn fit(space: &Space, observations: &[Observation], objective_count: usize) -> Self {
        let list_latest = |is_partial: bool| {
            let has_curve = |o: &&Observation| !o.outputs.is_empty() && !o.curve.rungs.is_empty();
            let latest = observations.iter().rev().filter(has_curve);
            latest.filter(move |o| o.is_partial == is_partial).take(MAX_CURVES)
        };
        let trials = Vec::from_iter(list_latest(false).chain(list_latest(true)));
        let widths = trials.iter().flat_map(|o| {
            o.curve.rungs.iter().map(Vec::len).chain([o.curve.latest.len(), o.outputs.len()])
        });
        let reported = observations.iter().filter(|o| o.is_feasible);
        let reported = reported
            .filter_map(|o| Some((o.number, o.curve.latest.get(..objective_count)?.to_vec())));
        let (numbers, losses): (Vec<_>, Vec<_>) = reported.unzip();
        let calibrate = |objective: usize| {
            Calibration::new(
                list_latest(false).map(|o| (o.curve.latest[objective], o.outputs[objective].value)),
            )
        };
        let fit = |output: usize| OutputModel::fit(space, &trials, output);
        Self {
            outputs: (0..widths.min().unwrap_or(0)).map_while(fit).collect(),
            front: find_non_dominated(&losses)
                .into_iter()
                .map(|i| (numbers[i], losses[i].clone()))
                .collect(),
            calibrations: (0..objective_count).map_while(calibrate).collect(),
            full_step_count: list_latest(false).map(|o| o.curve.step_count).max().unwrap_or(0),
        }
    }

    /// The losses that the trial at `x` would be told to have, after the rest of its `curve`.
    pub fn predict_losses(&self, space: &Space, x: &[f64], curve: &Curve) -> Vec<f64> {
        let medians =
            self.predict(space, x, curve).into_iter().map(|end| end.warp.inner.inverse(end.mean));
        let reports = medians.clone().chain(curve.latest.iter().copied().skip(medians.len()));
        reports.zip(&self.calibrations).map(|(report, map)| map.apply(report)).collect()
    }

    /// The first reported outputs of the trial at `x`, as far as they can be predicted from its `curve`.
    pub fn predict(&self, space: &Space, x: &[f64], curve: &Curve) -> Vec<Forecast> {
        let point = encode_point(space, x);
        let width = curve.rungs.iter().map(Vec::len).min().unwrap_or(0);
        self.outputs.iter().take(width).map_while(|model| model.predict(curve, &point)).collect()
    }
}
