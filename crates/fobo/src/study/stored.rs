//! Opens a study from a store, and copies a study into a new one.

use std::path::Path;

use super::Study;
use super::change::Change;
use super::salvage::salvage_state;
use super::state::StudyState;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::space::Space;
use crate::store::error::{StoreError, StoreResult};
use crate::store::report_files::ReportFiles;
use crate::store::scan::scan_file;
use crate::store::{Access, Store, Update};

impl Study {
    /// Creates a study in the SQLite file at `path`, or resumes the one that is there.
    ///
    /// On a resume, a seed of `None` means the stored one. The other settings and the space may
    /// change, as long as the goals stay and every trial can still be expressed: bounds may move,
    /// and choices may be added. Trials that fall outside stay listed and inform the models, but
    /// none of them is the best. Other settings reach the store with the first trial asked for.
    pub fn open(path: impl AsRef<Path>, space: Space, settings: Settings) -> Result<Self> {
        let mut study = Self::open_deferred(path, space, settings)?;
        if study.damage.is_empty() {
            study.commit()?;
        }
        Ok(study)
    }

    /// Like [`open`](Self::open), but a changed space, a tag and a warm start reach an existing
    /// store only with the first write that is accepted, or with [`commit`](Self::commit). So a
    /// request that is refused leaves the file as it was.
    pub fn open_deferred(path: impl AsRef<Path>, space: Space, settings: Settings) -> Result<Self> {
        let (path, requested_seed) = (path.as_ref(), settings.seed);
        let mut study = Self::new(space, settings)?;
        let mut store = Store::open(path, true).map_err(|error| error.into_error(path))?;
        match Self::read_store(&mut store, Some(&study.declared_space))? {
            Some(stored) => {
                let Self { declared_space, declared_settings, .. } = study;
                study = Self { declared_space, declared_settings, store: Some(store), ..stored };
            }
            None => {
                study.store = Some(store);
                study.transact(Access::Write, |study| {
                    // Another process may have created the study since the read.
                    let is_empty = study.store.as_ref().is_some_and(Store::is_empty);
                    Ok(Vec::from_iter(is_empty.then(|| study.make_definition())))
                })?;
            }
        }
        study.read_all_reports();
        study.declared_settings.seed = requested_seed.or(study.state.settings.seed);
        study.stage(Change::Space)?;
        study.has_pending_settings = study.declared_settings != study.state.settings;
        (study.defers_changes, study.resumed_count) = (true, study.trials().len());
        Ok(study)
    }

    /// Opens an existing store, with the space and the settings that it holds.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut store = Store::open(path, false).map_err(|error| error.into_error(path))?;
        let study = Self::read_store(&mut store, None)?;
        let study = study
            .ok_or_else(|| StoreError::from_cause("it holds no study yet").into_error(path))?;
        let mut study = Self { store: Some(store), resumed_count: study.trials().len(), ..study };
        study.read_all_reports();
        Ok(study)
    }

    /// Copies the study, with any [unsaved](Self::unsaved_trials) results, into a new store at
    /// `path`, and continues there. Claimed trials are orphans in the copy.
    pub fn save_as(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match self.refresh() {
            // The copy is the way to recover from a store that fails.
            Err(Error::Store(message)) => self.push_warning(message),
            other => other?,
        }
        let events: Vec<_> = self.state.to_events().collect();
        let rows = events.iter().map(|event| event.encode()).collect::<Result<Vec<_>>>()?;
        let strategy_state = self.export_strategy_state();
        let write_copy = || {
            let mut store = Store::open(path, true)?;
            if store.begin(Access::Write)?.is_some() {
                return Err(StoreError::from_cause("it already holds a study: choose a new path"));
            }
            let stale_files = ReportFiles::new(store.path());
            stale_files.list_trials().into_iter().for_each(|number| stale_files.remove(number));
            let rows: Vec<_> = rows.iter().map(String::as_str).collect();
            store.commit(&rows, strategy_state.as_ref()).map(|()| store)
        };
        self.store = Some(write_copy().map_err(|error| error.into_error(path))?);
        self.state = StudyState::from_events(events, Some(&self.declared_space))?;
        self.set_committed_strategy_state(strategy_state);
        (self.staged, self.damage, self.defers_changes) = Default::default();
        self.worker.release_lease();
        Ok(())
    }

    /// The study that `store` holds, not yet attached to it. `None` if the file is empty.
    fn read_store(store: &mut Store, declared: Option<&Space>) -> Result<Option<Self>> {
        let study = match Self::read_intact_store(store, declared) {
            Err(error @ (StoreError::Damaged(_) | StoreError::Foreign)) => {
                Self::read_damaged_store(store, declared, error).map(Some)
            }
            other => other,
        };
        store.roll_back();
        study.map_err(|error| error.into_error(store.path()))
    }

    fn read_intact_store(store: &mut Store, declared: Option<&Space>) -> StoreResult<Option<Self>> {
        let Some(Update { events, strategy_state }) = store.begin(Access::Read)? else {
            return Ok(None);
        };
        // Other processes need not wait while the events are applied.
        store.roll_back();
        let state = StudyState::from_events(events, declared).map_err(StoreError::from_invalid)?;
        let mut study = Self::from_state(state);
        study.set_committed_strategy_state(strategy_state);
        Ok(Some(study))
    }

    fn read_damaged_store(
        store: &Store,
        declared: Option<&Space>,
        error: StoreError,
    ) -> StoreResult<Self> {
        let log = scan_file(store.path()).map_err(StoreError::from_cause)?;
        let cause = match error {
            StoreError::Damaged(cause) => cause,
            _ if log.events.is_empty() => return Err(error),
            _ => "its header is invalid".into(),
        };
        let Some((state, losses)) = salvage_state(log, store.read_event_count(), declared) else {
            return Err(StoreError::Other(format!(
                "the file is damaged ({cause}), and the definition of its space is unreadable: \
                 restore a backup"
            )));
        };
        let losses =
            if losses.is_empty() { "nothing is missing".into() } else { losses.join("; ") };
        let summary = format!("{cause}; trials recovered: {}; {losses}", state.trials.len());
        let mut study = Self::from_state(state);
        study.report_damage(StoreError::Damaged(summary).into_error(store.path()));
        Ok(study)
    }
}
