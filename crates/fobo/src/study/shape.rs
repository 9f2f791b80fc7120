//! What all results of a study must have in common.

use crate::error::{Result, require};
use crate::outcome::Outcome;

/// The constraints and residuals of the results so far. The first result that has them sets them.
#[derive(Clone, Default)]
pub struct OutcomeShape {
    /// For each measured constraint, its tolerance if it is an equality.
    tolerances: Option<Vec<Option<f64>>>,
    residual_count: Option<usize>,
}

impl OutcomeShape {
    /// Checks a new result against the earlier ones.
    pub fn check(&self, outcome: &Outcome) -> Result<()> {
        self.check_counts(outcome)?;
        let pairs = outcome.constraints.iter().zip(self.tolerances.iter().flatten());
        for (index, (constraint, &expected)) in pairs.enumerate() {
            require!(
                constraint.tolerance == expected,
                "constraint {index} is {}, but was {} in earlier results",
                describe_constraint(constraint.tolerance),
                describe_constraint(expected)
            );
        }
        Ok(())
    }

    /// Whether the results so far have measured constraints.
    pub fn has_constraints(&self) -> bool {
        self.tolerances.as_ref().is_some_and(|tolerances| !tolerances.is_empty())
    }

    /// Records a stored result. Format 1 allowed a constraint to change its kind.
    pub fn record(&mut self, outcome: &Outcome) -> Result<()> {
        self.check_counts(outcome)?;
        if !outcome.has_unmeasured_constraints() {
            self.tolerances = Some(outcome.constraints.iter().map(|c| c.tolerance).collect());
        }
        if let Some(residuals) = &outcome.residuals {
            self.residual_count = Some(residuals.values.len());
        }
        Ok(())
    }

    fn check_counts(&self, outcome: &Outcome) -> Result<()> {
        let counts = [
            (
                "constraints",
                Some(outcome.constraints.len()).filter(|_| !outcome.has_unmeasured_constraints()),
                self.tolerances.as_ref().map(Vec::len),
            ),
            ("residuals", outcome.residuals.as_ref().map(|r| r.values.len()), self.residual_count),
        ];
        for (name, actual, expected) in counts {
            if let Some((actual, expected)) = actual.zip(expected) {
                require!(
                    actual == expected,
                    "the result has {actual} {name}, but others had {expected}"
                );
            }
        }
        Ok(())
    }
}

fn describe_constraint(tolerance: Option<f64>) -> String {
    tolerance.map_or("an inequality".into(), |t| format!("an equality with tolerance {t:?}"))
}
