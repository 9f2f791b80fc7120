//! The text of the report.

use std::time::{Duration, SystemTime};

use fobo::{Constraint, Goal, Linear, Measure, Param, Record, Residuals};
use serde_json::json;

use super::covariance::{OPTIMUM, build_decay_space, compute_decay_residuals};
use super::stationarity::{evaluate_points, sphere_with_gradient};
use super::*;

pub fn build_outcome(values: impl IntoIterator<Item = f64>) -> Outcome {
    Outcome { objectives: values.into_iter().map(Measure::from).collect(), ..Outcome::default() }
}

/// Checks that the page has these phrases, and no NaN or infinity.
#[track_caller]
pub fn assert_report_contains(study: &Study, phrases: &[&str]) -> String {
    assert_page_contains(study.report(), phrases)
}

#[track_caller]
pub fn assert_page_contains(page: String, phrases: &[&str]) -> String {
    let body = &page[page.find("<main>").unwrap()..page.find("</main>").unwrap()];
    for phrase in phrases {
        assert!(body.contains(phrase), "{phrase:?} is missing from {body}");
    }
    let is_non_finite =
        |text: &&str| text.split(|c: char| !c.is_alphabetic()).any(|w| w == "NaN" || w == "inf");
    assert_eq!(body.split('<').find(is_non_finite), None);
    page
}

#[test]
fn report_explains_missing_results() {
    let mut study = Study::new(build_box(2), build_settings(Method::Auto)).unwrap();
    assert_report_contains(&study, &["no trials yet"]);
    study.ask().unwrap();
    assert_report_contains(&study, &["No trial has finished"]);
    study.fail(0, "out of memory in job 17").unwrap();
    study.ask().unwrap();
    study.fail(1, "out of memory in job 18").unwrap();
    assert_report_contains(
        &study,
        &["Every finished trial has failed", "<b>2 trials</b> (0, 1)", "in job 17"],
    );
    run_trials(&mut study, 1, |_| 2.5);
    assert_report_contains(&study, &["<b>2.5</b> in trial 2", "too early"]);
}

#[test]
fn least_infeasible_trial_is_shown() {
    let outcome =
        |x: &Params| Outcome::from(sphere(x)).subject_to(Constraint::at_most_zero(2.0 + x[0]));
    let study = run_study(build_box(2), build_settings(Method::Sobol), 20, outcome);
    let closest = study.trials().iter().min_by(|a, b| a.params[0].total_cmp(&b.params[0])).unwrap();
    let closest = format!("Trial {} has the smallest", closest.number);
    assert_report_contains(&study, &["No trial is feasible", "Feasible: 0 of 20", &closest]);
}

#[test]
fn progress_compares_the_last_quarter() {
    for (last, verdict) in
        [(1.0, "Still improving"), (6.0 - 1e-9, "Levelling off"), (7.0, "Not improving")]
    {
        let mut values = (6..15).rev().map(f64::from).chain([9.0, last, 9.0]);
        assert_report_contains(
            &run_study(build_box(1), build_settings(Method::Sobol), 12, |_| values.next().unwrap()),
            &[verdict],
        );
    }
}

#[test]
fn gradient_consistency_is_reported() {
    for (factor, verdict) in
        [(2.0, "Gradients are consistent"), (-2.0, "Gradients are inconsistent")]
    {
        let outcome =
            |x: &Params| (sphere(x), Vec::from_iter(x.iter().map(|x| factor * (x - 0.3))));
        assert_report_contains(
            &run_study(build_box(2), build_settings(Method::Auto), 30, outcome),
            &[verdict, "predicts well"],
        );
    }
}

#[test]
fn pure_noise_has_poor_cross_validation() {
    let noise = |x: &Params| (1e6 * x[0] + 1e7 * x[1]).sin();
    assert_report_contains(
        &run_study(build_box(2), build_settings(Method::Random), 60, noise),
        &["predicts poorly"],
    );
}

