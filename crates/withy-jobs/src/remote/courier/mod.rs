//! The courier: one detached process for each host that has jobs, with one connection for them all.
//!
//! It keeps nothing that is not on record, so a killed one is simply replaced: by the keeper, or by
//! the next command. It has the variables of whoever started it, such as the socket of an ssh agent.
//! Those may go stale, so one that cannot connect gives way to a *relief*, which a user's request
//! has started.

mod homecoming;
mod inward;
mod outward;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{FileLock, LogFailure, Sharing};
use withy_store::{Errand, Id};
use withy_trees::Likeness;

use super::line::Line;
use super::wire::{Ending, Positions};
use crate::activity::{ActivityWriter, Happening};
use crate::{COURIER_COMMAND, Code, Error, Result, Service};

/// The wait between attempts to connect is a quarter of the outage so far, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Others take its locks for a moment, to see whether they are free.
const MOMENT: Duration = Duration::from_millis(500);
/// Longer than one attempt to connect can take.
pub(super) const ATTEMPT: Duration = Duration::from_secs(45);
/// The trouble of a job whose courier has died. It says nothing about the host.
pub(super) const RECONNECTING: &str = "the connection to its host is being made again";

/// What couriers have noted about a job.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    /// The host has its tree, rather than this machine.
    pub(super) is_away: bool,
    /// It has ended here without its last result, which `withy resume` can fetch.
    pub(super) is_left_there: bool,
    /// The host has no proof that all of its processes are gone.
    pub(super) has_survivors: bool,
    /// The last state that both trees have had.
    pub(super) exchanged: Option<Likeness>,
    /// The tree as it goes along with the message that has this token. A host that has taken the
    /// message ignores it the second time, so each attempt must offer the same.
    offer: Option<(Option<Id>, Likeness)>,
    /// How far the host's logs have been copied.
    positions: Positions,
    /// For its next report.
    notes: Vec<String>,
}

/// What a courier knows for the length of one connection.
struct Courier<'a> {
    service: &'a Service,
    line: Line,
    /// The ids of the jobs that are in the news, by their ids on the host.
    watched: HashMap<Id, Id>,
    stopped: HashSet<Id>,
    /// The requests that the host wants answered.
    open: BTreeSet<Id>,
    /// The jobs whose results are to be fetched.
    ended: HashMap<Id, Ending>,
    /// The commits that each repository of the host is known to have.
    shipped: HashSet<(Bytes, Oid)>,
    /// Where the host has the attachment with each path and digest.
    attached: HashMap<(Bytes, String), Bytes>,
}

