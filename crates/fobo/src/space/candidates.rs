//! A table of candidates as a space: one parameter for each column, and only its rows as points.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::{Axis, Domain, Param, Params, Space, Value};
use crate::error::{Error, Result, require};

/// A store holds a table in one event, of at most 1 GB.
const MAX_CELLS: usize = 50_000_000;
/// A positive column may be on a log scale if its values span this factor.
const MIN_LOG_RATIO: f64 = 8.0;
/// The number of bins into which [`Space::get_candidate_bins`] divides each axis.
pub(crate) const BIN_COUNT: usize = 32;

/// The cells of a table in row-major order, each as in a point, and NaN if it is empty.
pub(super) struct Cells {
    values: Vec<f64>,
    digest: u64,
}

#[derive(Clone, Debug)]
pub(super) struct CandidateTable {
    pub cells: Arc<Cells>,
    indices_by_hash: Arc<HashMap<u64, usize>>,
}

fn to_bytes(values: &[f64]) -> Vec<u8> {
    Vec::from_iter(values.iter().map(|x| x.to_le_bytes())).into_flattened()
}

pub(super) fn hash_cells(values: &[f64]) -> u64 {
    xxh3_64(&to_bytes(values))
}

impl Cells {
    fn new(values: Vec<f64>) -> Self {
        Self { digest: hash_cells(&values), values }
    }
}

impl PartialEq for Cells {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for Cells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cells", self.values.len())
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(to_bytes(&self.values)))
    }
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = BASE64.decode(text).map_err(serde::de::Error::custom)?;
        Ok(Self::new(bytes.as_chunks().0.iter().map(|&chunk| f64::from_le_bytes(chunk)).collect()))
    }
}

/// The parameter of a column, without its bounds, and its cells as numbers.
fn encode_column(name: String, cells: &[Option<Value>]) -> (Param, Vec<f64>) {
    let mut indices_by_label = HashMap::new();
    let mut labels = Vec::new();
    let has_labels = cells.iter().flatten().any(|cell| matches!(cell, Value::Label(_)));
    let encode = |cell: &Option<Value>| match *cell {
        None => f64::NAN,
        Some(Value::Float(x)) if !has_labels || x.is_nan() => x,
        Some(Value::Int(n)) if !has_labels => n as f64,
        Some(value) => *indices_by_label.entry(value.to_string()).or_insert_with(|| {
            labels.push(value.to_string());
            (labels.len() - 1) as f64
        }),
    };
    let numbers = cells.iter().map(encode).collect();
    let param = if has_labels {
        Param::typed_choice(name, labels)
    } else if cells.iter().flatten().all(|cell| matches!(cell, Value::Int(_))) {
        Param::int(name, 0, 0)
    } else {
        Param::float(name, 0.0, 0.0)
    };
    (param, numbers)
}

/// Gives a numeric parameter the range of its column, on the scale that centres the median better.
fn fit_domain(param: &mut Param, column: impl Iterator<Item = f64>) -> Result<()> {
    let mut values = Vec::from_iter(column.filter(|x| !x.is_nan()));
    require!(values.iter().all(|x| x.is_finite()), "column {:?} has an infinite cell", param.name);
    let [low, high] = [f64::min, f64::max].map(|f| values.iter().copied().reduce(f).unwrap_or(0.0));
    let log = low > 0.0 && high >= MIN_LOG_RATIO * low && {
        let middle = values.len() / 2;
        let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        (median - low) / (high - low) + (median / low).ln() / (high / low).ln() < 1.0
    };
    match param.domain {
        Domain::Float { .. } => param.domain = Domain::Float { low, high, log, step: None },
        Domain::Int { .. } => {
            param.domain = Domain::Int { low: low as i64, high: high as i64, log, step: 1 };
        }
        Domain::Choice(_) => {}
    }
    Ok(())
}

