//! Finding what a sync merges into a tree, and the merge base.

use withy_git::{Merge, Oid};

use crate::base::{Code, Error, Flag, Result, hint};
use crate::ops::landing::{History, Layer, Onto, merge_or_ours};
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
    /// Returns `None` if `head` has nothing new for the tree, whose HEAD is `tip`.
    pub(super) fn find(history: &History<'_>, tip: &Oid, head: &Onto) -> Result<Option<Self>> {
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
            .hint(hint![
                "name the branch that the work is meant for with ",
                Flag::Onto.value("BRANCH")
            ])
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
        } else {
            // What only the former base has stays in the base, so that nothing lands it.
            let kept = without_own_commits(history, source)?;
            let is_new_target = head.target.is_some() && head.target != history.record.target;
            if is_behind && kept == history.base.files && !is_new_target {
                return Ok(None);
            }
            let note = is_on_users_branch(history, source)?.then(|| {
                format!(
                    "{} lacks the former base {}; what only that has stays in the tree's files, \
                     but does not count as its work",
                    head.label,
                    start.short()
                )
            });
            let onto = |commit| history.carry(&common, &kept, commit);
            (onto(source)?, onto(&fork)?, note)
        };
        let landed = history.landed(&shared, Layer::Committed(&theirs))?;
        Ok(Some(Self { theirs, shared, landed, note }))
    }
}

/// Returns whether the base is on one of the user's branches, rather than made of commits that they
/// have dropped, or of another tree's.
fn is_on_users_branch(history: &History<'_>, source: &Oid) -> Result<bool> {
    let git = history.git;
    let start = &history.base.start;
    let of_trees = TREE_BRANCHES.into_iter().chain(history.record.branch.as_deref());
    Ok(git.is_on_a_branch(start, &of_trees.collect::<Vec<_>>())?
        && git.find_commit(source, start, CARRY_MESSAGE)?.is_none())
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
