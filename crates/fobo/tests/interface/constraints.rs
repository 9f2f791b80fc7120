//! Known constraints: every proposal satisfies them, and random ones are uniform.

use std::collections::BTreeMap;

use fobo::{Domain, Error, Linear, Method, Param, Params, Space};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{METHODS, assert_refused, points, space, square, study};

/// A constraint on the parameters `x0`, `x1`, and so on.
fn make_linear(weights: &[f64], low: Option<f64>, high: Option<f64>) -> Linear {
    let terms = weights.iter().enumerate().map(|(i, &weight)| (format!("x{i}"), weight));
    Linear { terms: terms.collect(), low, high }
}

fn make_simplex(low: Option<f64>, high: f64) -> Space {
    let cube = Space::from_bounds(&[(0.0, 1.0); 10]).unwrap();
    cube.subject_to(make_linear(&[1.0; 10], low, Some(high))).unwrap()
}

fn make_uniform_space(count: usize, domain: &Domain) -> Space {
    space((0..count).map(|i| Param::new(format!("x{i}"), domain.clone())))
}

fn draw_samples(space: &Space, count: u64) -> Vec<Params> {
    (0..count).map(|seed| space.sample(seed).unwrap()).collect()
}

/// The Kolmogorov–Smirnov test at a level of one in a thousand.
#[track_caller]
fn assert_distributed(draws: impl Iterator<Item = f64>, cdf: impl Fn(f64) -> f64) {
    let mut ranks: Vec<f64> = draws.map(cdf).collect();
    ranks.sort_by(f64::total_cmp);
    let count = ranks.len() as f64;
    let gaps = ranks.iter().zip(0..).map(|(rank, i)| (rank - (f64::from(i) + 0.5) / count).abs());
    let gap = gaps.fold(0.0, f64::max);
    assert!(gap < 1.95 / count.sqrt(), "the distributions are {gap} apart");
}

#[test]
fn simplex_samples_are_uniform() {
    for (low, others) in [(None, 10), (Some(1.0), 9), (Some(0.9999), 9)] {
        let points = points(&make_simplex(low, 1.0), Method::Sobol, 400);
        for axis in [0, 4, 9] {
            assert_distributed(points.iter().map(|p| p[axis]), |x| 1.0 - (1.0 - x).powi(others));
        }
    }
}

#[test]
fn ordered_parameter_samples_are_uniform() {
    let mut space = Space::from_bounds(&[(0.0, 1.0); 10]).unwrap();
    for i in 0..9 {
        let (lower, upper) = (format!("x{i}"), format!("x{}", i + 1));
        space = space.subject_to(Linear::at_most([(&*lower, 1.0), (&*upper, -1.0)], 0.0)).unwrap();
    }
    let points = draw_samples(&space, 400);
    assert!(points.iter().all(|point| point.is_sorted()));
    assert_distributed(points.iter().map(|p| p[9]), |x| x.powi(10));
    // The fifth of ten uniform draws is below x if at least five of them are.
    let binomials = [252.0, 210.0, 120.0, 45.0, 10.0, 1.0].into_iter().zip(5..);
    let fifth =
        |x: f64| binomials.clone().map(|(c, k)| c * x.powi(k) * (1.0 - x).powi(10 - k)).sum();
    assert_distributed(points.iter().map(|p| p[4]), fifth);
}

#[test]
fn thin_polytope_samples_are_uniform() {
    let rows = [
        make_linear(&[1.0, -1.0], Some(0.0), Some(1e-4)),
        make_linear(&[0.0, 1.0, -1.0], None, Some(1e-4)),
        make_linear(&[0.0, -1.0, 1.0], None, Some(0.0)),
    ];
    let cube = Space::from_bounds(&[(0.0, 1.0); 3]).unwrap();
    let points = draw_samples(&rows.into_iter().try_fold(cube, Space::subject_to).unwrap(), 400);
    assert_distributed(points.iter().map(|p| p[0]), |x| x);
    assert_distributed(points.iter().map(|p| p[1] - p[2]), |gap| gap / 1e-4);
}

#[test]
fn narrow_cone_samples_are_uniform() {
    let sides = [[-1.0, 1.0, 0.0], [-1.0, 0.0, 1.0], [0.99, -1.0, 0.0], [0.99, 0.0, -1.0]];
    let mut rows = sides.iter().map(|side| make_linear(side, None, Some(0.0)));
    let cone = rows.try_fold(Space::from_bounds(&[(0.0, 1.0); 3]).unwrap(), Space::subject_to);
    assert_distributed(draw_samples(&cone.unwrap(), 400).iter().map(|p| p[0]), |x| x.powi(3));
}

