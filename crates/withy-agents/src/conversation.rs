//! The part of a driver that is shared by all agents that speak JSON lines.

use std::fmt::Debug;
use std::path::PathBuf;

use serde_json::Value;

use crate::lines::{Line, Lines};
use crate::progress::Progress;
use crate::text::OutputTail;
use crate::{Agent, Decision, Driver, Event, Exit, Launch, Outcome, Request, Step, Stream, Usage};

/// The meaning of one agent's messages. It reports to the runner through [`Progress`].
pub(crate) trait Protocol: Debug {
    /// The state needed to reply to a request.
    type Ticket: Debug;

    fn launch(&self) -> Launch;

    fn files(&self) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    fn start(&mut self, progress: &mut Progress<Self::Ticket>);

    /// Handles a message. Ignores unknown kinds, and fails for a known kind with the wrong shape.
    fn receive(
        &mut self,
        message: Value,
        progress: &mut Progress<Self::Ticket>,
    ) -> serde_json::Result<()>;

    /// Whether the turn would hang if the unreadable message that starts with `text` were skipped.
    fn is_awaited(text: &str) -> bool;

    /// Called after an unreadable line was skipped.
    fn skipped(&mut self, _progress: &mut Progress<Self::Ticket>) {}

    fn decide(
        &mut self,
        ticket: Self::Ticket,
        decision: Decision,
        progress: &mut Progress<Self::Ticket>,
    );

    /// Adds a message to the running turn. Returns false if that is not possible.
    fn steer(&mut self, _text: &str, _progress: &mut Progress<Self::Ticket>) -> bool {
        false
    }

    /// Called after the caller has interrupted the turn.
    fn interrupted(&mut self, _progress: &mut Progress<Self::Ticket>) {}

    /// The message that interrupts the turn, or `None` if no turn has started.
    fn interrupt_message(&self) -> Option<Value>;

    /// A hint for a program that printed `stderr` and exited early.
    fn early_exit_hint(stderr: &str) -> Option<&'static str>;

    /// Whether `stderr` of a program that exited early says that the conversation is gone.
    fn has_lost_session(&self, _stderr: &str) -> bool {
        false
    }

    /// The agent to fall back to if the program exits now.
    fn fallback(&self) -> Option<Agent> {
        None
    }
}

/// The [`Driver`] for a [`Protocol`].
#[derive(Debug)]
pub(crate) struct Conversation<P: Protocol> {
    agent: Agent,
    protocol: P,
    progress: Progress<P::Ticket>,
    stdout: Lines,
    stderr: OutputTail,
}

impl<P: Protocol> Conversation<P> {
    pub(crate) fn new(agent: Agent, protocol: P) -> Self {
        let progress = Progress::new(agent);
        Self { agent, protocol, progress, stdout: Lines::default(), stderr: OutputTail::new() }
    }

    fn receive(&mut self, line: &Line) {
        if self.progress.is_over() || line.bytes.trim_ascii().is_empty() {
            return;
        }
        self.progress.set_message_truncated(line.is_truncated);
        let problem = if line.too_large {
            "it is too large".to_owned()
        } else {
            let message = serde_json::from_slice(&line.bytes);
            match message.and_then(|message| self.protocol.receive(message, &mut self.progress)) {
                Ok(()) => return,
                Err(error) => error.to_string(),
            }
        };
        if P::is_awaited(&String::from_utf8_lossy(&line.bytes)) {
            self.progress.fail_protocol(&format!("sent a message that cannot be read: {problem}"));
        } else {
            self.progress.warn(format!("skipped a line from {}: {problem}", self.agent.name()));
            self.protocol.skipped(&mut self.progress);
        }
    }

    fn fail_early(&mut self, exit: Exit) {
        if let Some(usage) = self.progress.usage() {
            self.progress.set_usage(Usage { partial: true, ..usage });
        }
        if let (Exit::Code(_), Some(agent)) = (exit, self.protocol.fallback()) {
            self.progress.try_instead(agent);
        }
        let what = format!("{} {} before the turn was over", self.agent.name(), exit.describe());
        match self.stderr.tail() {
            Some(stderr) if self.protocol.has_lost_session(stderr) => {
                self.progress.fail_lost_session(stderr)
            }
            Some(stderr) => {
                self.progress.fail_with(format!("{what}:\n{stderr}"), P::early_exit_hint(stderr))
            }
            None => self.progress.fail_with(what, None),
        }
    }
}

impl<P: Protocol> Driver for Conversation<P> {
    fn launch(&self) -> Launch {
        self.protocol.launch()
    }

    fn files(&self) -> Vec<(PathBuf, String)> {
        self.protocol.files()
    }

    fn start(&mut self) -> Vec<Step> {
        self.protocol.start(&mut self.progress);
        self.progress.take_steps()
    }

    fn read(&mut self, stream: Stream, mut bytes: &[u8]) -> Vec<Step> {
        match stream {
            Stream::Stdout => {
                while let Some(line) = self.stdout.next(&mut bytes) {
                    self.receive(&line);
                }
            }
            Stream::Stderr => drop(self.stderr.push(bytes)),
        }
        self.progress.take_steps()
    }

    fn decide(&mut self, request: &Request, decision: Decision) -> Vec<Step> {
        if let Some(ticket) = self.progress.take_ticket(request) {
            self.protocol.decide(ticket, decision, &mut self.progress);
        }
        self.progress.take_steps()
    }

    fn steer(&mut self, text: &str) -> Option<Vec<Step>> {
        let is_open = !self.progress.is_over() && !self.progress.is_stopping();
        let is_sent = is_open && self.protocol.steer(text, &mut self.progress);
        is_sent.then(|| self.progress.take_steps())
    }

    fn interrupt(&mut self) -> Vec<Step> {
        self.progress.stop();
        match self.protocol.interrupt_message() {
            Some(message) if !self.progress.is_over() => self.progress.send(message),
            // Ending the turn here keeps the task from being sent later.
            _ => self.progress.interrupted(),
        }
        self.protocol.interrupted(&mut self.progress);
        self.progress.take_steps()
    }

    fn usage(&self) -> Option<Usage> {
        self.progress.usage()
    }

    fn finish(mut self: Box<Self>, exit: Exit) -> (Vec<Event>, Outcome) {
        // A last line without a newline counts if it parses. Otherwise the exit status explains
        // more.
        if let Ok(message) = serde_json::from_slice(&self.stdout.take().bytes)
            && !self.progress.is_over()
        {
            // A message of the wrong shape leaves the turn open, so it fails below.
            let _ = self.protocol.receive(message, &mut self.progress);
        }
        if !self.progress.is_over() {
            self.fail_early(exit);
        }
        let steps = self.progress.take_steps();
        let mut outcome = self.progress.into_outcome();
        let mut events = Vec::new();
        for step in steps {
            match step {
                Step::Report(event) => events.push(event),
                Step::Undelivered(text) => outcome.undelivered.push(text),
                _ => {}
            }
        }
        (events, outcome)
    }
}
