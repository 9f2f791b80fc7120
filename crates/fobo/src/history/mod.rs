//! The trials as a strategy sees them. It is a function of the event log alone.

mod calibration;
mod curve_model;
mod curves;
mod gradient_check;
mod ledger;
mod observation;
mod source;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::OnceLock;

use crate::outcome::Outcome;
use crate::settings::{Goal, Settings};
use crate::space::{Params, Space};
use crate::trial::{Origin, State, Trial};
pub use curve_model::{CurveModel, Forecast};
pub use curves::{Curve, get_rung};
use gradient_check::GradientCheck;
pub use gradient_check::{DIFFERENCE_STEP, WINDOW as GRADIENT_CHECK_WINDOW};
use ledger::Ledger;
pub use observation::{Measurement, Observation};
pub use source::{Source, SourceWeight};

/// A replicate lies this far from its original in each coordinate, so that no point is repeated.
const REPLICATE_OFFSET: f64 = 1e-9;
/// Replicates are found by hashing a grid with this many cells per coordinate.
const CELL_COUNT: f64 = 1e6;

/// The progress along the exploration sequence. It restarts when the space changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExplorationCounts {
    /// How many points fobo has proposed.
    pub proposed: usize,
    /// How many of those came from the exploration sequence.
    pub explored: usize,
    /// The first index of the sequence that is still unused.
    pub next_index: usize,
}

/// The trials at one fidelity. That of the full fidelity holds the others.
#[derive(Debug, Default)]
pub struct History {
    /// In the order in which they first finished or paused, so that the list only grows at its end.
    pub observations: Vec<Observation>,
    /// The numbers and points of the trials that have done neither, in the order in which they began.
    pub pending: Vec<(usize, Vec<f64>)>,
    /// For each measured constraint, its tolerance if it is an equality.
    pub tolerances: Vec<Option<f64>>,
    pub exploration_counts: ExplorationCounts,
    pub gradient_check: GradientCheck,
    /// The index of each complete replicate's original, and its own.
    pub replicates: Vec<[usize; 2]>,
    /// The curves of the trials that have not ended, by their numbers.
    pub curves: BTreeMap<usize, Curve>,
    /// The steps of all observations.
    pub step_count: u64,
    /// The earlier studies of a warm start.
    pub sources: Vec<Source>,
    /// It covers every fidelity.
    pub ledger: Ledger,
    /// One history for each lower fidelity, from the first trial on.
    pub low_fidelities: Vec<History>,
    /// The level of each low-fidelity trial that has not ended, by its number.
    levels: HashMap<usize, usize>,
    /// The index of the observation of each trial that has paused and not ended, by its number.
    provisional_indices: HashMap<usize, usize>,
    /// Its results as a higher fidelity sees them, once one has asked.
    pub as_source: OnceLock<Source>,
    curve_model: OnceLock<CurveModel>,
    objective_count: usize,
    /// How many trials have each point, by its hash.
    trial_counts: HashMap<u64, usize>,
    /// The points whose latest trial was pruned, by their hashes.
    pruned_points: HashSet<u64>,
    /// The best complete observation in each cell, by its hash.
    cells: HashMap<u64, usize>,
}

fn hash_point(coordinates: impl Iterator<Item = f64>) -> u64 {
    let mut hasher = DefaultHasher::new();
    coordinates.for_each(|x| hasher.write_u64(x.to_bits()));
    hasher.finish()
}

/// Every level hashes a point as it is at full fidelity, which is how the generators propose it.
fn hash_params(params: &Params) -> u64 {
    hash_point(params.with_fidelity_level(usize::MAX).iter().copied())
}

fn to_cell(x: f64) -> f64 {
    (x * CELL_COUNT).round() + 0.0
}

/// The nominal cost of a step of `trial`, relative to one at full fidelity.
fn get_cost_fraction(trial: &Trial) -> f64 {
    let full_cost = trial.params.space().get_fidelity_costs().and_then(<[f64]>::last);
    trial.get_step_cost() / full_cost.unwrap_or(&1.0)
}

