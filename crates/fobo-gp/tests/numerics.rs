//! The numerics against independent computations: dual numbers, finite differences and counting.

use faer::prelude::*;
use fobo_gp::{
    Acquisition, BoxDecomposition, Data, Gp, Hyperparameters, Kernel, MainEffects, Mean,
    NormalPrior, OutcomeConstraint, Prior, SolverOptions, WarpKind, fit, loss, minimize_lbfgs,
};
use num_dual::{DualNum, HyperDual64};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const KERNELS: [Kernel; 3] =
    [Kernel::Matern, Kernel::SquaredExponential, Kernel::RationalQuadratic];
/// Three numeric axes, and one of labels.
const LABELS: [bool; 4] = [false, false, false, true];

/// A point, with a direction if the row is a derivative, and what was observed.
type Row = (Vec<f64>, Option<Vec<f64>>, f64);

fn prior(kernel: Kernel, mean: Mean, shape: WarpKind) -> Prior {
    let vague = NormalPrior { center: -1.0, sd: 3.0, low: -25.0, high: 5.0 };
    Prior {
        kernel,
        mean,
        warp_kind: shape,
        length: vague,
        ard_sd: 1.0,
        input_warp_sd: 1.0,
        main_effects: Some(MainEffects { odds: vague, length: vague }),
        trend: Some(vague),
        noise: vague,
        derivative_noise: vague,
        warp_scale: vague,
        scale_quantile: 0.5,
    }
}

fn hyper() -> Hyperparameters {
    Hyperparameters {
        length: 0.0,
        additive_logit: -0.4,
        additive_length: -0.3,
        trend: [0.4, -1.1, -0.2],
        offsets: vec![-0.5, 0.2, -1.0, 0.4],
        input_warps: vec![1.3, 0.0, -2.0, 0.7],
        noise: -6.0,
        derivative_noise: -4.0,
        warp_scale: 0.3,
    }
}

fn point(rng: &mut ChaCha8Rng) -> Vec<f64> {
    vec![rng.random(), rng.random(), rng.random(), f64::from(rng.random_range(0..3))]
}

/// Points with no derivative, a partly known gradient, or one slope.
fn sample(points: usize, error: f64) -> (Data, Vec<Row>) {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (mut data, mut rows) = (Data::new(LABELS.to_vec()), Vec::new());
    for i in 0..points {
        let x = point(rng);
        let value = (3.0 * x[0]).sin() + x[1] * x[2] + 0.2 * x[3] - 0.7;
        let gradient = [3.0 * (3.0 * x[0]).cos(), x[2], x[1]];
        data.push(x.clone(), value, error * (1.0 + x[0]));
        rows.push((x.clone(), None, value));
        if i % 3 == 1 {
            data.push_gradient(&[gradient[0], f64::NAN, gradient[2], f64::NAN]);
            rows.push((x.clone(), Some(vec![1.0, 0.0, 0.0, 0.0]), gradient[0]));
            rows.push((x, Some(vec![0.0, 0.0, 1.0, 0.0]), gradient[2]));
        } else if i % 3 == 2 {
            let direction = vec![rng.random(), -0.5, rng.random(), 0.0];
            let slope = fobo_gp::dot(&gradient, &direction);
            data.push_slope(direction.clone(), slope);
            rows.push((x, Some(direction), slope));
        }
    }
    (data, rows)
}

/// The covariance of two rows, by differentiating the textbook forms of the kernel and the trend.
fn covariance(kernel: Kernel, a: &Row, b: &Row) -> f64 {
    stationary(kernel, a, b) + trend(a, b)
}

fn trend(a: &Row, b: &Row) -> f64 {
    let products = (0..3).map(|k| {
        let [from, to] = ends(k, a, b);
        (from - 0.5) * (to - 0.5) * 12.0 / 4.0
    });
    let (sum, squares) =
        (products.clone().sum::<HyperDual64>(), products.map(|p| p * p).sum::<HyperDual64>());
    let [linear, square, product] = hyper().trend.map(f64::exp);
    entry(sum * linear + squares * 4.0 * square + (sum * sum - squares) * product, a, b)
}

/// Coordinate `k` of two rows, each with its own direction.
fn ends(k: usize, (x, u, _): &Row, (y, v, _): &Row) -> [HyperDual64; 2] {
    let part = |direction: &Option<Vec<f64>>| direction.as_ref().map_or(0.0, |d| d[k]);
    [HyperDual64::new(x[k], part(u), 0.0, 0.0), HyperDual64::new(y[k], 0.0, part(v), 0.0)]
}

