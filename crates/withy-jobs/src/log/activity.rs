//! A job's activity: what its agent did and what Withy did, one JSON line each.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::Event;
use withy_store::Id;
use withy_trees::Result;

use super::segments::{Chunk, Log, LogReader, LogWriter};
use crate::context::Context;

pub(super) const NAME: &str = "activity";

/// One line of activity.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Activity {
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub what: ActivityKind,
}

/// Who a line of activity is from, and its content.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Happening")]
pub enum ActivityKind {
    Withy(String),
    Agent(Event),
}

#[derive(Debug)]
pub(crate) struct ActivityWriter(LogWriter);

/// Reads a job's activity from the beginning, and continues as it grows.
#[derive(Debug)]
pub struct ActivityReader {
    log: LogReader,
    unread: Vec<u8>,
}

impl Activity {
    fn now(what: ActivityKind) -> Self {
        Self { at: Timestamp::now(), what }
    }
}

impl ActivityWriter {
    pub(crate) fn open(dir: &Path) -> io::Result<Self> {
        Log::new(dir, NAME).append().map(Self)
    }

    pub(crate) fn write(&mut self, what: ActivityKind) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Activity::now(what))?;
        line.push(b'\n');
        self.0.write(&line)
    }
}

impl ActivityReader {
    /// The next line, or `None` if all activity so far has been read.
    pub fn next_activity(&mut self) -> Result<Option<Activity>> {
        let own = |text: &str| Some(Activity::now(ActivityKind::Withy(text.into())));
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let activity = serde_json::from_slice(&self.unread[..end]).ok();
                self.unread.drain(..=end);
                return Ok(activity.or_else(|| own("a damaged line of the log is left out here")));
            }
            match self.log.next_chunk()? {
                Some(Chunk::Bytes(bytes)) => self.unread.extend(bytes),
                Some(Chunk::Gap) => return Ok(own("output is left out here, to bound the log")),
                None => return Ok(None),
            }
        }
    }
}

pub(crate) fn activity(cx: &Context, id: &Id) -> Result<ActivityReader> {
    cx.require_job(id)?;
    let log = Log::new(&cx.home().data(id), NAME).read();
    Ok(ActivityReader { log, unread: Vec::new() })
}

/// Why a job did not succeed, as a last line for its activity. It comes from the job's record,
/// since a runner that dies writes no such line.
pub(crate) fn cause(cx: &Context, id: &Id) -> Result<Option<Activity>> {
    let job = cx.require_job(id)?;
    let cause = job.report.and_then(|report| report.error).zip(job.ended_at);
    Ok(cause.map(|(failure, at)| Activity {
        at,
        what: ActivityKind::Withy(format!("cause: {}", failure.message)),
    }))
}
