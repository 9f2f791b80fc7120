//! Predicts the rank of a point from what is known beforehand: the defaults, or an earlier study.

use std::sync::Arc;

use fobo_gp::{Gp, Kernel, Mean, Prior, WarpKind, fit};

use super::features::{Features, select_spaced};
use super::surrogate::{NOISY_LOG_NOISE, make_normal_prior};
use crate::history::Source;
use crate::space::{Axis, Space};
use crate::tuning::Tunable;
use crate::vector::{scaled, select_lowest};

/// The rows of all the earlier studies' models together, and the range for one. They bound the time.
const TOTAL_ROWS: usize = 1500;
const MIN_ROWS: usize = 40;
const MAX_ROWS: usize = 100;
/// A model of fewer rows gets fewer likelihood evaluations, since its hyperparameters stay near their prior.
const ROWS_PER_FIT_EVALUATION: usize = 7;
/// The least distance between points that are ranked, relative to the diagonal. The last steps of a
/// local search would otherwise take most of the ranks.
pub const MIN_SPACING: f64 = 0.02;
/// The distance from a default within which a parameter counts as near it, as in πBO (Hvarfner et al.,
/// 2022).
const DEFAULT_WIDTH: Tunable = Tunable::new("transfer.default_width", 0.25);

/// Its predictions run from about 0 for the best points to 1 for the worst. It takes features.
#[derive(Clone)]
pub enum Predictor {
    Defaults(Vec<Option<f64>>),
    /// A model, and the features that its study lacks.
    Study(Arc<Gp>, Vec<usize>),
}

impl Predictor {
    /// That of one of `source_count` earlier studies, unless all of its results are equal.
    pub fn from_source(space: &Space, source: &Source, source_count: usize) -> Option<Self> {
        let max_rows = (TOTAL_ROWS / source_count).clamp(MIN_ROWS, MAX_ROWS);
        let gp = source.model.get_or_init(|| fit_source(space, source, max_rows).map(Arc::new));
        Some(Self::Study(gp.clone()?, source.missing_axes.clone()))
    }

    pub fn predict_values(&self, points: &[Vec<f64>]) -> Vec<f64> {
        let Self::Study(gp, missing) = self else {
            return points.iter().map(|x| self.predict(x).0).collect();
        };
        let means = match missing.is_empty() {
            true => gp.means(points),
            false => gp.means(&Vec::from_iter(points.iter().map(|x| mask_point(gp, missing, x)))),
        };
        means.into_iter().map(|mean| gp.warp().inverse(mean)).collect()
    }

    /// The prediction at `x`, and its gradient.
    pub fn predict(&self, x: &[f64]) -> (f64, Vec<f64>) {
        match self {
            Self::Defaults(defaults) => {
                let (count, width) =
                    (defaults.iter().flatten().count() as f64, DEFAULT_WIDTH.get());
                let (mut value, mut gradient) = (0.0, vec![0.0; x.len()]);
                for (index, default) in defaults.iter().enumerate() {
                    let z = default.map_or(0.0, |default| (x[index] - default) / width);
                    let density = (-0.5 * z * z).exp();
                    value += (1.0 - density) / count;
                    gradient[index] = density * z / width / count;
                }
                (value, gradient)
            }
            Self::Study(gp, missing) => {
                let (mean, gradient) = gp.predict_mean(&mask_point(gp, missing, x));
                let mut gradient = scaled(&gradient, gp.warp().scale());
                missing.iter().for_each(|&index| gradient[index] = 0.0);
                (gp.warp().inverse(mean), gradient)
            }
        }
    }
}

/// `x`, with the `missing` features as all of the model's points have them.
fn mask_point(gp: &Gp, missing: &[usize], x: &[f64]) -> Vec<f64> {
    let mut x = x.to_vec();
    missing.iter().for_each(|&index| x[index] = gp.get_points()[0][index]);
    x
}

/// A point of `source`, where a missing label is unlike all others and a missing number is central.
fn fill_point(space: &Space, x: &[f64]) -> Vec<f64> {
    let fill = |(axis, &x): (&Axis, &f64)| match *axis {
        Axis::Choice(levels) if x.is_nan() => 1.0 + 0.5 / levels as f64,
        _ if x.is_nan() => 0.5,
        _ => x,
    };
    space.axes().iter().zip(x).map(fill).collect()
}

fn fit_source(space: &Space, source: &Source, max_rows: usize) -> Option<Gp> {
    let points = Vec::from_iter(source.points.iter().map(|x| fill_point(space, x)));
    let ranked = select_lowest(source.losses.iter().copied().zip(0..), usize::MAX);
    let spacing = MIN_SPACING * space.diagonal();
    let selected = select_spaced(&ranked, |index| &points[index], spacing, max_rows);
    let features = Features::new(space);
    let mut data = features.make_empty_data();
    for &index in &selected {
        let better_count =
            selected.partition_point(|&other| source.losses[other] < source.losses[index]);
        // The root stretches the best ranks, as the study's own log warp does its values.
        data.push(
            features.transform(&points[index]),
            (better_count as f64 / selected.len() as f64).sqrt(),
            0.0,
        );
    }
    if data.values().iter().all(|&rank| rank == 0.0) {
        return None;
    }
    let prior = Prior {
        kernel: Kernel::Matern,
        mean: Mean::Quantile(0.9),
        warp_kind: WarpKind::Identity,
        length: make_normal_prior((0.3 * space.diagonal()).ln(), 1.0),
        ard_sd: 1.0,
        input_warp_sd: 0.0,
        main_effects: None,
        trend: None,
        noise: make_normal_prior(NOISY_LOG_NOISE.get(), 2.0),
        derivative_noise: make_normal_prior(0.0, 1.0),
        warp_scale: make_normal_prior(0.0, 1.0),
        scale_quantile: 0.5,
    };
    let hyperparameters =
        fit(&data, &prior, &[prior.mode(space.dim())], max_rows / ROWS_PER_FIT_EVALUATION);
    Gp::new(data, &prior, &hyperparameters)
}
