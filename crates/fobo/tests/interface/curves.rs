//! Learning curves: reports, pruning, pausing and cost.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fobo::{
    Completion, Constraint, CostUnit, Decision, Ending, Goal, Method, Origin, Outcome, Param,
    ProgressUnit, Record, Rules, Run, Search, Settings, State, Step, Study, Trial,
};

use crate::{
    advance, assert_refused, bowl, new_path, open_store, record, settings, space, square, study,
};

const MAX_STEPS: u64 = 8;

fn make_curve_settings(method: Method) -> Settings {
    Settings { max_steps: Some(MAX_STEPS), ..settings(method) }
}

fn open_curve_store(path: &Path) -> Study {
    Study::open(path, square(), make_curve_settings(Method::Sobol)).unwrap()
}

/// A curve whose every value ranks the trials as their final values do.
fn train(trial: &Trial) -> impl Iterator<Item = f64> + use<> {
    let value = bowl(&trial.params);
    (1..=MAX_STEPS).map(move |step| value + 0.01 / step as f64)
}

fn report_values(study: &mut Study, number: usize, values: &[f64]) {
    values.iter().for_each(|&value| study.report_step(number, None, value).unwrap());
}

fn start_run(study: &Study, budget: usize, max_paused: usize) -> Run {
    Run::new(study, Rules { budget: Some(budget), max_paused, ..Rules::default() }).unwrap()
}

#[test]
fn pruned_trial_has_best_finite_report() {
    let maximize = Settings { goals: vec![Goal::Maximize], ..settings(Method::Sobol) };
    let mut study = Study::new(square(), maximize).unwrap();
    study.ask().unwrap();
    assert_refused(study.prune(0), "neither a result nor a report");
    report_values(&mut study, 0, &[f64::NAN, 2.0, 3.0, f64::INFINITY, 1.0]);
    let trial = study.prune(0).unwrap();
    assert_eq!((trial.state(), trial.value(), trial.cost()), (State::Pruned, Some(3.0), 5.0));
    assert_eq!(study.best().unwrap().number, 0);
    assert_refused(study.report_step(0, None, 1.0), "trial 0 has ended");

    study.ask().unwrap();
    report_values(&mut study, 1, &[f64::NAN; 2]);
    let failure = study.prune(1).unwrap().failure.clone().unwrap();
    assert_eq!(failure, "no report is finite: the objective returned NaN");
    assert_eq!((study.spent_cost(), study.cost_unit()), (7.0, CostUnit::Steps));
}

#[test]
fn pruned_trial_is_not_best_once_results_differ_from_reports() {
    let mut study = study(&square(), Method::Sobol);
    let mut best_numbers = Vec::new();
    for (report, result) in [(0.2, None), (3.0, Some(3.0)), (0.5, Some(2.0)), (0.1, None)] {
        let number = study.ask().unwrap().number;
        report_values(&mut study, number, &[report]);
        match result {
            Some(value) => study.tell(number, value).unwrap(),
            None => study.prune(number).unwrap(),
        };
        best_numbers.push(study.best().unwrap().number);
    }
    assert_eq!(best_numbers, [0, 0, 2, 2]);
    let copy = Study::restore(square(), &study.snapshot().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(copy.pareto_front().iter().map(|trial| trial.number)), [2]);
}

#[test]
fn steps_may_start_at_zero_repeat_and_skip() {
    let mut study = Study::new(square(), make_curve_settings(Method::Sobol)).unwrap();
    study.ask().unwrap();
    for (step, value) in [(0, 5.0), (3, 4.0), (3, 3.0), (1, -9.0), (7, 3.5)] {
        study.report_step(0, Some(step), value).unwrap();
    }
    assert!(study.take_warnings()[0].contains("a step below its last one"));
    assert_refused(study.report_step(0, Some(9), 0.0), "reports step 9, but `max_steps` is 8");
    assert_refused(study.report_step(0, Some(u64::MAX), 0.0), "`step` must be at most");
    let trial = study.tell_best_report(0).unwrap();
    assert_eq!((trial.curve.steps(), trial.curve.step_count()), (&[0, 3, 3, 7][..], 8));
    assert_eq!((trial.state(), trial.value()), (State::Complete, Some(3.0)));
}

