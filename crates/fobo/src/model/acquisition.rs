//! What a new trial should achieve: the constraints to meet, and the value or the front to beat.

use fobo_gp::{Acquisition, BoxDecomposition, Gp, OutcomeConstraint, find_non_dominated};
use rand::seq::IndexedRandom;

use super::dataset::Dataset;
use super::features::Features;
use super::training_set::{Output, TrainingSet};
use crate::random::{Purpose, Rng, derive_rng, uniform};
use crate::tuning::Tunable;
use crate::vector::quantile;

/// The most running trials that a proposal is steered away from.
const MAX_FANTASIES: usize = 400;
/// The random points among which the models predict the front's extent.
const REFERENCE_PROBE_COUNT: usize = 256;
/// A front of n points in m objectives has O(n^⌊m/2⌋) boxes, and an evaluation visits each. This bounds
/// that power.
const MAX_BOX_ORDER: f64 = 400.0;
/// ξ of expected improvement, in standard deviations of the noise. A smaller gain cannot be seen.
const NOISE_MARGIN: Tunable = Tunable::new("acquisition.noise_margin", 0.5);
/// What each exact tie for the best value adds to ξ, in prior standard deviations. Ties show a
/// plateau, on which the small gains that a smooth model predicts never come.
const TIE_MARGIN: Tunable = Tunable::new("acquisition.tie_margin", 0.1);
/// How far the reference point lies beyond the front, relative to its extent. A nearer one leaves
/// the front's ends unfound, and a further one spends every trial on them.
const REFERENCE_MARGIN: Tunable = Tunable::new("acquisition.reference_margin", 0.15);

/// Log expected hypervolume improvement times the probability of feasibility, over the `models` of
/// `set`. For one objective that is log EI, to whose ξ `margin` adds prior standard deviations.
pub fn build_acquisition(
    dataset: &Dataset,
    set: &TrainingSet,
    mut models: Vec<Gp>,
    margin: f64,
) -> Option<Acquisition> {
    let (features, objectives) = (Features::new(dataset.space), dataset.objective_count);
    let (limits, losses) = (list_limits(dataset, set, &models), &models[..objectives]);
    // A warp would distort a hypervolume.
    let is_unwarped = objectives > 1;
    let unwarp = |gp: &Gp, t: f64| if is_unwarped { gp.warp().unwarp(t).0 } else { t };
    let smooth =
        |gp: &Gp| Vec::from_iter(gp.predict_training_means().into_iter().map(|t| unwarp(gp, t)));
    let means = Vec::from_iter(losses.iter().map(smooth));
    let feasible = set.usable.iter().enumerate().filter(|(_, index)| dataset[**index].is_feasible);
    let mut observed: Vec<Vec<f64>> =
        feasible.map(|(row, _)| means.iter().map(|values| values[row]).collect()).collect();
    // The training set may leave out members of a large front, and each would look like a sure gain.
    for index in dataset.ranked[..dataset.front_size].iter().filter(|i| !set.usable.contains(i)) {
        let outputs = losses.iter().zip(&dataset[*index].outputs);
        observed.push(outputs.map(|(gp, y)| unwarp(gp, gp.warp().forward(y.value))).collect());
    }

    let predict_feasible_losses = |points: &[Vec<f64>]| {
        let means = Vec::from_iter(models.iter().map(|gp| gp.means(points)));
        let is_feasible = |&j: &usize| limits.iter().all(|l| l.sign * means[l.model][j] <= l.bound);
        let get_losses =
            |j: usize| losses.iter().zip(&means).map(|(gp, m)| unwarp(gp, m[j])).collect();
        Vec::<Vec<f64>>::from_iter((0..points.len()).filter(is_feasible).map(get_losses))
    };
    observed.extend(predict_feasible_losses(&list_pending(dataset, |x| features.transform(x))));
    let front = if let [gp] = losses {
        let best = observed.iter().map(|point| point[0]).reduce(f64::min);
        let margin = margin * gp.prior_sd() + compute_improvement_margin(dataset, set, gp);
        best.map(|best| BoxDecomposition::new(&[], &[best - margin]))
    } else {
        // The same probes each time, so that only the models move the reference point.
        let rng = &mut derive_rng(0, Purpose::Probe, 0);
        let draw = |_| features.transform(&uniform(dataset.space.dim(), rng));
        let predicted =
            predict_feasible_losses(&Vec::from_iter((0..REFERENCE_PROBE_COUNT).map(draw)));
        let [observed, predicted] = [observed, predicted].map(|points| {
            Vec::from_iter(find_non_dominated(&points).iter().map(|&i| points[i].clone()))
        });
        find_reference_point(&observed, &predicted, &means).map(|reference| {
            let rng = &mut derive_rng(1, Purpose::Probe, dataset.history.count_trials());
            let floors = losses.iter().zip(&set.outputs).map(|(gp, (_, data))| {
                let (lowest, probability) = estimate_floor(data.values());
                (unwarp(gp, gp.warp().forward(lowest)), probability)
            });
            BoxDecomposition::new(&observed, &restrict_reference_point(&observed, reference, rng))
                .with_floors(floors.collect())
        })
    };
    condition_on_pending(dataset, set, &mut models, |x| features.transform(x))?;
    Some(Acquisition { models, objectives, is_unwarped, front, limits })
}