impl Service {
    /// Is the courier of `host` until that has no jobs, unless another process is.
    #[tracing::instrument(level = "debug", skip_all, fields(host = host))]
    pub fn be_courier(&self, host: &str) -> Result<()> {
        self.require_user("act as a courier")?;
        while let Some(post) = self.take_post(host)? {
            let is_relieved = self.keep_contact(host)?;
            drop(post);
            // A job that has come just now has found the post taken.
            if is_relieved || self.trees.store().errands(host)?.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Sees that the hosts of `jobs` are tried now. Gives those of `jobs` that have no host.
    pub(crate) fn summon_couriers(&self, jobs: &[Id]) -> Result<Vec<Id>> {
        let (store, mut local) = (self.trees.store(), jobs.to_vec());
        for host in store.busy_hosts()? {
            let errands = store.errands(&host)?;
            let (ids, before): (HashSet<_>, _) =
                (errands.iter().map(|errand| &errand.id).collect(), local.len());
            local.retain(|id| !ids.contains(id));
            if local.len() < before
                && !self.replace_missing_courier(&host)?
                && errands.iter().any(|errand| errand.is_unknown)
            {
                self.start_courier(&host)?;
            }
        }
        Ok(local)
    }

    /// Starts a courier for each host that has jobs and none, unless the caller is a job.
    pub(crate) fn revive_couriers(&self) -> Result<()> {
        let hosts = self.trees.store().busy_hosts()?;
        if hosts.is_empty() || !matches!(self.calling_job(), Ok(None)) {
            return Ok(());
        }
        hosts.iter().try_for_each(|host| self.replace_missing_courier(host).map(drop))
    }

    /// Says whether there was none.
    fn replace_missing_courier(&self, host: &str) -> Result<bool> {
        let Some(vacant) =
            self.trees.home().try_lock(&lock(host, "courier"), Sharing::Exclusive)?
        else {
            return Ok(false);
        };
        let mut errands = self.trees.store().errands(host)?;
        errands.retain(|errand| !errand.is_new && !errand.is_unknown);
        self.lose_contact(&errands, RECONNECTING)?;
        drop(vacant);
        self.start_courier(host).map(|()| true)
    }

    fn start_courier(&self, host: &str) -> Result<()> {
        self.start_detached(&[COURIER_COMMAND, "--", host], std::process::Stdio::null())
    }

    /// Waits for the post while whoever has it is out of contact.
    fn take_post(&self, host: &str) -> Result<Option<FileLock>> {
        let (home, cancel, start) = (self.trees.home(), &self.caller.cancel, Instant::now());
        let take = || {
            let _next =
                home.lock(&lock(host, "relief"), Sharing::Exclusive, &cancel.within(MOMENT))?;
            cancel.within(ATTEMPT).poll(|| {
                let post = home.try_lock(&lock(host, "courier"), Sharing::Exclusive)?;
                let is_needed = start.elapsed() < MOMENT
                    || self.trees.store().errands(host)?.iter().any(|errand| errand.is_unknown);
                Ok::<_, Error>((post.is_some() || !is_needed).then_some(post))
            })
        };
        take().or_else(
            |error: Error| if error.code == Code::TimedOut { Ok(None) } else { Err(error) },
        )
    }

    /// Connects again and again, until `host` has no jobs. Says whether a relief has ended that.
    fn keep_contact(&self, host: &str) -> Result<bool> {
        let (store, mut last_contact) = (self.trees.store(), Instant::now());
        while !store.errands(host)?.is_empty() {
            // The config is read afresh, since a wrong address is mended there.
            let Err(error) = Self::open(self.caller.clone())
                .and_then(|service| Courier::serve(&service, host, &mut last_contact))
            else {
                break;
            };
            let errands = store.errands(host)?;
            // One warning for each outage, rather than for each attempt.
            if errands.iter().any(|errand| !errand.is_unknown) {
                tracing::warn!(host, "lost contact: {error}");
            } else {
                tracing::debug!("still no contact: {error}");
            }
            self.lose_contact(&errands, &error.message)?;
            let pause = (last_contact.elapsed() / 4).clamp(SHORTEST_WAIT, LONGEST_WAIT);
            let waited = self.caller.cancel.within(pause).poll(|| {
                let is_relieved =
                    self.trees.home().try_lock(&lock(host, "relief"), Sharing::Shared)?.is_none();
                Ok::<_, Error>(
                    (is_relieved || store.errands(host)?.is_empty()).then_some(is_relieved),
                )
            });
            match waited {
                Err(error) if error.code == Code::TimedOut => {}
                waited => return waited,
            }
        }
        Ok(false)
    }

    fn lose_contact(&self, errands: &[Errand], trouble: &str) -> Result<()> {
        for errand in errands {
            if !errand.is_unknown {
                self.tell_follower(&errand.id, format!("its status is unknown, since {trouble}"));
            }
            self.trees.store().set_host_trouble(&errand.id, trouble)?;
        }
        Ok(())
    }

    /// Adds a line to a job's activity. A full disk costs that line, never the job.
    fn tell_follower(&self, id: &Id, text: String) {
        let folder = self.trees.home().data(id);
        withy_os::create_private_dir(&folder)
            .and_then(|()| ActivityWriter::open(&folder)?.write(Happening::Withy(text)))
            .or_warn("cannot write a job's activity");
    }
}

impl<'a> Courier<'a> {
    /// Makes one connection, and does the rounds until no job is left or something fails.
    fn serve(service: &'a Service, host: &str, last_contact: &mut Instant) -> Result<()> {
        let mut courier = Self {
            service,
            line: Line::open(service, host)?,
            watched: HashMap::new(),
            stopped: HashSet::new(),
            open: BTreeSet::new(),
            ended: HashMap::new(),
            shipped: HashSet::new(),
            attached: HashMap::new(),
        };
        let mut is_busy = false;
        loop {
            let errands = service.trees.store().errands(host)?;
            if errands.is_empty() {
                return Ok(());
            }
            courier.pass_on(&errands)?;
            // It tells the user's notify command, and replaces a courier that is killed.
            if errands.iter().any(|errand| !errand.is_new) {
                service.start_keeper()?;
            }
            courier.take_news(&errands, !is_busy)?;
            is_busy = courier.bring_result_home()?;
            *last_contact = Instant::now();
        }
    }

    /// Passes up an error of the connection, and gives any other as the outcome for one job.
    fn for_one_job<T>(&self, outcome: Result<T>) -> Result<Result<T>> {
        match outcome {
            Err(error) if self.line.is_broken => Err(error),
            outcome => Ok(outcome),
        }
    }
}

/// A host's name is any text.
fn lock(host: &str, role: &str) -> String {
    format!("{}.{role}", &blake3::hash(host.as_bytes()).to_hex()[..16])
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::Progress>("jobs/remote-progress");
    }
}
