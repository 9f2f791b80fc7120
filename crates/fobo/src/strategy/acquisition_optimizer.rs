//! Finds the new point of a space at which an acquisition function is highest.
//!
//! Random candidates come first, then discrete moves and L-BFGS from the best of them. Every point
//! is scored as it would be evaluated, after rounding.

use fobo_gp::{Acquisition, SolverOptions, minimize_lbfgs_batch};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::model::{CostModel, Dataset, Features};
use crate::random::{Rng, log_uniform, normal, uniform};
use crate::space::{Axis, Params};
use crate::tuning::Tunable;
use crate::vector::{scaled, select_lowest};

/// The uniform candidates for one objective, to which each further one adds half. As many again lie
/// near the best points. More find a higher maximum, but no better trials.
const CANDIDATE_COUNT: Tunable = Tunable::new("acquisition_optimizer.candidate_count", 64.0);
const LBFGS_OPTIONS: SolverOptions =
    SolverOptions { evaluations: 15, first_step: 0.05, tolerance: 0.01 };
/// The values that a coordinate search tries along each dimension.
const LINE_POINT_COUNT: usize = 16;
/// The most discrete moves from one point, and the most rounds of them.
const MAX_MOVES: usize = 64;
const MAX_MOVE_ROUNDS: usize = 3;
/// A perturbation changes about this many coordinates at most, as in Regis and Shoemaker (2013).
const MAX_PERTURBED_COORDINATES: f64 = 8.0;

/// A point that no trial has, with the logarithm of its acquisition value.
pub struct Candidate {
    pub log_value: f64,
    pub params: Params,
    x: Vec<f64>,
}

pub struct AcquisitionOptimizer<'a> {
    dataset: &'a Dataset<'a>,
    acquisition: &'a Acquisition,
    features: Features,
    candidates: Vec<Candidate>,
    cost_model: Option<&'a CostModel>,
}

fn replace_coordinate(x: &[f64], index: usize, coordinate: f64) -> Vec<f64> {
    let mut moved = x.to_vec();
    moved[index] = coordinate;
    moved
}

impl<'a> AcquisitionOptimizer<'a> {
    pub fn new(dataset: &'a Dataset, acquisition: &'a Acquisition) -> Self {
        Self {
            dataset,
            acquisition,
            features: Features::new(dataset.space),
            candidates: Vec::new(),
            cost_model: None,
        }
    }

    /// Weighs the acquisition function by the predicted cost.
    pub fn with_cost_model(self, cost_model: Option<&'a CostModel>) -> Self {
        Self { cost_model, ..self }
    }

    /// Searches the entire space, and closely around the first of the `ranked` observations.
    pub fn optimize_global(mut self, ranked: &[usize], rng: &mut Rng) -> Option<Candidate> {
        let (dataset, dim) = (self.dataset, self.dataset.space.dim());
        let leaders = &ranked[..ranked.len().min(dataset.front_size + 4)];
        let count = (1 + dataset.objective_count) * CANDIDATE_COUNT.get_count() / 2;
        let mut points = Vec::from_iter((0..count).map(|_| uniform(dim, rng)));
        for _ in 0..count {
            points.push(self.perturb_point(&dataset[*leaders.choose(rng)?].x, rng));
        }
        // The parts of a front often lie on the edges of the cube.
        for _ in CANDIDATE_COUNT.get_count()..count {
            let free = rng.random_range(0..dim);
            let snap = |(i, x): (usize, f64)| if i == free { x } else { x.round() };
            points.push(uniform(dim, rng).into_iter().enumerate().map(snap).collect());
        }
        if self.acquisition.models[0].has_main_effects() {
            points.push(self.run_coordinate_search(&dataset[leaders[0]].x, rng));
        }
        self.add_candidates(points);
        self.run_discrete_search(rng);
        self.run_lbfgs(&vec![0.0; dim], &vec![1.0; dim]);
        self.run_discrete_search(rng);
        self.take_best()
    }

    /// Searches within `half_width` of `center`, and the points one discrete move from it.
    pub fn optimize_in_box(
        mut self,
        center: &[f64],
        half_width: f64,
        rng: &mut Rng,
    ) -> Option<Candidate> {
        if !self.has_relaxable_axis() {
            self.add_candidates(self.list_moves(center, rng));
            return self.take_best();
        }
        let axes = self.dataset.space.axes();
        let shift = |by: f64| Vec::from_iter(center.iter().map(|x| (x + by).clamp(0.0, 1.0)));
        let (low, high) = (shift(-half_width), shift(half_width));
        let mut draw = |i: usize| match axes[i] {
            Axis::Choice(_) => center[i],
            _ => rng.random_range(low[i]..=high[i]),
        };
        let points =
            (0..CANDIDATE_COUNT.get_count()).map(|_| (0..center.len()).map(&mut draw).collect());
        self.add_candidates(points.collect());
        self.run_lbfgs(&low, &high);
        self.take_best()
    }

    fn has_relaxable_axis(&self) -> bool {
        self.dataset.space.axes().iter().copied().any(is_relaxable)
    }

    /// Minus the log acquisition at points of the cube, with its gradient if `with_gradients`.
    fn compute_costs(&self, points: &[Vec<f64>], with_gradients: bool) -> Vec<(f64, Vec<f64>)> {
        let inputs = Vec::from_iter(points.iter().map(|x| self.features.transform(x)));
        let values = self.acquisition.evaluate(&inputs, with_gradients).into_iter();
        let to_cost = |((value, gradient), x): ((f64, Vec<f64>), &Vec<f64>)| {
            let (penalty, slopes) =
                self.cost_model.map_or((0.0, Vec::new()), |model| model.compute_penalty(x));
            let mut gradient = scaled(&gradient, -1.0);
            gradient.iter_mut().zip(slopes).for_each(|(partial, slope)| *partial += slope);
            // The model varies along a held or an inactive parameter, but the evaluated point does not.
            if with_gradients {
                let pairs = gradient.iter_mut().zip(self.dataset.space.mark_effective_axes(x));
                pairs.filter(|(_, is_effective)| !is_effective).for_each(|(g, _)| *g = 0.0);
            }
            (penalty - value, gradient)
        };
        values.zip(points).map(to_cost).collect()
    }

