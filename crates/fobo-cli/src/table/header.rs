//! The header of a table: its position, its separator, and the kind of each column.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use fobo::table::{Column, Part, Quantity};

use super::cells::{read_records, strip_spaces_before_quotes};
use super::column::{is_constraint_list, parse_reserved};
use super::{Schema, aligned};
use crate::text::{normalize_name, pluralize, quote_text};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows of titles may stand above the header.
pub const MAX_TITLE_ROWS: usize = 50;
/// How many line breaks the quoted titles of a header may contain.
const MAX_HEADER_LINE_BREAKS: usize = 64;
/// The most columns: room for 200 constraints with gradients in 2,000 parameters.
const MAX_COLUMNS: usize = 500_000;

pub struct Header {
    /// Its byte offset in a text, or its index among a sheet's rows. 0 if nothing is above it.
    pub offset: usize,
    /// A space stands for any run of whitespace.
    pub separator: u8,
    /// Without the empty ones at the end.
    pub titles: Vec<String>,
    pub columns: Vec<Option<Column>>,
    /// The indices of Optuna's constraint columns, for which `columns` has `None`.
    pub constraint_lists: Vec<usize>,
}

impl Header {
    /// The row near the top that names the most parameters and values, under any separator.
    pub fn find(text: &str, schema: &Schema) -> Result<Self> {
        let mut lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let (mut delimited, mut spaced): (Option<Self>, Option<Self>) = (None, None);
        let score = |header: &Option<Self>| header.as_ref().map_or(0, Self::count_known_columns);
        // JSON below a comment is no header, although its keys name the columns.
        let is_json = |line: &&str| ["{\"", "[{"].iter().any(|s| line.trim_start().starts_with(s));
        for line in lines.clone().take(MAX_TITLE_ROWS + 1).filter(|line| !is_json(line)) {
            let offset = line.as_ptr().addr() - text.as_ptr().addr();
            for separator in SEPARATORS {
                let cell_count = line.bytes().filter(|&byte| byte == separator).count();
                ensure!(cell_count < MAX_COLUMNS, "the limit is {MAX_COLUMNS} columns");
                let Some(row) = take_row(&text[offset..], separator) else { continue };
                for (_, record) in read_records(&row, separator).take(1) {
                    let header = Self::new(offset, separator, record.iter(), schema);
                    if header.count_known_columns() > score(&delimited) {
                        delimited = Some(header);
                    }
                }
            }
            // A title's words may name columns too, so among these the last line wins a tie.
            let line = aligned::strip_comment_mark(line);
            let words = aligned::split_words(&line).take(MAX_COLUMNS);
            let titles = line.split("  ").take(MAX_COLUMNS);
            for header in
                [Self::new(offset, b' ', words, schema), Self::new(offset, b' ', titles, schema)]
            {
                if header.count_known_columns() >= score(&spaced) {
                    spaced = Some(header);
                }
            }
        }
        let is_complete = delimited.as_ref().is_some_and(|header| header.check(schema).is_ok());
        let best =
            if is_complete || score(&delimited) >= score(&spaced) { delimited } else { spaced };
        let first = quote_text(lines.next().context("the file is empty")?);
        let expected = "JSON, .xlsx, or a table whose header names the parameters";
        best.with_context(|| format!("the file starts with {first}, but should be {expected}"))
    }

