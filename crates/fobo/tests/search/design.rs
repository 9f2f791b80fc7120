//! Measured constraints and several objectives.

use fobo::{Constraint, Goal, Measure};

use super::*;

fn measure(x: &Params, gradients: bool, function: impl Fn(&[Dual]) -> Dual) -> Measure {
    let measure = Dual::gradient(x, function);
    if gradients { measure } else { measure.value.into() }
}

#[test]
fn gramacys_toy_problem_is_solved_in_forty_trials() {
    let toy = |x: &Params| {
        let wave = (std::f64::consts::TAU * (x[0] * x[0] - 2.0 * x[1])).sin();
        Outcome::from(x[0] + x[1])
            .subject_to(Constraint::at_most_zero(1.5 - x[0] - 2.0 * x[1] - 0.5 * wave))
            .subject_to(Constraint::at_most_zero(x[0] * x[0] + x[1] * x[1] - 1.5))
    };
    assert_below(run_median_best(&Space::from_bounds(&[(0.0, 1.0); 2]).unwrap(), 40, toy), 0.601);
}

#[test]
fn search_converges_onto_an_active_constraint() {
    for (gradients, trials) in [(false, 45), (true, 20)] {
        let actual = run_median_best(&make_cube(3), trials, |x| {
            let inside =
                measure(x, gradients, |x| x.iter().map(|x| x.powi(2)).sum::<Dual>() - 0.75);
            let sum = measure(x, gradients, |x| x.iter().copied().sum());
            Outcome::from(sum).subject_to(Constraint::at_most_zero(inside))
        });
        assert!((-1.5..-1.499).contains(&actual), "{actual}");
    }
}

#[test]
fn constraint_margin_keeps_convergence_superlinear() {
    let study = run_study(&make_cube(3), make_settings(Method::Auto, 0), 9, |x| {
        let inside = measure(x, true, |x| x.iter().map(|x| x.powi(2)).sum::<Dual>() - 0.75);
        Outcome::from((x.iter().sum::<f64>(), vec![1.0; 3]))
            .subject_to(Constraint::at_most_zero(inside))
    });
    assert_below(get_best_value(&study) + 1.5, 1e-8);
}

#[test]
fn equality_is_met_within_its_tolerance() {
    for gradients in [false, true] {
        let actual = run_median_best(&make_cube(2), 40, |x| {
            let circle = measure(x, gradients, |x| x[0].powi(2) + x[1].powi(2) - 0.5);
            let sum = measure(x, gradients, |x| x[0] + x[1]);
            Outcome::from(sum).subject_to(Constraint::equal_to_zero(circle, 1e-4))
        });
        assert!((-1.0002..-0.995).contains(&actual), "{actual}");
    }
}

#[test]
fn small_feasible_region_is_sought_first() {
    for method in MODELS {
        let study = run_study(&make_cube(4), make_settings(method, 0), 40, |x| {
            Outcome::from(x[0])
                .subject_to(Constraint::at_most_zero(distance(x, &[0.6; 4]).powi(2) - 0.04))
        });
        assert!((0.4..0.5).contains(&get_best_value(&study)), "{method:?}");
    }
}

#[test]
fn constrained_front_is_filled_better_than_by_sobol() {
    let volume = |method, gradients| {
        let settings =
            Settings { goals: vec![Goal::Minimize, Goal::Maximize], ..make_settings(method, 0) };
        let study = run_study(&make_cube(4), settings, 40, |x| {
            let from =
                |at: f64| move |x: &[Dual]| x.iter().map(|&x| (x - at).powi(2)).sum::<Dual>();
            let objectives =
                vec![measure(x, gradients, from(0.5)), measure(x, gradients, |x| -from(-0.5)(x))];
            Outcome { objectives, ..Outcome::default() }
                .subject_to(Constraint::at_most_zero(x[0] - 0.3))
        });
        assert!(study.pareto_front().iter().all(|trial| trial.params[0] <= 0.3));
        study.hypervolume(Some(&[4.0, -4.0])).unwrap()
    };
    // The whole unconstrained front has a hypervolume of 40/3.
    for (method, gradients) in [(Method::Auto, false), (Method::Auto, true), (Method::Bo, false)] {
        assert_below(
            40.0 / 3.0 - volume(method, gradients),
            0.5 * (40.0 / 3.0 - volume(Method::Sobol, false)),
        );
    }
}

#[test]
fn front_that_ends_at_a_pole_is_filled() {
    let space = Space::from_bounds(&[(1e-6, 1.0), (0.0, 1.0), (0.0, 1.0)]).unwrap();
    let missing = compute_median(|seed| {
        let settings =
            Settings { goals: vec![Goal::Minimize; 2], ..make_settings(Method::Auto, seed) };
        let study = run_study(&space, settings, 20, |x| {
            let second = Dual::gradient(x, |x| 1.0 - x[0].sqrt() + 4.0 * (x[1] + x[2]));
            Outcome { objectives: vec![Dual::gradient(x, |x| x[0]), second], ..Outcome::default() }
        });
        // The whole front has a hypervolume of 2/3.
        2.0 / 3.0 - study.hypervolume(Some(&[1.0, 1.0])).unwrap()
    });
    assert_below(missing, 0.05);
}

#[test]
fn cost_that_vanishes_where_it_is_infeasible_creates_no_outliers() {
    let actual = run_median_best(&make_cube(3), 40, |x| {
        Outcome::from((x[0] + x[1] - 1.0).max(0.0) + 1e-9 * x[2])
            .subject_to(Constraint::at_most_zero(1.5 - x[0] - x[1] + x[2] * x[2]))
    });
    assert_below(actual, 0.501);
}

/// The median hypervolume that `auto` finds in the unit cube, with every objective minimized.
fn volume<const M: usize>(
    dim: usize,
    trials: usize,
    gradients: bool,
    reference: [f64; M],
    objectives: impl Fn(&[Dual]) -> [Dual; M],
) -> f64 {
    let space = Space::from_bounds(&vec![(0.0, 1.0); dim]).unwrap();
    compute_median(|seed| {
        let settings =
            Settings { goals: vec![Goal::Minimize; M], ..make_settings(Method::Auto, seed) };
        let study = run_study(&space, settings, trials, |x| {
            let objectives = (0..M).map(|m| measure(x, gradients, |x| objectives(x)[m])).collect();
            Outcome { objectives, ..Outcome::default() }
        });
        study.hypervolume(Some(&reference)).unwrap()
    })
}

#[test]
fn front_is_filled_though_its_objectives_vanish_on_whole_faces() {
    for gradients in [false, true] {
        let actual = volume(4, 50, gradients, [1.2; 3], |x| {
            let [up, across] = [x[0], x[1]].map(|x| x * std::f64::consts::FRAC_PI_2);
            let radius = (x[2] - 0.4).powi(2) + (x[3] - 0.7).powi(2) + 1.0;
            [up.cos() * across.cos(), up.cos() * across.sin(), up.sin()].map(|y| y * radius)
        });
        // The whole front is an eighth of the unit sphere, with a hypervolume of 1.204.
        assert_below(1.204 - actual, 0.25);
    }
}
