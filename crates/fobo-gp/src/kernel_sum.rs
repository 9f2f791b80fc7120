//! The covariance of a model: a kernel over all the axes, plus perhaps one over each axis alone.
//!
//! The second kind carries main effects. What it learns of an axis holds wherever the others
//! stand, so where axes act alone it needs far fewer points.

use faer::Mat;

use crate::covariance::{KernelDerivatives, ScaledInputs};
use crate::input_warp::{differentiate_input_warp, warp_input};
use crate::simd::{axpy, dot, vectorized};
use crate::{Data, Hyperparameters, Prior};

/// A larger covariance matrix repays threads.
const MAX_SEQUENTIAL_POINTS: usize = 512;

/// One kernel of the sum.
#[derive(Clone)]
struct Term {
    weight: f64,
    axes: std::ops::Range<usize>,
    inputs: ScaledInputs,
    /// The rows of the sum that its derivatives stand for: those that move along its axes.
    slopes: Vec<usize>,
}

impl Term {
    fn row(&self, own: usize) -> usize {
        own.checked_sub(self.inputs.points()).map_or(own, |slope| self.slopes[slope])
    }

    /// Adds a column over its own rows to one over the rows of the sum.
    #[inline(always)]
    fn scatter(&self, own: &[f64], all: &mut [f64]) {
        let (values, slopes) = own.split_at(self.inputs.points());
        axpy(all, self.weight, values);
        for (&row, entry) in self.slopes.iter().zip(slopes) {
            all[row] += self.weight * entry;
        }
    }

    #[inline(always)]
    fn gather(&self, all: &[f64], own: &mut [f64]) {
        let (values, slopes) = own.split_at_mut(self.inputs.points());
        values.copy_from_slice(&all[..values.len()]);
        for (&row, entry) in self.slopes.iter().zip(slopes) {
            *entry = all[row];
        }
    }
}

/// The rows of some data under every kernel of the sum. A value has variance 1.
#[derive(Clone)]
pub struct KernelSum {
    terms: Vec<Term>,
    /// The skew of each axis, or of none. That of labels is 0.
    input_warps: Vec<f64>,
}

/// How one point stands to all the rows.
#[derive(Default)]
pub struct KernelWorkspace {
    profiles: Vec<KernelDerivatives>,
    scratch: Vec<f64>,
    /// The point after skewing, and the slope of each skew there.
    x: Vec<f64>,
    slopes: Vec<f64>,
}

impl KernelSum {
    /// Scales the points and directions of `data` for each kernel.
    pub fn new(data: &Data, prior: &Prior, hyper: &Hyperparameters) -> Self {
        let input_warps = hyper.input_warps.iter().zip(&data.categorical);
        let input_warps: Vec<f64> =
            input_warps.map(|(&skew, &labels)| if labels { 0.0 } else { skew }).collect();
        let map_axes = (!input_warps.is_empty())
            .then(|| data.map_axes(|axis, x| warp_input(x, input_warps[axis])));
        let data = map_axes.as_ref().unwrap_or(data);
        let term = |weight: f64, axes: std::ops::Range<usize>, length: f64| {
            let moves = |&row: &usize| data.directions[row][axes.clone()].iter().any(|&u| u != 0.0);
            let slopes: Vec<usize> = (0..data.slopes.len()).filter(moves).collect();
            let lengths = hyper.offsets[axes.clone()].iter().map(|offset| length + offset);
            let inputs = ScaledInputs::new(data, axes.start, &slopes, prior.kernel, lengths);
            let slopes = slopes.iter().map(|row| data.points.len() + row).collect();
            Term { weight, axes, inputs, slopes }
        };
        let fraction = if prior.main_effects.is_some() {
            1.0 / (1.0 + (-hyper.additive_logit).exp())
        } else {
            0.0
        };
        let mut terms = vec![term(1.0 - fraction, 0..data.dim(), hyper.length)];
        let alone =
            |axis| term(fraction / data.dim() as f64, axis..axis + 1, hyper.additive_length);
        terms.extend((0..data.dim()).filter(|_| fraction > 0.0).map(alone));
        Self { terms, input_warps }
    }

    pub(crate) fn points(&self) -> usize {
        self.terms[0].inputs.points()
    }

    pub(crate) fn rows(&self) -> usize {
        self.terms[0].inputs.rows()
    }

    #[inline(always)]
    fn warp_point(&self, x: &[f64], workspace: &mut KernelWorkspace) {
        workspace.scratch.resize(self.rows(), 0.0);
        x.clone_into(&mut workspace.x);
        workspace.slopes.resize(self.input_warps.len(), 1.0);
        for (axis, &skew) in self.input_warps.iter().enumerate() {
            (workspace.x[axis], workspace.slopes[axis]) = warp_input(x[axis], skew);
        }
    }

    #[inline(always)]
    pub(crate) fn evaluate_kernel_at(&self, x: &[f64], workspace: &mut KernelWorkspace) {
        self.warp_point(x, workspace);
        workspace.profiles.resize_with(self.terms.len(), KernelDerivatives::default);
        for (term, profile) in self.terms.iter().zip(&mut workspace.profiles) {
            term.inputs.evaluate_kernel_at(&workspace.x[term.axes.clone()], profile);
        }
    }