fn list_pending(dataset: &Dataset, transform: impl Fn(&[f64]) -> Vec<f64>) -> Vec<Vec<f64>> {
    dataset.history.pending.iter().rev().take(MAX_FANTASIES).map(|(_, x)| transform(x)).collect()
}

/// Removes the models' variance at running and at failed trials, which keeps the next one away from
/// them: the kriging believer of Ginsbourger, Le Riche and Carraro (2010).
pub fn condition_on_pending(
    dataset: &Dataset,
    set: &TrainingSet,
    models: &mut [Gp],
    transform: impl Fn(&[f64]) -> Vec<f64>,
) -> Option<()> {
    let mut points = list_pending(dataset, &transform);
    points.extend(set.unusable.iter().map(|&index| transform(&dataset[index].x)));
    for (gp, (output, _)) in models.iter_mut().zip(&set.outputs) {
        if !points.is_empty() && *output != Output::Failure {
            *gp = gp.condition_on_fantasies(&points)?;
        }
    }
    Some(())
}

fn list_limits(dataset: &Dataset, set: &TrainingSet, models: &[Gp]) -> Vec<OutcomeConstraint> {
    let list = |(model, (output, _)): (usize, &(Output, _))| {
        let tolerance = match *output {
            Output::Constraint(constraint) => dataset.history.tolerances[constraint],
            _ => None,
        };
        let make_limit = |sign: f64| {
            let bound = sign * models[model].warp().forward(sign * tolerance.unwrap_or(0.0));
            OutcomeConstraint { model, sign, bound }
        };
        [Some(make_limit(1.0)), tolerance.map(|_| make_limit(-1.0))]
    };
    set.outputs.iter().enumerate().skip(dataset.objective_count).flat_map(list).flatten().collect()
}

/// The ξ that noise and ties call for, in warped units.
fn compute_improvement_margin(dataset: &Dataset, set: &TrainingSet, gp: &Gp) -> f64 {
    let feasible = set.usable.iter().filter(|&&index| dataset[index].is_feasible);
    let values = feasible.map(|&index| dataset.get_loss(index));
    let best = values.clone().fold(f64::INFINITY, f64::min);
    let tie_count = values.filter(|&value| value == best).skip(1).count();
    NOISE_MARGIN.get() * gp.noise_sd()
        + (TIE_MARGIN.get() * tie_count as f64).min(1.0) * gp.prior_sd()
}

