//! Trials as JSON.

use std::time::SystemTime;

use fobo::{Measure, Residuals, Space, Trial};
use serde_json::{Value as Json, json};

use crate::point;
use crate::text::convert_number_to_json;

/// A trial, in the form that `take_outcome` reads.
pub fn convert_trial_to_json(trial: &Trial) -> Json {
    let space = trial.params.space();
    let mut record = json!({
        "number": trial.number,
        "state": trial.state(),
        "params": point::convert_to_json(&trial.params),
        "value": trial.value(),
    });
    if let Some(outcome) = &trial.outcome {
        match &outcome.objectives[..] {
            [only] => insert_measure(&mut record, only, space),
            several => {
                record["values"] =
                    several.iter().map(|m| convert_measure_to_json(m, None, space)).collect()
            }
        }
        if !outcome.constraints.is_empty() {
            let constraints = outcome.constraints.iter();
            record["constraints"] = constraints
                .map(|c| convert_measure_to_json(&c.measure, c.tolerance, space))
                .collect();
        }
        if let Some(residuals) = &outcome.residuals {
            record["residuals"] = json!(residuals.values);
            if let Some(jacobian) = convert_jacobian_to_json(residuals) {
                record["jacobian"] = jacobian;
            }
        }
        if is_only_outside_space(trial) {
            record["in_space"] = false.into();
        }
        if may_be_infeasible(trial) {
            record["feasible"] = trial.is_feasible().into();
        }
        if !outcome.info.is_empty() {
            record["info"] = outcome.info.clone().into();
        }
    }
    if let Some(direction) = get_direction(trial) {
        record["direction"] = point::convert_vector_to_json(space, direction);
    }
    if let Some(failure) = &trial.failure {
        record["failure"] = failure.as_str().into();
    }
    if trial.is_paused() {
        record["paused"] = true.into();
    }
    if !trial.removed_params.is_empty() {
        record["removed_params"] = trial.removed_params.clone().into();
    }
    if let Some(cost) = trial.told_cost() {
        record["cost"] = cost.into();
    }
    if !trial.curve.is_empty() {
        let convert_report = |(step, values): (u64, &[f64])| -> Json {
            let values = values.iter().copied().map(convert_number_to_json);
            [step.into()].into_iter().chain(values).collect()
        };
        record["step_count"] = trial.curve.step_count().into();
        record["curve"] = trial.curve.iter().map(convert_report).collect();
    }
    record["origin"] = json!(trial.origin);
    record["seed"] = trial.seed.into();
    record["started_at"] = trial.started_at.map(format_time).into();
    record["duration"] = get_duration_seconds(trial).into();
    record
}

/// Whether a trial is complete, and has measured constraints or is infeasible.
fn may_be_infeasible(trial: &Trial) -> bool {
    trial
        .outcome
        .as_ref()
        .is_some_and(|outcome| !outcome.constraints.is_empty() || !trial.is_feasible())
}

/// The direction along which a trial's slopes were measured, or are to be.
fn get_direction(trial: &Trial) -> Option<&[f64]> {
    trial.outcome.as_ref().map_or(&trial.direction, |outcome| &outcome.direction).as_deref()
}

/// An entry of a list of measures: a bare number unless more is known.
fn convert_measure_to_json(measure: &Measure, tolerance: Option<f64>, space: &Space) -> Json {
    if tolerance.is_none() && *measure == measure.value.into() {
        return convert_number_to_json(measure.value);
    }
    let mut record = json!({});
    insert_measure(&mut record, measure, space);
    if let Some(tolerance) = tolerance {
        record["tolerance"] = tolerance.into();
    }
    record
}

fn insert_measure(record: &mut Json, measure: &Measure, space: &Space) {
    record["value"] = convert_number_to_json(measure.value);
    if let Some(gradient) = &measure.gradient {
        record["gradient"] = point::convert_vector_to_json(space, gradient);
    }
    if let Some(slope) = measure.slope {
        record["slope"] = slope.into();
    }
    if let Some(error) = measure.error {
        record["standard_error"] = error.into();
    }
}

/// Whether a trial is outside the present space and not marked infeasible. Exports say so, since
/// an import into a wider space must not take `feasible = false` for a property of the result.
fn is_only_outside_space(trial: &Trial) -> bool {
    !trial.in_space && trial.outcome.as_ref().is_some_and(|outcome| !outcome.is_marked_infeasible)
}

/// One list for each residual.
fn convert_jacobian_to_json(residuals: &Residuals) -> Option<Json> {
    let jacobian = residuals.jacobian.as_ref()?;
    Some(jacobian.chunks(jacobian.len().checked_div(residuals.values.len())?.max(1)).collect())
}

/// RFC 3339, in UTC.
pub fn format_time(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

fn get_duration_seconds(trial: &Trial) -> Option<f64> {
    // One division rounds once, so that the shortest decimal form has at most six decimals.
    trial.duration.map(|duration| duration.as_micros() as f64 / 1e6)
}
