//! Reading all the refs of a repository, and keeping their objects for the length of a turn.
//!
//! A few tips get a pin each. Many commits share one pin, on a commit that has them as parents. No
//! commit can reach a tag, so many tags are copied instead. For each ref that is as it was in an
//! earlier turn, no file is opened and git is asked nothing.

mod cache;
mod peeled;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use withy_git::{Git, LooseRefs, ObjectKind, Oid, RefLines, RefTarget, is_ref_within};
use withy_os::LogFailure;
use withy_os::raw::Bytes;

use crate::base::{Home, Result};
use cache::CacheFile;
pub(crate) use cache::sweep;
pub(super) use peeled::TAG_PACK;
use peeled::{Holding, Peeled};

/// Up to this many pins cost no more than a holder, and add nothing to `git log --all`.
const MAX_PINS: usize = 16;
/// Up to this many refs are quicker to read than to cache.
const MAX_UNCACHED: usize = 512;
/// Begins the name of each pack that a turn puts into a repository.
const PACK_FAMILY: &str = "withy-turn";

/// The refs of one repository.
pub(super) struct Tips<'a> {
    pub(super) home: &'a Home,
    pub(super) git: &'a Git,
    pub(super) repo: &'a Path,
}

/// How to keep the objects of some refs.
pub(super) struct PinRequest<'a> {
    /// Names the cache for this choice of refs.
    pub(super) cache: &'a str,
    /// Further objects to keep, if they are there.
    pub(super) extra: &'a [&'a Oid],
    /// A commit that has a pin already.
    pub(super) safe: Option<&'a Oid>,
    /// The pins go below this.
    pub(super) prefix: &'a str,
    /// A holder's pack is kept for this owner.
    pub(super) owner: &'a str,
}

/// What keeps the objects of some refs.
pub(super) struct Pinned {
    /// The objects that have a pin, which is named after each.
    pub(super) pins: BTreeSet<Oid>,
    /// The names and contents of the files of a pack with the tags that have none.
    pub(super) tag_files: Vec<(Bytes, Bytes)>,
}

/// The objects of some refs, by what the cache says about them.
#[derive(Default)]
struct Sorted<'a> {
    /// The commits that the cache lacks.
    commits: Vec<&'a [u8]>,
    /// The commits in the cache whose refs have changed since.
    stale: Vec<&'a [u8]>,
    others: Vec<&'a [u8]>,
    unknown: Vec<&'a [u8]>,
}

/// Returns the owner of the packs that are kept for `name`.
pub(crate) fn pack_owner(name: impl std::fmt::Display) -> String {
    format!("{PACK_FAMILY}-{name}")
}

