//! Pruning, fidelities and told costs save cost, and the guarantee holds in cost when they lie.

use fobo::{Constraint, Goal, Origin, Param, Search, State, Trial};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const STEP_COUNT: u64 = 12;

fn run_curves<O: Into<Outcome>>(
    space: &Space,
    settings: Settings,
    cost_budget: f64,
    get_report: impl Fn(&Params, u64) -> O,
) -> Study {
    let settings = Settings { max_steps: Some(STEP_COUNT), ..settings };
    let mut study = Study::new(space.clone(), settings).unwrap();
    while study.spent_cost() < cost_budget {
        let Ok(Trial { number, params, .. }) = study.ask().cloned() else { break };
        let is_pruned = (1..=STEP_COUNT).any(|step| {
            study.report_step(number, Some(step), get_report(&params, step)).unwrap();
            study.should_prune(number).unwrap()
        });
        if is_pruned { study.prune(number) } else { study.tell_best_report(number) }.unwrap();
    }
    study
}

fn count_pruned(study: &Study) -> usize {
    study.trials().iter().filter(|trial| trial.state() == State::Pruned).count()
}

fn add_fidelity(dim: usize, costs: &[f64]) -> Space {
    let numbers = (0..dim).map(|index| Param::float(format!("x{index}"), -1.0, 1.0));
    let level = Param::fidelity("level", 0..costs.len(), Some(costs)).unwrap();
    Space::new(numbers.chain([level])).unwrap()
}

