//! The trials of a study as a table: its columns, their titles, and typed cells.

use std::collections::HashSet;
use std::time::SystemTime;

use serde_json::{Map, Value as Json, json};

use crate::curve::Curve;
use crate::outcome::{Measure, Outcome};
use crate::space::Value;
use crate::study::Study;
use crate::trial::{Origin, State, Trial};

/// A column of a [`Table`]. An index of a parameter is in the order of declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the other columns are named like the fields of a trial")]
pub enum Column {
    Number,
    State,
    Param(usize),
    /// A parameter that has since been removed, by its index in the table.
    RemovedParam(usize),
    Measured(Quantity, Part),
    Direction(usize),
    Residuals,
    Jacobian,
    Feasible,
    /// False for a result that is outside the space and not marked infeasible, and otherwise empty.
    InSpace,
    Origin,
    Seed,
    StartedAt,
    /// In seconds.
    Duration,
    /// The told cost. Any other follows from the duration, the steps and the fidelity.
    Cost,
    StepCount,
    WorkerSlot,
    /// One list for each report: the step, the objectives and the constraints. A value that is not
    /// finite is the string `"NaN"`, `"inf"` or `"-inf"`.
    Curve,
    Info,
    /// One key of `info`, by its index in the table.
    InfoKey(usize),
    Failure,
}

/// What a [`Column::Measured`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Quantity {
    Objective(usize),
    Constraint(usize),
}

/// What a [`Column::Measured`] holds of its quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Part {
    Value,
    Gradient(usize),
    Slope,
    StandardError,
    Tolerance,
}

/// A cell that is not empty.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Cell<'a> {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
    Time(SystemTime),
    Json(Json),
}

impl Column {
    /// The columns whose titles are the same in every table.
    pub const NAMED: [(&str, Column); 16] = [
        ("number", Column::Number),
        ("state", Column::State),
        ("feasible", Column::Feasible),
        ("in_space", Column::InSpace),
        ("residuals", Column::Residuals),
        ("jacobian", Column::Jacobian),
        ("origin", Column::Origin),
        ("seed", Column::Seed),
        ("started_at", Column::StartedAt),
        ("duration", Column::Duration),
        ("cost", Column::Cost),
        ("step_count", Column::StepCount),
        ("worker_slot", Column::WorkerSlot),
        ("curve", Column::Curve),
        ("info", Column::Info),
        ("failure", Column::Failure),
    ];
}

/// The columns for some trials of a study. Cells are computed on demand.
#[derive(Debug)]
pub struct Table<'a> {
    /// The columns in order, which a caller may filter and reorder.
    pub columns: Vec<Column>,
    study: &'a Study,
    info_keys: Vec<&'a str>,
    removed_names: Vec<&'a str>,
}

