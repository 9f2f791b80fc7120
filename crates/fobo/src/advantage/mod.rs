//! Whether a study beat random search on its own problem, judged from its exploration trials.
//!
//! Those trials are a sample of what random search would have drawn. [`tail`] turns them into
//! posterior draws of the loss distribution, unless the study's model is good enough for a
//! [`simulation`]. The study is compared with each draw.

mod sampling;
mod simulation;
mod tail;

use std::fmt;

use serde::Serialize;

use crate::analysis::{Model, has_varying_costs};
use crate::error::Result;
use crate::study::Study;
use crate::trial::{Origin, State, Trial};
use crate::vector::quantile;
use sampling::Sampling;
pub(crate) use tail::MIN_DISTINCT_VALUES;
use tail::Tail;

/// The probability outside an [`Interval`] on each side.
const TAIL_PROBABILITY: f64 = 0.05;

/// An estimate with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// The lower end of the 90% interval.
    pub low: f64,
    /// The estimate.
    pub median: f64,
    /// The upper end of the 90% interval.
    pub high: f64,
}

impl Interval {
    fn from_draws(draws: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let get_quantile = |probability| quantile(draws.clone(), probability);
        Some(Self {
            low: get_quantile(TAIL_PROBABILITY)?,
            median: get_quantile(0.5)?,
            high: get_quantile(1.0 - TAIL_PROBABILITY)?,
        })
    }
}

/// The outcome of the comparison with random search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// No finished trial was chosen by a model.
    NoModel,
    /// The exploration trials have too few distinct feasible values for an estimate.
    TooFew,
    /// The whole interval of the speed-up is above 1.
    Ahead,
    /// The interval of the speed-up includes 1.
    Unclear,
    /// The whole interval of the speed-up is below 1.
    Behind,
}

/// How a study compares with a typical (median) random search of the same length.
///
/// It prints as one sentence. Values count as they were observed, noise included. Where trials
/// differ in cost, random search runs each trial in full, and gets the same total cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advantage {
    /// The outcome of the comparison.
    pub verdict: Verdict,
    /// The finished trials that fobo proposed since the space last changed. No others count.
    pub trials: usize,
    /// How many of those were [exploration](Origin::is_exploration).
    pub explored: usize,
    /// At 4, the study got from a quarter of its trials what random search gets from all of them.
    /// At 0.25, it is the other way round. `None` if there is no model or too few results.
    pub speedup: Option<Interval>,
    /// The probability that the speed-up is above 1.
    pub chance: Option<f64>,
    /// The best value that random search typically finds in as many trials.
    pub random_best: Option<Interval>,
    /// A lower bound, at 95%, on the trials that random search typically needs to match the
    /// study's best. There is no upper bound, since it may never get there.
    pub random_needs: Option<f64>,
}

impl fmt::Display for Advantage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((Interval { low, median, high }, chance)) = self.speedup.zip(self.chance) else {
            return f.write_str(match self.verdict {
                Verdict::NoModel => "No model has chosen a trial, so there is nothing to compare.",
                _ => "There are too few exploration results to tell.",
            });
        };
        let verdict = match self.verdict {
            Verdict::Ahead => "The model beat random search, with".into(),
            Verdict::Behind => "The model lost to random search, with".into(),
            _ => format!(
                "It is not clear whether the model beat random search. The chance is about {:.0}%, with",
                100.0 * chance
            ),
        };
        let round_ratio = |ratio: f64| format!("{ratio:.1e}").parse().unwrap_or(ratio);
        let [low, median, high] = [low, median, high].map(round_ratio);
        write!(f, "{verdict} a speed-up of about {median}× (90% interval {low} to {high}).")
    }
}

impl Study {
    /// Estimates whether the study beat random search on one objective, by index.
    pub fn advantage(&self, objective: usize) -> Result<Advantage> {
        self.validate_objective_index(objective)?;
        Ok(BaselineComparison::new(self, objective, self.model(objective).ok().as_ref())
            .summarize())
    }
}

