//! Input decks, and results that are read from a solver's files.

use serde_json::json;

use crate::support::TestDirectory;

/// Runs one trial at x = 0.5, with `flags` for the deck and `command` as the solver.
fn run_once(
    directory: &TestDirectory,
    flags: &str,
    command: &str,
) -> crate::support::CommandOutput {
    let run = "fobo run --store s.db -p x=0..1 --x0 x=0.5 --budget 1";
    directory.run_shell(&format!("{run} {flags} -- {command}"))
}

#[test]
fn template_is_filled_byte_for_byte() {
    let directory = TestDirectory::new();
    let template = b"* caf\xe9 {{R1}} ${HOME} {a: 1}\r\nGRID{n:4d}{x:8}{x:<10.2e}|\r\n\
        MOMENTUM {m}\r\n{c} {c:json} {c:xml} {c:shell} {m:json}\r\n{t} {t[1]} {t:5.2f} {t:json}";
    directory.write("deck.inp.template", template);
    let flags = r#"-p x=0..1 -p n=1..9:int -p 'c={x}&$(a),b' -p 'm=0..1 when c=b' -p t=0..1:shape=2
        --x0 '{"x": 1e-5, "n": 3, "c": "{x}&$(a)", "t": [0.25, 1]}' --template deck.inp.template"#;
    let flags = flags.replace('\n', "") + " --budget 1";
    directory.run(&flags, "test -e deck.inp && echo 1").assert_success();
    let expected = b"* caf\xe9 {R1} ${HOME} {a: 1}\r\nGRID   3  1.0e-51.00e-05  |\r\n\
        {x}&$(a) \"{x}&$(a)\" {x}&#38;$(a) '{x}&$(a)' null\r\n0.25 1.0 1.0  0.25 1.00 [0.25,1.0]";
    let actual = directory.read_bytes("s.db.trials/0/deck.inp");
    assert_eq!(actual.escape_ascii().to_string(), expected.escape_ascii().to_string());
}

#[test]
fn study_file_runs_solver_in_trial_directory() {
    let directory = TestDirectory::new();
    directory.write("lab/case/system/mesh", "3");
    directory.write("lab/control", "{x}\n");
    directory.write(
        "lab/solve",
        "#!/bin/sh\nread x; printf 'mass = %s kg\\nSTRESS\\n id s\\n 1 240\\n 2 230\\n\\nf = %s\\n' \
         $x $(cat system/mesh) > out.txt; echo 1 2 > ds.txt; echo 4; echo finished",
    );
    let study = r#"
        command = "./solve"
        template = "system/control=control"
        copy = ".=case"
        stdin = "system/control"
        read_value = "out.txt: mass = {} kg"
        read_gradient = "stdout.log: {}"
        read_constraint = ["out.txt: STRESS ... {_} {all} <= 250", "out.txt: f = {} >= 2"]
        read_constraint_gradient = ["ds.txt", "system/../x"]
        x0 = { x = 0.5 }
        budget = 1
        params.x = "0..1""#;
    directory.write("lab/s.toml", study);
    let run = "chmod +x lab/solve; fobo run lab/s.toml";
    directory.run_shell(run).assert_refused("inside the trial's directory");
    directory.write("lab/s.toml", study.replace("system/../x", "stdout.log: {}"));
    directory.run_shell(run).assert_success();
    let trial = directory.read_store_trials("lab/s.db").remove(0);
    assert_eq!([&trial["value"], &trial["gradient"]["x"]], [0.5, 4.0]);
    let expected = [(-10.0, 1.0), (-20.0, 2.0), (-1.0, -4.0)];
    assert_eq!(
        trial["constraints"],
        json!(expected.map(|(v, g)| json!({"value": v, "gradient": {"x": g}})))
    );
    directory.write("lab/control", "{x} changed\n");
    directory.run_shell(run).assert_refused("--new-command");
}

#[test]
fn results_are_read_from_json_files() {
    let solver = r#"sh -c 'printf "{\n\"value\": {x},\n\"info\": {\"r\": [1, 2]}}" > out.json'"#;
    for (flags, expected) in [
        ("--read-result out.json", 0.5),
        ("--read-value out.json:/info/r/1 --read-constraint 'out.json:/value == 0.4 +- 0.2'", 2.0),
        ("--read-residuals out.json:/info/r", 5.0),
    ] {
        let directory = TestDirectory::new();
        run_once(&directory, flags, solver).assert_success();
        assert_eq!(directory.read_column("/value"), json!([expected]));
    }
}

#[test]
fn observations_are_subtracted_from_simulated_values() {
    let directory = TestDirectory::new();
    directory.write("data.csv", "t,y\r\n0,1\r\n1,5\r\n");
    let flags = "--read-residuals y.txt --read-jacobian j.txt --observed 'data.csv: {_},{all}'";
    run_once(&directory, flags, "sh -c 'echo 2 3 > y.txt; echo 10 20 > j.txt'").assert_success();
    let trial = directory.read_trials().remove(0);
    assert_eq!(trial["residuals"], json!([1.0, -2.0]));
    assert_eq!([&trial["value"], &trial["gradient"]["x"]], [5.0, -60.0]);
}

#[test]
fn missing_stale_or_ambiguous_result_fails_trial() {
    for (flags, script, cause) in [
        ("--copy out.txt --read-value out.txt", "true", "No such file"),
        ("--read-value out.txt", "echo 1 > out.txt; exit 3", "exit status: 3"),
        ("--read-value out.txt", "echo 1 2 > out.txt", "gives 2 numbers"),
        ("--read-value 'stdout.log: a = {}'", "echo a = 1; echo a = 2", "matches both"),
        ("--read-value stdout.log --read-gradient out.txt", "echo 1; echo 1 2 > out.txt", "1 × 1"),
        ("--read-residuals stdout.log --observed out.txt", "echo 1 2", "--observed has 1"),
    ] {
        let directory = TestDirectory::new();
        directory.write("out.txt", "1");
        run_once(&directory, flags, &format!("sh -c '{script}'"))
            .assert_exit_code(1)
            .assert_contains(cause);
    }
}

#[test]
fn invalid_deck_creates_no_store() {
    let directory = TestDirectory::new();
    for (template, flags, cause) in [
        ("\n{y}", "--template t", "line 2: there is no parameter `y`"),
        ("{y:8.3f}", "--template t", "no parameter `y`"),
        ("{x:8g}", "--template t", "not a format"),
        ("{x:d}", "--template t", "not an integer"),
        ("{x:3.4f}", "--template t", "wider than 3"),
        ("x", "--template t", "--copy"),
        ("{x}", "--template ../t=t", "inside the trial's directory"),
        ("{x}", "--template params.json=t", "cannot be named"),
        ("{x}", "--template t --stdin other", "--stdin"),
        ("{x}", "--template t --read-value t", "both a template"),
        ("{x}", "--copy missing", "cannot copy"),
        ("{x}", "--read-constraint 't <= 1'", "exactly one of"),
        ("{x}", "--read-value t --read-constraint 't == 1'", "tolerance"),
        ("{c}", r#"--template t -p 'c=["a\nEND"]'"#, "could change the file's syntax"),
        ("{c}", "--template t.json=t -p 'c=a\"b'", "could change the file's syntax"),
    ] {
        directory.write("t", template);
        run_once(&directory, flags, "true").assert_refused(cause);
    }
    assert!(!directory.get_path("s.db").exists());
}
