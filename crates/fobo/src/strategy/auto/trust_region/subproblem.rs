//! The step that a local model advises: its best point in the trust region that lies in the space
//! and meets the constraints.

use fobo_gp::{Linearization, Samples, Solution, Subproblem, axpy, compute_violation, dot};

use super::hessian::compute_gauss_newton_hessian;
use super::local_model::{Fit, LocalProblem};
use super::predicate::minimize_with_rejection;
use crate::model::Utility;
use crate::random::{Rng, normal};
use crate::space::{Axis, Params};
use crate::tuning::Tunable;
use crate::vector::{norm, scaled};

/// The weight of a scaled constraint's ℓ₁ penalty. It is above any multiplier of a well-posed problem.
const MAX_MULTIPLIER: f64 = 1e3;
/// A step stays this far inside an inequality, in the unit cube, so that rounding cannot violate it.
const MIN_MARGIN: f64 = 1e-10;
/// A step stays one standard deviation inside an inequality, or half of the steps would just miss.
/// That gives up at most this fraction of the predicted reduction, since a miss is informative too.
const MAX_MARGIN_COST: Tunable = Tunable::new("subproblem.max_margin_cost", 0.5);

pub struct Step {
    /// In the unit cube.
    pub x: Vec<f64>,
    /// For each measured constraint: its multiplier, and the multiplier at which its gradient would
    /// balance the utility's.
    pub multipliers: Vec<f64>,
    pub reference_multipliers: Vec<f64>,
    /// Whether the model expects it to be feasible.
    pub is_feasible: bool,
}

pub struct StepSolver<'a> {
    problem: &'a LocalProblem<'a>,
    fit: &'a Fit,
    beta: f64,
    loss_count: usize,
    /// The utility at the center.
    offset: f64,
    /// How much the utility, each modeled constraint and each known one change over the radius.
    scales: Vec<f64>,
    constraint_kinds: Vec<(bool, f64)>,
}

impl<'a> StepSolver<'a> {
    pub fn new(problem: &'a LocalProblem<'a>, fit: &'a Fit, beta: f64) -> Self {
        let (dim, loss_count) =
            (fit.chart.dim(), fit.utility.get_losses(&problem.dataset[problem.center]).len());
        let mut solver = Self {
            problem,
            fit,
            beta,
            loss_count,
            offset: 0.0,
            scales: Vec::new(),
            constraint_kinds: Vec::new(),
        };
        let outputs = fit.model.predict(&vec![0.0; dim], 0.0);
        let modeled_count = outputs.values.len() - loss_count;
        let center = solver.linearize(&vec![0.0; dim], outputs);
        let changes = center.gradients.chunks(dim).map(|gradient| problem.radius * norm(gradient));
        solver.scales = changes.map(|change| change.max(1e-12 * problem.radius)).collect();
        // At a stationary point, the curvature and the uncertainty are all that change the utility.
        let quadratic = fit.hessian.compute_mean_eigenvalue() * problem.radius.powi(2);
        let linear = problem.radius * norm(&center.gradients[..dim]);
        solver.scales[0] = if linear > 1e-9 * quadratic { linear } else { quadratic };
        solver.offset = center.values[0];
        let is_equality =
            |c: usize| problem.dataset.history.tolerances.get(c).is_some_and(Option::is_some);
        let get_kind = |c: usize| {
            (
                c < modeled_count && is_equality(c),
                MAX_MULTIPLIER * if c < modeled_count { 1.0 } else { 1e3 },
            )
        };
        solver.constraint_kinds = (0..center.values.len() - 1).map(get_kind).collect();
        solver
    }

