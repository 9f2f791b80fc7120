//! Where a run starts and when it stops.

use std::time::Duration;

use crate::error::{Error, Result, require};
use crate::space::Params;
use crate::study::{Limits, Study};

/// The most trials that one run evaluates at a time.
pub const MAX_WORKERS: usize = 4096;

/// Where a run starts and when it stops. It needs at least one rule that stops it.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The number of trials that the study should hold in all, whoever made them.
    pub budget: Option<usize>,
    /// No trial begins or resumes once the study's trials have [cost](crate::Trial::cost) this much
    /// in all, or will have when the running ones finish.
    pub cost_budget: Option<f64>,
    /// Points to evaluate first, unless the study holds them. They may be partial. One that
    /// violates a linear constraint is projected onto the constraints.
    pub x0: Vec<Params>,
    /// No trial begins after this long. Those that are running finish.
    pub time_limit: Option<Duration>,
    /// No trial begins once the best one is at least this good.
    pub target: Option<f64>,
    /// No trial begins once the first-order optimality of the best trial is at most this.
    pub gtol: Option<f64>,
    /// No trial begins once local steps change the best value by at most this fraction.
    pub ftol: Option<f64>,
    /// How many trials may wait to be resumed, where they would otherwise be pruned.
    pub max_paused: usize,
    /// How many trials run at a time. With `None`, the caller limits them.
    pub workers: Option<usize>,
}

impl Rules {
    /// Checks the rules, and projects `x0` onto the linear constraints.
    pub(super) fn validate(mut self, study: &Study) -> Result<Self> {
        let Self { budget, cost_budget, time_limit, target, gtol, ftol, .. } = self;
        require!(
            budget.is_some()
                || time_limit.is_some()
                || cost_budget.or(target).or(gtol).or(ftol).is_some(),
            "the run would never end: give `budget`, `cost_budget` or `time_limit`"
        );
        require!(budget != Some(0), "`budget` must be at least 1, got 0");
        let cost_budget = cost_budget.unwrap_or(1.0);
        require!(
            cost_budget > 0.0 && cost_budget.is_finite(),
            "`cost_budget` must be positive and finite, got {cost_budget}"
        );
        let workers = self.workers.unwrap_or(1);
        require!(
            (1..=MAX_WORKERS).contains(&workers),
            "`workers` must be in [1, {MAX_WORKERS}], got {workers}"
        );
        require!(!target.is_some_and(f64::is_nan), "`target` is NaN");
        let objective_count = study.settings().goals.len();
        for (name, value) in [("target", target), ("gtol", gtol), ("ftol", ftol)] {
            require!(
                value.is_none() || objective_count == 1,
                "`{name}` needs a single objective, but the study has {objective_count}"
            );
        }
        for (name, tolerance) in [("gtol", gtol), ("ftol", ftol)] {
            let tolerance = tolerance.unwrap_or_default();
            require!(
                tolerance >= 0.0 && tolerance.is_finite(),
                "`{name}` must be finite and not negative, got {tolerance}"
            );
        }
        let space = study.space();
        for start in &mut self.x0 {
            let name_x0 = |cause| Error::Invalid(format!("x0: {cause}"));
            let projected = space.project_point(start).map_err(name_x0)?;
            let complete = space.complete_point(&projected, || space.sample(0)).map_err(name_x0)?;
            *start = if projected.is_partial() { projected } else { complete };
        }
        Ok(self)
    }

    pub(super) fn get_limits(&self) -> Limits {
        Limits {
            budget: self.budget.unwrap_or(usize::MAX),
            cost_budget: self.cost_budget.unwrap_or(f64::INFINITY),
            max_paused: self.max_paused,
        }
    }
}
