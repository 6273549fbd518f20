//! Showing what a tree has changed.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_store::TreeRecord;
use withy_trees::{
    Action, Code, Diff, Error, Fingerprint, Hint, Result, Span, TreeKind, Verb, hint,
};

use crate::context::Context;
use crate::model::Diffstat;
use crate::query::paths::PathFilter;
use crate::work::location;

#[derive(Debug, Clone, Default)]
pub struct DiffRequest {
    pub span: Span,
    /// Show only these files and directories.
    pub paths: PathFilter,
    /// Show only this part of a direct job's changes.
    pub part: Option<DiffPart>,
    /// Show what an apply would bring, without asking a remote job's host for newer changes.
    pub local: bool,
}

/// A part of a direct job's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DiffPart {
    Committed,
    Staged,
    Unstaged,
}

/// A tree's changes as of one moment.
#[derive(Debug)]
#[non_exhaustive]
pub struct DiffResponse {
    /// The whole diff, or the requested part.
    pub diff: Diff,
    /// The fingerprint of the whole diff, even if only a part or some paths were requested.
    pub fingerprint: Fingerprint,
    pub notes: Vec<Hint>,
}

/// Which patches a [`DiffReport`] includes.
#[derive(Debug, Clone, Copy)]
pub enum Patches {
    None,
    All,
    /// All of them, but one of more bytes than this is an error.
    UpTo(usize),
}

/// A diff as data.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiffReport {
    pub diffstat: Diffstat,
    /// A patch for `git apply`, unless it was left out.
    pub patch: Option<String>,
    pub notes: Vec<Hint>,
    /// For a direct job, what it has committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed: Option<PartReport>,
    /// For a direct job, what it has staged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<PartReport>,
    /// For a direct job, what it has left unstaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unstaged: Option<PartReport>,
}

/// One part of a direct job's changes.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PartReport {
    pub diffstat: Diffstat,
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<CommitSummary>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CommitSummary {
    pub id: Oid,
    pub subject: String,
}

/// A writer that collects a patch, and fails once it would exceed its limit.
struct LimitedPatch {
    bytes: Vec<u8>,
    limit: usize,
    is_too_large: bool,
}

pub(crate) fn diff(cx: &Context, tree: &TreeRecord, request: DiffRequest) -> Result<DiffResponse> {
    let paths = request.paths.resolve(tree)?;
    let on_host = || if request.local { Ok(None) } else { location::diff_on_host(cx, tree) };
    let mut diff = cx.trees.review(tree, &request.span, &on_host)?;
    let fingerprint = Fingerprint::of_diff(tree, &diff);
    let mut notes = std::mem::take(&mut diff.notes);
    // A direct job with no saved turn has an empty diff, which stands for each of its parts.
    let has_no_turn = diff.parts.is_empty()
        && TreeKind::of(tree) == TreeKind::Direct
        && request.span == Span::All;
    if let Some(wanted) = request.part
        && !has_no_turn
    {
        let Some(index) = diff.parts.iter().position(|part| part.name == wanted.as_str()) else {
            let message = format!("the diff of {} has no part `{}`", tree.name, wanted.as_str());
            return Err(Error::usage(Code::Usage, message)
                .hint("only a direct job's has parts, as a whole or for a turn that has ended"));
        };
        diff = diff.parts.swap_remove(index).diff;
    }
    if !paths.is_empty() {
        cx.trees.narrow(tree, &mut diff, &paths)?;
        notes.append(&mut diff.notes);
    }
    // Notes are in the stored form, in which a host sends them too.
    let notes = notes.iter().map(|note| Hint::from_stored(note)).collect();
    Ok(DiffResponse { diff, fingerprint, notes })
}

impl DiffRequest {
    /// Asks for the whole diff, a `turn`, or the time `since` a snapshot, at `paths`.
    pub fn new(turn: Option<u32>, since: Option<&str>, paths: PathFilter) -> Result<Self> {
        let span = match (turn, since) {
            (None, None) => Span::All,
            (Some(number), None) => Span::Turn(number),
            (None, Some(id)) => Span::Since(id.parse().map_err(|_| {
                Error::usage(Code::UnknownSnapshot, format!("`{id}` is not the id of a snapshot"))
                    .hint(hint![Action::from(Verb::Snapshots), " lists them"])
            })?),
            (Some(_), Some(_)) => {
                return Err(Error::usage(Code::Usage, "give a turn or a snapshot, and not both"));
            }
        };
        Ok(Self { span, paths, ..Self::default() })
    }
}

impl DiffPart {
    pub const ALL: [Self; 3] = [Self::Committed, Self::Staged, Self::Unstaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Committed => "committed",
            Self::Staged => "staged",
            Self::Unstaged => "unstaged",
        }
    }
}

impl DiffResponse {
    pub fn report(&self, patches: Patches) -> Result<DiffReport> {
        let part = |wanted: DiffPart| {
            let part = self.diff.parts.iter().find(|part| part.name == wanted.as_str());
            part.map(|part| {
                let commits = part.commits.iter().cloned();
                Ok::<_, Error>(PartReport {
                    diffstat: Diffstat::new(part.diff.stat()?),
                    patch: patch(&part.diff, patches)?,
                    commits: commits.map(|(id, subject)| CommitSummary { id, subject }).collect(),
                })
            })
            .transpose()
        };
        Ok(DiffReport {
            diffstat: Diffstat::new(self.diff.stat()?),
            patch: patch(&self.diff, patches)?,
            notes: self.notes.clone(),
            committed: part(DiffPart::Committed)?,
            staged: part(DiffPart::Staged)?,
            unstaged: part(DiffPart::Unstaged)?,
        })
    }
}

fn patch(diff: &Diff, patches: Patches) -> Result<Option<String>> {
    let limit = match patches {
        Patches::None => return Ok(None),
        Patches::All => usize::MAX,
        Patches::UpTo(limit) => limit,
    };
    let mut patch = LimitedPatch { bytes: Vec::new(), limit, is_too_large: false };
    let written = diff.write_patch(true, &mut patch);
    if patch.is_too_large {
        let message = format!("the patch is larger than {} MiB", limit >> 20);
        return Err(Error::failed(Code::TooLargePatch, message)
            .hint(hint!["use ", Action::from(Verb::Diff).in_terminal()]));
    }
    written.map(|()| Some(String::from_utf8_lossy(&patch.bytes).into()))
}

impl Write for LimitedPatch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_too_large |= self.bytes.len() + bytes.len() > self.limit;
        if self.is_too_large {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