    /// Adds the covariance of every row with the value at `x` to `out`.
    #[inline(always)]
    pub(crate) fn with_value(&self, x: &[f64], workspace: &mut KernelWorkspace, out: &mut [f64]) {
        if self.rows() == self.points() {
            self.warp_point(x, workspace);
            for Term { weight, axes, inputs, .. } in &self.terms {
                inputs.add_covariance_with(
                    &workspace.x[axes.clone()],
                    *weight,
                    &mut workspace.scratch,
                    out,
                );
            }
            return;
        }
        self.evaluate_kernel_at(x, workspace);
        for (term, profile) in self.terms.iter().zip(&workspace.profiles) {
            let own = &mut workspace.scratch[..term.inputs.rows()];
            term.inputs.with_value(profile, own);
            term.scatter(own, out);
        }
    }

    /// The gradient of `weights` · [`Self::with_value`] with respect to the point.
    #[inline(always)]
    pub(crate) fn gradient(&self, workspace: &mut KernelWorkspace, weights: &[f64]) -> Vec<f64> {
        let mut gradient = vec![0.0; self.terms[0].axes.end];
        for (term, profile) in self.terms.iter().zip(&mut workspace.profiles) {
            let own = &mut workspace.scratch[..term.inputs.rows()];
            term.gather(weights, own);
            term.inputs.add_gradient(profile, own, term.weight, &mut gradient[term.axes.clone()]);
        }
        gradient.iter_mut().zip(&workspace.slopes).for_each(|(g, slope)| *g *= slope);
        gradient
    }

    /// The covariance of its rows with each other.
    pub(crate) fn compute_own_covariance(&self) -> Mat<f64> {
        match self.rows() == self.points() && self.points() <= MAX_SEQUENTIAL_POINTS {
            true => self.compute_value_covariance(&self.terms),
            false => self.covariance(self),
        }
    }

    /// The weighted sum of `terms` over data without derivatives.
    fn compute_value_covariance(&self, terms: &[Term]) -> Mat<f64> {
        let n = self.points();
        let (mut k, mut scratch) = (Mat::zeros(n, n), vec![0.0; n]);
        vectorized!(for j in 0..n {
            for term in terms {
                term.inputs.add_covariance_column(
                    j,
                    term.weight,
                    &mut scratch,
                    k.col_as_slice_mut(j),
                );
            }
        });
        for j in 0..n {
            (j + 1..n).for_each(|i| k[(i, j)] = k[(j, i)]);
        }
        k
    }

    /// The covariance of its rows with those of `other`.
    pub fn covariance(&self, other: &KernelSum) -> Mat<f64> {
        let mut k = self.terms[0].inputs.covariance(&other.terms[0].inputs);
        if self.terms.len() > 1 {
            k *= self.terms[0].weight;
        }
        for (term, other) in self.terms.iter().zip(&other.terms).skip(1) {
            let own = term.inputs.covariance(&other.inputs);
            vectorized!(for j in 0..own.ncols() {
                term.scatter(own.col_as_slice(j), k.col_as_slice_mut(other.row(j)));
            });
        }
        k
    }

    /// The derivatives of Σ w∘K, whose value is `total`, with respect to the kernels' parameters.
    pub(crate) fn differentiate(&self, data: &Data, w: Mat<f64>, total: f64) -> Hyperparameters {
        let joint = &self.terms[0];
        let (offsets, input_warps) = (vec![0.0; data.dim()], vec![0.0; self.input_warps.len()]);
        let mut slopes = Hyperparameters { offsets, input_warps, ..Hyperparameters::default() };
        let differentiate_input_warp = |axis: usize, x| {
            if data.categorical[axis] {
                (0.0, 0.0)
            } else {
                differentiate_input_warp(x, self.input_warps[axis])
            }
        };
        let motion =
            (!self.input_warps.is_empty()).then(|| data.map_axes(differentiate_input_warp));
        // Adds what a term says of each axis, and gives its derivative by the common lengthscale.
        let mut accumulate = |term: &Term| {
            let rows: Vec<usize> = term.slopes.iter().map(|row| row - self.points()).collect();
            let motion = motion.as_ref().map(|m| term.inputs.like(m, term.axes.start, &rows));
            let by_axes = if term.slopes.is_empty() {
                vectorized!(term.inputs.differentiate_values(&w, motion.as_ref()))
            } else {
                let mut own = Mat::zeros(term.inputs.rows(), term.inputs.rows());
                for j in 0..own.ncols() {
                    term.gather(w.col_as_slice(term.row(j)), own.col_as_slice_mut(j));
                }
                term.inputs.differentiate(own, motion.as_ref())
            };
            for (axis, [by_length, by_motion]) in term.axes.clone().zip(&by_axes) {
                slopes.offsets[axis] += term.weight * by_length;
                if let Some(skew) = slopes.input_warps.get_mut(axis) {
                    *skew += term.weight * by_motion;
                }
            }
            term.weight * by_axes.iter().map(|[by_length, _]| by_length).sum::<f64>()
        };
        let additive_length = self.terms[1..].iter().map(&mut accumulate).sum();
        slopes.length = accumulate(joint);
        slopes.additive_length = additive_length;
        if self.terms.len() > 1 {
            // Raising the odds moves K away from the first kernel, at the rate of its weight.
            let (k, factor) = match self.rows() == self.points() {
                true => (self.compute_value_covariance(&self.terms[..1]), 1.0),
                false => (joint.inputs.covariance(&joint.inputs), joint.weight),
            };
            let own: f64 = (0..k.ncols()).map(|j| dot(k.col_as_slice(j), w.col_as_slice(j))).sum();
            slopes.additive_logit = joint.weight * total - factor * own;
        }
        slopes
    }
}
