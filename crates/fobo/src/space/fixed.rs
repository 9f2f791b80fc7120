//! Parameters that are held at one value, while earlier trials keep their own.

use std::sync::Arc;

use super::constraints::RowCache;
use super::{Param, Space, Value};
use crate::error::{Error, Result, require};

impl Space {
    /// Holds parameters at these values. The name of a vector parameter holds all its elements.
    /// Trials with other values still inform the models, but are not in the space.
    pub fn with_fixed<'a>(
        self,
        values: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Self> {
        let mut held = Vec::new();
        for (name, value) in values {
            let is_named =
                |param: &Param| param.name == name || param.get_vector_name() == Some(name);
            require!(self.params().iter().any(is_named), "`fixed`: there is no parameter {name:?}");
            for index in (0..self.dim()).filter(|&index| is_named(&self.params()[index])) {
                let x = self.params()[index].encode_value(value)?;
                let scale = &self.0.declared_scales[index];
                held.push((index, self.params()[index].snap_value(scale, x, "`fixed` value ")?));
            }
        }
        if held.is_empty() {
            return Ok(self);
        }
        self.hold(held).require_feasible(0).map_err(|_| {
            Error::Invalid(
                "no point was found that has the `fixed` values and is in the space".into(),
            )
        })
    }

    /// Holds the parameter at each index at a valid value.
    pub(super) fn hold(mut self, values: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let layout = Arc::make_mut(&mut self.0);
        for (index, x) in values {
            layout.params[index].fixed = Some(x);
            layout.constraints.feasible_starts.retain(|start| start[index] == x);
        }
        layout.constraints.last_feasible_point = None;
        layout.constraints.cache = RowCache::default();
        layout.derive_search_axes();
        self
    }
}
