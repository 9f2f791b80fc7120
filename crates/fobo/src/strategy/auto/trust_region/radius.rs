//! The ratio test, which resizes a trust region by how well a step was predicted. η and the
//! contraction have their textbook values.

use serde::{Deserialize, Serialize};

use super::local_model::ModelKind;
use crate::tuning::Tunable;

/// After a step that achieves this fraction of its predicted reduction, η, the next may be
/// `EXPANSION` times as long.
const MIN_RATIO: f64 = 0.1;
const EXPANSION: Tunable = Tunable::new("radius.expansion", 2.4);
/// After one that is predicted within this factor, the next may be longer by that factor again.
const ACCURATE_RATIO: Tunable = Tunable::new("radius.accurate_ratio", 1.7);
/// The radius falls by this factor when it was not needed, or when noise may explain a failure.
pub const DECAY: Tunable = Tunable::new("radius.decay", 0.8);
/// It falls to this fraction of a failed step's length. A model of values may have failed for lack
/// of data, so there that takes √d failures.
pub const CONTRACTION: f64 = 0.5;
/// One failure leaves at least this fraction of the radius, however short the step was.
const MIN_CONTRACTION: Tunable = Tunable::new("radius.min_contraction", 0.15);

/// What a model expected of a step, in units of the utility.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepPrediction {
    pub kind: ModelKind,
    /// Whether the step or its model lacks data, so that a failure says nothing of the radius.
    pub is_geometry_step: bool,
    /// In the trust region's norm.
    pub length: f64,
    /// Of the merit function.
    pub reduction: f64,
    /// The standard deviations of that reduction, and of the noise on a value.
    pub sd: f64,
    pub noise_sd: f64,
}

impl StepPrediction {
    /// The radius in `dim` dimensions after the step has achieved `reduction`.
    pub fn update_radius(&self, radius: f64, reduction: f64, dim: usize) -> f64 {
        let (diagonal, ratio) = ((dim as f64).sqrt(), reduction / self.reduction);
        if reduction > (MIN_RATIO * self.reduction).max(0.0) {
            let is_accurate = ratio.ln().abs() < ACCURATE_RATIO.get().ln();
            let expanded = EXPANSION.get() * self.length;
            let next = if is_accurate { ACCURATE_RATIO.get() * expanded } else { expanded };
            // Beyond an open bound, steps may grow past the diagonal.
            next.max(DECAY.get() * radius).min(diagonal.max(expanded))
        } else if reduction > 0.0 || self.is_geometry_step {
            radius
        } else if self.reduction.abs() - reduction < self.noise_sd {
            DECAY.get() * radius
        } else if self.kind == ModelKind::Values {
            let needed = self.length / CONTRACTION.powi(2);
            needed.clamp(MIN_CONTRACTION.get() * radius, radius)
                * CONTRACTION.powf(diagonal.recip())
        } else {
            (CONTRACTION * self.length).clamp(MIN_CONTRACTION.get() * radius, radius)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(kind: ModelKind, reduction: f64) -> f64 {
        let step = StepPrediction {
            kind,
            is_geometry_step: false,
            length: 0.1,
            reduction: 1.0,
            sd: 0.0,
            noise_sd: 0.0,
        };
        step.update_radius(0.1, reduction, 9)
    }

    #[test]
    fn radius_grows_with_prediction_accuracy() {
        let radii = [-1.0, 0.01, 0.3, 1.0].map(|reduction| update(ModelKind::Gradients, reduction));
        assert!(radii.windows(2).all(|pair| pair[0] < pair[1]), "{radii:?}");
        assert_eq!(radii[1], 0.1);
    }

    #[test]
    fn value_model_contracts_more_slowly() {
        let (values, gradients) =
            (update(ModelKind::Values, -1.0), update(ModelKind::Gradients, -1.0));
        assert!(gradients < values && values < 0.1);
        assert_eq!(update(ModelKind::Gradients, f64::NEG_INFINITY), gradients);
    }
}
