//! Bounds, grids, choices and conditions.

use std::collections::BTreeSet;

use fobo::{Domain, Error, Linear, Method, Param, Settings, Space, Study, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{METHODS, advance, assert_refused, new_path, points, settings, space, study};

fn make_stepped_float(low: f64, high: f64, step: f64) -> Param {
    Param::new("x", Domain::Float { low, high, log: false, step: Some(step) })
}

/// Every value of a finite parameter, in order.
fn list_values(param: Param) -> Vec<f64> {
    let mut study = study(&space([param]), Method::Sobol);
    let mut values = Vec::from_iter(std::iter::from_fn(|| Some(study.ask().ok()?.params[0])));
    values.sort_by(f64::total_cmp);
    values
}

#[test]
fn proposals_stay_within_bounds() {
    for (param, low, high) in [
        (Param::log_float("x", 1e-4, 0.2), 1e-4, 0.2),
        (Param::float("x", -3.07596, 0.32121), -3.07596, 0.32121),
        (Param::float("x", 1e-12, 3e-11), 1e-12, 3e-11),
    ] {
        let space = space([param]);
        for method in METHODS {
            let found = fobo::Search::new(&space, 15).settings(settings(method));
            for trial in found.maximize(|trial| trial.params[0]).unwrap().study.trials() {
                assert!((low..=high).contains(&trial.params[0]), "{trial:?}");
            }
        }
    }
}

#[test]
fn a_grid_starts_at_low_and_stays_inside() {
    assert_eq!(list_values(make_stepped_float(0.8, 1.0, 0.1)), [0.8, 0.9, 1.0]);
    assert_eq!(list_values(make_stepped_float(-0.3, 0.35, 0.3)), [-0.3, 0.0, 0.3]);
    let sizes = Param::new("x", Domain::Int { low: 64, high: 1312, log: false, step: 160 });
    assert_eq!(list_values(sizes), [64.0, 224.0, 384.0, 544.0, 704.0, 864.0, 1024.0, 1184.0]);
}

#[test]
fn integer_bins_have_expected_probabilities() {
    let space =
        space([Param::int("n", 0, 3), Param::log_int("k", 1, 8), Param::float("x", 0., 1.)]);
    let points = points(&space, Method::Sobol, 1024);
    let fraction =
        |axis: usize, n: f64| points.iter().filter(|p| p[axis] == n).count() as f64 / 1024.;
    for n in 0..4 {
        assert_eq!(fraction(0, f64::from(n)), 0.25);
    }
    for k in (1..=8).map(f64::from) {
        let bin = ((k + 0.5) / (k - 0.5)).ln() / 17f64.ln();
        assert!((fraction(1, k) - bin).abs() < 0.005, "{k}");
    }
}

#[test]
fn equal_bounds_fix_a_parameter() {
    let space = space([Param::float("fixed", 2.5, 2.5), Param::float("x", 0.0, 1.0)]);
    for method in METHODS {
        assert!(points(&space, method, 8).iter().all(|point| point[0] == 2.5));
    }
}

#[test]
fn invalid_parameter_is_refused_by_name() {
    for param in [
        Param::log_float("x", 0.0, 1.0),
        Param::float("x", 2.0, 1.0),
        Param::float("x", 0.0, f64::INFINITY),
        Param::float("x", f64::NAN, 1.0),
        Param::int("x", 0, i64::MAX),
        make_stepped_float(0.0, 1.0, 0.0),
        Param::choice("x", [""; 0]),
        Param::choice("x", ["a", "a"]),
        Param::int("first", 0, 1).when("x", ["a"]),
        Param::int("x", 0, 1).when("first", ["a"]),
    ] {
        let name = format!("{:?}", param.name);
        assert_refused(Space::new([Param::float("first", 0.0, 1.0), param]), &name);
    }
    assert_refused(Space::new([]), "no parameters");
    assert_refused(Space::from_bounds(&[(0.0, 1.0); 2001]), "limit is 2000");
}

#[test]
fn grid_is_exhausted_without_duplicates() {
    let space = space([Param::int("a", 0, 7), Param::int("b", 0, 7)]);
    for method in METHODS {
        let mut study = study(&space, method);
        advance(&mut study, 64);
        let distinct: BTreeSet<_> =
            study.trials().iter().map(|t| format!("{:?}", t.params)).collect();
        assert_eq!(distinct.len(), 64);
        assert!(matches!(study.ask(), Err(Error::Exhausted)));
    }
}

#[test]
fn points_repeat_only_with_noise_or_repeats_setting() {
    let space = space([Param::int("n", 0, 3)]);
    let repeats = Settings { repeats: true, ..settings(Method::Auto) };
    advance(&mut Study::new(space.clone(), repeats).unwrap(), 10);

    let mut noisy = study(&space, Method::Auto);
    advance(&mut noisy, 4);
    assert!(noisy.ask().is_err());
    noisy.add(&space.point(&[1.0]).unwrap(), 7.0).unwrap();
    advance(&mut noisy, 6);
}

#[test]
fn an_inactive_parameter_does_not_reach_the_objective() {
    let space = space([
        Param::choice("solver", ["adam", "sgd"]),
        Param::choice("kind", ["plain", "heavy"]).when("solver", ["sgd"]),
        Param::float("momentum", 0.0, 1.0).when("kind", ["heavy"]),
        Param::float("x", 0.0, 1.0),
    ]);
    for point in points(&space, Method::Auto, 20) {
        assert_eq!(point.get("kind").is_some(), point.get("solver") == Some(Value::Label("sgd")));
        assert_eq!(
            point.get("momentum").is_some(),
            point.get("kind") == Some(Value::Label("heavy"))
        );
    }
}

#[test]
fn invalid_point_is_refused_by_name() {
    let space = space([make_stepped_float(0.0, 1.0, 0.25), Param::choice("c", ["a", "b"])]);
    let (x, c) = (("x", Value::Float(0.5)), ("c", Value::Label("b")));
    assert_eq!(*space.named_point([c, x]).unwrap(), [0.5, 1.0]);
    assert_refused(space.named_point([x]), "\"c\" has no value");
    assert_refused(space.named_point([x, x, c]), "\"x\" is given twice");
    assert_refused(space.named_point([x, ("c", Value::Label("z"))]), "no choice \"z\"");
    assert_refused(space.named_point([x, c, ("y", Value::Int(1))]), "no parameter \"y\"");
    assert_refused(space.point(&[0.3, 0.0]), "0.3 is not in 0 to 1 by 0.25");
    assert_refused(space.point(&[f64::INFINITY, 0.0]), "\"x\"");
    assert_refused(space.point(&[0.5]), "1 values for 2 parameters");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn every_proposal_is_accepted_back_unchanged(
        size in -12..12, low in 0.01..10.0, width in 0.0..1e3f64, steps in 0.5..1e4, log: bool,
        is_grid: bool,
    ) {
        let (low, width) = (low * 10f64.powi(size), width * 10f64.powi(size));
        let (high, step) = (low + width, is_grid.then_some(width / steps));
        let space = space([Param::new("x", Domain::Float { low, high, log, step })]);
        let mut study = study(&space, Method::Random);
        for _ in 0..20 {
            let Ok(trial) = study.ask() else { break };
            prop_assert!((low..=high).contains(&trial.params[0]) && trial.in_space);
            prop_assert_eq!(&space.point(&trial.params).unwrap(), &trial.params);
        }
    }
}

#[test]
fn grid_excludes_an_upper_bound_just_below_a_level() {
    let (high, step) = ((1 << 22) - 1, 1 << 20);
    let integer = Param::new("x", Domain::Int { low: 0, high, log: false, step });
    let expected = [0.0, 1.0, 2.0, 3.0].map(|level| level * step as f64);
    assert_eq!(list_values(integer.clone()), expected);
    assert_eq!(list_values(make_stepped_float(0.0, high as f64, step as f64)), expected);
    assert_eq!(list_values(make_stepped_float(0.0, 0.299_999_99, 0.1)), [0.0, 0.1, 0.2]);
    assert_refused(space([integer]).point(&[step as f64 + 1.0]), "is not in");
}

#[test]
fn integer_grid_is_exact_up_to_the_limit() {
    let (low, high) = (1 - (1 << 53), 1 << 53);
    let space = space([Param::new("x", Domain::Int { low, high, log: false, step: 3 })]);
    for point in points(&space, Method::Random, 50) {
        assert_eq!((point[0] as i64 - low) % 3, 0);
        assert_refused(space.point(&[point[0] + 1.0]), "is not in");
    }
}

#[test]
fn vector_parameter_is_flattened_and_stored() {
    let weights = Param::float("w", 0.0, 1.0).into_vector(&[2, 3]).unwrap();
    let params = [&[Param::int("n", 0, 1)], &weights[..]].concat();
    let (_directory, path) = new_path();
    advance(&mut Study::open(&path, space(params), settings(Method::Sobol)).unwrap(), 1);
    let loaded = Study::load(&path).unwrap().space().clone();
    assert_eq!(loaded.get_vector_ranges(), vec![1..7; 1]);
    assert_eq!(
        (loaded.position("w[5]"), loaded.params()[6].get_vector_name()),
        (Some(6), Some("w"))
    );

    assert_refused(Space::new(weights[..5].to_vec()), "needs its 6 elements");
    assert_refused(Space::new([&[Param::int("w", 0, 1)], &weights[..]].concat()), "declared twice");
    assert_refused(Param::int("w", 0, 1).into_vector(&[0]), "positive lengths");
    assert_refused(Param::int("w", 0, 1).into_vector(&[usize::MAX, 2]), "limit is 2000");
}

#[test]
fn open_bounds_are_explored_in_a_stored_starting_box() {
    const INFINITY: f64 = f64::INFINITY;
    let params = [
        Param::float("a", -INFINITY, INFINITY),
        Param::float("b", -5.0, INFINITY),
        Param::log_float("c", 0.5, INFINITY),
        Param::float("d", 0.0, 9.0),
    ];
    let space = Space::new_around(params.clone(), [], &[vec![250.0, 0.0, 1.0, 1.0]]).unwrap();
    let expected = [(0.0, 500.0), (-1.0, 1.0), (0.5, 10.0), (0.0, 9.0)];
    let unit_bounds = [(-INFINITY, INFINITY), (-2.0, INFINITY), (0.0, INFINITY), (0.0, 1.0)];
    assert_eq!([0, 1, 2, 3].map(|index| space.get_unit_bounds(index)), unit_bounds);

    let (_directory, path) = new_path();
    let mut study = Study::open(&path, space.clone(), settings(Method::Sobol)).unwrap();
    advance(&mut study, 8);
    for trial in study.trials() {
        assert!(trial.params.iter().zip(expected).all(|(x, (low, high))| (low..=high).contains(x)));
    }
    assert!(study.add(&space.point(&[-1e9, -5.0, 1e9, 0.0]).unwrap(), -1.0).unwrap().in_space);
    let loaded = Study::load(&path).unwrap();
    assert_eq!(
        (loaded.space().params(), loaded.space().get_starting_box()),
        (space.params(), expected.into())
    );

    assert_refused(space.point(&[INFINITY, 0.0, 1.0, 1.0]), "inf is not in");
    assert_refused(Space::new_around(params.clone(), [], &[]), "x0");
    assert_refused(
        Space::new_around(params, [], &[vec![0.0, -6.0, 1.0, 1.0]]),
        "x0: parameter \"b\"",
    );
}

#[test]
fn starting_box_contains_the_projection_of_x0() {
    let params = ["a", "b"].map(|name| Param::float(name, f64::NEG_INFINITY, f64::INFINITY));
    let total = Linear::equal_to([("a", 1.0), ("b", 1.0)], 100.0);
    let space = Space::new_around(params, [total], &[vec![1.0, 1.0]]).unwrap();
    for point in points(&space, Method::Sobol, 8) {
        assert!((point[0] + point[1] - 100.0).abs() < 1e-9 && (0.0..100.1).contains(&point[0]));
    }
}

#[test]
fn fidelity_costs_follow_levels_by_default() {
    let get_costs =
        |levels: &[f64]| Param::fidelity("f", levels.to_vec(), None).map(|p| p.fidelity_costs);
    assert_eq!(get_costs(&[25.0, 50.0, 100.0]).unwrap(), [0.25, 0.5, 1.0]);
    assert_eq!(get_costs(&[1.0, 0.25]).unwrap(), [0.25, 1.0]);
    assert_refused(get_costs(&[0.0, 1.0]), "needs `costs`");
    assert_refused(get_costs(&[1.0, 3.0, 2.0]), "needs `costs`");
    let fidelities = ["f", "g"].map(|name| Param::fidelity(name, [1, 2], None).unwrap());
    assert_refused(Space::new(fidelities), "one fidelity");
}

#[test]
fn fidelity_is_full_in_samples_and_has_no_coordinate() {
    let mesh = Param::fidelity("mesh", [20, 80], Some(&[1.0, 8.0])).unwrap();
    let space = space([Param::float("x", 0.0, 1.0), mesh]);
    let full = space.sample(0).unwrap();
    let coarse = full.with_fidelity_level(0);
    assert!(full.is_full_fidelity() && !coarse.is_full_fidelity());
    assert_eq!(coarse.get_json(1), Some(20.into()));
    assert_eq!(space.encode_foreign(&coarse), space.encode_foreign(&full));
    assert!(study(&space, Method::Sobol).add(&coarse, 1.0).unwrap().in_space);
}

#[test]
fn foreign_point_is_matched_by_name() {
    let other = space([
        Param::choice("c", ["b", "z"]),
        Param::float("x", 0.0, 9.0),
        Param::typed_choice("n", [2, 4]),
    ]);
    let own = space([
        Param::float("x", 0.0, 2.0),
        Param::choice("c", ["a", "b"]),
        Param::float("n", 0.0, 8.0),
        Param::float("missing", 0.0, 1.0),
    ]);
    let encode = |values| format!("{:?}", own.encode_foreign(&other.point(values).unwrap()));
    assert_eq!(encode(&[0.0, 3.0, 0.0]), "[1.5, 0.75, 0.25, NaN]");
    assert_eq!(encode(&[1.0, 1.0, 1.0]), "[0.5, NaN, 0.5, NaN]");
}

#[test]
fn held_parameter_keeps_earlier_trials_outside_the_space() {
    let (_directory, path) = new_path();
    let free = space([Param::float("x", 0.0, 1.0), Param::int("depth", 1, 4)]);
    let earlier = free.point(&[0.3, 1.0]).unwrap();
    Study::open(&path, free.clone(), settings(Method::Auto)).unwrap().add(&earlier, -1.0).unwrap();
    let held = free.clone().with_fixed([("depth", 4.into())]).unwrap();
    assert_eq!(held.encode_foreign(&earlier), free.encode_foreign(&earlier));
    advance(&mut Study::open(&path, held, settings(Method::Auto)).unwrap(), 2);

    let mut loaded = Study::load(&path).unwrap();
    advance(&mut loaded, 6);
    assert!(loaded.trials()[1..].iter().all(|trial| trial.params[1] == 4.0));
    assert_eq!(loaded.best().unwrap().params[1], 4.0);
    assert_refused(loaded.ask_at(&earlier), "`fixed` value");
}

#[test]
fn added_parameter_takes_default_and_removed_one_is_dropped() {
    let (_directory, path) = new_path();
    let open = |params| Study::open(&path, space(params), settings(Method::Sobol)).unwrap();
    let (x, n) = (Param::float("x", 0.0, 1.0), Param::int("n", 0, 9).with_default(3).unwrap());
    let mut study = open(vec![x.clone()]);
    study.add(&study.space().point(&[0.5]).unwrap(), 2.0).unwrap();
    let mut study = open(vec![n, x.clone()]);
    assert_eq!(*study.trials()[0].params, [3.0, 0.5]);
    study.add(&study.space().point(&[7.0, 0.25]).unwrap(), 1.0).unwrap();

    // The better value needed n = 7, so x alone does not reproduce it.
    let study = open(vec![x]);
    assert_eq!(*study.trials()[1].params, [0.25]);
    assert_eq!(study.best().unwrap().number, 0);
}

#[test]
fn integer_parent_in_linear_constraint_keeps_children_consistent() {
    let params = [
        Param::int("layers", 1, 4),
        Param::float("width", 0.0, 9.0),
        Param::float("extra", 1.0, 9.0).when("layers", ["3.."]),
    ];
    let terms = [("layers", 1.0), ("width", 1.0), ("extra", 1.0)];
    let space = space(params).subject_to(Linear::equal_to(terms, 6.0)).unwrap();
    let points = points(&space, Method::Auto, 16);
    assert!(points.iter().any(|point| point[0] >= 3.0));
    for point in points {
        assert_eq!(point[0] >= 3.0, point.get("extra").is_some());
        assert!((point.iter().filter(|x| !x.is_nan()).sum::<f64>() - 6.0).abs() < 1e-8);
    }
    let never = [Param::int("n", 1, 4), Param::int("m", 0, 1).when("n", ["5..9"])];
    assert_refused(Space::new(never), "never 5..9");
}

#[test]
fn partial_point_is_completed_within_constraints() {
    let params = [
        Param::choice("solver", ["adam", "sgd"]).with_default("adam").unwrap(),
        Param::float("momentum", 0.0, 1.0).when("solver", ["sgd"]),
        Param::float("x", 0.0, 1.0).with_default(0.5).unwrap(),
        Param::float("y", 0.0, 1.0),
    ];
    let space = space(params).subject_to(Linear::at_most([("momentum", 1.0), ("x", 1.0)], 1.0));
    let space = space.unwrap();
    let partial = space.named_partial_point([("momentum", 0.75.into())]).unwrap();
    let mut study = study(&space, Method::Sobol);
    let [first, second] = [(); 2].map(|()| study.ask_at(&partial).unwrap().params.clone());
    assert_eq!(first[..2], [1.0, 0.75]);
    assert!((first[2] - 0.25).abs() < 1e-9);
    assert_ne!(first[3], second[3]);
}
