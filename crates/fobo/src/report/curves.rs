//! The learning curves, and how well their early values predicted the final ones.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, Point};
use super::format::{format_integer, pluralize};
use super::objective::Objective;
use super::sample::sample_evenly;
use super::scale::Scale;
use crate::trial::{State, Trial};
use crate::vector::{quantile, rank_correlation};

/// The limits on the drawn curves: of the best trials, of running ones, and an even sample of all.
const MAX_BEST_CURVES: usize = 15;
const MAX_RUNNING_CURVES: usize = 30;
const MAX_SAMPLED_CURVES: usize = 120;
/// A longer curve is drawn by the best report in each of this many intervals.
const MAX_CURVE_POINTS: usize = 100;
/// The axis omits values whose gap to the best exceeds this multiple of the gaps' 90% quantile, so
/// that a diverging curve does not flatten the others.
const OUTLIER_RATIO: f64 = 3.0;
/// The limits on the pairs behind a rank correlation, whose cost is quadratic in their number.
pub const MIN_PAIRS: usize = 5;
pub const MAX_PAIRS: usize = 300;
/// The number of geometrically spaced steps at which the correlation is computed.
const CORRELATION_STEPS: i32 = 20;
/// The rank correlation from which early values count as a good predictor, and the least that
/// later steps may have. Between the two, a dip is likely to be sampling noise.
const GOOD_CORRELATION: f64 = 0.8;
const FAIR_CORRELATION: f64 = 0.6;

pub fn render_figures(objective: &Objective) -> Markup {
    let Some(chart) = build_curve_chart(objective) else { return html! {} };
    let drawn_count = select_drawn_trials(objective).len();
    let curve_count = objective.study.trials().iter().filter(|t| !t.curve.is_empty()).count();
    html! {
        (chart)
        @if drawn_count < curve_count {
            p.note {
                "The chart holds " (format_integer(drawn_count)) " of " (pluralize(curve_count, "curve"))
                ": the best, the running ones and a sample of the others."
            }
        }
        @if let Some(correlations) = EarlyCorrelations::new(objective) { (correlations.render()) }
        @else {
            p {
                "It takes " (MIN_PAIRS) " complete curves with different values to say how well "
                "early values predict final ones."
            }
        }
    }
}

fn select_drawn_trials<'a>(objective: &Objective<'a>) -> Vec<&'a Trial> {
    let trials = objective.study.trials();
    let all = Vec::from_iter(trials.iter().filter(|trial| !trial.curve.is_empty()));
    let best = objective.ranked_trials.iter().filter(|t| !t.curve.is_empty()).take(MAX_BEST_CURVES);
    let running = all.iter().rev().filter(|t| t.state() == State::Running).take(MAX_RUNNING_CURVES);
    let sample = sample_evenly(&all, MAX_SAMPLED_CURVES);
    let numbers = BTreeSet::from_iter(best.chain(running).chain(&sample).map(|trial| trial.number));
    numbers.into_iter().map(|number| &trials[number]).collect()
}

fn list_reports<'a>(
    trial: &'a Trial,
    objective: &Objective,
) -> impl Iterator<Item = Point> + use<'a> {
    let index = objective.index;
    trial.curve.iter().map(move |(step, values)| (step as f64, values[index]))
}

/// The first report, the last, and the best of each interval between them.
fn thin_curve(trial: &Trial, objective: &Objective) -> Vec<Point> {
    let reports =
        Vec::from_iter(list_reports(trial, objective).filter(|report| !report.1.is_nan()));
    let (sign, chunk_size) =
        (objective.goal.sign(), reports.len().div_ceil(MAX_CURVE_POINTS).max(1));
    let chunks = reports.chunks(chunk_size);
    let best = chunks
        .filter_map(|chunk| chunk.iter().min_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1))));
    let mut points =
        Vec::from_iter(reports.first().into_iter().chain(best).chain(reports.last()).copied());
    points.dedup();
    points
}

pub fn build_curve_chart(objective: &Objective) -> Option<Chart> {
    let trials = select_drawn_trials(objective);
    let curves = Vec::from_iter(trials.iter().map(|&trial| (trial, thin_curve(trial, objective))));
    let points = || curves.iter().flat_map(|curve| &curve.1);
    let sign = objective.goal.sign();
    let losses = || points().map(|point| sign * point.1).filter(|loss| loss.is_finite());
    let (best, typical) = (quantile(losses(), 0.0)?, quantile(losses(), 0.9)?);
    let is_inlier = |loss: &f64| typical == best || loss - best <= OUTLIER_RATIO * (typical - best);
    let values = Scale::from_values(losses().filter(is_inlier).map(|loss| sign * loss));
    let steps = Scale::from_count(points().fold(0.0, |last, point| point.0.max(last)) as usize);

    let mut chart = Chart::new("step", steps, &objective.format_title(), values);
    let styles = [
        (State::Failed, Color::Failed, "failed"),
        (State::Pruned, Color::Pruned, "pruned"),
        (State::Complete, Color::Model, "complete"),
        (State::Running, Color::Random, "running"),
    ];
    let select_curves =
        |state| curves.iter().filter(move |curve| curve.0.state() == state).map(|curve| &curve.1);
    for (state, color, label) in styles {
        chart.add_paths(Mark::ThinLine, color, label, select_curves(state).cloned());
        // A dot shows where a curve stopped, and is all that a curve of one step has.
        let ends =
            select_curves(state).filter(|curve| state != State::Complete || curve.len() == 1);
        chart.add_points(
            Mark::SmallDots,
            color,
            "",
            ends.filter_map(|curve| curve.last().copied()),
        );
    }
    if let Some(best) = objective.get_best_trial() {
        let label = format!("trial {}, the best", best.number);
        chart.add_points(Mark::Line, Color::Foreground, &label, thin_curve(best, objective));
    }
    Some(chart)
}

