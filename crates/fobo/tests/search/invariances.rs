//! Changes to a problem that the search must not notice.

use fobo::{Constraint, Goal, Linear, Measure, Param};

use super::*;

/// Rounding grows along a search, so the exact tests compare its first trials.
const TRIAL_COUNT: usize = 7;

fn measure(
    (value, gradient): (f64, Vec<f64>),
    scale: f64,
    shift: f64,
    has_gradient: bool,
) -> Measure {
    let gradient = has_gradient.then(|| gradient.iter().map(|g| scale * g).collect());
    Measure { value: scale * value + shift, gradient, ..Measure::default() }
}

fn evaluate_disc(x: &[f64]) -> (f64, Vec<f64>) {
    (x.iter().map(|x| x * x).sum::<f64>() - 0.1, x.iter().map(|x| 2.0 * x).collect())
}

#[track_caller]
fn assert_same_points(expected: &Study, actual: &Study, unit: f64) {
    for (a, b) in expected.trials().iter().zip(actual.trials()) {
        let converted = Vec::from_iter(b.params.iter().map(|x| x / unit));
        assert!(distance(&a.params, &converted) < 1e-3, "trial {}: {a:?} and {b:?}", a.number);
    }
}

/// The median number of trials after which the best value is below `target`.
fn count_trials_to<O: Into<Outcome>>(
    space: &Space,
    target: f64,
    objective: impl Fn(&Params) -> O,
) -> f64 {
    compute_median(|seed| {
        let mut study = Study::new(space.clone(), make_settings(Method::Auto, seed)).unwrap();
        while study.best().is_none_or(|best| best.value() >= Some(target))
            && study.trials().len() < 200
        {
            let trial = study.ask().unwrap().clone();
            study.tell(trial.number, objective(&trial.params)).unwrap();
        }
        study.trials().len() as f64
    })
}

#[test]
fn affine_objective_and_scaled_constraint_give_same_points() {
    for (has_gradient, is_constrained) in
        [(false, false), (true, false), (false, true), (true, true)]
    {
        let run = |scale: f64, shift: f64, constraint_scale: f64| {
            let goals = vec![if scale > 0.0 { Goal::Minimize } else { Goal::Maximize }];
            let settings = Settings { goals, ..make_settings(Method::Auto, 1) };
            run_study(&make_cube(3), settings, TRIAL_COUNT, |x| {
                let outcome = Outcome::from(measure(quartic(x), scale, shift, has_gradient));
                let disc = measure(evaluate_disc(x), constraint_scale, 0.0, has_gradient);
                if is_constrained {
                    outcome.subject_to(Constraint::at_most_zero(disc))
                } else {
                    outcome
                }
            })
        };
        let expected = run(1.0, 0.0, 1.0);
        for actual in [run(1e3, -5e4, 1.0), run(-1.0, 0.0, 1.0), run(1.0, 0.0, 1e-6)] {
            assert_same_points(&expected, &actual, 1.0);
        }
    }
}

#[test]
fn parameter_units_give_same_points() {
    for (low, has_gradient) in [(-1.0, false), (-1.0, true), (0.1, true)] {
        let run = |unit: f64| {
            let space = Space::from_bounds(&[(low * unit, 2.0 * unit); 3]).unwrap();
            run_study(&space, make_settings(Method::Auto, 1), TRIAL_COUNT, |x| {
                let (value, gradient) = quartic(&Vec::from_iter(x.iter().map(|x| x / unit)));
                measure(
                    (value, gradient.iter().map(|g| g / unit).collect()),
                    1.0,
                    0.0,
                    has_gradient,
                )
            })
        };
        assert_same_points(&run(1.0), &run(1e-5), 1e-5);
    }
}

#[test]
fn parameter_order_does_not_change_trial_count() {
    // A taut string, whose points are declared in order or by a stride.
    let count = |stride: usize| {
        let energy = |x: &[Dual]| {
            let gap = |i: usize| x[i * stride % 12] - 0.5 * (0.5 * i as f64).sin() - 0.2;
            (1..12).map(|i| (gap(i) - gap(i - 1)).powi(2)).sum::<Dual>() + gap(0).powi(2)
        };
        count_trials_to(&make_cube(12), 1e-6, |x| Dual::gradient(x, energy))
    };
    assert_below((count(1) - count(5)).abs(), 1.5);
}

#[test]
fn inactive_constraint_or_irrelevant_boolean_costs_at_most_a_quarter() {
    let floats = (0..4).map(|i| Param::float(format!("x{i}"), -1.0, 1.0));
    let with_boolean = Space::new(floats.chain([Param::choice("flag", ["no", "yes"])])).unwrap();
    for has_gradient in [false, true] {
        let objective = |x: &Params| measure(quartic(&x[..4]), 1.0, 0.0, has_gradient);
        let limit = 1.25 * count_trials_to(&make_cube(4), 1e-4, objective) + 0.5;
        assert_below(count_trials_to(&with_boolean, 1e-4, objective), limit);
        let constrained = |x: &Params| {
            let slack = measure(evaluate_disc(x), 1.0, -100.0, has_gradient);
            Outcome::from(objective(x)).subject_to(Constraint::at_most_zero(slack))
        };
        assert_below(count_trials_to(&make_cube(4), 1e-4, constrained), limit);
    }
}

#[test]
fn known_linear_constraint_is_as_fast_as_measured() {
    // A stepped cantilever of fixed volume, whose optimum follows from Lagrange's conditions.
    let weights = Vec::from_iter((1..=10).map(|i| f64::from(3 * i * (i - 1) + 1)));
    let compliance =
        |x: &[Dual]| x.iter().zip(&weights).map(|(&x, &w)| w / x.powi(3)).sum::<Dual>();
    let target = 1.0001 * weights.iter().map(|w| w.powf(0.25)).sum::<f64>().powi(4) / 1000.0;
    let space = Space::from_bounds(&[(0.1, 4.0); 10]).unwrap();
    let measured = count_trials_to(&space, target, |x| {
        let volume = Dual::gradient(x, |x| x.iter().copied().sum::<Dual>() - 10.0);
        Outcome::from(Dual::gradient(x, compliance))
            .subject_to(Constraint::equal_to_zero(volume, 1e-6))
    });
    let names = space.params().iter().map(|param| (param.name.as_str(), 1.0));
    let known = space.clone().subject_to(Linear::equal_to(names, 10.0)).unwrap();
    assert_below(
        count_trials_to(&known, target, |x| Dual::gradient(x, compliance)),
        measured + 0.5,
    );
    assert_below(measured, 30.0);
}
