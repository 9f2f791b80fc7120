//! Signals, crashes, a full disk and concurrent processes.

use std::collections::HashSet;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{CommandOutput, TestDirectory, wait_until};

/// Two trials end at once. The others wait, with a child each, until the file `go` exists.
const TWO_THEN_WAIT: &str =
    "if test {trial} -ge 2 -a ! -e go; then sleep 600 & echo $$ $! >> pids; wait; fi; echo {x}";

#[test]
fn signal_kills_children_and_keeps_finished_trials() {
    for (signal, code) in
        [("HUP", Some(129)), ("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)]
    {
        let directory = TestDirectory::new();
        let fobo = directory.start("--budget 5 --workers 2", TWO_THEN_WAIT);
        wait_until(|| directory.read_pids().len() == 4);
        directory.run_shell(&format!("kill -{signal} {}", fobo.id())).assert_success();
        assert_eq!(CommandOutput::wait_for(fobo).code, code);
        directory.wait_until_all_are_dead();
        assert_eq!(
            directory.read_column("/state"),
            json!(["complete", "complete", "running", "running"])
        );

        directory.write("go", "");
        directory.run("--budget 5", TWO_THEN_WAIT).assert_success();
        assert_eq!(directory.read_column("/value"), directory.read_column("/params/x"));
        assert_eq!(directory.read_trials().len(), 5);
    }
}

#[test]
fn sigint_interrupts_wait_for_store_lock() {
    let directory = TestDirectory::new();
    let script = "echo $$ >> pids; until test -e go; do sleep 0.02; done; echo {x}";
    let fobo = directory.start("--budget 1", script);
    wait_until(|| directory.read_pids().len() == 1);
    let other = rusqlite::Connection::open(directory.get_path("s.db")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    directory.write("go", "");
    directory.wait_until_all_are_dead();
    directory.run_shell(&format!("kill -INT {}", fobo.id())).assert_success();
    CommandOutput::wait_for(fobo).assert_exit_code(130).assert_contains("interrupted: run again");

    drop(other);
    directory.run("--budget 1", script).assert_success();
    assert_eq!(directory.read_pids().len(), 1, "the result is recovered, not computed again");
    assert_eq!(directory.read_column("/state"), json!(["complete"]));
}

/// The numbers of the trials that a run reported as complete.
fn parse_reported_trials(output: &CommandOutput) -> Vec<usize> {
    let number = |line: &str| line.strip_prefix("trial ")?.split_once(": ")?.0.parse().ok();
    output.stderr.lines().filter_map(number).collect()
}

/// Checks that no trial was reported twice, that each is stored, and that the budget is met.
#[track_caller]
fn assert_store_complete(directory: &TestDirectory, acknowledged: &[usize], budget: usize) {
    let trials = directory.read_trials();
    assert_eq!(acknowledged.iter().collect::<HashSet<_>>().len(), acknowledged.len());
    assert!(acknowledged.iter().all(|&number| trials[number]["state"] == "complete"));
    let (complete, others): (Vec<_>, Vec<_>) =
        trials.iter().partition(|t| t["state"] == "complete");
    assert_eq!(complete.len(), budget);
    assert!(complete.iter().all(|trial| trial["value"] == trial["params"]["x"]));
    assert!(others.iter().all(|t| t["failure"].as_str().unwrap().contains("its worker stopped")));
}

fn kill_at_random_and_resume(rounds: usize) {
    let directory = TestDirectory::new();
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let flags = |budget| format!("-p x=-1..1 -p y=-1..1 --workers 3 --budget {budget}");
    let mut reported = Vec::new();
    let (script, started) = ("echo >> ran; echo {x}", || directory.read("ran").len());
    for round in 0..rounds {
        let (before, mut fobo) = (started(), directory.start(&flags(1_000_000), script));
        // However slow the machine, three rounds in four are past their start and have a result.
        wait_until(|| round % 4 == 0 || started() > before + 3);
        std::thread::sleep(Duration::from_micros(rng.random_range(0..50_000)));
        fobo.kill().unwrap();
        let output = CommandOutput::wait_for(fobo);
        assert_eq!(output.code, None, "{output:#?}");
        reported.extend(parse_reported_trials(&output));
    }
    // Each round may have stored a trial that it had no time to report.
    let budget = reported.len() + rounds + 3;
    println!("{} results were reported in {rounds} rounds", reported.len());
    reported.extend(parse_reported_trials(&directory.run(&flags(budget), script).assert_success()));
    assert_store_complete(&directory, &reported, budget);
}

#[test]
fn sigkill_loses_no_reported_result() {
    kill_at_random_and_resume(8);
}

#[test]
#[ignore = "the long form of the test above"]
fn sigkill_loses_no_reported_result_in_100_rounds() {
    kill_at_random_and_resume(100);
}

#[test]
fn full_disk_is_reported_and_store_stays_consistent() {
    let directory = TestDirectory::new();
    let run = "fobo run --store s.db -p x=0..1 --method random";
    let full = directory
        .run_shell(&format!("ulimit -f 64; {run} --budget 100000 -- echo {{x}}"))
        .assert_refused("disk");
    let mut reported = parse_reported_trials(&full);
    assert!(!reported.is_empty());
    let budget = reported.len() + 3;
    reported.extend(parse_reported_trials(
        &directory.run_shell(&format!("{run} --budget {budget} -- echo {{x}}")).assert_success(),
    ));
    assert_store_complete(&directory, &reported, budget);
}

#[test]
fn sixteen_processes_and_a_reader_share_one_store() {
    let directory = TestDirectory::new();
    let flags = "-p x=-1..1 -p y=-1..1 --seed 1 --budget 96";
    let script = "echo {trial} >> ran; sleep 0.05; echo {x}";
    let mut writers: Vec<_> = (0..16).map(|_| directory.start(flags, script)).collect();
    wait_until(|| directory.get_path("ran").exists());
    let mut previous_count = 0;
    wait_until(|| {
        let trial_count = directory.read_trials().len();
        assert!(trial_count >= std::mem::replace(&mut previous_count, trial_count));
        writers.iter_mut().all(|writer| writer.try_wait().unwrap().is_some())
    });
    let reported: Vec<_> = writers
        .into_iter()
        .flat_map(|w| parse_reported_trials(&CommandOutput::wait_for(w).assert_success()))
        .collect();
    assert_store_complete(&directory, &reported, 96);
    assert_eq!((reported.len(), directory.read("ran").lines().count()), (96, 96));
    let points: HashSet<_> =
        directory.read_trials().iter().map(|trial| trial["params"].to_string()).collect();
    assert_eq!(points.len(), 96);
}

#[test]
fn sighup_is_ignored_under_nohup() {
    let directory = TestDirectory::new();
    let run = "fobo run --store s.db -p x=0..1 --budget 2 -- sh -c 'kill -HUP $PPID; echo 1'";
    directory.run_shell(&format!("nohup {run}")).assert_success();
    assert_eq!(directory.read_column("/value"), json!([1.0, 1.0]));
}

/// Runs `script` for three trials, in a fobo process that `prepare` has set up.
#[cfg(target_os = "linux")]
fn run_prepared(prepare: fn(), script: &str) -> serde_json::Value {
    use std::os::unix::process::CommandExt;

    let directory = TestDirectory::new();
    let mut fobo = std::process::Command::new(env!("CARGO_BIN_EXE_fobo"));
    fobo.args("run -q -p x=0..1 --store s.db --budget 3 --trial-time-limit 20 -- sh -c".split(' '));
    let prepare = move || {
        prepare();
        Ok(())
    };
    // SAFETY: `prepare` makes one system call.
    unsafe { fobo.arg(script).current_dir(directory.get_path("")).pre_exec(prepare) };
    let output = fobo.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    directory.read_column("/value")
}

#[test]
#[cfg(target_os = "linux")]
fn exit_status_is_read_with_sigchld_ignored() {
    // SAFETY: the disposition runs no code.
    let prepare = || _ = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let values = run_prepared(prepare, "sleep 600 & echo {trial}; test {trial} != 1");
    assert_eq!(values, json!([0.0, null, 2.0]));
}

#[test]
#[cfg(target_os = "linux")]
fn container_init_reads_exit_status_and_reaps_orphans() {
    // SAFETY: this option takes no pointer.
    let prepare = || _ = unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) };
    // `kill -0` succeeds for a zombie, so the loop ends only once fobo has reaped the orphan.
    let script = "(setsid sleep 0.05 & echo $! > orphan); sleep 600 &
        while kill -0 $(cat orphan); do sleep 0.02; done; echo {trial}";
    assert_eq!(run_prepared(prepare, script), json!([0.0, 1.0, 2.0]));
}
