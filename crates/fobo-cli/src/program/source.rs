//! Where a solver's output has some numbers: `FILE`, `FILE:PATTERN` or `FILE:/json/pointer`.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::directory::{parse_relative_path, strip_directory_placeholder};
use super::pattern::{Matcher, Pattern};
use crate::outcome;
use crate::text::{self, MAX_LINE_BYTES, MIB, quote_text};

#[derive(Clone, Debug)]
enum Selector {
    /// The file holds nothing but numbers and `#` comments.
    AllNumbers,
    Pattern(Pattern),
    JsonPointer(String),
}

#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    selector: Selector,
    /// As the user wrote it.
    text: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Source {
    /// Parses a source whose file may be anywhere.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        // On Windows, a path may start with a drive letter and a colon.
        let drive_length = if cfg!(windows) && Path::new(text).is_absolute() { 2 } else { 0 };
        let end = text.match_indices(':').find(|(index, _)| *index >= drive_length);
        let (path, selector) = end.map_or((text, ""), |(i, _)| (&text[..i], text[i + 1..].trim()));
        ensure!(
            !path.trim().is_empty() && !path.contains('{'),
            "expected FILE or FILE:PATTERN, such as `stdout.log: mass = {{}}`"
        );
        let selector = match selector {
            "" => Selector::AllNumbers,
            _ if selector.starts_with('/') && !selector.contains('{') => {
                Selector::JsonPointer(selector.into())
            }
            _ => Selector::Pattern(Pattern::parse(selector)?),
        };
        Ok(Self { path: path.trim().into(), selector, text: text.into() })
    }

    /// Parses a source whose file is in the trial's directory.
    pub fn parse_in_trial(text: &str) -> Result<Self> {
        let source = Self::parse(strip_directory_placeholder(text))?;
        let path = parse_relative_path(&source.path.to_string_lossy())?;
        ensure!(path.file_name().is_some(), "{} names no file", quote_text(text));
        Ok(Self { path, ..source })
    }

    /// The numbers that it selects, of which there is at least one.
    pub fn read(&self, directory: &Path) -> Result<Vec<f64>> {
        let numbers = self.read_file(&directory.join(&self.path));
        numbers.with_context(|| format!("cannot read {}", quote_text(&self.text)))
    }

    fn read_file(&self, path: &Path) -> Result<Vec<f64>> {
        let mut numbers = Vec::new();
        match &self.selector {
            Selector::AllNumbers => for_each_line(path, |line| {
                for word in line.split('#').next().unwrap_or_default().split_whitespace() {
                    numbers.push(text::parse_number(word)?);
                }
                Ok(())
            })?,
            Selector::Pattern(pattern) => {
                let mut matcher = Matcher::new(pattern);
                for_each_line(path, |line| matcher.feed_line(line))?;
                numbers = matcher.finish()?;
            }
            Selector::JsonPointer(pointer) => {
                let json = outcome::parse_json(&text::read_utf8(path, MAX_LINE_BYTES)?)?;
                numbers = outcome::parse_numbers(json.pointer(pointer).context("no such key")?)?;
            }
        }
        ensure!(!numbers.is_empty(), "there is no number");
        Ok(numbers)
    }
}

/// Streams the lines of a file, so that a long log needs little memory.
fn for_each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    let mut bytes = Vec::new();
    for line_number in 1usize.. {
        bytes.clear();
        if (&mut reader).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let is_short = bytes.len() as u64 <= MAX_LINE_BYTES;
        ensure!(is_short, "line {line_number} exceeds {} MiB", MAX_LINE_BYTES / MIB);
        let line = String::from_utf8_lossy(&bytes);
        let line = console::strip_ansi_codes(&line);
        // A progress display ends its lines with a bare carriage return.
        let mut parts = line.trim_start_matches('\u{feff}').trim_end().split('\r');
        parts.try_for_each(&mut visit).with_context(|| format!("line {line_number}"))?;
    }
    Ok(())
}
