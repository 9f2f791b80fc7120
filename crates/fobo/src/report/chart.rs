//! A chart as plain data, in the user's units. `svg.rs` and Python's `fobo._plot` both draw it.

use std::fmt;

use serde::{Serialize, Serializer};

use super::scale::Scale;

/// The room for a character beside the longest bar, as a fraction of the axis on a phone.
const ANNOTATION_CHAR_WIDTH: f64 = 0.036;

pub type Point = (f64, f64);

/// How the paths of a series are drawn.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    Dots,
    SmallDots,
    /// Dots with an outline, which stand out from any background.
    Rings,
    Line,
    ThinLine,
    DashedLine,
    /// Opaque polygons.
    Area,
    /// Translucent polygons.
    Band,
}

/// A color by its role. Each renderer has its own palette.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Color {
    Model,
    Random,
    Given,
    Pruned,
    LowFidelity,
    Failed,
    Plain,
    Faint,
    Foreground,
    /// A level of a contour, from 0 (the worst) to 6.
    Shade(usize),
    /// One of `CATEGORY_COUNT` distinct colors.
    Category(usize),
}

pub const CATEGORY_COUNT: usize = 8;

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Color::Shade(level) => write!(f, "shade{level}"),
            Color::Category(index) => write!(f, "category{index}"),
            Color::LowFidelity => f.write_str("low-fidelity"),
            role => f.write_str(&format!("{role:?}").to_lowercase()),
        }
    }
}

impl Serialize for Color {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
pub struct Series {
    pub mark: Mark,
    pub color: Color,
    /// Its entry in the legend, or empty for none.
    pub label: String,
    /// Every coordinate is finite, but may lie beyond its axis.
    pub paths: Vec<Vec<Point>>,
}

/// The side of its point on which an annotation stands.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Above,
    Right,
}

#[derive(Serialize)]
pub struct Annotation {
    pub point: Point,
    pub side: Side,
    pub text: String,
}

#[derive(Serialize)]
pub struct Chart {
    pub x: Scale,
    pub y: Scale,
    pub x_title: String,
    pub y_title: String,
    /// In the order of drawing.
    pub series: Vec<Series>,
    pub annotations: Vec<Annotation>,
}

impl Chart {
    pub fn new(x_title: &str, x: Scale, y_title: &str, y: Scale) -> Self {
        let (x_title, y_title) = (x_title.into(), y_title.into());
        Self { x, y, x_title, y_title, series: Vec::new(), annotations: Vec::new() }
    }

    /// A horizontal bar for each name, from the top, with its length and its annotation.
    pub fn from_bars(title: &str, bars: &[(String, f64, String)]) -> Self {
        let longest =
            bars.iter().map(|bar| bar.1).filter(|&x| x > 0.0).reduce(f64::max).unwrap_or(1.0);
        let annotation_chars = bars.iter().map(|bar| bar.2.chars().count()).max().unwrap_or(0);
        let end = longest / (1.0 - ANNOTATION_CHAR_WIDTH * annotation_chars as f64);
        let names = Scale::from_labels(bars.iter().rev().map(|bar| bar.0.clone()));
        let mut chart = Self::new("", Scale::without_ticks(0.0, end), title, names);
        let rows = || bars.iter().rev().zip((0..).map(f64::from));
        let rectangles = rows().map(|(bar, row)| build_bar([0.0, bar.1], row));
        chart.add_paths(Mark::Area, Color::Model, "", rectangles);
        rows().for_each(|(bar, row)| chart.annotate((bar.1, row), Side::Right, &bar.2));
        chart
    }

    /// Adds a series, unless it has no point. An infinite coordinate becomes the end of its axis,
    /// and a point with a NaN is left out.
    pub fn add_paths(
        &mut self,
        mark: Mark,
        color: Color,
        label: &str,
        paths: impl IntoIterator<Item = Vec<Point>>,
    ) {
        let make_finite = |path: Vec<Point>| {
            let points = path.into_iter().filter(|(x, y)| !x.is_nan() && !y.is_nan());
            Vec::from_iter(points.map(|(x, y)| (self.x.make_finite(x), self.y.make_finite(y))))
        };
        let paths = Vec::from_iter(paths.into_iter().map(make_finite).filter(|p| !p.is_empty()));
        if !paths.is_empty() {
            self.series.push(Series { mark, color, label: label.into(), paths });
        }
    }

    /// Adds a series of one path.
    pub fn add_points(
        &mut self,
        mark: Mark,
        color: Color,
        label: &str,
        points: impl IntoIterator<Item = Point>,
    ) {
        self.add_paths(mark, color, label, [Vec::from_iter(points)]);
    }

    pub fn add_ring(&mut self, point: Point) {
        self.add_points(Mark::Rings, Color::Foreground, "", [point]);
    }

    /// Adds the area between a low and a high value at each x.
    pub fn add_band(&mut self, color: Color, label: &str, spans: &[(f64, f64, f64)]) {
        let lower = spans.iter().map(|&(x, low, _)| (x, low));
        let upper = spans.iter().rev().map(|&(x, _, high)| (x, high));
        self.add_points(Mark::Band, color, label, lower.chain(upper));
    }

    pub fn annotate(&mut self, point: Point, side: Side, text: &str) {
        self.annotations.push(Annotation { point, side, text: text.into() });
    }
}

/// A path that holds each height until the next point, and the last until `end`.
pub fn build_steps(points: &[Point], end: f64) -> Vec<Point> {
    let ends = points.iter().skip(1).map(|point| point.0).chain([end]);
    points.iter().zip(ends).flat_map(|(&(x, y), end)| [(x, y), (end, y)]).collect()
}

/// A rectangle between two values of x, in a row of height 1.
pub fn build_bar([start, end]: [f64; 2], row: f64) -> Vec<Point> {
    let [bottom, top] = [row - 0.3, row + 0.3];
    vec![(start, bottom), (end, bottom), (end, top), (start, top)]
}
