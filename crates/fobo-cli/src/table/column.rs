//! The column that a title names, in fobo's spelling or in another.

use fobo::table::{Column, Part, Quantity};

use crate::text::{NameIndex, normalize_name};

/// The start of the titles of Optuna's constraint columns.
pub const OPTUNA_CONSTRAINTS: &str = "system_attrs_constraints";

/// Whether `title` names constraint values in Optuna's form: a Python list, or one named constraint.
pub fn is_constraint_list(title: &str) -> bool {
    let normalized = normalize_name(title);
    normalized.starts_with(OPTUNA_CONSTRAINTS) || normalized == "constraints"
}

/// The column that `title` names, other than by a parameter's bare name.
pub fn parse_reserved(title: &str, names: &NameIndex) -> Option<Column> {
    let (title, normalized) = (title.trim(), normalize_name(title));
    if let Some((_, column)) = Column::NAMED.iter().find(|(name, _)| *name == normalized) {
        return Some(*column);
    }
    if normalized == "is_feasible" {
        return Some(Column::Feasible);
    }
    if is_constraint_list(title) {
        return None;
    }
    if let Some(name) = strip_word_prefix(title, &["params", "param"]) {
        return names.find(name).map(Column::Param);
    }
    if let Some(name) = strip_word_prefix(title, &["direction"]) {
        return names.find(name).map(Column::Direction);
    }
    let (quantity, part) = if let Some(rest) = strip_word_prefix(title, &["values", "value"]) {
        split_quantity_index(rest, Quantity::Objective)
    } else if let Some(rest) = strip_word_prefix(title, &["constraints", "constraint"]) {
        split_quantity_index(rest, Quantity::Constraint)
    } else {
        (Quantity::Objective(0), Some(title).filter(|title| !title.is_empty())?)
    };
    let part = match (normalize_name(part).as_str(), quantity) {
        ("", _) => Part::Value,
        ("slope", _) => Part::Slope,
        ("standard_error", _) => Part::StandardError,
        ("tolerance", Quantity::Constraint(_)) => Part::Tolerance,
        _ => Part::Gradient(names.find(strip_word_prefix(part, &["gradient", "grad"])?)?),
    };
    Some(Column::Measured(quantity, part))
}

/// What follows one of these words and a separator.
pub fn strip_word_prefix<'a>(title: &'a str, words: &[&str]) -> Option<&'a str> {
    let (first, rest) = split_first_word(title);
    words.iter().any(|word| word.eq_ignore_ascii_case(first)).then_some(rest)
}

/// The quantity whose number starts `title`, or else the first, and what follows.
fn split_quantity_index(title: &str, quantity: fn(usize) -> Quantity) -> (Quantity, &str) {
    let (first, rest) = split_first_word(title);
    first.parse::<u16>().map_or((quantity(0), title), |index| (quantity(index.into()), rest))
}

fn split_first_word(title: &str) -> (&str, &str) {
    title.split_once(['.', '_', ' ', ':']).unwrap_or((title, ""))
}
