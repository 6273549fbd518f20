//! The supervisor process: runs one script, and ends every process that it started.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::thread;

use withy_os::{Activity, Cancel, Child, Exit, LogFailure, Mark, Scope, Session};
use withy_trees::{Code, Error, IoContext, Result};

use crate::check::supervisor::{PROVEN, TICK};
use crate::state::survivors::describe_survivors;

/// Runs `$0` with one pipe for both outputs: with two, its last lines could be read before earlier
/// ones.
const ONE_STREAM: &str = r#"unset PWD OLDPWD SHLVL _; exec "$0" "$@" 2>&1"#;

/// The exit code of a stopped script: that of SIGTERM, however the script handles the signal.
const STOPPED: i32 = 143;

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
