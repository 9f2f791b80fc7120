//! What commands may and may not change in a store.

use serde_json::json;

use crate::support::{TestDirectory, as_number};

#[test]
fn rejected_requests_leave_store_unchanged() {
    let directory = TestDirectory::new();
    directory.run("-p x=0..1 --budget 2", "echo {x}").assert_success();
    directory.write("t.csv", "x,value,constraint_0\n5,1,0\n");
    let expected = directory.read_bytes("s.db");
    for request in [
        "run --store s.db -p x=5..6 --budget 8 -- printf %s {x}",
        "run --store s.db -p x=5..6 --budget 8 --new-command --x0 x=9 -- echo 1",
        "run --store s.db -p y=5..6 --budget 8 --new-command -- echo 1",
        "ask --store s.db -p x=5..6 --subject-to 'x >= 5.5' --at x=5",
        "import t.csv --store s.db -p x=5..6",
    ] {
        directory.run_shell(&format!("fobo {request}")).assert_exit_code(2);
        assert!(directory.read_bytes("s.db") == expected, "{request}");
    }
}

#[test]
fn rejected_requests_create_no_store() {
    let directory = TestDirectory::new();
    directory.import("-p x=0..1", "x,value,standard_error\n1,1,-1\n").assert_refused("line 2");
    let ask = "fobo ask --store s.db -p x=0..1 --subject-to 'x >= 0.5' --at x=0";
    directory.run_shell(ask).assert_exit_code(2);
    assert!(!directory.get_path("s.db").exists());
}

#[test]
fn outputs_overwrite_no_store() {
    let directory = TestDirectory::new();
    directory.import("-p x=0..1", "x,value\n1,1\n").assert_success();
    directory.run_shell("fobo copy --store s.db s.html; ln s.html link").assert_success();
    let expected = directory.read_bytes("s.html");
    for command in ["report", "report --output link", "copy s.html"] {
        directory.run_shell(&format!("fobo {command} --store s.db")).assert_exit_code(2);
    }
    assert!(directory.read_bytes("s.html") == expected);
    assert_eq!(directory.read_store_trials("s.html"), directory.read_trials());
}

#[test]
fn result_of_failed_write_is_recorded_by_next_run() {
    let directory = TestDirectory::new();
    let script = "echo {trial} >> ran; test {trial} != 1 || mv s.db moved.db; echo 12{trial}";
    directory.run("--budget 3", script).assert_refused("[121.0] of trial 1");
    directory.run_shell("mv moved.db s.db").assert_success();
    directory.run("--budget 3", script).assert_success();
    assert_eq!(directory.read_column("/value"), json!([120.0, 121.0, 122.0]));
    assert_eq!(directory.read("ran"), "0\n1\n2\n");
}

#[test]
fn retried_trial_keeps_its_directory() {
    let directory = TestDirectory::new();
    let script = "cat {dir}/checkpoint || { echo 7 > {dir}/checkpoint; kill $PPID; sleep 600; }";
    directory.run("--budget 1", script).assert_exit_code(143);
    directory.run("--budget 1", script).assert_success();
    assert_eq!(directory.read_column("/value"), json!([7.0]));
}

#[test]
fn resume_keeps_constraints_unless_replaced_or_dropped() {
    let directory = TestDirectory::new();
    let ask = |flags: &str| {
        directory.run_shell(&format!("fobo ask --store s.db -p a=0..1 -p b=0..1 {flags}"))
    };
    ask("--subject-to 'a + b <= 1' --subject-to 'a >= 0.1'").assert_success();
    ask("--at a=0.6,b=0.6").assert_refused("keeping the store's constraint");
    ask("--at a=0.6,b=0.6 --subject-to 'a >= 0.1'").assert_exit_code(2);
    ask("--at a=0.6,b=0.6 --subject-to 'a + b <= 1.5'")
        .assert_success()
        .assert_contains("replaces");
    ask("--at a=0,b=0").assert_exit_code(2);
    ask("--at a=0,b=0 --drop-constraints").assert_success();
    ask("--at a=1,b=1").assert_success();
}

