//! Repairs rows that miss a linear constraint only because their cells are rounded, as three
//! shares of 33.33% miss a total of 100%.

use fobo::{Linear, Params};

use crate::table::Row;
use crate::text::estimate_rounding_error;

// Tolerances, as fractions of the sum of the absolute terms of a constraint.
/// Covers values that were computed in single precision and written in full.
const MIN_TOLERANCE: f64 = 1e-6;
/// Covers the parts of an equality that were truncated, or rounded to significant digits.
const EQUALITY_TOLERANCE: f64 = 1e-3;
/// Short numbers such as `1` or `0.5` are more likely exact than rounded.
const MAX_TOLERANCE: f64 = 0.03;

/// Projects such rows onto the constraints, and returns their line numbers.
pub fn project_rounded_rows(rows: &mut [Row]) -> Vec<usize> {
    let project_row = |row: &mut Row| {
        row.record.params = project_rounded(&row.record.params)?;
        Some(row.line_number)
    };
    rows.iter_mut().filter_map(project_row).collect()
}

fn project_rounded(point: &Params) -> Option<Params> {
    let space = point.space();
    if space.linear().is_empty() || !space.linear().iter().all(|c| is_within_rounding(c, point)) {
        return None;
    }
    let projected = space.project_point(point).ok().filter(|projected| projected != point)?;
    let mut coordinates = space.params().iter().zip(point.iter().zip(projected.iter()));
    let is_kept =
        coordinates.all(|(param, (x, y))| param.is_continuous() || x.total_cmp(y).is_eq());
    is_kept.then_some(projected)
}

fn is_within_rounding(constraint: &Linear, point: &Params) -> bool {
    let space = point.space();
    let terms = constraint.terms.iter().filter_map(|(name, weight)| {
        let index = space.position(name).filter(|&index| !point[index].is_nan())?;
        Some((*weight, point[index], space.params()[index].is_continuous()))
    });
    let sum: f64 = terms.clone().map(|(weight, x, _)| weight * x).sum();
    let (low, high) = (constraint.low, constraint.high);
    let violation = low.map_or(0.0, |low| low - sum).max(high.map_or(0.0, |high| sum - high));
    if violation <= 0.0 {
        return true;
    }
    let size: f64 = terms.clone().map(|(weight, x, _)| (weight * x).abs()).sum();
    let floats = terms.filter(|(_, _, is_continuous)| *is_continuous);
    // Trailing zeros are lost, so the longest cell gives the number of decimals.
    let cell_error = floats.clone().map(|(_, x, _)| estimate_rounding_error(x)).fold(0.5, f64::min);
    let sum_error = cell_error * floats.map(|(weight, ..)| weight.abs()).sum::<f64>();
    let is_rounded_equality = low == high && cell_error > MIN_TOLERANCE * MIN_TOLERANCE * size;
    let floor = if is_rounded_equality { EQUALITY_TOLERANCE } else { MIN_TOLERANCE };
    // Only ties reach `sum_error` itself, so `a + b <= 100` stays violated by 50 and 51.
    violation < (0.999 * sum_error).clamp(floor * size, MAX_TOLERANCE * size)
}
