//! The tools that review, land, hold and discard a job's tree.

use std::io::{self, Write};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_jobs::{
    ApplyMode, ApplyRequest, DiffPart, DiffRequest, Diffstat, Patches, PathFilter, RemoveRequest,
    Result, SyncRequest,
};

use super::tool::{Arguments, Call, Effect, ToolEntry, entry, to_json};

const PAGE_BYTES: usize = 32 << 10;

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

/// A writer that keeps one page of its input.
struct Page {
    offset: usize,
    total: usize,
    bytes: Vec<u8>,
}

impl Page {
    /// Returns how many bytes fit a page as JSON, where one byte can take six. Prefers a line's end.
    fn end(&self) -> usize {
        let (mut end, mut size) = (0, 0);
        for line in self.bytes.split_inclusive(|&byte| byte == b'\n') {
            size += json!(String::from_utf8_lossy(line)).to_string().len();
            if size > PAGE_BYTES {
                return if end > 0 { end } else { PAGE_BYTES / 6 };
            }
            end += line.len();
        }
        end
    }
}

impl Write for Page {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let wanted = bytes.get(self.offset.saturating_sub(self.total)..).unwrap_or_default();
        self.bytes.extend(wanted.iter().take(PAGE_BYTES - self.bytes.len()));
        self.total += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Arguments for Diff {
    const NAME: &str = "diff";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let paths = PathFilter::from_root(self.paths);
        let request = DiffRequest::new(self.turn, self.since.as_deref(), paths)?;
        let response = call.service.diff(&tree, DiffRequest { part: self.part, ..request })?;
        let mut page = Page { offset: self.offset, total: 0, bytes: Vec::new() };
        response.diff.write_patch(false, &mut page)?;
        let end = page.end();
        let mut report = response.report(Patches::None)?;
        report.diffstat = report.diffstat.shortened();
        report.patch = Some(String::from_utf8_lossy(&page.bytes[..end]).into());
        let mut result = to_json(&report);
        let next = self.offset.saturating_add(end);
        result["next_offset"] = json!((next < page.total).then_some(next));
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
