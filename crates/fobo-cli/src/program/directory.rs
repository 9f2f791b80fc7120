//! A trial's directory, and the marker files that tie it to one trial of one study.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fobo::{Params, Study, Trial};

use crate::point;
use crate::text::quote_text;

pub const STDOUT: &str = "stdout.log";
pub const STDERR: &str = "stderr.log";
const PARAMS: &str = "params.json";
/// Holds the id of the study and the parameters of the trial.
const OWNER: &str = ".fobo-trial";
/// Exists while the program's result is in the directory but not in the store. It holds the
/// duration in seconds, unless the disk was too full for that.
const UNRECORDED: &str = ".fobo-unrecorded";
/// The files that fobo itself writes.
pub const OWN_FILE_NAMES: [&str; 6] = [STDOUT, STDERR, PARAMS, "direction.json", OWNER, UNRECORDED];

pub struct TrialDirectory {
    pub path: PathBuf,
    /// The expected contents of `PARAMS` and `OWNER`.
    params_text: String,
    owner_text: String,
    /// Whether an earlier run started the trial, perhaps with a version that wrote no `OWNER`.
    is_resumed: bool,
}

impl TrialDirectory {
    /// The directory of `trial` under `parent`. Nothing is created yet.
    pub fn new(parent: &Path, study: &Study, trial: &Trial) -> Self {
        Self {
            path: parent.join(trial.number.to_string()),
            owner_text: format_owner(study.id(), &trial.params),
            params_text: format!("{}\n", point::convert_to_json(&trial.params)),
            is_resumed: trial.number < study.resumed(),
        }
    }

    /// Creates the directory. A retried trial keeps its files.
    pub fn create(&self) -> Result<()> {
        let create = || {
            if !self.is_owned() {
                return claim_directory(&self.path, &self.owner_text);
            }
            remove_if_present(&self.path.join(UNRECORDED))?;
            if self.path.join(OWNER).exists() {
                return Ok(());
            }
            fs::write(self.path.join(OWNER), &self.owner_text)
        };
        create().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    /// Whether the program finished here, but its result never reached the store.
    pub fn has_unrecorded_result(&self) -> bool {
        self.path.join(UNRECORDED).exists() && self.is_owned()
    }

    pub fn mark_unrecorded(&self, duration: Duration) {
        // Without the marker, the trial is merely evaluated again.
        let _ = fs::write(self.path.join(UNRECORDED), duration.as_secs_f64().to_string());
    }

    pub fn read_unrecorded_duration(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.read_file(UNRECORDED)?.parse().ok()?).ok()
    }

    pub fn clear_unrecorded(&self) {
        // A marker that stays is harmless: only running trials are recovered.
        let _ = fs::remove_file(self.path.join(UNRECORDED));
    }

    fn is_owned(&self) -> bool {
        match self.read_file(OWNER) {
            Some(owner) => owner == self.owner_text,
            None => self.is_resumed && self.read_file(PARAMS).as_ref() == Some(&self.params_text),
        }
    }

    fn read_file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path.join(name)).ok()
    }
}

/// The text that identifies the trial at `params` of a study in its directory.
pub fn format_owner(study_id: u64, params: &Params) -> String {
    format!("{study_id}\n{}\n", point::convert_to_json(params))
}

/// Creates the directory `path` for the trial with this [`format_owner`] text. That trial's files
/// are kept. Any others are moved aside, so that no program resumes another study's checkpoint.
pub fn claim_directory(path: &Path, owner_text: &str) -> io::Result<()> {
    if fs::read(path.join(OWNER)).is_ok_and(|owner| owner == owner_text.as_bytes()) {
        return Ok(());
    }
    if path.exists() {
        let mut names = (1..).map(|n| path.with_extension(format!("earlier-{n}")));
        fs::rename(path, names.find(|name| !name.exists()).unwrap_or_default())?;
    }
    fs::create_dir_all(path)?;
    fs::write(path.join(OWNER), owner_text)
}

pub fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Removes the `{dir}/` that a command needs before a trial's file, and a flag does not.
pub fn strip_directory_placeholder(text: &str) -> &str {
    text.trim_start().strip_prefix("{dir}/").unwrap_or(text)
}

/// Parses a path that stays inside a trial's directory. `.` gives the empty path.
pub fn parse_relative_path(text: &str) -> Result<PathBuf> {
    let text = strip_directory_placeholder(text);
    let components = Path::new(text).components().filter(|c| *c != Component::CurDir);
    if !components.clone().all(|component| matches!(component, Component::Normal(_))) {
        bail!("{} must be a relative path inside the trial's directory", quote_text(text));
    }
    Ok(components.collect())
}
