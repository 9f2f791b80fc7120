//! Trials from delimited or aligned text, as fobo, other programs and spreadsheets save it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::StringRecord;
use fobo::table::{Column, Part, Quantity};
use fobo::{Constraint, Measure, Outcome};

use super::cells::{is_rule, read_records, strip_spaces_before_quotes};
use super::decimal::DecimalParser;
use super::header::Header;
use super::row::{RawRow, RowState};
use super::{SUMMARY_LABELS, Schema, Table, aligned, check_row_length, strip_apostrophe};
use crate::outcome::{attach_residuals, parse_flag, parse_json};
use crate::text::{self, LineCounter, get_line_number, normalize_name, pluralize, quote_text};

const EMPTY_CELL: &str = "the cell is empty: write nan for a trial that failed, or remove the row";

pub fn read(text: &str, schema: &Schema) -> Result<Table> {
    text.split(['\r', '\n']).try_for_each(check_row_length)?;
    let mut header = Header::find(text, schema)?;
    let (start, first_line) = (header.offset, get_line_number(text, header.offset));
    if text[..start].trim().is_empty() {
        header.offset = 0;
    }
    if header.separator == b' ' {
        let (titles, records) = aligned::read_records(&text[start..], first_line)?;
        let header = Header::new(header.offset, b' ', titles.iter(), schema);
        return read_rows(&header, first_line, records, schema);
    }
    let body = strip_spaces_before_quotes(text, start, header.separator)?;
    let mut lines = LineCounter::new(&body);
    let records = read_records(&body, header.separator).skip(1);
    let records = records.map(|(at, record)| (first_line - 1 + lines.advance_to(at), record));
    read_rows(&header, first_line, records, schema)
}

/// Reads the `records` below `header`, each with its line number.
pub fn read_rows(
    header: &Header,
    header_line: usize,
    records: impl Iterator<Item = (usize, StringRecord)>,
    schema: &Schema,
) -> Result<Table> {
    let constraint_count =
        header.check(schema).with_context(|| format!("line {header_line}, the header"))?;
    let mut table = Table { ignored: header.list_ignored().collect(), ..Table::default() };
    if header.offset > 0 {
        table.ignored.insert(format!("(all above line {header_line})"));
    }
    let mut reader = RowReader { header, schema, constraint_count, decimals: <_>::default() };
    for (line_number, record) in records.filter(|(_, record)| !is_rule(record.as_slice())) {
        let row = reader.read_row(&record, line_number);
        let pushed = row.and_then(|row| table.push(row, schema));
        pushed.with_context(|| format!("line {line_number}"))?;
    }
    reader.decimals.check(header.separator)?;
    Ok(table)
}

struct RowReader<'a> {
    header: &'a Header,
    schema: &'a Schema<'a>,
    constraint_count: usize,
    decimals: DecimalParser,
}

