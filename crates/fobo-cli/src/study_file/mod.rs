//! Study files: the flags of `fobo run` in TOML.

mod params;

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fobo::{Derivatives, Goal, Kernel, Method};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::args::{DeckArgs, ProgramArgs, RunOptions, SearchArgs};
use crate::point::{Object, parse_assignments};
use crate::program::{
    ConstraintSource, CurveSource, InputPath, Source, WorkerVariable, parse_relative_path,
};
use crate::syntax::param::parse_declaration;
use crate::syntax::{parse_duration, parse_keyword};
use crate::text::{self, MIB, quote_text};

/// The largest study file: room for 2,000 parameters, or for choices with 100,000 labels.
const MAX_FILE_BYTES: u64 = 4 * MIB;

/// The contents of a study file. The default stands for no file.
#[derive(Default)]
pub struct StudyFile {
    /// The base of its relative paths, and the working directory of its command.
    pub directory: Option<PathBuf>,
    pub store: Option<PathBuf>,
    pub program: ProgramArgs,
    pub options: RunOptions,
    pub search: SearchArgs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StudyKeys {
    command: Option<Json>,
    store: Option<PathBuf>,
    budget: Option<usize>,
    cost_budget: Option<f64>,
    max_paused: Option<usize>,
    time_limit: Option<Json>,
    trial_time_limit: Option<Json>,
    target: Option<f64>,
    gtol: Option<f64>,
    ftol: Option<f64>,
    template: Option<Json>,
    copy: Option<Json>,
    stdin: Option<String>,
    working_directory: Option<PathBuf>,
    read_result: Option<String>,
    read_value: Option<Json>,
    read_curve: Option<String>,
    read_gradient: Option<Json>,
    read_constraint: Option<Json>,
    read_constraint_gradient: Option<Json>,
    read_residuals: Option<Json>,
    read_jacobian: Option<Json>,
    observed: Option<Json>,
    workers: Option<usize>,
    worker_env: Option<Json>,
    x0: Option<Json>,
    #[serde(default)]
    params: Object,
    param: Option<Json>,
    candidates: Option<PathBuf>,
    candidates_sheet: Option<String>,
    fixed: Option<Json>,
    warm_start: Option<Json>,
    max_steps: Option<u64>,
    #[serde(default)]
    time_as_cost: bool,
    subject_to: Option<Json>,
    #[serde(default)]
    maximize: bool,
    goal: Option<Json>,
    method: Option<Method>,
    seed: Option<u64>,
    share: Option<f64>,
    kernel: Option<Kernel>,
    derivatives: Option<Derivatives>,
    #[serde(default)]
    directional: bool,
    #[serde(default)]
    repeats: bool,
}

impl StudyFile {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| Self::parse(path).with_context(|| path.display().to_string());
        Ok(path.map(read).transpose()?.unwrap_or_default())
    }

    fn parse(path: &Path) -> Result<Self> {
        let keys: StudyKeys = toml::from_str(&text::read_utf8(path, MAX_FILE_BYTES)?)?;
        ensure!(
            !keys.maximize || keys.goal.is_none(),
            "`maximize` and `goal` are mutually exclusive"
        );
        let command = parse_command(keys.command.clone()).context("command")?;
        let mut params = parse_all("param", &keys.param, parse_declaration)?;
        params.extend(params::parse_params(&keys.params, &|name, value| {
            is_setting(name, value) && !command.concat().contains(&format!("{{{name}}}"))
        })?);
        let goals: Vec<String> = parse_one_or_many(keys.goal.clone()).context("goal")?;
        let directory = path.parent().unwrap_or(path);
        let deck = parse_deck(&keys, directory)?;
        let sources: Vec<PathBuf> = parse_one_or_many(keys.warm_start).context("warm_start")?;
        Ok(Self {
            directory: path::absolute(path)?.parent().map(Into::into),
            store: Some(match keys.store {
                Some(store) => directory.join(store),
                None => path.with_extension("db"),
            }),
            program: ProgramArgs {
                command,
                trial_time_limit: parse_time(keys.trial_time_limit).context("trial_time_limit")?,
                worker_env: parse_worker_variables(keys.worker_env).context("worker_env")?,
                deck,
            },
            options: RunOptions {
                budget: keys.budget,
                cost_budget: keys.cost_budget,
                max_paused: keys.max_paused,
                time_limit: parse_time(keys.time_limit).context("time_limit")?,
                target: keys.target,
                gtol: keys.gtol,
                ftol: keys.ftol,
                workers: keys.workers,
                x0: parse_points(keys.x0).context("x0")?,
            },
            search: SearchArgs {
                params,
                candidates: keys.candidates.map(|table| directory.join(table)),
                candidates_sheet: keys.candidates_sheet,
                fixed: parse_points(keys.fixed).context("fixed")?,
                warm_start: sources.iter().map(|store| directory.join(store)).collect(),
                max_steps: keys.max_steps,
                time_as_cost: keys.time_as_cost,
                subject_to: parse_one_or_many(keys.subject_to).context("subject_to")?,
                drop_constraints: false,
                maximize: keys.maximize,
                goal: goals.iter().map(parse_keyword).collect::<Result<_, _>>().context("goal")?,
                method: keys.method,
                seed: keys.seed,
                share: keys.share,
                kernel: keys.kernel,
                derivatives: keys.derivatives,
                directional: keys.directional,
                repeats: keys.repeats,
            },
        })
    }
}

