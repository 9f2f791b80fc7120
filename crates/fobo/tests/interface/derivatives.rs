//! Dual numbers and the gradient check, each against the other and against derivatives by hand.

use fobo::{
    Constraint, Dual, GradientCheck, Measure, Method, Outcome, Param, Params, Search, Settings,
    Space, check_gradient,
};

use crate::{assert_refused, settings, space, square};

fn check<O: Into<Outcome>>(point: &Params, function: impl Fn(&Params) -> O) -> GradientCheck {
    check_gradient::<fobo::Error>(point, |point| Ok(function(point).into())).unwrap()
}

fn list_mismatches(check: &GradientCheck) -> Vec<Option<&str>> {
    check.comparisons.iter().filter(|c| !c.agrees).map(|c| c.param.as_deref()).collect()
}

#[test]
fn every_function_of_dual_numbers_matches_finite_differences() {
    let functions: [fn(Dual, Dual) -> Dual; 9] = [
        |x, y| (1.0 - x) * y / (x + 2.0) - 3.0 / y + -x,
        |x, y| x.recip() + y.powi(3) + x.powf(2.5) + y.sqrt() + x.cbrt() + x.pow(y),
        |x, y| x.exp() + y.exp2() + x.exp_m1() + y.ln() + x.ln_1p() + y.log2() + x.log10(),
        |x, y| x.sin() + y.cos() + x.tan() + y.asin() + (x * y).acos() + y.atan() + x.atan2(y),
        |x, y| x.sinh() + y.cosh() + x.tanh() + y.asinh() + (x + 1.0).acosh() + y.atanh(),
        |x, y| (x - y).abs() + 3.0 * (y - x).abs(),
        |x, y| x.max(y) + 2.0 * x.min(y) + x.max(5.0),
        |x, y| [x, y].iter().sum::<Dual>() * [x, y].into_iter().product::<Dual>(),
        |x, y| if x < 0.5 && y > x { x * y } else { y },
    ];
    let point = square().point(&[0.3, 0.7]).unwrap();
    for function in functions {
        let check = check(&point, |point| Dual::gradient(point, |x| function(x[0], x[1])));
        assert!(
            check.comparisons.iter().all(|c| (c.derivative - c.estimate).abs() < 1e-6),
            "{check:?}"
        );
    }
}

#[test]
fn infinite_derivative_affects_neither_value_nor_other_partials() {
    let point = square().point(&[0.0, 0.5]).unwrap();
    let measure = Dual::gradient(&point, |x| x[0].sqrt() + x[0].powf(2.5) + 2.0 * x[1]);
    assert_eq!((measure.value, measure.gradient.unwrap()[1]), (1.0, 2.0));
}

#[test]
fn a_slope_follows_the_direction_of_its_trial() {
    let space =
        space([Param::log_float("x", 0.1, 9.), Param::int("n", 1, 5), Param::float("y", 0., 1.)]);
    let search =
        Search::new(&space, 6).settings(Settings { directional: true, ..settings(Method::Auto) });
    let found =
        search.minimize(|trial| Dual::slope(trial, |x| x[0] * x[1] + x[2].powi(2))).unwrap();
    for trial in found.study.trials() {
        let (x, along) = (&trial.params, trial.direction.as_ref().unwrap());
        let slope = trial.outcome.as_ref().unwrap().objectives[0].slope.unwrap();
        assert!((slope - x[1] * along[0] - 2.0 * x[2] * along[2]).abs() < 1e-9);
    }
}

#[test]
fn the_check_names_the_derivatives_that_are_wrong() {
    let point = Space::from_bounds(&[(-1.0, 1.0); 4]).unwrap().sample(0).unwrap();
    let found = check(&point, |x| {
        let value = x.iter().map(|x| x * x).sum();
        let objective = Outcome::from((value, vec![2.0 * x[0], -2.0 * x[1], 4.0 * x[2], f64::NAN]));
        objective.subject_to(Constraint::at_most_zero((x[0], vec![1.0, 0.0, 0.0, 0.5])))
    });
    assert_eq!(list_mismatches(&found), [Some("x1"), Some("x2"), Some("x3")]);
    assert!(found.to_string().contains("constraint 0 along x3: returned 5e-1"), "{found}");

    for (slope, expected) in [(3.0, vec![]), (2.0, vec![None])] {
        let direction = || Some(vec![1.0, 2.0, 0.0, 0.0]);
        let measure = |x: &Params| Measure { slope: Some(slope), ..(x[0] + x[1]).into() };
        let found = check(&point, |x| Outcome { direction: direction(), ..measure(x).into() });
        assert_eq!(list_mismatches(&found), expected);
    }
}

#[test]
fn check_accepts_badly_scaled_exact_gradients() {
    let space = space([
        Param::log_float("rate", 1e-8, 1.0),
        Param::float("tiny", 0.0, 1e-6),
        Param::float("huge", 0.0, 1e6),
        Param::int("n", 0, 5),
    ]);
    let exact = |x: &Params| {
        Dual::gradient(x, |x| x[0].ln().sin() + (x[1] * 1e6).powi(2) + (x[2] / 1e6).exp())
    };
    let single = |x: &Params| Measure { value: f64::from(exact(x).value as f32), ..exact(x) };
    assert!(check(&space.sample(3).unwrap(), single).passed());
    // A corner, where one derivative is 0.
    assert!(check(&space.point(&[1e-8, 0.0, 1e6, 2.0]).unwrap(), exact).passed());
}

#[test]
fn the_check_needs_a_finite_value_and_a_derivative() {
    let point = square().sample(0).unwrap();
    assert_refused(check_gradient(&point, |_| Ok(1.0.into())), "no derivative");
    assert_refused(check_gradient(&point, |_| Ok(f64::NAN.into())), "returned NaN");
}
