//! Deciding whether the conflicts of an open merge have been resolved.
//!
//! Markers alone are not enough: a binary or deleted file has none. Git's own signal is a staged
//! file, but a sandboxed agent cannot stage, and an agent on another task may stage everything
//! blindly. So a file that is still as the merge left it counts as resolved only after a deliberate
//! step.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::{Entry, Git, Worktree};
use withy_os::Time;
use withy_os::raw::Bytes;

use super::checkout::Inspection;
use super::conflict::{Conflict, MARKER_LABEL};
use super::owned::Owned;
use crate::base::{IoContext, Result, format_paths};

/// What has happened to an open merge since the sync.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Resolution {
    agent: Agent,
    /// The files that were unresolved when an unrelated turn began, as the merge left them. Staging
    /// or committing them does not resolve them.
    pending: Vec<(Bytes, Entry)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Agent {
    #[default]
    NotAsked,
    /// The conflicts are the subject of its next turn.
    Asked,
    Resolving {
        since: Timestamp,
    },
}

impl Resolution {
    pub(crate) fn ask_agent(&mut self) {
        self.agent = Agent::Asked;
    }

    pub(crate) fn begin_turn(&mut self, conflicts: &[Conflict], git: &Git) -> Result<()> {
        if self.agent == Agent::Asked {
            self.agent = Agent::Resolving { since: Timestamp::now() };
        } else {
            self.agent = Agent::NotAsked;
            self.pending = self.undecided(conflicts, git)?.into_iter().collect();
        }
        Ok(())
    }

    /// Accepts what is staged, because the user has asked to conclude the merge.
    pub(crate) fn confirm(&mut self) {
        *self = Self::default();
    }

    /// Returns whether the merge stays open even after a commit.
    pub(crate) fn awaits_confirmation(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Returns the reason why the merge cannot be concluded, if there is one.
    pub(crate) fn blocker(
        &self,
        conflicts: &[Conflict],
        owned: &Owned,
        inspection: &Inspection,
    ) -> Result<Option<String>> {
        let paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.clone()).collect();
        let marked = inspection.git.files_with_markers(MARKER_LABEL, None, &paths)?;
        if !marked.is_empty() {
            return Ok(Some(format!("it still has conflict markers in {}", format_paths(&marked))));
        }
        let undecided = self.undecided(conflicts, &inspection.git)?;
        let dirty = inspection
            .paths(|dirty| dirty.worktree != Worktree::Same && undecided.contains_key(&dirty.path));
        inspection.git.stage(&dirty.iter().map(|path| &path[..]).collect::<Vec<_>>(), &[])?;
        let mut open = Vec::new();
        for (path, entry) in inspection.git.index_entries()? {
            if undecided.get(&path) == Some(&entry) && !self.is_touched(owned, &path)? {
                open.push(path);
            }
        }
        Ok((!open.is_empty()).then(|| {
            format!(
                "nobody has resolved the conflicts in {}; change each, or `git add` it to keep it \
                 as it is, and then ask for a checkpoint",
                format_paths(&open)
            )
        }))
    }

    /// Returns the pending files and the unmerged files in the index of `git`, as the merge left
    /// them.
    fn undecided(&self, conflicts: &[Conflict], git: &Git) -> Result<HashMap<Bytes, Entry>> {
        let mut undecided = HashMap::from_iter(self.pending.iter().cloned());
        let known: HashSet<_> = conflicts.iter().map(|conflict| &conflict.path).collect();
        // Git leaves our version in place, or theirs if we have none. Ours comes first.
        for (path, stage, entry) in git.unmerged_entries()? {
            if stage > 1 && known.contains(&path) {
                undecided.entry(path).or_insert(entry);
            }
        }
        Ok(undecided)
    }

    /// Returns whether an agent that was asked to resolve the conflicts has touched `path`, which
    /// is how it keeps a file unchanged.
    fn is_touched(&self, owned: &Owned, path: &Bytes) -> Result<bool> {
        let Agent::Resolving { since } = self.agent else { return Ok(false) };
        let since =
            Time { seconds: since.as_second(), nanos: since.subsec_nanosecond().unsigned_abs() };
        let stat = owned.dir.stat_path(path).at("read", path.as_path())?;
        Ok(stat.is_some_and(|stat| stat.modified >= since))
    }
}
