//! Known constraints, which are checked before a trial is spent.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::hit_and_run::Polytope;
use super::{Domain, Layout, Params, Space};
use crate::error::{Error, Result, require};

/// The maximum number of linear constraints in a space.
const MAX_LINEAR: usize = 2000;
/// The allowed violation of a linear constraint, relative to the sum of its absolute terms.
pub(super) const TOLERANCE: f64 = 1e-10;
/// The same for a row of integer parameters, whose sum has no error but that of its own rounding.
const INTEGER_TOLERANCE: f64 = 1e-14;

/// A known constraint `low <= Σ coefficient · parameter <= high`, in the user's units. Equal bounds
/// make it an equality. An inactive parameter counts as 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    /// Names of float or integer parameters, with their coefficients.
    pub terms: Vec<(String, f64)>,
    /// The lower bound of the sum.
    pub low: Option<f64>,
    /// The upper bound of the sum.
    pub high: Option<f64>,
}

impl Linear {
    /// The sum of the terms is at most `high`.
    pub fn at_most<'a>(terms: impl IntoIterator<Item = (&'a str, f64)>, high: f64) -> Self {
        let terms = terms.into_iter().map(|(name, weight)| (name.into(), weight)).collect();
        Self { terms, low: None, high: Some(high) }
    }

    /// The sum of the terms is at least `low`.
    pub fn at_least<'a>(terms: impl IntoIterator<Item = (&'a str, f64)>, low: f64) -> Self {
        Self { low: Some(low), high: None, ..Self::at_most(terms, low) }
    }

    /// The sum of the terms is `total`.
    pub fn equal_to<'a>(terms: impl IntoIterator<Item = (&'a str, f64)>, total: f64) -> Self {
        Self { low: Some(total), ..Self::at_most(terms, total) }
    }
}

impl fmt::Display for Linear {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms.iter().map(|(name, weight)| format!("{weight}*{name}"));
        let sum = terms.collect::<Vec<_>>().join(" + ");
        match (self.low, self.high) {
            (Some(low), Some(high)) if low == high => write!(f, "{sum} = {low}"),
            (Some(low), Some(high)) => write!(f, "{low} <= {sum} <= {high}"),
            (Some(low), None) => write!(f, "{sum} >= {low}"),
            (None, Some(high)) => write!(f, "{sum} <= {high}"),
            (None, None) => f.write_str(&sum),
        }
    }
}

/// A linear constraint with its names looked up. A missing bound is infinite.
#[derive(Clone, Debug)]
pub(super) struct Row {
    /// In the order of the parameters, each at most once, and none with a coefficient of 0.
    pub terms: Vec<(usize, f64)>,
    pub low: f64,
    pub high: f64,
    /// The allowed violation, relative to the sum of the absolute terms.
    tolerance: f64,
}

impl Row {
    fn compute_products(&self, x: &[f64]) -> impl Iterator<Item = f64> {
        self.terms.iter().map(|&(i, weight)| weight * x[i]).filter(|product| !product.is_nan())
    }

    pub fn weight(&self, axis: usize) -> f64 {
        self.terms.binary_search_by_key(&axis, |(i, _)| *i).map_or(0.0, |i| self.terms[i].1)
    }

    pub fn sum(&self, x: &[f64]) -> f64 {
        self.compute_products(x).sum()
    }

    pub fn is_satisfied(&self, x: &[f64]) -> bool {
        let slack = self.tolerance * self.compute_products(x).map(f64::abs).sum::<f64>();
        (self.low - slack..=self.high + slack).contains(&self.sum(x))
    }
}

/// A linear constraint `low <= sum <= high` at one point. It is an equality if `low == high`, and a
/// missing bound is infinite.
pub(crate) struct LinearRow {
    pub sum: f64,
    /// The gradient of `sum` in the unit cube.
    pub gradient: Vec<f64>,
    pub low: f64,
    pub high: f64,
}

type Predicate = Arc<dyn Fn(&Params) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct InputConstraints {
    pub linear: Vec<Linear>,
    pub rows: Vec<Row>,
    /// For each parameter, its rows and its coefficients in them. Empty if there are no rows.
    pub columns: Vec<Vec<(usize, f64)>>,
    pub predicates: Vec<Predicate>,
    pub lacks_predicates: bool,
    /// The points of x0, projected onto the rows, that satisfy every constraint.
    pub feasible_starts: Vec<Vec<f64>>,
    /// The result of the latest feasibility check, from which the next one starts.
    pub last_feasible_point: Option<Vec<f64>>,
    pub cache: RowCache,
}

/// What is derived from the constraints on first use.
#[derive(Clone, Default)]
pub(super) struct RowCache {
    pub polytope: OnceLock<Option<Polytope>>,
    pub lattice_points: OnceLock<Option<Vec<Vec<f64>>>>,
    pub eligible_rows: OnceLock<Vec<usize>>,
    pub candidate_bins: OnceLock<Vec<u8>>,
}

impl InputConstraints {
    fn truncate_rows(&mut self, row_count: usize) {
        self.linear.truncate(row_count);
        self.rows.truncate(row_count);
        self.columns.iter_mut().for_each(|column| column.retain(|&(row, _)| row < row_count));
        self.cache = RowCache::default();
    }
}

