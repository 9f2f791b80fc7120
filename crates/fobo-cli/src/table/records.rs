//! The rows of a text table whose titles are unknown, so that only its shape gives the separator.

use std::collections::HashMap;

use anyhow::{Result, bail};
use csv::StringRecord;
use serde_json::Value as Json;

use super::cells::{is_rule, read_records, strip_spaces_before_quotes};
use super::header::MAX_TITLE_ROWS;
use super::{aligned, check_row_length, read_json};
use crate::point::Object;
use crate::text::{self, LineCounter, get_line_number, quote_text};

/// In the order that settles a tie: commas may be decimal marks, and the others are not.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// How many rows decide the separator and the header: enough for the data to outnumber titles.
pub const SAMPLE_ROW_COUNT: usize = 4 * MAX_TITLE_ROWS;

/// A record with the number of its line, from 1.
pub type NumberedRecord = (usize, StringRecord);

/// The separator, and the records that are neither blank, nor rules, nor leading comments.
pub fn read_text(text: &str) -> Result<(u8, Vec<NumberedRecord>)> {
    text.split(['\r', '\n']).try_for_each(check_row_length)?;
    let mut best = (0, None);
    for separator in SEPARATORS {
        let records = read_records(text, separator).take(SAMPLE_ROW_COUNT);
        let (row_count, _) = find_common_width(records.map(|(_, record)| record.len()));
        if row_count > best.0 {
            best = (row_count, Some(separator));
        }
    }
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty() && !is_rule(line));
    let lines = lines.take(SAMPLE_ROW_COUNT);
    let count_words = |line: &str| aligned::split_words(&aligned::strip_comment_mark(line)).count();
    let (spaced_count, width) = find_common_width(lines.clone().map(count_words));
    let has_numbers = || {
        let last_line = lines.clone().last().unwrap_or_default();
        aligned::split_words(last_line).any(|word| text::parse_number(word).is_ok())
    };
    let separator = match best {
        (row_count, Some(separator)) if row_count > 1 => separator,
        // Without numbers, these are more likely one column of labels with spaces.
        _ if 2 * spaced_count > lines.clone().count() && has_numbers() => {
            // The header has no title for an index, and a title may have spaces.
            let is_number = |word: &str| text::parse_number(word).is_ok();
            let is_row = |line: &&str| {
                count_words(line) == width && aligned::split_words(line).any(is_number)
            };
            let mut pairs = lines.clone().zip(lines.clone().skip(1));
            let header = pairs.find(|(line, next)| !is_row(line) && is_row(next)).map(|p| p.0);
            let start = header.map_or(0, |line| line.as_ptr().addr() - text.as_ptr().addr());
            let line_number = get_line_number(text, start);
            let (titles, rows) = aligned::read_records(&text[start..], line_number)?;
            return Ok((b' ', [(line_number, titles)].into_iter().chain(rows).collect()));
        }
        _ => b',',
    };
    let body = strip_spaces_before_quotes(text, 0, separator)?;
    let mut counter = LineCounter::new(&body);
    let records = read_records(&body, separator).filter(|(_, record)| !is_rule(record.as_slice()));
    let records = records.skip_while(|(_, record)| record[0].starts_with("# "));
    Ok((separator, records.map(|(offset, record)| (counter.advance_to(offset), record)).collect()))
}

/// How many rows have the most common of `widths` above 1, and that width.
fn find_common_width(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut row_counts: HashMap<usize, usize> = HashMap::new();
    widths.filter(|&width| width > 1).for_each(|width| *row_counts.entry(width).or_default() += 1);
    row_counts.into_iter().map(|(width, row_count)| (row_count, width)).max().unwrap_or_default()
}

/// The keys of a JSON list of objects, or of one object a line, and then each object's values.
pub fn read_json(text: &str) -> Result<Vec<NumberedRecord>> {
    let (mut titles, mut indices) = (StringRecord::new(), HashMap::new());
    let mut records = vec![(1, StringRecord::new())];
    read_json::for_each_object(text, |object: Object, line_number| {
        let mut cells = vec![String::new(); titles.len()];
        for (key, value) in object {
            let cell = match value {
                Json::Null => String::new(),
                // The apostrophe keeps a string from being read as a number.
                Json::String(text) if text::parse_number(&text).is_ok() => format!("'{text}"),
                Json::String(text) => text,
                Json::Number(_) | Json::Bool(_) => value.to_string(),
                _ => bail!("{} must be a number or a string", quote_text(&key)),
            };
            let index = *indices.entry(key).or_insert_with_key(|key| {
                titles.push_field(key);
                titles.len() - 1
            });
            cells.resize(titles.len(), String::new());
            cells[index] = cell;
        }
        records.push((line_number, cells.into()));
        Ok(())
    })?;
    records.iter_mut().for_each(|(_, cells)| pad_record(cells, titles.len()));
    records[0].1 = titles;
    Ok(records)
}

pub fn pad_record(record: &mut StringRecord, length: usize) {
    (record.len()..length).for_each(|_| record.push_field(""));
}
