//! First-order optimality and Lagrange multipliers.

use fobo::{Constraint, Goal, Linear, Param};
use rand::{RngExt, SeedableRng};

use super::*;

/// A study of one goal that holds `objective` at these points.
pub fn evaluate_points<O: Into<Outcome>>(
    space: Space,
    goal: Goal,
    points: &[impl AsRef<[f64]>],
    mut objective: impl FnMut(&[f64]) -> O,
) -> Study {
    let settings = Settings { goals: vec![goal], ..Settings::default() };
    let mut study = Study::new(space.clone(), settings).unwrap();
    for point in points {
        study.add(&space.point(point.as_ref()).unwrap(), objective(point.as_ref())).unwrap();
    }
    study
}

pub fn sphere_with_gradient(x: &[f64]) -> (f64, Vec<f64>) {
    let gradient = Vec::from_iter(x.iter().map(|x| 2.0 * (x - 0.3)));
    (gradient.iter().map(|g| g * g / 4.0).sum(), gradient)
}

/// Problem 71 of Hock and Schittkowski. The point and the multipliers are from SciPy's SLSQP.
#[test]
fn multipliers_match_scipy() {
    let point = [1.0, 4.742999658826037, 3.8211499560142155, 1.3794082970711954];
    for (goal, factor) in [(Goal::Minimize, 1.0), (Goal::Maximize, -1e9), (Goal::Minimize, 1e-9)] {
        let objective = |x: &[f64]| {
            let (sum, product) = (x[0] + x[1] + x[2], x.iter().product::<f64>());
            let gradient = [x[3] * (x[0] + sum), x[0] * x[3], x[0] * x[3] + 1.0, x[0] * sum];
            let value = x[0] * x[3] * sum + x[2];
            let volume = (25.0 - 1e-10 - product, Vec::from_iter(x.iter().map(|x| -product / x)));
            let radius = x.iter().map(|x| x * x).sum::<f64>() - 40.0;
            let radius = (radius, Vec::from_iter(x.iter().map(|x| 2.0 * x)));
            Outcome::from((factor * value, gradient.map(|g| factor * g).to_vec()))
                .subject_to(Constraint::at_most_zero(volume))
                .subject_to(Constraint::equal_to_zero(radius, 1e-6))
                .subject_to(Constraint::at_most_zero((x[1] - 4.9, vec![0.0, 1.0, 0.0, 0.0])))
        };
        let space = Space::from_bounds(&[(1.0, 5.0); 4]).unwrap();
        let actual = evaluate_points(space, goal, &[point], objective).compute_stationarity();
        let (actual, scale) = (actual.unwrap(), f64::abs(factor));
        assert!(actual.is_stationary && actual.optimality < 1e-6 * scale, "{actual:?}");
        assert_close(actual.multipliers[0] / scale, 0.55229365, 1e-6);
        assert_close(actual.multipliers[1] / scale, 0.16146853, 1e-6);
        assert_eq!(actual.multipliers[2], 0.0);
        assert_close(actual.bound_multipliers[0] / scale, -1.08787, 1e-5);
    }
}

#[test]
fn linear_multipliers_are_signed_by_their_side() {
    let terms = [("x0", 2.0), ("x1", 2.0)];
    let cases = [
        (Linear::at_most(terms, 0.4), 0.1, 0.2),
        (Linear::at_least(terms, 2.0), 0.5, -0.2),
        (Linear::equal_to(terms, 2.0), 0.5, -0.2),
    ];
    for (linear, x, expected) in cases {
        let space = build_box(2).subject_to(linear).unwrap();
        let study = evaluate_points(space, Goal::Minimize, &[[x, x]], sphere_with_gradient);
        let actual = study.compute_stationarity().unwrap();
        assert!(actual.is_stationary, "{actual:?}");
        assert_close(actual.linear_multipliers[0], expected, 1e-12);
    }
}

#[test]
fn bound_cancels_only_an_outward_gradient() {
    let space = [Param::log_float("a", 0.5, 100.0), Param::float("b", -3.0, 0.8)];
    let space = Space::new(space).unwrap();
    let study = evaluate_points(space, Goal::Minimize, &[[0.5, 0.8]], sphere_with_gradient);
    let actual = study.compute_stationarity().unwrap();
    assert!(!actual.is_stationary);
    assert_close(actual.optimality, 1.0, 1e-12);
    assert_close(actual.bound_multipliers[0], -0.4, 1e-12);
    assert_eq!(actual.bound_multipliers[1], 0.0);
}

