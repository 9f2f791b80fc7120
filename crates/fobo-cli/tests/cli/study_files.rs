//! Studies written in TOML.

use crate::support::TestDirectory;

const STUDY: &str = r#"
command = "./f.sh {z} 'two words'"
budget = 4
seed = 3
method = "sobol"
goal = "maximize"
trial_time_limit = "1m"
subject_to = ["z + lr <= 1.5"]
x0 = { z = 0.5, lr = 0.1, depth = 2, opt = "adam", batch = 16 }

[params]
z = "-1..1"
lr = { low = 1e-5, high = 1, log = true }
depth = { low = 1, high = 8, int = true }
opt = ["sgd", "adam"]
batch = { choices = [16, 32] }
momentum = { low = 0, high = 1, step = 0.1, when = "opt=sgd" }
"#;

fn create_study_directory(study: impl AsRef<[u8]>) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("lab/study.toml", study);
    directory
        .write("f.sh", "#!/bin/sh\ntest -e study.toml && test \"$2\" = 'two words' && echo $1");
    directory
}

fn run(directory: &TestDirectory, flags: &str) -> Vec<serde_json::Value> {
    directory
        .run_shell(&format!("cp f.sh lab; chmod +x lab/f.sh; fobo run lab/study.toml {flags}"))
        .assert_success();
    directory.read_store_trials("lab/study.db")
}

#[test]
fn study_file_is_equivalent_to_flags() {
    let directory = create_study_directory(STUDY);
    let flags = "-p z=-1..1 -p lr=1e-5..1:log -p depth=1..8:int -p opt=sgd,adam -p batch=16,32 \
        -p 'momentum=0..1:step=0.1 when opt=sgd' --budget 4 --seed 3 --method sobol --maximize \
        --subject-to 'z + lr <= 1.5' --x0 z=0.5,lr=0.1,depth=2,opt=adam,batch=16";
    directory.run(flags, "echo {z}").assert_success();
    assert_eq!(run(&directory, ""), directory.read_trials());
    let best = |store_flag| {
        directory.run_shell(&format!("fobo best {store_flag}")).assert_success().stdout
    };
    assert_eq!(best("--study lab/study.toml"), best("--store s.db"));
}

#[test]
fn flags_override_study_file() {
    let trials = run(&create_study_directory(STUDY), "--budget 2 -p z=0.5");
    assert_eq!(trials.iter().map(|trial| &trial["value"]).collect::<Vec<_>>(), [0.5, 0.5]);
}

#[test]
fn study_file_accepts_bom_crlf_and_utf16() {
    let windows = format!("\u{feff}{}", STUDY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let clean = run(&create_study_directory(STUDY), "");
    assert_eq!(run(&create_study_directory(windows), ""), clean);
    assert_eq!(run(&create_study_directory(utf16), ""), clean);
}

#[test]
fn study_file_errors_name_cause() {
    for (study, cause) in [
        (STUDY.replace("budget", "bugdet"), "unknown field `bugdet`"),
        (STUDY.replace("budget = 4", "budget = four"), "line 3"),
        (STUDY.replace("\"-1..1\"", "[-1, 1]"), "a range or choices"),
        (STUDY.replace("log = true", "lg = true"), "parameter `lr`"),
        (STUDY.replace("high = 8, ", ""), "parameter `depth`"),
        (format!("{STUDY}workers = 2"), "belongs above [params]"),
        (format!("{STUDY}kernel = \"matern\""), "belongs above [params]"),
        (format!("{STUDY}subject_to = [\"z <= 0\"]"), "belongs above [params]"),
        (
            format!("{STUDY}x0 = {{ z = 0 }}").replacen("x0 =", "# x0 =", 1),
            "belongs above [params]",
        ),
        (format!("{STUDY}y = {{ min = 0, max = 1 }}"), "unknown field `min`"),
        ("#".repeat(5 << 20), "4 MiB"),
    ] {
        create_study_directory(study)
            .run_shell("fobo run lab/study.toml")
            .assert_refused(cause)
            .assert_contains("study.toml");
    }
}

#[test]
fn study_file_accepts_every_form_of_param() {
    let directory = TestDirectory::new();
    let declarations = [
        ("epochs=20", "epochs = 20"),
        ("rate=0.5", "rate = 0.5"),
        ("amp=true", "amp = true"),
        ("act=relu", "act = 'relu'"),
        ("kernel=rbf", "kernel = 'rbf'"),
        ("seed=1..9:int", "seed = '1..9:int'"),
        ("workers=4", "workers = 4"),
        ("goal=a,b", "goal = 'a,b'"),
        ("model.lr=0..1", "model.lr = '0..1'"),
        ("model.head.depth=1..3:int", "model.head.depth = { low = 1, high = 3, int = true }"),
        ("model.type=a,b", "model.type = ['a', 'b']"),
        ("m=7 when goal=a", "m = '7 when goal=a'"),
    ];
    let flags = declarations.map(|(flag, _)| format!("-p '{flag}'")).join(" ");
    directory.run(&format!("{flags} --seed 0 --budget 3"), "echo {workers}").assert_success();
    let settings = "command = 'echo {workers}'\nseed = 0\nbudget = 3";
    let table = declarations.map(|(_, line)| line).join("\n");
    directory.write("table.toml", format!("{settings}\n[params]\n{table}"));
    directory.write("list.toml", format!("{settings}\nparam = {:?}", declarations.map(|d| d.0)));
    for name in ["table", "list"] {
        directory.run_shell(&format!("fobo run {name}.toml")).assert_success();
        assert_eq!(directory.read_store_trials(&format!("{name}.db")), directory.read_trials());
    }
}