/// A study's proposed trials, and the posterior of random search given its exploration trials.
pub(crate) struct BaselineComparison {
    sign: f64,
    trials: usize,
    explored: usize,
    has_model: bool,
    /// The mean cost of a trial of random search, if trials differ in cost. Lengths are in this unit.
    pub trial_cost: Option<f64>,
    /// The length of the study, in trials of random search.
    pub length: f64,
    sampling: Sampling,
    /// The length so far and the loss at each improvement.
    records: Vec<(f64, f64)>,
    /// The best loss of an exploration trial.
    best_explored: Option<f64>,
    tails: Vec<Tail>,
}

impl BaselineComparison {
    pub fn new(study: &Study, objective: usize, model: Option<&Model>) -> Self {
        let sign = study.settings().goals[objective].sign();
        let loss = |trial: &Trial| {
            let outcome = trial.outcome.as_ref().filter(|_| trial.can_be_best())?;
            Some(sign * outcome.objectives[objective].value)
        };
        let is_proposed = |trial: &&Trial| !matches!(trial.origin, Origin::Given | Origin::Added);
        let mut proposed: Vec<&Trial> = study.trials().iter().filter(is_proposed).collect();
        // Exploration from before a change of the space is not a uniform sample of the present one.
        proposed.drain(..proposed.len().saturating_sub(study.get_proposal_count()));
        proposed.retain(|trial| trial.state() != State::Running && !trial.is_abandoned());

        // Random search evaluates the true objective. A pruned trial counts with its best report,
        // since leaving it out would keep only the better part of the sample.
        let is_sample =
            |trial: &Trial| trial.origin.is_exploration() && trial.params.is_full_fidelity();
        let full_trials = proposed.iter().filter(|t| is_sample(t) && t.state() != State::Pruned);
        let full_costs = Vec::from_iter(full_trials.map(|trial| trial.cost()));
        let trial_cost = Some(full_costs.iter().sum::<f64>() / full_costs.len() as f64)
            .filter(|cost| cost.is_normal() && has_varying_costs(proposed.iter().copied()));
        if trial_cost.is_some() {
            // A trial that was paused has its result only once the later ones have been paid for.
            let first_number = proposed[0].number;
            proposed = study
                .list_charged_trials()
                .filter(|t| t.number >= first_number && is_proposed(t))
                .collect();
        }

        let (mut records, mut length) = (Vec::<(f64, f64)>::new(), 0.0);
        for trial in &proposed {
            length += trial_cost.map_or(1.0, |unit| trial.cost() / unit);
            let is_record = |loss: &f64| records.last().is_none_or(|(_, best)| loss < best);
            records.extend(loss(trial).filter(is_record).map(|loss| (length, loss)));
        }
        let select_exploration = || proposed.iter().filter(|trial| is_sample(trial));
        let mut sample = Vec::from_iter(select_exploration().filter_map(|trial| loss(trial)));
        sample.sort_by(f64::total_cmp);
        let (explored, best) =
            (select_exploration().count(), records.last().map(|&(_, best)| best));
        let best_explored = sample.first().copied();
        let success_rate = sample.len() as f64 / explored as f64;
        let losses = Vec::from_iter(records.iter().map(|&(_, loss)| loss));
        // The model knows no measured constraint, and of pruned trials it would see the best only.
        let is_modeled = |trial: &&Trial| {
            trial.state() != State::Pruned
                && trial.outcome.as_ref().is_none_or(|outcome| outcome.constraints.is_empty())
        };
        let is_reliable = |model: &&Model| {
            // If an exploration trial is the best, its rank says more than the model does.
            best < best_explored
                && sample.chunk_by(|a, b| a == b).count() >= MIN_DISTINCT_VALUES
                && length <= simulation::MAX_LENGTH
                && proposed.iter().all(is_modeled)
                && simulation::passes_cross_validation(model, study, objective)
        };
        let is_tied = proposed.iter().filter(|trial| loss(trial) == best).count() > 1;
        let tails = match model.filter(is_reliable).zip(best) {
            Some((model, best)) => {
                Some(simulation::sample_tails(model, length, success_rate, best, is_tied))
            }
            None => tail::sample_tail_posterior(&sample, explored, &losses),
        };
        Self {
            sign,
            trials: proposed.len(),
            explored,
            trial_cost,
            length,
            sampling: Sampling::new(study.space()),
            has_model: proposed.iter().any(|t| matches!(t.origin, Origin::Global | Origin::Local)),
            records,
            best_explored,
            tails: tails.unwrap_or_default(),
        }
    }

