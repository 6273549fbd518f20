//! Capturing a checkout's working files as one git tree, to compare with its base.

use std::collections::HashMap;
use std::io::Write;

use withy_git::{FileChange, FileStat, Git, Oid, TreeChange, Worktree};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::changes::INSPECT_TIMEOUT;
use super::selection::{Selection, spelled};
use super::staging::{add_staged, edit_tree, stage_work};
use crate::base::{Home, IoContext, Result, Scratch};
use crate::tree::{Checkout, Inspection, Owned};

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
    pub(super) base: Oid,
    pub(super) git: Git,
    _inspection: Option<Inspection>,
    /// Other directories that `git` uses.
    scratches: Vec<Scratch>,
}

/// One layer of a [`Diff`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Part {
    /// `committed`, `staged` or `unstaged`.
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
            scratches: Vec::new(),
        }
    }

    /// Keeps `scratch` for as long as the diff lives.
    pub(super) fn keeping(mut self, scratch: Scratch) -> Self {
        self.scratches.push(scratch);
        self
    }

    /// Returns the diff from the result of `earlier`, which is no live capture, to this one's.
    pub(crate) fn since(mut self, earlier: Self) -> Self {
        self.git = self.git.borrowing_from(&earlier.git);
        self.base = earlier.result;
        self.scratches.extend(earlier.scratches);
        self
    }

    /// Leaves out the files that `paths` do not select, and notes each path that selects none.
    pub(crate) fn narrow(
        &mut self,
        home: &Home,
        record: &TreeRecord,
        paths: &[Bytes],
    ) -> Result<()> {
        let mut files = self.files()?;
        for part in &self.parts {
            files.extend(part.diff.files()?);
        }
        let selection = Selection::new(paths, &files);
        let unmatched = selection.unmatched(&[]).into_iter();
        self.notes.extend(unmatched.map(|path| format!("no change matches {}", spelled(path))));

        let scratch = home.scratch()?;
        let git = self.git.with_scratch_objects(&scratch.join("objects"), &record.repo)?;
        let git = git.borrowing_from(&self.git);
        let editor = git.in_worktree(&record.repo, &scratch.join("objects"));
        let editor = editor.with_index(&scratch.join("index"));
        let narrow = |diff: &mut Self| -> Result<()> {
            let mut changes = git.changes(&diff.base, &diff.result)?;
            changes.retain(|change| selection.has(&change.path));
            let edits = changes.iter().map(|change| (&change.path, &change.after));
            diff.result = edit_tree(&editor, &diff.base, edits)?;
            diff.git = git.clone();
            Ok(())
        };
        narrow(self)?;
        for part in &mut self.parts {
            narrow(&mut part.diff)?;
            if part.diff.base == part.diff.result {
                part.commits.clear();
            }
        }
        self.scratches.push(scratch);
        Ok(())
    }

    /// Returns a git handle that can see the captured objects.
    pub(crate) fn git(&self) -> &Git {
        &self.git
    }

    pub fn stat(&self) -> Result<Vec<FileStat>> {
        Ok(self.git.diffstat(&self.base, &self.result)?)
    }

    pub(crate) fn changes(&self) -> Result<Vec<TreeChange>> {
        Ok(self.git.changes(&self.base, &self.result)?)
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

    /// Like [`capture`], for any checkout that `record` works in.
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
            Objects::Scratch => checkout
                .git_data
                .with_scratch_objects(&inspection.git, &inspection.scratch.join("objects"))?,
        };
        let excluded = stage_work(&inspection, home, record, &git)?;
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
            scratches: Vec::new(),
        })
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

/// Captures a tree's working files as one git tree. It does not use the store, so many can run at
/// once.
pub(crate) fn capture(home: &Home, owned: &Owned, git: &Git, objects: Objects) -> Result<Diff> {
    owned.read(|owned| {
        let diff = Diff::of_checkout(home, &owned.record, &owned.checkout(git), objects)?;
        // It may be read after the turn has ended.
        Ok(Diff { git: diff.git.past_stand_in(), ..diff })
    })
}

/// Returns the diffstat of a tree that has just been saved as `commit`.
pub(crate) fn stat_of_checkpoint(
    git: &Git,
    record: &TreeRecord,
    commit: &Oid,
) -> Result<Vec<FileStat>> {
    // Run in the tree, whose attributes say which files are binary.
    let git = Owned::usable(record.clone())?.checkout(&git.within(INSPECT_TIMEOUT)).git;
    Ok(git.diffstat(&record.base, commit)?)
}
