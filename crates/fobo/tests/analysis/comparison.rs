//! The comparison of several studies, and the page that reloads itself.

use std::time::Duration;

use fobo::{Goal, render_report};

use super::report::{assert_page_contains, build_outcome};
use super::*;

#[test]
fn stores_of_one_name_are_named_by_their_directories() {
    let root = tempfile::tempdir().unwrap();
    let [a, b] = [("a", 1, 2.5), ("b&", 2, 1.5)].map(|(directory, dim, value)| {
        let directory = root.path().join(directory);
        std::fs::create_dir_all(&directory).unwrap();
        let mut study =
            Study::open(directory.join("study.db"), build_box(dim), build_settings(Method::Sobol))
                .unwrap();
        run_trials(&mut study, 2, |_| value);
        study
    });
    let empty = Study::new(build_box(1), Settings::default()).unwrap();
    let phrases = [
        "<td>a/study.db</td>",
        "</i>b&amp;/study.db",
        "class=\"best\" title=\"1.5\"",
        "<td>study 3</td><td>none",
        "<td>x1</td><td></td>",
    ];
    let page = assert_page_contains(
        render_report(&[&a, &b, &empty], None).unwrap().replace('\\', "/"),
        &phrases,
    );
    assert!(!page.contains(root.path().file_name().unwrap().to_str().unwrap()));
}

#[test]
fn fronts_are_compared_and_other_goals_refused() {
    let build_study = |goals: [Goal; 2]| {
        let settings = Settings { goals: goals.into(), ..build_settings(Method::Sobol) };
        run_study(build_box(2), settings, 5, |x| build_outcome([x[0], x[1]]))
    };
    let [a, b] = [[Goal::Minimize; 2], [Goal::Minimize, Goal::Maximize]].map(build_study);
    assert_page_contains(
        render_report(&[&a, &a], None).unwrap(),
        &["The Pareto fronts", "best value_1"],
    );
    let error = render_report(&[&a, &b], None).unwrap_err().to_string();
    assert!(error.contains("study 2 has minimize, maximize"), "{error}");
    assert!(render_report(&[], None).is_err());
}

#[test]
fn only_a_watched_page_has_a_refresh_interval() {
    let study = Study::new(build_box(1), Settings::default()).unwrap();
    let watched = render_report(&[&study], Some(Duration::from_secs(2))).unwrap();
    assert!(watched.contains("<body data-refresh-ms=\"2000\">"));
    assert!(study.report().contains("<body>"));
}
