//! The Rust column of `benchmarks/features.py`, which prepares the store and describes the jobs.
//!
//! `features JOB STORE COUNT CONSTRAINTS` prints the seconds that the job takes.

use std::error::Error;
use std::time::Instant;

use fobo::{Constraint, Measure, Outcome, Params, Study, Value};

/// The mean of a wave in each active parameter. Every label is a number.
fn wave(params: &Params, phase: usize) -> f64 {
    let number = |value| match value {
        Value::Float(x) => x,
        Value::Int(n) => n as f64,
        Value::Label(label) => label.parse().unwrap_or(f64::NAN),
    };
    let waves = params.named().map(|(_, value)| (3.0 * number(value) + phase as f64).cos());
    waves.sum::<f64>() / params.named().count() as f64
}

fn run(study: &mut Study, count: usize, constraints: usize) -> fobo::Result<()> {
    let (objectives, max_steps) = (study.settings().goals.len(), study.settings().max_steps);
    for _ in 0..count {
        let trial = study.ask()?;
        let (number, params) = (trial.number, &trial.params);
        if let Some(max_steps) = max_steps {
            let limit = wave(params, 0);
            for step in 1..=max_steps {
                study.report_step(number, Some(step), Measure::from(limit + 1.0 / step as f64))?;
                if study.should_prune(number)? {
                    break;
                }
            }
            study.tell_best_report(number)?;
            continue;
        }
        let constraint = |j| Constraint::at_most_zero(wave(params, objectives + j) - 0.3);
        let outcome = Outcome {
            objectives: (0..objectives).map(|j| Measure::from(wave(params, j))).collect(),
            constraints: (0..constraints).map(constraint).collect(),
            ..Outcome::default()
        };
        study.tell(number, outcome)?;
    }
    Ok(())
}

fn import(study: &mut Study, count: usize) -> fobo::Result<()> {
    let mut rows = Vec::with_capacity(count);
    for seed in 0..count as u64 {
        let params = study.space().sample(seed)?;
        let value = wave(&params, 0);
        rows.push((params, Ok(value.into())));
    }
    study.add_all(rows)
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, store, count, constraints] = &args[..] else {
        return Err("usage: features JOB STORE COUNT CONSTRAINTS".into());
    };
    let (count, constraints) = (count.parse()?, constraints.parse()?);
    let start = Instant::now();
    let mut study = Study::load(store)?;
    match job.as_str() {
        "run" => run(&mut study, count, constraints)?,
        "ask" => (0..count).try_for_each(|_| study.ask().map(drop))?,
        "import" => import(&mut study, count)?,
        "report" => std::fs::write(format!("{store}.html"), study.report())?,
        _ => return Err(format!("there is no job called {job}").into()),
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
