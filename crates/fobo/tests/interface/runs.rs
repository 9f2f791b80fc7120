//! Whole searches, and the rules that end them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use fobo::{
    Constraint, Ending, Error, Linear, Method, Origin, Outcome, Param, Rules, Run, Search, State,
    Step, Trial, maximize, minimize,
};

use crate::{assert_refused, bowl, new_path, record, settings, space, square, study};

fn search<'a>(budget: usize) -> Search<'a> {
    Search::new(&square(), budget).settings(settings(Method::Sobol))
}

fn unwrap_stopped(result: fobo::Result<fobo::Found>) -> (String, Vec<Trial>) {
    match result.unwrap_err() {
        Error::Stopped { cause, trials } => (cause.to_string(), trials),
        other => panic!("{other}"),
    }
}

#[test]
fn best_trial_follows_goal() {
    let values =
        |found: &fobo::Found| Vec::from_iter(found.study.trials().iter().flat_map(Trial::value));
    let low = minimize(bowl, &square(), 8).unwrap();
    assert_eq!(values(&low).into_iter().reduce(f64::min), low.best.unwrap().value());
    assert_eq!(low.message, "the budget is spent after 8 trials");
    let high = maximize(bowl, &square(), 8).unwrap();
    assert_eq!(values(&high).into_iter().reduce(f64::max), high.best.unwrap().value());
}

#[test]
fn ending_names_stopping_rule() {
    let found = search(1000).target(3.0).maximize(|trial| trial.number as f64).unwrap();
    assert_eq!((found.ending, found.study.trials().len()), (Ending::Target, 4));

    let found = minimize(bowl, &space([Param::int("n", 0, 3)]), 10).unwrap();
    assert_eq!(found.message, "the space is used up after 4 trials");
}

#[test]
fn time_limit_lets_running_trial_finish() {
    let mut study = study(&square(), Method::Sobol);
    let rules = Rules {
        budget: Some(1000),
        time_limit: Some(Duration::from_millis(1)),
        ..Rules::default()
    };
    let mut run = Run::new(&study, rules).unwrap();
    study.claim(1000).unwrap();
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!(run.step(&mut study).unwrap(), Step::Wait);
    study.tell(0, 1.0).unwrap();
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::TimeLimit));
    assert_eq!(
        Ending::TimeLimit.describe(&study).unwrap(),
        "the time limit is reached after 1 trial"
    );
}

#[test]
fn abandoned_x0_is_evaluated_again_once_in_each_run() {
    let (mut study, start) = (study(&square(), Method::Sobol), square().sample(7).unwrap());
    let rules = Rules { budget: Some(5), x0: vec![start.clone()], ..Rules::default() };
    let mut run = Run::new(&study, rules.clone()).unwrap();
    for _ in 0..3 {
        assert_eq!(run.step(&mut study).unwrap(), Step::Evaluate(0));
        study.release(0).unwrap();
    }
    assert_eq!(run.step(&mut study).unwrap(), Step::Evaluate(1));
    assert_eq!(Run::new(&study, rules).unwrap().step(&mut study).unwrap(), Step::Evaluate(2));
    let trials = study.trials().iter().map(|trial| (trial.is_abandoned(), trial.params == start));
    assert!(trials.eq([(true, true), (false, false), (false, true)]));
}

#[test]
fn abandoned_point_of_finite_space_is_proposed_again() {
    let mut study = study(&space([Param::int("n", 0, 1)]), Method::Sobol);
    study.claim(2).unwrap();
    study.release(0).unwrap();
    study.claim(0).unwrap();
    let points = [(); 2].map(|()| study.ask().unwrap().params[0]);
    assert!(study.trials()[0].is_abandoned() && points[0] != points[1]);
}

#[test]
fn failed_x0_is_evaluated_after_objective_is_repaired() {
    let ((_directory, path), start) = (new_path(), square().point(&[0.3, 0.3]).unwrap());
    let search = || search(12).store(&path).x0(start.clone());
    assert!(search().minimize(|_| Err::<f64, _>("broken")).is_err());
    let best = search().minimize(|trial| bowl(&trial.params)).unwrap().best.unwrap();
    assert_eq!((best.number, best.value()), (8, Some(0.0)));
}

#[test]
fn x0_is_projected_onto_linear_constraints() {
    let space = square().subject_to(Linear::equal_to([("x0", 1.0), ("x1", 1.0)], 0.5)).unwrap();
    let search = Search::new(&space, 1).x0(space.point(&[1.0, 0.5]).unwrap());
    let best = search.minimize(|_| 1.0).unwrap().best.unwrap();
    assert!((best.params[0] - 0.5).abs() < 1e-9 && best.params[1].abs() < 1e-9, "{best:?}");
}

