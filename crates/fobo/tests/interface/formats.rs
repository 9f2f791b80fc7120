//! Stores of every format. The fixtures stand for users' stores, so they must never be rewritten.

use std::fs;
use std::path::{Path, PathBuf};

use fobo::{Claim, Method, Study, Trial};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{advance, assert_refused, execute_sql, new_path, open_store, record, settings, square};

fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interface").join(name)).unwrap()
}

/// A copy of the store of this format, which holds every kind of event.
pub fn copy_fixture(format: u32) -> (TempDir, PathBuf) {
    let (directory, path) = new_path();
    fs::write(&path, read_fixture(&format!("format-{format}.db"))).unwrap();
    (directory, path)
}

fn assert_trials_match(study: &Study, fixture: &str, make_row: impl Fn(&Trial) -> Value) {
    let expected: Vec<Value> = serde_json::from_slice(&read_fixture(fixture)).unwrap();
    assert_eq!(Vec::from_iter(study.trials().iter().map(make_row)), expected);
    assert_eq!(study.damage(), [""; 0]);
}

fn make_format_1_row(t: &Trial) -> Value {
    json!([t.origin, Vec::from_iter(t.params.named()), t.direction, t.outcome, t.failure])
}

fn make_format_2_row(t: &Trial) -> Value {
    let values = Vec::from_iter((0..t.params.len()).map(|index| t.params.get_json(index)));
    json!([make_format_1_row(t), values, t.seed, t.started_at, t.duration, t.is_abandoned()])
}

/// The one statement with which a process of format 1 appends an event.
fn append_as_format_1(connection: &Connection, event: &Value) -> rusqlite::Result<usize> {
    connection.execute("INSERT INTO events (event) VALUES (?)", [event.to_string()])
}

#[test]
fn format_1_opens_whole_and_is_upgraded_by_first_write() {
    let (_directory, path) = copy_fixture(1);
    let [mut study, mut reader] = [(); 2].map(|()| Study::load(&path).unwrap());
    assert_trials_match(&study, "format-1.json", make_format_1_row);
    assert_eq!((study.best().unwrap().number, &*study.tags()["command"]), (1, "train {rate}"));
    assert_eq!(study.space().linear()[0].to_string(), "1*rate + 0.1*depth <= 1.5");
    assert!(study.trials().iter().all(|t| t.started_at.is_none() && t.duration.is_none()));
    assert_eq!(fs::read(&path).unwrap(), read_fixture("format-1.db"));

    assert_eq!([study.claim(8).unwrap(), study.claim(8).unwrap()], [7, 8].map(Claim::Trial));
    reader.refresh().unwrap();
    assert_eq!(
        [record(&reader), record(&Study::load(&path).unwrap())],
        [(); 2].map(|()| record(&study))
    );
    assert!(reader.trials()[8].started_at.is_some() && reader.take_warnings().is_empty());
}

#[test]
fn upgrade_erases_command_and_stops_older_process() {
    let (_directory, path) = copy_fixture(1);
    let older_process = Connection::open(&path).unwrap();
    let command = json!(["train", "--token", "hunter2"]).to_string();
    let event = json!({"tag": {"key": "command", "text": command}});
    // Enough events to split the table's root page, which leaves stale copies of its rows.
    for _ in 0..60 {
        append_as_format_1(&older_process, &event).unwrap();
    }
    Study::load(&path).unwrap().ask().unwrap();
    assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("hunter2"));
    Study::load(&path).unwrap().tag_secret("command", &command).unwrap();
    assert!(Study::load(&path).unwrap().tag_secret("command", "[]").is_err());

    let message = append_as_format_1(&older_process, &event).unwrap_err().to_string();
    assert!(message.starts_with("a newer fobo has upgraded it to format 2"), "{message}");
}

