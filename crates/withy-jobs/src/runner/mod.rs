//! The runner: one detached process that sees one job through.
//!
//! It holds the tree's lease from before the tree exists until every process of the job is proven
//! gone and the ending is on record. SIGTERM asks it to stop the job.

mod guard;
mod logs;
mod requests;
mod turn;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_agents::{Access, Turn, Work};
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Cancel, Dir, Interrupted, Mark, Scope, Survivors};
use withy_store::{EventKind, Id, JobStatus, TreeRecord, TreeState};
use withy_trees::{
    Checkpoint, Context, Created, DroppedKind, Ignored, Lease, Reason, Watch, beside, crash,
};

use crate::attachment::Attached;
use crate::control::unproven;
use crate::job::{Order, Spec};
use crate::send::Message;
use crate::{Diffstat, Error, Report, Result, Service, environment};
use logs::Logs;

/// For saving a job's work after its turn. A stop does not cut that short, so a hang needs a bound.
const WRAP_UP_LIMIT: Duration = Duration::from_secs(120);

const INSTRUCTIONS: &str = "\
You are working in a git worktree of your own, made by Withy. Change files only inside it, never \
in the main checkout or in another worktree. Do not switch branches, and do not use `git stash`, \
which all worktrees share. You need not commit, and a sandbox may not let you: Withy saves your changes when your turn ends. If \
you need a cache or dependencies from elsewhere, copy them; do not link to anything outside the \
worktree. Every process that you start is ended when your turn ends.";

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
}

/// What came of one turn.
struct Turned {
    status: JobStatus,
    report: Report,
    survivors: Option<Survivors>,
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
        let (mut lease, mut earlier) = (None, Report::default());
        let status = loop {
            let Turned { status, mut report, survivors } =
                self.run_turn(id, &git, scope, &mut lease)?;
            // Nobody has seen the result of a turn that another followed at once.
            report.notes.splice(..0, earlier.notes);
            report.declined.splice(..0, earlier.declined);
            if let Some(survivors) = &survivors {
                mark.include(survivors);
                self.trees.store().set_mark(id, &mark)?;
                report.notes.push(format!("the tree is quarantined: {}", unproven(&survivors.0)));
            }
            crash::point("runner.wrapped-up");
            if self.end_unless_continued(id, status, &report, survivors.is_none())? {
                break status;
            }
            earlier = report;
        };
        let state = self.trees.record(id)?.state;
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

