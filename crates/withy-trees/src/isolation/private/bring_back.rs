//! Bringing the work in a private git directory back. Each step can be repeated, since none changes
//! what the later ones read.

use std::path::Path;

use withy_git::{Oid, RefFormat, RefTarget};

use super::config::WORKTREE_FILE;
use super::end::{End, Imported};
use super::site::{Site, Start};
use super::{files, hooks, lfs, objects, rebase, tables, worktrees};
use crate::base::{Result, crash};
use crate::snapshot::{Branch, write_reflog};
use crate::tree::{Kept, KeptRef};

const UNCHANGED: &str = "so the tree has the files of this run, on the commit from before it";

/// What has come of a private git directory.
pub(super) struct Outcome {
    pub(super) kept: Kept,
    pub(super) notes: Vec<String>,
    /// Describes the work that could not be brought back, and so is only in that directory.
    pub(super) loss: Option<String>,
}

/// Gives the repository the tree's branch, and `admin` all else. If the private directory is
/// damaged, both stay as they were before it was made.
pub(super) fn bring_back(
    site: &Site<'_>,
    admin: &Path,
    start: Option<&Start>,
    before: &Kept,
) -> Result<Outcome> {
    write_back(site, admin, start, before, |was, own, tip| move_own_branch(site, was, own, tip))
}

/// Like [`bring_back`], but leaves the tree's branch to `move_branch`, which may return a note.
pub(super) fn write_back(
    site: &Site<'_>,
    admin: &Path,
    start: Option<&Start>,
    before: &Kept,
    move_branch: impl FnOnce(Option<&Oid>, &KeptRef, &Oid) -> Result<Option<String>>,
) -> Result<Outcome> {
    let unchanged = |why: String| {
        let loss = Some(format!("{why}, {UNCHANGED}"));
        Ok(Outcome { kept: before.clone(), notes: Vec::new(), loss })
    };
    let Some(start) = start else { return unchanged("the record of its start is lost".into()) };
    let mut end = match End::read(site, admin, start, before) {
        Ok(end) => end,
        Err(error) => return unchanged(format!("its git data cannot be read ({error})")),
    };
    let Some(imported) = end.import(site, start)? else {
        return unchanged("its commits need objects that were deleted or never fetched".into());
    };

    let (head, kept_head) = end.head_between_turns(site, start);
    let kept = Kept { head: kept_head, ..end.to_kept(site, start, before, &imported) };
    let mut losses = end.losses(site, &imported);
    if !kept.made().eq(before.made())
        || kept.worktrees != before.worktrees
        || kept.base != before.base
    {
        objects::save_kept(site, admin, &kept)?;
        lfs::save_kept(site, admin, &kept)?;
    }
    if let Err(error) = worktrees::keep(site, admin, &end.worktrees) {
        losses.push(format!("the worktrees that it has added cannot be kept ({error})"));
    }
    hooks::keep(site, &start.shared_files, admin)?;
    if kept != *before {
        kept.write(admin)?;
    }
    crash::point("private.kept");

    let mut notes = Vec::new();
    if let Some((own, tip)) = end.refs.own.as_ref().zip(end.own_tip()) {
        let own = imported.with_whole_log(own);
        notes.extend(move_branch(end.refs.own_was.as_ref(), &own, &tip)?);
    }
    write_own_files(site, admin, start, &head, &mut end, &imported)?;
    Ok(Outcome { kept, notes, loss: (!losses.is_empty()).then(|| losses.join("; ")) })
}

/// Gives `admin` the tree's HEAD, its index and any operation in progress.
fn write_own_files(
    site: &Site<'_>,
    admin: &Path,
    start: &Start,
    head: &RefTarget,
    end: &mut End,
    imported: &Imported,
) -> Result<()> {
    let has_tables = RefFormat::of(admin) == RefFormat::Tables && !end.files.is_empty();
    if has_tables {
        tables::bring_back(site, admin, &mut end.files, &imported.whole)?;
        crash::point("private.tables");
    }
    if *head != start.head || has_tables {
        site.git.in_git_dir(admin).set_head(head)?;
    }
    crash::point("private.moved");
    files::bring_back(site, admin, &end.files, |path, copy| match &end.worktree_config {
        Some(config) if &path[..] == WORKTREE_FILE.as_bytes() => {
            withy_os::file::write(copy, &config.text)
        }
        _ if path.starts_with(b"logs/") => {
            withy_os::file::write(copy, &*imported.whole_log(&withy_os::file::read(copy)?))
        }
        _ => rebase::detach(site, admin, path, copy),
    })?;
    crash::point("private.copied");
    Ok(())
}

/// Moves the tree's branch in the repository to `tip`. Returns a note if someone has moved it
/// meanwhile.
fn move_own_branch(
    site: &Site<'_>,
    was: Option<&Oid>,
    own: &KeptRef,
    tip: &Oid,
) -> Result<Option<String>> {
    let KeptRef { name, log, .. } = own;
    let mut note = None;
    let mut is_alone = true;
    if site.git.move_ref(name, was, Some(tip), "withy: end of a turn").is_err() {
        let is = site.git.tip(name)?;
        is_alone = false;
        if is.as_ref() != Some(tip) {
            site.git.move_ref(name, is.as_ref(), Some(tip), "withy: end of a turn")?;
            note = is.filter(|is| Some(is) != was).map(|is| {
                format!(
                    "its branch was moved to {} meanwhile, which its reflog still has",
                    is.short()
                )
            });
        }
    }
    if !log.is_empty() {
        let branch = Branch { name: name.clone(), tip: tip.clone(), log: Some(log.clone()) };
        write_reflog(&site.record, &branch, is_alone)?;
    }
    Ok(note)
}
