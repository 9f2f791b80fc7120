//! Gaussian processes over values and derivatives. Numbers only: no names and no I/O.
//!
//! Every row of a model is a linear functional at a point: a value, or a derivative along some
//! direction, of which a partial derivative is one case. Plain, first-order and directional
//! Bayesian optimization are therefore one code path.

mod acquisition;
mod cholesky;
mod covariance;
mod data;
mod fit;
mod gp;
mod hyperparameters;
mod hypervolume;
mod input_warp;
mod kernel;
mod kernel_sum;
mod lbfgs;
mod metric;
mod normal;
mod qp;
mod shared;
mod simd;
mod sqp;
mod threads;
mod trend;
mod value_covariance;
mod warp;

pub use acquisition::{Acquisition, OutcomeConstraint};
pub use data::{Data, MeanBasis};
pub use fit::{fit, loss};
pub use gp::{Gp, Moments};
pub use hyperparameters::{Hyperparameters, MainEffects, Mean, NormalPrior, Prior};
pub use hypervolume::{BoxDecomposition, find_non_dominated};
pub use kernel::Kernel;
pub use lbfgs::{SolverOptions, minimize_lbfgs, minimize_lbfgs_batch};
pub use metric::{Metric, SecantPair};

pub use qp::{LinearConstraint, Normal, solve_qp};
pub use shared::{Covariance, Design, Samples, SharedGp};
pub use simd::{axpy, dot, sum_over};
pub use sqp::{Linearization, Solution, Subproblem, compute_violation};
pub use warp::{Warp, WarpKind};

/// For the benchmarks alone.
#[doc(hidden)]
pub mod internals {
    pub use crate::cholesky::Cholesky;
    pub use crate::kernel_sum::KernelSum;
}
