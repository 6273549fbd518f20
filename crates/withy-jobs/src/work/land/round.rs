//! One round: the candidates are committed and checked in parallel, each on top of the one before.
//!
//! Each has a thread. Two things travel from one to the next: first a guess at the files so far, with
//! which a trial tree can be set up early, and then the real commit, once its hooks have run.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use withy_os::Interrupted;
use withy_trees::{BranchTip, Error, Result};

use super::attempt::{Attempt, Setting, Verdict};
use super::link::Link;
use super::run::Run;
use super::stack::{Candidate, Stack, source_git};
use crate::context::Context;
use crate::model::{LandCheck, Queue};
use crate::work::commit::has_commit_hooks;

pub(super) struct Round<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) queue: &'a Queue,
    pub(super) target: &'a BranchTip,
    /// Those of the members that the target has.
    pub(super) checks: &'a [LandCheck],
}

impl Round<'_> {
    /// Gives `accept` the verdicts in order, until it breaks. The remaining work is cancelled then.
    pub(super) fn run<'m>(
        self,
        cx: &Context,
        candidates: &[Candidate<'m>],
        mut accept: impl FnMut(&Candidate<'m>, Verdict) -> ControlFlow<()>,
    ) -> Result<()> {
        let Self { run, queue, target, checks } = self;
        let Some(Candidate { tree, .. }) = candidates.first() else { return Ok(()) };
        let setting = Setting { run, queue, target, has_hooks: has_commit_hooks(cx, tree)? };
        let count = candidates.len();
        let guesses = Link::chain(source_git(cx, tree).tree_of(&target.commit)?, count);
        let stacks = Link::chain(Stack::new(target.commit.clone(), checks), count);
        let (senders, verdicts): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel()).unzip();
        let inputs = candidates.iter().zip(guesses).zip(stacks).zip(senders);
        let cancel = &cx.caller.cancel.child();
        thread::scope(|scope| {
            // Slots are taken in order, so no thread waits for one that has none.
            scope.spawn(move || {
                for (((candidate, guess), stack), sender) in inputs {
                    let Ok(slot) = run.slot(cancel) else { return };
                    scope.spawn(move || {
                        let cx = match run.open(cancel) {
                            Ok(cx) => cx,
                            Err(error) => {
                                let _ = sender.send(Verdict::Failed(error.into()));
                                return;
                            }
                        };
                        let mut attempt = Attempt::new(&cx, setting, candidate);
                        let _ = sender.send(attempt.run(guess, stack));
                        // Nobody needs to wait while its trial tree is deleted.
                        drop(slot);
                    });
                }
            });
            let cancelled = || Verdict::Failed(Error::from(Interrupted::Cancelled).into());
            let _ = candidates.iter().zip(&verdicts).try_for_each(|(candidate, verdict)| {
                accept(candidate, verdict.recv().unwrap_or_else(|_| cancelled()))
            });
            cancel.cancel();
        });
        Ok(())
    }
}