    /// Takes one turn, with the making of the tree before the first, and saves its work.
    fn run_turn(
        &mut self,
        id: &Id,
        git: &Git,
        scope: Scope,
        lease: &mut Option<Lease>,
    ) -> Result<Turned> {
        let mut spec = self.require_job(id)?.spec;
        let message = self.take_message(id, &mut spec)?;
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
        };
        let status = runner.work(lease, message);
        let Runner { spec, mut logs, mut report, watch, mut survivors, .. } = runner;
        crash::point("runner.turn-ended");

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
        report.notes.extend(logs.trouble());
        logs.say(status.as_str());
        Ok(Turned { status, report, survivors })
    }

    /// The message for a job that has had its first turn. What that changes is put into `spec`.
    fn take_message(&self, id: &Id, spec: &mut Spec) -> Result<Option<Message>> {
        let store = self.trees.store();
        if self.trees.record(id)?.state == TreeState::Pending {
            return Ok(None);
        }
        let lost = || Error::failed("no-message", "the job was continued without a message");
        let message: Message = store.next_message(id)?.ok_or_else(lost)?;
        spec.access = message.access.unwrap_or(spec.access);
        spec.reviewer = message.reviewer.unwrap_or(spec.reviewer);
        store
            .transaction(|| store.set_spec(id, spec).and_then(|()| store.drop_next_message(id)))?;
        Ok(Some(message))
    }

    /// Ends the job, unless a message waits and its tree can take another turn. Says whether it did.
    fn end_unless_continued(
        &self,
        id: &Id,
        status: JobStatus,
        report: &Report,
        is_quiet: bool,
    ) -> Result<bool> {
        let store = self.trees.store();
        // Filling the disk is one of the ways in which a job ends.
        self.trees.home().make_room();
        store.transaction(|| {
            let goes_on = is_quiet
                && status != JobStatus::Cancelled
                && self.trees.record(id)?.state == TreeState::Ready
                && store.next_message::<Message>(id)?.is_some();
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
        if spec.checkpoint {
            match self.trees.checkpoint(lease) {
                Ok(Checkpoint::Saved { commit, left_out }) => {
                    logs.say(format!("saved the changes as {}", commit.short()));
                    report.notes.extend(left_out);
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
        report.diffstat =
            self.trees.quick_stat(&tree).ok().map(|files| Diffstat::new(files).shortened());
    }
}

impl Runner<'_> {
    /// Does the job, and puts the cause of any other ending than success into the report.
    fn work(&mut self, lease: &mut Option<Lease>, message: Option<Message>) -> JobStatus {
        match (self.attempt(lease, message), self.cancel.check()) {
            (Ok(None), _) if self.report.error.is_none() => JobStatus::Succeeded,
            (Ok(None), _) => JobStatus::Failed,
            (Ok(Some(cause)), _) => self.cancelled(cause),
            (Err(error), Err(cause)) => {
                // It names the step that was cut short, and what is left of the tree.
                self.report.notes.push(error.message);
                self.cancelled(cause)
            }
            (Err(error), Ok(())) => {
                self.report.fail(error.message, error.hint);
                JobStatus::Failed
            }
        }
    }

    /// Prepares the tree and takes the turn. Says whether that was cut short.
    fn attempt(
        &mut self,
        lease: &mut Option<Lease>,
        message: Option<Message>,
    ) -> Result<Option<Interrupted>> {
        let trees = &self.service.trees;
        let lease = match lease {
            Some(lease) => lease,
            None => lease.insert(trees.wait_for_lease(self.id)?),
        };
        let tree = match &message {
            None => self.make_tree(lease)?,
            Some(message) => {
                self.logs.say(format!("message: {}", message.text));
                trees.record(self.id).and_then(|tree| trees.require_quiet(&tree).map(|()| tree))?
            }
        };
        let cwd = self.working_folder(&tree)?;
        let turn = self.turn(&tree, &cwd, message)?;
        let environment = environment::in_tree(&self.service.caller.environment, &tree, &cwd);
        let fence = self.guard(lease, &tree, &environment)?;
        if let Err(cause) = self.cancel.check() {
            return Ok(Some(cause));
        }
        // A stop is on record before its signal is sent.
        if !trees.store().start_job(self.id)? {
            return Ok(Some(Interrupted::Cancelled));
        }
        self.take_turn(turn, &environment, fence.as_ref())
    }

    fn make_tree(&mut self, lease: &Lease) -> Result<TreeRecord> {
        let (service, logs) = (self.service, RefCell::new(&mut self.logs));
        let say = |text: &str| logs.borrow_mut().say(text);
        let set_up = |lease: &Lease, tree: &TreeRecord| {
            service.set_up(self.spec.setup.as_ref(), lease, tree, say)
        };
        let Created { tree, notes, .. } =
            service.trees.create_reserved(lease, &self.spec.cone, &set_up)?;
        if service.trees.is_refill_due() {
            service.tell_keeper_of_chores();
        }
        notes.remarks.into_iter().for_each(|remark| self.logs.say(remark));
        self.report.notes.extend(notes.warnings);
        self.logs.say(format!("working in {}", tree.path.display()));
        Ok(tree)
    }

    fn cancelled(&mut self, cause: Interrupted) -> JobStatus {
        let message = match self.spec.timeout.filter(|_| cause == Interrupted::TimedOut) {
            Some(limit) => format!("it timed out after {}", humantime::format_duration(limit)),
            None => "it was stopped".into(),
        };
        self.report.fail(message, None);
        JobStatus::Cancelled
    }

    /// The folder of the tree that matches the one in which the job was submitted.
    fn working_folder(&mut self, tree: &TreeRecord) -> Result<PathBuf> {
        let subfolder = &self.spec.subfolder;
        if subfolder.is_empty() {
            return Ok(tree.path.clone());
        }
        let cwd = tree.path.join(subfolder.as_path());
        let root = Dir::open(&tree.path).at("open", &tree.path)?;
        if root.try_descend(subfolder).at("open", &cwd)?.is_none() {
            root.create_path(subfolder).at("create", &cwd)?;
            self.logs.say(format!(
                "the base has no folder {subfolder}, so the job starts in an empty one"
            ));
        }
        Ok(cwd)
    }

    /// What to ask of the agent or command: the job's task, or else `message`.
    fn turn(&self, tree: &TreeRecord, cwd: &Path, message: Option<Message>) -> Result<Turn> {
        let session = self.service.require_job(self.id)?.session;
        let (work, attached) = match self.spec.order.clone() {
            Order::Command { program, args } => {
                let args = args.iter().map(Bytes::to_os_string).collect();
                (Work::Command { program: program.to_os_string(), args }, Vec::new())
            }
            Order::Task { profile, text, model, attachments } => {
                let (text, attached) = match (message, &session) {
                    (None, _) => (text, attachments),
                    (Some(message), Some(_)) => (message.text, message.attachments),
                    // The conversation never began, so the agent has yet to hear the task.
                    (Some(message), None) => (
                        format!("{text}\n\n{}", message.text),
                        [attachments, message.attachments].concat(),
                    ),
                };
                (Work::Task { agent: profile.agent, text, model }, attached)
            }
        };
        Ok(Turn {
            work,
            access: self.spec.access,
            rules: self.spec.rules.clone(),
            reviewer: self.spec.reviewer,
            is_supervised: self.service.config.approvals.enabled,
            session,
            attachments: attached.iter().map(Attached::load).collect::<Result<_>>()?,
            cwd: cwd.into(),
            password: withy_os::random_name(26).cannot("make a password")?,
            scratch: self.service.trees.home().data(self.id).join("agent"),
            instructions: INSTRUCTIONS.into(),
            tree: tree.path.clone(),
        })
    }
}