/// Keeps the first of each set of equal rows, and gives equal cells equal bits.
fn remove_duplicate_rows(cells: &mut Vec<f64>, dim: usize) {
    cells.iter_mut().for_each(|x| *x = if x.is_nan() { f64::NAN } else { *x + 0.0 });
    let mut hashes = HashSet::new();
    for start in (0..cells.len()).step_by(dim) {
        let end = hashes.len() * dim;
        if hashes.insert(hash_cells(&cells[start..start + dim])) {
            cells.copy_within(start..start + dim, end);
        }
    }
    cells.truncate(hashes.len() * dim);
}

impl Space {
    /// A space whose points are the rows of a table, given by columns with `None` for an empty cell.
    ///
    /// A column with a label is a choice, and any other is an integer or a float. Equal rows are one
    /// candidate. The models ignore a constant column, and one with another label in every row.
    pub fn from_candidates<'a>(
        columns: impl IntoIterator<Item = (impl Into<String>, Vec<Option<Value<'a>>>)>,
    ) -> Result<Self> {
        let encoded = columns.into_iter().map(|(name, cells)| encode_column(name.into(), &cells));
        let (params, columns): (Vec<_>, Vec<_>) = encoded.unzip();
        let row_count = columns.first().map_or(0, Vec::len);
        for (Param { name, .. }, column) in params.iter().zip(&columns) {
            let count = column.len();
            require!(count == row_count, "column {name:?} has {count} cells for {row_count} rows");
        }
        let cells = (0..row_count).flat_map(|row| columns.iter().map(move |column| column[row]));
        Self::from_candidate_cells(params, cells.collect())
    }

    /// Like [`from_candidates`](Self::from_candidates), from a parameter for each column and the cells
    /// in row-major order: each as in a point, or NaN. The cells set the numeric parameters' bounds.
    pub fn from_candidate_cells(mut params: Vec<Param>, mut cells: Vec<f64>) -> Result<Self> {
        let (dim, cell_count) = (params.len(), cells.len());
        require!(dim > 0 && cell_count > 0, "the table of candidates is empty");
        require!(cell_count % dim == 0, "{cell_count} cells do not fill rows of {dim} columns");
        require!(
            cell_count <= MAX_CELLS,
            "the table of candidates has {cell_count} cells, but the limit is {MAX_CELLS}"
        );
        remove_duplicate_rows(&mut cells, dim);
        for (index, param) in params.iter_mut().enumerate() {
            fit_domain(param, cells[index..].iter().copied().step_by(dim))?;
        }
        Self::new(params)?.attach_candidates(Arc::new(Cells::new(cells)))?.require_feasible(0)
    }

    pub(super) fn attach_candidates(mut self, cells: Arc<Cells>) -> Result<Self> {
        let dim = self.dim();
        for param in self.params() {
            require!(
                param.when.is_none() && param.fidelity_costs.is_empty(),
                "column {:?} cannot be conditional or a fidelity",
                param.name
            );
        }
        let is_valid = |row: &[f64]| {
            let mut cells = self.0.declared_scales.iter().zip(row);
            row.len() == dim && cells.all(|(scale, &x)| x.is_nan() || scale.nearest(x) == x)
        };
        let rows = cells.values.chunks(dim);
        require!(rows.clone().all(is_valid), "a cell of the table is no value of its parameter");
        let indices_by_hash = Arc::new(rows.map(hash_cells).zip(0..).collect());
        let layout = Arc::make_mut(&mut self.0);
        layout.candidates = Some(CandidateTable { cells, indices_by_hash });
        layout.derive_search_axes();
        Ok(self)
    }

    /// Whether it is a table of candidates.
    pub fn has_candidates(&self) -> bool {
        self.0.candidates.is_some()
    }

    /// The cells of its distinct rows, as for [`from_candidate_cells`](Self::from_candidate_cells).
    pub fn get_candidate_cells(&self) -> Option<&[f64]> {
        Some(&self.0.candidates.as_ref()?.cells.values)
    }

