//! Warm starts, partial points, and studies that gain and lose parameters.

use std::fs;

use fobo::{Method, Origin, Param, Search, Space, Study, Value, WarmStart};

use crate::{
    advance, assert_refused, bowl, new_path, open_store, record, settings, space, square, study,
};

fn create_source(space: &Space, trial_count: usize) -> Study {
    let mut source = study(space, Method::Sobol);
    advance(&mut source, trial_count);
    source
}

#[test]
fn warm_start_is_stored_once_and_needs_no_file_on_resume() {
    let (directory, path) = new_path();
    let source_path = directory.path().join("old.db");
    let wider = Space::from_bounds(&[(-2.0, 2.0); 3]).unwrap();
    create_source(&wider, 12).save_as(&source_path).unwrap();
    let source_bytes = fs::read(&source_path).unwrap();
    let create_search = |budget| {
        Search::new(&square(), budget)
            .seed(1)
            .warm_start(WarmStart::from_store(&source_path))
            .warm_start(WarmStart::from_study(&create_source(&square(), 9)))
    };
    let expected = create_search(8).minimize(|trial| bowl(&trial.params)).unwrap().study;
    create_search(4).store(&path).minimize(|trial| bowl(&trial.params)).unwrap();
    assert_eq!(fs::read(&source_path).unwrap(), source_bytes);
    fs::remove_file(&source_path).unwrap();

    let search = create_search(8).store(&path).warm_start(WarmStart::from_store(&path));
    let resumed = search.minimize(|trial| bowl(&trial.params)).unwrap().study;
    assert_eq!(resumed.source_names(), [source_path.to_str().unwrap(), "study 1"]);
    assert_eq!((resumed.trials().len(), record(&resumed)), (8, record(&expected)));
    let copy = Study::restore(square(), &resumed.snapshot().unwrap()).unwrap();
    assert_eq!(copy.source_names(), resumed.source_names());
}

#[test]
fn unusable_warm_start_is_refused_and_creates_no_store() {
    let (directory, path) = new_path();
    let unrelated = create_source(&space([Param::float("other", 0.0, 1.0)]), 3);
    for (source, cause) in [
        (WarmStart::from_study(&unrelated).named("june"), "june has no parameter in common"),
        (WarmStart::from_store(directory.path().join("missing.db")), "missing.db"),
    ] {
        let search = Search::new(&square(), 3).store(&path).warm_start(source);
        assert_refused(search.minimize(|_| 0.0), cause);
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);

    let mut study = open_store(&path);
    study.warm_start([WarmStart::from_study(&create_source(&square(), 0))]).unwrap();
    assert!(study.take_warnings()[0].contains("study 0 has no results"));
}

#[test]
fn partial_point_is_completed_and_found_again_on_resume() {
    let (_directory, path) = new_path();
    let rate = Param::float("rate", 0.0, 1.0).with_default(0.25).unwrap();
    let space = space([Param::int("depth", 1, 9), rate, Param::float("x", 0.0, 1.0)]);
    let start = space.named_partial_point([("depth", Value::Int(4))]).unwrap();
    let run = |budget| {
        let search = Search::new(&space, budget).store(&path).x0(start.clone());
        search.minimize(|trial| bowl(&trial.params)).unwrap().study
    };
    run(2);
    let mut study = run(4);
    let given = study.trials().iter().filter(|trial| trial.origin == Origin::Given);
    assert_eq!(Vec::from_iter(given.map(|t| (t.number, &t.params[..2]))), [(0, &[4.0, 0.25][..])]);
    let [first, second] = [(); 2].map(|()| study.ask_at(&start).unwrap().params.clone());
    assert!(first[..2] == second[..2] && first[2] != second[2]);
}

#[test]
fn removed_parameter_keeps_its_values_through_copy_and_return() {
    let (directory, path) = new_path();
    let x = Param::float("x", -1.0, 1.0);
    let solver = Param::choice("solver", ["adam", "sgd"]).with_default("adam").unwrap();
    let open = |path: &std::path::Path, params: &[&Param]| {
        let space = space(params.iter().copied().cloned());
        Study::open(path, space, settings(Method::Sobol)).unwrap()
    };
    advance(&mut open(&path, &[&x]), 1);
    let mut study = open(&path, &[&x, &solver]);
    assert_eq!(study.best().unwrap().params.get("solver"), Some(Value::Label("adam")));
    study.add(&study.space().point(&[0.5, 1.0]).unwrap(), -1.0).unwrap();

    let (mut study, copy_path) = (open(&path, &[&x]), directory.path().join("copy.db"));
    assert_eq!(study.trials()[1].removed_params["solver"], "sgd");
    assert_eq!(study.best().unwrap().number, 0, "the value of trial 1 needs the removed choice");
    let expected = record(&study);
    study.save_as(&copy_path).unwrap();
    assert_eq!(record(&study), expected);

    let study = open(&copy_path, &[&solver, &x]);
    assert_eq!(study.best().unwrap().params[..], [1.0, 0.5]);
}

#[test]
fn held_parameter_excludes_other_values_from_best_until_released() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    study.add(&square().point(&[0.3, 0.3]).unwrap(), -1.0).unwrap();
    let held = square().with_fixed([("x1", Value::Float(0.5))]).unwrap();
    let mut study = Study::open(&path, held, settings(Method::Auto)).unwrap();
    advance(&mut study, 3);
    assert_eq!((study.best().unwrap().params[1], study.trials()[0].params[1]), (0.5, 0.3));
    assert_eq!(open_store(&path).best().unwrap().number, 0);
}
