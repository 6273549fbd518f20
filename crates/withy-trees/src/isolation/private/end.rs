//! What a private git directory holds at its end, and which of that the repository can take.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Oid, RefTarget};
use withy_os::Dir;
use withy_os::raw::Bytes;

use super::config::{WORKTREE_FILE, WorktreeConfig};
use super::objects::Mentioned;
use super::site::{Site, Start};
use super::{children, config, files, lfs, objects, refs, worktrees};
use crate::base::{Result, crash};
use crate::tree::{Kept, KeptHead, KeptRef, RefOrigin, STASH, own_branch};

/// The state of a private git directory at its end.
pub(super) struct End {
    head: RefTarget,
    pub(super) refs: refs::Outcome,
    pub(super) files: files::Changes,
    mentioned: Mentioned,
    pub(super) worktrees: Vec<worktrees::Added>,
    /// Set if the file is not as in the admin directory.
    pub(super) worktree_config: Option<WorktreeConfig>,
}

/// What the repository has of the objects that an [`End`] names.
pub(super) struct Imported {
    /// Those that it has with all their history.
    pub(super) whole: BTreeSet<Oid>,
}

impl End {
    pub(super) fn read(
        site: &Site<'_>,
        admin: &Path,
        start: &Start,
        before: &Kept,
    ) -> io::Result<Self> {
        let root = Dir::open(&site.root)?;
        // Nothing may be written through a link that a job has put here.
        let name = withy_os::raw::bytes(site.git_dir.file_name().unwrap_or_default());
        root.open_dir(name)?.descend(b"objects/info")?;
        let head = RefTarget::parse(&withy_os::file::read(site.git_dir.join("HEAD"))?);
        let files = files::changes(&site.git_dir, &start.own_files)?;
        let mut refs = refs::read(site, before)?;
        refs.kept.retain(|kept| !children::is_shown(site, kept));
        let has_config = files.written.iter().any(|path| &path[..] == WORKTREE_FILE.as_bytes());
        let config = has_config.then(|| WorktreeConfig::read(site, admin, before)).transpose();
        Ok(Self {
            head: head.ok_or_else(|| io::Error::other("its HEAD is damaged"))?,
            mentioned: objects::mentioned(site, admin, &site.git_dir, &files.written)?,
            worktrees: worktrees::read(site, admin, &refs)?,
            worktree_config: config.map_err(|error| io::Error::other(error.message))?,
            refs,
            files,
        })
    }

    /// Returns where the tree's own branch is, if it has moved.
    pub(super) fn own_tip(&self) -> Option<Oid> {
        self.refs.resolve(&self.refs.own.as_ref()?.target)
    }

    /// Gives the repository the objects. Returns `None` if HEAD, the tree's branch or the index
    /// needs one that is missing.
    pub(super) fn import(&self, site: &Site<'_>, start: &Start) -> Result<Option<Imported>> {
        let known: Vec<_> = start.commit.iter().chain([&site.record.base]).cloned().collect();
        let tips = self.refs.resolve(&self.head).into_iter().chain(self.own_tip());
        let mut needed: Vec<_> = tips.chain(self.mentioned.in_index.iter().cloned()).collect();
        needed.retain(|oid| !known.contains(oid));

        let in_refs = self.refs.kept.iter().chain(&self.refs.own).flat_map(KeptRef::entries);
        let in_refs: Vec<_> = in_refs.collect();
        let mut names: BTreeSet<_> = needed.iter().chain(&in_refs).map(Oid::as_str).collect();
        names.extend(self.mentioned.elsewhere.iter().map(String::as_str));
        names.extend(self.worktrees.iter().flat_map(worktrees::Added::names));
        known.iter().for_each(|oid| _ = names.remove(oid.as_str()));

        objects::import_promised(site)?;
        lfs::import(site)?;
        let mut whole = objects::import(site, &names, &known)?;
        whole.extend(known);
        crash::point("private.imported");
        Ok(needed.iter().all(|oid| whole.contains(oid)).then_some(Imported { whole }))
    }

    /// Returns what stays with the tree, apart from its HEAD.
    pub(super) fn to_kept(
        &self,
        site: &Site<'_>,
        start: &Start,
        before: &Kept,
        imported: &Imported,
    ) -> Kept {
        let refs = self.refs.kept.iter().filter(|kept| imported.has(kept));
        let mut kept = Kept {
            refs: refs.map(|kept| imported.with_whole_log(kept)).collect(),
            config: config::changes(site, start, before),
            worktree_config: self.worktree_config.iter().flat_map(|it| it.kept.clone()).collect(),
            worktrees: self.worktrees.iter().map(|it| it.to_kept(site, &imported.whole)).collect(),
            ..Kept::default()
        };
        if !kept.bundled().is_empty() {
            kept.base = Some(site.record.base.clone());
        }
        kept
    }

    /// Describes the work that would be deleted with the private git directory.
    pub(super) fn losses(&self, site: &Site<'_>, imported: &Imported) -> Vec<String> {
        let refs = self.made().filter(|kept| !imported.has(kept)).map(|kept| kept.name.to_string());
        let is_whole = |it: &worktrees::Added| it.needed().all(|oid| imported.whole.contains(oid));
        let broken = self.worktrees.iter().filter(|it| !is_whole(it));
        let lost: Vec<_> =
            refs.chain(broken.map(|it| it.checkout().display().to_string())).collect();
        let lost = (!lost.is_empty())
            .then(|| format!("objects of {} were deleted or never fetched", lost.join(", ")));
        let inside = self.checkouts_inside(site).into_iter();
        let inside =
            inside.map(|path| format!("the checkout {path} was made in its git directory"));
        lost.into_iter().chain(inside).collect()
    }

    fn made(&self) -> impl Iterator<Item = &KeptRef> {
        self.refs.kept.iter().filter(|kept| kept.origin == RefOrigin::Made)
    }

    /// Returns the checkouts that are inside the private git directory.
    fn checkouts_inside(&self, site: &Site<'_>) -> BTreeSet<Bytes> {
        let registered = self.worktrees.iter().map(worktrees::Added::checkout);
        let inside = registered
            .filter(|it| it.is_dir())
            .filter_map(|it| it.strip_prefix(&site.git_dir).ok());
        inside.map(Bytes::from).chain(self.files.checkouts.iter().cloned()).collect()
    }

    /// Returns the tree's HEAD. It is detached if the repository does not get its branch, on which
    /// a commit in the tree would otherwise move the user's branch of that name.
    pub(super) fn head_between_turns(
        &self,
        site: &Site<'_>,
        start: &Start,
    ) -> (RefTarget, Option<KeptHead>) {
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

impl Imported {
    fn has(&self, kept: &KeptRef) -> bool {
        // Each entry of the stash is work. Of another reflog, only the newest is.
        let count = if &kept.name[..] == STASH { usize::MAX } else { 1 };
        kept.entries().iter().take(count).all(|entry| self.whole.contains(entry))
    }

    pub(super) fn with_whole_log(&self, kept: &KeptRef) -> KeptRef {
        KeptRef { log: self.whole_log(&kept.log), ..kept.clone() }
    }

    /// Returns the lines of a reflog whose commits are whole. Others would make `git fsck` fail.
    pub(super) fn whole_log(&self, log: &[u8]) -> Bytes {
        let is_whole = |line: &&[u8]| {
            line.split_str(" ").take(2).filter_map(Oid::parse).all(|oid| self.whole.contains(&oid))
        };
        log.lines_with_terminator().filter(is_whole).flatten().copied().collect::<Vec<_>>().into()
    }
}