impl<'a> Table<'a> {
    /// The columns that every table has, and those in which one of `trials` has a cell.
    pub fn new(study: &'a Study, trials: &[&'a Trial]) -> Self {
        let outcomes = || trials.iter().filter_map(|trial| trial.outcome.as_ref());
        let mut table = Self {
            columns: Vec::new(),
            study,
            info_keys: list_distinct_keys(outcomes().map(|outcome| &outcome.info)),
            removed_names: list_distinct_keys(trials.iter().map(|trial| &trial.removed_params)),
        };
        // A batch to fill in needs the constraint and residual columns of the study's other trials.
        let all_outcomes = || study.trials().iter().filter_map(|trial| trial.outcome.as_ref());
        let constraint_count =
            all_outcomes().map(|outcome| outcome.constraints.len()).max().unwrap_or(0);
        let objectives = (0..study.settings().goals.len()).map(Quantity::Objective);
        let quantities = objectives.chain((0..constraint_count).map(Quantity::Constraint));
        let params = 0..study.space().params().len();
        let is_used = |column: &Column| trials.iter().any(|t| table.get_cell(t, *column).is_some());

        let mut columns = vec![Column::Number, Column::State];
        columns.extend(params.clone().map(Column::Param));
        columns.extend((0..table.removed_names.len()).map(Column::RemovedParam));
        columns.extend(quantities.clone().map(|quantity| Column::Measured(quantity, Part::Value)));
        let may_be_infeasible = |trial: &&Trial| {
            trial.outcome.is_some() && (constraint_count > 0 || !trial.is_feasible())
        };
        columns.extend(trials.iter().any(may_be_infeasible).then_some(Column::Feasible));
        for quantity in quantities {
            let has_gradient = outcomes().any(|outcome| {
                get_measure(outcome, quantity).is_some_and(|m| m.gradient.is_some())
            });
            let gradients = params.clone().filter(|_| has_gradient).map(Part::Gradient);
            let parts = [Part::StandardError, Part::Tolerance, Part::Slope].into_iter();
            let details = parts.chain(gradients).map(|part| Column::Measured(quantity, part));
            columns.extend(details.filter(is_used));
        }
        columns.extend(params.map(Column::Direction).chain([Column::InSpace]).filter(is_used));
        columns.extend(all_outcomes().any(|o| o.residuals.is_some()).then_some(Column::Residuals));
        columns
            .extend([Column::Jacobian, Column::Origin, Column::Seed].into_iter().filter(is_used));
        columns.extend([Column::StartedAt, Column::Duration]);
        columns.extend([Column::Cost, Column::StepCount].into_iter().filter(is_used));
        let is_parallel = trials.iter().any(|trial| trial.worker_slot() > Some(0));
        columns.extend(is_parallel.then_some(Column::WorkerSlot));
        columns.extend(trials.iter().any(|t| !t.curve.is_empty()).then_some(Column::Curve));
        columns.extend([Column::Info, Column::Failure].into_iter().filter(is_used));
        table.columns = columns;
        table
    }

    /// Replaces [`Column::Info`] by one column for each key, in the order of first appearance.
    #[must_use]
    pub fn with_info_keys(mut self) -> Self {
        if let Some(index) = self.columns.iter().position(|&column| column == Column::Info) {
            self.columns.splice(index..=index, (0..self.info_keys.len()).map(Column::InfoKey));
        }
        self
    }

    /// The title of each column. A parameter named like another column gets `params.` in front.
    pub fn get_titles(&self) -> Vec<String> {
        self.get_titles_avoiding(|_| false)
    }

    /// Like [`get_titles`](Self::get_titles), with the prefix also where a name `is_reserved`.
    pub fn get_titles_avoiding(&self, is_reserved: impl Fn(&str) -> bool) -> Vec<String> {
        let is_param = |column: &Column| matches!(column, Column::Param(_));
        let others = self.columns.iter().filter(|column| !is_param(column));
        let mut used: HashSet<_> = others.map(|&column| self.get_plain_title(column)).collect();
        let get_title = |column: &Column| {
            let mut title = self.get_plain_title(*column);
            if is_param(column) && is_reserved(&title) {
                title = format!("params.{title}");
            }
            while is_param(column) && !used.insert(title.clone()) {
                title = format!("params.{title}");
            }
            title
        };
        self.columns.iter().map(get_title).collect()
    }

    /// The cell of `trial` in `column`, or `None` if it is empty.
    pub fn get_cell<'t>(&self, trial: &'t Trial, column: Column) -> Option<Cell<'t>> {
        let (params, outcome) = (trial.params.space().params(), trial.outcome.as_ref());
        Some(match column {
            Column::Number => Cell::Int(trial.number as i64),
            Column::State => Cell::Text(get_state_name(trial.state())),
            Column::Origin => Cell::Text(get_origin_name(trial.origin)),
            Column::Seed => Cell::Int(trial.seed.into()),
            Column::Param(index) => match trial.params.get(&params.get(index)?.name)? {
                Value::Float(value) => Cell::Float(value),
                Value::Int(value) => Cell::Int(value),
                Value::Label(label) => Cell::Text(label),
            },
            Column::RemovedParam(index) => {
                convert_json(trial.removed_params.get(*self.removed_names.get(index)?)?)
            }
            Column::Measured(quantity, part) => Cell::Float(get_part(outcome?, quantity, part)?),
            Column::Direction(index) => {
                let direction = outcome.map_or(&trial.direction, |outcome| &outcome.direction);
                let direction = direction.as_ref().filter(|_| params[index].is_continuous())?;
                Cell::Float(direction[index])
            }
            Column::Residuals => Cell::Json(json!(outcome?.residuals.as_ref()?.values)),
            Column::Jacobian => {
                let jacobian = outcome?.residuals.as_ref()?.jacobian.as_ref()?;
                Cell::Json(jacobian.chunks(params.len()).collect())
            }
            Column::Feasible => Cell::Bool(outcome.map(|_| trial.is_feasible())?),
            Column::InSpace => {
                (!outcome?.is_marked_infeasible && !trial.in_space).then_some(Cell::Bool(false))?
            }
            Column::StartedAt => Cell::Time(trial.started_at?),
            // One division rounds once, so that the shortest decimal form has at most six decimals.
            Column::Duration => Cell::Float(trial.duration?.as_micros() as f64 / 1e6),
            Column::Cost => Cell::Float(trial.told_cost()?),
            Column::StepCount | Column::Curve if trial.curve.is_empty() => return None,
            Column::StepCount => Cell::Int(trial.curve.step_count() as i64),
            Column::Curve => Cell::Json(convert_curve(&trial.curve)),
            Column::WorkerSlot => Cell::Int(trial.worker_slot()? as i64),
            Column::Info => Cell::Json(json!(Some(&outcome?.info).filter(|i| !i.is_empty())?)),
            Column::InfoKey(index) => convert_json(outcome?.info.get(*self.info_keys.get(index)?)?),
            Column::Failure => Cell::Text(trial.failure.as_ref()?),
        })
    }

    fn get_plain_title(&self, column: Column) -> String {
        let get_name = |index: usize| &self.study.space().params()[index].name;
        match column {
            Column::Param(index) => get_name(index).clone(),
            Column::RemovedParam(index) => format!("removed.{}", self.removed_names[index]),
            Column::InfoKey(index) => format!("info.{}", self.info_keys[index]),
            Column::Direction(index) => format!("direction.{}", get_name(index)),
            Column::Measured(quantity, part) => {
                let quantity = match quantity {
                    Quantity::Objective(_) if self.study.settings().goals.len() == 1 => None,
                    Quantity::Objective(index) => Some(format!("value_{index}")),
                    Quantity::Constraint(index) => Some(format!("constraint_{index}")),
                };
                let part = match part {
                    Part::Value => return quantity.unwrap_or("value".into()),
                    Part::Gradient(index) => format!("gradient.{}", get_name(index)),
                    Part::Slope => "slope".into(),
                    Part::StandardError => "standard_error".into(),
                    Part::Tolerance => "tolerance".into(),
                };
                quantity.map_or(part.clone(), |quantity| format!("{quantity}.{part}"))
            }
            _ => Column::NAMED.iter().filter(|named| named.1 == column).map(|n| n.0).collect(),
        }
    }
}

