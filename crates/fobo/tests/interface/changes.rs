//! A store that is reopened with another space or other settings.

use std::path::Path;

use fobo::{Goal, Linear, Method, Origin, Param, Settings, Study, Value};
use serde_json::json;

use crate::{advance, assert_refused, new_path, record, settings, space};

fn params() -> [Param; 2] {
    [Param::float("x", -1.0, 1.0), Param::choice("c", ["a", "b"])]
}

fn open(path: &Path, params: impl IntoIterator<Item = Param>) -> fobo::Result<Study> {
    Study::open(path, space(params), settings(Method::Auto))
}

#[test]
fn wider_bounds_added_choices_and_another_order_keep_the_history() {
    let (_directory, path) = new_path();
    let mut old = open(&path, params()).unwrap();
    advance(&mut old, 6);
    old.add(&old.space().point(&[0.5, 1.0]).unwrap(), (-1.0, vec![3.0])).unwrap();

    let extra = Param::int("n", 0, 9).when("c", ["new"]);
    let wider = [Param::choice("c", ["new", "b", "a"]), Param::float("x", -1.0, 5.0), extra];
    let mut new = open(&path, wider).unwrap();
    for (old, new) in old.trials().iter().zip(new.trials()) {
        assert!(["x", "c", "n"].iter().all(|name| old.params.get(name) == new.params.get(name)));
    }
    let best = new.best().unwrap().outcome.as_ref().unwrap();
    assert_eq!((new.resumed(), best.objectives[0].gradient.as_ref().unwrap()[1]), (7, 3.0));

    advance(&mut new, 40);
    assert!(new.trials().iter().any(|trial| trial.params.get("c") == Some(Value::Label("new"))));
    assert_eq!(record(&Study::load(&path).unwrap()), record(&new));
}

#[test]
fn a_trial_outside_a_narrowed_space_stays_listed_but_is_not_the_best() {
    let (_directory, path) = new_path();
    let mut study = open(&path, params()).unwrap();
    for (x, value) in [(-0.9, -2.0), (0.5, -1.0)] {
        study.add(&study.space().point(&[x, 0.0]).unwrap(), value).unwrap();
    }
    let [_, choice] = params();
    for narrow in [
        space([Param::float("x", 0.25, 1.0), choice.clone()]),
        space(params()).subject_to(Linear::at_least([("x", 1.0)], 0.25)).unwrap(),
    ] {
        let mut study = Study::open(&path, narrow, settings(Method::Auto)).unwrap();
        advance(&mut study, 8);
        assert!(study.trials().iter().all(|trial| trial.in_space == (trial.number > 0)));
        assert_eq!((study.trials()[0].params[0], study.best().unwrap().number), (-0.9, 1));
    }
    assert_eq!(open(&path, params()).unwrap().best().unwrap().number, 0);
}

#[test]
fn local_search_resumes_in_positive_space_with_earlier_negative_trials() {
    let (_directory, path) = new_path();
    let parabola = |x: f64| ((x - 2.0).powi(2), vec![2.0 * (x - 2.0)]);
    let mut study = open(&path, [Param::float("x", -5.0, 5.0)]).unwrap();
    for x in [-3.0, 0.0, 4.0] {
        study.add(&study.space().point(&[x]).unwrap(), parabola(x)).unwrap();
    }
    let mut study = open(&path, [Param::float("x", 0.5, 5.0)]).unwrap();
    for _ in 0..3 {
        let trial = study.ask().unwrap().clone();
        assert_eq!(trial.origin, Origin::Local);
        study.tell(trial.number, parabola(trial.params[0])).unwrap();
    }
    assert!(study.best().unwrap().value().unwrap() < 1e-3);
}

