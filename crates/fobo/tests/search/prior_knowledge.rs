//! Defaults and earlier studies help when they are right, and do little harm when they are wrong.

use fobo::{Param, Search, WarmStart};

use super::*;

/// A narrow basin in a corner, and a wide one at the center that is less deep.
fn evaluate_basins(x: &[f64]) -> f64 {
    let near = |center: f64, width: f64| (-(distance(x, &[center; 4]) / width).powi(2)).exp();
    -near(0.0, 1.0) - 2.0 * near(0.7, 0.4)
}

fn make_space(default: f64) -> Space {
    let declare =
        |index| Param::float(format!("x{index}"), -1.0, 1.0).with_default(default).unwrap();
    Space::new((0..4).map(declare)).unwrap()
}

fn run_earlier_study(objective: impl Fn(&[f64]) -> f64) -> WarmStart {
    let study = run_study(&make_cube(4), make_settings(Method::Auto, 9), 40, |x| objective(x));
    WarmStart::from_study(&study)
}

#[test]
fn search_starts_at_the_defaults_and_stays_near_good_ones() {
    let study =
        run_study(&make_space(0.6), make_settings(Method::Auto, 0), 25, |x| evaluate_basins(x));
    assert_below(distance(&study.trials()[0].params, &[0.6; 4]), 1e-12);
    assert_below(get_best_value(&study), -2.0);
}

#[test]
fn bad_defaults_are_left() {
    assert_below(run_median_best(&make_space(-0.9), 40, |x| quartic(x).0), 1e-2);
}

#[test]
fn earlier_studies_are_weighted_by_how_well_they_rank() {
    let shifted = |x: &[f64]| 1e3 * quartic(&Vec::from_iter(x.iter().map(|x| x - 0.05))).0 + 7.0;
    let found = Search::new(&make_cube(4), 20)
        .seed(0)
        .warm_start(run_earlier_study(|x| -quartic(x).0).named("opposite"))
        .warm_start(run_earlier_study(shifted).named("related"))
        .minimize(|trial| quartic(&trial.params).0)
        .unwrap();
    let weights = Vec::from_iter(found.study.weigh_sources().iter().map(|source| source.weight));
    assert_eq!(weights, [0.0, 1.0]);
    let early = found.study.trials()[..4].iter().filter_map(|trial| trial.value());
    assert_below(early.fold(f64::MAX, f64::min), 0.1);
}

#[test]
fn misleading_studies_keep_the_guarantee_and_cost_few_trials() {
    let search = Search::new(&make_cube(4), 45).seed(3);
    let search = (1..=3).fold(search, |search, index| {
        let objective = |x: &[f64]| -quartic(x).0 + f64::from(index) * x[0];
        search.warm_start(run_earlier_study(objective).named(format!("study {index}")))
    });
    let study = search.minimize(|trial| quartic(&trial.params).0).unwrap().study;
    for required in run_study(&make_cube(4), make_settings(Method::Sobol, 3), 4, |_| 0.0).trials() {
        assert!(study.trials()[..40].iter().any(|trial| trial.params == required.params));
    }
    assert_below(get_best_value(&study), 1e-2);
}
