//! The posterior of the lower tail of the loss distribution under random search, from the
//! exploration trials alone.
//!
//! Within the sample nothing is assumed: for any distribution, the CDF at the order statistics is
//! distributed as sorted uniform numbers. Below the sample's minimum the data cannot choose between
//! extrapolations, so two models with different failure modes are averaged with equal weights:
//!
//! - **By value.** The CDF is a power of the height above a lower endpoint, as around a minimum.
//!   The endpoint and the exponent are drawn from their posterior, given the lowest losses.
//! - **By rank.** Each of the study's records is a uniform draw from the region better than the
//!   last, as in pure adaptive search and nested sampling, which gives the CDF at the best record.

use std::ops::Range;

use rand::RngExt;
use rand_distr::Gamma;
use rand_distr::weighted::WeightedIndex;

use crate::random::{Purpose, Rng, derive_rng};

/// The minimum number of distinct values from which a tail is estimated.
pub const MIN_DISTINCT_VALUES: usize = 5;
/// Enough for a small Monte Carlo error in the ends of a 90% interval.
pub const DRAW_COUNT: usize = 2000;
/// The range of the uniform prior on log₁₀ of the endpoint's depth below the best known loss, in
/// units of the distance from that loss to the tail's threshold. At 2 the tail is nearly exponential.
const LOG_DEPTHS: Range<f64> = -6.0..2.0;
const DEPTH_GRID_SIZE: usize = 80;
/// More records are subsampled. These already shrink the CDF by a factor of about 1e-28.
const MAX_RECORDS: usize = 64;

/// One draw of the distribution.
pub struct Tail {
    /// Losses with their cumulative probabilities, ascending. A tied loss appears twice, at both
    /// ends of its step.
    knots: Vec<(f64, f64)>,
    /// The height of the first knot above the lower endpoint.
    height: f64,
    exponent: f64,
}

impl Tail {
    /// Without an extrapolation: the first knot stands for every lower loss.
    pub fn from_knots(knots: Vec<(f64, f64)>) -> Self {
        Self { knots, height: 0.0, exponent: 0.0 }
    }

    pub fn compute_quantile(&self, probability: f64) -> f64 {
        let next = self.knots.partition_point(|knot| knot.1 < probability);
        match (next.checked_sub(1).map(|previous| self.knots[previous]), self.knots.get(next)) {
            (Some(a), Some(b)) => a.0 + (b.0 - a.0) * (probability - a.1) / (b.1 - a.1),
            (Some(last), None) => last.0,
            (None, _) => {
                let (loss, cdf) = self.knots[0];
                loss + self.height * ((probability / cdf).ln() / self.exponent).exp_m1()
            }
        }
    }

    pub fn compute_cdf(&self, loss: f64) -> f64 {
        let next = self.knots.partition_point(|knot| knot.0 <= loss);
        match (next.checked_sub(1).map(|previous| self.knots[previous]), self.knots.get(next)) {
            (Some(a), Some(b)) => a.1 + (b.1 - a.1) * (loss - a.0) / (b.0 - a.0),
            (Some(last), None) => last.1,
            (None, _) => {
                let (first, cdf) = self.knots[0];
                cdf * (1.0 - (first - loss) / self.height).max(0.0).powf(self.exponent)
            }
        }
    }
}

/// Draws tails from `sample`, the sorted losses of the feasible ones among `exploration_count`
/// random trials, and from the study's decreasing `records`. `None` with too few distinct values.
pub fn sample_tail_posterior(
    sample: &[f64],
    exploration_count: usize,
    records: &[f64],
) -> Option<Vec<Tail>> {
    let ties: Vec<&[f64]> = sample.chunk_by(|a, b| a == b).collect();
    // As a consistent tail estimator requires, the count grows and its fraction of the sample falls.
    let tail_count = MIN_DISTINCT_VALUES.max((2.0 * (ties.len() as f64).sqrt()) as usize);
    let ties = ties.get(..tail_count)?;
    let (threshold, best) = (ties[tail_count - 1][0], *records.last()?);
    let exceedances = &sample[..sample.partition_point(|&loss| loss < threshold)];
    let new_records = &records[records.partition_point(|&loss| loss >= sample[0])..];
    let stride = new_records.len().div_ceil(MAX_RECORDS).max(1);
    let new_records = Vec::from_iter(new_records.iter().rev().step_by(stride).copied());

    let Range { start, end } = LOG_DEPTHS;
    let grid = (0..DEPTH_GRID_SIZE).map(|step| (step as f64 + 0.5) / DEPTH_GRID_SIZE as f64);
    let depths = grid.map(|fraction| 10f64.powf(start + (end - start) * fraction));
    let endpoints = depths.map(|depth| Endpoint::new(exceedances, threshold, best, depth));
    let endpoints = Vec::from_iter(endpoints);
    let max_log_likelihood = endpoints.iter().map(|e| e.log_likelihood).fold(f64::MIN, f64::max);
    let weights = endpoints.iter().map(|e| (e.log_likelihood - max_log_likelihood).exp());
    let posterior = WeightedIndex::new(weights).ok()?;

    let rng = &mut derive_rng(0, Purpose::Advantage, 0);
    let draw_tail = |index: usize| {
        let endpoint = &endpoints[rng.sample(&posterior)];
        // A basin that the sample missed has an exponent of its own. The maximum-entropy
        // distribution for it, with the sample's exponent as its mean, is exponential.
        let exponent =
            draw_gamma(exceedances.len(), rng) / endpoint.log_ratio_sum * draw_gamma(1, rng);
        let mut knots = draw_sample_knots(ties, exploration_count, rng);
        if index.is_multiple_of(2) {
            knots.splice(..0, draw_record_knots(&new_records, knots[0].1, rng));
        }
        let height = (knots[0].0 - best + endpoint.depth * (threshold - best)).min(f64::MAX);
        Tail { knots, height, exponent }
    };
    Some((0..DRAW_COUNT).map(draw_tail).collect())
}