#[test]
fn slack_of_a_nearly_active_constraint_counts_as_error() {
    let objective = |x: &[f64]| (x[0], vec![1.0]);
    let study = evaluate_points(build_box(1), Goal::Minimize, &[[-0.999]], objective);
    let actual = study.compute_stationarity().unwrap();
    assert!(!actual.is_stationary);
    assert_close(actual.optimality, 0.001, 1e-12);
}

#[test]
fn verdict_is_invariant_to_scale_and_offset() {
    for (error, expected) in [(1e-6, true), (1e-2, false)] {
        for (factor, offset) in [(1.0, 0.0), (1e-12, 0.0), (1e12, 0.0), (1.0, 1e6)] {
            let objective = |x: &[f64]| {
                let (value, gradient) = sphere_with_gradient(x);
                (factor * value + offset, Vec::from_iter(gradient.iter().map(|g| factor * g)))
            };
            let points = [[0.0, 0.0], [0.5, 0.2], [0.3 + error, 0.3]];
            let study = evaluate_points(build_box(2), Goal::Minimize, &points, objective);
            let actual = study.compute_stationarity().unwrap();
            assert_eq!(actual.is_stationary, expected);
            assert_close(actual.relative_optimality, error / 2.0, 1e-9);
        }
    }
}

#[test]
fn wide_bounds_do_not_make_a_point_stationary() {
    let quartic = |x: &[f64]| (x[0].powi(4) + x[0] * x[0], vec![4.0 * x[0].powi(3) + 2.0 * x[0]]);
    for bound in [1e3, 1e8, 1e20] {
        for (x, expected) in [(1.0, false), (1e-7, true)] {
            let space = Space::from_bounds(&[(-bound, bound)]).unwrap();
            let points = [[0.5 * bound], [-0.2 * bound], [x]];
            let study = evaluate_points(space, Goal::Minimize, &points, quartic);
            assert_eq!(study.compute_stationarity().unwrap().is_stationary, expected);
        }
    }
}

#[test]
fn stall_in_a_narrow_valley_is_not_stationary() {
    let valley = |x: &[f64]| (1e8 * x[0] * x[0] + x[1] * x[1], vec![2e8 * x[0], 2.0 * x[1]]);
    let points = [[0.9, 0.0], [-0.5, 0.7], [0.1, 0.4], [1e-6, 0.52], [-1e-6, 0.51], [0.0, 0.5]];
    let study = evaluate_points(build_box(2), Goal::Minimize, &points, valley);
    assert!(!study.compute_stationarity().unwrap().is_stationary);
}

#[test]
fn missing_gradient_matters_only_where_it_is_needed() {
    let compute = |gradient: [f64; 2], limit: f64| {
        let objective = |x: &[f64]| {
            Outcome::from((x[0], gradient.to_vec()))
                .subject_to(Constraint::at_most_zero(limit - x[0]))
        };
        let study = evaluate_points(build_box(2), Goal::Minimize, &[[0.5; 2], [0.0; 2]], objective);
        study.compute_stationarity().map(|stationarity| stationarity.optimality)
    };
    assert_eq!(compute([1.0, 0.0], -0.5), Some(1.0));
    assert_eq!(compute([1.0, 0.0], 0.0), None);
    assert_eq!(compute([1.0, f64::NAN], -0.5), None);
}

/// All constraints are active, and the objective's gradient is a combination of them.
#[test]
fn degenerate_vertex_is_stationary() {
    let (dim, constraint_count) = (40, 200);
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let draw_normal = |_| Vec::from_iter((0..dim).map(|_| rng.random_range(-0.9..1.0f64)));
    let normals = Vec::from_iter((0..constraint_count).map(draw_normal));
    let gradient = Vec::from_iter((0..dim).map(|i| -normals.iter().map(|a| a[i]).sum::<f64>()));
    let constraints = normals.iter().map(|normal| Constraint::at_most_zero((0.0, normal.clone())));
    let outcome = constraints.fold(Outcome::from((0.0, gradient.clone())), Outcome::subject_to);
    let points = [vec![0.0; dim]];
    let study = evaluate_points(build_box(dim), Goal::Minimize, &points, |_| outcome.clone());
    let multipliers = study.compute_stationarity().unwrap().multipliers;
    assert!(multipliers.iter().all(|&multiplier| multiplier >= 0.0));
    for (i, partial) in gradient.iter().enumerate() {
        assert_close(
            normals.iter().zip(&multipliers).map(|(a, m)| -a[i] * m).sum(),
            *partial,
            1e-9,
        );
    }
}
