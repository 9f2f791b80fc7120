//! What a study and its store exchange in a transaction.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::event::Event;

/// What a transaction may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// The write is on the disk when the transaction ends.
    Write,
}

/// What the strategy carries from one proposal to the next.
#[derive(Clone, Serialize, Deserialize)]
pub struct StrategyState {
    pub version: i64,
    pub json: Box<RawValue>,
}

/// What other processes have written since the last transaction.
pub struct Update {
    pub events: Vec<Event>,
    pub strategy_state: Option<StrategyState>,
}
