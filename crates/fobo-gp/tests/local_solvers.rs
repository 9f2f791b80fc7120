//! The numerics of a local step against independent computations: enumeration, closed forms and the
//! general Gaussian process.

use faer::prelude::*;
use fobo_gp::{
    Data, Design, Gp, Hyperparameters, Kernel, LinearConstraint, Linearization, Mean, Metric,
    Normal, NormalPrior, Prior, Samples, Subproblem, WarpKind, dot, solve_qp,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn draw_vector(dim: usize, rng: &mut ChaCha8Rng) -> Vec<f64> {
    (0..dim).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn draw_metric(dim: usize, rng: &mut ChaCha8Rng) -> Metric {
    Metric::from_jacobian(&draw_vector(2 * dim * dim, rng), dim).unwrap()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

/// The KKT conditions are sufficient for a convex program, so they certify its solution.
#[test]
fn qp_solution_satisfies_kkt_conditions() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for case in 0..300 {
        let (dim, count) = (1 + case % 7, case % 23);
        let (hessian, gradient) = (draw_metric(dim, rng), draw_vector(dim, rng));
        let mut normals = Vec::from_iter((0..count).map(|_| draw_vector(dim, rng)));
        normals.extend_from_within(..count.min(2));
        let make_constraint = |normal| LinearConstraint {
            value: rng.random_range(-1.0..0.3),
            normal: Normal::Dense(normal),
            is_equality: rng.random_bool(0.15),
            max_multiplier: 5.0,
        };
        let constraints = Vec::from_iter(normals.iter().map(Vec::as_slice).map(make_constraint));
        let inverse = hessian.map_eigenvalues(f64::recip);
        let (step, multipliers) =
            solve_qp(&gradient, |v| inverse.multiply(v), &constraints).unwrap();

        let mut force = hessian.multiply(&step);
        for ((constraint, normal), &multiplier) in
            constraints.iter().zip(&normals).zip(&multipliers)
        {
            fobo_gp::axpy(&mut force, multiplier, normal);
            let (residual, low) =
                (constraint.value + dot(normal, &step), -5.0 * f64::from(constraint.is_equality));
            assert!((low - 1e-7..=5.0 + 1e-7).contains(&multiplier), "case {case}");
            assert!(residual < 1e-6 || multiplier == 5.0, "case {case}");
            assert!(residual > -1e-6 || multiplier == low, "case {case}");
        }
        assert_close(&force, &Vec::from_iter(gradient.iter().map(|g| -g)), 1e-6);
    }
}

#[test]
fn sqp_finds_minimum_on_constraint_bound_and_radius() {
    // Minimizes x + y + z with x² + y² ≤ 1/2 and z ≥ −0.1.
    let evaluate = |s: &[f64]| Linearization {
        values: vec![s.iter().sum(), s[0] * s[0] + s[1] * s[1] - 0.5],
        gradients: vec![1.0, 1.0, 1.0, 2.0 * s[0], 2.0 * s[1], 0.0],
        hessian: None,
    };
    for (radius, expected, multiplier) in [(2.0, -0.5, 1.0), (0.3, -0.2, 0.0)] {
        let subproblem = Subproblem {
            low: &[-9.0, -9.0, -0.1],
            high: &[9.0; 3],
            radius,
            hessian: &Metric::from_fn(3, |i, j| if i == j { 0.3 + i as f64 } else { 0.1 }).unwrap(),
            norm_exponent: 0.0,
            constraint_kinds: &[(false, 1e3)],
            max_iterations: 50,
            tolerance: 1e-12,
        };
        let solution = subproblem.solve(&[0.0; 3], evaluate);
        assert!(solution.is_feasible);
        assert_close(&solution.step, &[expected, expected, -0.1], 1e-4);
        assert_close(&solution.multipliers, &[multiplier], 1e-3);
    }
}

#[test]
fn low_rank_bfgs_equals_dense_update() {
    let (dim, rng) = (9, &mut ChaCha8Rng::seed_from_u64(1));
    let truth = draw_metric(dim, rng);
    let pairs = Vec::from_iter(
        (0..3).map(|_| draw_vector(dim, rng)).map(|s| (s.clone(), truth.multiply(&s))),
    );
    let to_column = |v: &[f64]| Mat::from_fn(dim, 1, |i, _| v[i]);
    let mut dense = Mat::<f64>::identity(dim, dim);
    for (s, y) in &pairs {
        let (product, change) = (&dense * to_column(s), to_column(y));
        dense += &change * change.transpose() / dot(s, y);
        dense -= &product * product.transpose() / dot(s, product.col_as_slice(0));
    }
    let vector = draw_vector(dim, rng);
    let actual = Metric::from_secants(&pairs, dim, 1.0).unwrap().multiply(&vector);
    assert_close(&actual, (&dense * to_column(&vector)).col_as_slice(0), 1e-9);
}

#[test]
fn shared_gp_equals_general_gp() {
    let (log_nugget, fixed) = (-12.0, NormalPrior { center: 0.0, sd: 1.0, low: -20.0, high: 20.0 });
    let prior = Prior {
        kernel: Kernel::RationalQuadratic,
        mean: Mean::Quantile(0.0),
        warp_kind: WarpKind::Identity,
        length: fixed,
        ard_sd: 1.0,
        input_warp_sd: 0.0,
        main_effects: None,
        trend: None,
        noise: fixed,
        derivative_noise: fixed,
        warp_scale: fixed,
        scale_quantile: 0.5,
    };
    // The points span fewer dimensions than there are, or all of them.
    for (dim, count) in [(6, 4), (2, 5)] {
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        let metric = draw_metric(dim, rng).to_unit_power(0.5);
        let (root, inverse_root) =
            (metric.map_eigenvalues(f64::sqrt), metric.map_eigenvalues(|x| x.powf(-0.5)));
        let mut points = Vec::from_iter((0..count).map(|_| draw_vector(dim, rng)));
        points[0].fill(0.0);
        // The lowest value is 0, which makes that the general process's prior mean.
        let values = Vec::from_iter((0..count).map(|i| 0.3 * i as f64));
        let gradients = draw_vector(count * dim, rng);
        let mut data = Data::new(vec![false; dim]);
        for ((point, value), gradient) in points.iter().zip(&values).zip(gradients.chunks(dim)) {
            data.push(root.multiply(point), *value, 0.0);
            data.push_gradient(&inverse_root.multiply(gradient));
        }
        let hyper = Hyperparameters {
            length: 0.4,
            noise: log_nugget,
            derivative_noise: log_nugget,
            ..prior.mode(dim)
        };
        let general = Gp::new(data, &prior, &hyper).unwrap();

        let design = Design::new(prior.kernel, points, metric, true);
        let covariance = design.factor(hyper.length.exp(), log_nugget.exp()).unwrap();
        let targets = design.split(Samples { values, gradients });
        let (_, forms) = design.compute_likelihood_terms(&covariance, &targets);
        let shared = design.condition(covariance, targets);
        let (x, scale) = (draw_vector(dim, rng), general.warp().scale());
        let mut actual = Samples { values: vec![0.0], gradients: vec![0.0; dim] };
        shared.add_means(&x, 1.0 / scale, &mut actual);
        let (mean, gradient) = general.predict_mean(&root.multiply(&x));
        assert_close(&actual.values, &[mean], 1e-7);
        assert_close(&actual.gradients, &root.multiply(&gradient), 1e-7);
        let amplitude = (forms[0] / (count * (dim + 1)) as f64).sqrt();
        assert_close(&[amplitude / scale], &[general.prior_sd()], 1e-6);
        // Far away, the standard deviation is the prior's.
        let relative_sd = shared.predict_sds(&x)[0] / shared.predict_sds(&vec![1e3; dim])[0];
        let expected = general.predict(&[root.multiply(&x)], false)[0].sd / general.prior_sd();
        assert_close(&[relative_sd], &[expected], 1e-6);
    }
}