fn list_distinct_keys<'a>(maps: impl Iterator<Item = &'a Map<String, Json>>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    maps.flat_map(Map::keys).map(String::as_str).filter(|&key| seen.insert(key)).collect()
}

fn get_measure(outcome: &Outcome, quantity: Quantity) -> Option<&Measure> {
    match quantity {
        Quantity::Objective(index) => outcome.objectives.get(index),
        Quantity::Constraint(index) => outcome.constraints.get(index).map(|c| &c.measure),
    }
}

fn get_part(outcome: &Outcome, quantity: Quantity, part: Part) -> Option<f64> {
    let measure = get_measure(outcome, quantity)?;
    match (part, quantity) {
        (Part::Value, _) => Some(measure.value),
        (Part::Gradient(index), _) => {
            measure.gradient.as_ref()?.get(index).copied().filter(|x| !x.is_nan())
        }
        (Part::Slope, _) => measure.slope,
        (Part::StandardError, _) => measure.error,
        (Part::Tolerance, Quantity::Constraint(index)) => outcome.constraints.get(index)?.tolerance,
        (Part::Tolerance, Quantity::Objective(_)) => None,
    }
}

fn convert_json(value: &Json) -> Cell<'_> {
    let number = match value {
        Json::Bool(flag) => return Cell::Bool(*flag),
        Json::String(text) => return Cell::Text(text),
        _ if value.is_f64() => value.as_f64().map(Cell::Float),
        _ => value.as_i64().map(Cell::Int),
    };
    number.unwrap_or_else(|| Cell::Json(value.clone()))
}

fn convert_curve(curve: &Curve) -> Json {
    let convert = |&x: &f64| if x.is_finite() { json!(x) } else { json!(x.to_string()) };
    let convert_report = |(step, values): (u64, &[f64])| {
        Json::from_iter([json!(step)].into_iter().chain(values.iter().map(convert)))
    };
    curve.iter().map(convert_report).collect()
}

fn get_state_name(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Complete => "complete",
        State::Pruned => "pruned",
        State::Failed => "failed",
    }
}

fn get_origin_name(origin: Origin) -> &'static str {
    match origin {
        Origin::Random => "random",
        Origin::Sobol => "sobol",
        Origin::Start => "start",
        Origin::Global => "global",
        Origin::Local => "local",
        Origin::Fallback => "fallback",
        Origin::Given => "given",
        Origin::Added => "added",
    }
}
