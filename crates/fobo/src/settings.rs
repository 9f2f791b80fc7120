//! The settings of a study. The defaults suit most problems.

use fobo_gp::Kernel;
use serde::{Deserialize, Serialize};

use crate::curve::MAX_STEP;
use crate::error::{Result, require};

/// The most objectives that a study takes.
const MAX_OBJECTIVES: usize = 4;

/// How trials are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// A global and a local model, and a guaranteed share of [`Method::Sobol`]'s points.
    #[default]
    Auto,
    /// One Gaussian process and expected improvement.
    Bo,
    /// [`Method::Bo`] with a guaranteed share of [`Method::Random`]'s points.
    Hbo,
    /// Independent uniform points.
    Random,
    /// A scrambled Sobol sequence.
    Sobol,
}

/// The direction in which an objective is optimized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// Lower is better.
    Minimize,
    /// Higher is better.
    Maximize,
}

impl Goal {
    /// The factor that turns a value into a loss, which is minimized.
    pub fn sign(self) -> f64 {
        match self {
            Goal::Minimize => 1.0,
            Goal::Maximize => -1.0,
        }
    }
}

/// What `bo` and `hbo` keep of a gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Derivatives {
    /// Every partial derivative.
    #[default]
    Full,
    /// One derivative per point, along the gradient.
    AlongGradient,
    /// One derivative per point, along a random direction.
    RandomDirection,
}

/// The settings of a study.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// How trials are chosen.
    pub method: Method,
    /// Drawn and kept by the study if `None`.
    pub seed: Option<u64>,
    /// One for each objective, up to four.
    pub goals: Vec<Goal>,
    /// The guaranteed share of exploration: a tenth for `auto` and a half for `hbo` if `None`.
    pub share: Option<f64>,
    /// The kernel of the global model. Each method has its own default.
    pub kernel: Option<Kernel>,
    /// What `bo` and `hbo` keep of a gradient.
    pub derivatives: Derivatives,
    /// Whether each trial comes with a direction, along which the objective measures its slope.
    pub directional: bool,
    /// Whether to try points again once a finite space is exhausted. A study with noisy
    /// results does so anyway.
    pub repeats: bool,
    /// The number of steps in a whole learning curve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u64>,
    /// Whether a trial that tells no cost costs its measured seconds. Proposals then depend on time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub time_as_cost: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::default(),
            seed: None,
            goals: vec![Goal::Minimize],
            share: None,
            kernel: None,
            derivatives: Derivatives::default(),
            directional: false,
            repeats: false,
            max_steps: None,
            time_as_cost: false,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let objective_count = self.goals.len();
        require!(
            (1..=MAX_OBJECTIVES).contains(&objective_count),
            "a study takes 1 to {MAX_OBJECTIVES} objectives, got {objective_count}"
        );
        let max_steps = self.max_steps.unwrap_or(1);
        require!(
            (1..=MAX_STEP).contains(&max_steps),
            "`max_steps` must be in [1, {MAX_STEP}], got {max_steps}"
        );
        if let Some(share) = self.share {
            require!((0.0..=1.0).contains(&share), "`share` must be in [0, 1], got {share}");
            require!(
                matches!(self.method, Method::Auto | Method::Hbo),
                "`share` applies only to the methods auto and hbo"
            );
        }
        Ok(())
    }

    /// The fraction of proposals that must come from the exploration sequence.
    pub(crate) fn get_exploration_fraction(&self) -> f64 {
        self.share.unwrap_or(match self.method {
            Method::Auto => 0.1,
            Method::Bo => 0.0,
            Method::Hbo => 0.5,
            Method::Random | Method::Sobol => 1.0,
        })
    }
}
