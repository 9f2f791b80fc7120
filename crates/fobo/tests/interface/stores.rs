//! Resuming, sharing and refusing stores.

use std::fs;
use std::time::{Duration, SystemTime};

use fobo::{
    Claim, Constraint, Dual, Error, Linear, Measure, Method, Outcome, Param, Record, Search,
    Settings, Space, State, Study, check_output_path,
};
use serde_json::json;

use crate::{
    advance, assert_refused, execute_sql, new_path, open_store, record, settings, space, square,
    study,
};

fn make_mixed_space() -> Space {
    space([
        Param::log_float("rate", 1e-4, 1.0),
        Param::int("depth", 1, 8),
        Param::choice("solver", ["adam", "sgd"]),
        Param::float("momentum", 0.0, 1.0).when("solver", ["sgd"]),
    ])
}

/// Asks for one trial, and tells an earlier one: out of order, with gradients, and some failing.
fn ask_and_tell_earlier(study: &mut Study) {
    let Some(number) = (study.ask().unwrap().number.checked_sub(2)).map(|n| n ^ 1) else { return };
    let point = study.trials()[number].params.clone();
    let measure = Dual::gradient(&point, |x| (x[0] * 3.0).sin() + (x[1] - 0.4).powi(2));
    match number % 7 {
        5 => study.fail(number, "crashed").unwrap(),
        _ => study.tell(number, measure).unwrap(),
    };
}

#[test]
fn reopened_shared_and_restored_studies_equal_uninterrupted_study() {
    let (square, mixed) = (&square(), &make_mixed_space());
    for (space, method) in [(square, Method::Auto), (mixed, Method::Auto), (square, Method::Hbo)] {
        let ((_first, reopened), (_second, shared)) = (new_path(), new_path());
        let open = |path| Study::open(path, space.clone(), settings(method)).unwrap();
        let mut shared_studies = [open(&shared), open(&shared)];
        let (mut uninterrupted, mut restored) = (study(space, method), study(space, method));
        for step in 0..24 {
            ask_and_tell_earlier(&mut uninterrupted);
            ask_and_tell_earlier(&mut open(&reopened));
            ask_and_tell_earlier(&mut shared_studies[step / 3 % 2]);
            restored = Study::restore(space.clone(), &restored.snapshot().unwrap()).unwrap();
            ask_and_tell_earlier(&mut restored);
        }
        for other in [Study::load(&reopened).unwrap(), Study::load(&shared).unwrap(), restored] {
            assert_eq!(record(&other), record(&uninterrupted), "{method:?}");
        }
    }
}

#[test]
fn snapshot_keeps_pending_settings() {
    let (_directory, path) = new_path();
    let open = |method| Study::open(&path, square(), settings(method)).unwrap();
    ask_and_tell_earlier(&mut open(Method::Auto));
    let mut reopened = open(Method::Random);
    let mut copy = Study::restore(square(), &reopened.snapshot().unwrap()).unwrap();
    assert_eq!(copy.settings().method, Method::Random);
    ask_and_tell_earlier(&mut reopened);
    ask_and_tell_earlier(&mut copy);
    assert_eq!(record(&copy), record(&reopened));
}

#[test]
fn generated_seed_is_stored() {
    let (_directory, path) = new_path();
    let seed = || Study::open(&path, square(), Settings::default()).unwrap().settings().seed;
    assert_eq!(seed().unwrap(), seed().unwrap());
}

#[test]
fn result_is_stored_bit_for_bit() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    let gradient = Some(vec![f64::NAN, -0.0]);
    let measure =
        Measure { value: 0.1 + 0.2, gradient, slope: Some(5e-324), error: Some(f64::MAX) };
    let mut outcome = Outcome::from(measure).subject_to(Constraint::equal_to_zero(1e-300, 1e-9));
    outcome.direction = Some(vec![1.0, -1.0]);
    outcome
        .info
        .insert("'); DROP TABLE events; --".into(), json!({"path": "a\0b", "n": [1, null]}));
    study.add(&square().sample(0).unwrap(), outcome.clone()).unwrap();

    outcome.info.insert("deep".into(), (0..200).fold(json!(0), |inner, _| json!([inner])));
    assert_refused(study.add(&square().sample(1).unwrap(), outcome), "cannot be stored");
    assert_eq!(record(&Study::load(&path).unwrap()), record(&study));
}

