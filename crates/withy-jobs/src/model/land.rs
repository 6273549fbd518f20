//! A run of `land`: what it is to do, and how each tree has fared.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{Code, Error, ErrorKind, Hint};

use super::check_plan::CheckPlan;

/// A run of `land`, validated and put in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct LandPlan {
    pub(crate) id: Id,
    pub(crate) queues: Vec<Queue>,
    pub(crate) fixes: u32,
    pub(crate) keep_commits: bool,
    pub(crate) anyway: bool,
    /// How many trees are tried at once.
    pub(crate) limit: NonZeroUsize,
    /// What was named, and cannot land.
    #[serde(skip)]
    pub(crate) refused: Vec<LandResult>,
}

/// The trees for one branch of one repository, in the order in which they land.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub(crate) target: String,
    pub(crate) members: Vec<Member>,
    /// Whether all of them are jobs that ran without a fence.
    pub(crate) is_unfenced: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) tree: Id,
    /// The user's message for its commit.
    pub(crate) message: Option<String>,
    pub(crate) check: Option<LandCheck>,
    /// The tree whose commits it was started from, if the target lacks those.
    pub(crate) builds_on: Option<Id>,
}

/// A check, and the subdirectory that it runs in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LandCheck {
    pub(crate) plan: CheckPlan,
    pub(crate) subdir: Bytes,
}

/// How one tree has fared in a run of `land`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LandResult {
    /// None if a convoy has no tree to land in this repository.
    pub id: Option<Id>,
    pub name: Option<Name>,
    pub repo: String,
    pub target: Option<String>,
    pub outcome: LandOutcome,
    /// Its commits, oldest first.
    pub commits: Vec<LandedCommit>,
    /// The commands that those have passed, or in a dry run have to pass.
    pub checks: Vec<String>,
    /// Why it was left out.
    pub error: Option<LandError>,
    /// The files in which it conflicts.
    pub conflicts: Vec<Bytes>,
    /// The trees before it in this run that it conflicts with, or fails a check with.
    pub clashes_with: Vec<Id>,
    /// The end of the failed check's output.
    pub output: Option<String>,
    /// How many times it was sent back to its agent.
    pub fixes: u32,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LandOutcome {
    /// It waits in a run that has not ended.
    Queued,
    /// A dry run has found no conflict.
    Planned,
    Landed,
    /// It has nothing that its target lacks.
    UpToDate,
    LeftOut,
    Undone,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LandedCommit {
    /// None in a dry run.
    pub commit: Option<Oid>,
    pub message: String,
}

/// An [`Error`] as it is stored and shown.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LandError {
    /// A stable code for programs.
    pub code: String,
    pub message: String,
    pub hint: Option<Hint>,
    #[serde(skip)]
    kind: Option<ErrorKind>,
}

impl LandPlan {
    /// The trees that are to land, in order, each with the message that the user has given for it.
    pub fn messages(&mut self) -> impl Iterator<Item = (&Id, &mut Option<String>)> {
        let members = self.queues.iter_mut().flat_map(|queue| &mut queue.members);
        members.map(|member| (&member.tree, &mut member.message))
    }
}

impl LandCheck {
    /// What tells this check from others. A timeout does not.
    pub(crate) fn key(&self) -> (&[Bytes], &Bytes) {
        (&self.plan.args, &self.subdir)
    }
}

impl LandResult {
    pub(crate) fn new(tree: &TreeRecord, outcome: LandOutcome) -> Self {
        Self {
            id: Some(tree.id.clone()),
            name: Some(tree.name.clone()),
            target: tree.target.clone(),
            ..Self::in_repo(tree.source.display().to_string(), outcome)
        }
    }

    pub(crate) fn in_repo(repo: String, outcome: LandOutcome) -> Self {
        Self {
            id: None,
            name: None,
            repo,
            target: None,
            outcome,
            commits: Vec::new(),
            checks: Vec::new(),
            error: None,
            conflicts: Vec::new(),
            clashes_with: Vec::new(),
            output: None,
            fixes: 0,
            notes: Vec::new(),
        }
    }

    pub(crate) fn left_out(self, Error { kind, code, message, hint, .. }: Error) -> Self {
        let error = LandError { code: code.to_string(), message, hint, kind: Some(kind) };
        Self { outcome: LandOutcome::LeftOut, error: Some(error), ..self }
    }
}

impl From<&LandError> for Error {
    fn from(stored: &LandError) -> Self {
        let code = stored.code.parse().unwrap_or(Code::Internal);
        let mut error =
            Self::failed(code, &stored.message).with_kind(stored.kind.unwrap_or(ErrorKind::Failed));
        error.hint = stored.hint.clone();
        error
    }
}
