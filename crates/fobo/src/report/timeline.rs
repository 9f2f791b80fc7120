//! When the trials ran, with a row for each worker.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, build_bar};
use super::format::{format_duration, format_integer, format_percent, pluralize, select_time_unit};
use super::scale::Scale;
use crate::study::Study;
use crate::trial::{State, Trial};
use crate::vector::quantile;

/// Only the latest trials are drawn. More would be narrower than a pixel.
const MAX_BARS: usize = 1000;
/// With more workers, the rows get a numeric axis in place of a label each.
const MAX_LABELED_WORKERS: usize = 16;
/// A store rounds a start and a duration to a microsecond each.
const ROUNDING_SECONDS: f64 = 2e-6;
/// A shorter time without a running trial is never left out.
const MIN_OMITTED_SECONDS: f64 = 10.0;
/// The gap that separates consecutive bars, as a fraction of the axis, and at most of its bar.
const GAP_FRACTIONS: [f64; 2] = [0.004, 0.2];

/// A stretch of time in which a trial ran. A trial that was paused has several.
struct TrialPeriod<'a> {
    trial: &'a Trial,
    /// `None` for a trial that no run claimed.
    worker_slot: Option<usize>,
    started_at: SystemTime,
    /// `None` while it lasts.
    duration: Option<Duration>,
}

struct Bar {
    state: State,
    is_open: bool,
    worker: usize,
    /// In seconds along the axis.
    start: f64,
    end: f64,
}

struct Timeline {
    bars: Vec<Bar>,
    trial_count: usize,
    worker_count: usize,
    has_slots: bool,
    /// The length of the axis, in seconds.
    length: f64,
    /// The position and the duration of each idle period that is left out.
    interruptions: Vec<(f64, f64)>,
    is_truncated: bool,
}

pub fn render_section(study: &Study) -> Markup {
    let Some(timeline) = Timeline::new(study) else { return html! {} };
    let Timeline {
        bars,
        trial_count,
        has_slots,
        worker_count,
        length,
        interruptions,
        is_truncated,
    } = &timeline;
    let busy_seconds: f64 = bars.iter().map(|bar| bar.end - bar.start).sum();
    html! {
        section #timeline {
            h2 { "Were the workers busy?" }
            p {
                @if *is_truncated { "The latest " } (pluralize(*trial_count, "trial")) " ran in "
                (format_duration(*length))
                @if *worker_count > 1 { ", up to " (format_integer(*worker_count)) " at once" } ". "
                @if *length > 0.0 {
                    "Evaluations took " b { (format_percent(busy_seconds / length / *worker_count as f64)) }
                    " of the workers' time."
                }
            }
            div.rows[*worker_count <= MAX_LABELED_WORKERS] { (timeline.build_chart()) }
            p.note {
                @if !has_slots { "Each trial is drawn in the first row that was free when it started. " }
                @if !interruptions.is_empty() {
                    "The axis leaves out " (format_duration(interruptions.iter().map(|gap| gap.1).sum()))
                    " in which no trial ran."
                }
            }
        }
    }
}

pub fn build_chart(study: &Study) -> Option<Chart> {
    Some(Timeline::new(study)?.build_chart())
}

impl Timeline {
    fn new(study: &Study) -> Option<Self> {
        let mut periods = Vec::from_iter(study.trials().iter().flat_map(list_periods));
        periods.sort_by_key(|period| period.started_at);
        let is_truncated = periods.len() > MAX_BARS;
        let periods = &periods[periods.len().saturating_sub(MAX_BARS)..];
        let origin = periods.first()?.started_at;
        let to_bar = |period: &TrialPeriod| {
            let start = period.started_at.duration_since(origin).unwrap_or_default().as_secs_f64();
            let end = start + period.duration.unwrap_or_default().as_secs_f64();
            let (state, is_open) = (period.trial.state(), period.duration.is_none());
            Bar { state, is_open, worker: period.worker_slot.unwrap_or(0), start, end }
        };
        let mut bars = Vec::from_iter(periods.iter().map(to_bar));
        // A running trial extends to the latest event. Its worker may have died long before now.
        let last_end = bars.iter().fold(0.0, |last, bar| bar.end.max(last));
        bars.iter_mut().filter(|bar| bar.is_open).for_each(|bar| bar.end = last_end);
        let has_slots = periods.iter().all(|period| period.worker_slot.is_some());
        if !has_slots {
            assign_workers(&mut bars);
        }
        let worker_count = bars.iter().map(|bar| bar.worker + 1).max()?;
        let trial_count = HashSet::<usize>::from_iter(periods.iter().map(|p| p.trial.number)).len();
        let interruptions = remove_interruptions(&mut bars);
        let length = bars.iter().fold(0.0, |last, bar| bar.end.max(last));
        Some(Self {
            bars,
            trial_count,
            has_slots,
            worker_count,
            length,
            interruptions,
            is_truncated,
        })
    }

