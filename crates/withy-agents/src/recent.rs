//! A bounded map, for ids of which an agent may generate any number.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

/// Holds the `CAPACITY` newest entries.
#[derive(Debug)]
pub(crate) struct Recent<V, const CAPACITY: usize> {
    /// Ids are kept as hashes, since the agent also chooses their length.
    hasher: RandomState,
    entries: VecDeque<(u64, V)>,
}

impl<V, const CAPACITY: usize> Recent<V, CAPACITY> {
    pub(crate) fn new() -> Self {
        Self { hasher: RandomState::new(), entries: VecDeque::new() }
    }

    /// Inserts `value`, and returns the previous value of `id`.
    pub(crate) fn insert(&mut self, id: &str, value: V) -> Option<V> {
        let previous = self.remove(id);
        if self.entries.len() == CAPACITY {
            self.entries.pop_front();
        }
        self.entries.push_back((self.hasher.hash_one(id), value));
        previous
    }

    pub(crate) fn remove(&mut self, id: &str) -> Option<V> {
        let hash = self.hasher.hash_one(id);
        let index = self.entries.iter().position(|(other, _)| *other == hash)?;
        self.entries.remove(index).map(|(_, value)| value)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().map(|(_, value)| value)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }
}
