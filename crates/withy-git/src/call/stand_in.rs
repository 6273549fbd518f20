//! Calling git in a stand-in: a repository that takes the place of a worktree's admin directory for
//! a while, borrows the objects of the real one, and may be written by someone who is not trusted.
//!
//! Its config and hooks name programs, so no call may use them. Beside it is a directory with those
//! of the real repository, which each call gets as `GIT_COMMON_DIR`. Git still finds HEAD, the index
//! and all refs from `GIT_DIR`, since its ref stores ignore that variable (`get_common_dir_noenv`).
//! New objects go to the real repository.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io, slice};

use bstr::ByteSlice;
use withy_os::{Dir, file, raw};

use super::Git;
use crate::{Error, Oid, Result, Setting};

const TRUSTED: &str = "trusted";
/// The file in [`TRUSTED`] that names the admin directory.
const ADMIN: &str = "admin";
/// With these, git would read the stand-in's `config.worktree`, or take it for another layout.
const LEFT_OUT: [&str; 6] = [
    "core.bare",
    "core.worktree",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "include.",
    "includeif.",
];

#[derive(Debug)]
pub(super) struct StandIn {
    git_dir: PathBuf,
    work_tree: Option<PathBuf>,
    admin: PathBuf,
}

impl Git {
    /// Recognises the stand-ins that are two levels below `root`.
    pub fn with_stand_ins(&self, root: PathBuf) -> Self {
        Self { stand_ins: Some(root), ..self.clone() }
    }

