//! Trials that test the objective: for noise, and for gradients that contradict the values.

use crate::history::{DIFFERENCE_STEP, GRADIENT_CHECK_WINDOW, offset_replicate};
use crate::model::Dataset;
use crate::space::Params;
use crate::vector::norm;

/// A replicate of the best point, unless the noise has been measured or told.
///
/// Noise and fine detail look alike to a model, but call for opposite steps: noise is averaged over
/// a wide region, while detail rewards a closer look.
pub fn propose_replicate(dataset: &Dataset) -> Option<Params> {
    let is_unknown = dataset.history.replicates.is_empty() && !dataset.is_noisy();
    dataset
        .make_new_point(&offset_replicate(&dataset[dataset.get_best().filter(|_| is_unknown)?].x))
}

/// A finite-difference step that decides on a suspected gradient, if there is one.
pub fn propose_finite_difference(dataset: &Dataset) -> Option<Params> {
    let output = dataset.history.gradient_check.find_suspect().filter(|_| !dataset.is_noisy())?;
    if let Some(replicate) = propose_replicate(dataset) {
        return Some(replicate);
    }
    // Near an optimum the gradient vanishes, so the step starts from the steepest recent point.
    let recent = dataset.history.observations.iter().rev().take(GRADIENT_CHECK_WINDOW / 2);
    let candidates = recent.filter_map(|observation| {
        let partials = observation.outputs.get(output)?.gradient.as_ref()?.iter();
        let known = Vec::from_iter(partials.map(|g| if g.is_nan() { 0.0 } else { *g }));
        Some((norm(&known), known, &observation.x))
    });
    let (length, gradient, x) = candidates.max_by(|a, b| a.0.total_cmp(&b.0))?;
    [-DIFFERENCE_STEP, DIFFERENCE_STEP].into_iter().find_map(|step| {
        let moved = x.iter().zip(&gradient).map(|(x, g)| x + step * g / length);
        dataset.make_new_point(&Vec::from_iter(moved)).filter(|_| length.is_normal())
    })
}