#[test]
fn best_report_prefers_feasibility_and_is_not_dominated() {
    let goals = vec![Goal::Minimize, Goal::Maximize];
    let mut study = Study::new(square(), Settings { goals, ..settings(Method::Sobol) }).unwrap();
    let make_outcome = |loss: f64, gain: f64, constraint: f64| {
        Outcome { objectives: vec![loss.into(), gain.into()], ..Outcome::default() }
            .subject_to(Constraint::at_most_zero(constraint))
    };
    study.ask().unwrap();
    let mut best = make_outcome(4.0, 2.0, -1.0);
    best.info.insert("checkpoint".into(), "third".into());
    let reports = [make_outcome(1.0, 9.0, 1.0), make_outcome(3.0, 1.0, 0.0), best.clone()];
    for outcome in reports.into_iter().chain([make_outcome(5.0, 2.0, -2.0)]) {
        study.report_step(0, None, outcome).unwrap();
    }
    assert_refused(study.report_step(0, None, 1.0), "has 1 objectives, but the study has 2");
    let unconstrained = Outcome { constraints: Vec::new(), ..best.clone() };
    assert_refused(study.report_step(0, None, unconstrained.clone()), "has other constraints");
    let mut copy = Study::restore(square(), &study.snapshot().unwrap()).unwrap();
    assert_eq!(copy.prune(0).unwrap().outcome.as_ref(), Some(&best));

    copy.ask().unwrap();
    copy.report_step(1, None, unconstrained).unwrap();
    let unmeasured = copy.prune(1).unwrap();
    assert_eq!((unmeasured.state(), unmeasured.is_feasible()), (State::Pruned, false));
    copy.ask().unwrap();
    assert_eq!(copy.prune_with(2, best).unwrap().state(), State::Pruned);
}

#[test]
fn reports_reach_other_processes_without_write_lock() {
    let (directory, path) = new_path();
    let mut study = open_store(&path);
    study.ask().unwrap();
    let writer = rusqlite::Connection::open(&path).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    report_values(&mut study, 0, &[3.0, f64::NAN]);
    assert!(!study.should_prune(0).unwrap());
    report_values(&mut Study::load(&path).unwrap(), 0, &[1.0]);
    report_values(&mut study, 0, &[2.0]);
    drop(writer);

    let trial = Study::load(&path).unwrap().prune(0).unwrap().clone();
    assert_eq!((trial.curve.steps(), trial.value()), (&[1, 2, 3, 4][..], Some(1.0)));
    assert!(!directory.path().join("study.db-reports").exists());
    study.refresh().unwrap();
    assert_eq!(record(&study), record(&Study::load(&path).unwrap()));
}

#[test]
fn report_file_survives_torn_line_and_not_its_store() {
    let (directory, path) = new_path();
    let mut study = open_store(&path);
    study.ask().unwrap();
    report_values(&mut study, 0, &[3.0, 2.0]);
    let file = directory.path().join("study.db-reports/0.jsonl");
    let text = std::fs::read(&file).unwrap();
    std::fs::write(&file, &text[..text.len() - 9]).unwrap();
    report_values(&mut Study::load(&path).unwrap(), 0, &[1.0]);
    let values =
        Vec::from_iter(Study::load(&path).unwrap().trials()[0].curve.iter().map(|r| r.1[0]));
    assert_eq!(values, [3.0, 1.0]);

    std::fs::remove_file(&path).unwrap();
    open_store(&path).ask().unwrap();
    assert!(Study::load(&path).unwrap().trials()[0].curve.is_empty());
}

