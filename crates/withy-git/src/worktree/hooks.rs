//! Committing as the user would: with their hooks, identity and signature.

use std::path::{Path, PathBuf};

use withy_os::{LogFailure, raw};

use crate::call::line;
use crate::{Error, Git, Oid, Result};

impl Git {
    /// The directory in which git looks for this checkout's hooks.
    pub fn hooks_dir(&self) -> Result<PathBuf> {
        let call = self.call_with_hooks("rev-parse --path-format=absolute --git-path hooks");
        Ok(raw::path(line(&call.run()?)).into())
    }

    /// Commits the index, with `action` as the reason in the reflog.
    pub fn commit_with_hooks(&self, message: &str, action: &str) -> Result<()> {
        let commit = "-c i18n.commitEncoding=UTF-8 commit --quiet --cleanup=whitespace --file=-";
        let call = self.call_with_hooks(commit);
        call.env("GIT_REFLOG_ACTION", action).input(message).run().map(drop)
    }

    /// Commits the index as a merge of `other`, running the hooks that `git merge` runs as well.
    ///
    /// `git merge` itself cannot be used: it refuses files that have uncommitted changes. After an
    /// error or a crash, call [`abandon_merge`](Self::abandon_merge).
    pub fn merge_with_hooks(
        &self,
        git_dir: &Path,
        other: &Oid,
        message: &str,
        action: &str,
    ) -> Result<()> {
        withy_os::file::write(git_dir.join("MERGE_HEAD"), format!("{other}\n"))
            // Without this, `git commit` drops a first parent that the second one contains.
            .and_then(|()| withy_os::file::write(git_dir.join("MERGE_MODE"), "no-ff"))
            .map_err(|source| Error::Io { place: git_dir.into(), source })?;
        self.call_with_hooks("hook run --ignore-missing pre-merge-commit").run()?;
        self.commit_with_hooks(message, action)?;
        // As in git, this hook cannot change the outcome.
        let post_merge = self.call_with_hooks("hook run --ignore-missing post-merge -- 0");
        post_merge.output().or_warn("cannot run the post-merge hook");
        Ok(())
    }
}
