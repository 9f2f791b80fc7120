//! Analysis with held parameters, constants, tables of candidates and earlier studies.

use fobo::{Param, Value, WarmStart};

use super::report::assert_report_contains;
use super::*;

#[test]
fn held_parameter_has_no_importance_and_no_best_trial() {
    let params = [
        Param::float("x", 0.0, 1.0),
        Param::float("held", 0.0, 1.0),
        Param::constant("data", "mnist"),
    ];
    let free = Space::new(params).unwrap();
    let space = free.clone().with_fixed([("held", Value::Float(1.0))]).unwrap();
    let objective = |x: &Params| x[0] + 3.0 * x[1];
    let mut study = Study::new(space.clone(), build_settings(Method::Sobol)).unwrap();
    for trial in run_study(free, build_settings(Method::Sobol), 16, objective).trials() {
        study.add(&trial.params, objective(&trial.params)).unwrap();
    }
    assert_report_contains(&study, &["No result lies in the present space"]);
    let model = study.model(0).unwrap();
    assert_eq!(model.importances(), [1.0, 0.0, 0.0]);
    assert_close(
        model.predict(&[space.point(&[0.5, 1.0, 0.0]).unwrap()]).unwrap()[0].value,
        3.5,
        0.1,
    );
    run_trials(&mut study, 2, objective);
    assert!(study.recommendation().unwrap().number >= 16);
    assert_report_contains(&study, &["outside the space", "mnist"]);
}

type CellByRow = fn(u32) -> Option<f64>;

fn build_table(row_count: u32, columns: &[(&str, CellByRow)]) -> Space {
    let build_cells =
        |cell: CellByRow| (0..row_count).map(|row| cell(row).map(Value::Float)).collect();
    Space::from_candidates(columns.iter().map(|&(name, cell)| (name, build_cells(cell)))).unwrap()
}

#[test]
fn importances_of_candidates_follow_the_rows() {
    // Both columns span [0, 1], but `rare` is 1 in only 4 of the 40 rows.
    let space = build_table(
        40,
        &[
            ("even", |row| Some(f64::from(row) / 39.0)),
            ("rare", |row| Some(f64::from(row % 10 == 5))),
            ("sparse", |row| (row % 3 > 0).then(|| f64::from(row * 7 % 11))),
        ],
    );
    let gradient = vec![1.0, 2.0, 0.0];
    let study = run_study(space, build_settings(Method::Random), 40, |x| {
        (x[0] + 2.0 * x[1], gradient.clone())
    });
    let variances = [41.0 / 39.0 / 12.0, 4.0 * 0.1 * 0.9];
    assert_close(
        study.model(0).unwrap().importances()[0],
        variances[0] / (variances[0] + variances[1]),
        0.04,
    );
    assert_eq!(study.compute_stationarity(), None);
    assert!(!assert_report_contains(&study, &["over the candidates"]).contains("Widen a bound"));
}

#[test]
fn random_search_needs_at_most_half_of_a_table() {
    let space = build_table(60, &[("x", |row| Some(f64::from(row)))]);
    let mut study = Study::new(space, build_settings(Method::Hbo)).unwrap();
    for _ in 0..30 {
        let trial = study.ask().unwrap().clone();
        let value =
            if trial.origin.is_exploration() { trial.params[0] } else { -(trial.number as f64) };
        study.tell(trial.number, value).unwrap();
    }
    assert!(study.advantage(0).unwrap().random_needs.unwrap() <= 30.0);
}

#[test]
fn report_names_the_earlier_study_that_helped() {
    let build_source = |name: &str, sign: f64| {
        let study =
            run_study(build_box(2), build_settings(Method::Random), 30, |x| sign * sphere(x));
        WarmStart::from_study(&study).named(name)
    };
    let mut study = Study::new(build_box(2), build_settings(Method::Auto)).unwrap();
    study.warm_start([build_source("opposite", -1.0), build_source("<similar>", 2.0)]).unwrap();
    assert_report_contains(&study, &["too few results to tell", "opposite"]);
    run_trials(&mut study, 12, sphere);
    assert_report_contains(&study, &["<b>&lt;similar&gt; helped.</b>"]);
}
