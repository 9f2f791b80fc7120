//! Model diagnostics: the gradient check and leave-one-out cross-validation.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark};
use super::format::{format_percent, pluralize};
use super::objective::{MIN_MODEL_TRIALS, Objective, render_each};
use crate::analysis::Prediction;
use crate::study::Study;
use crate::trial::Trial;
use crate::vector::{quantile, rank_correlation};

/// The rank correlations from which predictions count as good and as fair.
const GOOD_CORRELATION: f64 = 0.8;
const FAIR_CORRELATION: f64 = 0.4;
/// The limit on the intervals that the chart draws.
const MAX_INTERVALS: usize = 120;

pub fn render_section(study: &Study, objectives: &[Objective]) -> Markup {
    html! {
        section #diagnostics {
            h2 { "How accurate is the model?" }
            (render_gradient_check(study, objectives[0].ranked_trials.len()))
            (render_each(objectives, render_cross_validation))
        }
    }
}

fn render_gradient_check(study: &Study, complete_count: usize) -> Markup {
    let mut outcomes = study.trials().iter().filter_map(|trial| trial.outcome.as_ref());
    html! {
        @match study.believes_gradients() {
            Some(true) if complete_count < MIN_MODEL_TRIALS => p {
                "Gradients are consistent with the values so far, but there are few values."
            },
            Some(true) => p.answer.good {
                b { "Gradients are consistent with the values." }
            },
            Some(false) => p.answer.warn {
                b { "Gradients are inconsistent with the values." } " They are ignored while that "
                "lasts. Check them against finite differences."
            },
            None if outcomes.any(|outcome| outcome.direction.is_some()) => p {
                "Only directional derivatives were provided. They are not checked against the values."
            },
            None => p { "No gradients were provided." },
        }
    }
}

/// A trial's value, and what the other trials predict for it.
struct HeldOutTrial<'a> {
    trial: &'a Trial,
    value: f64,
    prediction: Prediction,
}

fn predict_held_out<'a>(objective: &Objective<'a>) -> Option<Vec<HeldOutTrial<'a>>> {
    let build_entry = |(number, prediction): (usize, Prediction)| {
        let trial = &objective.study.trials()[number];
        HeldOutTrial { trial, value: objective.get_value(trial), prediction }
    };
    Some(objective.get_model()?.leave_one_out().into_iter().map(build_entry).collect())
}

fn render_cross_validation(objective: &Objective) -> Markup {
    let Some(held_out) = predict_held_out(objective) else {
        return html! { p { "There is no model to check. One needs " (MIN_MODEL_TRIALS) " complete trials" @if objective.study.space().get_fidelity_costs().is_some() { " at full fidelity" } "." } };
    };
    let Some(overall) = compute_correlation(held_out.iter()) else {
        return html! { p { "The values do not vary, so there is nothing to predict." } };
    };
    // Points that a model chose lie close to others, and are easier to predict than the rest.
    let explored = held_out.iter().filter(|entry| entry.trial.origin.is_exploration());
    let has_enough_exploration =
        (MIN_MODEL_TRIALS..held_out.len()).contains(&explored.clone().count());
    let exploration_correlation = compute_correlation(explored).filter(|_| has_enough_exploration);
    let worst = exploration_correlation
        .map_or(overall, |exploration_correlation| exploration_correlation.min(overall));
    let covered =
        held_out.iter().filter(|t| (t.prediction.low..=t.prediction.high).contains(&t.value));
    html! {
        p.answer.good[worst >= GOOD_CORRELATION].warn[worst < FAIR_CORRELATION] {
            b {
                @if worst >= GOOD_CORRELATION { "The model predicts well." }
                @else if worst >= FAIR_CORRELATION { "The model predicts moderately well." }
                @else if overall >= FAIR_CORRELATION { "The model predicts poorly away from its own trials." }
                @else { "The model predicts poorly." }
            }
            " Each of " (pluralize(held_out.len(), "trial")) " was predicted from the others. The rank "
            "correlation with the observed values is " (format!("{overall:.2}"))
            @if let Some(exploration_correlation) = exploration_correlation { " (" (format!("{exploration_correlation:.2}")) " on the exploration trials)" }
            ", and " (format_percent(covered.count() as f64 / held_out.len() as f64))
            " lie within their 95% intervals."
            @if worst < FAIR_CORRELATION { " Its importances and slices are unreliable." }
        }
        div.narrow { (build_scatter(&held_out, objective)) }
    }
}

pub fn build_chart(objective: &Objective) -> Option<Chart> {
    let held_out = predict_held_out(objective)?;
    compute_correlation(held_out.iter()).map(|_| build_scatter(&held_out, objective))
}

fn build_scatter(held_out: &[HeldOutTrial], objective: &Objective) -> Chart {
    let values = || held_out.iter().map(|entry| entry.value);
    let ends = [0.0, 1.0].into_iter().filter_map(|fraction| quantile(values(), fraction));
    let interval = |entry: &HeldOutTrial| {
        vec![(entry.value, entry.prediction.low), (entry.value, entry.prediction.high)]
    };
    let sample = held_out.iter().step_by(held_out.len().div_ceil(MAX_INTERVALS));
    let scale = objective.scale.clone().limit_log_range();
    let x_title = format!("observed {}", objective.name);
    let mut chart = Chart::new(&x_title, scale.clone(), "predicted from the other trials", scale);
    chart.add_paths(Mark::ThinLine, Color::Model, "95% interval", sample.map(interval));
    chart.add_points(Mark::DashedLine, Color::Plain, "perfect", ends.map(|end| (end, end)));
    chart.add_points(
        Mark::Dots,
        Color::Model,
        "",
        held_out.iter().map(|t| (t.value, t.prediction.value)),
    );
    chart
}

fn compute_correlation<'a>(held_out: impl Iterator<Item = &'a HeldOutTrial<'a>>) -> Option<f64> {
    rank_correlation(held_out.map(|entry| (entry.value, entry.prediction.value)))
}
