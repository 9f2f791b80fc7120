//! Non-negative least squares by the active-set method of Lawson and Hanson (1974).
//!
//! The QR factorization of the columns with positive coefficients is updated as they enter and
//! leave, so an iteration costs one pass over the matrix.

use fobo_gp::{axpy, dot};

/// A column enters if its product with the residual exceeds this fraction of the target's norm.
const DUAL_TOLERANCE: f64 = 1e-14;
/// A unit column closer than this to the span of the factored columns is linearly dependent.
const RANK_TOLERANCE: f64 = 1e-10;

/// A column of unit norm, which is zero outside `start..start + values.len()`.
pub struct Column {
    pub start: usize,
    pub values: Vec<f64>,
}

impl Column {
    fn dot(&self, vector: &[f64]) -> f64 {
        dot(&self.values, &vector[self.start..][..self.values.len()])
    }

    /// Adds `factor` times the column to `vector`.
    pub fn add_to(&self, vector: &mut [f64], factor: f64) {
        axpy(&mut vector[self.start..][..self.values.len()], factor, &self.values);
    }
}

/// Minimizes ‖Σ xᵢ·columnᵢ − target‖ over x ≥ 0. `None` if the iteration cycles in rounding.
pub fn solve_nnls(columns: &[&Column], target: &[f64]) -> Option<Vec<f64>> {
    let tolerance = DUAL_TOLERANCE * dot(target, target).sqrt();
    let mut factor = Factorization { target, indices: vec![], q: vec![], r: vec![], qt_b: vec![] };
    let mut solution = vec![0.0; columns.len()];
    // Coordinate vectors are orthogonal, so those that point along the target all enter at once.
    for (index, column) in columns.iter().enumerate() {
        let dual = column.dot(target);
        if column.values.len() == 1 && dual > tolerance && factor.push(index, column) {
            solution[index] = dual;
        }
    }
    // The iteration limit of Lawson and Hanson.
    for _ in 0..=3 * columns.len() {
        let residual = factor.compute_residual();
        let duals = columns.iter().map(|column| column.dot(&residual)).enumerate();
        let mut candidates =
            Vec::from_iter(duals.filter(|&(i, dual)| dual > tolerance && solution[i] == 0.0));
        candidates.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        if !candidates.iter().any(|&(index, _)| factor.push(index, columns[index])) {
            return Some(solution);
        }
        while let Some(position) = step_to_boundary(&factor, &mut solution) {
            factor.remove(position);
        }
    }
    None
}

/// Moves `solution` toward the unconstrained minimizer over the factored columns. Returns the
/// position of the column whose coefficient reaches 0 first, if any does.
fn step_to_boundary(factor: &Factorization, solution: &mut [f64]) -> Option<usize> {
    let minimizer = factor.solve();
    let pairs = factor.indices.iter().map(|&index| solution[index]).zip(&minimizer).enumerate();
    let ratios = pairs.filter(|(_, (_, z))| **z <= 0.0).map(|(k, (x, z))| (k, x / (x - z)));
    let blocking = ratios.map(|(k, ratio)| (k, ratio.max(0.0))).min_by(|a, b| a.1.total_cmp(&b.1));
    let step = blocking.map_or(1.0, |(_, ratio)| ratio);
    for (&index, z) in factor.indices.iter().zip(&minimizer) {
        solution[index] = ((1.0 - step) * solution[index] + step * z).max(0.0);
    }
    let (position, _) = blocking?;
    solution[factor.indices[position]] = 0.0;
    Some(position)
}

/// The thin QR factorization of the columns at `indices`. `q` and `r` hold columns.
struct Factorization<'a> {
    target: &'a [f64],
    indices: Vec<usize>,
    q: Vec<Vec<f64>>,
    r: Vec<Vec<f64>>,
    /// Qᵀ·target.
    qt_b: Vec<f64>,
}

