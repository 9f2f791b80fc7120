//! Initial points, parallelism, termination and resumption of runs.

use serde_json::json;

use crate::support::{TestDirectory, as_number};

#[test]
fn run_reports_termination_reason() {
    for (flags, ending) in [
        ("--budget 3", "budget"),
        ("--budget 50 --target -1e-05 --x0 x=0.5 --x0 x=-0.5", "target"),
        ("--time-limit 200ms --method random", "time-limit"),
        ("-p x=1..4:int --budget 10", "exhausted"),
    ] {
        let summary = TestDirectory::new()
            .run(&format!("{flags} --format json"), "echo {x}")
            .assert_success()
            .parse_json();
        assert_eq!(summary["ending"], ending);
        assert_eq!(as_number(&summary["value"]), as_number(&summary["params"]["x"]));
    }
}

#[test]
fn resumed_run_equals_uninterrupted_run() {
    let (whole, halves) = (TestDirectory::new(), TestDirectory::new());
    let script = "awk 'BEGIN { print ({x} - 0.3)^2 }'";
    whole.run("--budget 12 --seed 1", script).assert_success();
    halves.run("--budget 6 --seed 1", script).assert_success();
    halves
        .run("--budget 12", script)
        .assert_success()
        .assert_contains("resuming s.db with 6 trials");
    assert_eq!(whole.read_trials().len(), 12);
    assert_eq!(whole.read_trials(), halves.read_trials());
}

#[test]
fn resume_rejects_changed_command_goal_or_space() {
    let directory = TestDirectory::new();
    directory.run("--budget 2", "echo 1").assert_success();
    directory
        .run("--budget 3", "echo 2")
        .assert_refused("another command")
        .assert_contains("--new-command");
    directory.run("--budget 3 --maximize", "echo 1").assert_refused("maximize");
    directory.run("-p y=0..1 --budget 3", "echo 1").assert_refused("do not fit");
    directory.run("-p x=-5..5 --budget 3 --new-command", "echo 2").assert_success();
    assert_eq!(directory.read_column("/value"), json!([1.0, 1.0, 2.0]));
}

#[test]
fn resume_uses_stored_space_and_settings() {
    let directory = TestDirectory::new();
    directory
        .run_shell(
            "fobo run --store s.db -p x=0..1 --maximize --method random --budget 2 -- echo {x}",
        )
        .assert_success();
    let summary = directory
        .run_shell("fobo run --store s.db --budget 4 --format json -- echo {x}")
        .assert_success()
        .parse_json();
    assert_eq!(directory.read_column("/origin"), json!(vec!["random"; 4]));
    assert!(
        directory
            .read_trials()
            .iter()
            .all(|trial| as_number(&trial["value"]) <= as_number(&summary["value"]))
    );
}

#[test]
fn default_store_is_new_for_each_run() {
    let directory = TestDirectory::new();
    directory
        .run_shell(
            "fobo run -p x=0..1 --budget 1 -- echo 1; fobo run -p y=0..1 --budget 2 -- echo 2",
        )
        .assert_success();
    assert_eq!(
        ["1", "2"].map(|n| directory.read_store_trials(&format!("fobo-runs/{n}.db")).len()),
        [1, 2]
    );
}

#[test]
fn workers_are_refilled_without_a_barrier() {
    // The first trial ends only once the sixth has run, which a batch of two would never reach.
    let script =
        "touch ran{trial}; test {trial} != 0 || until test -e ran5; do sleep 0.02; done; echo 1";
    let directory = TestDirectory::new();
    directory.run("--budget 6 --workers 2 --trial-time-limit 60", script).assert_success();
    assert_eq!(directory.read_column("/state"), json!(vec!["complete"; 6]));
}

#[test]
fn known_constraints_hold_in_every_trial() {
    let directory = TestDirectory::new();
    let rules = "--subject-to 'a + 2*b <= 1' --subject-to '-a <= -b'";
    directory
        .run(&format!("-p a=0..1 -p b=0..1 {rules} --maximize --budget 12"), "echo {b}")
        .assert_success();
    for trial in directory.read_trials() {
        let [a, b] = ["a", "b"].map(|name| as_number(&trial["params"][name]));
        assert!(a + 2.0 * b <= 1.0 + 1e-9 && a >= b - 1e-9, "{trial}");
    }
}