#[test]
fn only_trial_of_dead_worker_is_orphan() {
    let (directory, path) = new_path();
    let (mut dropped, mut other) = (open_store(&path), open_store(&path));
    dropped.ask().unwrap();
    assert_eq!(dropped.claim(2).unwrap(), Claim::Trial(1));
    assert_eq!([dropped.claim(2).unwrap(), other.claim(2).unwrap()], [Claim::Wait; 2]);
    drop(dropped);
    assert_eq!(other.claim(2).unwrap(), Claim::Trial(1));
    other.tell(1, 1.0).unwrap();
    assert_eq!(other.claim(2).unwrap(), Claim::Spent);
    assert_eq!(open_store(&path).tell(0, 2.0).unwrap().state(), State::Complete);
    drop(other);
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn result_of_worker_with_lost_lease_is_kept() {
    let (directory, path) = new_path();
    let (mut disconnected, mut other) = (open_store(&path), open_store(&path));
    disconnected.claim(1).unwrap();
    let mut files = directory.path().read_dir().unwrap().map(|file| file.unwrap().path());
    fs::remove_file(files.find(|file| file.to_string_lossy().contains("-worker-")).unwrap())
        .unwrap();
    assert_eq!(other.claim(1).unwrap(), Claim::Trial(0));
    other.tell(0, 1.0).unwrap();
    disconnected.tell(0, 2.0).unwrap();
    let [first, second] = disconnected.trials() else { panic!("{disconnected:?}") };
    assert_eq!((first.value(), second.value()), (Some(1.0), Some(2.0)));
    assert_eq!(first.params, second.params);
}

#[test]
fn orphan_is_abandoned_after_three_attempts_and_costs_no_budget() {
    let (_directory, path) = new_path();
    let claims = [(); 4].map(|()| open_store(&path).claim(1).unwrap());
    assert_eq!(claims, [0, 0, 0, 1].map(Claim::Trial));
    let mut study = open_store(&path);
    assert!(study.trials()[0].failure.as_ref().unwrap().contains("3 times"));

    // With no budget left for it, an orphan does not stay running.
    assert_eq!(study.claim(0).unwrap(), Claim::Spent);
    assert_eq!((study.trials()[1].state(), study.spent()), (State::Failed, 0));
}

#[test]
fn tag_changes_only_through_retag() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    study.tag("command", "train").unwrap();
    open_store(&path).tag("command", "train").unwrap();
    assert_refused(open_store(&path).tag("command", "test"), "command \"train\", not \"test\"");
    open_store(&path).retag("command", "test").unwrap();
    assert_eq!(Study::load(&path).unwrap().tags()["command"], "test");
}

#[test]
fn loaded_study_keeps_linear_constraints_and_reports_missing_predicate() {
    let (_directory, path) = new_path();
    let space = square().subject_to(Linear::equal_to([("x0", 1.0), ("x1", 1.0)], 0.5)).unwrap();
    Study::open(&path, space.clone(), Settings::default()).unwrap();
    let point = Study::load(&path).unwrap().ask().unwrap().params.clone();
    assert!((point[0] + point[1] - 0.5).abs() < 1e-12);

    Study::open(&path, space.filtered(|p| p[0] > 0.0).unwrap(), Settings::default()).unwrap();
    let mut loaded = Study::load(&path).unwrap();
    assert_refused(loaded.ask(), "predicate");
    loaded.tell(0, 1.0).unwrap();
}

#[test]
fn foreign_file_is_refused_and_unchanged() {
    let (directory, path) = new_path();
    let assert_untouched = |cause| {
        let before = fs::read(&path).unwrap();
        assert_refused(Study::open(&path, square(), Settings::default()), cause);
        assert_refused(Study::load(&path), cause);
        assert_eq!(fs::read(&path).unwrap(), before);
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
        fs::remove_file(&path).unwrap();
    };
    for text in ["\n", "x,value\n1,2\n", &"long ".repeat(2000)] {
        fs::write(&path, text).unwrap();
        assert_untouched("not a fobo store");
    }
    execute_sql(&path, "PRAGMA journal_mode = WAL; CREATE TABLE studies (name)");
    assert_untouched("not a fobo store");
    for (sql, cause) in [
        ("PRAGMA user_version = 3", "a newer fobo"),
        ("PRAGMA journal_mode = WAL", "journal_mode = DELETE"),
    ] {
        advance(&mut open_store(&path), 2);
        execute_sql(&path, sql);
        assert_untouched(cause);
    }
}

