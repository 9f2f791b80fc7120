//! A trial's learning curve, sampled at geometrically spaced steps.

/// The index of the last of the steps 1, 2, 3, 4, 6, 8, 12, 16, … that `step` has reached. Curves are
/// compared at these rungs, as in successive halving (Jamieson and Talwalkar, 2016).
pub fn get_rung(step: u64) -> usize {
    let octave = step.max(1).ilog2() as usize;
    if octave == 0 { 0 } else { 2 * octave - 1 + (step >> (octave - 1) & 1) as usize }
}

#[derive(Clone, Debug, Default)]
pub struct Curve {
    /// The best losses and constraints so far, on reaching each rung.
    pub rungs: Vec<Vec<f64>>,
    /// The same at the latest report.
    pub latest: Vec<f64>,
    pub step_count: u64,
    /// Whether the latest report reached a new rung.
    pub is_at_rung: bool,
}

impl Curve {
    /// A `step` that is not above the last one restarts the curve.
    pub(super) fn push(&mut self, step: u64, outputs: Vec<f64>) {
        if step <= self.step_count {
            self.rungs.clear();
        }
        self.step_count = step;
        self.is_at_rung = get_rung(step) >= self.rungs.len();
        if self.is_at_rung {
            self.rungs.resize(get_rung(step) + 1, outputs.clone());
        }
        self.latest = outputs;
    }
}

#[cfg(test)]
mod tests {
    use super::get_rung;

    #[test]
    fn rungs_are_consecutive() {
        let first_steps = (2..=100).filter(|&step| get_rung(step) == get_rung(step - 1) + 1);
        assert!(first_steps.eq([2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96]));
        assert_eq!((get_rung(1), get_rung(100), get_rung(u64::MAX)), (0, 12, 126));
    }
}
