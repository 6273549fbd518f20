//! Operations that read records and logs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use withy_agents::Stream;
use withy_store::{Approval, Event, Id, Outline, TreeRecord};
use withy_trees::Result;

use super::Service;
use crate::api::trees::{self, ListRequest};
use crate::log::{
    Activity, ActivityReader, Cursor, LogReader, Transcript, Window, activity, segments, window,
};
use crate::query::blocker::{self, Blocker};
use crate::query::board::{self, Board, Workload};
use crate::query::choice::{self, Choice, Selection};
use crate::query::compare::{self, Compared};
use crate::query::convoy::{self, ConvoyEntry};
use crate::query::entry::{self, Entry, Recorded};
use crate::query::resolve;
use crate::state::usage::Totals;

impl Service {
    pub fn activity(&self, id: &Id) -> Result<ActivityReader> {
        activity::activity(&self.cx, id)
    }

    /// Why a job did not succeed, as a last line for its activity.
    pub fn cause(&self, id: &Id) -> Result<Option<Activity>> {
        activity::cause(&self.cx, id)
    }

    /// Sorts the jobs that match every word of `search` into sections.
    pub fn board(&self, search: &str) -> Result<Board> {
        board::board(&self.cx, search)
    }

    pub fn workload(&self) -> Result<Workload> {
        board::workload(self.cx.store())
    }

    /// What each of `trees` waits for, if anything. This reads no working files.
    pub fn blockers(&self, trees: &[Id]) -> Result<HashMap<Id, Vec<Blocker>>> {
        blocker::blockers(&self.cx, trees)
    }

    /// Selects the trees for `names`, with one for each repository of a convoy.
    pub fn choose(&self, names: &[String], choice: &Choice) -> Result<Selection> {
        choice::choose(&self.cx, names, choice)
    }

    /// Compares the trees that `names` select, best first.
    pub fn compare(&self, names: &[String]) -> Result<Vec<Compared>> {
        compare::compare(&self.cx, names)
    }

    /// Parses `name` as the id of an existing convoy.
    pub fn convoy_id(&self, name: &str) -> Result<Option<Id>> {
        convoy::convoy_id(self.cx.store(), name)
    }

    /// The task of a convoy, or its command as one would type it.
    pub fn task_of(&self, convoy: &Id) -> Result<String> {
        convoy::task_of(&self.cx, convoy)
    }

    /// The convoy `id`, with all its jobs checked against the disk.
    pub fn convoy(&self, id: &Id) -> Result<ConvoyEntry> {
        convoy::convoy_entry(&self.cx, id)
    }

    /// What is stored about a tree.
    pub fn recorded(&self, tree: TreeRecord) -> Result<Recorded> {
        entry::recorded(&self.cx, tree)
    }

    /// The entry of one tree, checked against the disk.
    pub fn entry(&self, id: &Id) -> Result<Entry> {
        entry::measured_entry(&self.cx, id)
    }

    /// Lists trees with their jobs, checked against the disk.
    pub fn list(&self, request: &ListRequest) -> Result<Vec<Entry>> {
        trees::list(&self.cx, request)
    }

    /// Short records of the trees that match every word of `search`, newest first.
    pub fn outlines(&self, search: &str) -> Result<Vec<Outline>> {
        Ok(self.cx.store().outlines(search)?)
    }

    /// What has happened to a tree, oldest first.
    pub fn events(&self, id: &Id) -> Result<Vec<Event>> {
        Ok(self.cx.store().events(id)?)
    }

    /// The requests that wait for an answer, without their jobs' names.
    pub fn open_requests(&self) -> Result<Vec<Approval>> {
        Ok(self.cx.store().approvals(false)?)
    }

    /// The trees whose checks have not ended.
    pub fn unfinished_checks(&self) -> Result<Vec<Id>> {
        Ok(self.cx.store().unfinished_checks()?)
    }

