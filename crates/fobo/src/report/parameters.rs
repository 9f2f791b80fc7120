//! Which parameters matter and how, and which bounds are active at the best point.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark};
use super::format::{
    format_number, format_param_value, format_percent, get_group_name, pluralize, truncate,
    truncate_label, truncate_row_label,
};
use super::objective::{Objective, render_each};
use super::scale::{Scale, interpolate};
use super::{contour, parallel};
use crate::analysis::{Model, Prediction, Stationarity};
use crate::space::Axis;
use crate::study::Study;
use crate::trial::Trial;

/// Limits on the parameters that get a bar, a slice, and an entry for an active bound.
const MAX_BARS: usize = 12;
const MAX_SLICES: usize = 6;
const MAX_LISTED_BOUNDS: usize = 10;
/// The steps along a slice, and the limit on the labels in a slice of a choice.
const SLICE_STEPS: u32 = 80;
const MAX_LABELS: usize = 8;
const MAX_LABEL_CHARS: usize = 14;
/// A point this close to a bound, as a fraction of the range, is on it.
const BOUND_TOLERANCE: f64 = 0.005;
/// An importance below this fraction of the largest is negligible.
const NEGLIGIBLE_IMPORTANCE: f64 = 0.01;

pub fn render_section(
    study: &Study,
    objectives: &[Objective],
    stationarity: Option<&Stationarity>,
) -> Markup {
    let final_count = study.trials().iter().filter(|trial| trial.has_final_value()).count();
    let render = |objective: &Objective| {
        html! {
            @if let Some(chart) = build_importance_chart(objective) {
                div.rows.narrow { (chart) }
                p.note {
                    "Each parameter's fraction of the variance of the model "
                    @if study.space().has_candidates() { "over the candidates." }
                    @else { "over the bounds, or over the starting box where they are open." }
                    @if final_count < objective.ranked_trials.len() {
                        " The model has only the " (pluralize(final_count, "trial")) " that ran in full."
                    }
                }
                div.panels { @for chart in build_slice_charts(objective) { (chart) } }
                p.note {
                    "The model along one parameter, with its 95% interval. The others are held at the "
                    "ringed dot: the best trial that has this parameter."
                    @if study.space().is_constrained() { " The known constraints are not applied here." }
                }
                (contour::render_figure(objective))
            } @else {
                p { "The trials do not yet show which parameters matter." }
            }
            @if !study.space().has_candidates() && let Some(best) = objective.get_best_trial() { (render_bounds(study, objective, best, stationarity)) }
        }
    };
    html! {
        section #parameters {
            h2 { "Which parameters matter?" }
            (render_each(objectives, render))
            (parallel::render_figure(study, objectives))
        }
    }
}

/// `None` unless the model depends on some parameter.
pub fn build_importance_chart(objective: &Objective) -> Option<Chart> {
    let (study, importances) = (objective.study, objective.get_importances());
    importances.first()?;
    // The elements of a vector share one bar.
    let mut fractions = vec![0.0; study.space().dim()];
    importances.iter().for_each(|&(index, fraction)| fractions[index] = fraction);
    let entries = study.space().params().iter().map(get_group_name).zip(fractions);
    let varied = entries.zip(study.space().axes()).filter(|(_, axis)| **axis != Axis::Fixed);
    let entries = Vec::from_iter(varied.map(|(entry, _)| entry));
    let sum = |entries: &[(&str, f64)]| entries.iter().fold(0.0, |sum, entry| sum + entry.1);
    let groups = entries.chunk_by(|a, b| a.0 == b.0).map(|group| (group[0].0, sum(group)));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (shown, others) = groups.split_at(groups.partition_point(|g| g.1 > 0.0).min(MAX_BARS));
    let mut bars = Vec::from_iter(shown.iter().map(|&(name, x)| (truncate_row_label(name), x)));
    bars.extend((!others.is_empty()).then(|| (pluralize(others.len(), "other"), sum(others))));
    let bars = Vec::from_iter(bars.into_iter().map(|(name, x)| (name, x, format_percent(x))));
    Some(Chart::from_bars(&format!("importance for {}", objective.name), &bars))
}

/// The model along one parameter, with the others held at a good trial.
struct Slice<'a> {
    index: usize,
    anchor: &'a Trial,
    /// The parameter's values, each with the prediction there.
    curve: Vec<(f64, Prediction)>,
}

pub fn build_slice_charts(objective: &Objective) -> Vec<Chart> {
    let Some(model) = objective.get_model() else { return Vec::new() };
    let build_slice = |&(index, _): &(usize, f64)| Slice::new(objective, model, index);
    let slices: Vec<Slice> =
        objective.get_importances().iter().filter_map(build_slice).take(MAX_SLICES).collect();
    // One scale for all of them shows which parameter has the larger effect.
    let medians =
        slices.iter().flat_map(|slice| &slice.curve).map(|(_, prediction)| prediction.value);
    let marked = slices.iter().map(|slice| objective.get_value(slice.anchor));
    let scale = Scale::from_values(medians.chain(marked)).into_linear();
    slices.iter().map(|slice| slice.build_chart(objective, scale.clone())).collect()
}

