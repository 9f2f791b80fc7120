//! What a model is told: a value at each point, and any derivatives there.

use std::fmt;
use std::sync::Arc;

type Differentiable = dyn Fn(&[f64], bool) -> (f64, Vec<f64>) + Send + Sync;

/// A guess of a function's shape. A model's prior mean holds a non-negative multiple of it.
#[derive(Clone)]
pub struct MeanBasis {
    pub(crate) function: Arc<Differentiable>,
    pub(crate) shrinkage: f64,
}

impl MeanBasis {
    /// From a function that gives a value and, if asked, its gradient. The multiple is `shrinkage`
    /// times the most likely one.
    pub fn new(
        shrinkage: f64,
        function: impl Fn(&[f64], bool) -> (f64, Vec<f64>) + Send + Sync + 'static,
    ) -> Self {
        Self { function: Arc::new(function), shrinkage }
    }

    /// The value at `x`.
    pub fn evaluate(&self, x: &[f64]) -> f64 {
        (self.function)(x, false).0
    }
}

impl fmt::Debug for MeanBasis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MeanBasis")
    }
}

/// Observations of one function.
#[derive(Clone, Debug, Default)]
pub struct Data {
    /// The axes on which coordinates are labels: integers that are equal or not.
    pub(crate) categorical: Vec<bool>,
    /// Shared, as are the directions, since each step of a fit clones its data.
    pub(crate) points: Arc<Vec<Vec<f64>>>,
    pub(crate) values: Vec<f64>,
    /// The standard error of each value, or 0 if it is not known.
    pub(crate) errors: Vec<f64>,
    /// For each derivative: the index of its point, its direction and its value.
    pub(crate) point_indices: Vec<usize>,
    pub(crate) directions: Arc<Vec<Vec<f64>>>,
    pub(crate) slopes: Vec<f64>,
    pub(crate) mean_basis: Option<MeanBasis>,
}

impl Data {
    /// No observations yet, in a space with one entry for each axis that says whether its
    /// coordinates are labels.
    pub fn new(categorical: Vec<bool>) -> Self {
        Self { categorical, ..Self::default() }
    }

    /// Gives its models a prior mean of this shape, in place of a quadratic. Fit the hyperparameters
    /// first: their gradient assumes the most likely mean.
    pub fn set_mean_basis(&mut self, basis: MeanBasis) {
        self.mean_basis = Some(basis);
    }

    /// Adds a point with its value, and the value's standard error or 0.
    pub fn push(&mut self, point: Vec<f64>, value: f64, error: f64) {
        Arc::make_mut(&mut self.points).push(point);
        self.values.push(value);
        self.errors.push(error);
    }

    /// Adds a derivative at the latest point, along a direction that is not zero.
    pub fn push_slope(&mut self, direction: Vec<f64>, slope: f64) {
        self.point_indices.push(self.points.len() - 1);
        Arc::make_mut(&mut self.directions).push(direction);
        self.slopes.push(slope);
    }

    /// Adds the partial derivatives at the latest point, leaving out those that are NaN.
    pub fn push_gradient(&mut self, gradient: &[f64]) {
        for (axis, &partial) in gradient.iter().enumerate().filter(|(_, g)| !g.is_nan()) {
            let mut direction = vec![0.0; self.dim()];
            direction[axis] = 1.0;
            self.push_slope(direction, partial);
        }
    }

    /// The number of axes.
    pub fn dim(&self) -> usize {
        self.categorical.len()
    }

    /// The points.
    pub fn points(&self) -> &[Vec<f64>] {
        &self.points
    }

    /// The value at each point.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The number of values and derivatives.
    pub fn rows(&self) -> usize {
        self.values.len() + self.slopes.len()
    }

    /// Whether a constant explains it all.
    pub(crate) fn is_flat(&self) -> bool {
        self.values.iter().all(|&y| y == self.values[0]) && self.slopes.iter().all(|&g| g == 0.0)
    }

    /// The observations at the points with these indices.
    #[must_use]
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut part = Self::new(self.categorical.clone());
        for i in indices {
            part.push(self.points[i].clone(), self.values[i], self.errors[i]);
            for row in find_slope_rows(&self.point_indices, i) {
                part.push_slope(self.directions[row].clone(), self.slopes[row]);
            }
        }
        Self { mean_basis: self.mean_basis.clone(), ..part }
    }

    /// Its points and directions under a map of each axis, which gives a position and a slope.
    pub(crate) fn map_axes(&self, map: impl Fn(usize, f64) -> (f64, f64)) -> Self {
        let mut data = self.clone();
        let all_directions = Arc::make_mut(&mut data.directions);
        for (i, point) in Arc::make_mut(&mut data.points).iter_mut().enumerate() {
            let directions = &mut all_directions[find_slope_rows(&self.point_indices, i)];
            for (axis, x) in point.iter_mut().enumerate() {
                let (position, slope) = map(axis, *x);
                *x = position;
                directions.iter_mut().for_each(|direction| direction[axis] *= slope);
            }
        }
        data
    }

    /// Whether its first rows are the functionals of `other`, so that they share a factor.
    pub(crate) fn extends(&self, other: &Self) -> bool {
        self.points.starts_with(&other.points)
            && self.point_indices[..find_slope_rows(&self.point_indices, other.points.len()).start]
                == other.point_indices
            && self.directions.starts_with(&other.directions)
            && self.errors.iter().all(|&error| error == 0.0)
    }
}

/// The derivatives that belong to a point. They stand together, since `point_indices` is sorted.
pub(crate) fn find_slope_rows(point_indices: &[usize], point: usize) -> std::ops::Range<usize> {
    point_indices.partition_point(|&o| o < point)..point_indices.partition_point(|&o| o <= point)
}
