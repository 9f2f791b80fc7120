//! A table of candidates, whose columns are not known beforehand, as people save it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use fobo::{Space, Value};

use super::decimal::DecimalParser;
use super::{MAX_FILE_BYTES, decode_text, is_json, records, strip_apostrophe, workbook};
use crate::text::{self, normalize_name, pluralize, quote_text};
use records::{NumberedRecord, SAMPLE_ROW_COUNT};

/// Integers with more digits are identifiers, which an f64 might not hold exactly.
const MAX_INTEGER_DIGITS: usize = 15;

/// The space that has a parameter for each column of the file, and a point for each row.
pub fn read_candidates(path: &Path, sheet: Option<&str>) -> Result<Space> {
    let bytes = text::read_bytes(path, MAX_FILE_BYTES)?;
    let (separator, records) = if workbook::is_workbook(&bytes) {
        (b',', workbook::read_only_sheet(&bytes, sheet)?)
    } else {
        ensure!(sheet.is_none(), "--candidates-sheet needs an .xlsx file");
        let text = decode_text(&bytes);
        if is_json(&text) { (b',', records::read_json(&text)?) } else { records::read_text(&text)? }
    };
    drop(bytes);
    let header_index = find_header(&records)?;
    let ((header_line, header), rows) = (&records[header_index], &records[header_index + 1..]);
    if header_index > 0 {
        text::print_stderr(format!(
            "warning: ignored all above line {header_line} of {}",
            path.display()
        ));
    }
    check_rows(header, rows)?;

    let (mut decimals, mut columns) = (DecimalParser::default(), Vec::new());
    for (index, title) in header.iter().map(str::trim).enumerate() {
        // A first column without a title is the index that pandas and R write.
        if !rows.iter().any(|(_, row)| is_filled(row, index)) || title.is_empty() && index == 0 {
            continue;
        }
        ensure!(!title.is_empty(), "line {header_line}: column {} has no title", index + 1);
        let values = read_column(rows, index, columns.is_empty(), &mut decimals);
        columns.push((title, values.with_context(|| format!("column {}", quote_text(title)))?));
    }
    decimals.check(separator)?;
    Ok(Space::from_candidates(columns)?)
}

fn is_filled(record: &StringRecord, index: usize) -> bool {
    record.get(index).is_some_and(|cell| !cell.trim().is_empty())
}

fn count_filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The index of the first record that has a cell above each column of the data. Titles have fewer.
fn find_header(records: &[NumberedRecord]) -> Result<usize> {
    let sample = &records[..records.len().min(SAMPLE_ROW_COUNT)];
    let (_, widest) = (sample.iter().rev().max_by_key(|(_, record)| count_filled(record)))
        .context("the file is empty")?;
    let has_titles = |(_, record): &NumberedRecord| {
        let is_covered = |index: usize| is_filled(record, index) || !is_filled(widest, index);
        (usize::from(count_filled(widest) > 1)..widest.len()).all(is_covered)
    };
    let index = sample.iter().position(has_titles).unwrap_or_default();
    let (line_number, header) = &records[index];
    let is_number = |title: &&str| parse_loose_number(title).is_some_and(f64::is_finite);
    if let Some(number) = header.iter().find(is_number) {
        bail!(
            "line {line_number} has the number {}, but a header with a name for each column must \
             come first",
            quote_text(number)
        );
    }
    Ok(index)
}

/// Rejects rows that do not fit the header, and notes or totals below the table.
fn check_rows(header: &StringRecord, rows: &[NumberedRecord]) -> Result<()> {
    let (last_line, last_row) = rows.last().context("the table has no rows")?;
    let title_count = (0..header.len()).rfind(|&at| is_filled(header, at)).map_or(0, |at| at + 1);
    for (line_number, row) in rows {
        ensure!(
            row.len() >= title_count && !(header.len()..row.len()).any(|at| is_filled(row, at)),
            "line {line_number}: the row has {}, but the header has {title_count}",
            pluralize(row.len(), "cell")
        );
        ensure!(row != header, "line {line_number} repeats the header: remove it");
    }
    let is_note = count_filled(last_row) == 1 && count_filled(header) > 2;
    ensure!(
        !is_note && !super::SUMMARY_LABELS.contains(&&*normalize_name(&last_row[0])),
        "line {last_line} is a note or a summary, not a candidate: remove it"
    );
    Ok(())
}

