//! One round: the candidates are committed and checked in parallel, each on top of the one before.
//!
//! Each has a thread. Two things travel from one to the next: first a guess at the files so far, with
//! which a trial tree can be set up early, and then the real commit, once its hooks have run.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use withy_git::Oid;
use withy_trees::{BranchTip, Code, Error, Result};

use super::checks::{Checker, import_pass};
use super::rejection::{FailedCheck, Rejection};
use super::run::Run;
use super::stack::{Candidate, Series, Stack, merge, source_git};
use crate::check::trial::TrialTree;
use crate::context::Context;
use crate::model::{LandCheck, Queue};
use crate::work::commit::{commit_as_user, has_commit_hooks};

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
    /// Oldest first, each with its message. There are none if it adds nothing.
    pub(super) commits: Vec<(Oid, String)>,
    /// The checks that they have to pass.
    pub(super) checks: Vec<LandCheck>,
    /// The stack with these commits.
    pub(super) stack: Stack,
}

pub(super) struct Round<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) queue: &'a Queue,
    pub(super) target: &'a BranchTip,
    pub(super) checks: &'a [LandCheck],
}

/// One thread's link in a chain along which a value is passed on.
struct Link<T> {
    from: Receiver<T>,
    to: Sender<T>,
}

impl Round<'_> {
    /// Gives `accept` the verdicts in order, until it breaks. The remaining work is cancelled then.
    pub(super) fn run(
        &self,
        cx: &Context,
        candidates: &[Candidate<'_>],
        mut accept: impl FnMut(&Candidate<'_>, Verdict) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(first) = candidates.first() else { return Ok(()) };
        let tip = &self.target.commit;
        let has_hooks = has_commit_hooks(cx, &first.tree)?;
        let guesses = Link::chain(source_git(cx, &first.tree).tree_of(tip)?, candidates.len());
        let stacks =
            Link::chain(Stack { tip: tip.clone(), checks: self.checks.into() }, candidates.len());
        let (senders, verdicts): (Vec<_>, Vec<_>) =
            candidates.iter().map(|_| mpsc::channel()).unzip();
        let cancel = &cx.caller.cancel.child();
        thread::scope(|scope| {
            // Slots are taken in order, so no thread waits for one that has none.
            scope.spawn(move || {
                let links = guesses.into_iter().zip(stacks);
                for ((candidate, (guess, stack)), sender) in
                    candidates.iter().zip(links).zip(senders)
                {
                    let Ok(slot) = self.run.slot(cancel) else { return };
                    scope.spawn(move || {
                        let verdict = match self.run.open(cancel) {
                            Ok(cx) => self.try_one(&cx, candidate, has_hooks, guess, stack),
                            Err(error) => Verdict::Failed(error.into()),
                        };
                        let _ = sender.send(verdict);
                        drop(slot);
                    });
                }
            });
            let _ = candidates.iter().zip(&verdicts).try_for_each(|(candidate, verdict)| {
                accept(
                    candidate,
                    verdict.recv().unwrap_or_else(|_| Verdict::Failed(stopped().into())),
                )
            });
            cancel.cancel();
        });
        Ok(())
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %candidate.tree.id))]
    fn try_one(
        &self,
        cx: &Context,
        candidate: &Candidate<'_>,
        has_hooks: bool,
        guess: Link<Oid>,
        stack: Link<Stack>,
    ) -> Verdict {
        let tree = &candidate.tree;
        let git = source_git(cx, tree);
        let series = candidate.series(cx, self.run.plan, self.target);
        let series = series.and_then(|series| import_pass(cx, tree, &series.work).map(|()| series));
        let guessed = guess.pass_on(|files| {
            let series = series.as_ref().ok().filter(|it| has_hooks && !it.drafts.is_empty());
            let guessed = series.and_then(|series| series.on(&git, files).ok());
            Ok((guessed.clone().unwrap_or(files.clone()), guessed))
        });
        let trial = guessed.and_then(|guessed| {
            let Some(files) = guessed else { return Ok(None) };
            let commit =
                git.internal_commit(&files, &[&self.target.commit]).map_err(Error::from)?;
            Ok(Some((files, TrialTree::create(cx, tree, &commit)?)))
        });
        let built = stack.pass_on(|below| {
            let (series, mut trial) = (series?, trial?);
            let built = self.commit(cx, candidate, series, below, has_hooks, &mut trial)?;
            Ok((built.stack.clone(), (built, trial)))
        });
        match built {
            Err(rejection) => Verdict::Skipped(rejection),
            Ok((built, trial)) => match self.check(cx, candidate, &built, trial) {
                Ok(()) => Verdict::Passed(built.into()),
                Err(rejection) => Verdict::Failed(rejection),
            },
        }
    }

    /// Commits `series` on top of `below`. `trial` has a tree for the hooks, and the files that it
    /// was set up with.
    fn commit<'c>(
        &self,
        cx: &'c Context,
        Candidate { member, tree, .. }: &Candidate<'_>,
        series: Series,
        below: &Stack,
        has_hooks: bool,
        trial: &mut Option<(Oid, TrialTree<'c>)>,
    ) -> Result<Built, Rejection> {
        let git = source_git(cx, tree);
        let mut stack = below.clone();
        let mut commits = Vec::new();
        // Without the edits of a formatter, with which the next draft would conflict.
        let mut plain = git.tree_of(&below.tip).map_err(Error::from)?;
        for (draft, message) in &series.drafts {
            let before = git.tree_of(&stack.tip).map_err(Error::from)?;
            let next = merge(&git, &draft.from, &draft.to, &plain)?;
            let files = cx.trees.keep_hook_edits(tree, &plain, &before, &next)?;
            plain = next;
            if files == before {
                continue;
            }
            if has_hooks && trial.is_none() {
                let commit = git.internal_commit(&files, &[&stack.tip]).map_err(Error::from)?;
                *trial = Some((files.clone(), TrialTree::create(cx, tree, &commit)?));
            }
            let for_hooks = trial.as_ref().map(|(_, trial)| trial);
            let made = commit_as_user(cx, tree, for_hooks, &stack.tip, &files, message)?;
            if made != stack.tip {
                commits.push((made.clone(), message.clone()));
                stack.tip = made;
            }
        }
        let checks = below.checks_for(member, self.queue);
        // The check of a job that has done nothing may well fail.
        if !commits.is_empty() || cx.trees.has_landing(tree)? {
            stack.add_check_of(member);
        }
        Ok(Built { series, commits, checks, stack })
    }

    fn check<'c>(
        &self,
        cx: &'c Context,
        Candidate { tree, .. }: &'c Candidate<'_>,
        built: &'c Built,
        mut trial: Option<(Oid, TrialTree<'c>)>,
    ) -> Result<(), Rejection> {
        for (position, (commit, _)) in (1..).zip(&built.commits) {
            let files = source_git(cx, tree).tree_of(commit).map_err(Error::from)?;
            // A tree that was set up for other files may have the wrong dependencies.
            let trial = trial.take().filter(|(set_up_for, _)| *set_up_for == files);
            let trial = trial.map(|(_, trial)| trial);
            let mut checker = Checker { cx, queue: self.queue, tree, commit, trial };
            for check in &built.checks {
                let say =
                    || self.run.say(format!("checking {}: {}", tree.name, check.plan.command));
                if let Some(failure) = checker.run(check, say)? {
                    let is_last = position == built.commits.len();
                    let series = built.series.clone();
                    let early_commit = (!is_last).then(|| built.commits[position - 1].1.clone());
                    return Err(Rejection::Check(Box::new(FailedCheck {
                        failure,
                        series,
                        early_commit,
                    })));
                }
            }
        }
        Ok(())
    }
}

impl<T: Clone> Link<T> {
    /// Returns `length` links, of which the first gets `start`.
    fn chain(start: T, length: usize) -> Vec<Self> {
        let (first, mut from) = mpsc::channel();
        let _ = first.send(start);
        let link = |_| {
            let (to, next) = mpsc::channel();
            Self { from: std::mem::replace(&mut from, next), to }
        };
        (0..length).map(link).collect()
    }

    /// Waits for the value, and passes on what `step` makes of it, or else the value as it came.
    fn pass_on<R>(
        self,
        step: impl FnOnce(&T) -> Result<(T, R), Rejection>,
    ) -> Result<R, Rejection> {
        let given = self.from.recv().map_err(|_| stopped())?;
        let (next, result) = match step(&given) {
            Ok((next, result)) => (next, Ok(result)),
            Err(rejection) => (given, Err(rejection)),
        };
        let _ = self.to.send(next);
        result
    }
}

fn stopped() -> Error {
    Error::failed(Code::Cancelled, "it was stopped")
}
