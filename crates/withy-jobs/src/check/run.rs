//! Running a check, and deciding which content its result is valid for.

use std::path::PathBuf;

use withy_agents::Access;
use withy_os::raw::Bytes;
use withy_os::{Dir, Environment, FileLock, Interrupted, Sharing};
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Content, Error, IoContext, Lease, Result, crash, format_paths};

use super::private_git::with_private_git;
use super::supervisor;
use super::supervisor::{SupervisorEvent, supervisor_command};
use crate::agent::environment;
use crate::agent::fence::{self, Denials, Fencing, HeldFence, Purpose, Request};
use crate::config::REPOSITORY_CONFIG;
use crate::context::Context;
use crate::log::{LogReader, LogWriter, check_log};
use crate::model::{Check, CheckPlan, CheckRun, CheckState, Job};
use crate::state::check::{check_lock, check_record, end_check};
use crate::state::survivors::describe_survivors;

const MAX_OUTPUT_BYTES: usize = 4 << 10;

const MAX_CREATED_FILES: usize = 1000;

/// Who runs a check.
#[derive(Debug, Clone, Copy)]
pub(crate) enum CheckOrigin<'a> {
    /// A command run by the user, or by the given job.
    Caller(Option<&'a Job>),
    /// The runner of the tree's job, after this many fixes. Its mark and scope cover the check.
    Runner { fixes: u32 },
    /// `land`, in a trial tree. That has no job to take the subdirectory and the fence from.
    Trial { subdir: &'a Bytes, is_lifted: bool },
}

/// The outcome of a check.
#[derive(Debug)]
pub(crate) struct CheckOutcome {
    pub(crate) check: Check,
    /// A longer tail of its output, if its command ran and failed.
    pub(crate) failure_output: Option<String>,
}

/// A running check.
struct RunningCheck<'a> {
    cx: &'a Context,
    lease: &'a Lease,
    origin: CheckOrigin<'a>,
    tree: TreeRecord,
    job: Option<Job>,
    run: CheckRun,
    log: LogWriter,
    lock: FileLock,
    failure_output: Option<String>,
}

impl CheckOrigin<'_> {
    /// Whether no job's mark covers the processes of the check.
    fn needs_mark(self) -> bool {
        !matches!(self, Self::Runner { .. })
    }
}

/// Runs `plan` and records the result. A check that cannot be run counts as failed.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn run_check(
    cx: &Context,
    lease: &Lease,
    plan: CheckPlan,
    origin: CheckOrigin<'_>,
    note: Option<String>,
    on_start: impl FnOnce(&Check, LogReader),
) -> Result<CheckOutcome> {
    let id = lease.id();
    let home = cx.home();
    let store = cx.store();
    let tree = cx.trees.record(id)?;
    let job = cx.job(id)?;
    let mut run = CheckRun::new(plan);
    run.check.notes.extend(note);
    if let Some(last) = check_record(cx.store(), id)? {
        // Only another verdict replaces a failure.
        run.check.was = last.run.check.has_failed().then_some(CheckState::Failed);
        run.created_files = last.run.created_files;
    }
    if let CheckOrigin::Runner { fixes } = origin {
        run.check.fixes = fixes;
    }
    let lock = home.lock(&check_lock(id), Sharing::Exclusive, &cx.caller.cancel)?;
    let dir = home.data(id);
    let log = check_log(&dir).replace().at("open the logs in", &dir)?;
    store.transaction(|| store.begin_check(id, &run))?;
    crash::point("check.begun");
    on_start(&run.check, check_log(&dir).read());

    let mut running =
        RunningCheck { cx, lease, origin, tree, job, run, log, lock, failure_output: None };
    match running.attempt() {
        Ok(()) => {}
        Err(error) if error.code == Code::Cancelled => {
            running.run.check.conclude(CheckState::Cancelled, "it was stopped");
        }
        Err(error) => {
            if error.code == Code::Survivors && origin.needs_mark() {
                // If this fails, the check counts as running for as long as its processes live.
                end_check_processes(cx, id)?;
                running.run.check.notes.push("its processes have been ended since".into());
            }
            running.run.check.conclude(CheckState::Failed, error.message);
            running.run.check.notes.extend(error.hint.map(|hint| hint.to_string()));
        }
    }
    if matches!(running.run.check.state, CheckState::Passed | CheckState::Failed) {
        running.run.check.was = None;
    }
    tracing::debug!(state = running.run.check.state.as_str(), "the check ended");
    crash::point("check.ran");
    end_check(cx, id, &mut running.run)?;
    store.touch_tree(id)?;
    Ok(CheckOutcome { check: running.run.check, failure_output: running.failure_output })
}

