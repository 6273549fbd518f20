//! Bringing the work in a private git directory back. Each step can be repeated, since none changes
//! what the later ones read.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Oid, RefFormat, RefTarget};
use withy_os::Dir;
use withy_os::raw::Bytes;

use super::objects::Mentioned;
use super::site::{Site, Start};
use super::{children, config, files, hooks, lfs, objects, refs, tables, worktrees};
use crate::base::{Result, crash};
use crate::snapshot::{Branch, write_reflog};
use crate::tree::{Kept, KeptHead, KeptRef, RefOrigin, STASH, own_branch};

const UNCHANGED: &str = "so the tree has the files of this run, on the commit from before it";

/// What has come of a private git directory.
pub(super) struct Outcome {
    pub(super) kept: Kept,
    pub(super) notes: Vec<String>,
    /// Describes the work that could not be brought back, and so is only in that directory.
    pub(super) loss: Option<String>,
}

/// The state of a private git directory at its end.
struct End {
    head: RefTarget,
    refs: refs::Outcome,
    files: files::Changes,
    mentioned: Mentioned,
    worktrees: Vec<worktrees::Added>,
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
    let known: Vec<_> = start.commit.iter().chain([&site.record.base]).cloned().collect();
    let commit = end.refs.resolve(&end.head);
    let own_tip = end.refs.own.as_ref().and_then(|own| end.refs.resolve(&own.target));
    let needed = commit.iter().chain(&own_tip).chain(&end.mentioned.in_index);
    let needed: Vec<_> = needed.filter(|oid| !known.contains(oid)).collect();
    let in_refs = end.refs.kept.iter().chain(&end.refs.own).flat_map(KeptRef::entries);
    let in_refs: Vec<_> = in_refs.collect();
    let names = needed.iter().copied().chain(&in_refs).map(Oid::as_str);
    let mut names: BTreeSet<_> =
        names.chain(end.mentioned.elsewhere.iter().map(|it| &**it)).collect();
    names.extend(end.worktrees.iter().flat_map(worktrees::Added::names));
    known.iter().for_each(|oid| _ = names.remove(oid.as_str()));

    let made = end.refs.kept.iter().filter(|kept| kept.origin == RefOrigin::Made);
    let of_worktrees = end.worktrees.iter().flat_map(worktrees::Added::needed);
    let work = needed.iter().copied().chain(of_worktrees).cloned();
    let work: Vec<_> = work.chain(made.flat_map(KeptRef::entries)).collect();
    let shallow = objects::import_shallow(site, &work, &known)?;
    objects::import_promised(site)?;
    lfs::import(site)?;
    let mut whole = objects::import(site, &names, &known)?;
    whole.extend(known);
    crash::point("private.imported");
    if !needed.iter().all(|oid| whole.contains(oid)) {
        return unchanged("its commits need objects that were deleted or never fetched".into());
    }
    let is_lost = |kept: &&KeptRef| {
        // Each entry of the stash is work. Of another reflog, only the newest is.
        let count = if &kept.name[..] == STASH { usize::MAX } else { 1 };
        kept.entries().iter().take(count).any(|entry| !whole.contains(entry))
    };
    let lost = end.refs.kept.iter().filter(|kept| kept.origin == RefOrigin::Made).filter(is_lost);
    let mut lost: Vec<_> = lost.map(|kept| kept.name.to_string()).collect();
    let broken = end.worktrees.iter().filter(|it| !it.needed().all(|oid| whole.contains(oid)));
    lost.extend(broken.map(|it| it.checkout().display().to_string()));
    let with_whole_log =
        |kept: &KeptRef| KeptRef { log: whole_log(&kept.log, &whole), ..kept.clone() };

    let (head, kept_head) = end.head_between_turns(site, start);
    let mut kept = Kept {
        head: kept_head,
        refs: end.refs.kept.iter().filter(|it| !is_lost(it)).map(with_whole_log).collect(),
        config: config::changes(site, start, before),
        worktrees: end.worktrees.iter().map(|it| it.to_kept(site, &whole)).collect(),
        ..Kept::default()
    };
    if !kept.bundled().is_empty() {
        (kept.base, kept.shallow) = (Some(site.record.base.clone()), shallow);
    }
    if !kept.made().eq(before.made())
        || kept.worktrees != before.worktrees
        || kept.base != before.base
    {
        objects::save_kept(site, admin, &kept)?;
        lfs::save_kept(site, admin, &kept)?;
    }
    let mut losses = Vec::new();
    if let Err(error) = worktrees::keep(site, admin, &end.worktrees) {
        losses.push(format!("the worktrees that it has added cannot be kept ({error})"));
    }
    hooks::keep(site, &start.shared_files, admin)?;
    if kept != *before {
        kept.write(admin)?;
    }
    crash::point("private.kept");