/// The part of a dual covariance that two rows stand for.
fn entry(k: HyperDual64, (_, u, _): &Row, (_, v, _): &Row) -> f64 {
    [[k.re, k.eps2], [k.eps1, k.eps1eps2]][usize::from(u.is_some())][usize::from(v.is_some())]
}

fn stationary(kernel: Kernel, a: &Row, b: &Row) -> f64 {
    let odds = hyper().additive_logit.exp();
    let main: f64 = (0..4).map(|k| term(kernel, k..k + 1, hyper().additive_length, a, b)).sum();
    (term(kernel, 0..4, hyper().length, a, b) + odds * main / 4.0) / (1.0 + odds)
}

fn term(kernel: Kernel, axes: std::ops::Range<usize>, common: f64, a: &Row, b: &Row) -> f64 {
    let mut square = HyperDual64::from(1e-22);
    for k in axes {
        let length = common + hyper().offsets[k];
        let skew = hyper().input_warps[k];
        let [from, to] =
            ends(k, a, b).map(|x| if skew == 0.0 { x } else { (x * skew.exp_m1()).ln_1p() / skew });
        let gap = if LABELS[k] { f64::from(a.0[k] != b.0[k]).into() } else { from - to };
        let scaled = gap / length.exp();
        square += scaled * scaled;
    }
    let t = (square * 5.0).sqrt();
    let k = match kernel {
        Kernel::Matern if t.re < 1e-6 => -square * (5.0 / 6.0) + 1.0,
        Kernel::Matern => (t + t * t / 3.0 + 1.0) * (-t).exp(),
        Kernel::SquaredExponential => (-square / 2.0).exp(),
        Kernel::RationalQuadratic => (square / 4.0 + 1.0).powi(-2),
    };
    entry(k, a, b)
}

/// The posterior mean and unit-amplitude variance at `x` by a dense LU solve, and the amplitude.
fn dense(kernel: Kernel, rows: &[Row], mean: f64, x: &[f64]) -> (f64, f64, f64) {
    let n = rows.len();
    let noise =
        |row: &Row| if row.1.is_some() { hyper().derivative_noise } else { hyper().noise }.exp();
    let k = Mat::from_fn(n, n, |i, j| {
        let noise =
            if i == j { noise(&rows[i]) * stationary(kernel, &rows[i], &rows[i]) } else { 0.0 };
        covariance(kernel, &rows[i], &rows[j]) + noise
    });
    let t = Col::from_fn(n, |i| rows[i].2 - if rows[i].1.is_none() { mean } else { 0.0 });
    let new = (x.to_vec(), None, 0.0);
    let cross = Col::from_fn(n, |i| covariance(kernel, &rows[i], &new));
    let lu = k.partial_piv_lu();
    let (alpha, weights) = (lu.solve(&t), lu.solve(&cross));
    let amplitude = t.transpose() * &alpha / n as f64;
    let variance = covariance(kernel, &new, &new) - cross.transpose() * &weights;
    (mean + cross.transpose() * &alpha, variance, amplitude)
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{actual} != {expected}"
    );
}

fn slope(f: impl Fn(f64) -> f64) -> f64 {
    (f(1e-5) - f(-1e-5)) / 2e-5
}

fn worst(data: &Data) -> f64 {
    data.values().iter().copied().fold(f64::MIN, f64::max)
}

#[test]
fn posterior_equals_a_dense_computation() {
    // The last size is factored in blocks.
    for (kernel, points) in KERNELS.into_iter().zip([14, 14, 270]) {
        let (data, rows) = sample(points, 0.0);
        let prior = prior(kernel, Mean::Quantile(1.0), WarpKind::Identity);
        let integer = Gp::new(data.clone(), &prior, &hyper()).unwrap();
        let part = Gp::new(data.select(0..points - 5), &prior, &hyper()).unwrap();
        assert!(part.can_extend_to(&data, &prior, &hyper()));
        let x = point(&mut ChaCha8Rng::seed_from_u64(2));
        let (mean, variance, amplitude) = dense(kernel, &rows, worst(&data), &x);
        for gp in [integer, part.extend_to(data).unwrap()] {
            let actual = &gp.predict(std::slice::from_ref(&x), false)[0];
            let value = gp.warp().inverse(actual.mean);
            assert_close(value, mean, 1e-8);
            let sd = gp.warp().inverse(actual.mean + actual.sd) - value;
            assert_close(sd, (amplitude * variance).sqrt(), 1e-8);
        }
    }
}

