//! One self-contained HTML page with the results of a study. Each section has its own file.

mod baseline;
mod best;
mod chart;
mod comparison;
mod constraints;
mod contour;
mod curves;
mod diagnostics;
mod figure;
mod format;
mod history;
mod objective;
mod outcomes;
mod parallel;
mod parameters;
mod residuals;
mod sample;
mod savings;
mod scale;
mod svg;
mod table;
mod timeline;
mod warm_start;

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::error::{Error, Result};
use crate::study::{CostUnit, Study};
use crate::trial::State;
use format::{format_variant, pluralize};
use objective::Objective;

/// Makes the browser enforce that the page loads no resource.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const MAX_DAMAGE_MESSAGES: usize = 20;

impl Study {
    /// An HTML page on the trials so far: the best point, how the search compares with random
    /// search, what the model has learned, and a table of trials. It needs no other file and no
    /// network.
    pub fn report(&self) -> String {
        render_study(self, None)
    }
}

/// The [report](Study::report) of one study, or one comparison of up to 100 studies with the same
/// goals.
///
/// With a `refresh_interval`, a browser reloads the page from its file that often, and keeps the
/// reader's scroll position. Replace the file by a rename, so that no reload reads a part of it.
pub fn render_report(studies: &[&Study], refresh_interval: Option<Duration>) -> Result<String> {
    match studies {
        [] => Err(Error::Invalid("`studies` is empty: a report needs at least one".into())),
        [study] => Ok(render_study(study, refresh_interval)),
        _ => {
            let sections = comparison::render_sections(studies)?;
            Ok(render_page(
                "Comparison",
                &format!("{} studies", studies.len()),
                &sections,
                refresh_interval,
            ))
        }
    }
}

fn render_study(study: &Study, refresh_interval: Option<Duration>) -> String {
    let file = study.path().and_then(|path| path.file_name());
    let title = file.map_or("Study".into(), |name| name.to_string_lossy());
    let sections = render_sections(study, &Objective::list(study));
    render_page(&title, &format_summary(study), &sections, refresh_interval)
}

fn render_page(
    title: &str,
    summary: &str,
    sections: &Markup,
    refresh_interval: Option<Duration>,
) -> String {
    // A longer delay overflows a browser's timer, which then fires at once.
    let refresh_ms = refresh_interval.map(|interval| interval.as_millis().min(i32::MAX as u128));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · fobo report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body data-refresh-ms=[refresh_ms] {
                header {
                    h1 { (title) }
                    p.note {
                        (summary) " · fobo " (env!("CARGO_PKG_VERSION"))
                        @if refresh_ms.is_some() { " · live" }
                    }
                }
                main { (sections) }
                script { (PreEscaped(include_str!("table.js"))) (PreEscaped(include_str!("refresh.js"))) }
            }
        }
    };
    page.into_string()
}

fn render_sections(study: &Study, objectives: &[Objective]) -> Markup {
    let front =
        if objectives.len() > 1 { study.pareto_front() } else { Vec::from_iter(study.best()) };
    let stationarity = study.compute_stationarity();
    html! {
        (render_damage(study.damage()))
        (best::render_section(study, objectives, &front, stationarity.as_ref()))
        (residuals::render_section(study))
        (savings::render_section(study, objectives))
        (warm_start::render_section(study))
        @if !objectives[0].ranked_trials.is_empty() {
            (baseline::render_section(study, objectives))
            (diagnostics::render_section(study, objectives))
            (parameters::render_section(study, objectives, stationarity.as_ref()))
        }
        @if objectives.len() > 1 && !front.is_empty() { (outcomes::render_front(objectives, &front)) }
        (constraints::render_section(study, stationarity.as_ref()))
        (outcomes::render_failures(study))
        (timeline::render_section(study))
        @if !study.trials().is_empty() { (table::render_section(study, objectives, &front)) }
    }
}

fn render_damage(damage: &[String]) -> Markup {
    html! {
        @if !damage.is_empty() {
            div #damage .answer.warn {
                b { "The store is damaged." } " This report covers only what could be read."
                ul {
                    @for message in damage.iter().take(MAX_DAMAGE_MESSAGES) { li { (message) } }
                    @if damage.len() > MAX_DAMAGE_MESSAGES {
                        li { "and " (pluralize(damage.len() - MAX_DAMAGE_MESSAGES, "other")) }
                    }
                }
            }
        }
    }
}

fn format_summary(study: &Study) -> String {
    let (trials, settings) = (study.trials(), study.settings());
    let mut facts = vec![pluralize(trials.len(), "trial")];
    for state in [State::Pruned, State::Failed, State::Running] {
        let count = trials.iter().filter(|trial| trial.state() == state).count();
        facts.extend(
            (count > 0)
                .then(|| format!("{} {}", format::format_integer(count), format_variant(state))),
        );
    }
    if study.cost_unit() != CostUnit::Trials {
        facts.push(format!("cost {}", format::format_cost(study.spent_cost(), study.cost_unit())));
    }
    facts.push(pluralize(study.space().dim(), "parameter"));
    if study.space().has_candidates() {
        facts.push(pluralize(study.space().count_candidates(), "candidate"));
    }
    facts.push(format!("method {}", format_variant(settings.method)));
    facts.extend(settings.seed.map(|seed| format!("seed {seed}")));
    facts.join(" · ")
}
