//! Residuals, convergence, open bounds and vectors.

use serde_json::json;

use crate::support::{TestDirectory, as_number};

/// Fits a + b·t to (0, 1), (1, 3), (2, 2), (3, 5). The solution is a = b = 1.1.
const LINE_FIT: &str = r#"awk -v a={a} -v b={b} 'BEGIN {
    printf "{\"residuals\": [%.17g, %.17g, %.17g, %.17g], ", a - 1, a + b - 3, a + 2*b - 2, a + 3*b - 5
    print "\"jacobian\": [[1, 0], [1, 1], {\"a\": 1, \"b\": 2}, [1, 3]]}" }'"#;

fn assert_close(actual: &serde_json::Value, expected: f64) {
    assert!((as_number(actual) - expected).abs() < 1e-6, "{actual} is not {expected}");
}

#[test]
fn covariance_matches_ordinary_least_squares() {
    let directory = TestDirectory::new();
    let flags = "-p a=-9..9 -p b=-9..9 --x0 a=1.1,b=1.1 --budget 1";
    directory.run(flags, LINE_FIT).assert_success().assert_contains("b ± 0.519615");
    // s² = 2.7 / 2, and the inverse of XᵀX is [[0.7, -0.3], [-0.3, 0.2]].
    let best = directory.read_best();
    assert_close(&best["value"], 2.7);
    assert_close(&best["covariance"][0][1], 1.35 * -0.3);
    assert_close(&best["standard_errors"]["a"], f64::sqrt(1.35 * 0.7));
}

#[test]
fn tolerances_end_a_run_with_open_bounds() {
    for tolerance in ["--gtol 1e-6", "--ftol 1e-12"] {
        let flags = "-p a=-inf..inf -p b=0..inf --x0 a=5,b=1 --seed 0 --budget 80 --format json";
        let output = TestDirectory::new().run(&format!("{flags} {tolerance}"), LINE_FIT);
        let summary = output.assert_success().parse_json();
        assert_eq!(
            [&summary["ending"], &summary["stationary"]],
            [&json!("converged"), &json!(true)]
        );
        assert_close(&summary["params"]["b"], 1.1);
    }
}

#[test]
fn open_bounds_need_x0_only_for_a_new_study() {
    let directory = TestDirectory::new();
    directory.run("-p x=0..inf --budget 1", "echo {x}").assert_refused("x0");
    directory.run("-p x=0..inf --x0 x=250 --budget 1", "echo {x}").assert_success();
    directory.run("-p x=0..inf --budget 2", "echo {x}").assert_success();
    directory.import("", "x,value\n1e9,-1\n").assert_success();
    assert_eq!(directory.read_best()["params"]["x"], 1e9);
}

#[test]
fn best_reports_multipliers_and_stationarity() {
    // Minimize x² subject to 1 - x <= 0: at x = 1 the multiplier is 2.
    let directory = TestDirectory::new();
    let header = "x,value,gradient.x,constraint_0,constraint_0.gradient.x\n";
    directory.import("-p x=-5..5", format!("{header}2,4,4,-1,-1")).assert_success();
    directory.run_shell("fobo best --store s.db").assert_contains("is not stationary");
    directory.import("", format!("{header}1,1,2,0,-1")).assert_success();
    directory.run_shell("fobo best --store s.db").assert_contains("multipliers: constraint 0: 2.0");
    let best = directory.read_best();
    assert_eq!(best["stationary"], true);
    assert_close(&best["optimality"], 0.0);
    assert_close(&best["multipliers"][0], 2.0);
}

#[test]
fn vectors_reach_the_program_and_survive_export() {
    let directory = TestDirectory::new();
    let result = r#"{"residuals": [1, 2], "jacobian": [{"t": [[1, 2], [3, 4]]}, {"k": 5}],
        "constraints": [{"value": [-1, -Infinity], "gradient": [[1, 2, 3, 4, 5], [0, 0, 0, 0, 1]]}]}"#;
    directory.write("result", result.replace('\n', ""));
    directory.write("f.sh", r#"echo "$#|$2|$5|$FOBO_PARAM_t|$(cat $FOBO_PARAMS)" >&2; cat result"#);
    let study = r#"
        command = "sh f.sh {t} {t[3]}"
        subject_to = "sum(t) <= 12"
        x0 = { t = [[1, 2], [3, 4]], k = 7 }
        budget = 1
        gtol = 1e-8
        params.t = { low = 0, high = 5, shape = [2, 2] }
        params.k = { low = 0, high = inf }"#;
    directory.write("s.toml", study);
    directory.run_shell("fobo run s.toml").assert_success();
    let expected = r#"5|2.0|4.0|1.0 2.0 3.0 4.0|{"t":[[1.0,2.0],[3.0,4.0]],"k":7.0}"#;
    assert_eq!(directory.read("s.db.trials/0/stderr.log").trim(), expected);
    let mut trial = directory.read_trials().remove(0);
    assert_eq!(
        trial["constraints"][0]["gradient"],
        json!({"t": [[1.0, 2.0], [3.0, 4.0]], "k": 5.0})
    );
    assert_eq!(
        [&trial["constraints"][1]["value"], &trial["feasible"]],
        [&json!("-inf"), &json!(true)]
    );
    for format in ["csv", "json"] {
        let export = directory.run_shell(&format!("fobo trials --store s.db --format {format}"));
        let copy = TestDirectory::new();
        copy.import("-p t=0..5:shape=2x2 -p k=0..inf --x0 t=1,k=1", export.stdout).assert_success();
        let actual = copy.read_trials().remove(0);
        (trial["origin"], trial["seed"]) = (json!("added"), actual["seed"].clone());
        assert_eq!(actual, trial, "{format}");
    }
}

#[test]
fn inconsistent_shapes_are_rejected() {
    let directory = TestDirectory::new();
    directory
        .run_shell("fobo ask --store s.db -p t=0..1:shape=2 --at 't=0 1 1'")
        .assert_refused("2 elements");
    directory.run_shell("fobo ask --store s.db -p t=0..1:shape=2").assert_success();
    for (result, cause) in [
        (r#"{"value": 1, "gradient": {"t": 1}}"#, "2 elements"),
        (r#"{"value": 1, "residuals": [2]}"#, "sum of squares"),
        (r#"{"residuals": []}"#, "empty"),
        (r#"{"residuals": [1, 2], "jacobian": [[1, 2]]}"#, "2 rows"),
        (r#"{"residuals": [1, 2], "jacobian": [[1], [1, 2, 3]]}"#, "differ in length"),
        (r#"{"value": 1, "constraints": [{"value": [1, 2], "gradient": [1, 2]}]}"#, "a list"),
    ] {
        directory.run_shell(&format!("fobo tell --store s.db 0 '{result}'")).assert_refused(cause);
    }
}

#[test]
fn verbose_prints_log_records() {
    let count_records = |flags| {
        let output = TestDirectory::new().run(flags, "echo {x}").assert_success();
        output
            .stderr
            .lines()
            .filter(|line| line.starts_with("debug: ") || line.starts_with("info: "))
            .count()
    };
    assert!(count_records("--budget 4 --verbose") >= 4);
    assert_eq!(count_records("--budget 4"), 0);
}
