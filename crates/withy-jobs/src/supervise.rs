//! Running a setup script or a check so that none of its processes survive, even if the caller
//! dies.
//!
//! A *supervisor* process stands between the two. It is the subreaper of all that the script
//! starts, and kills those processes when the script ends or when its own input closes, as it does
//! when the caller is killed. It holds the tree's lease until then.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use withy_os::{
    Activity, Cancel, Child, Environment, Exit, FileLock, Interrupted, LogFailure, Mark, Scope,
    Session,
};
use withy_store::Id;
use withy_trees::IoContext;

use crate::control::describe_survivors;
use crate::{Code, Error, Result, SUPERVISOR_COMMAND, Service};

const TICK: Duration = Duration::from_millis(20);
const MAX_TAIL_BYTES: usize = 16 << 10;
/// What a supervisor writes to its standard error once all processes are gone. Only its mark comes
/// before.
const PROVEN: &[u8] = b"proven";
/// Runs `$0` with one pipe for both outputs: with two, its last lines could be read before earlier
/// ones.
const ONE_STREAM: &str = r#"unset PWD OLDPWD SHLVL _; exec "$0" "$@" 2>&1"#;
/// The exit code of a stopped script: that of SIGTERM, however the script handles the signal.
const STOPPED: i32 = 143;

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

impl Service {
    /// The command for a supervisor in `tree`; the caller appends the program and its arguments. If
    /// it `is_marked`, its processes get a mark of their own, by which they are found even if it is
    /// killed.
    pub(crate) fn supervisor(
        &self,
        tree: &Id,
        environment: &Environment,
        is_marked: bool,
    ) -> Command {
        let mut command = environment.command(&self.caller.program);
        command.arg(SUPERVISOR_COMMAND).args(is_marked.then_some("--marked"));
        // As arguments, because its environment is the script's.
        command.arg("--log").arg(self.trees.home().data(tree).join("supervisor.log"));
        command.args(["--log-level", &LevelFilter::current().to_string(), "--"]);
        command
    }
}

/// Runs a [`Service::supervisor`], which holds `locks`, until it exits or `cancel` fires.
pub(crate) fn run(
    supervisor: Command,
    locks: &[&FileLock],
    cancel: &Cancel,
    mut report: impl FnMut(SupervisorEvent<'_>),
) -> Result<ScriptExit> {
    let mut child = Child::spawn(supervisor, Session::Own, locks).cannot("start a supervisor")?;
    let (mut tail, mut verdict, mut interrupted) = (Vec::new(), Vec::new(), None);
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

/// Supervises `script`, which inherits this process's directory and environment. Returns its exit
/// code.
pub fn supervise(script: &[OsString], is_marked: bool, shell: &Path) -> i32 {
    let (code, verdict) = match run_script(script, is_marked, shell) {
        Ok(code) => (code, PROVEN.to_vec()),
        Err(error) => {
            tracing::error!("{error}");
            (1, error.message.into_bytes())
        }
    };
    io::stderr().write_all(&verdict).or_warn("cannot report to the supervisor's parent");
    code
}

#[tracing::instrument(level = "debug", skip_all)]
fn run_script(script: &[OsString], is_marked: bool, shell: &Path) -> Result<i32> {
    let scope = Scope::enter().cannot("become the reaper of a script's processes")?;
    let cancel = Cancel::default();
    cancel.on_signals().cannot("handle signals")?;
    if is_marked {
        let line = Mark::apply().and_then(|mark| Ok(serde_json::to_string(&mark)? + "\n"));
        line.and_then(|line| io::stderr().write_all(line.as_bytes()))
            .cannot("mark a script's processes")?;
    }
    thread::spawn({
        let cancel = cancel.clone();
        move || {
            io::copy(&mut io::stdin(), &mut io::sink())
                .or_warn("cannot read the supervisor's input");
            tracing::debug!("input closed; stopping the script");
            cancel.cancel();
        }
    });
    // Errors are ignored: a dead caller reads nothing, and the script must still be cleaned up.
    let forward = |activity: Activity<'_>| {
        if let Activity::Stdout(bytes) | Activity::Stderr(bytes) = activity {
            let _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
        }
    };
    let mut command = Command::new(shell);
    command.args(["-c", ONE_STREAM]).args(script);
    let mut child = match Child::spawn(command, Session::Own, &[]) {
        Ok(child) => child,
        Err(error) => {
            forward(Activity::Stderr(format!("it cannot be started: {error}").as_bytes()));
            return Ok(127);
        }
    };
    child.close_input();
    while child.exit().is_none() && cancel.check().is_ok() {
        let watched = child.next(TICK).map(forward).and_then(|()| scope.reap(Some(&mut child)));
        if watched.or_warn("cannot watch the script").is_none() {
            break;
        }
    }
    let code = child.exit().map_or(STOPPED, Exit::shell_code);
    tracing::debug!(code, "ending the script's remaining processes");
    scope
        .end(Some(&mut child), forward)
        .map_err(|survivors| Error::failed(Code::Survivors, describe_survivors(&survivors.0)))?;
    child
        .drain(|activity| {
            forward(activity);
            Ok(())
        })
        .or_warn("cannot read the end of the script's output");
    Ok(code)
}
