//! The directory in the home that holds one private git directory, and the record of how it began.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid, RefTarget, Setting};
use withy_os::raw;
use withy_os::{Dir, LogFailure};
use withy_store::{Id, TreeRecord};

use super::files::{Digests, MODULES};
use super::worktrees;
use crate::base::{Context, Home, IoContext, Lease, Result, crash, files};
use crate::isolation::tips::{TAG_PACK, Tips};
use crate::snapshot::Digest;
use crate::tree::{KEPT_DIR, KEPT_WORKTREES, Owned, admin_root, gitlink, private_marker};

/// Of all that is in the site, a job can write only to this.
const GIT_DIR: &str = "repo";
const START: &str = "start.json";
/// Holds the path to which the git directory is moved, if it must not be deleted.
const KEEP_AT: &str = "keep-at";

/// One tree's private git directory, and what is needed to work on it.
pub(super) struct Site<'a> {
    home: &'a Home,
    pub(super) record: TreeRecord,
    pub(super) root: PathBuf,
    pub(super) git_dir: PathBuf,
    /// Runs in the source's repository. No git runs with the settings that a job has left.
    pub(super) git: Git,
}

/// What a private git directory began with, to tell what was done in it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Start {
    /// The tree's HEAD, as its admin directory has it.
    pub(super) head: RefTarget,
    pub(super) commit: Option<Oid>,
    pub(super) pins: Vec<Oid>,
    /// The repository's settings, and the config file that has the kept ones too.
    pub(super) settings: Vec<Setting>,
    pub(super) config: Digest,
    /// The copies of the tree's own files, such as its index.
    pub(super) own_files: Digests,
    /// The copies of the repository's hooks and `info` files.
    pub(super) shared_files: Digests,
}

pub(super) fn root(home: &Home, id: &Id) -> PathBuf {
    home.private_git().join(id.as_str())
}

/// The path is the same in each turn, because build tools remember it.
pub(super) fn git_dir(home: &Home, id: &Id) -> PathBuf {
    root(home, id).join(GIT_DIR)
}

pub(super) fn exists(home: &Home, id: &Id) -> Result<bool> {
    files::exists(&root(home, id))
}

/// Whether a tree's `.git` names its private git directory, in this home or where that used to be.
pub(super) fn is_named_by(record: &TreeRecord) -> bool {
    let last = Path::new(record.id.as_str()).join(GIT_DIR);
    gitlink::git_dir_of(&record.path).is_some_and(|target| target.ends_with(last))
}

pub(super) fn ids(home: &Home) -> Result<Vec<Id>> {
    let path = home.private_git();
    if files::exists(&path)? { files::ids_in(&path) } else { Ok(Vec::new()) }
}

impl<'a> Site<'a> {
    pub(super) fn new(cx: &'a Context, lease: &Lease, record: TreeRecord) -> Self {
        let git = cx.git_for(lease).in_git_dir(&record.repo);
        Self { git, ..Self::without_lease(cx, record) }
    }

    /// For reading a private git directory that is in use.
    pub(super) fn without_lease(cx: &'a Context, record: TreeRecord) -> Self {
        Self {
            home: &cx.home,
            root: root(&cx.home, &record.id),
            git_dir: git_dir(&cx.home, &record.id),
            git: cx.git.in_git_dir(&record.repo),
            record,
        }
    }

