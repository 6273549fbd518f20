//! Working off the queue of one target.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use withy_git::Oid;
use withy_os::{Cancel, FileLock, LogFailure, Sharing};
use withy_store::{Id, TreeRecord};
use withy_trees::{BranchTip, Code, Error, ErrorKind, Home, LandRun, Result};

use super::attempt::{Built, Verdict};
use super::rejection::{Landed, Rejection};
use super::round::Round;
use super::run::Run;
use super::stack::{Candidate, source_git};
use super::{blame, fix};
use crate::context::Context;
use crate::model::{LandCheck, LandOutcome, LandResult, LandedCommit, Member, Queue};
use crate::state::authority::reach;
use crate::work::sync::has_agent;

/// How long the checkout may be busy, as when an editor holds the lock of its index.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

struct Lander<'a> {
    cx: &'a Context,
    run: &'a Run<'a>,
    queue: &'a Queue,
    /// The members that have no result yet, in order.
    open: Vec<&'a Member>,
    landed: Vec<Landed>,
    /// The checks of the members that the target has.
    checks: Vec<LandCheck>,
    fixes: HashMap<Id, u32>,
}

/// A member that has not landed in one pass.
struct Rejected<'a> {
    member: &'a Member,
    rejection: Rejection,
    /// How many had landed by then.
    after: usize,
}

/// Lands what it can of `queue`, and reports a result for each member.
pub(super) fn land_all(run: &Run<'_>, queue: &Queue) {
    let cx = &match run.open(&run.caller.cancel) {
        Ok(cx) => cx,
        Err(error) => {
            let result = LandResult::in_repo(String::new(), LandOutcome::LeftOut).left_out(error);
            let of =
                |member: &Member| LandResult { id: Some(member.tree.clone()), ..result.clone() };
            return queue.members.iter().for_each(|member| run.end(of(member)));
        }
    };
    let mut lander = Lander {
        cx,
        run,
        queue,
        open: queue.members.iter().collect(),
        landed: Vec::new(),
        checks: Vec::new(),
        fixes: HashMap::new(),
    };
    if let Err(error) = lander.work() {
        for member in lander.open.clone() {
            let Some(tree) = cx.trees.record(&member.tree).or_warn("cannot report on a tree")
            else {
                continue;
            };
            let error = match error.code {
                Code::Cancelled => Error::failed(Code::Cancelled, "the land was stopped")
                    .hint("repeat it to go on"),
                _ => error.clone(),
            };
            lander.end(LandResult::new(&tree, LandOutcome::LeftOut).left_out(error));
        }
    }
}

/// Waits until no other run lands on `target` in `repo`. `on_wait` is called if one does.
pub(super) fn lock_target(
    cx: &Context,
    repo: &Path,
    target: &str,
    on_wait: impl FnOnce(),
) -> Result<FileLock> {
    let name = Home::branch_lock(repo, target);
    if let Some(lock) = cx.home().try_lock(&name, Sharing::Exclusive)? {
        return Ok(lock);
    }
    on_wait();
    cx.home().lock(&name, Sharing::Exclusive, &cx.caller.cancel)
}

impl<'a> Lander<'a> {
    /// Makes passes until each member has a result. The target is free for others in between.
    fn work(&mut self) -> Result<()> {
        while !self.open.is_empty() {
            let mut rejected = Vec::new();
            let passed = self.pass(&mut rejected);
            let mut fixing = Vec::new();
            for one in rejected {
                fixing.extend(self.reject(one, passed.is_ok())?);
            }
            passed?;
            fix::wait(self.cx, self.run, &Vec::from_iter(&fixing))?;
        }
        Ok(())
    }

    /// Tries each open member once.
    fn pass(&mut self, rejected: &mut Vec<Rejected<'a>>) -> Result<()> {
        let Self { cx, run, queue, .. } = *self;
        let repo = cx.trees.record(&self.open[0].tree)?.repo;
        let say = || run.say(format!("waiting for another land on {}", queue.target));
        let _lock = lock_target(cx, &repo, &queue.target, say)?;
        let mut candidates = Vec::new();
        for &member in &self.open {
            match Candidate::admit(cx, run.plan, member).and_then(|it| it.still_for(&queue.target))
            {
                Ok(candidate) => candidates.push(candidate),
                Err(error) if error.code == Code::Cancelled => return Err(error),
                Err(error) => rejected.push(Rejected { member, rejection: error.into(), after: 0 }),
            }
        }
        while let Some(first) = candidates.first() {
            let target = cx.trees.target_tip(&first.tree)?;
            let decided = self.round(&candidates, target, rejected)?;
            candidates.drain(..decided);
        }
        Ok(())
    }

