//! The search space, which alone converts between the user's units and the unit cube.

mod active_set;
mod candidates;
mod choice;
mod condition;
mod constraints;
mod fidelity;
mod fixed;
mod hit_and_run;
mod lattice;
mod migration;
mod param;
mod params;
mod partial;
mod projection;
mod rational;
mod sampling;
mod scale;
mod schema;
mod start;
mod unit_cube;
mod vector;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use candidates::BIN_COUNT;
use candidates::CandidateTable;
use condition::Activation;
pub use condition::Condition;
use constraints::InputConstraints;
pub use constraints::Linear;
pub use param::{Domain, Param};
pub use params::{Params, Value};
use scale::Scale;
pub(crate) use schema::SpaceSchema;
pub(crate) use unit_cube::Axis;

use crate::error::{Error, Result, require};

/// The maximum number of parameters in a space.
const MAX_PARAMS: usize = 2000;

/// The parameters to search over. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Space(Arc<Layout>);

#[derive(Clone, Debug, Default)]
struct Layout {
    params: Vec<Param>,
    indices_by_name: HashMap<String, usize>,
    declared_scales: Vec<Scale>,
    /// Those of the search, in which a held parameter or a fidelity has one value.
    scales: Vec<Scale>,
    /// For a choice, the index of each label.
    levels: Vec<HashMap<String, usize>>,
    /// For a typed choice, the index of each value by its JSON text.
    levels_by_value: Vec<HashMap<String, usize>>,
    activations: Vec<Option<Activation>>,
    axes: Vec<Axis>,
    vector_ranges: Vec<Range<usize>>,
    constraints: InputConstraints,
    /// Of the fidelity, unless it is held.
    fidelity_index: Option<usize>,
    candidates: Option<CandidateTable>,
    is_array: bool,
}

impl Layout {
    /// Derives what the search varies from what the parameters declare.
    fn derive_search_axes(&mut self) {
        let is_fidelity = |param: &Param| !param.fidelity_costs.is_empty() && param.fixed.is_none();
        self.fidelity_index = self.params.iter().position(is_fidelity);
        let is_identifier = |param: &Param| {
            self.candidates.as_ref().is_some_and(|table| table.is_identifier(param))
        };
        let derive_scale = |(param, scale): (&Param, &Scale)| match param.fixed {
            Some(x) => scale.hold_at(x),
            None if is_fidelity(param) => scale.hold_at(scale.high).without_coordinate(),
            None if is_identifier(param) => scale.clone().without_coordinate(),
            None => scale.clone(),
        };
        self.scales = self.params.iter().zip(&self.declared_scales).map(derive_scale).collect();
        let derive_axis = |(index, param): (usize, &Param)| {
            let is_fixed = self.is_never_active(index) || is_identifier(param);
            if is_fixed { Axis::Fixed } else { Axis::new(param, &self.scales[index]) }
        };
        self.axes = self.params.iter().enumerate().map(derive_axis).collect();
    }

    fn get_level(&self, index: usize, label: &str) -> Result<usize> {
        let name = &self.params[index].name;
        let unknown = || Error::Invalid(format!("parameter {name:?} has no choice {label:?}"));
        self.levels[index].get(label).copied().ok_or_else(unknown)
    }
}

