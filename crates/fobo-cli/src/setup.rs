//! Merges flags with a study file, and opens the study.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fobo::{Error, Goal, Linear, Param, Settings, Space, Study, WarmStart};

use crate::args::{DeckArgs, ProgramArgs, RunOptions, SearchArgs, StoreArgs};
use crate::point::{self, Object, PointReader};
use crate::study_file::StudyFile;
use crate::syntax::{linear, param};
use crate::table::candidates;
use crate::text::{print_stderr, quote_text};

/// The directory of the stores of runs without `--store`.
pub const DEFAULT_STORE_DIRECTORY: &str = "fobo-runs";

/// The space and the settings that a command asks for. No store has been created or changed yet.
pub struct OpenRequest {
    pub space: Space,
    pub settings: Settings,
    store: PathBuf,
    /// The stores of `--warm-start`.
    sources: Vec<PathBuf>,
    /// The study, if it is used as stored.
    loaded: Option<Study>,
}

impl OpenRequest {
    /// Opens the store, which changes only with the first accepted write. Before a new store is
    /// created, `validate` tries the request on a study in memory.
    pub fn open(self, validate: impl FnOnce(&mut Study) -> Result<()>) -> Result<Study> {
        if let Some(study) = self.loaded {
            return Ok(study);
        }
        if !self.store.exists() {
            let mut study = Study::new(self.space.clone(), self.settings.clone())?;
            add_sources(&mut study, &self.sources)?;
            validate(&mut study)?;
        }
        let mut study = Study::open_deferred(self.store, self.space, self.settings)?;
        add_sources(&mut study, &self.sources)?;
        print_warnings(&mut study);
        Ok(study)
    }
}

impl StoreArgs {
    /// Opens the store, which must exist, as it is.
    pub fn load(self) -> Result<Study> {
        load_study(&self.resolve()?.0)
    }

    /// Combines `flags` with the study file and the store. `x0` places open bounds' starting box.
    pub fn prepare(self, flags: SearchArgs, x0: &[Object]) -> Result<OpenRequest> {
        let (store, file) = self.resolve()?;
        let search = flags.merge_with(file.search);
        let sources = search.warm_start.clone();
        if search == SearchArgs::default() && store.exists() {
            let study = load_study(&store)?;
            let (space, settings) = (study.space().clone(), study.settings().clone());
            return Ok(OpenRequest { space, settings, store, sources, loaded: Some(study) });
        }
        let (space, settings) = search.define(Some(&store), &[x0, &file.options.x0].concat())?;
        Ok(OpenRequest { space, settings, store, sources, loaded: None })
    }

    fn resolve(self) -> Result<(PathBuf, StudyFile)> {
        let file = StudyFile::read(self.study.as_deref())?;
        Ok((self.store.or(file.store.clone()).context("there is no store: give --store")?, file))
    }
}

pub fn add_sources(study: &mut Study, stores: &[PathBuf]) -> Result<()> {
    study.warm_start(stores.iter().map(WarmStart::from_store)).context("--warm-start")
}

pub fn load_study(store: &Path) -> Result<Study> {
    let mut study = Study::load(store)?;
    print_warnings(&mut study);
    Ok(study)
}

/// Prints the study's new warnings, such as what a damaged store is missing.
pub fn print_warnings(study: &mut Study) {
    study.take_warnings().iter().for_each(|warning| print_stderr(format!("warning: {warning}")));
}

impl SearchArgs {
    /// These flags, with defaults from `file`. A parameter replaces the file's of the same name.
    pub fn merge_with(self, file: Self) -> Self {
        let (mut params, from_file) = (file.params.clone(), file.params);
        for param in self.params {
            match from_file.iter().position(|known| known.name == param.name) {
                Some(index) => params[index] = param,
                None => params.push(param),
            }
        }
        Self {
            params,
            candidates: self.candidates.or(file.candidates),
            candidates_sheet: self.candidates_sheet.or(file.candidates_sheet),
            fixed: [file.fixed, self.fixed].concat(),
            warm_start: prefer_non_empty(self.warm_start, file.warm_start),
            max_steps: self.max_steps.or(file.max_steps),
            time_as_cost: self.time_as_cost || file.time_as_cost,
            subject_to: [file.subject_to, self.subject_to].concat(),
            drop_constraints: self.drop_constraints,
            maximize: self.maximize || file.maximize && self.goal.is_empty(),
            goal: prefer_non_empty(self.goal, file.goal),
            method: self.method.or(file.method),
            seed: self.seed.or(file.seed),
            share: self.share.or(file.share),
            kernel: self.kernel.or(file.kernel),
            derivatives: self.derivatives.or(file.derivatives),
            directional: self.directional || file.directional,
            repeats: self.repeats || file.repeats,
        }
    }

