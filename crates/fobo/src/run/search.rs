//! `minimize` and `maximize`: a whole run in one call.

use std::time::Duration;

use super::ending::Ending;
use super::machine::{Completion, Run};
use super::rules::Rules;
use super::threads::{Evaluation, Output, run_on_threads};
use crate::analysis::{Covariance, Stationarity};
use crate::error::{Error, Result};
use crate::settings::{Goal, Settings};
use crate::space::{Params, Space};
use crate::study::{Study, WarmStart};
use crate::trial::Trial;

/// Looks for the lowest value of `objective` in `budget` trials. [`Search`] has more options.
pub fn minimize<E: Evaluation>(
    objective: impl Fn(&Params) -> E + Sync,
    space: &Space,
    budget: usize,
) -> Result<Found> {
    Search::new(space, budget).minimize(|trial| objective(&trial.params))
}

/// Looks for the highest value of `objective` in `budget` trials. [`Search`] has more options.
pub fn maximize<E: Evaluation>(
    objective: impl Fn(&Params) -> E + Sync,
    space: &Space,
    budget: usize,
) -> Result<Found> {
    Search::new(space, budget).maximize(|trial| objective(&trial.params))
}

/// The end of a search in which at least one trial succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    /// The best trial, unless none is feasible.
    pub best: Option<Trial>,
    /// Why the search ended.
    pub ending: Ending,
    /// The ending as a sentence.
    pub message: String,
    /// The first-order optimality and the multipliers at the best trial, if it has gradients.
    pub stationarity: Option<Stationarity>,
    /// The covariance of the parameters at the best trial, if it has residuals.
    pub covariance: Option<Covariance>,
    /// All of its trials and its models. It can be asked for more.
    pub study: Study,
}

type Observer<'a> = Box<dyn FnMut(&Study, &Trial) + 'a>;

/// A search with its options. Its objective gets the whole trial: point, seed and direction.
///
/// An `Err` from the objective fails one trial, and the search goes on. A panic or a malformed
/// result ends it with [`Error::Stopped`], which holds every finished trial.
#[must_use]
pub struct Search<'a> {
    space: Space,
    settings: Settings,
    seed: Option<u64>,
    max_steps: Option<u64>,
    rules: Rules,
    sources: Vec<WarmStart>,
    #[cfg(feature = "store")]
    store: Option<std::path::PathBuf>,
    observer: Observer<'a>,
}

impl<'a> Search<'a> {
    /// A search that ends when its study holds `budget` trials.
    pub fn new(space: &Space, budget: usize) -> Self {
        let mut search = Self::without_budget(space);
        search.rules.budget = Some(budget);
        search
    }

    /// A search that another rule ends, such as [`cost_budget`](Self::cost_budget).
    pub fn without_budget(space: &Space) -> Self {
        Self {
            space: space.clone(),
            settings: Settings::default(),
            seed: None,
            max_steps: None,
            rules: Rules::default(),
            sources: Vec::new(),
            #[cfg(feature = "store")]
            store: None,
            observer: Box::new(|_, _| ()),
        }
    }

    /// Sets the method and the other settings of the study.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Makes the proposals repeatable.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Sets the number of steps in a whole learning curve.
    pub fn max_steps(self, max_steps: u64) -> Self {
        Self { max_steps: Some(max_steps), ..self }
    }

    /// Lets this many trials wait to be resumed, where they would otherwise be pruned.
    pub fn max_paused(mut self, count: usize) -> Self {
        self.rules.max_paused = count;
        self
    }

    /// Begins no trial once the trials have [cost](Trial::cost) this much in all.
    pub fn cost_budget(mut self, cost: f64) -> Self {
        self.rules.cost_budget = Some(cost);
        self
    }

    /// Adds an earlier study to those that [inform the search](Study::warm_start).
    pub fn warm_start(mut self, source: WarmStart) -> Self {
        self.sources.push(source);
        self
    }

    /// Adds a point, which may be partial, to those that are evaluated first.
    pub fn x0(mut self, point: Params) -> Self {
        self.rules.x0.push(point);
        self
    }

