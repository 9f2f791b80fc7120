//! Projected L-BFGS in a box. Several starts advance in step, so that one solve serves them all.

use std::collections::VecDeque;

use crate::simd::{axpy, dot};

/// The pairs of steps and changes of gradient that stand in for the Hessian.
const MEMORY: usize = 12;

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct SolverOptions {
    /// The most evaluations from each start.
    pub evaluations: usize,
    /// The largest move of any coordinate before a curvature is known.
    pub first_step: f64,
    /// Two steps in a row that gain less than this end the minimization.
    pub tolerance: f64,
}

/// Minimizes `function`, which gives a value and a gradient. Returns the best point and its value.
pub fn minimize_lbfgs(
    start: Vec<f64>,
    low: &[f64],
    high: &[f64],
    options: SolverOptions,
    mut function: impl FnMut(&[f64]) -> (f64, Vec<f64>),
) -> (Vec<f64>, f64) {
    minimize_lbfgs_batch(vec![start], low, high, options, |points| vec![function(&points[0])])
        .remove(0)
}

/// Like [`minimize_lbfgs`] from each start. `function` gets the next point of every unfinished minimization.
pub fn minimize_lbfgs_batch(
    starts: Vec<Vec<f64>>,
    low: &[f64],
    high: &[f64],
    options: SolverOptions,
    mut function: impl FnMut(&[Vec<f64>]) -> Vec<(f64, Vec<f64>)>,
) -> Vec<(Vec<f64>, f64)> {
    let mut states: Vec<_> =
        starts.into_iter().map(|x| LbfgsState::new(x, low, high, options)).collect();
    for _ in 0..options.evaluations {
        let mut active: Vec<_> = states.iter_mut().filter(|state| !state.done).collect();
        if active.is_empty() {
            break;
        }
        let points: Vec<_> = active.iter().map(|state| state.candidate()).collect();
        let results = function(&points);
        for ((state, point), (value, gradient)) in active.iter_mut().zip(points).zip(results) {
            state.update(point, value, gradient);
        }
    }
    states.into_iter().map(|state| (state.x, state.value)).collect()
}

struct LbfgsState<'a> {
    low: &'a [f64],
    high: &'a [f64],
    options: SolverOptions,
    x: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    step: Vec<f64>,
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
    /// The longest move of a coordinate that the next step may make.
    max_step: f64,
    slow_steps: usize,
    done: bool,
}

impl<'a> LbfgsState<'a> {
    fn new(x: Vec<f64>, low: &'a [f64], high: &'a [f64], options: SolverOptions) -> Self {
        let (gradient, step, pairs) = (vec![0.0; x.len()], vec![0.0; x.len()], VecDeque::new());
        let (value, max_step) = (f64::INFINITY, options.first_step);
        Self {
            low,
            high,
            options,
            x,
            value,
            gradient,
            step,
            pairs,
            max_step,
            slow_steps: 0,
            done: false,
        }
    }

    fn candidate(&self) -> Vec<f64> {
        (0..self.x.len())
            .map(|i| (self.x[i] + self.step[i]).clamp(self.low[i], self.high[i]))
            .collect()
    }

    fn update(&mut self, point: Vec<f64>, value: f64, gradient: Vec<f64>) {
        let moved: Vec<f64> = point.iter().zip(&self.x).map(|(new, old)| new - old).collect();
        let predicted_reduction = -dot(&moved, &self.gradient);
        let gain = self.value - value;
        let usable = value.is_finite() && gradient.iter().all(|g| g.is_finite());
        if !usable || gain <= 1e-4 * predicted_reduction.max(0.0) {
            // Back off to the minimum of the parabola through what is known.
            let fraction =
                if usable { 0.5 * predicted_reduction / (predicted_reduction - gain) } else { 0.0 };
            let fraction = if fraction > 0.1 { fraction.min(0.5) } else { 0.1 };
            self.step.iter_mut().for_each(|step| *step *= fraction);
            self.max_step = largest(&self.step);
            self.done = -dot(&self.step, &self.gradient) <= 0.01 * self.options.tolerance;
            return;
        }
        if self.value.is_finite() {
            let change = gradient.iter().zip(&self.gradient).map(|(new, old)| new - old).collect();
            self.max_step = self.max_step.max(3.0 * largest(&moved));
            self.pairs.push_front((moved, change));
            self.pairs.truncate(MEMORY);
        }
        self.slow_steps = if gain < self.options.tolerance { self.slow_steps + 1 } else { 0 };
        (self.x, self.value, self.gradient) = (point, value, gradient);
        self.step = self.newton_step();
        self.done = self.slow_steps == 2 || largest(&self.step) == 0.0;
    }

    /// The two-loop recursion, over the coordinates that no bound holds.
    fn newton_step(&self) -> Vec<f64> {
        let is_at_bound = |i: usize| {
            let (x, slope) = (self.x[i], self.gradient[i]);
            (x <= self.low[i] && slope >= 0.0) || (x >= self.high[i] && slope <= 0.0)
        };
        let free = |v: &[f64]| -> Vec<f64> {
            v.iter().enumerate().map(|(i, &v)| if is_at_bound(i) { 0.0 } else { v }).collect()
        };
        let pairs = self.pairs.iter().map(|(s, y)| (free(s), free(y)));
        let pairs = pairs.map(|(s, y)| (dot(&s, &y), s, y));
        let pairs: Vec<_> =
            pairs.filter(|(sy, s, y)| *sy > 1e-10 * (dot(s, s) * dot(y, y)).sqrt()).collect();

        let mut step = free(&self.gradient);
        let mut weights = Vec::with_capacity(pairs.len());
        for (sy, s, y) in &pairs {
            let weight = dot(s, &step) / sy;
            axpy(&mut step, -weight, y);
            weights.push(weight);
        }
        let scale = pairs.first().map_or(1.0, |(sy, _, y)| sy / dot(y, y));
        step.iter_mut().for_each(|step| *step *= scale);
        for ((sy, s, y), weight) in pairs.iter().zip(weights).rev() {
            let correction = weight - dot(y, &step) / sy;
            axpy(&mut step, correction, s);
        }
        let length = largest(&step);
        let target_length =
            if pairs.is_empty() { self.max_step } else { length.min(self.max_step) };
        step.iter()
            .map(|step| if length > 0.0 { -step / length * target_length } else { 0.0 })
            .collect()
    }
}

fn largest(v: &[f64]) -> f64 {
    v.iter().fold(0.0, |largest, x| largest.max(x.abs()))
}
