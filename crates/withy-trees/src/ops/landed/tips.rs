//! The commits in which to look for a tree's work.

use withy_git::{Git, Oid};
use withy_store::TreeRecord;

use crate::base::Result;
use crate::tree::{self, GitData, InRepo};

/// Work that was merged on a forge is on one of these before it is pulled.
const REMOTES: [&str; 2] = ["origin", "upstream"];

/// Where a target is: here, and on the remotes.
#[derive(Debug, Default)]
pub(super) struct Tips {
    pub(super) commits: Vec<Oid>,
    /// The target's new name, if it has been renamed.
    pub(super) renamed: Option<String>,
}

impl Tips {
    /// Reads the tips of the target of `record`, as a rule without starting git.
    pub(super) fn read(git: &Git, record: &TreeRecord) -> Result<Self> {
        let source = GitData::of_source(record);
        // A source that is a tree has refs of its own during its turn.
        let is_private = !source.git_dir().starts_with(&record.repo);
        let git = if is_private { git.in_dir(&record.source) } else { git.in_repo_of(record) };
        let Some(target) = &record.target else {
            let git = if is_private { git } else { git.in_git_dir(source.git_dir()) };
            let commits = Vec::from_iter(git.resolve_commit("HEAD")?);
            return Ok(Self { commits, renamed: None });
        };
        let local = format!("refs/heads/{target}");
        let files = if is_private { None } else { source.ref_files() };
        let tips_of = |branch: &str| -> Result<Vec<(String, Oid)>> {
            let mut names = vec![format!("refs/heads/{branch}")];
            names.extend(REMOTES.map(|remote| format!("refs/remotes/{remote}/{branch}")));
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let mut tips = match files.as_ref().and_then(|files| files.refs_of(&names)) {
                Some(tips) => Vec::from_iter(tips),
                None => git.refs_of(&names)?,
            };
            tips.retain(|(name, _)| names.contains(&name.as_str()));
            Ok(tips)
        };

        let mut tips = tips_of(target)?;
        let mut renamed = None;
        if tips.iter().all(|(name, _)| *name != local) {
            let found = tree::find_target(&git, target)?;
            renamed = found.as_ref().map(|tip| tip.branch.clone()).filter(|name| name != target);
            // A branch that was merged and deleted has taken the work to the main branch.
            if let Some(tip) = if found.is_some() { found } else { tree::main_branch(&git)? } {
                tips = tips_of(&tip.branch)?;
                tips.push((tip.reference, tip.commit));
            }
        }
        let mut commits = Vec::new();
        for (_, commit) in tips {
            if !commits.contains(&commit) {
                commits.push(commit);
            }
        }
        Ok(Self { commits, renamed })
    }

    /// Returns the tips that are behind no other. One that is may lack a revert.
    pub(super) fn newest(&self, git: &Git) -> Result<Vec<&Oid>> {
        let mut newest = Vec::new();
        for commit in &self.commits {
            let mut is_behind = false;
            for other in self.commits.iter().filter(|&other| other != commit) {
                is_behind |= git.is_ancestor(commit, other)?;
            }
            if !is_behind {
                newest.push(commit);
            }
        }
        Ok(newest)
    }
}
