use std::collections::HashMap;
use std::sync::{Barrier, LazyLock};
use std::thread;

use jiff::Timestamp;
use tempfile::TempDir;
use withy_git::{Oid, Repository};
use withy_os::Mark;
use withy_store::JobStatus::*;
use withy_store::{ChangeKind, Id, JobState, JobStatus, NewJob, Store, TreeRecord};

use super::rules::Transition::*;
use super::rules::{Outcome, Refusal, Transition};

const STATUSES: [JobStatus; 9] =
    [Queued, Preparing, Running, Waiting, Unknown, Succeeded, Failed, Cancelled, Lost];

static MARK: LazyLock<Mark> = LazyLock::new(|| Mark::apply().unwrap());

fn open() -> (TempDir, Store) {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    (home, store)
}

fn add_job(store: &Store, is_remote: bool) -> Id {
    let id = Id::random().unwrap();
    let repo = Repository { common_dir: "/repo".into(), work_tree: None };
    let name = id.as_str().parse().unwrap();
    let tree = TreeRecord::pending(id.clone(), name, &repo, "/tree".into(), Oid::placeholder());
    store.add_tree(&tree).unwrap();
    let job = NewJob { id: &id, convoy: &id, parent: None, agent: "", is_direct: false, spec: &() };
    store.add_job(&job).unwrap();
    if is_remote {
        store.set_host(&id, "host").unwrap();
    }
    id
}

fn state(store: &Store, id: &Id) -> JobState {
    store.job_state(id).unwrap().unwrap()
}

fn make(store: &Store, id: &Id, transitions: impl IntoIterator<Item = Transition>) {
    for transition in transitions {
        assert_eq!(transition.apply(store, id).unwrap(), Outcome::Applied);
    }
}

fn all_transitions() -> Vec<Transition> {
    let mut all = vec![Dispatch, Claim(MARK.clone()), Start, Block, Unblock, Requeue, HandToHost];
    all.extend([HostUnreachable("no route".into()), RequestStop, Reopen]);
    all.extend(STATUSES.map(|status| HostReports { status, started_at: None }));
    all.extend(STATUSES.map(End));
    all
}

/// For each status that a job can reach, the other statuses that one transition can lead to.
fn pairs(is_remote: bool) -> String {
    let (_home, store) = open();
    let mut states = vec![state(&store, &add_job(&store, is_remote))];
    let mut pairs = Vec::new();
    let mut next = 0;
    while let Some(from) = states.get(next).cloned() {
        next += 1;
        for transition in all_transitions() {
            let Ok(to) = transition.next(from.clone(), Timestamp::UNIX_EPOCH) else { continue };
            assert_eq!(to.status.has_ended(), to.ended_at.is_some());
            pairs.push((from.status, to.status));
            if !states.contains(&to) {
                states.push(to);
            }
        }
    }
    let line = |from: JobStatus| {
        let to = STATUSES.into_iter().filter(|&to| to != from && pairs.contains(&(from, to)));
        let to: Vec<_> = to.map(JobStatus::as_str).collect();
        (!to.is_empty()).then(|| format!("{}: {}\n", from.as_str(), to.join(" ")))
    };
    STATUSES.into_iter().filter_map(line).collect()
}

#[test]
fn only_these_pairs_of_statuses_are_connected() {
    let ended = "succeeded: queued\nfailed: queued\ncancelled: queued\nlost: queued\n";
    let local = "queued: preparing failed cancelled lost\n\
                 preparing: queued running failed cancelled lost\n\
                 running: queued waiting succeeded failed cancelled lost\n\
                 waiting: queued running succeeded failed cancelled lost\n";
    assert_eq!(pairs(false), format!("{local}{ended}"));
    let remote = "queued: running failed cancelled lost\n\
                  running: succeeded failed cancelled lost\n";
    assert_eq!(pairs(true), format!("{remote}{ended}"));
}

#[test]
fn a_refusal_says_why() {
    let (_home, store) = open();
    let refusal = |transition: Transition, id: &Id| match transition.apply(&store, id).unwrap() {
        Outcome::Applied => panic!("it was applied"),
        Outcome::Refused(refusal) => refusal,
    };
    assert_eq!(refusal(Dispatch, &Id::random().unwrap()), Refusal::NoJob);
    assert_eq!(refusal(Dispatch, &add_job(&store, true)), Refusal::Location);
    let id = &add_job(&store, false);
    assert_eq!(refusal(HandToHost, id), Refusal::Location);
    assert_eq!(refusal(Start, id), Refusal::From(Queued));
    assert_eq!(refusal(End(Running), id), Refusal::To(Running));
    make(&store, id, [Dispatch]);
    assert_eq!(refusal(Start, id), Refusal::Unclaimed);
    make(&store, id, [Claim(MARK.clone())]);
    assert_eq!(refusal(Claim(MARK.clone()), id), Refusal::Claimed);
    make(&store, id, [RequestStop]);
    assert_eq!(refusal(Start, id), Refusal::Stopping);
    make(&store, id, [End(Cancelled)]);
    assert_eq!(refusal(Start, id), Refusal::From(Cancelled));
    assert_eq!(refusal(End(Lost), id), Refusal::From(Cancelled));
}

#[test]
fn slow_replaying_the_feed_gives_the_statuses_and_a_refusal_changes_nothing() {
    let transitions = all_transitions();
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (_home, store) = open();
        let mut cursor = store.feed_end().unwrap();
        let mut replayed = HashMap::new();
        let jobs = [false, false, false, true].map(|is_remote| add_job(&store, is_remote));
        for step in 0..1500 {
            let id = random.choice(&jobs).unwrap();
            let transition = random.choice(&transitions).unwrap().clone();
            let before = (state(&store, id), store.feed_end().unwrap());
            if !transition.apply(&store, id).unwrap().is_applied() {
                let after = (state(&store, id), store.feed_end().unwrap());
                assert_eq!(after, before, "seed {seed}, step {step}");
            }
            if random.u8(..10) > 0 {
                continue;
            }
            for change in store.read_feed(&mut cursor).unwrap().unwrap() {
                if let ChangeKind::Status(status) = change.kind {
                    assert_ne!(replayed.insert(change.tree.unwrap(), status), Some(status));
                }
            }
            let shown = store.job_summaries(&jobs).unwrap().into_iter();
            let shown: HashMap<_, _> = shown.map(|job| (job.id, job.status)).collect();
            assert_eq!(replayed, shown, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn of_simultaneous_attempts_exactly_one_is_applied() {
    let (home, store) = open();
    let jobs: Vec<_> = (0..20).map(|_| add_job(&store, false)).collect();
    let barrier = Barrier::new(3);
    let compete = |ending| {
        let store = Store::open(home.path()).unwrap();
        let mut won = Vec::new();
        for id in &jobs {
            for transition in [Dispatch, Claim(MARK.clone()), End(ending)] {
                barrier.wait();
                won.push(transition.apply(&store, id).is_ok_and(Outcome::is_applied));
            }
        }
        won
    };
    let endings = [Failed, Cancelled, Lost];
    let won = thread::scope(|scope| {
        endings.map(|ending| scope.spawn(move || compete(ending))).map(|it| it.join().unwrap())
    });
    for round in 0..jobs.len() * 3 {
        let winners: Vec<_> = (0..3).filter(|&thread| won[thread][round]).collect();
        assert_eq!(winners.len(), 1, "round {round}");
        if round % 3 == 2 {
            assert_eq!(state(&store, &jobs[round / 3]).status, endings[winners[0]]);
        }
    }
}