    /// The space and the settings. Without parameters, the flags amend those of the store.
    pub fn define(self, store: Option<&Path>, x0: &[Object]) -> Result<(Space, Settings)> {
        let stored = match store.filter(|store| store.exists()).map(Study::load).transpose() {
            // The file may be a store that is still empty. Opening it reports any other error.
            Err(Error::Store(_)) if self.declares_space() => None,
            stored => stored?,
        };
        let base = match &stored {
            _ if self.declares_space() => Settings::default(),
            Some(study) => study.settings().clone(),
            None => {
                let missing = store.map(|store| format!("no store {} and ", store.display()));
                let missing = missing.unwrap_or_default();
                bail!("there is {missing}no parameter: give --param, --candidates or a study file");
            }
        };
        let space = self.define_space(stored.as_ref().map(Study::space), x0)?;
        let space = point::hold_params(space, &self.fixed).context("--fixed")?;
        let method = self.method.unwrap_or(base.method);
        let settings = Settings {
            method,
            seed: self.seed.or(base.seed),
            goals: if self.maximize {
                vec![Goal::Maximize]
            } else {
                prefer_non_empty(self.goal, base.goals)
            },
            share: self.share.or(base.share.filter(|_| method == base.method)),
            kernel: self.kernel.or(base.kernel),
            derivatives: self.derivatives.unwrap_or(base.derivatives),
            directional: self.directional || base.directional,
            repeats: self.repeats || base.repeats,
            max_steps: self.max_steps.or(base.max_steps),
            time_as_cost: self.time_as_cost || base.time_as_cost,
        };
        Ok((space, settings))
    }

    fn declares_space(&self) -> bool {
        !self.params.is_empty() || self.candidates.is_some()
    }

    fn read_candidates(&self) -> Result<Option<Space>> {
        let Some(path) = &self.candidates else {
            ensure!(self.candidates_sheet.is_none(), "--candidates-sheet needs --candidates");
            return Ok(None);
        };
        ensure!(self.params.is_empty(), "give either parameters or candidates, not both");
        let space = candidates::read_candidates(path, self.candidates_sheet.as_deref());
        space.map(Some).with_context(|| format!("candidates {}", path.display()))
    }

    fn define_space(&self, stored: Option<&Space>, x0: &[Object]) -> Result<Space> {
        let candidates = self.read_candidates()?;
        let mut params = match candidates.as_ref().or(stored) {
            Some(space) if self.params.is_empty() => space.params().to_vec(),
            _ => param::expand_vectors(self.params.clone())?,
        };
        let mut constraints = Vec::new();
        for rule in &self.subject_to {
            let parsed = linear::parse_constraints(rule, &params);
            for constraint in parsed.with_context(|| format!("constraint {}", quote_text(rule)))? {
                if !constraints.contains(&constraint) {
                    constraints.push(constraint);
                }
            }
        }
        if let Some(stored) = stored {
            if !self.drop_constraints {
                if !self.declares_space() {
                    constraints.retain(|constraint| !stored.linear().contains(constraint));
                    return Ok(stored.clone().subject_to_all(constraints)?);
                }
                constraints = keep_stored_constraints(constraints, stored)?;
            }
            ensure!(
                self.declares_space() || !stored.has_candidates(),
                "--drop-constraints needs the table again: give --candidates"
            );
            params.iter_mut().for_each(|param| keep_starting_box(param, stored));
        }
        if let Some(candidates) = candidates {
            return Ok(candidates.subject_to_all(constraints)?);
        }
        let points = PointReader::new(&params);
        let x0 = x0.iter().map(|point| points.read_coordinates(point));
        let x0 = x0.collect::<Result<Vec<_>>>().context("x0")?;
        Ok(Space::new_around(params, constraints, &x0)?)
    }
}

