//! Keeps a study and its store consistent.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;

use super::Study;
use super::change::Change;
use super::state::StudyState;
use crate::error::{Error, Result};
use crate::store::error::{StoreError, StoreResult};
use crate::store::event::Event;
use crate::store::{Access, Store, Update};
use crate::strategy::Strategy;

/// A change that the study in memory has and its store lacks, with its encoded events.
pub(super) struct StagedChange {
    change: Change,
    rows: Vec<String>,
}

impl Study {
    /// Reads what other processes have written. Every call that writes does so too.
    ///
    /// If the file is no longer the study's intact log, or a result is unsaved, a failure to read is
    /// only a warning, so that the trials in memory stay reachable.
    pub fn refresh(&mut self) -> Result<()> {
        self.transact(Access::Read, |_| Ok(Vec::new()))
    }

    /// Writes the [unsaved](Self::unsaved_trials) results, and what
    /// [`open_deferred`](Self::open_deferred) has held back. Every call that writes does so too.
    pub fn commit(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            self.defers_changes = false;
            return Ok(());
        }
        self.transact(Access::Write, |_| Ok(Vec::new()))
    }

    /// The numbers of the trials whose results are only in memory, because their write failed.
    pub fn unsaved_trials(&self) -> Vec<usize> {
        let get_number = |staged: &StagedChange| match &staged.change {
            Change::Result(result) => Some(result.number),
            _ => None,
        };
        self.staged.iter().filter_map(get_number).collect()
    }

    /// What is wrong with its store, and what is missing as a result. Empty for an intact store. A
    /// damaged one is never written to: [`save_as`](Self::save_as) gives a copy that is.
    pub fn damage(&self) -> &[String] {
        &self.damage
    }

    /// How many trials the store held when it was opened.
    pub fn resumed(&self) -> usize {
        self.resumed_count
    }

    /// The file of its store, if it has one.
    pub fn path(&self) -> Option<&Path> {
        self.store.as_ref().map(Store::path)
    }

    /// Removes the store's idle journal, so that only the store remains after a run.
    pub(crate) fn remove_journal(&mut self) {
        if let Some(store) = &mut self.store {
            store.remove_journal();
        }
    }

    /// Applies `change` in memory. The next write takes it to the store.
    pub(super) fn stage(&mut self, change: Change) -> Result<()> {
        let events = self.plan_change(&change)?;
        if !events.is_empty() {
            let rows = self.encode_events(&events)?;
            self.apply_events(events)?;
            self.staged.push(StagedChange { change, rows });
        }
        Ok(())
    }

    /// Catches up with the store, decides on some events under its lock, writes them after the
    /// staged ones, and only then applies them.
    pub(super) fn transact(
        &mut self,
        access: Access,
        decide: impl FnOnce(&mut Self) -> Result<Vec<Event>>,
    ) -> Result<()> {
        let has_unsaved_results = !self.unsaved_trials().is_empty();
        let attempt = catch_unwind(AssertUnwindSafe(|| {
            self.catch_up(access, has_unsaved_results)?;
            let reporting_trials = self.read_all_reports();
            if access == Access::Read {
                return Ok(());
            }
            // Under the lock, a file without a trial can only be from an earlier store at this path.
            let trial_count = self.trials().len();
            self.remove_report_files(&reporting_trials, |number| number >= trial_count);
            let events = decide(self)?;
            self.write_events(&events)?;
            (self.staged, self.defers_changes) = Default::default();
            self.apply_events(events)?;
            let has_ended = |n| n < trial_count && !self.state.running.contains_key(&n);
            self.remove_report_files(&reporting_trials, has_ended);
            Ok(())
        }));
        if let Some(store) = &self.store {
            store.roll_back();
        }
        // The lease keeps other workers from repeating a trial whose result waits here.
        if self.unsaved_trials().is_empty() {
            self.worker.release_unused_lease(&self.state);
        }
        self.proposed_strategy_state = None;
        attempt.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn remove_report_files(&self, numbers: &[usize], is_obsolete: impl Fn(usize) -> bool) {
        for &number in numbers.iter().filter(|&&number| is_obsolete(number)) {
            self.get_report_files().inspect(|files| files.remove(number));
        }
    }

    pub(super) fn report_damage(&mut self, error: Error) {
        self.damage.push(error.to_string());
        self.push_warning(error.to_string());
    }

    /// Begins the store's transaction, and applies what other processes have written.
    fn catch_up(&mut self, access: Access, has_unsaved_results: bool) -> Result<()> {
        if let Some(damage) = self.damage.first() {
            return if access == Access::Read { Ok(()) } else { Err(Error::Store(damage.clone())) };
        }
        let error = match self.read_new_events(access) {
            Ok(false) => return Ok(()),
            Ok(true) => return self.restage_changes(),
            Err(error) => error,
        };
        let is_tolerable = match error {
            StoreError::Damaged(_) | StoreError::Replaced(_) | StoreError::Foreign => true,
            StoreError::Interrupted => false,
            StoreError::Other(_) => has_unsaved_results,
        };
        let error = self.convert_error(error);
        if access == Access::Read && is_tolerable {
            self.push_warning(error.to_string());
            return Ok(());
        }
        Err(error)
    }

    /// Returns whether there were any. If so, the state is the store's, without the staged changes.
    fn read_new_events(&mut self, access: Access) -> StoreResult<bool> {
        let Some(store) = &mut self.store else { return Ok(false) };
        let Some(Update { events, strategy_state }) = store.begin(access)? else {
            return Ok(false);
        };
        let applied = if self.staged.is_empty() {
            self.apply_events(events)
        } else {
            // The staged events cannot be undone, so the state is rebuilt without them.
            let events = store.read_all_events();
            let events = events.map_err(|error| error.into_error(store.path()));
            events.and_then(|events| self.replace_state(events))
        };
        if let Err(cause) = applied {
            // The state now lacks events that the store takes as read, so nothing may be written.
            self.report_damage(self.convert_error(StoreError::from_invalid(&cause)));
            return Err(StoreError::from_invalid(cause));
        }
        self.set_committed_strategy_state(strategy_state);
        Ok(true)
    }

    /// A change that no longer fits is dropped, and its error is returned.
    fn restage_changes(&mut self) -> Result<()> {
        let staged = std::mem::take(&mut self.staged).into_iter();
        staged.map(|staged| self.stage(staged.change)).collect::<Vec<_>>().into_iter().collect()
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        let new_rows = self.encode_events(events)?;
        let staged_rows = self.staged.iter().flat_map(|staged| &staged.rows);
        let rows: Vec<_> = staged_rows.chain(&new_rows).map(String::as_str).collect();
        if let Some(store) = &mut self.store {
            let written = store.commit(&rows, self.proposed_strategy_state.as_ref());
            written.map_err(|error| error.into_error(store.path()))?;
        }
        if let Some(state) = self.proposed_strategy_state.take() {
            (self.committed_strategy_state, self.is_strategy_stale) = (Some(state), false);
        }
        Ok(())
    }

    fn encode_events(&self, events: &[Event]) -> Result<Vec<String>> {
        events.iter().filter(|_| self.store.is_some()).map(Event::encode).collect()
    }

    fn apply_events(&mut self, events: Vec<Event>) -> Result<()> {
        let redefines = events.iter().any(|event| matches!(event, Event::Define { .. }));
        let declared = Some(&self.declared_space);
        let applied = events.into_iter().try_for_each(|event| self.state.apply(event, declared));
        if redefines {
            self.reset_strategy();
        }
        applied
    }

    fn replace_state(&mut self, events: Vec<Event>) -> Result<()> {
        let mut state = StudyState::from_events(events, Some(&self.declared_space))?;
        // The reports whose write failed are only in the old state.
        for number in Vec::from_iter(state.running.keys().copied()) {
            self.state.make_curve_event(number).map_or(Ok(()), |event| state.apply(event, None))?;
        }
        self.state = state;
        self.reset_strategy();
        Ok(())
    }

    fn reset_strategy(&mut self) {
        self.strategy = Strategy::new(self.space(), &self.state.settings, self.seed());
        self.committed_strategy_state = None;
    }

    fn convert_error(&self, error: StoreError) -> Error {
        error.into_error(self.path().unwrap_or("".as_ref()))
    }
}