    /// Begins no trial after this long.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.rules.time_limit = Some(limit);
        self
    }

    /// Begins no trial once a feasible one is at least this good.
    pub fn target(mut self, value: f64) -> Self {
        self.rules.target = Some(value);
        self
    }

    /// Begins no trial once the first-order optimality of the best trial is at most `tolerance`.
    pub fn gtol(mut self, tolerance: f64) -> Self {
        self.rules.gtol = Some(tolerance);
        self
    }

    /// Begins no trial once local steps change the best value by at most `tolerance`, relatively.
    pub fn ftol(mut self, tolerance: f64) -> Self {
        self.rules.ftol = Some(tolerance);
        self
    }

    /// Keeps the study in this file, from which it resumes. Other processes may share it.
    #[cfg(feature = "store")]
    pub fn store(self, path: impl Into<std::path::PathBuf>) -> Self {
        Self { store: Some(path.into()), ..self }
    }

    /// Evaluates this many trials at a time, each on its own thread.
    pub fn workers(mut self, workers: usize) -> Self {
        self.rules.workers = Some(workers);
        self
    }

    /// Calls `observer`, on the calling thread, with each trial that this search has ended.
    pub fn observe(self, observer: impl FnMut(&Study, &Trial) + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Looks for the lowest value of every objective.
    pub fn minimize<E: Evaluation>(
        mut self,
        objective: impl Fn(&Trial) -> E + Sync,
    ) -> Result<Found> {
        self.settings.goals.fill(Goal::Minimize);
        self.optimize(objective)
    }

    /// Looks for the highest value of every objective.
    pub fn maximize<E: Evaluation>(
        mut self,
        objective: impl Fn(&Trial) -> E + Sync,
    ) -> Result<Found> {
        self.settings.goals.fill(Goal::Maximize);
        self.optimize(objective)
    }

    /// Optimizes for the [goals](Settings::goals) of the settings.
    pub fn optimize<E: Evaluation>(self, objective: impl Fn(&Trial) -> E + Sync) -> Result<Found> {
        self.run(|trial, _: &mut Option<()>| {
            let result = objective(trial).into_result();
            Output::End(result.map_or_else(Completion::Failed, Completion::Returned))
        })
    }

    /// Like [`minimize`](Self::minimize), for an objective that gives one result for each step.
    /// The best of them is the trial's result. The iterator of a pruned trial is dropped.
    pub fn minimize_steps<I>(mut self, objective: impl Fn(&Trial) -> I + Sync) -> Result<Found>
    where
        I: Iterator<Item: Evaluation> + Send,
    {
        self.settings.goals.fill(Goal::Minimize);
        self.optimize_steps(objective)
    }

    /// Like [`minimize_steps`](Self::minimize_steps), for the highest value of every objective.
    pub fn maximize_steps<I>(mut self, objective: impl Fn(&Trial) -> I + Sync) -> Result<Found>
    where
        I: Iterator<Item: Evaluation> + Send,
    {
        self.settings.goals.fill(Goal::Maximize);
        self.optimize_steps(objective)
    }

    /// Like [`minimize_steps`](Self::minimize_steps), for the goals of the settings.
    pub fn optimize_steps<I>(self, objective: impl Fn(&Trial) -> I + Sync) -> Result<Found>
    where
        I: Iterator<Item: Evaluation> + Send,
    {
        self.run(|trial, iterator: &mut Option<I>| {
            let is_first = iterator.is_none();
            let item = iterator.get_or_insert_with(|| objective(trial)).next();
            match item.map(Evaluation::into_result) {
                Some(Ok(outcome)) => Output::Report(outcome),
                Some(Err(reason)) => Output::End(Completion::Failed(reason)),
                None if is_first => Output::End(Completion::Failed("the curve is empty".into())),
                None => Output::End(Completion::Finished),
            }
        })
    }

    fn run<I: Send>(
        self,
        advance: impl Fn(&Trial, &mut Option<I>) -> Output + Sync,
    ) -> Result<Found> {
        let Self { space, mut settings, rules, sources, mut observer, .. } = self;
        settings.seed = self.seed.or(settings.seed);
        settings.max_steps = self.max_steps.or(settings.max_steps);
        let mut study = Study::new(space.clone(), settings.clone())?;
        #[cfg(feature = "store")]
        if let Some(path) = self.store {
            // A request that is refused must not create a store.
            Run::new(&study, rules.clone())?;
            if !path.exists() {
                study.warm_start(sources.iter().cloned())?;
            }
            study = Study::open_deferred(path, space, settings)?;
        }
        study.warm_start(sources)?;
        let workers = rules.workers.unwrap_or(1);
        let mut run = Run::new(&study, rules)?;
        let ending = run_on_threads(&mut run, &mut study, workers, &advance, &mut observer);
        match ending.and_then(|ending| Ok((ending, ending.describe(&study)?))) {
            Ok((ending, message)) => Ok(Found {
                best: study.best().cloned(),
                ending,
                message,
                stationarity: study.compute_stationarity(),
                covariance: study.compute_covariance(),
                study,
            }),
            Err(cause) => {
                Err(Error::Stopped { cause: Box::new(cause), trials: study.trials().to_vec() })
            }
        }
    }
}
