//! The driver for a plain command, whose only protocol is its exit status.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::text::OutputTail;
use crate::{
    Agent, Decision, Driver, Event, Exit, Failure, Launch, Outcome, Request, Step, Stream, Turn,
    claude, codex,
};

#[derive(Debug)]
pub(crate) struct PlainCommand {
    launch: Launch,
    files: Vec<(PathBuf, String)>,
    stdout: OutputTail,
    stderr: OutputTail,
}

impl PlainCommand {
    /// If `program` is an agent, it also gets what `turn` has of the main checkout's settings.
    pub(crate) fn new(program: OsString, mut args: Vec<OsString>, turn: &Turn) -> Self {
        let mut files = Vec::new();
        match Agent::of_program(&program) {
            Some(Agent::Codex) => {
                args.splice(..0, codex::policy::overrides(&turn.inherited.settings));
            }
            Some(Agent::Claude) => {
                let (first, last) = claude::policy::inherited_args(turn);
                let end = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
                args.splice(end..end, last);
                args.splice(..0, first);
                files = claude::policy::files(turn);
            }
            _ => {}
        }
        let launch = Launch { program, args, ..Launch::default() };
        Self { launch, files, stdout: OutputTail::new(), stderr: OutputTail::new() }
    }
}

impl Driver for PlainCommand {
    fn launch(&self) -> Launch {
        self.launch.clone()
    }

    fn files(&self) -> Vec<(PathBuf, String)> {
        self.files.clone()
    }

    fn start(&mut self) -> Vec<Step> {
        vec![Step::CloseInput]
    }

    fn read(&mut self, stream: Stream, bytes: &[u8]) -> Vec<Step> {
        let text = match stream {
            Stream::Stdout => self.stdout.push(bytes),
            Stream::Stderr => self.stderr.push(bytes),
        };
        output(text).map(Step::Report).into_iter().collect()
    }

    fn decide(&mut self, _: &Request, _: Decision) -> Vec<Step> {
        Vec::new()
    }

    fn steer(&mut self, _: &str) -> Option<Vec<Step>> {
        None
    }

    fn interrupt(&mut self) -> Vec<Step> {
        Vec::new()
    }

    fn finish(mut self: Box<Self>, exit: Exit) -> (Vec<Event>, Outcome) {
        let rest = [self.stdout.close(), self.stderr.close()];
        let failure = (exit != Exit::Code(0))
            .then(|| Failure { message: format!("the command {}", exit.describe()), hint: None });
        let answer = self.stdout.tail().map(str::to_owned);
        (
            rest.into_iter().filter_map(output).collect(),
            Outcome { failure, answer, ..Outcome::default() },
        )
    }
}

fn output(text: String) -> Option<Event> {
    (!text.is_empty()).then_some(Event::Output { text })
}
