//! Whether each output's gradients agree with its values.
//!
//! Over a short step, the change of value is about the mean of what the two end slopes predict. A
//! wrong gradient breaks this trapezoid rule in the same direction nearly every time. So does a
//! strongly curved function, so a bias only raises a suspicion. A finite difference decides.

use std::collections::VecDeque;

use super::observation::Observation;
use crate::vector::{difference, distance};

/// The step of the finite difference. It is well above the rounding of single precision.
pub const DIFFERENCE_STEP: f64 = 1e-4;
/// A new observation is paired with the nearest of this many earlier ones.
pub const WINDOW: usize = 48;
/// A longer step may pass over any number of local extrema.
const MAX_STEP: f64 = 0.2;
/// The signs of the latest errors that are kept, and the sum of them that raises a suspicion.
const SIGN_COUNT: usize = 8;
const SUSPICIOUS_SUM: i32 = 6;
/// The relative error that counts as a disagreement.
const TOLERANCE: f64 = 0.2;

#[derive(Clone, Debug, Default)]
struct OutputCheck {
    /// −1 where the value changed less than the slopes predict, 1 where more, 0 where as predicted.
    signs: VecDeque<i32>,
    /// Whether the latest conclusive finite difference contradicted the gradient.
    is_contradicted: Option<bool>,
    was_suspected: bool,
}

impl OutputCheck {
    fn is_suspected(&self) -> bool {
        self.signs.iter().sum::<i32>().abs() >= SUSPICIOUS_SUM
    }

    /// `slopes` are the derivatives at both ends along the whole step.
    fn update(&mut self, length: f64, values: [f64; 2], slopes: [f64; 2]) {
        let (change, mean) = (values[1] - values[0], 0.5 * (slopes[0] + slopes[1]));
        // A change within the rounding of single precision proves nothing.
        let rounding = 2.0 * f64::from(f32::EPSILON) * values[1].abs();
        if !(change - mean).is_finite() || change.abs().max(mean.abs()) <= rounding {
            return;
        }
        let (error, variation) = ((change - mean) * mean.signum(), (slopes[0] - slopes[1]).abs());
        let slack = TOLERANCE * mean.abs() + rounding;
        if length < 2.0 * DIFFERENCE_STEP && self.was_suspected {
            // By the mean value theorem, the change lies between the slopes.
            let is_contradicted = error.abs() > 0.5 * variation + slack;
            if is_contradicted || variation < slack {
                self.is_contradicted = Some(is_contradicted);
            }
            self.signs.clear();
        } else if slopes[0].signum() == slopes[1].signum() {
            let is_biased = error.abs() > slack + 0.1 * variation;
            self.signs.push_front(if is_biased { error.signum() as i32 } else { 0 });
            self.signs.truncate(SIGN_COUNT);
            self.was_suspected |= self.is_suspected();
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct GradientCheck(Vec<OutputCheck>);

impl GradientCheck {
    pub(super) fn update(&mut self, earlier: &[Observation], end: &Observation) {
        let has_gradient = |o: &&Observation| o.outputs.iter().any(|m| m.gradient.is_some());
        if end.is_replicate || !has_gradient(&end) {
            return;
        }
        let starts = earlier.iter().rev().take(WINDOW).filter(has_gradient);
        let steps = starts.map(|start| (distance(&start.x, &end.x), start));
        let nearest = steps.min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((length, start)) = nearest.filter(|(length, _)| *length < MAX_STEP) else {
            return;
        };
        let step = difference(&end.x, &start.x);
        let project = |gradient: &[f64]| {
            fobo_gp::sum_over(gradient, &step, |g, s| if s == 0.0 { 0.0 } else { g * s })
        };
        self.0.resize_with(end.outputs.len(), OutputCheck::default);
        for (check, (from, to)) in self.0.iter_mut().zip(start.outputs.iter().zip(&end.outputs)) {
            if let (Some(first), Some(second)) = (&from.gradient, &to.gradient) {
                check.update(length, [from.value, to.value], [project(first), project(second)]);
            }
        }
    }

    /// The outputs whose gradients a finite difference has contradicted.
    pub fn list_contradicted(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&output| self.0[output].is_contradicted == Some(true))
    }

    /// An output that is under suspicion, and that no finite difference has decided.
    pub fn find_suspect(&self) -> Option<usize> {
        self.0.iter().position(|check| check.is_contradicted.is_none() && check.is_suspected())
    }
}
