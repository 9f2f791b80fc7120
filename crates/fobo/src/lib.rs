//! A Bayesian optimizer that cannot lose to random search by more than a constant factor, and
//! that uses gradients where there are any.
//!
//! ```
//! use fobo::{Dual, Space};
//!
//! let space = Space::from_bounds(&[(-2.0, 2.0); 3])?;
//! let bowl = |x: &[Dual]| x.iter().map(|&x| (x - 0.5).powi(2)).sum();
//! let found = fobo::minimize(|point| Dual::gradient(point, bowl), &space, 20)?;
//! assert!(found.best.is_some_and(|trial| trial.value() < Some(1e-3)));
//! # Ok::<(), fobo::Error>(())
//! ```
//!
//! - A [`Space`] lists the parameters and the known constraints.
//! - [`minimize`], [`maximize`] and [`Search`] run an objective to the end.
//! - A [`Study`] is for asking and telling by hand, in memory or in a store that processes share.
//! - [`Run`] is a search's worker loop, for evaluations that you start and poll yourself.

// Some helpers serve only a feature, and a build with all of them still finds what is dead.
#![cfg_attr(not(feature = "report"), allow(dead_code, unused_imports))]

mod advantage;
mod analysis;
mod check;
mod curve;
mod dual;
mod error;
mod float_json;
mod history;
mod model;
mod outcome;
mod random;
#[cfg(feature = "report")]
mod report;
mod residuals;
mod ridge;
mod run;
mod settings;
mod space;
mod store;
mod strategy;
mod study;
pub mod table;
mod time;
mod trial;
mod tuning;
mod vector;

pub use advantage::{Advantage, Interval, Verdict};
pub use analysis::*;
pub use check::{Comparison, GradientCheck, check_gradient};
pub use curve::Curve;
pub use dual::Dual;
pub use error::{Error, Result};
pub use fobo_gp::Kernel;
pub use history::SourceWeight;
pub use outcome::{Constraint, MAX_CONSTRAINTS, Measure, Outcome};
#[cfg(feature = "report")]
pub use report::render_report;
pub use residuals::{MAX_JACOBIAN_ENTRIES, MAX_RESIDUALS, Residuals};
pub use run::{
    Completion, Decision, Ending, Evaluation, Found, MAX_WORKERS, Progress, ProgressUnit, Rules,
    Run, Search, Step, maximize, minimize,
};
pub use settings::{Derivatives, Goal, Method, Settings};
pub use space::{Condition, Domain, Linear, Param, Params, Space, Value};
#[cfg(feature = "store")]
pub use store::{output::check_output_path, wait::interrupt_waits_when};
pub use study::{Claim, CostUnit, MAX_TRIALS, Record, Study, WarmStart};
pub use trial::{Origin, Period, State, Trial};

/// Runs the examples of the manual.
#[cfg(all(doctest, feature = "store"))]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