#[test]
fn leaving_one_out_equals_a_model_without_that_point() {
    let (data, rows) = sample(9, 0.0);
    let prior = prior(Kernel::Matern, Mean::Quantile(1.0), WarpKind::Identity);
    let gp = Gp::new(data.clone(), &prior, &hyper()).unwrap();
    for (x, actual) in data.points().iter().zip(gp.leave_one_out()) {
        let others: Vec<Row> = rows.iter().filter(|row| row.0 != *x).cloned().collect();
        let (mean, ..) = dense(Kernel::Matern, &others, worst(&data), x);
        assert_close(gp.warp().inverse(actual.mean), mean, 1e-8);
    }
}

#[test]
fn gradient_of_the_fit_equals_finite_differences() {
    let variants = [
        (Mean::Fitted, WarpKind::Log, 0.0),
        (Mean::Quantile(0.9), WarpKind::Log, 0.0),
        (Mean::Fitted, WarpKind::Asinh, 0.0),
        (Mean::Quadratic(0.0), WarpKind::Log, 0.0),
        (Mean::Fitted, WarpKind::Log, 0.05),
    ];
    let fields: [fn(&mut Hyperparameters) -> &mut f64; 15] = [
        |h| &mut h.length,
        |h| &mut h.offsets[2],
        |h| &mut h.offsets[3],
        |h| &mut h.input_warps[0],
        |h| &mut h.input_warps[1],
        |h| &mut h.input_warps[2],
        |h| &mut h.input_warps[3],
        |h| &mut h.additive_logit,
        |h| &mut h.additive_length,
        |h| &mut h.trend[0],
        |h| &mut h.trend[1],
        |h| &mut h.trend[2],
        |h| &mut h.noise,
        |h| &mut h.derivative_noise,
        |h| &mut h.warp_scale,
    ];
    for kernel in KERNELS {
        for (mean, shape, error) in variants {
            let (mut data, prior) = (sample(14, error).0, prior(kernel, mean, shape));
            // A trial from before the bounds were narrowed lies outside the cube.
            data.push(vec![-0.6, 0.5, 1.4, 0.0], 0.1, error);
            let (_, mut gradient) = loss(&data, &prior, &hyper()).unwrap();
            for field in fields {
                let expected = slope(|step| {
                    let mut moved = hyper();
                    *field(&mut moved) += step;
                    loss(&data, &prior, &moved).unwrap().0
                });
                assert_close(*field(&mut gradient), expected, 1e-5);
            }
        }
    }
}

#[test]
fn fit_matches_the_noise_to_told_errors() {
    let (data, prior) = (sample(30, 0.1).0, prior(Kernel::Matern, Mean::Fitted, WarpKind::Log));
    let gp = Gp::new(data.clone(), &prior, &fit(&data, &prior, &[], 200)).unwrap();
    let sd = gp.warp().inverse(gp.noise_sd()) - gp.warp().inverse(0.0);
    assert!((0.12..0.17).contains(&sd), "{sd}");
}

#[test]
fn gradient_of_the_acquisition_equals_finite_differences() {
    let (data, _) = sample(8, 0.0);
    let x = point(&mut ChaCha8Rng::seed_from_u64(3));
    let model = |kernel| {
        let gp = Gp::new(
            data.select(0..5),
            &prior(kernel, Mean::Quadratic(0.0), WarpKind::Log),
            &hyper(),
        );
        gp.unwrap()
            .extend_to(data.clone())
            .unwrap()
            .condition_on_fantasies(&[vec![0.5, 0.5, 0.5, 1.0]])
            .unwrap()
    };
    let two = BoxDecomposition::new(&[vec![0.2, 1.0], vec![0.9, 0.3]], &[2.0, 2.0]);
    for (objectives, front) in [
        (1, BoxDecomposition::new(&[], &[0.1])),
        (1, BoxDecomposition::new(&[], &[-9.0])),
        (2, two),
    ] {
        let limits = vec![OutcomeConstraint { model: 2, sign: -1.0, bound: -0.8 }];
        let models = KERNELS.map(model).to_vec();
        let acquisition = Acquisition {
            models,
            objectives,
            is_unwarped: objectives > 1,
            front: Some(front),
            limits,
        };
        let (_, gradient) = acquisition.evaluate(std::slice::from_ref(&x), true).remove(0);
        for axis in 0..3 {
            let expected = slope(|step| {
                let mut moved = x.clone();
                moved[axis] += step;
                acquisition.evaluate(&[moved], false)[0].0
            });
            assert_close(gradient[axis], expected, 1e-5);
        }
    }
}

