//! Turns a history into a proposal, under the guarantee.

mod acquisition_optimizer;
mod auto;
mod bo;
mod candidates;
mod diagnostics;
mod exploration;
mod fidelity;
mod generator;
mod pruner;
mod sobol;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::history::{History, SourceWeight};
use crate::model::{Dataset, Transfer};
use crate::random::{Purpose, derive_rng, normal, uniform};
use crate::settings::{Method, Settings};
use crate::space::{Params, Space};
use crate::trial::Origin;
use crate::vector::select_lowest;
use auto::Auto;
use bo::Bo;
use candidates::CandidateSearch;
use exploration::ExplorationSequence;
use fidelity::FidelitySelector;
use generator::{Context, Generator, NoProposal};

pub struct Proposal {
    pub params: Params,
    pub origin: Origin,
    /// In the user's units.
    pub direction: Option<Vec<f64>>,
    /// The index of the point in the exploration sequence, if it is from there.
    pub drawn: Option<usize>,
}

/// What a method asks for.
enum Decision {
    Evaluate(Params, Origin),
    Explore,
    /// Exploration, because a model failed.
    Fallback,
}

impl Decision {
    /// A generator that has no point passes its turn to exploration.
    fn from_result(
        result: std::result::Result<Params, NoProposal>,
        origin: Origin,
        number: usize,
    ) -> Self {
        let reason = match result {
            Ok(params) => return Self::Evaluate(params, origin),
            Err(reason) => reason,
        };
        log::debug!("trial {number}: exploration, as the generator has no proposal: {reason}");
        if matches!(reason, NoProposal::Failed(_)) { Self::Fallback } else { Self::Explore }
    }
}

/// All that is carried from one proposal to the next. A proposal is a function of this, the
/// history and the seed, which is why a resumed run equals an uninterrupted one.
#[derive(Default, Serialize, Deserialize)]
struct StrategyState {
    /// One for each fidelity, the lowest first.
    levels: Vec<LevelState>,
    fidelity: FidelitySelector,
}

#[derive(Default, Serialize, Deserialize)]
struct LevelState {
    auto: Auto,
    bo: Bo,
    candidates: CandidateSearch,
}

pub struct Strategy {
    space: Space,
    settings: Settings,
    seed: u64,
    sequence: ExplorationSequence,
    state: StrategyState,
    /// The outputs whose gradients have been contradicted, and how many the user has been told of.
    contradicted_outputs: Vec<usize>,
    warning_count: usize,
}

impl Strategy {
    pub fn new(space: &Space, settings: &Settings, seed: u64) -> Self {
        Self {
            space: space.clone(),
            settings: settings.clone(),
            seed,
            sequence: ExplorationSequence::new(settings.method, seed, space.dim()),
            state: StrategyState::default(),
            contradicted_outputs: Vec::new(),
            warning_count: 0,
        }
    }

    /// The point of trial `number`.
    pub fn propose(&mut self, history: &History, number: usize) -> Result<Proposal> {
        let (objective_count, costs) = (self.settings.goals.len(), self.space.get_fidelity_costs());
        let full_level = costs.map_or(0, |costs| costs.len() - 1);
        // The guarantee: no method is asked while exploration is below its quota.
        let is_due = self.is_exploration_due(history);
        let level = match costs.filter(|_| !is_due && self.settings.method == Method::Auto) {
            Some(costs) => {
                self.state.fidelity.select_level(&self.space, history, objective_count, costs)
            }
            None => full_level,
        };
        let decision = if is_due {
            log::debug!("trial {number}: exploration, to keep the guaranteed share");
            Decision::Explore
        } else {
            self.decide(history, level, number)
        };
        let (params, origin, drawn) = match decision {
            Decision::Evaluate(params, origin) => (params, origin, None),
            other => {
                let is_fallback = matches!(other, Decision::Fallback);
                // A point of the sequence is never pruned, so those beyond the quota come from elsewhere.
                let prunable = (history.has_curves(&self.settings) && !is_due)
                    .then(|| self.draw_new_point(history.get_level(level), number));
                match (prunable.flatten(), level < full_level) {
                    (Some(params), _) => (params, Origin::Global, None),
                    (None, true) => {
                        match self.sequence.find_next(&self.space, history.get_level(level)) {
                            Some((index, params)) => (params, Origin::Global, Some(index)),
                            None => return self.propose_exploration(history, number, is_fallback),
                        }
                    }
                    (None, false) => return self.propose_exploration(history, number, is_fallback),
                }
            }
        };
        let params = params.with_fidelity_level(level);
        Ok(Proposal { direction: self.direction(&params, number), params, origin, drawn })
    }

    fn is_exploration_due(&self, history: &History) -> bool {
        history.ledger.is_exploration_due(self.settings.get_exploration_fraction())
    }

    fn decide(&mut self, history: &History, level: usize, number: usize) -> Decision {
        let Self { space, settings, seed, state, contradicted_outputs, .. } = self;
        if matches!(settings.method, Method::Random | Method::Sobol) {
            return Decision::Explore;
        }
        let dataset = Dataset::new(space, history.get_level(level), settings.goals.len());
        for output in &dataset.contradicted_outputs {
            contradicted_outputs.extend((!contradicted_outputs.contains(output)).then_some(output));
        }
        if let Some(params) = diagnostics::propose_finite_difference(&dataset) {
            log::debug!(
                "trial {number}: a check of a gradient that seems to contradict its values"
            );
            return Decision::Evaluate(params, Origin::Local);
        }
        let lower = fidelity::list_lower_sources(space, history, settings.goals.len(), level);
        let transfer = &Transfer::new(&dataset, history.sources.iter().chain(lower));
        let rng = derive_rng(*seed, Purpose::Proposal, number);
        let context = &mut Context {
            settings,
            seed: *seed,
            number,
            rng,
            transfer,
            log_lengthscales: Vec::new(),
        };
        state.levels.resize_with(state.levels.len().max(level + 1), LevelState::default);
        let LevelState { auto, bo, candidates } = &mut state.levels[level];
        let result = match settings.method {
            _ if space.has_candidates() => candidates.propose(&dataset, context),
            Method::Auto => return auto.decide(&dataset, context),
            _ => bo.propose(&dataset, context),
        };
        Decision::from_result(result, Origin::Global, number)
    }