    let mut notes = Vec::new();
    if let (Some(own), Some(tip)) = (&end.refs.own, &own_tip) {
        notes.extend(move_branch(end.refs.own_was.as_ref(), &with_whole_log(own), tip)?);
    }
    let has_tables = RefFormat::of(admin) == RefFormat::Tables && !end.files.is_empty();
    if has_tables {
        tables::bring_back(site, admin, &mut end.files, &whole)?;
    }
    if head != start.head || has_tables {
        site.git.in_git_dir(admin).set_head(&head)?;
    }
    crash::point("private.moved");
    files::bring_back(site, admin, &end.files, |path, copy| {
        if path.starts_with(b"logs/") {
            withy_os::file::write(copy, &*whole_log(&withy_os::file::read(copy)?, &whole))?;
        }
        Ok(())
    })?;
    crash::point("private.copied");
    if !lost.is_empty() {
        losses.push(format!("objects of {} were deleted or never fetched", lost.join(", ")));
    }
    let inside = end.checkouts_inside(site).into_iter();
    losses.extend(inside.map(|path| format!("the checkout {path} was made in its git directory")));
    Ok(Outcome { kept, notes, loss: (!losses.is_empty()).then(|| losses.join("; ")) })
}

impl End {
    fn read(site: &Site<'_>, admin: &Path, start: &Start, before: &Kept) -> io::Result<Self> {
        let root = Dir::open(&site.root)?;
        // Nothing may be written through a link that a job has put here.
        let name = withy_os::raw::bytes(site.git_dir.file_name().unwrap_or_default());
        root.open_dir(name)?.descend(b"objects/info")?;
        let head = RefTarget::parse(&withy_os::file::read(site.git_dir.join("HEAD"))?);
        let files = files::changes(&site.git_dir, &start.own_files)?;
        let mut refs = refs::read(site, before)?;
        refs.kept.retain(|kept| !children::is_shown(site, kept));
        Ok(Self {
            head: head.ok_or_else(|| io::Error::other("its HEAD is damaged"))?,
            mentioned: objects::mentioned(site, admin, &site.git_dir, &files.written)?,
            worktrees: worktrees::read(site, admin, &refs)?,
            refs,
            files,
        })
    }

    /// Returns the checkouts that would be deleted with the private git directory.
    fn checkouts_inside(&self, site: &Site<'_>) -> BTreeSet<Bytes> {
        let registered = self.worktrees.iter().map(worktrees::Added::checkout);
        let inside = registered
            .filter(|it| it.is_dir())
            .filter_map(|it| it.strip_prefix(&site.git_dir).ok());
        inside.map(Bytes::from).chain(self.files.checkouts.iter().cloned()).collect()
    }

    /// Returns the tree's HEAD. It is detached if the repository does not get its branch, on which
    /// a commit in the tree would otherwise move the user's branch of that name.
    fn head_between_turns(&self, site: &Site<'_>, start: &Start) -> (RefTarget, Option<KeptHead>) {
        let RefTarget::Ref(branch) = &self.head else { return (self.head.clone(), None) };
        let commit = self.refs.resolve(&self.head);
        if Some(branch) == own_branch(&site.record).as_ref()
            || (self.head == start.head && commit == start.commit)
        {
            return (self.head.clone(), None);
        }
        let commit = commit.as_ref().or(start.commit.as_ref()).unwrap_or(&site.record.base).clone();
        (RefTarget::Object(commit.clone()), Some(KeptHead { branch: branch.clone(), commit }))
    }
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

/// Returns the lines of a reflog whose commits are `whole`. Others would make `git fsck` fail.
fn whole_log(log: &[u8], whole: &BTreeSet<Oid>) -> Bytes {
    let is_whole = |line: &&[u8]| {
        line.split_str(" ").take(2).filter_map(Oid::parse).all(|oid| whole.contains(&oid))
    };
    log.lines_with_terminator().filter(is_whole).flatten().copied().collect::<Vec<_>>().into()
}
