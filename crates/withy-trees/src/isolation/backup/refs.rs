//! Repairing refs and reflogs, once the objects are back.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use withy_git::{Oid, RefList, RefTarget};
use withy_os::raw::Bytes;
use withy_os::{Kind, LogFailure};
use withy_store::TreeRecord;

use super::checkouts;
use super::listing::below;
use super::record::Saved;
use super::repository::Repository;
use crate::base::{Context, Result, ancestors, crash, format_paths};
use crate::snapshot;
use crate::tree::base_pin;

pub(super) const STASH: &[u8] = b"refs/stash";
const REASON: &str = "withy: put back";

/// Puts back the refs that lead to lost objects, those that a checkout or Withy needs, and the
/// entries that reflogs have lost. Returns lines for the user.
pub(super) fn repair(
    cx: &Context,
    tree: &TreeRecord,
    repository: &Repository,
    saved: &Saved,
) -> Result<Vec<String>> {
    let git = &repository.git;
    let before = RefList::from_iter(saved.refs.iter().cloned());
    let now = repository.refs()?;
    let complete = git.present(&Vec::from_iter(BTreeSet::from_iter(saved.tips())))?;
    let known = HashSet::<&Oid>::from_iter(&complete);
    let exists = |target: &&RefTarget| target.object().is_none_or(|it| known.contains(it));
    let mut repaired = checkouts::put_back_broken(repository, &complete)?;

    // The job may have deleted the objects of its own commits, which no backup has.
    let moved = now.iter().filter(|(name, target)| before.get(*name) != Some(target));
    let moved: Vec<_> = moved.filter_map(|(name, it)| Some((name, it.object()?.clone()))).collect();
    if !git.is_connected(&Vec::from_iter(moved.iter().map(|(_, tip)| tip.clone())), &complete)? {
        for (name, tip) in moved {
            if !git.is_connected(&[tip], &complete)? {
                git.change_ref(name, now.get(name), before.get(name).filter(exists), REASON)?;
                repaired.push(name.clone());
            }
        }
    }
    if !repaired.is_empty() || has_broken_reflog(repository, &complete)? {
        git.drop_broken_reflog_entries().or_warn("cannot repair the reflogs");
    }

    let mut deleted = before.iter().filter(|(name, _)| !now.contains_key(*name)).peekable();
    if deleted.peek().is_some() {
        let needed = needed_refs(cx, tree, repository)?;
        for (name, target) in deleted.filter(|(_, target)| exists(target)) {
            let is_needed = ancestors(name).any(|above| needed.contains(above));
            // Another ref may be in the way, and then this one is reported as lost.
            if is_needed
                && git
                    .change_ref(name, None, Some(target), REASON)
                    .or_warn("cannot put a ref back")
                    .is_some()
            {
                repaired.extend((!name.starts_with(b"refs/withy/")).then(|| name.clone()));
            }
        }
    }
    crash::point("direct.refs-back");
    // Only the expiry of its reflog leaves a stash without entries.
    if now.contains_key(STASH) && !saved.stash.is_empty() && git.stash_entries()?.is_empty() {
        git.add_to_stash(&saved.stash)?;
        repaired.push(STASH.into());
    }
    let mut lines = Vec::from_iter((!repaired.is_empty()).then(|| format_paths(&repaired)));
    if put_back_reflogs(repository)? {
        lines.push("entries of reflogs".into());
    }
    Ok(lines)
}

/// Returns the refs, and directories of refs, that nobody would delete on purpose: the branches of
/// checkouts, and the pins of trees and snapshots.
fn needed_refs(
    cx: &Context,
    tree: &TreeRecord,
    repository: &Repository,
) -> Result<BTreeSet<Bytes>> {
    let mut needed = repository.git.checked_out_branches()?;
    let mut add = |name: String| needed.insert(name.into_bytes().into());
    for other in cx.store.trees()?.iter().filter(|other| other.repo == tree.repo) {
        add(base_pin(&other.id));
        if !other.state.is_gone() {
            add(format!("refs/withy/trees/{}", other.id));
            other.branch.iter().for_each(|branch| _ = add(format!("refs/heads/{branch}")));
        }
        for snapshot in snapshot::list_readable(&cx.home, &other.id)?.0 {
            add(snapshot::pin_prefix(&snapshot.id));
        }
    }
    Ok(needed)
}

/// Returns the reflog files of the backup.
fn saved_reflogs(repository: &Repository) -> Vec<&Bytes> {
    let logs = checkouts::git_dirs(repository)
        .flat_map(|dir| below(&repository.saved, &dir.join(b"logs")));
    logs.filter(|(_, stat)| stat.kind == Kind::File).map(|(path, _)| path).collect()
}

/// Returns whether a reflog has gained an entry whose objects are gone.
fn has_broken_reflog(repository: &Repository, complete: &[Oid]) -> Result<bool> {
    let mut added = Vec::new();
    for path in saved_reflogs(repository) {
        if repository.differs(path, repository.stat(path)?.as_ref())? {
            let saved = repository.read_saved(path)?.unwrap_or_default();
            let now = repository.read(path)?.unwrap_or_default();
            let lines = now.strip_prefix(&saved[..]).unwrap_or_default().lines();
            let commits = lines.filter_map(|line| line.split_str(" ").nth(1));
            added.extend(commits.filter_map(Oid::parse));
        }
    }
    Ok(!repository.git.is_connected(&added, complete)?)
}

/// Adds the lost entries to the reflogs of the refs that exist. Returns whether there were any.
pub(super) fn put_back_reflogs(repository: &Repository) -> Result<bool> {
    let mut refs = None;
    let mut has_repaired = false;
    for path in saved_reflogs(repository) {
        if !repository.differs(path, repository.stat(path)?.as_ref())? {
            continue;
        }
        let saved = repository.read_saved(path)?.unwrap_or_default();
        let now = repository.read(path)?.unwrap_or_default();
        let Some(merged) = merge_reflogs(&saved, &now) else { continue };
        let has_ref = match (path.strip_prefix(b"logs/refs/"), path.strip_suffix(b"logs/HEAD")) {
            (Some(b"stash"), _) | (None, None) => false,
            (Some(name), _) => {
                if refs.is_none() {
                    refs = Some(repository.refs()?);
                }
                refs.as_ref().is_some_and(|refs| refs.contains_key(&[b"refs/", name].concat()[..]))
            }
            (None, Some(git_dir)) => repository.stat(&[git_dir, b"HEAD"].concat())?.is_some(),
        };
        if has_ref {
            repository.write(path, &merged)?;
            has_repaired = true;
        }
    }
    Ok(has_repaired)
}

/// Returns the entries of `saved` and then the new ones of `now`, if `now` has lost any.
fn merge_reflogs(saved: &[u8], now: &[u8]) -> Option<Vec<u8>> {
    // When git drops an entry, it may rewrite the first field of the next.
    fn entry(line: &[u8]) -> Option<&[u8]> {
        let (old, rest) = line.split_once_str(" ")?;
        old.iter().all(u8::is_ascii_hexdigit).then_some(rest)
    }
    let old: HashSet<_> = saved.lines().filter_map(entry).collect();
    if old.is_subset(&now.lines().filter_map(entry).collect()) {
        return None;
    }
    let new = now.lines().filter(|line| entry(line).is_some_and(|entry| !old.contains(entry)));
    Some(saved.lines().chain(new).flat_map(|line| [line, b"\n"]).flatten().copied().collect())
}
