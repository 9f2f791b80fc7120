//! Worker slots and their environment variables.

use crate::support::{CommandOutput, TestDirectory};

/// Fails if another running trial has the same slot or device.
const EXCLUSIVE_SCRIPT: &str = "mkdir slot-{worker} gpu-$GPU && sleep 0.02 && \
    rmdir slot-$FOBO_WORKER gpu-$GPU && echo {worker}";

#[test]
fn running_trials_share_no_slot_or_device() {
    let directory = TestDirectory::new();
    let flags = "--method random --budget 12 --worker-env GPU=a,b,c";
    directory.run(flags, EXCLUSIVE_SCRIPT).assert_success();
    let slots = directory.read_column("/value");
    assert_eq!(slots.as_array().unwrap()[..3], [0.0, 1.0, 2.0]);
    assert!(slots.as_array().unwrap().iter().all(|slot| slot.as_f64().is_some_and(|s| s < 3.0)));
}

#[test]
fn runs_on_one_store_share_no_slot_or_device() {
    let directory = TestDirectory::new();
    let start = |devices| {
        let flags = format!("--method random --seed 0 --budget 24 --worker-env GPU={devices}");
        directory.start(&flags, EXCLUSIVE_SCRIPT)
    };
    for run in ["a,b", "c,d"].map(start) {
        CommandOutput::wait_for(run).assert_success();
    }
    assert!(directory.read_trials().iter().all(|trial| trial["state"] == "complete"));
}

#[test]
fn invalid_worker_variables_and_flags_are_refused() {
    let directory = TestDirectory::new();
    for (flags, script, cause) in [
        ("--workers 3 --worker-env GPU=0,1", "echo 1", "repeat a value"),
        ("--worker-env GPU=0,,1", "echo 1", "empty"),
        ("--worker-env 0,1", "echo 1", "NAME=A,B"),
        ("-p act=relu,tanh", "echo {act:--act}", "not true or false"),
        ("-p x=0..1", "echo {x:--x}", "not a float"),
    ] {
        directory.run(&format!("--budget 1 {flags}"), script).assert_refused(cause);
    }
    assert!(!directory.get_path("s.db").exists());
}