impl fmt::Debug for InputConstraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} and {} predicates", self.linear, self.predicates.len())
    }
}

impl Space {
    /// The part of the space that satisfies a linear constraint. It is an error if there is none.
    pub fn subject_to(self, constraint: Linear) -> Result<Self> {
        self.subject_to_all([constraint])
    }

    /// Like [`subject_to`](Self::subject_to) for each constraint, with one search for a feasible point.
    pub fn subject_to_all(self, constraints: impl IntoIterator<Item = Linear>) -> Result<Self> {
        let checked_count = self.linear().len();
        constraints.into_iter().try_fold(self, Self::add_linear)?.require_feasible(checked_count)
    }

    /// The part of the space where a cheap predicate holds. It is an error if none is found. Add
    /// linear constraints first, since they narrow the search for such a point. For a region too
    /// small for rejection sampling, give [`new_around`](Self::new_around) a feasible x0.
    pub fn filtered(
        mut self,
        predicate: impl Fn(&Params) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut starts = self.0.constraints.feasible_starts.clone();
        starts.retain(|start| predicate(&self.wrap_values(start.clone())));
        let constraints = &mut Arc::make_mut(&mut self.0).constraints;
        constraints.predicates.push(Arc::new(predicate));
        constraints.feasible_starts = starts;
        constraints.cache = RowCache::default();
        if constraints.feasible_starts.is_empty() {
            self.sample(0)?;
        }
        Ok(self)
    }

    /// Its linear constraints.
    pub fn linear(&self) -> &[Linear] {
        &self.0.constraints.linear
    }

    /// Whether it has a predicate, or came from a store that could not hold one.
    pub fn has_predicates(&self) -> bool {
        self.0.constraints.lacks_predicates || !self.0.constraints.predicates.is_empty()
    }

    /// Checks that a feasible point exists. The error names the first linear constraint that leaves
    /// none, given that the first `checked_count` leave one.
    pub(super) fn require_feasible(mut self, checked_count: usize) -> Result<Self> {
        if let Some(point) = self.find_feasible_values() {
            Arc::make_mut(&mut self.0).constraints.last_feasible_point = Some(point);
            return Ok(self);
        }
        let build_prefix = |row_count: usize| {
            let mut space = self.clone();
            Arc::make_mut(&mut space.0).constraints.truncate_rows(row_count);
            space
        };
        let row_counts: Vec<usize> = (checked_count + 1..self.linear().len()).collect();
        let feasible_count = row_counts
            .partition_point(|&count| build_prefix(count).find_feasible_values().is_some());
        Err(build_prefix(checked_count + feasible_count + 1).make_infeasible_error())
    }

    fn find_feasible_values(&self) -> Option<Vec<f64>> {
        let constraints = &self.0.constraints;
        if let Some(start) = constraints.feasible_starts.first() {
            return Some(start.clone());
        }
        if self.has_candidates() {
            return Some(self.get_candidate(0)?.values);
        }
        // A projection is much cheaper than a uniform draw, and nearly always succeeds.
        let guess = match &constraints.last_feasible_point {
            Some(point) => self.wrap_values(point.clone()),
            None => self.decode(&vec![0.5; self.dim()]),
        };
        let projection =
            if self.satisfies_rows(&guess) { Some(guess) } else { self.repair(&guess) };
        let point = projection.filter(|point| self.satisfies_predicates(point));
        Some(point.or_else(|| self.sample(0).ok())?.values)
    }

    /// Whether a point lies within the bounds, on the grids, and meets the known constraints.
    pub(crate) fn contains(&self, point: &Params) -> bool {
        !point.is_stale
            && self.find_invalid_value(point).is_none()
            && self.satisfies_constraints(point)
    }

    /// The index of a value that the search cannot take. Every level of a fidelity is valid.
    fn find_invalid_value(&self, point: &[f64]) -> Option<usize> {
        self.0.scales.iter().zip(point).enumerate().position(|(index, (scale, &x))| {
            !x.is_nan() && scale.snap(x).is_none() && self.0.fidelity_index != Some(index)
        })
    }

    /// Whether there is any known constraint.
    pub(crate) fn is_constrained(&self) -> bool {
        !(self.0.constraints.rows.is_empty() && self.0.constraints.predicates.is_empty())
    }

    /// Each linear constraint, linearized at an unrounded point of the unit cube.
    pub(crate) fn get_linear_rows(&self, unit: &[f64]) -> Vec<LinearRow> {
        if self.0.constraints.rows.is_empty() {
            return Vec::new();
        }
        // The value and dx/du of each parameter.
        let rounded = self.decode(unit);
        let coordinates = Vec::from_iter(self.0.scales.iter().enumerate().map(|(i, scale)| {
            let x = scale.decode_unrounded(unit[i]);
            match rounded[i] {
                value if value.is_nan() => (0.0, 0.0),
                value if scale.is_fixed() => (value, 0.0),
                _ => (x, scale.jacobian(x)),
            }
        }));
        let linearize = |row: &Row| {
            let (mut sum, mut gradient) = (0.0, vec![0.0; self.dim()]);
            for &(i, weight) in &row.terms {
                sum += weight * coordinates[i].0;
                gradient[i] = weight * coordinates[i].1;
            }
            LinearRow { sum, gradient, low: row.low, high: row.high }
        };
        self.0.constraints.rows.iter().map(linearize).collect()
    }

