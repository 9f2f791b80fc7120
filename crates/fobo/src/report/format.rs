//! Numbers, names and counts formatted for the page.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::space::{Domain, Param};
use crate::study::CostUnit;

/// Enough to compare numbers at a glance.
const DIGITS: usize = 4;

/// A number with at most `digits` significant digits.
pub fn format_digits(x: f64, digits: usize) -> String {
    // A prediction can overflow, and so can the rounding of the largest floats.
    let text = format!("{:.*e}", digits - 1, x.clamp(f64::MIN, f64::MAX));
    let Some(x) = text.parse().ok().filter(|x: &f64| x.is_finite()) else { return text };
    let largest_plain = 10f64.powi(digits.max(6) as i32);
    let is_plain = x == 0.0 || (1e-4..largest_plain).contains(&x.abs());
    if is_plain { format!("{}", x + 0.0) } else { format!("{x:e}") }
}

pub fn format_number(x: f64) -> String {
    format_digits(x, DIGITS)
}

/// The significant digits that distinguish the numbers between `a` and `b`.
pub fn count_distinguishing_digits(a: f64, b: f64) -> usize {
    let shared = (a.abs().max(b.abs()) / (a - b).abs()).log10();
    if shared.is_finite() { (DIGITS + shared as usize).min(17) } else { DIGITS + 2 }
}

/// The value of a parameter, or an empty string if it is inactive.
pub fn format_param_value(param: &Param, x: f64) -> Cow<'_, str> {
    match param.domain {
        _ if x.is_nan() => "".into(),
        Domain::Float { low, high, .. } => {
            format_digits(x, count_distinguishing_digits(low, high)).into()
        }
        Domain::Int { .. } => x.to_string().into(),
        Domain::Choice(ref labels) => format_choice(param, x as usize, &labels[x as usize]),
    }
}

/// The value of an active parameter, with all its digits.
pub fn format_exact_value(param: &Param, x: f64) -> Cow<'_, str> {
    match param.domain {
        Domain::Float { .. } => format!("{x:?}").into(),
        _ => format_param_value(param, x),
    }
}

/// The name of a parameter, or of the vector that it belongs to.
pub fn get_group_name(param: &Param) -> &str {
    param.get_vector_name().unwrap_or(&param.name)
}

/// A user's name or label, truncated to fit on a line.
pub fn truncate_label(text: &str) -> Cow<'_, str> {
    truncate(text, 60)
}

/// A name beside a row of a chart, where a phone has room for two short lines. It keeps both ends,
/// since paths and dotted names often differ only in the last part.
pub fn truncate_row_label(text: &str) -> String {
    let chars = Vec::from_iter(text.chars());
    if chars.len() <= 28 {
        return text.into();
    }
    chars[..10].iter().chain(&['…']).chain(&chars[chars.len() - 17..]).collect()
}

pub fn truncate(text: &str, max_chars: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(max_chars)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// "12,345".
pub fn format_integer(n: usize) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", format_integer(n / 1000), n % 1000) }
}

/// "1 trial" or "2 trials".
pub fn pluralize(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", format_integer(n), if n == 1 { "" } else { "s" })
}

pub fn format_percent(fraction: f64) -> String {
    if fraction > 0.0 && fraction < 0.005 {
        "<1%".into()
    } else {
        format!("{:.0}%", 100.0 * fraction)
    }
}

/// The unit in which a duration reads best: its length in seconds, and its symbol.
pub fn select_time_unit(seconds: f64) -> (f64, &'static str) {
    match seconds {
        ..1.0 => (1e-3, "ms"),
        ..120.0 => (1.0, "s"),
        ..7200.0 => (60.0, "min"),
        ..172_800.0 => (3600.0, "h"),
        _ => (86_400.0, "days"),
    }
}

pub fn format_duration(seconds: f64) -> String {
    let (unit_seconds, unit) = select_time_unit(seconds);
    format!("{} {unit}", format_digits(seconds / unit_seconds, 3))
}

/// The title of an axis of cost.
pub fn get_cost_title(unit: CostUnit) -> &'static str {
    match unit {
        CostUnit::Seconds => "cost (seconds)",
        CostUnit::Steps => "cost (steps)",
        _ => "cost",
    }
}

pub fn format_cost(cost: f64, unit: CostUnit) -> String {
    match unit {
        CostUnit::Seconds => format_duration(cost),
        CostUnit::Steps if cost >= 1.0 => pluralize(cost.round() as usize, "step"),
        _ if (1e3..1e15).contains(&cost) => format_integer(cost.round() as usize),
        _ => format_number(cost),
    }
}

/// A state, an origin, a method or a goal, spelled as in stores and exported tables.
pub fn format_variant(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().into()
}

/// The option at `level` of a choice. A string that could be read as another type is quoted.
pub fn format_choice<'a>(param: &Param, level: usize, label: &'a str) -> Cow<'a, str> {
    let is_ambiguous = |text: &str| text.is_empty() || serde_json::from_str::<Json>(text).is_ok();
    match param.get_choice_value(level) {
        Some(value @ Json::String(text)) if is_ambiguous(text) => {
            truncate_label(&value.to_string()).into_owned().into()
        }
        _ => truncate_label(label),
    }
}
