//! The types of a store without the feature `store`. They have no values, so no study has one.

use std::path::Path;

use super::error::StoreResult;
use super::event::Event;
use super::update::{Access, StrategyState, Update};
use crate::error::Result;

pub enum Store {}

impl Store {
    pub fn path(&self) -> &Path {
        match *self {}
    }

    pub fn begin(&mut self, _: Access) -> StoreResult<Option<Update>> {
        match *self {}
    }

    pub fn read_all_events(&self) -> StoreResult<Vec<Event>> {
        match *self {}
    }

    pub fn commit(&mut self, _: &[&str], _: Option<&StrategyState>) -> StoreResult<()> {
        match *self {}
    }

    pub fn roll_back(&self) {}

    pub fn remove_journal(&mut self) {}
}

pub struct Leases<'a>(pub &'a Store);

impl Leases<'_> {
    pub fn acquire(&self) -> Result<Lease> {
        match *self.0 {}
    }

    pub fn is_held(&self, _: u64) -> Result<bool> {
        match *self.0 {}
    }

    pub fn remove_stale_files(&self) {}
}

pub struct Lease {
    pub worker: u64,
    store: Store,
}

impl Lease {
    pub fn is_inherited(&self) -> bool {
        match self.store {}
    }
}
