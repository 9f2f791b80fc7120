//! The value of each trial and the best so far, against the progress of the study.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, Point, build_steps};
use super::format::{get_cost_title, pluralize};
use super::objective::Objective;
use super::scale::Scale;
use crate::analysis::has_varying_costs;
use crate::study::{CostUnit, Study};
use crate::trial::{Origin, State, Trial};

/// The position of each trial along the x axis.
pub struct Progress {
    /// `None` if the positions are the trials' numbers.
    cost_unit: Option<CostUnit>,
    /// By trial number.
    positions: Vec<f64>,
    pub end: f64,
}

impl Progress {
    /// Against cost if the trials differ in cost, and otherwise against their numbers.
    pub fn new(study: &Study) -> Self {
        if has_varying_costs(study.trials()) {
            Self::from_costs(study)
        } else {
            Self::from_numbers(study)
        }
    }

    pub fn from_numbers(study: &Study) -> Self {
        let positions = Vec::from_iter((0..study.trials().len()).map(|number| number as f64));
        Self { cost_unit: None, end: positions.last().copied().unwrap_or(0.0), positions }
    }

    /// A trial stands at the total cost of the trials that had ended when it did.
    pub fn from_costs(study: &Study) -> Self {
        let (mut positions, mut end) = (vec![f64::NAN; study.trials().len()], 0.0);
        for trial in study.list_charged_trials() {
            end += trial.cost();
            positions[trial.number] = end;
        }
        Self { cost_unit: Some(study.cost_unit()), positions, end }
    }

    /// An empty chart whose x axis covers the progress.
    pub fn build_chart(&self, y_title: &str, y: Scale) -> Chart {
        match self.cost_unit {
            Some(unit) => Chart::new(get_cost_title(unit), Scale::from_zero(self.end), y_title, y),
            None => Chart::new("trial", Scale::from_count(self.end as usize + 1), y_title, y),
        }
    }

    /// The position and the value of each trial that improved on all before it.
    pub fn list_records(&self, objective: &Objective) -> Vec<Point> {
        // From the best down, a record is a trial that came before all the better ones.
        let mut records: Vec<Point> = Vec::new();
        for trial in objective.ranked_trials.iter().filter(|trial| trial.can_be_best()) {
            let position = self.positions[trial.number];
            if records.last().is_none_or(|&(later, _)| position < later) {
                records.push((position, objective.get_value(trial)));
            }
        }
        records.reverse();
        records
    }
}

pub fn render_figure(objective: &Objective) -> Markup {
    let is_clipped = |trial: &&&Trial| !objective.scale.contains(objective.get_value(trial));
    let clipped_count = objective.ranked_trials.iter().filter(is_clipped).count();
    html! {
        (build_chart(objective))
        @if clipped_count > 0 { p.note { "Drawn at the edge: " (pluralize(clipped_count, "value")) " beyond the axis." } }
    }
}

/// The series of the trials, in the order of drawing.
const SERIES: [(&str, Color); 9] = [
    ("failed", Color::Failed),
    ("outside the space", Color::Faint),
    ("infeasible", Color::Faint),
    ("low fidelity", Color::LowFidelity),
    ("pruned", Color::Pruned),
    ("user-provided", Color::Given),
    ("initial design", Color::Plain),
    ("exploration", Color::Random),
    ("model", Color::Model),
];

fn get_series_label(trial: &Trial) -> Option<&'static str> {
    Some(match trial.origin {
        _ if trial.state() == State::Running => return None,
        _ if trial.state() == State::Failed => "failed",
        _ if !trial.in_space => "outside the space",
        _ if !trial.is_feasible() => "infeasible",
        _ if !trial.params.is_full_fidelity() => "low fidelity",
        _ if trial.state() == State::Pruned => "pruned",
        Origin::Given | Origin::Added => "user-provided",
        Origin::Global | Origin::Local => "model",
        origin if origin.is_exploration() => "exploration",
        _ => "initial design",
    })
}

pub fn build_chart(objective: &Objective) -> Chart {
    let progress = Progress::new(objective.study);
    let (title, worst) = (objective.format_title(), objective.goal.sign() * f64::INFINITY);
    let mut chart = progress.build_chart(&title, objective.scale.clone());
    for (label, color) in SERIES {
        let trials = objective.study.trials().iter().filter(|t| get_series_label(t) == Some(label));
        let get_height =
            |t: &Trial| if t.outcome.is_some() { objective.get_value(t) } else { worst };
        chart.add_points(
            Mark::Dots,
            color,
            label,
            trials.map(|t| (progress.positions[t.number], get_height(t))),
        );
    }
    let steps = build_steps(&progress.list_records(objective), progress.end);
    chart.add_points(Mark::Line, Color::Foreground, "best so far", steps);
    chart
}
