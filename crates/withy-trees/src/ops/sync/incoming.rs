//! Finding what a sync merges into a tree, and the merge base.

use withy_git::{Merge, Oid};

use crate::base::{Code, Error, Result};
use crate::ops::landing::{History, Layer, SourceHead, merge_or_ours};
use crate::tree::{CARRY_MESSAGE, TREE_BRANCHES};

/// The git trees that a sync merges, and a note for the user.
pub(super) struct Incoming {
    /// The files of the new base.
    pub(super) theirs: Oid,
    /// The files that both sides have from their common history, without and with the applied work.
    pub(super) shared: Oid,
    pub(super) landed: Oid,
    pub(super) note: Option<String>,
}

impl Incoming {
    /// Returns `None` if the source has nothing new for the tree, whose HEAD is `tip`.
    pub(super) fn find(
        history: &History<'_>,
        tip: &Oid,
        head: &SourceHead,
    ) -> Result<Option<Self>> {
        let git = history.git;
        let start = &history.base.start;
        let source = &head.commit;
        if source == start || *source == history.base.commit {
            return Ok(None);
        }
        let unrelated = || {
            Error::refused(
                Code::Unrelated,
                format!("it has no history in common with {}", head.label),
            )
            .hint("switch the source to the branch that the work is for")
        };
        let fork = git.merge_base(source, tip)?.ok_or_else(unrelated)?;
        let common = git.merge_base(source, start)?.ok_or_else(unrelated)?;
        let is_behind = common == *source;
        // A base that was rebased or squashed is still there, under another id.
        let has_start = common == *start
            || (!is_behind
                && git.merge_commits(source, start)? == Merge::Clean(git.tree_of(source)?));

        let (theirs, shared, note) = if has_start {
            let theirs = history.with_carried(source)?;
            let shared = if fork == *source { theirs.clone() } else { history.origin(source)? };
            (theirs, shared, None)
        } else if is_private(history, source)? {
            // These commits stay in the base, so that no apply lands them.
            let kept = without_own_commits(history, source)?;
            if is_behind && kept == history.base.files {
                return Ok(None);
            }
            let onto = |commit| history.carry(&common, &kept, commit);
            (onto(source)?, onto(&fork)?, None)
        } else if is_behind {
            return Ok(None);
        } else {
            let note = format!(
                "{} lacks the former base {}, so what that had of its own now counts as the \
                 tree's work",
                head.label,
                start.short()
            );
            (history.with_carried(source)?, history.with_carried(&fork)?, Some(note))
        };
        let landed = history.landed(&shared, Layer::Committed(&theirs))?;
        Ok(Some(Self { theirs, shared, landed, note }))
    }
}

/// Returns whether the base has commits that are not meant for the source: ones that it has undone
/// or dropped, or another tree's, which may hold carried changes.
fn is_private(history: &History<'_>, source: &Oid) -> Result<bool> {
    let git = history.git;
    let start = &history.base.start;
    let of_trees = TREE_BRANCHES.into_iter().chain(history.record.branch.as_deref());
    Ok(!git.is_on_a_branch(start, &of_trees.collect::<Vec<_>>())?
        || git.find_commit(source, start, CARRY_MESSAGE)?.is_some())
}

/// Returns the files of the base, minus the tree's own applies that the source has dropped. Those
/// count as its work again.
fn without_own_commits(history: &History<'_>, source: &Oid) -> Result<Oid> {
    let git = history.git;
    let mut files = history.base.files.clone();
    for plan in history.landings.iter().rev() {
        if let Some(made) = plan.made_commit()
            && git.is_ancestor(made, &history.base.start)?
            && !git.is_ancestor(made, source)?
        {
            let after = git.tree_of(made)?;
            let before = git.tree_of(plan.head_commit()?)?;
            if let Merge::Clean(less) = merge_or_ours(history.home, git, &after, &files, &before)? {
                files = less;
            }
        }
    }
    Ok(files)
}
