//! The covariance of least-squares estimates. Expected values are from SciPy's `curve_fit`.

use fobo::{Goal, Linear, Param, Residuals};

use super::stationarity::evaluate_points;
use super::*;

const OBSERVATIONS: [f64; 8] = [5.1, 3.4, 2.7, 1.9, 1.6, 1.2, 1.15, 0.9];
pub const OPTIMUM: [f64; 3] = [4.298658894330071, 0.42832645199050096, 0.7515894060469478];
const COVARIANCE: [[f64; 3]; 3] = [
    [0.019037277419411993, -0.002196162549500645, -0.011856574353431407],
    [-0.002196162549500645, 0.0014212226429546546, 0.00415872356624782],
    [-0.011856574353431407, 0.00415872356624782, 0.015563809538963025],
];

pub fn build_decay_space() -> Space {
    let rate = Param::log_float("rate", 1e-3, 10.0);
    Space::new([Param::float("height", 0.0, 100.0), rate, Param::float("base", -1.0, 2.0)]).unwrap()
}

/// The residuals of height·exp(−rate·t) + base.
pub fn compute_decay_residuals(x: &[f64]) -> Residuals {
    let decays = || (0..8).map(f64::from).map(|t| (t, (-x[1] * t).exp()));
    let values = decays().zip(OBSERVATIONS).map(|((_, decay), y)| x[0] * decay + x[2] - y);
    let jacobian = decays().flat_map(|(t, decay)| [decay, -x[0] * t * decay, 1.0]);
    Residuals { values: values.collect(), jacobian: Some(jacobian.collect()) }
}

fn assert_matches_scipy(matrix: &[Vec<f64>], tolerance: f64) {
    for (actual, expected) in matrix.iter().flatten().zip(COVARIANCE.as_flattened()) {
        assert_close(actual / expected, 1.0, tolerance);
    }
}

#[test]
fn covariance_matches_scipy() {
    let study =
        evaluate_points(build_decay_space(), Goal::Minimize, &[OPTIMUM], compute_decay_residuals);
    let actual = study.compute_covariance().unwrap();
    assert_matches_scipy(&actual.matrix, 1e-7);
    assert_close(actual.standard_errors[1], COVARIANCE[1][1].sqrt(), 1e-8);
    assert_eq!((actual.degrees_of_freedom, actual.is_jacobian_estimated), (5, false));
}

#[test]
fn covariance_without_jacobian_matches_scipy() {
    // As in a converging search, the steps shrink until the residuals differ only by rounding.
    let build_point = |index: i32| {
        let perturbation = |k: usize| f64::from(index * index * (k as i32 + 1)).sin();
        [0, 1, 2].map(|k| OPTIMUM[k] * (1.0 + 0.5f64.powi(index) * perturbation(k)))
    };
    let points = Vec::from_iter((1..40).map(build_point));
    for (is_single_precision, tolerance) in [(false, 1e-4), (true, 2e-3)] {
        let round = |r: f64| if is_single_precision { f64::from(r as f32) } else { r };
        let objective = |x: &[f64]| {
            let values = compute_decay_residuals(x).values.into_iter().map(round).collect();
            Residuals { values, jacobian: None }
        };
        let compute = |points| {
            evaluate_points(build_decay_space(), Goal::Minimize, points, objective)
                .compute_covariance()
        };
        let actual = compute(&points[..]).unwrap();
        assert!(actual.is_jacobian_estimated);
        assert_matches_scipy(&actual.matrix, tolerance);
        assert_eq!(compute(&points[..4]), None);
    }
}

#[test]
fn collinear_trials_give_no_covariance() {
    let points = Vec::from_iter((0..20).map(|i| OPTIMUM.map(|x| x + 1e-3 * f64::from(i))));
    let objective = |x: &[f64]| Residuals { jacobian: None, ..compute_decay_residuals(x) };
    let study = evaluate_points(build_decay_space(), Goal::Minimize, &points, objective);
    assert_eq!(study.compute_covariance(), None);
}

/// SciPy fitted the same curve with base = 5 − height.
#[test]
fn equality_constraint_reduces_covariance() {
    let total = Linear::equal_to([("height", 1.0), ("base", 1.0)], 5.0);
    let space = build_decay_space().subject_to(total).unwrap();
    let point = [4.2669243788678575, 0.4189487548291512, 5.0 - 4.2669243788678575];
    let study = evaluate_points(space, Goal::Minimize, &[point], compute_decay_residuals);
    let matrix = study.compute_covariance().unwrap().matrix;
    assert_close(matrix[0][0], 0.013223709516381585, 1e-7);
    assert_close(matrix[0][1], -0.003147359679146899, 1e-7);
    assert_close(matrix[0][2], -0.013223709516381585, 1e-7);
}

#[test]
fn unidentifiable_parameters_have_infinite_variance() {
    let params = ["a", "b", "c"].map(|name| Param::float(name, -1.0, 1.0));
    let space = Space::new(params.into_iter().chain([Param::int("n", 0, 3)])).unwrap();
    // Only a + b enters. The column of c is orthogonal to theirs.
    let jacobian = [1.0, 1.0, -1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0].to_vec();
    let residuals = Residuals { values: vec![1.0, -2.0, 1.0], jacobian: Some(jacobian) };
    let study = evaluate_points(space, Goal::Minimize, &[[0.0; 4]], |_| residuals.clone());
    let errors = study.compute_covariance().unwrap().standard_errors;
    assert_eq!(errors[..2], [f64::INFINITY; 2]);
    assert_close(errors[2], 3f64.sqrt(), 1e-12);
    assert!(errors[3].is_nan());
}