    /// A uniform point outside the exploration sequence, unless a trial has it.
    fn draw_new_point(&self, history: &History, number: usize) -> Option<Params> {
        let rng = &mut derive_rng(self.seed, Purpose::Proposal, number);
        let params = self.space.sample_feasible(&uniform(self.space.dim(), rng), rng);
        params.filter(|params| !history.contains_point(params))
    }

    /// The next point of the exploration sequence, at full fidelity.
    fn propose_exploration(
        &self,
        history: &History,
        number: usize,
        is_fallback: bool,
    ) -> Result<Proposal> {
        let is_noisy = || Dataset::new(&self.space, history, self.settings.goals.len()).is_noisy();
        let draw = || {
            self.sequence.draw(&self.space, number).or_else(|| self.space.sample(self.seed).ok())
        };
        let (params, drawn) = match self.sequence.find_next(&self.space, history) {
            Some((index, params)) => (params, Some(index)),
            None => {
                let may_repeat =
                    self.settings.repeats || (!self.space.has_candidates() && is_noisy());
                (may_repeat.then(draw).flatten().ok_or(Error::Exhausted)?, None)
            }
        };
        let origin = if is_fallback { Origin::Fallback } else { self.sequence.get_origin() };
        Ok(Proposal { direction: self.direction(&params, number), params, origin, drawn })
    }

    /// Whether running trial `number` is no longer worth its next steps.
    pub fn should_prune(&self, history: &History, number: usize) -> bool {
        let curve = history.get_owner(number).curves.get(&number);
        curve.filter(|curve| curve.is_at_rung).is_some_and(|curve| {
            let (step, priority) = (curve.step_count, self.compute_priority(history, number));
            log::debug!(
                "trial {number}: at step {step} it is worth {priority:.2} times a new trial"
            );
            priority < 1.0
        })
    }

    /// The `paused` trial that is worth more than a new one, if any.
    pub fn select_resumed(&self, history: &History, paused: &[usize]) -> Option<usize> {
        let priorities =
            paused.iter().map(|&number| (-self.compute_priority(history, number), number));
        let best = select_lowest(priorities.filter(|(negated, _)| *negated <= -1.0), 1).pop();
        best.filter(|_| !self.is_exploration_due(history))
    }

    /// The least promising of the `paused` trials, of which there must be one.
    pub fn select_evicted(&self, history: &History, paused: &[usize]) -> usize {
        select_lowest(
            paused.iter().map(|&number| (self.compute_priority(history, number), number)),
            1,
        )[0]
    }

    fn compute_priority(&self, history: &History, number: usize) -> f64 {
        pruner::compute_priority(&self.space, history, number)
    }

    pub fn weigh_sources(&self, history: &History) -> Vec<SourceWeight> {
        let dataset = Dataset::new(&self.space, history, self.settings.goals.len());
        Transfer::new(&dataset, &history.sources).list_weights()
    }

    /// In a directional study, where trial `number` should measure its slope.
    pub fn direction(&self, params: &Params, number: usize) -> Option<Vec<f64>> {
        self.settings.directional.then(|| {
            let unit = normal(params.len(), &mut derive_rng(self.seed, Purpose::Direction, number));
            let scaled = unit.iter().zip(self.space.jacobian(params)).map(|(v, scale)| v * scale);
            scaled.map(|v| if v.is_nan() { 0.0 } else { v }).collect()
        })
    }

    /// A warning of the contradicted gradients that none has named yet.
    pub fn take_warning(&mut self) -> Option<String> {
        let objective_count = self.settings.goals.len();
        let new = &self.contradicted_outputs[self.warning_count..];
        let first = match new.first()?.checked_sub(objective_count) {
            Some(constraint) => format!("constraint {constraint}"),
            None if objective_count == 1 => "the objective".into(),
            None => format!("objective {}", new[0]),
        };
        let others = if new.len() > 1 {
            format!(" and {} more outputs", new.len() - 1)
        } else {
            String::new()
        };
        self.warning_count = self.contradicted_outputs.len();
        Some(format!(
            "the gradients contradict the values of {first}{others}, and are ignored: check them \
             against finite differences"
        ))
    }

    /// Its state, for a store to keep with the latest proposal.
    pub fn save_state(&self) -> Option<Box<RawValue>> {
        let has_models = !matches!(self.settings.method, Method::Random | Method::Sobol);
        has_models.then(|| serde_json::value::to_raw_value(&self.state).ok())?
    }

    /// Takes up a saved state. Without one, the models are fitted anew and the local search restarts
    /// from the best point. What is known of noise and gradients is in the history.
    pub fn load_state(&mut self, state: Option<&RawValue>) {
        let parse = |raw: &RawValue| {
            let report =
                |error: &_| log::debug!("cannot deserialize the strategy's state: {error}");
            serde_json::from_str(raw.get()).inspect_err(report).ok()
        };
        self.state = state.and_then(parse).unwrap_or_default();
    }
}
