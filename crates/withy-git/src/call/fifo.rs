//! Finding a fifo in place of one of git's own files, on which git would wait forever.

use std::path::{Path, PathBuf};

use withy_os::{file, raw};

/// The files that git reads in a git directory. A directory is searched recursively.
const IN_GIT_DIR: &[&str] = &[
    "CHERRY_PICK_HEAD",
    "FETCH_HEAD",
    "HEAD",
    "MERGE_HEAD",
    "MERGE_MSG",
    "ORIG_HEAD",
    "REVERT_HEAD",
    "commondir",
    "config",
    "config.worktree",
    "gitdir",
    "index",
    "info",
    "logs",
    "objects/info",
    "objects/pack",
    "packed-refs",
    "refs",
    "reftable",
    "shallow",
    "worktrees",
];
const IN_CHECKOUT: &[&str] = &[".gitattributes", ".gitignore", ".gitmodules"];
const IN_HOME: &[&str] = &[".gitconfig", ".config/git"];

/// Finds a fifo among the files of a git that runs in `cwd`, with `git_dir` if that was set.
pub(super) fn find(cwd: &Path, git_dir: Option<&Path>, home: Option<&Path>) -> Option<PathBuf> {
    let checkout = cwd.ancestors().find(|dir| dir.join(".git").exists());
    let git_dir = git_dir.map(PathBuf::from).or_else(|| {
        let link = checkout?.join(".git");
        Some(follow(&link, b"gitdir: ").unwrap_or(link))
    });
    let common_dir = git_dir.as_ref().and_then(|git_dir| follow(&git_dir.join("commondir"), b""));
    let places = [
        (git_dir.as_deref(), IN_GIT_DIR),
        (common_dir.as_deref(), IN_GIT_DIR),
        (checkout, IN_CHECKOUT),
        (home, IN_HOME),
    ];
    places
        .into_iter()
        .find_map(|(dir, names)| names.iter().find_map(|name| at_or_below(dir?.join(name))))
}

/// The directory that the file `link` names after `prefix`.
fn follow(link: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = file::read(link).ok()?;
    let target =
        link.with_file_name("").join(raw::path(text.strip_prefix(prefix)?.trim_ascii_end()));
    withy_os::real_path(&target).ok()
}

fn at_or_below(path: PathBuf) -> Option<PathBuf> {
    if path.symlink_metadata().ok()?.is_dir() {
        path.read_dir().ok()?.flatten().find_map(|entry| at_or_below(entry.path()))
    } else {
        file::is_fifo(&path).then_some(path)
    }
}
