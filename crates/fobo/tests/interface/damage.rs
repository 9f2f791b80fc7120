//! Damaged stores: detection, salvage, and fuzzing of the log reader.
//!
//! `FOBO_FUZZ_ROUNDS` multiplies the number of seeded mutations.

use std::fs;
use std::path::{Path, PathBuf};

use fobo::{Error, Method, Outcome, Record, Study, Trial};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::formats::copy_fixture;
use crate::{
    advance, assert_refused, bowl, execute_sql, new_path, open_store, record, settings, square,
};

const PAGE_SIZE: usize = 4096;
const TRIAL_COUNT: usize = 40;

fn count_mutations(default: u64) -> u64 {
    default * std::env::var("FOBO_FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// A store of several leaf pages, in which trial 1 takes overflow pages.
fn make_store() -> (TempDir, PathBuf, Vec<Trial>) {
    let (directory, path) = new_path();
    let mut study = open_store(&path);
    let make_record = |index| {
        let params = square().sample(index as u64).unwrap();
        let mut outcome = Outcome::from(bowl(&params));
        outcome.info.insert("log".into(), json!("x".repeat(if index == 1 { 9000 } else { 150 })));
        Record::new(params, Ok(outcome))
    };
    study.record_all((0..TRIAL_COUNT).map(make_record)).unwrap();
    (directory, path, study.trials().to_vec())
}

/// Loads a store, and checks that it has nothing but original trials and is silent about no loss.
fn load_checked(path: &Path, originals: &[Trial]) -> (Study, usize) {
    let mut study = Study::load(path).unwrap();
    for trial in study.trials() {
        let original = originals.iter().find(|original| original.params == trial.params).unwrap();
        assert!(
            trial.seed == original.seed
                && (trial.outcome.is_none() || trial.outcome == original.outcome)
        );
    }
    let complete_count = study.trials().iter().flat_map(Trial::value).count();
    assert!(complete_count == originals.len() || !study.damage().is_empty());
    assert_eq!(study.take_warnings(), study.damage());
    (study, complete_count)
}

#[test]
fn altered_and_deleted_events_are_named() {
    let (_directory, path, originals) = make_store();
    let intact = fs::read(&path).unwrap();
    // Trial n begins in event 2n + 2, and ends in the next one.
    for (statement, expected_count, expected_message) in [
        ("UPDATE events SET event = replace(event, '0.', '1.') WHERE id = 7", 39, "lost: 2"),
        ("DELETE FROM events WHERE id BETWEEN 6 AND 9", 38, "missing trials: 2 to 3"),
        ("DELETE FROM events WHERE id > 79", 39, "unreadable events: 80 to 81"),
        ("UPDATE events SET event = '{' WHERE id = 1", 40, "nothing is missing"),
        ("PRAGMA application_id = 0", 40, "header is invalid"),
        ("DROP TABLE head", 40, "events after 81"),
    ] {
        fs::write(&path, &intact).unwrap();
        execute_sql(&path, statement);
        let (study, complete_count) = load_checked(&path, &originals);
        let message = &study.damage()[0];
        assert!(
            complete_count == expected_count && message.contains(expected_message),
            "{message}"
        );
    }
}

#[test]
fn damaged_store_is_read_only_until_copied() {
    let (_directory, path, _) = make_store();
    execute_sql(&path, "DELETE FROM events WHERE id = 6");
    let damaged = fs::read(&path).unwrap();
    let mut study = Study::open(&path, square(), settings(Method::Random)).unwrap();
    assert_refused(study.ask(), "`save_as`");
    study.save_as(path.with_extension("copy")).unwrap();
    advance(&mut study, 2);
    let copy = Study::load(path.with_extension("copy")).unwrap();
    assert!(copy.damage().is_empty() && copy.trials().len() == TRIAL_COUNT + 1);
    assert_eq!(fs::read(&path).unwrap(), damaged);
}

#[test]
fn erased_page_loses_only_its_own_trials() {
    let (_directory, path, originals) = make_store();
    let intact = fs::read(&path).unwrap();
    for (index, page) in intact.chunks(PAGE_SIZE).enumerate() {
        let mut bytes = intact.clone();
        bytes[index * PAGE_SIZE..][..PAGE_SIZE].fill(0);
        fs::write(&path, bytes).unwrap();
        let result_count = String::from_utf8_lossy(page).matches("\"complete\"").count();
        // Besides those, one trial may have begun on the page, or have overflowed into it.
        assert!(
            load_checked(&path, &originals).1 + result_count + 1 >= TRIAL_COUNT,
            "page {index}"
        );
    }
}

#[test]
fn truncated_store_keeps_earlier_trials() {
    let (_directory, path, originals) = make_store();
    let intact = fs::read(&path).unwrap();
    fs::write(&path, &intact[..intact.len() - PAGE_SIZE - 100]).unwrap();
    let (study, complete_count) = load_checked(&path, &originals);
    assert!((20..TRIAL_COUNT).contains(&complete_count) && study.damage()[0].contains("to 81"));
}

#[test]
fn flipped_bit_never_changes_trial_silently() {
    let (_directory, path, originals) = make_store();
    let intact = fs::read(&path).unwrap();
    // Bytes 60 to 63 hold the format, whose increase looks like a newer release.
    let offsets = Vec::from_iter((0..intact.len()).filter(|offset| !(60..64).contains(offset)));
    for seed in 0..count_mutations(100) {
        let (mut rng, mut bytes) = (ChaCha8Rng::seed_from_u64(seed), intact.clone());
        let offset = *offsets.choose(&mut rng).unwrap();
        // Every other flip hits the header of a page, where SQLite's structure is.
        let offset =
            if seed % 2 == 0 { offset } else { offset / PAGE_SIZE * PAGE_SIZE + offset % 60 };
        bytes[offset] ^= 1 << rng.random_range(0..8);
        fs::write(&path, bytes).unwrap();
        println!("seed {seed}, offset {offset}");
        assert!(load_checked(&path, &originals).1 >= TRIAL_COUNT / 2);
    }
}

#[test]
fn random_bytes_give_error_or_consistent_study() {
    for format in [1, 2] {
        let (_directory, path) = copy_fixture(format);
        let intact = fs::read(&path).unwrap();
        let offsets = Vec::from_iter((0..intact.len()).filter(|&offset| intact[offset] != 0));
        for seed in 0..count_mutations(30) {
            let (mut rng, mut bytes) = (ChaCha8Rng::seed_from_u64(seed), intact.clone());
            for _ in 0..rng.random_range(1..20) {
                bytes[*offsets.choose(&mut rng).unwrap()] = rng.random();
            }
            fs::write(&path, &bytes).unwrap();
            println!("format {format}, seed {seed}");
            match Study::load(&path) {
                Ok(study) => {
                    let copy = Study::restore(study.space().clone(), &study.snapshot().unwrap());
                    assert_eq!(record(&copy.unwrap()), record(&study));
                }
                Err(error) => assert!(matches!(error, Error::Store(_)), "{error}"),
            }
            assert!(fs::read(&path).unwrap() == bytes);
        }
    }
}

fn read_events(path: &Path) -> Vec<Value> {
    let db = Connection::open(path).unwrap();
    let mut query = db.prepare("SELECT event FROM events").unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

#[test]
fn format_1_salvage_never_pairs_result_with_wrong_point() {
    let (_directory, path, originals) = make_store();
    let mut events = read_events(&path);
    events.truncate(17);
    for event in &mut events {
        event.get_mut("begin").map(|begin| begin.as_object_mut().unwrap().remove("number"));
    }
    // Two workers: each trial ends after the next one has begun.
    let mut interleaved = events.clone();
    (2..16).step_by(2).for_each(|index| interleaved.swap(index, index + 1));
    for events in [events, interleaved] {
        for (first, count) in (2..16).flat_map(|first| [(first, 1), (first, 3)]) {
            let (_directory, path) = copy_fixture(1);
            let db = Connection::open(&path).unwrap();
            db.execute_batch(
                "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; DELETE FROM events",
            )
            .unwrap();
            for (id, event) in
                (1..).zip(&events).filter(|(id, _)| !(first..first + count).contains(id))
            {
                db.execute("INSERT INTO events VALUES (?, ?)", (id, event.to_string())).unwrap();
            }
            if first + count <= 17 {
                assert!(
                    load_checked(&path, &originals[..8]).1 + count as usize >= 8,
                    "{first}, {count}"
                );
            }
        }
    }
}

/// Replaces, removes or repeats one random part of `value`.
fn mutate(value: &mut Value, rng: &mut ChaCha8Rng) {
    let descends = rng.random_bool(0.9);
    match value {
        Value::Array(items) if !items.is_empty() && descends => {
            let index = rng.random_range(0..items.len());
            match rng.random_range(0..10) {
                0 => drop(items.remove(index)),
                1 => items.push(items[index].clone()),
                _ => mutate(&mut items[index], rng),
            }
        }
        Value::Object(fields) if !fields.is_empty() && descends => {
            let index = rng.random_range(0..fields.len());
            mutate(fields.values_mut().nth(index).unwrap(), rng);
        }
        _ => {
            let values =
                json!([null, 0, 1, 7, -1, 0.5, 1e308, -1e308, u64::MAX, "", "-inf", [], {}, true]);
            *value = values.as_array().unwrap().choose(rng).unwrap().clone();
        }
    }
}

/// A snapshot goes through the same reader as a store, and has no checksum to stop a mutation.
#[test]
fn mutated_log_is_refused_or_usable() {
    for format in [1, 2] {
        let (_directory, path) = copy_fixture(format);
        let (events, space) = (read_events(&path), Study::load(&path).unwrap().space().clone());
        let mut accepted_count = 0;
        for seed in 0..count_mutations(100) {
            let (mut rng, mut events) = (ChaCha8Rng::seed_from_u64(seed), json!(events));
            (0..rng.random_range(1..3)).for_each(|_| mutate(&mut events, &mut rng));
            let snapshot = json!({"events": events, "pending_settings": settings(Method::Sobol)});
            println!("format {format}, seed {seed}");
            let Ok(mut study) = Study::restore(space.clone(), &snapshot.to_string()) else {
                continue;
            };
            accepted_count += 1;
            let _ = (study.claim(20), study.compute_stationarity(), study.pareto_front());
            let copy = Study::restore(space.clone(), &study.snapshot().unwrap()).unwrap();
            assert_eq!(format!("{:?}", copy.trials()), format!("{:?}", study.trials()));
        }
        assert!(accepted_count >= 5);
    }
}