/// The cells at `index`, as numbers if most are, and otherwise as labels. So one mistyped number is
/// an error, except in the first column, where names such as `304` and `316L` are common.
fn read_column<'a>(
    rows: &'a [NumberedRecord],
    index: usize,
    is_first: bool,
    decimals: &mut DecimalParser,
) -> Result<Vec<Option<Value<'a>>>> {
    let cells = || rows.iter().map(|(line, row)| (*line, row.get(index).unwrap_or("").trim()));
    let present_cells = || cells().map(|(_, cell)| cell).filter(|cell| !text::is_missing(cell));
    let is_mostly_numeric = || {
        let number_count = present_cells().filter_map(parse_loose_number).count();
        2 * number_count > present_cells().count()
            && !present_cells().any(is_identifier)
            && !(is_first && present_cells().any(|cell| parse_loose_number(cell).is_none()))
    };
    // The decimal marks of a column of labels must not count.
    let mut column_decimals = decimals.clone();
    match read_numbers(cells(), &mut column_decimals) {
        Ok(values) if values.iter().any(Option::is_some) => {
            *decimals = column_decimals;
            Ok(values)
        }
        Err(error) if is_mostly_numeric() => {
            bail!("{error:#}. To read the column as labels, write a cell as '7")
        }
        _ => Ok(cells().map(|(_, cell)| read_label(cell)).collect()),
    }
}

fn read_numbers<'a>(
    cells: impl Iterator<Item = (usize, &'a str)>,
    decimals: &mut DecimalParser,
) -> Result<Vec<Option<Value<'a>>>> {
    let mut read_number = |line_number: usize, cell: &str| {
        let x = match decimals.parse_number(cell, line_number) {
            Ok(x) if x.is_finite() && !is_identifier(cell) => x,
            _ if text::is_missing(cell) => return Ok(None),
            Ok(_) => bail!("{} is not a finite number", quote_text(cell)),
            Err(error) => return Err(error),
        };
        // A spreadsheet saves 2.0 as 2, so the value decides the type, and not its text.
        let is_integer = x.fract() == 0.0 && x.abs() < 10f64.powi(MAX_INTEGER_DIGITS as i32);
        Ok(Some(if is_integer { Value::Int(x as i64) } else { Value::Float(x) }))
    };
    cells
        .map(|(line, cell)| read_number(line, cell).with_context(|| format!("line {line}")))
        .collect()
}

fn read_label(cell: &str) -> Option<Value<'_>> {
    let number = cell.strip_prefix('\'').filter(|rest| parse_loose_number(rest).is_some());
    (!cell.is_empty()).then(|| Value::Label(number.unwrap_or(strip_apostrophe(cell))))
}

/// The digits of a cell that is meant as a number, perhaps with grouping, a currency or a `%`.
fn parse_loose_number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| {
        let is_mark = |c: char| c == ',' || c == '.' && cell.contains(',');
        let is_decoration = |c: char| is_mark(c) || c.is_whitespace() || "%$€£()".contains(c);
        text::parse_number(&cell.replace(is_decoration, "")).ok()
    })
}

/// Whether `cell` is digits that are text: after an apostrophe or a leading zero, or very many.
fn is_identifier(cell: &str) -> bool {
    let is_integer = cell.len() > 1 && cell.bytes().all(|byte| byte.is_ascii_digit());
    is_integer && (cell.starts_with('0') || cell.len() > MAX_INTEGER_DIGITS)
        || cell.strip_prefix('\'').and_then(parse_loose_number).is_some()
}
