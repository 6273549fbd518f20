//! Running a setup script or a check so that none of its processes survive, even if the caller
//! dies.
//!
//! A *supervisor* process stands between the two. It is the subreaper of all that the script
//! starts, and kills those processes when the script ends or when its own input closes, as it does
//! when the caller is killed. It holds the tree's lease until then.

use std::process::Command;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use withy_os::{Activity, Cancel, Child, Environment, Exit, FileLock, Interrupted, Mark, Session};
use withy_store::Id;
use withy_trees::{Code, Error, IoContext, Result};

use crate::context::Context;
use crate::model::SUPERVISOR_COMMAND;

pub(crate) const TICK: Duration = Duration::from_millis(20);

const MAX_TAIL_BYTES: usize = 16 << 10;

/// What a supervisor writes to its standard error once all processes are gone. Only its mark comes
/// before.
pub(crate) const PROVEN: &[u8] = b"proven";

/// How a script ended. All that it started is proven gone.
#[derive(Debug)]
pub(crate) struct ScriptExit {
    pub(crate) exit: Result<i32, Interrupted>,
    /// The end of its output.
    pub(crate) tail: Vec<u8>,
}

/// What a supervisor reports while its script runs.
#[derive(Debug)]
pub(crate) enum SupervisorEvent<'a> {
    Marked(Mark),
    Output(&'a [u8]),
}

/// The command for a supervisor in `tree`; the caller appends the program and its arguments. If
/// it `is_marked`, its processes get a mark of their own, by which they are found even if it is
/// killed.
pub(super) fn supervisor_command(
    cx: &Context,
    tree: &Id,
    environment: &Environment,
    is_marked: bool,
) -> Command {
    let mut command = environment.command(&cx.caller.program);
    command.arg(SUPERVISOR_COMMAND).args(is_marked.then_some("--marked"));
    // As arguments, because its environment is the script's.
    command.arg("--log").arg(cx.home().data(tree).join("supervisor.log"));
    command.args(["--log-level", &LevelFilter::current().to_string(), "--"]);
    command
}

/// Runs a [`supervisor_command`], which holds `locks`, until it exits or `cancel` fires.
pub(super) fn run(
    supervisor: Command,
    locks: &[&FileLock],
    cancel: &Cancel,
    mut report: impl FnMut(SupervisorEvent<'_>),
) -> Result<ScriptExit> {
    let mut child = Child::spawn(supervisor, Session::Own, locks).cannot("start a supervisor")?;
    let mut tail = Vec::new();
    let mut verdict = Vec::new();
    let mut interrupted = None;
    let mut receive = |activity: Activity<'_>| {
        match activity {
            Activity::Stdout(bytes) => {
                report(SupervisorEvent::Output(bytes));
                tail.extend(bytes);
                tail.drain(..tail.len().saturating_sub(MAX_TAIL_BYTES));
            }
            Activity::Stderr(bytes) => {
                verdict.extend(bytes);
                if let Some(end) = verdict.iter().position(|&byte| byte == b'\n')
                    && let Ok(mark) = serde_json::from_slice(&verdict[..end])
                {
                    report(SupervisorEvent::Marked(mark));
                    verdict.drain(..=end);
                }
            }
            Activity::Quiet => {}
        }
        Ok(())
    };
    let mut watch = || loop {
        if let (None, Err(cause)) = (interrupted, cancel.check()) {
            interrupted = Some(cause);
            child.close_input();
        }
        receive(child.next(TICK)?)?;
        if let Some(exit) = child.exit() {
            return child.drain(&mut receive).map(|()| exit);
        }
    };
    let exit = watch()
        .cannot("read a script's output")
        .map_err(|error| error.with_code(Code::Survivors))?;
    match exit {
        Exit::Code(code) if verdict == PROVEN => {
            Ok(ScriptExit { exit: interrupted.map_or(Ok(code), Err), tail })
        }
        _ if verdict.is_empty() => Err(Error::failed(
            Code::Survivors,
            "its supervisor died, and its processes may be left",
        )),
        _ => Err(Error::failed(Code::Survivors, String::from_utf8_lossy(&verdict))),
    }
}
