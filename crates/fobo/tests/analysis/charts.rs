//! The numbers in the charts.

use std::time::{Duration, SystemTime};

use fobo::{Param, Record};
use serde_json::Value as Json;

use super::report::assert_report_contains;
use super::*;

pub type Paths = Vec<Vec<(f64, f64)>>;

pub fn build_chart(study: &Study, kind: &str) -> Json {
    serde_json::from_str::<Json>(&study.serialize_charts(kind).unwrap()).unwrap()[0].take()
}

#[track_caller]
pub fn get_paths(chart: &Json, label: &str) -> Paths {
    let series = chart["series"].as_array().unwrap().iter().find(|series| series["label"] == label);
    serde_json::from_value(series.expect(label)["paths"].clone()).unwrap()
}

/// A study of added trials with these starts and durations, in seconds.
fn build_timed_study(intervals: &[(u64, u64)]) -> Study {
    let mut study = Study::new(build_box(1), Settings::default()).unwrap();
    let build_record = |&(start, duration): &(u64, u64)| {
        let mut record = Record::new(build_box(1).point(&[0.0]).unwrap(), Ok(1.0.into()));
        record.started_at = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(start));
        record.duration = Some(Duration::from_secs(duration));
        record
    };
    study.record_all(intervals.iter().map(build_record)).unwrap();
    study
}

/// The start and the row of each bar.
fn list_bars(study: &Study) -> Vec<(f64, f64)> {
    let rectangles = get_paths(&build_chart(study, "timeline"), "complete");
    rectangles.iter().map(|corners| (corners[0].0, corners[0].1.round())).collect()
}

#[test]
fn timeline_reuses_the_first_free_row() {
    let study = build_timed_study(&[(100, 10), (100, 4), (104, 2), (110, 10)]);
    assert_eq!(list_bars(&study), [(0.0, 0.0), (0.0, 1.0), (4.0, 1.0), (10.0, 0.0)]);
    assert_report_contains(&study, &["4 trials ran in 20 s, up to 2 at once", "<b>65%</b>"]);
}

#[test]
fn timeline_omits_the_time_before_a_resumption() {
    let study = build_timed_study(&[(0, 10), (10, 10), (259_220, 10), (259_230, 10)]);
    assert_eq!(list_bars(&study), [(0.0, 0.0), (10.0, 0.0), (20.0, 0.0), (30.0, 0.0)]);
    assert_report_contains(&study, &["leaves out 3 days"]);
}

#[test]
fn parallel_coordinates_place_each_value_on_its_axis() {
    let space = Space::new([
        Param::log_float("rate", 1e-4, 1.0),
        Param::choice("kind", ["a", "b"]),
        Param::float("only_b", 0.0, 1.0).when("kind", ["b"]),
        Param::float("constant", 2.0, 2.0),
    ])
    .unwrap();
    let mut study = Study::new(space.clone(), Settings::default()).unwrap();
    study.add(&space.point(&[1e-2, 0.0, f64::NAN, 2.0]).unwrap(), 1.0).unwrap();
    let chart = build_chart(&study, "parallel-coordinates");
    assert_eq!(chart["y"]["labels"], serde_json::json!(["only_b", "kind", "rate", "value"]));
    let annotations = chart["annotations"].as_array().unwrap();
    for ((x, y), text) in
        get_paths(&chart, "trial 0, the best")[0].iter().zip(["1", "0.01", "a", "none"])
    {
        let tick =
            annotations.iter().find(|a| a["text"] == text && a["point"][1] == *y).expect(text);
        assert_close(tick["point"][0].as_f64().unwrap(), *x, 1e-9);
    }
}
