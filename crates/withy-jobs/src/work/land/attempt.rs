//! Committing and checking one candidate, on top of what comes before it.

use withy_git::{Git, Oid};
use withy_os::LogFailure;
use withy_trees::{BranchTip, Result};

use super::checks::{Checker, import_pass};
use super::link::Link;
use super::rejection::{FailedCheck, Rejection};
use super::run::Run;
use super::stack::{Candidate, Series, Stack, merge, source_git};
use crate::context::Context;
use crate::model::{LandCheck, Queue};
use crate::work::commit::commit_as_user;

/// What has come of one candidate.
pub(super) enum Verdict {
    Passed(Box<Built>),
    /// It got no commit, so those after it are not affected.
    Skipped(Rejection),
    /// Those after it were built on its commit, and have to be tried again.
    Failed(Rejection),
}

/// A candidate's commits.
pub(super) struct Built {
    pub(super) series: Series,
    /// Oldest first. There are none if it adds nothing.
    pub(super) commits: Vec<Oid>,
    /// The checks that they have to pass.
    pub(super) checks: Vec<LandCheck>,
    /// Those of later members, which they have to pass if the commit `below` does.
    later_checks: Vec<LandCheck>,
    below: Oid,
    /// The stack with these commits.
    pub(super) stack: Stack,
}

/// What the attempts of one round have in common.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) queue: &'a Queue,
    pub(super) target: &'a BranchTip,
    pub(super) has_hooks: bool,
}

/// One candidate's part of a round. Dropping it deletes its trial tree.
pub(super) struct Attempt<'a> {
    cx: &'a Context,
    setting: Setting<'a>,
    candidate: &'a Candidate<'a>,
    git: Git,
    checker: Checker<'a>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(cx: &'a Context, setting: Setting<'a>, candidate: &'a Candidate<'a>) -> Self {
        let tree = &candidate.tree;
        let checker = Checker::new(cx, setting.queue, tree);
        Self { cx, setting, candidate, git: source_git(cx, tree), checker }
    }

    /// Takes the files that are guessed to come before the candidate from `guess`, and later the real
    /// commit from `stack`. Passes both on as early as it can.
    #[tracing::instrument(name = "attempt", level = "debug", skip_all, fields(tree = %self.candidate.tree.id))]
    pub(super) fn run(&mut self, guess: Link<Oid>, stack: Link<Stack>) -> Verdict {
        let Self { cx, setting, candidate, .. } = *self;
        let series = candidate.series(cx, setting.run.plan, setting.target);
        let series = series.and_then(|it| import_pass(cx, candidate, &it.work).map(|()| it));
        let guessed = guess.pass_on(|files| {
            let series =
                series.as_ref().ok().filter(|it| setting.has_hooks && !it.drafts.is_empty());
            let guessed = series.and_then(|series| series.on(&self.git, files).ok());
            Ok((guessed.clone().unwrap_or(files.clone()), guessed))
        });
        if let Ok(Some(files)) = guessed {
            // A tree before it may be to blame for a failure, so only the real commit counts.
            self.set_up_for(&files, &setting.target.commit).or_debug("cannot set up a tree ahead");
        }
        let built = stack.pass_on(|below| {
            let built = self.commit(series?, below)?;
            Ok((built.stack.clone(), built))
        });
        match built.map(|built| self.check(&built).map(|()| built)) {
            Ok(Ok(built)) => Verdict::Passed(built.into()),
            Ok(Err(rejection)) => Verdict::Failed(rejection),
            Err(rejection) => Verdict::Skipped(rejection),
        }
    }

    fn set_up_for(&mut self, files: &Oid, parent: &Oid) -> Result<()> {
        if !self.checker.is_set_up_for(files) {
            self.checker.set_up_for(&self.git.internal_commit(files, &[parent])?)?;
        }
        Ok(())
    }

    fn commit(&mut self, series: Series, below: &Stack) -> Result<Built, Rejection> {
        let Candidate { member, tree, .. } = self.candidate;
        below.require_base_of(self.cx, member)?;
        let mut stack = below.clone();
        let mut commits = Vec::new();
        // Without the edits of a formatter, with which the next draft would conflict.
        let mut plain = self.git.tree_of(&below.tip)?;
        if self.setting.has_hooks {
            let whole = series.on(&self.git, &plain)?;
            if whole != plain {
                self.set_up_for(&whole, &below.tip)?;
            }
        }
        for (draft, message) in &series.drafts {
            let before = self.git.tree_of(&stack.tip)?;
            let next = merge(&self.git, &draft.from, &draft.to, &plain)?;
            let files = self.cx.trees.keep_hook_edits(tree, &plain, &before, &next)?;
            plain = next;
            if files == before {
                continue;
            }
            // The drafts may add up to nothing.
            if self.setting.has_hooks && self.checker.trial().is_none() {
                self.set_up_for(&files, &stack.tip)?;
            }
            let made =
                commit_as_user(self.cx, tree, self.checker.trial(), &stack.tip, &files, message)?;
            if made != stack.tip {
                commits.push(made.clone());
                stack.tip = made;
            }
        }
        // The check of a job that has done nothing may well fail.
        if !commits.is_empty() || self.cx.trees.has_landing(tree)? {
            stack.add(member);
        }
        let (checks, later_checks) = below.checks_for(member, self.setting.queue);
        Ok(Built { series, commits, checks, later_checks, below: below.tip.clone(), stack })
    }

    fn check(&mut self, built: &Built) -> Result<(), Rejection> {
        let (run, name) = (self.setting.run, &self.candidate.tree.name);
        for commit in &built.commits {
            let required = built.checks.iter().map(|check| (check, true));
            for (check, is_required) in
                required.chain(built.later_checks.iter().map(|it| (it, false)))
            {
                let say = || run.say(format!("checking {name}: {}", check.plan.command));
                let Some(failure) = self.checker.run(commit, check, say)? else { continue };
                if !is_required && self.checker.run(&built.below, check, || ())?.is_some() {
                    continue;
                }
                let is_early = *commit != built.stack.tip;
                let early_commit = is_early.then(|| self.git.summary(commit)).transpose()?;
                let early_commit = early_commit.map(|summary| summary.subject);
                let failed = FailedCheck { failure, series: built.series.clone(), early_commit };
                return Err(Rejection::Check(failed.into()));
            }
        }
        Ok(())
    }
}
