//! Checking git's version, and finding the repository that contains a directory.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_os::raw;

use crate::call::line;
use crate::{Error, Git, Oid, Resolved, Result};

/// The oldest git that the tests have passed with. `merge-tree --write-tree` came in 2.38.
const MIN_VERSION: (u32, u32) = (2, 39);
const DESCRIBE_REPOSITORY: &str =
    "rev-parse --is-inside-work-tree --is-bare-repository --path-format=absolute --git-common-dir";

/// A repository, as seen from one of its checkouts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The git directory that all its worktrees share.
    pub common_dir: PathBuf,
    /// The root of the checkout; none in a bare repository.
    pub work_tree: Option<PathBuf>,
}

impl Repository {
    /// The root of the checkout, or the bare repository itself.
    pub fn root(&self) -> &Path {
        self.work_tree.as_ref().unwrap_or(&self.common_dir)
    }
}

impl Git {
    /// Returns git's version line, or fails if git is too old.
    pub fn check_version(&self) -> Result<String> {
        let found = self.call("version").run()?.trim_ascii().to_str_lossy().into_owned();
        match parse_version(&found) {
            Some(version) if version >= MIN_VERSION => Ok(found),
            Some(_) => Err(Error::TooOld { found, needed: MIN_VERSION }),
            None => Err(Error::Unreadable { command: "version" }),
        }
    }

    pub(crate) fn is_at_least(&self, version: (u32, u32)) -> Result<bool> {
        Ok(parse_version(&self.check_version()?) >= Some(version))
    }

    /// Like [`Self::discover`], and also returns the checkout's HEAD if the same call can read it.
    pub fn discover_with_head(&self, dir: &Path) -> Result<(Repository, Option<Resolved>)> {
        let git = self.searching_from(dir);
        if git.stood_in_for().is_some() {
            return Ok((self.discover(dir)?, None));
        }
        // The commit is read twice, to show that HEAD did not move in between.
        let revisions = ["HEAD^{commit}", "HEAD^{tree}", "HEAD^{commit}"];
        // `rev-parse` has no `-z`, so two paths can be told apart only if neither has a newline.
        if let Ok(output) =
            git.call(DESCRIBE_REPOSITORY).arg("--show-toplevel").args(revisions).run()
            && let [b"true", _, common_dir, root, commit, tree, again] =
                line(&output).split_str("\n").collect::<Vec<_>>()[..]
            && let Some((commit, tree)) = Oid::parse(commit).zip(Oid::parse(tree))
            && commit.as_str().as_bytes() == again
            && !self.is_among_stand_ins(raw::path(common_dir))
        {
            let [common_dir, root] = [common_dir, root].map(|path| raw::path(path).to_owned());
            let head = Resolved { commit, tree };
            self.cache_resolved(head.clone());
            return Ok((Repository { common_dir, work_tree: Some(root) }, Some(head)));
        }
        Ok((self.discover(dir)?, None))
    }

    /// Finds the repository that contains `dir`. That is never a stand-in.
    pub fn discover(&self, dir: &Path) -> Result<Repository> {
        // A checkout may get its stand-in just as git starts.
        for _ in 0..2 {
            let found = self.discover_once(dir)?;
            if !self.is_among_stand_ins(&found.common_dir) {
                return Ok(found);
            }
        }
        Err(Error::NotARepository(dir.into()))
    }

    fn discover_once(&self, dir: &Path) -> Result<Repository> {
        let git = self.searching_from(dir).past_stand_in();
        // One path per call, and last: `rev-parse` has no `-z`.
        let output = git.call(DESCRIBE_REPOSITORY).output()?;
        if output.stderr.starts_with(b"fatal: not a git repository (or any") {
            return Err(Error::NotARepository(dir.into()));
        }
        // Git refuses to start in `.bare`, but follows the `.git` file beside it.
        if output.stderr.starts_with(b"fatal: cannot use bare repository")
            && let Some(Ok(above)) = dir.parent().map(|above| self.discover(above))
            && above.common_dir == dir
        {
            return Ok(Repository { work_tree: None, ..above });
        }
        let stdout = output.success()?.stdout;
        let fields: Vec<_> = line(&stdout).splitn_str(3, "\n").collect();
        let [in_work_tree, is_bare, common_dir] = fields[..] else {
            return Err(Error::Unreadable { command: "rev-parse" });
        };
        let common_dir = raw::path(common_dir).to_owned();
        let work_tree = if in_work_tree == b"true" {
            Some(git.path_from("rev-parse --show-toplevel")?)
        } else if is_bare == b"false" && common_dir.ends_with(".git") {
            common_dir.parent().map(Path::to_owned)
        } else {
            None
        };
        Ok(Repository { common_dir, work_tree })
    }

    /// This checkout's own git directory.
    pub fn git_dir(&self) -> Result<PathBuf> {
        self.path_from("rev-parse --absolute-git-dir")
    }

    /// The user's pager, as a shell command; none if paging is turned off.
    pub fn pager(&self) -> Result<Option<String>> {
        let pager = self.call("var GIT_PAGER").ask()?.unwrap_or_default();
        let pager = pager.trim_ascii().to_str_lossy().into_owned();
        Ok(Some(pager).filter(|pager| !matches!(pager.as_str(), "" | "cat")))
    }

    fn path_from(&self, words: &str) -> Result<PathBuf> {
        Ok(raw::path(line(&self.call(words).run()?)).to_owned())
    }
}

fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.strip_prefix("git version ")?.split(['.', ' ']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::parse_version;

    #[test]
    fn reads_the_versions_that_vendors_print() {
        assert_eq!(parse_version("git version 2.39.5 (Apple Git-154)"), Some((2, 39)));
        assert_eq!(parse_version("git version 2.47.1.windows.2"), Some((2, 47)));
        assert_eq!(parse_version("git version 3.0"), Some((3, 0)));
        assert_eq!(parse_version("hub version 2.14"), None);
    }
}
