//! The worktrees that a job adds. They are registered in its private git directory, and never in
//! the repository.
//!
//! Between turns their admin directories are kept in the tree's. From there they use the
//! repository's objects and refs, with HEAD detached. The kept bundle has their objects.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use withy_git::{Oid, RefTarget};
use withy_os::raw::Bytes;
use withy_os::{Copier, Dir, Kind};

use crate::base::{IoContext, Item, Result, copy, crash, files};
use crate::isolation::private::objects::{self, Mentioned};
use crate::isolation::private::site::Site;
use crate::isolation::private::{files as own, refs};
use crate::snapshot::{Scan, ScanOptions};
use crate::tree::{KEPT_WORKTREES, Kept, KeptWorktree, admin_root, gitlink};

/// The way from a kept admin directory to the repository, and from a private one to its own.
const TO_REPOSITORY: &str = "../../../../..\n";
const TO_PRIVATE: &str = "../..\n";

/// A worktree at the end of a private git directory.
pub(in super::super) struct Added {
    name: Bytes,
    checkout: PathBuf,
    branch: Option<Bytes>,
    /// None on a branch that has no commit yet.
    commit: Option<Oid>,
    mentioned: Mentioned,
}

/// Registers the kept worktrees in the private git directory, whose refs must be there.
pub(in super::super) fn copy_in(site: &Site<'_>, admin: &Path, kept: &Kept) -> Result<()> {
    let (from, to) = (admin.join(KEPT_WORKTREES), admin_root(&site.git_dir));
    for name in names(&from).at("read", &from)? {
        let place = to.join(name.as_path());
        copy_dir(site, &from.join(name.as_path()), &place)?;
        write(&place, "commondir", TO_PRIVATE.as_bytes())?;
        let was = kept.worktrees.iter().find(|it| it.name == name);
        if let Some(KeptWorktree { branch: Some(branch), commit, .. }) = was
            && head(&place).as_ref().and_then(RefTarget::object) == Some(commit)
            && site.git.in_git_dir(&site.git_dir).tip(branch)?.as_ref() == Some(commit)
        {
            write(&place, "HEAD", &RefTarget::Ref(branch.clone()).to_text())?;
        }
    }
    Ok(())
}

/// Reads the worktrees of the private git directory.
pub(in super::super) fn read(
    site: &Site<'_>,
    admin: &Path,
    refs: &refs::Outcome,
) -> io::Result<Vec<Added>> {
    let root = admin_root(&site.git_dir);
    let mut found = Vec::new();
    for name in names(&root)? {
        let place = root.join(name.as_path());
        let (Some(head), Some(checkout)) = (head(&place), gitlink::registered_worktree(&place))
        else {
            continue;
        };
        let commit = refs.resolve(&head);
        let mentioned = objects::mentioned(site, admin, &place, &own::list_own(&place)?)?;
        let branch = if let RefTarget::Ref(branch) = head { Some(branch) } else { None };
        found.push(Added { name, checkout, branch, commit, mentioned });
    }
    Ok(found)
}

impl Added {
    /// Returns the objects that it cannot do without.
    pub(in super::super) fn needed(&self) -> impl Iterator<Item = &Oid> {
        self.commit.iter().chain(&self.mentioned.in_index)
    }

    /// Returns the names of all the objects that it may use.
    pub(in super::super) fn names(&self) -> impl Iterator<Item = &str> {
        self.needed().map(Oid::as_str).chain(self.mentioned.elsewhere.iter().map(|it| &**it))
    }

    pub(in super::super) fn checkout(&self) -> &Path {
        &self.checkout
    }

    /// Describes it for later turns, given the objects that are `whole`.
    pub(in super::super) fn to_kept(&self, site: &Site<'_>, whole: &BTreeSet<Oid>) -> KeptWorktree {
        let names: BTreeSet<_> = self.names().collect();
        let commit = self.commit.as_ref().filter(|commit| whole.contains(commit));
        KeptWorktree {
            name: self.name.clone(),
            branch: self.branch.clone(),
            commit: commit.unwrap_or(&site.record.base).clone(),
            objects: whole.iter().filter(|oid| names.contains(oid.as_str())).cloned().collect(),
        }
    }
}

/// Replaces the admin directories that are kept in `admin` with those of `added`.
pub(in super::super) fn keep(site: &Site<'_>, admin: &Path, added: &[Added]) -> Result<()> {
    let root = admin.join(KEPT_WORKTREES);
    files::remove_dir_all(&root)?;
    for Added { name, checkout, commit, .. } in added {
        let place = root.join(name.as_path());
        copy_dir(site, &admin_root(&site.git_dir).join(name.as_path()), &place)?;
        crash::point("private.worktree-copied");
        write(&place, "commondir", TO_REPOSITORY.as_bytes())?;
        gitlink::point_back(&place, checkout)?;
        if let Some(commit) = commit {
            write(&place, "HEAD", &RefTarget::Object(commit.clone()).to_text())?;
        }
    }
    Ok(())
}

/// Points the checkout of each worktree kept in `admin` at its admin directory below `to`, if it
/// now uses the one below `from`. Another checkout that a job has named is left alone.
pub(in super::super) fn repoint(admin: &Path, from: &Path, to: &Path) -> Result<()> {
    let root = admin.join(KEPT_WORKTREES);
    for name in names(&root).at("read", &root)? {
        let name = name.as_path();
        if let Some(checkout) = gitlink::registered_worktree(&root.join(name))
            && gitlink::git_dir_of(&checkout) == Some(from.join(name))
        {
            gitlink::point_at(&checkout, &to.join(name))?;
            crash::point("private.worktree-pointed");
        }
    }
    Ok(())
}

/// Lists the directories in `root`, unless that is a link.
fn names(root: &Path) -> io::Result<Vec<Bytes>> {
    if !files::if_present(root.symlink_metadata())?.is_some_and(|it| it.is_dir()) {
        return Ok(Vec::new());
    }
    let dir = Dir::open(root)?;
    let mut names = dir.names()?;
    names.retain(|name| dir.open_dir(name).is_ok());
    names.sort();
    Ok(names)
}

fn head(admin: &Path) -> Option<RefTarget> {
    RefTarget::parse(&withy_os::file::read(admin.join("HEAD")).ok()?)
}

fn write(admin: &Path, name: &str, content: &[u8]) -> Result<()> {
    withy_os::file::write(admin.join(name), content).at("write", admin)
}

/// Copies an admin directory with its submodules, and without links and stale locks.
fn copy_dir(site: &Site<'_>, from: &Path, to: &Path) -> Result<()> {
    let original = Dir::open(from).at("open", from)?;
    let found = Scan::new(&original, ScanOptions::default()).at("read", from)?;
    let found = found.require_complete()?.entries.into_iter().skip(1);
    let wanted = found.filter(|it| it.stat.kind == Kind::Dir || !it.path.ends_with(b".lock"));
    let items: Vec<_> = wanted.filter_map(|it| Item::new(it.path, &it.stat, None)).collect();
    let made = withy_os::create_private_dir(to).and_then(|()| Dir::open(to)).at("create", to)?;
    let copier = Copier::new().cannot("read the umask")?;
    copy(&items, b"", (&original, &made), &copier, site.git.cancel()).map(drop)
}