impl RowReader<'_> {
    fn read_row(&mut self, record: &StringRecord, line_number: usize) -> Result<RawRow> {
        let Header { titles, columns, .. } = self.header;
        let has_all_cells = record.len() >= titles.len()
            && record.iter().skip(titles.len()).all(|cell| cell.trim().is_empty());
        ensure!(
            has_all_cells,
            "the row has {}, but the header has {}",
            pluralize(record.len(), "cell"),
            titles.len()
        );
        ensure!(
            columns[0].is_some() || !SUMMARY_LABELS.contains(&&*normalize_name(&record[0])),
            "{} starts a summary, not a trial: remove it",
            quote_text(&record[0])
        );

        let cells = || {
            let cells = record.iter().zip(columns).zip(titles);
            cells.filter_map(|((cell, column), title)| Some((cell, (*column)?, title.trim())))
        };
        let find_cell = |expected: Column| {
            let found = cells().find(|(_, column, _)| *column == expected);
            found.map(|(cell, ..)| cell).filter(|cell| !text::is_missing(cell))
        };
        let state = RowState::parse(find_cell(Column::State).unwrap_or_default())?;
        let residuals = find_cell(Column::Residuals);
        // Outside a complete row, NaN is how other tools write a missing value.
        let is_value = |(cell, column, _): (&str, Column, &str)| {
            matches!(column, Column::Measured(Quantity::Objective(_), Part::Value))
                && !text::is_missing(cell)
        };
        let has_value = state == RowState::Complete || residuals.is_some() || cells().any(is_value);
        let has_start_column = columns.contains(&Some(Column::StartedAt));
        let curve =
            find_cell(Column::Curve).map(parse_json).transpose().context("column `curve`")?;
        let needs_result = has_value && state.has_result(curve.is_some(), has_start_column);

        let point = self.schema.points.create_blank_point();
        let mut row =
            RawRow { line_number, state, point, curve, has_start_column, ..RawRow::default() };
        let mut outcome = Outcome {
            objectives: vec![f64::NAN.into(); self.schema.objective_count],
            constraints: vec![Constraint::at_most_zero(0.0); self.constraint_count],
            ..Outcome::default()
        };
        for (cell, column, title) in cells() {
            let is_required = match column {
                Column::Measured(Quantity::Objective(_), Part::Value) => residuals.is_none(),
                Column::Measured(_, Part::Value) => true,
                _ => false,
            };
            let is_reason = column == Column::Failure && state == RowState::Failed;
            let filled = match column {
                Column::Param(index) => self.read_coordinate(&mut row, index, cell),
                _ if is_required && needs_result && cell.trim().is_empty() => {
                    Err(anyhow!(EMPTY_CELL))
                }
                _ if is_reason && !cell.is_empty() => {
                    self.read_cell(&mut row, &mut outcome, column, cell)
                }
                _ if text::is_missing(cell) && !(is_required && needs_result) => Ok(()),
                _ => self.read_cell(&mut row, &mut outcome, column, cell),
            };
            filled.with_context(|| format!("column {}", quote_text(title)))?;
        }
        for &at in self.header.constraint_lists.iter().filter(|_| needs_result) {
            let values = self.read_constraint_list(&record[at], line_number);
            let values = values.with_context(|| format!("column {}", quote_text(&titles[at])))?;
            outcome.constraints.extend(values.into_iter().map(Constraint::at_most_zero));
        }
        if let Some(residuals) = residuals {
            let jacobian = find_cell(Column::Jacobian).map(parse_json).transpose()?;
            let space = self.schema.space;
            attach_residuals(&mut outcome, &parse_json(residuals)?, jacobian.as_ref(), space)?;
        }
        if let Some(cell) = find_cell(Column::Feasible).filter(|_| needs_result) {
            let is_feasible = parse_flag(cell).context("column `feasible`")?;
            outcome.is_marked_infeasible = !is_feasible && outcome.is_feasible();
        }
        Ok(RawRow { outcome: has_value.then_some(outcome), ..row })
    }

    fn read_constraint_list(&mut self, cell: &str, line_number: usize) -> Result<Vec<f64>> {
        ensure!(!cell.trim().is_empty(), EMPTY_CELL);
        match cell.trim().strip_prefix(['(', '[']) {
            Some(list) => parse_python_list(list),
            None => Ok(vec![self.decimals.parse_number(cell, line_number)?]),
        }
    }

    fn read_coordinate(&mut self, row: &mut RawRow, index: usize, cell: &str) -> Result<()> {
        let points = &self.schema.points;
        let mut parse_number = || self.decimals.parse_number(cell, row.line_number);
        let coordinate = match cell {
            _ if !points.is_choice(index) && text::is_missing(cell) => f64::NAN,
            _ if !points.is_choice(index) => parse_number()?,
            "'" => points.convert_coordinate(index, &"".into())?,
            // A spreadsheet reformats a label that is a number.
            _ => points.parse_coordinate(index, strip_apostrophe(cell)).or_else(|error| {
                let text = parse_number().map(|x| x.to_string());
                text.and_then(|text| points.parse_coordinate(index, &text)).map_err(|_| error)
            })?,
        };
        // A fixed parameter keeps its value if the cell is empty.
        if !coordinate.is_nan() {
            row.point[index] = coordinate;
        }
        Ok(())
    }

    fn read_cell(
        &mut self,
        row: &mut RawRow,
        outcome: &mut Outcome,
        column: Column,
        cell: &str,
    ) -> Result<()> {
        let (dim, line_number) = (row.point.len(), row.line_number);
        let mut parse_number = || self.decimals.parse_number(cell, line_number);
        match column {
            Column::Measured(Quantity::Objective(index), part) => {
                set_part(&mut outcome.objectives[index], part, parse_number()?, dim);
            }
            Column::Measured(Quantity::Constraint(index), Part::Tolerance) => {
                outcome.constraints[index].tolerance = Some(parse_number()?);
            }
            Column::Measured(Quantity::Constraint(index), part) => {
                set_part(&mut outcome.constraints[index].measure, part, parse_number()?, dim);
            }
            Column::Direction(index) => {
                outcome.direction.get_or_insert_with(|| vec![0.0; dim])[index] = parse_number()?;
            }
            Column::Info => {
                outcome.info = serde_json::from_str(cell)
                    .unwrap_or_else(|_| [("note".into(), cell.into())].into_iter().collect());
            }
            Column::Failure => row.failure = Some(strip_apostrophe(cell).into()),
            Column::Cost => row.cost = Some(parse_number()?),
            Column::Number => row.trial_number = Some(parse_number()?),
            Column::InSpace => row.in_space = Some(parse_flag(cell)?),
            Column::StartedAt => row.started_at = Some(cell.into()),
            Column::Duration => row.duration = Some(cell.into()),
            // `read_row` reads the others, or the study derives them.
            _ => {}
        }
        Ok(())
    }
}

fn set_part(measure: &mut Measure, part: Part, x: f64, dim: usize) {
    match part {
        Part::Value => measure.value = x,
        Part::Gradient(index) => {
            measure.gradient.get_or_insert_with(|| vec![f64::NAN; dim])[index] = x;
        }
        Part::Slope => measure.slope = Some(x),
        Part::StandardError => measure.error = Some(x),
        Part::Tolerance => {}
    }
}

/// Parses what follows the opening bracket of `(1.5,)` or `[np.float64(1.5), -2]`.
fn parse_python_list(list: &str) -> Result<Vec<f64>> {
    let Some(list) = list.strip_suffix([')', ']']) else { bail!("the list is not closed") };
    let parse_item = |item: &str| {
        let wrapped = item.trim().strip_prefix("np.").and_then(|call| call.split_once('('));
        text::parse_number(wrapped.map_or(item, |(_, number)| number.trim_end_matches(')')))
    };
    list.split(',').filter(|item| !item.trim().is_empty()).map(parse_item).collect()
}