/// The point at which a trial replicates the one at `x`.
pub fn offset_replicate(x: &[f64]) -> Vec<f64> {
    let offset = |&x: &f64| {
        let step = REPLICATE_OFFSET.copysign(0.5 - x);
        if to_cell(x + step) == to_cell(x) { x + step } else { x - step }
    };
    x.iter().map(offset).collect()
}

impl History {
    /// Whether some trial has these parameters, which are in the user's units.
    pub fn contains_point(&self, params: &[f64]) -> bool {
        self.trial_counts.get(&hash_point(params.iter().copied())).is_some_and(|&count| count > 0)
    }

    /// Whether the latest trial with these parameters was pruned.
    pub fn is_pruned_point(&self, params: &[f64]) -> bool {
        self.pruned_points.contains(&hash_point(params.iter().copied()))
    }

    /// How many trials have finished or are running.
    pub fn count_trials(&self) -> usize {
        self.observations.len() + self.pending.len()
    }

    /// How many of them the user gave.
    pub fn count_given_trials(&self) -> usize {
        self.count_trials().saturating_sub(self.exploration_counts.proposed)
    }

    /// Whether trials report steps, or are declared to.
    pub fn has_curves(&self, settings: &Settings) -> bool {
        settings.max_steps.is_some() || self.step_count > 0
    }

    /// The history of fidelity `level`.
    pub fn get_level(&self, level: usize) -> &Self {
        self.low_fidelities.get(level).unwrap_or(self)
    }

    /// The history that holds trial `number`, which has not ended.
    pub fn get_owner(&self, number: usize) -> &Self {
        self.levels.get(&number).map_or(self, |&level| self.get_level(level))
    }

    fn get_owner_mut(&mut self, number: usize) -> &mut Self {
        match self.levels.get(&number) {
            Some(&level) => &mut self.low_fidelities[level],
            None => self,
        }
    }

    /// The point of trial `number`, which has not ended.
    pub fn get_point(&self, number: usize) -> Option<&[f64]> {
        match self.provisional_indices.get(&number) {
            Some(&index) => Some(&self.observations[index].x),
            None => self.pending.iter().find(|(own, _)| *own == number).map(|(_, x)| &x[..]),
        }
    }

    pub fn get_curve_model(&self, space: &Space) -> &CurveModel {
        self.curve_model
            .get_or_init(|| CurveModel::fit(space, &self.observations, self.objective_count))
    }

    pub fn begin(&mut self, trial: &Trial) {
        let (params, space) = (&trial.params, trial.params.space());
        let level_count = space.get_fidelity_costs().map_or(1, <[f64]>::len);
        self.low_fidelities.resize_with(level_count - 1, Self::default);
        if let Some(level) = params.get_fidelity_level().filter(|level| level + 1 < level_count) {
            self.levels.insert(trial.number, level);
        }
        let (owner, hash) = (self.get_owner_mut(trial.number), hash_params(params));
        // A stale result came from a parameter that is gone, so its point is still untried.
        *owner.trial_counts.entry(hash).or_default() += usize::from(!params.is_stale());
        owner.pruned_points.remove(&hash);
        owner.pending.push((trial.number, space.encode(params)));
    }

    /// Counts a trial that has just begun towards the guarantee.
    pub fn count_proposal(&mut self, trial: &Trial, sequence_index: Option<usize>) {
        if matches!(trial.origin, Origin::Given | Origin::Added) {
            return;
        }
        let is_guaranteed = sequence_index.is_some() && trial.params.is_full_fidelity();
        self.ledger.open(trial.number, is_guaranteed, get_cost_fraction(trial));
        let counts = &mut self.get_owner_mut(trial.number).exploration_counts;
        counts.proposed += 1;
        if let Some(index) = sequence_index {
            counts.explored += 1;
            counts.next_index = index + 1;
        }
    }

    /// Records that a running trial has done `step` steps, and would now end with `best`.
    pub fn report(&mut self, number: usize, step: u64, best: &Outcome, goals: &[Goal]) {
        let signs = goals.iter().map(|goal| goal.sign()).chain(std::iter::repeat(1.0));
        let outputs = best.measures().zip(signs).map(|(m, sign)| sign * m.value).collect();
        self.get_owner_mut(number).curves.entry(number).or_default().push(step, outputs);
    }