impl Space {
    /// A space of these parameters, in this order.
    pub fn new(params: impl IntoIterator<Item = Param>) -> Result<Self> {
        let mut layout = Layout::default();
        for (index, mut param) in params.into_iter().enumerate() {
            let name = &param.name.clone();
            require!(index < MAX_PARAMS, "the limit is {MAX_PARAMS} parameters");
            require!(
                !layout.indices_by_name.contains_key(name),
                "parameter {name:?} is declared twice"
            );
            let scale = param.build_scale()?;
            let snap = |value: Option<f64>, description| {
                value.map(|x| param.snap_value(&scale, x, description)).transpose()
            };
            (param.default, param.fixed) =
                (snap(param.default, "`default` ")?, snap(param.fixed, "`fixed` value ")?);
            layout.activations.push(
                param.when.as_ref().map(|when| layout.build_activation(name, when)).transpose()?,
            );
            layout.declared_scales.push(scale);
            layout.levels.push(match &param.domain {
                Domain::Choice(labels) => labels.iter().cloned().zip(0..).collect(),
                _ => HashMap::new(),
            });
            let value_texts = param.choice_values.iter().map(ToString::to_string);
            layout.levels_by_value.push(value_texts.zip(0..).collect());
            layout.indices_by_name.insert(name.clone(), index);
            layout.params.push(param);
        }
        require!(!layout.params.is_empty(), "the space has no parameters");
        let fidelities = layout.params.iter().filter(|param| !param.fidelity_costs.is_empty());
        let names = Vec::from_iter(fidelities.map(|param| &param.name));
        require!(names.len() <= 1, "a space can have one fidelity, but this has {names:?}");
        layout.vector_ranges = vector::find_vector_ranges(&layout.params)?;
        layout.derive_search_axes();
        Ok(Self(Arc::new(layout)))
    }

    /// A box of floats named `x0`, `x1`, and so on.
    pub fn from_bounds(bounds: &[(f64, f64)]) -> Result<Self> {
        let param = |(i, &(low, high))| Param::float(format!("x{i}"), low, high);
        Self::new(bounds.iter().enumerate().map(param)).map(Self::into_array)
    }

    /// Marks the points as arrays whose parameter names were generated. A store keeps the mark, so
    /// that Python returns arrays and not dicts. The search ignores it.
    #[must_use]
    pub fn into_array(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_array = true;
        self
    }

    /// Whether it has the mark of [`into_array`](Self::into_array).
    pub fn is_array(&self) -> bool {
        self.0.is_array
    }

    /// The parameters, in the order of declaration.
    pub fn params(&self) -> &[Param] {
        &self.0.params
    }

    /// The index of a parameter in the order of declaration.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.indices_by_name.get(name).copied()
    }

    /// A gradient from partial derivatives by name. Those left out are unknown.
    pub fn named_gradient<'a>(
        &self,
        partials: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Result<Vec<f64>> {
        let mut gradient = vec![f64::NAN; self.dim()];
        for (name, partial) in partials {
            let index = self.get_index(name)?;
            require!(
                self.params()[index].is_continuous(),
                "parameter {name:?} is not continuous, so it has no derivative"
            );
            gradient[index] = partial;
        }
        Ok(gradient)
    }

    /// One entry for each parameter, with `fill_value` for the discrete ones, from a vector that has one
    /// for each parameter, for each continuous one, or for each continuous one that is not fixed.
    pub(crate) fn expand_to_all_params(
        &self,
        description: &str,
        vector: &[f64],
        fill_value: f64,
    ) -> Result<Vec<f64>> {
        let continuous =
            Vec::from_iter((0..self.dim()).filter(|&i| self.params()[i].is_continuous()));
        let is_varied = |&index: &usize| !self.0.scales[index].is_fixed();
        let varied = Vec::from_iter(continuous.iter().copied().filter(is_varied));
        let (given, all) = (vector.len(), self.dim());
        require!(
            given == all || given == continuous.len() || given == varied.len(),
            "the {description} has {given} entries, but the space has {all} parameters, of which \
             {} are continuous",
            continuous.len()
        );
        let indices = if given >= continuous.len() { continuous } else { varied };
        let mut expanded = vec![fill_value; all];
        for (position, index) in indices.into_iter().enumerate() {
            expanded[index] = vector[if given == all { index } else { position }];
        }
        Ok(expanded)
    }

    fn get_index(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| Error::Invalid(format!("there is no parameter {name:?}")))
    }

    fn wrap_values(&self, values: Vec<f64>) -> Params {
        Params { space: self.clone(), values, is_stale: false }
    }
}
