//! The estimated speed-up over random search.

use fobo::{Constraint, Goal, Interval, Verdict};
use rand::{RngExt, SeedableRng};

use super::report::assert_report_contains;
use super::*;

#[test]
fn verdict_reports_insufficient_data() {
    let verdict = |method, trials| {
        run_study(build_box(2), build_settings(method), trials, sphere).advantage(0).unwrap()
    };
    assert_eq!(verdict(Method::Sobol, 20).verdict, Verdict::NoModel);
    let unexplored = verdict(Method::Auto, 12);
    assert_eq!((unexplored.verdict, unexplored.speedup), (Verdict::TooFew, None));
    assert!(run_study(build_box(2), build_settings(Method::Bo), 0, sphere).advantage(1).is_err());
}

#[test]
fn solved_sphere_is_ahead() {
    let advantage =
        run_study(build_box(3), build_settings(Method::Hbo), 50, sphere).advantage(0).unwrap();
    assert_eq!(advantage.verdict, Verdict::Ahead, "{advantage}");
}

/// The losses crowd towards their minimum, which a few exploration trials cannot extrapolate.
#[test]
fn validated_model_locates_random_best() {
    let (space, trial_count) = (Space::from_bounds(&[(-1.0, 2.0); 2]).unwrap(), 80);
    let study = run_study(space, build_settings(Method::Auto), trial_count, |x| {
        (x[0].powi(2) + x[1].powi(2)).powi(2)
    });
    // The disk around the origin that holds the median of the best of `trial_count` uniform draws.
    let area = 9.0 * (1.0 - 0.5f64.powf(1.0 / trial_count as f64));
    let expected = (area / std::f64::consts::PI).powi(2);
    let advantage = study.advantage(0).unwrap();
    let Interval { low, median, high } = advantage.random_best.unwrap();
    assert!(low < expected && expected < high, "{low} to {high}, expected {expected}");
    assert!((median / expected).ln().abs() < 1.5, "{median}, expected {expected}");
    assert_eq!(advantage.verdict, Verdict::Ahead, "{advantage}");
}

/// A study of `hbo` whose values are scripted: the exploration trials draw from a uniform
/// distribution on [0, 1], and the others improve steadily on `model_loss`.
fn build_scripted_study(seed: u64, goal: Goal, model_loss: f64) -> Study {
    let settings = Settings {
        seed: Some(seed),
        goals: vec![goal],
        share: Some(0.8),
        ..build_settings(Method::Hbo)
    };
    let mut study = Study::new(Space::from_bounds(&[(0.0, 1.0)]).unwrap(), settings).unwrap();
    for _ in 0..30 {
        let trial = study.ask().unwrap().clone();
        let model_loss = model_loss - 0.01 * trial.number as f64;
        let loss = if trial.origin.is_exploration() { trial.params[0] } else { model_loss };
        study.tell(trial.number, goal.sign() * loss).unwrap();
    }
    study
}

#[test]
fn advantage_is_symmetric_in_the_goal() {
    let [down, up] = [Goal::Minimize, Goal::Maximize]
        .map(|goal| build_scripted_study(1, goal, -5.0).advantage(0).unwrap());
    assert!(down.chance.unwrap() > 0.5, "{down}");
    assert_eq!((down.speedup, down.random_needs), (up.speedup, up.random_needs));
    assert!((down.random_best.unwrap().median + up.random_best.unwrap().median).abs() < 1e-3);
}

#[test]
fn interval_covers_true_random_best() {
    // The median of the minimum of 30 uniform draws.
    let truth = 1.0 - 0.5f64.powf(1.0 / 30.0);
    let advantages = Vec::from_iter(
        (0..40).map(|seed| build_scripted_study(seed, Goal::Minimize, 2.0).advantage(0).unwrap()),
    );
    let intervals = advantages.iter().map(|advantage| advantage.random_best.unwrap());
    let covering = intervals.filter(|Interval { low, high, .. }| (low..=high).contains(&&truth));
    let covering = covering.count();
    assert!(covering >= 32, "{covering} of 40");
    // A model that only wastes trials is seldom said to be ahead.
    assert!(advantages.iter().filter(|a| a.verdict == Verdict::Ahead).count() <= 4);
}

#[test]
fn infeasible_exploration_gives_only_a_lower_bound() {
    let mut study = Study::new(build_box(1), build_settings(Method::Hbo)).unwrap();
    for _ in 0..40 {
        let trial = study.ask().unwrap().clone();
        let excess = Constraint::at_most_zero(f64::from(trial.origin.is_exploration()));
        study.tell(trial.number, Outcome::from(sphere(&trial.params)).subject_to(excess)).unwrap();
    }
    let advantage = study.advantage(0).unwrap();
    assert_eq!(advantage.verdict, Verdict::TooFew);
    // The rule of three: m misses put the hit probability p below 3/m. The median wait is ln 2 / p.
    let expected = advantage.explored as f64 * 2f64.ln() / 3.0;
    assert!((advantage.random_needs.unwrap() / expected - 1.0).abs() < 0.01);
}

#[test]
fn advantage_excludes_added_trials() {
    let mut study = Study::new(build_box(2), build_settings(Method::Hbo)).unwrap();
    study.add(&build_box(2).point(&[0.3, 0.3]).unwrap(), -100.0).unwrap();
    run_trials(&mut study, 20, |x| (1e6 * x[0]).sin());
    let advantage = study.advantage(0).unwrap();
    assert_eq!(advantage.trials, 20);
    assert_ne!(advantage.verdict, Verdict::Ahead);
    assert_report_contains(&study, &["head start of 1 trial"]);
}

/// Losses with a heavy lower tail, as where deep basins are rare. The model's trials are no better
/// than random draws, and the distribution's quantiles give the true speed-up.
#[test]
fn speedup_interval_covers_under_a_heavy_tail() {
    let (trial_count, run_count) = (60, 60);
    let mut covered_count = 0;
    for seed in 0..run_count {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let mut cdfs: Vec<f64> = Vec::new();
        let settings =
            Settings { seed: Some(seed), share: Some(0.8), ..build_settings(Method::Hbo) };
        let study = run_study(build_box(1), settings, trial_count, |_| {
            cdfs.push(rng.random());
            -cdfs[cdfs.len() - 1].powf(-0.5)
        });
        let median_cdf = 1.0 - 0.5f64.powf(1.0 / trial_count as f64);
        let best_cdf = cdfs.iter().copied().fold(1.0, f64::min);
        let expected = match cdfs.iter().position(|&cdf| cdf <= median_cdf) {
            Some(index) => trial_count as f64 / (index + 1) as f64,
            None => 0.5f64.ln() / (1.0 - best_cdf).ln() / trial_count as f64,
        };
        let Interval { low, high, .. } = study.advantage(0).unwrap().speedup.unwrap();
        covered_count += u64::from((low - 1e-9..=high + 1e-9).contains(&expected));
    }
    // At 90% coverage, fewer than 46 of 60 have a probability below 0.1%.
    assert!(covered_count >= 46, "{covered_count} of {run_count}");
}