/// Ends the processes that the supervisor of a tree's check left behind.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
pub(super) fn end_check_processes(cx: &Context, id: &Id) -> Result<()> {
    let record = check_record(cx.store(), id)?.filter(|record| !record.has_ended);
    let Some(mark) = record.and_then(|record| record.mark) else { return Ok(()) };
    let name = cx.trees.record(id)?.name;
    mark.end_all().map_err(|survivors| {
        Error::failed(
            Code::Survivors,
            format!("the check of {name}: {}", describe_survivors(&survivors.0)),
        )
        .hint("end them as a user who may")
    })
}

impl RunningCheck<'_> {
    fn attempt(&mut self) -> Result<()> {
        let trees = &self.cx.trees;
        let before = trees.content(self.lease)?;
        self.run.valid_for.push(before.id.clone());
        if let Some(digest) = &self.run.plan.digest
            && trees.store().trusted_script(&self.tree.repo, digest)?.is_none()
        {
            let message = format!("the trust in {REPOSITORY_CONFIG} was taken back");
            return Err(Error::failed(Code::Untrusted, message));
        }
        let mut notes = Vec::new();
        let ran = with_private_git(self.cx, self.lease, &mut notes, || self.execute());
        self.run.check.notes.extend(notes);
        let (exit, tail) = ran?;
        let check = &mut self.run.check;
        check.output = tail_of(&tail).into();
        check.exit_code = exit.ok();
        match exit {
            Ok(0) => check.state = CheckState::Passed,
            Ok(code) => check.conclude(CheckState::Failed, format!("it exited with {code}")),
            Err(Interrupted::TimedOut) => {
                let limit = humantime::format_duration(self.run.plan.timeout);
                check.conclude(CheckState::Failed, format!("it timed out after {limit}"));
            }
            Err(cause) => return Err(cause.into()),
        }
        let after = trees.content(self.lease)?;
        self.failure_output = (check.state == CheckState::Failed).then_some(tail);
        self.compare(&before, after);
        Ok(())
    }

    /// Runs the command. Returns its exit code and the end of its output.
    #[tracing::instrument(level = "debug", skip_all)]
    fn execute(&mut self) -> Result<(Result<i32, Interrupted>, String)> {
        let cx = self.cx;
        let id = self.lease.id();
        let cwd = self.dir()?;
        let env = environment::for_job(cx, &self.tree, &cwd);
        let fence = self.fence(&env)?;
        let shell = match &fence {
            Some(fence) => fence.command(&env, env.shell()),
            None => env.command(env.shell()),
        };
        let mut command = supervisor_command(cx, id, &env, self.origin.needs_mark());
        command.arg(shell.get_program()).args(shell.get_args());
        command.args(self.run.plan.args.iter().map(|arg| arg.as_path())).current_dir(&cwd);

        let is_stopping =
            || Ok::<_, Error>(check_record(cx.store(), id)?.is_some_and(|it| it.stopping));
        let mut first_error = None;
        let mut denials = Denials::default();
        let on_event = |event: SupervisorEvent<'_>| {
            let outcome = match event {
                SupervisorEvent::Output(bytes) => {
                    denials.read(&String::from_utf8_lossy(bytes));
                    self.log.write(bytes).cannot("write all of its log")
                }
                // A stop is recorded before it looks for the mark, so one of the two sees the
                // other.
                SupervisorEvent::Marked(mark) => (|| {
                    cx.store().set_check_mark(id, &mark)?;
                    let stop = is_stopping()?.then(|| mark.terminate_owner());
                    stop.unwrap_or(Ok(())).cannot("stop it")
                })(),
            };
            first_error = first_error.take().or(outcome.err());
        };
        cx.caller.cancel.check()?;
        let cancel = cx.caller.cancel.within(self.run.plan.timeout);
        let ending = supervisor::run(command, &[self.lease.lock(), &self.lock], &cancel, on_event)?;
        self.run.check.notes.extend(first_error.map(|error| error.message));
        if let Some(fence) = &fence
            && ending.exit != Ok(0)
        {
            self.run.check.notes.extend(denials.explain(cx, fence, &cwd));
        }
        let exit = if is_stopping()? { Err(Interrupted::Cancelled) } else { ending.exit };
        Ok((exit, String::from_utf8_lossy(&ending.tail).into()))
    }

    /// Returns the directory in which the tree's job works. Refuses a link, which could lead to the
    /// source.
    fn dir(&self) -> Result<PathBuf> {
        let subdir = match self.origin {
            CheckOrigin::Trial { subdir, .. } => Some(subdir),
            _ => self.job.as_ref().map(|job| &job.spec.subdir),
        };
        let Some(subdir) = subdir.filter(|subdir| !subdir.is_empty()) else {
            return Ok(self.tree.path.clone());
        };
        let cwd = self.tree.path.join(subdir.as_path());
        match Dir::open(&self.tree.path).and_then(|root| root.descend(subdir)) {
            Ok(_) => Ok(cwd),
            Err(error) => Err(Error::failed(
                Code::NoFolder,
                format!(
                    "the job's directory {subdir} is no longer a directory of its tree: {error}"
                ),
            )),
        }
    }

    /// Returns the fence of the tree's job, narrowed to that of a job that asks for the check.
    fn fence(&mut self, env: &Environment) -> Result<Option<HeldFence>> {
        let caller = if let CheckOrigin::Caller(job) = self.origin { job } else { None };
        let specs = || self.job.iter().chain(caller).map(|job| &job.spec);
        let request = Request {
            purpose: Purpose::Check,
            tree: &self.tree,
            environment: env,
            may_write: specs().all(|spec| spec.access != Access::Read),
            is_lifted: match self.origin {
                CheckOrigin::Trial { is_lifted, .. } => is_lifted,
                _ => self.job.is_some() && specs().all(|spec| !spec.is_fenced),
            },
        };
        match fence::prepare(self.cx, &request)? {
            Fencing::Fenced(fence) => Ok(Some(fence)),
            Fencing::Lifted => Ok(None),
            Fencing::Unavailable(why) => {
                let note = format!("no fence kept the check out of your checkout: {why}");
                self.run.check.notes.push(note);
                Ok(None)
            }
        }
    }

    /// Decides whether the result is also valid for the tree's content after the check.
    fn compare(&mut self, before: &Content, after: Content) {
        let CheckRun { check, valid_for, created_files, .. } = &mut self.run;
        let (added, mut altered) = after.since(before);
        altered.retain(|path| !created_files.contains(path));
        if !added.is_empty() {
            check.notes.push(format!(
                "the check left files that are not ignored, and now count as changes: {}",
                format_paths(&added)
            ));
        }
        created_files
            .extend(added.into_iter().take(MAX_CREATED_FILES.saturating_sub(created_files.len())));
        let changed = format!("files changed while it ran: {}", format_paths(&altered));
        match check.state {
            CheckState::Passed if !altered.is_empty() => {
                return check.invalidate(CheckState::Stale, changed);
            }
            _ if !altered.is_empty() => check.notes.push(changed),
            _ => {}
        }
        valid_for.push(after.id);
        valid_for.dedup();
    }
}

/// Returns the tail of `output` that an entry shows, from the start of a line if possible.
fn tail_of(output: &str) -> &str {
    let Some(excess @ 1..) = output.len().checked_sub(MAX_OUTPUT_BYTES) else { return output };
    let end = &output[output.ceil_char_boundary(excess)..];
    end.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty()).unwrap_or(end)
}
