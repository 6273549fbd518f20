//! Preconditions: an action goes ahead only on the state that its caller has seen.
//!
//! A front end shows something together with its id or [`Fingerprint`], and passes that back as
//! [`Expected`]. The action compares them while it holds the lock that it acts under.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_os::{Kind, LogFailure};
use withy_store::TreeRecord;

use super::diff::Diff;
use crate::base::{Code, Context, Error, Lease, Result};
use crate::snapshot::{self, Category};
use crate::tree::Owned;

const DIGEST_CHARS: usize = 32;

/// Identifies one state of something, for the `expect` of a later request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Fingerprint(String);

/// The ids and fingerprints that an action may touch. Without a list, it may touch anything.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Expected(Option<BTreeSet<String>>);

impl Fingerprint {
    /// `subject` stays readable, so that [`Expected::require_trees`] can find a tree's id.
    pub fn new(subject: &str, state: &impl Serialize) -> Self {
        let mut hasher = blake3::Hasher::new();
        // Writing to a hasher cannot fail.
        let _ = serde_json::to_writer(&mut hasher, state);
        Self(format!("{subject}:{}", &hasher.finalize().to_hex()[..DIGEST_CHARS]))
    }

    /// Returns the fingerprint of the content that `diff` results in.
    pub fn of_diff(tree: &TreeRecord, diff: &Diff) -> Self {
        Self::new(tree.id.as_str(), &diff.result)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Returns the fingerprint of everything that a removal would save or drop, ignoring the
/// contents of caches.
pub(crate) fn fingerprint_files(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<Fingerprint> {
    let id = record.id.as_str();
    let inventory = Owned::removable(record.clone())
        .and_then(|owned| snapshot::inventory_in_place(cx, lease, &owned));
    // A tree that cannot be read can still be removed by force.
    let Some(inventory) = inventory.or_debug("cannot list the tree's files") else {
        return Ok(Fingerprint::new(id, &record.removal));
    };
    let files = inventory
        .entries()
        .filter(|(found, category)| *category != Category::Cache && found.stat.kind != Kind::Dir)
        .map(|(found, _)| (&found.path, found.stat.size, found.stat.modified));
    let caches = inventory.classification.caches.iter().map(|&at| &inventory.scan.entries[at].path);
    let tips = inventory.branches.iter().map(|branch| &branch.tip);
    let state =
        (Vec::from_iter(files), Vec::from_iter(caches), Vec::from_iter(tips), &inventory.head);
    Ok(Fingerprint::new(id, &state))
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Expected {
    pub const ANYTHING: Self = Self(None);

    pub fn is_anything(&self) -> bool {
        self.0.is_none()
    }

    pub fn allows(&self, item: &str) -> bool {
        self.0.as_ref().is_none_or(|expected| expected.contains(item))
    }

    /// Refuses unless each of `items` is expected. An expected item that has since disappeared is
    /// harmless.
    pub fn require<'a>(&self, what: &str, items: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if items.into_iter().all(|item| self.allows(item)) { Ok(()) } else { Err(changed(what)) }
    }

    /// Refuses unless each of `trees` is expected, by its id or in any state.
    pub fn require_trees<'a>(&self, trees: impl IntoIterator<Item = &'a TreeRecord>) -> Result<()> {
        let Some(expected) = &self.0 else { return Ok(()) };
        let ids: BTreeSet<_> = expected.iter().filter_map(|item| item.split(':').next()).collect();
        let others = trees.into_iter().filter(|tree| !ids.contains(tree.id.as_str()));
        let names: Vec<_> = others.map(|tree| &tree.name).collect();
        if names.is_empty() {
            return Ok(());
        }
        Err(out_of_date("this would also take what was not shown:").listing(names))
    }

    /// Refuses unless the fingerprint of `what` is expected. Calls `now` only if there is a list.
    pub fn verify(&self, what: &str, now: impl FnOnce() -> Result<Fingerprint>) -> Result<()> {
        if self.is_anything() { Ok(()) } else { self.require(what, [now()?.as_str()]) }
    }

    /// Refuses unless `diff` is expected. A lease does not keep editors out, so this must be the
    /// same capture that will land.
    pub(crate) fn require_diff(&self, tree: &TreeRecord, diff: &Diff) -> Result<()> {
        self.verify("its diff", || Ok(Fingerprint::of_diff(tree, diff)))
    }
}

fn changed(what: &str) -> Error {
    out_of_date(&format!("{what} has changed since it was shown"))
}

fn out_of_date(message: &str) -> Error {
    Error::refused(Code::OutOfDate, message).hint("look at it as it is now, then try again")
}
