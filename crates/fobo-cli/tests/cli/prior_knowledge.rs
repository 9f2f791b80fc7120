//! Defaults, held parameters, changed spaces and warm starts.

use serde_json::json;

use crate::support::TestDirectory;

#[test]
fn partial_x0_is_completed_with_defaults() {
    let directory = TestDirectory::new();
    let flags = "-p lr=1e-5..1:default=3e-4:log -p act=a:1,b:2:default=b:2 -p layers=1..4:int \
        -p 'width=8..64:int:default=16 when layers=3..4' --x0 layers=3 --x0 layers=2,lr=0.1";
    directory.run(&format!("{flags} --budget 2"), "echo 1").assert_success();
    let study = r#"command = "echo 1"
        budget = 2
        x0 = [{ layers = 3 }, "layers=2,lr=0.1"]
        [params]
        lr = { low = 1e-5, high = 1, log = true, default = 3e-4 }
        act = { choices = ["a:1", "b:2"], default = "b:2" }
        layers = "1..4:int"
        width = { low = 8, high = 64, int = true, default = 16, when = "layers=3..4" }"#;
    directory.write("file.toml", study);
    directory.run_shell("fobo run file.toml").assert_success();
    let expected = json!([
        {"lr": 3e-4, "act": "b:2", "layers": 3, "width": 16},
        {"lr": 0.1, "act": "b:2", "layers": 2},
    ]);
    assert_eq!(directory.read_column("/params"), expected);
    assert_eq!(directory.read_store_trials("file.db")[0]["params"], expected[0]);
}

#[test]
fn study_evolves_on_resume() {
    let directory = TestDirectory::new();
    directory.run("--budget 2", "echo {x}").assert_success();
    directory.run("-p x=-1..1 -p n=1..9:int --budget 3", "echo {x}").assert_refused("default");
    directory.run("-p x=-1..1 -p n=1..9:int:default=2 --budget 3", "echo {x}").assert_success();
    let resume = "fobo run --store s.db --fixed n=7 --budget 5 -- sh -c 'echo {x}'";
    directory.run_shell(resume).assert_success();
    let values = directory.read_column("/params/n");
    assert_eq!([&values[0], &values[1], &values[3], &values[4]], [2, 2, 7, 7]);
    assert_eq!(directory.read_best()["params"]["n"], 7);
    directory.run("--budget 6", "echo {x}").assert_success();
    assert_eq!(directory.read_trials().len(), 6);
}

#[test]
fn warm_start_is_kept_in_the_store() {
    let directory = TestDirectory::new();
    let flags = "--warm-start old.db --budget";
    directory.run(&format!("{flags} 2"), "echo {x}").assert_refused("old.db");
    assert!(!directory.get_path("s.db").exists());
    let run = "fobo run --store old.db -p x=-2..2 -p y=0..1 --method sobol --budget 8 -- echo {x}";
    directory.run_shell(run).assert_success();
    directory.run(&format!("{flags} 2"), "echo {x}").assert_success();
    directory.run_shell("rm old.db").assert_success();
    directory.run(&format!("{flags} 3"), "echo {x}").assert_success();
    assert_eq!(directory.read_trials().len(), 3);
    let study = fobo::Study::load(directory.get_path("s.db")).unwrap();
    assert!(matches!(study.source_names()[..], [name] if name.contains("old")));
}

#[test]
fn invalid_declarations_are_refused() {
    let directory = TestDirectory::new();
    for (flags, cause) in [
        ("-p x=0..1:default=2", "default"),
        ("-p c=a,b:default=z", "not one of its choices"),
        ("-p x=0..1:fidelity", "list of levels"),
        ("-p m=1,2:costs=1,2", "needs `fidelity`"),
        ("-p x=0..1 --fixed y=1", "no parameter `y`"),
        ("-p x=0..1 --max-steps 0", "max_steps"),
        ("-p x=0..1 --cost-budget 0", "cost_budget"),
    ] {
        directory.run(&format!("{flags} --budget 1"), "echo 1").assert_refused(cause);
    }
    assert!(!directory.get_path("s.db").exists());
}
