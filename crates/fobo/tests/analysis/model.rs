//! Predictions and importances.

use fobo::{Goal, Param};

use super::*;

#[test]
fn predictions_are_in_user_units() {
    let settings = Settings { goals: vec![Goal::Maximize], ..build_settings(Method::Sobol) };
    let objective = |x: &Params| 500.0 - 100.0 * sphere(x);
    let model = run_study(build_box(2), settings, 60, objective).model(0).unwrap();
    let point = build_box(2).point(&[0.1, -0.2]).unwrap();
    let actual = model.predict(std::slice::from_ref(&point)).unwrap()[0];
    assert!((actual.low..actual.high).contains(&objective(&point)), "{actual:?}");
    assert!(actual.high - actual.low < 10.0, "{actual:?}");
}

#[test]
fn importances_are_variance_fractions() {
    let study = run_study(build_box(3), build_settings(Method::Sobol), 40, |x| x[0] + 2.0 * x[2]);
    let importances = study.model(0).unwrap().importances();
    for (actual, expected) in importances.into_iter().zip([0.2, 0.0, 0.8]) {
        assert_close(actual, expected, 0.04);
    }
}

#[test]
fn single_trial_leaves_wide_intervals_elsewhere() {
    let mut study = Study::new(build_box(2), Settings::default()).unwrap();
    study.add(&build_box(2).point(&[0.0, 0.0]).unwrap(), 3.0).unwrap();
    let point = build_box(2).point(&[0.9, 0.9]).unwrap();
    let actual = study.model(0).unwrap().predict(&[point]).unwrap()[0];
    assert!(actual.high - actual.low > 1.0, "{actual:?}");
}

#[test]
fn predict_matches_parameters_by_name() {
    let build_space =
        |names: [&str; 2]| Space::new(names.map(|name| Param::float(name, 0.0, 1.0))).unwrap();
    let study = run_study(build_space(["a", "b"]), build_settings(Method::Sobol), 20, |x| x[0]);
    let model = study.model(0).unwrap();
    let predict = |names| model.predict(&[build_space(names).point(&[0.2, 0.9]).unwrap()]);
    assert_close(predict(["b", "a"]).unwrap()[0].value, 0.9, 0.05);
    assert!(predict(["a", "c"]).unwrap_err().to_string().contains("\"c\""));
}
