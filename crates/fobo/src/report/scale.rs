//! An axis of a chart: where a number lies along it, and its ticks.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::format::{count_distinguishing_digits, format_digits, format_integer};
use crate::space::{Domain, Params};

/// Numbers of one sign get a logarithmic axis once their ratio passes this.
const LOG_RATIO: f64 = 300.0;
/// The largest ratio that `limit_log_range` keeps.
const MAX_LOG_RATIO: f64 = 1e6;
/// The margin at each end of an axis, as a fraction of its length.
const MARGIN: f64 = 0.04;
/// The margin beyond the anchor on an open side, as a fraction of the range.
const ANCHOR_MARGIN: f64 = 0.25;
/// The approximate number of intervals between ticks.
const TICK_INTERVALS: f64 = 4.0;

#[derive(Clone)]
pub struct Scale {
    low: f64,
    high: f64,
    log: bool,
    tick_format: TickFormat,
}

#[derive(Clone)]
enum TickFormat {
    Hidden,
    Real,
    Integer,
    Count,
    /// One for each integer from 0.
    Labels(Vec<String>),
}

impl Serialize for Scale {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Another renderer chooses its own numeric ticks, which then follow its zoom.
        let labels = match &self.tick_format {
            TickFormat::Hidden => Some(&[][..]),
            TickFormat::Labels(labels) => Some(&labels[..]),
            _ => None,
        };
        let is_integer = matches!(self.tick_format, TickFormat::Integer | TickFormat::Count);
        let limits = self.compute_limits();
        json!({ "limits": limits, "is_log": self.log, "is_integer": is_integer, "labels": labels })
            .serialize(serializer)
    }
}

/// The point at `step` of `step_count` equal steps between two ends.
pub fn interpolate([low, high]: [f64; 2], step: u32, step_count: u32) -> f64 {
    low + (high - low) * f64::from(step) / f64::from(step_count)
}

