//! The learning curve of a trial: its intermediate results, by step.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::float_json;
use crate::outcome::{Constraint, Measure, Outcome};
use crate::settings::Goal;

/// The largest step that a double, and so a cost or a JSON reader, holds exactly.
pub const MAX_STEP: u64 = (1 << 53) - 1;

/// Every report of a trial, in order. It is cheap to clone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "EncodedCurve", try_from = "EncodedCurve")]
pub struct Curve(Option<Arc<Rows>>);

#[derive(Clone, Debug, Default)]
struct Rows {
    /// Not decreasing, and not empty.
    steps: Vec<u64>,
    /// For each step, the objectives and then the constraints.
    values: Vec<f64>,
    objective_count: usize,
    /// For each constraint, its tolerance if it is an equality.
    tolerances: Vec<Option<f64>>,
}

/// One report, as the file of a running trial holds it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// Its index in the curve, by which a reader skips the reports that it has.
    pub index: usize,
    pub step: u64,
    #[serde(with = "float_json::packed")]
    pub values: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerances: Vec<Option<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The whole outcome, if it is finite and has more than its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<Outcome>>,
}

impl Report {
    /// `outcome` must be normalized, and without derivatives.
    pub fn new(index: usize, step: u64, outcome: Outcome) -> Self {
        let has_details = outcome.is_marked_infeasible
            || !outcome.info.is_empty()
            || outcome.measures().any(|measure| measure.error.is_some());
        Self {
            index,
            step,
            values: outcome.measures().map(|measure| measure.value).collect(),
            tolerances: outcome.constraints.iter().map(|c| c.tolerance).collect(),
            cost: outcome.cost,
            outcome: (has_details && outcome.failure().is_none()).then(|| Box::new(outcome)),
        }
    }
}

impl Curve {
    /// The number of reports.
    pub fn len(&self) -> usize {
        self.steps().len()
    }

    /// Whether the trial has reported nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The step of each report, as it was given.
    pub fn steps(&self) -> &[u64] {
        self.0.as_ref().map_or(&[], |rows| &rows.steps)
    }

    /// The number of steps done: the last step, plus 1 if the first step is 0.
    pub fn step_count(&self) -> u64 {
        self.steps().last().map_or(0, |&step| self.count_steps_at(step))
    }