    fn list_table_rows(&self) -> std::slice::Chunks<'_, f64> {
        self.get_candidate_cells().unwrap_or_default().chunks(self.dim())
    }

    /// The indices of the rows that have the held values and satisfy the known constraints.
    fn list_eligible_rows(&self) -> &[usize] {
        self.0.constraints.cache.eligible_rows.get_or_init(|| {
            let held = self.params().iter().enumerate().filter_map(|(i, p)| Some((i, p.fixed?)));
            let (held, predicates) = (Vec::from_iter(held), &self.0.constraints.predicates);
            let is_eligible = |(_, row): &(usize, &[f64])| {
                held.iter().all(|&(index, x)| row[index] == x)
                    && self.satisfies_rows(row)
                    && predicates.iter().all(|predicate| predicate(&self.wrap_values(row.to_vec())))
            };
            self.list_table_rows().enumerate().filter(is_eligible).map(|(index, _)| index).collect()
        })
    }

    /// The number of rows that may be proposed.
    pub(crate) fn count_candidates(&self) -> usize {
        self.list_eligible_rows().len()
    }

    /// The row at `index` among those that may be proposed.
    pub(crate) fn get_candidate(&self, index: usize) -> Option<Params> {
        let row = self.list_table_rows().nth(*self.list_eligible_rows().get(index)?)?;
        Some(self.wrap_values(row.to_vec()))
    }

    /// For each row that may be proposed, the bin of each coordinate: a copy of the table that is
    /// small enough to scan for every proposal. The labels of a choice share bins cyclically.
    pub(crate) fn get_candidate_bins(&self) -> &[u8] {
        self.0.constraints.cache.candidate_bins.get_or_init(|| {
            let rows = (0..self.count_candidates()).filter_map(|index| self.get_candidate(index));
            rows.flat_map(|row| self.compute_bins(&self.encode(&row))).collect()
        })
    }

    /// The bin of each coordinate of a point of the unit cube.
    pub(crate) fn compute_bins(&self, unit: &[f64]) -> Vec<u8> {
        let compute_bin = |(axis, u): (&Axis, &f64)| match *axis {
            Axis::Choice(levels) => ((u * levels as f64) as usize % BIN_COUNT) as u8,
            _ => ((u * BIN_COUNT as f64) as u8).min(BIN_COUNT as u8 - 1),
        };
        self.axes().iter().zip(unit).map(compute_bin).collect()
    }

    /// Whether `values` is a row that may be proposed.
    pub(super) fn is_eligible_candidate(&self, values: &[f64]) -> bool {
        self.find_row(values)
            .is_some_and(|row| self.list_eligible_rows().binary_search(&row).is_ok())
    }

    pub(super) fn find_row(&self, values: &[f64]) -> Option<usize> {
        self.0.candidates.as_ref()?.indices_by_hash.get(&hash_cells(values)).copied()
    }

    /// In a table, fills the NaN entries of `values` from the one row that has all the others.
    pub(super) fn complete_candidate(&self, values: Vec<f64>) -> Result<Vec<f64>> {
        let is_complete = !values.iter().any(|x| x.is_nan());
        if !self.has_candidates() || is_complete || self.find_row(&values).is_some() {
            return Ok(values);
        }
        let is_match = |row: &&[f64]| values.iter().zip(*row).all(|(x, y)| x.is_nan() || x == y);
        match Vec::from_iter(self.list_table_rows().filter(is_match))[..] {
            [row] => Ok(row.to_vec()),
            ref rows => Err(Error::Invalid(format!(
                "the point {:?} omits columns and matches {} rows of the table, expected 1",
                self.wrap_values(values),
                rows.len()
            ))),
        }
    }
}

impl CandidateTable {
    /// Whether the column of `param` has another label in every row, and so describes none.
    pub fn is_identifier(&self, param: &Param) -> bool {
        let row_count = self.indices_by_hash.len();
        matches!(&param.domain, Domain::Choice(labels) if labels.len() >= row_count)
    }
}
