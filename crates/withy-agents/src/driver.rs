//! The trait by which a runner drives any program, and what passes through it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Agent, Event, Question, Remedy, Subject, Usage, UsageLimit};

/// Drives one turn of one program.
///
/// An agent that speaks JSON lines implements `Protocol` instead, and `Conversation` drives it.
pub trait Driver: std::fmt::Debug {
    /// The program to start, in the turn's working directory.
    fn launch(&self) -> Launch;

    /// Files to write before the program starts, directly in the turn's `scratch` directory. They
    /// enforce the job's access, so the program must not start without them.
    fn files(&self) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    /// Called once the program has started.
    fn start(&mut self) -> Vec<Step>;

    /// Handles a chunk of the program's output, which may begin and end anywhere.
    fn read(&mut self, stream: Stream, bytes: &[u8]) -> Vec<Step>;

    /// Answers a request that came as [`Step::Ask`].
    fn decide(&mut self, request: &Request, decision: Decision) -> Vec<Step>;

    /// Adds a message to the running turn. Returns `None` if the protocol cannot, or not right now.
    fn steer(&mut self, text: &str) -> Option<Vec<Step>>;

    /// Asks the program to end the turn early. With no steps, the caller need not wait for it.
    fn interrupt(&mut self) -> Vec<Step>;

    /// The turn's usage so far, if the program has reported any.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// Returns the last events and the result, once the program has exited and its output is read.
    fn finish(self: Box<Self>, exit: Exit) -> (Vec<Event>, Outcome);
}

/// How to start a program.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Arguments that must follow any that the caller adds to `args`.
    pub last_args: Vec<OsString>,
    /// Environment variables to set on top of the job's own.
    pub env: Vec<(OsString, OsString)>,
}

/// Joins an option's `name`, with its `=`, and `path` into one argument.
pub(crate) fn path_option(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(name);
    option.push(path);
    option
}

/// One of a program's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// An instruction from a driver to its caller.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Write this to the program's input.
    Send(Vec<u8>),
    /// Close the program's input, and let the program run until it exits.
    CloseInput,
    /// Record this activity.
    Report(Event),
    /// Remember this id, by which the agent can resume the conversation.
    Session(String),
    /// Answer this with [`Driver::decide`].
    Ask(Request),
    /// The agent is idle until one of its open requests is answered.
    Wait,
    /// The request with this id needs no answer any more.
    Withdraw(u64),
    /// This message from [`Driver::steer`] did not reach the model.
    Undelivered(String),
    /// The turn is over: close the program's input, and end the program if it lingers.
    Done,
}

/// An agent's request for permission, or its questions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// Identifies the request to its driver.
    pub id: u64,
    /// The exact action, such as ``run `cargo test` ``.
    pub action: String,
    pub subject: Subject,
    /// Why the agent's own reviewer has refused it.
    pub rationale: Option<String>,
    /// The setting that would have allowed the action.
    pub remedy: Option<Remedy>,
    /// If not empty, the agent wants a [`Decision::Answer`] rather than permission.
    pub questions: Vec<Question>,
    /// If false, the agent keeps working until a [`Step::Wait`].
    pub is_blocking: bool,
}

/// The answer to a [`Request`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Deny {
        reason: String,
    },
    /// A text for each question, in their order. It allows no action.
    Answer(Vec<String>),
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// It could not be ended.
    Unknown,
}

impl Exit {
    /// Completes a sentence whose subject is the program.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Code(code) => format!("exited with code {code}"),
            Self::Signal(signal) => format!("was ended by signal {signal}"),
            Self::Unknown => "could not be ended".to_owned(),
        }
    }
}

/// The result of a turn.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// Absent only if the protocol said that the turn succeeded.
    pub failure: Option<Failure>,
    /// The agent's whole answer, or the end of a command's standard output.
    pub answer: Option<String>,
    pub usage: Option<Usage>,
    /// Like [`Step::Undelivered`], for a program that exited before its turn was over.
    pub undelivered: Vec<String>,
    /// The usage limit that failed the turn, if the agent said when it resets.
    pub limit: Option<UsageLimit>,
    /// The program lacks this protocol and has done nothing: repeat the turn with that agent.
    pub try_instead: Option<Agent>,
    /// The agent has lost the conversation and done nothing: repeat the turn in a new one.
    pub is_session_lost: bool,
}

/// Why a turn did not succeed, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
}
