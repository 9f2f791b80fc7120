//! A polynomial of degree two with random coefficients, which adds to the kernel.
//!
//! A kernel forgets a slope within a lengthscale. A polynomial carries it to the end of the cube.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use crate::simd::{axpy, dot};
use crate::{Data, Hyperparameters, Prior};

/// With more axes, the products of two are too many to learn, and only their squares are kept.
const PRODUCT_AXES: usize = 12;
/// The factor that gives a uniform coordinate a variance of 1, which is √12.
const STANDARD: f64 = 3.464_101_615_137_754_6;

/// A coordinate, or the product of two, times the standard deviation of its coefficient.
#[derive(Clone, Copy)]
struct Monomial {
    axis: usize,
    other: Option<usize>,
    sd: f64,
}

impl Monomial {
    fn factors(self, x: &[f64]) -> [f64; 2] {
        let centred = |axis: usize| STANDARD * (x[axis] - 0.5);
        [centred(self.axis), self.other.map_or(1.0, centred)]
    }

    fn value(self, x: &[f64]) -> f64 {
        let [first, second] = self.factors(x);
        self.sd * first * second
    }

    /// The derivative of each factor, with its axis.
    fn partials(self, x: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        let [first, second] = self.factors(x).map(|factor| self.sd * STANDARD * factor);
        [(self.axis, second)].into_iter().chain(self.other.map(|other| (other, first)))
    }
}

/// The monomials at the rows of some data. A prior without a trend has none.
#[derive(Clone)]
pub struct Trend {
    monomials: Vec<Monomial>,
    /// One column for each.
    rows: Mat<f64>,
}

impl Trend {
    pub fn new(data: &Data, prior: &Prior, hyper: &Hyperparameters) -> Self {
        let dim = data.dim();
        let axes = (0..dim).filter(|&axis| prior.trend.is_some() && !data.categorical[axis]);
        let [linear, square, product] = hyper.trend.map(|odds| (odds.exp() / dim as f64).sqrt());
        let mut monomials = Vec::new();
        for axis in axes.clone() {
            monomials.push(Monomial { axis, other: None, sd: linear });
            monomials.push(Monomial { axis, other: Some(axis), sd: square });
            let sd = product * (2.0 / dim as f64).sqrt();
            let earlier = axes.clone().take_while(|&other| other < axis && dim <= PRODUCT_AXES);
            monomials.extend(earlier.map(|other| Monomial { axis, other: Some(other), sd }));
        }
        let entry = |row: usize, j: usize| match row.checked_sub(data.points.len()) {
            None => monomials[j].value(&data.points[row]),
            Some(slope) => {
                let partials = monomials[j].partials(&data.points[data.point_indices[slope]]);
                partials.map(|(axis, partial)| partial * data.directions[slope][axis]).sum()
            }
        };
        Self { rows: Mat::from_fn(data.rows(), monomials.len(), entry), monomials }
    }

    /// Adds the covariance of its rows with those of `other` to `k`.
    pub fn add_covariance(&self, other: &Self, k: &mut Mat<f64>) {
        matmul(k, Accum::Add, &self.rows, other.rows.transpose(), 1.0, Par::Seq);
    }

    /// The variance that it adds to a row.
    pub fn row_variance(&self, row: usize) -> f64 {
        self.rows.row(row).iter().map(|entry| entry * entry).sum()
    }

    /// The variance that it adds to the value at `x`.
    pub fn variance(&self, x: &[f64]) -> f64 {
        self.monomials.iter().map(|monomial| monomial.value(x).powi(2)).sum()
    }

    /// Adds the covariance of every row with the value at `x` to `out`.
    #[inline(always)]
    pub fn with_value(&self, x: &[f64], out: &mut [f64]) {
        for (j, monomial) in self.monomials.iter().enumerate() {
            axpy(out, monomial.value(x), self.rows.col_as_slice(j));
        }
    }

    /// Adds the gradient at `x` of `weights` · [`Self::with_value`] + `own` · [`Self::variance`].
    #[inline(always)]
    pub fn add_gradient(&self, x: &[f64], weights: &[f64], own: f64, gradient: &mut [f64]) {
        for (j, monomial) in self.monomials.iter().enumerate() {
            let factor = dot(weights, self.rows.col_as_slice(j)) + 2.0 * own * monomial.value(x);
            monomial.partials(x).for_each(|(axis, partial)| gradient[axis] += factor * partial);
        }
    }

    /// The derivatives of Σ w∘K with respect to [`Hyperparameters::trend`].
    pub fn differentiate(&self, w: &Mat<f64>) -> [f64; 3] {
        let (weighted, mut slopes) = (w * &self.rows, [0.0; 3]);
        for (j, monomial) in self.monomials.iter().enumerate() {
            let kind = monomial.other.map_or(0, |other| if other == monomial.axis { 1 } else { 2 });
            slopes[kind] += dot(weighted.col_as_slice(j), self.rows.col_as_slice(j));
        }
        slopes
    }
}
