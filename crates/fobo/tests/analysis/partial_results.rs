//! Analysis with pruned trials, low fidelities and costs.

use fobo::{Goal, Param, Residuals, Verdict};

use super::charts::{build_chart, get_paths};
use super::report::{assert_report_contains, build_outcome};
use super::stationarity::sphere_with_gradient;
use super::*;

/// Reports `values` from step 1, and prunes the trial unless there are `full_length` of them.
fn run_curve(study: &mut Study, full_length: usize, values: impl FnOnce(&Params) -> Vec<f64>) {
    let trial = study.ask().unwrap().clone();
    let values = values(&trial.params);
    values.iter().for_each(|&value| study.report_step(trial.number, None, value).unwrap());
    let outcome = build_outcome(values.last().copied());
    if values.len() < full_length {
        study.prune(trial.number)
    } else {
        study.tell(trial.number, outcome)
    }
    .unwrap();
}

fn build_fidelity_space(dim: usize) -> Space {
    let floats = (0..dim).map(|index| Param::float(format!("x{index}"), -1.0, 1.0));
    Space::new(floats.chain([Param::fidelity("mesh", [1, 10], Some(&[1.0, 10.0])).unwrap()]))
        .unwrap()
}

#[test]
fn model_and_recommendation_ignore_pruned_trials() {
    let mut study = Study::new(build_box(2), build_settings(Method::Sobol)).unwrap();
    for number in 0..30 {
        run_curve(
            &mut study,
            2,
            |x| if number % 3 == 0 { vec![x[1] - 2.0] } else { vec![5.0, x[0]] },
        );
    }
    let model = study.model(0).unwrap();
    assert_eq!(model.leave_one_out().len(), 20);
    assert!(model.importances()[0] > 0.99);
    assert_ne!(study.recommendation().unwrap().number % 3, 0);
    assert_report_contains(&study, &["which was pruned"]);
}

#[test]
fn savings_and_progress_are_in_steps() {
    let mut study = Study::new(build_box(1), build_settings(Method::Sobol)).unwrap();
    for values in [vec![9.0, 7.0, f64::NAN, 5.0], vec![8.0], vec![6.0, 4.0, 3.0, 2.0], vec![9.0]] {
        run_curve(&mut study, 4, |_| values);
    }
    let phrases =
        ["About 38% of the cost", "2 were pruned", "is 10 steps, against 16 steps", "cost (steps)"];
    assert_report_contains(&study, &phrases);
    let history = build_chart(&study, "history");
    assert_eq!(get_paths(&history, "pruned"), [[(5.0, 8.0), (10.0, 9.0)]]);
    assert_eq!(
        get_paths(&history, "best so far"),
        [[(4.0, 5.0), (9.0, 5.0), (9.0, 2.0), (10.0, 2.0)]]
    );
    assert_eq!(
        get_paths(&build_chart(&study, "curves"), "complete")[0],
        [(1.0, 9.0), (2.0, 7.0), (4.0, 5.0)]
    );
}

#[test]
fn slow_starters_have_a_negative_early_correlation() {
    let settings = Settings { goals: vec![Goal::Maximize], ..build_settings(Method::Sobol) };
    let mut study = Study::new(build_box(1), settings).unwrap();
    for _ in 0..6 {
        run_curve(&mut study, 4, |x| vec![-x[0], 2.0 - x[0], 4.0 + x[0], 6.0 + x[0]]);
    }
    let correlations = &get_paths(&build_chart(&study, "early-values"), "complete trials")[0];
    for (actual, expected) in correlations.iter().zip([-1.0, -1.0, 1.0, 1.0]) {
        assert_close(actual.1, expected, 1e-12);
    }
    assert_report_contains(&study, &["well from step 3 of 4", "correlation is -1.00"]);
}

#[test]
fn long_curve_is_thinned_and_keeps_its_best_report() {
    let mut study = Study::new(build_box(1), build_settings(Method::Sobol)).unwrap();
    let compute_value = |step: u32| if step == 1234 { -1.0 } else { f64::from(step % 7) };
    run_curve(&mut study, 0, |_| (1..=5000).map(compute_value).collect());
    let curve = &get_paths(&build_chart(&study, "curves"), "complete")[0];
    assert!(curve.len() <= 102 && curve.contains(&(1234.0, -1.0)));
}