#[test]
fn hypervolume_equals_a_count_of_cells() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    for objectives in 1..=4 {
        let mut draw = |_| (0..objectives).map(|_| f64::from(rng.random_range(0..7))).collect();
        let points: Vec<Vec<f64>> = (0..15).map(&mut draw).collect();
        let dominated = |cell: &u32| {
            let corner = |m: usize| f64::from(cell / 6u32.pow(m as u32) % 6);
            points.iter().any(|point| point.iter().enumerate().all(|(m, &y)| y <= corner(m)))
        };
        let count = (0..6u32.pow(objectives)).filter(dominated).count();
        assert_eq!(
            BoxDecomposition::new(&points, &vec![6.0; objectives as usize]).hypervolume(),
            count as f64
        );
    }
}

#[test]
fn expected_gain_in_hypervolume_equals_a_quadrature() {
    let model = |kernel| {
        Gp::new(sample(4, 0.0).0, &prior(kernel, Mean::Fitted, WarpKind::Identity), &hyper())
    };
    let models: Vec<Gp> = KERNELS[..2].iter().filter_map(|&kernel| model(kernel)).collect();
    let (points, reference) = (vec![vec![0.2, 1.0], vec![0.9, 0.3]], [2.0, 2.0]);
    let x = [point(&mut ChaCha8Rng::seed_from_u64(3))];
    let nodes = |gp: &Gp| {
        let at = gp.predict(&x, false).remove(0);
        let weight = |z: f64| 0.1 * (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt();
        (-60..=60).map(|i| 0.1 * f64::from(i)).map(move |z| (at.mean + at.sd * z, weight(z)))
    };
    let front = BoxDecomposition::new(&points, &reference);
    let mut expected = 0.0;
    for (a, weight_a) in nodes(&models[0]) {
        for (b, weight_b) in nodes(&models[1]) {
            let grown = BoxDecomposition::new(&[&points[..], &[vec![a, b]]].concat(), &reference);
            expected += weight_a * weight_b * (grown.hypervolume() - front.hypervolume());
        }
    }
    let acquisition = Acquisition {
        models,
        objectives: 2,
        is_unwarped: true,
        front: Some(front),
        limits: Vec::new(),
    };
    assert_close(acquisition.evaluate(&x, false)[0].0, f64::ln(expected), 5e-3);
}

#[test]
fn descent_finds_the_bounded_minimum_that_scipy_does() {
    let rosenbrock = |x: &[f64]| -> f64 {
        x.windows(2).map(|w| 100.0 * (w[1] - w[0] * w[0]).powi(2) + (1.0 - w[0]).powi(2)).sum()
    };
    let options = SolverOptions { evaluations: 200, first_step: 0.1, tolerance: 1e-13 };
    let (x, _) = minimize_lbfgs(
        vec![0.0; 4],
        &[-2.0, -2.0, -2.0, 0.3],
        &[2.0, 0.6, 2.0, 2.0],
        options,
        |x| {
            let moved = |axis: usize, step: f64| {
                rosenbrock(&(0..4).map(|i| x[i] + f64::from(i == axis) * step).collect::<Vec<_>>())
            };
            (rosenbrock(x), (0..4).map(|axis| slope(|step| moved(axis, step))).collect())
        },
    );
    // scipy.optimize.minimize(rosen, [0] * 4, bounds=..., method="L-BFGS-B")
    for (actual, expected) in x.into_iter().zip([0.77553, 0.6, 0.451993, 0.3]) {
        assert_close(actual, expected, 1e-5);
    }
}

#[test]
fn training_means_equal_predictions_when_some_errors_are_unknown() {
    let mut data = Data::new(LABELS.to_vec());
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for i in 0..20 {
        data.push(point(rng), rng.random(), if i % 2 == 0 { 0.05 * f64::from(i) } else { 0.0 });
    }
    let prior = Prior { trend: None, ..prior(Kernel::Matern, Mean::Fitted, WarpKind::Log) };
    let gp = Gp::new(data.clone(), &prior, &Hyperparameters { noise: -1.0, ..hyper() }).unwrap();
    for (actual, expected) in gp.predict_training_means().into_iter().zip(gp.means(data.points())) {
        assert_close(actual, expected, 1e-8);
    }
}
