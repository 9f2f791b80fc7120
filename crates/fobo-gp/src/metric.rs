//! A symmetric positive definite matrix in spectral form, so that any power of it is cheap.
//!
//! Directions outside the stored eigenvectors share one eigenvalue. A quasi-Newton matrix from k
//! secant pairs therefore takes O(kd) memory and O(kd) time per product.

use std::sync::Arc;

use faer::Side;
use faer::prelude::*;

use crate::simd::{axpy, dot, vectorized};

/// Smaller eigenvalues, relative to the largest, are rounding error.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-15;

/// A step, and the change of the gradient over it.
pub type SecantPair = (Vec<f64>, Vec<f64>);

/// U Λ Uᵀ + `remainder` · (I − U Uᵀ).
#[derive(Clone, Debug)]
pub struct Metric {
    dim: usize,
    eigenvectors: Arc<[Vec<f64>]>,
    eigenvalues: Vec<f64>,
    remainder: f64,
}

impl Metric {
    /// `value` times the identity.
    pub fn isotropic(dim: usize, value: f64) -> Self {
        Self { dim, eigenvectors: Arc::new([]), eigenvalues: Vec::new(), remainder: value }
    }

    /// The absolute value of the symmetric matrix with these entries, unless it is zero or not
    /// finite.
    pub fn from_fn(dim: usize, entry: impl FnMut(usize, usize) -> f64) -> Option<Self> {
        Self::decompose(&Mat::from_fn(dim, dim, entry), None, 0.0)
    }

    /// JᵀJ, where `rows` holds the rows of J one after another.
    pub fn from_jacobian(rows: &[f64], dim: usize) -> Option<Self> {
        let transposed = MatRef::from_column_major_slice(rows, dim, rows.len() / dim);
        Self::decompose(&(transposed * transposed.transpose()), None, 0.0)
    }

    /// The BFGS matrix that starts from `initial` · I and takes `pairs` in order, with Powell's
    /// damping (Nocedal and Wright, 2006, procedure 18.2).
    pub fn from_secants(pairs: &[SecantPair], dim: usize, initial: f64) -> Option<Self> {
        let column = |j: usize| if j.is_multiple_of(2) { &pairs[j / 2].0 } else { &pairs[j / 2].1 };
        let mut vectors = Mat::from_fn(dim, 2 * pairs.len(), |i, j| column(j)[i]);
        // Every update lies in the span of the pairs.
        let basis = (vectors.ncols() < dim).then(|| vectors.qr().compute_thin_Q());
        if let Some(basis) = &basis {
            vectors = basis.transpose() * &vectors;
        }
        let size = vectors.nrows();
        let mut hessian = Mat::from_fn(size, size, |i, j| initial * f64::from(i == j));
        vectorized!(for pair in 0..pairs.len() {
            let (s, y) = (vectors.col_as_slice(2 * pair), vectors.col_as_slice(2 * pair + 1));
            let product = Vec::from_iter((0..size).map(|j| dot(hessian.col_as_slice(j), s)));
            let Some(y) = damp_secant(s, y, &product) else { continue };
            let (old, new) = (dot(s, &product), dot(s, &y));
            for j in 0..size {
                axpy(hessian.col_as_slice_mut(j), -product[j] / old, &product);
                axpy(hessian.col_as_slice_mut(j), y[j] / new, &y);
            }
        });
        Self::decompose(&hessian, basis.as_ref(), initial)
    }

    /// `matrix` is given in the coordinates of `basis`, if there is one.
    fn decompose(matrix: &Mat<f64>, basis: Option<&Mat<f64>>, remainder: f64) -> Option<Self> {
        let scale = matrix.norm_max();
        let scaled = (scale > 0.0 && matrix.is_all_finite()).then(|| matrix / scale)?;
        let eigen = scaled.self_adjoint_eigen(Side::Lower).ok()?;
        let vectors = basis.map_or_else(|| eigen.U().to_owned(), |basis| basis * eigen.U());
        let values = eigen.S().column_vector().iter();
        Some(Self {
            dim: vectors.nrows(),
            eigenvectors: (0..vectors.ncols()).map(|j| vectors.col_as_slice(j).to_vec()).collect(),
            eigenvalues: values.map(|x| scale * x.abs().max(MIN_RELATIVE_EIGENVALUE)).collect(),
            remainder,
        })
    }

    /// The stored eigenvalues, each with its eigenvector.
    pub fn eigenpairs(&self) -> impl Iterator<Item = (f64, &[f64])> {
        self.eigenvalues.iter().copied().zip(self.eigenvectors.iter().map(Vec::as_slice))
    }

    /// The matrix with the same eigenvectors, and `function` of each eigenvalue.
    #[must_use]
    pub fn map_eigenvalues(&self, function: impl Fn(f64) -> f64) -> Self {
        let is_full_rank = self.eigenvalues.len() == self.dim;
        Self {
            dim: self.dim,
            eigenvectors: Arc::clone(&self.eigenvectors),
            eigenvalues: self.eigenvalues.iter().map(|&value| function(value)).collect(),
            remainder: if is_full_rank { 0.0 } else { function(self.remainder) },
        }
    }

    /// The geometric mean of all the eigenvalues.
    pub fn compute_mean_eigenvalue(&self) -> f64 {
        let others = std::iter::repeat_n(&self.remainder, self.dim - self.eigenvalues.len());
        let logarithms = self.eigenvalues.iter().chain(others).map(|value| value.ln());
        (logarithms.sum::<f64>() / self.dim as f64).exp()
    }

    /// The matrix to the power `exponent`, scaled to a determinant of 1.
    #[must_use]
    pub fn to_unit_power(&self, exponent: f64) -> Self {
        if exponent == 0.0 {
            return Self::isotropic(self.dim, 1.0);
        }
        let mean = self.compute_mean_eigenvalue();
        self.map_eigenvalues(|value| (value / mean).powf(exponent))
    }

    /// The product with `vector`.
    pub fn multiply(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = Vec::from_iter(vector.iter().map(|x| self.remainder * x));
        vectorized!(for (value, direction) in self.eigenvalues.iter().zip(&*self.eigenvectors) {
            axpy(&mut product, (value - self.remainder) * dot(direction, vector), direction);
        });
        product
    }

    /// √(vᵀMv).
    pub fn compute_norm(&self, vector: &[f64]) -> f64 {
        dot(vector, &self.multiply(vector)).max(0.0).sqrt()
    }

    /// Each eigenvalue, with the squared length of the part of `vector` in its eigenspace.
    pub(crate) fn split_spectrum(&self, vector: &[f64]) -> Vec<(f64, f64)> {
        let part = |(value, direction): (f64, &[f64])| (value, dot(direction, vector).powi(2));
        let mut parts = Vec::from_iter(self.eigenpairs().map(part));
        if parts.len() < self.dim {
            let explained: f64 = parts.iter().map(|part| part.1).sum();
            parts.push((self.remainder, (dot(vector, vector) - explained).max(0.0)));
        }
        parts
    }
}

/// Powell's damping of the gradient change `y` over the step `s`, where `product` is B s.
#[inline(always)]
pub(crate) fn damp_secant(s: &[f64], y: &[f64], product: &[f64]) -> Option<Vec<f64>> {
    let (old, new) = (dot(s, product), dot(s, y));
    let theta = if new >= 0.2 * old { 1.0 } else { 0.8 * old / (old - new) };
    let damped = y.iter().zip(product).map(|(y, product)| theta * y + (1.0 - theta) * product);
    (old > 0.0 && new.is_finite()).then(|| damped.collect())
}
