//! Killing the processes that a dead runner left behind, once they block the queue.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use withy_os::{LogFailure, Mark};
use withy_store::{EventKind, QueueEntry};
use withy_trees::Result;

use crate::context::Context;
use crate::state::survivors::describe_survivors;

/// Time for such processes to end by themselves, as most do once their pipes are closed.
const GRACE: Duration = Duration::from_secs(10);

const EVENT: &str = "its processes were told to end, because they held up the queue";

#[derive(Default)]
pub(super) struct Reaper {
    blocked_since: Option<Instant>,
    /// Killing can take many seconds, so it runs in a thread while the keeper answers requests.
    killer: Option<JoinHandle<()>>,
}

impl Reaper {
    /// Kills the processes of the `blocking` quarantined jobs, once they have blocked the queue for
    /// [`GRACE`].
    pub(super) fn tick(&mut self, cx: &Context, blocking: &[&QueueEntry]) -> Result<()> {
        self.killer.take_if(|killer| killer.is_finished());
        if blocking.is_empty() || self.killer.is_some() {
            self.blocked_since = None;
            return Ok(());
        }
        if self.blocked_since.get_or_insert_with(Instant::now).elapsed() < GRACE {
            return Ok(());
        }
        let mut marks: Vec<Mark> = Vec::new();
        for job in blocking {
            let mark = cx.job(&job.id)?.and_then(|job| job.mark);
            if let Some(mark) = mark.filter(|mark| mark.live_processes().is_ok()) {
                cx.store().add_event(&job.id, EventKind::Repaired, EVENT)?;
                tracing::info!(job = %job.id, "{EVENT}");
                marks.push(mark);
            }
        }
        // A job whose processes survive keeps its slot, and is tried again.
        let end = move || {
            for survivors in marks.iter().filter_map(|mark| mark.end_all().err()) {
                tracing::warn!("{}", describe_survivors(&survivors.0));
            }
        };
        self.killer = thread::Builder::new().spawn(end).or_warn("cannot start a thread");
        Ok(())
    }
}
