//! One Gaussian process for many outputs, with one isotropic kernel and one factorization.
//!
//! With gradients at n points in d dimensions, the components outside the span of the points are
//! independent of the values and of each other (de Roos, Gessner and Hennig, 2021). They share one
//! n × n system, so the posterior is exact at a cost linear in d and in the number of outputs.

use faer::linalg::matmul::matmul;
use faer::prelude::*;
use faer::{Accum, Par};

use crate::cholesky::Cholesky;
use crate::simd::{axpy, dot, vectorized};
use crate::{Kernel, Metric};

/// Observations of m outputs at n points, ordered by point, then by output, then by coordinate.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// n · m entries.
    pub values: Vec<f64>,
    /// n · m · d entries, or none.
    pub gradients: Vec<f64>,
}

/// The points of a [`SharedGp`], and the metric in which its kernel is isotropic.
pub struct Design {
    kernel: Kernel,
    points: Vec<Vec<f64>>,
    metric: Metric,
    /// The metric times each point.
    stretched_points: Vec<Vec<f64>>,
    /// The coordinates of each point in an orthonormal basis of their span, one column each.
    coordinates: Mat<f64>,
    /// How many derivatives each point has within the span.
    rank: usize,
    /// The maps of a gradient to its components in that basis, and back.
    to_basis: Mat<f64>,
    from_basis: Mat<f64>,
}

/// [`Samples`] split by a [`Design`].
pub struct Targets {
    /// The values, then each point's derivatives within the span. One column for each output.
    inside: Mat<f64>,
    /// What remains of the gradients, in their order. Empty if nothing does.
    outside: Vec<f64>,
}

/// The factored covariance of a [`Design`] at one lengthscale.
pub struct Covariance {
    /// 1 / lengthscale².
    precision: f64,
    inside: Cholesky,
    outside: Cholesky,
}

impl Design {
    /// The first of `points` is the origin, and `metric` has a determinant of 1.
    pub fn new(kernel: Kernel, points: Vec<Vec<f64>>, metric: Metric, has_gradients: bool) -> Self {
        let (dim, root) = (points[0].len(), metric.map_eigenvalues(f64::sqrt));
        let whitened = Vec::from_iter(points.iter().map(|point| root.multiply(point)));
        let whitened = Mat::from_fn(dim, points.len(), |i, j| whitened[j][i]);
        let basis = match points.len() > dim {
            true => Mat::identity(dim, dim),
            false => whitened.subcols(1, points.len() - 1).qr().compute_thin_Q(),
        };
        let rank = if has_gradients { basis.ncols() } else { 0 };
        let transform = |metric: &Metric| {
            let columns = Vec::from_iter((0..rank).map(|j| metric.multiply(basis.col_as_slice(j))));
            Mat::from_fn(dim, rank, |i, j| columns[j][i])
        };
        Self {
            kernel,
            stretched_points: points.iter().map(|point| metric.multiply(point)).collect(),
            coordinates: basis.transpose() * &whitened,
            rank,
            to_basis: transform(&root.map_eigenvalues(f64::recip)),
            from_basis: transform(&root),
            points,
            metric,
        }
    }

    fn dim(&self) -> usize {
        self.points[0].len()
    }

    /// The distance of each point from the origin.
    pub fn compute_distances(&self) -> Vec<f64> {
        self.coordinates.col_iter().map(|column| column.norm_l2()).collect()
    }

    /// Splits the gradients of `samples` into their parts inside and outside the span.
    pub fn split(&self, samples: Samples) -> Targets {
        let (n, rank, dim) = (self.points.len(), self.rank, self.dim());
        let (m, mut outside) = (samples.values.len() / n, samples.gradients);
        let column_count = outside.len() / dim;
        let mut gradients = MatMut::from_column_major_slice_mut(&mut outside, dim, column_count);
        let components = self.to_basis.transpose() * gradients.rb();
        if rank < dim {
            matmul(gradients.rb_mut(), Accum::Add, &self.from_basis, &components, -1.0, Par::Seq);
        } else {
            outside.clear();
        }
        let inside = Mat::from_fn(n * (1 + rank), m, |row, j| match row.checked_sub(n) {
            None => samples.values[row * m + j],
            Some(row) => components[(row % rank, row / rank * m + j)],
        });
        Targets { inside, outside }
    }

