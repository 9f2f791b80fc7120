//! Draws a chart: marks in an SVG that stretches to any width, and labels in HTML, which do not.

use std::collections::HashSet;
use std::fmt::Write;

use maud::{Markup, Render, html};

use super::chart::{Chart, Mark, Point, Series};
use super::format::format_variant;

/// The side of the SVG's grid.
const GRID_SIZE: f64 = 1000.0;
/// Dots closer than this on the grid are drawn once.
const DOT_SPACING: u32 = 8;
/// More dots than this are drawn smaller.
const MAX_LARGE_DOTS: usize = 400;

impl Render for Chart {
    fn render(&self) -> Markup {
        let (x_ticks, y_ticks) = (self.x.compute_ticks(), self.y.compute_ticks());
        let grid_lines =
            y_ticks.iter().map(|(y, _)| format!("M0 {}H{GRID_SIZE}", self.to_pixel((0.0, *y)).1));
        let max_label_width =
            y_ticks.iter().map(|(_, text)| text.chars().count()).max().unwrap_or(0);
        let format_left = |x: f64| format!("left:{:.1}%;", 100.0 * self.x.compute_position(x));
        let format_bottom = |y: f64| format!("bottom:{:.1}%;", 100.0 * self.y.compute_position(y));
        let legend = Vec::from_iter(self.series.iter().filter(|series| !series.label.is_empty()));
        let description = match self.x_title.as_str() {
            "" => self.y_title.clone(),
            x_title => format!("{} against {x_title}", self.y_title),
        };
        html! {
            figure.chart style={ "--rows:" (y_ticks.len()) } {
                div.y-title { (self.y_title) }
                div.y-ticks style={ "--width:" (max_label_width) "ch" } {
                    @for (y, text) in &y_ticks { span style=(format_bottom(*y)) { (text) } }
                }
                div.plot {
                    svg viewBox={ "0 0 " (GRID_SIZE) " " (GRID_SIZE) } preserveAspectRatio="none" role="img"
                        aria-label=(description) {
                        path.rule d=(grid_lines.collect::<String>()) {}
                        @for series in &self.series { (self.render_series(series)) }
                    }
                    @for annotation in &self.annotations {
                        @let (x, y) = annotation.point;
                        span class=(format_variant(annotation.side)) style={ (format_left(x)) (format_bottom(y)) } {
                            (annotation.text)
                        }
                    }
                }
                @if !x_ticks.is_empty() {
                    div.x-ticks { @for (x, text) in &x_ticks { span style=(format_left(*x)) { (text) } } }
                    div.x-title { (self.x_title) }
                }
                @if !legend.is_empty() {
                    figcaption {
                        @for series in legend { span { i class=(format_class(series)) {} (series.label) } }
                    }
                }
            }
        }
    }
}

impl Chart {
    fn render_series(&self, series: &Series) -> Markup {
        let class = format_class(series);
        if !matches!(series.mark, Mark::Dots | Mark::SmallDots | Mark::Rings) {
            let paths = series.paths.iter().map(|path| self.format_path(path));
            return html! {
                // Translucent lines darken where they overlap only if each is its own element.
                @if series.mark == Mark::ThinLine { @for path in paths { path class=(class) d=(path) {} } }
                @else { path class=(class) d=(paths.collect::<String>()) {} }
            };
        }
        let mut occupied = HashSet::new();
        let pixels = series.paths.iter().flatten().map(|&point| self.to_pixel(point));
        let distinct = pixels.filter(|(x, y)| occupied.insert((x / DOT_SPACING, y / DOT_SPACING)));
        let path: String = distinct.map(|(x, y)| format!("M{x} {y}h.1")).collect();
        html! {
            path class={ (class) @if occupied.len() > MAX_LARGE_DOTS { " dense" } } d=(path) {}
            @if series.mark == Mark::Rings { path.dots.background d=(path) {} }
        }
    }

    fn to_pixel(&self, (x, y): Point) -> (u32, u32) {
        let to_grid = |fraction: f64| (GRID_SIZE * fraction).round() as u32;
        (to_grid(self.x.compute_position(x)), to_grid(1.0 - self.y.compute_position(y)))
    }

    /// A path of one pixel is closed, which draws it as a dot.
    fn format_path(&self, points: &[Point]) -> String {
        let mut pixels = Vec::from_iter(points.iter().map(|&point| self.to_pixel(point)));
        pixels.dedup();
        let mut path = String::new();
        for (x, y) in &pixels {
            let _ = write!(path, "{}{x} {y}", if path.is_empty() { 'M' } else { ' ' });
        }
        path.extend((pixels.len() == 1).then_some('z'));
        path
    }
}

/// The classes of `page.css` that style a series.
fn format_class(series: &Series) -> String {
    format!("{} {}", format_variant(series.mark), series.color)
}
