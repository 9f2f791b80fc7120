//! Uniform draws from a polytope that is too small or too flat for rejection sampling.
//!
//! Hit-and-run: each move picks a line through the point, and jumps to a random feasible point on
//! it. The directions are sparse, preserve every equality, and step along the grids.

use std::borrow::Cow;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::constraints::Row;
use super::rational::find_common_divisor;
use super::{Params, Space};
use crate::random::{Rng, uniform};

/// Moves for each direction: enough to mix ten ordered parameters, the slowest common case.
const MOVES_PER_DIRECTION: usize = 100;
/// The chain starts at the mean of this many projected draws, since it mixes slowly in a corner.
const START_COUNT: usize = 4;
/// A row is thin if its range is below this fraction of one parameter's effect on its sum.
const THIN_FRACTION: f64 = 0.25;
/// A sum counts as 0 if it is below this fraction of its terms.
const CANCELLATION_TOLERANCE: f64 = 1e-9;
/// Rejected proposals after which a move with shrinkage keeps its point: the interval has then
/// shrunk by about 2⁴⁰.
pub(super) const MAX_SHRINK_STEPS: usize = 40;

/// A direction in the user's units.
#[derive(Clone)]
struct Direction {
    /// The nonzero components, in the order of the parameters.
    components: Vec<(usize, f64)>,
    /// The derivative of each row's sum along it.
    rates: Vec<f64>,
}

/// The directions and the starting point of a chain, for one set of active parameters.
#[derive(Clone)]
pub(super) struct Polytope {
    bounds: Vec<(f64, f64)>,
    movable: Vec<usize>,
    directions: Vec<Direction>,
    center: Vec<f64>,
}

/// The state of a Markov chain in a polytope.
struct Chain<'a> {
    polytope: &'a Polytope,
    point: Params,
    /// The sum of each row at `point`.
    sums: Vec<f64>,
    has_moved: bool,
}

impl Space {
    /// The polytope for the active parameters of `point`, unless it is empty.
    pub(super) fn build_polytope(&self, point: &[f64], rng: &mut Rng) -> Option<Polytope> {
        let bounds = self.get_sampling_bounds_at(point);
        let movable: Vec<_> =
            self.list_row_axes().filter(|&i| self.is_movable(i, &bounds)).collect();
        let project_draw = |_| {
            let draws = self.0.scales.iter().zip(uniform(self.dim(), rng));
            self.project(&Vec::from_iter(draws.map(|(scale, unit)| scale.decode(unit))), &bounds)
        };
        let starts: Vec<_> = (0..START_COUNT).map(project_draw).collect::<Option<_>>()?;
        let compute_mean = |axis: usize| starts.iter().map(|x| x[axis] / START_COUNT as f64).sum();
        let center = (0..self.dim()).map(compute_mean).collect();

        let mut directions = self.build_directions(&movable);
        // In a narrow wedge, no row is parallel to the long axis, but differences of starts are.
        for ends in starts.windows(2) {
            let changes =
                movable.iter().map(|&axis| (axis, add_or_cancel(ends[1][axis], -ends[0][axis])));
            let components: Vec<_> = changes.filter(|&(_, change)| change != 0.0).collect();
            if !components.is_empty() {
                directions.push(self.build_direction(components));
            }
        }
        Some(Polytope { bounds, movable, directions, center })
    }

    /// A draw from `polytope` that agrees with `draw` on the parameters that are in no row.
    pub(super) fn sample_polytope(
        &self,
        polytope: &Polytope,
        draw: &Params,
        rng: &mut Rng,
    ) -> Option<Params> {
        let mut center = draw.clone();
        polytope.movable.iter().for_each(|&axis| center.values[axis] = polytope.center[axis]);
        let start = self.repair(&center).or_else(|| self.repair(draw))?;
        match polytope.run_chain(start.clone(), MOVES_PER_DIRECTION, false, rng) {
            Some(end) => self.repair(&end),
            // On a sparse lattice every stride may leave the bounds. A projection still varies.
            None => self.repair(draw).or(Some(start)),
        }
    }

    /// A basis of the directions that preserve every equality, and one of those that also preserve
    /// every thin row. The first alone mixes slowly where two thin rows intersect.
    fn build_directions(&self, movable: &[usize]) -> Vec<Direction> {
        let rows = &self.0.constraints.rows;
        let (equalities, others): (Vec<_>, Vec<_>) =
            (0..rows.len()).partition(|&row| rows[row].low == rows[row].high);
        let thin: Vec<_> = others.into_iter().filter(|&row| self.is_thin(&rows[row])).collect();
        let build_axis = |&axis: &usize| {
            (self.0.scales[axis].get_sampling_width(), self.build_direction(vec![(axis, 1.0)]))
        };
        let mut basis =
            self.compute_null_space_basis(&equalities, movable.iter().map(build_axis).collect());
        if !thin.is_empty() {
            basis.extend(self.compute_null_space_basis(&thin, basis.clone()));
        }
        basis.into_iter().map(|(_, direction)| direction).collect()
    }