    pub(super) fn tips(&self) -> Tips<'_> {
        Tips { home: self.home, git: &self.git, repo: &self.record.repo }
    }

    pub(super) fn write_start(&self, start: &Start) -> Result<()> {
        let path = self.root.join(START);
        let text = serde_json::to_vec(start).map_err(Into::into);
        text.and_then(|text| withy_os::file::write(&path, text)).at("write", &path)
    }

    /// Returns `None` if it was never written, or was cut short.
    pub(super) fn read_start(&self) -> Option<Start> {
        files::read_json(&self.root.join(START)).or_warn("cannot read how a turn began").flatten()
    }

    /// Makes the private git directory the tree's.
    pub(super) fn link(&self, admin: &Path) -> Result<()> {
        let marker = private_marker(admin);
        files::create_parent(&marker)?;
        withy_os::file::write(&marker, [raw::bytes(&self.git_dir), b"\n"].concat())
            .at("write", &marker)?;
        crash::point("private.marked");
        gitlink::point_at(&self.record.path, &self.git_dir)?;
        worktrees::repoint(admin, &admin.join(KEPT_WORKTREES), &admin_root(&self.git_dir))
    }

    /// Makes the admin directory the tree's again. A `.git` that now leads elsewhere stays.
    pub(super) fn unlink(&self, owned: &Owned) -> Result<()> {
        let (tree, admin) = (&self.record.path, owned.admin());
        // A power cut may leave the file empty.
        let is_empty =
            tree.join(".git").symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
        if is_empty || !files::exists(&tree.join(".git"))? || is_named_by(&self.record) {
            gitlink::point_at(tree, &admin)?;
        }
        gitlink::remove_draft(&owned.dir).at("clean up", tree)?;
        worktrees::repoint(&admin, &admin_root(&self.git_dir), &admin.join(KEPT_WORKTREES))?;
        crash::point("private.pointed-back");
        files::remove(&private_marker(&admin))?;
        // These stay unless they are empty.
        [KEPT_DIR, MODULES].iter().for_each(|name| drop(fs::remove_dir(admin.join(name))));
        Ok(())
    }

    /// Whether a job has replaced the tree's `.git` with a repository of its own, or a link to one.
    pub(super) fn has_other_repository(&self, admin: &Path) -> bool {
        let TreeRecord { path, repo, .. } = &self.record;
        let is_other =
            |target: PathBuf| target != admin && target.is_dir() && !target.starts_with(repo);
        path.join(".git").symlink_metadata().is_ok_and(|it| it.is_dir())
            || (!is_named_by(&self.record) && gitlink::git_dir_of(path).is_some_and(is_other))
    }

    /// Whether git has written an object in the private git directory. In doubt, it has.
    pub(super) fn has_own_objects(&self) -> bool {
        let look = || {
            let objects = Dir::open(&self.git_dir)?.descend(b"objects")?;
            let has_loose = objects.names()?.iter().any(|name| name.len() == 2);
            let packs = objects.descend(b"pack")?.names()?;
            let has_pack = packs.iter().any(|name| !name.starts_with(TAG_PACK.as_bytes()));
            std::io::Result::Ok(has_loose || has_pack)
        };
        look().unwrap_or(true)
    }

    /// Has the git directory stay until the tree is forgotten. Returns its place, unless it is gone.
    pub(super) fn keep_git_dir(&self) -> Result<Option<PathBuf>> {
        // A repeated step must name the same place.
        let place = self.place_for_keeping()?.map_or_else(|| self.new_place(), Ok)?;
        self.mark_for_keeping(&place)?;
        Ok(files::exists(&self.git_dir)?.then_some(place))
    }

    fn new_place(&self) -> Result<PathBuf> {
        let name = format!("git-{}", Id::random().cannot("make an id")?);
        Ok(self.home.data(&self.record.id).join(name))
    }

    fn place_for_keeping(&self) -> Result<Option<PathBuf>> {
        let file = self.root.join(KEEP_AT);
        let place = files::if_present(withy_os::file::read(&file)).at("read", &file)?;
        Ok(place.map(|place| raw::path(&place).into()))
    }

    /// Has [`Self::remove`] move the git directory to `place` instead of deleting it.
    pub(super) fn mark_for_keeping(&self, place: &Path) -> Result<()> {
        files::replace(&self.root.join(KEEP_AT), raw::bytes(place))
    }

    pub(super) fn remove(&self) -> Result<()> {
        if let Some(place) = self.place_for_keeping()?
            && files::exists(&self.git_dir)?
        {
            files::create_parent(&place)?;
            files::rename(&self.git_dir, &place)?;
        }
        // Without its record, what is left of the directory is not taken for work.
        files::remove(&self.root.join(START))?;
        crash::point("private.removing");
        if self.home.discard(&self.root).or_debug("cannot put off a deletion").is_some() {
            return Ok(());
        }
        // Without what is beside it, a reader's git would use its config.
        files::remove_dir_all(&self.git_dir)?;
        files::remove_dir_all(&self.root)
    }
}
