//! Talking to the keeper, and starting one if there is none.

use std::io;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tracing::Level;
use withy_os::{Connection, Dir, Listener, LogFailure, Mark, Sharing};
use withy_store::Id;
use withy_trees::{Code, Error, Home, IoContext, Result};

use super::protocol::{LOCK, Reply, Request, SOCKET, Submitter, exchange_within};
use crate::context::Context;
use crate::log::keeper_log;
use crate::model::{Caller, KEEPER_COMMAND, LOG_VARIABLE, STANDBY_COMMAND};
use crate::state::authority::find_job_by_mark;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// A request can go from a keeper that has just handed over, to the new one, and on to a standby.
const MAX_REDIRECTS: usize = 8;

/// A keeper may exit just as a request arrives, so starting one is retried, but not for ever.
const MAX_STARTS: usize = 5;

/// The subject under which the keeper records its own failures.
pub(crate) const KEEPER_FAILURE: &str = "keeper";

#[tracing::instrument(level = "debug", skip_all, fields(jobs = jobs.len()))]
pub(crate) fn hand_to_keeper(cx: &Context, jobs: &[Id]) -> Result<()> {
    let can_start_standby = !is_in_job(cx)?;
    let submitter = submitter(&cx.caller)?;
    ask_keeper(cx, &Request::Queue { jobs: jobs.into(), submitter, can_start_standby })
}

/// Hands a job that is queued again back to the keeper. Starts no keeper, because that would be
/// one of the job's own processes; without one, the job waits for `withy resume`.
pub(crate) fn return_to_keeper(cx: &Context, job: &Id) -> Result<()> {
    let submitter = submitter(&cx.caller)?;
    let request = Request::Queue { jobs: vec![job.clone()], submitter, can_start_standby: false };
    tell_keeper(cx.home(), &request);
    Ok(())
}

fn submitter(caller: &Caller) -> Result<Submitter> {
    Ok(Submitter {
        program: caller.program.as_path().into(),
        environment: caller.environment.clone(),
        umask: withy_os::umask().cannot("read the umask")?,
        limits: Some(withy_os::own_limits()),
    })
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
        let is_asked = replace_outranked_keeper(cx)?
            || ask_running_keeper_for_chores(cx.home())
            || start_keeper(cx)?;
        Ok::<_, Error>(is_asked.then_some(()))
    };
    cx.caller.cancel.within(Duration::from_secs(1)).poll(ask).or_warn("cannot request the chores");
}

/// Starts a standby to take over, if this process outranks the keeper. Returns whether it did.
fn replace_outranked_keeper(cx: &Context) -> Result<bool> {
    let reply = tell_keeper(cx.home(), &Request::Compare(withy_os::own_limits()));
    if !matches!(reply, Some(Reply::NeedsStandby)) || is_in_job(cx)? {
        return Ok(false);
    }
    start_standby(cx).map(|()| true)
}

/// Asks a running keeper to run the chores. Returns whether there was one.
pub(crate) fn ask_running_keeper_for_chores(home: &Home) -> bool {
    tell_keeper(home, &Request::Chores).is_some()
}

fn tell_keeper(home: &Home, request: &Request) -> Option<Reply> {
    let answer = Dir::open(home.path()).and_then(|dir| exchange(&dir, request));
    answer.or_debug("cannot reach the keeper").flatten().map(|(_, reply)| reply)
}

fn ask_keeper(cx: &Context, request: &Request) -> Result<()> {
    let home = cx.home().path();
    let dir = Dir::open(home).at("open", home)?;
    let mut starts = 0;
    let mut last_standby: Option<Instant> = None;
    cx.caller.cancel.within(CONNECT_TIMEOUT).poll(|| {
        match exchange(&dir, request).cannot("reach the keeper")?.map(|(_, reply)| reply) {
            Some(Reply::Ok(())) => return Ok(Some(())),
            Some(Reply::Err(message)) => return Err(Error::failed(Code::Keeper, message)),
            // A standby leaves if it finds no keeper, as between two.
            Some(Reply::NeedsStandby)
                if last_standby.is_none_or(|last| last.elapsed() > REPLY_TIMEOUT) =>
            {
                start_standby(cx)?;
                last_standby = Some(Instant::now());
            }
            Some(_) => {}
            None if starts == MAX_STARTS && !has_keeper(cx.home())? => {
                return Err(Error::failed(Code::Keeper, "the keeper does not start")
                    .hint(format!("see {}", keeper_log(cx.home()).display())));
            }
            None if starts == MAX_STARTS => {}
            None => starts += usize::from(start_keeper(cx)?),
        }
        Ok(None)
    })
}

/// Starts a keeper unless one is running. Returns whether it did.
pub(crate) fn start_keeper(cx: &Context) -> Result<bool> {
    let home = cx.home();
    let Some(lock) = home.try_lock(LOCK, Sharing::Exclusive)? else { return Ok(false) };
    if is_in_job(cx)? {
        return Err(Error::failed(Code::Keeper, "the keeper is gone, and a job cannot start one")
            .hint("start any job from outside first"));
    }
    start_detached(cx, &[KEEPER_COMMAND], lock.hand_over()).map(|()| true)
}

fn start_standby(cx: &Context) -> Result<()> {
    start_detached(cx, &[STANDBY_COMMAND], Stdio::null())
}

/// Whether this process is part of a job. A keeper or a standby that it started would be killed
/// with that job, and other jobs' runners with it.
fn is_in_job(cx: &Context) -> Result<bool> {
    Ok(find_job_by_mark(cx, Mark::is_on_caller)?.is_some())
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

/// Sends `request` to the keeper, or where that redirects it. Returns `None` if nobody listens,
/// or answers.
pub(super) fn exchange(home: &Dir, request: &Request) -> io::Result<Option<(Connection, Reply)>> {
    let mut socket = SOCKET.to_owned();
    for _ in 0..MAX_REDIRECTS {
        let Some(connection) = Listener::connect(home, &socket)? else { break };
        let reply = exchange_within(&connection, request, REPLY_TIMEOUT);
        match reply.or_debug("the keeper did not answer") {
            Some(Reply::Redirect(other)) => socket = other,
            reply => return Ok(reply.map(|reply| (connection, reply))),
        }
    }
    Ok(None)
}
