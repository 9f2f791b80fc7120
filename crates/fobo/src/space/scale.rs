//! The map between one parameter and the unit interval.

/// The rounding error, as a fraction of a step, that a float on a grid may have.
const GRID_TOLERANCE: f64 = 1e-6;

/// The map between a parameter and [0, 1]. Each grid value corresponds to one bin.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    /// Infinite if the bound is open.
    pub low: f64,
    /// The highest valid value, which on a grid may be below the declared bound.
    pub high: f64,
    /// The lowest and the highest value that [0, 1] decodes to: the bounds or the starting box.
    pub sampling_range: (f64, f64),
    /// The coordinates of `low` and `high`: 0 and 1 unless they lie outside the starting box.
    pub unit_bounds: (f64, f64),
    pub log: bool,
    pub step: Option<f64>,
    /// Whether the grid uses integer arithmetic, which is exact for every range and step.
    is_integer: bool,
    /// The power of ten that makes the grid values integers, so that 0.1 + 2·0.1 gives 0.3.
    decimal: Option<f64>,
    /// The value at coordinate 0 and its distance to coordinate 1, in logarithms on a log scale.
    start: f64,
    width: f64,
}

impl Scale {
    /// A continuous scale that maps `sampling_range` onto [0, 1].
    pub fn new_continuous(low: f64, high: f64, log: bool, sampling_range: (f64, f64)) -> Self {
        let mut scale = Self::new(low, high, log, None).with_sampling_range(sampling_range);
        if low < sampling_range.0 {
            scale.unit_bounds.0 = scale.encode(low);
        }
        if high > sampling_range.1 {
            scale.unit_bounds.1 = scale.encode(high);
        }
        scale
    }

    pub fn new_float_grid(low: f64, high: f64, log: bool, step: f64) -> Self {
        let magnitude = low.abs().max(high.abs());
        let is_integer = |x: f64, power: f64| (x * power).round() / power == x;
        let powers = (0..=22).map(|digits| 10f64.powi(digits));
        let decimal = powers
            .take_while(|power| magnitude * power < 1e15)
            .find(|&power| is_integer(low, power) && is_integer(step, power));
        let mut scale = Self { decimal, ..Self::new(low, high, log, Some(step)) };
        // Only rounding may put the last level above `high`, or clamping would move it off the grid.
        let rounding = (8.0 * f64::EPSILON * magnitude / step).min(0.25);
        scale.high = scale.level(((high - low) / step + rounding).floor());
        let sampling_range = (low, scale.high);
        scale.with_sampling_range(sampling_range)
    }

    pub fn new_integer_grid(low: i64, high: i64, log: bool, step: i64) -> Self {
        let (low, high) = (low as f64, (high - (high - low) % step) as f64);
        let scale = Self { is_integer: true, ..Self::new(low, high, log, Some(step as f64)) };
        scale.with_sampling_range((low, high))
    }

    fn new(low: f64, high: f64, log: bool, step: Option<f64>) -> Self {
        Self {
            low,
            high,
            sampling_range: (low, high),
            unit_bounds: (0.0, 1.0),
            log,
            step,
            is_integer: false,
            decimal: None,
            start: 0.0,
            width: 0.0,
        }
    }

    fn with_sampling_range(self, (low, high): (f64, f64)) -> Self {
        let padding = self.step.unwrap_or(0.0) / 2.0;
        let lower_edge = if self.log { (low - padding).max(low / 2.0) } else { low - padding };
        let start = self.transform(lower_edge);
        let width = self.transform(high + padding) - start;
        Self { sampling_range: (low, high), start, width, ..self }
    }

    /// A scale whose only valid value is `x`, and which encodes every value as this one does.
    pub fn hold_at(&self, x: f64) -> Self {
        Self { low: x, high: x, sampling_range: (x, x), unit_bounds: (0.0, 1.0), ..self.clone() }
    }

    /// A scale that encodes every value alike.
    pub fn without_coordinate(self) -> Self {
        Self { width: 0.0, ..self }
    }

    fn transform(&self, x: f64) -> f64 {
        if self.log { x.ln() } else { x }
    }

    pub fn is_fixed(&self) -> bool {
        self.low == self.high
    }

    /// The width of `sampling_range`, in the user's units.
    pub fn get_sampling_width(&self) -> f64 {
        self.sampling_range.1 - self.sampling_range.0
    }

    /// The number of values, unless the scale is continuous.
    pub fn count_levels(&self) -> Option<usize> {
        let steps = self.step.map(|step| ((self.high - self.low) / step).round() as usize);
        steps.map(|steps| steps.saturating_add(1)).or(self.is_fixed().then_some(1))
    }

    /// The grid value at `index`, clamped to the bounds.
    pub fn level(&self, index: f64) -> f64 {
        let step = self.step.unwrap_or(0.0);
        let x =
            if self.is_integer { index.mul_add(step, self.low) } else { self.low + index * step };
        // Adding 0 turns -0 into 0, so that equal points have equal bits.
        self.decimal.map_or(x, |power| (x * power).round() / power).clamp(self.low, self.high) + 0.0
    }

    /// The valid value nearest to `x`.
    pub fn nearest(&self, x: f64) -> f64 {
        let x = x.clamp(self.low.max(f64::MIN), self.high.min(f64::MAX));
        match self.step {
            Some(step) if self.is_integer && !x.is_nan() => {
                let floor = x.floor() as i64;
                let below = (floor - (floor - self.low as i64) % step as i64) as f64;
                if x - below < step / 2.0 { below } else { (below + step).min(self.high) }
            }
            Some(step) => self.level(((x - self.low) / step).round()),
            None => x + 0.0,
        }
    }

    /// The lowest value of the grid within an inclusive range.
    pub fn find_lowest_in(&self, (low, high): (f64, f64)) -> Option<f64> {
        let lowest = self.level(((low - self.low) / self.step?).ceil().max(0.0));
        (low..=high).contains(&lowest).then_some(lowest)
    }

    /// The valid value that equals `x` up to rounding, if there is one.
    pub fn snap(&self, x: f64) -> Option<f64> {
        let nearest = self.nearest(x);
        // On a very fine grid, the arithmetic of `nearest` errs by more than `GRID_TOLERANCE`.
        let ulps = 4.0 * f64::EPSILON * self.low.abs().max(self.high.abs());
        let tolerance = match self.step {
            Some(_) if self.is_integer => GRID_TOLERANCE,
            Some(step) => (GRID_TOLERANCE * step).max(ulps),
            None => 0.0,
        };
        ((x - nearest).abs() <= tolerance).then_some(nearest)
    }

    pub fn encode(&self, x: f64) -> f64 {
        if self.width > 0.0 { (self.transform(x) - self.start) / self.width } else { 0.5 }
    }

    pub fn decode(&self, unit: f64) -> f64 {
        // The bounds are special cases, since the arithmetic can miss them by an ulp.
        self.nearest(match unit {
            _ if unit <= self.unit_bounds.0 => self.low,
            _ if unit >= self.unit_bounds.1 => self.high,
            _ => self.decode_unrounded(unit),
        })
    }

    /// The inverse of `encode`, which ignores the grid and the bounds.
    pub fn decode_unrounded(&self, unit: f64) -> f64 {
        let transformed = self.start + unit * self.width;
        if self.log { transformed.exp() } else { transformed }
    }

    /// dx/du at `x`: the factor of the chain rule.
    pub fn jacobian(&self, x: f64) -> f64 {
        if self.log { x * self.width } else { self.width }
    }
}
