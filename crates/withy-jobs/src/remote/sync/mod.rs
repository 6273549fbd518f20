//! The host sync: one detached process for each host that has jobs, with one connection for all.
//!
//! All of its state is in the store, so the keeper or the next command simply replaces one that is
//! killed. It has the environment of the process that started it, such as an ssh agent's socket.
//! That may go stale, so a sync that cannot connect yields to a successor, which a user's command
//! has started.

mod receive;
mod result;
mod send;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{FileLock, LogFailure, Sharing};
use withy_store::{Id, RemoteJobRow};
use withy_trees::{Code, Error, Home, Result};

use super::connection::Connection;
use super::protocol::JobResult;
use crate::context::Context;
use crate::log::{ActivityKind, ActivityWriter};
use crate::model::{HOST_SYNC_COMMAND, Job, RemoteJob};
use crate::schedule::keeper::{start_detached, start_keeper};
use crate::state::authority::{calling_job, require_user};
use crate::state::follower::Follower;
use crate::state::transitions::Transition;

/// The wait between attempts to connect is a quarter of the outage so far, within these bounds.
const MIN_WAIT: Duration = Duration::from_millis(500);

const MAX_WAIT: Duration = Duration::from_secs(60);

/// Other processes take the sync's locks briefly, to test whether they are free.
const LOCK_PROBE_TIME: Duration = Duration::from_millis(500);

/// Longer than one connection attempt can take.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(45);

/// The host error of a job whose sync has died. The host itself may be fine.
pub(super) const RECONNECTING: &str = "the connection to its host is being made again";

/// The state of one connection, which the steps of a round share.
struct HostSync<'a> {
    cx: &'a Context,
    connection: Connection,
    /// The local ids of the watched jobs, by their ids on the host.
    watched: HashMap<Id, Id>,
    stopped: HashSet<Id>,
    /// The approval requests that the host is waiting on.
    pending_approvals: BTreeSet<Id>,
    /// The jobs whose results are to be fetched.
    ended: HashMap<Id, JobResult>,
    /// The commits that each repository of the host is known to have.
    sent_commits: HashSet<(Bytes, Oid)>,
    /// The host's path for each uploaded attachment, by local path and digest.
    attached: HashMap<(Bytes, String), Bytes>,
}

