//! The posterior of a Gaussian process.
//!
//! | Symbol | Meaning |
//! |---|---|
//! | K | the covariance of the rows at unit amplitude, noise included |
//! | t | the warped rows, less the prior mean |
//! | α | K⁻¹t |
//! | σ² | the most likely amplitude, tᵀα / rows |

use faer::Mat;

use crate::cholesky::Cholesky;
use crate::data::find_slope_rows;
use crate::kernel_sum::{KernelSum, KernelWorkspace};
use crate::simd::{axpy, dot, vectorized};
use crate::trend::Trend;
use crate::warp::Targets;
use crate::{Data, Hyperparameters, Mean, Prior, Warp};

/// What is added to the diagonal, relative to it, in each try at a factor.
const JITTERS: [f64; 4] = [0.0, 1e-10, 1e-8, 1e-5];
/// What a trend adds to the diagonal, relative to its own variance, to cover its rounding.
const TREND_JITTER: f64 = 1e-12;
/// Below this fraction of the prior variance, a posterior variance is rounding error.
const MIN_VARIANCE: f64 = 1e-15;

/// The posterior at a point, in warped units. The gradients are empty unless they were asked for.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
    pub mean_gradient: Vec<f64>,
    pub sd_gradient: Vec<f64>,
}

/// A Gaussian process conditioned on values and derivatives.
#[derive(Clone)]
pub struct Gp {
    data: Data,
    pub(crate) prior: Prior,
    hyper: Hyperparameters,
    warp: Warp,
    pub(crate) targets: Targets,
    pub(crate) inputs: KernelSum,
    pub(crate) trend: Trend,
    pub(crate) factor: Cholesky,
    /// The row of the factor for each row of the inputs. They differ after an append.
    slots: Vec<usize>,
    /// The noise on each row: relative to its prior variance, and that variance.
    pub(crate) diagonal: Vec<(f64, f64)>,
    pub(crate) alpha: Vec<f64>,
    /// The prior mean is a level, plus this multiple of a basis function.
    level: f64,
    basis_weight: f64,
    pub(crate) amplitude: f64,
}

/// The value that a prior mean sits at, if it is a quantile.
pub(crate) fn quantile_row(mean: Mean, values: &[f64]) -> Option<usize> {
    let Mean::Quantile(fraction) = mean else { return None };
    let mut order: Vec<usize> = (0..values.len()).collect();
    let rank = (fraction * (values.len() - 1) as f64).round() as usize;
    Some(*order.select_nth_unstable_by(rank, |&a, &b| values[a].total_cmp(&values[b])).1)
}

/// The mean of the error variances that were told.
pub(crate) fn known_variance(targets: &Targets) -> Option<f64> {
    let known = targets.variances.iter().filter(|&&variance| variance > 0.0);
    let mean = known.clone().sum::<f64>() / known.count() as f64;
    (mean > 0.0).then_some(mean)
}

impl Gp {
    /// Conditions on `data`, unless it is empty or no jitter makes its matrix positive definite.
    pub fn new(data: Data, prior: &Prior, hyper: &Hyperparameters) -> Option<Self> {
        data.points.first()?;
        let warp = Warp::new(prior, &data, hyper.warp_scale);
        let targets = warp.targets(&data);
        let (inputs, trend) =
            (KernelSum::new(&data, prior, hyper), Trend::new(&data, prior, hyper));
        // Known errors share out the noise among the values. The fit sets its level to theirs.
        let known = known_variance(&targets);
        // A value without one gets their mean.
        let fraction = |&variance: &f64| {
            known.filter(|_| variance > 0.0).map_or(1.0, |mean| (variance / mean).max(1e-6))
        };
        let noise = targets.variances.iter().map(|variance| hyper.noise.exp() * fraction(variance));
        let noise: Vec<f64> =
            noise.chain(data.slopes.iter().map(|_| hyper.derivative_noise.exp())).collect();
        let (factor, diagonal) = JITTERS.iter().find_map(|jitter| {
            let mut k = inputs.compute_own_covariance();
            let diagonal = noise.iter().enumerate().map(|(i, &noise)| (noise, k[(i, i)])).collect();
            complete(&mut k, &trend, *jitter, |i| noise[i]);
            Some((Cholesky::new(k)?, diagonal))
        })?;
        let slots = (0..data.rows()).collect();
        let (prior, hyper, alpha) = (*prior, hyper.clone(), Vec::new());
        let (level, basis_weight, amplitude) = (0.0, 0.0, 0.0);
        Self {
            data,
            prior,
            hyper,
            warp,
            targets,
            inputs,
            trend,
            factor,
            slots,
            diagonal,
            alpha,
            level,
            basis_weight,
            amplitude,
        }
        .solve_weights()
    }

