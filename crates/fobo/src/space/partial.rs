//! Points from the user's values, which may omit parameters, and their completion.

use super::candidates::hash_cells;
use super::{Params, Space, Value};
use crate::error::{Error, Result, require};

impl Space {
    /// The point with these numbers, one for each parameter, with a choice as its index. A constant,
    /// a held parameter and a fidelity may be NaN: they take their value and the last level.
    pub fn point(&self, values: &[f64]) -> Result<Params> {
        let point = self.partial_point(values)?;
        match point.find_omitted() {
            Some(index) => Err(Error::Invalid(format!(
                "parameter {:?} has no value",
                self.params()[index].name
            ))),
            None => Ok(point),
        }
    }

    /// The point with these values. Inactive parameters may be left out.
    pub fn named_point<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Params> {
        self.point(&self.encode_named(values)?)
    }

    /// Like [`point`](Self::point), but any value may be NaN. A study that is asked for such a point
    /// completes it with defaults, and then from its own proposal. In a table of candidates, the
    /// values must identify one row.
    pub fn partial_point(&self, values: &[f64]) -> Result<Params> {
        let (given, expected) = (values.len(), self.dim());
        require!(given == expected, "the point has {given} values for {expected} parameters");
        let mut values = values.to_vec();
        for (index, param) in self.params().iter().enumerate() {
            values[index] = if self.is_excluded(index, &values) {
                f64::NAN
            } else if !values[index].is_nan() {
                param.snap_value(&self.0.declared_scales[index], values[index], "")?
            } else if self.is_active(index, &values) && !self.has_candidates() {
                self.get_implied_value(index).unwrap_or(f64::NAN)
            } else {
                f64::NAN
            };
        }
        Ok(self.wrap_values(self.complete_candidate(values)?))
    }

    /// A [partial point](Self::partial_point) with these values.
    pub fn named_partial_point<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Params> {
        self.partial_point(&self.encode_named(values)?)
    }

    fn encode_named<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Vec<f64>> {
        let mut numbers = vec![f64::NAN; self.dim()];
        for (name, value) in values {
            let index = self.get_index(name)?;
            require!(numbers[index].is_nan(), "parameter {name:?} is given twice");
            numbers[index] = if self.0.levels[index].is_empty() {
                self.params()[index].encode_value(value)?
            } else {
                self.0.get_level(index, &value.to_string())? as f64
            };
        }
        Ok(numbers)
    }

    /// The value of a constant or a held parameter, or the last level of a fidelity.
    pub(super) fn get_implied_value(&self, index: usize) -> Option<f64> {
        let scale = &self.0.scales[index];
        scale.is_fixed().then_some(scale.low)
    }

    fn get_preferred_value(&self, index: usize) -> Option<f64> {
        self.get_implied_value(index).or(self.params()[index].default)
    }

    /// A valid point of this space with the values of `point`. What that omits comes from the
    /// defaults, and then from `propose`, and is moved as far as the known constraints require.
    pub(crate) fn complete_point(
        &self,
        point: &Params,
        propose: impl FnOnce() -> Result<Params>,
    ) -> Result<Params> {
        let mut given = self.named_partial_point(point.named())?;
        if !given.is_partial() {
            return self.validate_point(&given);
        }
        self.fill_parents(&mut given.values)?;
        let mut point = self.fill_defaults(given.clone());
        if point.is_partial() {
            let proposal = propose()?;
            point = self.fill_omitted(point, |index| {
                let proposed = Some(proposal[index]).filter(|x| !x.is_nan());
                let center = self.0.scales[index].decode(0.5);
                self.get_preferred_value(index).or(proposed).or(Some(center))
            });
        }
        if !self.satisfies_constraints(&point) {
            let held = given.iter().copied().enumerate().filter(|(_, x)| !x.is_nan());
            let slice = self.clone().hold(held);
            let repaired = slice.repair(&point).filter(|point| slice.satisfies_predicates(point));
            point =
                repaired.or_else(|| slice.sample(hash_cells(&point)).ok()).ok_or_else(|| {
                    Error::Invalid(format!(
                        "no completion of {given:?} was found that satisfies the known constraints"
                    ))
                })?;
        }
        self.validate_point(&point)
    }

    pub(super) fn fill_defaults(&self, point: Params) -> Params {
        self.fill_omitted(point, |index| self.get_preferred_value(index))
    }

    fn fill_omitted(&self, mut point: Params, get_value: impl Fn(usize) -> Option<f64>) -> Params {
        for index in 0..self.dim() {
            if point[index].is_nan() && self.is_active(index, &point) {
                point.values[index] = get_value(index).unwrap_or(f64::NAN);
            }
        }
        point
    }

    /// Gives each omitted parent a value that activates its children that have one.
    fn fill_parents(&self, values: &mut [f64]) -> Result<()> {
        for parent in (0..self.dim()).rev() {
            let given = self.0.activations.iter().zip(&*values).filter(|(_, x)| !x.is_nan());
            let activations = given.filter_map(|(activation, _)| activation.as_ref());
            let children = Vec::from_iter(activations.filter(|child| child.parent == parent));
            if children.is_empty() || !values[parent].is_nan() {
                continue;
            }
            let scale = &self.0.scales[parent];
            let lowest = children.iter().flat_map(|child| child.list_lowest_values(scale));
            let mut options = self.get_preferred_value(parent).into_iter().chain(lowest);
            let value = options.find(|&x| children.iter().all(|child| child.accepts(x)));
            values[parent] = value.ok_or_else(|| {
                let name = &self.params()[parent].name;
                Error::Invalid(format!("no value of {name:?} activates all the given parameters"))
            })?;
        }
        Ok(())
    }
}

impl Params {
    /// Whether it omits an active parameter: see [`Space::partial_point`].
    pub fn is_partial(&self) -> bool {
        self.find_omitted().is_some()
    }

    /// Whether `other` has every value that this point has.
    pub fn matches(&self, other: &Params) -> bool {
        self.named().all(|(name, value)| other.get(name) == Some(value))
    }

    fn find_omitted(&self) -> Option<usize> {
        let is_omitted = |&index: &usize| self[index].is_nan() && self.space.is_active(index, self);
        // In a table of candidates, NaN is an empty cell.
        (0..self.len()).find(is_omitted).filter(|_| !self.space.has_candidates())
    }
}
