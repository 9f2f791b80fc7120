//! The region that a set of losses leaves undominated, cut into boxes.

use crate::Moments;
use crate::normal::log_improvement;

/// eˣ is zero below this.
const UNDERFLOW: f64 = -746.0;

/// For each objective, the indices of a box's lower and upper level. Level 0 is −∞.
type Cell = Vec<(usize, usize)>;

/// What a new point must beat. With one objective it is the single box below the best value.
pub struct BoxDecomposition {
    /// For each objective, the coordinates at which boxes can end, in rising order.
    levels: Vec<Vec<f64>>,
    cells: Vec<Cell>,
    volume: f64,
    /// For each objective, a level that may be its minimum, and the probability that it is.
    floors: Vec<(f64, f64)>,
}

impl BoxDecomposition {
    /// The front of `points`, counting only what lies below `reference` in every objective.
    pub fn new(points: &[Vec<f64>], reference: &[f64]) -> Self {
        let inside = |point: &&Vec<f64>| point.iter().zip(reference).all(|(y, limit)| y < limit);
        let mut points: Vec<_> = points.iter().filter(inside).collect();
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let levels_of = |(objective, &limit): (usize, &f64)| {
            let mut levels: Vec<f64> = points.iter().map(|point| point[objective]).collect();
            levels.extend([f64::NEG_INFINITY, limit]);
            levels.sort_by(f64::total_cmp);
            levels.dedup();
            levels
        };
        let levels: Vec<_> = reference.iter().enumerate().map(levels_of).collect();

        // A sweep along the first objective. A box that ends behind the sweep is finished.
        let mut open: Vec<Cell> = vec![levels.iter().map(|levels| (0, levels.len() - 1)).collect()];
        let (mut cells, mut volume) = (Vec::new(), 0.0);
        for point in points {
            let level = |(y, levels): (&f64, &Vec<f64>)| levels.partition_point(|level| level < y);
            let corner: Vec<usize> = point.iter().zip(&levels).map(level).collect();
            let overlaps = |cell: &mut Cell| cell.iter().zip(&corner).all(|(side, c)| side.1 > *c);
            for mut cell in open.extract_if(.., overlaps).collect::<Vec<_>>() {
                for (objective, &cut) in corner.iter().enumerate() {
                    if cell[objective].0 < cut {
                        let mut below = cell.clone();
                        below[objective].1 = cut;
                        if objective == 0 { &mut cells } else { &mut open }.push(below);
                        cell[objective].0 = cut;
                    }
                }
                let sides = cell.iter().zip(&levels).map(|(side, at)| at[side.1] - at[side.0]);
                volume += sides.product::<f64>();
            }
        }
        cells.append(&mut open);
        Self { floors: vec![(0.0, 0.0); levels.len()], levels, cells, volume }
    }

    /// Discounts the expected gain below each objective's level in `floors`, by the probability that
    /// comes with it.
    #[must_use]
    pub fn with_floors(self, floors: Vec<(f64, f64)>) -> Self {
        Self { floors, ..self }
    }

    /// The volume that the points dominate, up to the reference.
    pub fn hypervolume(&self) -> f64 {
        self.volume
    }

    /// The log of the expected gain in hypervolume from a point with these independent posteriors,
    /// and if `with_derivatives`, its derivatives with respect to each mean and standard deviation.
    pub(crate) fn compute_log_ehvi(
        &self,
        posteriors: &[&Moments],
        with_derivatives: bool,
    ) -> (f64, Vec<(f64, f64)>) {
        // The gain in a box is the product of E[(upper − Y)⁺] − E[(lower − Y)⁺] over the
        // objectives. Each is taken relative to its largest, whose logarithm cannot underflow.
        let mut log_scale = 0.0;
        let table = |((levels, posterior), &(floor, probability)): (
            (&Vec<f64>, &&Moments),
            &(f64, f64),
        )| {
            let Moments { mean, sd, .. } = **posterior;
            let z = |level: &f64| (level - mean) / sd;
            let (top, _) = log_improvement(z(&levels[levels.len() - 1]));
            log_scale += top + sd.ln();
            let entry = |z: f64| {
                // A model that knows the front well leaves most levels far out of reach.
                if z < 0.0 && -0.5 * z * z - top < UNDERFLOW {
                    return [0.0; 3];
                }
                let (log, slope) = log_improvement(z);
                let relative = (log - top).exp();
                [relative, -relative * slope / sd, relative * (1.0 - z * slope) / sd]
            };
            let at_floor = if probability > 0.0 {
                entry(z(&floor.min(levels[levels.len() - 1])))
            } else {
                [0.0; 3]
            };
            let discount = |level: &f64| {
                let own = entry(z(level));
                let below = if *level < floor { own } else { at_floor };
                std::array::from_fn(|part| own[part] - probability * below[part])
            };
            let mut table: Vec<_> = levels[1..].iter().map(discount).collect();
            table.insert(0, [0.0; 3]);
            table
        };
        let tables: Vec<Vec<[f64; 3]>> =
            self.levels.iter().zip(posteriors).zip(&self.floors).map(table).collect();

        let mut total = f64::MIN_POSITIVE;
        let mut slopes = vec![(0.0, 0.0); if with_derivatives { tables.len() } else { 0 }];
        for cell in &self.cells {
            let side =
                |m: usize, part: usize| tables[m][cell[m].1][part] - tables[m][cell[m].0][part];
            let gain: f64 = (0..tables.len()).map(|m| side(m, 0)).product();
            if gain > 0.0 {
                total += gain;
                for (m, (by_mean, by_sd)) in slopes.iter_mut().enumerate() {
                    *by_mean += gain / side(m, 0) * side(m, 1);
                    *by_sd += gain / side(m, 0) * side(m, 2);
                }
            }
        }
        (log_scale + total.ln(), slopes.iter().map(|(a, b)| (a / total, b / total)).collect())
    }
}

/// The indices of the points that no other beats in every loss, by rising first loss. Of equal
/// points, only the first is given.
pub fn find_non_dominated(points: &[Vec<f64>]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by(|&a, &b| points[a].partial_cmp(&points[b]).unwrap_or(std::cmp::Ordering::Equal));
    let mut kept: Vec<usize> = Vec::new();
    for index in order {
        let beats = |&other: &usize| points[other].iter().zip(&points[index]).all(|(a, b)| a <= b);
        if !kept.iter().rev().any(beats) {
            kept.push(index);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certain_floor_clips_the_gain() {
        let front = BoxDecomposition::new(&[vec![0.5, 0.5]], &[1.0, 1.0]);
        let front = front.with_floors(vec![(0.0, 1.0), (0.0, 0.0)]);
        let at = |mean| Moments { mean, sd: 1e-6, ..Moments::default() };
        // The point counts as (0, 0.25), whose box of 1 × 0.75 overlaps the front's of 0.5 × 0.5.
        let (log_gain, _) = front.compute_log_ehvi(&[&at(-3.0), &at(0.25)], false);
        assert!((log_gain.exp() - 0.5).abs() < 1e-9, "{}", log_gain.exp());
    }
}
