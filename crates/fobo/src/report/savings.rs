//! What pruning and low fidelities saved.

use std::collections::HashMap;

use maud::{Markup, html};

use super::curves::{self, MAX_PAIRS, MIN_PAIRS};
use super::format::{
    format_cost, format_integer, format_param_value, format_percent, pluralize, truncate_label,
};
use super::objective::{Objective, render_each};
use super::sample::sample_evenly;
use crate::study::Study;
use crate::trial::{State, Trial};
use crate::vector::rank_correlation;

pub fn render_section(study: &Study, objectives: &[Objective]) -> Markup {
    let has_curves = study.trials().iter().any(|trial| !trial.curve.is_empty());
    let has_fidelity =
        study.space().get_fidelity_costs().is_some() && !objectives[0].ranked_trials.is_empty();
    html! {
        @if has_curves || has_fidelity {
            section #savings {
                h2 { @if has_curves { "What did early stopping save?" } @else { "What did low fidelities save?" } }
                (render_saving(study))
                @if has_fidelity { (render_fidelities(study, objectives)) }
                @if has_curves { (render_each(objectives, curves::render_figures)) }
            }
        }
    }
}

fn render_saving(study: &Study) -> Markup {
    let trials = Vec::from_iter(study.list_charged_trials());
    let pruned_count = trials.iter().filter(|trial| trial.state() == State::Pruned).count();
    let low_count = trials.iter().filter(|trial| !trial.params.is_full_fidelity()).count();
    if pruned_count + low_count == 0 {
        return html! { p { "So far every trial has run in full." } };
    }
    let cost: f64 = trials.iter().map(|trial| trial.cost()).sum();
    let full_cost =
        estimate_full_cost(study, &trials).filter(|&full| full > cost && full.is_finite());
    html! {
        p.answer.good[full_cost.is_some()] {
            @if let Some(full_cost) = full_cost { b { "About " (format_percent(1.0 - cost / full_cost)) " of the cost was saved." } " " }
            "Of " (pluralize(trials.len(), "finished trial")) ", "
            @if pruned_count > 0 { (format_integer(pruned_count)) @if pruned_count == 1 { " was" } @else { " were" } " pruned" }
            @if pruned_count > 0 && low_count > 0 { " and " }
            @if low_count > 0 { (format_integer(low_count)) " ran at a low fidelity" }
            ". The total cost is " (format_cost(cost, study.cost_unit()))
            @if let Some(full_cost) = full_cost {
                ", against " (format_cost(full_cost, study.cost_unit())) " had each trial run in full"
            } "."
        }
    }
}

/// What the trials would have cost at full fidelity and without pruning. A pruned trial keeps its
/// own cost per step. `None` while the length of a full curve is unknown.
fn estimate_full_cost(study: &Study, trials: &[&Trial]) -> Option<f64> {
    let compute_mean = |values: Vec<f64>| {
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    let complete = || trials.iter().filter(|trial| trial.has_final_value());
    // Complete curves may end before `max_steps`.
    let step_counts =
        complete().filter(|t| !t.curve.is_empty()).map(|t| t.curve.step_count() as f64);
    let full_steps =
        compute_mean(step_counts.collect()).or(study.settings().max_steps.map(|n| n as f64));
    let mean_cost = compute_mean(complete().map(|trial| trial.cost()).collect());
    let estimate = |trial: &&Trial| {
        let mut cost = trial.cost();
        if trial.state() == State::Pruned {
            cost *= (full_steps? / trial.curve.step_count().max(1) as f64).max(1.0);
        }
        let fidelity = study.space().get_fidelity_costs().zip(trial.params.get_fidelity_level());
        Some(match fidelity.filter(|_| !trial.params.is_full_fidelity()) {
            Some((costs, level)) => {
                mean_cost.unwrap_or(cost * costs[costs.len() - 1] / costs[level])
            }
            None => cost,
        })
    };
    trials.iter().map(estimate).sum()
}

fn render_fidelities(study: &Study, objectives: &[Objective]) -> Markup {
    let params = study.space().params();
    let Some(param) = params.iter().find(|param| !param.fidelity_costs.is_empty()) else {
        return html! {};
    };
    let mut trials_by_level = vec![Vec::new(); param.fidelity_costs.len()];
    for trial in study.list_charged_trials() {
        trials_by_level[trial.params.get_fidelity_level().unwrap_or(0)].push(trial);
    }
    // The coordinates do not depend on the fidelity.
    let to_key = |trial: &Trial| {
        Vec::from_iter(study.space().encode(&trial.params).into_iter().map(f64::to_bits))
    };
    let complete = study.trials().iter().filter(|trial| trial.has_final_value());
    let full_by_point = HashMap::<_, _>::from_iter(complete.map(|trial| (to_key(trial), trial)));
    let render_correlations = |trials: &[&Trial]| {
        let low =
            trials.iter().filter(|t| t.state() == State::Complete && !t.params.is_full_fidelity());
        let pairs = Vec::from_iter(
            low.filter_map(|&trial| Some((trial, *full_by_point.get(&to_key(trial))?))),
        );
        let sample = sample_evenly(&pairs, MAX_PAIRS);
        html! {
            td { @if !pairs.is_empty() { (format_integer(pairs.len())) } }
            @for objective in objectives {
                @let values = sample.iter().map(|(low, full)| (objective.get_value(low), objective.get_value(full)));
                td {
                    @if pairs.len() >= MIN_PAIRS && let Some(rho) = rank_correlation(values) { (format!("{rho:.2}")) }
                    @else if !trials[0].params.is_full_fidelity() { "unknown" }
                }
            }
        }
    };
    html! {
        div.scroll { table {
            thead { tr {
                th { (truncate_label(&param.name)) } th { "trials" } th { "cost" } th { "pairs" }
                @for objective in objectives { th { "correlation" @if objectives.len() > 1 { " of " (objective.name) } } }
            } }
            tbody {
                @for (level, trials) in trials_by_level.iter().enumerate().filter(|entry| !entry.1.is_empty()) {
                    tr {
                        td { (format_param_value(param, level as f64)) }
                        td { (format_integer(trials.len())) }
                        td { (format_cost(trials.iter().map(|trial| trial.cost()).sum(), study.cost_unit())) }
                        (render_correlations(trials))
                    }
                }
            }
        } }
        p.note {
            "A pair is a point that was evaluated at this level and at the last. From " (MIN_PAIRS)
            " pairs, their rank correlation shows how well the level predicts the true objective."
        }
    }
}
