//! Trials or candidates from a sheet of an .xlsx workbook.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Reader, Xlsx};
use csv::StringRecord;

use super::header::{Header, MAX_TITLE_ROWS};
use super::records::{NumberedRecord, pad_record};
use super::{MAX_FILE_BYTES, Schema, Table, read_csv};
use crate::text::{MIB, format_short_list, quote_text};

/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// Whether `bytes` start like a ZIP archive.
pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Reads `sheet`, or else the only sheet whose header names the parameters and the value.
pub fn read(bytes: &[u8], sheet: Option<&str>, schema: &Schema) -> Result<Table> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context("the file is not valid .xlsx")?;
    let names = workbook.sheet_names();
    let list_names = |names: &[&String]| format_short_list(names.iter().map(|n| quote_text(n)));
    let mut headers = Vec::new();
    for name in names.iter().filter(|name| sheet.is_none_or(|sheet| sheet == *name)) {
        let rows = read_sheet(&mut workbook, name, MAX_TITLE_ROWS + 1)?;
        let build_header = |(index, (_, cells)): (usize, &NumberedRecord)| {
            Header::new(index, b',', cells.iter(), schema)
        };
        let candidates = rows.iter().enumerate().map(build_header).rev();
        let best = candidates.max_by_key(Header::count_known_columns);
        headers.extend(best.filter(|h| h.count_known_columns() > 0).map(|header| (name, header)));
    }
    let is_complete = |(_, header): &&(_, Header)| header.check(schema).is_ok();
    let complete: Vec<_> = headers.iter().filter(is_complete).collect();
    ensure!(
        complete.len() <= 1,
        "the sheets {} all have trials: choose one with --sheet",
        list_names(&complete.iter().map(|(name, _)| *name).collect::<Vec<_>>())
    );
    let Some((name, header)) = complete.first().copied().or(headers.first()) else {
        bail!(
            "no sheet{} has a header that names the parameters: the sheets are {}",
            sheet.map(|sheet| format!(" named {}", quote_text(sheet))).unwrap_or_default(),
            list_names(&names.iter().collect::<Vec<_>>())
        );
    };

    let rows = read_sheet(&mut workbook, name, usize::MAX)?;
    let header_line = rows[header.offset].0;
    let pad = |(line_number, mut cells): NumberedRecord| {
        pad_record(&mut cells, header.titles.len());
        (line_number, cells)
    };
    let rows = rows.into_iter().skip(header.offset + 1).map(pad);
    let table = read_csv::read_rows(header, header_line, rows, schema);
    let mut table = table.with_context(|| format!("sheet {}", quote_text(name)))?;
    let other_sheets = names.iter().filter(|other| sheet.is_none() && other != name);
    table.ignored.extend(other_sheets.map(|other| format!("(sheet {})", quote_text(other))));
    Ok(table)
}

/// The rows of `sheet`, or else of the only sheet that has any, padded to one length.
pub fn read_only_sheet(bytes: &[u8], sheet: Option<&str>) -> Result<Vec<NumberedRecord>> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context("the file is not valid .xlsx")?;
    let mut names = Vec::new();
    for name in workbook.sheet_names() {
        if !read_sheet(&mut workbook, &name, 1)?.is_empty() {
            names.push(name);
        }
    }
    let selected: Vec<_> = names.iter().filter(|name| sheet.is_none_or(|s| s == *name)).collect();
    let [name] = selected[..] else {
        let names = format_short_list(names.iter().map(|name| quote_text(name)));
        bail!("--candidates-sheet must name one of the sheets with cells: {names}");
    };
    let mut rows = read_sheet(&mut workbook, name, usize::MAX)?;
    let length = rows.iter().take(MAX_TITLE_ROWS + 1).map(|(_, cells)| cells.len()).max();
    rows.iter_mut().for_each(|(_, cells)| pad_record(cells, length.unwrap_or_default()));
    Ok(rows)
}

/// The first `max_rows` rows that are not blank. Cells are streamed, since calamine's dense range
/// of a sheet with one far cell would exhaust the memory.
fn read_sheet(workbook: &mut Workbook, name: &str, max_rows: usize) -> Result<Vec<NumberedRecord>> {
    let mut reader = match workbook.worksheet_cells_reader(name) {
        Err(calamine::XlsxError::NotAWorksheet(_)) => return Ok(Vec::new()),
        reader => reader?,
    };
    let (mut rows, mut byte_count) = (Vec::<NumberedRecord>::new(), 0);
    while let Some(cell) = reader.next_cell()? {
        let text = format_cell(cell.get_value());
        if text.trim().is_empty() {
            continue;
        }
        let (row, column) = cell.get_position();
        let (line_number, column) = (row as usize + 1, column as usize);
        if rows.last().is_none_or(|(last, _)| *last != line_number) {
            if rows.len() == max_rows {
                break;
            }
            rows.push((line_number, StringRecord::new()));
        }
        let Some((_, cells)) = rows.last_mut() else { continue };
        ensure!(
            (cells.len()..MAX_COLUMNS).contains(&column),
            "row {line_number} has an invalid cell reference"
        );
        byte_count += text.len() + size_of::<usize>() * (column - cells.len());
        ensure!(
            byte_count as u64 <= MAX_FILE_BYTES,
            "the sheet exceeds {} MiB when unpacked",
            MAX_FILE_BYTES / MIB
        );
        pad_record(cells, column);
        cells.push_field(&text);
    }
    Ok(rows)
}

fn format_cell(value: &DataRef) -> String {
    match value {
        DataRef::Int(n) => n.to_string(),
        DataRef::Float(x) => x.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        // Not its serial number, which a numeric column would accept.
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}
