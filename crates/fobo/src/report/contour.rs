//! A filled contour of the model over its two most important numeric parameters.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark, Point};
use super::format::truncate_label;
use super::objective::Objective;
use super::scale::{Scale, interpolate};
use crate::space::Domain;
use crate::trial::Trial;
use crate::vector::quantile;

/// The steps along each side of the grid.
const GRID_STEPS: u32 = 40;
/// The limit on the trials that are drawn. More would hide the contours.
const MAX_DOTS: usize = 300;
/// The fraction of the plane within each contour, one for each shade of `page.css`. They are
/// denser near the best values, where the detail matters.
const AREA_FRACTIONS: [f64; 7] = [1.0, 0.75, 0.5, 0.3, 0.15, 0.06, 0.015];

/// A point of the plane, with the predicted loss.
type Node = (Point, f64);

pub fn render_figure(objective: &Objective) -> Markup {
    let Some((chart, anchor)) = build_chart(objective) else { return html! {} };
    html! {
        div.narrow.tall { (chart) }
        p.note {
            "The model's " (objective.name) " over the two most important numeric parameters"
            @if objective.study.space().free_dim() > 2 { ", with the others held at trial " (anchor.number) }
            ". Dots are " @if objective.ranked_trials.len() > MAX_DOTS { "the best " } "trials."
        }
    }
}

/// The chart, and the trial at which the other parameters are held. `None` unless some trial has
/// two numeric parameters that matter.
pub fn build_chart<'a>(objective: &Objective<'a>) -> Option<(Chart, &'a Trial)> {
    let (space, sign, model) =
        (objective.study.space(), objective.goal.sign(), objective.get_model()?);
    let params = space.params();
    let is_numeric = |&index: &usize| !matches!(params[index].domain, Domain::Choice(_));
    let mut indices =
        objective.get_importances().iter().map(|&(index, _)| index).filter(is_numeric);
    let select_active_trials = |a: usize, b: usize| {
        let has_both = move |t: &&Trial| {
            t.params.is_full_fidelity() && !t.params[a].is_nan() && !t.params[b].is_nan()
        };
        objective.ranked_trials.iter().copied().filter(has_both)
    };
    let a = indices.next()?;
    let (b, anchor) = indices.find_map(|b| Some((b, select_active_trials(a, b).next()?)))?;
    let (x_scale, x_ends) = Scale::from_param(&anchor.params, a)?;
    let (y_scale, y_ends) = Scale::from_param(&anchor.params, b)?;

    let unit = space.encode(&anchor.params);
    let point = |i: u32, j: u32| {
        let mut unit = unit.clone();
        [unit[a], unit[b]] =
            [interpolate(x_ends, i, GRID_STEPS), interpolate(y_ends, j, GRID_STEPS)];
        space.decode(&unit)
    };
    let row = |j: u32| {
        let points: Vec<_> = (0..=GRID_STEPS).map(|i| point(i, j)).collect();
        let prediction = points.iter().zip(model.predict_in_space(&points));
        prediction
            .map(|(point, prediction)| ((point[a], point[b]), sign * prediction.value))
            .collect()
    };
    let grid: Vec<Vec<Node>> = (0..=GRID_STEPS).map(row).collect();

    let [x_title, y_title] = [a, b].map(|index| truncate_label(&params[index].name));
    let mut chart = Chart::new(&x_title, x_scale, &y_title, y_scale);
    for (shade, fraction) in AREA_FRACTIONS.into_iter().enumerate() {
        let level = quantile(grid.iter().flatten().map(|node| node.1), fraction)?;
        let key = format!(
            "{} {}",
            if sign > 0.0 { '≤' } else { '≥' },
            objective.format_value(sign * level)
        );
        chart.add_paths(Mark::Area, Color::Shade(shade), &key, compute_sublevel_set(&grid, level));
    }
    let dots = select_active_trials(a, b).take(MAX_DOTS).map(|t| (t.params[a], t.params[b]));
    chart.add_points(Mark::SmallDots, Color::Foreground, "", dots);
    chart.add_ring((anchor.params[a], anchor.params[b]));
    Some((chart, anchor))
}

/// The part of the plane at or below a level, as a polygon for each cell of the grid. Cells of
/// a row that lie wholly below it are joined.
fn compute_sublevel_set(grid: &[Vec<Node>], level: f64) -> impl Iterator<Item = Vec<Point>> {
    grid.windows(2).flat_map(move |rows| {
        let cell = |i: usize| [rows[0][i], rows[0][i + 1], rows[1][i + 1], rows[1][i]];
        let is_full = |&i: &usize| cell(i).iter().all(|node| node.1 <= level);
        let cells: Vec<usize> = (0..rows[0].len() - 1).collect();
        let outline = |run: &[usize]| {
            let (first, last) = (cell(run[0]), cell(run[run.len() - 1]));
            clip_cell([first[0], last[1], last[2], first[3]], level)
        };
        Vec::from_iter(cells.chunk_by(|a, b| is_full(a) && is_full(b)).map(outline))
    })
}

/// The corners of a rectangle that are at or below a level, and where its sides cross it.
fn clip_cell(corners: [Node; 4], level: f64) -> Vec<Point> {
    let mut shape = Vec::new();
    for (index, &((x, y), loss)) in corners.iter().enumerate() {
        let ((next_x, next_y), next_loss) = corners[(index + 1) % 4];
        shape.extend((loss <= level).then_some((x, y)));
        if (loss <= level) != (next_loss <= level) {
            let fraction = (level - loss) / (next_loss - loss);
            shape.push((x + fraction * (next_x - x), y + fraction * (next_y - y)));
        }
    }
    shape
}
