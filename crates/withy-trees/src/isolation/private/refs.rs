//! The refs of a private git directory: those of the repository, under those that the tree keeps.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use bstr::ByteSlice;
use withy_git::{LooseRefs, Oid, RefLines, RefTarget};
use withy_os::Dir;
use withy_os::raw::Bytes;

use super::files as own;
use super::site::Site;
use crate::base::{IoContext, Result, files};
use crate::tree::{GitData, Kept, KeptRef, RefOrigin, STASH, own_branch};

/// The file in the site that lists the repository's refs at the start.
const OF_SOURCE: &str = "refs";

/// The refs of a private git directory at its end.
pub(super) struct Outcome {
    all: RefLines,
    /// Where the repository had the tree's own branch at the start.
    pub(super) own_was: Option<Oid>,
    /// Those that differ from the repository's, except the tree's own branch.
    pub(super) kept: Vec<KeptRef>,
    /// The tree's own branch, if it has moved.
    pub(super) own: Option<KeptRef>,
}

pub(super) fn of_source(site: &Site<'_>) -> Result<RefLines> {
    let mut refs = site.tips().read()?;
    // The user's stash is none of a job's business.
    refs.retain(|name, _| name != STASH);
    Ok(refs)
}

/// Writes the repository's `refs` and the kept ones, with the reflogs that belong to the tree.
pub(super) fn write(site: &Site<'_>, dir: &Dir, mut refs: RefLines, kept: &Kept) -> Result<()> {
    let list = site.root.join(OF_SOURCE);
    // The blank line shows that the file was written to its end.
    let mut text = refs.to_text();
    text.extend(b"\n\n");
    withy_os::file::write(&list, text).at("write", &list)?;

    let on_branch = kept.head.as_ref().map(|head| &head.branch);
    let is_current = |kept: &&KeptRef| match &kept.origin {
        RefOrigin::Made => true,
        RefOrigin::Fetched { replaces } => refs.get(&kept.name) == *replaces,
    };
    let mut kept: Vec<_> = kept.refs.iter().filter(is_current).collect();
    if !kept.is_empty() {
        // Nothing keeps what was only fetched from the user's `git gc`.
        let tips: Vec<_> = kept.iter().filter_map(|kept| kept.target.object().cloned()).collect();
        let present: HashSet<_> = super::objects::git(site)?.present(&tips)?.into_iter().collect();
        kept.retain(|kept| kept.target.object().is_none_or(|tip| present.contains(tip)));
    }
    // A branch of the user's that a job has only pulled must not stay behind theirs.
    let mut overtaken = Vec::new();
    for KeptRef { name, target, .. } in kept.iter().filter(|it| it.name.starts_with(b"refs/heads/"))
    {
        if let (Some(ours), Some(RefTarget::Object(theirs))) = (target.object(), refs.get(name))
            && Some(name) != on_branch
            && super::objects::git(site)?.is_ancestor(ours, &theirs)?
        {
            overtaken.push(name);
        }
    }
    kept.retain(|kept| !overtaken.contains(&&kept.name));
    let mut logs: Vec<_> = kept.iter().map(|kept| (kept.name.clone(), kept.log.to_vec())).collect();
    if let Some(name) = own_branch(&site.record) {
        let file = GitData::of_repository(&site.record.repo).reflog(&name);
        let log = files::if_present(withy_os::file::read(&file)).at("read", &file)?;
        logs.extend(log.map(|log| (name, log)));
    }
    kept.iter().for_each(|kept| refs.insert(&kept.name, &kept.target));
    let write = || {
        for (name, log) in logs.iter().filter(|(_, log)| !log.is_empty()) {
            own::write(dir, &[b"logs/", &name[..]].concat(), log)?;
        }
        refs.write_files(dir)
    };
    write().at("write", &site.git_dir)
}

/// Reads the refs of the private git directory, and finds those that are not the repository's.
pub(super) fn read(site: &Site<'_>, before: &Kept) -> io::Result<Outcome> {
    let all = RefLines::read_files(&site.git_dir, &|_| true, &mut LooseRefs::default())?;
    let source = withy_os::file::read(site.root.join(OF_SOURCE))?;
    if !source.ends_with(b"\n\n") {
        return Err(io::Error::other("the list of its first refs was cut short"));
    }
    let source = RefLines::parse(source);
    let fetched = fetched_tags(site);
    let mut kept = Vec::new();
    for (name, target) in all.changed_since(&source) {
        let earlier = before.refs.iter().find(|it| it.name == name && it.target == target);
        let is_fetched = name.starts_with(b"refs/remotes/")
            || name.starts_with(b"refs/prefetch/")
            || earlier.is_some_and(|earlier| earlier.origin != RefOrigin::Made)
            || target.object().is_some_and(|tip| fetched.contains(&(name.clone(), tip.clone())));
        let replaces = source.get(&name);
        let origin = if is_fetched { RefOrigin::Fetched { replaces } } else { RefOrigin::Made };
        let log = if is_fetched { None } else { withy_os::file::read(reflog(site, &name)).ok() };
        let log = log.unwrap_or_default().into();
        kept.push(KeptRef { name, target, origin, log });
    }
    let own = own_branch(&site.record);
    let position = kept.iter().position(|kept| Some(&kept.name) == own.as_ref());
    let own_was = own.and_then(|name| source.get(&name)?.object().cloned());
    Ok(Outcome { all, own_was, own: position.map(|position| kept.remove(position)), kept })
}

impl Outcome {
    /// Returns the object that `target` leads to, if it leads to one.
    pub(super) fn resolve(&self, target: &RefTarget) -> Option<Oid> {
        // Git follows no longer chain.
        const MAX_DEPTH: usize = 5;
        let follow = |target: &RefTarget| match target {
            RefTarget::Ref(name) => self.all.get(name),
            RefTarget::Object(_) => None,
        };
        let chain = std::iter::successors(Some(target.clone()), follow);
        chain.take(MAX_DEPTH + 1).find_map(|target| target.object().cloned())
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
