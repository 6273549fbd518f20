//! The files that need a filter which only a tree's turns have, as after `git-crypt unlock` in one.
//!
//! Withy runs no program that a job has named. Without its filter, such a file would be committed
//! as it is, which may be a secret in plain text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bstr::ByteSlice;
use withy_git::Git;
use withy_os::LogFailure;
use withy_os::raw::Bytes;

use super::kept::Kept;
use crate::base::{Result, format_paths};

/// Paths, by the name of the filter that they need.
#[derive(Debug, Default)]
pub(crate) struct Unfiltered(BTreeMap<Bytes, BTreeSet<Bytes>>);

impl Unfiltered {
    /// Finds them among `paths`, in the checkout that has `git_dir` and that `git` runs in.
    pub(crate) fn among(paths: &[Bytes], git: &Git, git_dir: &Path) -> Result<Self> {
        let mut found = Self::default();
        let keys = if paths.is_empty() { Vec::new() } else { keys_of_turns(git, git_dir)? };
        for name in missing_filters(git, &keys)? {
            let paths = BTreeSet::from_iter(git.with_filter(paths, name)?);
            found.0.extend((!paths.is_empty()).then(|| (name.into(), paths)));
        }
        Ok(found)
    }

    pub(crate) fn contains(&self, path: &Bytes) -> bool {
        self.0.values().any(|paths| paths.contains(path))
    }

    /// Names each filter and its files.
    pub(crate) fn describe(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, paths)| {
            format!("your repository lacks the filter {name}, for {}", format_paths(paths))
        })
    }
}

/// Returns the filters that the config `keys` define, and that `git` does not have.
pub(crate) fn missing_filters<'a>(
    git: &Git,
    keys: impl IntoIterator<Item = &'a Bytes>,
) -> Result<BTreeSet<&'a [u8]>> {
    let mut names: BTreeSet<_> = keys.into_iter().filter_map(filter_defined_by).collect();
    if !names.is_empty() {
        let config = git.config()?;
        names.retain(|name| config.filters().all(|present| present != *name));
    }
    Ok(names)
}

/// Returns the keys that a tree's turns have set, among others.
fn keys_of_turns(git: &Git, git_dir: &Path) -> Result<Vec<Bytes>> {
    if git.stood_in_for().is_none() {
        return Ok(Kept::read(git_dir)?.settings().map(|it| it.key.clone()).collect());
    }
    let files = ["config", "config.worktree"].map(|name| git_dir.join(name));
    let read = |file: &Path| git.settings_in(file).or_debug("cannot read a job's config");
    let settings = files.iter().filter(|file| file.is_file()).filter_map(|file| read(file));
    Ok(settings.flatten().map(|it| it.key).collect())
}

fn filter_defined_by(key: &Bytes) -> Option<&[u8]> {
    let (name, key) = key.strip_prefix(b"filter.")?.rsplit_once_str(".")?;
    matches!(key, b"clean" | b"process").then_some(name)
}
