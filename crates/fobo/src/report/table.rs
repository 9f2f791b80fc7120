//! The sortable table of trials, truncated to a size that a browser shows at once.

use std::collections::{BTreeMap, HashSet};

use maud::{Markup, html};

use super::format::{format_integer, format_number, format_param_value, pluralize, truncate_label};
use super::objective::Objective;
use crate::space::{Axis, Domain};
use crate::study::Study;
use crate::table::{Cell, Column, Part, Quantity, Table};
use crate::trial::{State, Trial};

/// The size limit of the table. The rest of the page is small whatever the study.
const MAX_BYTES: usize = 3_000_000;
/// The rows that `page.css` shows until more are asked for. Laying out thousands takes seconds.
const VISIBLE_ROWS: usize = 300;
/// The limits on the columns for parameters, for constraints, and for the keys of `info` or for
/// removed parameters.
const MAX_PARAM_COLUMNS: usize = 50;
const MAX_CONSTRAINT_COLUMNS: usize = 20;
const MAX_OTHER_COLUMNS: usize = 8;

struct RowRenderer<'a> {
    table: Table<'a>,
    objectives: &'a [Objective<'a>],
    /// The numbers of the trials on the Pareto front, or of the best trial.
    front: HashSet<usize>,
}

pub fn render_section(study: &Study, objectives: &[Objective], front: &[&Trial]) -> Markup {
    let trials = study.trials();
    let renderer = RowRenderer {
        table: build_table(study, &objectives[0]),
        objectives,
        front: front.iter().map(|trial| trial.number).collect(),
    };

    // If not all fit, the best and the latest trials are taken alternately.
    let mut best = front.iter().chain(&objectives[0].ranked_trials).copied();
    let by_priority =
        trials.iter().rev().flat_map(|latest| best.next().into_iter().chain([latest]));
    let (mut rows, mut bytes) = (BTreeMap::new(), 0);
    for trial in by_priority {
        if bytes > MAX_BYTES {
            break;
        }
        rows.entry(trial.number).or_insert_with(|| {
            let row = renderer.render_row(trial);
            bytes += row.0.len();
            row
        });
    }
    let dim = study.space().dim();
    let constraint_count = trials
        .iter()
        .filter_map(|t| Some(t.outcome.as_ref()?.constraints.len()))
        .max()
        .unwrap_or(0);
    html! {
        section #trials {
            h2 { "Trials" }
            p.note {
                "Choose a heading to sort by it. Numbers are rounded. "
                @if rows.len() < trials.len() {
                    "The table holds the best and the latest " (format_integer(rows.len())) " of "
                    (pluralize(trials.len(), "trial")) ". "
                }
                @if dim > MAX_PARAM_COLUMNS { "It holds " (MAX_PARAM_COLUMNS) " of " (pluralize(dim, "parameter")) ". " }
                @if constraint_count > MAX_CONSTRAINT_COLUMNS {
                    "It holds the first " (MAX_CONSTRAINT_COLUMNS) " of "
                    (pluralize(constraint_count, "constraint")) ". "
                }
                "Times are in UTC, and durations in seconds. "
                code { "fobo trials" } " exports a stored study in full."
            }
            @if rows.len() > VISIBLE_ROWS {
                input #all type="checkbox";
                label.note for="all" { " Show all " (format_integer(rows.len())) " rows, not just the first " (VISIBLE_ROWS) }
            }
            div.scroll.long tabindex="0" { table.sortable {
                thead { tr { @for heading in renderer.table.get_titles() { th { button { (truncate_label(&heading)) } } } } }
                tbody { @for row in rows.values() { (row) } }
            } }
        }
    }
}

/// The table of trials with the objectives in front, and without derivatives and lists.
fn build_table<'a>(study: &'a Study, objective: &Objective) -> Table<'a> {
    let mut table = Table::new(study, &Vec::from_iter(study.trials())).with_info_keys();
    let important = objective.get_importances().iter().map(|&(index, _)| index);
    // What names a row of a table, or tells a fidelity, has no importance.
    let is_label = |&index: &usize| {
        let param = &study.space().params()[index];
        matches!(&param.domain, Domain::Choice(labels) if labels.len() > 1)
            && study.space().axes()[index] == Axis::Fixed
    };
    let (all, mut params) = (0..study.space().dim(), HashSet::new());
    for index in all.clone().filter(is_label).chain(important).chain(all) {
        if params.len() < MAX_PARAM_COLUMNS {
            params.insert(index);
        }
    }
    table.columns.retain(|&column| match column {
        Column::Param(index) => params.contains(&index),
        Column::Measured(Quantity::Objective(_), part) => {
            matches!(part, Part::Value | Part::StandardError)
        }
        Column::Measured(Quantity::Constraint(index), part) => {
            part == Part::Value && index < MAX_CONSTRAINT_COLUMNS
        }
        Column::InfoKey(index) | Column::RemovedParam(index) => index < MAX_OTHER_COLUMNS,
        Column::Number
        | Column::State
        | Column::Origin
        | Column::StartedAt
        | Column::Duration
        | Column::Cost
        | Column::StepCount
        | Column::WorkerSlot
        | Column::Failure => true,
        _ => false,
    });
    table.columns.sort_by_key(|column| match column {
        Column::Number => 0,
        Column::Measured(Quantity::Objective(_), _) => 1,
        Column::State | Column::Origin => 2,
        _ => 3,
    });
    table
}

impl RowRenderer<'_> {
    fn render_row(&self, trial: &Trial) -> Markup {
        html! {
            tr class=[self.front.contains(&trial.number).then_some("best")] {
                @for &column in &self.table.columns {
                    @match (column, self.table.get_cell(trial, column)) {
                        // Near an optimum the rounded values are all alike, so the exact one sorts.
                        (Column::Measured(Quantity::Objective(index), Part::Value), Some(Cell::Float(value))) => {
                            td title=(format!("{value:?}")) { (self.objectives[index].format_value(value)) }
                        },
                        (_, Some(cell)) => td { (self.format_cell(trial, column, cell)) },
                        (_, None) => td {},
                    }
                }
            }
        }
    }

    fn format_cell(&self, trial: &Trial, column: Column, cell: Cell) -> String {
        match (column, cell) {
            (Column::Param(index), _) => {
                format_param_value(&trial.params.space().params()[index], trial.params[index])
                    .into()
            }
            (Column::State, _) if self.front.contains(&trial.number) => {
                if self.objectives.len() > 1 { "front" } else { "best" }.into()
            }
            (Column::State, _) if trial.is_paused() => "paused".into(),
            (Column::State, _) if trial.state() == State::Complete && !trial.is_feasible() => {
                if trial.in_space { "infeasible" } else { "outside" }.into()
            }
            (_, Cell::Int(n)) => n.to_string(),
            (_, Cell::Float(x)) => format_number(x),
            (_, Cell::Bool(flag)) => flag.to_string(),
            (_, Cell::Text(text)) => truncate_label(text).into(),
            (_, Cell::Time(time)) => humantime::format_rfc3339_millis(time).to_string(),
            (_, Cell::Json(json)) => truncate_label(&json.to_string()).into(),
        }
    }
}
