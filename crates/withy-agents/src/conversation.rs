//! The part of a driver that is the same for every agent that speaks lines of JSON.

use std::fmt::Debug;
use std::path::PathBuf;

use serde_json::Value;

use crate::lines::{Line, Lines};
use crate::progress::Progress;
use crate::text::Transcript;
use crate::{Agent, Decision, Driver, Event, Exit, Launch, Outcome, Request, Step, Stream, Usage};

/// What the messages of one agent mean.
pub(crate) trait Protocol: Debug {
    /// What it takes to answer a request.
    type Ticket: Debug;

    fn launch(&self) -> Launch;

    fn files(&self) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    fn start(&mut self, progress: &mut Progress<Self::Ticket>);

    /// Ignores messages of unknown kinds; fails for one of a known kind and the wrong shape.
    fn receive(
        &mut self,
        message: Value,
        progress: &mut Progress<Self::Ticket>,
    ) -> serde_json::Result<()>;

    /// Whether the turn would hang without the message that begins with this unreadable text.
    fn is_awaited(text: &str) -> bool;

    /// A line that was not awaited could not be read.
    fn skipped(&mut self, _progress: &mut Progress<Self::Ticket>) {}

    fn decide(
        &mut self,
        ticket: Self::Ticket,
        decision: Decision,
        progress: &mut Progress<Self::Ticket>,
    );

    /// Adds a message to the running turn, and says whether it could.
    fn steer(&mut self, _text: &str, _progress: &mut Progress<Self::Ticket>) -> bool {
        false
    }

    /// The caller has interrupted the turn.
    fn interrupted(&mut self, _progress: &mut Progress<Self::Ticket>) {}

    /// The message that interrupts the turn, once there is a turn.
    fn interruption(&self) -> Option<Value>;

    /// What to do about a program that said this and quit.
    fn early_exit_hint(stderr: &str) -> Option<&'static str>;

    /// Whether a program that said this and quit no longer has the conversation.
    fn has_lost_session(&self, _stderr: &str) -> bool {
        false
    }

    /// Who can take the turn instead, if the program quits now.
    fn stand_in(&self) -> Option<Agent> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct Conversation<P: Protocol> {
    agent: Agent,
    protocol: P,
    progress: Progress<P::Ticket>,
    stdout: Lines,
    stderr: Transcript,
}

impl<P: Protocol> Conversation<P> {
    pub(crate) fn new(agent: Agent, protocol: P) -> Self {
        let progress = Progress::new(agent);
        Self { agent, protocol, progress, stdout: Lines::default(), stderr: Transcript::new() }
    }

    fn receive(&mut self, line: &Line) {
        if self.progress.is_over() || line.bytes.trim_ascii().is_empty() {
            return;
        }
        self.progress.set_message_cut(line.is_cut);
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
            self.progress.misunderstand(&format!("sent a message that cannot be read: {problem}"));
        } else {
            self.progress.warn(format!("skipped a line from {}: {problem}", self.agent.name()));
            self.protocol.skipped(&mut self.progress);
        }
    }

    fn fail_early(&mut self, exit: Exit) {
        if let Some(usage) = self.progress.usage() {
            self.progress.set_usage(Usage { partial: true, ..usage });
        }
        if let (Exit::Code(_), Some(agent)) = (exit, self.protocol.stand_in()) {
            self.progress.try_instead(agent);
        }
        let what = format!("{} {} before the turn was over", self.agent.name(), exit.describe());
        match self.stderr.ending() {
            Some(said) if self.protocol.has_lost_session(said) => self.progress.lose_session(said),
            Some(said) => {
                self.progress.fail_with(format!("{what}:\n{said}"), P::early_exit_hint(said))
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
        if let Some(ticket) = self.progress.claim(request) {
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
        match self.protocol.interruption() {
            Some(message) if !self.progress.is_over() => self.progress.send(message),
            // Ending the turn here keeps the task from being sent after all.
            _ => self.progress.interrupted(),
        }
        self.protocol.interrupted(&mut self.progress);
        self.progress.take_steps()
    }

    fn usage(&self) -> Option<Usage> {
        self.progress.usage()
    }

    fn finish(mut self: Box<Self>, exit: Exit) -> (Vec<Event>, Outcome) {
        // A last line without its newline counts if it is whole. If not, the exit explains more.
        if let Ok(message) = serde_json::from_slice(&self.stdout.take().bytes)
            && !self.progress.is_over()
        {
            let _ = self.protocol.receive(message, &mut self.progress);
        }
        if !self.progress.is_over() {
            self.fail_early(exit);
        }
        let steps = self.progress.take_steps();
        let (mut events, mut outcome) = (Vec::new(), self.progress.into_outcome());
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
