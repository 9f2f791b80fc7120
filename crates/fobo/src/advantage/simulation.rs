//! The loss distribution under random search, as the study's model predicts it.
//!
//! The model has seen every trial, so it knows the lower tail far better than the exploration trials
//! alone do. It is used only if it passes a cross-validation.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::tail::{DRAW_COUNT, Tail};
use crate::analysis::Model;
use crate::random::{Purpose, derive_rng};
use crate::study::Study;
use crate::trial::Origin;
use crate::vector::rank_correlation;

/// The rank correlation from which a model is considered informative about the entire space.
const MIN_CORRELATION: f64 = 0.6;
/// It must also be this many standard errors above 0: a one-sided test at the 5% level.
const MIN_Z_SCORE: f64 = 1.645;
/// The simulated trials per trial of the study, so that several beat the median random search.
const SIMULATIONS_PER_TRIAL: usize = 8;
const MIN_SIMULATIONS: usize = 2000;
/// A longer study would take several seconds to simulate, and has a large sample of its own.
pub const MAX_LENGTH: f64 = 10_000.0;
/// The standard deviation of the model's relative error in log CDF. At the best of 100 random
/// trials, it amounts to a factor of about 7 in the CDF.
const LOG_EXPONENT_SD: f64 = 0.4;

/// Whether the model's leave-one-out predictions rank the trials. The steps of a local search are
/// left out, since their neighbors predict them.
pub fn passes_cross_validation(model: &Model, study: &Study, objective: usize) -> bool {
    let pairs = model.leave_one_out().into_iter().filter_map(|(number, prediction)| {
        let trial = &study.trials()[number];
        let outcome = trial.outcome.as_ref().filter(|_| trial.origin != Origin::Local)?;
        Some((outcome.objectives[objective].value, prediction.value))
    });
    let pairs = Vec::from_iter(pairs);
    let threshold = MIN_CORRELATION.max(MIN_Z_SCORE / (pairs.len() as f64 - 1.0).sqrt());
    rank_correlation(pairs).is_some_and(|correlation| correlation >= threshold)
}

/// Draws tails for a study of `length` trials. A random trial has a loss with probability
/// `success_rate`. If several trials tie for `best_loss`, it is a plateau, which no draw may undershoot.
pub fn sample_tails(
    model: &Model,
    length: f64,
    success_rate: f64,
    best_loss: f64,
    is_tied: bool,
) -> Vec<Tail> {
    let rng = &mut derive_rng(0, Purpose::Advantage, 1);
    let count = MIN_SIMULATIONS.max(SIMULATIONS_PER_TRIAL * length as usize);
    let mut losses = model.sample_losses(count, best_loss, rng);
    let min_loss = if is_tied { best_loss } else { f64::NEG_INFINITY };
    losses.sort_by(f64::total_cmp);
    let ranks = std::iter::successors(Some(0), |rank| Some(rank + 1 + rank / 8));
    let knots = Vec::from_iter(ranks.map_while(|rank| {
        Some((losses.get(rank)?.max(min_loss), (rank as f64 + 0.5) / losses.len() as f64))
    }));
    let draw_tail = |_| {
        let exponent = (LOG_EXPONENT_SD * rng.sample::<f64, _>(StandardNormal)).exp();
        let distort = |&(loss, cdf): &(f64, f64)| (loss, success_rate * cdf.powf(exponent));
        knots.first().map(|_| Tail::from_knots(knots.iter().map(distort).collect()))
    };
    (0..DRAW_COUNT).filter_map(draw_tail).collect()
}
