//! The cost of the proposals, and of the guaranteed ones among them. It restarts when the space changes.

use std::collections::BTreeMap;

/// A proposal that has not ended, or was abandoned.
#[derive(Clone, Copy, Debug)]
struct OpenEntry {
    is_guaranteed: bool,
    /// The cost of its fidelity, as a fraction of the full one's.
    fraction: f64,
    /// The fraction of its steps that counts: all of them unless it is paused.
    progress: f64,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By trial number.
    open: BTreeMap<usize, OpenEntry>,
    total_cost: f64,
    guaranteed_cost: f64,
    /// Sums over the complete trials, of their costs and of their fidelities' fractions.
    complete_cost: f64,
    complete_fraction: f64,
}

impl Ledger {
    pub(super) fn open(&mut self, number: usize, is_guaranteed: bool, fraction: f64) {
        self.open.insert(number, OpenEntry { is_guaranteed, fraction, progress: 1.0 });
    }

    pub(super) fn set_progress(&mut self, number: usize, progress: f64) {
        self.open.entry(number).and_modify(|entry| entry.progress = progress);
    }

    pub(super) fn close(&mut self, number: usize, cost: f64) {
        if let Some(entry) = self.open.remove(&number) {
            self.total_cost += cost;
            self.guaranteed_cost += if entry.is_guaranteed { cost } else { 0.0 };
        }
    }

    /// Takes in the `cost` of a complete trial at a fidelity that costs `fraction` of the full one.
    pub(super) fn calibrate(&mut self, cost: f64, fraction: f64) {
        self.complete_cost += cost;
        self.complete_fraction += fraction;
    }

    /// Whether running trial `number` counts towards the guarantee.
    pub fn is_guaranteed(&self, number: usize) -> bool {
        self.open.get(&number).is_some_and(|entry| entry.is_guaranteed)
    }

    /// Whether one more guaranteed trial would leave them at no more than `share` of the cost.
    pub fn is_exploration_due(&self, share: f64) -> bool {
        let mean_cost = self.complete_cost / self.complete_fraction;
        let full_cost = if mean_cost.is_normal() { mean_cost } else { 1.0 };
        let [mut total, mut guaranteed] =
            [self.total_cost, self.guaranteed_cost].map(|cost| cost / full_cost);
        for entry in self.open.values() {
            total += entry.fraction * entry.progress;
            guaranteed += if entry.is_guaranteed { entry.fraction } else { 0.0 };
        }
        guaranteed + 1.0 <= share * (total + 1.0) * (1.0 + 1e-12)
    }
}
