//! Awkward values.

use fobo::{Origin, Param, State, Value};

use super::*;

#[test]
fn long_run_on_a_parabola_always_gets_a_new_point() {
    for method in MODELS {
        let study =
            run_study(&make_cube(1), make_settings(method, 0), 300, |x| (x[0] - 0.1).powi(2));
        assert_below(get_best_value(&study), 1e-7);
        assert!(find_min_distance(&study, 0) > 0.0);
    }
}

#[test]
fn points_that_nearly_coincide_are_modelled() {
    for method in MODELS {
        for gradients in [false, true] {
            let mut study = Study::new(make_cube(2), make_settings(method, 0)).unwrap();
            let outcome =
                |x: &[f64]| if gradients { Outcome::from(quartic(x)) } else { quartic(x).0.into() };
            for i in 0..50 {
                let point = make_cube(2).point(&[1e-12 * f64::from(i), 0.0]).unwrap();
                study.add(&point, outcome(&point)).unwrap();
            }
            for _ in 0..40 {
                let trial = study.ask().unwrap().clone();
                assert_ne!(trial.origin, Origin::Fallback);
                study.tell(trial.number, outcome(&trial.params)).unwrap();
            }
            assert_below(get_best_value(&study), 0.01);
        }
    }
}

#[test]
fn plateau_keeps_filling_the_space() {
    for method in MODELS {
        for outcome in [Outcome::from(2.0), (2.0, vec![0.0, 0.0]).into()] {
            let study = run_study(&make_cube(2), make_settings(method, 0), 50, |_| outcome.clone());
            for quadrant in [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]] {
                let near = study.trials().iter().filter(|t| distance(&t.params, &quadrant) < 0.6);
                assert!(near.count() >= 5, "{method:?} neglects {quadrant:?}");
            }
        }
    }
}

#[test]
fn models_stay_out_of_a_region_that_fails() {
    for method in MODELS {
        let objective = |x: &Params| if x[0] + x[1] > 0.0 { f64::NAN } else { quartic(x).0 };
        let failing = compute_median(|seed| {
            let study = run_study(&make_cube(2), make_settings(method, seed), 80, |x| {
                objective(x) + 4.0 * x[0]
            });
            let late = study.trials()[20..].iter().filter(|trial| !trial.origin.is_exploration());
            late.clone().filter(|trial| trial.state() == State::Failed).count() as f64
                / late.count() as f64
        });
        assert_below(failing, 0.25);
    }
}

#[test]
fn huge_penalty_does_not_hide_the_bowl() {
    for penalty in [1e50, f64::MAX] {
        for wall in [|x: &Params| x[0] > 0.6, |x: &Params| x[1] < -0.6] {
            assert_below(
                run_median_best(
                    &make_cube(3),
                    60,
                    |x| if wall(x) { penalty } else { quartic(x).0 },
                ),
                1e-3,
            );
        }
    }
}

#[test]
fn scale_of_the_values_does_not_matter() {
    for (offset, scale) in
        [(0.0, 1.0), (1.0, 1e-9), (0.0, 1e-18), (0.0, 1e18), (0.0, 1e-200), (0.0, 1e200)]
    {
        let actual = run_median_best(&make_cube(3), 45, |x| offset + scale * quartic(x).0);
        assert_below((actual - offset) / scale, 1e-4);
        let actual = run_median_best(&make_cube(3), 20, |x| {
            let (value, gradient) = quartic(x);
            (offset + scale * value, gradient.iter().map(|g| scale * g).collect())
        });
        assert_below((actual - offset) / scale, 1e-5);
    }
}

#[test]
fn noise_does_not_shrink_the_steps_to_nothing() {
    for seed in 0..10 {
        let mut draw = make_noise(seed);
        let study = run_study(&make_cube(3), make_settings(Method::Auto, seed), 80, |x| {
            quartic(x).0 + 0.1 * draw()
        });
        let trials = study.trials();
        let is_wasted =
            |&i: &usize| trials[..i].iter().any(|t| distance(&t.params, &trials[i].params) < 1e-4);
        assert_below((0..trials.len()).filter(is_wasted).count() as f64, 3.0);
    }
}

