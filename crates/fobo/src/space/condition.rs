//! Conditional parameters, which are active only under some values of an earlier parameter.

use serde::{Deserialize, Serialize};

use super::scale::Scale;
use super::{Axis, Domain, Layout, Params, Space};
use crate::error::{Error, Result, require};

/// Makes a parameter exist only under some values of an earlier choice or integer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// The name of the choice or the integer.
    pub parent: String,
    /// The labels under which the parameter is active. For an integer parent, each is an integer or
    /// an inclusive range: `2..4`, `2..` or `..4`.
    pub labels: Vec<String>,
}

/// A condition with its names looked up.
#[derive(Clone, Debug)]
pub(super) struct Activation {
    pub parent: usize,
    /// The inclusive ranges of the parent's values under which the parameter is active.
    ranges: Vec<(f64, f64)>,
}

impl Activation {
    pub fn accepts(&self, parent_value: f64) -> bool {
        self.ranges.iter().any(|&(low, high)| (low..=high).contains(&parent_value.round()))
    }

    /// The lowest valid value of the parent in each range.
    pub fn list_lowest_values(&self, parent_scale: &Scale) -> impl Iterator<Item = f64> {
        self.ranges.iter().filter_map(|&range| parent_scale.find_lowest_in(range))
    }
}

fn parse_range(text: &str) -> Option<(f64, f64)> {
    let parse = |text: &str| Some(text.trim().parse::<i64>().ok()? as f64);
    let Some((low, high)) = text.split_once("..") else { return parse(text).map(|x| (x, x)) };
    let parse_end = |text: &str, open: f64| if text.is_empty() { Some(open) } else { parse(text) };
    parse_end(low, f64::NEG_INFINITY).zip(parse_end(high, f64::INFINITY))
}

impl Layout {
    pub(super) fn build_activation(&self, name: &str, when: &Condition) -> Result<Activation> {
        let parent_name = &when.parent;
        let is_valid_parent = |&index: &usize| {
            let param = &self.params[index];
            !matches!(param.domain, Domain::Float { .. }) && param.fidelity_costs.is_empty()
        };
        let Some(parent) = self.indices_by_name.get(parent_name).copied().filter(is_valid_parent)
        else {
            return Err(Error::Invalid(format!(
                "parameter {name:?} depends on {parent_name:?}, which is not a choice or an \
                 integer declared before it"
            )));
        };
        require!(!when.labels.is_empty(), "parameter {name:?}: `when` lists no labels");
        let scale = &self.declared_scales[parent];
        let to_range = |label: &String| {
            if let Domain::Choice(_) = self.params[parent].domain {
                return self.get_level(parent, label).map(|level| (level as f64, level as f64));
            }
            // A constant parent may leave the parameter inactive for good.
            let is_possible =
                |&range: &_| scale.is_fixed() || scale.find_lowest_in(range).is_some();
            parse_range(label).filter(is_possible).ok_or_else(|| {
                Error::Invalid(format!("parameter {name:?}: {parent_name:?} is never {label}"))
            })
        };
        Ok(Activation { parent, ranges: when.labels.iter().map(to_range).collect::<Result<_>>()? })
    }

    /// Whether a constant or held ancestor keeps the parameter at `index` inactive.
    pub(super) fn is_never_active(&self, index: usize) -> bool {
        self.activations[index].as_ref().is_some_and(|activation| {
            let scale = &self.scales[activation.parent];
            scale.is_fixed() && !activation.accepts(scale.low)
                || self.is_never_active(activation.parent)
        })
    }
}

impl Space {
    pub(super) fn is_active(&self, index: usize, values: &[f64]) -> bool {
        let activation = self.0.activations[index].as_ref();
        activation.is_none_or(|activation| activation.accepts(values[activation.parent]))
    }

    /// Whether the parameter at `index` is inactive however the NaN entries of `values` are filled.
    pub(super) fn is_excluded(&self, index: usize, values: &[f64]) -> bool {
        self.0.activations[index].as_ref().is_some_and(|activation| {
            let value = values[activation.parent];
            !value.is_nan() && !activation.accepts(value)
                || self.is_excluded(activation.parent, values)
        })
    }

    /// Sets the inactive parameters to NaN. Parents precede their children, so one pass suffices.
    pub(super) fn mask_inactive(&self, mut values: Vec<f64>) -> Params {
        for index in 0..values.len() {
            if !self.is_active(index, &values) {
                values[index] = f64::NAN;
            }
        }
        self.wrap_values(values)
    }

    /// For each axis, whether it is free and its parameter is active at the point `unit` of the cube.
    pub(crate) fn mark_effective_axes(&self, unit: &[f64]) -> Vec<bool> {
        let params = self.list_parents().next().map(|_| self.decode(unit));
        let is_active = |index: usize| params.as_ref().is_none_or(|p| !p[index].is_nan());
        let axes = self.axes().iter().enumerate();
        axes.map(|(index, axis)| *axis != Axis::Fixed && is_active(index)).collect()
    }

    /// The indices of the parameters on which others depend, with repetitions.
    pub(super) fn list_parents(&self) -> impl Iterator<Item = usize> {
        self.0.activations.iter().flatten().map(|activation| activation.parent)
    }
}
