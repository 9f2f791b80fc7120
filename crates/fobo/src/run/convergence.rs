//! The stopping tests of `gtol` and `ftol`.

use crate::analysis::Stationarity;
use crate::study::Study;
use crate::trial::{Origin, State, Trial};

/// One small step can be chance, as one across a valley is.
const REQUIRED_SMALL_STEPS: usize = 2;
/// In the unit cube. Beyond it, a step that fails to improve shows a flat direction or a point of
/// equal value, and not that the steps have shrunk.
const MAX_REJECTED_STEP_LENGTH: f64 = 1e-2;

/// A stationary point that no descent led to may be a saddle or a maximum, as the center of a
/// symmetric problem often is. It must stay the best of this many trials.
const MIN_TRIALS_WITHOUT_DESCENT: usize = 10;

/// Decides whether the best trial meets `gtol` or `ftol`.
#[derive(Debug)]
pub struct ConvergenceTest {
    gtol: Option<f64>,
    value_test: Option<ValueTest>,
    /// Of the best trial, kept until there is a better one.
    stationarity: Option<Stationarity>,
}

impl ConvergenceTest {
    pub fn new(gtol: Option<f64>, ftol: Option<f64>) -> Self {
        Self { gtol, value_test: ftol.map(ValueTest::new), stationarity: None }
    }

    pub fn is_met(&mut self, study: &mut Study) -> bool {
        let ftol = self.value_test.as_ref().map(|test| test.ftol);
        if self.value_test.as_mut().is_some_and(|test| test.update(study)) {
            return true;
        }
        let Some(best) = study.best().filter(|_| self.gtol.or(ftol).is_some()) else {
            return false;
        };
        if best.origin != Origin::Local && study.complete_count() < MIN_TRIALS_WITHOUT_DESCENT {
            return false;
        }
        if self.stationarity.as_ref().is_none_or(|known| known.number != best.number) {
            self.stationarity = study.compute_stationarity();
        }
        let Some(stationarity) = &self.stationarity else {
            if self.gtol.is_some() {
                study.push_warning(
                    "`gtol` has no effect while the best trial lacks gradients that are consistent \
                     with the values: return them, or use `ftol`"
                        .into(),
                );
            }
            return false;
        };
        // A step that lands on the optimum leaves no small steps for `ftol` to see.
        self.gtol.is_some_and(|gtol| stationarity.optimality <= gtol)
            || ftol.is_some_and(|ftol| stationarity.relative_optimality <= ftol)
    }
}

/// Counts the local steps that have changed the best feasible value by at most `ftol`, relatively.
#[derive(Debug)]
struct ValueTest {
    ftol: f64,
    /// How many ended trials it has seen.
    seen_count: usize,
    /// The loss of the first feasible trial.
    first_loss: Option<f64>,
    /// The number and the loss of the best feasible trial.
    best: Option<(usize, f64)>,
    /// Since the latest large improvement.
    small_step_count: usize,
}

impl ValueTest {
    fn new(ftol: f64) -> Self {
        Self { ftol, seen_count: 0, first_loss: None, best: None, small_step_count: 0 }
    }

    /// Takes in the trials that have ended since the last call, and returns whether `ftol` is met.
    fn update(&mut self, study: &Study) -> bool {
        for &number in study.end_order().iter().skip(self.seen_count) {
            self.observe_trial(study, &study.trials()[number]);
        }
        self.seen_count = study.end_order().len();
        self.small_step_count >= REQUIRED_SMALL_STEPS
    }

    fn observe_trial(&mut self, study: &Study, trial: &Trial) {
        let Some(value) = trial.value().filter(|_| trial.can_be_best()) else { return };
        let loss = study.settings().goals[0].sign() * value;
        let first_loss = *self.first_loss.get_or_insert(loss);
        let (best_number, best_loss) = *self.best.get_or_insert((trial.number, loss));
        // L-BFGS-B's scale is max(|f|, 1). Its floor of 1 would stop an objective in small units at
        // once, so the floor here is at most the decrease so far.
        let scale = loss.abs().max(best_loss.abs()).max((first_loss - best_loss).min(1.0));
        let is_small = (loss - best_loss).abs() <= self.ftol * scale;
        let is_local_step = trial.origin == Origin::Local && trial.state() == State::Complete;
        let is_improvement = loss < best_loss;
        if is_improvement {
            self.best = Some((trial.number, loss));
        }
        if is_improvement && !is_small {
            self.small_step_count = 0;
        } else if is_small && is_local_step && trial.number != best_number {
            let best = study.trials().get(best_number);
            let is_converging = is_improvement || best.is_some_and(|best| are_close(trial, best));
            self.small_step_count += usize::from(is_converging);
        }
    }
}

fn are_close(first: &Trial, second: &Trial) -> bool {
    let encode = |trial: &Trial| trial.params.space().encode(&trial.params);
    let mut pairs = encode(first).into_iter().zip(encode(second));
    pairs.all(|(a, b)| (a - b).abs() <= MAX_REJECTED_STEP_LENGTH)
}
