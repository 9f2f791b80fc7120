//! The guarantee holds whatever the objective does.

use fobo::{Error, Linear, Param};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Adversary {
    LyingGradient,
    AlwaysImproving,
    Failing,
    ExtremeValues,
    Flat,
}

fn evaluate_adversary(
    kind: Adversary,
    x: &[f64],
    number: usize,
    draw: &mut impl FnMut() -> f64,
) -> (f64, Vec<f64>) {
    let (value, gradient) = quartic(&x.iter().map(|x| x.max(-1.0)).collect::<Vec<_>>());
    match kind {
        Adversary::LyingGradient => (value, gradient.iter().map(|g| -3.0 * g).collect()),
        Adversary::AlwaysImproving => (value - (number * number) as f64, gradient),
        Adversary::Failing => (if draw() > -0.3 { f64::NAN } else { value }, gradient),
        Adversary::ExtremeValues => {
            let mut wild = || draw() * 10f64.powf((150.0 * draw()).clamp(-300.0, 307.0));
            (wild(), gradient.iter().map(|_| wild()).collect())
        }
        Adversary::Flat => (0.0, vec![0.0; x.len()]),
    }
}

fn spaces() -> impl Strategy<Value = Space> {
    let mixed = [
        Param::choice("kind", ["a", "b", "c"]),
        Param::log_float("rate", 1e-3, 1.0).when("kind", ["a", "b"]),
        Param::int("depth", 0, 4),
    ];
    let grid = [Param::int("a", 0, 5), Param::log_int("b", 1, 6)];
    let wedge = make_cube(3).subject_to(Linear::at_most([("x0", 1.0), ("x1", 2.0)], -0.5)).unwrap();
    let others = vec![Space::new(mixed).unwrap(), Space::new(grid).unwrap(), wedge];
    prop_oneof![(1..5usize).prop_map(make_cube), prop::sample::select(others)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_prefix_contains_its_share_of_the_sequence(
        space in spaces(),
        seed: u64,
        gradients: bool,
        in_flight in 1..5usize,
        (method, stream, share, every) in prop::sample::select(vec![
            (Method::Auto, Method::Sobol, None, 10),
            (Method::Auto, Method::Sobol, Some(0.25), 4),
            (Method::Hbo, Method::Random, None, 2),
        ]),
        kind in prop::sample::select(vec![
            Adversary::LyingGradient,
            Adversary::AlwaysImproving,
            Adversary::Failing,
            Adversary::ExtremeValues,
            Adversary::Flat,
        ]),
    ) {
        let baseline = run_study(&space, make_settings(stream, seed), 20, |_| 0.0);
        let mut study = Study::new(space, Settings { share, ..make_settings(method, seed) }).unwrap();
        let mut draw = make_noise(seed);
        for n in 1..=40usize {
            match study.ask() {
                Err(Error::Exhausted) => break,
                asked => _ = asked.unwrap(),
            }
            for required in &baseline.trials()[..n / every] {
                prop_assert!(study.trials().iter().any(|trial| trial.params == required.params));
            }
            if let Some(number) = n.checked_sub(in_flight) {
                let (value, gradient) = evaluate_adversary(kind, &study.trials()[number].params, n, &mut draw);
                let outcome: Outcome = if gradients { (value, gradient).into() } else { value.into() };
                study.tell(number, outcome).unwrap();
            }
        }
    }
}

#[test]
fn proposals_do_not_depend_on_the_budget() {
    let points = |budget| {
        let actual = fobo::Search::new(&make_cube(3), budget)
            .seed(5)
            .minimize(|trial| quartic(&trial.params));
        Vec::from_iter(
            actual.unwrap().study.trials()[..15].iter().map(|trial| trial.params.to_vec()),
        )
    };
    assert_eq!(points(15), points(40));
}
