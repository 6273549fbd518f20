//! Running one turn's program through its driver, and killing all that it started.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use withy_agents::{
    Agent, Driver, Event, Exit, Launch, Step, Stream, Turn, Usage, UsageLimit, Work,
};
use withy_os::{
    Activity, Cancel, Child, Environment, Fence, Interrupted, LogFailure, Scope, Session, Survivors,
};
use withy_store::{Id, JobStatus, Store};
use withy_trees::{Code, Error, IoContext, Result};

use super::commit_message::{MessageReader, strip_message};
use super::logs::Logs;
use super::requests::{Requests, decline};
use crate::context::Context;
use crate::model::{JobKind, Message, Report, Spec};

/// Signals wake the runner at once; this bounds how late a timeout, an answer or a message is seen.
const TICK: Duration = Duration::from_millis(200);

/// How long an agent gets to save its conversation and exit, after its turn or an interruption.
const GRACE: Duration = Duration::from_secs(2);

/// How often a turn's time is recorded, which bounds what is lost if the runner dies.
const HEARTBEAT: Duration = Duration::from_mins(1);

/// How a program's run ended.
pub(super) enum ProgramExit {
    /// It exited, or was interrupted.
    Finished(Option<Interrupted>),
    /// It did not begin, because the agent has lost the conversation.
    SessionLost,
    /// It did not begin, because the program lacks the protocol.
    TryInstead(Agent),
}

/// A driver, and the state of its turn.
struct Conversation {
    driver: Box<dyn Driver>,
    steps: VecDeque<Step>,
    is_done: bool,
    may_steer: bool,
    interrupted: Option<Interrupted>,
    /// When to stop waiting for the program to exit.
    deadline: Option<Instant>,
}

/// What the rest of the runner needs to know about a turn's program.
#[derive(Default)]
pub(super) struct ProgramState {
    pub(super) has_started: bool,
    pub(super) survivors: Option<Survivors>,
    /// The usage limit that has failed the turn.
    pub(super) limit: Option<UsageLimit>,
}

/// One run of a job's agent or command.
pub(super) struct Program<'a> {
    pub(super) cx: &'a Context,
    pub(super) id: &'a Id,
    pub(super) spec: &'a Spec,
    pub(super) cancel: &'a Cancel,
    pub(super) scope: Scope,
    pub(super) requests: Requests<'a>,
    pub(super) logs: &'a mut Logs,
    pub(super) report: &'a mut Report,
    pub(super) state: &'a mut ProgramState,
    pub(super) message_reader: Option<MessageReader>,
}

