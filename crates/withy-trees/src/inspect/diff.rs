//! Comparing a tree with its base.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use bytesize::ByteSize;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::{FileChange, FileStat, Git, Oid, Worktree};
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use crate::checkout::{Checkout, Inspection, MAX_UNTRACKED_BYTES, format_paths};
use crate::glimpse::fast_status;
use crate::owned::Owned;
use crate::provide::IncludedFiles;
use crate::vault::ObjectStore;
use crate::{Home, IoContext, Result, Trees};

/// An inspection that takes longer yields [`Changes::Unknown`].
pub(crate) const INSPECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a tree holds anything that its base does not. Ignored files do not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Changes {
    Changed,
    Unchanged,
    Unknown,
}

impl Changes {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Unknown => "unknown",
        }
    }
}

/// Everything that a tree has changed since its base, captured at one moment.
#[derive(Debug)]
pub struct Diff {
    /// Notes for the user.
    pub notes: Vec<String>,
    pub(crate) result: Oid,
    pub(crate) head: Option<Oid>,
    pub(crate) unmerged: Vec<Bytes>,
    /// The untracked files that were left out because of their size.
    pub(crate) too_large: Vec<Bytes>,
    /// For a direct job, its committed, staged and unstaged changes. Each part builds on the
    /// previous one.
    pub parts: Vec<Part>,
    base: Oid,
    git: Git,
    _inspection: Option<Inspection>,
}

/// One layer of a [`Diff`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Part {
    /// `committed`, `staged` or `excluded`.
    pub name: &'static str,
    /// The commits with their subjects, oldest first.
    pub commits: Vec<(Oid, String)>,
    pub diff: Diff,
}

impl Diff {
    /// Returns the diff between two git trees whose objects outlive it.
    pub(crate) fn between(git: &Git, base: &Oid, result: &Oid) -> Self {
        Self {
            notes: Vec::new(),
            result: result.clone(),
            head: None,
            unmerged: Vec::new(),
            too_large: Vec::new(),
            parts: Vec::new(),
            base: base.clone(),
            git: git.clone(),
            _inspection: None,
        }
    }

    /// Returns a git handle that can see the captured objects.
    pub(crate) fn git(&self) -> &Git {
        &self.git
    }

    pub fn stat(&self) -> Result<Vec<FileStat>> {
        Ok(self.git.diffstat(&self.base, &self.result)?)
    }

    /// Like [`Self::stat`], but reports a renamed file as one change.
    pub fn files(&self) -> Result<Vec<FileChange>> {
        Ok(self.git.file_changes(&self.base, &self.result)?)
    }

    /// Returns the old and new contents of `files`, except blobs larger than `max_bytes`.
    pub fn contents(&self, files: &[&FileChange], max_bytes: u64) -> Result<HashMap<Oid, Vec<u8>>> {
        let sides =
            files.iter().flat_map(|file| file.change.before.iter().chain(&file.change.after));
        let blobs: Vec<_> =
            sides.filter(|side| !side.is_submodule()).map(|side| &side.oid).collect();
        Ok(self.git.small_blobs(&blobs, max_bytes)?)
    }

    /// Writes the patch. With `binary`, it includes binary files, so that `git apply` accepts all
    /// of it.
    pub fn write_patch(&self, binary: bool, sink: &mut dyn Write) -> Result<()> {
        if self.parts.is_empty() {
            return Ok(self.git.patch(&self.base, &self.result, binary, sink)?);
        }
        for part in self.parts.iter().filter(|part| !part.is_empty()) {
            let commits = part.commits.iter();
            let commits: String =
                commits.map(|(id, subject)| format!("#   {} {subject}\n", id.short())).collect();
            write!(sink, "# {}:\n{commits}", part.name).cannot("write the patch")?;
            part.diff.write_patch(binary, sink)?;
        }
        Ok(())
    }
}

impl Part {
    pub fn is_empty(&self) -> bool {
        self.commits.is_empty() && self.diff.base == self.diff.result
    }
}

/// Where a capture writes the git objects that it creates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Objects {
    Scratch,
    /// The object directory of the given git handle.
    Repository,
}