    /// Runs one round from `target`. Returns how many of `candidates` it has decided.
    fn round(
        &mut self,
        candidates: &[Candidate<'a>],
        mut target: BranchTip,
        rejected: &mut Vec<Rejected<'a>>,
    ) -> Result<usize> {
        let Self { cx, run, queue, .. } = *self;
        let (start, checks) = (target.clone(), self.checks.clone());
        let mut decided = Ok(0);
        let round = Round { run, queue, target: &start, checks: &checks };
        round.run(cx, candidates, |candidate, verdict| {
            let (outcome, next) = match verdict {
                Verdict::Passed(built) => match self.advance(candidate, *built, &mut target) {
                    Ok(()) => (Ok(()), ControlFlow::Continue(())),
                    Err(Error { code: Code::BranchMoved, kind: ErrorKind::Refused, .. }) => {
                        run.say(format!("{} has moved, so the rest goes on top", target.branch));
                        return ControlFlow::Break(());
                    }
                    Err(error) => (Err(error.into()), ControlFlow::Break(())),
                },
                Verdict::Skipped(rejection) => (Err(rejection), ControlFlow::Continue(())),
                Verdict::Failed(rejection) => (Err(rejection), ControlFlow::Break(())),
            };
            match outcome {
                Ok(()) => {}
                Err(Rejection::Error(error)) if ends_the_queue(&error) => {
                    decided = Err(error);
                    return ControlFlow::Break(());
                }
                Err(rejection) => {
                    let (member, after) = (candidate.member, self.landed.len());
                    rejected.push(Rejected { member, rejection, after });
                }
            }
            decided.iter_mut().for_each(|count| *count += 1);
            next
        })?;
        decided
    }

    /// Moves the target to the commits of `built`, and reports that.
    fn advance(
        &mut self,
        candidate: &Candidate<'_>,
        built: Built,
        target: &mut BranchTip,
    ) -> Result<()> {
        let Candidate { member, tree, lease } = candidate;
        let Built { series, commits, checks, stack, .. } = built;
        let cx = self.cx;
        let mut result = LandResult::new(tree, LandOutcome::UpToDate);
        if !commits.is_empty() {
            let run = LandRun { id: &self.run.plan.id, reach: reach(cx)? };
            let advance = || cx.trees.advance(lease, &series.work, target, &stack.tip, run);
            result.notes = retry_while_busy(&cx.caller.cancel, advance)?;
            result.outcome = LandOutcome::Landed;
            result.checks = checks.into_iter().map(|check| check.plan.command).collect();
            result.commits =
                commits.into_iter().map(|commit| self.describe(tree, commit)).collect();
            let before = std::mem::replace(&mut target.commit, stack.tip.clone());
            self.landed.push(Landed {
                tree: tree.clone(),
                check: member.check.clone(),
                before,
                after: stack.tip,
            });
        }
        result.notes.extend(series.notes);
        self.checks = stack.checks;
        self.end(result);
        Ok(())
    }

    /// Reads the message back, since a hook may have changed it.
    fn describe(&self, tree: &TreeRecord, commit: Oid) -> LandedCommit {
        let git = source_git(self.cx, tree).uncancellable();
        let message = git.message_of(&commit).or_debug("cannot read a commit").unwrap_or_default();
        LandedCommit { commit: Some(commit), message }
    }

    /// Sends a rejected member back to its agent and returns its tree, or else leaves it out.
    fn reject(
        &mut self,
        Rejected { member, rejection, after }: Rejected<'_>,
        may_fix: bool,
    ) -> Result<Option<TreeRecord>> {
        let Self { cx, run, queue, .. } = *self;
        let tree = cx.trees.record(&member.tree)?;
        // That tree came first, so it is still open only if it is being fixed.
        if let Rejection::BuildsOn(below) = &rejection
            && may_fix
            && self.open.iter().take_while(|it| it.tree != tree.id).any(|it| it.tree == below.id)
        {
            return Ok(Some(tree));
        }
        let mut is_fixable = fix::is_fixable(cx, &tree, &rejection)?;
        let fixes = self.fixes.entry(tree.id.clone()).or_default();
        let mut notes = Vec::new();
        let wants_fix = may_fix && *fixes < run.plan.fixes;
        if wants_fix && is_fixable {
            match fix::start(cx, run, queue, &tree, &rejection) {
                Ok(()) => {
                    *fixes += 1;
                    return Ok(Some(tree));
                }
                Err(error) => notes.push(format!("its agent was not asked: {error}")),
            }
            is_fixable = false;
        } else if wants_fix && !has_agent(cx, &tree)? {
            notes.push("it has no agent that could fix that".into());
        }
        let landed = &self.landed[..after];
        let others = match &rejection {
            Rejection::Conflict(paths) => blame::of_conflict(cx, landed, paths),
            Rejection::Check(failed) => {
                blame::of_failure(cx, (run, queue), (member, &tree), landed, failed)
                    .map(Vec::from_iter)
            }
            Rejection::BuildsOn(_) | Rejection::Error(_) => Ok(Vec::new()),
        };
        let others = others.unwrap_or_else(|error| {
            notes.push(format!("it may clash with a tree before it: {error}"));
            Vec::new()
        });
        if let (Rejection::Check(failed), []) = (&rejection, &others[..])
            && blame::fails_on_target(cx, queue, &tree, &failed.failure.check).unwrap_or(false)
        {
            notes.push(format!("{} fails that check without it too", queue.target));
        }
        let mut result = rejection.into_result(&tree, &others, is_fixable);
        result.notes.extend(notes);
        self.end(result);
        Ok(None)
    }

    fn end(&mut self, mut result: LandResult) {
        self.open.retain(|member| Some(&member.tree) != result.id.as_ref());
        result.fixes = result.id.as_ref().and_then(|id| self.fixes.get(id)).copied().unwrap_or(0);
        self.run.end(result);
    }
}

/// Repeats `attempt` for a moment, while it is refused because the checkout is busy.
fn retry_while_busy<T>(cancel: &Cancel, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let patience = cancel.within(BUSY_TIMEOUT);
    cancel.poll(|| match attempt() {
        Err(Error { code: Code::SourceBusy, kind: ErrorKind::Refused, .. })
            if patience.check().is_ok() =>
        {
            Ok(None)
        }
        result => result.map(Some),
    })
}

/// Returns whether the other members would fare no better.
fn ends_the_queue(error: &Error) -> bool {
    matches!(error.code, Code::Cancelled | Code::SourceBusy | Code::Unfinished)
}
