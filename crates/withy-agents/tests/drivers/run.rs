//! A minimal caller of a driver.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use withy_agents::{
    Decision, Driver, Event, Exit, Failure, Outcome, Remedy, Request, Step, Stream, Turn,
};

use crate::world::World;

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) const REASON: &str = "nobody is watching";

/// How a test supervises a turn.
#[derive(Clone, Copy)]
pub(crate) enum Supervisor {
    Deny,
    Allow,
    Decide(fn(&Request) -> Decision),
    /// Only when the agent has nothing else to do.
    DecideLate(fn(&Request) -> Decision),
    /// Sends this message then, and decides nothing.
    SteerLate(&'static str),
    InterruptAt(fn(&Event) -> bool),
    InterruptAtRequest,
    /// Adds this message while a request is open.
    SteerAndAllow(&'static str),
    SteerAndInterrupt(&'static str),
    SteerWhileTheModelThinks(&'static str),
}

#[derive(Debug, Default)]
pub(crate) struct Run {
    pub(crate) events: Vec<Event>,
    pub(crate) requests: Vec<Request>,
    pub(crate) withdrawn: Vec<u64>,
    pub(crate) undelivered: Vec<String>,
    pub(crate) session: Option<String>,
    pub(crate) outcome: Outcome,
    /// The program's standard output.
    pub(crate) printed: bstr::BString,
}

impl Run {
    /// Each request's action and remedy.
    pub(crate) fn asked(&self) -> Vec<(&str, Option<&str>)> {
        self.requests
            .iter()
            .map(|request| (&*request.action, request.remedy.map(Remedy::as_str)))
            .collect()
    }

    pub(crate) fn refused(&self) -> Vec<&str> {
        let actions = self.events.iter().filter_map(|event| match event {
            Event::Refused { action, .. } => Some(&**action),
            _ => None,
        });
        actions.collect()
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.outcome.failure, None, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn failure(&self) -> &Failure {
        self.outcome.failure.as_ref().expect("the turn succeeded")
    }
}

/// An agent that is ended when its test fails.
struct Program(Child);

impl Drop for Program {
    fn drop(&mut self) {
        // Codex's launcher dies alone, and the closed input ends the rest.
        drop(self.0.stdin.take());
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl World {
    /// Runs a turn that should succeed, and denies its requests.
    #[track_caller]
    pub(crate) fn run(&self, turn: Turn) -> Run {
        self.supervise(turn, Supervisor::Deny).succeeded()
    }

    pub(crate) fn supervise(&self, turn: Turn, supervisor: Supervisor) -> Run {
        let cwd = turn.cwd.clone();
        let driver = turn.driver();
        let launch = driver.launch();
        for (path, text) in driver.files() {
            self.write(path.to_str().unwrap(), &text);
        }
        let mut command = self.command(launch.program);
        command.args(launch.args).args(launch.last_args).envs(launch.env).current_dir(cwd);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut program = Program(command.spawn().unwrap());

        let (sender, output) = mpsc::channel();
        forward(program.0.stdout.take().unwrap(), Stream::Stdout, sender.clone());
        forward(program.0.stderr.take().unwrap(), Stream::Stderr, sender);

        // With an MCP server, it outlives its input.
        let lingers = self.agent == withy_agents::Agent::Gemini;
        let mut caller = Caller {
            driver,
            program,
            lingers,
            supervisor,
            postponed: Vec::new(),
            run: Run::default(),
        };
        let steps = caller.driver.start();
        caller.take(steps);
        let deadline = Instant::now() + TIMEOUT;
        loop {
            assert!(Instant::now() < deadline, "the turn hangs: {:#?}", caller.run);
            if let Supervisor::SteerWhileTheModelThinks(text) = caller.supervisor
                && self.has("requests.jsonl")
                && self.model_saw("SLEEP")
            {
                caller.supervisor = Supervisor::Deny;
                caller.steer(text);
            }
            match output.recv_timeout(Duration::from_millis(50)) {
                Ok((stream, bytes)) => {
                    caller.run.printed.extend(bytes.iter().filter(|_| stream == Stream::Stdout));
                    let steps = caller.driver.read(stream, &bytes);
                    caller.take(steps);
                }
                Err(RecvTimeoutError::Disconnected) => return caller.finish(),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

fn forward(mut pipe: impl Read + Send + 'static, stream: Stream, to: Sender<(Stream, Vec<u8>)>) {
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            let _ = to.send((stream, buffer[..count].to_vec()));
        }
    });
}

struct Caller {
    driver: Box<dyn Driver>,
    program: Program,
    lingers: bool,
    supervisor: Supervisor,
    postponed: Vec<Request>,
    run: Run,
}

impl Caller {
    fn take(&mut self, steps: Vec<Step>) {
        for step in steps {
            match step {
                Step::Send(bytes) => {
                    // A program that has quit is the driver's to explain.
                    let _ = self.program.0.stdin.as_mut().map(|input| input.write_all(&bytes));
                }
                Step::Done if self.lingers => drop(self.program.0.kill()),
                Step::CloseInput | Step::Done => drop(self.program.0.stdin.take()),
                Step::Session(id) => self.run.session = Some(id),
                Step::Report(event) => self.record(event),
                Step::Ask(request) if self.postpones(&request) => self.postponed.push(request),
                Step::Ask(request) => self.answer(request),
                Step::Wait => self.answer_postponed(),
                Step::Withdraw(id) => self.run.withdrawn.push(id),
                Step::Undelivered(text) => self.run.undelivered.push(text),
            }
        }
    }

    fn record(&mut self, event: Event) {
        let interrupt = matches!(self.supervisor, Supervisor::InterruptAt(test) if test(&event));
        self.run.events.push(event);
        if interrupt {
            self.supervisor = Supervisor::Deny;
            let steps = self.driver.interrupt();
            self.take(steps);
        }
    }

    fn postpones(&self, request: &Request) -> bool {
        let is_late =
            matches!(self.supervisor, Supervisor::DecideLate(_) | Supervisor::SteerLate(_));
        is_late && !request.is_blocking
    }

    fn answer_postponed(&mut self) {
        let request = self.postponed.remove(0);
        match self.supervisor {
            Supervisor::SteerLate(text) => self.steer(text),
            _ => self.answer(request),
        }
    }

    /// Each line is a message.
    fn steer(&mut self, text: &str) {
        for line in text.lines() {
            let steps = self.driver.steer(line).expect("the turn takes no message");
            self.take(steps);
        }
    }

    fn answer(&mut self, request: Request) {
        use Supervisor::*;
        if let SteerAndAllow(text) | SteerAndInterrupt(text) = self.supervisor {
            self.steer(text);
        }
        let steps = match self.supervisor {
            InterruptAtRequest | SteerAndInterrupt(_) => self.driver.interrupt(),
            Allow | SteerAndAllow(_) => self.driver.decide(&request, Decision::Allow),
            Decide(decide) | DecideLate(decide) => self.driver.decide(&request, decide(&request)),
            _ => self.driver.decide(&request, Decision::Deny { reason: REASON.to_owned() }),
        };
        self.run.requests.push(request);
        self.take(steps);
    }

    fn finish(mut self) -> Run {
        let status = self.program.0.wait().unwrap();
        let exit = status.code().map_or_else(|| Exit::Signal(status.signal().unwrap()), Exit::Code);
        let (events, outcome) = self.driver.finish(exit);
        self.run.events.extend(events);
        Run { outcome, ..self.run }
    }
}
