//! Trials as an aligned table, as CSV and as JSON.

use std::io::{self, Write};

use console::measure_text_width;
use fobo::table::{Cell, Column, Part, Table};
use fobo::{Study, Trial};

use super::column::{is_constraint_list, parse_reserved};
use super::needs_apostrophe;
use crate::record;
use crate::text::{NameIndex, escape_controls, format_rounded};

/// A JSON list with one trial a line.
pub fn write_json(out: &mut impl Write, trials: &[&Trial]) -> io::Result<()> {
    write!(out, "[")?;
    for (index, trial) in trials.iter().enumerate() {
        write!(
            out,
            "{}\n{}",
            if index == 0 { "" } else { "," },
            record::convert_trial_to_json(trial)
        )?;
    }
    writeln!(out, "\n]")
}

/// Everything that is known of the trials, exactly.
pub fn write_csv(out: &mut impl Write, study: &Study, trials: &[&Trial]) -> io::Result<()> {
    let table = Table::new(study, trials);
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(get_titles(study, &table))?;
    let format_exact = |cell: Cell| match cell {
        Cell::Text(text) if needs_apostrophe(text) => format!("'{text}"),
        _ => format_cell(cell),
    };
    for trial in trials {
        writer.write_record(format_row(&table, trial, format_exact))?;
    }
    writer.flush()
}

/// The main columns, rounded and aligned for display.
pub fn write_aligned(out: &mut impl Write, study: &Study, trials: &[&Trial]) -> io::Result<()> {
    let mut table = Table::new(study, trials);
    table.columns.retain(|column| match column {
        Column::Measured(_, part) => matches!(part, Part::Value | Part::StandardError),
        Column::Direction(_) | Column::Residuals | Column::Jacobian | Column::Curve => false,
        _ => !matches!(column, Column::Seed | Column::Info),
    });
    let format_short = |cell: Cell| match cell {
        Cell::Float(x) => format_rounded(x),
        Cell::Text(text) => escape_controls(text).into(),
        _ => format_cell(cell),
    };
    let titles = get_titles(study, &table).iter().map(|t| escape_controls(t).into()).collect();
    let rows = trials.iter().map(|trial| format_row(&table, trial, format_short));
    write_grid(out, &[titles].into_iter().chain(rows).collect::<Vec<_>>())
}

/// Rows of equal length, with their cells padded into columns.
pub fn write_grid(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    let width = |at: usize| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += cell;
            line.extend(std::iter::repeat_n(' ', width + 2 - measure_text_width(cell)));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// A parameter gets a prefix if an import or a spreadsheet would take its name for something else.
fn get_titles(study: &Study, table: &Table) -> Vec<String> {
    let names = NameIndex::new(study.space().params().iter().map(|param| param.name.as_str()));
    table.get_titles_avoiding(|name| {
        !name.starts_with(char::is_alphanumeric)
            || is_constraint_list(name)
            || parse_reserved(name, &names).is_some()
    })
}

fn format_row(table: &Table, trial: &Trial, format: impl Fn(Cell) -> String) -> Vec<String> {
    let cells = table.columns.iter().map(|&column| table.get_cell(trial, column));
    cells.map(|cell| cell.map(&format).unwrap_or_default()).collect()
}

fn format_cell(cell: Cell) -> String {
    match cell {
        Cell::Int(n) => n.to_string(),
        Cell::Float(x) => format!("{x:?}"),
        Cell::Bool(flag) => flag.to_string(),
        Cell::Text(text) => text.into(),
        Cell::Time(time) => record::format_time(time),
        Cell::Json(json) => json.to_string(),
    }
}
