//! Assembles a trial's result from numbers in the solver's output files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fobo::{Constraint, Measure, Outcome, Residuals, Space};

use super::directory::{STDERR, STDOUT};
use super::source::Source;
use crate::args::DeckArgs;
use crate::outcome::{self, ParsedResult};
use crate::text::{self, MAX_LINE_BYTES, pluralize, quote_text};

/// `SOURCE <= BOUND`, `SOURCE >= BOUND` or `SOURCE == BOUND +- TOLERANCE`.
#[derive(Clone)]
pub struct ConstraintSource {
    source: Source,
    bound: f64,
    /// -1 for a lower bound, so that `sign * (number - bound)` is at most 0 where it holds.
    sign: f64,
    tolerance: Option<f64>,
}

impl ConstraintSource {
    pub fn parse(text: &str) -> Result<Self> {
        let find = |operator| Some((text.rfind(operator)?, operator));
        let (start, operator) =
            ["<=", ">=", "=="].into_iter().filter_map(find).max().context(
                "expected SOURCE <= BOUND, SOURCE >= BOUND or SOURCE == BOUND +- TOLERANCE",
            )?;
        let (source, bound) = (&text[..start], &text[start + operator.len()..]);
        let (bound, tolerance) = match (operator, bound.split_once("+-")) {
            ("==", Some((bound, tolerance))) => (bound, Some(text::parse_number(tolerance)?)),
            ("==", None) => bail!("an equality needs a tolerance: SOURCE == BOUND +- TOLERANCE"),
            _ => (bound, None),
        };
        let bound = text::parse_number(bound)?;
        ensure!(bound.is_finite(), "the bound must be finite, got {bound}");
        let is_valid = tolerance.is_none_or(|tolerance| tolerance > 0.0 && tolerance.is_finite());
        ensure!(is_valid, "the tolerance must be positive and finite");
        let sign = if operator == ">=" { -1.0 } else { 1.0 };
        Ok(Self { source: Source::parse_in_trial(source)?, bound, sign, tolerance })
    }
}

/// Sources of values, each with the source of its derivatives if there are any.
type WithDerivatives<T> = Vec<(T, Option<Source>)>;

pub struct ResultFiles {
    /// A file with the whole result, in the form of a program's last line.
    result: Option<PathBuf>,
    values: WithDerivatives<Source>,
    constraints: WithDerivatives<ConstraintSource>,
    residuals: WithDerivatives<Source>,
    /// The measurements that are subtracted from the numbers of `residuals`.
    observed: Option<Vec<f64>>,
}

impl ResultFiles {
    /// `None` if `args` name no source.
    pub fn new(args: &DeckArgs) -> Result<Option<Self>> {
        let observed = args.observed.iter().map(|source| source.read(Path::new("")));
        let observed = observed.collect::<Result<Vec<_>>>().context("--observed")?.concat();
        ensure!(observed.iter().all(|x| x.is_finite()), "--observed has NaN or an infinity");
        let files = Self {
            result: args.read_result.clone(),
            values: pair(&args.read_value, &args.read_gradient, ["value", "gradient"])?,
            constraints: pair(
                &args.read_constraint,
                &args.read_constraint_gradient,
                ["constraint", "constraint-gradient"],
            )?,
            residuals: pair(&args.read_residuals, &args.read_jacobian, ["residuals", "jacobian"])?,
            observed: (!observed.is_empty()).then_some(observed),
        };
        let has_residuals = !files.residuals.is_empty();
        ensure!(has_residuals || files.observed.is_none(), "--observed needs --read-residuals");
        let objectives = [files.result.is_some(), !files.values.is_empty(), has_residuals];
        match objectives.into_iter().filter(|is_given| *is_given).count() {
            0 if files.constraints.is_empty() => Ok(None),
            1 => Ok(Some(files)),
            _ => bail!("give exactly one of --read-result, --read-value and --read-residuals"),
        }
    }

    fn list_sources(&self) -> impl Iterator<Item = &Source> {
        let objectives = self.values.iter().chain(&self.residuals).map(|(s, d)| (s, d));
        let constraints = self.constraints.iter().map(|(c, d)| (&c.source, d));
        objectives.chain(constraints).flat_map(|(s, d)| [s].into_iter().chain(d))
    }

