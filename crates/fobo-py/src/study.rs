//! The methods of a study.

use std::path::PathBuf;
use std::sync::Arc;

use fobo::WarmStart;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyString};

use crate::array::Array;
use crate::error::{catch_python_error, parse_json, to_python_error};
use crate::logging;
use crate::model::{Model, Prediction, prediction};
use crate::outcome::{RawOutcome, RawReport};
use crate::shared::SharedStudy;
use crate::space::Space;
use crate::table::{RawColumn, encode_table};
use crate::trial::{Point, Trial, encode_point, reorder_columns};

/// The absolute and the relative optimality, whether the point is stationary, and the multipliers
/// of the measured constraints, the linear constraints and the bounds.
type Stationarity = (f64, f64, bool, Array, Array, Array);

/// An earlier study, or the path of its store.
#[derive(FromPyObject)]
enum RawSource {
    Study(Py<Study>),
    Store(PathBuf),
}

#[pyclass(frozen, module = "fobo._core")]
pub struct Study {
    pub shared: Arc<SharedStudy>,
    /// The space in whose order the caller gives points.
    pub declared: fobo::Space,
    #[pyo3(get)]
    id: u64,
    /// How many trials its store held.
    #[pyo3(get)]
    resumed: usize,
}

impl Study {
    fn build(
        py: Python,
        build: impl FnOnce() -> fobo::Result<fobo::Study> + Send,
    ) -> PyResult<Self> {
        logging::update_level(py)?;
        let study = py.detach(|| catch_python_error(build));
        logging::emit_records(py, logging::take_records())?;
        let study = study?;
        let (declared, id, resumed) = (study.space().clone(), study.id(), study.resumed());
        Ok(Self { shared: SharedStudy::new(study), declared, id, resumed })
    }

    pub fn decode_partial_point(&self, values: &[f64]) -> PyResult<fobo::Params> {
        self.declared.partial_point(values).map_err(to_python_error)
    }

    fn decode_point(&self, values: &[f64]) -> PyResult<fobo::Params> {
        self.declared.point(values).map_err(to_python_error)
    }

    fn encode_trial(&self, trial: &fobo::Trial) -> Trial {
        Trial::new(trial, self.id, &self.declared)
    }
}

#[pymethods]
impl Study {
    #[new]
    fn new(
        py: Python,
        space: &Space,
        settings: &str,
        store: Option<PathBuf>,
        is_deferred: bool,
        sources: Vec<RawSource>,
    ) -> PyResult<Self> {
        let settings: fobo::Settings = parse_json(settings)?;
        let read_source = |source: RawSource| match source {
            RawSource::Study(study) => {
                study.get().shared.read(py, |s| Ok(WarmStart::from_study(s)))
            }
            RawSource::Store(path) => {
                py.detach(|| catch_python_error(|| Ok(WarmStart::from_store(path))))
            }
        };
        let sources = sources.into_iter().map(read_source).collect::<PyResult<Vec<_>>>()?;
        let open = |store: Option<&PathBuf>| -> fobo::Result<_> {
            let (space, settings) = (space.0.clone(), settings.clone());
            let mut study = match store {
                Some(path) if is_deferred => fobo::Study::open_deferred(path, space, settings),
                Some(path) => fobo::Study::open(path, space, settings),
                None => fobo::Study::new(space, settings),
            }?;
            if !sources.is_empty() {
                study.warm_start(sources.iter().cloned())?;
            }
            Ok(study)
        };
        Self::build(py, || {
            // Sources that are refused must not create a store.
            if !sources.is_empty() && store.as_ref().is_some_and(|path| !path.exists()) {
                open(None)?;
            }
            open(store.as_ref())
        })
    }

    #[staticmethod]
    fn load(py: Python, store: PathBuf) -> PyResult<Self> {
        Self::build(py, || fobo::Study::load(store))
    }

    #[staticmethod]
    fn restore(py: Python, space: &Space, snapshot: &str) -> PyResult<Self> {
        Self::build(py, || fobo::Study::restore(space.0.clone(), snapshot))
    }

    fn snapshot(&self, py: Python) -> PyResult<String> {
        self.shared.read(py, fobo::Study::snapshot)
    }

    fn commit(&self, py: Python) -> PyResult<()> {
        self.shared.with(py, fobo::Study::commit)
    }

    fn save_as(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.shared.with(py, |study| study.save_as(path))
    }

    fn list_unsaved_trials(&self, py: Python) -> PyResult<Vec<usize>> {
        self.shared.with(py, |study| Ok(study.unsaved_trials()))
    }

