//! Putting refs, stash entries and reflogs back.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::{self, Bytes};

use crate::call::records;
use crate::{Git, Oid, RefTarget, Result};

const STASH: &str = "refs/stash";

/// An entry of the stash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StashEntry {
    pub commit: Oid,
    pub message: Bytes,
}

impl Git {
    /// Changes the ref `name` from `old` to `new`, where `None` means that it does not exist. Fails
    /// if it should be at an object and is not.
    pub fn change_ref(
        &self,
        name: &[u8],
        old: Option<&RefTarget>,
        new: Option<&RefTarget>,
        reason: &str,
    ) -> Result<()> {
        let path = raw::path(name);
        match (old, new) {
            (_, Some(RefTarget::Ref(other))) => {
                let call = self.call("symbolic-ref -m").arg(reason);
                call.args([path, other.as_path()]).run().map(drop)
            }
            (Some(RefTarget::Ref(_)), _) => {
                self.call("symbolic-ref --delete").arg(path).run()?;
                new.map_or(Ok(()), |new| self.move_ref(name, None, new.object(), reason))
            }
            _ => {
                let [old, new] = [old, new].map(|target| target.and_then(RefTarget::object));
                self.move_ref(name, old, new, reason)
            }
        }
    }

    /// The branches that a checkout is on, whether or not they exist.
    pub fn checked_out_branches(&self) -> Result<BTreeSet<Bytes>> {
        let output = self.call("worktree list --porcelain -z").run()?;
        let branches = records(&output).filter_map(|it| it.strip_prefix(b"branch "));
        Ok(branches.map(Bytes::from).collect())
    }

    /// The entries of the stash, oldest first.
    pub fn stash_entries(&self) -> Result<Vec<StashEntry>> {
        let call = self.call("log --no-show-signature -g --ignore-missing --format=%H:%gs");
        let output = call.args([STASH, "--"]).run()?;
        let parse = |line: &[u8]| {
            let (commit, message) = line.split_once_str(":")?;
            Some(StashEntry { commit: Oid::parse(commit)?, message: message.into() })
        };
        Ok(output.lines().rev().filter_map(parse).collect())
    }

    /// Puts those of `entries` on the stash that it does not have.
    pub fn add_to_stash(&self, entries: &[StashEntry]) -> Result<()> {
        let present = self.stash_entries()?;
        if present.is_empty() {
            // The ref outlives its expired log, and git logs no update that changes nothing.
            self.call("update-ref -d").arg(STASH).run()?;
        }
        for StashEntry { commit, message } in entries {
            if present.iter().all(|entry| entry.commit != *commit) {
                let message = if message.is_empty() { b"restored" } else { &message[..] };
                let call = self.call("update-ref --create-reflog -m").arg(raw::path(message));
                call.args([STASH, commit.as_str()]).run()?;
            }
        }
        Ok(())
    }

    /// The commits that any reflog names.
    pub fn reflog_commits(&self) -> Result<BTreeSet<Oid>> {
        // With `--stdin`, it is no error if there are none.
        let output = self.call("rev-list --no-walk --reflog --stdin").run()?;
        Ok(output.lines().filter_map(Oid::parse).collect())
    }

    /// Drops the reflog entries whose objects are missing, on which `git gc` would fail.
    pub fn drop_broken_reflog_entries(&self) -> Result<()> {
        let call = self.call("reflog expire --stale-fix --expire=never --expire-unreachable=never");
        call.arg("--all").run().map(drop)
    }
}
