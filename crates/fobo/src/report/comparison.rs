//! One comparison of several studies with the same goals.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use maud::{Markup, html};

use super::chart::{CATEGORY_COUNT, Chart, Color, Mark, build_steps};
use super::format::{
    format_cost, format_integer, format_param_value, format_variant, pluralize, truncate_label,
};
use super::history::Progress;
use super::objective::Objective;
use super::scale::Scale;
use crate::analysis::has_varying_costs;
use crate::error::{Result, require};
use crate::study::{CostUnit, Study};
use crate::trial::{State, Trial};
use crate::vector::select_lowest;

const MAX_STUDIES: usize = 100;
/// The limit on the parameters in the table of best points.
const MAX_PARAMS: usize = 50;

struct Entry<'a> {
    name: String,
    study: &'a Study,
    objectives: Vec<Objective<'a>>,
    front: Vec<&'a Trial>,
    progress: Progress,
    /// `None` beyond the studies with the best values, which have a color and a legend entry each.
    color: Option<Color>,
}

pub fn render_sections(studies: &[&Study]) -> Result<Markup> {
    let count = studies.len();
    require!(count <= MAX_STUDIES, "a comparison takes at most {MAX_STUDIES} studies, got {count}");
    let names = list_names(studies);
    let format_goals = |study: &Study| {
        Vec::from_iter(study.settings().goals.iter().map(format_variant)).join(", ")
    };
    for (study, name) in studies.iter().zip(&names) {
        let [expected, actual] = [studies[0], study].map(format_goals);
        let first = &names[0];
        require!(
            actual == expected,
            "the goals differ: {first} has {expected}, and {name} has {actual}"
        );
    }
    let entries = build_entries(studies, names);
    let objective_count = entries[0].objectives.len();
    Ok(html! {
        @for entry in entries.iter().filter(|entry| !entry.study.damage().is_empty()) {
            p.answer.warn { b { (entry.name) " is damaged." } " Only what could be read is compared." }
        }
        section #comparison {
            h2 { "Which study did best?" }
            (render_summary(&entries))
            @for index in 0..objective_count { (build_progress_chart(&entries, index)) }
            p.note { "Each line is one run. Runs that differ only in their seed can differ widely." }
        }
        @if objective_count > 1 {
            section #front {
                h2 { "The Pareto fronts" }
                div.tall.panels[objective_count > 2].narrow[objective_count == 2] {
                    @for x in 0..objective_count {
                        @for y in x + 1..objective_count { (build_front_chart(&entries, [x, y])) }
                    }
                }
            }
        } @else { (render_best_points(&entries)) }
    })
}

/// Each store's path without the directories that all of them share.
fn list_names(studies: &[&Study]) -> Vec<String> {
    let paths = Vec::from_iter(studies.iter().filter_map(|study| study.path()));
    let mut parents = paths.first().into_iter().flat_map(|path| path.ancestors().skip(1));
    let shared = parents.find(|parent| paths.iter().all(|path| path.starts_with(parent)));
    let file_names = HashSet::<_>::from_iter(paths.iter().map(|path| path.file_name()));
    let shorten = |path: &Path| -> Option<PathBuf> {
        let is_unique = file_names.len() == paths.len();
        Some(if is_unique {
            path.file_name()?.into()
        } else {
            path.strip_prefix(shared?).ok()?.into()
        })
    };
    let format_name = |(study, position): (&&Study, usize)| match study.path().and_then(shorten) {
        Some(path) => path.display().to_string(),
        None => format!("study {position}"),
    };
    studies.iter().zip(1..).map(format_name).collect()
}

/// Whether the studies with results measure cost alike, and their trials differ in it.
fn is_compared_by_cost(studies: &[&Study]) -> bool {
    let started = studies.iter().filter(|study| study.list_charged_trials().next().is_some());
    let units = Vec::from_iter(started.map(|study| study.cost_unit()));
    units.iter().all(|&unit| unit == units[0])
        && has_varying_costs(studies.iter().flat_map(|study| study.trials()))
}

/// Colors follow the order of the arguments, so that a study keeps its own while it is watched.
fn build_entries<'a>(studies: &[&'a Study], names: Vec<String>) -> Vec<Entry<'a>> {
    let sign = studies[0].settings().goals[0].sign();
    let get_loss = |index: usize| {
        studies[index].best().and_then(Trial::value).map_or(f64::INFINITY, |y| sign * y)
    };
    let mut colored = select_lowest((0..studies.len()).map(|i| (get_loss(i), i)), CATEGORY_COUNT);
    colored.sort_unstable();
    let is_by_cost = is_compared_by_cost(studies);
    let build_entry = |(index, (&study, name)): (usize, (&&'a Study, String))| Entry {
        name,
        study,
        objectives: Objective::list(study),
        front: if study.settings().goals.len() > 1 { study.pareto_front() } else { Vec::new() },
        progress: if is_by_cost {
            Progress::from_costs(study)
        } else {
            Progress::from_numbers(study)
        },
        color: colored.binary_search(&index).ok().map(Color::Category),
    };
    studies.iter().zip(names).enumerate().map(build_entry).collect()
}

impl Entry<'_> {
    fn add_series(&self, chart: &mut Chart, mark: Mark, points: Vec<(f64, f64)>) {
        let label = if self.color.is_some() { &self.name } else { "" };
        chart.add_points(mark, self.color.unwrap_or(Color::Faint), label, points);
    }

    fn get_best_value(&self, index: usize) -> Option<f64> {
        Some(self.objectives[index].get_value(self.objectives[index].get_best_trial()?))
    }
}

