//! Preparing a turn: its tree, its working directory and its prompt.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use withy_agents::{Turn, Usage, Work};
use withy_os::raw::Bytes;
use withy_os::{Dir, Interrupted};
use withy_store::{JobStatus, TreeRecord};
use withy_trees::{Created, IoContext, Lease, Result, TurnContent};

use super::kind::TurnRules;
use super::requests::Requests;
use super::turn::{Program, ProgramExit, record_turn};
use super::{Runner, commit_message, recap};
use crate::agent::fence::SettingsLinks;
use crate::agent::settings::Search;
use crate::agent::{attachment, drives, environment, fence};
use crate::check::setup;
use crate::model::{JobKind, Message};
use crate::schedule::keeper::ask_running_keeper_for_chores;
use crate::state::transitions::Transition;
use crate::state::usage;

const AFTER_LIMIT: &str = "\
A usage limit cut your last turn short. Go on from where you were, without redoing what is done. \
This is what you had been asked:";

impl Runner<'_> {
    /// Runs the turn and returns its status. The cause of a failure goes into the report.
    pub(super) fn run(&mut self, lease: &mut Option<Lease>, message: Option<Message>) -> JobStatus {
        let status = match (self.prepare_and_run(lease, message), self.cancel.check()) {
            (Ok(None), _) if self.report.error.is_none() => JobStatus::Succeeded,
            (Ok(None), _) => JobStatus::Failed,
            (Ok(Some(cause)), _) => self.cancelled(cause),
            (Err(error), Err(cause)) => {
                // The error names the interrupted step, and what is left of the tree.
                self.report.notes.push(error.message);
                self.cancelled(cause)
            }
            (Err(error), Ok(())) => {
                // The message is in the report. It may quote a setup script's output.
                tracing::debug!(code = %error.code, "the turn failed");
                self.report.fail(error.message, error.hint);
                JobStatus::Failed
            }
        };
        // A turn whose program never started has used nothing, which is better than "unknown".
        let usage = (!self.program_state.has_started).then(Usage::default);
        record_turn(self.cx.store(), self.id, status, usage, &mut self.report);
        status
    }

    /// Prepares the tree and runs the program. Returns what interrupted it, if anything.
    fn prepare_and_run(
        &mut self,
        lease: &mut Option<Lease>,
        message: Option<Message>,
    ) -> Result<Option<Interrupted>> {
        let trees = &self.cx.trees;
        trees.store().begin_turn(self.id)?;
        let lease = match lease {
            Some(lease) => lease,
            None => lease.insert(trees.wait_for_lease(self.id)?),
        };
        let rules = TurnRules::of(&self.spec);
        match &message {
            None if rules.creates_tree => self.create_tree(lease)?,
            None => {}
            Some(message) => {
                self.logs.say(match message.fix {
                    Some(number) => format!("asking for fix {number} of {}", self.spec.fixes),
                    None if message.repeat.is_some() => "going on after the usage limit".into(),
                    None => format!("message: {}", message.text),
                });
                trees.require_idle(&trees.record(self.id)?)?;
            }
        }
        self.report.notes.extend(trees.begin_turn(lease, self.spec.baseline)?);
        let tree = trees.record(self.id)?;
        let is_fresh = message.is_none() && rules.creates_tree && self.spec.setup.is_none();
        let content = if is_fresh { TurnContent::Base } else { TurnContent::WorkingFiles };
        trees.record_turn_start(&tree, trees.store().last_turn(self.id)?, content);
        if let Some(line) = (rules.start_line)(&tree) {
            self.logs.say(line);
        }
        self.report.notes.extend(drives::note(&self.spec.drives));
        let cwd = self.working_dir(&tree)?;
        let is_for_message = message.as_ref().is_some_and(|message| message.fix.is_none());
        let is_repeat = message.as_ref().is_some_and(|message| message.repeat.is_some());
        let environment = environment::for_job(self.cx, &tree, &cwd);
        let mut turn = self.build_turn(&tree, &cwd, message)?;
        let mut continued = turn.session.is_some().then(|| turn.clone());
        // A conversation gets its id before its first prompt, which a hook or a stop may have
        // blocked.
        if let Some(session) = &turn.session
            && !is_repeat
            && !usage::has_reached_model(trees.store(), self.id, session)?
        {
            self.add_recap(&mut turn, &tree);
        }
        let mut fence = self.guard(lease, &tree, &environment)?;
        if let Some(fence) = &mut fence
            && let Some(note) =
                fence::stand_in_for_sandbox(self.cx, fence, &self.spec, &tree, &environment)
        {
            self.logs.say(&note);
            self.report.notes.push(note);
            continued.iter_mut().chain([&mut turn]).for_each(|turn| turn.has_only_fence = true);
        }
        // A sandbox may not start with a root that is missing.
        for turn in continued.iter_mut().chain([&mut turn]) {
            turn.own_dirs.retain(|dir| dir.is_dir());
        }
        if let Err(cause) = self.cancel.check() {
            return Ok(Some(cause));
        }
        // A stop is recorded before its signal is sent.
        if !Transition::Start.apply(trees.store(), self.id)?.is_applied() {
            return Ok(Some(Interrupted::Cancelled));
        }
        let links = fence.is_some().then(|| SettingsLinks::find(&self.spec.order, &environment));
        let mut ending =
            self.program().run(turn, is_for_message, &environment, fence.as_deref())?;
        if let (ProgramExit::SessionLost, Some(turn)) = (&ending, continued) {
            let turn = self.in_new_conversation(turn, &tree);
            ending = self.program().run(turn, is_for_message, &environment, fence.as_deref())?;
        }
        self.report.notes.extend(links.into_iter().flat_map(SettingsLinks::put_back));
        self.report.notes.extend(fence.iter().flat_map(|it| it.changed_copies()).map(|dir| {
            let dir = dir.display();
            format!("it changed only a copy of {dir}: add that to `[fence] writable` to let it change yours")
        }));
        Ok(match ending {
            ProgramExit::Finished(interrupted) => interrupted,
            ProgramExit::SessionLost | ProgramExit::TryInstead(_) => None,
        })
    }

    fn program(&mut self) -> Program<'_> {
        Program {
            cx: self.cx,
            id: self.id,
            spec: &self.spec,
            cancel: &self.cancel,
            scope: self.scope,
            requests: Requests::new(self.cx, self.id, &self.spec),
            logs: &mut self.logs,
            report: &mut self.report,
            state: &mut self.program_state,
            message_reader: None,
        }
    }

    /// Adds the job's task, its attachments and the diff so far to `turn`.
    fn add_recap(&mut self, turn: &mut Turn, tree: &TreeRecord) {
        let (JobKind::Task { text: task, attachments, .. }, Work::Task { text, .. }) =
            (&self.spec.order, &mut turn.work)
        else {
            return;
        };
        let task = drives::explain(task.clone(), &self.spec.drives);
        *text = recap::prompt(&self.cx.trees, tree, &task, text);
        for attached in attachments {
            match attachment::load(self.cx.home(), attached) {
                Ok(attachment) => turn.attachments.push(attachment),
                Err(error) => {
                    self.report.notes.push(format!("an attachment was left out: {error}"))
                }
            }
        }
    }

    /// Adapts `turn` for an agent that has lost the conversation.
    fn in_new_conversation(&mut self, mut turn: Turn, tree: &TreeRecord) -> Turn {
        self.add_recap(&mut turn, tree);
        let cause = self.report.error.take().map(|error| error.message).unwrap_or_default();
        self.logs.say(cause);
        let note = format!(
            "{} no longer has the earlier conversation, so this turn is in a new one, with the \
             task and the diff so far",
            self.spec.order.agent_name()
        );
        self.logs.say(&note);
        self.report.notes.push(note);
        Turn { session: None, used_before: Usage::default(), ..turn }
    }

    #[tracing::instrument(level = "debug", skip_all)]
    fn create_tree(&mut self, lease: &Lease) -> Result<()> {
        let cx = self.cx;
        let logs = RefCell::new(&mut self.logs);
        let say = |text: &str| logs.borrow_mut().say(text);
        let set_up = |lease: &Lease, tree: &TreeRecord| {
            setup::set_up(cx, self.spec.setup.as_ref(), lease, tree, say)
        };
        let Created { tree, notes, .. } =
            cx.trees.create_reserved(lease, &self.spec.cone, &set_up)?;
        if cx.trees.is_refill_due() {
            ask_running_keeper_for_chores(cx.home());
        }
        notes.remarks.into_iter().for_each(|remark| self.logs.say(remark));
        self.report.notes.extend(notes.warnings);
        self.logs.say(format!("working in {}", tree.path.display()));
        Ok(())
    }

    fn cancelled(&mut self, cause: Interrupted) -> JobStatus {
        let message = match self.spec.timeout {
            Some(limit) if cause == Interrupted::TimedOut => {
                format!("it timed out after {}", humantime::format_duration(limit))
            }
            _ => "it was stopped".into(),
        };
        self.report.fail(message, None);
        JobStatus::Cancelled
    }

    /// The directory of the tree that matches the one in which the job was submitted.
    fn working_dir(&mut self, tree: &TreeRecord) -> Result<PathBuf> {
        let subdir = &self.spec.subdir;
        if subdir.is_empty() {
            return Ok(tree.path.clone());
        }
        let cwd = tree.path.join(subdir.as_path());
        let root = Dir::open(&tree.path).at("open", &tree.path)?;
        if root.try_descend(subdir).at("open", &cwd)?.is_none() {
            root.create_path(subdir).at("create", &cwd)?;
            self.logs.say(format!(
                "the base has no directory {subdir}, so the job starts in an empty one"
            ));
        }
        Ok(cwd)
    }

    /// Builds the turn for the agent or command: the job's task, or else `message`.
    fn build_turn(&self, tree: &TreeRecord, cwd: &Path, message: Option<Message>) -> Result<Turn> {
        let session = self.cx.require_job(self.id)?.session;
        let mut windows_sandbox = None;
        let (work, attached) = match self.spec.order.clone() {
            JobKind::Command { program, args } => {
                let args = args.iter().map(Bytes::to_os_string).collect();
                (Work::Command { program: program.to_os_string(), args }, Vec::new())
            }
            JobKind::Task { profile, text, model, attachments } => {
                windows_sandbox = withy_os::IS_WINDOWS.then_some(profile.windows_sandbox);
                let continuing = if session.is_some() { message.as_ref() } else { None };
                let new_drives =
                    continuing.map_or(&self.spec.drives, |message| &message.drives).clone();
                let (text, attached) = match (message, &session) {
                    (None, _) => (text, attachments),
                    (Some(message), Some(_)) if message.repeat.is_some() => {
                        let asked = if message.text.is_empty() { text } else { message.text };
                        (format!("{AFTER_LIMIT}\n\n{asked}"), Vec::new())
                    }
                    (Some(message), Some(_)) => (message.text, message.attachments),
                    // The conversation never began, so the agent has yet to hear the task.
                    (Some(message), None) => (
                        format!("{text}\n\n{}", message.text),
                        [attachments, message.attachments].concat(),
                    ),
                };
                let text = drives::explain(text, &new_drives);
                (Work::Task { agent: profile.agent, text, model }, attached)
            }
        };
        let scratch = self.cx.home().data(self.id).join("agent");
        let mut own_dirs = self.cx.trees.private_git_dirs(tree);
        let is_private = !own_dirs.is_empty();
        own_dirs.push(self.cx.home().tools(self.id));
        let environment = &self.cx.caller.environment;
        let search = Search { environment, tree, cwd, is_private, scratch: &scratch };
        let settings = search.read(&self.spec.order)?;
        let home = self.cx.caller.environment.home().map(Path::new);
        let standing = TurnRules::of(&self.spec).instructions;
        Ok(Turn {
            work,
            agent_config: settings.layers,
            inherited: settings.inherited,
            access: self.spec.access,
            rules: self.spec.rules.clone(),
            reviewer: self.spec.reviewer,
            windows_sandbox,
            has_only_fence: false,
            is_supervised: self.cx.config.approvals.enabled,
            used_before: usage::used_in(self.cx.store(), self.id, session.as_deref())?,
            session,
            attachments: attached
                .iter()
                .map(|file| attachment::load(self.cx.home(), file))
                .collect::<Result<_>>()?,
            cwd: cwd.into(),
            password: withy_os::random_name(26).cannot("make a password")?,
            scratch,
            own_dirs,
            instructions: commit_message::add_request(standing, &self.cx.trees, tree, &self.spec),
            tree: tree.path.clone(),
            source: tree.source.clone(),
            home: home.map(|home| withy_os::real_path(home).unwrap_or_else(|_| home.into())),
        })
    }
}
