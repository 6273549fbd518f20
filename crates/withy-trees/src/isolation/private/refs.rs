//! The refs of a private git directory: those of the repository, under those that the tree keeps.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use bstr::ByteSlice;
use withy_git::{Oid, RefList, RefTarget};
use withy_os::Dir;
use withy_os::raw::Bytes;

use super::files as own;
use super::site::{Site, Start};
use crate::base::{IoContext, Result, files};
use crate::tree::{GitData, Kept, KeptRef, RefOrigin, STASH, own_branch};

/// The user's stash and Withy's pins are none of a job's business.
const HIDDEN: [&[u8]; 2] = [STASH, b"refs/withy"];

/// The refs of a private git directory at its end.
pub(super) struct Outcome {
    pub(super) all: RefList,
    /// Those that differ from the repository's, except the tree's own branch.
    pub(super) kept: Vec<KeptRef>,
    /// The tree's own branch, if it has moved.
    pub(super) own: Option<KeptRef>,
}

pub(super) fn of_source(site: &Site<'_>) -> Result<RefList> {
    Ok(site.git.list_refs(&site.record.repo, &HIDDEN)?)
}

/// Writes the repository's `refs` and the kept ones, with the reflogs that belong to the tree.
pub(super) fn write(site: &Site<'_>, dir: &Dir, refs: &RefList, kept: &Kept) -> Result<()> {
    let is_current = |kept: &&KeptRef| match &kept.origin {
        RefOrigin::Made => true,
        RefOrigin::Fetched { replaces } => refs.get(&kept.name) == replaces.as_ref(),
    };
    let mut kept: Vec<_> = kept.refs.iter().filter(is_current).collect();
    if !kept.is_empty() {
        // Nothing keeps what was only fetched from the user's `git gc`.
        let tips: Vec<_> = kept.iter().filter_map(|kept| kept.target.object().cloned()).collect();
        let present: HashSet<_> = super::objects::git(site)?.present(&tips)?.into_iter().collect();
        kept.retain(|kept| kept.target.object().is_none_or(|tip| present.contains(tip)));
    }
    let mut logs: Vec<_> = kept.iter().map(|kept| (kept.name.clone(), kept.log.to_vec())).collect();
    if let Some(name) = own_branch(&site.record) {
        let file = GitData::of_repository(&site.record.repo).reflog(&name);
        let log = files::if_present(withy_os::file::read(&file)).at("read", &file)?;
        logs.extend(log.map(|log| (name, log)));
    }
    let mut all = refs.clone();
    all.extend(kept.iter().map(|kept| (kept.name.clone(), kept.target.clone())));
    let write = || {
        for (name, log) in logs.iter().filter(|(_, log)| !log.is_empty()) {
            own::write(dir, &[b"logs/", &name[..]].concat(), log)?;
        }
        withy_git::write_ref_files(dir, &all)
    };
    write().at("write", &site.git_dir)
}

/// Reads the refs of the private git directory, and finds those that are not the repository's.
pub(super) fn read(site: &Site<'_>, start: &Start, before: &Kept) -> io::Result<Outcome> {
    let all = withy_git::read_ref_files(&site.git_dir, &[])?;
    let source: HashMap<_, _> = start.refs.iter().map(|(name, target)| (name, target)).collect();
    let fetched = fetched_tags(site);
    let mut kept = Vec::new();
    for (name, target) in all.iter().filter(|(name, target)| source.get(name) != Some(target)) {
        let earlier = before.refs.iter().find(|it| it.name == *name && it.target == *target);
        let is_fetched = name.starts_with(b"refs/remotes/")
            || name.starts_with(b"refs/prefetch/")
            || earlier.is_some_and(|earlier| earlier.origin != RefOrigin::Made)
            || target.object().is_some_and(|tip| fetched.contains(&(name.clone(), tip.clone())));
        let replaces = source.get(name).map(|&target| target.clone());
        let origin = if is_fetched { RefOrigin::Fetched { replaces } } else { RefOrigin::Made };
        let log = if is_fetched { None } else { withy_os::file::read(reflog(site, name)).ok() };
        let log = log.unwrap_or_default().into();
        kept.push(KeptRef { name: name.clone(), target: target.clone(), origin, log });
    }
    let own = own_branch(&site.record);
    let position = kept.iter().position(|kept| Some(&kept.name) == own.as_ref());
    Ok(Outcome { all, own: position.map(|position| kept.remove(position)), kept })
}

impl Outcome {
    /// Returns the object that `target` leads to, if it leads to one.
    pub(super) fn resolve<'a>(&'a self, target: &'a RefTarget) -> Option<&'a Oid> {
        // Git follows no longer chain.
        const MAX_DEPTH: usize = 5;
        let follow = |target: &&RefTarget| match target {
            RefTarget::Ref(name) => self.all.get(name),
            RefTarget::Object(_) => None,
        };
        std::iter::successors(Some(target), follow).take(MAX_DEPTH + 1).find_map(RefTarget::object)
    }
}

fn reflog(site: &Site<'_>, name: &Bytes) -> PathBuf {
    GitData::of_repository(&site.git_dir).reflog(name)
}

/// Returns the tags that the last fetch brought, by their full names.
fn fetched_tags(site: &Site<'_>) -> HashSet<(Bytes, Oid)> {
    let text = withy_os::file::read(site.git_dir.join("FETCH_HEAD")).unwrap_or_default();
    let parse = |line: &[u8]| {
        let (oid, rest) = line.split_once_str("\t")?;
        let (name, _) = rest.split_once_str("\ttag '")?.1.split_once_str("' of ")?;
        Some(([b"refs/tags/", name].concat().into(), Oid::parse(oid)?))
    };
    text.lines().filter_map(parse).collect()
}
