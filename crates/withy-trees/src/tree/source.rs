//! The user's own checkout, and the commit that a tree starts from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_git::{Git, Oid, Repository, Resolved};
use withy_os::LogFailure;

use crate::base::{Code, Error, Result, concurrently};

pub(crate) const INCLUDE_FILE: &str = ".worktreeinclude";
/// A warning about uncommitted changes is not worth a longer wait.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
pub const SETUP_SCRIPT: &str = ".withy/setup.sh";

/// The repository that a command was started in.
#[derive(Debug, Clone)]
pub struct Source {
    pub repository: Repository,
    /// The directory where the command was started, relative to the checkout.
    pub subdir: PathBuf,
    /// Its HEAD when it was discovered, if the discovery returned that.
    pub(crate) head: Option<Resolved>,
}

impl Source {
    pub(crate) fn at_root(repository: Repository) -> Self {
        Self { repository, subdir: PathBuf::new(), head: None }
    }
}

/// Like [`discover`], and also checks that git is new enough.
pub(crate) fn source(git: &Git, directory: &Path) -> Result<Source> {
    let (source, version) = concurrently(|| discover(git, directory), || git.check_version());
    version.map_err(Error::from).and(source)
}

/// Finds the repository that contains `directory`.
pub(crate) fn discover(git: &Git, directory: &Path) -> Result<Source> {
    let directory =
        withy_os::real_path(directory).ok().filter(|path| path.is_dir()).ok_or_else(|| {
            Error::usage(
                Code::NotARepository,
                format!("{} is not a directory", directory.display()),
            )
        })?;
    let (repository, head) = git.discover_with_head(&directory)?;
    let inside = repository.work_tree.as_ref().and_then(|root| directory.strip_prefix(root).ok());
    let subdir = inside.filter(|path| !path.starts_with(".git")).unwrap_or(Path::new(""));
    Ok(Source { subdir: subdir.into(), repository, head })
}

/// Resolves `base`, or by default the source's HEAD, to a commit.
pub(crate) fn resolve_base(git: &Git, source: &Source, base: Option<&str>) -> Result<Oid> {
    if let (None, Some(head)) = (base, &source.head) {
        return Ok(head.commit.clone());
    }
    let root = source.repository.root();
    let git = git.in_dir(root);
    let commit = match git.resolve_commit(base.unwrap_or("HEAD")) {
        // For some revisions, such as a missing upstream, git fails instead of reporting no
        // match.
        Err(withy_git::Error::Failed { message, .. }) if let Some(base) = base => {
            return Err(unknown_base(base, root).note(message));
        }
        commit => commit?,
    };
    commit.map(|commit| git.real_commit(commit)).transpose()?.ok_or_else(|| match base {
        Some(base) => unknown_base(base, root),
        None => Error::usage(Code::NoCommits, format!("{} has no commits yet", root.display()))
            .hint("make a first commit: a tree starts from one"),
    })
}

/// Returns the source's branches, remote branches and tags, as names that can serve as a base.
pub(crate) fn bases(git: &Git, source: &Source) -> Result<[Vec<String>; 3]> {
    let prefixes = ["refs/heads/", "refs/remotes/", "refs/tags/"];
    let refs = git.in_git_dir(&source.repository.common_dir).refs_of(&prefixes)?;
    Ok(prefixes.map(|prefix| {
        let names = refs.iter().filter_map(|(name, _)| name.strip_prefix(prefix));
        names.filter(|name| !name.ends_with("/HEAD")).map(String::from).collect()
    }))
}

/// Counts the source's paths with uncommitted changes. Returns `None` if that fails or is slow.
pub(crate) fn uncommitted(git: &Git, source: &Source) -> Option<usize> {
    let Some(root) = &source.repository.work_tree else { return Some(0) };
    let dirty = git
        .in_dir(root)
        .within(STATUS_TIMEOUT)
        .status()
        .or_debug("cannot read the source's status")?
        .dirty;
    // These take effect whether or not they are committed.
    let is_in_effect =
        |path: &[u8]| [INCLUDE_FILE, SETUP_SCRIPT].map(str::as_bytes).contains(&path);
    Some(dirty.iter().filter(|dirty| !is_in_effect(&dirty.path)).count())
}

fn unknown_base(base: &str, root: &Path) -> Error {
    Error::usage(Code::UnknownBase, format!("`{base}` names no commit in {}", root.display()))
        .hint("check the spelling, or fetch it first")
}