#[test]
fn reports_stay_in_memory_if_their_file_cannot_be_written() {
    let (directory, path) = new_path();
    std::fs::write(directory.path().join("study.db-reports"), "").unwrap();
    let mut study = open_store(&path);
    study.ask().unwrap();
    report_values(&mut study, 0, &[3.0, 2.0]);
    assert!(study.take_warnings()[0].contains("cannot write reports"));
    study.tell(0, 5.0).unwrap();
    assert_eq!(Study::load(&path).unwrap().trials()[0].curve.steps(), [1, 2]);
}

#[test]
fn retried_trial_keeps_its_curve_and_stops_after_max_steps() {
    let (_directory, path) = new_path();
    for (attempt, step_count) in [(1.0, 3), (2.0, MAX_STEPS)] {
        let mut study = open_curve_store(&path);
        let mut run = start_run(&study, 1, 0);
        assert_eq!(run.step(&mut study).unwrap(), Step::Evaluate(0));
        for _ in 0..step_count {
            assert_eq!(run.report(&mut study, 0, None, attempt).unwrap(), Decision::Continue);
        }
        if step_count == MAX_STEPS {
            assert_eq!(run.report(&mut study, 0, None, 0.0).unwrap(), Decision::Stop);
            let trial = run.finish(&mut study, 0, Completion::Stopped).unwrap();
            let values = Vec::from_iter(trial.curve.iter().map(|(_, values)| values[0]));
            assert_eq!(values, [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 2.0]);
            assert_eq!((trial.state(), study.take_warnings()), (State::Complete, Vec::new()));
        }
    }
}

#[test]
fn orphan_with_reports_is_pruned_when_run_ends() {
    let (_directory, path) = new_path();
    let mut dying = open_store(&path);
    dying.claim(1).unwrap();
    report_values(&mut dying, 0, &[2.0]);
    drop(dying);
    let mut study = open_store(&path);
    let mut run = start_run(&study, 1, 0);
    run.stop(Ending::Callback);
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::Callback));
    assert_eq!((study.trials()[0].state(), study.trials()[0].value()), (State::Pruned, Some(2.0)));
}

#[test]
fn only_paused_trial_with_checkpoint_outlives_its_worker() {
    let (_directory, path) = new_path();
    let mut dying = open_curve_store(&path);
    let mut run = start_run(&dying, 2, 2);
    assert_eq!([(); 2].map(|()| run.step(&mut dying).unwrap()), [0, 1].map(Step::Evaluate));
    for (number, has_checkpoint) in [(0, true), (1, false)] {
        run.report(&mut dying, number, None, 1.0).unwrap();
        run.finish(&mut dying, number, Completion::Paused { has_checkpoint }).unwrap();
    }
    assert_refused(dying.report_step(0, None, 1.0), "trial 0 is paused");
    let copy = Study::restore(square(), &dying.snapshot().unwrap()).unwrap();
    assert_eq!(format!("{:?}", copy.trials()), format!("{:?}", dying.trials()));
    drop(dying);

    let mut study = open_curve_store(&path);
    let mut run = start_run(&study, 2, 2);
    assert_eq!(run.step(&mut study).unwrap(), Step::Discard(1));
    assert!(study.trials()[0].is_paused() && study.trials()[1].state() == State::Pruned);
    run.stop(Ending::Interrupted);
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::Interrupted));
    let mut run = start_run(&study, 2, 2);
    run.stop(Ending::Callback);
    assert_eq!(run.step(&mut study).unwrap(), Step::Discard(0));
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::Callback));
    assert_eq!(study.trials()[0].duration, study.trials()[0].periods[0].duration);
}