    /// φ, φ′ and φ″ at each half squared distance in lengthscales.
    fn evaluate_kernel(&self, arguments: Vec<f64>) -> [Vec<f64>; 4] {
        let zeros = vec![0.0; arguments.len()];
        let mut phi = [arguments, zeros.clone(), zeros.clone(), zeros];
        self.kernel.evaluate(&mut phi);
        phi
    }

    /// `nugget` is the noise on each observation, relative to its prior variance.
    pub fn factor(&self, lengthscale: f64, nugget: f64) -> Option<Covariance> {
        let (n, rank, precision) = (self.points.len(), self.rank, lengthscale.powi(-2));
        let at = |point: usize| self.coordinates.col_as_slice(point);
        let square = |pair| crate::sum_over(at(pair % n), at(pair / n), |a, b| (a - b) * (a - b));
        let [phi, first, second, _] =
            self.evaluate_kernel((0..n * n).map(|pair| 0.5 * precision * square(pair)).collect());
        let mut inside = Mat::zeros(n * (1 + rank), n * (1 + rank));
        let mut delta = vec![0.0; rank];
        for (pair, a, b) in (0..n * n).map(|pair| (pair, pair % n, pair / n)) {
            (0..rank).for_each(|k| delta[k] = precision * (at(a)[k] - at(b)[k]));
            let column = inside.col_as_slice_mut(b);
            column[a] = phi[pair];
            axpy(&mut column[n + a * rank..], first[pair], &delta);
            for k in (0..rank).filter(|_| a >= b) {
                let block = &mut inside.col_as_slice_mut(n + b * rank + k)[n + a * rank..];
                axpy(block, -second[pair] * delta[k], &delta);
                block[k] -= precision * first[pair];
            }
        }
        let mut outside = Mat::from_fn(n, n, |a, b| -precision * first[a + b * n]);
        for matrix in [&mut inside, &mut outside] {
            (0..matrix.nrows()).for_each(|i| matrix[(i, i)] *= 1.0 + nugget);
        }
        Some(Covariance {
            precision,
            inside: Cholesky::from_lower(inside)?,
            outside: Cholesky::from_lower(outside)?,
        })
    }

    /// The log determinant of the covariance of one output's observations, and for each output the
    /// quadratic form of its observations in the inverse.
    pub fn compute_likelihood_terms(&self, k: &Covariance, targets: &Targets) -> (f64, Vec<f64>) {
        let (n, dim, mut inside) = (self.points.len(), self.dim(), targets.inside.clone());
        k.inside.solve_lower(inside.as_mut());
        let mut forms = Vec::from_iter(inside.col_iter().map(|column| column.squared_norm_l2()));
        let mut log_determinant = k.inside.log_determinant();
        if !targets.outside.is_empty() {
            let mut outside = targets.outside.clone();
            k.outside.solve_lower(MatMut::from_row_major_slice_mut(
                &mut outside,
                n,
                dim * forms.len(),
            ));
            let inverse = self.metric.map_eigenvalues(f64::recip);
            for (index, gradient) in outside.chunks(dim).enumerate() {
                forms[index % inside.ncols()] += inverse.compute_norm(gradient).powi(2);
            }
            log_determinant += (dim - self.rank) as f64 * k.outside.log_determinant();
        }
        (log_determinant, forms)
    }

    /// The posterior under a prior mean of 0.
    pub fn condition(self, covariance: Covariance, targets: Targets) -> SharedGp {
        let (n, rank, dim) = (self.points.len(), self.rank, self.dim());
        let Targets { mut inside, outside: mut gradient_weights } = targets;
        let m = inside.ncols();
        covariance.inside.solve_lower(inside.as_mut());
        let row_count = inside.nrows() as f64;
        let amplitudes =
            inside.col_iter().map(|t| (t.squared_norm_l2() / row_count).sqrt()).collect();
        covariance.inside.solve_upper(inside.as_mut());
        if !gradient_weights.is_empty() {
            let mut rows = MatMut::from_row_major_slice_mut(&mut gradient_weights, n, dim * m);
            covariance.outside.solve_lower(rows.rb_mut());
            covariance.outside.solve_upper(rows);
        }
        gradient_weights.resize(if rank > 0 { n * m * dim } else { 0 }, 0.0);
        for (point, weights) in gradient_weights.chunks_mut(m * dim).enumerate() {
            let weights = MatMut::from_column_major_slice_mut(weights, dim, m);
            let components = inside.subrows(n + point * rank, rank);
            matmul(weights, Accum::Add, &self.from_basis, components, 1.0, Par::Seq);
        }
        let value_weights = inside.subrows(0, n).to_owned();
        SharedGp { design: self, covariance, value_weights, gradient_weights, amplitudes }
    }
}

