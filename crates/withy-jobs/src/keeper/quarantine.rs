//! Ending what killed runners have left, once it keeps other jobs from ever starting.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use withy_os::{LogFailure, Mark};
use withy_store::{Contender, EventKind};

use crate::control::unproven;
use crate::{Result, Service};

/// Time for such processes to end by themselves, as most do once their pipes are closed.
const GRACE: Duration = Duration::from_secs(10);
const EVENT: &str = "its processes were told to end, because they held up the queue";

#[derive(Default)]
pub(super) struct Reaper {
    blocked_since: Option<Instant>,
    /// Ending a process may take many seconds, in which the keeper has to answer.
    ending: Option<JoinHandle<()>>,
}

impl Reaper {
    /// Takes the quarantined jobs that are `in_the_way` now.
    pub(super) fn tend(&mut self, service: &Service, in_the_way: &[&Contender]) -> Result<()> {
        self.ending.take_if(|ending| ending.is_finished());
        if in_the_way.is_empty() || self.ending.is_some() {
            self.blocked_since = None;
            return Ok(());
        }
        if self.blocked_since.get_or_insert_with(Instant::now).elapsed() < GRACE {
            return Ok(());
        }
        let mut marks: Vec<Mark> = Vec::new();
        for job in in_the_way {
            let mark = service.job(&job.id)?.and_then(|job| job.mark);
            if let Some(mark) = mark.filter(|mark| mark.living().is_ok()) {
                service.trees.store().add_event(&job.id, EventKind::Mended, EVENT)?;
                tracing::info!(job = %job.id, "{EVENT}");
                marks.push(mark);
            }
        }
        // What survives keeps its slot, and is tried again.
        let end = move || {
            for survivors in marks.iter().filter_map(|mark| mark.end_all().err()) {
                tracing::warn!("{}", unproven(&survivors.0));
            }
        };
        self.ending = thread::Builder::new().spawn(end).or_warn("cannot start a thread");
        Ok(())
    }
}
