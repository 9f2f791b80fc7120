//! Reads a running program's learning curve from the file that it appends to.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fobo::{Measure, Outcome, Space};
use serde_json::Value as Json;

use super::directory::{STDOUT, parse_relative_path};
use super::pattern::Pattern;
use crate::outcome::{self, ParsedResult};
use crate::point::Object;
use crate::text::{self, MAX_LINE_BYTES, MIB, quote_text};

/// The most that one poll reads, so that a large log delays no other worker.
const CHUNK_BYTES: u64 = MIB;

/// Where the reports are: JSON lines by default, or the matches of `--read-curve`.
#[derive(Clone)]
pub struct CurveSource {
    /// Relative to the trial's directory.
    pub path: PathBuf,
    /// With the index of `{step}` among its captures.
    pattern: Option<(Pattern, usize)>,
    /// The value of `--read-curve`, if one was given.
    pub text: Option<String>,
}

impl Default for CurveSource {
    fn default() -> Self {
        Self { path: STDOUT.into(), pattern: None, text: None }
    }
}

impl CurveSource {
    /// Parses `FILE`, which has JSON lines, or `FILE:PATTERN`.
    pub fn parse(text: &str) -> Result<Self> {
        let (path, pattern) = text.split_once(':').unwrap_or((text, ""));
        let path = parse_relative_path(path.trim())?;
        let example = "expected FILE or FILE:PATTERN, such as `stdout.log: epoch {step} loss {}`";
        ensure!(path.file_name().is_some() && !path.to_string_lossy().contains('{'), example);
        let parse_pattern = || {
            let (before, after) = pattern.split_once("{step}").context(example)?;
            ensure!(pattern.contains("{}") && !pattern.contains(" ... "), example);
            Ok((Pattern::parse(&format!("{before}{{}}{after}"))?, before.matches("{}").count()))
        };
        let pattern = (!pattern.trim().is_empty()).then(parse_pattern).transpose()?;
        Ok(Self { path, pattern, text: Some(text.trim().into()) })
    }
}

/// The result after one step.
pub struct Report {
    pub step: u64,
    pub result: ParsedResult,
}

pub struct CurveReader {
    source: CurveSource,
    path: PathBuf,
    offset: u64,
    /// The bytes after the last line break.
    partial_line: Vec<u8>,
    /// Whether the file may repeat steps that are stored: it has an earlier attempt's lines, or
    /// the program has rewritten it.
    pub may_repeat_steps: bool,
    /// Whether the last call of `read_reports` reached the end of the file.
    pub is_at_end: bool,
    /// The last JSON result without a `step`, unless a report follows it.
    pub result_line: Option<String>,
}

impl CurveReader {
    pub fn new(source: &CurveSource, directory: &Path, is_restarted: bool) -> Self {
        Self {
            source: source.clone(),
            path: directory.join(&source.path),
            offset: 0,
            partial_line: Vec::new(),
            may_repeat_steps: is_restarted,
            is_at_end: true,
            result_line: None,
        }
    }

    /// The reports in the next chunk. An unterminated line counts once the program `has_exited`.
    pub fn read_reports(&mut self, space: &Space, has_exited: bool) -> Vec<Result<Report>> {
        let bytes = match self.read_lines(has_exited) {
            Ok(bytes) => bytes,
            Err(error) => return vec![Err(error.context(self.source.path.display().to_string()))],
        };
        let text = String::from_utf8_lossy(&bytes);
        let mut reports = Vec::new();
        for line in text.split(['\r', '\n']).map(console::strip_ansi_codes) {
            let report = self.parse_line(&line, space).transpose();
            reports.extend(report.map(|report| report.context("a report is invalid")));
        }
        reports
    }

    fn read_lines(&mut self, has_exited: bool) -> Result<Vec<u8>> {
        self.is_at_end = true;
        let length = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            metadata => metadata?.len(),
        };
        if length < self.offset {
            (self.offset, self.partial_line, self.may_repeat_steps) = (0, Vec::new(), true);
        }
        let old_length = self.partial_line.len();
        if length > self.offset {
            let mut file = File::open(&self.path)?;
            file.seek(SeekFrom::Start(self.offset))?;
            self.offset += file.take(CHUNK_BYTES).read_to_end(&mut self.partial_line)? as u64;
        }
        self.is_at_end = self.offset >= length;
        let last_break = self.partial_line[old_length..].iter().rposition(|b| b"\r\n".contains(b));
        let end = match last_break {
            _ if has_exited && self.is_at_end => self.partial_line.len(),
            Some(index) => old_length + index + 1,
            None => 0,
        };
        // No report is that long.
        if end == 0 && self.partial_line.len() as u64 > MAX_LINE_BYTES {
            self.partial_line.clear();
        }
        Ok(self.partial_line.drain(..end).collect())
    }

    /// `None` for a line of the program's log.
    fn parse_line(&mut self, line: &str, space: &Space) -> Result<Option<Report>> {
        if let Some((pattern, step_index)) = &self.source.pattern {
            let Some(mut numbers) = pattern.read_line(line)? else { return Ok(None) };
            let step = outcome::convert_to_step(numbers.remove(*step_index))?;
            let objectives = numbers.into_iter().map(Measure::from).collect();
            let result = (Outcome { objectives, ..Outcome::default() }, Vec::new());
            return Ok(Some(Report { step, result }));
        }
        let Some((json, mut record)) = find_result_object(line) else { return Ok(None) };
        let step = outcome::take_step(&mut record)?;
        self.result_line = step.is_none().then(|| json.into());
        let Some(step) = step else { return Ok(None) };
        let result = outcome::convert_to_result(record, space);
        Ok(Some(Report { step, result: result.with_context(|| quote_text(json))? }))
    }
}

/// The JSON object with a value that ends `line`. A logger's prefix or a progress bar may precede it.
fn find_result_object(line: &str) -> Option<(&str, Object)> {
    let line = Some(line.trim_end()).filter(|line| line.ends_with('}'))?;
    let json = &line[line.find('{')?..];
    let Ok(Json::Object(record)) = serde_json::from_str(&text::replace_non_finite_literals(json))
    else {
        return None;
    };
    let has_value = ["value", "values", "residuals"].iter().any(|key| record.contains_key(*key));
    has_value.then_some((json, record))
}
