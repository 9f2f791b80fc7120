//! Bayesian optimization over the rows of a table of candidates.

mod screening;

use fobo_gp::Prior;
use serde::{Deserialize, Serialize};

use super::generator::{Context, Generator, NoProposal};
use crate::model::{
    CostModel, Dataset, Features, Output, Surrogate, build_acquisition, compute_max_fit_rows,
    make_global_prior, select_training_subset,
};
use crate::space::Params;
use crate::tuning::Tunable;
use crate::vector::select_lowest;
use screening::get_new_row;

/// The most rows in a model. It bounds the time per trial.
const MAX_ROWS: usize = 200;
/// The acquisition function is evaluated on every row of a table up to this size.
const MAX_EXHAUSTIVE_COUNT: usize = 2048;
/// In a larger table it is evaluated on this many random rows, and then on screened ones.
const SAMPLE_COUNT: usize = 512;
/// The best rows of the sample, which show the screening what a promising row looks like.
const ELITE_COUNT: usize = 25;
/// The results that precede the first model: of random rows, or of those that a warm start favours.
const INITIAL_COUNT: Tunable = Tunable::new("candidates.initial_count", 3.0);

#[derive(Default, Serialize, Deserialize)]
pub struct CandidateSearch {
    surrogate: Surrogate,
}

impl Generator for CandidateSearch {
    fn propose(&mut self, dataset: &Dataset, context: &mut Context) -> Result<Params, NoProposal> {
        let (space, observation_count) = (dataset.space, dataset.history.observations.len());
        let (features, basis) = (Features::new(space), context.transfer.make_mean_basis());
        if let Some(basis) =
            basis.as_ref().filter(|_| observation_count < INITIAL_COUNT.get_count())
        {
            let predict = |x: &Vec<f64>| basis.evaluate(&features.transform(x));
            return find_best_row(dataset, context, |points| points.iter().map(predict).collect());
        }
        let has_data = dataset.list_usable().count() >= INITIAL_COUNT.get_count();
        if !has_data || dataset.is_constant() || space.free_dim() == 0 {
            return Err(NoProposal::Waiting);
        }

        let indices = select_training_subset(dataset, 0.0, MAX_ROWS);
        let mut set = features.gather(dataset, &indices, MAX_ROWS);

        // Descriptors explain a result only in part, whatever their type, and are too many to warp.
        let prior = make_global_prior(dataset, 1.0, context.settings.kernel);
        let prior = Prior { input_warp_sd: 0.0, ..prior };
        self.surrogate.refit_if_due(observation_count, &set, &prior, compute_max_fit_rows(dataset));
        context.transfer.shape_prior_mean(&mut set);
        let models = self.surrogate.condition(&set, &prior);
        let acquisition = models.and_then(|models| build_acquisition(dataset, &set, models, 0.0));
        let acquisition = acquisition.ok_or(NoProposal::SINGULAR_COVARIANCE)?;
        let hyperparameters = self.surrogate.get_hyperparameters(Output::Objective(0));
        context.log_lengthscales =
            hyperparameters.map_or(Vec::new(), |hyper| hyper.offsets.clone());

        let cost_model = CostModel::fit(dataset);
        find_best_row(dataset, context, |points| {
            let inputs = Vec::from_iter(points.iter().map(|x| features.transform(x)));
            let score = |(x, (log_value, _)): (&Vec<f64>, (f64, _))| {
                cost_model.as_ref().map_or(0.0, |model| model.compute_penalty(x).0) - log_value
            };
            points.iter().zip(acquisition.evaluate(&inputs, false)).map(score).collect()
        })
    }
}

/// The row that no trial has with the lowest score. `compute_scores` takes points of the unit cube.
fn find_best_row(
    dataset: &Dataset,
    context: &mut Context,
    compute_scores: impl Fn(&[Vec<f64>]) -> Vec<f64>,
) -> Result<Params, NoProposal> {
    let space = dataset.space;
    let score_rows = |indices: &[usize]| {
        let encode = |&index: &usize| Some((index, space.encode(&get_new_row(dataset, index)?)));
        let (indices, points): (Vec<_>, Vec<_>) = indices.iter().filter_map(encode).unzip();
        compute_scores(&points).into_iter().zip(indices).filter(|(score, _)| !score.is_nan())
    };
    let count = space.count_candidates();
    let sample_count = if count <= MAX_EXHAUSTIVE_COUNT { count } else { SAMPLE_COUNT };
    // The random order also breaks ties between rows that the model cannot tell apart.
    let sample = rand::seq::index::sample(&mut context.rng, count, sample_count).into_vec();
    let mut scores = Vec::from_iter(score_rows(&sample));
    if sample_count < count {
        let elite = select_lowest(scores.iter().copied(), ELITE_COUNT);
        scores.extend(score_rows(&screening::select_rows(dataset, context, &elite, &sample)));
    }
    let best = scores.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    best.and_then(|(_, index)| space.get_candidate(index)).ok_or(NoProposal::Converged)
}