impl Trees {
    /// Returns whether each of `trees` has changes, inspecting several at a time.
    #[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
    pub fn changes(&self, trees: &[TreeRecord]) -> Vec<Changes> {
        let (home, git) = (&self.home, &self.git);
        let (bases, object_store) = (
            self.base_trees(trees),
            ObjectStore::open(home).or_warn("cannot open the object store"),
        );
        let stat_caches: HashMap<_, _> =
            bases.keys().filter_map(|&id| Some((id, self.stat_cache_digest(id).ok()??))).collect();
        let inspect = |record: &TreeRecord| {
            if record.is_direct() {
                return crate::direct::changes(home, record, &git.within(INSPECT_TIMEOUT));
            }
            let owned = Owned::usable(record.clone())?;
            let checkout = owned.checkout(&git.within(INSPECT_TIMEOUT));
            let stat_cache = stat_caches
                .get(&record.id)
                .and_then(|&digest| object_store.as_ref()?.value(digest).ok());
            match bases
                .get(&record.id)
                .and_then(|base| fast_status(&owned, base, stat_cache.as_ref(), &checkout.git))
            {
                Some(changes) => Ok(changes),
                None => compare_to_base(&checkout.inspect(home)?, &record.base),
            }
        };
        let changes = |record: &TreeRecord| {
            inspect(record)
                .or_debug(format_args!("cannot inspect {}", record.id))
                .unwrap_or(Changes::Unknown)
        };
        match trees {
            [only] => vec![changes(only)],
            _ => trees.par_iter().map(changes).collect(),
        }
    }

    /// Returns the git tree of each live tree's base, with at most one git call per repository.
    fn base_trees<'a>(&self, trees: &'a [TreeRecord]) -> HashMap<&'a Id, Oid> {
        let is_made = |tree: &&TreeRecord| tree.proof.is_some() && !tree.state.is_gone();
        let (mut bases, mut live) = (HashMap::new(), Vec::new());
        for tree in trees.iter().filter(is_made) {
            match self.store.resolved_base(&tree.id) {
                Ok(Some(base)) if base.commit == tree.base => _ = bases.insert(&tree.id, base.tree),
                _ => live.push(tree),
            }
        }
        live.sort_by_key(|tree| &tree.repo);
        let git = &self.git;
        let look_up = |siblings: &[&'a TreeRecord]| -> Vec<_> {
            let names: Vec<_> =
                siblings.iter().map(|tree| format!("{}^{{tree}}", tree.base)).collect();
            let found = git.within(INSPECT_TIMEOUT).in_git_dir(&siblings[0].repo).look_up(&names);
            let found =
                siblings.iter().zip(found.or_debug("cannot look up the bases").unwrap_or_default());
            found.filter_map(|(&tree, found)| Some((&tree.id, found?.oid))).collect()
        };
        match live.chunk_by(|a, b| a.repo == b.repo).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => bases.extend(look_up(only)),
            ref all => bases.par_extend(all.par_iter().copied().flat_map_iter(look_up)),
        }
        bases
    }

    /// Returns the result of [`Self::quick_stat`] for a tree that has just been saved as `commit`.
    pub fn stat_of_checkpoint(&self, record: &TreeRecord, commit: &Oid) -> Result<Vec<FileStat>> {
        // Run in the tree, whose attributes say which files are binary.
        let git = Owned::usable(record.clone())?.checkout(&self.git.within(INSPECT_TIMEOUT)).git;
        Ok(git.diffstat(&record.base, commit)?)
    }

    /// Captures a tree for review. Nothing is written to the tree or its repository.
    pub fn diff(&self, record: &TreeRecord) -> Result<Diff> {
        self.diff_with(record, &self.git)
    }

    fn diff_with(&self, record: &TreeRecord, git: &Git) -> Result<Diff> {
        match record.is_direct() {
            true => self.diff_direct(record, git),
            false => self.capture(&Owned::usable(record.clone())?, git, Objects::Scratch),
        }
    }

    pub fn quick_stat(&self, record: &TreeRecord) -> Result<Vec<FileStat>> {
        self.quick_diff(record)?.stat()
    }

    /// Like [`Self::diff`], but fails after the inspection timeout.
    pub fn quick_diff(&self, record: &TreeRecord) -> Result<Diff> {
        self.diff_with(record, &self.git.within(INSPECT_TIMEOUT))
    }

    pub(crate) fn capture(&self, owned: &Owned, git: &Git, objects: Objects) -> Result<Diff> {
        Diff::capture(&self.home, owned, git, objects)
    }
}

/// The untracked files of a tree that are not staged.
pub(crate) struct Excluded {
    /// Files that Withy copied from the source, even if the tree no longer ignores them.
    copies: Vec<Bytes>,
    too_large: Vec<Bytes>,
}

impl Excluded {
    pub(crate) fn notes(&self) -> Vec<String> {
        let copies = (!self.copies.is_empty()).then(|| {
            let paths = format_paths(&self.copies);
            format!("left out, as copies of ignored files of the source: {paths}")
        });
        let large =
            self.too_large.iter().map(|path| format!("left out, {}", too_large_reason(path)));
        copies.into_iter().chain(large).collect()
    }
}

/// Explains that `path` is too large to be staged automatically, and what to do about it.
pub(crate) fn too_large_reason(path: &Bytes) -> String {
    let limit = ByteSize(MAX_UNTRACKED_BYTES);
    format!("as an untracked file over {limit}: {path}; `git add` includes it")
}