    /// The utility, the modeled constraints and the known linear ones, from the model's `outputs`.
    fn linearize(&self, step: &[f64], outputs: Samples) -> Linearization {
        let (dim, chart, space) = (step.len(), &self.fit.chart, self.problem.dataset.space);
        let Samples { mut values, mut gradients } = outputs;
        let (utility, weights) = self.fit.utility.evaluate(&values[..self.loss_count]);
        let mut gradient = vec![0.0; dim];
        gradients
            .chunks(dim)
            .zip(weights)
            .for_each(|(row, weight)| axpy(&mut gradient, weight, row));
        let hessian =
            matches!(self.fit.utility, Utility::SumOfSquares { .. } if !self.scales.is_empty())
                .then(|| compute_gauss_newton_hessian(&gradients[..self.loss_count * dim], dim));
        values.splice(..self.loss_count, [utility]);
        gradients.splice(..self.loss_count * dim, gradient);
        if !space.linear().is_empty() {
            let x = chart.to_unit_cube(step);
            let jacobian = chart.compute_jacobian(&x);
            for (value, gradient) in space.linear_constraints(&x) {
                values.push(value);
                gradients.extend(chart.transform_gradient(&jacobian, &gradient));
            }
        }
        Linearization { values, gradients, hessian }
    }

    /// The scaled problem at `step`, with each constraint tightened by its margin.
    fn evaluate(&self, step: &[f64], margins: &[f64]) -> Linearization {
        let mut point = self.linearize(step, self.fit.model.predict(step, self.beta));
        point.values[0] -= self.offset;
        axpy(&mut point.values[1..], 1.0, margins);
        let rows = point.values.iter_mut().zip(point.gradients.chunks_mut(step.len()));
        for ((value, gradient), scale) in rows.zip(&self.scales) {
            *value /= scale;
            gradient.iter_mut().for_each(|g| *g *= scale.recip());
        }
        point.hessian =
            point.hessian.map(|hessian| hessian.map_eigenvalues(|x| x / self.scales[0]));
        point
    }

    /// The best point that the predicates allow, for a step that they reject.
    pub fn solve_by_sampling(&self, rng: &mut Rng) -> Params {
        let (space, chart, norm) =
            (self.problem.dataset.space, &self.fit.chart, self.fit.get_norm());
        let to_point = |step: &[f64]| {
            let factor = (self.problem.radius / norm.compute_norm(step)).min(1.0);
            space.nearest(&chart.to_unit_cube(&scaled(step, factor)))
        };
        let compute_penalty = |step: &[f64]| {
            let values =
                self.evaluate(&chart.to_local(&space.encode(&to_point(step)?)), &[]).values;
            let rows = values[1..].iter().zip(&self.constraint_kinds);
            let penalties =
                rows.map(|(&c, &(is_equality, weight))| weight * compute_violation(c, is_equality));
            Some(values[0] + penalties.sum::<f64>())
        };
        let best = minimize_with_rejection(chart.dim(), self.problem.radius, compute_penalty, rng);
        to_point(&best)
            .unwrap_or_else(|| space.decode(&self.problem.dataset[self.problem.center].x))
    }