    pub fn summarize(&self) -> Advantage {
        let best = self.records.last().map(|&(_, best)| best).filter(|_| self.has_model);
        let speedups = self.tails.iter().filter_map(|tail| Some(self.compute_speedup(tail, best?)));
        let speedup = Interval::from_draws(speedups.clone());
        let win_count = speedups.filter(|&speedup| speedup > 1.0).count();
        Advantage {
            verdict: match speedup {
                _ if !self.has_model => Verdict::NoModel,
                None => Verdict::TooFew,
                Some(Interval { low, .. }) if low > 1.0 => Verdict::Ahead,
                Some(Interval { high, .. }) if high < 1.0 => Verdict::Behind,
                Some(_) => Verdict::Unclear,
            },
            trials: self.trials,
            explored: self.explored,
            speedup,
            chance: speedup.map(|_| win_count as f64 / self.tails.len() as f64),
            random_best: speedup.and_then(|_| self.estimate_random_best(self.length)),
            random_needs: best.and_then(|best| self.bound_random_trials(best)),
        }
    }

    /// The length so far and the value at each improvement.
    pub fn get_records(&self) -> impl Iterator<Item = (f64, f64)> {
        self.records.iter().map(|&(count, loss)| (count, self.sign * loss))
    }

    /// The best value of an exploration trial, and the length at which the study matched it.
    pub fn get_best_explored(&self) -> Option<(f64, f64)> {
        let loss = self.best_explored?;
        Some((self.sign * loss, self.count_trials_to_reach(loss)?))
    }

    /// The best value that random search typically finds in `trials` trials.
    pub fn estimate_random_best(&self, trials: f64) -> Option<Interval> {
        Interval::from_draws(self.tails.iter().map(|tail| {
            self.sign * tail.compute_quantile(self.sampling.compute_median_cdf(trials))
        }))
    }

    /// Whoever is behind at the end is charged all its trials, and the leader those that it needed
    /// to get as far. If both end on the same value, each is charged what it needed.
    fn compute_speedup(&self, tail: &Tail, best: f64) -> f64 {
        let (budget, level) =
            (self.length, tail.compute_quantile(self.sampling.compute_median_cdf(self.length)));
        match self.count_trials_to_reach(level) {
            Some(count) => {
                self.sampling.compute_median_wait(tail.compute_cdf(level)).min(budget)
                    / count.max(1.0)
            }
            None => self.sampling.compute_median_wait(tail.compute_cdf(best)).min(budget) / budget,
        }
    }

    /// The trials that the study took to reach a loss.
    fn count_trials_to_reach(&self, level: f64) -> Option<f64> {
        self.records
            .get(self.records.partition_point(|&(_, loss)| loss > level))
            .map(|record| record.0)
    }

    fn bound_random_trials(&self, best: f64) -> Option<f64> {
        let estimated = Interval::from_draws(
            self.tails.iter().map(|tail| self.sampling.compute_median_wait(tail.compute_cdf(best))),
        );
        // With no model of the tail, all that is known is that every draw missed.
        let missed = self.explored > 0 && self.best_explored != Some(best);
        let binomial_bound = missed.then(|| {
            self.sampling
                .compute_median_wait(1.0 - TAIL_PROBABILITY.powf(1.0 / self.explored as f64))
        });
        estimated.map(|needs| needs.low.min(f64::MAX)).or(binomial_bound)
    }
}
