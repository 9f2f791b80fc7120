//! Spaces, studies, stores and runs, through the public interface.

mod candidates;
mod changes;
mod constraints;
mod convergence;
mod curves;
mod damage;
mod derivatives;
mod formats;
mod prior_knowledge;
#[cfg(unix)]
mod processes;
mod recovery;
mod residuals;
mod results;
mod runs;
mod spaces;
mod stores;
mod tables;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use fobo::{Method, Param, Params, Settings, Space, Study};
use tempfile::TempDir;

const METHODS: [Method; 5] = [Method::Auto, Method::Bo, Method::Hbo, Method::Random, Method::Sobol];

fn settings(method: Method) -> Settings {
    Settings { method, seed: Some(1), ..Settings::default() }
}

fn space(params: impl IntoIterator<Item = Param>) -> Space {
    Space::new(params).unwrap()
}

fn square() -> Space {
    Space::from_bounds(&[(-1.0, 1.0); 2]).unwrap()
}

fn study(space: &Space, method: Method) -> Study {
    Study::new(space.clone(), settings(method)).unwrap()
}

fn open_store(path: &Path) -> Study {
    Study::open(path, square(), settings(Method::Sobol)).unwrap()
}

/// Changes a store as any other SQLite client could.
fn execute_sql(path: &Path, statements: &str) {
    rusqlite::Connection::open(path).unwrap().execute_batch(statements).unwrap();
}

fn bowl(x: &Params) -> f64 {
    x.iter().filter(|x| !x.is_nan()).map(|x| (x - 0.3).powi(2)).sum()
}

/// Asks for `count` trials, and tells each the value of [`bowl`].
fn advance(study: &mut Study, count: usize) {
    for _ in 0..count {
        let trial = study.ask().unwrap().clone();
        study.tell(trial.number, bowl(&trial.params)).unwrap();
    }
}

/// The first points that a method proposes.
fn points(space: &Space, method: Method, count: usize) -> Vec<Params> {
    let mut study = study(space, method);
    advance(&mut study, count);
    study.trials().iter().map(|trial| trial.params.clone()).collect()
}

/// Everything about the trials but their times, to the last bit.
fn record(study: &Study) -> String {
    let mut trials = study.trials().to_vec();
    for trial in &mut trials {
        (trial.started_at, trial.duration, trial.periods) = Default::default();
    }
    format!("{trials:#?}")
}

/// The path of a store in a directory that lasts as long as the first value.
fn new_path() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("study.db");
    (directory, path)
}

#[track_caller]
fn assert_refused<T: Debug>(result: fobo::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