impl Tips<'_> {
    /// Reads all but Withy's pins. Some may name missing objects.
    #[tracing::instrument(name = "read_refs", level = "debug", skip_all)]
    pub(super) fn read(&self) -> Result<RefLines> {
        let file = CacheFile::new(self.home, self.repo, "loose");
        let mut loose: LooseRefs = file.read().unwrap_or_default();
        let wants = |name: &[u8]| !is_ref_within(name, b"refs/withy");
        let refs = self.git.read_refs(self.repo, &wants, &mut loose)?;
        if loose.news() > MAX_UNCACHED {
            file.write(&loose);
        }
        Ok(refs)
    }

    /// Keeps the objects of `refs`, and drops those of `refs` whose objects are missing.
    #[tracing::instrument(name = "pin_refs", level = "debug", skip_all)]
    pub(super) fn pin(&self, refs: &mut RefLines, request: &PinRequest<'_>) -> Result<Pinned> {
        let &PinRequest { cache, extra, safe, prefix, owner } = request;
        let file = CacheFile::new(self.home, self.repo, cache);
        let mut peeled: Peeled = file.read().unwrap_or_default();
        // The more refs there are, the longer it takes to build the cache again.
        let max_new = (refs.iter().count() / 100).max(MAX_PINS);
        let mut is_fresh = false;
        let (known, mut pins, missing) = loop {
            let known = RefLines::parse(peeled.refs.to_vec());
            let mut sorted = Sorted::new(refs, &known);
            if is_fresh || sorted.unknown.len() + sorted.stale.len() <= MAX_UNCACHED {
                sorted.unknown.extend(extra.iter().map(|oid| oid.as_str().as_bytes()));
                sorted.unknown.extend(&sorted.stale);
                if let Some(safe) = safe {
                    sorted.unknown.retain(|id| *id != safe.as_str().as_bytes());
                }
                let (known_others, missing) = (sorted.others.len(), self.look_up(&mut sorted)?);
                let is_usable = sorted.others.len() - known_others <= MAX_PINS
                    && sorted.commits.len() <= max_new
                    && !sorted.stale.iter().any(|commit| missing.contains(*commit));
                if is_fresh || is_usable {
                    let pins = self.choose_pins(sorted, owner)?;
                    break (known, pins, missing);
                }
            }
            peeled = Peeled::build(self.home, self.git, refs)?;
            is_fresh = true;
        };
        let holder = self.hold_known(&known, peeled.holder.as_ref(), (owner, cache))?;
        if is_fresh || holder != peeled.holder {
            peeled.holder.clone_from(&holder);
            file.write(&peeled);
        }
        pins.extend(holder);
        if !missing.is_empty() {
            refs.retain(|_, value| !missing.contains(value));
        }
        self.git.pin_all_unsynced(prefix, &pins)?;
        Ok(Pinned { pins, tag_files: peeled.tag_files })
    }

    /// Lets `git gc` have the packs that were kept for `owner`. Ids are as long as `sample`.
    pub(super) fn release_packs(&self, owner: &str, sample: &Oid) -> Result<()> {
        Git::release_packs(self.repo, owner)?;
        self.git.merge_packs(self.repo, PACK_FAMILY, sample).or_debug("cannot merge packs");
        Ok(())
    }

    /// Returns a commit that reaches all in the cache, if it has any. That is the `earlier` one, if
    /// its pack is still there.
    fn hold_known(
        &self,
        known: &RefLines,
        earlier: Option<&Oid>,
        name: (&str, &str),
    ) -> Result<Option<Oid>> {
        if earlier.is_some_and(|holder| Git::hold_again(self.repo, name, holder)) {
            return Ok(earlier.cloned());
        }
        let commits: Vec<_> = known.iter().filter_map(|(_, it)| Holding::commit_in(it)).collect();
        if commits.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.git.hold_for_reuse(self.repo, name, commits)?))
    }

    /// Sorts the unknown objects too. Returns those that are missing.
    fn look_up(&self, sorted: &mut Sorted<'_>) -> Result<HashSet<Vec<u8>>> {
        let mut missing = HashSet::new();
        let unknown = BTreeSet::from_iter(sorted.unknown.drain(..));
        if unknown.is_empty() {
            return Ok(missing);
        }
        let id = |value: &&[u8]| Oid::parse(value).map(|it| it.to_string()).unwrap_or_default();
        let found = self.git.look_up(&Vec::from_iter(unknown.iter().map(id)))?;
        for (value, object) in unknown.into_iter().zip(found) {
            match object.map(|object| object.kind) {
                Some(ObjectKind::Commit) => sorted.commits.push(value),
                Some(_) => sorted.others.push(value),
                None => _ = missing.insert(value.into()),
            }
        }
        Ok(missing)
    }

    fn choose_pins(&self, sorted: Sorted<'_>, owner: &str) -> Result<BTreeSet<Oid>> {
        let Sorted { mut commits, others, .. } = sorted;
        commits.sort_unstable();
        commits.dedup();
        let mut pins: BTreeSet<_> = others.into_iter().filter_map(Oid::parse).collect();
        if commits.len() > MAX_PINS {
            pins.insert(self.git.hold(self.repo, owner, commits)?);
        } else {
            pins.extend(commits.into_iter().filter_map(Oid::parse));
        }
        Ok(pins)
    }
}

impl<'a> Sorted<'a> {
    fn new(refs: &'a RefLines, known: &'a RefLines) -> Self {
        let mut sorted = Self::default();
        for (_, value, entry) in refs.beside(known) {
            match entry.and_then(|entry| Holding::of(value, entry)) {
                Some(Holding::Commit) => {}
                Some(Holding::Itself) => sorted.others.push(value),
                None if matches!(RefTarget::parse(value), Some(RefTarget::Ref(_))) => {}
                None => sorted.unknown.push(value),
            }
        }
        for (_, entry, value) in known.beside(refs) {
            if value.and_then(|value| Holding::of(value, entry)).is_none() {
                sorted.stale.extend(Holding::commit_in(entry));
            }
        }
        sorted
    }
}
