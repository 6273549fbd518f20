//! The steps of `git commit` and `git merge` that run the user's hooks in this checkout.
//!
//! Neither command itself will do: one gives no chance to take in a formatter's edits, and the other
//! refuses files that have uncommitted changes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use withy_os::LogFailure;
use withy_os::raw::{self, Bytes};

use crate::call::line;
use crate::{CommitHook, Error, Git, Oid, Result};

/// A commit of the index, from its first hook to its last.
#[derive(Debug)]
pub struct OpenCommit<'a> {
    git: &'a Git,
    git_dir: &'a Path,
    head: &'a Oid,
    merged: Option<&'a Oid>,
    action: &'a str,
    variables: [(&'static str, Bytes); 4],
}

impl Git {
    /// The directory in which git looks for this checkout's hooks.
    pub fn hooks_dir(&self) -> Result<PathBuf> {
        let call = self.call_with_hooks("rev-parse --path-format=absolute --git-path hooks");
        Ok(raw::path(line(&call.run()?)).into())
    }

    /// Begins a commit on top of `head`, which merges `merged` if there is one. In that case, call
    /// [`abandon_merge`](Self::abandon_merge) after an error or a crash.
    ///
    /// `action` is the reason in the reflog, also for a commit that a hook adds.
    pub fn begin_commit<'a>(
        &'a self,
        git_dir: &'a Path,
        head: &'a Oid,
        merged: Option<&'a Oid>,
        action: &'a str,
    ) -> Result<OpenCommit<'a>> {
        let variables = self.commit_hook_variables()?;
        let open = OpenCommit { git: self, git_dir, head, merged, action, variables };
        self.refresh_index()?;
        if let Some(merged) = merged {
            withy_os::file::write(git_dir.join("MERGE_HEAD"), format!("{merged}\n"))
                .map_err(|source| open.failed(source))?;
            open.run(vec!["pre-merge-commit".into()])?;
        }
        Ok(open)
    }
}

impl OpenCommit<'_> {
    pub fn run_pre_commit(&self) -> Result<()> {
        self.run(vec![CommitHook::PreCommit.name().into()])
    }

    /// Commits the git tree `files` and moves HEAD.
    pub fn finish(self, files: &Oid, message: &str) -> Result<()> {
        let failed = |source| self.failed(source);
        let file = self.git_dir.join("COMMIT_EDITMSG");
        withy_os::file::write(&file, format!("{}\n", message.trim_end())).map_err(failed)?;
        for hook in [CommitHook::PrepareMessage, CommitHook::Message] {
            self.run(hook.arguments(&file))?;
        }
        let message = withy_os::file::read(&file).map_err(failed)?;
        let message = String::from_utf8_lossy(&message);
        let parents: Vec<_> = [self.head].into_iter().chain(self.merged).collect();
        let commit = self.git.commit_tree_as_user(files, &parents, &message)?;
        let subject = message.trim().lines().next().unwrap_or_default();
        let reason = format!("{}: {subject}", self.action);
        let call = self.git.call_with_hooks("update-ref -m").arg(reason);
        call.args(["HEAD", commit.as_str(), self.head.as_str()]).run()?;

        if let Some(merged) = self.merged {
            Git::abandon_merge(self.git_dir, merged).map_err(failed)?;
        }
        // As in git, these hooks cannot change the outcome.
        self.run(vec!["post-commit".into()]).or_debug("the post-commit hook failed");
        if self.merged.is_some() {
            let post_merge = ["post-merge", "--", "0"].map(OsString::from);
            self.run(post_merge.into()).or_debug("the post-merge hook failed");
        }
        Ok(())
    }

    /// Runs a hook, given its name and its arguments.
    fn run(&self, arguments: Vec<OsString>) -> Result<()> {
        let command = format!("hook run {}", arguments[0].display());
        let mut call = self.git.call_with_hooks("hook run --ignore-missing").args(arguments);
        for (name, value) in &self.variables {
            call = call.env(name, value.as_path());
        }
        call.env("GIT_REFLOG_ACTION", self.action).run().map(drop).map_err(|error| match error {
            Error::Failed { message, .. } => Error::Failed { command, message },
            other => other,
        })
    }

    fn failed(&self, source: std::io::Error) -> Error {
        Error::Io { place: self.git_dir.into(), source }
    }
}
