//! The commits that a push adds to a pull request's branch.

use withy_git::{Git, Head, Merge, Oid};
use withy_store::TreeRecord;

use super::landing::{Committer, Draft, History, NewCommit, Series, Work, commit_series, drafts};
use crate::base::{Code, Error, Home, Result, Verb, hint};
use crate::inspect::Diff;
use crate::tree::Base;

/// How a tree's new work is split into commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    /// One commit.
    Whole,
    /// At the agent's own commits.
    OwnCommits,
}

/// A tree's work, as it is to be published.
pub(super) struct Outgoing<'a> {
    history: History<'a>,
    work: &'a Diff,
    /// The newest commit of the target that the tree has.
    pub(super) upstream: Oid,
    /// The tree's files without its work.
    origin: Oid,
    /// Its files without the changes that it carried.
    pub(super) files: Oid,
}

impl<'a> Outgoing<'a> {
    /// Refuses work that cannot stand without carried changes.
    pub(super) fn new(
        home: &'a Home,
        git: &'a Git,
        record: &'a TreeRecord,
        work: &'a Diff,
    ) -> Result<Self> {
        let base = Base::read(git, &record.base)?;
        let upstream = upstream(git, record, &base, work.head.as_ref())?;
        let (tip, source) = (work.head.as_ref(), &Head { branch: None, commit: None });
        let history = History { home, git, record, base, tip, landings: &[], source };
        let origin = history.with_carried(&upstream)?;
        match git.merge_trees(&origin, &git.tree_of(&upstream)?, &work.result)? {
            Merge::Clean(files) => Ok(Self { history, work, upstream, origin, files }),
            Merge::Conflicts(paths) => {
                Err(Error::refused(Code::Carried, "its work builds on your uncommitted changes in")
                    .listing(paths)
                    .hint(hint!["commit those, and run ", Verb::Sync.on(record.handle())]))
            }
        }
    }

    /// Commits what the remote's branch, which is at `there`, lacks.
    pub(super) fn commit(
        &self,
        there: Option<&Oid>,
        split: Split,
        committer: Committer<'_>,
    ) -> Result<Series> {
        let History { home, git, record, tip, .. } = self.history;
        let parent = match there {
            None => self.upstream.clone(),
            Some(there) if git.is_ancestor(&self.upstream, there)? => there.clone(),
            Some(there) => {
                // A conflict has been resolved in the tree, whose files are then the merge's.
                let merged = git.merge_commits(there, &self.upstream)?;
                let files = if let Merge::Clean(files) = &merged { files } else { &self.files };
                let merge = self.merge_upstream(there, files, committer)?;
                if *files == self.files {
                    return Ok(Series { tip: merge, unedited: files.clone() });
                }
                merge
            }
        };
        let start = git.tree_of(&parent)?;
        if split == Split::OwnCommits
            && start != self.files
            && let Merge::Clean(from) =
                git.merge_trees(&git.tree_of(&self.upstream)?, &start, &self.origin)?
        {
            let work = Work::between(from, self.work.result.clone(), tip.cloned());
            let drafts = drafts(home, git, record, &work, there)?;
            if let Some(series) = commit_series(home, git, &parent, &drafts, committer)? {
                return Ok(series);
            }
        }
        let whole = Draft::whole(&Work::between(start, self.files.clone(), None));
        let series = commit_series(home, git, &parent, &[whole], committer)?;
        series.ok_or_else(|| Error::failed(Code::Conflict, "its work cannot be committed"))
    }

    /// Commits `files` as the merge of the target into the remote's branch, which is at `there`.
    fn merge_upstream(&self, there: &Oid, files: &Oid, committer: Committer<'_>) -> Result<Oid> {
        let message = match &self.history.record.target {
            Some(target) => format!("Merge branch '{target}'"),
            None => format!("Merge commit '{}'", self.upstream.short()),
        };
        committer(NewCommit {
            parent: &self.upstream,
            merged_into: Some(there),
            files,
            message: Some(&message),
            original: None,
        })
    }
}

/// Returns the start of `base`, or a later commit of the target that the tree has taken by itself.
fn upstream(git: &Git, record: &TreeRecord, base: &Base, tip: Option<&Oid>) -> Result<Oid> {
    let tips = match &record.target {
        Some(target) => {
            let names = [format!("refs/heads/{target}"), format!("refs/remotes/*/{target}")];
            git.refs_of(&[&names[0], &names[1]])?.into_iter().map(|(_, tip)| tip).collect()
        }
        None => Vec::from_iter(git.resolve_commit("HEAD")?),
    };
    if let Some(tip) = tip
        && !tips.is_empty()
        && let Some(shared) = git.merge_base_with_any(tip, &Vec::from_iter(&tips))?
        && git.is_ancestor(&base.start, &shared)?
    {
        return Ok(shared);
    }
    Ok(base.start.clone())
}