    /// Whether [`Self::extend_to`] can reach `data` from here with these settings.
    pub fn can_extend_to(&self, data: &Data, prior: &Prior, hyper: &Hyperparameters) -> bool {
        (&self.prior, &self.hyper) == (prior, hyper) && data.extends(&self.data)
    }

    /// Conditions on `data`, which begins with its own points, by appending to the factor. The
    /// result has the same bits whether the points arrive together or one by one.
    pub fn extend_to(mut self, data: Data) -> Option<Self> {
        for point in self.data.points.len()..data.points.len() {
            let noise = self.hyper.noise.exp();
            self = self.append_rows(&data.select([point]), noise)?;
        }
        self.warp = Warp::new(&self.prior, &data, self.hyper.warp_scale);
        self.targets = self.warp.targets(&data);
        self.data = data;
        self.solve_weights()
    }

    /// The model once the values at `points` have come out as it expects. Its mean stays, and its
    /// uncertainty about those points is gone, which steers a search away from running trials.
    pub fn condition_on_fantasies(&self, points: &[Vec<f64>]) -> Option<Self> {
        let mut extra = Data::new(self.data.categorical.clone());
        points.iter().for_each(|point| extra.push(point.clone(), 0.0, 0.0));
        let mut gp = self.clone().append_rows(&extra, JITTERS[1])?;
        let n = self.inputs.points();
        gp.alpha.splice(n..n, points.iter().map(|_| 0.0));
        Some(gp)
    }

    /// Grows the inputs and the factor. The targets and α are left to the caller.
    fn append_rows(mut self, extra: &Data, noise: f64) -> Option<Self> {
        let new = KernelSum::new(extra, &self.prior, &self.hyper);
        let trend = Trend::new(extra, &self.prior, &self.hyper);
        let mut cross = self.inputs.covariance(&new);
        self.trend.add_covariance(&trend, &mut cross);
        let cross = self.in_factor_order(cross);
        let mut corner = new.covariance(&new);
        let (old, added) = (self.slots.len(), new.points());
        let noise = |i: usize| if i < added { noise } else { self.hyper.derivative_noise.exp() };
        complete(&mut corner, &trend, 0.0, noise);
        self.factor = self.factor.append(cross.as_ref(), corner.as_ref())?;

        let n = self.inputs.points();
        self.slots.splice(n..n, old..old + added);
        self.slots.extend(old + added..old + new.rows());
        for (i, point) in extra.points.iter().enumerate() {
            self.data.push(point.clone(), extra.values[i], 0.0);
            for row in find_slope_rows(&extra.point_indices, i) {
                self.data.push_slope(extra.directions[row].clone(), extra.slopes[row]);
            }
        }
        self.inputs = KernelSum::new(&self.data, &self.prior, &self.hyper);
        self.trend = Trend::new(&self.data, &self.prior, &self.hyper);
        Some(self)
    }

    /// Finds the prior mean by generalized least squares, then α and σ².
    fn solve_weights(mut self) -> Option<Self> {
        let (n, rows) = (self.inputs.points(), &self.targets.rows);
        let basis =
            Vec::from_iter(self.data.points.iter().map(|x| self.evaluate_basis(x, rows.len() > n)));
        let columns = Mat::from_fn(rows.len(), 3, |i, j| match (j, i.checked_sub(n)) {
            (0, _) => rows[i],
            (1, slope) => f64::from(slope.is_none()),
            (_, None) => basis[i].0,
            (_, Some(row)) => {
                dot(&basis[self.data.point_indices[row]].1, &self.data.directions[row])
            }
        });
        let mut white = self.in_factor_order(columns);
        self.factor.solve_lower(white.as_mut());
        let [t, ones, white_basis] = [0, 1, 2].map(|j| white.col_as_slice(j));
        // With a quantile as the mean, the basis is measured from its own.
        let heights = Vec::from_iter(basis.iter().map(|(height, _)| *height));
        let fit_level = |column: &[f64]| dot(column, ones) / dot(ones, ones);
        let level = quantile_row(self.prior.mean, &self.data.values)
            .map_or_else(|| fit_level(t), |row| rows[row]);
        let basis_level = quantile_row(self.prior.mean, &heights)
            .map_or_else(|| fit_level(white_basis), |row| heights[row]);
        let mut shape = white_basis.to_vec();
        axpy(&mut shape, -basis_level, ones);
        let overlap = dot(t, &shape) - level * dot(ones, &shape);
        let shrinkage = self.data.mean_basis.as_ref().map_or(1.0, |basis| basis.shrinkage);
        self.basis_weight = shrinkage * (overlap / (dot(&shape, &shape) + 1e-9)).max(0.0);
        self.level = level - self.basis_weight * basis_level;
        let residual =
            |i: usize, _| t[i] - self.level * ones[i] - self.basis_weight * white_basis[i];
        let mut alpha = Mat::from_fn(rows.len(), 1, residual);
        // Flat data say nothing of the amplitude. Any will do that leaves room for uncertainty.
        let fitted = (alpha.squared_norm_l2() / rows.len() as f64).max(1e-30);
        self.amplitude = if self.data.is_flat() { 1.0 } else { fitted };
        self.factor.solve_upper(alpha.as_mut());
        self.alpha = self.in_site_order(alpha.col_as_slice(0));
        (self.amplitude.is_finite() && self.alpha.iter().all(|a| a.is_finite())).then_some(self)
    }

