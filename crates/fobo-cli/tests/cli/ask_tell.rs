//! `ask`, `tell` and `best`.

use serde_json::json;

use crate::support::{TestDirectory, as_number};

#[test]
fn ask_and_tell_work_across_processes() {
    let directory = TestDirectory::new();
    let first = directory
        .run_shell("fobo ask --store s.db -p x=0..1 -p act=relu,tanh")
        .assert_success()
        .parse_json();
    assert_eq!(first, directory.read_timed_trials("s.db")[0]);
    assert_eq!(
        directory.run_shell("fobo ask --store s.db -n 3").assert_success().stdout.lines().count(),
        3
    );
    directory
        .run_shell("fobo best --store s.db")
        .assert_exit_code(1)
        .assert_contains("no trial has a result");
    directory
        .run_shell(
            r#"
        fobo tell --store s.db 0 -1e-05
        fobo tell 0 -1e-05 --store s.db
        fobo tell --store s.db 1 '{"value": 2, "gradient": {"x": -3}}'
        printf 'log\n3\n' | fobo tell --store s.db 2 -
        fobo tell --store s.db 3 --failed 'the oven broke'"#,
        )
        .assert_success();
    assert_eq!(directory.read_column("/value"), json!([-1e-5, 2.0, 3.0, null]));
    assert_eq!(directory.read_column("/failure")[3], "the oven broke");
    assert_eq!(
        directory.run_shell("fobo best --store s.db --format json").assert_success().parse_json()["number"],
        0
    );
}

#[test]
fn rejected_result_leaves_trial_running() {
    let directory = TestDirectory::new();
    directory
        .run_shell("fobo ask --store s.db -p x=0..1 --at x=0.25")
        .assert_success()
        .assert_contains("0.25");
    directory.run_shell("fobo tell --store s.db 0 1,5").assert_refused("`1,5` is not a number");
    directory.run_shell("fobo tell --store s.db 0 -").assert_refused("not a number");
    directory.run_shell("fobo tell --store s.db 7 1").assert_refused("no trial 7");
    directory.run_shell("fobo tell --store s.db 0 1.5").assert_success();
    directory.run_shell("fobo tell --store s.db 0 2.5").assert_refused("already ended");
    assert_eq!(directory.read_column("/value"), json!([1.5]));
}

#[test]
fn ask_prints_trials_started_before_exhaustion() {
    let output = TestDirectory::new()
        .run_shell("fobo ask --store s.db -p c=a,b -n 3")
        .assert_exit_code(1)
        .assert_contains("every point");
    assert_eq!(output.stdout.lines().count(), 2);
}

#[test]
fn non_store_file_is_not_modified() {
    let directory = TestDirectory::new();
    directory.write("notes.txt", "a year of notes");
    directory.run_shell("fobo ask --store notes.txt -p x=0..1").assert_refused("not a fobo store");
    assert_eq!(directory.read("notes.txt"), "a year of notes");
}

#[test]
fn best_shows_observed_best_and_recommendation() {
    let directory = TestDirectory::new();
    let row = |n: i32| {
        let x = f64::from(n) / 10.0;
        let value = if n == 15 { -0.5 } else { x * x + 0.1 * f64::from(n % 3) };
        format!("{x},{value},{}\n", if n == 15 { 3.0 } else { 0.2 })
    };
    directory.write(
        "t.csv",
        format!("x,value,standard_error\n{}", (-20..=20).map(row).collect::<String>()),
    );
    directory.run_shell("fobo import t.csv --store s.db -p x=-2..2").assert_success();
    directory
        .run_shell("fobo best --store s.db")
        .assert_success()
        .assert_contains("seen: -0.5 in trial 35")
        .assert_contains("accounting for noise");
    let summary =
        directory.run_shell("fobo best --store s.db --format json").assert_success().parse_json();
    assert_eq!(summary["params"]["x"], 1.5);
    let recommended = &summary["recommendation"];
    assert!(as_number(&recommended["params"]["x"]).abs() < 0.5, "{summary}");
    assert!(
        as_number(&recommended["prediction"]["low"])
            < as_number(&recommended["prediction"]["high"])
    );
}

#[test]
fn best_shows_pareto_front_and_hypervolume() {
    let directory = TestDirectory::new();
    directory.write("t.csv", "x,cost,gain\n0,1,1\n1,2,3\n2,3,2\n");
    let objectives = "--goal minimize,maximize --value cost --value gain";
    directory
        .run_shell(&format!("fobo import t.csv --store s.db -p x=0..2 {objectives}"))
        .assert_success();
    directory
        .run_shell("fobo best --store s.db")
        .assert_success()
        .assert_contains("Pareto front of 2 trials");
    let summary = directory
        .run_shell("fobo best --store s.db --reference 4,-1 --format json")
        .assert_success()
        .parse_json();
    assert_eq!(
        [&summary["front"][0]["values"], &summary["front"][1]["values"]],
        [&json!([1.0, 1.0]), &json!([2.0, 3.0])]
    );
    assert_eq!(summary["hypervolume"], 1.0 * 2.0 + 2.0 * 4.0);
}
