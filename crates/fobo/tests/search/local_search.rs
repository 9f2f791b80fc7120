//! Local search under each combination of features that once had none.

use fobo::{Constraint, Goal, Measure, Origin, Param, Residuals};

use super::*;

fn run_auto<O: Into<Outcome>>(
    space: &Space,
    count: usize,
    objective: impl FnMut(&Params) -> O,
) -> Study {
    run_study(space, make_settings(Method::Auto, 0), count, objective)
}

fn count_origin(study: &Study, origin: Origin) -> usize {
    study.trials().iter().filter(|trial| trial.origin == origin).count()
}

#[test]
fn optimum_on_predicate_boundary_is_reached() {
    let space = make_cube(3).filtered(|x| distance(x, &[0.0; 3]) < 0.4).unwrap();
    let objective = |x: &Params| (x.iter().sum::<f64>(), vec![1.0; 3]);
    let expected = -0.4 * 3f64.sqrt();
    assert_below(get_best_value(&run_auto(&space, 15, objective)) - expected, 1e-4);
    assert_below(get_best_value(&run_auto(&space, 45, |x| objective(x).0)) - expected, 1e-3);
}

#[test]
fn running_steps_do_not_end_search() {
    let mut study = Study::new(make_cube(5), make_settings(Method::Auto, 0)).unwrap();
    for _ in 0..15 {
        let batch = Vec::from_iter((0..4).map(|_| study.ask().unwrap().clone()));
        batch
            .iter()
            .for_each(|trial| _ = study.tell(trial.number, quartic(&trial.params)).unwrap());
    }
    assert_below(get_best_value(&study), 1e-8);
}

#[test]
fn local_minimum_of_violation_is_left() {
    // The violation has a positive local minimum at −0.2, downhill from the center.
    let study = run_auto(&make_cube(1), 30, |x| {
        let violation = |x: &[Dual]| (x[0] + 0.2).powi(2) * (0.7 - x[0]) + 0.01;
        Outcome::from((x[0], vec![1.0]))
            .subject_to(Constraint::at_most_zero(Dual::gradient(x, violation)))
    });
    assert_below(get_best_value(&study), 0.713);
}

#[test]
fn initial_design_steps_along_every_axis() {
    let mut study = Study::new(make_cube(12), make_settings(Method::Auto, 0)).unwrap();
    for offset in [0.0, 0.5] {
        study.add(&make_cube(12).point(&[offset; 12]).unwrap(), offset).unwrap();
    }
    for _ in 0..13 {
        let number = study.ask().unwrap().number;
        study.tell(number, 1.0).unwrap();
    }
    let steps = Vec::from_iter(study.trials().iter().filter(|trial| trial.origin == Origin::Start));
    assert!((0..12).all(|axis| steps.iter().any(|trial| trial.params[axis] != 0.0)));
}

#[test]
fn wide_integer_ranges_are_searched_locally() {
    let space =
        Space::new(["a", "b", "c"].map(|name| Param::int(name, -1_000_000, 1_000_000))).unwrap();
    let study = run_auto(&space, 70, |p| quartic(&Vec::from_iter(p.iter().map(|x| x / 1e6))).0);
    assert_below(get_best_value(&study), 1e-5);
}

#[test]
fn missing_partial_derivative_in_many_dimensions_is_searched() {
    let study = run_auto(&make_cube(45), 70, |x| {
        let (value, mut gradient) = quartic(x);
        gradient[44] = f64::NAN;
        (value, gradient)
    });
    assert_below(get_best_value(&study), 1e-2);
}

#[test]
fn front_with_many_gradients_gets_local_steps() {
    let settings = Settings { goals: vec![Goal::Minimize; 2], ..make_settings(Method::Auto, 0) };
    let study = run_study(&make_cube(30), settings, 30, |x| {
        let from = |at: f64| {
            Dual::gradient(x, |x| x.iter().map(|&x| (x - at).powi(2)).sum::<Dual>() / 30.0)
        };
        Outcome { objectives: vec![from(0.7), from(0.2)], ..Outcome::default() }
    });
    assert!(count_origin(&study, Origin::Local) > 0);
    // The true front dominates 5/6 of the box below (0.25, 0.25).
    assert_below(0.7 * 0.0625, study.hypervolume(Some(&[0.25, 0.25])).unwrap());
}

#[test]
fn wrong_constraint_gradient_is_reported_by_name() {
    let mut study = run_auto(&make_cube(3), 50, |x| {
        let wrong = Measure::from((x.iter().sum::<f64>() - 0.3, vec![-1.0; 3]));
        Outcome::from(quartic(x)).subject_to(Constraint::at_most_zero(wrong))
    });
    assert!(matches!(&study.take_warnings()[..], [warning] if warning.contains("constraint 0")));
    assert_below(get_best_value(&study), 0.25);
}

#[test]
fn residuals_are_fitted_faster_than_their_sum() {
    let evaluate = |x: &Params| {
        let times = (0..20).map(|i| 0.2 * f64::from(i));
        let values =
            times.clone().map(|t| x[0] * (x[1] * t).exp() + x[2] - 0.8 * (-0.6 * t).exp() - 0.1);
        let rows = times.flat_map(|t| [(x[1] * t).exp(), x[0] * t * (x[1] * t).exp(), 1.0]);
        Residuals { values: values.collect(), jacobian: Some(rows.collect()) }
    };
    let space = Space::from_bounds(&[(0.0, 3.0), (-2.0, 0.0), (-1.0, 1.0)]).unwrap();
    assert_below(get_best_value(&run_auto(&space, 8, evaluate)), 1e-12);
    let values = |x: &Params| Residuals { jacobian: None, ..evaluate(x) };
    let on_sum =
        get_best_value(&run_auto(&space, 25, |x| Outcome::from(values(x)).objectives[0].value));
    assert_below(get_best_value(&run_auto(&space, 25, values)), 1e-6 * on_sum);
}

#[test]
fn rounding_difference_between_replicates_is_not_noise() {
    let space = Space::new([Param::int("k", 0, 2)]).unwrap();
    for (difference, is_exhausted) in [(1e-15, true), (0.5, false)] {
        let mut study = run_auto(&space, 3, |p| p[0]);
        study.add(&space.point(&[1.0]).unwrap(), 1.0 + difference).unwrap();
        assert_eq!(study.ask().is_err(), is_exhausted);
    }
}

#[test]
fn inactive_parameters_do_not_delay_local_search() {
    let labels = ["a", "b", "c", "d", "e"];
    let make_branch = |label: &'static str| {
        (0..3)
            .map(move |i| Param::log_float(format!("{label}{i}"), 1e-3, 1e3).when("model", [label]))
    };
    let params = labels.into_iter().flat_map(make_branch);
    let space = Space::new([Param::choice("model", labels)].into_iter().chain(params)).unwrap();
    let objective = |p: &Params| {
        let active = p[1..].iter().filter(|x| !x.is_nan());
        p[0] + active.map(|x| (x.log10() - 1.0).powi(2) / 9.0).sum::<f64>()
    };
    let study = run_study(&space, make_settings(Method::Auto, 0), 60, objective);
    assert!(count_origin(&study, Origin::Local) > 0);
    assert_below(run_median_best(&space, 60, objective), 1e-5);
}
