//! The Pareto front and its hypervolume.

use fobo_gp::{BoxDecomposition, find_non_dominated};

use crate::error::{Result, require};
use crate::study::Study;
use crate::trial::Trial;

impl Study {
    /// The non-dominated feasible trials at full fidelity, sorted by the first objective, best first.
    pub fn pareto_front(&self) -> Vec<&Trial> {
        let (trials, losses) = self.collect_feasible_losses();
        find_non_dominated(&losses).into_iter().map(|index| trials[index]).collect()
    }

    /// The volume of objective space that the front dominates, up to a reference point. The default
    /// lies beyond each objective's worst feasible value by a tenth of its range.
    pub fn hypervolume(&self, reference: Option<&[f64]>) -> Result<f64> {
        let goals = &self.settings().goals;
        require!(
            reference.is_none_or(
                |given| given.len() == goals.len() && given.iter().all(|x| x.is_finite())
            ),
            "the reference point needs a finite number for each of the {} objectives",
            goals.len()
        );
        let (_, losses) = self.collect_feasible_losses();
        let compute_coordinate = |objective: usize| {
            let values = || losses.iter().map(|row| row[objective]);
            let (best, worst) =
                (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
            let default = worst + 0.1 * (worst - best).max(0.0);
            reference.map_or(default, |given| goals[objective].sign() * given[objective])
        };
        let reference = Vec::from_iter((0..goals.len()).map(compute_coordinate));
        let front =
            Vec::from_iter(find_non_dominated(&losses).into_iter().map(|i| losses[i].clone()));
        Ok(BoxDecomposition::new(&front, &reference).hypervolume())
    }

    /// The trials that can be on the front, and their objectives with signs such that lower is better.
    fn collect_feasible_losses(&self) -> (Vec<&Trial>, Vec<Vec<f64>>) {
        let feasible = self.trials().iter().filter(|trial| trial.can_be_best());
        let rows = feasible.filter_map(|trial| {
            let measures = trial.outcome.as_ref()?.objectives.iter().zip(&self.settings().goals);
            Some((trial, measures.map(|(measure, goal)| goal.sign() * measure.value).collect()))
        });
        rows.unzip()
    }
}
