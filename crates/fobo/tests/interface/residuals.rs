//! Residuals as results, through stores, snapshots and changes of the space.

use fobo::{Goal, Method, Outcome, Param, Residuals, Search, Settings, Space, State, Study};

use crate::{assert_refused, new_path, record, settings, space, square, study};

fn make_residuals(values: &[f64], jacobian: &[f64]) -> Residuals {
    Residuals { values: values.to_vec(), jacobian: Some(jacobian.to_vec()) }
}

fn get_outcome(study: &Study) -> &Outcome {
    study.trials()[0].outcome.as_ref().unwrap()
}

#[test]
fn residuals_follow_their_parameters_through_store_and_snapshot() {
    let (_directory, path) = new_path();
    let [a, n, b] = [Param::float("a", 0., 1.), Param::int("n", 0, 9), Param::float("b", 0., 1.)];
    let open = |params| Study::open(&path, space(params), settings(Method::Sobol)).unwrap();
    let mut study = open([a.clone(), n.clone(), b.clone()]);
    study.ask().unwrap();
    study.tell(0, make_residuals(&[1.0, -2.0], &[1.0, 2.0, 3.0, f64::INFINITY])).unwrap();
    let objective = &get_outcome(&study).objectives[0];
    assert_eq!(
        format!("{:?}", (objective.value, &objective.gradient)),
        "(5.0, Some([-10.0, NaN, NaN]))"
    );
    let restored = Study::restore(study.space().clone(), &study.snapshot().unwrap()).unwrap();
    assert_eq!(
        [record(&restored), record(&Study::load(&path).unwrap())],
        [(); 2].map(|()| record(&study))
    );

    let reordered = open([b, a, n]);
    let jacobian = &get_outcome(&reordered).residuals.as_ref().unwrap().jacobian;
    assert_eq!(format!("{jacobian:?}"), "Some([2.0, 1.0, NaN, NaN, 3.0, NaN])");
}

#[test]
fn large_jacobian_is_stored_exactly_in_under_11_bytes_per_entry() {
    let (_directory, path) = new_path();
    let space = Space::from_bounds(&[(0.0, 1.0); 20]).unwrap();
    let make_values = |count| Vec::from_iter((0..count).map(|index| f64::from(index).sin()));
    let residuals = make_residuals(&make_values(5000), &make_values(100_000));
    let mut study = Study::open(&path, space.clone(), settings(Method::Sobol)).unwrap();
    study.add(&space.sample(0).unwrap(), residuals.clone()).unwrap();
    assert!(get_outcome(&Study::load(&path).unwrap()).residuals == Some(residuals));
    assert!(path.metadata().unwrap().len() < 11 * 105_000);
}

#[test]
fn malformed_residuals_are_refused() {
    let (mut study, point) = (study(&square(), Method::Sobol), square().sample(0).unwrap());
    let without_jacobian = |count| Residuals { values: vec![1.0; count], jacobian: None };
    study.add(&point, without_jacobian(2)).unwrap();
    for (outcome, cause) in [
        (without_jacobian(0).into(), "1 to 1000000 residuals, got 0"),
        (without_jacobian(1_000_001).into(), "1 to 1000000 residuals"),
        (without_jacobian(3).into(), "3 residuals, but others had 2"),
        (make_residuals(&[1.0; 2], &[1.0; 3]).into(), "the Jacobian has 3 entries"),
        (make_residuals(&[1.0; 2], &[1.0; 6]).into(), "the Jacobian has 6 entries"),
        (Outcome { residuals: Some(without_jacobian(2)), ..1.0.into() }, "sum of squares"),
    ] {
        assert_refused(study.add(&point, outcome), cause);
    }
    let undefined = make_residuals(&[1.0, f64::NAN], &[1.0; 4]);
    assert_eq!(study.add(&point, undefined).unwrap().state(), State::Failed);

    let maximize = Settings { goals: vec![Goal::Maximize], ..Settings::default() };
    let mut study = Study::new(square(), maximize).unwrap();
    assert_refused(study.add(&point, without_jacobian(2)), "single objective that is minimized");
}

#[test]
fn search_reports_variance_of_fitted_mean() {
    let (space, data) = (Space::from_bounds(&[(0.0, 5.0)]).unwrap(), [1.0, 2.0, 3.0]);
    let search = Search::new(&space, 1).x0(space.point(&[2.0]).unwrap());
    let found = search.minimize(|t| make_residuals(&data.map(|y| t.params[0] - y), &[1.0; 3]));
    // The sample variance is 1, over 3 observations.
    assert!((found.unwrap().covariance.unwrap().matrix[0][0] - 1.0 / 3.0).abs() < 1e-12);
}
