//! Finding the targets of trees that have none on record: older ones, and those that `doctor`
//! has salvaged.
//!
//! The reflogs tell which branch the source was on, and where each branch was, when a tree got its
//! base. Where they have expired, ancestry decides.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use withy_git::{Git, Oid, ReflogEntry};
use withy_os::LogFailure;
use withy_store::TreeRecord;

use crate::base::{Context, Result};
use crate::tree::{self, Base, InRepo};

/// A repository that takes longer for one tree is left to the next command.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a source remembers of its branches.
struct Reflogs {
    /// The branch that it is on now.
    current: Option<String>,
    main: Option<String>,
    head: Vec<ReflogEntry>,
    branches: Vec<ReflogEntry>,
}

/// Gives the trees of an older home their targets. Those of a repository that cannot be read now
/// get them later.
pub(crate) fn fill_targets(cx: &Context) -> Result<()> {
    let mut sources = BTreeMap::new();
    for old in cx.store.untargeted()? {
        let Some(record) = cx.store.tree(&old.tree)?.filter(TreeRecord::has_base) else {
            cx.store.fill_target(&old.tree, None)?;
            continue;
        };
        if !record.repo.is_dir() {
            continue;
        }
        let git = cx.git.within(TIMEOUT).in_repo_of(&record);
        let read = || Reflogs::read(&git, &record).or_debug("cannot read a source's reflogs");
        let Some(reflogs) = sources.entry(record.source.clone()).or_insert_with(read) else {
            continue;
        };
        // A base such as `HEAD` or `@{upstream}` may mean another branch by now.
        let named = old.named_base.filter(|base| base != "HEAD" && !base.contains('@'));
        let named = named.and_then(|base| tree::branch_named(&git, &base).ok()?);
        let found = named.or_else(|| reflogs.branch_of_base(&git, &record, old.based_at));
        if git.cancel().check().is_ok() {
            let own = reflogs.checked_out_at(old.based_at).map(String::from);
            let target = tree::target_for(&cx.store, &record.repo, found, own)?;
            cx.store.fill_target(&record.id, target.as_deref())?;
        }
    }
    Ok(())
}

/// Returns the likely target of a tree whose record was lost.
pub(super) fn guess_target(git: &Git, record: &TreeRecord) -> Option<String> {
    let git = git.within(TIMEOUT).in_repo_of(record);
    let reflogs = Reflogs::read(&git, record).or_debug("cannot read a source's reflogs")?;
    reflogs.branch_of_base(&git, record, record.created_at)
}

impl Reflogs {
    /// `git` runs in the repository of `record`.
    fn read(git: &Git, record: &TreeRecord) -> Result<Self> {
        let is_there = git.discover(&record.source).is_ok_and(|it| it.common_dir == record.repo);
        let source = if is_there { git.in_dir(&record.source) } else { git.clone() };
        Ok(Self {
            current: tree::branch_of(&source.head()?).map(Into::into),
            main: tree::main_branch(git)?.map(|main| main.branch),
            head: source.head_reflog()?,
            branches: git.branch_reflogs()?,
        })
    }

    /// Returns the branch that had the base of `record` at `time`, or else the source's.
    fn branch_of_base(&self, git: &Git, record: &TreeRecord, time: Timestamp) -> Option<String> {
        let own = self.checked_out_at(time);
        let Ok(base) = Base::read(git, &record.base) else { return own.map(Into::into) };
        let at_base = self.branches_at(&base.start, time);
        let at_base = || at_base.iter().copied().filter(|&it| Some(it) != record.branch.as_deref());
        let likely = || own.into_iter().chain(self.main.as_deref());
        let has_base = |branch: &&str| {
            let tip = tree::find_target(git, branch).ok().flatten();
            tip.is_some_and(|tip| git.is_ancestor(&base.start, &tip.commit).unwrap_or(false))
        };
        likely()
            .find(|&branch| at_base().any(|other| other == branch))
            .or_else(|| at_base().find(|branch| !branch.starts_with("withy")))
            .or_else(|| likely().find(has_base))
            .or(own)
            .map(Into::into)
    }

    /// Returns the branch that the source was on at `time`: the one that it left next.
    fn checked_out_at(&self, time: Timestamp) -> Option<&str> {
        let later = self.head.iter().rev().filter(|entry| entry.time > time.as_second());
        let left = later
            .filter_map(|entry| entry.message.strip_prefix("checkout: moving from "))
            .find_map(|rest| rest.split(' ').next());
        match left {
            // A detached HEAD is logged as its commit.
            Some(left) => Oid::parse(left.as_bytes()).is_none().then_some(left),
            None => self.current.as_deref(),
        }
    }

    /// Returns the branches whose tip was `commit` at `time`.
    fn branches_at(&self, commit: &Oid, time: Timestamp) -> Vec<&str> {
        let mut tips = BTreeMap::new();
        for entry in self.branches.iter().filter(|entry| entry.time <= time.as_second()) {
            tips.entry(&entry.name).or_insert(&entry.commit);
        }
        tips.retain(|_, tip| *tip == commit);
        tips.into_keys().filter_map(|name| name.strip_prefix("refs/heads/")).collect()
    }
}
