//! The runner: one detached process that runs one job.
//!
//! It holds the tree's lease from before the tree exists until every process of the job is proven
//! gone and the result is recorded. SIGTERM asks it to stop the job.

mod agent_config;
mod check;
mod guard;
mod limit;
mod logs;
mod prepare;
mod recap;
mod requests;
mod turn;

use std::time::{Duration, SystemTime};

use withy_agents::Access;
use withy_git::Git;
use withy_os::{Cancel, LogFailure, Mark, Scope, Survivors};
use withy_store::{EventKind, Id, JobStatus, TreeState};
use withy_trees::{
    Checkpoint, Ignored, IoContext, Lease, Reason, Watch, concurrently, crash, format_paths,
};

use crate::control::describe_survivors;
use crate::job::Spec;
use crate::send::Message;
use crate::{Code, Diffstat, Error, Report, Result, Service};
use limit::UsageLimit;
use logs::Logs;

/// For saving a job's work after its turn. A stop does not interrupt that, so a hang needs a bound.
const WRAP_UP_TIMEOUT: Duration = Duration::from_secs(120);

/// The state of a running turn.
struct Runner<'a> {
    service: &'a Service,
    id: &'a Id,
    spec: Spec,
    cancel: Cancel,
    scope: Scope,
    logs: Logs,
    report: Report,
    open: Vec<requests::PendingRequest>,
    watch: Option<Watch>,
    survivors: Option<Survivors>,
    /// Whether its program was started.
    has_started: bool,
    /// When the usage limit that has failed the turn resets.
    limit_resets_at: Option<SystemTime>,
}

/// The outcome of one turn.
struct TurnOutcome {
    status: JobStatus,
    report: Report,
    survivors: Option<Survivors>,
    /// Whether its program was started.
    has_started: bool,
    /// What to tell the agent, if its check has failed and it may try again.
    fix: Option<Message>,
    limit: Option<UsageLimit>,
}

/// What follows a turn.
enum NextStep {
    Turn,
    Queue,
    End,
}

impl Service {
    /// Runs the job `id`. Returns at once if another runner has claimed it.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
    pub fn run_job(mut self, id: &Id) -> Result<()> {
        self.caller.cancel.on_signals().cannot("handle signals")?;
        let scope = Scope::enter().cannot("become the reaper of the job's processes")?;
        let mut mark = Mark::apply().cannot("mark the job's processes")?;
        if !self.trees.store().claim_job(id, &mark)? {
            tracing::debug!("the job was stopped, or has another runner");
            return Ok(());
        }
        crash::point("runner.claimed");
        if let Some(policy) = self.require_job(id)?.spec.policy {
            policy.apply_to(&mut self.config);
        }
        let git = self.trees.git().clone();
        let (mut lease, mut pending_fix) = (None, None);
        // A job that has waited for a usage limit already has a report.
        let mut earlier = self.require_job(id)?.report.unwrap_or_default();
        // This wait does not count toward the timeout. The first turn notices a stop.
        self.await_checks_in_dir(id, &self.caller.cancel).or_debug("cannot wait for a check");
        let status = loop {
            let mut outcome = self.run_turn(id, &git, scope, &mut lease, pending_fix)?;
            let report = &mut outcome.report;
            report.merge_earlier(earlier);
            if let Some(survivors) = &outcome.survivors {
                tracing::warn!("{}", describe_survivors(&survivors.0));
                mark.include(survivors);
                self.trees.store().set_mark(id, &mark)?;
                report
                    .notes
                    .push(format!("the tree is quarantined: {}", describe_survivors(&survivors.0)));
            }
            crash::point("runner.wrapped-up");
            match self.conclude_turn(id, &outcome)? {
                NextStep::Turn => (earlier, pending_fix) = (outcome.report, outcome.fix),
                NextStep::Queue => return self.return_to_keeper(id),
                NextStep::End => break outcome.status,
            }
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
            self.ask_running_keeper_for_chores();
        }
        Ok(())
    }

    /// Runs one turn, creating the tree before the first, then saves and checks its work. A waiting
    /// message takes priority over `fix`, since the check runs again after it anyway.
    #[tracing::instrument(level = "debug", skip_all)]
    fn run_turn(
        &mut self,
        id: &Id,
        git: &Git,
        scope: Scope,
        lease: &mut Option<Lease>,
        fix: Option<Message>,
    ) -> Result<TurnOutcome> {
        let mut spec = self.require_job(id)?.spec;
        let message = self.take_message(id, &mut spec, fix)?;
        let asked = message.clone().unwrap_or_default();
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
            limit_resets_at: None,
        };
        let status = runner.run(lease, message);
        let reset = runner.limit_resets_at.filter(|_| status == JobStatus::Failed);
        let Runner { mut spec, mut logs, report, watch, survivors, has_started, .. } = runner;
        crash::point("runner.turn-ended");
        // Not every conflict has markers, so only an agent that has finished can have resolved them.
        spec.checkpoint &=
            status == JobStatus::Succeeded || !matches!(self.trees.open_conflicts(id), Ok(Some(_)));
        let mut outcome =
            TurnOutcome { status, report, survivors, has_started, fix: None, limit: None };
        let check = |service: &mut Self, outcome: &mut TurnOutcome, logs: &mut Logs| {
            if let (Some(lease), Some(_), JobStatus::Succeeded, None) =
                (&*lease, &spec.check, status, &outcome.survivors)
                && service.trees.store().next_message::<Message>(id)?.is_none()
            {
                service.trees.set_git(git.clone());
                outcome.fix =
                    service.check_turn(lease, &spec, asked.fixes(), logs, &mut outcome.report);
                service.trees.set_git(git.uncancellable().within(WRAP_UP_TIMEOUT));
                outcome.survivors = scope.end(None, |_| ()).err();
            }
            Ok::<_, Error>(())
        };