pub fn build_correlation_chart(objective: &Objective) -> Option<Chart> {
    Some(EarlyCorrelations::new(objective)?.build_chart())
}

/// Spearman's coefficient between the best value up to a step and the final value, by step.
struct EarlyCorrelations {
    objective_name: String,
    trial_count: usize,
    last_step: f64,
    complete: Vec<Point>,
    /// Of the exploration trials alone, which no pruner or model selected. Empty if they are few.
    exploration: Vec<Point>,
}

impl EarlyCorrelations {
    fn new(objective: &Objective) -> Option<Self> {
        let has_curve = |trial: &&Trial| trial.has_final_value() && !trial.curve.is_empty();
        let trials = Vec::from_iter(objective.study.trials().iter().filter(has_curve));
        let all_steps =
            trials.iter().map(|trial| trial.curve.steps()).max_by_key(|steps| steps.len())?;
        let compute_index = |position: i32| {
            let exponent = f64::from(position) / f64::from(CORRELATION_STEPS - 1);
            (all_steps.len() as f64).powf(exponent).round() as usize - 1
        };
        let mut steps =
            Vec::from_iter((0..CORRELATION_STEPS).map(|i| all_steps[compute_index(i)] as f64));
        steps.dedup();
        let explored = Vec::from_iter(trials.iter().copied().filter(|t| t.origin.is_exploration()));
        let is_subset = explored.len() < trials.len();
        let complete = correlate_by_step(&trials, &steps, objective);
        (!complete.is_empty()).then(|| Self {
            objective_name: objective.name.clone(),
            trial_count: trials.len().min(MAX_PAIRS),
            last_step: steps[steps.len() - 1],
            complete,
            exploration: if is_subset {
                correlate_by_step(&explored, &steps, objective)
            } else {
                Vec::new()
            },
        })
    }

    fn build_chart(&self) -> Chart {
        let points = || self.complete.iter().chain(&self.exploration);
        let correlations = Scale::from_values(points().map(|point| point.1).chain([0.0, 1.0]));
        let steps = Some(Scale::from_values(points().map(|point| point.0.max(1.0))));
        let steps =
            steps.filter(Scale::is_log).unwrap_or(Scale::from_count(self.last_step as usize));
        let title = format!("rank correlation with the final {}", self.objective_name);
        let mut chart = Chart::new("step", steps, &title, correlations);
        chart.add_points(Mark::Line, Color::Random, "exploration trials", self.exploration.clone());
        chart.add_points(Mark::Line, Color::Model, "complete trials", self.complete.clone());
        chart.add_points(Mark::Dots, Color::Model, "", self.complete.clone());
        chart
    }

    fn render(&self) -> Markup {
        // Pruning hides the slow starters among the complete trials, so the lower line decides.
        let take_lower = |&(step, correlation): &Point| {
            let explored = self.exploration.iter().find(|point| point.0 == step);
            (step, explored.map_or(correlation, |point| point.1.min(correlation)))
        };
        let lower = Vec::from_iter(self.complete.iter().map(take_lower));
        let (first_step, first_correlation) = self.complete[0];
        let fair = lower.iter().rev().take_while(|point| point.1 >= FAIR_CORRELATION);
        let good = fair.filter(|point| point.1 >= GOOD_CORRELATION);
        let good_step = good.last().map(|point| point.0).filter(|&step| step < self.last_step);
        let is_early = good_step.is_some_and(|step| step <= self.last_step / 2.0);
        html! {
            p.answer.good[is_early] {
                b {
                    @if let Some(step) = good_step {
                        "Values predict the final ones well from step " (format_integer(step as usize))
                        " of " (format_integer(self.last_step as usize)) "."
                    } @else if lower[0].1 >= FAIR_CORRELATION { "Early values predict the final ones moderately well." }
                    @else { "Early values predict the final ones poorly." }
                }
                " At step " (format_integer(first_step as usize)) " the rank correlation is "
                (format!("{first_correlation:.2}")) ", over " (pluralize(self.trial_count, "complete trial")) "."
            }
            div.narrow.short { (self.build_chart()) }
            p.note {
                "Each trial counts with its best value up to the step. Pruned trials have no final "
                "value, so the complete ones are a biased sample. Exploration trials are not."
            }
        }
    }
}

/// Omits the steps that fewer than `MIN_PAIRS` trials have reached with a finite value.
fn correlate_by_step(trials: &[&Trial], steps: &[f64], objective: &Objective) -> Vec<Point> {
    let sign = objective.goal.sign();
    let mut pairs_by_step = vec![Vec::new(); steps.len()];
    for trial in sample_evenly(trials, MAX_PAIRS) {
        let (mut reports, mut best) = (list_reports(trial, objective).peekable(), f64::INFINITY);
        for (&step, pairs) in steps.iter().zip(&mut pairs_by_step) {
            while let Some((_, value)) = reports.next_if(|report| report.0 <= step) {
                best = if value.is_finite() { best.min(sign * value) } else { best };
            }
            pairs.extend(best.is_finite().then(|| (best, sign * objective.get_value(trial))));
        }
    }
    let usable = steps.iter().zip(pairs_by_step).filter(|(_, pairs)| pairs.len() >= MIN_PAIRS);
    usable.filter_map(|(&step, pairs)| Some((step, rank_correlation(pairs)?))).collect()
}