    fn build_direction(&self, components: Vec<(usize, f64)>) -> Direction {
        let mut totals = vec![(0.0, 0.0); self.0.constraints.rows.len()];
        for &(axis, component) in &components {
            for &(row, weight) in &self.0.constraints.columns[axis] {
                totals[row].0 += weight * component;
                totals[row].1 += (weight * component).abs();
            }
        }
        let to_rate = |(sum, size): (f64, f64)| {
            if sum.abs() > CANCELLATION_TOLERANCE * size { sum } else { 0.0 }
        };
        Direction { components, rates: totals.into_iter().map(to_rate).collect() }
    }

    /// The other bound of `row` may be a second row, with the same terms or their negatives.
    fn is_thin(&self, row: &Row) -> bool {
        let (mut low, mut high) = (row.low, row.high);
        for other in &self.0.constraints.rows {
            if other.terms == row.terms {
                (low, high) = (low.max(other.low), high.min(other.high));
            } else if other.terms.iter().copied().eq(row.terms.iter().map(|&(i, w)| (i, -w))) {
                (low, high) = (low.max(-other.high), high.min(-other.low));
            }
        }
        row.terms.iter().any(|&(axis, weight)| {
            high - low < THIN_FRACTION * weight.abs() * self.0.scales[axis].get_sampling_width()
        })
    }

    /// A basis of the combinations of `basis` that change none of `rows`, by Gaussian elimination.
    /// Each direction comes with the width of its original axis, which scales the pivots.
    fn compute_null_space_basis(
        &self,
        rows: &[usize],
        mut basis: Vec<(f64, Direction)>,
    ) -> Vec<(f64, Direction)> {
        for &row in rows {
            // A continuous pivot can compensate for any step of the others, and a wide one best.
            let rank_pivot = |(index, (width, direction)): (usize, &(f64, Direction))| {
                let is_continuous =
                    direction.components.iter().all(|&(i, _)| self.0.scales[i].step.is_none());
                let effect = direction.rates[row].abs() * width;
                (effect > 0.0).then_some((is_continuous, effect.to_bits(), index))
            };
            if let Some((_, _, pivot)) = basis.iter().enumerate().filter_map(rank_pivot).max() {
                let (_, pivot) = basis.swap_remove(pivot);
                for (_, direction) in basis.iter_mut().filter(|(_, d)| d.rates[row] != 0.0) {
                    *direction =
                        direction.add_multiple(-direction.rates[row] / pivot.rates[row], &pivot);
                }
            }
        }
        basis
    }
}

/// `a + b`, or exactly 0 if they cancel up to rounding.
fn add_or_cancel(a: f64, b: f64) -> f64 {
    if (a + b).abs() > CANCELLATION_TOLERANCE * b.abs() { a + b } else { 0.0 }
}

impl Direction {
    fn get_component(&self, axis: usize) -> f64 {
        let index = self.components.binary_search_by_key(&axis, |&(i, _)| i);
        index.map_or(0.0, |index| self.components[index].1)
    }

    /// `self + factor · other`.
    fn add_multiple(&self, factor: f64, other: &Direction) -> Direction {
        let mut components = Vec::with_capacity(self.components.len() + other.components.len());
        components.extend(&self.components);
        components.extend(other.components.iter().map(|&(axis, v)| (axis, factor * v)));
        components.sort_by_key(|&(axis, _)| axis);
        components.dedup_by(|next, kept| {
            let is_same_axis = next.0 == kept.0;
            if is_same_axis {
                kept.1 = add_or_cancel(kept.1, next.1);
            }
            is_same_axis
        });
        components.retain(|&(_, component)| component != 0.0);
        let rates = self.rates.iter().zip(&other.rates).map(|(&a, b)| add_or_cancel(a, factor * b));
        Direction { components, rates: rates.collect() }
    }
}

impl Polytope {
    /// The state of a chain from `start` after `sweep_count` moves for each direction, unless it
    /// never moves. With `checks_predicates`, a rejected proposal shrinks the line towards the
    /// current point.
    pub(super) fn run_chain(
        &self,
        start: Params,
        sweep_count: usize,
        checks_predicates: bool,
        rng: &mut Rng,
    ) -> Option<Params> {
        let sums = start.space.0.constraints.rows.iter().map(|row| row.sum(&start)).collect();
        let mut chain = Chain { polytope: self, point: start, sums, has_moved: false };
        for _ in 0..sweep_count * self.directions.len() {
            if let Some(direction) = chain.choose_direction(rng) {
                chain.move_along(&direction, checks_predicates, rng);
            }
        }
        chain.has_moved.then_some(chain.point)
    }
}