    /// The value and the gradient of the prior mean's basis: the data's own, or a round quadratic.
    fn evaluate_basis(&self, x: &[f64], with_gradient: bool) -> (f64, Vec<f64>) {
        if let Some(basis) = &self.data.mean_basis {
            return (basis.function)(x, with_gradient);
        }
        let Mean::Quadratic(center) = self.prior.mean else { return (0.0, Vec::new()) };
        let offset = |(x, &labels): (&f64, &bool)| if labels { 0.0 } else { x - center };
        let gradient: Vec<f64> = x.iter().zip(&self.data.categorical).map(offset).collect();
        (0.5 * dot(&gradient, &gradient), gradient)
    }

    /// Adds the covariance of the rows with the value at `x` to `k`.
    #[inline(always)]
    fn covary(&self, x: &[f64], workspace: &mut KernelWorkspace, k: &mut [f64]) {
        self.inputs.with_value(x, workspace, k);
        self.trend.with_value(x, k);
    }

    /// The posterior mean at `x`, given the covariance `k` of the rows with its value.
    #[inline(always)]
    fn mean(&self, x: &[f64], k: &[f64]) -> f64 {
        self.level + self.basis_weight * self.evaluate_basis(x, false).0 + dot(k, &self.alpha)
    }

    #[inline(always)]
    fn mean_gradient(&self, x: &[f64], workspace: &mut KernelWorkspace) -> Vec<f64> {
        self.inputs.evaluate_kernel_at(x, workspace);
        let mut gradient = self.inputs.gradient(workspace, &self.alpha);
        self.trend.add_gradient(x, &self.alpha, 0.0, &mut gradient);
        axpy(&mut gradient, self.basis_weight, &self.evaluate_basis(x, true).1);
        gradient
    }

    fn in_factor_order(&self, mut columns: Mat<f64>) -> Mat<f64> {
        if !self.slots.is_sorted() {
            for j in 0..columns.ncols() {
                let column = columns.col_as_slice_mut(j);
                column.to_vec().iter().zip(&self.slots).for_each(|(&x, &slot)| column[slot] = x);
            }
        }
        columns
    }

    fn in_site_order(&self, column: &[f64]) -> Vec<f64> {
        self.slots.iter().map(|&slot| column[slot]).collect()
    }

    /// The points that it is conditioned on.
    pub fn get_points(&self) -> &[Vec<f64>] {
        &self.data.points
    }

    /// Its hyperparameters.
    pub fn hyper(&self) -> &Hyperparameters {
        &self.hyper
    }

    /// Whether its covariance has a part in which each axis acts alone.
    pub fn has_main_effects(&self) -> bool {
        self.prior.main_effects.is_some()
    }

    /// The map from values to the units of its predictions.
    pub fn warp(&self) -> &Warp {
        &self.warp
    }

    /// The standard deviation of a value far from the data, about any trend, in warped units.
    pub fn prior_sd(&self) -> f64 {
        self.amplitude.sqrt()
    }

    /// The standard deviation of the noise on a value, in warped units.
    pub fn noise_sd(&self) -> f64 {
        (self.amplitude * self.hyper.noise.exp()).sqrt()
    }

    /// The fraction of a new value's variance that the data leave unexplained, on average over `points`.
    pub fn compute_unexplained_variance(&self, points: &[Vec<f64>]) -> f64 {
        let variance: f64 = self.predict(points, false).iter().map(|at| at.sd * at.sd).sum();
        let noise = self.hyper.noise.exp();
        (variance / points.len() as f64 / self.amplitude + noise) / (1.0 + noise)
    }

    /// The posterior mean at `x`, and its gradient. This needs no solve.
    pub fn predict_mean(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let (mut workspace, mut k) = (KernelWorkspace::default(), vec![0.0; self.alpha.len()]);
        vectorized!({
            self.covary(x, &mut workspace, &mut k);
            (self.mean(x, &k), self.mean_gradient(x, &mut workspace))
        })
    }

