//! Analysis of a study and its report, through the public interface.

mod advantage;
mod charts;
mod comparison;
mod covariance;
mod model;
mod partial_results;
mod prior_knowledge;
mod recommendation;
mod report;
mod stationarity;

use fobo::{Method, Outcome, Params, Settings, Space, Study};

fn build_box(dim: usize) -> Space {
    Space::from_bounds(&vec![(-1.0, 1.0); dim]).unwrap()
}

fn build_settings(method: Method) -> Settings {
    Settings { method, seed: Some(1), ..Settings::default() }
}

fn run_trials<O: Into<Outcome>>(
    study: &mut Study,
    trial_count: usize,
    mut f: impl FnMut(&Params) -> O,
) {
    for _ in 0..trial_count {
        let trial = study.ask().unwrap().clone();
        study.tell(trial.number, f(&trial.params)).unwrap();
    }
}

fn run_study<O: Into<Outcome>>(
    space: Space,
    settings: Settings,
    trial_count: usize,
    f: impl FnMut(&Params) -> O,
) -> Study {
    let mut study = Study::new(space, settings).unwrap();
    run_trials(&mut study, trial_count, f);
    study
}

fn sphere(x: &Params) -> f64 {
    x.iter().filter(|x| !x.is_nan()).map(|x| (x - 0.3).powi(2)).sum()
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual:e} is not {expected:e} ± {tolerance:e}"
    );
}
