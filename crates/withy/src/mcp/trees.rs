//! The tools that review, land, hold and discard a job's tree.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_jobs::{
    ApplyMode, ApplyRequest, DiffPart, DiffRequest, Diffstat, Patches, PathFilter, RemoveRequest,
    Result, SyncRequest,
};

use super::page::Page;
use super::tool::{Arguments, Call, Effect, ToolEntry, entry, to_json, truncate_to_fit};

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Diff>(), entry::<Apply>(), entry::<SyncJob>(), entry::<Hold>(), entry::<Discard>()]
}

/// Show everything that a job has changed, as a patch. A long one comes in pages. For a direct job,
/// the result also has the size of its `committed`, `staged` and `unstaged` parts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// The job's name or id.
    job: String,
    /// Show only what this turn changed, counting from 1.
    turn: Option<u32>,
    /// Show what has changed since the snapshot with this id, such as the `snapshot` of an earlier
    /// result.
    since: Option<String>,
    /// Show only these files and directories, given from the repository's root.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// The `next_offset` of the previous page.
    #[serde(default)]
    offset: usize,
    /// For a direct job, show only this part of its changes.
    #[schemars(with = "Option<String>", extend("enum" = ["committed", "staged", "unstaged", null]))]
    part: Option<DiffPart>,
}

/// Bring a job's changes into the checkout that it started from: all of them, or none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    /// The job's name or id.
    job: String,
    /// Apply only these files and directories, given from the repository's root. A later call
    /// brings the rest.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// Make one commit with this message, instead of leaving the changes uncommitted.
    commit_message: Option<String>,
    /// Apply even if the job's check has failed. Set this only if the user wants that.
    #[serde(default)]
    anyway: bool,
}

/// Merge the branch that a job is meant for into its worktree, as after a conflict in `apply`. Conflicts
/// go to the job's agent: `wait` for it, then `apply` again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SyncJob {
    /// The job's name or id.
    job: String,
    /// Another branch or commit to merge. A branch becomes the job's target.
    onto: Option<String>,
    /// Extra instructions for the agent, if there are conflicts.
    message: Option<String>,
}

/// Protect a job's worktree from automatic cleanup, or release it again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Hold {
    /// The job's name or id.
    job: String,
    #[serde(default)]
    release: bool,
}

/// Remove a job's worktree and branch. A snapshot is kept, and `message` brings both back. Where
/// the user has enabled closing, this pushes the job's history and keeps its branch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Discard {
    /// The job's name or id.
    job: String,
}

impl Arguments for Diff {
    const NAME: &str = "diff";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let paths = PathFilter::from_root(self.paths);
        let request = DiffRequest::new(self.turn, self.since.as_deref(), paths)?;
        let response = call.service.diff(&tree, DiffRequest { part: self.part, ..request })?;
        let mut report = response.report(Patches::None)?;
        report.diffstat = report.diffstat.shortened();
        // A client cuts the whole result, so all else in it takes room from the patch.
        let max_bytes = call.client.page_bytes;
        let mut result = truncate_to_fit(to_json(&report), max_bytes / 3);
        // This reserves room for the longest offset.
        result["next_offset"] = json!(usize::MAX);
        let mut page = Page::new(self.offset, max_bytes.saturating_sub(result.to_string().len()));
        response.diff.write_patch(false, &mut page)?;
        let (patch, next_offset) = page.finish();
        (result["patch"], result["next_offset"]) = (json!(patch), json!(next_offset));
        Ok(result)
    }
}

impl Arguments for Apply {
    const NAME: &str = "apply";
    const EFFECT: Effect = Effect::Overwrites;

    fn run(self, call: &Call) -> Result<Value> {
        let mode = self
            .commit_message
            .map_or(ApplyMode::Uncommitted, |message| ApplyMode::Commit(Some(message)));
        let request = ApplyRequest {
            mode,
            paths: PathFilter::from_root(self.paths),
            anyway: self.anyway,
            warn_if_partial: true,
            ..ApplyRequest::default()
        };
        let mut applied = call.service.apply(&call.service.resolve(Some(&self.job))?, &request)?;
        applied.diffstat = applied.diffstat.map(Diffstat::shortened);
        Ok(to_json(&applied))
    }
}

impl Arguments for SyncJob {
    const NAME: &str = "sync";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let request = SyncRequest { onto: self.onto, by_hand: false, advice: self.message };
        let report = call.service.sync(&tree, &request)?;
        let mut shown = call.show(&tree.id, &[])?;
        shown["sync"] = to_json(&report);
        Ok(shown)
    }
}

impl Arguments for Hold {
    const NAME: &str = "hold";
    const EFFECT: Effect = Effect::Sets;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        call.service.hold(&tree, !self.release)?;
        call.show(&tree.id, &[])
    }
}

impl Arguments for Discard {
    const NAME: &str = "discard";
    const EFFECT: Effect = Effect::Closes;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let request = RemoveRequest { discard: true, ..RemoveRequest::default() };
        let mut result = to_json(&call.service.remove(&tree, &request)?);
        // Every job in a result has these, though a discarded one can have no request.
        result["approvals"] = json!([]);
        result["notes"] = json!([]);
        Ok(result)
    }
}
