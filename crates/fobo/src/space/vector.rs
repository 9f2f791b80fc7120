//! Vector parameters, which a space holds as consecutive scalar parameters `name[i]`.

use std::ops::Range;

use super::param::Param;
use super::{MAX_PARAMS, Space};
use crate::error::{Result, require};

/// The number of elements in an array of this shape.
fn count_elements(name: &str, shape: &[usize]) -> Result<usize> {
    let count = shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
    require!(
        !shape.is_empty() && count > 0,
        "parameter {name:?}: `shape` needs positive lengths, got {shape:?}"
    );
    require!(
        count <= MAX_PARAMS,
        "parameter {name:?} has shape {shape:?}, but the limit is {MAX_PARAMS} parameters"
    );
    Ok(count)
}

impl Param {
    /// The elements `name[0]`, `name[1]`, and so on of an array of this parameter, in row-major
    /// order. The search may assume that neighbouring elements are related.
    pub fn into_vector(self, shape: &[usize]) -> Result<Vec<Param>> {
        let build_element = |index| Param {
            name: format!("{}[{index}]", self.name),
            vector_shape: Some(shape.to_vec()),
            ..self.clone()
        };
        Ok((0..count_elements(&self.name, shape)?).map(build_element).collect())
    }

    /// The name of the vector parameter of which this is an element.
    pub fn get_vector_name(&self) -> Option<&str> {
        self.vector_shape.as_ref().and(self.name.rsplit_once('[')).map(|(name, _)| name)
    }
}

/// The index range of each vector parameter. Its elements must be complete and in order.
pub(super) fn find_vector_ranges(params: &[Param]) -> Result<Vec<Range<usize>>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for (start, first) in params.iter().enumerate() {
        let is_covered = ranges.last().is_some_and(|range| range.contains(&start));
        let Some(shape) = first.vector_shape.as_ref().filter(|_| !is_covered) else { continue };
        let name = first.get_vector_name().unwrap_or(&first.name);
        let range = start..start + count_elements(name, shape)?;
        let is_element = |(index, param): (usize, &Param)| {
            param.name == format!("{name}[{index}]")
                && (&param.vector_shape, &param.when) == (&first.vector_shape, &first.when)
        };
        require!(
            params
                .get(range.clone())
                .is_some_and(|elements| elements.iter().enumerate().all(is_element)),
            "parameter {name:?} needs its {} elements in order, with one shape and one `when`",
            range.len()
        );
        require!(
            params.iter().all(|param| param.name != name),
            "parameter {name:?} is declared twice"
        );
        ranges.push(range);
    }
    Ok(ranges)
}

impl Space {
    /// The index range of each [vector parameter](Param::into_vector).
    pub fn get_vector_ranges(&self) -> Vec<Range<usize>> {
        self.0.vector_ranges.clone()
    }
}
