//! Derivatives help when they are right, and cost little when they are wrong.

use fobo::{Derivatives, Goal, Param, Search};

use super::*;

fn rosenbrock(x: &[Dual]) -> Dual {
    x.windows(2).map(|x| 100.0 * (x[1] - x[0].powi(2)).powi(2) + (1.0 - x[0]).powi(2)).sum()
}

fn get_best_of_first(study: &Study, count: usize) -> f64 {
    study.trials()[..count].iter().filter_map(|trial| trial.value()).fold(f64::INFINITY, f64::min)
}

#[test]
fn every_form_of_first_order_bo_beats_values_alone() {
    let on_values = compute_median(|seed| {
        get_best_value(&run_study(&make_cube(4), make_settings(Method::Bo, seed), 18, |x| {
            quartic(x).0
        }))
    });
    for derivatives in [Derivatives::Full, Derivatives::AlongGradient, Derivatives::RandomDirection]
    {
        let settings = |seed| Settings { derivatives, ..make_settings(Method::Bo, seed) };
        assert_below(
            compute_median(|seed| {
                get_best_value(&run_study(&make_cube(4), settings(seed), 18, |x| quartic(x)))
            }),
            on_values,
        );
    }
}

#[test]
fn logarithms_are_used_only_where_they_fit() {
    let space = Space::from_bounds(&[(0.1, 20.1); 3]).unwrap();
    // By the inequality of the means, its minimum is 0.
    let tank = |x: &[Dual]| 2.0 / (x[0] * x[1] * x[2]) + x[0] + 2.0 * x[1] + 4.0 * x[2] - 8.0;
    assert_below(run_median_best(&space, 19, |x| Dual::gradient(x, tank)), 1e-4);
    let quadratic =
        |x: &[Dual]| (x[0] - x[1]).powi(2) + (x[1] + x[2] - 9.0).powi(2) + (x[2] - 2.0).powi(2);
    assert_below(run_median_best(&space, 9, |x| Dual::gradient(x, quadratic)), 1e-4);
}

#[test]
fn slopes_help_auto() {
    let space = Space::from_bounds(&[(-1.5, 2.5); 4]).unwrap();
    let with_slopes = compute_median(|seed| {
        let search = Search::new(&space, 70)
            .settings(Settings { directional: true, ..make_settings(Method::Auto, seed) });
        get_best_value(&search.minimize(|trial| Dual::slope(trial, rosenbrock)).unwrap().study)
    });
    assert_below(with_slopes, run_median_best(&space, 70, |x| Dual::gradient(x, rosenbrock).value));
}

#[test]
fn partly_known_gradients_help_auto() {
    let on_values = run_median_best(&make_cube(6), 30, |x| quartic(x).0);
    let with_gaps = run_median_best(&make_cube(6), 30, |x| {
        let (value, mut gradient) = quartic(x);
        gradient[..2].fill(f64::NAN);
        (value, gradient)
    });
    assert_below(with_gaps, 0.1 * on_values);
    let now_and_then = run_median_best(&make_cube(6), 30, |x| {
        if x[0].to_bits() % 3 == 0 { quartic(x).0.into() } else { Outcome::from(quartic(x)) }
    });
    assert_below(now_and_then, 0.1 * on_values);
}

#[test]
fn wrong_gradients_are_noticed_once_and_cost_little() {
    let on_values = run_median_best(&make_cube(3), 30, |x| quartic(x).0);
    for (factor, scatter) in [(-1.0, 0.0), (2.0, 0.0), (0.0, 3.0)] {
        let mut warnings = Vec::new();
        let actual = compute_median(|seed| {
            let (mut study, mut draw) = (
                Study::new(make_cube(3), make_settings(Method::Auto, seed)).unwrap(),
                make_noise(seed),
            );
            let mut count = 0;
            for _ in 0..80 {
                let trial = study.ask().unwrap().clone();
                let (value, gradient) = quartic(&trial.params);
                let wrong = gradient.iter().map(|g| factor * g + scatter * draw()).collect();
                study.tell(trial.number, (value, wrong)).unwrap();
                count += study.take_warnings().len();
            }
            warnings.push(count);
            get_best_of_first(&study, 50)
        });
        assert_eq!(warnings, [1; 5], "{factor} {scatter}");
        // Below this, a local search on values has converged and the digits are chance.
        assert_below(actual, on_values.max(3e-5));
    }
}

#[test]
fn right_gradients_raise_no_warning_even_under_noise() {
    for (seed, sd) in (0..8).zip([0.0, 0.05].into_iter().cycle()) {
        let mut draw = make_noise(seed);
        let mut study = run_study(&make_cube(3), make_settings(Method::Auto, seed), 60, |x| {
            let (value, gradient) = quartic(x);
            (value + sd * draw(), gradient.iter().map(|g| g + sd * draw()).collect())
        });
        assert_eq!((study.take_warnings().len(), study.believes_gradients()), (0, Some(true)));
    }
}

