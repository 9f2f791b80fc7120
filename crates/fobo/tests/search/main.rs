//! What the methods find, on inputs that break optimizers.

mod cost;
mod derivatives;
mod design;
mod guarantee;
mod invariances;
mod local_search;
mod objectives;
mod prior_knowledge;

use fobo::{Dual, Method, Outcome, Params, Settings, Space, Study};

const MODELS: [Method; 2] = [Method::Auto, Method::Bo];

fn make_cube(dim: usize) -> Space {
    Space::from_bounds(&vec![(-1.0, 1.0); dim]).unwrap()
}

fn make_settings(method: Method, seed: u64) -> Settings {
    Settings { method, seed: Some(seed), ..Settings::default() }
}

/// A study after `trials` trials of `objective`.
fn run_study<O: Into<Outcome>>(
    space: &Space,
    settings: Settings,
    trials: usize,
    mut objective: impl FnMut(&Params) -> O,
) -> Study {
    let mut study = Study::new(space.clone(), settings).unwrap();
    for _ in 0..trials {
        let trial = study.ask().unwrap().clone();
        study.tell(trial.number, objective(&trial.params)).unwrap();
    }
    study
}

fn get_best_value(study: &Study) -> f64 {
    study.best().unwrap().value().unwrap()
}

/// The median of `score` over five seeds.
fn compute_median(score: impl FnMut(u64) -> f64) -> f64 {
    let mut scores: Vec<f64> = (0..5).map(score).collect();
    scores.sort_by(f64::total_cmp);
    scores[2]
}

/// The median best value that `auto` finds.
fn run_median_best<O: Into<Outcome>>(
    space: &Space,
    trials: usize,
    objective: impl Fn(&Params) -> O,
) -> f64 {
    compute_median(|seed| {
        get_best_value(&run_study(space, make_settings(Method::Auto, seed), trials, &objective))
    })
}

/// A lopsided bowl, with its gradient, whose minimum of 0 is at 0.3 on every axis.
fn quartic(x: &[f64]) -> (f64, Vec<f64>) {
    let terms = x.iter().zip(1..).map(|(x, k)| (x - 0.3, f64::from(k)));
    let value = terms.clone().map(|(d, k)| k * d * d + d.powi(4)).sum();
    (value, terms.map(|(d, k)| 2.0 * k * d + 4.0 * d.powi(3)).collect())
}

/// Standard normal numbers.
fn make_noise(seed: u64) -> impl FnMut() -> f64 {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    move || rng.sample(rand_distr::StandardNormal)
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// The distance between the two closest trials from `first` on.
fn find_min_distance(study: &Study, first: usize) -> f64 {
    let trials = &study.trials()[first..];
    let from = |i: usize| trials[..i].iter().map(move |t| distance(&t.params, &trials[i].params));
    (0..trials.len()).flat_map(from).fold(f64::INFINITY, f64::min)
}

#[track_caller]
fn assert_below(actual: f64, limit: f64) {
    assert!(actual < limit, "{actual:e} is not below {limit:e}");
}