/// The `declared` constraints, and each stored one that none of them replaces. A new constraint
/// replaces a stored one over the same parameters, which is how a bound is changed.
fn keep_stored_constraints(mut declared: Vec<Linear>, stored: &Space) -> Result<Vec<Linear>> {
    ensure!(
        !stored.has_predicates(),
        "the store's space has a predicate, which the command line cannot evaluate: omit the \
         parameters, or add --drop-constraints to search without it"
    );
    let get_names = |c: &Linear| BTreeSet::from_iter(c.terms.iter().map(|(name, _)| name.clone()));
    let mut constraints = Vec::new();
    for old in stored.linear() {
        let is_replacement =
            |new: &Linear| !stored.linear().contains(new) && get_names(new) == get_names(old);
        let index = declared.iter().position(|new| new == old);
        let new = index.or_else(|| declared.iter().position(is_replacement));
        let (new, old_text) = (new.map(|index| declared.remove(index)), old.to_string());
        match &new {
            Some(new) if new == old => {}
            Some(new) => print_stderr(format!(
                "the constraint {} replaces the store's {}",
                quote_text(&new.to_string()),
                quote_text(&old_text)
            )),
            None => print_stderr(format!(
                "keeping the store's constraint {}: --drop-constraints removes it",
                quote_text(&old_text)
            )),
        }
        constraints.push(new.unwrap_or_else(|| old.clone()));
    }
    constraints.extend(declared);
    Ok(constraints)
}

/// A resumed study keeps the starting box of an open bound, so it needs no x0.
fn keep_starting_box(param: &mut Param, stored: &Space) {
    let old = stored.position(&param.name).map(|index| &stored.params()[index]);
    param.starting_box = old.filter(|old| old.domain == param.domain).and_then(|p| p.starting_box);
}

impl ProgramArgs {
    pub fn merge_with(self, file: Self) -> Self {
        let (deck, file_deck) = (self.deck, file.deck);
        Self {
            command: prefer_non_empty(self.command, file.command),
            trial_time_limit: self.trial_time_limit.or(file.trial_time_limit),
            worker_env: prefer_non_empty(self.worker_env, file.worker_env),
            deck: DeckArgs {
                template: prefer_non_empty(deck.template, file_deck.template),
                copy: prefer_non_empty(deck.copy, file_deck.copy),
                stdin: deck.stdin.or(file_deck.stdin),
                working_directory: deck.working_directory.or(file_deck.working_directory),
                read_result: deck.read_result.or(file_deck.read_result),
                read_value: prefer_non_empty(deck.read_value, file_deck.read_value),
                read_curve: deck.read_curve.or(file_deck.read_curve),
                read_gradient: prefer_non_empty(deck.read_gradient, file_deck.read_gradient),
                read_constraint: prefer_non_empty(deck.read_constraint, file_deck.read_constraint),
                read_constraint_gradient: prefer_non_empty(
                    deck.read_constraint_gradient,
                    file_deck.read_constraint_gradient,
                ),
                read_residuals: prefer_non_empty(deck.read_residuals, file_deck.read_residuals),
                read_jacobian: prefer_non_empty(deck.read_jacobian, file_deck.read_jacobian),
                observed: prefer_non_empty(deck.observed, file_deck.observed),
            },
        }
    }
}

impl RunOptions {
    pub fn merge_with(self, file: Self) -> Self {
        Self {
            budget: self.budget.or(file.budget),
            cost_budget: self.cost_budget.or(file.cost_budget),
            max_paused: self.max_paused.or(file.max_paused),
            time_limit: self.time_limit.or(file.time_limit),
            target: self.target.or(file.target),
            gtol: self.gtol.or(file.gtol),
            ftol: self.ftol.or(file.ftol),
            workers: self.workers.or(file.workers),
            x0: prefer_non_empty(self.x0, file.x0),
        }
    }
}

fn prefer_non_empty<T>(list: Vec<T>, otherwise: Vec<T>) -> Vec<T> {
    if list.is_empty() { otherwise } else { list }
}

/// The store of a run that names none: a new one, so that no trial is lost and no two runs mix.
pub fn create_default_store() -> Result<PathBuf> {
    let unwritable = || format!("cannot write to {DEFAULT_STORE_DIRECTORY} here: give --store");
    fs::create_dir_all(DEFAULT_STORE_DIRECTORY).with_context(unwritable)?;
    let mut number = 1;
    loop {
        let store = Path::new(DEFAULT_STORE_DIRECTORY).join(format!("{number}.db"));
        match fs::File::create_new(&store) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|_| store).with_context(unwritable),
        }
    }
}

/// The parent of the trial directories of `store`.
pub fn get_trials_directory(store: &Path) -> PathBuf {
    store.with_added_extension("trials")
}
