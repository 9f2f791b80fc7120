//! Covariances between values and derivatives, and their derivatives.
//!
//! | Symbol | Meaning |
//! |---|---|
//! | z, u | a point and a direction, divided by the lengthscales |
//! | φ | the kernel at s = ‖z − z′‖²/2, with derivatives φ′, φ″, φ‴ |
//! | a, b | u·(z − z′) and u′·(z′ − z) |
//!
//! Two values covary by φ, a derivative and a value by φ′a, and two derivatives by φ″ab − φ′u·u′.
//! Rows are ordered with every value before every derivative.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::prelude::*;
use faer::{Accum, Par};

use crate::data::find_slope_rows;
use crate::simd::{axpy, dot, sum_over, vectorized};
use crate::{Data, Kernel, threads};

/// The points whose columns one thread takes at a time.
const BLOCK_POINTS: usize = 64;
/// What the kernel itself costs, beside the distance.
const FLOPS_PER_ENTRY: usize = 30;

/// The functionals of some data, scaled by the lengthscales. Each axis is one column.
#[derive(Clone)]
pub struct ScaledInputs {
    pub(crate) kernel: Kernel,
    pub(crate) inverse_lengths: Vec<f64>,
    /// The most that an axis adds to the distance: one lengthscale's inverse for labels.
    pub(crate) caps: Vec<f64>,
    pub(crate) z: Mat<f64>,
    u: Mat<f64>,
    point_indices: Vec<usize>,
    /// u·z for each derivative, at its own point.
    offsets: Vec<f64>,
}

/// The kernel and its derivatives between one point and all the inputs.
#[derive(Default)]
pub struct KernelDerivatives {
    z: Vec<f64>,
    phi: [Vec<f64>; 4],
    a: Vec<f64>,
}

fn product(out: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>, sign: f64) {
    matmul(out, Accum::Replace, left, right, sign, Par::Seq);
}

impl ScaledInputs {
    /// The values and the given derivatives of `data`, on one axis for each of the log `lengths`,
    /// counted from `first`.
    pub fn new(
        data: &Data,
        first: usize,
        slopes: &[usize],
        kernel: Kernel,
        lengths: impl Iterator<Item = f64>,
    ) -> Self {
        Self::scaled(data, first, slopes, kernel, lengths.map(|log| (-log).exp()).collect())
    }

    /// Other data at the same lengthscales.
    pub fn like(&self, data: &Data, first: usize, slopes: &[usize]) -> Self {
        Self::scaled(data, first, slopes, self.kernel, self.inverse_lengths.clone())
    }

    fn scaled(
        data: &Data,
        first: usize,
        slopes: &[usize],
        kernel: Kernel,
        inverse_lengths: Vec<f64>,
    ) -> Self {
        let dim = inverse_lengths.len();
        let scaled = |v: &[f64], axis: usize| v[first + axis] * inverse_lengths[axis];
        let z = Mat::from_fn(data.points.len(), dim, |i, axis| scaled(&data.points[i], axis));
        let u =
            Mat::from_fn(slopes.len(), dim, |r, axis| scaled(&data.directions[slopes[r]], axis));
        let point_indices: Vec<usize> = slopes.iter().map(|&row| data.point_indices[row]).collect();
        let offset = |(r, &i)| (0..dim).map(|axis| u[(r, axis)] * z[(i, axis)]).sum();
        let offsets = point_indices.iter().enumerate().map(offset).collect();
        let cap = |(&labels, &inverse): (&bool, &f64)| if labels { inverse } else { f64::INFINITY };
        let caps = data.categorical[first..].iter().zip(&inverse_lengths).map(cap).collect();
        Self { kernel, inverse_lengths, caps, z, u, point_indices, offsets }
    }

    pub fn points(&self) -> usize {
        self.z.nrows()
    }

    pub fn rows(&self) -> usize {
        self.z.nrows() + self.u.nrows()
    }

    /// Fills `profile` for the point `x`, which is not yet scaled.
    #[inline(always)]
    pub fn evaluate_kernel_at(&self, x: &[f64], profile: &mut KernelDerivatives) {
        profile.z.clear();
        profile.z.extend(x.iter().zip(&self.inverse_lengths).map(|(x, inverse)| x * inverse));
        self.complete(profile);
    }

    #[inline(always)]
    fn evaluate_kernel_at_input(
        &self,
        other: &ScaledInputs,
        point: usize,
        profile: &mut KernelDerivatives,
    ) {
        profile.z.clear();
        profile.z.extend(other.z.row(point).iter());
        self.complete(profile);
    }

