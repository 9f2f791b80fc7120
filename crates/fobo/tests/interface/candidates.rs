//! A table of candidates as a space.

use std::collections::{BTreeMap, BTreeSet};

use fobo::{Constraint, Goal, Method, Outcome, Params, Settings, Space, Study, Value};

use crate::{advance, assert_refused, bowl, points, settings, study};

/// `row_count` points spread over the unit square, with an identifier and a constant column.
fn make_table(row_count: usize) -> Space {
    let names = Vec::from_iter((0..row_count).map(|row| format!("row {row}")));
    let make_column =
        |step: f64| (0..row_count).map(|row| Some((row as f64 * step).fract().into())).collect();
    Space::from_candidates([
        ("x", make_column(0.754_877)),
        ("y", make_column(0.569_840)),
        ("name", names.iter().map(|name| Some(Value::Label(name))).collect()),
        ("constant", vec![Some(1.into()); row_count]),
    ])
    .unwrap()
}

fn get_row(point: &Params) -> usize {
    point[2] as usize
}

fn compute_distance(point: &Params, x: f64) -> f64 {
    (point[0] - x).hypot(point[1] - 0.3)
}

fn run_trials(study: &mut Study, count: usize, evaluate: impl Fn(&Params) -> Outcome) {
    for _ in 0..count {
        let trial = study.ask().unwrap().clone();
        study.tell(trial.number, evaluate(&trial.params)).unwrap();
    }
}

#[test]
fn exploration_is_a_uniform_shuffle() {
    let (space, mut counts) = (make_table(3), BTreeMap::new());
    for seed in 0..600 {
        let settings = Settings { seed: Some(seed), ..settings(Method::Random) };
        let mut study = Study::new(space.clone(), settings).unwrap();
        *counts.entry([(); 3].map(|()| get_row(&study.ask().unwrap().params))).or_insert(0) += 1;
    }
    assert_eq!(counts.len(), 6);
    assert!(counts.values().all(|count| (70..130).contains(count)), "{counts:?}");
}

#[test]
fn guarantee_holds_against_a_misleading_objective() {
    let space = make_table(200);
    let shuffle = points(&space, Method::Sobol, 3);
    let mut study = study(&space, Method::Auto);
    run_trials(&mut study, 30, |point| (-bowl(point)).sin().into());
    let rows = Vec::from_iter(study.trials().iter().map(|trial| get_row(&trial.params)));
    assert_eq!(BTreeSet::from_iter(&rows).len(), 30);
    for (index, point) in shuffle.iter().enumerate() {
        assert!(rows[..10 * (index + 1)].contains(&get_row(point)));
    }
}

#[test]
fn screening_finds_best_rows_of_large_table() {
    let mut study = study(&make_table(10_000), Method::Auto);
    run_trials(&mut study, 25, |point| compute_distance(point, 0.3).powi(2).into());
    // About 7 rows lie this close, which 25 random ones include once in 50 times.
    assert!(compute_distance(&study.best().unwrap().params, 0.3) < 0.015);
}

#[test]
fn search_follows_constraint_and_front() {
    let space = make_table(500);
    let mut constrained = study(&space, Method::Auto);
    run_trials(&mut constrained, 20, |point| {
        Outcome::from(compute_distance(point, 0.3))
            .subject_to(Constraint::at_most_zero(0.7 - point[0]))
    });
    assert!((0.4..0.43).contains(&constrained.best().unwrap().value().unwrap()));

    let goals = vec![Goal::Minimize; 2];
    let mut study = Study::new(space, Settings { goals, ..settings(Method::Auto) }).unwrap();
    run_trials(&mut study, 25, |point| Outcome {
        objectives: [0.2, 0.8].map(|x| compute_distance(point, x).powi(2).into()).into(),
        ..Outcome::default()
    });
    let is_near_front = |point: &Params| (point[1] - 0.3).abs() < 0.1;
    assert!(study.trials().iter().filter(|trial| is_near_front(&trial.params)).count() >= 12);
}

#[test]
fn column_kinds_are_inferred_and_empty_cells_are_omitted() {
    let space = Space::from_candidates([
        ("n", vec![Some(1.into()), Some(1.into()), None]),
        ("label", vec![Some("a".into()), Some("a".into()), Some(2.into())]),
    ]);
    let mut study = study(&space.unwrap(), Method::Auto);
    advance(&mut study, 2);
    let rows =
        BTreeSet::from_iter(study.trials().iter().map(|trial| format!("{:?}", trial.params)));
    let expected = [r#"{"label": Label("2")}"#, r#"{"n": Int(1), "label": Label("a")}"#];
    assert!(rows.iter().eq(expected));
    assert!(study.ask().is_err());
    assert_refused(Space::from_candidates([("a", vec![None]), ("b", vec![])]), "\"b\" has 0 cells");
}