    /// Each side of each linear constraint at an unrounded point of the unit cube: its value, which
    /// is at most 0 where it holds, and its gradient.
    pub(crate) fn linear_constraints(&self, unit: &[f64]) -> Vec<(f64, Vec<f64>)> {
        let mut sides = Vec::new();
        for LinearRow { sum, gradient, low, high } in self.get_linear_rows(unit) {
            if low.is_finite() {
                sides.push((low - sum, gradient.iter().map(|g| -g).collect()));
            }
            if high.is_finite() {
                sides.push((sum - high, gradient));
            }
        }
        sides
    }

    pub(super) fn is_in_row(&self, axis: usize) -> bool {
        self.0.constraints.columns.get(axis).is_some_and(|column| !column.is_empty())
    }

    /// The indices of the parameters that are in a linear constraint.
    pub(super) fn list_row_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.dim()).filter(|&axis| self.is_in_row(axis))
    }

    /// Whether a conditional parameter or a parent is in a linear constraint.
    pub(super) fn has_conditional_rows(&self) -> bool {
        self.list_row_axes().any(|axis| self.0.activations[axis].is_some())
            || self.list_parents().any(|axis| self.is_in_row(axis))
    }

    pub(super) fn satisfies_constraints(&self, point: &Params) -> bool {
        self.satisfies_rows(point) && self.satisfies_predicates(point)
    }

    pub(super) fn satisfies_rows(&self, point: &[f64]) -> bool {
        self.0.constraints.rows.iter().all(|row| row.is_satisfied(point))
    }

    /// In a table of candidates, being one of its rows counts as a predicate.
    pub(super) fn satisfies_predicates(&self, point: &Params) -> bool {
        if self.has_candidates() {
            return self.is_eligible_candidate(point);
        }
        self.0.constraints.predicates.iter().all(|predicate| predicate(point))
    }

    /// The same point in this space, or an error that names the bound or constraint that it violates.
    pub(crate) fn validate_point(&self, point: &Params) -> Result<Params> {
        let point = self.named_point(point.named())?;
        if let Some(index) = self.find_invalid_value(&point) {
            let name = &self.params()[index].name;
            return Err(Error::Invalid(format!(
                "parameter {name:?} differs from its `fixed` value"
            )));
        }
        require!(
            !self.has_candidates() || self.find_row(&point).is_some(),
            "the point {point:?} is not a row of the table of candidates"
        );
        for (row, linear) in self.0.constraints.rows.iter().zip(self.linear()) {
            let sum = row.sum(&point);
            require!(row.is_satisfied(&point), "the point violates {linear}: its sum is {sum}");
        }
        require!(
            self.satisfies_constraints(&point),
            "the point violates the predicate of the space"
        );
        Ok(point)
    }

    pub(super) fn add_linear(mut self, linear: Linear) -> Result<Self> {
        require!(self.linear().len() < MAX_LINEAR, "the limit is {MAX_LINEAR} linear constraints");
        let (low, high) =
            (linear.low.unwrap_or(-f64::INFINITY), linear.high.unwrap_or(f64::INFINITY));
        require!(
            low <= high && (low.is_finite() || high.is_finite()),
            "the constraint {linear} needs a finite bound, and its low may not be above its high"
        );
        let mut weights = vec![0.0; self.dim()];
        for (name, weight) in &linear.terms {
            let index = self.get_index(name)?;
            require!(
                !matches!(self.params()[index].domain, Domain::Choice(_)),
                "parameter {name:?} is a choice, so it cannot be in a linear constraint"
            );
            weights[index] += weight;
            require!(weights[index].is_finite(), "the coefficient of {name:?} is {weight}");
        }
        let terms: Vec<_> = weights.into_iter().enumerate().filter(|(_, w)| *w != 0.0).collect();
        require!(!terms.is_empty(), "a linear constraint has no terms");

        let Layout { constraints, params, .. } = Arc::make_mut(&mut self.0);
        constraints.columns.resize(params.len(), Vec::new());
        terms
            .iter()
            .for_each(|&(i, weight)| constraints.columns[i].push((constraints.rows.len(), weight)));
        let is_integer = terms.iter().all(|&(i, _)| matches!(params[i].domain, Domain::Int { .. }));
        let tolerance = if is_integer { INTEGER_TOLERANCE } else { TOLERANCE };
        let row = Row { terms, low, high, tolerance };
        constraints.feasible_starts.retain(|start| row.is_satisfied(start));
        constraints.rows.push(row);
        constraints.cache = RowCache::default();
        // JSON has no infinity, and a stored constraint must equal the declared one.
        let finite = |bound: f64| bound.is_finite().then_some(bound);
        constraints.linear.push(Linear { low: finite(low), high: finite(high), ..linear });
        Ok(self)
    }
}
