//! Changes that a study may hold in memory before its store has them.
//!
//! They are kept as requests, not only as events, so that they can be decided anew if another
//! process writes first.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Study;
use super::results::TrialResult;
use crate::error::{Error, Result, require};
use crate::random;
use crate::store::Access;
use crate::store::digest::{compute_digest, matches_tag};
use crate::store::event::{Event, StoredSource};
use crate::trial::Trial;

pub(super) enum Change {
    /// Adopt the declared space and goals.
    Space,
    /// Adopt the declared settings.
    Settings,
    Tag {
        key: String,
        text: String,
        is_secret: bool,
        may_replace: bool,
    },
    /// Add those of these named earlier studies that are new.
    Sources(Vec<(String, Arc<StoredSource>)>),
    /// A result whose write failed.
    Result(TrialResult),
}

impl Study {
    /// Pins a text that the results depend on, such as a version. A different one is refused.
    pub fn tag(&mut self, key: &str, text: &str) -> Result<()> {
        self.set_tag(key, text, false, false)
    }

    /// Changes a pinned text on purpose.
    pub fn retag(&mut self, key: &str, text: &str) -> Result<()> {
        self.set_tag(key, text, false, true)
    }

    /// Like [`tag`](Self::tag), but keeps only a salted SHA-256 digest of `text`.
    pub fn tag_secret(&mut self, key: &str, text: &str) -> Result<()> {
        self.set_tag(key, text, true, false)
    }

    /// Like [`retag`](Self::retag), but keeps only a salted SHA-256 digest of `text`.
    pub fn retag_secret(&mut self, key: &str, text: &str) -> Result<()> {
        self.set_tag(key, text, true, true)
    }

    /// The pinned texts, or their digests.
    pub fn tags(&self) -> &BTreeMap<String, String> {
        &self.state.tags
    }

    fn set_tag(&mut self, key: &str, text: &str, is_secret: bool, may_replace: bool) -> Result<()> {
        self.request_change(Change::Tag {
            key: key.into(),
            text: text.into(),
            is_secret,
            may_replace,
        })
    }

    /// Writes `change`, or stages it until the first write after `open_deferred`.
    pub(super) fn request_change(&mut self, change: Change) -> Result<()> {
        if self.defers_changes {
            self.refresh()?;
            return self.stage(change);
        }
        self.transact(Access::Write, |study| study.plan_change(&change))
    }

    /// The events that make `change`, which are none if it is made already.
    pub(super) fn plan_change(&self, change: &Change) -> Result<Vec<Event>> {
        match change {
            Change::Space if self.is_defined_as_declared() => Ok(Vec::new()),
            Change::Space => self.check_trials_fit().map(|()| vec![self.make_definition()]),
            Change::Settings => {
                self.check_can_propose()?;
                let is_new = self.state.settings != self.declared_settings;
                Ok(Vec::from_iter(is_new.then(|| self.make_definition())))
            }
            Change::Tag { key, text, is_secret, may_replace } => {
                let new = if *is_secret {
                    compute_digest(text, random::generate_entropy_seed())
                } else {
                    text.clone()
                };
                match self.tags().get(key) {
                    Some(old) if matches_tag(old, text) => Ok(Vec::new()),
                    Some(old) if !may_replace => {
                        Err(Error::Retagged { key: key.clone(), old: old.clone(), new })
                    }
                    _ => Ok(vec![Event::Tag { key: key.clone(), text: new }]),
                }
            }
            Change::Sources(sources) => self.plan_sources(sources),
            Change::Result(result) => self.plan_result(result, true),
        }
    }

    /// Stages the settings that it was opened with, so that they are written with the next trial.
    pub(super) fn stage_pending_settings(&mut self) -> Result<()> {
        if self.has_pending_settings {
            self.refresh()?;
            self.stage(Change::Settings)?;
            self.has_pending_settings = false;
        }
        Ok(())
    }

    pub(super) fn make_definition(&self) -> Event {
        let (space, settings) = (self.declared_space.to_schema(), self.declared_settings.clone());
        Event::Define { space, settings, id: self.id() }
    }

    /// A new trial must be one that the caller can evaluate.
    pub(super) fn check_can_propose(&self) -> Result<()> {
        let changed_field = if !self.state.space.is(&self.declared_space) {
            Some("space")
        } else if self.state.settings.goals != self.declared_settings.goals {
            Some("goals")
        } else {
            let is_changed = self.settings().directional != self.declared_settings.directional;
            is_changed.then_some("`directional` setting")
        };
        if let Some(field) = changed_field {
            return Err(Error::Invalid(format!(
                "another process has changed the {field} of this study: open it again to continue"
            )));
        }
        require!(
            !self.space().lacks_predicates(),
            "this study's space has a predicate, which a store cannot hold: open the study with \
             its space to ask for trials"
        );
        Ok(())
    }

    fn is_defined_as_declared(&self) -> bool {
        self.state.space.is(&self.declared_space)
            && self.state.settings.goals == self.declared_settings.goals
    }

    fn check_trials_fit(&self) -> Result<()> {
        let make_error = |difference: String| {
            Error::Invalid(format!(
                "the store {} holds {} trials that do not fit: {difference}. Undo that change to \
                 resume, or start a new store and import the trials that still apply",
                self.path().unwrap_or("".as_ref()).display(),
                self.trials().len(),
            ))
        };
        let (old, new) = (&self.state.settings.goals, &self.declared_settings.goals);
        if old != new && !self.trials().is_empty() {
            let goals = format!("the direction was {old:?} and is now {new:?}");
            return Err(make_error(goals.to_lowercase()));
        }
        let check_trial =
            |trial: &Trial| self.declared_space.migrate_point(&trial.params).map(drop);
        self.trials().iter().try_for_each(check_trial).map_err(|e| make_error(e.to_string()))
    }
}
