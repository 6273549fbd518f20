//! Queries about commits and the refs that reach them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::call::records;
use crate::{Git, Oid, Result};

/// The tree, parents and subject of a commit.
#[derive(Debug)]
pub struct Summary {
    pub tree: Oid,
    pub parents: Vec<Oid>,
    pub subject: String,
}

impl Git {
    pub fn summary(&self, commit: &Oid) -> Result<Summary> {
        let call = self.call("rev-list -1 --no-commit-header --format=%T%n%P%n%s");
        let output = call.args([commit.as_str(), "--"]).run()?;
        let mut lines = output.lines();
        let mut next = || lines.next().unwrap_or_default();
        Ok(Summary {
            tree: Oid::from_output(next(), "rev-list")?,
            parents: next().split_str(" ").filter_map(Oid::parse).collect(),
            subject: next().to_str_lossy().into_owned(),
        })
    }

    /// Finds a commit in `since..until` whose message has a line that matches the pattern
    /// `subject`.
    pub fn find_commit(&self, since: &Oid, until: &Oid, subject: &str) -> Result<Option<Oid>> {
        let call = self.call("rev-list -1").arg(format!("--grep=^{subject}$"));
        Ok(Oid::parse(call.args([&format!("{since}..{until}"), "--"]).run()?.trim_ascii()))
    }

    /// Finds the oldest commit up to `until` whose message has a line that matches `subject`, and
    /// for which [`Self::is_on_a_branch`] is false.
    pub fn find_first_off_branches(
        &self,
        until: &Oid,
        subject: &str,
        except: &[&str],
    ) -> Result<Option<Oid>> {
        let call = self.call("rev-list --topo-order").arg(format!("--grep=^{subject}$"));
        let output = call.arg(until.as_str()).args(off_branches(except)).run()?;
        Ok(output.lines().next_back().and_then(Oid::parse))
    }

    /// Whether `commit` is in a tag, or in a local or remote branch that matches none of `except`.
    pub fn is_on_a_branch(&self, commit: &Oid, except: &[&str]) -> Result<bool> {
        let call = self.call("rev-list -1").arg(commit.as_str());
        Ok(call.args(off_branches(except)).run()?.is_empty())
    }

    /// The branches, remote branches and tags that contain `commit`, by full name.
    pub fn refs_containing(&self, commit: &Oid) -> Result<Vec<String>> {
        let call = self.call("for-each-ref --format=%(refname) --contains").arg(commit.as_str());
        let output = call.args(["refs/heads", "refs/remotes", "refs/tags"]).run()?;
        Ok(output.lines().map(|name| name.to_str_lossy().into_owned()).collect())
    }

    pub fn message_of(&self, commit: &Oid) -> Result<String> {
        let call = self.call("rev-list -1 --no-commit-header --encoding=UTF-8 --format=%B");
        Ok(call.args([commit.as_str(), "--"]).run()?.trim_ascii_end().to_str_lossy().into_owned())
    }

    /// The commit at the full ref name `name`, if that ref exists.
    pub fn tip(&self, name: &[u8]) -> Result<Option<Oid>> {
        let output =
            self.call("rev-parse --quiet --verify --end-of-options").arg(raw::path(name)).ask()?;
        Ok(output.and_then(|output| Oid::parse(output.trim_ascii())))
    }

    /// The objects that this worktree's own refs, and the reflogs of HEAD and `branches`, point to.
    /// This is for a reftable repository; ref files can be read directly.
    pub fn objects_in_ref_tables(&self, branches: &[&Bytes]) -> Result<Vec<Oid>> {
        let own = [
            "*HEAD",
            "AUTO_MERGE",
            "MERGE_AUTOSTASH",
            "refs/worktree",
            "refs/bisect",
            "refs/rewritten",
        ];
        let mut output =
            self.call("for-each-ref --include-root-refs --format=%(objectname)").args(own).run()?;
        let logs = self.call("rev-list --ignore-missing --walk-reflogs HEAD");
        output.extend(logs.args(branches.iter().map(|branch| branch.as_path())).arg("--").run()?);
        Ok(output.lines().filter_map(Oid::parse).collect())
    }