impl Scale {
    /// An axis that covers the finite `values`.
    pub fn from_values(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|x| x.is_finite());
        let range = finite.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = range.unwrap_or((0.0, 1.0));
        let log = (low > 0.0 && high / low > LOG_RATIO) || (high < 0.0 && low / high > LOG_RATIO);
        Self { low, high, log, tick_format: TickFormat::Real }
    }

    /// An axis of integers from 0 to `count`.
    pub fn from_count(count: usize) -> Self {
        Self { low: 0.0, high: count as f64, log: false, tick_format: TickFormat::Count }
    }

    /// A linear axis from 0 to `end`.
    pub fn from_zero(end: f64) -> Self {
        Self::from_values([0.0, end])
    }

    pub fn without_ticks(low: f64, high: f64) -> Self {
        Self { low, high, log: false, tick_format: TickFormat::Hidden }
    }

    /// An axis with a position for each label.
    pub fn from_labels(labels: impl Iterator<Item = String>) -> Self {
        let labels = Vec::from_iter(labels);
        Self {
            low: -0.5,
            high: labels.len() as f64 - 0.5,
            log: false,
            tick_format: TickFormat::Labels(labels),
        }
    }

    /// The range of a parameter, unless it is a choice, with its ends in the unit cube. On an open
    /// side the range is the starting box, widened to include `anchor`.
    pub fn from_param(anchor: &Params, index: usize) -> Option<(Self, [f64; 2])> {
        let space = anchor.space();
        let (log, tick_format) = match space.params()[index].domain {
            Domain::Float { log, .. } => (log, TickFormat::Real),
            Domain::Int { log, .. } => (log, TickFormat::Integer),
            Domain::Choice(_) => return None,
        };
        let (mut unit, (min, max)) = (space.encode(anchor), space.get_unit_bounds(index));
        let margin = ANCHOR_MARGIN * unit[index].abs().max(1.0);
        let ends = [(unit[index] - margin).clamp(min, 0.0), (unit[index] + margin).clamp(1.0, max)];
        let [low, high] = ends.map(|end| {
            unit[index] = end;
            space.decode(&unit)[index]
        });
        Some((Self { low, high, log, tick_format }, ends))
    }

    /// The finite bounds of a numeric parameter, widened to include `values`.
    pub fn from_domain(domain: &Domain, values: impl Iterator<Item = f64>) -> Self {
        let (bounds, log, tick_format) = match *domain {
            Domain::Float { low, high, log, .. } => ([low, high], log, TickFormat::Real),
            Domain::Int { low, high, log, .. } => {
                ([low as f64, high as f64], log, TickFormat::Integer)
            }
            Domain::Choice(_) => return Self::from_values(values),
        };
        let is_on_axis = |&x: &f64| !log || x > 0.0;
        Self { log, tick_format, ..Self::from_values(values.chain(bounds).filter(is_on_axis)) }
    }

    pub fn into_linear(self) -> Self {
        Self { log: false, ..self }
    }

    /// Drops the many powers of ten that a search passes as it converges on 0.
    pub fn limit_log_range(mut self) -> Self {
        if self.log && self.low > 0.0 {
            self.low = self.low.max(self.high / MAX_LOG_RATIO);
        } else if self.log {
            self.high = self.high.min(self.low / MAX_LOG_RATIO);
        }
        self
    }

    pub fn is_log(&self) -> bool {
        self.log
    }

    pub fn contains(&self, x: f64) -> bool {
        (self.low..=self.high).contains(&x)
    }

    /// Where a number lies, from 0 to 1. One beyond the range lies at the very edge.
    pub fn compute_position(&self, x: f64) -> f64 {
        let [low, high] = [self.low, self.high].map(|end| self.transform(end));
        let fraction = match x {
            _ if x.is_infinite() => x,
            _ if self.log && x * self.low.signum() <= 0.0 => -self.low.signum() * f64::INFINITY,
            _ if low == high => 0.5 + f64::from(x > self.high) - f64::from(x < self.low),
            _ => (self.transform(x) - low) / (high - low),
        };
        (MARGIN + (1.0 - 2.0 * MARGIN) * fraction).clamp(0.0, 1.0)
    }

    /// The numbers at positions 0 and 1.
    fn compute_limits(&self) -> [f64; 2] {
        let [low, high] = [self.low, self.high].map(|end| self.transform(end));
        let fraction = MARGIN / (1.0 - 2.0 * MARGIN);
        let margin = match high - low {
            0.0 if low == 0.0 => 0.5,
            0.0 => fraction * low.abs(),
            length => fraction * length,
        };
        let sign = self.low.signum();
        let invert = |t: f64| if self.log { sign * (sign * t).exp() } else { 2.0 * t };
        [low - margin, high + margin].map(|t| invert(t).clamp(f64::MIN, f64::MAX))
    }

    /// Replaces an infinity by the nearer end of the axis.
    pub fn make_finite(&self, x: f64) -> f64 {
        if x.is_infinite() { self.compute_limits()[usize::from(x > 0.0)] } else { x }
    }

    /// Halving keeps the difference of any two floats finite.
    fn transform(&self, x: f64) -> f64 {
        if self.log { x.signum() * x.abs().ln() } else { x / 2.0 }
    }

    /// Round numbers in the range, with their labels.
    pub fn compute_ticks(&self) -> Vec<(f64, String)> {
        match &self.tick_format {
            TickFormat::Hidden => return Vec::new(),
            TickFormat::Labels(labels) => {
                return (0..).map(f64::from).zip(labels.clone()).collect();
            }
            _ => {}
        }
        let powers = if self.log { self.compute_log_ticks() } else { Vec::new() };
        let ticks = if powers.len() >= 2 { powers } else { self.compute_linear_ticks() };
        let digits = count_distinguishing_digits(self.low, self.high);
        let label = |x: f64| match self.tick_format {
            TickFormat::Count => format_integer(x as usize),
            _ => format_digits(x, digits),
        };
        ticks.into_iter().map(|x| (x, label(x))).collect()
    }

    fn compute_log_ticks(&self) -> Vec<f64> {
        let [a, b] = [self.low, self.high].map(|end| end.abs().log10());
        let (first, last) = (a.min(b).ceil() as i32, a.max(b).floor() as i32);
        let stride = ((a - b).abs() / (TICK_INTERVALS + 0.5)).ceil().max(1.0) as i32;
        let exponents = (first..=last).filter(|exponent| exponent % stride == 0);
        exponents.map(|exponent| self.low.signum() * 10f64.powf(exponent.into())).collect()
    }

    fn compute_linear_ticks(&self) -> Vec<f64> {
        // Long labels get more room.
        let steps = if count_distinguishing_digits(self.low, self.high) > 6 {
            TICK_INTERVALS / 2.0
        } else {
            TICK_INTERVALS
        };
        let min_step = if matches!(self.tick_format, TickFormat::Real) { 0.0 } else { 1.0 };
        let raw_step = (self.high / steps - self.low / steps).max(min_step);
        let power = 10f64.powf(raw_step.log10().floor());
        let step =
            [1.0, 2.0, 5.0, 10.0].map(|m| m * power).into_iter().find(|&s| s > 0.8 * raw_step);
        let Some(step) = step else { return vec![self.low] };
        let first = (self.low / step).ceil();
        let ticks = (0..=2 * TICK_INTERVALS as u32).map(|index| (first + f64::from(index)) * step);
        ticks.filter(|&tick| tick - self.high <= 1e-9 * step).collect()
    }
}
