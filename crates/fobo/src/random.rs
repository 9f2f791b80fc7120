//! Randomness keyed on (seed, purpose, number), so that no draw depends on an earlier one.

use rand::{RngExt, SeedableRng, TryRng};
use rand_distr::StandardNormal;

pub type Rng = rand_chacha::ChaCha8Rng;

/// What a generator is for. The numbers are part of what a seed means: never reuse one.
#[derive(Clone, Copy)]
pub enum Purpose {
    Scramble = 0,
    Exploration = 1,
    Proposal = 2,
    Direction = 3,
    TrialSeed = 4,
    Importance = 5,
    Probe = 6,
    InitialDesign = 7,
    Advantage = 10,
    Sample = 20,
}

pub fn derive_rng(seed: u64, purpose: Purpose, number: usize) -> Rng {
    let words = [seed, purpose as u64, number as u64, 0].map(u64::to_le_bytes);
    Rng::from_seed(std::array::from_fn(|i| words[i / 8][i % 8]))
}

/// A number straight from the system. A thread's generator would repeat itself in a forked child.
pub fn generate_entropy_seed() -> u64 {
    rand::rngs::SysRng.try_next_u64().expect("the system has a source of randomness")
}

pub fn uniform(dim: usize, rng: &mut Rng) -> Vec<f64> {
    (0..dim).map(|_| rng.random()).collect()
}

pub fn normal(dim: usize, rng: &mut Rng) -> Vec<f64> {
    (0..dim).map(|_| rng.sample(StandardNormal)).collect()
}

/// A size between two limits, with every scale as likely.
pub fn log_uniform(low: f64, high: f64, rng: &mut Rng) -> f64 {
    low * (high / low).powf(rng.random())
}
