//! Test support: a temporary directory in which to run shell commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value as Json;

/// Long enough for any loaded machine. No test that passes waits for it.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct TestDirectory(tempfile::TempDir);

/// The exit code and the output of a command.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        fs::write(self.get_path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.get_path(name)).unwrap_or_default()).into()
    }

    pub fn read_bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.get_path(name)).unwrap()
    }

    /// Imports `table` into the store s.db.
    pub fn import(&self, flags: &str, table: impl AsRef<[u8]>) -> CommandOutput {
        self.write("table", table);
        let seed = if flags.contains("-p ") { "--seed 0" } else { "" };
        self.run_shell(&format!("fobo import table --store s.db {seed} {flags}"))
    }

    /// The JSON summary of s.db.
    pub fn read_best(&self) -> Json {
        self.run_shell("fobo best --store s.db --format json").assert_success().parse_json()
    }

    /// Starts a shell script, with this build of fobo on its path.
    pub fn spawn(&self, script: &str) -> Child {
        let binary_directory = Path::new(env!("CARGO_BIN_EXE_fobo")).parent().unwrap();
        let path = format!("{}:{}", binary_directory.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("PATH", path).current_dir(self.0.path());
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run_shell(&self, script: &str) -> CommandOutput {
        CommandOutput::wait_for(self.spawn(script))
    }

    /// Optimizes `script` into the store s.db, over one parameter x unless `flags` has others.
    pub fn run(&self, flags: &str, script: &str) -> CommandOutput {
        CommandOutput::wait_for(self.start(flags, script))
    }

    pub fn start(&self, flags: &str, script: &str) -> Child {
        let x = if flags.contains("-p ") { "" } else { "-p x=-1..1" };
        let script = shlex::try_quote(script).unwrap();
        self.spawn(&format!("exec fobo run --store s.db {x} {flags} -- sh -c {script}"))
    }

    /// The trials of s.db.
    pub fn read_trials(&self) -> Vec<Json> {
        self.read_store_trials("s.db")
    }

    /// The trials of `store` without their times, which differ from run to run.
    pub fn read_store_trials(&self, store: &str) -> Vec<Json> {
        let mut trials = self.read_timed_trials(store);
        for trial in &mut trials {
            trial
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "started_at" && key != "duration");
        }
        trials
    }

    pub fn read_timed_trials(&self, store: &str) -> Vec<Json> {
        let listed =
            self.run_shell(&format!("fobo trials --store {store} --format json")).assert_success();
        serde_json::from_str(&listed.stdout).unwrap()
    }

    /// One field of each trial of s.db.
    pub fn read_column(&self, pointer: &str) -> Json {
        self.read_trials().iter().map(|t| t.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    /// The processes that wrote their ids to the file `pids`.
    pub fn read_pids(&self) -> Vec<String> {
        self.read("pids").split_whitespace().map(Into::into).collect()
    }

    pub fn wait_until_all_are_dead(&self) {
        assert!(!self.read_pids().is_empty());
        self.run_shell("ps -p $$").assert_success();
        let list = format!("ps -o stat= -p {}", self.read_pids().join(","));
        wait_until(|| {
            self.run_shell(&list).stdout.lines().all(|state| state.trim().starts_with('Z'))
        });
    }
}

impl CommandOutput {
    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn assert_contains(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn assert_refused(self, cause: &str) -> Self {
        self.assert_exit_code(2).assert_contains(cause)
    }

    pub fn parse_json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn wait_until(mut is_satisfied: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !is_satisfied() {
        assert!(start_time.elapsed() < TIMEOUT, "condition not met within {TIMEOUT:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn as_number(json: &Json) -> f64 {
    json.as_f64().unwrap()
}
