//! Which of the earlier studies of a warm start helped.

use maud::{Markup, html};

use super::chart::Chart;
use super::format::{format_percent, pluralize, truncate_label, truncate_row_label};
use crate::history::SourceWeight;
use crate::study::Study;

const MAX_BARS: usize = 20;
/// The limit on the studies that the answer names.
const MAX_NAMES: usize = 3;
/// An earlier study has helped if its predictions have this rank correlation with the values, and
/// the search gives it this weight.
const MIN_CORRELATION: f64 = 0.3;
const MIN_WEIGHT: f64 = 0.01;
/// With fewer results, a high correlation is often chance.
const MIN_RESULTS: usize = 8;

pub fn render_section(study: &Study) -> Markup {
    let sources = rank_sources(study);
    let Some(chart) = build_bars(&sources) else { return html! {} };
    let is_helpful = |source: &&SourceWeight| {
        source.weight >= MIN_WEIGHT && source.rank_correlation >= Some(MIN_CORRELATION)
    };
    let results =
        study.trials().iter().filter(|t| t.outcome.is_some() && t.params.is_full_fidelity());
    let can_tell = results.count() >= MIN_RESULTS
        && sources.iter().any(|source| source.rank_correlation.is_some());
    let helpful = Vec::from_iter(sources.iter().filter(|source| can_tell && is_helpful(source)));
    let names = Vec::from_iter(helpful.iter().take(MAX_NAMES).map(|s| truncate_label(&s.name)));
    html! {
        section #warm-start {
            h2 { "Which earlier studies helped?" }
            p.answer.good[!helpful.is_empty()] {
                @if !can_tell {
                    "There are too few results to tell."
                } @else if helpful.is_empty() {
                    b { "None helped." } " No earlier study predicts this one's values."
                } @else {
                    b {
                        (names.join(", "))
                        @if helpful.len() > MAX_NAMES { " and " (pluralize(helpful.len() - MAX_NAMES, "other")) }
                        " helped."
                    }
                }
            }
            div.rows.narrow { (chart) }
            p.note {
                "Each earlier study's present weight in the model. ρ is the rank correlation between "
                "its predictions and this study's values. "
                @if sources.len() > MAX_BARS { "The chart holds the first " (MAX_BARS) " of " (sources.len()) "." }
            }
        }
    }
}

pub fn build_chart(study: &Study) -> Option<Chart> {
    build_bars(&rank_sources(study))
}

fn rank_sources(study: &Study) -> Vec<SourceWeight> {
    let mut sources = study.weigh_sources();
    sources.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    sources
}

fn build_bars(sources: &[SourceWeight]) -> Option<Chart> {
    let build_bar = |source: &SourceWeight| {
        let correlation = source.rank_correlation.map(|rho| format!(", ρ {rho:.2}"));
        let annotation = format_percent(source.weight) + &correlation.unwrap_or_default();
        (truncate_row_label(&source.name), source.weight, annotation)
    };
    let bars = Vec::from_iter(sources.iter().take(MAX_BARS).map(build_bar));
    (!bars.is_empty()).then(|| Chart::from_bars("weight", &bars))
}