/// Whether `name = value` is valid at the top of a study file.
fn is_setting(name: &str, value: &Json) -> bool {
    let is_goal = |goal: &String| parse_keyword::<Goal>(goal).is_ok();
    match name {
        "goal" => parse_one_or_many(Some(value.clone())).is_ok_and(|v| v.iter().all(is_goal)),
        "x0" | "fixed" => parse_points(Some(value.clone())).is_ok(),
        _ => StudyKeys::deserialize(serde_json::json!({name: value})).is_ok(),
    }
}

/// The paths of input files are relative to `directory`.
fn parse_deck(keys: &StudyKeys, directory: &Path) -> Result<DeckArgs> {
    let parse_sources = |key, value| parse_all(key, value, Source::parse_in_trial);
    let parse_path = |text: &Option<String>| text.as_deref().map(parse_relative_path).transpose();
    let mut deck = DeckArgs {
        template: parse_all("template", &keys.template, InputPath::parse_template)?,
        copy: parse_all("copy", &keys.copy, InputPath::parse)?,
        stdin: parse_path(&keys.stdin).context("stdin")?,
        working_directory: keys.working_directory.clone(),
        read_result: parse_path(&keys.read_result).context("read_result")?,
        read_value: parse_sources("read_value", &keys.read_value)?,
        read_curve: (keys.read_curve.as_deref().map(CurveSource::parse).transpose())
            .context("read_curve")?,
        read_gradient: parse_sources("read_gradient", &keys.read_gradient)?,
        read_constraint: parse_all(
            "read_constraint",
            &keys.read_constraint,
            ConstraintSource::parse,
        )?,
        read_constraint_gradient: parse_sources(
            "read_constraint_gradient",
            &keys.read_constraint_gradient,
        )?,
        read_residuals: parse_sources("read_residuals", &keys.read_residuals)?,
        read_jacobian: parse_sources("read_jacobian", &keys.read_jacobian)?,
        observed: parse_all("observed", &keys.observed, Source::parse)?,
    };
    let inputs = deck.template.iter_mut().chain(&mut deck.copy).map(|input| &mut input.source);
    let observed = deck.observed.iter_mut().map(|source| &mut source.path);
    for path in inputs.chain(observed).chain(&mut deck.working_directory) {
        *path = directory.join(&*path);
    }
    Ok(deck)
}

fn parse_command(command: Option<Json>) -> Result<Vec<String>> {
    match command {
        Some(Json::String(line)) => shlex::split(&line).context("a quote is never closed"),
        Some(Json::Array(arguments)) => {
            let convert_argument = |argument: Json| match argument {
                Json::String(text) => Ok(text),
                Json::Number(_) | Json::Bool(_) => Ok(argument.to_string()),
                _ => bail!("an argument is a string, not {}", quote_text(&argument.to_string())),
            };
            arguments.into_iter().map(convert_argument).collect()
        }
        Some(_) => bail!("expected a string or a list of arguments"),
        None => Ok(Vec::new()),
    }
}

/// A table of lists by name, or the text of the flags.
fn parse_worker_variables(value: Option<Json>) -> Result<Vec<WorkerVariable>> {
    let format_entry = |(name, list): (String, Json)| match list {
        Json::String(list) => format!("{name}={list}"),
        _ => format!("{name}={list}"),
    };
    let texts: Vec<String> = match value {
        Some(Json::Object(table)) => table.into_iter().map(format_entry).collect(),
        value => parse_one_or_many(value)?,
    };
    texts.iter().map(|text| WorkerVariable::parse(text)).collect()
}

/// Tables of values by name, or the text of the flag.
fn parse_points(value: Option<Json>) -> Result<Vec<Object>> {
    let parse_point = |point: Json| match point {
        Json::String(text) => parse_assignments(&text),
        _ => Ok(serde_json::from_value(point)?),
    };
    parse_one_or_many(value)?.into_iter().map(parse_point).collect()
}

fn parse_time(value: Option<Json>) -> Result<Option<Duration>> {
    let read = |value: Json| {
        value.as_str().map_or_else(|| parse_duration(&value.to_string()), parse_duration)
    };
    value.map(read).transpose()
}

fn parse_one_or_many<T: serde::de::DeserializeOwned>(
    value: Option<Json>,
) -> serde_json::Result<Vec<T>> {
    match value {
        Some(list @ Json::Array(_)) => serde_json::from_value(list),
        one => one.into_iter().map(serde_json::from_value).collect(),
    }
}

/// Parses each of the strings under `key`, as the flag of that name would.
fn parse_all<T>(key: &str, value: &Option<Json>, parse: fn(&str) -> Result<T>) -> Result<Vec<T>> {
    let texts: Vec<String> = parse_one_or_many(value.clone()).context(key.to_owned())?;
    let parse_text = |text: &String| parse(text).context(format!("{key} {}", quote_text(text)));
    texts.iter().map(parse_text).collect()
}
