//! The first points, before a model has any data: the center, a step along each fine parameter, and
//! scattered points as far as the space is coarse.

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::history::History;
use crate::model::Dataset;
use crate::random::{Purpose, Rng, derive_rng};
use crate::space::Axis;
use crate::strategy::Decision;
use crate::strategy::generator::Context;
use crate::trial::Origin;
use crate::tuning::Tunable;

/// With more parameters, a step along each costs more than it tells.
const MAX_STEP_COUNT: usize = 40;
/// The last scattered points are the exploration sequence's, which the quota would soon ask for.
const EXPLORATION_COUNT: usize = 2;
/// The length of a coordinate step. It is long enough to see past noise, and each step that
/// improves is kept, so the design is a coordinate search too.
const STEP_LENGTH: Tunable = Tunable::new("initial_design.step_length", 0.2);
/// The scattered points, relative to the root of the dimension. A model's own points soon tell more.
const SCATTERED_POINTS: Tunable = Tunable::new("initial_design.scattered_points", 1.5);
/// The others keep to a central box of this width, since users center their ranges on a good guess.
/// It widens to the entire space as that gets coarser, since a coarse range is only a rough guess.
const CENTRAL_WIDTH: Tunable = Tunable::new("initial_design.central_width", 0.5);

/// The results agree with a warm start while its trust is at least half of what it starts with.
const MIN_TRUST: f64 = 0.25;

/// The next decision of the design, unless the design is complete. `warm_count` of the trials so far
/// come from a warm start.
pub fn decide(dataset: &Dataset, context: &mut Context, warm_count: usize) -> Option<Decision> {
    let evaluate = |x: Vec<f64>| {
        dataset
            .make_new_point(&x)
            .map_or(Decision::Explore, |p| Decision::Evaluate(p, Origin::Start))
    };
    let (space, history) = (dataset.space, dataset.history);
    let (center, trial_count) =
        (vec![0.5; space.dim()], history.count_trials().saturating_sub(warm_count));
    if trial_count == 0 {
        return Some(evaluate(center));
    }
    let best = dataset.get_best();
    let gradient = best.and_then(|best| dataset.get_derivatives(best, 0)?.gradient.as_deref());
    let mut axes = dataset.list_fine_axes();
    axes.retain(|&axis| gradient.is_none_or(|gradient| gradient[axis].is_nan()));
    axes.shuffle(&mut derive_rng(context.seed, Purpose::InitialDesign, 0));
    // Coordinate steps lead to one optimum, where a front needs many.
    let is_scattered = axes.len() > MAX_STEP_COUNT || dataset.objective_count > 1;
    let coarseness = if is_scattered { 1.0 } else { dataset.compute_coarseness() };
    axes.truncate(((1.0 - coarseness) * axes.len() as f64).round() as usize);

    // Neither the quota's trials nor the user's may skip an axis. Enough of the user's replace all.
    let given_count = history.count_given_trials();
    let own_count = history.exploration_counts.proposed - history.exploration_counts.explored;
    let position = own_count.saturating_sub(warm_count + usize::from(given_count == 0));
    if let Some(&axis) =
        axes.get(position).filter(|_| trial_count < 2 * axes.len() + 2 && given_count <= axes.len())
    {
        let mut x = best.map_or_else(|| center.clone(), |best| dataset[best].x.clone());
        let length = STEP_LENGTH.get();
        let step = if context.rng.random() { length } else { -length };
        x[axis] += if (0.0..=1.0).contains(&(x[axis] + step)) { step } else { -step };
        return Some(evaluate(x));
    }
    let scattered_count = coarseness * SCATTERED_POINTS.get() * space.diagonal().min(8.0);
    // While the results agree with a warm start, its points count, and the rest lie close to the best.
    let leader = best.filter(|_| warm_count > 0 && context.transfer.get_trust() > MIN_TRUST);
    let center = leader.map_or(&center, |best| &dataset[best].x);
    let used_count = if leader.is_some() { history.count_trials() } else { trial_count };
    let remaining =
        (1 + axes.len() + scattered_count.round() as usize).checked_sub(used_count + 1)?;
    let width = match leader {
        Some(_) => 0.5 * CENTRAL_WIDTH.get(),
        None => CENTRAL_WIDTH.get() + dataset.compute_coarseness() * (1.0 - CENTRAL_WIDTH.get()),
    };
    let draw = |(index, axis): (usize, &Axis)| match *axis {
        Axis::Choice(_) if leader.is_some() => center[index],
        Axis::Choice(levels) => draw_least_used_label(history, index, levels, &mut context.rng),
        _ => center[index] + width * (context.rng.random::<f64>() - 0.5),
    };
    Some(match remaining < EXPLORATION_COUNT && leader.is_none() {
        true => Decision::Explore,
        false => evaluate(space.axes().iter().enumerate().map(draw).collect()),
    })
}

/// The coordinate of a random one of the least used labels of choice `index`, so that none is starved.
fn draw_least_used_label(history: &History, index: usize, levels: usize, rng: &mut Rng) -> f64 {
    let finished = history.observations.iter().map(|observation| &observation.x);
    let points = finished.chain(history.pending.iter().map(|(_, x)| x));
    let used = Vec::from_iter(points.map(|x| (x[index] * levels as f64) as usize));
    let labels = rand::seq::index::sample(rng, levels, levels.min(used.len() + 1));
    let label =
        labels.iter().min_by_key(|label| used.iter().filter(|&other| other == label).count());
    (label.unwrap_or(0) as f64 + 0.5) / levels as f64
}
