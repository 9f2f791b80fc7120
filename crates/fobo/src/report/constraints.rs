//! Feasibility, and the constraints' values and multipliers at the best trial.

use std::cmp::Ordering;

use maud::{Markup, html};

use super::best::render_point;
use super::format::{format_integer, format_number, format_percent, pluralize, truncate_label};
use crate::analysis::Stationarity;
use crate::outcome::Constraint;
use crate::study::Study;
use crate::trial::Trial;

/// The limit on the rows of each table.
const MAX_ROWS: usize = 30;

fn get_constraints(trial: &Trial) -> &[Constraint] {
    trial.outcome.as_ref().map_or(&[], |outcome| &outcome.constraints)
}

pub fn render_section(study: &Study, stationarity: Option<&Stationarity>) -> Markup {
    let results: Vec<&Trial> = study.trials().iter().filter(|t| t.outcome.is_some()).collect();
    let feasible_count = results.iter().filter(|trial| trial.is_feasible()).count();
    let outside_count = results.iter().filter(|trial| !trial.in_space).count();
    let Some(shown) = study.least_infeasible() else { return html! {} };
    let linear_multipliers = stationarity.map_or(&[][..], |s| &s.linear_multipliers);
    let has_measured = !get_constraints(shown).is_empty();
    if feasible_count == results.len() && !has_measured && linear_multipliers.is_empty() {
        return html! {};
    }
    let is_violated = shown.violation() > Some(0.0);
    html! {
        section #feasibility {
            h2 { "Feasibility" }
            p {
                b {
                    "Feasible: " (format_integer(feasible_count)) " of "
                    (pluralize(results.len(), "result")) "."
                }
                @if outside_count > 0 {
                    " Outside the present space or the known constraints: "
                    (format_integer(outside_count)) "."
                }
                @if is_violated { " Trial " (shown.number) " has the smallest maximum violation:" }
            }
            @if is_violated { (render_point(shown)) }
            @if has_measured { (render_measured(shown, &results, stationarity)) }
            @if !linear_multipliers.is_empty() { (render_linear(study, linear_multipliers)) }
            @if stationarity.is_some() {
                p.note {
                    "A multiplier is the rate at which the objective improves as the constraint's "
                    "limit rises. It is accurate only at a stationary point."
                }
            }
        }
    }
}

fn render_measured(
    shown: &Trial,
    results: &[&Trial],
    stationarity: Option<&Stationarity>,
) -> Markup {
    let constraints = get_constraints(shown);
    let get_multiplier = |index: usize| stationarity.map(|s| s.multipliers[index]);
    let indices = select_rows(constraints.len(), |index| {
        let multiplier = get_multiplier(index).map_or(0.0, f64::abs);
        [constraints[index].violation(), multiplier, constraints[index].measure.value]
    });
    let compute_satisfied_fraction = |index: usize| {
        let measured = results.iter().filter_map(|trial| get_constraints(trial).get(index));
        let satisfied = measured.clone().filter(|constraint| constraint.violation() == 0.0);
        satisfied.count() as f64 / measured.count() as f64
    };
    html! {
        div.scroll { table {
            thead { tr {
                th { "constraint" } th { "condition" } th { "satisfied by" }
                th { "in trial " (shown.number) } @if stationarity.is_some() { th { "multiplier" } }
            } }
            tbody {
                @for &index in &indices {
                    @let Constraint { measure, tolerance } = &constraints[index];
                    tr {
                        td { "constraint_" (index) }
                        td { @if let Some(t) = tolerance { "0 ± " (format_number(*t)) } @else { "≤ 0" } }
                        td { (format_percent(compute_satisfied_fraction(index))) }
                        td { (format_number(measure.value)) }
                        @if let Some(multiplier) = get_multiplier(index) { td { (format_number(multiplier)) } }
                    }
                }
            }
        } }
        (render_omission(constraints.len(), "measured constraint"))
    }
}

fn render_linear(study: &Study, multipliers: &[f64]) -> Markup {
    let indices = select_rows(multipliers.len(), |index| [multipliers[index].abs()]);
    html! {
        div.scroll { table {
            thead { tr { th { "index" } th { "linear constraint" } th { "multiplier" } } }
            tbody {
                @for index in indices {
                    tr {
                        td { (index) }
                        td { (truncate_label(&study.space().linear()[index].to_string())) }
                        td { (format_number(multipliers[index])) }
                    }
                }
            }
        } }
        (render_omission(multipliers.len(), "linear constraint"))
    }
}

/// The `MAX_ROWS` indices below `count` with the highest priority, in ascending order.
fn select_rows<const N: usize>(count: usize, priority: impl Fn(usize) -> [f64; N]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..count);
    indices.sort_by(|&a, &b| {
        let orders = priority(b).into_iter().zip(priority(a)).map(|(b, a)| b.total_cmp(&a));
        orders.fold(Ordering::Equal, Ordering::then)
    });
    indices.truncate(MAX_ROWS);
    indices.sort_unstable();
    indices
}

fn render_omission(count: usize, noun: &str) -> Markup {
    html! {
        @if count > MAX_ROWS {
            p.note { "The table holds the " (MAX_ROWS) " most binding of " (pluralize(count, noun)) "." }
        }
    }
}