    /// The posterior mean alone, at each point.
    pub fn means(&self, points: &[Vec<f64>]) -> Vec<f64> {
        let (mut workspace, mut k) = (KernelWorkspace::default(), vec![0.0; self.alpha.len()]);
        let mut means = Vec::with_capacity(points.len());
        vectorized!(for x in points {
            k.fill(0.0);
            self.covary(x, &mut workspace, &mut k);
            means.push(self.mean(x, &k));
        });
        means
    }

    /// The posterior mean at each of its own points: the values with their noise taken out.
    pub fn predict_training_means(&self) -> Vec<f64> {
        let noise = |i: usize| self.diagonal.get(i).filter(|_| self.data.errors[i] > 0.0);
        let noise = |i: usize| noise(i).map_or(self.hyper.noise.exp(), |(noise, _)| *noise);
        let rows = &self.targets.rows[..self.targets.variances.len()];
        rows.iter().enumerate().map(|(i, t)| t - noise(i) * self.alpha[i]).collect()
    }

    /// The posterior at each point, all in one solve.
    pub fn predict(&self, points: &[Vec<f64>], gradients: bool) -> Vec<Moments> {
        let mut k = Mat::zeros(self.alpha.len(), points.len());
        let mut moments = vec![Moments::default(); points.len()];
        let mut workspace = KernelWorkspace::default();
        vectorized!(for (j, (x, moments)) in points.iter().zip(&mut moments).enumerate() {
            self.covary(x, &mut workspace, k.col_as_slice_mut(j));
            moments.mean = self.mean(x, k.col_as_slice(j));
        });
        let mut k = self.in_factor_order(k);
        self.factor.solve_lower(k.as_mut());
        vectorized!(for (j, moments) in moments.iter_mut().enumerate() {
            let explained = dot(k.col_as_slice(j), k.col_as_slice(j));
            let unexplained = 1.0 + self.trend.variance(&points[j]) - explained;
            moments.sd = (self.amplitude * unexplained.max(MIN_VARIANCE)).sqrt();
        });
        if gradients {
            self.factor.solve_upper(k.as_mut());
            vectorized!(for (j, (x, moments)) in points.iter().zip(&mut moments).enumerate() {
                moments.mean_gradient = self.mean_gradient(x, &mut workspace);
                let weights = self.in_site_order(k.col_as_slice(j));
                moments.sd_gradient = self.inputs.gradient(&mut workspace, &weights);
                self.trend.add_gradient(x, &weights, -0.5, &mut moments.sd_gradient);
                moments.sd_gradient.iter_mut().for_each(|g| *g *= -self.amplitude / moments.sd);
            });
        }
        moments
    }

    /// The prediction of each observed value, noise included, from all the other points.
    pub fn leave_one_out(&self) -> Vec<Moments> {
        let (inverse, n) = (self.factor.inverse(), self.inputs.points());
        let entry = |a: usize, b: usize| {
            let (a, b) = (self.slots[a], self.slots[b]);
            inverse[(a.max(b), a.min(b))]
        };
        let without = |point: usize| {
            // A point leaves with its derivatives, which would give its value away. With the value
            // last in the block, one triangular solve isolates it.
            let slopes = find_slope_rows(&self.data.point_indices, point).map(|row| n + row);
            let rows: Vec<usize> = slopes.chain([point]).collect();
            let last = rows.len() - 1;
            let block =
                Cholesky::new(Mat::from_fn(last + 1, last + 1, |a, b| entry(rows[a], rows[b])))?;
            let column =
                |i: usize, j| if j == 0 { self.alpha[rows[i]] } else { f64::from(i == last) };
            let mut white = Mat::from_fn(last + 1, 2, column);
            block.solve_lower(white.as_mut());
            let (error, sd) = (white[(last, 0)] * white[(last, 1)], white[(last, 1)]);
            Some((self.targets.rows[point] - error, sd))
        };
        let moments = |point| {
            let (mean, sd) = without(point).unwrap_or((self.level, 1.0));
            Moments { mean, sd: sd * self.amplitude.sqrt(), ..Moments::default() }
        };
        (0..n).map(moments).collect()
    }
}

/// Adds the noise and the trend to the kernel's matrix of some rows.
///
/// Noise is relative to each row's variance under the kernel, which bounds the condition number of
/// the matrix scaled to a unit diagonal, however close the points are (Marchildon and Zingg, 2024).
fn complete(k: &mut Mat<f64>, trend: &Trend, jitter: f64, noise: impl Fn(usize) -> f64) {
    for i in 0..k.nrows() {
        k[(i, i)] *= 1.0 + (noise(i) + jitter);
        k[(i, i)] += (TREND_JITTER + jitter) * trend.row_variance(i);
    }
    trend.add_covariance(trend, k);
}
