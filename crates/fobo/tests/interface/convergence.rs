//! `gtol`, `ftol`, and what a result says about optimality.

use fobo::{Dual, Ending, Goal, Method, Search, Settings, Space, Trial};

use crate::{assert_refused, settings, square};

const BUDGET: usize = 150;

fn make_search<'a>() -> Search<'a> {
    Search::new(&square(), BUDGET).settings(settings(Method::Auto))
}

/// Smooth and not quadratic, with its minimum of 2 at (0.3, -0.2).
fn compute_loss(x: &[Dual]) -> Dual {
    let (u, v) = (x[0] - 0.3, x[1] + 0.2);
    u.exp() - u + (u + 2.0 * v).powi(2) + 1.0
}

fn evaluate_with_gradient(trial: &Trial) -> fobo::Measure {
    Dual::gradient(&trial.params, compute_loss)
}

#[test]
fn gtol_ends_run_at_small_gradient() {
    let found = make_search().gtol(1e-4).minimize(evaluate_with_gradient).unwrap();
    let gradient = evaluate_with_gradient(&found.best.unwrap()).gradient.unwrap();
    let norm = gradient[0].abs().max(gradient[1].abs());
    assert!(found.ending == Ending::Converged && norm <= 1e-4, "{}", found.message);
    assert!((found.stationarity.unwrap().optimality - norm).abs() <= 1e-12);
}

#[test]
fn gtol_does_not_stop_at_initial_maximum() {
    let space = Space::from_bounds(&[(-2.0, 2.0)]).unwrap();
    let search = Search::new(&space, BUDGET).seed(1).x0(space.point(&[0.0]).unwrap()).gtol(1e-3);
    let double_well = |x: &[Dual]| (x[0] * x[0] - 1.0).powi(2);
    let found = search.minimize(|trial| Dual::gradient(&trial.params, double_well)).unwrap();
    assert!(found.ending == Ending::Converged && found.best.unwrap().value() < Some(1e-6));
}

#[test]
fn gtol_without_gradients_warns() {
    let search = Search::new(&square(), 12).settings(settings(Method::Sobol)).gtol(1.0);
    let mut found = search.minimize(|trial| trial.params[0]).unwrap();
    assert_eq!(found.ending, Ending::Budget);
    assert!(matches!(&found.study.take_warnings()[..], [warning] if warning.contains("`gtol`")));
}

#[test]
fn ftol_ends_run_near_minimum_in_any_units() {
    for (scale, has_gradient) in [(1.0, true), (1e-9, true), (1.0, false)] {
        let found = make_search().ftol(1e-5).minimize(|trial| {
            let mut measure = Dual::gradient(&trial.params, |x| compute_loss(x) * scale);
            measure.gradient.take_if(|_| !has_gradient);
            measure
        });
        let found = found.unwrap();
        assert_eq!(found.ending, Ending::Converged, "scale {scale}, gradient {has_gradient}");
        assert!(found.best.unwrap().value().unwrap() / scale - 2.0 < 1e-3);
    }
}

#[test]
fn message_says_when_best_trial_is_not_stationary() {
    let search = Search::new(&square(), 4).settings(settings(Method::Sobol)).ftol(1e-6);
    let found = search.minimize(evaluate_with_gradient).unwrap();
    assert!(
        found.message.contains("budget is spent after 4 trials; the best trial is not station")
    );
}

#[test]
fn invalid_tolerances_are_refused() {
    assert_refused(make_search().ftol(f64::NAN).minimize(|_| 1.0), "`ftol` must be finite");
    let two_goals = Settings { goals: vec![Goal::Minimize; 2], ..Settings::default() };
    let search = make_search().settings(two_goals).gtol(1.0);
    assert_refused(search.minimize(|_| 1.0), "`gtol` needs a single objective");
}
