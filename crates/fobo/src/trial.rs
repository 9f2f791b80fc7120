//! One evaluation, from its proposal to its result.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::curve::Curve;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::space::{Domain, Params, Space};

/// The state of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Asked for and not yet told. It may be [paused](Trial::is_paused).
    Running,
    /// It has a finite result.
    Complete,
    /// It was stopped before its last step, and its result is its best report.
    Pruned,
    /// It has no result, and [`Trial::failure`] says why.
    Failed,
}

/// What chose a trial's point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The sequence of uniform points.
    Random,
    /// The sequence of Sobol points.
    Sobol,
    /// The initial design that precedes the models.
    Start,
    /// The model of the whole space.
    Global,
    /// The local search around a good point.
    Local,
    /// The exploration sequence, because the model could not be fitted or found no new point.
    Fallback,
    /// The user, who asked for this point.
    Given,
    /// The user, who added it with its result.
    Added,
}

impl Origin {
    /// Whether the point was drawn uniformly from the space, as random search would draw it.
    pub fn is_exploration(self) -> bool {
        matches!(self, Origin::Random | Origin::Sobol | Origin::Fallback)
    }
}

/// An interval in which a worker evaluated a trial without a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// An index from 0 that no other running trial of the study had at the time.
    pub worker_slot: usize,
    /// When it started.
    pub started_at: SystemTime,
    /// `None` while it lasts, and if the trial was abandoned in it.
    pub duration: Option<Duration>,
}

/// A point of the space, with its result once there is one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its index in the study, from 0.
    pub number: usize,
    /// The point.
    pub params: Params,
    /// Whether the point is within the present bounds and meets the known constraints. An added
    /// result may not, nor a trial from before the space was narrowed.
    pub in_space: bool,
    /// What chose the point.
    pub origin: Origin,
    /// A seed for the objective's own randomness, derived from the study's.
    pub seed: u32,
    /// In a directional study, where to measure the slope: one entry for each parameter.
    pub direction: Option<Vec<f64>>,
    /// The result of a complete or pruned trial.
    pub outcome: Option<Outcome>,
    /// Why a failed trial failed.
    pub failure: Option<String>,
    /// When its latest attempt started. `None` in a store of format 1, and for an added result that
    /// came without it.
    pub started_at: Option<SystemTime>,
    /// The wall time from `started_at` to its result, without its pauses. `None` also while it
    /// runs, and if it was abandoned.
    pub duration: Option<Duration>,
    /// Its intermediate results.
    pub curve: Curve,
    /// When and where it ran, if it was claimed by a worker.
    pub periods: Vec<Period>,
    /// The number or the label that it had for each parameter that has since been removed.
    pub removed_params: Map<String, Json>,
    pub(crate) told_cost: Option<f64>,
    /// Its seconds if time is the cost, or the study's mean if others have a cost and it lacks one.
    pub(crate) implied_cost: Option<f64>,
    pub(crate) is_abandoned: bool,
    pub(crate) is_pruned: bool,
    /// Whether it is pruned in a study whose reports do not stand for results.
    pub(crate) is_incomparable: bool,
    pub(crate) is_paused: bool,
}

impl Trial {
    /// Whether it is running, complete, pruned or failed.
    pub fn state(&self) -> State {
        match (&self.outcome, &self.failure) {
            (Some(_), _) if self.is_pruned => State::Pruned,
            (Some(_), _) => State::Complete,
            (None, Some(_)) => State::Failed,
            (None, None) => State::Running,
        }
    }

    /// The value of the first objective, if the trial has a result.
    pub fn value(&self) -> Option<f64> {
        Some(self.outcome.as_ref()?.objectives.first()?.value)
    }

    /// Whether it has a result, lies in the space and meets every measured constraint.
    pub fn is_feasible(&self) -> bool {
        self.in_space && self.outcome.as_ref().is_some_and(Outcome::is_feasible)
    }

