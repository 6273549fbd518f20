//! The tools that show jobs, wait for them and stop them.

use std::slice;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_agents::Event;
use withy_jobs::{
    ActivityKind, ActivityReader, CheckState, Entry, LandOutcome, ListRequest, Result, StopRequest,
    Verb, WaitRequest, hint,
};
use withy_store::{JobStatus, TreeRecord};

use super::hints::Tools;
use super::tool::{Arguments, Call, Effect, ToolEntry, entry};
use crate::hints::{Wording, read_activity};

/// Clients treat a longer silence as a hang.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Status>(), entry::<Wait>(), entry::<Stop>()]
}

/// Show one job with its answer and open requests, or list all jobs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    /// The job's name or id.
    job: Option<String>,
}

/// Wait until a job and its check have ended, or it needs an approval or has a question, and show it.
/// If that takes too long for one call, its `notes` say so: then call this again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// The job's name or id.
    job: String,
    /// The maximum time to wait; by default, as long as your client allows.
    timeout_seconds: Option<u32>,
}

/// Stop a job and all its processes. Its work is kept.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// The job's name or id.
    job: String,
}

impl Arguments for Status {
    const NAME: &str = "status";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        if let Some(job) = &self.job {
            return call.show(&call.service.resolve(Some(job))?.id, &[]);
        }
        let request = ListRequest { newest_first: true, ..ListRequest::default() };
        let jobs = call.service.list(&request)?.into_iter().filter_map(|entry| {
            let job = entry.job?;
            let id = entry.id;
            let name = entry.name;
            let repo = entry.repo.display();
            let check = entry.check.map(|check| check.state);
            Some(json!({ "id": id, "name": name, "repo": repo.to_string(), "changes": entry.changes, "landed": entry.landed, "agent": job.agent, "status": job.status, "check": check }))
        });
        Ok(json!({ "jobs": jobs.collect::<Vec<_>>() }))
    }
}

impl Arguments for Wait {
    const NAME: &str = "wait";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let mut activity = call.service.activity(&tree.id)?;
        while activity.next_activity()?.is_some() {}
        let note = wait(call, &tree, activity, self.timeout_seconds)?;
        call.show(&tree.id, note.as_slice())
    }
}

impl Arguments for Stop {
    const NAME: &str = "stop";
    const EFFECT: Effect = Effect::Sets;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        for stopped in call.service.stop(slice::from_ref(&tree), &StopRequest::default())? {
            stopped?;
        }
        call.show(&tree.id, &[])
    }
}

/// Waits until a job and its check have ended or it asks something, and reports its activity as
/// progress. Returns a note for the client if the time is up first.
pub(super) fn wait(
    call: &Call,
    tree: &TreeRecord,
    mut activity: ActivityReader,
    seconds: Option<u32>,
) -> Result<Option<String>> {
    let mut last_progress = Instant::now();
    let report_progress = |_: &_| {
        let mut latest = (last_progress.elapsed() > HEARTBEAT).then(|| "still at work".to_owned());
        while let Some(line) = activity.next_activity()? {
            latest = match line.what {
                ActivityKind::Withy(line) => Some(Tools::render(&read_activity(&line))),
                ActivityKind::Agent(Event::Message { text } | Event::Command { command: text }) => {
                    Some(text)
                }
                ActivityKind::Agent(_) => latest,
            };
        }
        if let Some(step) = latest {
            call.say(&step);
            last_progress = Instant::now();
        }
        Ok(())
    };
    let timeout = call.client.wait(seconds).saturating_sub(call.received_at.elapsed());
    let request = WaitRequest { timeout: Some(timeout), until_asked: true };
    let entries = call.service.wait(slice::from_ref(tree), request, report_progress)?;
    let again = hint!["it is still at work: run ", Verb::Wait.on(&tree.id)];
    Ok(entries.iter().any(is_at_work).then(|| Tools::render(&again)))
}

fn is_at_work(entry: &Entry) -> bool {
    entry
        .job
        .as_ref()
        .is_some_and(|job| !job.status.has_ended() && job.status != JobStatus::Waiting)
        || entry.check.as_ref().is_some_and(|check| check.state == CheckState::Running)
        || entry.land.as_ref().is_some_and(|land| land.outcome == LandOutcome::Queued)
}
