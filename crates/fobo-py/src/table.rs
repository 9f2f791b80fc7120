//! The core's table of trials, by column, for a `DataFrame`.

use fobo::table::{Cell, Column, Part, Quantity, Table};
use fobo::{Space, Study};
use pyo3::prelude::*;

use crate::trial::{Point, encode_point, to_microseconds};

#[derive(IntoPyObject)]
pub enum RawCell {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(String),
    Json { json: String },
}

#[derive(IntoPyObject)]
pub struct RawColumn {
    title: String,
    /// The name of a parameter, whose cells are in the points.
    param: Option<String>,
    /// "float", "time" for microseconds since the Unix epoch, "bool" or "any".
    kind: &'static str,
    cells: Vec<Option<RawCell>>,
}

/// The columns of scalars, and the point of each trial. Derivatives and curves stay in the trials.
pub fn encode_table(study: &Study, declared: &Space) -> (Vec<RawColumn>, Vec<Point>) {
    let trials = Vec::from_iter(study.trials());
    let mut table = Table::new(study, &trials).with_info_keys();
    // These are present in every table, so that code which filters by them always works.
    for column in [Column::Origin, Column::Feasible, Column::Failure] {
        if !table.columns.contains(&column) {
            table.columns.push(column);
        }
    }
    table.columns.retain(|&column| get_sort_key(column).is_some());
    table.columns.sort_by_key(|&column| get_sort_key(column));
    let encode_column = |(&column, title): (&Column, String)| {
        let kind = match column {
            Column::Measured(..) | Column::Duration | Column::Cost => "float",
            Column::StartedAt => "time",
            Column::Feasible => "bool",
            _ => "any",
        };
        if let Column::Param(index) = column {
            let param = Some(study.space().params()[index].name.clone());
            return RawColumn { title, param, kind, cells: Vec::new() };
        }
        let cells = trials.iter().map(|trial| table.get_cell(trial, column).and_then(encode_cell));
        RawColumn { title, param: None, kind, cells: cells.collect() }
    };
    let columns = table.columns.iter().zip(table.get_titles()).map(encode_column).collect();
    (columns, trials.iter().map(|trial| encode_point(&trial.params, declared)).collect())
}

/// The position of a column's group, or `None` for a column that is left out.
fn get_sort_key(column: Column) -> Option<u8> {
    Some(match column {
        Column::Number | Column::State | Column::Origin => 0,
        Column::Measured(Quantity::Objective(_), Part::Value) => 1,
        Column::Param(_) | Column::RemovedParam(_) => 2,
        Column::Feasible => 3,
        Column::Failure => 4,
        Column::StartedAt | Column::Duration | Column::Cost | Column::StepCount => 5,
        Column::Measured(Quantity::Constraint(_), Part::Value) | Column::InfoKey(_) => 6,
        _ => return None,
    })
}

fn encode_cell(cell: Cell) -> Option<RawCell> {
    Some(match cell {
        Cell::Int(value) => RawCell::Int(value),
        Cell::Float(value) => RawCell::Float(value),
        Cell::Bool(value) => RawCell::Bool(value),
        Cell::Text(text) => RawCell::Text(text.into()),
        Cell::Time(time) => RawCell::Int(to_microseconds(time)?),
        Cell::Json(json) => RawCell::Json { json: json.to_string() },
    })
}