impl Inspection {
    /// Stages the working files of the tree `record` with `git`, and returns those that were left
    /// out.
    pub(crate) fn stage_work(
        &self,
        home: &Home,
        record: &TreeRecord,
        git: &Git,
    ) -> Result<Excluded> {
        let mut copies = self.paths(|dirty| dirty.worktree == Worktree::Untracked);
        let provided = if copies.is_empty() {
            Default::default()
        } else {
            IncludedFiles::of(home, &record.id)?
        };
        copies.retain(|path| provided.has(path));
        let mut too_large = self.too_large(&record.base)?;
        too_large.retain(|path| !provided.has(path));
        self.stage(git, |path| !provided.has(path) && !too_large.contains(path))?;
        Ok(Excluded { copies, too_large })
    }

    /// Returns the large untracked files, except those meant for git: files with an LFS rule, and
    /// files in HEAD or `base`, which would otherwise appear deleted.
    pub(crate) fn too_large(&self, base: &Oid) -> Result<Vec<Bytes>> {
        if self.large.is_empty() {
            return Ok(Vec::new());
        }
        let (in_lfs, in_base) = (self.git.in_lfs(&self.large)?, self.git.list_tree(base)?);
        let is_in_git = |path: &Bytes| {
            self.status.dirty.iter().any(|dirty| dirty.path == *path && dirty.head.is_some())
                || in_base.iter().any(|(known, _)| known == path)
        };
        let large = self.large.iter().filter(|path| !in_lfs.contains(*path) && !is_in_git(path));
        Ok(large.cloned().collect())
    }
}

impl Diff {
    /// Captures a tree's working files as one git tree. It does not use the store, so many can run
    /// at once.
    pub(crate) fn capture(home: &Home, owned: &Owned, git: &Git, objects: Objects) -> Result<Self> {
        Self::of_checkout(home, &owned.record, &owned.checkout(git), objects)
    }

    /// Like [`Self::capture`], for any checkout that `record` works in.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn of_checkout(
        home: &Home,
        record: &TreeRecord,
        checkout: &Checkout<'_>,
        objects: Objects,
    ) -> Result<Self> {
        let inspection = checkout.inspect(home)?;
        let git = match objects {
            Objects::Repository => inspection.git.clone(),
            Objects::Scratch => inspection
                .git
                .with_scratch_objects(&inspection.scratch.join("objects"), &record.repo)?,
        };
        let excluded = inspection.stage_work(home, record, &git)?;
        let mut notes = excluded.notes();
        notes.extend(inspection.left_out());
        let base = record.base.clone();
        let result = add_staged(&inspection, &git, &base, &mut notes)?;
        Ok(Self {
            notes,
            result,
            head: inspection.status.head.commit.clone(),
            unmerged: inspection.paths(|dirty| dirty.worktree == Worktree::Unmerged),
            too_large: excluded.too_large,
            base,
            git,
            parts: Vec::new(),
            _inspection: Some(inspection),
        })
    }
}

fn compare_to_base(inspection: &Inspection, base: &Oid) -> Result<Changes> {
    let status = &inspection.status;
    let differs = if status.head.commit.as_ref() == Some(base) {
        !status.dirty.is_empty()
    } else {
        status.dirty.iter().any(|dirty| dirty.worktree != Worktree::Same || dirty.has_work_inside)
            || !inspection.git.index_matches(base)?
    };
    Ok(match (differs, &status.read_error) {
        (true, _) => Changes::Changed,
        (false, Some(_)) => Changes::Unknown,
        (false, None) => Changes::Unchanged,
    })
}

/// Writes the git tree, adding staged content wherever the working file is unchanged from `base`.
/// If both differ from the base, the working file wins.
pub(crate) fn add_staged(
    inspection: &Inspection,
    git: &Git,
    base: &Oid,
    notes: &mut Vec<String>,
) -> Result<Oid> {
    let working = git.write_tree()?;
    let only_staged = inspection.only_staged();
    if only_staged.is_empty() {
        return Ok(working);
    }
    let changes = git.changes(base, &working)?;
    let (taken, passed_over): (Vec<_>, Vec<_>) = only_staged.into_iter().partition(|dirty| {
        let staged = dirty.path.as_path();
        let mut changed = changes.iter().map(|change| change.path.as_path());
        !changed.any(|path| path.starts_with(staged) || staged.starts_with(path))
    });
    for (entries, remark) in [
        (&taken, "taken from the index, because the working file has no change"),
        (&passed_over, "taken from the working file, while the index holds another version"),
    ] {
        if !entries.is_empty() {
            notes.push(format!(
                "{remark}: {}",
                format_paths(entries.iter().map(|dirty| &dirty.path))
            ));
        }
    }
    git.edit_index(
        &taken.iter().map(|dirty| (&dirty.path[..], dirty.index.as_ref())).collect::<Vec<_>>(),
    )?;
    Ok(git.write_tree()?)
}
