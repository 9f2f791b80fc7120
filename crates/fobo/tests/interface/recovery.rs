//! Stores that are moved or replaced while in use, and results whose write fails.

use std::fs;

use fobo::{Claim, Error, Method, Search, Study, Trial};

use crate::{advance, assert_refused, new_path, open_store, record, settings, square, study};

fn get_values(study: &Study) -> Vec<Option<f64>> {
    study.trials().iter().map(Trial::value).collect()
}

#[cfg(unix)]
#[test]
fn unsaved_results_are_written_once_store_is_back() {
    let (directory, path) = new_path();
    let (moved_path, mut study) = (directory.path().join("moved.db"), open_store(&path));
    study.claim(9).unwrap();
    study.ask().unwrap();
    fs::rename(&path, &moved_path).unwrap();
    assert_refused(study.tell(0, 1.0), "moved or deleted");
    assert_refused(study.tell(1, 2.0), "moved or deleted");
    study.refresh().unwrap();
    assert_eq!(
        (get_values(&study), study.unsaved_trials()),
        (vec![Some(1.0), Some(2.0)], vec![0, 1])
    );

    fs::rename(&moved_path, &path).unwrap();
    let mut other = open_store(&path);
    assert_eq!(other.claim(2).unwrap(), Claim::Wait, "trial 0 is still leased");
    other.tell(1, 5.0).unwrap();
    study.commit().unwrap();
    assert_eq!(get_values(&Study::load(&path).unwrap()), [1.0, 5.0, 2.0].map(Some));
    assert_eq!(
        (record(&Study::load(&path).unwrap()), study.unsaved_trials()),
        (record(&study), vec![])
    );
}

#[test]
fn overwritten_store_is_detected_and_left_intact() {
    // The other file is an earlier state, a divergent one of the same length, or a longer one.
    for other_trial_count in [0, 2, 9] {
        let ((_directory, path), (_other_directory, other_path)) = (new_path(), new_path());
        let mut study = open_store(&path);
        advance(&mut study, 2);
        fs::copy(&path, &other_path).unwrap();
        advance(&mut open_store(&other_path), other_trial_count);
        advance(&mut study, 1);
        study.ask().unwrap();
        study.tag("key", "text").unwrap();
        fs::copy(&other_path, &path).unwrap();

        assert_refused(study.tell(3, 7.0), "replaced or altered");
        assert_eq!(fs::read(&path).unwrap(), fs::read(&other_path).unwrap());
        assert_refused(study.save_as(&path), "already holds a study");
        study.save_as(path.with_extension("new")).unwrap();
        advance(&mut study, 1);
        let copy = Study::load(path.with_extension("new")).unwrap();
        assert_eq!((record(&copy), copy.trials()[3].value()), (record(&study), Some(7.0)));
    }
}

#[test]
fn store_overwritten_during_proposal_is_detected() {
    let (_directory, path) = new_path();
    let (backup_path, store_path) = (path.with_extension("backup"), path.clone());
    let trigger_path = backup_path.clone();
    let space = square()
        .filtered(move |_| !trigger_path.exists() || fs::copy(&trigger_path, &store_path).is_ok());
    let mut study = Study::open(&path, space.unwrap(), settings(Method::Sobol)).unwrap();
    let backup = fs::read(&path).unwrap();
    advance(&mut study, 2);
    fs::write(&backup_path, &backup).unwrap();
    assert_refused(study.ask(), "replaced");
    assert_eq!(fs::read(&path).unwrap(), backup);
}

#[cfg(unix)]
#[test]
fn stopped_search_holds_unsaved_result() {
    let (_directory, path) = new_path();
    let result =
        Search::new(&square(), 5).store(&path).minimize(|_| fs::remove_file(&path).map(|()| 4.0));
    let Err(Error::Stopped { trials, .. }) = result else { panic!("{result:?}") };
    assert_eq!((trials.len(), trials[0].value()), (1, Some(4.0)));
}

#[test]
fn saved_copy_continues_like_original() {
    let (_directory, path) = new_path();
    let [mut original, mut saved] = [(); 2].map(|()| study(&square(), Method::Auto));
    advance(&mut original, 15);
    advance(&mut saved, 12);
    saved.save_as(&path).unwrap();
    let mut loaded = Study::load(&path).unwrap();
    advance(&mut loaded, 3);
    assert_eq!(record(&loaded), record(&original));
}
