//! What was last seen on the disk. A page is made from the records and these, and never waits for a
//! look at a tree: it asks for one, and is told when that finds something new.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use withy_jobs::{Caller, Check, Entry, Result, Service};
use withy_store::{Id, JobStatus, TreeState};
use withy_trees::Changes;

const FRESH: Duration = Duration::from_secs(4);
const FORGOTTEN: Duration = Duration::from_mins(30);
/// Looking takes at most one part in this many of the time.
const RESTRAINT: u32 = 20;

#[derive(Debug)]
pub(super) struct Sightings {
    shared: Arc<Shared>,
    wishes: mpsc::Sender<(Id, Wish)>,
}

#[derive(Debug, Default)]
struct Shared {
    trees: Mutex<HashMap<Id, Sighting>>,
    news: AtomicU64,
}

#[derive(Debug)]
struct Sighting {
    /// What the last look was asked for.
    wish: Wish,
    /// None while a look is under way.
    due: Option<Instant>,
    seen: Option<(Wish, Entry)>,
}

/// The record that a look is for. When that changes, so may the tree have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Wish {
    used_at: Timestamp,
    status: Option<JobStatus>,
    check: Option<(Timestamp, Option<Timestamp>)>,
    with_size: bool,
}

impl Sightings {
    pub(super) fn start(caller: Caller) -> Self {
        let (shared, (wishes, wished)) = (Arc::<Shared>::default(), mpsc::channel());
        let own = Arc::clone(&shared);
        thread::spawn(move || {
            while let Ok(first) = wished.recv() {
                own.look(&caller, std::iter::once(first).chain(wished.try_iter()).collect());
            }
        });
        Self { shared, wishes }
    }

    /// A number that changes whenever a look has found something new.
    pub(super) fn news(&self) -> u64 {
        self.shared.news.load(Ordering::Relaxed)
    }

    /// Adds what has been seen to recorded `entries`, and has those looked at again that are due.
    pub(super) fn complete(&self, entries: &mut [Entry], with_size: bool) {
        let (mut trees, now) = (self.shared.lock(), Instant::now());
        let is_there =
            |entry: &&mut Entry| !entry.tree.is_gone() && entry.tree != TreeState::Pending;
        for entry in entries.iter_mut().filter(is_there) {
            let wish = Wish::new(entry, with_size);
            let new = Sighting { wish, due: Some(now), seen: None };
            let sighting = trees.entry(entry.id.clone()).or_insert(new);
            if !sighting.wish.covers(wish) || sighting.due.is_some_and(|due| due <= now) {
                (sighting.wish, sighting.due) = (wish, None);
                let _ = self.wishes.send((entry.id.clone(), wish));
            }
            let Some((granted, seen)) = &sighting.seen else { continue };
            if granted.covers(Wish { with_size: false, ..wish }) {
                (entry.changes, entry.tree) = (seen.changes, seen.tree);
            } else if entry.changes == Changes::Unknown {
                entry.changes = seen.changes;
            }
            if seen.check.as_ref().map(times) == wish.check {
                entry.check = seen.check.clone();
            }
            entry.disk_bytes = seen.disk_bytes;
        }
    }
}

impl Shared {
    fn look(&self, caller: &Caller, wishes: HashMap<Id, Wish>) {
        let start = Instant::now();
        let mut found = inspect(caller, &wishes).unwrap_or_default();
        let now = Instant::now();
        let due = now + FRESH.max((now - start) * RESTRAINT);
        let facts = |it: &Entry| {
            (it.tree, it.changes, it.check.as_ref().map(|check| check.state), it.disk_bytes)
        };

        let mut trees = self.lock();
        trees.retain(|_, sighting| sighting.due.is_none_or(|due| now < due + FORGOTTEN));
        for (id, wish) in wishes {
            let Some(sighting) = trees.get_mut(&id) else { continue };
            sighting.due = Some(due);
            let Some(mut entry) = found.remove(&id) else { continue };
            let before = sighting.seen.take().map(|(wish, entry)| (wish, facts(&entry)));
            entry.disk_bytes = entry.disk_bytes.or(before.and_then(|(_, (.., bytes))| bytes));
            entry.job = None;
            if before != Some((wish, facts(&entry))) {
                self.news.fetch_add(1, Ordering::Relaxed);
            }
            sighting.seen = Some((wish, entry));
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Id, Sighting>> {
        self.trees.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wish {
    fn new(entry: &Entry, with_size: bool) -> Self {
        let status = entry.job.as_ref().map(|job| job.status);
        Self { used_at: entry.used_at, status, check: entry.check.as_ref().map(times), with_size }
    }

    fn covers(self, other: Self) -> bool {
        self == other || self == Self { with_size: true, ..other }
    }
}

fn inspect(caller: &Caller, wishes: &HashMap<Id, Wish>) -> Result<HashMap<Id, Entry>> {
    let service = Service::open(caller.clone())?;
    let trees: Vec<_> = wishes.keys().filter_map(|id| service.trees().record(id).ok()).collect();
    let measured = service.entries_of(&trees)?.into_iter().zip(&trees).map(|(mut entry, tree)| {
        if wishes.get(&tree.id).is_some_and(|wish| wish.with_size) {
            entry.disk_bytes = service.trees().disk_use(tree);
        }
        (tree.id.clone(), entry)
    });
    Ok(measured.collect())
}

fn times(check: &Check) -> (Timestamp, Option<Timestamp>) {
    (check.started_at, check.ended_at)
}
