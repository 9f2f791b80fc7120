//! Analysis of a study's trials: a model, a recommendation, the Pareto front, optimality conditions.

mod coordinates;
mod cost;
mod covariance;
mod jacobian;
mod model;
mod nnls;
mod pareto;
mod recommendation;
mod smoother;
mod stationarity;
mod training_set;

pub(crate) use cost::has_varying_costs;
pub use covariance::Covariance;
pub use model::{Model, Prediction};
pub use recommendation::Recommendation;
pub use stationarity::Stationarity;