    fn add_candidates(&mut self, points: Vec<Vec<f64>>) {
        let new = Vec::from_iter(points.iter().filter_map(|x| self.dataset.make_new_point(x)));
        let points = Vec::from_iter(new.iter().map(|params| self.dataset.space.encode(params)));
        let scored = self.compute_costs(&points, false).into_iter().zip(points).zip(new);
        let scored =
            scored.map(|(((cost, _), x), params)| Candidate { log_value: -cost, params, x });
        self.candidates.extend(scored.filter(|candidate| candidate.log_value.is_finite()));
    }

    fn select_top(&self, count: usize) -> Vec<Vec<f64>> {
        let best = select_lowest(self.candidates.iter().map(|c| -c.log_value).zip(0..), count);
        best.into_iter().map(|index| self.candidates[index].x.clone()).collect()
    }

    fn take_best(self) -> Option<Candidate> {
        self.candidates.into_iter().min_by(|a, b| b.log_value.total_cmp(&a.log_value))
    }

    /// Grids are relaxed until the end.
    fn run_lbfgs(&mut self, low: &[f64], high: &[f64]) {
        if self.has_relaxable_axis() {
            // A front has a peak in each of its gaps.
            let starts = self.select_top(1 + self.dataset.objective_count);
            let ends = minimize_lbfgs_batch(starts, low, high, LBFGS_OPTIONS, |x| {
                self.compute_costs(x, true)
            });
            self.add_candidates(ends.into_iter().map(|(x, _)| x).collect());
        }
    }

    /// Scores the discrete neighbors of the best candidates, for as long as that changes them.
    fn run_discrete_search(&mut self, rng: &mut Rng) {
        let mut expanded = Vec::new();
        for _ in 0..MAX_MOVE_ROUNDS {
            let mut centers = self.select_top(2);
            centers.retain(|x| !expanded.contains(x));
            self.add_candidates(centers.iter().flat_map(|x| self.list_moves(x, rng)).collect());
            expanded.extend(centers);
        }
    }

    /// Moves each coordinate in turn to its best value, which optimizes an additive model however
    /// many local optima it has.
    fn run_coordinate_search(&self, start: &[f64], rng: &mut Rng) -> Vec<f64> {
        let indices = (0..start.len()).filter(|&i| is_relaxable(self.dataset.space.axes()[i]));
        indices.fold(start.to_vec(), |x, index| {
            let shift = rng.random::<f64>();
            let get_point = |i: usize| {
                replace_coordinate(&x, index, (i as f64 + shift) / LINE_POINT_COUNT as f64)
            };
            let mut line = Vec::from_iter((0..LINE_POINT_COUNT).map(get_point).chain([x.clone()]));
            let costs = self.compute_costs(&line, false).into_iter().map(|(cost, _)| cost);
            line.swap_remove(select_lowest(costs.zip(0..), 1)[0])
        })
    }

    /// A random point near `x`, at a random scale.
    fn perturb_point(&self, x: &[f64], rng: &mut Rng) -> Vec<f64> {
        let scale = log_uniform(0.01, 0.3, rng);
        let probability = (MAX_PERTURBED_COORDINATES / x.len() as f64).min(1.0);
        let axes = self.dataset.space.axes().iter().zip(x).zip(normal(x.len(), rng));
        let perturb = |((axis, &x), step): ((&Axis, &f64), f64)| match axis {
            Axis::Choice(_) if rng.random_bool(scale) => rng.random(),
            Axis::Continuous | Axis::Grid(_) if rng.random_bool(probability) => x + scale * step,
            _ => x,
        };
        axes.map(perturb).collect()
    }

    /// The points that differ from `x` by one step of a grid or by one label.
    fn list_moves(&self, x: &[f64], rng: &mut Rng) -> Vec<Vec<f64>> {
        let space = self.dataset.space;
        let mut changes = Vec::new();
        for (i, axis) in space.axes().iter().enumerate() {
            match *axis {
                Axis::Grid(_) => {
                    changes.extend([-1.0, 1.0].map(|by| (i, space.step_along(i, x[i], by))))
                }
                Axis::Choice(levels) => {
                    let labels = rand::seq::index::sample(rng, levels, levels.min(MAX_MOVES));
                    changes.extend(
                        labels.iter().map(|label| (i, (label as f64 + 0.5) / levels as f64)),
                    );
                }
                Axis::Continuous | Axis::Fixed => {}
            }
        }
        changes
            .sample(rng, MAX_MOVES)
            .map(|&(index, to)| replace_coordinate(x, index, to))
            .collect()
    }
}

/// A grid of at least this many values is searched as a continuous range and rounded. Discrete
/// moves cross a smaller one in a few rounds.
const MIN_RELAXED_LEVELS: Tunable = Tunable::new("acquisition_optimizer.min_relaxed_levels", 12.0);

/// Whether a parameter is optimized as a continuous one.
pub fn is_relaxable(axis: Axis) -> bool {
    match axis {
        Axis::Continuous => true,
        Axis::Grid(levels) => levels >= MIN_RELAXED_LEVELS.get_count(),
        Axis::Choice(_) | Axis::Fixed => false,
    }
}
