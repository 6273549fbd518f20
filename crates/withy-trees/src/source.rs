//! The user's own checkout, and the commit that a tree starts from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_git::{Oid, Repository, Resolved};
use withy_os::LogFailure;

use crate::beside::beside;
use crate::provide::INCLUDE_FILE;
use crate::{Code, Error, Result, SETUP_SCRIPT, Trees};

/// A warning about uncommitted changes is not worth a longer wait.
const GLANCE: Duration = Duration::from_secs(2);

/// The repository that a command was started in.
#[derive(Debug, Clone)]
pub struct Source {
    pub repository: Repository,
    /// Where in the checkout it was started.
    pub subfolder: PathBuf,
    /// Its HEAD at the time when it was discovered, if that came with it.
    pub(crate) head: Option<Resolved>,
}

impl Source {
    pub(crate) fn at_root(repository: Repository) -> Self {
        Self { repository, subfolder: PathBuf::new(), head: None }
    }
}

impl Trees {
    /// The repository around `folder`, if git is new enough.
    pub fn source(&self, folder: &Path) -> Result<Source> {
        let git = &self.git;
        let (source, version) = beside(|| self.discover(folder), || git.check_version());
        version.map_err(Error::from).and(source)
    }

    /// The repository around `folder`.
    pub fn discover(&self, folder: &Path) -> Result<Source> {
        let folder =
            withy_os::real_path(folder).ok().filter(|path| path.is_dir()).ok_or_else(|| {
                Error::usage(Code::NotARepository, format!("{} is not a folder", folder.display()))
            })?;
        let (repository, head) = self.git.discover_with_head(&folder)?;
        let inside = repository.work_tree.as_ref().and_then(|root| folder.strip_prefix(root).ok());
        let subfolder = inside.filter(|path| !path.starts_with(".git")).unwrap_or(Path::new(""));
        Ok(Source { subfolder: subfolder.into(), repository, head })
    }

    /// The commit that `base`, or else the source's HEAD, names.
    pub fn pin_base(&self, source: &Source, base: Option<&str>) -> Result<Oid> {
        if let (None, Some(head)) = (base, &source.head) {
            return Ok(head.commit.clone());
        }
        let root = source.repository.root();
        let commit = match self.git.in_folder(root).resolve_commit(base.unwrap_or("HEAD")) {
            // For some revisions, such as a missing upstream, git has an error instead of a "no".
            Err(withy_git::Error::Failed { message, .. }) if let Some(base) = base => {
                return Err(unknown_base(base, root).note(message));
            }
            commit => commit?,
        };
        commit.ok_or_else(|| match base {
            Some(base) => unknown_base(base, root),
            None => Error::usage(Code::NoCommits, format!("{} has no commits yet", root.display()))
                .hint("make a first commit: a tree starts from one"),
        })
    }

    /// The source's branches, remote branches and tags, each as `--base` takes it.
    pub fn bases(&self, source: &Source) -> Result<[Vec<String>; 3]> {
        let prefixes = ["refs/heads/", "refs/remotes/", "refs/tags/"];
        let refs = self.git.in_git_dir(&source.repository.common_dir).refs_of(&prefixes)?;
        Ok(prefixes.map(|prefix| {
            let names = refs.iter().filter_map(|(name, _)| name.strip_prefix(prefix));
            names.filter(|name| !name.ends_with("/HEAD")).map(String::from).collect()
        }))
    }

    /// How many paths of the source have uncommitted changes, if that can be seen quickly.
    pub fn uncommitted(&self, source: &Source) -> Option<usize> {
        let Some(root) = &source.repository.work_tree else { return Some(0) };
        let dirty = self
            .git
            .in_folder(root)
            .within(GLANCE)
            .status()
            .or_debug("cannot read the source's status")?
            .dirty;
        // These take effect whether or not they are committed.
        let is_in_effect =
            |path: &[u8]| [INCLUDE_FILE, SETUP_SCRIPT].map(str::as_bytes).contains(&path);
        Some(dirty.iter().filter(|dirty| !is_in_effect(&dirty.path)).count())
    }
}

fn unknown_base(base: &str, root: &Path) -> Error {
    Error::usage(Code::UnknownBase, format!("`{base}` names no commit in {}", root.display()))
        .hint("check the spelling, or fetch it first")
}