    fn build_chart(&self) -> Chart {
        let (unit_seconds, unit) = select_time_unit(self.length);
        let workers = match self.worker_count {
            count @ ..=MAX_LABELED_WORKERS => Scale::from_labels((0..count).map(|w| w.to_string())),
            count => Scale::from_count(count - 1),
        };
        let times = Scale::from_zero(self.length / unit_seconds);
        let mut chart = Chart::new(&format!("time ({unit})"), times, "worker", workers);
        let styles = [
            (State::Complete, Color::Model, "complete"),
            (State::Pruned, Color::Pruned, "pruned"),
            (State::Failed, Color::Failed, "failed"),
            (State::Running, Color::Random, "running"),
        ];
        for (state, color, label) in styles {
            let rectangles = self.bars.iter().filter(|bar| bar.state == state).map(|bar| {
                let gap =
                    (GAP_FRACTIONS[0] * self.length).min(GAP_FRACTIONS[1] * (bar.end - bar.start));
                build_bar([bar.start, bar.end - gap].map(|t| t / unit_seconds), bar.worker as f64)
            });
            chart.add_paths(Mark::Area, color, label, rectangles);
        }
        let positions = self.interruptions.iter().map(|gap| gap.0 / unit_seconds);
        let lines = positions.map(|x| vec![(x, f64::NEG_INFINITY), (x, f64::INFINITY)]);
        chart.add_paths(Mark::DashedLine, Color::Foreground, "interruption", lines);
        chart
    }
}

fn list_periods(trial: &Trial) -> impl Iterator<Item = TrialPeriod<'_>> {
    let claimed = trial.periods.iter().map(|p| (Some(p.worker_slot), p.started_at, p.duration));
    let unclaimed = trial.started_at.filter(|_| trial.periods.is_empty());
    let periods = claimed.chain(unclaimed.map(|started_at| (None, started_at, trial.duration)));
    // The end of an abandoned trial is unknown.
    let known = periods.filter(|period| period.2.is_some() || trial.state() == State::Running);
    known.map(move |(worker_slot, started_at, duration)| TrialPeriod {
        trial,
        worker_slot,
        started_at,
        duration,
    })
}

/// Gives each bar, in the order of their starts, the lowest free worker.
fn assign_workers(bars: &mut [Bar]) {
    let mut ends: Vec<f64> = Vec::new();
    for bar in bars {
        let free = ends.iter().position(|&end| end <= bar.start + ROUNDING_SECONDS);
        bar.worker = free.unwrap_or(ends.len());
        ends.resize(ends.len().max(bar.worker + 1), 0.0);
        ends[bar.worker] = if bar.is_open { f64::INFINITY } else { bar.end };
    }
}

/// Closes the idle periods that would take more of the axis than all the busy ones, as the time
/// between a run and its resumption does.
fn remove_interruptions(bars: &mut [Bar]) -> Vec<(f64, f64)> {
    let mut last_end = 0.0;
    let gaps = Vec::from_iter(bars.iter().map(|bar| {
        let gap = (bar.start - last_end).max(0.0);
        last_end = bar.end.max(last_end);
        gap
    }));
    // The usual gap between trials counts as part of the run.
    let ordinary_gap = quantile(gaps.iter().copied(), 0.5).unwrap_or(0.0);
    let busy_seconds = last_end - gaps.iter().sum::<f64>() + ordinary_gap * gaps.len() as f64;
    let (mut interruptions, mut shift) = (Vec::new(), 0.0);
    for (bar, gap) in bars.iter_mut().zip(gaps) {
        if gap > busy_seconds.max(MIN_OMITTED_SECONDS) {
            shift += gap;
            interruptions.push((bar.start - shift, gap));
        }
        (bar.start, bar.end) = (bar.start - shift, bar.end - shift);
    }
    interruptions
}
