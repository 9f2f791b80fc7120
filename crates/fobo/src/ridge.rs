//! Ridge regression with its Bayesian error estimate (Bishop, 2006, section 3.3).

use faer::linalg::solvers::Llt;
use faer::{Col, Mat, Side};

use crate::space::{Axis, Space};

/// The prior standard deviation of each weight equals that of the noise, so callers scale the
/// features. The intercept has a flat prior.
#[derive(Debug)]
pub struct Ridge {
    feature_means: Vec<f64>,
    target_mean: f64,
    factor: Llt<f64>,
    pub weights: Vec<f64>,
    /// The penalized sum of squared residuals, which has `row_count` − 1 degrees of freedom.
    pub residual_sum: f64,
    pub row_count: usize,
}

impl Ridge {
    /// `None` without rows.
    pub fn fit(rows: &[Vec<f64>], targets: &[f64]) -> Option<Self> {
        let (row_count, width) = (rows.len(), rows.first()?.len());
        let compute_mean = |j: usize| rows.iter().map(|row| row[j]).sum::<f64>() / row_count as f64;
        let feature_means = Vec::from_iter((0..width).map(compute_mean));
        let target_mean = targets.iter().sum::<f64>() / row_count as f64;
        let x = Mat::from_fn(row_count, width, |i, j| rows[i][j] - feature_means[j]);
        let y = Col::from_fn(row_count, |i| targets[i] - target_mean);
        let factor =
            (x.transpose() * &x + Mat::<f64>::identity(width, width)).llt(Side::Lower).ok()?;
        let mut weights = x.transpose() * &y;
        factor.L().solve_lower_triangular_in_place(weights.as_mut());
        let residual_sum = (y.squared_norm_l2() - weights.squared_norm_l2()).max(0.0);
        factor.L().transpose().solve_upper_triangular_in_place(weights.as_mut());
        let weights = weights.iter().copied().collect();
        Some(Self { feature_means, target_mean, factor, weights, residual_sum, row_count })
    }

    pub fn predict(&self, row: &[f64]) -> f64 {
        self.target_mean + fobo_gp::dot(&self.weights, row)
            - fobo_gp::dot(&self.weights, &self.feature_means)
    }

    /// The variance of that prediction, relative to the variance of the noise.
    pub fn compute_leverage(&self, row: &[f64]) -> f64 {
        let mut centered = Col::from_fn(row.len(), |j| row[j] - self.feature_means[j]);
        self.factor.L().solve_lower_triangular_in_place(centered.as_mut());
        1.0 / self.row_count as f64 + centered.squared_norm_l2()
    }
}

/// Labels beyond this many share indicators, which bounds the width of a regression.
const MAX_INDICATORS: usize = 8;

/// The coordinates of `x` times `scale`, then an indicator for each label in place of a choice's.
pub fn encode_one_hot(space: &Space, x: &[f64], scale: f64) -> Vec<f64> {
    let mut row = Vec::from_iter(x.iter().map(|x| scale * x));
    for (index, axis) in space.axes().iter().enumerate() {
        if let Axis::Choice(levels) = *axis {
            let label = (x[index] * levels as f64) as usize % MAX_INDICATORS;
            row[index] = 0.0;
            // This gives two labels the distance of two uniform coordinates.
            let indicate = |other: usize| scale * f64::from(other == label) / 12f64.sqrt();
            row.extend((0..levels.min(MAX_INDICATORS)).map(indicate));
        }
    }
    row
}

#[cfg(test)]
mod tests {
    use super::Ridge;

    #[test]
    fn one_feature_matches_closed_form() {
        let ridge = Ridge::fit(&[vec![0.0], vec![1.0], vec![2.0]], &[1.0, 3.0, 8.0]).unwrap();
        // Centered, Σx² = 2, Σxy = 7 and Σy² = 26.
        assert!((ridge.predict(&[4.0]) - (4.0 + 3.0 * 7.0 / 3.0)).abs() < 1e-12);
        assert!((ridge.residual_sum - (26.0 - 49.0 / 3.0)).abs() < 1e-12);
        assert!((ridge.compute_leverage(&[4.0]) - (1.0 / 3.0 + 9.0 / 3.0)).abs() < 1e-12);
    }
}
