//! Talking to the keeper, and starting one if there is none.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use tracing::Level;
use withy_os::{Connection, Dir, Listener, LogFailure, Mark, Sharing};
use withy_store::Id;
use withy_trees::{Code, Error, Home, IoContext, Result};

use super::protocol::{LOCK, Request, SOCKET, Submitter};
use crate::context::Context;
use crate::log::keeper_log;
use crate::model::{Caller, KEEPER_COMMAND, LOG_VARIABLE};
use crate::state::authority::find_job_by_mark;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// A keeper may exit just as a request arrives, so starting one is retried, but not for ever.
const MAX_STARTS: usize = 5;

/// The subject under which the keeper records its own failures.
pub(crate) const KEEPER_FAILURE: &str = "keeper";

#[tracing::instrument(level = "debug", skip_all, fields(jobs = jobs.len()))]
pub(crate) fn hand_to_keeper(cx: &Context, jobs: &[Id]) -> Result<()> {
    ask_keeper(cx, &queue_request(&cx.caller, jobs)?)
}

/// Hands a job that is queued again back to the keeper. Starts no keeper, because that would be
/// one of the job's own processes; without one, the job waits for `withy resume`.
pub(crate) fn return_to_keeper(cx: &Context, job: &Id) -> Result<()> {
    tell_keeper(cx.home(), &queue_request(&cx.caller, std::slice::from_ref(job))?);
    Ok(())
}

fn queue_request(caller: &Caller, jobs: &[Id]) -> Result<Request> {
    let submitter = Submitter {
        program: caller.program.as_path().into(),
        environment: caller.environment.clone(),
        umask: withy_os::umask().cannot("read the umask")?,
    };
    Ok(Request::Queue { jobs: jobs.into(), submitter })
}

pub(crate) fn has_keeper(home: &Home) -> Result<bool> {
    Ok(home.try_lock(LOCK, Sharing::Shared)?.is_none())
}

/// Tells the keeper, if there is one, that a slot may be free.
pub(crate) fn wake_keeper(home: &Home) {
    tell_keeper(home, &Request::Wake);
}

/// Asks for the chores to run in the background. If that fails, the next keeper runs them.
pub(super) fn request_chores(cx: &Context) {
    // A new keeper looks for chores by itself, so there is no need to wait for it.
    let ask = || {
        Ok::<_, Error>(
            (ask_running_keeper_for_chores(cx.home()) || start_keeper(cx)?).then_some(()),
        )
    };
    cx.caller.cancel.within(Duration::from_secs(1)).poll(ask).or_warn("cannot request the chores");
}

/// Asks a running keeper to run the chores. Returns whether there was one.
pub(crate) fn ask_running_keeper_for_chores(home: &Home) -> bool {
    tell_keeper(home, &Request::Chores)
}

fn tell_keeper(home: &Home, request: &Request) -> bool {
    let connection = Dir::open(home.path()).and_then(|dir| Listener::connect(&dir, SOCKET));
    let Some(Some(connection)) = connection.or_debug("cannot reach the keeper") else {
        return false;
    };
    exchange(&connection, request).or_debug("the keeper did not answer").is_some()
}

fn ask_keeper(cx: &Context, request: &Request) -> Result<()> {
    let home = cx.home().path();
    let dir = Dir::open(home).at("open", home)?;
    let mut starts = 0;
    let answer = cx.caller.cancel.within(CONNECT_TIMEOUT).poll(|| {
        if let Some(connection) = Listener::connect(&dir, SOCKET).cannot("reach the keeper")? {
            return Ok(exchange(&connection, request).or_debug("the keeper did not answer"));
        }
        if starts == MAX_STARTS {
            return Err(Error::failed(Code::Keeper, "the keeper does not start")
                .hint(format!("see {}", keeper_log(cx.home(),).display())));
        }
        starts += usize::from(start_keeper(cx)?);
        Ok(None)
    })?;
    answer.map_err(|message| Error::failed(Code::Keeper, message))
}

/// Starts a keeper unless one is running. Returns whether it did.
pub(crate) fn start_keeper(cx: &Context) -> Result<bool> {
    let home = cx.home();
    let Some(lock) = home.try_lock(LOCK, Sharing::Exclusive)? else { return Ok(false) };
    if find_job_by_mark(cx, Mark::is_on_caller)?.is_some() {
        // The keeper would be killed with that job, and every other job's runner with it.
        return Err(Error::failed(Code::Keeper, "the keeper is gone, and a job cannot start one")
            .hint("start any job from outside first"));
    }
    start_detached(cx, &[KEEPER_COMMAND], lock.hand_over()).map(|()| true)
}

/// Starts `withy` with `args` as a detached process. Its standard error is the keeper's log.
pub(crate) fn start_detached(cx: &Context, args: &[&str], input: impl Into<Stdio>) -> Result<()> {
    let path = keeper_log(cx.home());
    let log = withy_os::file::append(&path).at("open", &path)?;
    let mut command = background_command(&cx.caller, args);
    command.stdin(input).stdout(Stdio::null()).stderr(log);
    let umask = withy_os::umask().cannot("read the umask")?;
    let mut child = withy_os::detach(command, umask).at("start", &cx.caller.program)?;
    // A server outlives many keepers, and must not leave each of them a zombie.
    thread::spawn(move || while child.next(CONNECT_TIMEOUT).is_ok() && child.exit().is_none() {});
    Ok(())
}

/// `withy` with `args`, as a background process that logs as much as this one.
pub(crate) fn background_command(caller: &Caller, args: &[&str]) -> Command {
    tracing::debug!(?args, "starting a background process");
    let mut command = caller.environment.command(&caller.program);
    command.args(args).current_dir("/");
    // The keeper's level may have been raised since it got its environment.
    if tracing::enabled!(Level::DEBUG) {
        command.env(LOG_VARIABLE, "debug");
    }
    command
}

pub(super) fn exchange(
    mut connection: &Connection,
    request: &Request,
) -> io::Result<Result<(), String>> {
    connection.set_read_timeout(Some(Duration::from_secs(5)))?;
    connection.set_write_timeout(Some(Duration::from_secs(5)))?;
    connection.write_all(&[serde_json::to_vec(request)?, vec![b'\n']].concat())?;
    let mut line = String::new();
    BufReader::new(connection).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
