//! What may be told, and what the best trial is.

use fobo::{Constraint, Error, Measure, Method, Outcome, Param, Record, Settings, State, Study};

use crate::{
    advance, assert_refused, new_path, open_store, record, settings, space, square, study,
};

#[test]
fn non_finite_value_fails_trial() {
    let mut study = study(&square(), Method::Auto);
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0, 1.0] {
        let number = study.ask().unwrap().number;
        let trial = study.tell(number, value).unwrap();
        assert_eq!(trial.state() == State::Failed, !value.is_finite());
    }
    assert_eq!(study.trials()[2].failure.as_deref(), Some("the objective returned -inf"));
    assert_eq!(study.best().unwrap().number, 3);
}

#[test]
fn tell_is_idempotent_and_refuses_different_result() {
    let mut study = study(&square(), Method::Auto);
    let (first, second) = (study.ask().unwrap().number, study.ask().unwrap().number);
    for _ in 0..2 {
        study.tell(first, (1.0, vec![f64::NAN, 2.0])).unwrap();
        study.fail(second, "crashed").unwrap();
    }
    assert_refused(study.tell(first, 1.5), "trial 0 has already ended");
    assert_refused(study.tell(second, 1.5), "trial 1 has already ended");
    assert_refused(study.fail(first, "crashed"), "trial 0 has already ended");
    assert_refused(study.tell(2, 1.0), "no trial 2");
    assert_eq!(study.best().unwrap().value(), Some(1.0));
}

#[test]
fn repeated_point_accepts_different_values() {
    let mut study = study(&square(), Method::Auto);
    let point = square().point(&[0.1, 0.2]).unwrap();
    study.add(&point, 2.0).unwrap();
    study.add(&point, -1.0).unwrap();
    advance(&mut study, 5);
    assert_eq!(study.best().unwrap().number, 1);
}

#[test]
fn malformed_result_is_refused_and_trial_stays_running() {
    let mut study = study(&square(), Method::Auto);
    advance(&mut study, 1);
    let number = study.ask().unwrap().number;
    let make_slope_outcome =
        |direction| Outcome { direction, ..Measure { slope: Some(1.0), ..1.0.into() }.into() };
    for (outcome, cause) in [
        ((1.0, vec![1.0; 3]).into(), "gradient has 3 entries"),
        (make_slope_outcome(None), "needs the direction"),
        (make_slope_outcome(Some(vec![0.0; 2])), "direction is zero"),
        (make_slope_outcome(Some(vec![1.0])), "direction has 1 entries"),
        (make_slope_outcome(Some(vec![1.0, f64::NAN])), "direction is not finite"),
        (Measure { error: Some(-1.0), ..1.0.into() }.into(), "standard error"),
        (Outcome::default(), "0 objectives"),
        (Outcome::from(1.0).subject_to(Constraint::at_most_zero(0.0)), "others had 0"),
    ] {
        assert_refused(study.tell(number, outcome), cause);
    }
    assert_eq!(study.tell(number, 1.0).unwrap().state(), State::Complete);
}

#[test]
fn gradient_follows_declaration_order_of_continuous_parameters() {
    let space =
        space([Param::float("z", 0., 1.), Param::int("n", 0, 9), Param::float("a", 0., 1.)]);
    let by_name = space.named_gradient([("a", 2.0), ("z", 1.0)]).unwrap();
    let mut study = study(&space, Method::Auto);
    for gradient in [by_name, vec![1.0, 2.0], vec![1.0, 5.0, 2.0]] {
        let number = study.ask().unwrap().number;
        let outcome = study.tell(number, (0.0, gradient)).unwrap().outcome.as_ref().unwrap();
        assert_eq!(format!("{:?}", outcome.objectives[0].gradient), "Some([1.0, NaN, 2.0])");
    }
    assert_refused(space.named_gradient([("n", 1.0)]), "\"n\" is not continuous");
    assert_refused(space.named_gradient([("y", 1.0)]), "no parameter \"y\"");
}

#[test]
fn best_trial_is_never_infeasible() {
    let space = space([Param::float("x", 0.0, 10.0)]);
    let mut study = study(&space, Method::Auto);
    let mut best_after = |x: f64| {
        let outcome = Outcome::from(x).subject_to(Constraint::at_most_zero(5.0 - x));
        study.add(&space.point(&[x]).unwrap(), outcome).unwrap();
        study.best().and_then(|trial| trial.value())
    };
    assert_eq!([1.0, 8.0, 4.9, 5.0].map(&mut best_after), [None, Some(8.0), Some(8.0), Some(5.0)]);
}

