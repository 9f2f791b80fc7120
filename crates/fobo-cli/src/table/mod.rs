//! Export and import of tables of trials, and tables of candidates.

mod aligned;
pub mod candidates;
mod cells;
mod column;
mod decimal;
mod header;
mod read_csv;
mod read_json;
mod records;
mod row;
mod workbook;
pub mod writer;

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use fobo::Space;

use crate::point::PointReader;
use crate::text::{MAX_LINE_BYTES, MIB};
pub use row::Row;

/// The largest file: room for a million trials with gradients in 20 parameters.
pub const MAX_FILE_BYTES: u64 = 1024 * MIB;
/// The labels of the rows in which spreadsheets aggregate the others.
const SUMMARY_LABELS: [&str; 4] = ["total", "sum", "mean", "average"];

/// The finished trials of a file, and a record of what was skipped.
#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    /// Rows of running trials, which have no result to import.
    pub running_count: usize,
    /// Rows of trials that failed or were pruned before all their parameters were chosen.
    pub incomplete_count: usize,
    /// Descriptions of the ignored columns and lines.
    pub ignored: BTreeSet<String>,
}

impl Table {
    fn count_rows(&self) -> usize {
        self.rows.len() + self.running_count + self.incomplete_count
    }
}

/// What a table is matched against.
pub struct Schema<'a> {
    space: &'a Space,
    points: PointReader<'a>,
    objective_count: usize,
    /// The titles of the objectives' columns, if they are not `value`.
    value_titles: &'a [String],
}

impl<'a> Schema<'a> {
    pub fn new(space: &'a Space, objective_count: usize, value_titles: &'a [String]) -> Self {
        Self { space, points: PointReader::new(space.params()), objective_count, value_titles }
    }
}

/// Reads an .xlsx workbook, or text in the encoding of a program or a spreadsheet.
pub fn read_table(bytes: Vec<u8>, sheet: Option<&str>, schema: &Schema) -> Result<Table> {
    let table = if workbook::is_workbook(&bytes) {
        workbook::read(&bytes, sheet, schema)?
    } else {
        ensure!(sheet.is_none(), "--sheet needs an .xlsx file");
        let text = decode_text(&bytes);
        if is_json(&text) {
            read_json::read(&text, schema)?
        } else {
            read_csv::read(&text, schema)?
        }
    };
    ensure!(table.count_rows() > 0, "the table has no trials");
    Ok(table)
}

fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // The Western domain settles short texts in favour of Windows-1252.
    detector.guess(Some(b"fr"), Utf8Detection::Allow).decode(bytes).0
}

/// Whether `text` starts like a JSON list of objects, or like one object a line.
fn is_json(text: &str) -> bool {
    let start = text.trim_start();
    start.strip_prefix('[').unwrap_or(start).trim_start().starts_with(['{', ']'])
}

fn check_row_length(row: &str) -> Result<()> {
    ensure!(row.len() as u64 <= MAX_LINE_BYTES, "a row exceeds {} MiB", MAX_LINE_BYTES / MIB);
    Ok(())
}

/// Whether a spreadsheet would take this text for a formula, or drop its leading apostrophe. The
/// empty string gets one too, since an empty cell is a missing value.
fn needs_apostrophe(text: &str) -> bool {
    text.is_empty()
        || text.starts_with(['\'', '\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse().is_ok_and(f64::is_finite)
}

/// The text of a cell without the apostrophe that kept it from being a formula.
fn strip_apostrophe(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_apostrophe(text)).unwrap_or(cell)
}