    /// The files that the solver must write, relative to the trial's directory.
    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        let paths = self.list_sources().map(|source| &*source.path).chain(self.result.as_deref());
        paths.filter(|path| *path != STDOUT && *path != STDERR)
    }

    /// A text that changes whenever the meaning of a result does.
    pub fn describe(&self) -> String {
        let sources: Vec<_> = self.list_sources().map(Source::to_string).collect();
        let bounds = self.constraints.iter().map(|(c, _)| (c.bound, c.sign, c.tolerance));
        let bounds: Vec<_> = bounds.collect();
        serde_json::json!([self.result, self.values.len(), sources, bounds, self.observed])
            .to_string()
    }

    pub fn read(&self, directory: &Path, space: &Space) -> Result<ParsedResult> {
        let (mut outcome, unknown_keys) = match &self.result {
            Some(path) => {
                let text = text::read_utf8(&directory.join(path), MAX_LINE_BYTES);
                let parsed = text.and_then(|text| outcome::parse_result(&text, space));
                parsed.with_context(|| format!("cannot read {}", path.display()))?
            }
            None if self.values.is_empty() => {
                (self.read_residuals(directory, space)?.into(), Vec::new())
            }
            None => (Outcome::default(), Vec::new()),
        };
        for (source, gradient) in &self.values {
            let measures = read_measures(source, gradient, directory, space)?;
            ensure!(
                measures.len() == 1,
                "{} gives {} numbers, but an objective is one",
                quote_text(&source.to_string()),
                measures.len()
            );
            outcome.objectives.extend(measures);
        }
        for (constraint, gradient) in &self.constraints {
            let &ConstraintSource { ref source, bound, sign, tolerance } = constraint;
            for mut measure in read_measures(source, gradient, directory, space)? {
                measure.value = sign * (measure.value - bound);
                measure.gradient.iter_mut().flatten().for_each(|partial| *partial *= sign);
                outcome.constraints.push(Constraint { measure, tolerance });
            }
        }
        Ok((outcome, unknown_keys))
    }

    fn read_residuals(&self, directory: &Path, space: &Space) -> Result<Residuals> {
        let mut residuals = Residuals::default();
        for (source, jacobian) in &self.residuals {
            for measure in read_measures(source, jacobian, directory, space)? {
                residuals.values.push(measure.value);
                if let Some(row) = measure.gradient {
                    residuals.jacobian.get_or_insert_default().extend(row);
                }
            }
        }
        if let Some(observed) = &self.observed {
            let (actual, expected) = (residuals.values.len(), observed.len());
            ensure!(
                actual == expected,
                "--read-residuals gives {}, but --observed has {expected}",
                pluralize(actual, "number")
            );
            residuals.values.iter_mut().zip(observed).for_each(|(value, y)| *value -= y);
        }
        Ok(residuals)
    }
}

/// Pairs `sources` with `derivatives`, which is empty or as long. `flags` are their names.
fn pair<T: Clone>(
    sources: &[T],
    derivatives: &[Source],
    flags: [&str; 2],
) -> Result<WithDerivatives<T>> {
    ensure!(
        derivatives.is_empty() || derivatives.len() == sources.len(),
        "give one --read-{} for each --read-{}, or none",
        flags[1],
        flags[0]
    );
    let get_pair = |(index, source): (usize, &T)| (source.clone(), derivatives.get(index).cloned());
    Ok(sources.iter().enumerate().map(get_pair).collect())
}

/// One measure for each number of `source`, with its row of the row-major `derivatives`.
fn read_measures(
    source: &Source,
    derivatives: &Option<Source>,
    directory: &Path,
    space: &Space,
) -> Result<Vec<Measure>> {
    let values = source.read(directory)?;
    let Some(derivatives) = derivatives else {
        return Ok(values.into_iter().map(Measure::from).collect());
    };
    let entries = derivatives.read(directory)?;
    let column_count = space.params().iter().filter(|param| param.is_continuous()).count();
    ensure!(
        entries.len() == values.len() * column_count,
        "{} gives {}, expected {} × {column_count}: one for each value and continuous parameter",
        quote_text(&derivatives.to_string()),
        pluralize(entries.len(), "number"),
        values.len()
    );
    let rows = entries.chunks(column_count).map(Vec::from);
    Ok(values.into_iter().zip(rows).map(Measure::from).collect())
}