#[test]
fn add_all_is_atomic() {
    let mut study = study(&square(), Method::Auto);
    let row = |result| (square().point(&[0.0, 0.0]).unwrap(), result);
    let constrained = Outcome::from(1.0).subject_to(Constraint::at_most_zero(0.0));
    let refused = study.add_all([row(Ok(1.0.into())), row(Err("no".into())), row(Ok(constrained))]);
    assert!(matches!(refused, Err(Error::Row { index: 2, .. })) && study.trials().is_empty());

    study.add_all([row(Ok(1.0.into())), row(Err("no".into()))]).unwrap();
    assert_eq!(study.trials()[1].failure.as_deref(), Some("no"));
    assert_refused(study.add_all(std::iter::repeat(row(Err(String::new())))), "limit is 1000000");
}

#[test]
fn record_all_ends_running_trials_atomically() {
    let mut study = study(&square(), Method::Sobol);
    let points = [(); 2].map(|()| study.ask().unwrap().params.clone());
    let make_record = |number, point: usize, value: f64| Record {
        number,
        ..Record::new(points[point].clone(), Ok(value.into()))
    };
    for (record, cause) in [
        (make_record(Some(0), 0, 2.0), "row 1: trial 0 has already ended"),
        (make_record(Some(1), 0, 2.0), "row 1: trial 1 is at"),
        (make_record(Some(2), 0, 2.0), "row 1: there is no trial 2"),
    ] {
        assert_refused(study.record_all([make_record(Some(0), 0, 1.0), record]), cause);
        assert!(study.best().is_none());
    }
    let records =
        [make_record(Some(1), 1, 1.0), make_record(None, 0, 2.0), make_record(Some(0), 0, 0.0)];
    study.record_all(records).unwrap();
    assert!(study.trials().iter().map(|trial| trial.value().unwrap()).eq([0.0, 1.0, 2.0]));
}

#[test]
fn trial_marked_infeasible_is_never_best() {
    let (_directory, path) = new_path();
    let (mut study, point) = (open_store(&path), square().sample(0).unwrap());
    study.add(&point, Outcome { is_marked_infeasible: true, ..1.0.into() }).unwrap();
    study.add(&point, 7.0).unwrap();
    let loaded = Study::load(&path).unwrap();
    assert_eq!((loaded.trials()[0].value(), loaded.best().unwrap().number), (Some(1.0), 1));
}

#[test]
fn negative_infinity_satisfies_only_an_inequality() {
    let (_directory, path) = new_path();
    let (mut study, point) = (open_store(&path), square().sample(0).unwrap());
    for constraint in [
        Constraint::at_most_zero(f64::INFINITY),
        Constraint::equal_to_zero(f64::NEG_INFINITY, 1.0),
        Constraint::at_most_zero(f64::NEG_INFINITY),
    ] {
        study.add(&point, Outcome::from(1.0).subject_to(constraint)).unwrap();
    }
    let states = study.trials().iter().map(|trial| trial.state());
    assert!(states.eq([State::Failed, State::Failed, State::Complete]));
    let loaded = Study::load(&path).unwrap();
    let constraint = &loaded.best().unwrap().outcome.as_ref().unwrap().constraints[0];
    assert_eq!((constraint.measure.value, record(&loaded)), (f64::NEG_INFINITY, record(&study)));
}

#[test]
fn constraint_keeps_its_kind_and_tolerance() {
    let (mut study, point) = (study(&square(), Method::Sobol), square().sample(0).unwrap());
    let constrain = |constraint| Outcome::from(1.0).subject_to(constraint);
    let equality = |tolerance| constrain(Constraint::equal_to_zero(0.0, tolerance));
    let rows = [equality(0.5), equality(0.25)].map(|outcome| (point.clone(), Ok(outcome)));
    assert_refused(study.add_all(rows), "row 1: constraint 0 is an equality with tolerance 0.25");
    study.add(&point, equality(0.5)).unwrap();
    assert_refused(
        study.add(&point, constrain(Constraint::at_most_zero(0.0))),
        "constraint 0 is an inequality, but was an equality with tolerance 0.5",
    );
}

#[test]
fn constraint_count_is_limited() {
    let (mut study, point) = (study(&square(), Method::Sobol), square().sample(0).unwrap());
    let constrain =
        |n| Outcome { constraints: vec![Constraint::at_most_zero(0.0); n], ..1.0.into() };
    assert_refused(study.add(&point, constrain(10_001)), "the limit is 10000");
    assert!(study.add(&point, constrain(10_000)).unwrap().is_feasible());
}

#[test]
fn directional_trial_without_active_float_completes() {
    let x = Param::float("x", 0.0, 1.0).when("kind", ["b"]);
    let space = space([Param::choice("kind", ["a", "b"]), x]);
    let settings = Settings { directional: true, ..settings(Method::Sobol) };
    let mut study = Study::new(space.clone(), settings).unwrap();
    for (values, expected_slope) in [([0.0, f64::NAN], None), ([1.0, 0.5], Some(0.0))] {
        let number = study.ask_at(&space.point(&values).unwrap()).unwrap().number;
        let trial = study.tell(number, Measure { slope: Some(0.0), ..1.0.into() }).unwrap();
        assert_eq!(trial.outcome.as_ref().unwrap().objectives[0].slope, expected_slope);
    }
}