    fn list_damage(&self, py: Python) -> PyResult<Vec<String>> {
        self.shared.read(py, |study| Ok(study.damage().to_vec()))
    }

    fn space(&self) -> Space {
        Space(self.declared.clone())
    }

    fn settings(&self, py: Python) -> PyResult<String> {
        self.shared.with(py, |study| Ok(serde_json::json!(study.settings()).to_string()))
    }

    fn ask(&self, py: Python) -> PyResult<Trial> {
        let (id, declared) = (self.id, self.declared.clone());
        self.shared.propose(py, move |study| Ok(Trial::new(study.ask()?, id, &declared)))
    }

    fn ask_at(&self, py: Python, point: Vec<f64>) -> PyResult<Trial> {
        // A partial point is completed by a proposal.
        let (point, id, declared) =
            (self.decode_partial_point(&point)?, self.id, self.declared.clone());
        self.shared.propose(py, move |study| Ok(Trial::new(study.ask_at(&point)?, id, &declared)))
    }

    /// The point of the trial with this number, if there is one.
    fn get_point(&self, py: Python, number: usize) -> PyResult<Option<Point>> {
        self.shared.with(py, |study| {
            if number >= study.trials().len() {
                study.refresh()?;
            }
            Ok(study.trials().get(number).map(|trial| encode_point(&trial.params, &self.declared)))
        })
    }

    fn tell(&self, py: Python, number: usize, outcome: RawOutcome) -> PyResult<Trial> {
        let outcome = outcome.decode()?;
        self.shared
            .with(py, |study| study.tell(number, outcome).map(|trial| self.encode_trial(trial)))
    }

    fn report_step(
        &self,
        py: Python,
        number: usize,
        step: Option<u64>,
        value: RawReport,
    ) -> PyResult<()> {
        let outcome = value.decode()?;
        self.shared.with(py, |study| study.report_step(number, step, outcome))
    }

    fn should_prune(&self, py: Python, number: usize) -> PyResult<bool> {
        self.shared.with(py, |study| study.should_prune(number))
    }

    fn prune(&self, py: Python, number: usize, outcome: Option<RawOutcome>) -> PyResult<Trial> {
        let outcome = outcome.map(RawOutcome::decode).transpose()?;
        self.shared.with(py, |study| {
            Ok(self.encode_trial(match outcome {
                Some(outcome) => study.prune_with(number, outcome)?,
                None => study.prune(number)?,
            }))
        })
    }

    fn tell_best_report(&self, py: Python, number: usize) -> PyResult<Trial> {
        self.shared
            .with(py, |study| study.tell_best_report(number).map(|trial| self.encode_trial(trial)))
    }

    fn fail(&self, py: Python, number: usize, reason: &Bound<PyString>) -> PyResult<Trial> {
        // A message may quote a file name with lone surrogates, which UTF-8 cannot encode.
        let reason = reason.to_string_lossy().into_owned();
        self.shared
            .with(py, |study| study.fail(number, reason).map(|trial| self.encode_trial(trial)))
    }

    fn add(&self, py: Python, point: Vec<f64>, outcome: RawOutcome) -> PyResult<Trial> {
        let (point, outcome) = (self.decode_point(&point)?, outcome.decode()?);
        self.shared
            .with(py, |study| study.add(&point, outcome).map(|trial| self.encode_trial(trial)))
    }

    /// Takes an iterator of points with their outcomes, which Python need not hold all at once.
    fn add_all(&self, py: Python, rows: Bound<PyIterator>) -> PyResult<()> {
        let read = |(index, row): (usize, PyResult<Bound<PyAny>>)| {
            let (point, outcome): (Vec<f64>, RawOutcome) = row?.extract()?;
            let in_row = |cause: fobo::Error| fobo::Error::Row { index, reason: cause.to_string() };
            let point = self.declared.point(&point).map_err(in_row).map_err(to_python_error)?;
            Ok((point, Ok(outcome.decode()?)))
        };
        let rows = rows.take(fobo::MAX_TRIALS + 1).enumerate().map(read);
        let rows: Vec<_> = rows.collect::<PyResult<_>>()?;
        self.shared.with(py, |study| study.add_all(rows))
    }

    fn release_claimed(&self, py: Python) -> PyResult<()> {
        self.shared.release_claimed(py)
    }

    /// How many trials have ended and count against a budget, and the best value among them.
    fn progress(&self, py: Python) -> PyResult<(usize, Option<f64>)> {
        self.shared.with(py, |study| {
            Ok((study.spent() - study.claimed().len(), study.best().and_then(fobo::Trial::value)))
        })
    }