/// The posterior of every output.
pub struct SharedGp {
    design: Design,
    covariance: Covariance,
    /// One row for each point, and one column for each output.
    value_weights: Mat<f64>,
    /// Ordered as [`Samples::gradients`].
    gradient_weights: Vec<f64>,
    /// The prior standard deviation of each output.
    amplitudes: Vec<f64>,
}

/// How one point covaries with the design.
struct CrossCovariance {
    /// The offset from each point of the design, and the metric times it, both over lengthscale².
    offsets: Vec<[Vec<f64>; 2]>,
    phi: [Vec<f64>; 4],
}

impl SharedGp {
    fn covary(&self, x: &[f64]) -> CrossCovariance {
        let (design, precision) = (&self.design, self.covariance.precision);
        let stretched = design.metric.multiply(x);
        let offset =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| precision * (a - b)).collect();
        let points = design.points.iter().zip(&design.stretched_points);
        let offsets: Vec<[Vec<f64>; 2]> =
            points.map(|(a, b)| [offset(x, a), offset(&stretched, b)]).collect();
        let arguments = offsets.iter().map(|[a, b]| (0.5 * dot(a, b) / precision).max(0.0));
        CrossCovariance { phi: design.evaluate_kernel(arguments.collect()), offsets }
    }

    /// Adds `factor` times each output's posterior mean at `x`, and its gradient, to `sums`.
    pub fn add_means(&self, x: &[f64], factor: f64, sums: &mut Samples) {
        let CrossCovariance { offsets, phi: [phi, first, second, _] } = self.covary(x);
        let (dim, m) = (x.len(), sums.values.len());
        let outputs = sums.values.iter_mut().zip(sums.gradients.chunks_mut(dim));
        vectorized!(for (j, (value, gradient)) in outputs.enumerate() {
            for (i, [offset, stretched]) in offsets.iter().enumerate() {
                let (alpha, start) = (self.value_weights[(i, j)], (i * m + j) * dim);
                let weights = self.gradient_weights.get(start..start + dim).unwrap_or(&[]);
                let along = dot(weights, offset);
                *value += factor * (phi[i] * alpha - first[i] * along);
                axpy(gradient, factor * (first[i] * alpha - second[i] * along), stretched);
                axpy(gradient, -factor * first[i] * self.covariance.precision, weights);
            }
        });
    }

    /// The posterior standard deviation of each output at `x`.
    pub fn predict_sds(&self, x: &[f64]) -> Vec<f64> {
        let CrossCovariance { offsets, phi: [phi, first, ..] } = self.covary(x);
        let Design { rank, from_basis, to_basis, metric, .. } = &self.design;
        let n = offsets.len();
        let mut inside = Mat::from_fn(n * (1 + rank), 1, |row, _| match row.checked_sub(n) {
            None => phi[row],
            Some(row) => {
                -first[row / rank]
                    * dot(from_basis.col_as_slice(row % rank), &offsets[row / rank][0])
            }
        });
        self.covariance.inside.solve_lower(inside.as_mut());
        let mut explained = inside.squared_norm_l2();
        if *rank > 0 {
            let mut outside = x.to_vec();
            for k in 0..*rank {
                axpy(&mut outside, -dot(from_basis.col_as_slice(k), x), to_basis.col_as_slice(k));
            }
            let length = self.covariance.precision * metric.compute_norm(&outside);
            let mut column = Mat::from_fn(n, 1, |i, _| length * first[i]);
            self.covariance.outside.solve_lower(column.as_mut());
            explained += column.squared_norm_l2();
        }
        self.amplitudes.iter().map(|sd| sd * (1.0 - explained).max(0.0).sqrt()).collect()
    }
}
