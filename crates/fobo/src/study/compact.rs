//! The shortest log of events that adds up to a state, for copies of a study.

use super::state::StudyState;
use crate::store::event::{Begin, End, Event};
use crate::time::Microseconds;
use crate::trial::Trial;

impl StudyState {
    /// A log that adds up to this state, but in which every claimed trial is an orphan.
    pub fn to_events(&self) -> impl Iterator<Item = Event> {
        let define = || Event::Define {
            space: self.space.to_schema(),
            settings: self.settings.clone(),
            id: self.id,
        };
        let tags = self.tags.clone().into_iter().map(|(key, text)| Event::Tag { key, text });
        let sources = self.sources.iter().cloned();
        let begin = |trial| self.make_begin_event(trial);
        // The second definition restarts the count of the guarantee where the original did.
        let (earlier, current) = self.trials.split_at(self.first_current_trial);
        let ended = self.end_order.iter().map(|&number| &self.trials[number]);
        let running = self.running.keys().map(|&number| &self.trials[number]);
        std::iter::once(define())
            .chain(tags)
            .chain(sources.map(|(name, source)| Event::Source { name, source }))
            .chain(earlier.iter().map(begin))
            .chain((!earlier.is_empty()).then(define))
            .chain(current.iter().map(begin))
            .chain(ended.chain(running).flat_map(|trial| self.make_progress_events(trial)))
            .chain(self.assignments.keys().map(|&number| Event::Release { number }))
    }

    /// The event that holds the reports of a trial, if it has any.
    pub fn make_curve_event(&self, number: usize) -> Option<Event> {
        let trial = self.trials.get(number).filter(|trial| !trial.curve.is_empty())?;
        let best = self.running.get(&number).and_then(|running| running.best_outcome.clone());
        Some(Event::Curve { number, curve: trial.curve.clone(), best, cost: trial.told_cost })
    }

    fn make_begin_event(&self, trial: &Trial) -> Event {
        Event::Begin(Begin {
            direction: trial.direction.clone(),
            sequence_index: self.metadata[trial.number].sequence_index,
            worker: self.assignments.contains_key(&trial.number).then_some(0),
            slot: trial.periods.first().map(|period| period.worker_slot),
            started_at: trial.started_at.and_then(|time| Microseconds::from_timestamp(time).ok()),
            seed: Some(trial.seed).filter(|&seed| seed != self.derive_trial_seed(trial.number)),
            removed_params: trial.removed_params.clone(),
            is_stale: trial.params.is_stale(),
            ..Begin::new(trial.number, &trial.params, trial.origin)
        })
    }

    /// The events of a trial after its `Begin`.
    fn make_progress_events(&self, trial: &Trial) -> Vec<Event> {
        let number = trial.number;
        let mut events = Vec::from_iter(self.make_curve_event(number));
        let has_checkpoint = self.assignments.get(&number).is_some_and(|a| a.has_checkpoint);
        for (index, period) in trial.periods.iter().enumerate() {
            if index > 0 {
                let started_at = Microseconds::from_timestamp(period.started_at).ok();
                let slot = period.worker_slot;
                events.push(Event::Resume { number, worker: 0, slot, started_at });
            }
            if index + 1 < trial.periods.len() || trial.is_paused() {
                let duration = Microseconds::from_duration(period.duration.unwrap_or_default());
                let duration = duration.unwrap_or_default();
                events.push(Event::Pause { number, has_checkpoint, duration });
            }
        }
        events.extend((!self.running.contains_key(&number)).then(|| self.make_end_event(trial)));
        events
    }

    fn make_end_event(&self, trial: &Trial) -> Event {
        let (number, reason) = (trial.number, trial.failure.clone().unwrap_or_default());
        let end = match &trial.outcome {
            Some(outcome) if trial.is_pruned => End::Pruned(outcome.clone()),
            Some(outcome) => End::Complete(outcome.clone()),
            None if trial.is_abandoned => End::Abandoned(reason),
            None if self.metadata[number].is_undefined => End::Undefined(reason),
            None => End::Failed(reason),
        };
        let duration = trial.duration.and_then(|time| Microseconds::from_duration(time).ok());
        let cost = trial.told_cost.filter(|_| trial.outcome.is_none());
        Event::End { number, end, started_at: None, duration, cost }
    }
}
