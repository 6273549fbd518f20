//! The host protocol.
//!
//! The host first sends a line with its version. After that, each request gets one response. Both
//! are frames: a line with two lengths, that many bytes of JSON, and that many raw bytes.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::Span;
use withy_agents::{Access, Reviewer};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::{Approval, Id, JobStatus, Name};
use withy_trees::{Bundle, Code, Error, ErrorKind, Hint, TreeRevision, hint};

use crate::log::Position;
use crate::model::{CheckRun, Message, Report, Spec};
use crate::state::usage::Turn;

/// The start of the host's first line, which is the same in every version.
pub(crate) const GREETING: &str = "withy-host ";

/// The rest of that line. The protocol number changes with any type in this file, also between
/// releases.
pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 3)");

/// Files travel in pieces of this size.
pub(crate) const PIECE_BYTES: u64 = 4 << 20;

const MAX_FRAME_BYTES: usize = 128 << 20;

/// The error codes that mean the same here as on the host. Others would make a front end act on
/// this machine, for example by asking to trust a script.
const SHARED_CODES: &[Code] =
    &[Code::Busy, Code::NoAgent, Code::NotReady, Code::UnknownAgent, Code::Unenforceable];

/// A request to the host. Each variant names the type of its response. Job ids are the host's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// `Vec<String>`: these agents, or else the default one, if they are installed.
    Agents { names: Vec<String> },
    /// `()`, unless this directory of the sender's is inside the host's home.
    #[serde(rename = "differ")]
    CheckHome {
        #[serde(rename = "folder")]
        dir: Bytes,
    },
    /// `Bytes`: the first of `paths` that is a repository, with one of `commits` if there are any.
    Find {
        #[serde(rename = "places")]
        paths: Vec<Bytes>,
        #[serde(rename = "landmarks")]
        commits: Vec<Oid>,
        no_setup: bool,
    },
    /// `Vec<Oid>`: those of `commits` that it has.
    Has { repo: Bytes, commits: Vec<Oid> },
    /// `()`. The raw bytes are the next piece of the session's file.
    Put { is_first: bool },
    /// `()`, and that piece of the session's file as raw bytes.
    Get { offset: u64 },
    /// `()`, when the session's file has gone into the repository.
    Unpack {
        repo: Bytes,
        #[serde(rename = "shipment")]
        bundle: Bundle,
    },
    /// `Packed`, whose bundle is the session's file.
    Pack { job: Id, known: Vec<Oid> },
    /// `Bytes`: the path of a file with the raw bytes.
    Attach { name: String },
    /// `Bytes`: the path of the job's tree.
    Start(Box<StartJob>),
    /// `Vec<String>`: notes for the user.
    Send(Box<SendMessage>),
    /// `()`. The sender has all of the job's work, so its tree need not be held any more.
    Release { job: Id },
    /// `()`
    Stop { jobs: Vec<Id> },
    /// `()`, once all processes of an ended job are proven gone.
    EndSurvivors { job: Id },
    /// `()`
    Answer { approval: Id, is_allowed: bool, reason: Option<String> },
    /// `()`
    Reply { approval: Id, answers: Vec<String> },
    /// `bool`: whether the host knows the job. If so, updates cover it until they report its end.
    Watch { job: Id, positions: Positions },
    /// `Updates`, and the new parts of the logs as raw bytes, in the same order.
    #[serde(rename = "news")]
    Updates { may_wait: bool },
}

/// Positions in the activity, the standard output and the standard error.
pub(crate) type Positions = [Position; 3];

/// A job for the host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StartJob {
    pub(crate) id: Id,
    /// Tells a repeated request from another that has the same id.
    pub(crate) token: Id,
    pub(crate) convoy: Id,
    pub(crate) at_once: Option<u32>,
    pub(crate) name: Name,
    pub(crate) repo: Bytes,
    pub(crate) base: Oid,
    pub(crate) carried: bool,
    pub(crate) no_setup: bool,
    /// Only record the job, so that an earlier request that is still in transit starts nothing.
    pub(crate) is_stopped: bool,
    /// With the host's paths for its attachments.
    pub(crate) spec: Spec,
}