fn render_summary(entries: &[Entry]) -> Markup {
    let objectives = &entries[0].objectives;
    let trials = || entries.iter().flat_map(|entry| entry.study.trials());
    let mut states = vec![State::Pruned, State::Failed, State::Running];
    states.retain(|&state| trials().any(|trial| trial.state() == state));
    let has_costs = entries.iter().any(|e| e.study.cost_unit() != CostUnit::Trials)
        || has_varying_costs(trials());
    let render_best = |entry: &Entry, index: usize| {
        let (objective, sign) = (&entry.objectives[index], objectives[index].goal.sign());
        let Some(value) = entry.get_best_value(index) else { return html! { td { "none" } } };
        let is_best = entries
            .iter()
            .filter_map(|e| e.get_best_value(index))
            .all(|other| sign * value <= sign * other);
        html! { td.best[is_best] title=(format!("{value:?}")) { (objective.format_value(value)) } }
    };
    html! {
        div.scroll { table {
            thead { tr {
                th { "study" }
                @for objective in objectives { th { "best " (objective.name) } }
                @if objectives.len() > 1 { th { "front" } } @else { th { "in trial" } }
                th { "trials" }
                @if has_costs { th { "cost" } }
                @for state in &states { th { (format_variant(state)) } }
                th { "method" } th { "seed" }
            } }
            tbody {
                @for entry in entries {
                    @let (study, settings) = (entry.study, entry.study.settings());
                    tr {
                        td { (entry.name) }
                        @for index in 0..objectives.len() { (render_best(entry, index)) }
                        @if objectives.len() > 1 { td { (format_integer(entry.front.len())) } }
                        @else { td { @if let Some(best) = study.best() { (best.number) } } }
                        td { (format_integer(study.trials().len())) }
                        @if has_costs { td { (format_cost(study.spent_cost(), study.cost_unit())) } }
                        @for &state in &states {
                            td { (format_integer(study.trials().iter().filter(|t| t.state() == state).count())) }
                        }
                        td { (format_variant(settings.method)) }
                        td { @if let Some(seed) = settings.seed { (seed) } }
                    }
                }
            }
        } }
    }
}

fn build_progress_chart(entries: &[Entry], index: usize) -> Chart {
    let records =
        Vec::from_iter(entries.iter().map(|e| e.progress.list_records(&e.objectives[index])));
    let inliers = entries.iter().zip(&records).flat_map(|(entry, records)| {
        records.iter().map(|record| record.1).filter(|&y| entry.objectives[index].scale.contains(y))
    });
    let longest = entries
        .iter()
        .map(|e| &e.progress)
        .fold(&entries[0].progress, |a, b| if b.end > a.end { b } else { a });
    let title = format!("best {}", entries[0].objectives[index].format_title());
    let mut chart = longest.build_chart(&title, Scale::from_values(inliers));
    for (entry, records) in entries.iter().zip(&records) {
        entry.add_series(&mut chart, Mark::Line, build_steps(records, entry.progress.end));
        let end = records.last().map(|record| (entry.progress.end, record.1));
        chart.add_points(Mark::Dots, entry.color.unwrap_or(Color::Faint), "", end);
    }
    chart.series.sort_by_key(|series| series.color != Color::Faint);
    chart
}

fn build_front_chart(entries: &[Entry], indices: [usize; 2]) -> Chart {
    let list_values = |entry: &Entry, index: usize| {
        Vec::from_iter(entry.front.iter().map(|trial| entry.objectives[index].get_value(trial)))
    };
    let [x, y] =
        indices.map(|i| Scale::from_values(entries.iter().flat_map(|e| list_values(e, i))));
    let [x_title, y_title] = indices.map(|index| entries[0].objectives[index].format_title());
    let mut chart = Chart::new(&x_title, x, &y_title, y);
    for entry in entries {
        let [x, y] = indices.map(|index| list_values(entry, index));
        entry.add_series(&mut chart, Mark::Dots, x.into_iter().zip(y).collect());
    }
    chart.series.sort_by_key(|series| series.color != Color::Faint);
    chart
}

fn render_best_points(entries: &[Entry]) -> Markup {
    let points =
        Vec::from_iter(entries.iter().filter_map(|e| Some((&e.name, &e.study.best()?.params))));
    let mut seen = HashSet::new();
    let names = points.iter().flat_map(|(_, point)| point.named()).map(|(name, _)| name);
    let names = Vec::from_iter(names.filter(|&name| seen.insert(name)));
    html! {
        @if !points.is_empty() {
            section #best {
                h2 { "The best points" }
                div.scroll { table {
                    thead { tr { th { "parameter" } @for (name, _) in &points { th { (name) } } } }
                    tbody {
                        @for &name in names.iter().take(MAX_PARAMS) {
                            tr {
                                td { (truncate_label(name)) }
                                @for (_, point) in &points {
                                    td {
                                        @if let Some(index) = point.space().position(name) {
                                            (format_param_value(&point.space().params()[index], point[index]))
                                        }
                                    }
                                }
                            }
                        }
                    }
                } }
                @if names.len() > MAX_PARAMS {
                    p.note { "The table holds the first " (MAX_PARAMS) " of " (pluralize(names.len(), "parameter")) "." }
                }
            }
        }
    }
}
