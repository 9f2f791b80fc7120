//! Whether the model beat random search, and by how much.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, Point, build_steps};
use super::format::{format_cost, format_integer, get_cost_title, pluralize};
use super::objective::{Objective, render_each};
use super::scale::Scale;
use crate::advantage::{Advantage, BaselineComparison, Interval, MIN_DISTINCT_VALUES, Verdict};
use crate::settings::Method;
use crate::study::Study;
use crate::trial::State;

/// The trial counts at which the curve of random search is drawn.
const CURVE_POINTS: usize = 40;
/// Larger lower bounds are shown as this one.
const MAX_SHOWN_BOUND: f64 = 1e6;

pub fn render_section(study: &Study, objectives: &[Objective]) -> Markup {
    html! {
        section #baseline {
            h2 { "Did the model beat random search?" }
            @if objectives.len() > 1 {
                p.note { "Each objective is judged alone, although the study pursued them all." }
            }
            (render_each(objectives, |objective| render_comparison(study, objective)))
        }
    }
}

fn render_comparison(study: &Study, objective: &Objective) -> Markup {
    let comparison = objective.compare_with_random_search();
    let advantage = comparison.summarize();
    let Advantage { verdict, trials, explored, .. } = advantage;
    // Beside a speed-up, a bound is informative only if it exceeds the trial count.
    let min_shown_bound = if advantage.speedup.is_some() { comparison.length } else { 2.0 };
    let finished_count =
        study.trials().iter().filter(|t| t.state() != State::Running && !t.is_abandoned()).count();
    let format_length = |length: f64| match comparison.trial_cost {
        Some(cost) => format!("a cost of {}", format_cost(length * cost, study.cost_unit())),
        None => pluralize(length as usize, "trial"),
    };
    html! {
        p.answer.good[verdict == Verdict::Ahead].warn[verdict == Verdict::Behind] { b { (advantage) } }
        p {
            @if verdict != Verdict::NoModel && let Some((value, after)) = comparison.get_best_explored() {
                "The best of " (pluralize(explored, "exploration trial")) " is " (objective.format_value(value))
                ", and the study was that good after " (format_length(after)) ". "
            }
            @if let Some(Interval { low, median, high }) = advantage.random_best {
                "With " (format_length(comparison.length)) ", random search would typically reach "
                (objective.format_value(median)) " (" (objective.format_value(low)) " to " (objective.format_value(high)) "). "
            }
            @if verdict == Verdict::TooFew {
                "An estimate needs " (MIN_DISTINCT_VALUES) " distinct feasible values from exploration, and the "
                "study has explored in " (format_integer(explored)) " of its " (pluralize(trials, "trial")) ". "
                @if study.settings().method == Method::Bo {
                    "The method bo explores only at its start: auto and hbo go on. "
                }
            }
            @if let Some(needs) = advantage.random_needs.filter(|&needs| needs >= min_shown_bound) {
                "To match the study's best, random search would typically need at least "
                (pluralize(round_down(needs), if comparison.trial_cost.is_some() { "full trial" } else { "trial" }))
                @if study.space().has_candidates() { "." } @else { ": no upper bound can be given." }
            }
        }
        @if let Some(chart) = build_chart(objective, &comparison) {
            (chart)
            p.note {
                "A speed-up of 2× means that the study got from half of its "
                @if comparison.trial_cost.is_some() { "cost what random search, running every trial in full, gets from all of it. " }
                @else { "trials what random search gets from all of them. " }
                "It is estimated from the exploration trials and the study's improvements on them. "
                @if finished_count > trials {
                    "The model had a head start of " (pluralize(finished_count - trials, "trial")) " that you "
                    "gave it or that came before the space changed. They do not count here."
                }
            }
        }
    }
}

/// To two significant digits.
fn round_down(needs: f64) -> usize {
    let needs = needs.min(MAX_SHOWN_BOUND) as usize;
    needs - needs % 10usize.pow(needs.ilog10().saturating_sub(1))
}

/// `None` without an estimate of the speed-up.
pub fn build_chart(objective: &Objective, comparison: &BaselineComparison) -> Option<Chart> {
    comparison.summarize().speedup?;
    let (length, unit) = (comparison.length, comparison.trial_cost.unwrap_or(1.0));
    // Random search gains fastest at the start, so the points are denser there.
    let compute_trial_count =
        |step| length.powf(step as f64 / CURVE_POINTS as f64).round().min(length);
    let estimate_best = |count| Some((unit * count, comparison.estimate_random_best(count)?));
    let random: Vec<(f64, Interval)> =
        (0..=CURVE_POINTS).map(compute_trial_count).filter_map(estimate_best).collect();
    let spans: Vec<_> = random.iter().map(|(count, best)| (*count, best.low, best.high)).collect();
    let medians: Vec<Point> = random.iter().map(|(count, best)| (*count, best.median)).collect();
    let records: Vec<Point> =
        comparison.get_records().map(|(count, value)| (unit * count, value)).collect();

    let values = records.iter().chain(&medians).map(|point| point.1);
    let scale = Scale::from_values(values.filter(|&value| objective.scale.contains(value)))
        .limit_log_range();
    let title = format!("best {}", objective.format_title());
    let (x_title, x) = match comparison.trial_cost {
        Some(_) => (get_cost_title(objective.study.cost_unit()), Scale::from_zero(unit * length)),
        None => ("trials", Scale::from_count(length as usize)),
    };
    let mut chart = Chart::new(x_title, x, &title, scale);
    chart.add_band(Color::Random, "90% interval", &spans);
    chart.add_points(Mark::Line, Color::Random, "random search, estimated", medians);
    chart.add_points(Mark::Line, Color::Model, "this study", build_steps(&records, unit * length));
    Some(chart)
}
