//! Staging a tree's work, apart from the files that must stay out of git.

use bytesize::ByteSize;
use withy_git::{Dirty, Entry, Git, Oid, Worktree};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use crate::base::{Home, Result, format_paths};
use crate::provision::include::IncludedFiles;
use crate::tree::{Inspection, MAX_UNTRACKED_BYTES};

/// The untracked files of a tree that are not staged.
pub(crate) struct Excluded {
    /// Files that Withy copied from the source, even if the tree no longer ignores them.
    copies: Vec<Bytes>,
    pub(super) too_large: Vec<Bytes>,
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

/// Stages the working files of the tree `record` with `git`, and returns those that were left
/// out.
pub(crate) fn stage_work(
    inspection: &Inspection,
    home: &Home,
    record: &TreeRecord,
    git: &Git,
) -> Result<Excluded> {
    let mut copies = inspection.paths(|dirty| dirty.worktree == Worktree::Untracked);
    let provided =
        if copies.is_empty() { Default::default() } else { IncludedFiles::of(home, &record.id)? };
    copies.retain(|path| provided.has(path));
    let mut too_large = too_large_files(inspection, &record.base)?;
    too_large.retain(|path| !provided.has(path));
    inspection.stage(git, |path| !provided.has(path) && !too_large.contains(path))?;
    Ok(Excluded { copies, too_large })
}

/// Returns the large untracked files, except those meant for git: files with an LFS rule, and
/// files in HEAD or `base`, which would otherwise appear deleted.
pub(crate) fn too_large_files(inspection: &Inspection, base: &Oid) -> Result<Vec<Bytes>> {
    if inspection.large.is_empty() {
        return Ok(Vec::new());
    }
    let in_lfs = inspection.git.in_lfs(&inspection.large)?;
    let in_base = inspection.git.list_tree(base)?;
    let is_in_git = |path: &Bytes| {
        inspection.status.dirty.iter().any(|dirty| dirty.path == *path && dirty.head.is_some())
            || in_base.iter().any(|(known, _)| known == path)
    };
    let large = inspection.large.iter().filter(|path| !in_lfs.contains(*path) && !is_in_git(path));
    Ok(large.cloned().collect())
}

/// Writes the git tree, adding staged content wherever the working file is unchanged from `base`.
/// If both differ from the base, the working file wins.
pub(crate) fn add_staged(
    inspection: &Inspection,
    git: &Git,
    base: &Oid,
    notes: &mut Vec<String>,
) -> Result<Oid> {
    add_only_staged(inspection.only_staged(), git, base, notes)
}

/// Like [`add_staged`], given the entries whose content is only staged.
pub(super) fn add_only_staged(
    only_staged: Vec<&Dirty>,
    git: &Git,
    base: &Oid,
    notes: &mut Vec<String>,
) -> Result<Oid> {
    let working = git.write_tree()?;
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

/// Returns the git tree `tree` with each path set to its entry, or removed if it has none. This
/// overwrites the index of `git`, which must be a scratch one.
pub(crate) fn edit_tree<'a>(
    git: &Git,
    tree: &Oid,
    edits: impl Iterator<Item = (&'a Bytes, &'a Option<Entry>)>,
) -> Result<Oid> {
    let edits: Vec<_> = edits.map(|(path, entry)| (&path[..], entry.as_ref())).collect();
    if edits.is_empty() {
        return Ok(tree.clone());
    }
    git.read_tree(tree)?;
    git.edit_index(&edits)?;
    Ok(git.write_tree()?)
}
