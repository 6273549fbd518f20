//! Showing what a plan would land, in which order and with which messages. No hook or check runs.

use withy_trees::Result;

use super::rejection::{Landed, Rejection};
use super::stack::{Candidate, Stack, merge, source_git};
use super::{blame, fix};
use crate::context::Context;
use crate::model::{LandOutcome, LandPlan, LandResult, LandedCommit, Queue};

pub(crate) fn dry_run(cx: &Context, plan: &LandPlan) -> Result<Vec<LandResult>> {
    let mut results = plan.refused.clone();
    for of_queue in cx.in_parallel(&plan.queues, |cx, queue| try_queue(cx, plan, queue)) {
        results.extend(of_queue?);
    }
    Ok(results)
}

fn try_queue(cx: &Context, plan: &LandPlan, queue: &Queue) -> Result<Vec<LandResult>> {
    let record = |id| {
        let mut tree = cx.trees.record(id)?;
        tree.target = Some(queue.target.clone());
        Result::<_>::Ok(tree)
    };
    let Some(first) = queue.members.first() else { return Ok(Vec::new()) };
    let first = record(&first.tree)?;
    let target = cx.trees.target_tip(&first)?;
    let git = source_git(cx, &first);
    // Its tip is a git tree here.
    let mut stack = Stack::new(git.tree_of(&target.commit)?, &[]);
    let mut landed = Vec::new();
    let mut results = Vec::new();
    for member in &queue.members {
        let tree = record(&member.tree)?;
        let attempt = || {
            let series = Candidate::admit(cx, plan, member)?.series(cx, plan, &target)?;
            stack.require_base_of(cx, member)?;
            let mut result = LandResult::new(&tree, LandOutcome::UpToDate);
            let mut files = stack.tip.clone();
            for (draft, message) in series.drafts {
                let next = merge(&git, &draft.from, &draft.to, &files)?;
                result
                    .commits
                    .extend((next != files).then_some(LandedCommit { commit: None, message }));
                files = next;
            }
            result.notes = series.notes;
            Ok::<_, Rejection>((result, files))
        };
        results.push(match attempt() {
            Ok((result, _)) if result.commits.is_empty() => result,
            Ok((result, after)) => {
                let checks =
                    stack.checks_for(member, queue).0.into_iter().map(|it| it.plan.command);
                let result = LandResult {
                    outcome: LandOutcome::Planned,
                    checks: checks.collect(),
                    ..result
                };
                stack.add(member);
                let before = std::mem::replace(&mut stack.tip, after.clone());
                landed.push(Landed { tree, check: None, before, after });
                result
            }
            Err(rejection) => {
                let others = match &rejection {
                    Rejection::Conflict(paths) => blame::of_conflict(cx, &landed, paths)?,
                    _ => Vec::new(),
                };
                let is_fixable = fix::is_fixable(cx, &tree, &rejection)?;
                rejection.into_result(&tree, &others, is_fixable)
            }
        });
    }
    Ok(results)
}