#[test]
fn load_does_not_create_store() {
    let (directory, path) = new_path();
    assert!(matches!(Study::load(&path), Err(Error::Store(_))) && !path.exists());
    assert_refused(
        Study::open(path.join("inner.db"), square(), Settings::default()),
        "does not exist",
    );
    assert_refused(
        Study::open(directory.path(), square(), Settings::default()),
        "not a fobo store",
    );
}

#[test]
fn refused_requests_leave_store_unchanged() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    advance(&mut study, 3);
    study.tag_secret("command", "train").unwrap();
    let before = fs::read(&path).unwrap();

    let shifted = Space::from_bounds(&[(5.0, 6.0); 2]).unwrap();
    let mut study = Study::open_deferred(&path, shifted.clone(), settings(Method::Random)).unwrap();
    let (inside, outside) = (shifted.sample(0).unwrap(), square().sample(0).unwrap());
    assert!(study.best().is_none(), "the study in memory has the new space");
    assert!(matches!(study.tag_secret("command", "test"), Err(Error::Retagged { .. })));
    study.retag_secret("command", "test").unwrap();
    assert_refused(study.add(&inside, Outcome::default()), "0 objectives");
    assert!(study.ask_at(&outside).is_err());
    assert!(Search::new(&shifted, 0).store(&path).minimize(|_| 1.0).is_err());
    let mut other_method = Study::open(&path, square(), settings(Method::Random)).unwrap();
    assert!(other_method.ask_at(&inside).is_err());
    assert_eq!(fs::read(&path).unwrap(), before);

    // The first accepted request carries the deferred changes, after what others wrote meanwhile.
    advance(&mut open_store(&path), 1);
    assert_eq!(study.ask_at(&inside).unwrap().number, 4);
    let mut loaded = Study::load(&path).unwrap();
    assert_eq!((record(&loaded), loaded.space().params()), (record(&study), shifted.params()));
    loaded.tag_secret("command", "test").unwrap();
}

#[test]
fn refused_search_creates_no_store() {
    let (_directory, path) = new_path();
    assert_refused(Search::new(&square(), 5).store(&path).gtol(-1.0).minimize(|_| 1.0), "`gtol`");
    assert!(!path.exists());
}

#[test]
fn secret_tag_is_stored_as_digest() {
    let (_directory, path) = new_path();
    open_store(&path).tag_secret("command", "train --token hunter2").unwrap();
    open_store(&path).tag_secret("command", "train --token hunter2").unwrap();
    let error = open_store(&path).tag_secret("command", "train --token hunter3").unwrap_err();
    assert!(matches!(error, Error::Retagged { .. }) && !error.to_string().contains("hunter"));
    assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("hunter"));
}

#[test]
fn output_path_of_store_is_refused() {
    let (directory, path) = new_path();
    let _study = open_store(&path);
    let [link, report] = ["link.html", "report.html"].map(|name| directory.path().join(name));
    fs::hard_link(&path, &link).unwrap();
    for output in [&path, &link, &directory.path().join("study.db-journal")] {
        assert_refused(check_output_path(output), "would overwrite the store");
    }
    check_output_path(&report).unwrap();
    fs::write(&report, "<!DOCTYPE html> an earlier report").unwrap();
    check_output_path(&report).unwrap();
}

#[test]
fn trial_times_survive_store_snapshot_and_import() {
    let get_times =
        |study: &Study| Vec::from_iter(study.trials().iter().map(|t| (t.started_at, t.duration)));
    let (_directory, path) = new_path();
    let (before, mut study) = (SystemTime::now() - Duration::from_micros(1), open_store(&path));
    study.ask().unwrap();
    assert_eq!(study.trials()[0].duration, None);
    std::thread::sleep(Duration::from_millis(2));
    let trial = study.tell(0, 1.0).unwrap().clone();
    let (started_at, duration) = (trial.started_at.unwrap(), trial.duration.unwrap());
    assert!(before <= started_at && duration >= Duration::from_millis(1));
    assert!(started_at + duration <= SystemTime::now());

    let row = Record::new(trial.params, Ok(1.0.into()));
    let timed = Record { started_at: Some(started_at), duration: Some(duration), ..row.clone() };
    study.record_all([timed, row.clone()]).unwrap();
    let expected =
        [(Some(started_at), Some(duration)), (Some(started_at), Some(duration)), (None, None)];
    assert_eq!(get_times(&Study::load(&path).unwrap()), expected);
    assert_eq!(get_times(&Study::restore(square(), &study.snapshot().unwrap()).unwrap()), expected);
    assert_refused(
        study.record_all([Record { duration: Some(Duration::MAX), ..row }]),
        "`duration`",
    );
}
