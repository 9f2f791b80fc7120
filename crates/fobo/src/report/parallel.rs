//! Parallel coordinates: a line for each trial through its objectives and its parameters.
//!
//! The axes are horizontal, so that their names and ticks fit a narrow screen.

use std::collections::HashSet;

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, Side};
use super::format::{format_param_value, pluralize, truncate, truncate_row_label};
use super::objective::Objective;
use super::sample::sample_evenly;
use super::scale::Scale;
use crate::space::Axis;
use crate::study::Study;
use crate::trial::Trial;

/// The limit on the axes of parameters.
const MAX_PARAMS: usize = 10;
/// The limits on the highlighted lines and on the others, which are sampled evenly by rank.
const MAX_HIGHLIGHTED: usize = 30;
const MAX_OTHERS: usize = 100;
/// A choice with more options has a tick only at the best trial's.
const MAX_OPTION_TICKS: usize = 6;
/// The characters that fit along an axis on a phone.
const AXIS_CHARS: usize = 30;
/// The position of a parameter without a value, left of the axes, which span 0 to 1.
const MISSING_POSITION: f64 = -0.2;

pub fn render_figure(study: &Study, objectives: &[Objective]) -> Markup {
    let Some(chart) = build_chart(study, objectives) else { return html! {} };
    let param_count = list_params(study, &objectives[0]).count();
    html! {
        @if objectives.len() > 1 { h3 { "All objectives" } }
        div.rows.parallel { (chart) }
        p.note {
            "Parallel coordinates: each line is a trial. "
            @if objectives[0].ranked_trials.len() > MAX_OTHERS { "The lines are a sample of the trials. " }
            @if param_count > MAX_PARAMS {
                "The axes are the " (MAX_PARAMS) " most important of " (pluralize(param_count, "parameter")) "."
            }
        }
    }
}

/// The parameters that vary, the most important first.
fn list_params(study: &Study, objective: &Objective) -> impl Iterator<Item = usize> {
    let (axes, mut seen) = (study.space().axes(), HashSet::new());
    let important = objective.get_importances().iter().map(|&(index, _)| index);
    important.chain(0..axes.len()).filter(move |&i| axes[i] != Axis::Fixed && seen.insert(i))
}

pub fn build_chart(study: &Study, objectives: &[Objective]) -> Option<Chart> {
    let results = objectives[0].ranked_trials.iter().copied();
    let ranked = &Vec::from_iter(results.filter(|trial| trial.params.is_full_fidelity()));
    let best = *ranked.first()?;
    let indices = Vec::from_iter(list_params(study, &objectives[0]).take(MAX_PARAMS));
    let (highlighted, label) = if objectives.len() > 1 {
        (study.pareto_front(), "on the front")
    } else {
        let count = ranked.len().div_ceil(10).min(MAX_HIGHLIGHTED);
        (ranked[..count].iter().copied().filter(|t| t.is_feasible()).collect(), "best trials")
    };
    let numbers = HashSet::<usize>::from_iter(highlighted.iter().map(|trial| trial.number));
    let others = Vec::from_iter(ranked.iter().copied().filter(|t| !numbers.contains(&t.number)));
    let highlighted = sample_evenly(&highlighted, MAX_HIGHLIGHTED);
    let others = sample_evenly(&others, MAX_OTHERS);

    // From the top: each axis's name and scale.
    let params = study.space().params();
    let mut axes =
        Vec::from_iter(objectives.iter().map(|o| (&o.name, o.scale.clone().limit_log_range())));
    axes.extend(indices.iter().map(|&index| (&params[index].name, build_scale(ranked, index))));
    let to_row = |position: usize| (axes.len() - 1 - position) as f64;
    let build_line = |trial: &Trial| {
        let values = objectives.iter().map(|objective| objective.get_value(trial));
        let values = values.chain(indices.iter().map(|&index| trial.params[index]));
        Vec::from_iter(values.zip(&axes).enumerate().map(|(position, (x, (_, scale)))| {
            (
                if x.is_nan() { MISSING_POSITION } else { scale.compute_position(x) },
                to_row(position),
            )
        }))
    };

    let is_missing =
        |&index: &usize| highlighted.iter().chain(&others).any(|t| t.params[index].is_nan());
    let positions = Scale::without_ticks(
        if indices.iter().any(is_missing) { 1.3 * MISSING_POSITION } else { 0.0 },
        1.0,
    );
    let names = Scale::from_labels(axes.iter().rev().map(|axis| truncate_row_label(axis.0)));
    let mut chart = Chart::new("", positions, "", names);
    chart.add_paths(
        Mark::ThinLine,
        Color::Plain,
        "other trials",
        others.iter().map(|t| build_line(t)),
    );
    let has_best = objectives.len() == 1 && best.is_feasible();
    let lines = highlighted.iter().skip(has_best.into()).map(|trial| build_line(trial));
    chart.add_paths(Mark::ThinLine, Color::Model, label, lines);
    if has_best {
        chart.add_points(
            Mark::Line,
            Color::Foreground,
            &format!("trial {}, the best", best.number),
            build_line(best),
        );
    }
    for (position, (_, scale)) in axes.iter().enumerate() {
        for (x, text) in scale.compute_ticks().iter().filter(|tick| !tick.1.is_empty()) {
            chart.annotate((scale.compute_position(*x), to_row(position)), Side::Above, text);
        }
    }
    for (position, _) in indices.iter().enumerate().filter(|(_, index)| is_missing(index)) {
        chart.annotate(
            (MISSING_POSITION, to_row(objectives.len() + position)),
            Side::Above,
            "none",
        );
    }
    Some(chart)
}

fn build_scale(ranked: &[&Trial], index: usize) -> Scale {
    let (best, space) = (ranked[0], ranked[0].params.space());
    let Axis::Choice(count) = space.axes()[index] else {
        let values = ranked.iter().map(|trial| trial.params[index]);
        return Scale::from_domain(&space.params()[index].domain, values);
    };
    let format_option = |level: usize| {
        let label = format_param_value(&space.params()[index], level as f64);
        match count {
            ..=MAX_OPTION_TICKS => truncate(&label, AXIS_CHARS / count).into(),
            _ if best.params[index] == level as f64 => truncate(&label, AXIS_CHARS / 4).into(),
            _ => String::new(),
        }
    };
    Scale::from_labels((0..count).map(format_option))
}