#[test]
fn incompatible_change_is_refused_by_name() {
    let (_directory, path) = new_path();
    let mut study = open(&path, params()).unwrap();
    study.add(&study.space().point(&[-0.5, 1.0]).unwrap(), 1.0).unwrap();
    let (before, [x, c]) = (std::fs::read(&path).unwrap(), params());
    for (params, difference) in [
        (vec![x.clone(), c.clone(), Param::int("n", 0, 1)], "\"n\" is new"),
        (vec![Param::int("x", -1, 1), c.clone()], "\"x\" was a float and is now an integer"),
        (vec![Param::log_float("x", 0.1, 1.0), c.clone()], "\"x\" was -0.5"),
        (vec![x.clone(), Param::choice("c", ["a"])], "\"c\" has no choice \"b\""),
    ] {
        assert_refused(open(&path, params.clone()), difference);
        assert_refused(open(&path, params), "start a new store");
    }
    let maximize = Settings { goals: vec![Goal::Maximize], ..settings(Method::Auto) };
    assert_refused(
        Study::open(&path, space(params()), maximize),
        "was [minimize] and is now [maximize]",
    );
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn changed_method_or_seed_resumes_with_same_trials() {
    let (_directory, path) = new_path();
    advance(&mut open(&path, params()).unwrap(), 3);
    let changed = Settings { seed: Some(9), ..settings(Method::Random) };
    let mut study = Study::open(&path, space(params()), changed.clone()).unwrap();
    assert_eq!(
        Study::load(&path).unwrap().settings().method,
        Method::Auto,
        "opening alone writes nothing"
    );
    assert_eq!(study.ask().unwrap().origin, fobo::Origin::Random);
    let loaded = Study::load(&path).unwrap();
    assert_eq!((loaded.settings(), record(&loaded)), (&changed, record(&study)));
}

#[test]
fn worker_with_stale_space_can_tell_but_not_ask() {
    let (_directory, path) = new_path();
    let (x, y) = (Param::float("x", 0.0, 1.0), Param::float("y", 0.0, 1.0));
    let mut early = open(&path, [x.clone(), y.clone()]).unwrap();
    early.ask().unwrap();
    let mut late = open(&path, [y, x]).unwrap();
    early.tell(0, (0.0, vec![1.0, 2.0])).unwrap();
    assert_refused(early.ask(), "another process has changed");
    late.refresh().unwrap();
    let outcome = late.trials()[0].outcome.as_ref().unwrap();
    assert_eq!(outcome.objectives[0].gradient, Some(vec![2.0, 1.0]));
}

#[test]
fn worker_with_stale_goals_cannot_claim() {
    let (_directory, path) = new_path();
    let mut early = open(&path, params()).unwrap();
    let maximize = Settings { goals: vec![Goal::Maximize], ..settings(Method::Auto) };
    Study::open(&path, space(params()), maximize).unwrap();
    assert_refused(early.claim(1), "another process has changed");
}

/// Creates a store with one trial for each option of `choice`, whose value is the option's index.
fn store_choice_trials(path: &Path, choice: Param, option_count: u8) {
    let mut study = open(path, [choice]).unwrap();
    for level in (0..option_count).map(f64::from) {
        study.add(&study.space().point(&[level]).unwrap(), level).unwrap();
    }
}

fn get_choice_values(study: &Study) -> Vec<serde_json::Value> {
    study.trials().iter().map(|trial| trial.params.get_json(0).unwrap()).collect()
}

#[test]
fn typed_choices_survive_load_reordering_and_relabelling() {
    let (_directory, path) = new_path();
    let values = [json!(1), json!(1.0), json!(true), json!("1"), json!(null), json!([8, 8])];
    store_choice_trials(&path, Param::typed_choice("c", values.clone()), 6);
    assert_eq!(get_choice_values(&Study::load(&path).unwrap()), values);

    let relabelled = ["a", "b", "c", "d", "e", "1"].into_iter().zip(values.iter().rev().cloned());
    let study = open(&path, [Param::labelled_choice("c", relabelled)]).unwrap();
    assert_eq!(get_choice_values(&study), values);
}

#[test]
fn choice_with_same_label_and_another_type_is_refused() {
    let (_directory, path) = new_path();
    store_choice_trials(&path, Param::typed_choice("c", [1, 2]), 2);
    assert_refused(open(&path, [Param::typed_choice("c", ["1", "2"])]), "has another type");
}

#[test]
fn untyped_choices_resume_as_typed_by_label() {
    let (_directory, path) = new_path();
    store_choice_trials(&path, Param::choice("c", ["1 #0", "1 #1", "16"]), 3);
    let options = [("1", json!(1)), ("'1'", json!("1")), ("8", json!(8)), ("16", json!(16))];
    let study = open(&path, [Param::labelled_choice("c", options)]).unwrap();
    assert_eq!(get_choice_values(&study), [json!(1), json!("1"), json!(16)]);
}
