//! The Jacobian of the residuals at a trial, by weighted linear regression on its neighbors.
//!
//! At a step s, a linear model errs by a truncation term of order ‖s‖² and by the noise of the
//! residuals, so a trial's weight is 1/√(‖s‖⁴ + δ²). Restricted maximum likelihood selects δ.

use faer::{Mat, MatRef};

use crate::trial::Trial;

/// The regression uses this many trials per coefficient, or as many as there are.
const TRIALS_PER_COEFFICIENT: usize = 10;
/// The candidates for δ, from rounding in double precision to noise that hides all curvature.
const NOISE_LEVELS: [f64; 8] = [1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 1.0];
/// The number of residuals that select δ, and that are held in memory per trial at a time.
const BLOCK_SIZE: usize = 256;

pub struct JacobianEstimate {
    pub jacobian: Mat<f64>,
    /// E, such that EᵀE is the expectation of ΔᵀΔ for the error Δ of `jacobian`.
    pub error_factor: Mat<f64>,
}

/// Estimates the derivatives of `center` along the columns of `basis`. `neighbors` are the nearest
/// trials with their steps, the center included. `None` if they leave no degree of freedom.
pub fn estimate_jacobian<'a>(
    center: &[f64],
    neighbors: impl Iterator<Item = (&'a Trial, Vec<f64>)>,
    basis: MatRef<'_, f64>,
) -> Option<JacobianEstimate> {
    let dim = basis.ncols();
    let usable = neighbors.filter_map(|(trial, step)| {
        let values = &trial.outcome.as_ref()?.residuals.as_ref()?.values;
        (values.len() == center.len()).then_some((values, step))
    });
    let (values, steps): (Vec<_>, Vec<_>) = usable.take(TRIALS_PER_COEFFICIENT * (dim + 1)).unzip();
    let degrees_of_freedom = steps.len().checked_sub(dim + 1).filter(|&count| count > 0)? as f64;
    let steps = Mat::from_fn(steps.len(), basis.nrows(), |i, j| steps[i][j]) * basis;
    let gather_changes = |indices: &[usize]| {
        Mat::from_fn(values.len(), indices.len(), |i, j| values[i][indices[j]] - center[indices[j]])
    };

    let indices = Vec::from_iter(0..center.len());
    let sample = indices.iter().copied().step_by(center.len().div_ceil(BLOCK_SIZE).max(1));
    let sample = gather_changes(&Vec::from_iter(sample));
    let candidates = NOISE_LEVELS.into_iter().map(|noise_level| {
        let regression = Regression::new(steps.as_ref(), noise_level);
        let squared_error = regression.solve(sample.as_ref()).1.max(f64::MIN_POSITIVE);
        (degrees_of_freedom * squared_error.ln() + regression.log_determinant, regression)
    });
    let finite = candidates.filter(|(deviance, _)| deviance.is_finite());
    let (_, regression) = finite.min_by(|a, b| a.0.total_cmp(&b.0))?;

    let (mut jacobian, mut squared_error) = (Mat::zeros(center.len(), dim), 0.0);
    for block in indices.chunks(BLOCK_SIZE) {
        let (coefficients, block_error) = regression.solve(gather_changes(block).as_ref());
        jacobian.subrows_mut(block[0], block.len()).copy_from(coefficients.transpose());
        squared_error += block_error;
    }
    let error_sd = (squared_error / degrees_of_freedom).sqrt();
    let error_factor = regression.slope_factor.transpose() * faer::Scale(error_sd);
    jacobian.is_all_finite().then_some(JacobianEstimate { jacobian, error_factor })
}

/// The QR factorization of the weighted design matrix, whose first column is the intercept.
struct Regression {
    weights: Vec<f64>,
    q: Mat<f64>,
    /// The rows of R⁻¹ that belong to the slopes.
    slope_factor: Mat<f64>,
    /// The terms of the restricted deviance that do not depend on the responses.
    log_determinant: f64,
}

impl Regression {
    fn new(steps: MatRef<'_, f64>, noise_level: f64) -> Self {
        let weights =
            steps.row_iter().map(|step| step.squared_norm_l2().hypot(noise_level).recip());
        let (weights, dim) = (Vec::from_iter(weights), steps.ncols());
        let entry = |i: usize, j: usize| weights[i] * if j == 0 { 1.0 } else { steps[(i, j - 1)] };
        let qr = Mat::from_fn(weights.len(), dim + 1, entry).qr();
        let (r, mut inverse) = (qr.thin_R(), Mat::identity(dim + 1, dim + 1));
        r.solve_upper_triangular_in_place(&mut inverse);
        let log_pivots: f64 = (0..=dim).map(|k| r[(k, k)].abs().ln()).sum();
        let log_weights: f64 = weights.iter().map(|weight| weight.ln()).sum();
        Self {
            weights,
            q: qr.compute_thin_Q(),
            slope_factor: inverse.subrows(1, dim).to_owned(),
            log_determinant: 2.0 * (log_pivots - log_weights),
        }
    }

    /// The slopes for each column of `responses`, and the total weighted squared error.
    fn solve(&self, responses: MatRef<'_, f64>) -> (Mat<f64>, f64) {
        let (row_count, column_count) = responses.shape();
        let weighted =
            Mat::from_fn(row_count, column_count, |i, j| self.weights[i] * responses[(i, j)]);
        let projection = self.q.transpose() * &weighted;
        (&self.slope_factor * &projection, (weighted - &self.q * &projection).squared_norm_l2())
    }
}
