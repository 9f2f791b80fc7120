//! Shares the trials among the generators, as a bandit with discounted rewards.
//!
//! Local and global search share by their recent improvements. Exploration gets more than its
//! guaranteed share only while the global model explains little and the values have flattened out.

use serde::{Deserialize, Serialize};

use crate::model::{Dataset, Merit};
use crate::tuning::Tunable;

/// The factor by which rewards fade per trial. Improvements shrink geometrically as a search
/// converges, so only recent ones compare.
const DISCOUNT: Tunable = Tunable::new("scheduler.discount", 0.85);
/// Each generator's mean reward is shrunk towards the pooled mean by this many trials, which keeps
/// it from starving.
const PSEUDO_COUNT: Tunable = Tunable::new("scheduler.pseudo_count", 0.5);
/// Exploration rises once the global model leaves this fraction of the variance unexplained. The
/// values then vary on a finer scale than the trials' spacing, where no model beats a random point.
const UNINFORMATIVE_VARIANCE: Tunable = Tunable::new("scheduler.uninformative_variance", 0.67);
/// Its largest share. The rest lets the other generators go on.
const MAX_EXPLORATION_SHARE: Tunable = Tunable::new("scheduler.max_exploration_share", 0.95);
/// A trial within this fraction of the objective scale from the best shows a plateau. A local search
/// needs no global model, so it keeps its trials until then.
const PLATEAU_TOLERANCE: Tunable = Tunable::new("scheduler.plateau_tolerance", 0.004);
/// The search stagnates after this many trials, plus one per parameter, without a larger gain than
/// that. Its best point may then be a decoy, and exploration rises over as many trials again.
const STAGNATION_TRIALS: Tunable = Tunable::new("scheduler.stagnation_trials", 3.0);
/// A smaller reward is rounding.
const MIN_REWARD: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arm {
    Local,
    Global,
    Exploration,
}

/// Discounted sums.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Rewards {
    total: f64,
    count: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Scheduler {
    /// Of local and of global search.
    rewards: [Rewards; 2],
    /// The arm behind each running trial, by its number.
    running: Vec<(usize, Arm)>,
    /// From 0 to 1, how recently a trial nearly tied with the best.
    plateau_score: f64,
    /// The fractions of a trial that are due. Unlike a coin, they spread the turns evenly.
    exploration_deficit: f64,
    global_deficit: f64,
    /// The trials since the last substantial improvement.
    stagnation_count: usize,
}

impl Scheduler {
    pub fn record(&mut self, dataset: &Dataset, number: usize, arm: Arm) {
        // An abandoned trial never becomes an observation.
        self.running
            .retain(|(number, _)| dataset.history.pending.iter().any(|(other, _)| other == number));
        self.running.push((number, arm));
    }

    pub fn update(&mut self, dataset: &Dataset, index: usize) {
        let slot = self.running.iter().position(|(number, _)| *number == dataset[index].number);
        let arm = slot.map(|slot| self.running.remove(slot).1);
        // An imported history may be long, and says nothing of the generators.
        if dataset[index].is_replicate
            || (arm.is_none() && index + 1 < dataset.history.observations.len())
        {
            return;
        }
        let improvement = compute_improvement(dataset, index);
        self.stagnation_count =
            if improvement > PLATEAU_TOLERANCE.get() { 0 } else { self.stagnation_count + 1 };
        if improvement.abs() < PLATEAU_TOLERANCE.get() {
            self.plateau_score = 1.0;
        } else if arm == Some(Arm::Local) {
            self.plateau_score *= DISCOUNT.get().powi(2);
        }
        if let Some(arm) = arm {
            for Rewards { total, count } in &mut self.rewards {
                (*total, *count) = (*total * DISCOUNT.get(), *count * DISCOUNT.get());
            }
            self.rewards[arm as usize].total += improvement.clamp(0.0, 1.0);
            self.rewards[arm as usize].count += 1.0;
        }
    }

    /// `prior_share` is what local search gets at equal rewards, and `is_refining` says that it is
    /// working on the best point.
    pub fn select_arm(
        &mut self,
        dataset: &Dataset,
        prior_share: f64,
        is_refining: bool,
        unexplained_variance: f64,
    ) -> Arm {
        let uninformed =
            f64::from(unexplained_variance > UNINFORMATIVE_VARIANCE.get()) * self.plateau_score;
        // Under noise one low draw looks like stagnation.
        let timeout = STAGNATION_TRIALS.get() + dataset.space.free_dim() as f64;
        let stagnation = (self.stagnation_count as f64 / timeout - 1.0).min(1.0);
        let stagnation = if is_refining || dataset.is_noisy() { 0.0 } else { stagnation };
        // A trial with derivatives tells as much as several values, which a random point wastes. In a
        // coarse space or on a front, plateaus and long gaps between improvements are normal.
        let dilution = dataset.count_rows_per_trial() * dataset.front_size.max(1) as f64;
        let weight = (1.0 - dataset.compute_coarseness().powi(2)) / dilution.powi(2);
        let share = MAX_EXPLORATION_SHARE.get() * weight * uninformed.max(stagnation);
        if consume_deficit(&mut self.exploration_deficit, share) {
            return Arm::Exploration;
        }
        let [local, global] = self.rewards;
        let pooled = ((local.total + global.total) / (local.count + global.count)).max(MIN_REWARD);
        let [local, global] = [local, global].map(|Rewards { total, count }| {
            (total / pooled + PSEUDO_COUNT.get()) / (count + PSEUDO_COUNT.get())
        });
        let [local, global] = [prior_share * local, (1.0 - prior_share) * global];
        match consume_deficit(&mut self.global_deficit, global / (local + global)) {
            true => Arm::Global,
            false => Arm::Local,
        }
    }
}

fn consume_deficit(deficit: &mut f64, share: f64) -> bool {
    *deficit += share;
    let is_due = *deficit >= 1.0;
    *deficit -= f64::from(is_due);
    is_due
}

/// By how many objective scales observation `index` beats all earlier ones: the additive ε-indicator
/// of Zitzler et al. (2003). Among infeasible points it is the relative fall in violation.
fn compute_improvement(dataset: &Dataset, index: usize) -> f64 {
    let merit = dataset.compute_merit(index);
    let compute_lead = |other: usize| match (dataset.compute_merit(other), merit) {
        (Merit::Feasible(_), Merit::Feasible(_)) => {
            let pairs = dataset[other].outputs.iter().zip(&dataset[index].outputs);
            let gaps = pairs
                .zip(&dataset.objective_scales)
                .map(|((old, new), scale)| (old.value - new.value) / scale.max(f64::MIN_POSITIVE));
            gaps.fold(f64::MIN, f64::max)
        }
        (Merit::Infeasible(old), Merit::Infeasible(new)) => 1.0 - new / old.max(f64::MIN_POSITIVE),
        (old, new) => {
            if new < old {
                1.0
            } else {
                -1.0
            }
        }
    };
    let earlier = dataset.list_usable().filter(|&other| other < index);
    earlier.take(2 * dataset.front_size.max(1)).map(compute_lead).fold(1.0, f64::min)
}