/// One candidate for the lowest loss in the space.
struct Endpoint {
    /// Below the best known loss, in units of the distance from that loss to the threshold.
    depth: f64,
    /// Σ ln(height of the threshold / height of a loss): the sufficient statistic for the exponent.
    log_ratio_sum: f64,
    /// With the exponent integrated out under the prior 1/exponent.
    log_likelihood: f64,
}

impl Endpoint {
    fn new(exceedances: &[f64], threshold: f64, best: f64, depth: f64) -> Self {
        let span = threshold - best;
        let compute_height = |loss: f64| (loss - best) / span + depth;
        let losses = || exceedances.iter().copied();
        let log_ratio_sum: f64 =
            losses().map(|loss| ((threshold - loss) / span / compute_height(loss)).ln_1p()).sum();
        // The density at the lowest loss is unbounded as the endpoint approaches it, which would
        // make any sample minimum look like the endpoint. It is evaluated at the next loss instead.
        let second = losses().find(|&loss| loss > exceedances[0]).unwrap_or(threshold);
        let log_heights: f64 = losses().map(|loss| compute_height(loss.max(second)).ln()).sum();
        let log_likelihood = -(exceedances.len() as f64) * log_ratio_sum.ln() - log_heights;
        Self { depth, log_ratio_sum, log_likelihood }
    }
}

/// The spacings of sorted uniform numbers are independent exponentials, scaled to sum to 1.
fn draw_sample_knots(ties: &[&[f64]], sample_size: usize, rng: &mut Rng) -> Vec<(f64, f64)> {
    let (mut knots, mut total) = (Vec::new(), 0.0);
    for tie in ties {
        for spacing_count in [1, tie.len() - 1].into_iter().filter(|&count| count > 0) {
            total += draw_gamma(spacing_count, rng);
            knots.push((tie[0], total));
        }
    }
    total += draw_gamma(sample_size + 1 - ties.iter().map(|tie| tie.len()).sum::<usize>(), rng);
    knots.into_iter().map(|(loss, sum)| (loss, sum / total)).collect()
}

/// The knots of ascending `records` that all lie below a loss whose CDF is `cdf`.
///
/// The logarithm of the total shrinkage is a sum of one exponential per record. The records of a
/// local search are correlated, so its division among them is unknown, and follows Perks's prior,
/// Dirichlet(1/count), under which one jump to another basin often accounts for most of it.
fn draw_record_knots(records: &[f64], cdf: f64, rng: &mut Rng) -> Vec<(f64, f64)> {
    let Ok(gamma) = Gamma::new(1.0 / records.len().max(1) as f64, 1.0) else { return Vec::new() };
    let mut knots = Vec::from_iter(records.iter().map(|&loss| (loss, 0.0)));
    let mut total = f64::MIN_POSITIVE;
    for knot in knots.iter_mut().rev() {
        total += rng.sample(gamma);
        knot.1 = total;
    }
    let rate = draw_gamma(records.len(), rng);
    knots.into_iter().map(|(loss, sum)| (loss, cdf * (-rate * (sum / total)).exp())).collect()
}

/// The sum of `shape` standard exponentials.
fn draw_gamma(shape: usize, rng: &mut Rng) -> f64 {
    Gamma::new(shape as f64, 1.0).map_or(0.0, |gamma| rng.sample(gamma))
}
