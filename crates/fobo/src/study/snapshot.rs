//! Copies a study through text, as pickling needs.

use serde::{Deserialize, Serialize};

use super::Study;
use super::state::StudyState;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::space::Space;
use crate::store::StrategyState;
use crate::store::event::Event;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    events: Vec<Event>,
    strategy_state: Option<StrategyState>,
    /// The settings that take effect with the next trial.
    pending_settings: Option<Settings>,
}

impl Study {
    /// The whole study as text, for [`restore`](Self::restore). To keep a study, use a store.
    pub fn snapshot(&self) -> Result<String> {
        let snapshot = Snapshot {
            events: self.state.to_events().collect(),
            strategy_state: self.export_strategy_state(),
            pending_settings: self.has_pending_settings.then(|| self.declared_settings.clone()),
        };
        serde_json::to_string(&snapshot)
            .map_err(|cause| Error::Invalid(format!("cannot serialize the study: {cause}")))
    }

    /// A study in memory that continues as the one behind `snapshot` would. A snapshot cannot hold
    /// predicates, so it needs the study's `space` again.
    pub fn restore(space: Space, snapshot: &str) -> Result<Self> {
        let Snapshot { events, strategy_state, pending_settings } = serde_json::from_str(snapshot)
            .map_err(|cause| {
                Error::Invalid(format!("cannot deserialize the study snapshot: {cause}"))
            })?;
        let mut study = Self::from_state(StudyState::from_events(events, Some(&space))?);
        study.declared_space = space;
        study.set_committed_strategy_state(strategy_state);
        if let Some(settings) = pending_settings {
            settings.check()?;
            (study.declared_settings, study.has_pending_settings) = (settings, true);
        }
        Ok(study)
    }
}
