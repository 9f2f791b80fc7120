//! A smooth, increasing map of the outputs. Unlike a rank transform, it passes derivatives on.

use crate::simd::axpy;
use crate::{Data, Moments, Prior};

/// The largest exponent in inverting a warp. It covers every value that the warp lets in.
const MAX_EXPONENT: f64 = 250.0;

/// The family of a warp. Its scale c is a hyperparameter, and a large one gives a straight line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpKind {
    /// No warp.
    Identity,
    /// log(1 + (y − y_min)/c), which keeps detail near the minimum.
    Log,
    /// asinh(y/c), which keeps detail near zero, where a constraint starts to fail.
    Asinh,
}

/// The map from a function's values to those that its model sees.
#[derive(Clone, Copy, Debug)]
pub struct Warp {
    warp_kind: WarpKind,
    origin: f64,
    /// A typical distance of the data from the origin. The parameter c is relative to it.
    scale: f64,
    warp_scale: f64,
}

/// The data as a model sees them: values, then derivatives.
#[derive(Clone)]
pub(crate) struct Targets {
    pub rows: Vec<f64>,
    /// The variance of each value's known error.
    pub variances: Vec<f64>,
    /// The logarithm of the Jacobian of the map from the data to `rows`.
    pub log_jacobian: f64,
    /// The derivatives of `rows` and of `log_jacobian` with respect to log c.
    pub rows_by_scale: Vec<f64>,
    pub log_jacobian_by_scale: f64,
}

impl Warp {
    pub(crate) fn new(prior: &Prior, data: &Data, log_scale: f64) -> Self {
        // A warp would make told errors mean different things at different heights.
        let shape = if data.errors.iter().any(|&error| error > 0.0) {
            WarpKind::Identity
        } else {
            prior.warp_kind
        };
        let lowest = data.values.iter().copied().fold(f64::INFINITY, f64::min);
        let origin = if shape == WarpKind::Asinh { 0.0 } else { lowest };
        let typical = |sizes: &mut dyn Iterator<Item = f64>| {
            let mut sizes: Vec<f64> = sizes.map(f64::abs).filter(|&size| size > 0.0).collect();
            let rank = (prior.scale_quantile * sizes.len().checked_sub(1)? as f64) as usize;
            Some(sizes.select_nth_unstable_by(rank, f64::total_cmp).1.min(f64::MAX))
        };
        // Of the slopes at one point, all but the steepest may be mere rounding.
        let steepest = data.slopes.iter().map(|slope| slope.abs()).reduce(f64::max);
        let scale = typical(&mut data.values.iter().map(|y| y - origin))
            .or_else(|| typical(&mut steepest.into_iter()))
            .or_else(|| typical(&mut data.values.iter().copied()))
            .unwrap_or(1.0);
        Self { warp_kind: shape, origin, scale, warp_scale: log_scale.exp() }
    }

    /// log(1 + (y − `origin`)/`scale`), continued linearly below the origin.
    pub fn logarithmic(origin: f64, scale: f64) -> Self {
        Self { warp_kind: WarpKind::Log, origin, scale, warp_scale: 1.0 }
    }

    /// The change of value that makes one warped unit at the origin.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// In units of the scale, and small enough to be squared.
    fn scaled(&self, size: f64) -> f64 {
        (size / self.scale).clamp(-1e100, 1e100)
    }

    /// The warped value, its slope in units of the scale, and how that slope's logarithm moves
    /// with log c. A factor c makes the slope 1 at the origin.
    fn expand(&self, y: f64) -> (f64, f64, f64) {
        let x = self.scaled(y - self.origin);
        let (c, u) = (self.warp_scale, x / self.warp_scale);
        match self.warp_kind {
            WarpKind::Log if u > 0.0 => (c * u.ln_1p(), 1.0 / (1.0 + u), u / (1.0 + u)),
            WarpKind::Asinh => (c * u.asinh(), 1.0 / u.hypot(1.0), u * u / (1.0 + u * u)),
            _ => (x, 1.0, 0.0),
        }
    }

    /// What the model sees for the value `y`.
    pub fn forward(&self, y: f64) -> f64 {
        self.expand(y).0
    }

    /// The slope of [`Self::forward`] at `y`, relative to that at the origin.
    pub fn compute_slope(&self, y: f64) -> f64 {
        self.expand(y).1
    }

    /// The value for which the model sees `t`.
    pub fn inverse(&self, t: f64) -> f64 {
        self.origin + self.scale * self.unwarp(t).0
    }

    /// What the identity warp would show instead of `t`, and how fast that moves with `t`.
    pub fn unwarp(&self, t: f64) -> (f64, f64) {
        let (c, u) = (self.warp_scale, (t / self.warp_scale).clamp(-MAX_EXPONENT, MAX_EXPONENT));
        match self.warp_kind {
            WarpKind::Log if t > 0.0 => (c * u.exp_m1(), u.exp()),
            WarpKind::Asinh => (c * u.sinh(), u.cosh()),
            _ => (t, 1.0),
        }
    }

    /// A normal posterior of the unwarped value, which shares the median of `posterior` and its
    /// value one standard deviation lower, since gains come from that side.
    pub(crate) fn unwarp_moments(&self, posterior: &mut Moments) {
        let Moments { mean, sd, mean_gradient, sd_gradient } = posterior;
        let ((median, rise), (low, low_rise)) = (self.unwarp(*mean), self.unwarp(*mean - *sd));
        sd_gradient.iter_mut().for_each(|slope| *slope *= low_rise);
        axpy(sd_gradient, rise - low_rise, mean_gradient);
        mean_gradient.iter_mut().for_each(|slope| *slope *= rise);
        (*mean, *sd) = (median, (median - low).max(*sd));
    }

    pub(crate) fn targets(&self, data: &Data) -> Targets {
        let expanded: Vec<_> = data.values.iter().map(|&y| self.expand(y)).collect();
        let mut targets = Targets {
            rows: Vec::with_capacity(data.rows()),
            variances: Vec::with_capacity(expanded.len()),
            log_jacobian: 0.0,
            rows_by_scale: Vec::with_capacity(data.rows()),
            log_jacobian_by_scale: 0.0,
        };
        for ((&(t, slope, _), y), error) in expanded.iter().zip(&data.values).zip(&data.errors) {
            let x = self.scaled(y - self.origin);
            targets.rows.push(t);
            targets.rows_by_scale.push(t - x * slope);
            targets.variances.push(self.scaled(slope * error).powi(2));
        }
        for (&point_index, derivative) in data.point_indices.iter().zip(&data.slopes) {
            let (_, slope, growth) = expanded[point_index];
            let t = self.scaled(slope * derivative);
            targets.rows.push(t);
            targets.rows_by_scale.push(t * growth);
        }
        for (_, slope, growth) in
            expanded.iter().chain(data.point_indices.iter().map(|&i| &expanded[i]))
        {
            targets.log_jacobian += slope.ln();
            targets.log_jacobian_by_scale += growth;
        }
        targets
    }
}