impl<'a> Chain<'a> {
    /// A direction of the basis, or a combination of two that preserves one row or one parameter.
    /// Only combinations move far along a face.
    fn choose_direction(&self, rng: &mut Rng) -> Option<Cow<'a, Direction>> {
        let directions = &self.polytope.directions;
        let (direction, other) = (directions.choose(rng)?, directions.choose(rng)?);
        let &(axis, component) = direction.components.choose(rng)?;
        let (rate, other_rate) = match rng.random_range(0..3) {
            0 => (0.0, 0.0),
            1 => (component, other.get_component(axis)),
            _ => {
                let &(row, _) = self.point.space.0.constraints.columns[axis].choose(rng)?;
                (direction.rates[row], other.rates[row])
            }
        };
        let is_combined = rate != 0.0 && other_rate != 0.0 && !std::ptr::eq(direction, other);
        Some(if is_combined {
            Cow::Owned(direction.add_multiple(-rate / other_rate, other))
        } else {
            Cow::Borrowed(direction)
        })
    }

    /// One Metropolis step for the density of the unit cube, which is 1/x on a log scale. The
    /// proposal is uniform on the scale of one parameter, whose own density thus cancels.
    fn move_along(
        &mut self,
        direction: &Direction,
        checks_predicates: bool,
        rng: &mut Rng,
    ) -> Option<()> {
        let (space, x) = (&self.point.space, &self.point.values);
        let (scales, components) = (&space.0.scales, &direction.components);
        let stride = self.compute_stride(direction)?;
        let param_limits = components.iter().map(|&(i, v)| (x[i], v, self.polytope.bounds[i]));
        let rows = self.sums.iter().zip(&direction.rates).zip(&space.0.constraints.rows);
        let row_limits = rows.map(|((&sum, &rate), row)| (sum, rate, (row.low, row.high)));
        let (mut min_step, mut max_step) = compute_chord(param_limits.chain(row_limits), stride);

        let &(lead, component) = components.choose(rng)?;
        let padding = stride * component.abs() / 2.0;
        for _ in 0..MAX_SHRINK_STEPS {
            let ends = [min_step, max_step].map(|step| x[lead] + step * component);
            let (low, high) = (ends[0].min(ends[1]), ends[0].max(ends[1]) + padding);
            let unit: f64 = rng.random();
            let target = match (low - padding).max(low / 2.0) {
                low if scales[lead].log => low * (high / low).powf(unit),
                _ => low - padding + unit * (high - low + padding),
            };
            let step = (target - x[lead]) / component;
            let step = if stride > 0.0 { (step / stride).round() * stride } else { step };
            let step = step.max(min_step).min(max_step);

            let others = components.iter().filter(|&&(i, _)| i != lead && scales[i].log);
            let acceptance_ratio: f64 = others.map(|&(i, v)| x[i] / (x[i] + step * v)).product();
            if acceptance_ratio < 1.0 && rng.random::<f64>() >= acceptance_ratio {
                return None;
            }
            let apply_step = |x: &mut [f64]| {
                components.iter().for_each(|&(i, v)| x[i] = scales[i].nearest(x[i] + step * v));
            };
            if checks_predicates {
                let mut proposal = self.point.clone();
                apply_step(&mut proposal.values);
                if !space.satisfies_predicates(&proposal) {
                    *(if step < 0.0 { &mut min_step } else { &mut max_step }) = step;
                    continue;
                }
            }
            apply_step(&mut self.point.values);
            self.sums.iter_mut().zip(&direction.rates).for_each(|(sum, rate)| *sum += step * rate);
            self.has_moved |= step != 0.0;
            break;
        }
        Some(())
    }

    /// The smallest multiple of `direction` that lands on every grid, or 0 if it changes no grid
    /// parameter.
    fn compute_stride(&self, direction: &Direction) -> Option<f64> {
        let scales = &self.point.space.0.scales;
        let level_rates =
            direction.components.iter().filter_map(|&(i, v)| Some(v.abs() / scales[i].step?));
        if level_rates.clone().next().is_none() {
            return Some(0.0);
        }
        find_common_divisor(level_rates).map(f64::recip)
    }
}

/// The lowest and the highest feasible step, given the value, the rate and the bounds of each
/// quantity that the step changes. With a positive `stride`, both are multiples of it.
pub(super) fn compute_chord(
    limits: impl Iterator<Item = (f64, f64, (f64, f64))>,
    stride: f64,
) -> (f64, f64) {
    let (mut backward, mut forward) = (f64::INFINITY, f64::INFINITY);
    for (value, rate, (low, high)) in limits.filter(|(_, rate, _)| *rate != 0.0) {
        let (down, up) = ((value - low).max(0.0), (high - value).max(0.0));
        backward = backward.min(if rate > 0.0 { down } else { up } / rate.abs());
        forward = forward.min(if rate > 0.0 { up } else { down } / rate.abs());
    }
    let round_down = |step: f64| {
        if stride > 0.0 { (step / stride + CANCELLATION_TOLERANCE).floor() * stride } else { step }
    };
    (-round_down(backward), round_down(forward))
}
