//! A job's activity, standard output and standard error. A full disk loses lines, but does not fail
//! the job.

use std::io;
use std::path::Path;

use withy_agents::{Event, Stream};
use withy_trees::{IoContext, Result};

use crate::agent::fence::Denials;
use crate::log::{ActivityKind, ActivityWriter, Log, LogWriter};

#[derive(Debug)]
pub(super) struct Logs {
    activity: ActivityWriter,
    stdout: LogWriter,
    stderr: LogWriter,
    first_error: Option<io::Error>,
    denials: Denials,
}

impl Logs {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let open = || {
            Ok(Self {
                activity: ActivityWriter::open(dir)?,
                stdout: Log::raw(dir, Stream::Stdout).append()?,
                stderr: Log::raw(dir, Stream::Stderr).append()?,
                first_error: None,
                denials: Denials::default(),
            })
        };
        open().at("open the logs in", dir)
    }

    /// Adds one of Withy's own lines.
    pub(super) fn say(&mut self, text: impl Into<String>) {
        let written = self.activity.write(ActivityKind::Withy(text.into()));
        self.note(written);
    }

    pub(super) fn event(&mut self, event: Event) {
        match &event {
            Event::Output { text } => self.denials.read(text),
            Event::Finished { ok: false, output } => self.denials.read(&format!("{output}\n")),
            _ => {}
        }
        let written = self.activity.write(ActivityKind::Agent(event));
        self.note(written);
    }

    pub(super) fn raw(&mut self, stream: Stream, bytes: &[u8]) {
        let log = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        let written = log.write(bytes);
        self.note(written);
    }

    /// The refused writes in the output since the last call.
    pub(super) fn take_denials(&mut self) -> Denials {
        std::mem::take(&mut self.denials)
    }

    pub(super) fn incomplete_note(&self) -> Option<String> {
        self.first_error.as_ref().map(|error| format!("the logs are incomplete: {error}"))
    }

    fn note(&mut self, written: io::Result<()>) {
        if self.first_error.is_none()
            && let Err(error) = written
        {
            tracing::warn!("cannot write the job's output: {error}");
            self.first_error = Some(error);
        }
    }
}
