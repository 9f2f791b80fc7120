//! Weighs what is known before a study's own trials: defaults, earlier studies and lower fidelities.
//!
//! Their predictors are weighted by how well they rank the study's own results, as in TST-R (Wistuba et
//! al., 2016), and their sum shapes the global model's prior mean.

use std::cell::OnceCell;

use fobo_gp::{MeanBasis, axpy};

use super::dataset::Dataset;
use super::features::{Features, select_spaced};
use super::predictor::{MIN_SPACING, Predictor};
use super::training_set::{Output, TrainingSet};
use crate::history::{Source, SourceWeight};
use crate::tuning::Tunable;
use crate::vector::{rank_correlation, select_lowest};

/// The most predictors with a weight, and the most own trials that they are compared on.
const MAX_WEIGHTED: usize = 6;
const MAX_COMPARED: usize = 40;
/// The user has chosen each predictor, so it starts at a rank correlation of one half, which counts as
/// this many trials.
const PRIOR_COUNT: Tunable = Tunable::new("transfer.prior_count", 3.0);
/// The prior mean takes this power of the trust times its most likely multiple of the prediction. The
/// whole multiple would impose the details of other problems, which the first trials cannot refute.
const TRUST_EXPONENT: Tunable = Tunable::new("transfer.trust_exponent", 4.0);

struct Member {
    /// Its index among the sources, or `None` for the defaults.
    source_index: Option<usize>,
    predictor: Option<Predictor>,
    /// Its best point in the unit cube.
    best_point: Option<Vec<f64>>,
    rank_correlation: Option<f64>,
    /// That correlation, shrunk towards the prior, or 0 if it is negative.
    trust: f64,
}

pub struct Transfer<'a> {
    dataset: &'a Dataset<'a>,
    sources: Vec<&'a Source>,
    /// The most trusted first. A local step never asks for them.
    members: OnceCell<Vec<Member>>,
}

fn weigh_members(dataset: &Dataset, sources: &[&Source]) -> Vec<Member> {
    let (space, features) = (dataset.space, Features::new(dataset.space));
    let defaults = space.get_default_coordinates();
    let has_defaults = defaults.iter().any(Option::is_some);
    if !has_defaults && sources.is_empty() {
        return Vec::new();
    }
    let spacing = MIN_SPACING * space.diagonal();
    let ranked = select_spaced(&dataset.ranked, |index| &dataset[index].x, spacing, MAX_COMPARED);
    let points = Vec::from_iter(ranked.iter().map(|&index| features.transform(&dataset[index].x)));
    let merits = Vec::from_iter(ranked.iter().map(|&index| dataset.compute_merit(index)));
    let weigh = |source_index: Option<usize>, predictor: Option<Predictor>, best_point| {
        let compare = |own: &Predictor| {
            let get_prediction = |(&index, point): (&usize, &Vec<f64>)| {
                let predict = || own.predict_values(std::slice::from_ref(point))[0];
                let source = source_index.map(|index| sources[index]);
                source.map_or_else(predict, |s| s.get_prediction(dataset[index].number, predict))
            };
            rank_correlation(ranked.iter().zip(&points).map(get_prediction).zip(&merits))
        };
        let rank_correlation = predictor.as_ref().and_then(compare);
        let count = rank_correlation.map_or(0.0, |_| points.len() as f64 - 1.0);
        let trust = (0.5 * PRIOR_COUNT.get() + count * rank_correlation.unwrap_or(0.0))
            / (PRIOR_COUNT.get() + count);
        Member { source_index, predictor, best_point, rank_correlation, trust: trust.max(0.0) }
    };
    let center = Vec::from_iter(defaults.iter().map(|default| default.unwrap_or(0.5)));
    let mut members = Vec::new();
    if has_defaults {
        let pairs = features.transform(&center).into_iter().zip(&defaults);
        let predictor = Predictor::Defaults(pairs.map(|(x, default)| default.map(|_| x)).collect());
        members.push(weigh(None, Some(predictor), Some(center.clone())));
    }
    for (index, source) in sources.iter().enumerate() {
        let complete = |best: usize| {
            let pairs = source.points[best].iter().zip(&center);
            pairs.map(|(&x, &fallback)| if x.is_nan() { fallback } else { x }).collect()
        };
        let predictor = Predictor::from_source(space, source, sources.len());
        members.push(weigh(Some(index), predictor, source.best_index.map(complete)));
    }
    members.sort_by(|a, b| b.trust.total_cmp(&a.trust));
    members
}