    /// Whether it is feasible and at full fidelity, as the best trial and a Pareto front must be.
    /// A pruned trial is excluded once a complete one has a value other than its own best report,
    /// since the reports may then measure something else.
    pub fn can_be_best(&self) -> bool {
        self.is_feasible() && self.params.is_full_fidelity() && !self.is_incomparable
    }

    /// The [violation](Outcome::violation) of its result.
    pub fn violation(&self) -> Option<f64> {
        self.outcome.as_ref().map(Outcome::violation)
    }

    /// What it has cost: the told cost, else its seconds if
    /// [time is the cost](crate::Settings::time_as_cost), else its steps (1 without a curve) times
    /// the cost of its fidelity. A trial that ends without the told or measured cost that others
    /// have costs their mean, and an abandoned one costs nothing.
    pub fn cost(&self) -> f64 {
        let count_steps = || self.curve.step_count().max(1) as f64 * self.get_step_cost();
        let cost = self.told_cost.or(self.implied_cost).unwrap_or_else(count_steps);
        if self.is_abandoned { 0.0 } else { cost }
    }

    /// The latest [`Outcome::cost`] of its result or its reports.
    pub fn told_cost(&self) -> Option<f64> {
        self.told_cost
    }

    /// The slot of its latest [period](Self::periods).
    pub fn worker_slot(&self) -> Option<usize> {
        self.periods.last().map(|period| period.worker_slot)
    }

    /// Whether it is running, but waits for a run to resume it.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// The cost of one step at its fidelity.
    pub(crate) fn get_step_cost(&self) -> f64 {
        let costs = self.params.space().get_fidelity_costs();
        costs.zip(self.params.get_fidelity_level()).map_or(1.0, |(costs, level)| costs[level])
    }

    /// The total duration of the periods that have ended.
    pub(crate) fn sum_periods(&self) -> Duration {
        self.periods.iter().filter_map(|period| period.duration).sum()
    }

    /// Whether it failed because its workers stopped, which says nothing about its point. Such a
    /// trial counts against no budget, and no model sees it.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// The same trial in a changed space, if that can express it.
    pub(crate) fn migrate_to(&self, space: &Space) -> Result<Self> {
        let (from, mut params) = (self.params.space(), space.migrate_point(&self.params)?);
        let mut removed_params = self.removed_params.clone();
        removed_params.retain(|name, value| {
            restore_value(&params, name, value).map(|restored| params = restored).is_none()
        });
        let dropped = self.params.named().filter(|(name, _)| params.get(name).is_none());
        removed_params.extend(dropped.map(|(name, value)| (name.into(), json!(value))));
        if params.is_stale() && removed_params.is_empty() {
            params = space.wrap_stored_point(params.to_vec())?;
        }
        Ok(Self {
            in_space: space.contains(&params),
            params,
            removed_params,
            direction: self.direction.as_ref().map(|vector| space.reorder(from, vector, 0.0)),
            outcome: self.outcome.clone().map(|outcome| outcome.migrate(from, space)),
            failure: self.failure.clone(),
            curve: self.curve.clone(),
            periods: self.periods.clone(),
            ..*self
        })
    }
}

/// `params` with the value that the trial had before `name` was removed, if the space has that
/// parameter again and can express the value.
fn restore_value(params: &Params, name: &str, value: &Json) -> Option<Params> {
    let space = params.space();
    let (index, mut values) = (space.position(name)?, params.to_vec());
    values[index] = match &space.params()[index].domain {
        Domain::Choice(labels) => labels.iter().position(|label| value == label)? as f64,
        Domain::Int { .. } => value.as_i64()? as f64,
        Domain::Float { .. } => value.as_f64()?,
    };
    let restored = space.migrate_point(&space.wrap_stored_point(values).ok()?).ok()?;
    let is_stale = params.is_stale();
    restored.get(name).is_some().then(|| if is_stale { restored.into_stale() } else { restored })
}