#[test]
fn best_paused_trial_is_resumed_from_its_checkpoint_by_another_process() {
    let (_directory, path) = new_path();
    Search::new(&square(), 12)
        .seed(1)
        .max_steps(MAX_STEPS)
        .store(&path)
        .minimize_steps(train)
        .unwrap();
    let mut dying = Study::load(&path).unwrap();
    let mut run = start_run(&dying, 13, 1);
    assert_eq!(run.step(&mut dying).unwrap(), Step::Evaluate(12));
    run.report(&mut dying, 12, None, -1.0).unwrap();
    run.finish(&mut dying, 12, Completion::Paused { has_checkpoint: true }).unwrap();
    drop(dying);

    let mut study = Study::load(&path).unwrap();
    let mut run = start_run(&study, 20, 1);
    while let Step::Evaluate(number) = run.step(&mut study).unwrap() {
        run.finish(&mut study, number, Completion::Returned(5.0.into())).unwrap();
    }
    assert_eq!(study.claimed(), [12]);
    assert_eq!(run.report(&mut study, 12, None, -2.0).unwrap(), Decision::Continue);
    let trial = run.finish(&mut study, 12, Completion::Finished).unwrap();
    assert_eq!((trial.curve.steps(), trial.value()), (&[1, 2][..], Some(-2.0)));
    let [first, second] = trial.periods[..] else { panic!("{trial:?}") };
    assert_eq!(trial.duration, Some(first.duration.unwrap() + second.duration.unwrap()));
}

#[test]
fn worker_slots_are_distinct_across_processes_and_reused() {
    let (_directory, path) = new_path();
    let [mut first, mut second] = [(); 2].map(|()| open_store(&path));
    let rules = Rules { budget: Some(9), workers: Some(2), ..Rules::default() };
    let [mut first_run, mut second_run] =
        [(); 2].map(|()| Run::new(&first, rules.clone()).unwrap());
    for _ in 0..2 {
        first_run.step(&mut first).unwrap();
        second_run.step(&mut second).unwrap();
    }
    assert_eq!(first_run.step(&mut first).unwrap(), Step::Wait);
    second_run.finish(&mut second, 1, Completion::Returned(1.0.into())).unwrap();
    drop(first);
    assert_eq!(second_run.step(&mut second).unwrap(), Step::Evaluate(0));
    let slots = Vec::from_iter(second.trials().iter().map(Trial::worker_slot));
    assert_eq!(slots, [0, 1, 2, 3].map(Some));
    second_run.finish(&mut second, 3, Completion::Failed("no".into())).unwrap();
    assert_eq!(second_run.step(&mut second).unwrap(), Step::Evaluate(2));
    assert_eq!(second.trials()[2].worker_slot(), Some(1));
}

/// Counts the iterators that are alive.
struct LiveGuard<'a>(&'a AtomicUsize);

impl Drop for LiveGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn search_prunes_within_cost_budget_and_drops_iterators() {
    for (workers, max_paused) in [(1, 0), (3, 2)] {
        let (live_count, mut observed) = (AtomicUsize::new(0), BTreeSet::new());
        let found = Search::without_budget(&square())
            .settings(make_curve_settings(Method::Auto))
            .cost_budget(160.0)
            .workers(workers)
            .max_paused(max_paused)
            .observe(|_, trial| assert!(observed.insert(trial.number)))
            .minimize_steps(|trial| {
                assert!(live_count.fetch_add(1, SeqCst) < workers + max_paused);
                let guard = LiveGuard(&live_count);
                train(trial).inspect(move |_| _ = &guard)
            })
            .unwrap();
        let trials = found.study.trials();
        assert_eq!((found.ending, observed.len()), (Ending::Budget, trials.len()));
        assert!(trials.iter().any(|trial| trial.state() == State::Pruned));
        assert!((160.0..168.0).contains(&found.study.spent_cost()));
        assert!(
            trials.iter().all(|trial| trial.value() == train(trial).nth(trial.curve.len() - 1))
        );
        assert!(trials.iter().all(|trial| trial.worker_slot() < Some(workers)));
    }
}

#[test]
fn resumed_search_with_curves_equals_uninterrupted_one() {
    let (_directory, path) = new_path();
    let create_search = |budget| Search::new(&square(), budget).seed(1).max_steps(MAX_STEPS);
    let expected = create_search(24).minimize_steps(train).unwrap();
    create_search(18).store(&path).minimize_steps(train).unwrap();
    let resumed = create_search(24).store(&path).minimize_steps(train).unwrap();
    assert_eq!(record(&resumed.study), record(&expected.study));

    let copy = Study::restore(square(), &expected.study.snapshot().unwrap()).unwrap();
    let [original, copy] = [expected.study, copy].map(|mut study| {
        advance(&mut study, 6);
        record(&study)
    });
    assert_eq!(original, copy);
}

