//! From a history to fitted Gaussian processes: what the strategies and the analysis share.

mod acquisition;
mod cost;
mod dataset;
mod features;
mod global_prior;
mod outliers;
mod predictor;
mod surrogate;
mod training_set;
mod transfer;
mod utility;

pub use acquisition::{build_acquisition, condition_on_pending};
pub use cost::CostModel;
pub use dataset::{BASIN_RADIUS, Dataset, Merit};
pub use features::{Features, POLE_RATIO, add_directional_derivative, select_training_subset};
pub use global_prior::{compute_max_fit_rows, make_global_prior};
pub use surrogate::{
    EXACT_LOG_NOISE, MILD_LOG_WARP_SCALE, NOISY_LOG_NOISE, Surrogate, make_normal_prior,
};
pub use training_set::{Output, TrainingSet, add_derivatives};
pub use transfer::Transfer;
pub use utility::Utility;
