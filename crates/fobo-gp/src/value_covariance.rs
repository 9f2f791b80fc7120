//! Covariances among values alone. Most data have no derivatives, and these loops then skip the
//! kernel's higher derivatives and half of each symmetric matrix.

use faer::Mat;

use crate::covariance::{ScaledInputs, half_square};
use crate::simd::{dot, sum_over};

impl ScaledInputs {
    /// Sets `s` to half the squared distances of its first points from the scaled point `z`.
    #[inline(always)]
    fn compute_distances(&self, z: impl Iterator<Item = f64>, s: &mut [f64]) {
        for (axis, (here, &cap)) in z.zip(&self.caps).enumerate() {
            for (s, &there) in s.iter_mut().zip(self.z.col_as_slice(axis)) {
                *s = half_square(there - here, cap) + if axis == 0 { 0.0 } else { *s };
            }
        }
    }

    /// Adds `weight` times the covariance of its values with that at the unscaled point `x` to `out`.
    #[inline(always)]
    pub fn add_covariance_with(
        &self,
        x: &[f64],
        weight: f64,
        scratch: &mut [f64],
        out: &mut [f64],
    ) {
        self.compute_distances(
            x.iter().zip(&self.inverse_lengths).map(|(x, inverse)| x * inverse),
            scratch,
        );
        self.kernel.update(scratch, out, |[phi, ..], out| out + weight * phi);
    }

    /// Adds `weight` times the covariance of value `point` with itself and the earlier ones to `out`.
    #[inline(always)]
    pub fn add_covariance_column(
        &self,
        point: usize,
        weight: f64,
        scratch: &mut [f64],
        out: &mut [f64],
    ) {
        // Whole vectors are faster than a remainder loop.
        let scratch = &mut scratch[..(point + 1).next_multiple_of(8).min(self.points())];
        self.compute_distances(self.z.row(point).iter().copied(), scratch);
        self.kernel.update(scratch, out, |[phi, ..], out| out + weight * phi);
    }

    /// [`Self::differentiate`] for data without derivatives.
    #[inline(always)]
    pub fn differentiate_values(
        &self,
        w: &Mat<f64>,
        motion: Option<&ScaledInputs>,
    ) -> Vec<[f64; 2]> {
        let mut total = vec![[0.0; 2]; self.caps.len()];
        let [mut s, mut on_s] = [(); 2].map(|()| vec![0.0; self.points()]);
        for point in 1..self.points() {
            let (s, on_s) = (&mut s[..point], &mut on_s[..point]);
            self.compute_distances(self.z.row(point).iter().copied(), s);
            on_s.copy_from_slice(&w.col_as_slice(point)[..point]);
            self.kernel.update(s, on_s, |[_, slope, ..], w| w * slope);
            for (axis, &cap) in self.caps.iter().enumerate() {
                // Each pair of points is taken once and counted twice.
                let (column, here) = (self.z.col_as_slice(axis), self.z[(point, axis)]);
                total[axis][0] -=
                    4.0 * sum_over(on_s, column, |w, there| w * half_square(there - here, cap));
                if let Some(motion) = motion {
                    let rates = motion.z.col_as_slice(axis);
                    for ((s, there), rate) in s.iter_mut().zip(column).zip(rates) {
                        *s = (here - there) * (rates[point] - rate);
                    }
                    total[axis][1] += 2.0 * dot(on_s, s);
                }
            }
        }
        total
    }
}