        // In a source, what the check changes must be part of the turn, for an undo to cover it.
        if spec.is_direct {
            check(self, &mut outcome, &mut logs)?;
        }
        self.trees.set_git(git.uncancellable().within(WRAP_UP_TIMEOUT));
        let TurnOutcome { report, survivors, .. } = &mut outcome;
        let quiet = lease.as_ref().filter(|_| survivors.is_none());
        let wrap_up = || quiet.map(|lease| self.wrap_up(lease, &spec, &mut logs, report));
        let (wrapped_up, watched) =
            concurrently(wrap_up, || watch.map_or(Ok(Vec::new()), Watch::end));
        report.notes.extend(watched.unwrap_or_else(|error| {
            vec![format!("the source could not be looked at again: {error}")]
        }));
        if wrapped_up.is_some() {
            // Git's filters and helpers may have left processes too.
            *survivors = scope.end(None, |_| ()).err();
        }
        if !spec.is_direct {
            check(self, &mut outcome, &mut logs)?;
        } else if status == JobStatus::Succeeded && outcome.report.error.is_some() {
            // The source could not be saved.
            (outcome.status, outcome.fix) = (JobStatus::Failed, None);
        }
        outcome.report.notes.extend(logs.incomplete_note());
        outcome.limit =
            reset.and_then(|reset| UsageLimit::new(spec.order.agent_name(), reset, asked));
        if outcome.limit.is_some() {
            logs.say("a usage limit is reached");
        } else {
            logs.say(check::final_line(self, id, &spec, outcome.status));
        }
        Ok(outcome)
    }

    /// The message for a job that has had its first turn. The settings that it changes are applied
    /// to `spec`. It stays in the store until the agent has started.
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
        let lost = || Error::failed(Code::NoMessage, "the job was continued without a message");
        let mut message: Message = store.next_message(id)?.or(fix).ok_or_else(lost)?;
        spec.access = message.access.unwrap_or(spec.access);
        spec.reviewer = message.reviewer.unwrap_or(spec.reviewer);
        message.drives.retain(|drive| !spec.drives.contains(drive));
        spec.drives.extend(message.drives.clone());
        store.set_spec(id, spec)?;
        Ok(Some(message))
    }

    /// Ends the job, unless its tree can take another turn and there is a reason for one: a usage
    /// limit to wait for, a message, or a fix.
    #[tracing::instrument(level = "debug", skip_all)]
    fn conclude_turn(&self, id: &Id, outcome: &TurnOutcome) -> Result<NextStep> {
        let TurnOutcome { status, report, survivors, has_started, fix, limit } = outcome;
        let store = self.trees.store();
        // The job may have ended because it filled the disk.
        self.trees.home().release_ballast_if_full();
        store.transaction(|| {
            let may_continue = survivors.is_none()
                && *has_started
                && *status != JobStatus::Cancelled
                && !self.require_job(id)?.stopping
                && self.trees.record(id)?.state == TreeState::Ready;
            if let Some(limit) = limit {
                if self.wait_in_queue(id, limit, report, may_continue)? {
                    return Ok(NextStep::Queue);
                }
            } else if may_continue
                && (fix.is_some() || store.next_message::<Message>(id)?.is_some())
            {
                return Ok(NextStep::Turn);
            }
            self.record_end(id, *status, report, survivors.is_none()).map(|()| NextStep::End)
        })
    }

    /// Saves and measures a job's work, if its tree was created.
    #[tracing::instrument(level = "debug", skip_all)]
    fn wrap_up(&self, lease: &Lease, spec: &Spec, logs: &mut Logs, report: &mut Report) {
        let Some(tree) = self.trees.record(lease.id()).or_warn("cannot save the job's work") else {
            return;
        };
        if tree.state != TreeState::Ready {
            return;
        }
        if tree.is_direct() {
            return self.wrap_up_direct(lease, &tree, report);
        }
        report.links = self.trees.links(&tree);
        match self.trees.snapshot(lease, Reason::Turn, Ignored::SaveIfFitting) {
            Ok(snapshot) => {
                let paths = format_paths(snapshot.unsaved().map(|dropped| &dropped.path));
                if !paths.is_empty() {
                    report.notes.push(format!(
                        "its ignored files exceed the budget, so its snapshot is without {paths}"
                    ));
                }
                report.snapshot = Some(snapshot.id);
            }
            Err(error) => {
                tracing::warn!("cannot take a snapshot: {error}");
                report.notes.push(format!("no snapshot was taken: {error}"));
            }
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
            None => self.trees.quick_diff(&tree).and_then(|diff| {
                if !spec.checkpoint {
                    report.notes.extend(diff.notes.iter().cloned());
                }
                diff.stat()
            }),
        };
        report.diffstat = files
            .or_warn("cannot measure the job's changes")
            .map(|files| Diffstat::new(files).shortened());
    }
}
