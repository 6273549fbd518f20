//! The `.git` file that links a worktree or submodule to its git directory, and the `gitdir` file
//! that links back.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use withy_os::raw;

use crate::base::{IoContext, Result, files};

const DRAFT: &[u8] = b".git.withy-new";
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

/// Points the `.git` file in `directory` at `git_dir`, in one step: a git that found no such file
/// would go on to the repository above.
pub(crate) fn point_at(directory: &Path, git_dir: &Path) -> Result<()> {
    let write = || {
        let dir = withy_os::Dir::open(directory)?;
        remove_draft(&dir)?;
        let text = [b"gitdir: ", &raw::slashed(git_dir)[..], b"\n"].concat();
        dir.create_file(DRAFT, 0o644)?.write_all(&text)?;
        dir.replace(DRAFT, &dir, b".git")
    };
    write().at("write", &directory.join(".git"))
}

/// Removes what an interrupted [`point_at`] has left in `dir`.
pub(crate) fn remove_draft(dir: &withy_os::Dir) -> io::Result<()> {
    files::if_present(dir.remove_file(DRAFT)).map(drop)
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
