//! Combining the changes of several turns, path by path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;

/// The value at a path before and after. `None` means that the path does not exist.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change<T> {
    pub(crate) from: Option<T>,
    pub(crate) to: Option<T>,
    /// Someone else changed the path between two of the combined steps.
    #[serde(rename = "is_tangled")]
    pub(crate) is_interleaved: bool,
}

/// The net change of several steps. Paths at which they cancel out are omitted.
#[derive(Debug)]
pub(crate) struct ChangeSet<T>(pub(crate) BTreeMap<Bytes, Change<T>>);

impl<T> Default for ChangeSet<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone + PartialEq> ChangeSet<T> {
    pub(crate) fn add(&mut self, path: Bytes, from: Option<T>, to: Option<T>) {
        let change = match self.0.remove(&path) {
            Some(first) => {
                Change { is_interleaved: first.is_interleaved || first.to != from, to, ..first }
            }
            None => Change { from, to, is_interleaved: false },
        };
        if change.from != change.to {
            self.0.insert(path, change);
        }
    }

    /// Adds the step from one state to another, for the paths that `counts` accepts.
    pub(crate) fn add_step(
        &mut self,
        from: &BTreeMap<Bytes, T>,
        to: &BTreeMap<Bytes, T>,
        mut counts: impl FnMut(&Bytes) -> bool,
    ) {
        for path in from.keys().chain(to.keys().filter(|path| !from.contains_key(*path))) {
            let from = from.get(path);
            let to = to.get(path);
            if from != to && counts(path) {
                self.add(path.clone(), from.cloned(), to.cloned());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ChangeSet;

    #[test]
    fn steps_chain_cancel_out_or_are_interleaved() {
        let mut sum = ChangeSet::default();
        for (path, from, to) in
            [("a", 1, 2), ("a", 2, 3), ("b", 1, 2), ("b", 2, 1), ("c", 1, 2), ("c", 7, 8)]
        {
            sum.add(path.as_bytes().into(), Some(from), Some(to));
        }
        let sum = sum.0.into_values().map(|change| (change.from, change.to, change.is_interleaved));
        assert_eq!(sum.collect::<Vec<_>>(), [(Some(1), Some(3), false), (Some(1), Some(8), true)]);
    }
}