#[test]
fn importances_are_sorted_and_active_bounds_listed() {
    let space = [Param::float("idle", 0.0, 1.0), Param::log_float("rate", 1e-3, 10.0)];
    let settings = Settings { goals: vec![Goal::Maximize], ..build_settings(Method::Auto) };
    let study = run_study(Space::new(space).unwrap(), settings, 25, |x| x[1].ln());
    assert_report_contains(
        &study,
        &[">rate</span></div><div class=\"plot\">", "<code>rate</code> is at its upper bound, 10"],
    );
    assert_report_contains(
        &run_study(build_box(2), build_settings(Method::Sobol), 25, sphere),
        &["not on a bound"],
    );
}

#[test]
fn extreme_values_render_without_nan() {
    let objectives: [fn(&Params) -> f64; 6] = [
        |_| 7.0,
        |x| 1.0 + 1e-12 * sphere(x),
        |x| 1e-320 * sphere(x),
        |x| -1e300 * sphere(x),
        |x| f64::MAX * x[0],
        |x| if x[0] < -0.5 { f64::MAX } else { sphere(x) },
    ];
    for objective in objectives {
        assert_report_contains(
            &run_study(build_box(2), build_settings(Method::Hbo), 24, objective),
            &["best so far"],
        );
    }
}

#[test]
fn conditional_and_large_choice_parameters_get_slices() {
    let space = Space::new([
        Param::choice("kind", ["a", "b"]),
        Param::float("only_a", 0.0, 1.0).when("kind", ["a"]),
        Param::int("only_b", 0, 3).when("kind", ["b"]),
        Param::float("fixed", 2.0, 2.0),
        Param::choice("word", (0..10_000).map(|index| format!("w{index}"))),
    ]);
    let value = |x: &Params| x[1].max(x[2]) + x[4] % 2.0;
    let study = run_study(space.unwrap(), build_settings(Method::Sobol), 40, value);
    assert_report_contains(
        &study,
        &["against only_a", "against only_b", "word (8 of 10,000 labels)"],
    );
}

#[test]
fn front_is_plotted_for_each_objective_pair() {
    let settings = Settings { goals: vec![Goal::Minimize; 4], ..build_settings(Method::Sobol) };
    let study = run_study(build_box(2), settings, 20, |x| {
        build_outcome([x[0], x[1], sphere(x), -x[0] * x[1]])
    });
    let page = assert_report_contains(&study, &["value_3 (minimize)", "tall panels"]);
    assert_eq!(page.matches("<i class=\"dots model\"></i>on the front").count(), 6);
    assert_eq!(page.matches("<td>front</td>").count(), study.pareto_front().len());
}

#[test]
fn table_reports_omitted_parameters() {
    assert_report_contains(
        &run_study(build_box(1000), build_settings(Method::Random), 10, sphere),
        &["50 of 1,000 parameters"],
    );
}

#[test]
fn large_table_keeps_the_best_and_the_latest_trials() {
    let space = build_box(50);
    let mut study = Study::new(space.clone(), Settings::default()).unwrap();
    let build_row = |number: u32| {
        let result = if number == 0 { Ok(1.5.into()) } else { Err("diverged".into()) };
        (space.point(&[-0.1234; 50]).unwrap(), result)
    };
    study.add_all((0..5000).map(build_row)).unwrap();
    let page = study.report();
    assert!(page.len() < 3_100_000);
    assert!(
        ["of 5,000 trials", "<td>best</td>", "<tr><td>4999</td>"]
            .iter()
            .all(|text| page.contains(text))
    );
}

