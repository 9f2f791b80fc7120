//! The interface of the components that propose points.

use std::fmt;

use crate::model::{Dataset, Transfer};
use crate::random::Rng;
use crate::settings::Settings;
use crate::space::Params;

/// What a generator may use besides the dataset.
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub seed: u64,
    /// The number that the proposed trial will have.
    pub number: usize,
    pub rng: Rng,
    pub transfer: &'a Transfer<'a>,
    /// The global model's log lengthscale for each parameter, less their mean. Empty before its fit.
    pub log_lengthscales: Vec<f64>,
}

/// Why a generator has no point to offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoProposal {
    /// No point is expected to gain enough to be worth a trial.
    Converged,
    /// It needs more results first.
    Waiting,
    /// Its model could not be fitted or optimized, for this reason.
    Failed(&'static str),
}

impl NoProposal {
    pub const SINGULAR_COVARIANCE: Self =
        Self::Failed("the GP's covariance matrix is not positive definite at any jitter");
}

impl fmt::Display for NoProposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "it has converged",
            Self::Waiting => "it is waiting for results",
            Self::Failed(reason) => reason,
        })
    }
}

/// A source of points. Its state is saved with each proposal.
pub trait Generator {
    /// A point that no trial has yet.
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal>;

    /// Takes in the observation `index`, whoever proposed it.
    fn update(&mut self, _dataset: &Dataset, _index: usize, _context: &mut Context) {}
}