/// Runs the sync loop for `host` until it has no jobs. Returns at once if another process holds
/// the lock and is connected.
#[tracing::instrument(level = "debug", skip_all, fields(host = host))]
pub(crate) fn run_host_sync(cx: &Context, host: &str) -> Result<()> {
    require_user(cx, "run a host sync")?;
    while let Some(held) = take_sync_lock(cx, host)? {
        let has_successor = sync_until_done(cx, host)?;
        drop(held);
        // A job that arrived just now found the lock held, and started no sync of its own.
        if has_successor || cx.store().remote_jobs(host)?.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Makes sure that the hosts of `jobs` are contacted now. Returns the local ones among `jobs`.
pub(crate) fn wake_host_syncs(cx: &Context, jobs: &[Id]) -> Result<Vec<Id>> {
    let store = cx.store();
    let mut local = jobs.to_vec();
    for host in store.busy_hosts()? {
        let rows = store.remote_jobs(&host)?;
        let (ids, before): (HashSet<_>, _) =
            (rows.iter().map(|row| &row.id).collect(), local.len());
        local.retain(|id| !ids.contains(id));
        if local.len() < before
            && !start_host_sync_if_missing(cx, &host)?
            && rows.iter().any(|row| row.is_unknown)
        {
            start_host_sync(cx, &host)?;
        }
    }
    Ok(local)
}

/// Starts a sync for each host that has jobs but no sync, unless the caller is a job.
pub(crate) fn restart_host_syncs(cx: &Context) -> Result<()> {
    let hosts = cx.store().busy_hosts()?;
    if hosts.is_empty() || !matches!(calling_job(cx), Ok(None)) {
        return Ok(());
    }
    hosts.iter().try_for_each(|host| start_host_sync_if_missing(cx, host).map(drop))
}

/// Starts a sync for `host` if none is running. Returns whether it did.
fn start_host_sync_if_missing(cx: &Context, host: &str) -> Result<bool> {
    let Some(unused) = cx.home().try_lock(&sync_lock(host), Sharing::Exclusive)? else {
        return Ok(false);
    };
    let mut rows = cx.store().remote_jobs(host)?;
    rows.retain(|row| !row.is_new && !row.is_unknown);
    mark_unreachable(cx, &rows, RECONNECTING)?;
    drop(unused);
    start_host_sync(cx, host).map(|()| true)
}

fn start_host_sync(cx: &Context, host: &str) -> Result<()> {
    start_detached(cx, &[HOST_SYNC_COMMAND, "--", host], std::process::Stdio::null())
}

/// Takes the sync lock of `host`. Waits for it only while its holder cannot connect.
fn take_sync_lock(cx: &Context, host: &str) -> Result<Option<FileLock>> {
    let home = cx.home();
    let cancel = &cx.caller.cancel;
    let start = Instant::now();
    let take = || {
        let _next =
            home.lock(&successor_lock(host), Sharing::Exclusive, &cancel.within(LOCK_PROBE_TIME))?;
        cancel.within(CONNECT_TIMEOUT).poll(|| {
            let held = home.try_lock(&sync_lock(host), Sharing::Exclusive)?;
            let is_needed = start.elapsed() < LOCK_PROBE_TIME
                || cx.store().remote_jobs(host)?.iter().any(|row| row.is_unknown);
            Ok::<_, Error>((held.is_some() || !is_needed).then_some(held))
        })
    };
    take().or_else(|error: Error| if error.code == Code::TimedOut { Ok(None) } else { Err(error) })
}

/// Connects and reconnects until `host` has no jobs. Returns true if it stopped for a
/// successor.
fn sync_until_done(cx: &Context, host: &str) -> Result<bool> {
    let store = cx.store();
    let mut last_contact = Instant::now();
    while !store.remote_jobs(host)?.is_empty() {
        // The config is read again, because the user may have fixed a wrong address.
        let Err(error) = Context::open(cx.caller.clone())
            .and_then(|cx| HostSync::serve(&cx, host, &mut last_contact))
        else {
            break;
        };
        let rows = store.remote_jobs(host)?;
        // One warning for each outage, rather than for each attempt.
        if rows.iter().any(|row| !row.is_unknown) {
            tracing::warn!(host, "lost contact: {error}");
        } else {
            tracing::debug!("still no contact: {error}");
        }
        mark_unreachable(cx, &rows, &error.message)?;
        let pause = (last_contact.elapsed() / 4).clamp(MIN_WAIT, MAX_WAIT);
        let waited = cx.caller.cancel.within(pause).poll(|| {
            let has_successor =
                cx.home().try_lock(&successor_lock(host), Sharing::Shared)?.is_none();
            Ok::<_, Error>(
                (has_successor || store.remote_jobs(host)?.is_empty()).then_some(has_successor),
            )
        });
        match waited {
            Err(error) if error.code == Code::TimedOut => {}
            waited => return waited,
        }
    }
    Ok(false)
}

fn mark_unreachable(cx: &Context, rows: &[RemoteJobRow], reason: &str) -> Result<()> {
    for row in rows {
        if !row.is_unknown {
            add_activity(cx.home(), &row.id, format!("its status is unknown, since {reason}"));
        }
        Transition::HostUnreachable(reason.into()).apply_if_legal(cx.store(), &row.id)?;
    }
    Ok(())
}

/// The part of a job's spec that says where on its host it is.
fn remote_of(job: &Job) -> Result<&RemoteJob> {
    job.spec.location.remote().ok_or_else(|| {
        Error::failed(Code::Database, format!("the record of {} names no host", job.id))
    })
}

/// Adds a line to a job's activity. A full disk loses the line, but does not fail the job.
fn add_activity(home: &Home, id: &Id, text: String) {
    let dir = home.data(id);
    withy_os::create_private_dir(&dir)
        .and_then(|()| ActivityWriter::open(&dir)?.write(ActivityKind::Withy(text)))
        .or_warn("cannot write a job's activity");
}

impl<'a> HostSync<'a> {
    /// Connects once, and syncs until no job is left or something fails.
    fn serve(cx: &'a Context, host: &str, last_contact: &mut Instant) -> Result<()> {
        let mut sync = Self {
            cx,
            connection: Connection::open(cx, host)?,
            watched: HashMap::new(),
            stopped: HashSet::new(),
            pending_approvals: BTreeSet::new(),
            ended: HashMap::new(),
            sent_commits: HashSet::new(),
            attached: HashMap::new(),
        };
        let mut is_busy = false;
        let mut follower = Follower::new(cx);
        let mut rows = Vec::new();
        loop {
            if !follower.poll()?.is_quiet() {
                rows = cx.store().remote_jobs(host)?;
            }
            if rows.is_empty() {
                return Ok(());
            }
            send::send_changes(&mut sync, &rows)?;
            // The keeper runs the notify command, and replaces a sync that is killed.
            if rows.iter().any(|row| !row.is_new) {
                start_keeper(cx)?;
            }
            receive::fetch_updates(&mut sync, &rows, !is_busy)?;
            is_busy = result::fetch_next_result(&mut sync)?;
            *last_contact = Instant::now();
        }
    }
}

/// The name of the lock that the running sync of `host` holds.
fn sync_lock(host: &str) -> String {
    format!("{}.courier", lock_stem(host))
}

/// The name of the lock that a sync holds while it waits to take over.
fn successor_lock(host: &str) -> String {
    format!("{}.relief", lock_stem(host))
}

/// Hashed, because a host's name can be any text.
fn lock_stem(host: &str) -> String {
    blake3::hash(host.as_bytes()).to_hex()[..16].into()
}
