//! A program's inputs, and the parsing of its output.

use serde_json::{Value as Json, json};

use crate::support::{TestDirectory, as_number};

/// The one trial of a run of this script.
fn run_single_trial(script: &str) -> Json {
    let directory = TestDirectory::new();
    let output = directory.run("--budget 1", script);
    let trial = directory.read_trials().remove(0);
    output.assert_exit_code(if trial["state"] == "complete" { 0 } else { 1 });
    trial
}

#[track_caller]
fn assert_fails(script: &str, cause: &str) {
    let trial = run_single_trial(script);
    assert_eq!(trial["state"], "failed", "{trial}");
    assert!(trial["failure"].as_str().unwrap().contains(cause), "{trial}");
}

#[test]
fn result_is_parsed_from_last_line() {
    for (output, value) in [
        (r"epoch 1\n1.5\n", 1.5),
        (r"log\n-1e-05", -1e-5),
        (r"   1.0D-3  \n\n\n", 1e-3),
        (r"log\r\n2\r\n", 2.0),
        (r"10%%\r100%%\r3\n", 3.0),
        (r"caf\351 \377\376\n4\n", 4.0),
        (r#"log\n{"value": 5}\r\n"#, 5.0),
    ] {
        assert_eq!(run_single_trial(&format!("printf '{output}'; echo 9 >&2"))["value"], value);
    }
}

#[test]
fn large_log_is_read_in_bounded_memory() {
    let directory = TestDirectory::new();
    // Seeking past the end leaves a gigabyte in the log without writing it.
    let script = "dd if=/dev/null of={dir}/stdout.log bs=1048576 seek=1024; printf '\\\\n1.5\\\\n'";
    let cap = if cfg!(target_os = "linux") { "ulimit -v 500000;" } else { "" };
    directory
        .run_shell(&format!(
            "{cap} fobo run --store s.db -p x=0..1 --budget 1 -- sh -c \"{script}\""
        ))
        .assert_success();
    assert!(directory.get_path("s.db.trials/0/stdout.log").metadata().unwrap().len() > 1 << 30);
    assert_eq!(directory.read_column("/value"), json!([1.5]));
}

#[test]
fn overlong_last_line_fails_trial() {
    assert_fails("dd if=/dev/null of={dir}/stdout.log bs=1048576 seek=1024", "64 MiB");
}

#[test]
fn program_can_reopen_stdout() {
    assert_eq!(
        run_single_trial("echo a long log; echo 1; echo 2 > /dev/stdout; echo 3")["value"],
        3.0
    );
}

#[test]
fn number_inside_text_fails_trial() {
    for line in ["epoch 3 done", "Saved to run_7", "loss: 1.5", "1,5", "1 2", r#"{"loss": 1}"#] {
        assert_fails(&format!("echo 1; echo '{line}'"), line);
    }
}

#[test]
fn failure_reason_names_cause() {
    assert_fails("echo 1; echo out of memory >&2; exit 3", "3, after `out of memory`");
    assert_fails("echo 1; kill -KILL $$", "SIGKILL");
    assert_fails("true", "printed no result");
    assert_fails("echo nan", "NaN");
    assert_fails(r#"echo '{"value": Infinity}'"#, "inf");
    assert_fails(r#"echo '{"value": 1, "gradient": {"y": 1}}'"#, "no parameter \"y\"");
    assert_fails(r#"echo '{"value": 1, "gradient": [1, 2]}'"#, "2 entries");
    assert_fails("echo '[1, 2]'", "2 objectives");
}

#[test]
fn run_stops_when_initial_trials_fail() {
    let directory = TestDirectory::new();
    directory
        .run("--budget 100", "echo out; echo err >&2; exit 1")
        .assert_exit_code(1)
        .assert_contains("all failed");
    assert!(directory.read_trials().len() < 10);
    assert_eq!(directory.read("s.db.trials/0/stdout.log"), "out\n");
    assert_eq!(directory.read("s.db.trials/0/stderr.log"), "err\n");
    let missing = directory.run_shell("fobo run -p x=0..1 --budget 100 -- no-such-program {x}");
    missing.assert_exit_code(1).assert_contains("cannot start `no-such-program`");
}

#[test]
fn time_limit_kills_process_group() {
    let directory = TestDirectory::new();
    let script =
        "trap '' TERM; sh -c 'sleep 600 & echo $$ $! >> pids; wait' & echo $$ >> pids; wait";
    directory
        .run("--budget 1 --trial-time-limit 0.5", script)
        .assert_exit_code(1)
        .assert_contains("time limit of 500ms");
    directory.wait_until_all_are_dead();
}

#[test]
fn output_after_time_limit_is_ignored() {
    let script = "trap 'echo 1; exit 0' TERM; sleep 600 & wait";
    TestDirectory::new()
        .run("--budget 1 --trial-time-limit 200ms", script)
        .assert_exit_code(1)
        .assert_contains("time limit");
}

#[test]
fn background_processes_are_killed_after_exit() {
    let directory = TestDirectory::new();
    directory.run("--budget 1", "sleep 600 & echo $! >> pids; echo 1").assert_success();
    directory.wait_until_all_are_dead();
}

#[test]
fn arguments_environment_and_json_have_exact_values() {
    let directory = TestDirectory::new();
    let script = r#"echo "{\"value\": {lr}, \"info\": {\"env\": $FOBO_PARAM_lr,
        \"file\": $(cat "$FOBO_PARAMS"), \"ids\": [{trial}, $FOBO_TRIAL, {seed}, $FOBO_SEED],
        \"dir\": \"$FOBO_DIR\"}}" | tr -d '\n'"#;
    directory
        .run("-p lr=1e-30..1e30:log -p n=1..8:int -p b=16,32 -p a=u,v --budget 5", script)
        .assert_success();
    for trial in directory.read_trials() {
        let Json::Object(ref fields) = trial else { panic!() };
        let [params, info, n, seed] = ["params", "info", "number", "seed"].map(|key| &fields[key]);
        assert_eq!([&trial["value"], &info["env"]], [&params["lr"]; 2]);
        assert_eq!(info["file"], *params);
        assert!(params["n"].is_i64() && params["b"].is_i64() && params["a"].is_string());
        assert_eq!(info["ids"], json!([n, n, seed, seed]));
        assert!(info["dir"].as_str().unwrap().ends_with(&format!("/s.db.trials/{n}")));
    }
}

#[test]
fn choice_label_is_one_literal_argument() {
    let directory = TestDirectory::new();
    let labels = ["a b", "it's \"so\"", "$(touch pwned)", "<script>", "=1+1", "{c}", "*"];
    directory.write("labels", labels.join(","));
    directory.write("echo.sh", r#"printf '%s|%s|%s' $# "$1" "$FOBO_PARAM_c" >&2; echo 1"#);
    directory
        .run_shell(r#"fobo run --store s.db -p "c=$(cat labels)" --budget 7 -- sh echo.sh {c}"#)
        .assert_success();
    for trial in directory.read_trials() {
        let label = trial["params"]["c"].as_str().unwrap();
        assert!(labels.contains(&label));
        let actual = directory.read(&format!("s.db.trials/{}/stderr.log", trial["number"]));
        assert_eq!(actual, format!("1|{label}|{label}"));
    }
    assert!(!directory.get_path("pwned").exists());
}

#[test]
fn unknown_placeholder_creates_no_store() {
    let directory = TestDirectory::new();
    directory.run("-p lr=0..1 --budget 1", "echo {rl}").assert_refused("no parameter `rl`");
    assert!(!directory.get_path("s.db").exists());
}

#[test]
fn inactive_parameter_is_not_passed() {
    let directory = TestDirectory::new();
    directory.write("count.sh", r#"echo $#${FOBO_PARAM_m:+.5}"#);
    let flags = "-p opt=sgd,adam -p 'm=0..1 when opt=sgd' --x0 opt=adam --x0 opt=sgd,m=0.9";
    let run = format!("FOBO_PARAM_m=7 fobo run --store s.db {flags} --budget 2");
    directory.run_shell(&format!("{run} -- sh count.sh {{opt}} --momentum {{m}}")).assert_success();
    assert_eq!(
        directory.read_column("/params"),
        json!([{"opt": "adam"}, {"opt": "sgd", "m": 0.9}])
    );
    assert_eq!(directory.read_column("/value"), json!([1.0, 3.5]));
}

#[test]
fn all_result_fields_are_stored() {
    let directory = TestDirectory::new();
    let result = r#"{"value": 1, "gradient": {"z": 2, "a": NaN}, "standard_error": 0.5, "grad": 0,
        "constraints": [-1, {"value": 0.01, "tolerance": 0.1, "gradient": [3, 4]}]}"#;
    let script = format!("echo '{}'", result.replace('\n', ""));
    let output =
        directory.run("-p z=0..1 -p n=1..2:int -p a=0..1 --budget 2", &script).assert_success();
    assert_eq!(output.stderr.matches("unknown result key `grad`").count(), 1);
    let trial = &directory.read_trials()[0];
    assert_eq!(trial["gradient"], json!({"z": 2.0}));
    assert_eq!(trial["standard_error"], 0.5);
    assert_eq!(trial["info"], json!({"grad": 0}));
    let equality = json!({"value": 0.01, "gradient": {"z": 3.0, "a": 4.0}, "tolerance": 0.1});
    assert_eq!(trial["constraints"], json!([-1.0, equality]));
}

#[test]
fn directional_program_receives_direction() {
    let directory = TestDirectory::new();
    let script = r#"test $FOBO_DIRECTION_x = {direction.x} && cp {direction} last.json &&
        echo '{"value": {x}, "slope": {direction.x}}'"#;
    directory.run("-p x=0..1 -p y=0..1 --directional --budget 3", script).assert_success();
    let last = directory.read_trials().remove(2);
    assert_ne!(as_number(&last["slope"]), 0.0);
    assert_eq!(last["slope"], last["direction"]["x"]);
    assert_eq!(last["direction"], directory.read("last.json").parse::<Json>().unwrap());
}

#[test]
fn new_study_gets_empty_trial_directories() {
    let directory = TestDirectory::new();
    // The same trial number, point and command: only the study differs.
    let script = "test ! -e {dir}/checkpoint && touch {dir}/checkpoint && echo 1";
    directory.run("--budget 1 --x0 x=0", script).assert_success();
    directory.run_shell("rm s.db").assert_success();
    directory.run("--budget 1 --x0 x=0", script).assert_success();
    assert!(directory.get_path("s.db.trials/0.earlier-1/checkpoint").exists());
}
