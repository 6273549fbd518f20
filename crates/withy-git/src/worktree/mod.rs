//! Creating worktrees, and detecting an unfinished operation in one.

pub(crate) mod checkout;
pub(crate) mod commit_hooks;
pub(crate) mod hooks;
mod paths;
pub(crate) mod status;
pub(crate) mod submodule;

use std::path::Path;
use std::{fmt, io};

use crate::{Error, Git, Oid, Result};

/// An unfinished git operation in a checkout, such as a rebase.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation(&'static str);

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Git {
    /// Points Withy's own ref `pin` at `commit`, and creates `branch` there, with no upstream.
    /// `worktree add -b` would start another git for that.
    pub fn pin_and_branch(&self, pin: &str, branch: Option<&str>, commit: &Oid) -> Result<()> {
        let create = branch.map(|branch| format!("create refs/heads/{branch} {commit}\n"));
        let call = self.call("update-ref --no-deref --stdin -m");
        let call = call.arg(format!("branch: Created from {commit}"));
        call.input(format!("update {pin} {commit}\n{}", create.unwrap_or_default())).run().map(drop)
    }

    /// Registers a locked worktree at `path` with no files in it yet: on `branch`, which is at
    /// `commit`, or detached.
    pub fn add_worktree(
        &self,
        path: &Path,
        branch: Option<&str>,
        commit: &Oid,
        lock_reason: &str,
    ) -> Result<()> {
        let call = self.call("worktree add --quiet --no-checkout --lock --reason").arg(lock_reason);
        let call = match branch {
            Some(branch) => call.arg(path).arg(branch),
            None => call.arg("--detach").arg(path).arg(commit.as_str()),
        };
        call.run().map(drop)
    }

    /// The operation that some checkout of the repository `common_dir` has left the full ref name
    /// `branch` for. It will come back to that, and expects it unmoved.
    pub fn operation_on_branch(common_dir: &Path, branch: &[u8]) -> Option<Operation> {
        let linked = common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
        let git_dirs = linked.map(|entry| entry.path()).chain([common_dir.into()]);
        let short = branch.strip_prefix(b"refs/heads/").unwrap_or(branch);
        let records = [
            ("rebase-merge/head-name", branch, "a rebase"),
            ("rebase-apply/head-name", branch, "a rebase"),
            ("BISECT_START", short, "a bisection"),
        ];
        git_dirs.into_iter().find_map(|git_dir| {
            let names_it = |&(file, name, _): &(&str, &[u8], &str)| {
                withy_os::file::read(git_dir.join(file)).is_ok_and(|text| text.trim_ascii() == name)
            };
            records.into_iter().find(names_it).map(|(.., operation)| Operation(operation))
        })
    }

    /// The operation in progress in the checkout whose git directory is `git_dir`.
    pub fn operation(&self, git_dir: &Path) -> Result<Option<Operation>> {
        let exists = |name: &str| match git_dir.join(name).symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(source) => Err(Error::Io { place: git_dir.into(), source }),
            Ok(_) => Ok(true),
        };
        for (name, operation) in [
            ("rebase-merge", "a rebase"),
            ("rebase-apply", "a rebase or `git am`"),
            ("MERGE_HEAD", "a merge"),
            ("sequencer", "a cherry-pick or revert"),
            ("BISECT_LOG", "a bisection"),
        ] {
            if exists(name)? {
                return Ok(Some(Operation(operation)));
            }
        }
        // These two are files only in a repository that keeps its refs in files.
        let in_tables = exists("reftable")?;
        for (name, operation) in
            [("CHERRY_PICK_HEAD", "a cherry-pick"), ("REVERT_HEAD", "a revert")]
        {
            if exists(name)? || (in_tables && self.resolve_commit(name)?.is_some()) {
                return Ok(Some(Operation(operation)));
            }
        }
        Ok(None)
    }
}
