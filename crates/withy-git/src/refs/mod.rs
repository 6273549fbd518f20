//! Reading and moving refs.

pub(crate) mod branches;
pub(crate) mod files;
pub(crate) mod history;
pub(crate) mod list;
pub(crate) mod loose;
pub(crate) mod messages;
mod remote;
pub(crate) mod repair;
pub(crate) mod storage;
mod table;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::{self, Bytes};

use crate::call::line;
use crate::{Git, Oid, RefTarget, Result};

/// The HEAD of a checkout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The full name of its branch; none if it is detached.
    pub branch: Option<Bytes>,
    /// None on a branch that has no commit yet.
    pub commit: Option<Oid>,
}

impl Git {
    /// The commit that `revision` names, if there is one.
    pub fn resolve_commit(&self, revision: &str) -> Result<Option<Oid>> {
        // In two steps, because a suffix would become part of a search such as `:/text`.
        let resolve = |revision: &str| -> Result<Option<Oid>> {
            let output =
                self.call("rev-parse --quiet --verify --end-of-options").arg(revision).ask()?;
            Ok(output.and_then(|output| Oid::parse(line(&output))))
        };
        if revision == "HEAD" || revision.starts_with("refs/") {
            return resolve(&format!("{revision}^{{commit}}"));
        }
        resolve(revision)?.map_or(Ok(None), |object| resolve(&format!("{object}^{{commit}}")))
    }

    pub fn head(&self) -> Result<Head> {
        let branch = self.call("symbolic-ref --quiet HEAD").ask()?;
        let branch = branch.map(|name| line(&name).into());
        Ok(Head { branch, commit: self.resolve_commit("HEAD")? })
    }

    /// The branch that the HEAD of `remote` pointed to when it was last fetched.
    pub fn default_branch(&self, remote: &str) -> Result<Option<String>> {
        let dir = format!("refs/remotes/{remote}/");
        let name = self.call("symbolic-ref --quiet").arg(format!("{dir}HEAD")).ask()?;
        Ok(name.and_then(|name| line(&name).to_str_lossy().strip_prefix(&dir).map(Into::into)))
    }

    /// Whether `name` is a valid branch name.
    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        // These pass as ref names, but `git branch` refuses them.
        if name == "HEAD" || name.starts_with('-') {
            return Ok(false);
        }
        Ok(self.call("check-ref-format").arg(format!("refs/heads/{name}")).ask()?.is_some())
    }

    /// The refs at or below `prefix`, by full name.
    pub fn refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        self.refs_of(&[prefix])
    }

    pub fn refs_of(&self, prefixes: &[&str]) -> Result<Vec<(String, Oid)>> {
        let output =
            self.call("for-each-ref --format=%(objectname):%(refname)").args(prefixes).run()?;
        let parse = |line: &[u8]| {
            let (oid, name) = line.split_once_str(":")?;
            Some((name.to_str_lossy().into_owned(), Oid::parse(oid)?))
        };
        Ok(output.lines().filter_map(parse).collect())
    }

    /// The entries of the stash, newest first. There must be one.
    pub fn stashes(&self) -> Result<Vec<Oid>> {
        Ok(self
            .call("rev-list --walk-reflogs refs/stash --")
            .run()?
            .lines()
            .filter_map(Oid::parse)
            .collect())
    }

    /// Moves the ref `name` from `old` to `new`, and fails if it is not at `old`. `None` means that
    /// the ref does not exist.
    pub fn move_ref(
        &self,
        name: &[u8],
        old: Option<&Oid>,
        new: Option<&Oid>,
        reason: &str,
    ) -> Result<()> {
        let call = self.call("update-ref --no-deref -m").arg(reason);
        let call = match new {
            Some(new) => call.arg(raw::path(name)).arg(new.as_str()),
            None => call.arg("-d").arg(raw::path(name)),
        };
        call.arg(old.map_or("", Oid::as_str)).run().map(drop)
    }

    /// Moves HEAD, or the branch that it is on, from `old` to `new`.
    pub fn move_head(&self, old: &Oid, new: &Oid, reason: &str) -> Result<()> {
        self.call("update-ref -m")
            .args([reason, "HEAD", new.as_str(), old.as_str()])
            .run()
            .map(drop)
    }

    /// Puts HEAD on a branch, or detaches it. The index and the files stay as they are.
    pub fn set_head(&self, target: &RefTarget) -> Result<()> {
        match target {
            RefTarget::Ref(branch) => self.point_head_at(branch),
            RefTarget::Object(commit) => {
                self.call("update-ref --no-deref HEAD").arg(commit.as_str()).run().map(drop)
            }
        }
    }

    /// Points one of Withy's own refs at `object`, which keeps it from garbage collection.
    pub fn pin(&self, name: &str, object: &Oid) -> Result<()> {
        self.call("update-ref --no-deref").args([name, object.as_str()]).run().map(drop)
    }

    /// Deletes one of Withy's own refs, if it is there.
    pub fn drop_pin(&self, name: &str) -> Result<()> {
        self.call("update-ref --no-deref -d").arg(name).run().map(drop)
    }

    /// Deletes Withy's own refs at or below `prefix`.
    pub fn unpin(&self, prefix: &str) -> Result<()> {
        let refs = self.refs(prefix)?;
        if refs.is_empty() {
            return Ok(());
        }
        let script: String =
            refs.iter().map(|(name, oid)| format!("delete {name} {oid}\n")).collect();
        self.call("update-ref --no-deref --stdin").input(script).run().map(drop)
    }

    /// The message of the newest entry in HEAD's reflog.
    pub fn last_reflog_message(&self) -> Result<String> {
        let output = self.call("log --no-show-signature -g -1 --format=%gs HEAD --").run()?;
        Ok(output.trim_ascii().to_str_lossy().into_owned())
    }
}