    #[inline(always)]
    fn complete(&self, KernelDerivatives { z, phi, a }: &mut KernelDerivatives) {
        phi[0].clear();
        phi.iter_mut().for_each(|order| order.resize(self.points(), 0.0));
        a.clone_from(&self.offsets);
        for (axis, (&here, &cap)) in z.iter().zip(&self.caps).enumerate() {
            for (s, &there) in phi[0].iter_mut().zip(self.z.col_as_slice(axis)) {
                *s += half_square(there - here, cap);
            }
            axpy(a, -here, self.u.col_as_slice(axis));
        }
        self.kernel.evaluate(phi);
    }

    /// The covariance of every row with the value at the profile's point.
    #[inline(always)]
    pub fn with_value(
        &self,
        KernelDerivatives { phi, a, .. }: &KernelDerivatives,
        out: &mut [f64],
    ) {
        let (values, slopes) = out.split_at_mut(self.points());
        values.copy_from_slice(&phi[0]);
        for ((out, &point_index), a) in slopes.iter_mut().zip(&self.point_indices).zip(a) {
            *out = phi[1][point_index] * a;
        }
    }

    /// Adds `factor` times the gradient of `weights` · [`Self::with_value`], with respect to the
    /// unscaled point. The weights are used up.
    #[inline(always)]
    pub fn add_gradient(
        &self,
        profile: &KernelDerivatives,
        weights: &mut [f64],
        factor: f64,
        gradient: &mut [f64],
    ) {
        let KernelDerivatives { z, phi, a } = profile;
        let (pull, turn) = weights.split_at_mut(self.points());
        for (weight, phi) in pull.iter_mut().zip(&phi[1]) {
            *weight *= phi;
        }
        for ((weight, &point_index), a) in turn.iter_mut().zip(&self.point_indices).zip(a) {
            pull[point_index] += *weight * phi[2][point_index] * a;
            *weight *= phi[1][point_index];
        }
        for (axis, &here) in z.iter().enumerate().filter(|(k, _)| self.caps[*k].is_infinite()) {
            let radial = sum_over(pull, self.z.col_as_slice(axis), |w, there| w * (here - there));
            let along = dot(turn, self.u.col_as_slice(axis));
            gradient[axis] += factor * (radial - along) * self.inverse_lengths[axis];
        }
    }

    /// For each derivative of `other`, a column of −z·u′ above u·u′.
    fn products(&self, other: &ScaledInputs, out: MatMut<'_, f64>) {
        let (values, slopes) = out.split_at_row_mut(self.points());
        product(values, self.z.as_ref(), other.u.transpose(), -1.0);
        product(slopes, self.u.as_ref(), other.u.transpose(), 1.0);
    }

    /// The covariance of its rows with those of `other`.
    pub fn covariance(&self, other: &ScaledInputs) -> Mat<f64> {
        let columns = other.points();
        let mut k = Mat::zeros(self.rows(), other.rows());
        self.products(other, k.as_mut().subcols_mut(columns, other.u.nrows()));
        // Each block of the other's points fills its own columns of values and of derivatives.
        let (mut values, mut slopes) = k.as_mut().split_at_col_mut(columns);
        let mut blocks = Vec::new();
        for start in (0..columns).step_by(BLOCK_POINTS) {
            let points = start..columns.min(start + BLOCK_POINTS);
            let count = find_slope_rows(&other.point_indices, points.end - 1).end
                - find_slope_rows(&other.point_indices, start).start;
            let (own_values, own_slopes);
            (own_values, values) = values.split_at_col_mut(points.len());
            (own_slopes, slopes) = slopes.split_at_col_mut(count);
            blocks.push((points, own_values, own_slopes));
        }
        let flops = self.points() * columns * (FLOPS_PER_ENTRY + 4 * self.caps.len());
        threads::for_each(blocks.into_iter(), flops, |(points, values, slopes)| {
            self.fill(other, points, values, slopes);
        });
        k
    }

    /// Completes the columns of these points of `other`. Those of its derivatives hold their products.
    fn fill(
        &self,
        other: &ScaledInputs,
        points: Range<usize>,
        values: MatMut<'_, f64>,
        slopes: MatMut<'_, f64>,
    ) {
        let (mut profile, mut columns) = (KernelDerivatives::default(), slopes.col_iter_mut());
        vectorized!(for (point, column) in points.zip(values.col_iter_mut()) {
            self.evaluate_kernel_at_input(other, point, &mut profile);
            self.with_value(&profile, contiguous(column));
            let KernelDerivatives { phi, a, .. } = &profile;
            for (q, column) in find_slope_rows(&other.point_indices, point).zip(&mut columns) {
                let (b, slopes) = contiguous(column).split_at_mut(self.points());
                b.iter_mut().for_each(|b| *b += other.offsets[q]);
                for ((entry, &j), a) in slopes.iter_mut().zip(&self.point_indices).zip(a) {
                    *entry = phi[2][j] * a * b[j] - phi[1][j] * *entry;
                }
                b.iter_mut().zip(&phi[1]).for_each(|(b, phi)| *b *= phi);
            }
        });
    }

