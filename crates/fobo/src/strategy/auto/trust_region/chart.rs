//! Local coordinates around a center: a linear or logarithmic offset on each axis that moves.
//!
//! Positive bounds often mark a size or a rate, with a pole at zero. Such a function is closer to a
//! quadratic in the logarithms, whether or not the user has asked for a log scale.

use crate::space::Space;

/// A zero nearer to the cube is taken to lie this far below it, which keeps the bound within reach.
const MIN_ZERO_DISTANCE: f64 = 1e-4;
/// The largest logarithm of a ratio to the center, far outside any box.
const MAX_LOG_RATIO: f64 = 50.0;

/// One coordinate: `scale` · (u − center), or `scale` · ln((u − zero) / (center − zero)).
#[derive(Clone, Copy)]
struct Coordinate {
    axis: usize,
    scale: f64,
    zero: Option<f64>,
}

#[derive(Clone)]
pub struct Chart {
    center: Vec<f64>,
    coordinates: Vec<Coordinate>,
}

impl Chart {
    /// The offsets from `center` on `axes` of the unit cube.
    pub fn linear(center: &[f64], axes: &[usize]) -> Self {
        let coordinates = axes.iter().map(|&axis| Coordinate { axis, scale: 1.0, zero: None });
        Self { center: center.to_vec(), coordinates: coordinates.collect() }
    }

    /// The chart that is logarithmic on each positive axis, where the cube again has a width of 1.
    /// `None` if there is no such axis, or one of `points` is not positive on it.
    pub fn to_logarithmic(&self, space: &Space, points: &[&[f64]]) -> Option<Self> {
        let mut chart = self.clone();
        for coordinate in &mut chart.coordinates {
            if let Some(below) =
                space.get_origin_offset(coordinate.axis).map(|x| x.max(MIN_ZERO_DISTANCE))
            {
                points.iter().all(|x| x[coordinate.axis] > -below).then_some(())?;
                (coordinate.zero, coordinate.scale) = (Some(-below), 1.0 / below.recip().ln_1p());
            }
        }
        chart.coordinates.iter().any(|coordinate| coordinate.zero.is_some()).then_some(chart)
    }

    /// Multiplies each coordinate by its factor.
    pub fn rescale(&mut self, factors: &[f64]) {
        self.coordinates.iter_mut().zip(factors).for_each(|(own, factor)| own.scale *= factor);
    }

    pub fn dim(&self) -> usize {
        self.coordinates.len()
    }

    /// The axis of the unit cube behind each coordinate.
    pub fn list_axes(&self) -> impl Iterator<Item = usize> {
        self.coordinates.iter().map(|coordinate| coordinate.axis)
    }

    /// Coordinate `index` of a point whose axis has the value `u`.
    pub fn to_coordinate(&self, index: usize, u: f64) -> f64 {
        let Coordinate { axis, scale, zero } = self.coordinates[index];
        let offset = u - self.center[axis];
        scale * zero.map_or(offset, |zero| (offset / (self.center[axis] - zero)).max(-1.0).ln_1p())
    }

    pub fn to_local(&self, x: &[f64]) -> Vec<f64> {
        self.list_axes()
            .enumerate()
            .map(|(index, axis)| self.to_coordinate(index, x[axis]))
            .collect()
    }

    pub fn to_unit_cube(&self, step: &[f64]) -> Vec<f64> {
        let mut x = self.center.clone();
        for (&Coordinate { axis, scale, zero }, z) in self.coordinates.iter().zip(step) {
            let offset = z / scale;
            x[axis] +=
                zero.map_or(offset, |zero| (x[axis] - zero) * offset.min(MAX_LOG_RATIO).exp_m1());
        }
        x
    }

    /// du/dz at `x` for each coordinate z.
    pub fn compute_jacobian(&self, x: &[f64]) -> Vec<f64> {
        let differentiate = |c: &Coordinate| c.zero.map_or(1.0, |zero| x[c.axis] - zero) / c.scale;
        self.coordinates.iter().map(differentiate).collect()
    }

    /// A gradient in the unit cube, in these coordinates. `jacobian` is that at its point.
    pub fn transform_gradient(
        &self,
        jacobian: &[f64],
        gradient: &[f64],
    ) -> impl Iterator<Item = f64> {
        self.list_axes().zip(jacobian).map(|(axis, factor)| gradient[axis] * factor)
    }
}