    /// Compares `tree` with the newest other trees of its repository.
    pub fn conflicts(&self, tree: &TreeRecord) -> Result<Vec<Compared>> {
        trees::conflicts(&self.cx, tree)
    }

    /// The time and usage of all turns of a convoy.
    pub fn convoy_totals(&self, id: &Id) -> Result<Totals> {
        Totals::of_convoy(self.cx.store(), id)
    }

    /// The convoys that were launched last, newest first.
    pub fn recent_convoys(&self, limit: u32) -> Result<Vec<Id>> {
        Ok(self.cx.store().recent_convoys(limit)?)
    }

    /// The source checkouts that were used last, newest first.
    pub fn recent_sources(&self, limit: u32) -> Result<Vec<PathBuf>> {
        Ok(self.cx.store().recent_sources(limit)?)
    }

    /// The root of the caller's repository, if the caller is in one.
    pub fn current_repository_root(&self) -> Option<PathBuf> {
        trees::current_repository_root(&self.cx)
    }

    /// The local branches, remote branches and tags of the repository at `dir`.
    pub fn bases(&self, dir: &Path) -> Result<[Vec<String>; 3]> {
        self.cx.trees.bases(&self.cx.trees.discover(dir)?)
    }

    /// Measures a tree's disk use, if it is on the disk.
    pub fn size_of(&self, tree: &TreeRecord) -> Option<u64> {
        self.cx.trees.disk_use(tree)
    }

    /// The size of a removed tree's snapshot, if it has a readable one.
    pub fn saved_bytes(&self, id: &Id) -> Option<u64> {
        trees::saved_bytes(&self.cx, id)
    }

    /// When a tree that was last used at `used_at` counts as idle.
    pub fn idle_from(&self, used_at: Timestamp) -> Timestamp {
        self.cx.trees.idle_from(used_at)
    }

    /// The current entries of `trees`.
    pub fn entries_of(&self, trees: &[TreeRecord]) -> Result<Vec<Entry>> {
        entry::entries_of(&self.cx, trees)
    }

    /// The stored entries of those `ids` that still exist, without reading any tree.
    pub fn entries_as_recorded(&self, ids: &[Id]) -> Result<Vec<Entry>> {
        entry::entries_as_recorded(&self.cx, ids)
    }

    /// What a job's program printed on `stream`, unchanged.
    pub fn raw_log(&self, id: &Id, stream: Stream) -> Result<LogReader> {
        segments::raw_log(&self.cx, id, stream)
    }

    /// The tree that `name` means: an id, a name in the current repository, or a name that is
    /// unique anywhere.
    pub fn resolve(&self, name: Option<&str>) -> Result<TreeRecord> {
        resolve::resolve(&self.cx, name)
    }

    /// Like [`Self::resolve`] for several names, each of which may also be a convoy's id.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<TreeRecord>> {
        resolve::resolve_all(&self.cx, names)
    }

    /// The live trees that are not held, newest first: a job's tree may be the source of later
    /// ones.
    pub fn trees_not_held(&self) -> Result<Vec<TreeRecord>> {
        resolve::trees_not_held(self.cx.store())
    }

    /// A piece of what a job's program or a tree's last check has printed, unchanged.
    pub fn transcript(
        &self,
        id: &Id,
        which: Transcript,
        cursor: Cursor,
    ) -> Result<Window<Vec<u8>>> {
        window::transcript(self.cx.home(), id, which, cursor)
    }

    /// Whole lines of a job's activity, each with its position.
    pub fn activity_at(&self, id: &Id, cursor: Cursor) -> Result<Window<Vec<(u64, Activity)>>> {
        window::activity_at(self.cx.home(), id, cursor)
    }

    /// The last line of a job's activity, unless it is unusually long.
    pub fn last_activity(&self, id: &Id) -> Option<Activity> {
        window::last_activity(self.cx.home(), id)
    }

    /// A number that changes whenever one of a tree's logs grows.
    pub fn output_version(&self, id: &Id) -> u64 {
        window::output_version(self.cx.home(), id)
    }
}