impl<'a> Slice<'a> {
    fn new(objective: &Objective<'a>, model: &Model, index: usize) -> Option<Self> {
        let space = objective.study.space();
        let is_active = |t: &&&Trial| t.params.is_full_fidelity() && !t.params[index].is_nan();
        let active = || objective.ranked_trials.iter().filter(is_active);
        let anchor = *active().next()?;
        let mut unit = space.encode(&anchor.params);
        let coordinates: Vec<f64> = if let Axis::Choice(levels) = space.axes()[index] {
            // The labels of the best trials, then any others.
            let mut seen = vec![false; levels];
            let labels = active().map(|trial| trial.params[index] as usize).chain(0..levels);
            let labels = labels.filter(|&level| !std::mem::replace(&mut seen[level], true));
            labels.take(MAX_LABELS).map(|level| (level as f64 + 0.5) / levels as f64).collect()
        } else {
            let (_, ends) = Scale::from_param(&anchor.params, index)?;
            (0..=SLICE_STEPS).map(|step| interpolate(ends, step, SLICE_STEPS)).collect()
        };
        let point = |coordinate: f64| {
            unit[index] = coordinate;
            space.decode(&unit)
        };
        let mut points: Vec<_> = coordinates.into_iter().map(point).collect();
        points.dedup();
        let curve =
            points.iter().map(|point| point[index]).zip(model.predict_in_space(&points)).collect();
        Some(Self { index, anchor, curve })
    }

    fn build_chart(&self, objective: &Objective, values: Scale) -> Chart {
        let space = objective.study.space();
        let param = &space.params()[self.index];
        let (name, marked) = (truncate_label(&param.name), objective.get_value(self.anchor));
        if let Some((range, _)) = Scale::from_param(&self.anchor.params, self.index) {
            let spans: Vec<_> = self.curve.iter().map(|(x, p)| (*x, p.low, p.high)).collect();
            let mut chart = Chart::new(&name, range, &objective.name, values);
            chart.add_band(Color::Model, "", &spans);
            chart.add_points(
                Mark::Line,
                Color::Model,
                "",
                self.curve.iter().map(|(x, p)| (*x, p.value)),
            );
            chart.add_ring((self.anchor.params[self.index], marked));
            return chart;
        }
        // A choice has a row for each label, the best at the top.
        let rows =
            || (0..).map(f64::from).zip(self.curve.iter().rev().map(|(_, prediction)| prediction));
        let labels = self.curve.iter().rev().map(|(x, _)| format_param_value(param, *x));
        let labels =
            Scale::from_labels(labels.map(|label| truncate(&label, MAX_LABEL_CHARS).into()));
        let title = match space.axes()[self.index] {
            Axis::Choice(levels) if levels > MAX_LABELS => {
                format!("{name} ({MAX_LABELS} of {})", pluralize(levels, "label"))
            }
            _ => name.into(),
        };
        let mut chart = Chart::new(&objective.name, values, &title, labels);
        chart.add_paths(
            Mark::Line,
            Color::Model,
            "",
            rows().map(|(row, p)| vec![(p.low, row), (p.high, row)]),
        );
        chart.add_points(Mark::Dots, Color::Model, "", rows().map(|(row, p)| (p.value, row)));
        chart.add_ring((marked, (self.curve.len() - 1) as f64));
        chart
    }
}

fn render_bounds(
    study: &Study,
    objective: &Objective,
    best: &Trial,
    stationarity: Option<&Stationarity>,
) -> Markup {
    let space = study.space();
    let unit = space.encode(&best.params);
    let find_bound = |index: usize| {
        // With two values, either is a bound, and neither is informative.
        if !matches!(space.axes()[index], Axis::Continuous | Axis::Grid(3..)) {
            return None;
        }
        let (min, max) = space.get_unit_bounds(index);
        let mut sides = [("lower", min), ("upper", max)].into_iter().filter(|s| s.1.is_finite());
        sides.find_map(|(side, coordinate)| {
            let mut point = unit.clone();
            point[index] = coordinate;
            let bound = space.decode(&point)[index];
            let is_near = (unit[index] - coordinate).abs() < BOUND_TOLERANCE;
            (is_near || best.params[index] == bound).then_some((index, side, bound))
        })
    };
    let get_multiplier = |index: usize| Some(stationarity?.bound_multipliers[index].abs());
    let fraction = |index: usize| {
        objective.get_importances().iter().find(|i| i.0 == index).map_or(0.0, |i| i.1)
    };
    let is_negligible = |index| {
        fraction(index)
            < NEGLIGIBLE_IMPORTANCE * objective.get_importances().first().map_or(0.0, |top| top.1)
    };
    let mut active_bounds: Vec<_> = (0..space.dim()).filter_map(find_bound).collect();
    active_bounds.sort_by(|a, b| fraction(b.0).total_cmp(&fraction(a.0)));
    html! {
        @if active_bounds.is_empty() {
            p.answer.good { b { "The best point is not on a bound." } }
        } @else {
            div.answer.warn[!is_negligible(active_bounds[0].0)] {
                b { "The best point is on " (pluralize(active_bounds.len(), "bound")) "." }
                " Widen a bound unless it is a real limit. A stored study keeps its trials."
                ul {
                    @for &(index, side, bound) in active_bounds.iter().take(MAX_LISTED_BOUNDS) {
                        @let param = &space.params()[index];
                        li {
                            code { (truncate_label(&param.name)) } " is at its " (side) " bound, "
                            (format_param_value(param, bound))
                            @if let Some(multiplier) = get_multiplier(index).filter(|&m| m > 0.0) {
                                ", with multiplier " (format_number(multiplier))
                            } @else if is_negligible(index) { ", but its importance is negligible" }
                        }
                    }
                    @if active_bounds.len() > MAX_LISTED_BOUNDS { li { "and " (pluralize(active_bounds.len() - MAX_LISTED_BOUNDS, "other")) } }
                }
            }
        }
    }
}
