//! Caches the status of trees on the disk. A page is built from the records and this cache, and never
//! waits for a scan: it requests one, and is refreshed if the scan finds a change.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use withy_jobs::{Caller, Check, Entry, Result, Service};
use withy_os::LogFailure;
use withy_store::{Id, JobStatus, TreeState};
use withy_trees::Changes;

const MIN_SCAN_INTERVAL: Duration = Duration::from_secs(4);
const EVICTION_AGE: Duration = Duration::from_mins(30);
/// Scanning takes at most one part in this many of the time.
const IDLE_FACTOR: u32 = 20;

#[derive(Debug)]
pub(super) struct StatusCache {
    shared: Arc<Shared>,
    requests: mpsc::Sender<(Id, ScanRequest)>,
}

#[derive(Debug, Default)]
struct Shared {
    trees: Mutex<HashMap<Id, CachedStatus>>,
    change_count: AtomicU64,
}

#[derive(Debug)]
struct CachedStatus {
    /// The request of the last scan.
    request: ScanRequest,
    /// When the next scan is due. None while one is running.
    due: Option<Instant>,
    seen: Option<(ScanRequest, Entry)>,
}

/// The state of the record that a scan is for. When it changes, the tree may have changed too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct ScanRequest {
    used_at: Timestamp,
    status: Option<JobStatus>,
    check: Option<(Timestamp, Option<Timestamp>)>,
    with_size: bool,
}

impl StatusCache {
    pub(super) fn start(caller: Caller) -> Self {
        let shared = Arc::<Shared>::default();
        let (requests, receiver) = mpsc::channel();
        let own = Arc::clone(&shared);
        thread::spawn(move || {
            while let Ok(first) = receiver.recv() {
                own.scan(&caller, std::iter::once(first).chain(receiver.try_iter()).collect());
            }
        });
        Self { shared, requests }
    }

    /// Returns a counter that increases whenever a scan finds a change.
    pub(super) fn change_count(&self) -> u64 {
        self.shared.change_count.load(Ordering::Relaxed)
    }

    /// Adds the cached status to recorded `entries`, and requests the scans that are due.
    pub(super) fn complete(&self, entries: &mut [Entry], with_size: bool) {
        let mut trees = self.shared.lock();
        let now = Instant::now();
        let is_there =
            |entry: &&mut Entry| !entry.tree.is_gone() && entry.tree != TreeState::Pending;
        for entry in entries.iter_mut().filter(is_there) {
            let request = ScanRequest::new(entry, with_size);
            let new = CachedStatus { request, due: Some(now), seen: None };
            let cached = trees.entry(entry.id.clone()).or_insert(new);
            if !cached.request.covers(request) || cached.due.is_some_and(|due| due <= now) {
                (cached.request, cached.due) = (request, None);
                let _ = self.requests.send((entry.id.clone(), request));
            }
            let Some((scanned_for, seen)) = &cached.seen else { continue };
            if scanned_for.covers(ScanRequest { with_size: false, ..request }) {
                (entry.changes, entry.tree) = (seen.changes, seen.tree);
            } else if entry.changes == Changes::Unknown {
                entry.changes = seen.changes;
            }
            if seen.check.as_ref().map(times) == request.check {
                entry.check = seen.check.clone();
            }
            entry.disk_bytes = seen.disk_bytes;
        }
    }
}

impl Shared {
    fn scan(&self, caller: &Caller, requests: HashMap<Id, ScanRequest>) {
        let start = Instant::now();
        let mut found =
            inspect(caller, &requests).or_warn("cannot scan the trees").unwrap_or_default();
        let now = Instant::now();
        let due = now + MIN_SCAN_INTERVAL.max((now - start) * IDLE_FACTOR);
        let facts = |it: &Entry| {
            (it.tree, it.changes, it.check.as_ref().map(|check| check.state), it.disk_bytes)
        };

        let mut trees = self.lock();
        trees.retain(|_, cached| cached.due.is_none_or(|due| now < due + EVICTION_AGE));
        for (id, request) in requests {
            let Some(cached) = trees.get_mut(&id) else { continue };
            cached.due = Some(due);
            let Some(mut entry) = found.remove(&id) else { continue };
            let before = cached.seen.take().map(|(request, entry)| (request, facts(&entry)));
            entry.disk_bytes = entry.disk_bytes.or(before.and_then(|(_, (.., bytes))| bytes));
            entry.job = None;
            if before != Some((request, facts(&entry))) {
                self.change_count.fetch_add(1, Ordering::Relaxed);
            }
            cached.seen = Some((request, entry));
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Id, CachedStatus>> {
        self.trees.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ScanRequest {
    fn new(entry: &Entry, with_size: bool) -> Self {
        let status = entry.job.as_ref().map(|job| job.status);
        Self { used_at: entry.used_at, status, check: entry.check.as_ref().map(times), with_size }
    }

    fn covers(self, other: Self) -> bool {
        self == other || self == Self { with_size: true, ..other }
    }
}

fn inspect(caller: &Caller, requests: &HashMap<Id, ScanRequest>) -> Result<HashMap<Id, Entry>> {
    let service = Service::open(caller.clone())?;
    let trees: Vec<_> = requests
        .keys()
        .filter_map(|id| service.resolve(Some(id.as_str())).or_debug("cannot scan a tree"))
        .collect();
    let measured = service.entries_of(&trees)?.into_iter().zip(&trees).map(|(mut entry, tree)| {
        if requests.get(&tree.id).is_some_and(|request| request.with_size) {
            entry.disk_bytes = service.size_of(tree);
        }
        (tree.id.clone(), entry)
    });
    Ok(measured.collect())
}

fn times(check: &Check) -> (Timestamp, Option<Timestamp>) {
    (check.started_at, check.ended_at)
}