#[test]
fn table_shows_times_and_typed_choices() {
    let options = [json!("16"), json!(true), json!(null)];
    let space = Space::new([Param::typed_choice("duration", options)]).unwrap();
    let mut study = Study::new(space.clone(), Settings::default()).unwrap();
    let build_record = |level: u8| {
        let mut record = Record::new(space.point(&[level.into()]).unwrap(), Ok(1.0.into()));
        record.started_at = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000));
        record.duration = Some(Duration::from_millis(2500));
        record
    };
    study.record_all((0..3).map(build_record)).unwrap();
    let cells = [
        "<button>params.duration</button></th><th><button>started_at</button>",
        "<td>&quot;16&quot;</td><td>2001-09-09T01:46:40.000Z</td><td>2.5</td>",
        "<td>true</td>",
        "<td>null</td>",
    ];
    assert_report_contains(&study, &cells);
}

#[test]
fn stationarity_and_multipliers_are_reported() {
    let linear = Linear::at_most([("x0", 1.0)], 0.1);
    let space = Space::from_bounds(&[(-1.0, 1.0), (0.8, 1.0)]).unwrap().subject_to(linear).unwrap();
    let build_study =
        |point| evaluate_points(space.clone(), Goal::Minimize, &[point], sphere_with_gradient);
    let phrases = ["is stationary", "0.1</td><td>0.4</td>", "lower bound, 0.8, with multiplier 1"];
    assert_report_contains(&build_study([0.1, 0.8]), &phrases);
    assert_report_contains(&build_study([0.0, 0.8]), &["is not stationary", "optimality is 0.6"]);
}

#[test]
fn residuals_come_with_standard_errors() {
    let build_study = |objective: fn(&[f64]) -> Residuals| {
        evaluate_points(build_decay_space(), Goal::Minimize, &[OPTIMUM], objective)
    };
    let phrases = ["8 residuals of trial 0", "<td>0.428326</td><td>0.0377</td><td>0.884 with base"];
    assert_report_contains(&build_study(compute_decay_residuals), &phrases);
    let without_jacobian = |x: &[f64]| Residuals { jacobian: None, ..compute_decay_residuals(x) };
    assert_report_contains(&build_study(without_jacobian), &["no standard errors"]);
}

#[test]
fn vector_with_open_bounds_is_plotted_around_the_best_trial() {
    let params = Param::float("v", f64::NEG_INFINITY, f64::INFINITY).into_vector(&[2]).unwrap();
    let space = Space::new_around(params, [], &[vec![1.0; 2]]).unwrap();
    let points = Vec::from_iter((0..12).map(|i| [f64::from(i), f64::from(i * i % 7)]));
    let study = evaluate_points(space, Goal::Maximize, &points, |x| x[0] + 0.3 * x[1]);
    let phrases = [
        "<dt>v</dt><dd>[11.0, 2.0]",
        ">v</span></div><div class=\"plot\">",
        "not on a bound",
        ">10</span>",
    ];
    assert_report_contains(&study, &phrases);
}

#[test]
fn many_constraints_keep_the_page_small() {
    let objective = |x: &[f64]| {
        let limits = (0..2000).map(|index| if index == 1234 { 0.1 } else { 0.9 });
        let constraints = limits.map(|limit| Constraint::at_most_zero((x[0] - limit, vec![1.0])));
        constraints.fold(Outcome::from(sphere_with_gradient(x)), Outcome::subject_to)
    };
    let study = evaluate_points(build_box(1), Goal::Minimize, &[[0.0], [0.1]], objective);
    let phrases = ["constraint_1234</td>", "<td>0.4</td>", "of 2,000 measured constraints"];
    assert!(assert_report_contains(&study, &phrases).len() < 50_000);
}

#[test]
fn damaged_store_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("study.db");
    let mut study = Study::open(&path, build_box(1), build_settings(Method::Sobol)).unwrap();
    run_trials(&mut study, 3, |_| 123.456);
    assert!(!study.report().contains("damaged"));
    drop(study);
    let mut bytes = std::fs::read(&path).unwrap();
    let offsets = (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(b"123.456"));
    Vec::from_iter(offsets).into_iter().for_each(|offset| bytes[offset] = b'9');
    std::fs::write(&path, bytes).unwrap();
    assert_report_contains(&Study::load(&path).unwrap(), &["The store is damaged", "<li>"]);
}