    pub fn new<'a>(
        offset: usize,
        separator: u8,
        titles: impl Iterator<Item = &'a str>,
        schema: &Schema,
    ) -> Self {
        let names = &schema.points.names;
        let mut titles: Vec<String> = titles.map(Into::into).collect();
        while titles.pop_if(|title| title.trim().is_empty()).is_some() {}
        let values: Vec<_> = schema.value_titles.iter().map(|name| normalize_name(name)).collect();
        let find_reserved = |title: &String| match values
            .iter()
            .position(|value| *value == normalize_name(title))
        {
            Some(index) => Some(Column::Measured(Quantity::Objective(index), Part::Value)),
            None => parse_reserved(title, names).filter(|column| match column {
                Column::Measured(Quantity::Objective(i), Part::Value) => *i >= values.len(),
                _ => true,
            }),
        };
        // A parameter called `seed` has the column of that name, unless `params.seed` is there too.
        let prefixed: HashSet<_> = titles.iter().filter_map(find_reserved).collect();
        let find_column = |title: &String| {
            let param = names.find(title).map(Column::Param);
            let unprefixed = param.filter(|param| !prefixed.contains(param));
            unprefixed.or_else(|| find_reserved(title)).or(param)
        };
        let columns: Vec<_> = titles.iter().map(find_column).collect();
        let is_list = |&at: &usize| columns[at].is_none() && is_constraint_list(&titles[at]);
        let constraint_lists = (0..titles.len()).filter(is_list).collect();
        Self { offset, separator, titles, columns, constraint_lists }
    }

    /// Descriptions of the unknown columns.
    pub fn list_ignored(&self) -> impl Iterator<Item = String> {
        let unknown = (0..self.titles.len()).filter(|&at| self.columns[at].is_none());
        let unknown = unknown.filter(|at| self.constraint_lists.binary_search(at).is_err());
        unknown.map(|at| match self.titles[at].trim() {
            "" => format!("column {}", at + 1),
            title => quote_text(title),
        })
    }

    pub fn count_known_columns(&self) -> usize {
        let counts = |c: &&Column| matches!(c, Column::Param(_) | Column::Measured(_, Part::Value));
        self.columns.iter().flatten().filter(counts).count()
    }

    /// Checks that the columns make whole trials, and gives the number of constraints.
    pub fn check(&self, schema: &Schema) -> Result<usize> {
        let (points, objectives) = (&schema.points, schema.objective_count);
        let mut titles = HashMap::new();
        let mut constraints = 0;
        for (title, column) in self.titles.iter().zip(&self.columns) {
            let Some(column) = *column else { continue };
            let title = quote_text(title);
            match column {
                Column::Measured(Quantity::Objective(index), _) if index >= objectives => bail!(
                    "{title} is counted from 0, and the study has {}",
                    pluralize(objectives, "objective")
                ),
                Column::Measured(Quantity::Constraint(index), _) => {
                    constraints = constraints.max(index + 1);
                }
                _ => {}
            }
            if let Some(duplicate) = titles.insert(column, title.clone()) {
                bail!("the columns {duplicate} and {title} mean the same");
            }
        }
        for (index, (param, fixed)) in
            points.params.iter().zip(points.create_blank_point()).enumerate()
        {
            let (column, optional) = (
                Column::Param(index),
                param.when.is_some()
                    || !fixed.is_nan()
                    || param.fixed.is_some()
                    || !param.fidelity_costs.is_empty(),
            );
            ensure!(
                optional || titles.contains_key(&column),
                "there is no column {}",
                quote_text(&param.name)
            );
        }
        let has_residuals = titles.contains_key(&Column::Residuals);
        let quantities = (usize::from(has_residuals)..objectives).map(Quantity::Objective);
        for quantity in quantities.chain((0..constraints).map(Quantity::Constraint)) {
            let column = Column::Measured(quantity, Part::Value);
            let value_hint = "name the one to use with --value";
            let (title, hint) = match quantity {
                Quantity::Objective(_) if objectives == 1 => ("value".into(), value_hint),
                Quantity::Objective(index) => (format!("value_{index}"), value_hint),
                Quantity::Constraint(index) => {
                    (format!("constraint_{index}"), "constraints are counted from 0")
                }
            };
            ensure!(titles.contains_key(&column), "there is no column `{title}`: {hint}");
        }
        Ok(constraints)
    }
}

/// The first lines of `text` in which every quote is closed: a title may contain line breaks.
fn take_row(text: &str, separator: u8) -> Option<String> {
    let ends = text.match_indices(['\r', '\n']).map(|(end, _)| end).chain([text.len()]);
    let mut start = 0;
    ends.take(MAX_HEADER_LINE_BREAKS + 1).find_map(|end| {
        let line = &text[std::mem::replace(&mut start, end)..end];
        // Only a line with a quote can close one.
        let can_end = line.len() == end || line.contains('"');
        can_end.then(|| strip_spaces_before_quotes(&text[..end], 0, separator).ok()).flatten()
    })
}
