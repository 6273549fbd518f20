//! The names of branches, now and in the past.

use bstr::ByteSlice;

use crate::call::line;
use crate::{Git, Oid, Result};

/// One entry of a reflog.
#[derive(Debug, Clone)]
pub struct ReflogEntry {
    /// The full name of its ref.
    pub name: String,
    /// Seconds since 1970.
    pub time: i64,
    pub commit: Oid,
    pub message: String,
}

impl Git {
    /// The full name of the ref that `revision` names, if it names exactly one.
    pub fn full_ref_name(&self, revision: &str) -> Result<Option<String>> {
        let call = self.call("rev-parse --quiet --verify --symbolic-full-name --end-of-options");
        let name = call.arg(revision).ask()?.unwrap_or_default();
        Ok(line(&name).to_str().ok().filter(|name| name.starts_with("refs/")).map(Into::into))
    }

    /// The full name of the ref that the local branch `branch` tracks.
    pub fn upstream(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let output = self.call("for-each-ref --format=%(refname):%(upstream)").arg(&name).run()?;
        let upstream = output.lines().find_map(|line| {
            line.to_str().ok()?.strip_prefix(&name)?.strip_prefix(':').map(String::from)
        });
        Ok(upstream.filter(|upstream| !upstream.is_empty()))
    }

    /// Splits the full name of a remote-tracking branch into its remote and its name there.
    pub fn split_remote_branch<'a>(&self, name: &'a str) -> Result<Option<(&'a str, &'a str)>> {
        let Some(short) = name.strip_prefix("refs/remotes/") else { return Ok(None) };
        // Both parts may have slashes.
        let remotes = self.call("remote").run()?;
        let splits = short.match_indices('/').map(|(at, _)| (&short[..at], &short[at + 1..]));
        let is_remote = |remote: &str| remotes.lines().any(|known| known == remote.as_bytes());
        Ok(splits.rev().find(|(remote, _)| is_remote(remote)).or(short.split_once('/')))
    }

    /// The reflogs of all local branches. Each has its newest entry first.
    pub fn branch_reflogs(&self) -> Result<Vec<ReflogEntry>> {
        self.reflogs(&["--glob=refs/heads/*"])
    }

    /// The reflog of this checkout's HEAD, newest first.
    pub fn head_reflog(&self) -> Result<Vec<ReflogEntry>> {
        self.reflogs(&["--ignore-missing", "HEAD"])
    }

    /// The current name of the branch that was called `branch` until `git branch -m`.
    pub fn renamed_branch(&self, branch: &str) -> Result<Option<String>> {
        let filter = format!("--grep-reflog=Branch: renamed refs/heads/{branch} to ");
        // A reflog goes along with its branch, through any number of renames.
        let renames = self.reflogs(&["--fixed-strings", &filter, "--glob=refs/heads/*"])?;
        let last = renames.iter().max_by_key(|entry| entry.time);
        Ok(last.and_then(|entry| entry.name.strip_prefix("refs/heads/")).map(Into::into))
    }

    fn reflogs(&self, selection: &[&str]) -> Result<Vec<ReflogEntry>> {
        let call = self.call("log --no-show-signature -g --date=unix --format=%gD:%H:%gs");
        let output = call.args(selection).arg("--").run()?;
        let parse = |line: &[u8]| {
            let (selector, rest) = line.to_str().ok()?.split_once("}:")?;
            let (name, time) = selector.split_once("@{")?;
            let (commit, message) = rest.split_once(':')?;
            Some(ReflogEntry {
                name: name.into(),
                time: time.parse().ok()?,
                commit: Oid::parse(commit.as_bytes())?,
                message: message.into(),
            })
        };
        Ok(output.lines().filter_map(parse).collect())
    }
}