    pub fn solve(&self, rng: &mut Rng) -> Step {
        let (Fit { chart, hessian, .. }, radius) = (self.fit, self.problem.radius);
        let (space, dim) = (self.problem.dataset.space, chart.dim());
        let get_bounds = |(index, axis): (usize, usize)| {
            let (low, high) = space.get_unit_bounds(axis);
            (chart.to_coordinate(index, low), chart.to_coordinate(index, high))
        };
        let (mut low, mut high): (Vec<_>, Vec<_>) =
            chart.list_axes().enumerate().map(get_bounds).unzip();
        let hessian = hessian.map_eigenvalues(|value| value / self.scales[0]);
        // A lower confidence bound needs no precise minimum, unless it lies on a constraint.
        let is_rough = self.beta > 0.0 && self.constraint_kinds.is_empty();
        let (max_iterations, tolerance) = if is_rough { (10, 1e-2) } else { (25, 1e-5) };
        let solve = |start: &[f64], low: &[f64], high: &[f64], margins: &[f64]| {
            let subproblem = Subproblem {
                low,
                high,
                radius,
                hessian: &hessian,
                norm_exponent: self.fit.get_norm_exponent(),
                constraint_kinds: &self.constraint_kinds,
                max_iterations,
                tolerance,
            };
            subproblem.solve(start, |step| self.evaluate(step, margins))
        };
        // ∇σ is 0 at the center, so the search for a lower confidence bound starts a little way off.
        let direction = if self.beta > 0.0 { normal(dim, rng) } else { vec![0.0; dim] };
        let stretch = hessian.to_unit_power(-0.5 * self.fit.get_norm_exponent());
        let start = scaled(&stretch.multiply(&direction), 0.1 * radius / (dim as f64).sqrt());
        let mut solution = solve(&start, &low, &high, &[]);

        let rounded = space.encode(&space.decode(&chart.to_unit_cube(&solution.step)));
        let grids = chart
            .list_axes()
            .enumerate()
            .filter(|(_, axis)| space.axes()[*axis] != Axis::Continuous);
        let grid_count = grids
            .map(|(index, axis)| {
                let coordinate = chart.to_coordinate(index, rounded[axis]);
                (low[index], high[index], solution.step[index]) =
                    (coordinate, coordinate, coordinate);
            })
            .count();
        if (1..dim).contains(&grid_count) {
            solution = solve(&solution.step, &low, &high, &[]);
        }
        let margins = self.compute_margins(&solution);
        let step = match margins.iter().any(|&margin| margin > 0.0) {
            true => {
                Some(solve(&solution.step, &low, &high, &margins)).filter(|safe| safe.is_feasible)
            }
            false => None,
        };
        let step = step.map_or(solution.step, |safe| safe.step);

        let mut x = chart.to_unit_cube(&step);
        for (index, axis) in chart
            .list_axes()
            .enumerate()
            .filter(|(_, axis)| space.axes()[*axis] == Axis::Continuous)
        {
            // Rounding leaves the step slightly off a bound that it lies on.
            let bounds = space.get_unit_bounds(axis);
            for (limit, bound) in [(low[index], bounds.0), (high[index], bounds.1)] {
                if (step[index] - limit).abs() <= 1e-9 * radius {
                    x[axis] = bound;
                }
            }
        }
        let measured = self.scales[1..=self.problem.constraint_scales.len()].iter();
        let reference_multipliers = Vec::from_iter(measured.map(|scale| self.scales[0] / scale));
        let multipliers =
            reference_multipliers.iter().zip(&solution.multipliers).map(|(a, b)| a * b).collect();
        Step { x, multipliers, reference_multipliers, is_feasible: solution.is_feasible }
    }

    /// By how much to tighten each modeled inequality, given the solution without margins.
    fn compute_margins(&self, solution: &Solution) -> Vec<f64> {
        if self.constraint_kinds.is_empty() || !solution.is_feasible {
            return Vec::new();
        }
        let sds = self.fit.model.predict_sds(&solution.step);
        let rows = sds[self.loss_count..].iter().zip(&self.constraint_kinds);
        let mut margins = Vec::from_iter(rows.map(|(sd, kind)| if kind.0 { 0.0 } else { *sd }));
        let prices = Vec::from_iter(
            solution.multipliers.iter().zip(&self.scales[1..]).map(|(m, scale)| m.abs() / scale),
        );
        // The reduction of the Lagrangian's penalty function, and the margins' cost to first order.
        let center = self.evaluate(&vec![0.0; solution.step.len()], &[]).values;
        let violations =
            center[1..].iter().zip(&solution.multipliers).map(|(c, m)| (c * m).max(0.0));
        let end = self.evaluate(&solution.step, &[]).values;
        let reduction = (center[0] + violations.sum::<f64>() - end[0]).abs();
        let factor = (MAX_MARGIN_COST.get() * reduction / dot(&margins, &prices)).min(1.0);
        for (j, margin) in
            margins.iter_mut().enumerate().filter(|(j, _)| !self.constraint_kinds[*j].0)
        {
            let scale = self.scales[1 + j];
            *margin = factor * *margin + MIN_MARGIN * scale / self.problem.radius;
        }
        if margins
            .iter()
            .enumerate()
            .all(|(j, margin)| end[1 + j] + margin / self.scales[1 + j] < 0.0)
        {
            margins.clear();
        }
        margins
    }
}
