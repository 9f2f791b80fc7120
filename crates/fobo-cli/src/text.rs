//! Text utilities: reading files, parsing numbers, matching names and formatting messages.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use unicode_normalization::UnicodeNormalization;

pub const MIB: u64 = 1 << 20;
/// The longest result or row: room for a Jacobian of 100,000 residuals in 20 parameters.
pub const MAX_LINE_BYTES: u64 = 64 * MIB;
/// How many characters of a user's text a message repeats.
const MAX_QUOTED_CHARS: usize = 200;
/// How many items of a list a message repeats.
pub const MAX_LISTED_ITEMS: usize = 6;

/// The contents of a file, or of the standard input for `-`.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let too_large = || format!("the file exceeds {} MiB", limit / MIB);
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= limit, too_large());
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    Ok(bytes)
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn read_utf8(path: &Path, limit: u64) -> Result<String> {
    let bytes = read_bytes(path, limit)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "the file is not valid UTF-8: save it as UTF-8");
    Ok(text.into_owned())
}

/// Converts increasing byte offsets into line numbers, in one pass over the text.
pub struct LineCounter<'a> {
    bytes: &'a [u8],
    offset: usize,
    line_number: usize,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), offset: 0, line_number: 1 }
    }

    /// The number, from 1, of the line that holds the byte at `offset`.
    pub fn advance_to(&mut self, offset: usize) -> usize {
        let bytes = self.bytes;
        let ends_line =
            |&i: &usize| bytes[i] == b'\n' || bytes[i] == b'\r' && bytes.get(i + 1) != Some(&b'\n');
        self.line_number += (self.offset..offset).filter(ends_line).count();
        self.offset = offset;
        self.line_number
    }
}

/// The number, from 1, of the line that holds the byte at `offset`.
pub fn get_line_number(text: &str, offset: usize) -> usize {
    LineCounter::new(text).advance_to(offset)
}

/// The number that is all of `text`. Fortran writes the exponent with a D.
pub fn parse_number(text: &str) -> Result<f64> {
    let text = text.trim();
    let number = text.parse().or_else(|_| text.replace(['D', 'd'], "e").replace('−', "-").parse());
    number.ok().with_context(|| format!("{} is not a number", quote_text(text)))
}

/// Whether `text` is how tables write a missing value.
pub fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "NULL"]
        .contains(&text.trim())
}

/// Half a unit in the last decimal of the shortest form of `x`: the most that rounding moved it.
pub fn estimate_rounding_error(x: f64) -> f64 {
    let decimal_count = x.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
    0.5 * 0.1f64.powi(decimal_count as i32)
}

/// JSON has no infinity, so that is written as a string, which `parse_number` reads back.
pub fn convert_number_to_json(x: f64) -> serde_json::Value {
    if x.is_infinite() { x.to_string().into() } else { x.into() }
}

/// Makes the output of Python and C valid JSON: NaN becomes `null`, and an infinity a string.
pub fn replace_non_finite_literals(text: &str) -> String {
    let mut standard = String::with_capacity(text.len());
    let (mut in_string, mut escaped) = (false, false);
    for piece in text.split_inclusive(['"', '\\', ',', ':', '[', ']', '}']) {
        let word = piece.trim_end_matches([',', ']', '}']).trim();
        let unsigned = word.trim_start_matches('-');
        let is = |name: &&str| name.eq_ignore_ascii_case(unsigned);
        if !in_string && ["nan", "inf", "infinity"].iter().any(is) {
            let replacement = if is(&"nan") { "null".into() } else { format!("\"{word}\"") };
            standard += &piece.replace(word, &replacement);
        } else {
            standard += piece;
        }
        let is_literal = escaped && piece.len() == 1;
        in_string ^= piece.ends_with('"') && !is_literal;
        escaped = piece.ends_with('\\') && !is_literal;
    }
    standard
}

/// The start of a user's text, in quotes and with its control characters escaped.
pub fn quote_text(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("`{}{}`", escape_controls(&start), if start.len() < text.len() { "…" } else { "" })
}

/// The text with its control characters escaped, so that a terminal does not interpret them.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(escape).collect::<String>().into()
}

/// A number in six significant digits, for display.
pub fn format_rounded(x: f64) -> String {
    let rounded: f64 = format!("{x:.5e}").parse().unwrap_or(x);
    format!("{rounded:?}")
}

/// "1 trial" or "2 trials".
pub fn pluralize(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Joins the first few `items` with commas, and counts the others.
pub fn format_short_list(items: impl ExactSizeIterator<Item: Display>) -> String {
    let omitted_count = items.len().saturating_sub(MAX_LISTED_ITEMS);
    let listed: Vec<_> = items.take(MAX_LISTED_ITEMS).map(|item| item.to_string()).collect();
    match omitted_count {
        0 => listed.join(", "),
        _ => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

/// Prints a line to stderr. Write errors are ignored, so that they cannot end a run.
pub fn print_stderr(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Looks up a name exactly or, if that is unambiguous, by its normalized form.
pub struct NameIndex<'a> {
    exact: HashMap<&'a str, usize>,
    /// `None` where two names have the same normalized form.
    normalized: HashMap<String, Option<usize>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let exact: HashMap<_, _> = names.into_iter().zip(0..).collect();
        let mut normalized = HashMap::new();
        for (name, &index) in &exact {
            normalized
                .entry(normalize_name(name))
                .and_modify(|duplicate| *duplicate = None)
                .or_insert(Some(index));
        }
        Self { exact, normalized }
    }

    pub fn find_exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.exact.get(name.trim())).copied()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.find_exact(name).or_else(|| *self.normalized.get(&normalize_name(name))?)
    }
}

/// A name without what differs between its spellings: case, spacing, and the form of a number.
pub fn normalize_name(name: &str) -> String {
    match name.trim().parse::<f64>() {
        Ok(x) => x.to_string(),
        Err(_) => name
            .trim()
            .nfkc()
            .collect::<String>()
            .to_lowercase()
            .replace("\r\n", "_")
            .replace(char::is_whitespace, "_"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_finite_literals_are_replaced_outside_strings() {
        let text = r#"{"a": NaN, "b": [-Infinity,inf ], "c\\": "x\", NaN, \n", "nan":-nan}"#;
        let standard =
            r#"{"a": null, "b": ["-Infinity","inf" ], "c\\": "x\", NaN, \n", "nan":null}"#;
        assert_eq!(replace_non_finite_literals(text), standard);
    }

    #[test]
    fn ambiguous_names_require_exact_match() {
        let names = NameIndex::new(["ab", "AB", "learning_rate", "3"]);
        let found = ["AB", "Ab", " Learning Rate", "3.0"].map(|name| names.find(name));
        assert_eq!(found, [Some(1), None, Some(2), Some(3)]);
    }
}
