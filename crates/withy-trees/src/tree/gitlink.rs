//! The `.git` file that links a worktree or submodule to its git directory, and the `gitdir` file
//! that links back.

use std::path::{Component, Path, PathBuf};

use withy_os::raw;

use crate::base::{IoContext, Result};

/// The size limit for a `.git` file, which is longer than any path.
pub(crate) const MAX_BYTES: u64 = 8 << 10;

/// Returns whether `path`, relative to a tree, is the `.git` of a subdirectory.
pub(crate) fn is_nested(path: &[u8]) -> bool {
    path.ends_with(b"/.git")
}

/// Parses `text`, the content of the `.git` file at `file`. The directory that it names need not
/// exist.
pub(crate) fn target(file: &Path, text: &[u8]) -> Option<PathBuf> {
    let mut target = file.parent()?.to_owned();
    for component in raw::path(text.strip_prefix(b"gitdir: ")?.trim_ascii_end()).components() {
        match component {
            Component::ParentDir => _ = target.pop(),
            Component::CurDir => {}
            _ => target.push(component),
        }
    }
    Some(target)
}

/// Returns the git directory that the `.git` file in `directory` names, if there is such a file.
pub(crate) fn git_dir_of(directory: &Path) -> Option<PathBuf> {
    let file = directory.join(".git");
    target(&file, &withy_os::file::read(&file).ok()?)
}

/// Points the `.git` file in `directory` at `git_dir`.
pub(crate) fn point_at(directory: &Path, git_dir: &Path) -> Result<()> {
    let write = || {
        let dir = withy_os::Dir::open(directory)?;
        // Remove it first, so as never to write through a link that has replaced it.
        dir.remove_file(b".git")?;
        std::io::Write::write_all(
            &mut dir.create_file(b".git", 0o644)?,
            &[b"gitdir: ", &raw::slashed(git_dir)[..], b"\n"].concat(),
        )
    };
    write().at("write", &directory.join(".git"))
}

/// Records in the admin directory `admin` that its worktree is at `directory`.
pub(crate) fn point_back(admin: &Path, directory: &Path) -> Result<()> {
    let file = admin.join("gitdir");
    withy_os::file::write(&file, [&raw::slashed(&directory.join(".git"))[..], b"\n"].concat())
        .at("write", &file)
}

/// Returns the worktree path recorded in the admin directory `admin`.
pub(crate) fn registered_worktree(admin: &Path) -> Option<PathBuf> {
    let text = [&b"gitdir: "[..], &withy_os::file::read(admin.join("gitdir")).ok()?].concat();
    Some(target(&admin.join("gitdir"), &text)?.parent()?.into())
}