    /// Lets the models see the curve of a trial that may go on later.
    pub fn pause(&mut self, number: usize) {
        let owner = self.get_owner_mut(number);
        let (Some(x), Some(curve)) = (owner.get_point(number), owner.curves.get(&number)) else {
            return;
        };
        let complete =
            owner.observations.iter().rev().filter(|o| !o.is_partial && !o.outputs.is_empty());
        let Some(latest) = complete.clone().next() else { return };
        let progress =
            curve.step_count as f64 / latest.curve.step_count.max(curve.step_count) as f64;
        let observation =
            Observation::from_curve(number, x, curve, latest.outputs.len(), &owner.tolerances);
        let index = owner.insert(observation);
        owner.provisional_indices.insert(number, index);
        self.ledger.set_progress(number, progress);
    }

    pub fn resume(&mut self, number: usize) {
        self.ledger.set_progress(number, 1.0);
    }

    /// Forgets an abandoned trial. It says nothing about its point, which may be proposed again.
    pub fn discard(&mut self, trial: &Trial) {
        let owner = self.get_owner_mut(trial.number);
        owner.pending.retain(|(number, _)| *number != trial.number);
        owner.curves.remove(&trial.number);
        let count = owner.trial_counts.entry(hash_params(&trial.params)).or_default();
        *count = count.saturating_sub(1);
        self.levels.remove(&trial.number);
    }

    pub fn finish(&mut self, trial: &Trial, goals: &[Goal]) {
        self.ledger.close(trial.number, trial.cost());
        if trial.state() == State::Complete {
            self.ledger.calibrate(trial.cost(), get_cost_fraction(trial));
        }
        self.get_owner_mut(trial.number).observe(trial, goals);
        self.levels.remove(&trial.number);
    }

    fn observe(&mut self, trial: &Trial, goals: &[Goal]) {
        self.objective_count = goals.len();
        let curve = self.curves.remove(&trial.number).unwrap_or_default();
        let mut observation = Observation::new(trial, goals, curve);
        self.pruned_points.extend(observation.is_partial.then(|| hash_params(&trial.params)));
        if let Some(outcome) = trial.outcome.as_ref().filter(|_| !observation.outputs.is_empty()) {
            self.tolerances = outcome.constraints.iter().map(|c| c.tolerance).collect();
            // A partial or stale result differs from another at its point for reasons other than noise.
            let is_comparable = !observation.is_partial && !trial.params.is_stale();
            if is_comparable && !self.provisional_indices.contains_key(&trial.number) {
                observation.is_replicate = self.match_replicate(&observation);
                self.gradient_check.update(&self.observations, &observation);
            }
        }
        self.insert(observation);
        self.provisional_indices.remove(&trial.number);
    }

    /// Whether the next observation replicates an earlier one.
    fn match_replicate(&mut self, observation: &Observation) -> bool {
        let index = self.observations.len();
        let cell = hash_point(observation.x.iter().copied().map(to_cell));
        let occupant = self.cells.entry(cell).or_insert(index);
        let Some(original) = self.observations.get(*occupant) else { return false };
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < 2.0 * REPLICATE_OFFSET;
        let is_replicate = original.x.iter().zip(&observation.x).all(is_near);
        if is_replicate {
            self.replicates.push([*occupant, index]);
        } else if observation.outputs[0].value < original.outputs[0].value {
            *occupant = index;
        }
        is_replicate
    }

    /// Appends `observation`, or replaces the one from its trial's last pause. Returns its index.
    fn insert(&mut self, observation: Observation) -> usize {
        self.pending.retain(|(number, _)| *number != observation.number);
        self.curve_model.take();
        self.as_source.take();
        self.step_count = self.step_count.saturating_add(observation.curve.step_count);
        let Some(&index) = self.provisional_indices.get(&observation.number) else {
            self.observations.push(observation);
            return self.observations.len() - 1;
        };
        self.step_count = self.step_count.saturating_sub(self.observations[index].curve.step_count);
        self.observations[index] = observation;
        index
    }
}