    /// The newest of `commits` that only a reflog reaches: they are not in `tip`, a tag or a
    /// branch. `own_branch` and the copies below `wip/` on origin do not count as branches.
    pub fn reflog_only_commits(
        &self,
        commits: &[Oid],
        tip: &Oid,
        own_branch: Option<&str>,
    ) -> Result<Vec<Oid>> {
        let input: String = commits.iter().flat_map(|oid| [oid.as_str(), "\n"]).collect();
        let call =
            self.call("rev-list --parents --stdin --not --tags --exclude=origin/wip/* --remotes");
        let call = call.args(own_branch.map(|branch| format!("--exclude={branch}")));
        let output = call.args(["--branches", tip.as_str(), "--"]).input(input).run()?;
        let lines = || output.lines().map(|line| line.split_str(" ").filter_map(Oid::parse));
        let parents: HashSet<_> = lines().flat_map(|line| line.skip(1)).collect();
        Ok(lines()
            .filter_map(|mut line| line.next())
            .filter(|oid| !parents.contains(oid))
            .collect())
    }

    /// The first parents from `until` back to `since`, oldest first. With `paths`, only those that
    /// change one of them.
    pub fn first_parents(&self, since: &Oid, until: &Oid, paths: &[Bytes]) -> Result<Vec<Oid>> {
        let call = self.call("--literal-pathspecs rev-list --first-parent --reverse");
        let call = call.args([&format!("{since}..{until}"), "--"]);
        let output = call.args(paths.iter().map(Bytes::as_path)).run()?;
        Ok(output.lines().filter_map(Oid::parse).collect())
    }

    /// The paths that any commit in `since..until` adds or modifies.
    pub fn paths_written(&self, since: &Oid, until: &Oid) -> Result<Vec<Bytes>> {
        let commits = self.call("rev-list").args([&format!("{since}..{until}"), "--"]).run()?;
        let call = self
            .call("diff-tree --stdin -r -c --root --no-commit-id --name-only -z --diff-filter=d");
        Ok(records(&call.input(commits).run()?).map(Bytes::from).collect())
    }

    /// The commits in `since..until`, oldest first, each with its subject.
    pub fn subjects(&self, since: &Oid, until: &Oid) -> Result<Vec<(Oid, String)>> {
        let call = self.call("rev-list --reverse --no-commit-header --format=%H:%s");
        let output = call.arg(format!("{since}..{until}")).arg("--").run()?;
        let parse = |line: &[u8]| {
            let (commit, subject) = line.split_once_str(":")?;
            Some((Oid::parse(commit)?, subject.to_str_lossy().into_owned()))
        };
        Ok(output.lines().filter_map(parse).collect())
    }

    /// The directories of the worktrees that are on the full ref name `branch`.
    pub fn worktrees_on(&self, branch: &[u8]) -> Result<Vec<PathBuf>> {
        let output = self.call("worktree list --porcelain -z").run()?;
        let mut dir = &b""[..];
        let mut dirs = Vec::new();
        for record in records(&output) {
            match record.split_once_str(" ") {
                Some((b"worktree", path)) => dir = path,
                Some((b"branch", name)) if name == branch => dirs.push(raw::path(dir).into()),
                _ => {}
            }
        }
        Ok(dirs)
    }

    /// Puts HEAD on the full ref name `branch`, changing nothing else.
    pub fn point_head_at(&self, branch: &[u8]) -> Result<()> {
        self.call("symbolic-ref HEAD").arg(raw::path(branch)).run().map(drop)
    }

    /// Sets `core.worktree` in the submodule repository at `git_dir`.
    pub fn set_work_tree(&self, git_dir: &Path, work_tree: &Path) -> Result<()> {
        let git = self.in_dir(Path::new("/"));
        let call = git.call("config --file").arg(git_dir.join("config"));
        call.arg("core.worktree").arg(work_tree).run().map(drop)
    }

    /// Whether the repository is a shallow or a partial clone, which may lack objects by design.
    pub fn is_incomplete_clone(&self) -> Result<bool> {
        let is_shallow = self.call("rev-parse --is-shallow-repository").run()?.starts_with(b"true");
        let partial = r"config --get-regexp ^(remote\..*\.promisor|extensions\.partialclone)$";
        Ok(is_shallow || self.call(partial).ask()?.is_some())
    }
}

/// The final `rev-list` arguments that exclude all tags, and the local and remote branches that
/// match none of `except`.
fn off_branches(except: &[&str]) -> Vec<String> {
    let mut args = vec!["--not".to_owned(), "--tags".into()];
    for (prefix, refs) in [("", "--branches"), ("*/", "--remotes")] {
        args.extend(except.iter().map(|name| format!("--exclude={prefix}{name}")));
        args.push(refs.into());
    }
    args.push("--".into());
    args
}
