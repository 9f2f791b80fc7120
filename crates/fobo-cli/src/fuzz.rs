//! Seeded mutation fuzzing of the parsers: no input may panic, and what is accepted must survive
//! a study and an export. `FOBO_FUZZ_SECONDS` extends each test to that long.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fobo::{Param, Settings, Space, Study};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value as Json;

use crate::program::pattern::{Matcher, Pattern};
use crate::syntax::{linear, param};
use crate::table::{self, Schema, writer};
use crate::{outcome, record};

const MIN_CASE_COUNT: usize = 200;
const TOKENS: &str = "0 1 - + . .. , ; : = \" ' \\ { } [ ] ( ) * # % | e 1e308 -1e308 1e-320 nan \
    inf -Infinity null true None 9007199254740993 18446744073709551616 é − ± \u{feff} \u{a0} \u{2003} \
    \n \r \t \0 x t[0] value :int :log :step= :shape= when <= >= sum(t) {} {_} {all} ... running";

fn mutate(corpus: &[&[u8]], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let tokens: Vec<&str> = TOKENS.split(' ').chain([" ", "  "]).collect();
    let mut bytes = corpus.choose(rng).unwrap().to_vec();
    for _ in 0..rng.random_range(1..=4) {
        let start = rng.random_range(0..=bytes.len());
        let end = (start + rng.random_range(0..4) * rng.random_range(0..4)).min(bytes.len());
        let donor = corpus.choose(rng).unwrap();
        let donor = &donor[rng.random_range(0..donor.len())..];
        let replacement = match rng.random_range(0..6) {
            0 => Vec::new(),
            1 => vec![rng.random()],
            2 => donor[..rng.random_range(0..=donor.len().min(30))].to_vec(),
            _ => tokens.choose(rng).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

/// Calls `check` on mutations of `corpus`. It returns `None` for an input that was rejected.
fn fuzz(corpus: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> Option<()>) {
    let corpus: Vec<&[u8]> = corpus.iter().map(AsRef::as_ref).collect();
    for input in &corpus {
        assert!(check(input).is_some(), "rejected the unmutated {}", input.escape_ascii());
    }
    let seconds = std::env::var("FOBO_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (deadline, mut case_count) = (Instant::now() + Duration::from_secs(seconds), 0);
    let (mut rng, mut accepted_count) = (ChaCha8Rng::seed_from_u64(0), 0);
    let mut failures = Vec::new();
    while case_count < MIN_CASE_COUNT || Instant::now() < deadline {
        case_count += 1;
        let input = mutate(&corpus, &mut rng);
        match catch_unwind(AssertUnwindSafe(|| check(&input))) {
            Ok(result) => accepted_count += usize::from(result.is_some()),
            Err(_) => failures.push(input.escape_ascii().to_string()),
        }
    }
    println!("{accepted_count} of {case_count} inputs were accepted");
    assert!(
        failures.is_empty(),
        "{} failures: {:#?}",
        failures.len(),
        &failures[..failures.len().min(12)]
    );
}

fn create_space() -> Space {
    let declarations = ["x=-10..10", "c=a,None,1,b c", "m=0..1 when c=a", "t=0..1:shape=2"];
    let params = declarations.map(|text| param::parse_declaration(text).unwrap());
    Space::new(param::expand_vectors(params.into()).unwrap()).unwrap()
}

fn import(bytes: &[u8], space: &Space) -> Option<Study> {
    let table = table::read_table(bytes.to_vec(), None, &Schema::new(space, 1, &[])).ok()?;
    let settings = Settings { seed: Some(0), ..Settings::default() };
    let mut study = Study::new(space.clone(), settings).unwrap();
    study.record_all(table.rows.into_iter().map(|row| row.record)).ok()?;
    Some(study)
}

fn assert_round_trip(study: &Study) {
    let convert = |study: &Study| -> Vec<Json> {
        study.trials().iter().map(record::convert_trial_to_json).collect()
    };
    let trials: Vec<_> = study.trials().iter().collect();
    let (mut csv, mut json) = (Vec::new(), Vec::new());
    writer::write_csv(&mut csv, study, &trials).unwrap();
    writer::write_json(&mut json, &trials).unwrap();
    for export in [csv, json].iter().filter(|_| !trials.is_empty()) {
        assert_eq!(convert(&import(export, study.space()).unwrap()), convert(study));
    }
}

#[test]
fn parameters_survive_sampling_and_export() {
    let corpus = [
        "x=-1..1",
        "lr=1e-5..1:log",
        "line\rbreak=0..1",
        "n=2..64:int:step=2",
        "p=0..1:step=0.1",
        "t=0.1..5:shape=2x3",
        "c=relu,None,True,1.0,-3",
        r#"c=["a,b", "", 1, "1", null, [2, 3]]"#,
        "m=0..1 when opt=sgd,adam",
    ];
    fuzz(&corpus, |input| {
        let param = param::parse_declaration(&String::from_utf8_lossy(input)).ok()?;
        let params = vec![Param::choice("opt", ["sgd", "adam"]), param];
        let space = Space::new(param::expand_vectors(params).ok()?).ok()?;
        let settings = Settings { seed: Some(0), ..Settings::default() };
        let mut study = Study::new(space.clone(), settings).unwrap();
        for seed in 0..3 {
            study.add(&space.sample(seed).unwrap(), 1.0).unwrap();
        }
        assert_round_trip(&study);
        Some(())
    });
}

#[test]
fn linear_constraints_survive_printing() {
    let space = create_space();
    let corpus = ["x + 2*m <= 1", "0 <= x - t[0]*1e-1 <= 3", "sum(t) = 1", "-x >= 2*3*t[1] - .5"];
    fuzz(&corpus, |input| {
        let parse = |text: &str| linear::parse_constraints(text, space.params());
        for constraint in parse(&String::from_utf8_lossy(input)).ok()? {
            // A space rejects the others.
            let weights = constraint.terms.iter().map(|(_, weight)| *weight);
            let mut numbers = weights.chain(constraint.low).chain(constraint.high);
            if !constraint.terms.is_empty() && numbers.all(f64::is_finite) {
                assert_eq!(parse(&constraint.to_string()).unwrap(), [constraint]);
            }
        }
        Some(())
    });
}

#[test]
fn result_lines_survive_export() {
    let space = create_space();
    let corpus = [
        "-1.5D-3",
        "[1e-5]",
        r#"{"value": 1, "gradient": {"x": NaN, "t": [1, 2]}, "standard_error": 0.1, "k": "\"nan"}"#,
        r#"{"value": 1, "slope": 2, "direction": [1, 0, 0, 0], "info": {"a": [-Infinity]}}"#,
        r#"{"value": 1, "constraints": [-Infinity, {"value": 0, "tolerance": 0.1}], "feasible": false}"#,
        r#"{"value": 1, "constraints": [{"value": [1, 2], "gradient": [{"x": 1}, {"m": 2}]}]}"#,
        r#"{"residuals": [1, -2], "jacobian": [[1, 2, 3, 4], [5, 6, 7, null]]}"#,
    ];
    let point = space.point(&[0.0, 0.0, 0.5, 0.5, 0.5]).unwrap();
    fuzz(&corpus, |input| {
        let (outcome, _) = outcome::parse_result(&String::from_utf8_lossy(input), &space).ok()?;
        let settings = Settings { seed: Some(0), ..Settings::default() };
        let mut study = Study::new(space.clone(), settings).unwrap();
        study.add(&point, outcome).ok()?;
        assert_round_trip(&study);
        Some(())
    });
}

#[test]
fn tables_survive_export() {
    let space = create_space();
    let corpus = [
        "x,c,m,t[0],t[1],value,gradient.x,feasible\n1.5,a,0.5,0,1,2,3,yes\n-2,,,1,1,nan,,no\n",
        "Title\r\nx;c;t[0];t[1];value;info\r\n1,5;\"b c\";0;1;2,5;\"{\"\"a\"\": 1}\"\r\n",
        "% x   c    m    t[0] t[1] value\n  1.5 a    0.5  0    1    2\n  2   None      1    1    3\n",
        "| x | c | t[0] | t[1] | value |\n|---|---|---|---|---|\n| 1 | 1 | 0 | 1 | 2 |\n",
        "number,value,duration,params_x,params_c,t[0],t[1],system_attrs_constraints,state\n\
         0,1,0 days 00:00:01.5,1,1.0,0,0,\"(1, -2)\",COMPLETE\n1,2,,1,,0,0,,PRUNED\n",
        "x,c,t[0],t[1],residuals,started_at,duration\n1,1,0,0,\"[1,2]\",2024-05-01T10:00:00Z,1.5\n",
        r#"[{"params": {"x": 1, "c": null, "t": [0, 1]}, "value": 1, "constraints": [1]},
            {"x": 2, "c": 1, "t": 0, "state": "failed", "failure": "=a"}]"#,
    ];
    fuzz(&corpus, |input| import(input, &space).as_ref().map(assert_round_trip));
}

#[test]
fn patterns_do_not_panic() {
    let corpus = [
        "mass = {} kg\n total mass = 1.5e3 kg",
        "^E {_}: {last}eV\nE 1: -1.5D-3eV\nE 2: 4eV",
        "HEAD ... {_},{all}\nHEAD\n\na,b\n1,2\n3,4\n\n5,6",
    ];
    fuzz(&corpus, |input| {
        let text = String::from_utf8_lossy(input);
        let pattern = Pattern::parse(text.lines().next()?).ok()?;
        let mut matcher = Matcher::new(&pattern);
        text.lines().skip(1).try_for_each(|line| matcher.feed_line(line)).ok()?;
        matcher.finish().ok().map(drop)
    });
}