impl<'a> Transfer<'a> {
    pub fn new(dataset: &'a Dataset, sources: impl IntoIterator<Item = &'a Source>) -> Self {
        Self { dataset, sources: sources.into_iter().collect(), members: OnceCell::new() }
    }

    fn get_members(&self) -> &[Member] {
        self.members.get_or_init(|| weigh_members(self.dataset, &self.sources))
    }

    /// The predictors that have a weight, with it. The weights add up to 1.
    fn list_weighted(&self) -> Vec<(&Member, &Predictor, f64)> {
        let usable = self.get_members().iter().filter(|member| member.trust > 0.0);
        let usable = usable
            .filter_map(|member| Some((member, member.predictor.as_ref()?)))
            .take(MAX_WEIGHTED);
        let total: f64 = usable.clone().map(|(member, _)| member.trust.powi(2)).sum();
        usable
            .map(|(member, predictor)| (member, predictor, member.trust.powi(2) / total))
            .collect()
    }

    /// From 0 to 1, the trust in the best predictor.
    pub fn get_trust(&self) -> f64 {
        self.get_members().first().map_or(0.0, |member| member.trust)
    }

    /// The same for the source at `index`.
    pub fn get_source_trust(&self, index: usize) -> f64 {
        self.get_members()
            .iter()
            .find(|member| member.source_index == Some(index))
            .map_or(0.0, |member| member.trust)
    }

    /// The weighted prediction as a function of features, unless no predictor is trusted.
    pub fn make_mean_basis(&self) -> Option<MeanBasis> {
        let terms = Vec::from_iter(
            self.list_weighted().into_iter().map(|(_, p, weight)| (p.clone(), weight)),
        );
        terms.first()?;
        Some(MeanBasis::new(
            self.get_trust().powf(TRUST_EXPONENT.get()),
            move |x, with_gradient| {
                let (mut total, mut total_gradient) = (0.0, vec![0.0; x.len()]);
                let points = [x.to_vec()];
                for (predictor, weight) in &terms {
                    let (value, gradient) = match with_gradient {
                        true => predictor.predict(x),
                        false => (predictor.predict_values(&points)[0], Vec::new()),
                    };
                    total += weight * value;
                    axpy(&mut total_gradient, *weight, &gradient);
                }
                (total, total_gradient)
            },
        ))
    }

    /// Gives the model of a single objective that prediction as its prior mean.
    pub fn shape_prior_mean(&self, set: &mut TrainingSet) {
        let is_single = set.outputs.iter().all(|(output, _)| *output != Output::Objective(1));
        if let Some(basis) = self.make_mean_basis().filter(|_| is_single) {
            set.outputs[0].1.set_mean_basis(basis);
        }
    }

    /// The best points of the trusted predictors, by their weighted prediction. The defaults come first.
    pub fn list_best_points(&self) -> Vec<&[f64]> {
        let (basis, features) = (self.make_mean_basis(), Features::new(self.dataset.space));
        let trusted = || self.get_members().iter().filter(|member| member.trust > 0.0);
        let points = Vec::from_iter(
            trusted().filter_map(|m| Some((m.source_index, m.best_point.as_deref()?))),
        );
        let score = |(source_index, x): &(Option<usize>, &[f64])| match (source_index, &basis) {
            (Some(_), Some(basis)) => basis.evaluate(&features.transform(x)),
            (Some(_), None) => 0.0,
            (None, _) => f64::NEG_INFINITY,
        };
        select_lowest(points.iter().map(score).zip(0..), usize::MAX)
            .into_iter()
            .map(|i| points[i].1)
            .collect()
    }

    pub fn list_weights(&self) -> Vec<SourceWeight> {
        let weighted = self.list_weighted();
        let describe = |(index, source): (usize, &&Source)| {
            let is_own = |member: &Member| member.source_index == Some(index);
            SourceWeight {
                name: source.name.clone(),
                weight: weighted
                    .iter()
                    .find(|(member, ..)| is_own(member))
                    .map_or(0.0, |(.., weight)| *weight),
                rank_correlation: self
                    .get_members()
                    .iter()
                    .find(|m| is_own(m))
                    .and_then(|m| m.rank_correlation),
            }
        };
        self.sources.iter().enumerate().map(describe).collect()
    }
}
