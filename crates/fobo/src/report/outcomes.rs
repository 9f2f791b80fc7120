//! The Pareto front, and failures with their reasons.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark};
use super::format::{pluralize, truncate};
use super::objective::Objective;
use super::scale::Scale;
use crate::study::Study;
use crate::trial::Trial;

/// Limits on the listed failure reasons, the characters of each, and its trial numbers.
const MAX_REASONS: usize = 10;
const MAX_REASON_CHARS: usize = 600;
const MAX_EXAMPLES: usize = 8;

/// A chart for each pair of objectives, unless the front is empty.
pub fn build_front_charts(objectives: &[Objective], front: &[&Trial]) -> Vec<Chart> {
    let front_numbers: HashSet<usize> = front.iter().map(|trial| trial.number).collect();
    let is_dominated =
        |trial: &&&Trial| trial.can_be_best() && !front_numbers.contains(&trial.number);
    let build_chart = |(x, y): (&Objective, &Objective)| {
        let to_point = |trial: &&Trial| (x.get_value(trial), y.get_value(trial));
        let scale = |objective: &Objective| {
            let on_front = front.iter().map(|trial| objective.get_value(trial));
            let all = objective.ranked_trials.iter().map(|trial| objective.get_value(trial));
            Scale::from_values(all.filter(|&value| objective.scale.contains(value)).chain(on_front))
        };
        let mut chart = Chart::new(&x.format_title(), scale(x), &y.format_title(), scale(y));
        let infeasible = x.ranked_trials.iter().filter(|trial| !trial.is_feasible());
        chart.add_points(Mark::Dots, Color::Faint, "infeasible", infeasible.map(to_point));
        let dominated = x.ranked_trials.iter().filter(is_dominated);
        chart.add_points(Mark::Dots, Color::Plain, "dominated", dominated.map(to_point));
        chart.add_points(Mark::Dots, Color::Model, "on the front", front.iter().map(to_point));
        chart
    };
    let pairs =
        objectives.iter().flat_map(|x| objectives[x.index + 1..].iter().map(move |y| (x, y)));
    pairs.filter(|_| !front.is_empty()).map(build_chart).collect()
}

pub fn render_front(objectives: &[Objective], front: &[&Trial]) -> Markup {
    html! {
        section #front {
            h2 { "The Pareto front" }
            p {
                "The front holds " (pluralize(front.len(), "trial")) " that no other dominates. "
                "The table of trials marks them."
            }
            div.tall.panels[objectives.len() > 2].narrow[objectives.len() == 2] {
                @for chart in build_front_charts(objectives, front) { (chart) }
            }
        }
    }
}

pub fn render_failures(study: &Study) -> Markup {
    // Reasons that differ only in their numbers, such as the name of a log, form one group.
    let mut groups: HashMap<String, Vec<(usize, &str)>> = HashMap::new();
    for trial in study.trials() {
        if let Some(reason) = &trial.failure {
            let group =
                truncate(reason, MAX_REASON_CHARS).replace(|c: char| c.is_ascii_digit(), "");
            groups.entry(group).or_default().push((trial.number, reason));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| (Reverse(group.len()), group[0].0));
    html! {
        @if !groups.is_empty() {
            section #failures {
                h2 { "Failures" }
                @for group in groups.iter().take(MAX_REASONS) {
                    @let numbers = group.iter().take(MAX_EXAMPLES).map(|(number, _)| number.to_string());
                    p {
                        b { (pluralize(group.len(), "trial")) } " (" (Vec::from_iter(numbers).join(", "))
                        @if group.len() > MAX_EXAMPLES { ", …" }
                        @if group.iter().all(|failure| failure.1 == group[0].1) { ") failed with:" }
                        @else { ") failed with messages like:" }
                    }
                    pre { (truncate(group[0].1, MAX_REASON_CHARS)) }
                }
                @if groups.len() > MAX_REASONS {
                    p.note { "Not listed: " (pluralize(groups.len() - MAX_REASONS, "rarer reason")) "." }
                }
            }
        }
    }
}
