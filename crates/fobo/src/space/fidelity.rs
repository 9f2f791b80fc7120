//! A fidelity: a choice whose last level is the true objective, and whose others approximate it.

use serde_json::Value as Json;

use super::{Domain, Param, Params, Space};
use crate::error::{Error, Result, require};

impl Param {
    /// A [typed choice](Self::typed_choice) that is a [fidelity](Self::into_fidelity).
    pub fn fidelity(
        name: impl Into<String>,
        levels: impl IntoIterator<Item: Into<Json>>,
        costs: Option<&[f64]>,
    ) -> Result<Self> {
        Self::typed_choice(name, levels).into_fidelity(costs)
    }

    /// Makes a choice the fidelity of its space. Its options run from the cheapest approximation to
    /// the true objective, and `costs` holds the cost of a trial at each.
    ///
    /// Without `costs`, the options must be positive numbers. The last costs 1, and the others cost
    /// in proportion to their size if they increase, or to its inverse if they decrease.
    pub fn into_fidelity(self, costs: Option<&[f64]>) -> Result<Self> {
        let name = &self.name;
        let has_levels = matches!(&self.domain, Domain::Choice(labels) if !labels.is_empty());
        require!(has_levels, "fidelity {name:?} needs a list of levels");
        let costs = costs.map(<[f64]>::to_vec).or_else(|| self.infer_costs()).ok_or_else(|| {
            Error::Invalid(format!(
                "fidelity {name:?} needs `costs`, since its levels are not positive numbers that \
                 increase or decrease"
            ))
        })?;
        require!(!costs.is_empty(), "fidelity {name:?}: `costs` is empty");
        let param = Self { fidelity_costs: costs, ..self };
        param.validate_fidelity().map(|()| param)
    }

    fn infer_costs(&self) -> Option<Vec<f64>> {
        let to_size = |level: &Json| level.as_f64().filter(|&size| size > 0.0);
        let sizes: Vec<f64> = self.choice_values.iter().map(to_size).collect::<Option<_>>()?;
        let last = *sizes.last()?;
        let is_monotonic = sizes.is_sorted() || sizes.iter().rev().is_sorted();
        is_monotonic.then(|| sizes.iter().map(|size| (size / last).min(last / size)).collect())
    }

    pub(super) fn validate_fidelity(&self) -> Result<()> {
        let (name, costs) = (&self.name, &self.fidelity_costs);
        if costs.is_empty() {
            return Ok(());
        }
        let level_count = if let Domain::Choice(labels) = &self.domain { labels.len() } else { 0 };
        require!(
            costs.len() == level_count,
            "fidelity {name:?} has {} `costs` for {level_count} levels",
            costs.len()
        );
        require!(
            costs.iter().all(|&cost| cost > 0.0 && cost.is_finite()),
            "fidelity {name:?}: `costs` must be positive and finite, got {costs:?}"
        );
        require!(
            costs.is_sorted(),
            "fidelity {name:?}: `costs` must not decrease, since the last level is the true \
             objective, got {costs:?}"
        );
        require!(
            self.when.is_none() && self.vector_shape.is_none() && self.default.is_none(),
            "fidelity {name:?} cannot have `when`, `shape` or `default`"
        );
        Ok(())
    }
}

impl Space {
    /// The cost of each level of its fidelity. `None` without one, or if it is held at one level.
    pub fn get_fidelity_costs(&self) -> Option<&[f64]> {
        Some(&self.params()[self.0.fidelity_index?].fidelity_costs)
    }
}

impl Params {
    /// The index of its level in [`Space::get_fidelity_costs`].
    pub fn get_fidelity_level(&self) -> Option<usize> {
        Some(self.values[self.space.0.fidelity_index?] as usize)
    }

    /// The same point at another level, or at the last if `level` is beyond it. A point of a space
    /// without a fidelity is unchanged.
    #[must_use]
    pub fn with_fidelity_level(&self, level: usize) -> Self {
        let mut point = self.clone();
        if let Some(index) = self.space.0.fidelity_index {
            point.values[index] = self.space.0.declared_scales[index].nearest(level as f64);
        }
        point
    }

    /// Whether it is at the last level, or its space has no fidelity.
    pub fn is_full_fidelity(&self) -> bool {
        let layout = &self.space.0;
        layout.fidelity_index.is_none_or(|index| self.values[index] == layout.scales[index].high)
    }
}
