//! Learning curves: reports, pruning, pausing, fidelities and costs.

use serde_json::{Value as Json, json};

use crate::support::{CommandOutput, TestDirectory, as_number, wait_until};

/// Adds 30 curves of 8 steps that never cross, so that a pruner trusts the first steps.
fn create_study_with_curves() -> TestDirectory {
    let directory = TestDirectory::new();
    let format_row = |index: u8| {
        let x = f64::from(index) / 100.0;
        let curve: Json = (1..=8).map(|step| json!([step, x])).collect();
        format!("{}\n", json!({"x": x, "value": x, "curve": curve}))
    };
    let table: String = (0..30).map(format_row).collect();
    directory.import("-p x=-1..1 --max-steps 8", table).assert_success();
    directory
}

/// Reports a poor value for half of the steps, and then waits to be stopped.
const POOR_HALF_CURVE: &str = r#"for i in 1 2 3 4; do echo "{\"step\": $i, \"value\": 9}"; done
    sleep 600 & echo $$ $! >> pids; wait"#;
const ONE_MORE_TRIAL: &str = "--max-steps 8 --budget 31 --x0 x=1";

fn run_single_curve(flags: &str, output: &str) -> Json {
    let directory = TestDirectory::new();
    directory.write("output", output);
    directory.run(&format!("--budget 1 {flags}"), "cat {study_dir}/output");
    directory.read_trials().remove(0)
}

fn get_steps(trial: &Json) -> Vec<f64> {
    trial["curve"].as_array().unwrap().iter().map(|report| as_number(&report[0])).collect()
}

#[test]
fn result_is_final_line_or_best_report() {
    let reports = "{\"step\": 0, \"value\": 3}\n{\"step\": 1, \"lr\": 0.1}\n\
        50%\r[INFO] {\"step\": 1, \"value\": 1}\r\n{\"step\": 2, \"value\": NaN}\n\
        {\"step\": 5, \"value\": 2}";
    for (ending, expected) in [
        ("", 1.0),
        ("\nSaved checkpoint 7\n", 1.0),
        ("\n4\n", 4.0),
        ("\n{\"value\": 5}\nSaved checkpoint 7\n", 5.0),
    ] {
        let trial = run_single_curve("--max-steps 10", &format!("{reports}{ending}"));
        assert_eq!((&trial["state"], &trial["value"]), (&json!("complete"), &json!(expected)));
        assert_eq!(get_steps(&trial), [0.0, 1.0, 2.0, 5.0]);
    }
}

