//! The best point, and whether the search is still improving.

use maud::{Markup, html};

use super::format::{
    format_digits, format_exact_value, format_integer, get_group_name, pluralize, truncate_label,
};
use super::history;
use super::objective::{Objective, render_each};
use crate::analysis::Stationarity;
use crate::study::Study;
use crate::trial::{State, Trial};

/// Progress is not assessed with fewer finished trials.
const MIN_PROGRESS_TRIALS: usize = 8;
/// "Recent" is this fraction of the finished trials.
const RECENT_FRACTION: f64 = 0.25;
/// A difference below this fraction of `Objective::typical_gap` is negligible.
const NEGLIGIBLE_GAIN: f64 = 1e-3;
/// A point with more parameters than this is collapsed.
const MAX_EXPANDED_PARAMS: usize = 24;

pub fn render_section(
    study: &Study,
    objectives: &[Objective],
    front: &[&Trial],
    stationarity: Option<&Stationarity>,
) -> Markup {
    let finished: Vec<&Trial> =
        study.trials().iter().filter(|t| t.state() != State::Running).collect();
    let recent =
        &finished[finished.len() - (RECENT_FRACTION * finished.len() as f64).ceil() as usize..];
    html! {
        section #best {
            h2 { "What is the best point?" }
            @if study.best().is_none() { p.answer.warn { (explain_missing_best(study)) } }
            @else if objectives.len() > 1 { (render_front_progress(front, recent)) }
            @if !objectives[0].ranked_trials.is_empty() {
                (render_each(objectives, |objective| html! {
                    @if let Some(best) = objective.get_best_trial() {
                        p.headline { b { (objective.format_value(objective.get_value(best))) } " in trial " (best.number) @if best.state() == State::Pruned { ", which was pruned" } }
                        (render_point(best))
                        @if objectives.len() == 1 { (render_recommendation(study, objective, best)) }
                        @if let Some(stationarity) = stationarity { (render_stationarity(stationarity)) }
                        @if finished.len() < MIN_PROGRESS_TRIALS {
                            p.answer { "It is too early to say whether the search is improving." }
                        } @else {
                            (render_progress(objective, best, recent))
                        }
                    }
                    (history::render_figure(objective))
                }))
            }
        }
    }
}

fn explain_missing_best(study: &Study) -> &'static str {
    let has_state = |state| study.trials().iter().any(|trial| trial.state() == state);
    let results = || study.trials().iter().filter(|trial| trial.outcome.is_some());
    if results().any(|trial| trial.is_feasible()) {
        "No feasible trial is at full fidelity, so there is no best point yet."
    } else if results().any(|trial| trial.in_space) {
        "No trial is feasible, so there is no best point yet."
    } else if results().next().is_some() {
        "No result lies in the present space, so there is no best point yet."
    } else if has_state(State::Failed) {
        "Every finished trial has failed. The reasons are below."
    } else if has_state(State::Running) {
        "No trial has finished yet."
    } else {
        "The study has no trials yet."
    }
}

/// A trial's active parameters with all their digits. A vector is one flat list.
pub fn render_point(trial: &Trial) -> Markup {
    let params = trial.params.space().params().iter().zip(trial.params.iter().copied());
    let active = Vec::from_iter(params.filter(|(_, x)| !x.is_nan()));
    let list = html! {
        dl.point {
            @for group in active.chunk_by(|a, b| get_group_name(a.0) == get_group_name(b.0)) {
                @let is_vector = group[0].0.vector_shape.is_some();
                @let values = group.iter().map(|&(param, x)| format_exact_value(param, x));
                div.vector[is_vector] {
                    dt { (truncate_label(get_group_name(group[0].0))) }
                    dd { @if is_vector { "[" } (Vec::from_iter(values).join(", ")) @if is_vector { "]" } }
                }
            }
        }
    };
    html! {
        @if active.len() > MAX_EXPANDED_PARAMS {
            details { summary { (pluralize(active.len(), "parameter")) } (list) }
        } @else { (list) }
    }
}

fn render_stationarity(stationarity: &Stationarity) -> Markup {
    html! {
        p.answer.good[stationarity.is_stationary].warn[!stationarity.is_stationary] {
            b { "The best point is " @if !stationarity.is_stationary { "not " } "stationary." }
            " Its first-order optimality is " (format_digits(stationarity.optimality, 2))
            ", or " (format_digits(stationarity.relative_optimality, 2)) " on a relative scale. "
            @if stationarity.is_stationary { "A better local optimum may exist elsewhere." }
            @else {
                "A small step can still improve it, unless a predicate, a failure or a "
                "non-smooth objective is in the way."
            }
        }
    }
}

/// Empty unless the study is known to be noisy, or the model attributes a substantial part of the
/// best value to noise.
fn render_recommendation(study: &Study, objective: &Objective, best: &Trial) -> Markup {
    let is_noise_biased = objective.get_model().is_some_and(|model| {
        let prediction = model.predict_in_space(std::slice::from_ref(&best.params))[0].value;
        objective.goal.sign() * (prediction - objective.get_value(best))
            > 10.0 * NEGLIGIBLE_GAIN * objective.typical_gap
    });
    html! {
        @if (is_noise_biased || study.is_noisy()) && let Some(recommendation) = study.recommendation() {
            @let prediction = recommendation.prediction;
            p {
                "The values look noisy or rough, and the best one may be biased by noise. The model "
                "recommends " b { "trial " (recommendation.number) } ", where it predicts "
                (objective.format_value(prediction.value)) " (95% interval " (objective.format_value(prediction.low))
                " to " (objective.format_value(prediction.high)) ")."
            }
            @if recommendation.number != best.number { (render_point(&study.trials()[recommendation.number])) }
        }
    }
}

fn render_progress(objective: &Objective, best: &Trial, recent: &[&Trial]) -> Markup {
    let is_earlier = |trial: &&&Trial| trial.number < recent[0].number && trial.can_be_best();
    let before =
        objective.ranked_trials.iter().find(is_earlier).map(|trial| objective.get_value(trial));
    let (now, span) = (objective.get_value(best), pluralize(recent.len(), "trial"));
    html! {
        @match before {
            None => p.answer.good {
                b { "Still improving." } " The first feasible point came in the last " (span) "."
            },
            Some(before) if before == now => p.answer {
                b { "Not improving." } " None of the last " (span) " did better than trial "
                (best.number) "."
            },
            Some(before) if (before - now).abs() < NEGLIGIBLE_GAIN * objective.typical_gap => p.answer {
                b { "Levelling off." } " The last " (span) " gained "
                (format_digits((before - now).abs(), 2))
                ", which is small relative to the spread of the values."
            },
            Some(before) => p.answer.good {
                b { "Still improving." } " The last " (span) " took the best from "
                (objective.format_value(before)) " to " (objective.format_value(now)) "."
            },
        }
    }
}

fn render_front_progress(front: &[&Trial], recent: &[&Trial]) -> Markup {
    let new_count = front.iter().filter(|trial| trial.number >= recent[0].number).count();
    html! {
        p.answer {
            "With several objectives there is a front of best trade-offs. It holds "
            b { (pluralize(front.len(), "trial")) } ", of which " (format_integer(new_count)) " came in the last "
            (pluralize(recent.len(), "trial")) ". Here is the best trial for each objective alone."
        }
    }
}
