//! The core's run, which the package connects to its workers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fobo::{Completion, Decision, Ending, Step};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::outcome::{RawOutcome, RawReport};
use crate::shared::SharedStudy;
use crate::study::Study;
use crate::trial::{Trial, format_variant};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RawRules {
    budget: Option<usize>,
    cost_budget: Option<f64>,
    /// In seconds.
    time_limit: Option<f64>,
    max_paused: usize,
    x0: Vec<Vec<f64>>,
    target: Option<f64>,
    gtol: Option<f64>,
    ftol: Option<f64>,
}

#[derive(IntoPyObject)]
#[allow(clippy::large_enum_variant, reason = "it is converted at once, and never stored")]
enum StepArgument {
    Trial(Trial),
    /// The name of the ending, and a sentence on it.
    Ending(String, String),
}

#[pyclass(frozen, module = "fobo._core")]
pub struct Run {
    shared: Arc<SharedStudy>,
    declared: fobo::Space,
    /// Locked only while the study is.
    run: Arc<Mutex<fobo::Run>>,
}

fn lock_run(run: &Mutex<fobo::Run>) -> MutexGuard<'_, fobo::Run> {
    run.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl Run {
    #[new]
    fn new(py: Python, study: &Study, rules: RawRules) -> PyResult<Self> {
        let RawRules { budget, cost_budget, time_limit, max_paused, x0, target, gtol, ftol } =
            rules;
        let x0 = x0.iter().map(|start| study.decode_partial_point(start));
        let x0 = x0.collect::<PyResult<_>>()?;
        let time_limit = time_limit.map(Duration::try_from_secs_f64).transpose();
        let time_limit =
            time_limit.map_err(|e| PyValueError::new_err(format!("time_limit: {e}")))?;
        // A cluster's size changes during a run, so the package limits the running trials.
        let workers = None;
        let rules = fobo::Rules {
            budget,
            cost_budget,
            x0,
            time_limit,
            target,
            gtol,
            ftol,
            max_paused,
            workers,
        };
        let run = study.shared.with(py, |study| fobo::Run::new(study, rules))?;
        Ok(Self {
            shared: study.shared.clone(),
            declared: study.declared.clone(),
            run: Arc::new(Mutex::new(run)),
        })
    }

    /// The next action with its argument, or nothing if it must wait for running trials.
    fn step(&self, py: Python) -> PyResult<Option<(&'static str, StepArgument)>> {
        let (run, declared) = (self.run.clone(), self.declared.clone());
        self.shared.propose(py, move |study| {
            let (action, number) = match lock_run(&run).step(study)? {
                Step::Evaluate(number) | Step::Resume(number) => ("evaluate", number),
                Step::Discard(number) => ("discard", number),
                Step::Wait => return Ok(None),
                Step::Done(ending) => {
                    let (name, message) = (format_variant(ending), ending.describe(study)?);
                    return Ok(Some(("done", StepArgument::Ending(name, message))));
                }
            };
            Ok(Some((action, StepArgument::Trial(Trial::read(study, number, &declared)?))))
        })
    }

    fn report(
        &self,
        py: Python,
        number: usize,
        step: u64,
        value: RawReport,
    ) -> PyResult<&'static str> {
        let outcome = value.decode()?;
        self.shared.with(py, |study| {
            Ok(match lock_run(&self.run).report(study, number, Some(step), outcome)? {
                Decision::Continue => "continue",
                Decision::Pause => "pause",
                Decision::Stop => "stop",
            })
        })
    }

    /// The arguments after `number` are the fields of the package's `Completion`.
    fn finish(
        &self,
        py: Python,
        number: usize,
        kind: &str,
        outcome: Option<RawOutcome>,
        failure: &Bound<PyString>,
    ) -> PyResult<Trial> {
        let completion = match (kind, outcome) {
            ("returned", Some(outcome)) => Completion::Returned(outcome.decode()?),
            ("finished", _) => Completion::Finished,
            ("stopped", _) => Completion::Stopped,
            ("suspended", _) => Completion::Paused { has_checkpoint: false },
            ("paused", _) => Completion::Paused { has_checkpoint: true },
            ("failed", _) => Completion::Failed(failure.to_string_lossy().into_owned()),
            ("lost", _) => Completion::Lost,
            _ => return Err(PyValueError::new_err(format!("unknown completion {kind:?}"))),
        };
        self.shared.with(py, |study| {
            lock_run(&self.run).finish(study, number, completion)?;
            Trial::read(study, number, &self.declared)
        })
    }

    fn stop(&self, py: Python) -> PyResult<()> {
        self.shared.with(py, |_| {
            lock_run(&self.run).stop(Ending::Callback);
            Ok(())
        })
    }

    /// The amount done, its limit and its unit, and the best value.
    fn get_progress(&self, py: Python) -> PyResult<(f64, Option<f64>, String, Option<f64>)> {
        self.shared.with(py, |study| {
            let fobo::Progress { done, total, unit } = lock_run(&self.run).get_progress(study);
            Ok((done, total, format_variant(unit), study.best().and_then(fobo::Trial::value)))
        })
    }
}