    /// For each axis and a symmetric `w`, the derivatives of Σ w∘K with respect to the log
    /// lengthscale, and as the inputs move along that axis at the rates in `motion`.
    ///
    /// This is reverse-mode differentiation by hand: the weights on s, a and u·u′ come first, and
    /// each of those is a sum over the axes. The cost is that of one more covariance matrix.
    pub fn differentiate(&self, mut w: Mat<f64>, motion: Option<&ScaledInputs>) -> Vec<[f64; 2]> {
        let (n, m, dim) = (self.points(), self.u.nrows(), self.caps.len());
        let mut products = Mat::zeros(n + m, m);
        self.products(self, products.as_mut());
        let (mut total, mut profile) = (vec![[0.0; 2]; dim], KernelDerivatives::default());
        let (mut on_s, mut on_a, mut on_offsets) = (vec![0.0; n], vec![0.0; m], vec![0.0; m]);
        let (mut with_b, mut with_uu) = (vec![0.0; m], vec![0.0; m]);
        vectorized!(for point in 0..n {
            self.evaluate_kernel_at_input(self, point, &mut profile);
            let KernelDerivatives { z, phi, a } = &profile;
            for ((on_s, w), phi) in on_s.iter_mut().zip(w.col_as_slice(point)).zip(&phi[1]) {
                *on_s = w * phi;
            }
            with_b.fill(0.0);
            with_uu.fill(0.0);
            for q in find_slope_rows(&self.point_indices, point) {
                let (b, uu) = products.col_as_slice_mut(q).split_at_mut(n);
                let (of_values, of_slopes) = w.col_as_slice_mut(n + q).split_at_mut(n);
                for j in 0..n {
                    b[j] += self.offsets[q];
                    on_s[j] += of_values[j] * phi[2][j] * b[j];
                }
                for (r, (w, &j)) in of_slopes.iter_mut().zip(&self.point_indices).enumerate() {
                    with_b[r] += *w * b[j];
                    with_uu[r] += *w * uu[r];
                    *w *= -phi[1][j];
                }
            }
            let of_slopes = &mut w.col_as_slice_mut(point)[n..];
            for (r, (w, &j)) in of_slopes.iter_mut().zip(&self.point_indices).enumerate() {
                on_s[j] += phi[2][j] * (*w * a[r] - with_uu[r]) + phi[3][j] * a[r] * with_b[r];
                // Twice, since b is a with the two rows exchanged.
                on_a[r] = 2.0 * (*w * phi[1][j] + phi[2][j] * with_b[r]);
                *w = -on_a[r];
            }
            axpy(&mut on_offsets, 1.0, &on_a);
            for (axis, (&here, &cap)) in z.iter().zip(&self.caps).enumerate() {
                // Each pair of points is taken once and counted twice.
                let term = |w: f64, there: f64| w * half_square(there - here, cap);
                let column = self.z.col_as_slice(axis);
                total[axis][0] -= 4.0 * sum_over(&on_s[..point], column, term);
                if let Some(motion) = motion {
                    let pull = sum_over(&on_s, column, |w, there| w * (here - there));
                    total[axis][1] += 2.0 * pull * motion.z[(point, axis)];
                }
            }
        });
        // The derivative rows of `w` now weigh u·z and u·u′.
        let pulled = |by: &ScaledInputs| {
            let mut pulled =
                Mat::from_fn(m, dim, |r, axis| on_offsets[r] * by.z[(self.point_indices[r], axis)]);
            matmul(&mut pulled, Accum::Add, w.submatrix(n, 0, m, n), &by.z, 1.0, Par::Seq);
            matmul(&mut pulled, Accum::Add, w.submatrix(n, n, m, m), &by.u, 1.0, Par::Seq);
            pulled
        };
        let along =
            |a: &Mat<f64>, b: &Mat<f64>, axis| dot(a.col_as_slice(axis), b.col_as_slice(axis));
        let (own, moved) = (pulled(self), motion.map(|motion| (motion, pulled(motion))));
        for (axis, [by_length, by_motion]) in total.iter_mut().enumerate() {
            // Every term is proportional to the lengthscale to the power −2.
            *by_length -= 2.0 * along(&self.u, &own, axis);
            if let Some((motion, moved)) = &moved {
                *by_motion += along(&motion.u, &own, axis) + along(&self.u, moved, axis);
            }
        }
        total
    }
}

#[inline(always)]
fn contiguous(column: ColMut<'_, f64>) -> &mut [f64] {
    column.try_as_col_major_mut().expect("a matrix stores each column in one piece").as_slice_mut()
}

#[inline(always)]
pub(crate) fn half_square(difference: f64, cap: f64) -> f64 {
    let size = if difference.abs() < cap { difference } else { cap };
    0.5 * size * size
}
