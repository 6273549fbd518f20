//! The trait that every protocol implements, and what passes through it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Agent, Event, Question, Subject, Usage};

/// Drives one turn of one program.
pub trait Driver: std::fmt::Debug {
    /// The program to start, in the turn's working directory.
    fn launch(&self) -> Launch;

    /// Files to write before the program starts, directly in the turn's `scratch` folder. They
    /// hold it to the job's access, so it must not start without them.
    fn files(&self) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    /// The program has started.
    fn start(&mut self) -> Vec<Step>;

    /// The program printed `bytes`, which may begin and end anywhere.
    fn read(&mut self, stream: Stream, bytes: &[u8]) -> Vec<Step>;

    /// Settles a request that came as [`Step::Ask`].
    fn decide(&mut self, request: &Request, decision: Decision) -> Vec<Step>;

    /// Adds a message to the running turn. None if the protocol cannot, or cannot just now.
    fn steer(&mut self, text: &str) -> Option<Vec<Step>>;

    /// Asks the program to end the turn early. With no steps, the caller need not wait for it.
    fn interrupt(&mut self) -> Vec<Step>;

    /// What the turn has used so far, if the program has said.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// The program is gone and its output has been read: gives the last events and the result.
    fn finish(self: Box<Self>, exit: Exit) -> (Vec<Event>, Outcome);
}

/// How to start a program.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Arguments that must follow any that the caller adds to `args`.
    pub last_args: Vec<OsString>,
    /// Variables to set on top of the job's own.
    pub env: Vec<(OsString, OsString)>,
}

/// One of a program's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What a driver wants from its caller.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Write this to the program's input.
    Send(Vec<u8>),
    /// Close the program's input, and let it run for as long as it likes.
    CloseInput,
    /// Record this activity.
    Report(Event),
    /// Remember this id, by which the agent can resume the conversation.
    Session(String),
    /// Answer this with [`Driver::decide`].
    Ask(Request),
    /// The agent has nothing left to do until one of its open requests is settled.
    Wait,
    /// The request with this id needs no answer any more.
    Withdraw(u64),
    /// This message from [`Driver::steer`] has not reached the model after all.
    Undelivered(String),
    /// The turn is over: close the program's input, and end the program if it lingers.
    Done,
}

/// Something that an agent may not do unasked, or wants to know.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// Names the request to its driver.
    pub id: u64,
    /// The exact action, such as ``run `cargo test` ``.
    pub action: String,
    pub subject: Subject,
    /// Why the agent's own reviewer has refused it.
    pub rationale: Option<String>,
    /// A flag of `withy run` that would have let it through, such as `--allow shell`.
    pub remedy: Option<&'static str>,
    /// If there are any, it wants a [`Decision::Answer`] rather than permission.
    pub questions: Vec<Question>,
    /// If not, the agent works on meanwhile, until a [`Step::Wait`].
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
    /// The agent's answer, in all its parts, or the end of a command's standard output.
    pub answer: Option<String>,
    pub usage: Option<Usage>,
    /// As [`Step::Undelivered`], for a program that left before its turn was over.
    pub undelivered: Vec<String>,
    /// When the usage limit that failed the turn resets, if the agent said so. It may be past.
    pub limit_resets_at: Option<SystemTime>,
    /// The program lacks this protocol and has done nothing: take the turn again as that agent.
    pub try_instead: Option<Agent>,
    /// The agent no longer has the conversation and has done nothing: a new one can take the turn.
    pub is_session_lost: bool,
}

/// Why a turn did not succeed, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
}
