//! Finding the trees that a rejected one clashes with, among those that landed before it.

use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::Result;

use super::checks::Checker;
use super::rejection::{FailedCheck, Landed};
use super::run::Run;
use super::stack::source_git;
use crate::context::Context;
use crate::model::{LandCheck, Member, Queue};

/// Returns those of `landed` that have changed any of `paths`.
pub(super) fn of_conflict<'a>(
    cx: &Context,
    landed: &'a [Landed],
    paths: &[Bytes],
) -> Result<Vec<&'a TreeRecord>> {
    let mut found = Vec::new();
    for Landed { tree, before, after, .. } in landed {
        let changes = source_git(cx, tree).changes(before, after)?;
        found.extend(changes.iter().any(|change| paths.contains(&change.path)).then_some(tree));
    }
    Ok(found)
}

/// Returns the first of `landed` after which the work of `tree` fails its check, by bisection. There
/// is none if it fails without them too.
pub(super) fn of_failure<'a>(
    cx: &Context,
    (run, queue): (&Run<'_>, &Queue),
    (member, tree): (&Member, &TreeRecord),
    landed: &'a [Landed],
    FailedCheck { failure, series, early_commit }: &FailedCheck,
) -> Result<Option<&'a TreeRecord>> {
    if early_commit.is_some() {
        return Ok(None);
    }
    let check = &failure.check;
    let git = source_git(cx, tree);
    // Whether it fails with just the first `count` of them.
    let fails_after = |count: usize| -> Result<bool> {
        let below = &landed[count].before;
        // If it conflicts there, it builds on a later one.
        let Ok(files) = series.on(&git, &git.tree_of(below)?) else { return Ok(false) };
        let commit = &git.internal_commit(&files, &[below])?;
        let _slot = run.slot(&cx.caller.cancel)?;
        let say = || run.say(format!("looking for what {} clashes with", tree.name));
        Ok(Checker::new(cx, queue, tree).run(commit, check, say)?.is_some())
    };
    // Another tree's check means nothing without that tree.
    let is_its = |own: &Option<LandCheck>| own.as_ref().is_some_and(|it| it.key() == check.key());
    let owner = landed.iter().position(|one| is_its(&one.check));
    let mut low = if is_its(&member.check) { 0 } else { owner.map_or(0, |at| at + 1) };
    let mut high = landed.len();
    while low < high {
        // The tree by itself comes first, as its own check may have answered that.
        let middle = if low == 0 { 0 } else { low.midpoint(high) };
        if fails_after(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(low.checked_sub(1).map(|at| &landed[at].tree))
}

/// Returns whether the target of `tree` fails `check` as it is, which no job is to blame for.
pub(super) fn fails_on_target(
    cx: &Context,
    queue: &Queue,
    tree: &TreeRecord,
    check: &LandCheck,
) -> Result<bool> {
    let tip = cx.trees.target_tip(tree)?.commit;
    Ok(Checker::new(cx, queue, tree).run(&tip, check, || ())?.is_some())
}