#[test]
fn resume_does_not_drop_a_predicate() {
    let directory = TestDirectory::new();
    let space = fobo::Space::from_bounds(&[(0.0, 1.0)]).unwrap().filtered(|x| x[0] < 0.5).unwrap();
    fobo::Study::open(directory.get_path("s.db"), space, <_>::default()).unwrap();
    directory.run("-p x0=0..1 --budget 1", "echo 1").assert_refused("predicate");
    directory.run("-p x0=0..1 --budget 1 --drop-constraints", "echo 1").assert_success();
}

#[test]
fn store_keeps_no_secret_from_command_line() {
    let directory = TestDirectory::new();
    directory.write("f.sh", r#"echo "bad arguments: $*" >&$(($1 + 1)); exit $1"#);
    let run = "fobo run --store s.db -p x=0..1 --budget 2 -- sh f.sh {trial}";
    let secrets = "--token=opensesame --password swordfish https://me:pa55@example.test";
    directory.run_shell(&format!("{run} {secrets}")).assert_exit_code(1);
    let output =
        directory.run_shell(&format!("{run} --token=another")).assert_refused("--new-command");
    let texts = directory.read("s.db") + &output.stderr;
    assert!(texts.contains("--token=*** --password ***"));
    assert!(["opensesame", "swordfish", "pa55"].iter().all(|secret| !texts.contains(secret)));
}

#[test]
fn format_1_store_resumes_with_its_plain_command() {
    let directory = TestDirectory::new();
    directory.write("s.db", include_bytes!("../data/format_1.db"));
    let run = "fobo run --store s.db -p x=0..1 -p batch=16,32 --budget 3 -- sh -c 'echo {x}'";
    directory.run_shell(&format!("{run} --token=another")).assert_refused("--new-command");
    directory.run_shell(&format!("{run} --token=opensesame")).assert_success();
    assert_eq!(directory.read_column("/value"), directory.read_column("/params/x"));
    assert!(directory.read_trials().iter().all(|trial| trial["params"]["batch"].is_i64()));
    assert_eq!(directory.read_trials().len(), 3);
    assert!(!directory.read("s.db").contains("opensesame"));
}

#[test]
fn damaged_store_says_what_is_missing_and_can_be_copied() {
    let directory = TestDirectory::new();
    directory.import("-p x=0..9", "x,value\n1,1\n2,7654321\n3,3\n").assert_success();
    let mut bytes = directory.read_bytes("s.db");
    let offset = bytes.windows(7).position(|window| window == b"7654321").unwrap();
    bytes[offset] ^= 1;
    directory.write("s.db", bytes);
    for command in ["best", "trials", "report", "copy copy.db"] {
        let output = directory.run_shell(&format!("fobo {command} --store s.db")).assert_success();
        assert!(output.stderr.contains("whose results may be lost: 1"), "{output:?}");
    }
    let values: Vec<_> =
        directory.read_store_trials("copy.db").iter().map(|t| t["value"].clone()).collect();
    assert_eq!(values, [json!(1.0), json!(null), json!(3.0)]);
    directory.run_shell("fobo ask --store copy.db").assert_success();
}

#[test]
fn times_are_in_every_table_and_survive_import() {
    let directory = TestDirectory::new();
    directory.run("-p x=0..1 --budget 1", "sleep 0.05; echo 1").assert_success();
    let trial = directory.read_timed_trials("s.db").remove(0);
    assert!(as_number(&trial["duration"]) >= 0.05);
    for format in ["table", "csv", "json"] {
        let list = format!("fobo trials --store s.db --format {format}");
        directory.run_shell(&list).assert_contains(trial["started_at"].as_str().unwrap());
        directory
            .run_shell(&format!("{list} | fobo import - --store {format}.db -p x=0..1"))
            .assert_success();
        let copy = directory.read_timed_trials(&format!("{format}.db")).remove(0);
        assert_eq!(copy["started_at"], trial["started_at"]);
        assert!(format == "table" || copy["duration"] == trial["duration"]);
    }
}
