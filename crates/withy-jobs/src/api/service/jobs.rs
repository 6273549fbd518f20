//! Operations on jobs and checks.

use std::path::Path;

use withy_store::{Id, JobSummary, TreeRecord};
use withy_trees::{Error, Result};

use super::Service;
use crate::api::consent::{self, Consent, Prompt};
use crate::api::launch::{self, LaunchRequest};
use crate::api::send::{self, SendRequest, Sent};
use crate::api::stop::{self, StopRequest, Stopped};
use crate::check::request::{self, CheckRequest};
use crate::log::LogReader;
use crate::model::{Check, Launch};
use crate::query::entry::Entry;
use crate::schedule::queue::{self, QueueState, WaitReason};
use crate::state::follower::{Follower, Update};
use crate::state::{authority, check, transitions};
use crate::work;
use crate::work::approval::{self, Answer, ApprovalEntry};
use crate::work::launch::plan::{self, Plan};
use crate::work::launch::{Launched, retry};

use crate::work::wait::{self, WaitRequest};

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
        request: &CheckRequest,
        on_start: impl FnOnce(&Check, LogReader),
    ) -> Result<Check> {
        request::check(&self.cx, tree, request, on_start)
    }

    /// Checks `trees` in parallel, and returns the results in their order.
    pub fn check_all(
        &self,
        trees: &[TreeRecord],
        request: &CheckRequest,
        on_end: impl FnMut(&TreeRecord, &Result<Check>),
    ) -> Vec<Result<Check>> {
        request::check_all(&self.cx, trees, request, on_end)
    }

    /// The trees of `convoy` that can be checked: those that exist, and whose job has ended.
    pub fn checkable(&self, convoy: &Id) -> Result<Vec<TreeRecord>> {
        request::checkable(&self.cx, convoy)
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

    /// Waits for the jobs and checks of `trees`, and returns their entries. `on_poll` is called
    /// several times a second, so that the caller can report progress.
    pub fn wait(
        &self,
        trees: &[TreeRecord],
        request: WaitRequest,
        on_poll: impl FnMut(&Update) -> Result<()>,
    ) -> Result<Vec<Entry>> {
        wait::wait_with_progress(&self.cx, trees, request, on_poll)
    }

    /// The trees whose jobs or checks have not ended, or may have left processes.
    pub fn stoppable(&self) -> Result<Vec<TreeRecord>> {
        work::stop::stoppable(&self.cx)
    }

    /// Stops the jobs and checks of `trees`, and waits until their processes are gone. Returns a
    /// result for each tree, in their order.
    pub fn stop(
        &self,
        trees: &[TreeRecord],
        request: &StopRequest,
    ) -> Result<Vec<Result<Stopped>>> {
        stop::stop(&self.cx, trees, request)
    }

    /// Stops `jobs` after the caller was cancelled, but not checks that others run in their trees.
    /// Resets the cancellation, and returns the errors of the jobs that may still be running.
    pub fn interrupt(&self, jobs: &[Id]) -> Result<Vec<Error>> {
        stop::interrupt(&self.cx, jobs)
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
    pub fn plan_retry(
        &self,
        tree: &TreeRecord,
        consent: &Consent,
        prompt: Prompt<'_>,
    ) -> Result<Plan> {
        launch::plan_retry(&self.cx, tree, consent, prompt)
    }

    /// Runs `attempt`. If it fails on an untrusted file of the repository at `dir`, asks whether to
    /// trust that file, and tries again.
    pub fn with_trust<T>(
        &self,
        dir: Option<&Path>,
        prompt: Prompt<'_>,
        attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        consent::with_trust(&self.cx, dir, prompt, attempt)
    }

    /// Records the jobs of `plan` and queues them.
    pub fn launch(&self, plan: &Plan) -> Result<Launched> {
        work::launch::launch(&self.cx, plan)
    }

    /// Plans a launch, and makes every check that could refuse it. Nothing is recorded yet.
    pub fn plan(&self, request: &LaunchRequest, prompt: Prompt<'_>) -> Result<Plan> {
        launch::plan(&self.cx, request, prompt)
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

    /// Resumes the queued jobs among the jobs and convoys in `names`, or without names all. Returns
    /// those that were resumed.
    pub fn resume(&self, names: &[String]) -> Result<Vec<Entry>> {
        stop::resume(&self.cx, names)
    }

    /// The status of `jobs`, for their submitter.
    pub fn poll_submitted(&self, jobs: &[Id]) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
        queue::poll_submitted(&self.cx, jobs)
    }

    /// Sends a job a message: in its running turn if the agent can take it there, else in the next.
    /// A removed or closed tree is restored first.
    pub fn send(
        &self,
        tree: &TreeRecord,
        request: SendRequest,
        prompt: Prompt<'_>,
        progress: impl Fn(&str),
    ) -> Result<Sent> {
        send::send(&self.cx, tree, request, prompt, progress)
    }
}
