//! The best of the draws of random search, with or without replacement.

use std::f64::consts::LN_2;

use crate::space::Space;

pub enum Sampling {
    WithReplacement,
    /// A shuffle of this many rows. If k of them are good, the first n miss all of those with a
    /// probability of about (1 − n / rows)ᵏ.
    Shuffle(f64),
}

impl Sampling {
    pub fn new(space: &Space) -> Self {
        if space.has_candidates() {
            Self::Shuffle(space.count_candidates() as f64)
        } else {
            Self::WithReplacement
        }
    }

    /// The median of the CDF at the best of `draw_count` draws.
    pub fn compute_median_cdf(&self, draw_count: f64) -> f64 {
        match *self {
            Self::WithReplacement => -(-LN_2 / draw_count).exp_m1(),
            Self::Shuffle(rows) => {
                (-LN_2 / (-(draw_count / rows).min(1.0)).ln_1p()).max(1.0) / rows
            }
        }
    }

    /// The median number of draws until an event of this probability: the inverse of the above.
    pub fn compute_median_wait(&self, probability: f64) -> f64 {
        let wait = match *self {
            Self::WithReplacement => -LN_2 / (-probability).ln_1p(),
            // A value that was observed belongs to at least one row.
            Self::Shuffle(rows) => -rows * (-LN_2 / (probability * rows).max(1.0)).exp_m1(),
        };
        wait.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffle_matches_the_hypergeometric_median() {
        for good_count in [1.0, 3.0, 40.0] {
            let mut miss_probability = 1.0;
            let exact = (0..1000).map(f64::from).find(|drawn| {
                miss_probability *= 1.0 - good_count / (1000.0 - drawn);
                miss_probability <= 0.5
            });
            let wait = Sampling::Shuffle(1000.0).compute_median_wait(good_count / 1000.0);
            assert!((wait - (exact.unwrap() + 1.0)).abs() <= 1.0, "{wait} for {exact:?}");
            let cdf = Sampling::Shuffle(1000.0).compute_median_cdf(wait);
            assert!((1000.0 * cdf - good_count).abs() < 1e-9);
        }
    }
}
