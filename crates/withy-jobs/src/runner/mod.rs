//! The runner: one detached process that sees one job through.
//!
//! It holds the tree's lease from before the tree exists until every process of the job is proven
//! gone and the ending is on record. SIGTERM asks it to stop the job.

mod check;
mod guard;
mod logs;
mod prepare;
mod requests;
mod turn;

use std::time::Duration;

use withy_agents::Access;
use withy_git::Git;
use withy_os::{Cancel, Mark, Scope, Survivors};
use withy_store::{EventKind, Id, JobStatus, TreeState};
use withy_trees::{Checkpoint, Context, DroppedKind, Ignored, Lease, Reason, Watch, beside, crash};

use crate::control::unproven;
use crate::job::Spec;
use crate::send::Message;
use crate::{Diffstat, Error, Report, Result, Service};
use logs::Logs;

/// For saving a job's work after its turn. A stop does not cut that short, so a hang needs a bound.
const WRAP_UP_LIMIT: Duration = Duration::from_secs(120);

/// One turn in the making.
struct Runner<'a> {
    service: &'a Service,
    id: &'a Id,
    spec: Spec,
    cancel: Cancel,
    scope: Scope,
    logs: Logs,
    report: Report,
    open: Vec<requests::Open>,
    watch: Option<Watch>,
    survivors: Option<Survivors>,
    /// Whether its program was started.
    has_started: bool,
}

/// What came of one turn.
struct Turned {
    status: JobStatus,
    report: Report,
    survivors: Option<Survivors>,
    /// Whether its program was started.
    has_started: bool,
    /// What to tell the agent, if its check has failed and it may try again.
    fix: Option<Message>,
}

impl Service {
    /// Is the runner of the job `id`, unless another process is.
    pub fn run_job(mut self, id: &Id) -> Result<()> {
        self.caller.cancel.on_signals().cannot("handle signals")?;
        let scope = Scope::enter().cannot("become the reaper of the job's processes")?;
        let mut mark = Mark::apply().cannot("mark the job's processes")?;
        if !self.trees.store().claim_job(id, &mark)? {
            return Ok(());
        }
        crash::point("runner.claimed");
        let git = self.trees.git().clone();
        let (mut lease, mut earlier, mut pending_fix) = (None, Report::default(), None);
        // No time limit runs meanwhile. The first turn notices a stop.
        let _ = self.await_check(id, &self.caller.cancel);
        let status = loop {
            let Turned { status, mut report, survivors, has_started, fix } =
                self.run_turn(id, &git, scope, &mut lease, pending_fix)?;
            report.follow(earlier);
            if let Some(survivors) = &survivors {
                mark.include(survivors);
                self.trees.store().set_mark(id, &mark)?;
                report.notes.push(format!("the tree is quarantined: {}", unproven(&survivors.0)));
            }
            crash::point("runner.wrapped-up");
            let may_go_on = has_started && status != JobStatus::Cancelled;
            let (is_quiet, has_fix) = (survivors.is_none(), fix.is_some());
            if self.end_unless_continued(id, status, &report, is_quiet, may_go_on, has_fix)? {
                break status;
            }
            (earlier, pending_fix) = (report, fix);
        };
        let state = self.trees.record(id)?.shown_state();
        let closes = status == JobStatus::Cancelled
            && state == TreeState::Ready
            && self.config.close.enabled;
        if closes {
            self.trees.store().add_event(id, EventKind::CloseRequested, "its job was cancelled")?;
        }
        // A tree whose setup failed is in the trash.
        if closes || state.is_gone() {
            drop(lease);
            self.tell_keeper_of_chores();
        }
        Ok(())
    }

