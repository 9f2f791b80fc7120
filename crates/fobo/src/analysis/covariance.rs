//! The asymptotic covariance of least-squares estimates, s²(JᵀJ)⁻¹, at the best trial.

use faer::{Mat, MatRef};
use fobo_gp::dot;
use serde::Serialize;

use super::coordinates::LocalCoordinates;
use super::jacobian::estimate_jacobian;
use crate::outcome::Outcome;
use crate::study::Study;

/// A parameter is unidentifiable if its component in a unit null vector of J exceeds this.
const NULL_COMPONENT_TOLERANCE: f64 = 1e-6;
/// An estimated Jacobian is rejected if its squared relative errors, summed over the principal
/// directions of JᵀJ, exceed this. Such errors would make the parameters look better determined.
const MAX_JACOBIAN_ERROR: f64 = 0.1;

/// The uncertainty of fitted parameters, for independent residuals of equal variance.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Covariance {
    /// The number of the trial.
    pub number: usize,
    /// One row and one column for each parameter, in the user's units. Entries are NaN for a
    /// discrete, fixed or inactive parameter, and infinite for one that is not identifiable.
    pub matrix: Vec<Vec<f64>>,
    /// The square roots of the diagonal.
    pub standard_errors: Vec<f64>,
    /// s: the square root of the sum of squares per degree of freedom. Infinite without any.
    pub residual_sd: f64,
    /// The number of residuals minus the rank of the Jacobian.
    pub degrees_of_freedom: usize,
    /// Whether the Jacobian comes from a local linear fit of the residuals, since none was told.
    pub is_jacobian_estimated: bool,
}

impl Study {
    /// The covariance of the parameters at the best trial, as SciPy's `curve_fit` defines it.
    /// Equality constraints reduce it. Bounds and inequalities are ignored, even if active.
    ///
    /// `None` if the best trial was pruned or has no residuals, or if it has no complete Jacobian
    /// and the trials around it do not determine one.
    pub fn compute_covariance(&self) -> Option<Covariance> {
        let best = self.best().filter(|best| best.has_final_value())?;
        let outcome = best.outcome.as_ref()?;
        let residuals = outcome.residuals.as_ref()?;
        let (coordinates, dim) = (LocalCoordinates::new(&best.params)?, best.params.len());
        let basis = self.compute_tangent_basis(outcome, &coordinates)?;

        let told = residuals.jacobian.as_ref().filter(|_| self.believes_gradients() != Some(false));
        let told = told.map(|entries| {
            Mat::from_fn(residuals.values.len(), basis.nrows(), |row, column| {
                entries[row * dim + coordinates.indices[column]] * coordinates.scales[column]
            })
        });
        let (jacobian, jacobian_error) = match told.filter(|jacobian| jacobian.is_all_finite()) {
            Some(jacobian) => (jacobian * &basis, None),
            None => {
                let neighbors = coordinates.find_neighbors(self.trials());
                let estimate = estimate_jacobian(&residuals.values, neighbors, basis.as_ref())?;
                (estimate.jacobian, Some(estimate.error_factor))
            }
        };
        let (factor, null_space) = factor_inverse_gram(jacobian)?;
        if let Some(error_factor) = &jacobian_error
            && !(0.0..=MAX_JACOBIAN_ERROR).contains(&(error_factor * &factor).squared_norm_l2())
        {
            return None;
        }

        let degrees_of_freedom = residuals.values.len() - factor.ncols();
        let residual_sd = match degrees_of_freedom {
            0 => f64::INFINITY,
            count => (dot(&residuals.values, &residuals.values) / count as f64).sqrt(),
        };
        let (factor, null_space) = (&basis * factor, &basis * null_space);
        let unit_covariance = &factor * factor.transpose();
        let is_identifiable = Vec::from_iter(
            null_space.row_iter().map(|row| row.norm_l2() <= NULL_COMPONENT_TOLERANCE),
        );
        let mut matrix = vec![vec![f64::NAN; dim]; dim];
        for (a, &row) in coordinates.indices.iter().enumerate() {
            for (b, &column) in coordinates.indices.iter().enumerate() {
                let is_finite = is_identifiable[a] && is_identifiable[b] && degrees_of_freedom > 0;
                let [sd_a, sd_b] = [a, b].map(|k| residual_sd * coordinates.scales[k]);
                matrix[row][column] =
                    if is_finite { sd_a * sd_b * unit_covariance[(a, b)] } else { f64::INFINITY };
            }
        }
        Some(Covariance {
            number: best.number,
            standard_errors: (0..dim).map(|index| matrix[index][index].sqrt()).collect(),
            matrix,
            residual_sd,
            degrees_of_freedom,
            is_jacobian_estimated: jacobian_error.is_some(),
        })
    }

