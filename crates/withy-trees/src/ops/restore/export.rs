//! Restoring when the tree's repository is gone: into another clone of it, or into a plain
//! directory.

use std::fs;
use std::path::{Path, PathBuf};

use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure};
use withy_store::{Id, TreeRecord};

use super::plan::snapshot_to_copy;
use crate::base::{Code, Context, Error, IoContext, Lease, Result, files};
use crate::snapshot::backup::{self, bundle_file};
use crate::snapshot::{self, Backup, Manifest, ObjectStore, Snapshot, lfs, unpack};
use crate::tree::{InRepo, LOCK_FILE, TOKEN_FILE, admin_root, gitlink, record_file};

/// The files that tie an admin directory to its repository or to Withy.
const LINK_FILES: &[&str] = &["commondir", "gitdir", LOCK_FILE, "HEAD", TOKEN_FILE];

/// A snapshot that was written to a directory of the user's.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    pub snapshot: Snapshot,
    pub path: PathBuf,
    /// Unchanged files that could not be written, because only the tree's repository or a remote
    /// has them.
    pub missing: Vec<Bytes>,
}

/// Returns `record` with its paths changed to the clone that contains `here`, if the tree's own
/// repository is gone and that clone has the commits that its last snapshot builds on.
pub(crate) fn find_in_clone(
    cx: &Context,
    record: &TreeRecord,
    here: &Path,
) -> Result<Option<TreeRecord>> {
    if record.repo.is_dir() {
        return Ok(None);
    }
    let last = snapshot::latest(&cx.home, &record.id)?;
    let (Some(last), Ok(clone)) = (last, cx.git.discover(here)) else { return Ok(None) };
    let needs = match last.backup {
        Some(backup) => Vec::from_iter(backup.needs),
        None => vec![record.base.clone()],
    };
    if needs.is_empty() || cx.git.in_git_dir(&clone.common_dir).present(&needs)? != needs {
        return Ok(None);
    }
    let mut moved = record.clone();
    moved.source = clone.root().into();
    moved.repo = clone.common_dir;
    Ok(Some(moved))
}

/// Saves the paths from [`find_in_clone`], if the tree is removed. A live tree's files stay tied to
/// their original repository.
pub(crate) fn move_to_clone(cx: &Context, lease: &Lease, moved: &TreeRecord) -> Result<()> {
    let record = cx.record(lease.id())?;
    if record.state.is_gone()
        && let Some(proof) = &record.proof
    {
        record_file::set_proof(cx, moved, proof)?;
        cx.store.set_paths(moved)?;
    }
    Ok(())
}

/// Writes a snapshot, by default the last, to the new or empty directory `to`. That becomes a
/// standalone repository, which Withy does not manage.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn export_snapshot(
    cx: &Context,
    record: &TreeRecord,
    snapshot: Option<&Id>,
    to: &Path,
) -> Result<Exported> {
    let record = &cx.record(&record.id)?;
    let object_store = &ObjectStore::open(&cx.home)?;
    let snapshot = snapshot_to_copy(cx, record, snapshot)?;
    let manifest = snapshot::read_manifest(&snapshot, object_store)?;
    let path = fs::create_dir_all(to).and_then(|()| withy_os::real_path(to)).at("create", to)?;
    let backup = snapshot.backup.as_ref();
    let mut export = Export { cx, record, backup, manifest, object_store, to: &path };
    let missing = export.write().map_err(|error| {
        error.note(format_args!("{} has what was written up to then.", to.display()))
    })?;
    Ok(Exported { snapshot, path, missing })
}

struct Export<'a> {
    cx: &'a Context,
    record: &'a TreeRecord,
    backup: Option<&'a Backup>,
    manifest: Manifest,
    object_store: &'a ObjectStore,
    to: &'a Path,
}