impl Program<'_> {
    /// Runs the agent or command to its end, with another protocol if need be.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(super) fn run(
        mut self,
        mut turn: Turn,
        is_for_message: bool,
        environment: &Environment,
        fence: Option<&Fence>,
    ) -> Result<ProgramExit> {
        self.message_reader = MessageReader::new(self.spec, &turn);
        loop {
            let driver = turn.clone().driver();
            for (path, content) in driver.files() {
                let written = withy_os::create_private_dir(&turn.scratch)
                    .and_then(|()| withy_os::file::write(&path, content));
                written.at("write", &path)?;
            }
            let child = self.launch(driver.launch(), environment, fence, &turn.cwd)?;
            if !std::mem::replace(&mut self.state.has_started, true) && is_for_message {
                // If this fails, so will reading the next message, which ends the turn cleanly.
                self.cx
                    .store()
                    .drop_next_message(self.id)
                    .or_warn("cannot mark a message as delivered");
            }
            match (self.drive(driver, child)?, &mut turn.work) {
                (ProgramExit::TryInstead(other), Work::Task { agent, .. }) if *agent != other => {
                    tracing::debug!(protocol = ?other, "trying another protocol");
                    *agent = other;
                }
                (ending, _) => {
                    fence.inspect(|fence| self.explain_denials(fence, &turn.cwd));
                    return Ok(ending);
                }
            }
        }
    }

    /// Notes what has failed on `fence`. An agent's turn succeeds even if its commands fail.
    fn explain_denials(&mut self, fence: &Fence, cwd: &Path) {
        let mut denials = self.logs.take_denials();
        match (&self.report.error, &self.spec.order) {
            (None, JobKind::Command { .. }) => return,
            (None, JobKind::Task { .. }) => {}
            (Some(error), _) => denials.read(&format!("\n{}", error.message)),
        }
        self.report.notes.extend(denials.explain(self.cx, fence, cwd));
    }

    fn launch(
        &self,
        mut launch: Launch,
        environment: &Environment,
        fence: Option<&Fence>,
        cwd: &Path,
    ) -> Result<Child> {
        let hint = match &self.spec.order {
            JobKind::Task { profile, .. } => {
                launch.program = profile.program.clone().into();
                launch.args.extend(profile.args.iter().map(Into::into));
                profile.agent.install_hint()
            }
            JobKind::Command { .. } => {
                "a command runs without a shell; for pipes and variables, use `-- sh -c '…'`"
            }
        };
        // Inside the fence, a missing program would look like any other failure.
        let Ok(found) = which::which_in(&launch.program, environment.get("PATH"), cwd) else {
            let message =
                format!("`{}` was not found, or is not executable", launch.program.display());
            return Err(Error::failed(Code::NoProgram, message).hint(hint));
        };
        if withy_os::IS_WINDOWS {
            // On Windows a relative path would start from the runner's own directory.
            launch.program = found.into();
        }
        let mut command = match fence {
            Some(fence) => fence.command(environment, &launch.program),
            None => environment.command(&launch.program),
        };
        command.args(&launch.args).args(&launch.last_args).envs(launch.env).current_dir(cwd);
        Child::spawn(command, Session::Own, &[]).at("run", launch.program.as_ref())
    }

    /// Drives `child` until it exits, and then kills all that it started.
    fn drive(&mut self, mut driver: Box<dyn Driver>, mut child: Child) -> Result<ProgramExit> {
        let steps = driver.start().into();
        let mut conversation = Conversation {
            driver,
            steps,
            is_done: false,
            may_steer: true,
            interrupted: None,
            deadline: None,
        };
        let conversed = self.converse(&mut conversation, &mut child);

        tracing::debug!(exit = ?child.exit(), "ending the job's remaining processes");
        let scope = self.scope;
        let mut receive = |activity: Activity<'_>| {
            conversation.receive(self.logs, activity);
            // The program has gone, so steps that write to it are dropped.
            for step in conversation.steps.drain(..) {
                match step {
                    Step::Report(event) => self.record(event),
                    Step::Undelivered(text) => self.queue_again(text),
                    _ => {}
                }
            }
        };
        let ended = scope.end(Some(&mut child), &mut receive);
        let drained = child.drain(|activity| {
            receive(activity);
            Ok(())
        });
        self.state.survivors = ended.err();

        let (events, outcome) = conversation.driver.finish(match child.exit() {
            Some(withy_os::Exit::Code(code)) => Exit::Code(code),
            Some(withy_os::Exit::Signal(signal)) => Exit::Signal(signal),
            None => Exit::Unknown,
        });
        outcome.undelivered.into_iter().for_each(|text| self.queue_again(text));
        events.into_iter().for_each(|event| self.record(event));
        self.report.exit_code = child.exit().map(withy_os::Exit::shell_code);
        self.report.answer = match &self.message_reader {
            Some(_) => outcome.answer.map(strip_message),
            None => outcome.answer,
        };
        record_turn(self.cx.store(), self.id, JobStatus::Running, outcome.usage, self.report);
        self.report.error = outcome.failure.map(Into::into);
        self.state.limit = outcome.limit;
        conversed.and(self.requests.withdraw(None, self.logs))?;
        drained.cannot("read the job's output")?;
        Ok(if conversation.interrupted.is_some() || self.state.survivors.is_some() {
            ProgramExit::Finished(conversation.interrupted)
        } else if outcome.is_session_lost {
            ProgramExit::SessionLost
        } else {
            outcome.try_instead.map_or(ProgramExit::Finished(None), ProgramExit::TryInstead)
        })
    }

    /// Carries messages both ways until the program exits or its deadline passes.
    fn converse(&mut self, conversation: &mut Conversation, child: &mut Child) -> Result<()> {
        let mut last_poll = Instant::now();
        let mut recorded = None;
        let mut recorded_at = Instant::now();
        loop {
            if last_poll.elapsed() >= TICK {
                last_poll = Instant::now();
                self.forward_input(conversation)?;
                let usage = conversation.driver.usage();
                if usage != recorded || recorded_at.elapsed() >= HEARTBEAT {
                    (recorded, recorded_at) = (usage, Instant::now());
                    record_turn(self.cx.store(), self.id, JobStatus::Running, usage, self.report);
                }
            }
            if let (Err(cause), None, false) =
                (self.cancel.check(), conversation.interrupted, conversation.is_done)
            {
                tracing::debug!(?cause, "stopping the job");
                self.logs.say("stopping");
                let steps = conversation.driver.interrupt();
                conversation.wait_at_most(if steps.is_empty() { Duration::ZERO } else { GRACE });
                conversation.interrupted = Some(cause);
                conversation.steps.extend(steps);
            }
            while let Some(step) = conversation.steps.pop_front() {
                self.take_step(step, conversation, child)?;
            }
            if child.exit().is_some()
                || conversation.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            {
                return Ok(());
            }
            let activity = child.next(TICK).cannot("read the job's output")?;
            conversation.receive(self.logs, activity);
            self.scope.reap(Some(child)).cannot("wait for the job's processes")?;
        }
    }

    fn take_step(
        &mut self,
        step: Step,
        conversation: &mut Conversation,
        child: &mut Child,
    ) -> Result<()> {
        match step {
            Step::Send(bytes) => child.send(&bytes),
            Step::CloseInput => child.close_input(),
            Step::Report(event) => self.record(event),
            Step::Session(session) => self.cx.store().set_session(self.id, &session)?,
            Step::Ask(request) => {
                let decision = self.requests.handle(&request, self.logs, self.report)?;
                conversation.steps.extend(
                    decision
                        .into_iter()
                        .flat_map(|decision| conversation.driver.decide(&request, decision)),
                );
            }
            Step::Wait => self.requests.wait_for_answers()?,
            Step::Withdraw(request) => self.requests.withdraw(Some(request), self.logs)?,
            Step::Undelivered(text) => {
                conversation.may_steer = false;
                self.queue_again(text);
            }
            Step::Done => {
                child.close_input();
                conversation.is_done = true;
                conversation.wait_at_most(GRACE);
            }
        }
        Ok(())
    }

    /// Passes new answers and messages on to the agent.
    fn forward_input(&mut self, conversation: &mut Conversation) -> Result<()> {
        for (request, decision) in self.requests.answers(self.logs, self.report)? {
            conversation.steps.extend(conversation.driver.decide(&request, decision));
        }
        let store = self.cx.store();
        while conversation.may_steer
            && conversation.deadline.is_none()
            && let Some(message) = store.next_message(self.id)?.filter(Message::can_steer)
            && let Some(steps) = conversation.driver.steer(&message.text)
        {
            store.drop_next_message(self.id)?;
            self.logs.say(format!("message: {}", message.text));
            if let Some(reader) = &mut self.message_reader {
                reader.add_prompt(message.text);
            }
            conversation.steps.extend(steps);
        }
        Ok(())
    }

    /// Keeps a message that the running turn did not take for the next turn.
    fn queue_again(&mut self, text: String) {
        let message = Message { text, ..Message::default() };
        if let Err(error) = self.cx.store().add_message(self.id, &message) {
            self.report
                .notes
                .push(format!("this message was not delivered ({error}): {}", message.text));
        }
    }

    fn record(&mut self, mut event: Event) {
        if let (Event::Message { text }, Some(reader)) = (&mut event, &self.message_reader) {
            if let Some(note) = reader.read(text, self.cx.store(), self.id)
                && !self.report.notes.contains(&note)
            {
                self.report.notes.push(note);
            }
            if text.is_empty() {
                return;
            }
        }
        if let Event::Refused { action, reason } = &event {
            decline(self.report, action, Some(reason), None);
        }
        self.logs.event(event);
    }
}

impl Conversation {
    fn receive(&mut self, logs: &mut Logs, activity: Activity<'_>) {
        let (stream, bytes) = match activity {
            Activity::Stdout(bytes) => (Stream::Stdout, bytes),
            Activity::Stderr(bytes) => (Stream::Stderr, bytes),
            Activity::Quiet => return,
        };
        logs.raw(stream, bytes);
        self.steps.extend(self.driver.read(stream, bytes));
    }

    fn wait_at_most(&mut self, time: Duration) {
        self.deadline.get_or_insert_with(|| Instant::now() + time);
    }
}

/// Records the turn's time and `usage` so far. A failure here does not fail the job.
pub(super) fn record_turn(
    store: &Store,
    id: &Id,
    status: JobStatus,
    usage: Option<Usage>,
    report: &mut Report,
) {
    if let Err(error) = store.update_turn(id, status, usage.as_ref()) {
        let note = format!("what its turn used was not recorded: {error}");
        if !report.notes.contains(&note) {
            tracing::warn!("cannot record the turn's usage: {error}");
            report.notes.push(note);
        }
    }
}
