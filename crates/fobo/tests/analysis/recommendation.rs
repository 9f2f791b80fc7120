//! The recommendation under noise, and its 95% interval.

use fobo::{Goal, Measure, Prediction};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::stationarity::evaluate_points;
use super::*;

/// A random search of the sphere with normal noise, and the true value of its recommendation.
fn run_noisy_sphere(
    seed: u64,
    dim: usize,
    count: usize,
    error: Option<f64>,
) -> (Study, Prediction, f64) {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let settings = Settings { seed: Some(seed), ..build_settings(Method::Random) };
    let study = run_study(build_box(dim), settings, count, |x| {
        let noise: f64 = rng.sample(StandardNormal);
        Measure { error, ..(sphere(x) + noise).into() }
    });
    let recommendation = study.recommendation().unwrap();
    let true_value = sphere(&study.trials()[recommendation.number].params);
    (study, recommendation.prediction, true_value)
}

#[test]
fn interval_covers_true_value() {
    let mut covered_count = 0;
    for seed in 0..60 {
        let error = (seed % 2 == 0).then_some(1.0);
        let (_, prediction, true_value) = run_noisy_sphere(seed, 6, 20, error);
        covered_count += usize::from((prediction.low..prediction.high).contains(&true_value));
    }
    // At 93% coverage, fewer than 49 of 60 have a probability below 0.1%.
    assert!(covered_count >= 49, "{covered_count} of 60");
}

#[test]
fn long_study_is_not_biased_toward_favorable_noise() {
    let (study, prediction, true_value) = run_noisy_sphere(0, 1, 1000, None);
    assert!(study.best().unwrap().value().unwrap() < -2.0);
    // The standard error of the mean of 150 trials is 0.08.
    assert_close(prediction.value, true_value, 0.4);
    assert!(prediction.high - prediction.low < 1.0, "{prediction:?}");
}

#[test]
fn single_trial_gives_an_interval_only_with_its_error() {
    let recommend = |error| {
        let objective = |_: &[f64]| Measure { error, ..3.0.into() };
        evaluate_points(build_box(1), Goal::Maximize, &[[0.0]], objective).recommendation()
    };
    assert_eq!(recommend(None), None);
    // The 97.5% quantile of Student's t with 50 degrees of freedom is 2.01.
    assert_close(recommend(Some(0.5)).unwrap().prediction.low, 3.0 - 0.5 * 2.01, 0.1);
}

#[test]
fn recommendation_tolerates_penalties_and_extreme_scales() {
    let points = Vec::from_iter((-10..=10).map(|i| [f64::from(i) / 10.0]));
    for (factor, offset, penalty) in [(1.0, 0.0, 1e50), (1e-200, 0.0, 2e-200), (-1e3, 1e6, 9.98e5)]
    {
        let goal = if factor > 0.0 { Goal::Minimize } else { Goal::Maximize };
        let objective =
            |x: &[f64]| if x[0] < -0.35 { penalty } else { offset + factor * (x[0] - 0.3).powi(2) };
        let study = evaluate_points(build_box(1), goal, &points, objective);
        let recommendation = study.recommendation().unwrap();
        let Prediction { value, low, high } = recommendation.prediction;
        assert!(recommendation.number.abs_diff(13) <= usize::from(penalty != 1e50));
        assert!(low <= value && value <= high);
        assert_close(value, offset, 0.1 * f64::abs(factor));
    }
}

#[test]
fn constant_objective_has_a_degenerate_interval() {
    let study = run_study(build_box(2), build_settings(Method::Sobol), 8, |_| 7.0);
    let expected = Prediction { value: 7.0, low: 7.0, high: 7.0 };
    assert_eq!(study.recommendation().unwrap().prediction, expected);
}