    /// The step of each report, and its objectives followed by its constraints.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[f64])> {
        self.steps().iter().enumerate().map(|(index, &step)| (step, self.get_values(index)))
    }

    /// The objectives and the constraints of the report at `index`, which must be below `len()`.
    pub fn get_outcome(&self, index: usize) -> Outcome {
        let (objectives, constraints) = self.split_report(index);
        Outcome {
            objectives: objectives.iter().copied().map(Measure::from).collect(),
            constraints: constraints.collect(),
            ..Outcome::default()
        }
    }

    /// The number of steps done once `step` is reported.
    pub(crate) fn count_steps_at(&self, step: u64) -> u64 {
        step + u64::from(*self.steps().first().unwrap_or(&step) == 0)
    }

    pub(crate) fn has_objective_count(&self, count: usize) -> bool {
        self.0.as_ref().is_none_or(|rows| rows.objective_count == count)
    }

    /// Checks that `report` can follow the earlier ones.
    pub(crate) fn check_next(&self, report: &Report, objective_count: usize) -> Result<()> {
        let Report { step, values, tolerances, .. } = report;
        require!(*step <= MAX_STEP, "`step` must be at most {MAX_STEP}, got {step}");
        require!(
            values.len() == objective_count + tolerances.len(),
            "the report has {} objectives, but the study has {objective_count}",
            values.len().saturating_sub(tolerances.len())
        );
        let Some(rows) = &self.0 else { return Ok(()) };
        require!(
            *tolerances == rows.tolerances,
            "the report of step {step} has other constraints than the trial's earlier reports"
        );
        require!(rows.steps.last() <= Some(step), "step {step} is below an earlier step");
        Ok(())
    }

    pub(crate) fn push(&mut self, report: &Report, objective_count: usize) -> Result<()> {
        self.check_next(report, objective_count)?;
        let create_rows =
            || Rows { objective_count, tolerances: report.tolerances.clone(), ..Rows::default() };
        let rows = Arc::make_mut(self.0.get_or_insert_with(|| Arc::new(create_rows())));
        rows.steps.push(report.step);
        rows.values.extend(&report.values);
        Ok(())
    }

    /// Whether the report at `index` replaces the one at `best` as the trial's result. It must be
    /// finite, and have a smaller violation, or the same and a better value of some objective.
    pub(crate) fn is_improvement(&self, index: usize, best: Option<usize>, goals: &[Goal]) -> bool {
        let Some((objectives, violation)) = self.get_finite_result(index) else { return false };
        let best = best.and_then(|best| self.get_finite_result(best));
        best.is_none_or(|(best_objectives, best_violation)| {
            let mut pairs = objectives.iter().zip(best_objectives).zip(goals);
            violation < best_violation
                || violation == best_violation
                    && pairs.any(|((new, old), goal)| goal.sign() * new < goal.sign() * old)
        })
    }

    /// The objectives and the violation of a report that would not fail its trial.
    fn get_finite_result(&self, index: usize) -> Option<(&[f64], f64)> {
        let (objectives, mut constraints) = self.split_report(index);
        let violation = constraints
            .try_fold(0.0, |max: f64, c| c.is_defined().then(|| max.max(c.violation())))?;
        objectives.iter().all(|value| value.is_finite()).then_some((objectives, violation))
    }

    fn split_report(&self, index: usize) -> (&[f64], impl Iterator<Item = Constraint>) {
        let tolerances = self.0.as_ref().map_or(&[][..], |rows| &rows.tolerances);
        let values = self.get_values(index);
        let (objectives, constraints) = values.split_at(values.len() - tolerances.len());
        let convert = |(&value, &tolerance): (&f64, &Option<f64>)| Constraint {
            measure: value.into(),
            tolerance,
        };
        (objectives, constraints.iter().zip(tolerances).map(convert))
    }

    fn get_values(&self, index: usize) -> &[f64] {
        let rows = self.0.as_ref().expect("the index of a report is below the curve's length");
        let width = rows.objective_count + rows.tolerances.len();
        &rows.values[index * width..][..width]
    }
}

#[derive(Serialize, Deserialize)]
struct EncodedCurve {
    /// Arithmetic progressions: the first step, the stride and the length of each.
    steps: Vec<(u64, u64, usize)>,
    #[serde(with = "float_json::packed")]
    values: Vec<f64>,
    objective_count: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tolerances: Vec<Option<f64>>,
}

impl From<Curve> for EncodedCurve {
    fn from(curve: Curve) -> Self {
        let Rows { steps, values, objective_count, tolerances } =
            curve.0.map(Arc::unwrap_or_clone).unwrap_or_default();
        let (mut progressions, mut rest) = (Vec::new(), &steps[..]);
        while let Some(&first) = rest.first() {
            let stride = rest.get(1).map_or(0, |second| second - first);
            let length = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == stride).count();
            progressions.push((first, stride, length));
            rest = &rest[length..];
        }
        Self { steps: progressions, values, objective_count, tolerances }
    }
}

impl TryFrom<EncodedCurve> for Curve {
    type Error = &'static str;

    fn try_from(encoded: EncodedCurve) -> std::result::Result<Self, Self::Error> {
        let EncodedCurve { steps, values, objective_count, tolerances } = encoded;
        let width = objective_count.saturating_add(tolerances.len());
        let expand = |(first, stride, length): (u64, u64, usize)| {
            (0..length as u64).map(move |i| first.saturating_add(stride.saturating_mul(i)))
        };
        let steps = Vec::from_iter(steps.into_iter().flat_map(expand).take(values.len() + 1));
        let is_valid = steps.len().checked_mul(width) == Some(values.len())
            && steps.is_sorted()
            && steps.last() <= Some(&MAX_STEP);
        if !is_valid {
            return Err("the steps of a curve do not match its values");
        }
        let rows = Rows { steps, values, objective_count, tolerances };
        Ok(Self((!rows.steps.is_empty()).then(|| Arc::new(rows))))
    }
}