#[test]
fn told_cost_limits_run_and_sets_progress() {
    let mut study = study(&square(), Method::Sobol);
    assert_refused(Run::new(&study, Rules::default()), "the run would never end");
    let rules = Rules { budget: Some(100), cost_budget: Some(10.0), ..Rules::default() };
    let mut run = Run::new(&study, rules).unwrap();
    let with_cost = |value: f64, cost| Outcome { cost: Some(cost), ..value.into() };
    let completions = [
        Completion::Returned(with_cost(1.0, 2.0)),
        Completion::Returned(with_cost(f64::NAN, 4.0)),
        Completion::Failed("costs the mean".into()),
    ];
    for (number, completion) in completions.into_iter().enumerate() {
        assert_eq!(run.step(&mut study).unwrap(), Step::Evaluate(number));
        assert_refused(study.tell(number, with_cost(1.0, -1.0)), "`cost` must be finite");
        run.finish(&mut study, number, completion).unwrap();
    }
    let progress = run.get_progress(&study);
    assert_eq!((progress.unit, progress.fraction()), (ProgressUnit::Cost, Some(0.9)));
    assert_eq!([(); 2].map(|()| run.step(&mut study).unwrap()), [Step::Evaluate(3), Step::Wait]);
    run.finish(&mut study, 3, Completion::Returned(with_cost(1.0, 1.0))).unwrap();
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::Budget));
    assert_eq!(
        record(&Study::restore(square(), &study.snapshot().unwrap()).unwrap()),
        record(&study)
    );
}

#[test]
fn imported_rows_keep_pruning_curve_and_time_as_cost() {
    let timed = Settings { time_as_cost: true, ..settings(Method::Sobol) };
    let mut study = Study::new(square(), timed).unwrap();
    let row = Record {
        is_pruned: true,
        reports: vec![(10, 3.0.into()), (20, 2.0.into())],
        duration: Some(std::time::Duration::from_millis(2500)),
        ..Record::new(square().sample(0).unwrap(), Ok(2.0.into()))
    };
    let backwards = Record { reports: vec![(2, 1.0.into()), (1, 1.0.into())], ..row.clone() };
    assert_refused(study.record_all([row.clone(), backwards]), "row 1: step 1 is below");
    study.record_all([row]).unwrap();
    let trial = &study.trials()[0];
    assert_eq!((trial.state(), trial.curve.steps()), (State::Pruned, &[10, 20][..]));
    assert_eq!((trial.cost(), study.cost_unit()), (2.5, CostUnit::Seconds));
}

#[test]
fn low_fidelity_trial_is_not_best_and_meets_no_target() {
    let mesh = Param::fidelity("mesh", [20, 400], Some(&[1.0, 50.0])).unwrap();
    let space = space([Param::float("x", 0.0, 1.0), mesh]);
    let mut study = study(&space, Method::Sobol);
    study.add(&space.point(&[0.5, 0.0]).unwrap(), -1.0).unwrap();
    assert!(Ending::Budget.describe(&study).unwrap().contains("no trial at full fidelity"));
    let x0 = vec![study.trials()[0].params.clone()];
    let mut run = Run::new(&study, Rules { target: Some(0.0), x0, ..Rules::default() }).unwrap();
    assert_eq!(run.step(&mut study).unwrap(), Step::Evaluate(1));
    assert_ne!(study.trials()[1].origin, Origin::Given, "the study holds x0");
    study.add(&space.point(&[0.5, 1.0]).unwrap(), 3.0).unwrap();
    assert_eq!((study.best().unwrap().number, study.spent_cost()), (2, 51.0));
}