#[test]
fn log_scales_keep_their_density_on_an_equality() {
    let space =
        make_uniform_space(2, &Domain::Float { low: 1e-6, high: 1.0, log: true, step: None });
    let space = space.subject_to(make_linear(&[1.0, 1.0], Some(1.0), Some(1.0))).unwrap();
    // The density 1/(x(1 − x)) is even in the log odds.
    let odds = draw_samples(&space, 400).into_iter().map(|p| (p[0] / p[1]).ln());
    assert_distributed(odds, |odds| 0.5 + 0.5 * odds / 1e6f64.ln());
}

#[test]
fn constrained_grid_samples_are_uniform() {
    let tenths =
        make_uniform_space(6, &Domain::Float { low: 0.0, high: 1.0, log: false, step: Some(0.1) });
    let counts = make_uniform_space(3, &Domain::Int { low: 0, high: 40, log: false, step: 1 });
    for (space, size) in [
        (tenths.clone().subject_to(make_linear(&[1.0; 6], None, Some(0.2))), 28),
        (tenths.subject_to(make_linear(&[1.0; 6], Some(0.3), Some(0.3))), 56),
        (counts.subject_to(make_linear(&[3.0, 5.0, 7.0], Some(60.0), Some(60.0))), 22),
    ] {
        let mut hits = BTreeMap::new();
        for point in draw_samples(&space.unwrap(), 20 * size) {
            *hits.entry(format!("{point:?}")).or_insert(0.0) += 1.0;
        }
        assert_eq!(hits.len() as u64, size);
        let chi_squared: f64 = hits.values().map(|hits| (hits - 20.0f64).powi(2) / 20.0).sum();
        assert!(chi_squared < 2.0 * size as f64, "{chi_squared} for {size} points");
    }
}

#[test]
fn every_proposal_is_feasible_after_rounding() {
    let mixed = space([
        Param::log_float("x0", 1e-3, 10.0),
        Param::int("x1", 0, 20),
        Param::new("x2", Domain::Float { low: 0.0, high: 5.0, log: false, step: Some(0.25) }),
        Param::choice("c", ["a", "b"]),
        Param::float("x3", 0.0, 5.0).when("c", ["b"]),
    ]);
    let mixed = mixed.subject_to(make_linear(&[1.0, 0.5, 1.0, 2.0], Some(4.0), Some(4.0))).unwrap();
    let mixed = mixed.filtered(|point| point[1] != 3.0).unwrap();
    for method in METHODS {
        for point in points(&make_simplex(None, 1.0), method, 25) {
            assert!(point.iter().sum::<f64>() <= 1.0, "{point:?}");
        }
        for point in points(&make_simplex(Some(1.0), 1.0), method, 25) {
            assert!((point.iter().sum::<f64>() - 1.0).abs() < 1e-13, "{point:?}");
        }
        for p in points(&mixed, method, 25) {
            let sum = p[0] + 0.5 * p[1] + p[2] + 2.0 * p[4].max(0.0);
            assert!((sum - 4.0).abs() < 1e-9 && p[1] != 3.0, "{p:?}");
            assert_eq!(mixed.point(&p).unwrap(), p);
        }
    }
}

#[test]
fn constrained_grid_is_exhausted() {
    let space = make_uniform_space(2, &Domain::Int { low: 0, high: 3, log: false, step: 1 });
    let mut study =
        study(&space.subject_to(make_linear(&[1., 1.], None, Some(2.))).unwrap(), Method::Auto);
    crate::advance(&mut study, 6);
    assert!(matches!(study.ask(), Err(Error::Exhausted)));
}

#[test]
fn predicate_samples_are_uniform() {
    let disk = square().filtered(|p| p[0].hypot(p[1]) < 0.2).unwrap();
    let points = points(&disk, Method::Random, 400);
    assert_distributed(points.iter().map(|p| p[0].hypot(p[1])), |r| (r / 0.2).powi(2));
}

#[test]
fn infeasible_or_invalid_constraint_is_refused() {
    let none = "no point of the space";
    assert_refused(square().subject_to(make_linear(&[1.0, 1.0], Some(2.1), None)), "x1 >= 2.1");
    let half = square().subject_to(make_linear(&[1.0, 1.0], Some(0.5), None)).unwrap();
    assert_refused(half.subject_to(make_linear(&[1.0, 1.0], None, Some(0.4))), none);
    let counts = make_uniform_space(2, &Domain::Int { low: 0, high: 9, log: false, step: 1 });
    assert_refused(counts.subject_to(make_linear(&[2.0, 2.0], Some(7.0), Some(7.0))), none);
    assert_refused(square().filtered(|_| false), none);

    assert_refused(
        square().subject_to(make_linear(&[1.0; 3], None, Some(1.0))),
        "no parameter \"x2\"",
    );
    assert_refused(square().subject_to(make_linear(&[f64::NAN], None, Some(1.0))), "coefficient");
    assert_refused(square().subject_to(make_linear(&[1.0], None, None)), "finite bound");
    assert_refused(
        square().subject_to(make_linear(&[1.0], Some(f64::NAN), Some(1.0))),
        "finite bound",
    );
    let choice = space([Param::choice("x0", ["a", "b"])]);
    assert_refused(choice.subject_to(make_linear(&[1.0], None, Some(1.0))), "is a choice");
}

