//! The reports of running trials, in one append-only file per trial beside the store.
//!
//! An append takes no lock and no sync, and survives the death of its process. When a trial ends,
//! its curve moves into the log and its file is removed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::curve::Report;

/// The directory `<store>-reports`, which exists only while it has files.
pub struct ReportFiles(PathBuf);

impl ReportFiles {
    pub fn new(store_path: &Path) -> Self {
        let mut directory = store_path.as_os_str().to_owned();
        directory.push("-reports");
        Self(directory.into())
    }

    /// The numbers of the trials that have a file.
    pub fn list_trials(&self) -> Vec<usize> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let parse = |name: &str| name.strip_suffix(".jsonl")?.parse().ok();
        entries.filter_map(|entry| parse(entry.file_name().to_str()?)).collect()
    }

    pub fn append(&self, number: usize, report: &Report) -> io::Result<()> {
        // The leading newline ends a line that a full disk has cut short.
        let line = format!("\n{}\n", serde_json::to_string(report)?);
        let path = self.get_path(number);
        loop {
            match File::options().append(true).create(true).open(&path) {
                // Another process may remove the empty directory again, hence the loop.
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    match fs::create_dir(&self.0) {
                        Err(cause) if !self.0.is_dir() => return Err(cause),
                        _ if path.is_symlink() => return Err(cause),
                        _ => {}
                    }
                }
                file => return file?.write_all(line.as_bytes()),
            }
        }
    }

    /// Calls `apply` with the report of each whole line from `offset` on, and returns the new offset.
    pub fn read(&self, number: usize, offset: u64, apply: impl FnMut(Report)) -> u64 {
        let mut bytes = Vec::new();
        let read = File::open(self.get_path(number)).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes)
        });
        // The file is gone if the trial has just ended, and then the log has its curve.
        let length = read.ok().and_then(|_| bytes.iter().rposition(|&byte| byte == b'\n'));
        let lines = bytes[..length.unwrap_or(0)].split(|&byte| byte == b'\n');
        let lines = lines.filter(|line| !line.is_empty());
        lines.filter_map(|line| serde_json::from_slice(line).ok()).for_each(apply);
        offset + length.unwrap_or(0) as u64
    }

    /// A file that cannot be removed does no harm, and the next write tries again.
    pub fn remove(&self, number: usize) {
        let _ = fs::remove_file(self.get_path(number)).and_then(|()| fs::remove_dir(&self.0));
    }

    fn get_path(&self, number: usize) -> PathBuf {
        self.0.join(format!("{number}.jsonl"))
    }
}
