//! The stored schema of a space.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::candidates::Cells;
use super::{Domain, Linear, Param, Params, Space};
use crate::error::{Result, require};

/// All of a space but the code of its predicates.
#[derive(Debug, Serialize, Deserialize)]
pub struct SpaceSchema {
    params: Vec<Param>,
    linear: Vec<Linear>,
    filtered: bool,
    /// Absent in format 1.
    #[serde(default)]
    is_array: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    candidates: Option<Arc<Cells>>,
}

impl PartialEq for SpaceSchema {
    /// Ignores `is_array`, so that a resume from another front end is no change of the space.
    fn eq(&self, other: &Self) -> bool {
        (&self.params, &self.linear, self.filtered, &self.candidates)
            == (&other.params, &other.linear, other.filtered, &other.candidates)
    }
}

impl SpaceSchema {
    pub fn build(&self) -> Result<Space> {
        let mut space = Space::new(self.params.iter().cloned())?;
        if let Some(cells) = &self.candidates {
            space = space.attach_candidates(cells.clone())?;
        }
        let layout = Arc::make_mut(&mut space.0);
        layout.constraints.lacks_predicates = self.filtered;
        // Format 1 read a space as an array if it had floats named x0, x1, and so on.
        layout.is_array = self.is_array.unwrap_or_else(|| {
            self.params.iter().enumerate().all(|(index, param)| {
                param.name == format!("x{index}") && matches!(param.domain, Domain::Float { .. })
            })
        });
        self.linear.iter().cloned().try_fold(space, Space::add_linear)
    }
}

impl Space {
    pub(crate) fn to_schema(&self) -> SpaceSchema {
        let constraints = &self.0.constraints;
        let filtered = self.has_predicates();
        SpaceSchema {
            params: self.params().to_vec(),
            linear: constraints.linear.clone(),
            filtered,
            is_array: Some(self.is_array()),
            candidates: self.0.candidates.as_ref().map(|table| table.cells.clone()),
        }
    }

    /// Whether both spaces have the same schema.
    pub(crate) fn is(&self, other: &Space) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.to_schema() == other.to_schema()
    }

    /// Whether it came from a store that could not hold its predicates.
    pub(crate) fn lacks_predicates(&self) -> bool {
        self.0.constraints.lacks_predicates
    }

    /// Wraps numbers from a log, checking only what a damaged one could turn into a panic.
    pub(crate) fn wrap_stored_point(&self, values: Vec<f64>) -> Result<Params> {
        let fits = |(param, &x): (&Param, &f64)| match &param.domain {
            Domain::Choice(labels) => x.is_nan() || (x as usize) < labels.len(),
            _ => true,
        };
        require!(
            values.len() == self.dim() && self.params().iter().zip(&values).all(fits),
            "a stored point does not match the parameters of its space"
        );
        Ok(self.wrap_values(values))
    }
}