    /// An orthonormal basis of the directions that keep the equality constraints satisfied. A
    /// measured one without a gradient is ignored, which can only overstate the covariance.
    fn compute_tangent_basis(
        &self,
        outcome: &Outcome,
        coordinates: &LocalCoordinates,
    ) -> Option<Mat<f64>> {
        let linear = self.space().linear().iter().filter(|linear| linear.low == linear.high);
        let measured = outcome.constraints.iter().filter(|c| c.tolerance.is_some());
        let gradients = linear.map(|linear| coordinates.evaluate_linear(linear).1).chain(
            measured.filter_map(|c| coordinates.transform_gradient(c.measure.gradient.as_ref()?)),
        );
        let normals = Vec::from_iter(gradients.map(|g| (dot(&g, &g).sqrt(), g)));
        let dim = coordinates.indices.len();
        let entry = |row: usize, column: usize| match &normals[row] {
            (0.0, _) => 0.0,
            (norm, gradient) => gradient[column] / norm,
        };
        let (singular_values, v) = decompose(Mat::from_fn(normals.len(), dim, entry).as_ref())?;
        let rank = singular_values.len();
        (rank < dim).then(|| v.subcols(rank, dim - rank).to_owned())
    }
}

/// Returns F, such that FFᵀ is a generalized inverse of JᵀJ, and unit null vectors of J.
fn factor_inverse_gram(mut jacobian: Mat<f64>) -> Option<(Mat<f64>, Mat<f64>)> {
    // Equilibration makes the numerical rank independent of the parameters' ranges.
    let norms = jacobian.col_iter().map(|column| column.norm_l2());
    let norms = Vec::from_iter(norms.map(|norm| if norm > 0.0 { norm } else { 1.0 }));
    for (column, norm) in jacobian.col_iter_mut().zip(&norms) {
        column.iter_mut().for_each(|entry| *entry /= norm);
    }
    let (singular_values, v) = decompose(jacobian.as_ref())?;
    let (dim, rank) = (norms.len(), singular_values.len());
    let factor = Mat::from_fn(dim, rank, |i, j| v[(i, j)] / norms[i] / singular_values[j]);
    let mut null_space = Mat::from_fn(dim, dim - rank, |i, j| v[(i, rank + j)] / norms[i]);
    for column in null_space.col_iter_mut() {
        let norm = column.norm_l2();
        column.iter_mut().for_each(|entry| *entry /= norm);
    }
    Some((factor, null_space))
}

/// The singular values above NumPy's rank tolerance, and all right singular vectors.
fn decompose(matrix: MatRef<'_, f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let (row_count, column_count) = matrix.shape();
    if row_count == 0 {
        return Some((Vec::new(), Mat::identity(column_count, column_count)));
    }
    // R has the same right singular vectors, and spares the left ones of a tall matrix.
    let svd = matrix.qr().thin_R().svd().ok()?;
    let values = svd.S().column_vector();
    let tolerance = f64::EPSILON * row_count.max(column_count) as f64 * values[0];
    let values = values.iter().copied().filter(|&value| value > tolerance);
    Some((values.collect(), svd.V().to_owned()))
}