#[test]
fn invalid_report_fails_its_trial() {
    for (line, cause) in [
        (r#"{"step": -1, "value": 1}"#, "`step` must be an integer"),
        (r#"{"step": 1.5, "value": 1}"#, "`step` must be an integer"),
        (r#"{"step": 1, "value": "low"}"#, "`low` is not a number"),
        (r#"{"step": 1, "values": [1, 2]}"#, "2 objectives"),
    ] {
        let trial = run_single_curve("--max-steps 10", line);
        assert!(trial["failure"].as_str().unwrap().contains(cause), "{trial}");
    }
}

#[test]
fn curve_is_read_with_a_pattern() {
    for (source, output) in [
        ("stdout.log: epoch {step}/9 {_} val={}", "epoch 1/9 a val=3\nepoch 2/9 b val=2\n7"),
        ("stdout.log: {step},{_},{}", "epoch,train,val\n1,9,\n1,9,3\n2,9,2\n"),
    ] {
        let trial = run_single_curve(&format!("--read-curve '{source}'"), output);
        assert_eq!((get_steps(&trial), as_number(&trial["value"])), (vec![1.0, 2.0], 2.0));
    }
    let trial = run_single_curve("--read-curve 'log.txt: epoch {step}: {}'", "1");
    assert!(trial["failure"].as_str().unwrap().contains("no line matches"), "{trial}");
}

#[test]
fn pruned_program_is_killed_if_it_ignores_term() {
    let directory = create_study_with_curves();
    let script = format!("trap '' TERM; {POOR_HALF_CURVE}");
    directory.run(ONE_MORE_TRIAL, &script).assert_success().assert_contains("(pruned after");
    directory.wait_until_all_are_dead();
    let trials = directory.read_trials();
    assert!(trials[..30].iter().all(|trial| trial["state"] == "complete"));
    assert_eq!((&trials[30]["state"], &trials[30]["value"]), (&json!("pruned"), &json!(9.0)));

    let describe = |trials: &[Json]| -> Vec<Json> {
        trials.iter().map(|t| json!([t["state"], t["value"], t["curve"], t["cost"]])).collect()
    };
    for format in ["csv", "json"] {
        let export = format!("fobo trials --store s.db --format {format}");
        let import = format!("fobo import - --store {format}.db -p x=-1..1 --max-steps 8");
        directory.run_shell(&format!("{export} | {import}")).assert_success();
        let imported = directory.read_store_trials(&format!("{format}.db"));
        assert_eq!(describe(&imported), describe(&trials));
    }
}

#[test]
fn buffered_curve_is_kept_whole() {
    let directory = create_study_with_curves();
    let format_line = |step: u8| format!("{}\n", json!({"step": step, "value": 8 - step}));
    directory.write("output", (1..=8).map(format_line).collect::<String>());
    directory.run(ONE_MORE_TRIAL, "cat output").assert_success().assert_contains("flush");
    let trial = directory.read_trials().remove(30);
    assert_eq!([&trial["state"], &trial["value"]], [&json!("complete"), &json!(0.0)]);
}

#[test]
fn scheduler_signal_in_mid_curve_does_not_complete_trial() {
    let directory = TestDirectory::new();
    let script = r#"echo '{"step": 1, "value": 1}'; kill -TERM $PPID"#;
    directory.run("--max-steps 4 --budget 1", script).assert_exit_code(143);
    assert_eq!(directory.read_column("/state"), json!(["running"]));
}

#[test]
fn paused_program_saves_its_checkpoint_behind_a_shell() {
    let directory = create_study_with_curves();
    let trap = r#"trap 'sleep 0.1; touch "$FOBO_DIR/checkpoint"; exit' TERM"#;
    directory.write(
        "train.sh",
        format!("{trap}; sleep 600 & {}", POOR_HALF_CURVE.replace("sleep 600 &", "")),
    );
    let flags = format!("{ONE_MORE_TRIAL} --max-paused 2");
    let output = directory.run(&flags, "sh train.sh; true").assert_success();
    output.assert_contains("trial 30 paused after");
    assert!(directory.get_path("s.db.trials/30/checkpoint").exists());
    assert_eq!(directory.read_trials()[30]["state"], "pruned");
}

#[test]
fn sigkill_in_mid_curve_loses_no_report() {
    // The second attempt restarts from scratch, or continues from a checkpoint.
    for later_steps in ["1 2 3 4", "4"] {
        let directory = TestDirectory::new();
        let script = format!(
            r#"report() {{ for i; do echo "{{\"step\": $i, \"value\": -$i}}"; done; }}
            if test -e pids; then report {later_steps}; exit; fi
            report 1 2; until test -e go; do sleep 0.01; done
            kill -STOP $PPID; report 3; printf '{{"step": 4, "val'; echo $$ > pids; sleep 600"#
        );
        let mut fobo = directory.start("--max-steps 4 --budget 1", &script);
        wait_until(|| directory.get_path("s.db.trials/0").exists());
        wait_until(|| directory.read_column("/curve/1/0") == json!([2]));
        directory.write("go", "");
        wait_until(|| !directory.read_pids().is_empty());
        fobo.kill().unwrap();
        CommandOutput::wait_for(fobo);
        directory.wait_until_all_are_dead();
        directory.run("--max-steps 4 --budget 1", &script).assert_success();
        let trial = directory.read_trials().remove(0);
        assert_eq!((get_steps(&trial), &trial["value"]), (vec![1.0, 2.0, 3.0, 4.0], &json!(-4.0)));
    }
}

#[test]
fn report_step_advises_ask_and_tell() {
    let directory = create_study_with_curves();
    let run_fobo = |arguments: &str| directory.run_shell(&format!("fobo {arguments} --store s.db"));
    run_fobo("ask --at x=1").assert_success();
    run_fobo("tell 30").assert_refused("has no report");
    let report = |_| run_fobo("report-step 30 9").assert_success().stdout;
    assert!((0..4).map(report).any(|advice| advice == "prune\n"));
    run_fobo("tell 30 --pruned").assert_success();
    run_fobo("report-step 30 9").assert_refused("30");

    run_fobo("ask --at x=-1").assert_success();
    for result in ["-1 --step 2", r#"'{"step": 8, "value": -2}'"#] {
        assert_eq!(run_fobo(&format!("report-step 31 {result}")).stdout, "continue\n");
    }
    run_fobo("tell 31").assert_success();
    let (trials, best) = (directory.read_trials(), directory.read_best());
    assert_eq!([&trials[30]["state"], &best["state"]], ["pruned", "complete"]);
    assert_eq!((get_steps(&best), &best["value"]), (vec![2.0, 8.0], &json!(-2.0)));
}

#[test]
fn cost_budget_alone_ends_the_run() {
    let directory = TestDirectory::new();
    let script = r#"echo '{"value": {x}, "cost": 2.5}'"#;
    let output = directory.run("--cost-budget 10 --format json", script).assert_success();
    assert_eq!(output.parse_json()["ending"], "budget");
    assert_eq!(directory.read_column("/cost"), json!([2.5, 2.5, 2.5, 2.5]));
}

#[test]
fn best_trial_is_at_full_fidelity() {
    let directory = TestDirectory::new();
    let flags = "-p x=0..1 -p mesh=20,400:fidelity:costs=1,10 --x0 x=0,mesh=20 --x0 x=1";
    directory.run(&format!("{flags} --cost-budget 11"), "echo {mesh}").assert_success();
    assert_eq!(directory.read_column("/value"), json!([20.0, 400.0]));
    assert_eq!(directory.read_best()["params"], json!({"x": 1.0, "mesh": 400}));
}
