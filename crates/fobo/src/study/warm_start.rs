//! Earlier studies, whose results inform this one without becoming its trials.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::Study;
use super::change::Change;
use crate::error::{Error, Result, require};
use crate::history::SourceWeight;
use crate::store::event::{Event, StoredSource};
use crate::trial::{State, Trial};

/// An earlier study, for [`Study::warm_start`]. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct WarmStart {
    name: Option<String>,
    /// The results, or why the store cannot be read.
    source: std::result::Result<Arc<StoredSource>, String>,
}

impl WarmStart {
    /// The results that `study` has now, at full fidelity and of its first objective.
    pub fn from_study(study: &Study) -> Self {
        let is_usable = |trial: &&Trial| {
            trial.state() != State::Running
                && !trial.is_abandoned()
                && !trial.is_incomparable
                && trial.params.is_full_fidelity()
        };
        let trials = study.trials().iter().filter(is_usable);
        let sign = study.settings().goals[0].sign();
        let get_loss = |trial: &Trial| match &trial.outcome {
            Some(outcome) if outcome.is_feasible() => sign * outcome.objectives[0].value,
            _ => f64::INFINITY,
        };
        let points = Vec::from_iter(trials.clone().flat_map(|trial| trial.params.iter().copied()));
        let losses = Vec::from_iter(trials.map(get_loss));
        let params = study.space().params().to_vec();
        let mut hasher = Xxh3::new();
        params.iter().for_each(|param| hasher.update(param.name.as_bytes()));
        points.iter().chain(&losses).for_each(|value| hasher.update(&value.to_le_bytes()));
        let source = StoredSource { id: study.id(), hash: hasher.digest(), params, points, losses };
        let name = study.path().map(|path| path.file_name().unwrap_or_default().display());
        Self { name: name.map(|name| name.to_string()), source: Ok(Arc::new(source)) }
    }

    /// The results in the store at `path`, which is only read. A failure to read it is reported by
    /// [`Study::warm_start`], unless the study already holds a source of this name.
    #[cfg(feature = "store")]
    pub fn from_store(path: impl AsRef<std::path::Path>) -> Self {
        let name = path.as_ref().display().to_string();
        let study = Study::load(path).map_err(|error| error.to_string());
        let source = study.and_then(|study| {
            study.damage().iter().for_each(|damage| log::warn!("`warm_start`: {damage}"));
            Self::from_study(&study).source
        });
        Self { name: Some(name), source }
    }

    /// Sets the name that messages and the report use. By default it is the store's.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

impl Study {
    /// Lets earlier studies shape the proposals, each by how well it ranks this study's trials.
    /// Their spaces may differ, but each must share a parameter's name with this one.
    ///
    /// The store keeps their results, so a resume needs no other file. A source that the study
    /// already holds is skipped, and so is the study itself or a copy of it.
    pub fn warm_start(&mut self, sources: impl IntoIterator<Item = WarmStart>) -> Result<()> {
        self.refresh()?;
        let mut named_sources = Vec::new();
        for (index, WarmStart { name, source }) in sources.into_iter().enumerate() {
            let name = name.unwrap_or_else(|| format!("study {index}"));
            match source {
                Ok(source) if source.losses.is_empty() && source.id != self.id() => {
                    self.push_warning(format!(
                        "`warm_start`: {name} has no results, and is skipped"
                    ));
                }
                Ok(source) => named_sources.push((name, source)),
                Err(_) if self.source_names().contains(&&*name) => {}
                Err(cause) => return Err(Error::Store(format!("`warm_start`: {cause}"))),
            }
        }
        self.request_change(Change::Sources(named_sources))
    }

    /// The names of the earlier studies that it holds.
    pub fn source_names(&self) -> Vec<&str> {
        self.state.sources.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// How much each earlier study contributes to the search.
    pub fn weigh_sources(&self) -> Vec<SourceWeight> {
        self.strategy.weigh_sources(&self.state.history)
    }

    pub(super) fn plan_sources(&self, new: &[(String, Arc<StoredSource>)]) -> Result<Vec<Event>> {
        let mut sources = self.state.sources.clone();
        // The earliest stores have no id, and all read as 0.
        let own = (self.id() == 0).then(|| WarmStart::from_study(self).source.ok()).flatten();
        let is_own = |source: &StoredSource| {
            source.id == self.id() && own.as_ref().is_none_or(|own| own.hash == source.hash)
        };
        for (name, source) in new {
            // A study that has grown since has another hash, and one that is run again another id.
            let is_same = |(held_name, held): &(String, Arc<StoredSource>)| {
                held.hash == source.hash || (held.id, held_name) == (source.id, name)
            };
            if is_own(source) || sources.iter().any(is_same) {
                continue;
            }
            require!(
                source.params.iter().any(|param| self.space().position(&param.name).is_some()),
                "`warm_start`: {name} has no parameter in common with this study"
            );
            sources.push((name.clone(), source.clone()));
        }
        let added = sources.into_iter().skip(self.state.sources.len());
        Ok(added.map(|(name, source)| Event::Source { name, source }).collect())
    }
}