#[test]
fn kinks_and_single_precision_converge() {
    let kink = |x: &Params| {
        (
            x.iter().map(|x| (x - 0.3).abs()).sum::<f64>(),
            x.iter().map(|x| (x - 0.3).signum()).collect(),
        )
    };
    assert_below(run_median_best(&make_cube(3), 60, kink), 1e-2);
    assert_below(run_median_best(&make_cube(2), 60, |x| kink(x).0), 1e-2);
    let single = |x: f64| f64::from(x as f32);
    let rounded =
        |x: &Params| (single(1.0 + quartic(x).0), quartic(x).1.into_iter().map(single).collect());
    assert_below(run_median_best(&make_cube(3), 30, rounded), 1.0 + 1e-6);
}

#[test]
fn saddle_or_a_pole_at_the_center_is_left() {
    let saddle = |x: &[Dual]| x[0].powi(2) - x[1].powi(2) + x[1].powi(4);
    assert_below(run_median_best(&make_cube(2), 30, |x| Dual::gradient(x, saddle)), -0.2499);
    let pole = |x: &[Dual]| x[0].powi(2) + 0.01 / x[0].powi(2) + (x[1] - 0.3).powi(2);
    assert_below(run_median_best(&make_cube(2), 30, |x| Dual::gradient(x, pole)), 0.2001);
}

#[test]
fn chain_rule_covers_scales_goals_and_mixed_spaces() {
    let space = Space::new([
        Param::float("tiny", 0.0, 1e-6),
        Param::int("count", 0, 3),
        Param::float("huge", 0.0, 1e6),
        Param::log_float("rate", 1e-6, 1.0),
    ])
    .unwrap();
    let actual = compute_median(|seed| {
        let settings =
            Settings { goals: vec![Goal::Maximize], ..make_settings(Method::Auto, seed) };
        -get_best_value(&run_study(&space, settings, 30, |p| {
            let (value, g) = quartic(&[p[0] * 1e6, p[2] / 1e6, -p[3].ln() / 10.0]);
            let gradient = [g[0] * 1e6, g[1] / 1e6, -g[2] / p[3] / 10.0];
            (-1000.0 * (value + 0.1 * (p[1] - 1.0).abs()), gradient.map(|g| -1000.0 * g).to_vec())
        }))
    });
    assert_below(actual, 1e-2);
}

#[test]
fn box_far_wider_than_the_valley_is_solved() {
    let space = Space::from_bounds(&[(-20.0, 20.0); 3]).unwrap();
    assert_below(run_median_best(&space, 50, |x| Dual::gradient(x, rosenbrock)), 1.0);
}

#[test]
fn hundreds_of_dimensions_are_solved() {
    assert_below(
        get_best_value(&run_study(&make_cube(300), make_settings(Method::Auto, 0), 70, |x| {
            quartic(x)
        })),
        1e-2,
    );
}

#[test]
fn one_gradient_is_enough_to_begin_local_search() {
    for dim in 1..=12 {
        let study = run_study(&make_cube(dim), make_settings(Method::Auto, 0), 2, |x| quartic(x));
        assert_eq!(study.trials()[1].origin, fobo::Origin::Local, "{dim}");
    }
}

#[test]
fn many_active_bounds_are_found_together() {
    // A string that sags onto the floor of the box, which it meets at 0 with a level tangent.
    let energy = |x: &[Dual]| {
        let stretch = x.windows(2).map(|x| (x[1] - x[0]).powi(2)).sum::<Dual>();
        stretch
            + (x[0] - 1.0).powi(2)
            + (x[39] - 1.0).powi(2)
            + 0.04 * x.iter().copied().sum::<Dual>()
    };
    let space = Space::from_bounds(&[(0.0, 1.0); 40]).unwrap();
    let study =
        run_study(&space, make_settings(Method::Auto, 0), 50, |x| Dual::gradient(x, energy));
    for (i, x) in study.best().unwrap().params.iter().enumerate() {
        let from_the_floor = 9usize.saturating_sub(i.min(39 - i)) as f64;
        assert_below((x - 0.01 * from_the_floor.powi(2)).abs(), 2e-3);
    }
}

#[test]
fn hops_improve_on_the_first_basin_in_many_dimensions() {
    let ripples = |x: &[Dual]| {
        let offsets = x.iter().zip(0..).map(|(&x, i)| 10.0 * x - 5.0 * f64::from(i).sin());
        offsets.map(|u| u.powi(2) * (1.0 + 10.0 * (0.8 * u + 1.0).sin().powi(2))).sum::<Dual>()
    };
    let share_left = compute_median(|seed| {
        let study = run_study(&make_cube(20), make_settings(Method::Auto, seed), 250, |x| {
            Dual::gradient(x, ripples)
        });
        get_best_value(&study) / get_best_of_first(&study, 50)
    });
    assert_below(share_left, 0.8);
}

#[test]
fn exponential_walls_do_not_slow_convergence() {
    let walls = |x: &Params| {
        let rates = [6.0, 9.0, 12.0];
        let exponents = x.iter().zip([0.3, -0.2, 0.5]).zip(rates).map(|((x, c), k)| k * (x - c));
        let value: f64 = exponents.clone().map(|t| t.exp_m1() - t).sum();
        (value, Vec::from_iter(exponents.zip(rates).map(|(t, k)| k * t.exp_m1())))
    };
    assert_below(run_median_best(&make_cube(3), 14, walls), 1e-6);
}