    fn trials(&self, py: Python) -> PyResult<Vec<Trial>> {
        self.shared.read(py, |study| {
            Ok(study.trials().iter().map(|trial| self.encode_trial(trial)).collect())
        })
    }

    fn get_trial(&self, py: Python, number: usize) -> PyResult<Trial> {
        self.shared.read(py, |study| Trial::read(study, number, &self.declared))
    }

    fn get_table(&self, py: Python) -> PyResult<(Vec<RawColumn>, Vec<Point>)> {
        self.shared.read(py, |study| Ok(encode_table(study, &self.declared)))
    }

    /// The parent of the trials' directories, which is the command line's too.
    fn get_trials_directory(&self, py: Python) -> PyResult<Option<PathBuf>> {
        self.shared
            .with(py, |study| Ok(study.path().map(|path| path.with_added_extension("trials"))))
    }

    fn get_spent_cost(&self, py: Python) -> PyResult<f64> {
        self.shared.read(py, |study| Ok(study.spent_cost()))
    }

    fn get_least_infeasible(&self, py: Python) -> PyResult<Option<Trial>> {
        self.shared.read(py, |study| Ok(study.least_infeasible().map(|t| self.encode_trial(t))))
    }

    fn best(&self, py: Python) -> PyResult<Option<Trial>> {
        self.shared.read(py, |study| Ok(study.best().map(|trial| self.encode_trial(trial))))
    }

    fn pareto_front(&self, py: Python) -> PyResult<Vec<Trial>> {
        self.shared.read(py, |study| {
            Ok(study.pareto_front().into_iter().map(|trial| self.encode_trial(trial)).collect())
        })
    }

    fn hypervolume(&self, py: Python, reference: Option<Vec<f64>>) -> PyResult<f64> {
        self.shared.read(py, |study| study.hypervolume(reference.as_deref()))
    }

    fn believes_gradients(&self, py: Python) -> PyResult<Option<bool>> {
        self.shared.read(py, |study| Ok(study.believes_gradients()))
    }

    fn take_warnings(&self, py: Python) -> PyResult<Vec<String>> {
        self.shared.with(py, |study| Ok(study.take_warnings()))
    }

    fn model(&self, py: Python, objective: usize) -> PyResult<Model> {
        let declared = self.declared.clone();
        self.shared.run_analysis(py, move |study| {
            Ok(Model { model: study.model(objective)?, space: study.space().clone(), declared })
        })
    }

    /// A sentence on how it compares with random search, and the figures as JSON.
    fn advantage(&self, py: Python, objective: usize) -> PyResult<(String, String)> {
        let advantage = self.shared.run_analysis(py, move |study| study.advantage(objective))?;
        Ok((advantage.to_string(), serde_json::json!(advantage).to_string()))
    }

    fn compute_stationarity(&self, py: Python) -> PyResult<Option<Stationarity>> {
        let declared = self.declared.clone();
        self.shared.run_analysis(py, move |study| {
            Ok(study.compute_stationarity().map(|found| {
                let bounds =
                    reorder_columns(&found.bound_multipliers, study.space(), &declared, 0.0);
                let (measured, linear) =
                    (Array(found.multipliers), Array(found.linear_multipliers));
                (
                    found.optimality,
                    found.relative_optimality,
                    found.is_stationary,
                    measured,
                    linear,
                    bounds,
                )
            }))
        })
    }

    fn compute_covariance(&self, py: Python) -> PyResult<Option<Array>> {
        let declared = self.declared.clone();
        self.shared.run_analysis(py, move |study| {
            let space = study.space();
            let missing_row = vec![f64::NAN; space.params().len()];
            Ok(study.compute_covariance().map(|covariance| {
                let rows = declared.params().iter().flat_map(|param| {
                    space
                        .position(&param.name)
                        .map_or(&missing_row, |index| &covariance.matrix[index])
                });
                reorder_columns(&Vec::from_iter(rows.copied()), space, &declared, f64::NAN)
            }))
        })
    }

    fn report(&self, py: Python) -> PyResult<String> {
        self.shared.run_analysis(py, |study| Ok(study.report()))
    }

    /// The charts of one kind, as JSON.
    fn serialize_charts(&self, py: Python, kind: String) -> PyResult<String> {
        self.shared.run_analysis(py, move |study| study.serialize_charts(&kind))
    }

    fn recommendation(&self, py: Python) -> PyResult<Option<(Trial, Prediction)>> {
        let declared = self.declared.clone();
        self.shared.run_analysis(py, move |study| {
            let Some(best) = study.recommendation() else { return Ok(None) };
            Ok(Some((Trial::read(study, best.number, &declared)?, prediction(best.prediction))))
        })
    }
}
