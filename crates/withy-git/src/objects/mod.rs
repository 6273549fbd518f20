//! Object ids, and making commits and merges without touching a checkout.

pub(crate) mod blob_id;
pub(crate) mod blobs;
mod borrower;
mod bundle;
pub(crate) mod commits;
mod holder;
pub(crate) mod keep;
mod pack;
mod small_packs;
mod transfer;
mod verify;

use std::fmt;
use std::sync::{MutexGuard, PoisonError};

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_os::raw::{self, Bytes};

use crate::call::{line, records};
use crate::merge::original_path;
use crate::{Error, Git, Result};

/// The full id of an object, SHA-1 or SHA-256.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl Oid {
    /// Parses an id. Returns `None` for the all-zero id, which git uses for "nothing".
    pub fn parse(hex: &[u8]) -> Option<Self> {
        let is_id = matches!(hex.len(), 40 | 64)
            && hex.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
            && hex.iter().any(|&digit| digit != b'0');
        is_id.then(|| Self(hex.to_str_lossy().into_owned()))
    }

    /// The id whose binary form is `raw`.
    pub fn from_raw(raw: &[u8]) -> Option<Self> {
        let digits = raw.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        Self::parse(
            &digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]).collect::<Vec<_>>(),
        )
    }

    pub fn to_raw(&self) -> Vec<u8> {
        let value = |digit: u8| if digit <= b'9' { digit - b'0' } else { digit - b'a' + 10 };
        let (pairs, _) = self.0.as_bytes().as_chunks();
        pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)).collect()
    }

    /// A placeholder for a missing commit: the id of the empty tree.
    pub fn placeholder() -> Self {
        Self("4b825dc642cb6eb9a060e54bf8d69288fbee4904".into())
    }

    /// The length of the binary form, which is the same throughout a repository.
    pub fn raw_len(&self) -> usize {
        self.0.len() / 2
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The abbreviated id, for display.
    pub fn short(&self) -> &str {
        &self.0[..10]
    }

    pub(crate) fn from_output(output: &[u8], command: &'static str) -> Result<Self> {
        Self::parse(line(output)).ok_or(Error::Unreadable { command })
    }
}

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        Self::parse(hex.as_bytes()).ok_or("not an object id")
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A commit with its tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    pub commit: Oid,
    pub tree: Oid,
}

/// The mode and object of a path in a tree or an index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: u32,
    pub oid: Oid,
}

impl Entry {
    /// Parses git's mode and id fields, which are zeros where there is no entry.
    pub(crate) fn parse(mode: &[u8], oid: &[u8]) -> Option<Self> {
        Some(Self {
            mode: u32::from_str_radix(mode.to_str().ok()?, 8).ok()?,
            oid: Oid::parse(oid)?,
        })
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160_000
    }

    pub fn is_executable(&self) -> bool {
        self.mode == 0o100_755
    }
}

/// The author and committer of a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    name: Bytes,
    email: Bytes,
}

impl Identity {
    /// The identity for Withy's internal commits.
    pub fn withy() -> Self {
        Self { name: b"Withy"[..].into(), email: Bytes::default() }
    }
}

/// The result of a three-way merge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Merge {
    Clean(Oid),
    Conflicts(Vec<Bytes>),
}

impl Git {
    /// This checkout's `user.name` and `user.email`, if it has both.
    pub fn identity(&self) -> Result<Option<Identity>> {
        let output = self.call(r"config -z --get-regexp ^user\.(name|email)$").ask()?;
        let last = |key: &[u8]| {
            let values = records(output.as_deref()?).filter_map(|record| record.strip_prefix(key));
            values.last().filter(|value| !value.trim_ascii().is_empty()).map(Bytes::from)
        };
        let both = last(b"user.name\n").zip(last(b"user.email\n"));
        Ok(both.map(|(name, email)| Identity { name, email }))
    }

    /// Creates an unsigned commit that no ref points to yet.
    pub fn commit_tree(
        &self,
        tree: &Oid,
        parents: &[&Oid],
        message: &str,
        by: &Identity,
    ) -> Result<Oid> {
        let (name, email) = (raw::path(&by.name), raw::path(&by.email));
        let call = self
            .call("commit-tree --no-gpg-sign")
            .args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]))
            .arg(tree.as_str())
            .env("GIT_AUTHOR_NAME", name)
            .env("GIT_AUTHOR_EMAIL", email)
            .env("GIT_COMMITTER_NAME", name)
            .env("GIT_COMMITTER_EMAIL", email)
            .input(format!("{message}\n"));
        Oid::from_output(&call.run()?, "commit-tree")
    }

    /// Creates a commit for Withy's own bookkeeping, which never enters the user's history.
    pub fn internal_commit(&self, tree: &Oid, parents: &[&Oid]) -> Result<Oid> {
        self.commit_tree(tree, parents, "Kept by Withy", &Identity::withy())
    }

    /// The tree of a commit.
    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        if let Some(known) = self.last_resolved().as_ref().filter(|known| known.commit == *commit) {
            return Ok(known.tree.clone());
        }
        let output = self.call("rev-parse --verify").arg(format!("{commit}^{{tree}}")).run()?;
        let tree = Oid::from_output(&output, "rev-parse")?;
        self.cache_resolved(Resolved { commit: commit.clone(), tree: tree.clone() });
        Ok(tree)
    }

    /// Caches the tree of one commit, which saves [`Self::tree_of`] a call.
    pub fn cache_resolved(&self, resolved: Resolved) {
        *self.last_resolved() = Some(resolved);
    }

    fn last_resolved(&self) -> MutexGuard<'_, Option<Resolved>> {
        self.cache.last_resolved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `ancestor` is `commit` or in its history.
    pub fn is_ancestor(&self, ancestor: &Oid, commit: &Oid) -> Result<bool> {
        let call = self.call("merge-base --is-ancestor").args([ancestor.as_str(), commit.as_str()]);
        Ok(call.ask()?.is_some())
    }

    /// The best common ancestor of two commits, if they have one.
    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let output = self.call("merge-base").args([one.as_str(), other.as_str()]).ask()?;
        Ok(output.and_then(|output| Oid::parse(line(&output))))
    }

    /// Merges two commits from their common history, as `git merge` would.
    pub fn merge_commits(&self, ours: &Oid, theirs: &Oid) -> Result<Merge> {
        let call = self.call("merge-tree --write-tree --name-only --no-messages -z");
        let output = call.args([ours.as_str(), theirs.as_str()]).output()?;
        if output.is_no() && !output.stdout.is_empty() {
            let paths =
                records(&output.stdout).skip(1).map(|path| original_path(path, ours, theirs));
            return Ok(Merge::Conflicts(paths.collect()));
        }
        let stdout = output.success()?.stdout;
        Oid::from_output(records(&stdout).next().unwrap_or_default(), "merge-tree")
            .map(Merge::Clean)
    }

    /// Applies the changes between the trees `base` and `theirs` to the tree `ours`.
    pub fn merge_trees(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Merge> {
        if ours == base || ours == theirs {
            return Ok(Merge::Clean(theirs.clone()));
        }
        if theirs == base {
            return Ok(Merge::Clean(ours.clone()));
        }
        // `merge-tree` takes an explicit base only from git 2.40 on.
        let base = self.internal_commit(base, &[])?;
        let ours = self.internal_commit(ours, &[&base])?;
        self.merge_commits(&ours, &self.internal_commit(theirs, &[&base])?)
    }
}