impl Export<'_> {
    fn write(&mut self) -> Result<Vec<Bytes>> {
        let missing = self.write_files()?;
        self.write_repository().map(|()| missing)
    }

    /// Writes the working tree. Returns the paths of the files whose blobs are unavailable.
    fn write_files(&mut self) -> Result<Vec<Bytes>> {
        // The directory is verified against the manifest, so its own `.git` must come later.
        let scratch = self.cx.home.scratch()?;
        let git_dir = scratch.join(".git");
        let mut git = self.init(&git_dir, None)?;
        if self.record.repo.is_dir() {
            git = git.with_scratch_objects(&git_dir.join("objects"), &self.record.repo)?;
        }
        let stat_cache = self.manifest.read_stat_cache(self.object_store)?;
        let mut missing = Vec::new();
        if let Some(stat_cache) = &stat_cache {
            let unchanged = self.manifest.unchanged.clone();
            let (paths, blobs): (Vec<_>, Vec<_>) = stat_cache
                .paths(&unchanged)
                .map(|(path, file)| (path, stat_cache.object(file).and_then(Oid::from_raw)))
                .unzip();
            let names: Vec<_> =
                blobs.iter().map(|it| it.as_ref().map_or("", Oid::as_str)).collect();
            let wanted = self.manifest.unchanged.iter_mut().filter(|is_unchanged| **is_unchanged);
            for ((is_wanted, path), blob) in wanted.zip(paths).zip(git.look_up(&names)?) {
                if blob.is_none() {
                    *is_wanted = false;
                    missing.push(path);
                }
            }
        }
        let root = Dir::open(self.to).at("open", self.to)?;
        unpack(&self.manifest, stat_cache.as_ref(), &root, None, &git, self.object_store)?;
        Ok(missing)
    }

    /// Creates a repository from the tree's admin directory and all available objects.
    fn write_repository(&self) -> Result<()> {
        let manifest = &self.manifest;
        let link = self.to.join(".git");
        // The tree may have become a repository of its own.
        let git_dir = if link.is_dir() { self.to.join(".git-of-snapshot") } else { link };
        files::remove(&git_dir)?;
        snapshot::unpack_admin(&manifest.admin, &git_dir, self.object_store)?;
        LINK_FILES.iter().try_for_each(|name| files::remove(&git_dir.join(name)))?;
        if files::exists(&git_dir.join("reftable"))? {
            files::remove_dir_all(&git_dir.join("reftable"))?;
            files::remove_dir_all(&git_dir.join("refs"))?;
        }
        let git = self.init(&git_dir, Some(&git_dir))?;
        lfs::restore(&manifest.lfs, &git, &git_dir, self.object_store)?;
        // A damaged repository or a partial clone must not cost the user the rest.
        self.copy_history(&git).or_warn("cannot copy the history");

        let write = |name: &str, text: &[u8]| {
            withy_os::file::write(git_dir.join(name), text).at("write", &git_dir.join(name))
        };
        let shallow = git.commits_lacking_parents()?;
        if !shallow.is_empty() {
            let lines = shallow.iter().flat_map(|commit| [commit.as_str(), "\n"]);
            write("shallow", lines.collect::<String>().as_bytes())?;
        }
        let present = git.present(&manifest.objects)?;
        for branch in manifest.branches.iter().filter(|branch| present.contains(&branch.tip)) {
            git.move_ref(&branch.name, None, Some(&branch.tip), "withy restore")?;
        }
        match (&manifest.head.branch, &manifest.head.commit) {
            // Written directly, because git would add to the reflog.
            (Some(branch), _) => write("HEAD", &[b"ref: ", &branch[..], b"\n"].concat())?,
            (None, Some(commit)) if present.contains(commit) => {
                write("HEAD", format!("{commit}\n").as_bytes())?;
            }
            (None, _) => {}
        }
        self.relink_submodules(&git, &git_dir)
    }

    /// Creates a repository at `git_dir`, with the git objects that the home holds.
    fn init(&self, git_dir: &Path, lfs_repo: Option<&Path>) -> Result<Git> {
        let git = self.cx.git.in_worktree(git_dir, self.to);
        git.init_like(&self.record.base)?;
        if let Some(backup) = self.backup {
            for packs in [&backup.history(self.object_store)?, &backup.base, &backup.own] {
                backup::load_packs(&self.cx.home, &git, lfs_repo, packs, self.object_store)?;
            }
        }
        Ok(git)
    }

    /// Copies the objects that only the tree's repository has, if it still exists.
    fn copy_history(&self, git: &Git) -> Result<()> {
        let wanted = match self.backup {
            Some(backup) => backup::missing_commits(git, backup)?,
            None => self.manifest.objects.clone(),
        };
        let source = self.cx.git.in_repo_of(self.record);
        let scratch = self.cx.home.scratch()?;
        let path = scratch.join("history.bundle");
        bundle_file::write(&source, &path, &source.present(&wanted)?, &[])?;
        bundle_file::read(git, &path)
    }

    fn relink_submodules(&self, git: &Git, git_dir: &Path) -> Result<()> {
        let Manifest { path, repo, admin, files, .. } = &self.manifest;
        let old_admin = admin_root(repo.as_path()).join(admin.name.as_path());
        for file in files.iter().filter(|file| gitlink::is_nested(&file.path)) {
            let Some(digest) = file.digest() else { continue };
            let text = self.object_store.bytes(digest).at("read", file.path.as_path())?;
            if let Some(target) = gitlink::target(&path.as_path().join(file.path.as_path()), &text)
                && let Ok(module) = target.strip_prefix(&old_admin).map(|it| git_dir.join(it))
                && module.join("config").is_file()
                && let Some(dir) = self.to.join(file.path.as_path()).parent()
            {
                git.set_work_tree(&module, dir)?;
                gitlink::point_at(dir, &module)?;
            }
        }
        Ok(())
    }
}

/// Refuses to export into a directory that has entries.
pub(crate) fn require_empty(to: &Path) -> Result<()> {
    let entries = files::if_present(to.read_dir()).at("read", to)?;
    if entries.is_some_and(|mut entries| entries.next().is_some()) {
        let message = format!("{} is not empty", to.display());
        return Err(Error::refused(Code::Occupied, message).hint("name a new directory"));
    }
    Ok(())
}
