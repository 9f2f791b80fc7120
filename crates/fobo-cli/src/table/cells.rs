//! The cells of a CSV text, row by row.

use anyhow::{Result, bail};
use csv::StringRecord;

use crate::text::get_line_number;

/// The records that are not blank, and where each starts.
pub fn read_records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(separator).has_headers(false).flexible(true);
    // Valid text in memory, with rows of any length, leaves the reader no way to fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    records.filter(|record| !record.as_slice().trim().is_empty()).map(|record| {
        let after_previous = record.position().map_or(0, |position| position.byte() as usize);
        (text.len() - text[after_previous..].trim_start_matches(['\r', '\n']).len(), record)
    })
}

/// The text from `start` on, with each opening quote moved before the spaces that precede it,
/// since the CSV reader knows a quote only as the first byte of a cell. It also refuses a quote
/// that is never closed, which would consume all following rows.
pub fn strip_spaces_before_quotes(text: &str, start: usize, separator: u8) -> Result<String> {
    let mut bytes = text.as_bytes()[start..].to_vec();
    let (mut blank_since, mut opened, mut closed) = (Some(0), None, None);
    for at in 0..bytes.len() {
        match (bytes[at], opened) {
            (b'"', Some(_)) => (closed, opened) = (opened.map(|opened| (opened, at)), None),
            (_, Some(_)) | (b' ', None) => {}
            (b'"', None) => {
                let doubled = closed.filter(|&(_, close)| close + 1 == at).map(|(open, _)| open);
                opened = blank_since.take().inspect(|&cell| bytes.swap(cell, at)).or(doubled);
            }
            (byte, None) => {
                blank_since = [separator, b'\r', b'\n'].contains(&byte).then_some(at + 1)
            }
        }
    }
    if let Some(opened) = opened {
        bail!("line {}: a quote is opened and never closed", get_line_number(text, start + opened));
    }
    Ok(String::from_utf8(bytes)?)
}

/// Whether `text` is only a horizontal rule, as below the header of a Markdown table.
pub fn is_rule(text: &str) -> bool {
    (text.contains("--") || text.contains("==")) && text.chars().all(|c| "-=:+| \t".contains(c))
}