/// The lowest of `values`, and the probability that no lower one exists, which rises with its ties. A
/// smooth model would keep predicting a negative mass or error, where a gain has a large volume.
fn estimate_floor(values: &[f64]) -> (f64, f64) {
    let lowest = values.iter().copied().fold(f64::MAX, f64::min);
    let tolerance = 1e-9 * (values.iter().copied().fold(f64::MIN, f64::max) - lowest);
    let tie_count = values.iter().filter(|&&value| value - lowest <= tolerance).count();
    (lowest, 1.0 - (tie_count.max(1) as f64).powi(-2))
}

/// The reference point of the hypervolume, from the observed front, the predicted one, and each
/// objective's values at all training points.
fn find_reference_point(
    observed: &[Vec<f64>],
    predicted: &[Vec<f64>],
    all: &[Vec<f64>],
) -> Option<Vec<f64>> {
    let margin = REFERENCE_MARGIN.get();
    let find_coordinate = |(objective, values): (usize, &Vec<f64>)| {
        let [lowest, highest] =
            [0.0, 1.0].map(|fraction| quantile(values.iter().copied(), fraction));
        let nadir = observed.iter().map(|point| point[objective]).reduce(f64::max)?;
        let end = nadir + margin * (highest? - nadir).max(0.0);
        // The observed front may be a small part of the true one, and the models can tell.
        let end = predicted.iter().map(|point| point[objective]).fold(end, f64::max);
        Some(end + margin * (end - lowest?) + 1e-9)
    };
    all.iter().enumerate().map(find_coordinate).collect()
}

/// Lowers `reference` towards a random member of a large `front`, until few enough members lie below
/// it. The others dominate nothing there, so the improvement of that part of the front stays exact.
fn restrict_reference_point(front: &[Vec<f64>], reference: Vec<f64>, rng: &mut Rng) -> Vec<f64> {
    let max_count = MAX_BOX_ORDER.powf(((reference.len() / 2) as f64).recip()) as usize;
    let Some(anchor) = front.choose(rng).filter(|_| front.len() > max_count) else {
        return reference;
    };
    let find_lowest = |m: usize| front.iter().map(|point| point[m]).fold(f64::MAX, f64::min);
    let ranges = Vec::from_iter(reference.iter().enumerate().map(|(m, end)| end - find_lowest(m)));
    let compute_offset = |point: &Vec<f64>| {
        let offsets = point.iter().zip(anchor).zip(&ranges).map(|((y, a), range)| (y - a) / range);
        offsets.fold(0.0, f64::max)
    };
    let mut offsets = Vec::from_iter(front.iter().map(compute_offset));
    let offset = *offsets.select_nth_unstable_by(max_count, f64::total_cmp).1;
    let ends = anchor.iter().zip(&ranges).map(|(a, range)| a + offset * range);
    ends.zip(reference).map(|(end, limit)| end.min(limit)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restricted_reference_point_bounds_the_front() {
        let rng = &mut derive_rng(0, Purpose::Probe, 0);
        let normalize = |x: Vec<f64>| crate::vector::scaled(&x, x.iter().sum::<f64>().recip());
        let front = Vec::from_iter((0..500).map(|_| normalize(uniform(4, rng))));
        let reference = restrict_reference_point(&front, vec![1.1; 4], rng);
        let is_inside = |point: &&Vec<f64>| point.iter().zip(&reference).all(|(y, end)| y < end);
        // Rounding decides for the member on the boundary.
        assert!((20..=21).contains(&front.iter().filter(is_inside).count()));
        assert_eq!(restrict_reference_point(&front[..20], vec![1.1; 4], rng), [1.1; 4]);
    }

    #[test]
    fn reference_point_covers_predicted_front() {
        let (front, all) = ([vec![1.0, 2.0], vec![2.0, 1.0]], [vec![1.0, 2.0], vec![2.0, 1.0]]);
        let near = find_reference_point(&front, &[], &all).unwrap();
        assert!(near.iter().all(|end| (2.0..3.0).contains(end)));
        let far = find_reference_point(&front, &[vec![9.0, 0.0]], &all).unwrap();
        assert!(far[0] > 9.0 && far[1] == near[1]);
        assert_eq!(find_reference_point(&[], &[vec![9.0, 0.0]], &all), None);
    }
}
