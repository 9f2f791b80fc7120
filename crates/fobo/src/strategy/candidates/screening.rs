//! One pass over a large table that finds the rows worth an evaluation of the acquisition function.
//!
//! Each criterion is a sum over the columns of a function of the cell's bin, so a cell costs one
//! look-up and one addition for all criteria together: each has 16 bits of a `u64`.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::model::Dataset;
use crate::space::{Axis, BIN_COUNT, Params, Space};
use crate::strategy::generator::Context;
use crate::vector::select_lowest;

/// A density ratio, and the distances to three good trials.
const CRITERION_COUNT: usize = 4;
/// The new rows that each criterion selects.
const SELECTED_COUNT: usize = 96;
/// The trials besides the best are drawn from this many leading ones or the front, and from the best
/// points of earlier studies.
const LEADER_COUNT: usize = 8;
/// The highest score, which leaves room for rounding below 2¹⁶.
const MAX_SCORE: f32 = 65_000.0;
/// The standard deviation of the density estimates' kernel on a numeric axis, in bins.
const BANDWIDTH: f32 = 4.0;

/// The terms of one column: for each bin, that of each criterion. Lower is better.
type Terms = [[f32; CRITERION_COUNT]; BIN_COUNT];

/// The candidate at `index`, unless a trial has it.
pub fn get_new_row(dataset: &Dataset, index: usize) -> Option<Params> {
    dataset.space.get_candidate(index).filter(|row| !dataset.history.contains_point(row))
}

/// The indices of promising rows: those that resemble the `elite` rows more than the `sample` that
/// they came from, and the nearest to good trials under the model's lengthscales.
pub fn select_rows(
    dataset: &Dataset,
    context: &mut Context,
    elite: &[usize],
    sample: &[usize],
) -> Vec<usize> {
    let (space, Context { rng, log_lengthscales, transfer, .. }) = (dataset.space, context);
    let leaders = dataset.list_usable().take(LEADER_COUNT.max(dataset.front_size));
    let leaders = leaders.map(|index| &dataset[index].x[..]).chain(transfer.list_best_points());
    let leaders = Vec::from_iter(leaders);
    let others = leaders.get(1..).unwrap_or_default().sample(rng, CRITERION_COUNT - 2);
    let centers = leaders.first().into_iter().chain(others);
    let centers = Vec::from_iter(centers.map(|x| space.compute_bins(x)));

    let tabulate = |(index, axis): (usize, &Axis)| {
        let mut terms = [[0.0; CRITERION_COUNT]; BIN_COUNT];
        if *axis == Axis::Fixed {
            return terms;
        }
        let [good, all] = [elite, sample].map(|rows| estimate_density(space, index, rows));
        let weight = log_lengthscales.get(index).map_or(1.0, |x| (-2.0 * x).exp() as f32);
        for (bin, terms) in terms.iter_mut().enumerate() {
            terms[0] = (all[bin] / good[bin]).ln();
            for (term, center) in terms[1..].iter_mut().zip(&centers) {
                let gap = bin as f32 - f32::from(center[index]);
                *term = weight
                    * match axis {
                        Axis::Choice(_) => f32::from(gap != 0.0),
                        _ => (gap / BIN_COUNT as f32).powi(2),
                    };
            }
        }
        terms
    };
    let tables = pack_terms(&Vec::from_iter(space.axes().iter().enumerate().map(tabulate)));
    let score_row = |row: &[u8]| {
        let terms =
            row.iter().zip(&tables).map(|(&bin, terms)| terms[usize::from(bin) % BIN_COUNT]);
        terms.fold(0, u64::wrapping_add)
    };
    let scores = Vec::from_iter(space.get_candidate_bins().chunks(space.dim()).map(score_row));

    // With few columns, many rows share their bins. A multiplicative hash orders them at random.
    let multiplier = rng.random::<u32>() | 1;
    let select = |criterion: usize| {
        let keys = scores.iter().zip(0..).map(|(packed, row): (&u64, usize)| {
            let fraction = f64::from((row as u32).wrapping_mul(multiplier)) / f64::from(u32::MAX);
            (f64::from((packed >> (16 * criterion)) as u16) + fraction, row)
        });
        let lowest = select_lowest(keys, SELECTED_COUNT + dataset.history.count_trials());
        lowest.into_iter().filter(|&row| get_new_row(dataset, row).is_some()).take(SELECTED_COUNT)
    };
    let mut selected = Vec::from_iter((0..=centers.len()).flat_map(select));
    selected.sort_unstable();
    selected.dedup();
    selected
}

/// Rounds the terms to integers whose sums fit 16 bits, and packs the criteria together.
fn pack_terms(columns: &[Terms]) -> Vec<[u64; BIN_COUNT]> {
    let mut packed = vec![[0; BIN_COUNT]; columns.len()];
    for criterion in 0..CRITERION_COUNT {
        let find_range = |terms: &Terms| {
            let values = terms.iter().map(|terms| terms[criterion]);
            (values.clone().fold(f32::MAX, f32::min), values.fold(f32::MIN, f32::max))
        };
        let ranges = Vec::from_iter(columns.iter().map(find_range));
        let scale = MAX_SCORE / ranges.iter().map(|(low, high)| high - low).sum::<f32>();
        for ((packed, terms), (low, _)) in packed.iter_mut().zip(columns).zip(ranges) {
            for (packed, terms) in packed.iter_mut().zip(terms) {
                *packed |= (((terms[criterion] - low) * scale) as u64) << (16 * criterion);
            }
        }
    }
    packed
}

/// A kernel density estimate over the bins of one axis, from these rows and a uniform prior.
fn estimate_density(space: &Space, axis: usize, rows: &[usize]) -> [f32; BIN_COUNT] {
    let (bins, mut counts) = (space.get_candidate_bins(), [0.0; BIN_COUNT]);
    for row in rows {
        counts[usize::from(bins[row * space.dim() + axis])] += 1.0 / rows.len() as f32;
    }
    let is_choice = matches!(space.axes()[axis], Axis::Choice(_));
    let kernel: [f32; BIN_COUNT] = std::array::from_fn(|gap| match is_choice {
        true => f32::from(gap == 0),
        false => (-0.5 * (gap as f32 / BANDWIDTH).powi(2)).exp(),
    });
    std::array::from_fn(|bin| {
        let terms = counts.iter().enumerate().map(|(other, x)| x * kernel[bin.abs_diff(other)]);
        terms.sum::<f32>() + 1.0 / BIN_COUNT as f32
    })
}
