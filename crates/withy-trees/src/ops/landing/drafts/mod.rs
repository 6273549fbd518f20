//! The commits that a tree's work lands as, before they are made.
//!
//! The tree's own history is never landed as it is: it has checkpoints, carried changes and the
//! merges of syncs. `replay` finds the files after each of its commits, as they would be on top of
//! what has landed. `withhold` takes out what nobody has chosen to commit. The steps that are not the
//! agent's are then folded into those that are.

mod replay;
mod withhold;

use withy_git::{Commit, Git, Oid};
use withy_store::TreeRecord;

use super::work::Work;
use crate::base::{Home, Result};
use crate::ops::checkpoint::MESSAGE;
use crate::tree::CARRY_MESSAGE;

/// A commit that is yet to be made: the change between two git trees.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Draft {
    pub from: Oid,
    pub to: Oid,
    /// The agent's message, or `None` for work that it has not committed.
    pub message: Option<String>,
    /// The agent's commit, unless several were folded.
    pub(crate) original: Option<Commit>,
}

impl Draft {
    /// Returns all of `work` as one draft.
    pub fn whole(work: &Work) -> Self {
        Self { from: work.from.clone(), to: work.to.clone(), message: None, original: None }
    }
}

/// The work up to one point of a tree's history.
struct Step {
    files: Oid,
    /// The commit at that point, if it is the agent's own.
    own: Option<Commit>,
    /// Whether it cannot stand without the next step.
    is_folded: bool,
}

/// Splits `work` at the agent's own commits. Each draft starts where the one before ends, and at
/// most one has no message. The tree may have merged `published`, which is not its work.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn drafts(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    work: &Work,
    published: Option<&Oid>,
) -> Result<Vec<Draft>> {
    let line = work.tip.as_ref().map(|tip| git.first_parent_line(Some(&record.base), tip));
    let line = line.transpose()?.unwrap_or_default();
    let mut steps = Vec::new();
    if work.from != work.to && line.iter().any(is_own) {
        steps = replay::steps(home, git, record, work, line, published)?;
        withhold::from_steps(home, git, record, work, &mut steps)?;
    }
    steps.push(Step { files: work.to.clone(), own: None, is_folded: false });
    Ok(fold(&work.from, steps))
}

/// Returns whether the agent or the user has made `commit`, and described a change in it.
fn is_own(commit: &Commit) -> bool {
    commit.parents.len() < 2 && !["", MESSAGE, CARRY_MESSAGE].contains(&commit.message.as_str())
}

/// Turns the steps that follow the git tree `start` into drafts.
fn fold(start: &Oid, steps: Vec<Step>) -> Vec<Draft> {
    let before = |at: usize| at.checked_sub(1).map_or(start, |at| &steps[at].files);
    // There is one message for uncommitted work. Earlier such work goes into the commit after it.
    let unnamed = (0..steps.len()).rfind(|&at| {
        steps[at].own.is_none() && !steps[at].is_folded && steps[at].files != *before(at)
    });
    let count = steps.len();
    let mut drafts: Vec<Draft> = Vec::new();
    let mut commits = Vec::new();
    for (at, Step { files, own, is_folded }) in steps.into_iter().enumerate() {
        let ends_draft = !is_folded && (own.is_some() || Some(at) == unnamed || at + 1 == count);
        commits.extend(own);
        if !ends_draft {
            continue;
        }
        let from = drafts.last().map_or(start, |last| &last.to).clone();
        let messages: Vec<_> = commits.iter().map(|commit| commit.message.as_str()).collect();
        let message = (!messages.is_empty()).then(|| messages.join("\n\n"));
        let original = if commits.len() == 1 { commits.pop() } else { None };
        commits.clear();
        if from != files {
            drafts.push(Draft { from, to: files, message, original });
        }
    }
    drafts
}
