//! Operations on jobs and checks.

use std::path::Path;
use std::time::Duration;

use withy_store::{Id, JobSummary, TreeRecord};
use withy_trees::{Error, Result};

use super::Service;
use crate::check::request::{self, NewCheck};
use crate::log::LogReader;
use crate::model::{Check, Launch};
use crate::query::entry::Entry;
use crate::schedule::queue::{self, QueueState, WaitReason};
use crate::state::follower::Follower;
use crate::state::{authority, check, transitions};
use crate::work;
use crate::work::approval::{self, Answer, ApprovalEntry};
use crate::work::launch::plan::{self, Plan};
use crate::work::launch::{self, Launched, direct, retry};
use crate::work::send::{self, NewMessage};
use crate::work::{stop, wait};

impl Service {
    /// The requests that are waiting for an answer; with `all`, the decided ones too.
    pub fn approvals(&self, all: bool) -> Result<Vec<ApprovalEntry>> {
        approval::approvals(&self.cx, all)
    }

    pub fn approval(&self, id: &str) -> Result<ApprovalEntry> {
        approval::find_approval(&self.cx, id)
    }

    /// The last `count` requests that were decided, newest first.
    pub fn settled_approvals(&self, count: u32) -> Result<Vec<ApprovalEntry>> {
        approval::settled_approvals(&self.cx, count)
    }

    /// Answers a pending request.
    pub fn answer(&self, id: &str, answer: &Answer) -> Result<ApprovalEntry> {
        approval::answer(&self.cx, id, answer)
    }

    /// Forgets the remembered answers of the caller's repository, and returns their actions.
    pub fn forget_answers(&self) -> Result<Vec<String>> {
        approval::forget_answers(&self.cx)
    }

    /// Fails if the caller is a job.
    pub fn require_user(&self, what: &str) -> Result<()> {
        authority::require_user(&self.cx, what)
    }

    /// Checks a tree.
    pub fn check(
        &self,
        tree: &TreeRecord,
        new: &NewCheck,
        on_start: impl FnOnce(&Check, LogReader),
    ) -> Result<Check> {
        request::check(&self.cx, tree, new, on_start)
    }

    /// Checks `trees` in parallel, and returns the results in their order.
    pub fn check_all(
        &self,
        trees: &[TreeRecord],
        new: &NewCheck,
        on_end: impl FnMut(&TreeRecord, &Result<Check>),
    ) -> Vec<Result<Check>> {
        request::check_all(&self.cx, trees, new, on_end)
    }

    /// Whether a check of the tree is running.
    pub fn is_being_checked(&self, id: &Id) -> Result<bool> {
        check::is_being_checked(&self.cx, id)
    }

    /// Returns a reader of the raw output of the tree's last check.
    pub fn check_output(&self, tree: &TreeRecord) -> Result<LogReader> {
        request::check_output(&self.cx, tree)
    }

    /// Returns a tree's last check as it is stored.
    pub fn recorded_check(&self, id: &Id) -> Result<Option<Check>> {
        check::recorded_check(self.cx.store(), id)
    }

    /// Returns a follower of the changes to all trees and jobs.
    pub fn follow(&self) -> Follower<'_> {
        Follower::new(&self.cx)
    }

    /// The trees whose job or check may write output now.
    pub fn trees_with_live_output(&self) -> Result<Vec<Id>> {
        let store = self.cx.store();
        Ok([store.active_jobs()?, store.unfinished_checks()?].concat())
    }

    /// Whether a job has ended.
    pub fn has_ended(&self, id: &Id) -> Result<bool> {
        transitions::has_ended(&self.cx, id)
    }

    /// Waits for the jobs and checks of `trees`, for at most `timeout`, and returns their entries.
    pub fn wait(&self, trees: &[TreeRecord], timeout: Option<Duration>) -> Result<Vec<Entry>> {
        wait::wait(&self.cx, trees, timeout)
    }

    /// The trees whose jobs or checks have not ended, or may have left processes.
    pub fn stoppable(&self) -> Result<Vec<TreeRecord>> {
        stop::stoppable(&self.cx)
    }

    /// Asks a tree's job and check to stop, without waiting.
    pub fn request_stop(&self, id: &Id) -> Result<bool> {
        stop::request_stop(&self.cx, id)
    }

    /// Like [`Self::request_stop`] for many at once, so that none starts in the slot of another.
    pub fn request_stops(&self, ids: &[Id]) -> Result<Vec<Result<bool>>> {
        stop::request_stops(&self.cx, ids)
    }

    /// Like [`Self::request_stops`], but leaves alone checks that another caller runs in their
    /// trees.
    pub fn request_job_stops(&self, ids: &[Id]) -> Result<()> {
        stop::request_job_stops(&self.cx, ids)
    }

    /// Waits for a job that was asked to stop, and kills any processes that its runner left.
    pub fn finish_stop(&self, id: &Id) -> Result<()> {
        stop::finish_stop(&self.cx, id)
    }

    /// Recovers each job whose runner has died.
    pub fn recover_jobs(&self) -> Result<Vec<Error>> {
        transitions::recover_jobs(&self.cx)
    }

    /// Returns the launch settings of the convoy or job `name`, without the name and base of that
    /// run.
    pub fn settings_to_reuse(&self, name: &str) -> Result<Launch> {
        retry::settings_to_reuse(&self.cx, name)
    }

    /// Returns the jobs to retry for `names`.
    pub fn jobs_to_retry(&self, names: &[String]) -> Result<Vec<TreeRecord>> {
        retry::jobs_to_retry(&self.cx, names)
    }

    /// Plans another attempt at the job of `tree`: in its convoy, from its base, in a fresh tree.
    pub fn plan_retry(&self, tree: &TreeRecord) -> Result<Plan> {
        retry::plan_retry(&self.cx, tree)
    }

    /// Accepts the loss of `paths` before a message to a direct job, and refuses if other files
    /// would not be saved either.
    pub fn check_loss(&self, tree: &TreeRecord, paths: &[impl AsRef<Path>]) -> Result<()> {
        direct::check_loss(&self.cx, tree, paths)
    }

    /// Records the jobs of `plan` and queues them.
    pub fn launch(&self, plan: &Plan) -> Result<Launched> {
        launch::launch(&self.cx, plan)
    }

    /// Plans a convoy, and makes every check that could refuse it.
    pub fn plan(&self, launch: Launch) -> Result<Plan> {
        plan::plan_launch(&self.cx, launch)
    }

    /// Counts, for each source of `plan`, the uncommitted paths that stay out of its trees.
    pub fn left_behind(&self, plan: &Plan) -> Vec<Option<usize>> {
        plan::left_behind(&self.cx, plan)
    }

    pub fn queue_state(&self) -> Result<QueueState> {
        queue::queue_state(&self.cx)
    }

    /// The queued jobs that have lost their environment.
    pub fn jobs_without_environment(&self) -> Result<Vec<Id>> {
        queue::jobs_without_environment(&self.cx)
    }

    /// Resumes the queued jobs among `trees`, or else all.
    pub fn resume(&self, trees: Option<&[TreeRecord]>) -> Result<Vec<TreeRecord>> {
        work::queue::resume(&self.cx, trees)
    }

    /// The status of `jobs`, for their submitter.
    pub fn poll_submitted(&self, jobs: &[Id]) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
        queue::poll_submitted(&self.cx, jobs)
    }

    /// Sends a job a message: in its running turn if the agent can take it there, else in the next.
    pub fn send(&self, tree: &TreeRecord, new: NewMessage, say: impl Fn(&str)) -> Result<()> {
        send::send(&self.cx, tree, new, say)
    }
}