#[test]
fn format_2_opens_whole_and_continues() {
    let (_directory, path) = copy_fixture(2);
    let mut study = Study::load(&path).unwrap();
    assert_trials_match(&study, "format-2.json", make_format_2_row);
    study.tag_secret("command", "train {rate}").unwrap();
    assert!(study.tag_secret("command", "test {rate}").is_err());
    assert_eq!([study.claim(9).unwrap(), study.claim(9).unwrap()], [7, 8].map(Claim::Trial));
}

#[test]
fn format_2_with_curves_opens_whole_and_continues() {
    let (_directory, path) = new_path();
    fs::write(&path, read_fixture("format-2-curves.db")).unwrap();
    let mut study = Study::load(&path).unwrap();
    assert_trials_match(&study, "format-2-curves.json", make_curves_row);
    assert_eq!((study.source_names(), study.settings().max_steps), (vec!["june"], Some(40)));
    assert_eq!(study.prune(2).unwrap().outcome.as_ref().unwrap().info["checkpoint"], 2);
}

fn make_curves_row(t: &Trial) -> Value {
    let periods = t.periods.iter().map(|p| json!([p.worker_slot, p.started_at, p.duration]));
    let (curve, periods) = (Vec::from_iter(t.curve.iter()), Vec::from_iter(periods));
    let row = make_format_2_row(t);
    json!([row, t.state(), t.is_paused(), t.cost(), curve, periods, t.removed_params, t.in_space])
}

/// Appends an event with valid checksums, computed as the manual describes them.
fn append_as_format_2(path: &Path, text: &str) {
    let hash = |seed: i64, bytes: &[u8]| {
        xxhash_rust::xxh3::xxh3_64_with_seed(bytes, seed.cast_unsigned()).cast_signed()
    };
    let db = Connection::open(path).unwrap();
    let head = db.query_one("SELECT event_count + 1, checksum FROM head", [], |r| r.try_into());
    let (id, head_checksum): (i64, i64) = head.unwrap();
    let checksum = hash(id, text.as_bytes());
    db.execute("INSERT INTO events VALUES (?, ?, ?)", (id, text, checksum)).unwrap();
    let head = (id, hash(head_checksum, &checksum.to_le_bytes()));
    db.execute("UPDATE head SET event_count = ?, checksum = ?", head).unwrap();
}

#[test]
fn unknown_field_is_ignored_and_unknown_event_asks_for_upgrade() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    execute_sql(&path, "CREATE TABLE reports (number, step, value)");
    append_as_format_2(&path, r#"{"tag":{"key":"a","text":"b","cost":3}}"#);
    study.refresh().unwrap();
    assert_eq!(study.tags()["a"], "b");

    append_as_format_2(&path, r#"{"merge":{"number":0}}"#);
    assert_refused(study.ask(), "a newer fobo wrote event 3");
    assert_refused(Study::load(&path), "upgrade fobo (unknown variant `merge`");
}

#[test]
fn running_process_notices_newer_format() {
    let (_directory, path) = new_path();
    let mut study = open_store(&path);
    execute_sql(&path, "PRAGMA user_version = 3");
    assert_refused(study.ask(), "a newer fobo wrote it in format 3");
}

#[test]
fn unusable_strategy_state_is_rebuilt_from_trials() {
    let (_directory, path) = new_path();
    let mut study = Study::open(&path, square(), settings(Method::Auto)).unwrap();
    advance(&mut study, 12);
    let ask_after = |statement: &str| {
        let copy = path.with_extension("copy");
        fs::copy(&path, &copy).unwrap();
        execute_sql(&copy, statement);
        Study::load(&copy).unwrap().ask().unwrap().params.clone()
    };
    let expected = ask_after("UPDATE memory SET state = NULL");
    assert_eq!(ask_after("UPDATE memory SET state = replace(state, '1', '7')"), expected);

    let mut snapshot: Value = serde_json::from_str(&study.snapshot().unwrap()).unwrap();
    snapshot["strategy_state"]["version"] = json!(1000);
    let mut restored = Study::restore(square(), &snapshot.to_string()).unwrap();
    assert_eq!(restored.ask().unwrap().params, expected);
}