#[test]
fn low_fidelity_is_in_no_front_and_no_model() {
    let settings = Settings { goals: vec![Goal::Minimize; 2], ..build_settings(Method::Sobol) };
    let (space, xs) = (build_fidelity_space(1), (0..9).map(|index| 0.1 * f64::from(index)));
    let mut study = Study::new(space.clone(), settings).unwrap();
    for x in xs.clone() {
        study.add(&space.point(&[x, 0.0]).unwrap(), build_outcome([-5.0 - x, -5.0 - x])).unwrap();
    }
    assert!(study.pareto_front().is_empty() && study.model(0).is_err());
    assert_report_contains(&study, &["No feasible trial is at full fidelity"]);
    for x in xs {
        study.add(&space.point(&[x, 1.0]).unwrap(), build_outcome([x, 1.0 - x])).unwrap();
    }
    assert_eq!(
        Vec::from_iter(study.pareto_front().iter().map(|t| t.number)),
        Vec::from_iter(9..18)
    );
    assert_eq!(study.recommendation().unwrap().number, 9);
    let prediction = study.model(0).unwrap().predict(&[space.point(&[0.45, 0.0]).unwrap()]);
    assert_close(prediction.unwrap()[0].value, 0.45, 0.05);
    assert_report_contains(&study, &["99, against 180", "<td>9</td><td>-1.00</td><td>1.00</td>"]);
}

#[test]
fn jacobian_is_estimated_at_full_fidelity_only() {
    let space = build_fidelity_space(1);
    let mut study = Study::new(space.clone(), Settings::default()).unwrap();
    for (level, slope) in [(0.0, 50.0), (1.0, 1.0)] {
        for x in [0.0, 0.01, -0.01, 0.02, -0.02] {
            let residuals =
                Residuals { values: vec![slope * x - 1.0, slope * x + 1.0], jacobian: None };
            study.add(&space.point(&[x, level]).unwrap(), residuals).unwrap();
        }
    }
    // The standard error of the mean of 1 and −1.
    assert_close(study.compute_covariance().unwrap().standard_errors[0], 1.0, 1e-6);
}

#[test]
fn stationarity_ignores_the_fidelity_parameter() {
    let space = build_fidelity_space(2);
    let mut study = Study::new(space.clone(), Settings::default()).unwrap();
    for point in [[0.0, 0.9, 1.0], [0.3, 0.3, 1.0]] {
        study.add(&space.point(&point).unwrap(), sphere_with_gradient(&point[..2])).unwrap();
    }
    study.add(&space.point(&[0.5, 0.5, 0.0]).unwrap(), (-1.0, vec![3.0, 3.0])).unwrap();
    let stationarity = study.compute_stationarity().unwrap();
    assert_eq!((stationarity.number, stationarity.is_stationary), (1, true));
}

#[test]
fn advantage_counts_proposals_at_every_fidelity() {
    let study =
        run_study(build_fidelity_space(1), build_settings(Method::Auto), 8, |x| x[0].powi(2));
    assert!(study.trials().iter().any(|trial| !trial.params.is_full_fidelity()));
    assert_eq!(study.advantage(0).unwrap().trials, 8);
}

/// Random search gets the study's cost, which here pays for little more than its exploration.
#[test]
fn speedup_is_measured_in_cost() {
    let estimate = |model_cost: f64| {
        let settings = Settings { share: Some(0.5), ..build_settings(Method::Hbo) };
        let mut study = Study::new(build_box(1), settings).unwrap();
        for _ in 0..24 {
            let trial = study.ask().unwrap().clone();
            let (value, cost) = if trial.origin.is_exploration() {
                (trial.params[0], 1.0)
            } else {
                (2.0, model_cost)
            };
            study.tell(trial.number, Outcome { cost: Some(cost), ..value.into() }).unwrap();
        }
        study.advantage(0).unwrap()
    };
    let [cheap, expensive] = [1e-3, 1e3].map(estimate);
    assert_eq!((cheap.verdict, expensive.verdict), (Verdict::Unclear, Verdict::Behind));
    assert!(expensive.speedup.unwrap().median < 0.05, "{expensive}");
}