    /// Makes `git_dir` a stand-in for `admin`, whose worktree has `settings`.
    pub fn trust_only<'a>(
        git_dir: &Path,
        admin: &Path,
        settings: impl Iterator<Item = &'a Setting>,
    ) -> io::Result<()> {
        let (trusted, repository) = (git_dir.with_file_name(TRUSTED), repository_of(admin));
        let is_wanted = |it: &&Setting| !LEFT_OUT.iter().any(|key| it.key.starts_with_str(key));
        let mut all = vec![
            Setting::new("core.hookspath", repository.join("hooks").as_path()),
            Setting::new("lfs.storage", repository.join("lfs").as_path()),
        ];
        all.extend(settings.filter(is_wanted).cloned());
        fs::create_dir_all(trusted.join("refs"))?;
        file::write(trusted.join("config"), Setting::to_text(&all))?;
        if repository.join("info").is_dir() {
            Dir::open(&trusted)?.link_dir(b"info", &repository.join("info"))?;
        }
        if let Ok(shallow) = file::read(repository.join("shallow")) {
            file::write(trusted.join("shallow"), shallow)?;
        }
        file::write(trusted.join(ADMIN), raw::bytes(admin))
    }

    /// Also reads the objects in the directory `objects`, for as long as that exists.
    pub fn borrowing(mut self, objects: PathBuf) -> Self {
        self.borrowed.push(objects);
        self
    }

    /// Also reads the objects that `other` has beyond those of its repository.
    pub fn borrowing_from(mut self, other: &Self) -> Self {
        self.borrowed.extend(other.objects.iter().chain(&other.borrowed).cloned());
        self
    }

    /// If this runs in a stand-in, returns the admin directory that it stands in for.
    pub fn stood_in_for(&self) -> Option<PathBuf> {
        self.stand_in().map(|stand_in| stand_in.admin)
    }

    /// Runs git in the real repository, even if this checkout has a stand-in, whose objects stay
    /// readable. The result outlasts the stand-in.
    pub fn past_stand_in(&self) -> Self {
        let Some(StandIn { git_dir, work_tree, admin }) = self.stand_in() else {
            return self.clone();
        };
        let objects = repository_of(&admin).join("objects");
        let git = Self { git_dir: Some(admin), work_tree, ..self.clone() };
        git.borrowing(git_dir.join("objects")).borrowing(objects)
    }

    /// Gives the real repository the objects that `wanted` reaches, if this runs in a stand-in. As
    /// with new objects, it is for the caller to keep them.
    pub fn copy_from_stand_in(&self, wanted: &[Oid]) -> Result<()> {
        let Some(StandIn { git_dir, admin, .. }) = self.stand_in() else { return Ok(()) };
        let repository = repository_of(&admin);
        let real =
            Self { index: None, objects: None, borrowed: Vec::new(), ..self.in_git_dir(&admin) };
        let known = Vec::from_iter(real.tip(b"HEAD")?);
        if wanted == known {
            return Ok(());
        }
        let failed = |source| Error::Io { place: repository.into(), source };
        let owner = format!("withy-copy-{}", withy_os::random_name(12).map_err(failed)?);
        let borrower = Self { objects: Some(git_dir.join("objects")), ..real.clone() };
        let borrower = borrower.borrowing(repository.join("objects"));
        let imported = borrower.import_objects(&real, repository, &owner, (wanted, &known));
        Self::release_packs(repository, &owner)?;
        // The stand-in may have been given up meanwhile.
        if imported? || real.has_history(wanted, &known)? {
            return Ok(());
        }
        let message = format!("{} lacks some history of its commits", git_dir.display());
        Err(Error::Failed { command: "pack-objects".into(), message })
    }

    /// Like [`Self::copy_from_stand_in`], for one commit, which it returns.
    pub fn real_commit(&self, commit: Oid) -> Result<Oid> {
        self.copy_from_stand_in(slice::from_ref(&commit)).map(|()| commit)
    }

    pub(crate) fn is_among_stand_ins(&self, path: &Path) -> bool {
        self.stand_ins.as_deref().is_some_and(|root| path.ancestors().nth(2) == Some(root))
    }

    /// Looks at the disk each time, since a handle may outlast a stand-in.
    fn stand_in(&self) -> Option<StandIn> {
        self.stand_ins.as_ref()?;
        let (git_dir, work_tree) = match &self.git_dir {
            Some(git_dir) => (git_dir.clone(), self.work_tree.clone()),
            None => {
                let root = self.cwd.ancestors().find(|dir| dir.join(".git").exists())?;
                let link = file::read(root.join(".git")).ok()?;
                let git_dir = raw::path(link.strip_prefix(b"gitdir: ")?.trim_ascii_end());
                (git_dir.into(), Some(root.into()))
            }
        };
        if !self.is_among_stand_ins(&git_dir) {
            return None;
        }
        let admin = file::read(git_dir.with_file_name(TRUSTED).join(ADMIN)).ok()?;
        Some(StandIn { git_dir, work_tree, admin: raw::path(&admin).into() })
    }

    /// Sets the variables for a stand-in, and for borrowed objects.
    pub(super) fn direct_to_stand_in(&self, command: &mut Command) {
        let mut borrowed = self.borrowed.clone();
        if let Some(StandIn { git_dir, work_tree, admin }) = self.stand_in() {
            let objects = repository_of(&admin).join("objects");
            command.env("GIT_OBJECT_DIRECTORY", self.objects.as_ref().unwrap_or(&objects));
            command.env("GIT_COMMON_DIR", git_dir.with_file_name(TRUSTED));
            command.env("GIT_DIR", &git_dir).envs(work_tree.map(|path| ("GIT_WORK_TREE", path)));
            borrowed.push(git_dir.join("objects"));
        }
        borrowed.retain(|objects| objects.is_dir());
        if !borrowed.is_empty() {
            command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", path_list(&borrowed));
        }
    }
}

/// Quotes `path` as git expects in a list of alternates.
pub(super) fn quoted(path: &Path) -> Vec<u8> {
    let escaped = raw::bytes(path).replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
    [b"\"", &escaped[..], b"\""].concat()
}

fn path_list(paths: &[PathBuf]) -> OsString {
    let separator = if withy_os::IS_WINDOWS { ";" } else { ":" };
    raw::path(&bstr::join(separator, paths.iter().map(|path| quoted(path)))).into()
}

fn repository_of(admin: &Path) -> &Path {
    admin.ancestors().nth(2).unwrap_or(admin)
}
