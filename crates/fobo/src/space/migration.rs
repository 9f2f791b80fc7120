//! Carries points from one space to another: a study's own after a change, and another study's.

use std::sync::Arc;

use serde_json::Value as Json;

use super::unit_cube::INACTIVE_COORDINATE;
use super::{Domain, Param, Params, Space};
use crate::error::{Error, Result, require};

fn describe_kind(param: &Param) -> &'static str {
    match param.domain {
        Domain::Float { step: None, .. } => "a float",
        Domain::Float { .. } => "a stepped float",
        Domain::Int { .. } => "an integer",
        Domain::Choice(_) => "a choice",
    }
}

impl Space {
    /// How many of its parameters have a name that `other` has too.
    pub fn count_shared_params(&self, other: &Space) -> usize {
        self.params().iter().filter(|param| other.position(&param.name).is_some()).count()
    }

    /// The coordinates in this unit cube of a point of another space, matched by name. They are
    /// outside [0, 1] beyond the bounds, and NaN for a missing parameter or label.
    pub fn encode_foreign(&self, point: &Params) -> Vec<f64> {
        let convert = |(index, param): (usize, &Param)| {
            let old_index = point.space.position(&param.name).filter(|&i| !point[i].is_nan());
            old_index.and_then(|i| self.convert_value(index, point, i).ok()).unwrap_or(f64::NAN)
        };
        let values = Vec::from_iter(self.params().iter().enumerate().map(convert));
        let encode = |index: usize| match self.0.scales[index].encode(values[index]) {
            _ if self.is_excluded(index, &values) => INACTIVE_COORDINATE,
            unit if unit.is_finite() => unit,
            _ => f64::NAN,
        };
        (0..self.dim()).map(encode).collect()
    }

    /// Migrates a point of an earlier space to this one. It may lie outside the bounds. An added
    /// parameter takes its default, and a removed one is dropped.
    pub(crate) fn migrate_point(&self, point: &Params) -> Result<Params> {
        let from = point.space();
        require!(
            self.count_shared_params(from) > 0,
            "parameter {:?} is in the store but not in the new space, nor is any other",
            from.params()[0].name
        );
        let (mut values, mut is_stale) = (vec![f64::NAN; self.dim()], point.is_stale);
        for (index, param) in self.params().iter().enumerate() {
            let name = &param.name;
            let old_index = from.position(name).filter(|&i| !point[i].is_nan());
            values[index] = match old_index {
                _ if !self.is_active(index, &values) => f64::NAN,
                Some(old_index) => self.migrate_value(index, point, old_index)?,
                None if self.has_candidates() => f64::NAN,
                None => param.default.or(self.get_implied_value(index)).ok_or_else(|| {
                    Error::Invalid(format!(
                        "parameter {name:?} is new, or newly active, and has no `default` for them"
                    ))
                })?,
            };
        }
        for (old_index, old) in from.params().iter().enumerate() {
            let (name, x) = (&old.name, point[old_index]);
            if x.is_nan() || self.position(name).is_some_and(|index| !values[index].is_nan()) {
                continue;
            }
            // The names of an array's parameters are positions, which identify nothing.
            require!(
                !(self.is_array() && from.is_array()),
                "parameter {name:?} is in the store but not in the new space"
            );
            is_stale |= from.get_implied_value(old_index).or(old.default) != Some(x);
        }
        // A row of a table is the same candidate with more or fewer descriptors.
        if let Ok(row) = self.complete_candidate(values.clone())
            && self.has_candidates()
            && from.has_candidates()
        {
            (values, is_stale) = (row, point.is_stale);
        }
        Ok(Params { is_stale, ..self.wrap_values(values) })
    }

    fn migrate_value(&self, index: usize, point: &Params, old_index: usize) -> Result<f64> {
        let (from, param) = (point.space(), &self.params()[index]);
        let name = &param.name;
        let (was, is) = (describe_kind(&from.params()[old_index]), describe_kind(param));
        let converted = self.convert_value(index, point, old_index);
        // The kind of a constant or a column is inferred from its values, and not declared.
        let is_inferred = from.0.declared_scales[old_index].is_fixed() || from.has_candidates();
        let is_exact = |x: &f64| matches!(param.domain, Domain::Float { .. }) || x.fract() == 0.0;
        require!(
            was == is || is_inferred && converted.as_ref().is_ok_and(is_exact),
            "parameter {name:?} was {was} and is now {is}"
        );
        let x = converted?;
        require!(
            self.0.scales[index].encode(x).is_finite(),
            "parameter {name:?} was {x:?} in a trial, which its new scale cannot express"
        );
        Ok(x)
    }

    /// The value of `point` at `old_index`, as the parameter at `index` represents it.
    fn convert_value(&self, index: usize, point: &Params, old_index: usize) -> Result<f64> {
        let (old, param) = (&point.space.params()[old_index], &self.params()[index]);
        let x = point[old_index];
        let converted = match (&old.domain, &param.domain) {
            (Domain::Choice(labels), Domain::Choice(_)) => {
                let (label, value) = (&labels[x as usize], old.choice_values.get(x as usize));
                Some(self.migrate_level(index, label, value)? as f64)
            }
            (Domain::Choice(_), _) => old.get_choice_value(x as usize).and_then(Json::as_f64),
            (_, Domain::Choice(_)) => param.find_choice(&x.into()).map(|level| level as f64),
            _ => Some(x),
        };
        converted
            .ok_or_else(|| Error::Invalid(format!("parameter {:?} has another kind", old.name)))
    }

    /// The index of a stored option in the choice at `index`: by value if both are typed, and
    /// otherwise by label.
    fn migrate_level(&self, index: usize, label: &str, value: Option<&Json>) -> Result<usize> {
        let Param { name, choice_values, .. } = &self.params()[index];
        let Some(value) = value.filter(|_| !choice_values.is_empty()) else {
            // Format 1 suffixed colliding labels with the option's index, as in `1 #0`.
            let suffix = label.rsplit_once(" #").and_then(|(stem, level)| {
                let level: usize = level.parse().ok()?;
                let Domain::Choice(labels) = &self.params()[index].domain else { return None };
                (level < choice_values.len() && labels[level].contains(stem)).then_some(level)
            });
            return self.0.get_level(index, label).or_else(|error| suffix.ok_or(error));
        };
        self.0.levels_by_value[index].get(&value.to_string()).copied().ok_or_else(|| {
            Error::Invalid(match self.0.get_level(index, label) {
                Ok(_) => format!(
                    "parameter {name:?}: the choice {label:?} has another type than the stored \
                     one, or is an object that cannot be identified with it"
                ),
                Err(error) if choice_values.len() == 1 => {
                    format!("{error}: hold it with `fixed` to keep the trials with other choices")
                }
                Err(error) => error.to_string(),
            })
        })
    }

    /// A vector with one entry for each parameter of `from`, rearranged for this space.
    pub(crate) fn reorder(&self, from: &Space, vector: &[f64], fill_value: f64) -> Vec<f64> {
        if Arc::ptr_eq(&self.0, &from.0) {
            return vector.to_vec();
        }
        let entry = |param: &Param| vector.get(from.position(&param.name)?).copied();
        self.params().iter().map(|param| entry(param).unwrap_or(fill_value)).collect()
    }
}