/// After each trial, the complete Sobol trials at full fidelity are a prefix of `baseline`, and have
/// cost a tenth of the total less one `full_cost`.
fn assert_guarantee(study: &Study, baseline: &Study, full_cost: f64) {
    let mut total = 0.0;
    for (index, trial) in study.trials().iter().enumerate() {
        total += trial.cost();
        let required_count = ((total / 10.0 - full_cost) / full_cost).ceil().max(0.0) as usize;
        for required in &baseline.trials()[..required_count] {
            let is_match =
                |trial: &Trial| trial.params == required.params && trial.state() == State::Complete;
            assert!(study.trials()[..=index].iter().any(is_match), "at a cost of {total}");
        }
    }
    let mut sobol = study.trials().iter().filter(|trial| trial.origin == Origin::Sobol);
    assert!(sobol.all(|trial| trial.state() == State::Complete && trial.params.is_full_fidelity()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn guarantee_holds_when_curves_lie(seed: u64, is_grid: bool, early_factor in -3.0..0.0) {
        let grid = Space::new([Param::int("a", -4, 4), Param::int("b", -3, 3)]).unwrap();
        let space = if is_grid { grid } else { make_cube(2) };
        let baseline = run_study(&space, make_settings(Method::Sobol, seed), 6, |_| 0.0);
        let get_report = |x: &Params, step| match step {
            STEP_COUNT => quartic(x).0 - 1e4,
            _ => early_factor * quartic(x).0,
        };
        let study = run_curves(&space, make_settings(Method::Auto, seed), 400.0, get_report);
        assert_guarantee(&study, &baseline, STEP_COUNT as f64);
    }

    #[test]
    fn guarantee_holds_when_fidelities_lie(seed: u64, low_factor in -3.0..0.0) {
        let space = add_fidelity(2, &[1.0, 3.0, 8.0]);
        let baseline = run_study(&space, make_settings(Method::Sobol, seed), 6, |_| 0.0);
        let objective = |x: &Params| quartic(&x[..2]).0 * if x.is_full_fidelity() { 1.0 } else { low_factor };
        let study = run_study(&space, make_settings(Method::Auto, seed), 50, objective);
        assert_guarantee(&study, &baseline, 8.0);
        prop_assert!(study.best().unwrap().params.is_full_fidelity());
    }
}

#[test]
fn informative_curves_are_pruned_and_slow_starters_are_not() {
    let run = |get_report: fn(&Params, u64) -> f64| {
        run_curves(&make_cube(3), make_settings(Method::Auto, 0), 360.0, get_report)
    };
    let informative = run(|x, step| quartic(x).0 + 1.0 / step as f64);
    // Without pruning, the budget pays for 30 trials.
    assert!(informative.trials().len() > 40, "{} trials", informative.trials().len());
    assert_below(quartic(&informative.best().unwrap().params).0, 0.02);

    // The better a point ends, the worse it starts.
    let crossing = run(|x, step| {
        let (value, progress) = (quartic(x).0.min(5.0), step as f64 / STEP_COUNT as f64);
        progress * value + (1.0 - progress) * (20.0 - value)
    });
    assert_below(get_best_value(&crossing), 0.05);
}

#[test]
fn pruning_does_not_depend_on_the_units_of_the_result() {
    let list_step_counts = |to_result: fn(f64) -> f64| {
        let mut study = Study::new(make_cube(2), make_settings(Method::Auto, 1)).unwrap();
        let run_trial = |_| {
            let Trial { number, params, .. } = study.ask().unwrap().clone();
            let get_report = |step: u64| quartic(&params).0 + 1.0 / step as f64;
            let last_step = (1..STEP_COUNT).find(|&step| {
                study.report_step(number, Some(step), get_report(step)).unwrap();
                study.should_prune(number).unwrap()
            });
            match last_step {
                Some(_) => study.prune(number),
                None => study.tell(number, to_result(get_report(STEP_COUNT - 1))),
            }
            .unwrap();
            last_step.unwrap_or(STEP_COUNT)
        };
        Vec::from_iter((0..16).map(run_trial))
    };
    let conversions: [fn(f64) -> f64; 3] = [|y| y, |y| 100.0 * y + 5.0, |y| y - 1.0];
    let [same, scaled, shifted] = conversions.map(list_step_counts);
    assert!(same.iter().filter(|&&count| count < STEP_COUNT).count() >= 4, "{same:?}");
    assert_eq!([&scaled, &shifted], [&same; 2]);
}

#[test]
fn constraints_and_several_objectives_are_pruned() {
    let constrained =
        run_curves(&make_cube(2), make_settings(Method::Auto, 0), 240.0, |x, step| Outcome {
            constraints: vec![Constraint::at_most_zero(x[0])],
            ..(quartic(x).0 + 1.0 / step as f64).into()
        });
    assert!(count_pruned(&constrained) >= 5);
    assert_below(distance(&constrained.best().unwrap().params, &[0.0, 0.3]), 0.2);

    let settings = Settings { goals: vec![Goal::Minimize; 2], ..make_settings(Method::Auto, 0) };
    let front = run_curves(&make_cube(3), settings, 300.0, |x, step| {
        let to_loss = |center| (distance(x, &[center; 3]) + 1.0 / step as f64).into();
        Outcome { objectives: [0.1, 0.2].map(to_loss).into(), ..Outcome::default() }
    });
    assert!(count_pruned(&front) >= 3, "{} pruned", count_pruned(&front));
}

#[test]
fn faithful_low_fidelity_saves_cost() {
    let objective = |x: &[f64], bias: f64| quartic(&x[..4]).0 + bias * (1.0 + 0.02 * x[0]);
    let with_fidelity = compute_median(|seed| {
        let search =
            Search::without_budget(&add_fidelity(4, &[1.0, 50.0])).cost_budget(400.0).seed(seed);
        let found =
            search.minimize(|t| objective(&t.params, f64::from(!t.params.is_full_fidelity())));
        get_best_value(&found.unwrap().study)
    });
    assert_below(with_fidelity, 0.1 * run_median_best(&make_cube(4), 8, |x| objective(x, 0.0)));
}

#[test]
fn told_cost_steers_towards_cheap_points() {
    let space =
        Space::new([Param::log_float("a", 0.1, 10.0), Param::log_float("size", 1.0, 1e3)]).unwrap();
    let compute_log_size = |is_told: bool| {
        compute_median(|seed| {
            let study = run_study(&space, make_settings(Method::Auto, seed), 12, |x| Outcome {
                cost: is_told.then_some(x[1]),
                ..(x[0].ln() - 1.0).powi(2).into()
            });
            let global = study.trials().iter().filter(|trial| trial.origin == Origin::Global);
            global.clone().map(|trial| trial.params[1].ln()).sum::<f64>() / global.count() as f64
        })
    };
    assert_below(compute_log_size(true), compute_log_size(false) - 1.0);
}
