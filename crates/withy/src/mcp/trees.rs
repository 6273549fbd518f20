//! The tools for what a job has made.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_jobs::{ApplyMode, Diffstat, NewApply, NewSync, Result};
use withy_trees::RemoveOptions;

use super::tool::{Arguments, Call, Effect, ToolEntry, entry};

const PAGE_BYTES: usize = 32 << 10;

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Diff>(), entry::<Apply>(), entry::<SyncJob>(), entry::<Hold>(), entry::<Discard>()]
}

/// Show all that a job has changed, as a patch. A long one comes in pages.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// The job's name or id.
    job: String,
    /// The `next_offset` of the previous page.
    #[serde(default)]
    offset: usize,
}

/// Bring a job's changes into the checkout that it started from: all of them, or none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    /// The job's name or id.
    job: String,
    /// Make one commit with this message, instead of leaving the changes uncommitted.
    commit_message: Option<String>,
    /// Apply even if the job's check has failed. Set this only if the user wants that.
    #[serde(default)]
    anyway: bool,
}

/// Merge the checkout's current HEAD into a job's worktree, as after a conflict in `apply`. Conflicts
/// go to the job's agent: `wait` for it, then `apply` again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SyncJob {
    /// The job's name or id.
    job: String,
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
        let diff = call.service.diff(&call.service.resolve(Some(&self.job))?)?;
        let mut page = Page { offset: self.offset, total: 0, bytes: Vec::new() };
        diff.write_patch(false, &mut page)?;
        let lines = page.end();
        Ok(json!({
            "patch": String::from_utf8_lossy(&page.bytes[..lines]),
            "next_offset": Some(self.offset.saturating_add(lines)).filter(|&next| next < page.total),
            "diffstat": Diffstat::new(diff.stat()?).shortened(),
            "notes": diff.notes,
        }))
    }
}

impl Arguments for Apply {
    const NAME: &str = "apply";
    const EFFECT: Effect = Effect::Overwrites;

    fn run(self, call: &Call) -> Result<Value> {
        let mut new = NewApply::default();
        new.anyway = self.anyway;
        new.mode = self
            .commit_message
            .map_or(ApplyMode::Uncommitted, |message| ApplyMode::Commit(Some(message)));
        let applied = call.service.apply(&call.service.resolve(Some(&self.job))?, &new)?;
        let (commit, stat) = applied
            .landing
            .map(|landing| (landing.commit, Diffstat::new(landing.files).shortened()))
            .unzip();
        Ok(json!({ "commit": commit.flatten(), "diffstat": stat, "notes": applied.notes }))
    }
}

impl Arguments for SyncJob {
    const NAME: &str = "sync";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (tree, mut new) = (call.service.resolve(Some(&self.job))?, NewSync::default());
        new.advice = self.message;
        let report = call.service.sync(&tree, &new)?;
        let mut shown = call.show(&tree.id, &[])?;
        shown["sync"] = json!(report);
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
        let (service, mut removal) = (&call.service, RemoveOptions::default());
        let tree = service.resolve(Some(&self.job))?;
        removal.discard = true;
        if service.discard_closes(&tree) {
            drop(service.close(&tree)?)
        } else {
            drop(service.remove(&tree, &removal)?)
        }
        call.show(&tree.id, &[])
    }
}