impl Factorization<'_> {
    /// Appends a column, unless it is dependent or its coefficient would not be positive.
    fn push(&mut self, index: usize, column: &Column) -> bool {
        let mut vector = vec![0.0; self.target.len()];
        column.add_to(&mut vector, 1.0);
        let mut coefficients = Vec::from_iter(self.q.iter().map(|q| column.dot(q)));
        if coefficients.iter().any(|&coefficient| coefficient != 0.0) {
            self.q.iter().zip(&coefficients).for_each(|(q, c)| axpy(&mut vector, -c, q));
            // A second pass of Gram-Schmidt restores orthogonality.
            for (q, coefficient) in self.q.iter().zip(&mut coefficients) {
                let correction = dot(q, &vector);
                axpy(&mut vector, -correction, q);
                *coefficient += correction;
            }
        }
        let norm = dot(&vector, &vector).sqrt();
        let projection = dot(&vector, self.target) / norm;
        let is_accepted = norm > RANK_TOLERANCE && projection > 0.0;
        if is_accepted {
            coefficients.push(norm);
            self.indices.push(index);
            self.q.push(vector.iter().map(|x| x / norm).collect());
            self.r.push(coefficients);
            self.qt_b.push(projection);
        }
        is_accepted
    }

    /// Deletes a column, and restores the triangular form by Givens rotations.
    fn remove(&mut self, position: usize) {
        self.indices.remove(position);
        self.r.remove(position);
        for k in position..self.r.len() {
            let norm = self.r[k][k].hypot(self.r[k][k + 1]);
            let (cos, sin) = (self.r[k][k] / norm, self.r[k][k + 1] / norm);
            let rotate = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
            for column in self.r[k..].iter_mut().chain([&mut self.qt_b]) {
                (column[k], column[k + 1]) = rotate(column[k], column[k + 1]);
            }
            self.r[k].pop();
            let (left, right) = self.q.split_at_mut(k + 1);
            for (a, b) in left[k].iter_mut().zip(&mut right[0]) {
                (*a, *b) = rotate(*a, *b);
            }
        }
        self.q.pop();
        self.qt_b.pop();
    }

    /// The least-squares coefficients, by back substitution.
    fn solve(&self) -> Vec<f64> {
        let mut x = self.qt_b.clone();
        for (k, column) in self.r.iter().enumerate().rev() {
            x[k] /= column[k];
            let coefficient = x[k];
            axpy(&mut x[..k], -coefficient, &column[..k]);
        }
        x
    }

    fn compute_residual(&self) -> Vec<f64> {
        let mut residual = self.target.to_vec();
        self.q.iter().zip(&self.qt_b).for_each(|(q, c)| axpy(&mut residual, -c, q));
        residual
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The problem is convex, so the KKT conditions prove optimality.
    #[test]
    fn solution_satisfies_kkt_conditions() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..500 {
            let (row_count, column_count) = (rng.random_range(1..12), rng.random_range(0..30));
            let mut columns: Vec<Column> = Vec::new();
            for _ in 0..column_count {
                let start = rng.random_range(0..row_count);
                // Small integers make many columns equal, opposite or dependent.
                let values = (start..=rng.random_range(start..row_count))
                    .map(|_| [-1.0, 1.0, 2.0][rng.random_range(0..3)]);
                let values = Vec::from_iter(values);
                let norm = dot(&values, &values).sqrt();
                columns.push(Column { start, values: values.iter().map(|x| x / norm).collect() });
            }
            let target = Vec::from_iter((0..row_count).map(|_| rng.random_range(-1.0..1.0)));
            let solution = solve_nnls(&Vec::from_iter(&columns), &target).unwrap();
            let mut residual = target.clone();
            columns.iter().zip(&solution).for_each(|(column, x)| column.add_to(&mut residual, -x));
            for (column, x) in columns.iter().zip(solution) {
                let dual = column.dot(&residual);
                assert!(x >= 0.0 && dual < 1e-9 && (x * dual).abs() < 1e-9, "{x}, {dual}");
            }
        }
    }
}
