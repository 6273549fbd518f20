//! Copying the files that a worktree has for itself, such as its index and the state of a rebase,
//! into its private git directory and back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use withy_os::raw::{self, Bytes};
use withy_os::{Dir, Kind, split_path};

use super::rebase;
use super::site::Site;
use crate::base::{IoContext, Result, ancestors, files};
use crate::snapshot::Digest;
use crate::tree::{KEPT_DIR, LOCK_FILE, TOKEN_FILE};

/// The repositories of the tree's submodules. They are its own already, so they are only linked.
pub(super) const MODULES: &str = "modules";

/// Whether each path belongs to the worktree. The longest one that contains a file decides, and
/// all other files do. See gitrepository-layout(5).
const PATHS: &[(&str, bool)] = &[
    // HEAD is translated, and the rest of this group describes the registration.
    ("HEAD", false),
    ("commondir", false),
    ("gitdir", false),
    (LOCK_FILE, false),
    (TOKEN_FILE, false),
    (KEPT_DIR, false),
    (MODULES, false),
    ("reftable", false),
    ("branches", false),
    ("common", false),
    ("config", false),
    ("gc.log", false),
    ("gc.pid", false),
    ("hooks", false),
    ("info", false),
    ("info/sparse-checkout", true),
    ("lfs", false),
    ("logs", false),
    ("logs/HEAD", true),
    ("logs/refs/bisect", true),
    ("logs/refs/rewritten", true),
    ("logs/refs/worktree", true),
    ("lost-found", false),
    ("objects", false),
    ("packed-refs", false),
    ("refs", false),
    ("refs/bisect", true),
    ("refs/rewritten", true),
    ("refs/worktree", true),
    ("remotes", false),
    ("rr-cache", false),
    ("shallow", false),
    ("worktrees", false),
];

/// Files by their relative paths, each with the digest of its content.
pub(super) type Digests = Vec<(Bytes, Digest)>;

/// The worktree's own files that differ from their copies at the start.
pub(super) struct Changes {
    pub(super) written: Vec<Bytes>,
    pub(super) deleted: Vec<Bytes>,
    /// The checkouts that were made inside the git directory. Their files are not among the above.
    pub(super) checkouts: Vec<Bytes>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.written.is_empty() && self.deleted.is_empty()
    }
}

/// Copies the worktree's own files from `admin` into the private git directory.
pub(super) fn copy_own(admin: &Path, site: &Site<'_>) -> Result<Digests> {
    let copy = |path: Bytes| {
        let to = site.git_dir.join(path.as_path());
        files::create_parent(&to)?;
        let original = rebase::original_of(&path).map(|it| admin.join(it.as_path()));
        let from = original.filter(|it| it.is_file()).unwrap_or_else(|| admin.join(path.as_path()));
        let digest = copy_file(&from, &to).and_then(|()| digest(&to));
        Ok((path, digest.at("write", &to)?))
    };
    let paths = list_own(admin).at("read", admin)?.into_iter();
    paths.filter(|path| !rebase::is_original(path)).map(copy).collect()
}

pub(super) fn link_modules(admin: &Path, git_dir: &Dir) -> io::Result<()> {
    let modules = admin.join(MODULES);
    fs::create_dir_all(&modules)?;
    unshare(&modules, &admin.join(KEPT_DIR))?;
    git_dir.link_dir(MODULES.as_bytes(), &modules)
}

/// Replaces each hard link below `root` with a copy, made in `scratch`. A local clone shares the
/// files of its objects with the original, which a write to one of them would damage too.
fn unshare(root: &Path, scratch: &Path) -> io::Result<()> {
    let dir = Dir::open(root)?;
    let temporary = scratch.join("incoming");
    for (path, _) in list(root, |_| true)? {
        if dir.stat_path(&path)?.is_some_and(|stat| stat.kind == Kind::File && stat.links > 1) {
            let file = root.join(path.as_path());
            fs::create_dir_all(scratch)?;
            copy_file(&file, &temporary)?;
            withy_os::sync_file(&withy_os::file::append(&temporary)?)?;
            fs::rename(&temporary, &file)?;
        }
    }
    Ok(())
}

/// Copies a file with its time and its mode, which keeps git-crypt's keys private.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    files::copy_with_time(from, to)?;
    let (dir, name) = files::open_parent(from)?;
    let mode = dir.stat(name)?.ok_or(io::ErrorKind::NotFound)?.mode;
    files::open_parent(to).and_then(|(dir, name)| dir.set_mode(name, mode | 0o600))
}