#[test]
fn best_trial_is_never_infeasible() {
    let directory = TestDirectory::new();
    let script = r#"awk 'BEGIN { printf "{\"value\": %s, \"constraints\": [%s]}", {x}, 5 - {x} }'"#;
    directory
        .run("-p x=0..10 --x0 x=1 --budget 1", script)
        .assert_exit_code(1)
        .assert_contains("no trial is feasible");
    directory
        .run_shell("fobo best --store s.db")
        .assert_exit_code(1)
        .assert_contains("no trial is feasible");
    directory
        .run("-p x=0..10 --x0 x=7 --budget 2", script)
        .assert_success()
        .assert_contains("7.0 in trial 1");
}

/// A program for a quadratic with its minimum at (0.3, 0), whose gradient is multiplied by `factor`.
fn format_quadratic_script(factor: f64) -> String {
    format!(
        r#"awk -v x={{x}} -v y={{y}} -v f={factor} 'BEGIN {{ x -= 0.3
            printf "{{\"value\": %.17g, \"gradient\": [%.17g, %.17g]}}", x^2 + 9*y^2, f*2*x, f*18*y }}'"#
    )
}

#[test]
fn gradients_are_used_and_inconsistent_ones_warn_once() {
    let flags = "-p x=-1..2 -p y=-2..1 --seed 1 --budget 20 --format json";
    let right = TestDirectory::new().run(flags, &format_quadratic_script(1.0)).assert_success();
    assert!(
        as_number(&right.parse_json()["value"]) < 1e-6 && !right.stderr.contains("warning"),
        "{right:#?}"
    );
    let wrong = TestDirectory::new().run(flags, &format_quadratic_script(-1.0)).assert_success();
    assert_eq!(wrong.stderr.matches("warning").count(), 1, "{wrong:#?}");
}

#[test]
fn redirected_progress_is_one_line_per_trial() {
    let output =
        TestDirectory::new().run("--budget 2 --x0 x=0.5 --x0 x=1", "echo {x}").assert_success();
    let lines = "starting s.db\ntrial 0: 0.5 at x=0.5, best 0.5 in trial 0\n\
                 trial 1: 1.0 at x=1.0, best 0.5 in trial 0\n";
    assert_eq!(output.stderr, lines);
    assert_eq!(
        TestDirectory::new().run("--budget 2 --quiet", "echo {x}").assert_success().stderr,
        ""
    );
}

#[test]
fn invalid_flags_create_no_store() {
    let directory = TestDirectory::new();
    let many: String = (0..2001).map(|i| format!(" -p x{i}=0..1")).collect();
    for (flags, cause) in [
        ("", "would never end"),
        ("--budget 0", "at least 1"),
        ("--budget 1 --workers 0", "workers"),
        ("--budget 1 -p x=0..1:log", "\"x\""),
        ("--budget 1 -p x=0..1 -p x=0..2", "twice"),
        ("--budget 1 -p x=0:1", "neither a range"),
        ("--budget 1 --x0 x=2", "x0"),
        ("--budget 1 --subject-to 'x >= 2'", "known constraints"),
        ("--budget 1 --subject-to 'y <= 2'", "`y <= 2`"),
        ("--budget 1 --method random --share 0.5", "share"),
        ("--time-limit soon", "not a positive time"),
        (&format!("--budget 1{many}"), "limit is 2000"),
    ] {
        directory.run(flags, "echo 1").assert_refused(cause);
    }
    directory.run_shell("fobo run -p x=0..1 --budget 1").assert_refused("no program");
    directory.run_shell("fobo trials --store s.db").assert_refused("s.db");
    assert_eq!(directory.run_shell("ls").stdout, "");
}

#[test]
fn all_settings_are_stored() {
    let directory = TestDirectory::new();
    let flags = "--method hbo --share 0.25 --seed 7 --kernel squared-exponential --repeats \
                 --derivatives along-gradient --goal maximize --budget 1";
    directory.run(flags, "echo 1").assert_success();
    let settings = json!({
        "method": "hbo", "seed": 7, "goals": ["maximize"], "share": 0.25, "repeats": true,
        "kernel": "squared-exponential", "derivatives": "along-gradient", "directional": false,
    });
    let study = fobo::Study::load(directory.get_path("s.db")).unwrap();
    assert_eq!(*study.settings(), serde_json::from_value(settings).unwrap());
}

#[test]
fn help_and_completions_are_printed() {
    let directory = TestDirectory::new();
    directory.run_shell("fobo --help").assert_success().assert_contains("Exit codes");
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        directory
            .run_shell(&format!("fobo completions {shell}"))
            .assert_success()
            .assert_contains("trial-time-limit");
    }
}