#[test]
fn infeasible_trial_does_not_reach_target() {
    let infeasible = |_: &Trial| Outcome::from(0.0).subject_to(Constraint::at_most_zero(1.0));
    let found = search(3).target(1.0).minimize(infeasible).unwrap();
    assert!(found.best.is_none() && found.message.ends_with("3 trials, but no trial is feasible"));
}

#[test]
fn initial_errors_stop_run_but_nan_does_not() {
    let (message, trials) = unwrap_stopped(search(50).minimize(|_| Err::<f64, _>("no licence")));
    assert!(message.contains("first trials all failed") && message.contains("no licence"));
    assert_eq!(trials.len(), 8);

    let (message, trials) = unwrap_stopped(search(50).minimize(|_| f64::NAN));
    assert!(message.starts_with("no trial succeeded") && trials.len() == 50);

    let found = search(50).minimize(|trial| if trial.number == 7 { Ok(1.0) } else { Err("no") });
    assert_eq!(found.unwrap().study.trials().len(), 50);
}

#[test]
fn x0_is_evaluated_first_and_once() {
    let ((_directory, path), start) = (new_path(), square().point(&[0.5, 0.25]).unwrap());
    for budget in [2, 4] {
        let found = search(budget).store(&path).x0(start.clone()).minimize(|t| bowl(&t.params));
        let study = found.unwrap().study;
        let given = study.trials().iter().filter(|trial| trial.origin == Origin::Given);
        assert!(given.map(|trial| (trial.number, &trial.params)).eq([(0, &start)]));
        assert_eq!(study.trials().len(), budget);
    }
}

#[test]
fn invalid_rules_are_refused() {
    let out_of_bounds =
        fobo::Space::from_bounds(&[(0.0, 9.0); 2]).unwrap().point(&[5.0, 0.0]).unwrap();
    assert_refused(
        search(5).x0(out_of_bounds).minimize(|_| 1.0),
        "x0: parameter \"x0\": 5 is not in",
    );
    assert_refused(search(0).minimize(|_| 1.0), "budget");
    assert_refused(search(5).workers(0).minimize(|_| 1.0), "workers");
    assert_refused(search(5).target(f64::NAN).minimize(|_| 1.0), "target");
}

#[test]
fn idle_worker_does_not_wait_for_slow_worker() {
    let (sender, receiver) = channel();
    let (receiver, mut order) = (Mutex::new(receiver), Vec::new());
    let search = search(10).workers(2).observe(|_, trial| {
        order.push(trial.number);
        if trial.number == 9 {
            sender.send(()).unwrap();
        }
    });
    let found = search.minimize(|trial| match trial.number {
        0 => receiver.lock().unwrap().recv_timeout(Duration::from_secs(60)).map(|()| 0.0),
        _ => Ok(1.0),
    });
    assert_eq!(found.unwrap().best.unwrap().number, 0);
    assert_eq!(order, [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]);
}

#[test]
fn panic_loses_no_other_trial() {
    let barrier = Barrier::new(3);
    let (message, trials) = unwrap_stopped(search(3).workers(3).minimize(|trial| {
        barrier.wait();
        assert!(trial.number != 1, "out of range");
        std::thread::sleep(Duration::from_millis(50));
        1.0
    }));
    assert_eq!(message, "the objective panicked in trial 1: out of range");
    assert!(trials.iter().map(Trial::state).eq([State::Complete, State::Running, State::Complete]));
}

#[test]
fn run_resumed_after_panic_equals_uninterrupted_run() {
    let ((_directory, path), calls) = (new_path(), AtomicUsize::new(0));
    let flaky = |trial: &Trial| {
        assert_ne!(calls.fetch_add(1, Ordering::Relaxed), 9);
        bowl(&trial.params)
    };
    let search = || Search::new(&square(), 16).seed(5);
    assert!(search().store(&path).minimize(flaky).is_err());
    let resumed = search().store(&path).minimize(flaky).unwrap().study;
    assert_eq!(record(&resumed), record(&search().minimize(|t| bowl(&t.params)).unwrap().study));
    assert_eq!((resumed.resumed(), calls.into_inner()), (10, 17));
}

#[test]
fn consecutive_abandoned_trials_end_run() {
    let mut study = study(&square(), Method::Sobol);
    let mut run = Run::new(&study, Rules { budget: Some(2), ..Rules::default() }).unwrap();
    let mut attempts = Vec::new();
    while let Step::Evaluate(number) = run.step(&mut study).unwrap() {
        attempts.push(number);
        study.release(number).unwrap();
    }
    assert_eq!(attempts, [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]);
    assert_eq!(run.step(&mut study).unwrap(), Step::Done(Ending::WorkersDie));
    assert_refused(Ending::WorkersDie.describe(&study), "workers keep dying");
}
