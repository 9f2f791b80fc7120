//! Decides which trials are worth their next steps.
//!
//! A search improves on its best result about once per doubling of its cost, as records do. So a step
//! of new trials improves with a probability of about 1/(steps so far), and a trial goes on while its
//! own probability of improvement, per step that it takes to find out, is higher.

use crate::history::{Forecast, History};
use crate::outcome::compute_excess;
use crate::space::Space;
use crate::tuning::Tunable;

/// The improvements that new trials are expected to bring per doubling of the steps.
const IMPROVEMENT_RATE: Tunable = Tunable::new("pruner.improvement_rate", 2.0);

/// The probability of improvement of trial `number`, relative to the least that is worth its next
/// steps. It is infinite for a trial that must go on.
pub fn compute_priority(space: &Space, history: &History, number: usize) -> f64 {
    let is_prunable = !history.ledger.is_guaranteed(number);
    let priority =
        is_prunable.then(|| compare_with_new_trial(space, history.get_owner(number), number));
    priority.flatten().unwrap_or(f64::INFINITY)
}

fn compare_with_new_trial(space: &Space, history: &History, number: usize) -> Option<f64> {
    let (curve, model) = (history.curves.get(&number)?, history.get_curve_model(space));
    let remaining =
        model.full_step_count.checked_sub(curve.step_count).filter(|&steps| steps > 0)?;
    let rivals = model.front.iter().filter(|(other, _)| *other != number).map(|(_, losses)| losses);
    let objective_count = rivals.clone().next()?.len();
    let (own_losses, own_constraints) = curve.latest.split_at_checked(objective_count)?;
    let dominates = |rival: &Vec<f64>| rival.iter().zip(own_losses).all(|(y, own)| y <= own);
    let mut limits = own_constraints.iter().zip(&history.tolerances);
    if !rivals.clone().any(dominates)
        && limits.all(|(&c, &tolerance)| compute_excess(c, tolerance) <= 0.0)
    {
        return None;
    }
    let forecasts = model.predict(space, history.get_point(number)?, curve);
    let (losses, constraints) = forecasts.split_at_checked(objective_count)?;
    // The likeliest rival bounds the probability that none dominates.
    let escapes = rivals.map(|rival| 1.0 - compute_dominance_probability(rival, losses));
    let limits = constraints.iter().zip(&history.tolerances);
    let probability =
        escapes.fold(1.0, f64::min) * limits.map(compute_feasibility_probability).product::<f64>();
    let threshold =
        IMPROVEMENT_RATE.get() * curve.step_count.min(remaining) as f64 / history.step_count as f64;
    // A trial that is more likely than not to improve always goes on.
    Some(probability / threshold.min(0.5))
}

fn compute_dominance_probability(rival: &[f64], losses: &[Forecast]) -> f64 {
    losses.iter().zip(rival).map(|(loss, &y)| 1.0 - loss.compute_probability_below(y)).product()
}

fn compute_feasibility_probability((forecast, tolerance): (&Forecast, &Option<f64>)) -> f64 {
    let below = |bound: f64| forecast.compute_probability_below(bound);
    tolerance.map_or_else(|| below(0.0), |tolerance| below(tolerance) - below(-tolerance))
}