#[test]
fn neither_fine_detail_nor_slight_noise_stops_convergence() {
    let actual = run_median_best(&make_cube(2), 80, |x| {
        let radius = distance(x, &[1e-4, -2e-4]);
        radius.sqrt() * (1.0 + 0.2 * (9.0 * radius.ln()).sin()) - 1.0
    });
    assert_below(actual + 1.0, 0.011);
    let miss = compute_median(|seed| {
        let mut draw = make_noise(seed);
        let study = run_study(&make_cube(3), make_settings(Method::Auto, seed), 60, |x| {
            quartic(x).0 + 1e-6 * draw()
        });
        quartic(&study.best().unwrap().params).0
    });
    assert_below(miss, 1e-5);
}

#[test]
fn bound_is_reached_exactly_and_once() {
    for method in MODELS {
        for gradients in [false, true] {
            let outcome =
                |x: &Params| if gradients { Outcome::from((x[0], vec![1.0])) } else { x[0].into() };
            let study = run_study(&make_cube(1), make_settings(method, 0), 30, outcome);
            assert_eq!(study.trials().iter().filter(|trial| trial.params[0] == -1.0).count(), 1);
        }
    }
}

#[test]
fn choice_that_looks_poor_at_first_is_not_starved() {
    let space =
        Space::new([Param::choice("kind", ["a", "b"]), Param::float("x", 0.0, 10.0)]).unwrap();
    for seed in 0..10 {
        let objective =
            |p: &Params| if p.get("kind") == Some(Value::Label("a")) { 1.0 } else { p[1] };
        assert_below(
            get_best_value(&run_study(&space, make_settings(Method::Auto, seed), 30, objective)),
            0.5,
        );
    }
}

/// Two continuous axes as in [`make_cube`], then an integer.
fn make_mixed_space() -> Space {
    let float = |name| Param::float(name, -1.0, 1.0);
    Space::new([float("x"), float("y"), Param::int("k", 0, 8)]).unwrap()
}

#[test]
fn integer_does_not_stop_local_search_along_a_valley() {
    let valley = |p: &Params| {
        1e3 * (p[0] - 0.7 * p[1] - 0.1).powi(2) + (p[1] - 0.4).powi(2) + (p[2] - 3.0).powi(2)
    };
    assert_below(run_median_best(&make_mixed_space(), 70, valley), 1e-4);
}

#[test]
fn decoy_in_mixed_space_is_left() {
    // A deeper well, on 4% of the space, lies far from the minimum of a perfect bowl.
    let decoy = |p: &Params| {
        let well = (distance(&p[..2], &[-0.7; 2]) / 0.23).powi(4) - 1.0;
        quartic(&[p[0], p[1], p[2] / 10.0]).0.min(well)
    };
    assert_below(run_median_best(&make_mixed_space(), 90, decoy), -0.1);
}

#[test]
fn noise_in_a_mixed_space_does_not_shrink_the_steps_to_nothing() {
    let spacing = compute_median(|seed| {
        let mut noise = make_noise(seed);
        let noisy = |p: &Params| quartic(&[p[0], p[1], p[2] / 10.0]).0 + 0.1 * noise();
        find_min_distance(
            &run_study(&make_mixed_space(), make_settings(Method::Auto, seed), 80, noisy),
            60,
        )
    });
    assert_below(5e-4, spacing);
}

#[test]
fn running_trials_steer_new_ones_apart() {
    for method in MODELS {
        for told in [0, 12] {
            let spacing = compute_median(|seed| {
                let mut study =
                    run_study(&make_cube(4), make_settings(method, seed), told, |x| quartic(x).0);
                (0..8).for_each(|_| _ = study.ask().unwrap());
                find_min_distance(&study, told)
            });
            assert_below(0.05, spacing);
        }
    }
}

#[test]
fn terraces_without_a_pattern_are_explored() {
    use rand::{RngExt, SeedableRng};
    let terrace = |x: &[f64]| x.iter().fold(0, |key, x| 16 * key + (6.5 * (x + 1.0)) as u64);
    let visited = compute_median(|seed| {
        let height =
            |x: &Params| rand_chacha::ChaCha8Rng::seed_from_u64(terrace(x)).random::<f64>();
        let study = run_study(&make_cube(4), make_settings(Method::Auto, seed), 100, height);
        let terraces = study.trials().iter().map(|trial| terrace(&trial.params));
        terraces.collect::<std::collections::BTreeSet<_>>().len() as f64
    });
    assert_below(80.0, visited);
}
