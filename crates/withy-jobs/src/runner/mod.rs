//! The runner: one detached process that sees one job through.
//!
//! It holds the tree's lease from before the tree exists until every process of the job is proven
//! gone and the ending is on record. SIGTERM asks it to stop the job.

mod logs;
mod turn;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use withy_agents::Turn;
use withy_os::{Cancel, Dir, Interrupted, Mark, Scope, Survivors};
use withy_store::{EventKind, Id, JobStatus, TreeRecord, TreeState};
use withy_trees::{Checkpoint, Context, Created, DroppedKind, Ignored, Lease, Reason, crash};

use crate::control::unproven;
use crate::job::Spec;
use crate::{Diffstat, Error, Report, Result, Service, environment};
use logs::Logs;

/// For saving a job's work after its turn. A stop does not cut that short, so a hang needs a bound.
const WRAP_UP_LIMIT: Duration = Duration::from_secs(120);

const INSTRUCTIONS: &str = "\
You are working in a git worktree of your own, made by Withy. Change files only inside it, never \
in the main checkout or in another worktree. Do not switch branches, and do not use `git stash`, \
which all worktrees share. You need not commit: Withy saves your changes when your turn ends. If \
you need a cache or dependencies from elsewhere, copy them; do not link to anything outside the \
worktree. Every process that you start is ended when your turn ends.";

struct Runner<'a> {
    service: &'a Service,
    id: &'a Id,
    spec: Spec,
    cancel: Cancel,
    scope: Scope,
    /// None until it has been taken.
    lease: Option<Lease>,
    logs: Logs,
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
        let spec = self.require_job(id)?.spec;
        let limit = spec.timeout.unwrap_or(Duration::MAX);
        let (cancel, git) = (self.caller.cancel.within(limit), self.trees.git().clone());
        self.trees.set_git(git.within(limit));
        let logs = Logs::open(&self.trees.home().data(id))?;
        let mut runner = Runner {
            service: &self,
            id,
            spec,
            cancel,
            scope,
            lease: None,
            logs,
            report: Report::default(),
            survivors: None,
        };
        let status = runner.work();
        let Runner { spec, scope, lease, mut logs, mut report, mut survivors, .. } = runner;
        crash::point("runner.turn-ended");

        self.trees.set_git(git.to_the_end().within(WRAP_UP_LIMIT));
        if let Some(lease) = lease.as_ref().filter(|_| survivors.is_none()) {
            self.wrap_up(lease, &spec, &mut logs, &mut report);
            // Git's filters and helpers may have left something, too.
            survivors = scope.end(None, |_| ()).err();
        }
        if let Some(survivors) = &survivors {
            mark.include(survivors);
            self.trees.store().set_mark(id, &mark)?;
            report.notes.push(format!("the tree is quarantined: {}", unproven(&survivors.0)));
        }
        report.notes.extend(logs.trouble());
        logs.say(status.as_str());
        crash::point("runner.wrapped-up");
        self.end_job(id, status, &report, survivors.is_none())?;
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
    fn work(&mut self) -> JobStatus {
        match (self.attempt(), self.cancel.check()) {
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
    fn attempt(&mut self) -> Result<Option<Interrupted>> {
        let trees = &self.service.trees;
        let lease = self.lease.insert(trees.wait_for_lease(self.id)?);
        let (service, logs) = (self.service, RefCell::new(&mut self.logs));
        let say = |text: &str| logs.borrow_mut().say(text);
        let set_up = |lease: &Lease, tree: &TreeRecord| {
            service.set_up(self.spec.setup.as_ref(), lease, tree, say)
        };
        let Created { tree, notes, .. } = trees.create_reserved(lease, &self.spec.cone, &set_up)?;
        if trees.is_refill_due() {
            service.tell_keeper_of_chores();
        }
        notes.remarks.into_iter().for_each(|remark| self.logs.say(remark));
        self.report.notes.extend(notes.warnings);
        self.logs.say(format!("working in {}", tree.path.display()));
        let cwd = self.working_folder(&tree)?;
        if let Err(cause) = self.cancel.check() {
            return Ok(Some(cause));
        }
        // A stop is on record before its signal is sent.
        if !trees.store().start_job(self.id)? {
            return Ok(Some(Interrupted::Cancelled));
        }
        self.take_turn(&tree, cwd)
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

    /// Runs the agent or command. Says whether that was cut short.
    fn take_turn(&mut self, tree: &TreeRecord, cwd: PathBuf) -> Result<Option<Interrupted>> {
        let environment = environment::in_tree(&self.service.caller.environment, tree, &cwd);
        let turn = Turn {
            work: self.spec.order.clone().into(),
            access: self.spec.access,
            allow: self.spec.allow.clone(),
            instructions: INSTRUCTIONS.into(),
            tree: tree.path.clone(),
        };
        self.drive(turn.driver(), &environment, &cwd)
    }
}