/// A message for a job on the host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SendMessage {
    pub(crate) job: Id,
    pub(crate) message: Message,
    /// The current revision of the sender's tree, and the one that it last got from the host.
    pub(crate) edits: Option<(TreeRevision, Option<TreeRevision>)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Packed {
    #[serde(rename = "likeness")]
    pub(crate) revision: TreeRevision,
    pub(crate) notes: Vec<String>,
    #[serde(rename = "shipment")]
    pub(crate) bundle: Bundle,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Updates {
    /// By the host's clock.
    pub(crate) now: Timestamp,
    pub(crate) jobs: Vec<JobUpdate>,
}

/// What has changed about one job.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JobUpdate {
    pub(crate) job: Id,
    #[serde(rename = "standing")]
    pub(crate) state: Option<JobState>,
    pub(crate) approvals: Vec<Approval>,
    pub(crate) logs: Vec<LogExcerpt>,
    /// Sent only after the last of the logs.
    #[serde(rename = "ending")]
    pub(crate) result: Option<Box<JobResult>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobState {
    pub(crate) status: JobStatus,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) access: Access,
    pub(crate) reviewer: Reviewer,
    pub(crate) session: Option<String>,
    pub(crate) turns: Vec<Turn>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LogExcerpt {
    /// Its index in [`Positions`].
    pub(crate) log: usize,
    pub(crate) bytes: usize,
    pub(crate) follows_gap: bool,
    pub(crate) end: Position,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JobResult {
    pub(crate) status: JobStatus,
    pub(crate) ended_at: Timestamp,
    pub(crate) report: Report,
    #[serde(default)]
    pub(crate) commit_message: Option<String>,
    pub(crate) has_tree: bool,
    pub(crate) has_survivors: bool,
    pub(crate) check: Option<CheckRun>,
    /// The end of the check's output.
    pub(crate) check_output: String,
}

/// An [`Error`] as the host sends it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RemoteError {
    exit_code: u8,
    code: String,
    message: String,
    hint: Option<Hint>,
}

impl Request {
    /// A span that names only the kind of request, since its fields hold tasks and messages.
    pub(crate) fn span(&self) -> Span {
        let kind = match self {
            // It is sent five times a second.
            Self::Updates { .. } => return Span::none(),
            Self::Agents { .. } => "agents",
            Self::CheckHome { .. } => "differ",
            Self::Find { .. } => "find",
            Self::Has { .. } => "has",
            Self::Put { .. } => "put",
            Self::Get { .. } => "get",
            Self::Unpack { .. } => "unpack",
            Self::Pack { .. } => "pack",
            Self::Attach { .. } => "attach",
            Self::Start(_) => "start",
            Self::Send(_) => "send",
            Self::Release { .. } => "release",
            Self::Stop { .. } => "stop",
            Self::EndSurvivors { .. } => "end_survivors",
            Self::Answer { .. } => "answer",
            Self::Reply { .. } => "reply",
            Self::Watch { .. } => "watch",
        };
        tracing::debug_span!("request", kind)
    }
}

impl From<Error> for RemoteError {
    fn from(error: Error) -> Self {
        let exit_code = match error.kind {
            ErrorKind::Failed => 1,
            ErrorKind::Usage => 2,
            ErrorKind::Refused => 3,
        };
        Self { exit_code, code: error.code.to_string(), message: error.message, hint: error.hint }
    }
}

impl RemoteError {
    pub(crate) fn into_error(self, host: &str) -> Error {
        let code = self
            .code
            .parse()
            .ok()
            .filter(|code| SHARED_CODES.contains(code))
            .unwrap_or(Code::OnHost);
        let message = format!("on {host}: {}", self.message);
        let mut error = match self.exit_code {
            2 => Error::usage(code, message),
            3 => Error::refused(code, message),
            _ => Error::failed(code, message),
        };
        error.hint = self.hint.map(|hint| hint![format!("on {host}: "), hint]);
        error
    }
}

pub(crate) fn frame(value: &impl Serialize, raw: &[u8]) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    Ok([format!("{} {}\n", json.len(), raw.len()).as_bytes(), &json, raw].concat())
}

/// Parses the header line of a frame.
pub(crate) fn parse_header(line: &[u8]) -> io::Result<(usize, usize)> {
    let read = || {
        let (json, raw) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
        let (json, raw): (usize, usize) = (json.parse().ok()?, raw.parse().ok()?);
        (json.checked_add(raw)? <= MAX_FRAME_BYTES).then_some((json, raw))
    };
    read().ok_or_else(|| io::Error::other("something other than Withy writes to the connection"))
}

/// Replaces a leading `~` of `path` with `home`.
pub(crate) fn expand_home(path: &Bytes, home: Option<&std::ffi::OsStr>) -> PathBuf {
    match (path.as_path().strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => path.as_path().into(),
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        use super::{Packed, RemoteError, Request, Updates};
        use crate::model::formats::assert_json;
        assert_json::<Request>("jobs/host-request");
        assert_json::<Result<Packed, RemoteError>>("jobs/host-reply-pack");
        assert_json::<Result<Updates, RemoteError>>("jobs/host-reply-news");
        assert_json::<Result<(), RemoteError>>("jobs/host-reply-error");
    }
}