#[test]
fn infeasible_point_can_be_added_but_not_asked_and_is_never_best() {
    let space = square().subject_to(make_linear(&[1.0, 1.0], None, Some(0.0))).unwrap();
    let (mut study, outside) = (study(&space, Method::Auto), space.point(&[0.5, 0.5]).unwrap());
    assert_refused(study.ask_at(&outside), "violates 1*x0 + 1*x1 <= 0: its sum is 1");
    assert!(!study.add(&outside, -100.0).unwrap().in_space);
    assert!(study.best().is_none());
    crate::advance(&mut study, 5);
    assert_ne!(study.best().unwrap().number, 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    /// The rows pass through one point, often a corner, so that the set may be that point alone.
    #[test]
    fn nonempty_polytope_is_never_reported_empty(
        axes in prop::collection::vec((-6..6, -0.3..1.3f64, any::<bool>()), 5),
        rows in prop::collection::vec((prop::collection::vec(-3..4, 5), 0..3), 1..7),
    ) {
        let size = |axis: usize| 10f64.powi(axes[axis].0);
        let inside = |axis: usize| axes[axis].1.clamp(1e-3, 1.0);
        let mut space = space((0..5).map(|i| {
            let domain = Domain::Float { low: 1e-3 * size(i), high: size(i), log: axes[i].2, step: None };
            Param::new(format!("x{i}"), domain)
        }));
        for (row, kind) in rows.iter().filter(|(row, _)| row.iter().any(|&w| w != 0)) {
            let weights: Vec<_> = (0..5).map(|i| f64::from(row[i]) / size(i)).collect();
            let sum = (0..5).map(|i| f64::from(row[i]) * inside(i)).sum();
            let constraint = make_linear(&weights, (*kind != 0).then_some(sum), (*kind != 1).then_some(sum));
            space = space.subject_to(constraint)?;
        }
        let point = space.sample(1)?;
        prop_assert!(study(&space, Method::Random).ask_at(&point).is_ok());
    }
}

#[test]
fn integer_equality_with_large_coefficients_lists_every_solution() {
    let space = make_uniform_space(2, &Domain::Int { low: 0, high: 1000, log: false, step: 1 });
    let space =
        space.subject_to(make_linear(&[101.0, 197.0], Some(176_721.0), Some(176_721.0))).unwrap();
    let pairs = (0..=1000).flat_map(|a| (0..=1000).map(move |b| [a, b]));
    let expected: Vec<_> = pairs.filter(|[a, b]| 101 * a + 197 * b == 176_721).collect();
    let mut study = study(&space, Method::Sobol);
    let mut actual = Vec::from_iter(std::iter::from_fn(|| {
        study.ask().ok().map(|t| [0, 1].map(|i| t.params[i] as i32))
    }));
    actual.sort_unstable();
    assert_eq!(actual, expected);
}

#[test]
fn integer_equality_with_too_many_solutions_to_list_is_sampled() {
    let weights = [1_000_003.0, -999_983.0, 7919.0];
    let space =
        make_uniform_space(3, &Domain::Int { low: 0, high: 1_000_000, log: false, step: 1 });
    let space = space.subject_to(make_linear(&weights, Some(12_345.0), Some(12_345.0))).unwrap();
    let points = draw_samples(&space, 20);
    for point in &points {
        assert_eq!(point.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f64>(), 12_345.0);
    }
    assert!(points.iter().any(|p| p[0] < 3e5) && points.iter().any(|p| p[0] > 7e5));
}

/// Dense rows that the point (0.1, ..., 0.1) satisfies with a small slack.
fn make_dense_rows(row_count: u32, dimension: u32) -> Vec<Linear> {
    let make_row = |row: u32| {
        let weights = Vec::from_iter((1..=dimension).map(|i| f64::from(i * i + 7 * row * i).sin()));
        make_linear(&weights, None, Some(0.1 * weights.iter().sum::<f64>() + 0.05))
    };
    (0..row_count).map(make_row).collect()
}

#[test]
fn many_dense_rows_are_satisfied_and_the_infeasible_one_is_named() {
    for row_count in [200, 400] {
        assert_dense_rows_are_handled(make_dense_rows(row_count, 12));
    }
    assert_refused(square().subject_to_all(make_dense_rows(2001, 2)), "limit is 2000 linear");
}

#[track_caller]
fn assert_dense_rows_are_handled(mut rows: Vec<Linear>) {
    let cube = Space::from_bounds(&[(0.0, 1.0); 12]).unwrap();
    let space = cube.clone().subject_to_all(rows.clone()).unwrap();
    let projection = space.project_point(&space.point(&[1.0; 12]).unwrap()).unwrap();
    for point in draw_samples(&space, 3).into_iter().chain([projection]) {
        for row in &rows {
            let sum: f64 =
                row.terms.iter().zip(point.iter()).map(|((_, weight), x)| weight * x).sum();
            assert!(Some(sum) <= row.high, "{point:?}");
        }
    }
    rows.insert(150, make_linear(&[1.0], Some(0.99), None));
    assert_refused(cube.subject_to_all(rows), "once 1*x0 >= 0.99 is");
}

#[test]
fn row_that_forces_its_terms_to_zero_is_feasible() {
    for low in [None, Some(0.0)] {
        let rows = [
            make_linear(&[1.0, 3.0], low, Some(0.0)),
            make_linear(&[1.0; 4], Some(0.7), Some(0.7)),
        ];
        for row_count in [1, 2] {
            let cube = Space::from_bounds(&[(0.0, 1.0); 4]).unwrap();
            for point in draw_samples(&cube.subject_to_all(rows[..row_count].to_vec()).unwrap(), 3)
            {
                assert_eq!(point[..2], [0.0, 0.0]);
            }
        }
    }
}

#[test]
fn projection_is_the_nearest_feasible_point() {
    let space = square().subject_to(make_linear(&[1.0, 2.0], Some(1.0), Some(1.0))).unwrap();
    let projection = space.project_point(&space.point(&[0.0, 0.0]).unwrap()).unwrap();
    assert!((projection[0] - 0.2).abs() < 1e-12 && (projection[1] - 0.4).abs() < 1e-12);
    assert_eq!(space.project_point(&projection).unwrap(), projection);
}

#[test]
fn tiny_predicate_region_is_sampled_uniformly_from_feasible_x0() {
    let params = (0..6).map(|i| Param::float(format!("x{i}"), -300.0, 300.0));
    let space = Space::new_around(params, [], &[vec![0.01; 6]]).unwrap();
    let space =
        space.filtered(|x| x.iter().all(|&x| x > 0.0) && x.iter().sum::<f64>() < 1.0).unwrap();
    let points = draw_samples(&space, 100);
    assert_distributed(points.iter().map(|p| p[2]), |x| 1.0 - (1.0 - x).powi(6));
    assert_eq!(space.sample(7).unwrap(), points[7]);
}

#[test]
fn walk_from_x0_preserves_equalities_and_conditions() {
    let mut params = Vec::from_iter((0..3).map(|i| Param::float(format!("x{i}"), 0.0, 1.0)));
    params.extend([Param::choice("c", ["a", "b"]), Param::int("n", 0, 9).when("c", ["b"])]);
    let x0 = vec![0.2, 0.3, 0.5, 0.0, f64::NAN];
    let space = Space::new_around(params, [make_linear(&[1.0; 3], Some(1.0), Some(1.0))], &[x0]);
    let is_near = |p: &Params| (p[0] - 0.2).hypot(p[1] - 0.3) < 1e-5;
    let points = draw_samples(&space.unwrap().filtered(is_near).unwrap(), 12);
    for p in &points {
        assert!(is_near(p) && p[0] != 0.2 && (p[0] + p[1] + p[2] - 1.0).abs() < 1e-12, "{p:?}");
        assert_eq!(p[3] == 0.0, p[4].is_nan());
    }
    assert!(points.iter().any(|p| p[3] == 1.0));
}

#[test]
fn redundant_rows_do_not_change_the_projection() {
    let cube = Space::from_bounds(&[(0.0, 1.0); 12]).unwrap();
    let mut rows = make_dense_rows(20, 12);
    rows.push(make_linear(&[1.0; 12], Some(1.2), Some(1.2)));
    let [expected, actual] = [1, 10].map(|copy_count| {
        let space = cube.clone().subject_to_all(vec![rows.clone(); copy_count].concat()).unwrap();
        space.project_point(&space.point(&[[0.9, 0.2]; 6].concat()).unwrap()).unwrap()
    });
    assert!(
        actual.iter().zip(expected.iter()).all(|(a, b)| (a - b).abs() < 5e-3),
        "{actual:?} {expected:?}"
    );
}