    /// Takes one turn, with the making of the tree before the first; saves its work, and checks it.
    /// A message that waits comes before `fix`, since the check runs again after that anyway.
    fn run_turn(
        &mut self,
        id: &Id,
        git: &Git,
        scope: Scope,
        lease: &mut Option<Lease>,
        fix: Option<Message>,
    ) -> Result<Turned> {
        let mut spec = self.require_job(id)?.spec;
        let message = self.take_message(id, &mut spec, fix)?;
        let fixes = message.as_ref().and_then(|message| message.fix).unwrap_or_default();
        spec.rules.deny = self.config.approvals.deny.clone();
        if spec.access == Access::Read {
            spec.rules.allow.extend(self.config.approvals.allow_read.clone());
        }
        let limit = spec.timeout.unwrap_or(Duration::MAX);
        self.trees.set_git(git.within(limit));
        let mut runner = Runner {
            service: self,
            id,
            spec,
            cancel: self.caller.cancel.within(limit),
            scope,
            logs: Logs::open(&self.trees.home().data(id))?,
            report: Report::default(),
            open: Vec::new(),
            watch: None,
            survivors: None,
            has_started: false,
        };
        let status = runner.work(lease, message);
        let Runner { mut spec, mut logs, mut report, watch, mut survivors, has_started, .. } =
            runner;
        crash::point("runner.turn-ended");
        // Not every conflict has markers, so only an agent that has finished can have resolved them.
        spec.checkpoint &=
            status == JobStatus::Succeeded || !matches!(self.trees.open_conflicts(id), Ok(Some(_)));

        self.trees.set_git(git.to_the_end().within(WRAP_UP_LIMIT));
        let lease = lease.as_ref().filter(|_| survivors.is_none());
        let wrap_up = || lease.map(|lease| self.wrap_up(lease, &spec, &mut logs, &mut report));
        let (wrapped_up, watched) = beside(wrap_up, || watch.map_or(Ok(Vec::new()), Watch::end));
        report.notes.extend(watched.unwrap_or_else(|error| {
            vec![format!("the source could not be looked at again: {error}")]
        }));
        if wrapped_up.is_some() {
            // Git's filters and helpers may have left something, too.
            survivors = scope.end(None, |_| ()).err();
        }
        let mut fix = None;
        if let (Some(lease), Some(_), JobStatus::Succeeded, None) =
            (lease, &spec.check, status, &survivors)
            && self.trees.store().next_message::<Message>(id)?.is_none()
        {
            self.trees.set_git(git.clone());
            fix = self.check_turn(lease, &spec, fixes, &mut logs, &mut report);
            self.trees.set_git(git.to_the_end().within(WRAP_UP_LIMIT));
            survivors = scope.end(None, |_| ()).err();
        }
        report.notes.extend(logs.trouble());
        logs.say(status.as_str());
        Ok(Turned { status, report, survivors, has_started, fix })
    }

    /// The message for a job that has had its first turn. What that changes is put into `spec`.
    /// It stays on record until the agent has started.
    fn take_message(
        &self,
        id: &Id,
        spec: &mut Spec,
        fix: Option<Message>,
    ) -> Result<Option<Message>> {
        let store = self.trees.store();
        if self.trees.record(id)?.state == TreeState::Pending {
            return Ok(None);
        }
        let lost = || Error::failed("no-message", "the job was continued without a message");
        let message: Message = store.next_message(id)?.or(fix).ok_or_else(lost)?;
        spec.access = message.access.unwrap_or(spec.access);
        spec.reviewer = message.reviewer.unwrap_or(spec.reviewer);
        store.set_spec(id, spec)?;
        Ok(Some(message))
    }

    /// Ends the job, unless a message or a fix waits and its tree can take another turn.
    /// Says whether it did.
    fn end_unless_continued(
        &self,
        id: &Id,
        status: JobStatus,
        report: &Report,
        is_quiet: bool,
        may_go_on: bool,
        has_fix: bool,
    ) -> Result<bool> {
        let store = self.trees.store();
        // Filling the disk is one of the ways in which a job ends.
        self.trees.home().make_room();
        store.transaction(|| {
            let goes_on = is_quiet
                && may_go_on
                && !self.require_job(id)?.stopping
                && self.trees.record(id)?.state == TreeState::Ready
                && (has_fix || store.next_message::<Message>(id)?.is_some());
            if goes_on {
                Ok(false)
            } else {
                self.record_end(id, status, report, is_quiet).map(|()| true)
            }
        })
    }

    /// Saves and measures the work of a job that has been given its tree.
    fn wrap_up(&self, lease: &Lease, spec: &Spec, logs: &mut Logs, report: &mut Report) {
        let Ok(tree) = self.trees.record(lease.id()) else { return };
        if tree.state != TreeState::Ready {
            return;
        }
        if tree.is_direct() {
            return self.wrap_up_direct(lease, &tree, report);
        }
        report.links = self.trees.links(&tree);
        match self.trees.snapshot(lease, Reason::Turn, Ignored::SaveIfFitting) {
            Ok(snapshot) => {
                if snapshot.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored) {
                    report.notes.push(
                        "its ignored files exceed the budget, so its snapshot is without them"
                            .into(),
                    );
                }
                report.snapshot = Some(snapshot.id);
            }
            Err(error) => report.notes.push(format!("no snapshot was taken: {error}")),
        }
        let mut saved = None;
        if spec.checkpoint {
            match self.trees.checkpoint(lease) {
                Ok(Checkpoint::Saved { commit, left_out }) => {
                    logs.say(format!("saved the changes as {}", commit.short()));
                    report.notes.extend(left_out);
                    saved = Some(commit);
                }
                Ok(Checkpoint::NothingToSave { left_out }) => report.notes.extend(left_out),
                Ok(Checkpoint::Skipped(reason)) | Err(Error { message: reason, .. }) => {
                    logs.say("left the changes uncommitted");
                    report.notes.push(format!(
                        "no checkpoint was made, and the tree is left as it is: {reason}"
                    ));
                }
            }
        }
        let files = match saved {
            Some(commit) => self.trees.stat_of_checkpoint(&tree, &commit),
            None => self.trees.quick_stat(&tree),
        };
        report.diffstat = files.ok().map(|files| Diffstat::new(files).shortened());
    }
}
