//! One turn: a program, its driver, and the end of all that it started.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use withy_agents::{Decision, Driver, Event, Exit, Step, Stream};
use withy_os::{Activity, Child, Environment, Interrupted, Session};
use withy_trees::Context;

use super::Runner;
use crate::{Declined, Error, Result};

/// Signals wake the runner at once; this only bounds how late a timeout or an orphan is noticed.
const TICK: Duration = Duration::from_millis(200);
/// For an agent to save its conversation and leave, after its turn or an interruption.
const GRACE: Duration = Duration::from_secs(2);
const MOST_DECLINED: usize = 100;
const MOST_ACTION_BYTES: usize = 4 << 10;
const REASON: &str = "Declined: this job runs unattended, and nobody can approve this. Do not \
retry it or work around it. Go on without it, and say in your answer what is left undone.";

/// A driver, and how far its turn has come.
struct Dialogue {
    driver: Box<dyn Driver>,
    steps: VecDeque<Step>,
    is_done: bool,
    interrupted: Option<Interrupted>,
    /// When to stop waiting for the program to leave.
    deadline: Option<Instant>,
}

impl Runner<'_> {
    /// Runs the program of `driver` to its end. Says whether that was cut short.
    pub(super) fn drive(
        &mut self,
        mut driver: Box<dyn Driver>,
        environment: &Environment,
        cwd: &Path,
    ) -> Result<Option<Interrupted>> {
        let launch = driver.launch();
        let mut command = environment.command(&launch.program);
        command.args(&launch.args).envs(launch.env).current_dir(cwd);
        let mut child = match Child::spawn(command, Session::Own, &[]) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::failed(
                    "no-program",
                    format!("`{}` was not found", launch.program.display()),
                )
                .hint(
                    "a command runs without a shell; for pipes and variables, use `-- sh -c '…'`",
                ));
            }
            child => child.at("run", launch.program.as_ref())?,
        };
        let steps = driver.start().into();
        let mut dialogue =
            Dialogue { driver, steps, is_done: false, interrupted: None, deadline: None };
        let conversed = self.converse(&mut dialogue, &mut child);

        let scope = self.scope;
        let mut receive = |activity: Activity<'_>| {
            dialogue.receive(&mut self.logs, activity);
            // Nobody is left to answer.
            for step in dialogue.steps.drain(..) {
                if let Step::Report(event) = step {
                    self.record(event);
                }
            }
        };
        let ended = scope.end(Some(&mut child), &mut receive);
        let drained = child.drain(|activity| {
            receive(activity);
            Ok(())
        });
        self.survivors = ended.err();

        let (events, outcome) = dialogue.driver.finish(match child.exit() {
            Some(withy_os::Exit::Code(code)) => Exit::Code(code),
            Some(withy_os::Exit::Signal(signal)) => Exit::Signal(signal),
            None => Exit::Unknown,
        });
        events.into_iter().for_each(|event| self.record(event));
        self.report.exit_code = child.exit().map(withy_os::Exit::shell_code);
        self.report.answer = outcome.answer;
        self.report.usage = outcome.usage;
        self.report.error = outcome.failure;
        conversed?;
        drained.cannot("read the job's output")?;
        Ok(dialogue.interrupted)
    }

    /// Carries messages both ways until the program has left, or has had its time to.
    fn converse(&mut self, dialogue: &mut Dialogue, child: &mut Child) -> Result<()> {
        loop {
            if let (Err(cause), None, false) =
                (self.cancel.check(), dialogue.interrupted, dialogue.is_done)
            {
                self.logs.say("stopping");
                let steps = dialogue.driver.interrupt();
                dialogue.wait_at_most(if steps.is_empty() { Duration::ZERO } else { GRACE });
                dialogue.interrupted = Some(cause);
                dialogue.steps.extend(steps);
            }
            while let Some(step) = dialogue.steps.pop_front() {
                self.take_step(step, dialogue, child)?;
            }
            if child.exit().is_some()
                || dialogue.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            {
                return Ok(());
            }
            let activity = child.next(TICK).cannot("read the job's output")?;
            dialogue.receive(&mut self.logs, activity);
            self.scope.reap(Some(child)).cannot("wait for the job's processes")?;
        }
    }

    fn take_step(&mut self, step: Step, dialogue: &mut Dialogue, child: &mut Child) -> Result<()> {
        match step {
            Step::Send(bytes) => child.send(&bytes),
            Step::CloseInput => child.close_input(),
            Step::Report(event) => self.record(event),
            Step::Session(session) => self.service.trees.store().set_session(self.id, &session)?,
            Step::Ask(request) => {
                self.logs.say(format!("declined: {}", request.action));
                self.decline(&request.action, request.remedy);
                let answer =
                    dialogue.driver.decide(&request, Decision::Deny { reason: REASON.into() });
                dialogue.steps.extend(answer);
            }
            Step::Done => {
                child.close_input();
                dialogue.is_done = true;
                dialogue.wait_at_most(GRACE);
            }
        }
        Ok(())
    }

    fn record(&mut self, event: Event) {
        if let Event::Refused { action, .. } = &event {
            self.decline(action, None);
        }
        self.logs.event(event);
    }

    fn decline(&mut self, action: &str, remedy: Option<&str>) {
        let action = action[..action.floor_char_boundary(MOST_ACTION_BYTES)].to_owned();
        let declined = Declined { action, remedy: remedy.map(str::to_owned) };
        if self.report.declined.len() < MOST_DECLINED && !self.report.declined.contains(&declined) {
            self.report.declined.push(declined);
        }
    }
}

impl Dialogue {
    fn receive(&mut self, logs: &mut super::Logs, activity: Activity<'_>) {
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