pub(super) fn changes(git_dir: &Path, start: &Digests) -> io::Result<Changes> {
    let mut before: BTreeMap<_, _> = start.iter().cloned().collect();
    let mut written = Vec::new();
    let mut own = list_own(git_dir)?;
    let checkout = |path: &Bytes| {
        let link = ancestors(path).find(|up| up.ends_with(b"/.git"))?;
        Some(Bytes::from(split_path(link).0))
    };
    let checkouts: BTreeSet<_> = own.iter().filter_map(checkout).collect();
    own.retain(|path| !checkouts.iter().any(|checkout| contains(checkout, path)));
    for path in own {
        if before.remove(&path) != Some(digest(&git_dir.join(path.as_path()))?) {
            written.push(path);
        }
    }
    let deleted = before.into_keys().flat_map(|path| [rebase::original_of(&path), Some(path)]);
    Ok(Changes {
        written,
        deleted: deleted.flatten().collect(),
        checkouts: Vec::from_iter(checkouts),
    })
}

/// Repeats `changes` in `admin`. Other files stay, since a git of the user's that began before the
/// turn may have written them. `edit` may replace the content of a file.
pub(super) fn bring_back(
    site: &Site<'_>,
    admin: &Path,
    changes: &Changes,
    edit: impl Fn(&Bytes, &Path) -> io::Result<()>,
) -> Result<()> {
    for path in &changes.deleted {
        files::remove(&admin.join(path.as_path()))?;
        // An empty `rebase-merge` would still mean a rebase to git.
        let parents = ancestors(path).skip(1).filter(|dir| is_own(dir)).map(raw::path);
        for dir in parents.filter(|dir| !site.git_dir.join(dir).is_dir()) {
            drop(fs::remove_dir(admin.join(dir)));
        }
    }
    let temporary = admin.join(KEPT_DIR).join("incoming");
    // The index comes after the shared index that it may name.
    let (index, others): (Vec<_>, Vec<_>) =
        changes.written.iter().partition(|it| &it[..] == b"index");
    for path in others.into_iter().chain(index) {
        let to = admin.join(path.as_path());
        files::create_parent(&to)?;
        copy_file(&site.git_dir.join(path.as_path()), &temporary)
            .and_then(|()| edit(path, &temporary))
            .and_then(|()| fs::rename(&temporary, &to))
            .at("write", &to)?;
    }
    Ok(())
}

/// Creates the file `path` below `root`, with its directories.
pub(super) fn write(root: &Dir, path: &[u8], content: &[u8]) -> io::Result<()> {
    let (parent, name) = split_path(path);
    root.create_path(parent)?.create_file(name, 0o644)?.write_all(content)
}

pub(super) fn digest(file: &Path) -> io::Result<Digest> {
    Digest::of(withy_os::file::open(file)?)
}

/// Lists the entries below `root` that are not directories, with their kinds. It follows no link,
/// and looks only at the paths that `enters` accepts.
pub(super) fn list(root: &Path, enters: impl Fn(&[u8]) -> bool) -> io::Result<Vec<(Bytes, Kind)>> {
    let Some(root) = files::if_present(Dir::open(root))? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    let mut pending = vec![Bytes::default()];
    while let Some(parent) = pending.pop() {
        let dir = root.descend(&parent)?;
        for name in dir.names()? {
            let path = parent.join(&name);
            match if enters(&path) { dir.stat(&name)?.map(|stat| stat.kind) } else { None } {
                Some(Kind::Dir) => pending.push(path),
                kind => found.extend(kind.map(|kind| (path, kind))),
            }
        }
    }
    Ok(found)
}

pub(super) fn list_own(git_dir: &Path) -> io::Result<Vec<Bytes>> {
    let leads_to_own = |dir: &[u8]| {
        is_own(dir) || PATHS.iter().any(|&(path, is_own)| is_own && contains(dir, path.as_bytes()))
    };
    // A lock is left by a git that was killed, or belongs to one that works on the other copy.
    let is_wanted = |(path, kind): &(Bytes, Kind)| {
        *kind == Kind::File && is_own(path) && !path.ends_with(b".lock")
    };
    Ok(list(git_dir, leads_to_own)?.into_iter().filter(is_wanted).map(|(path, _)| path).collect())
}

pub(super) fn is_own(path: &[u8]) -> bool {
    let rules = PATHS.iter().filter(|(top, _)| contains(top.as_bytes(), path));
    rules.max_by_key(|(top, _)| top.len()).is_none_or(|&(_, is_own)| is_own)
}

fn contains(top: &[u8], path: &[u8]) -> bool {
    path.strip_prefix(top).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}
