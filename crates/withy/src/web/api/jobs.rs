//! The routes that watch, message, check and stop jobs.

use std::sync::mpsc;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_agents::{Access, Reviewer};
use withy_jobs::{
    Activity, CheckRequest, Comment, ConvoyEntry, Cursor, Entry, Result, SendRequest, Service,
    StopRequest, Transcript, Window,
};

use withy_trees::Expected;

use super::{Api, Call, NoInput, Noted, Outcome, launch, outcomes};
use crate::term;

pub(super) fn add(api: &mut Api) {
    api.get("/convoys/{id}", "Summarize a convoy", convoy);
    api.get("/trees/{name}/activity", "Read a page of a job's activity", activity);
    api.get("/trees/{name}/output", "Read a page of a job's or a check's output", output);
    api.post("/trees/{name}/send", "Continue a job's conversation, or comment on its diff", send);
    api.post("/trees/{name}/stop", "Stop a job or its check, and wait for that", stop);
    api.post("/convoys/{id}/stop", "Stop a convoy, and wait for that", stop);
    api.post("/trees/{name}/check", "Start a check", check);
    api.post(
        "/convoys/{id}/check",
        "Check every attempt that has ended, in the background",
        check_convoy,
    );
    api.post("/resume", "Resume queued jobs, with the server's environment", resume);
}

/// A position in a log; by default its end.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::web) struct LogQuery {
    /// The `end` of the previous page; 0 is the beginning.
    after: Option<u64>,
    /// The `start` of the next page.
    before: Option<u64>,
    /// For output; by default `stdout`.
    pub(in crate::web) stream: Option<Transcript>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SendBody {
    text: String,
    /// Comments on the diff, which join the text in one message.
    comments: Vec<Comment>,
    attach: Vec<String>,
    /// The access and the reviewer apply from the turn that receives the message.
    access: Option<Access>,
    reviewer: Option<Reviewer>,
    /// The paths that a direct job may destroy, although they are too large to be saved.
    accept_loss: Vec<String>,
}

/// Without a command or a preset, the job's own check is repeated, or else the tree's last.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CheckBody {
    /// A shell command.
    command: Option<String>,
    preset: Option<String>,
    timeout: Option<String>,
    /// The ids of the trees that may be checked.
    #[serde(default)]
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StopBody {
    /// The ids of the trees that may be stopped.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ResumeBody {
    /// Only these jobs or convoys. Without any, all.
    jobs: Vec<String>,
}

impl LogQuery {
    pub(in crate::web) fn cursor(&self) -> Cursor {
        self.after.map(Cursor::After).or(self.before.map(Cursor::Before)).unwrap_or(Cursor::END)
    }
}

impl CheckBody {
    fn request(&self) -> Result<CheckRequest> {
        Ok(CheckRequest {
            command: launch::check_command(self.command.clone(), self.preset.clone())?,
            timeout: launch::duration(self.timeout.clone())?,
            limit: None,
        })
    }
}

fn convoy(call: &Call, _: NoInput) -> Result<ConvoyEntry> {
    call.service.convoy(&call.convoy()?)
}

fn activity(call: &Call, query: LogQuery) -> Result<Window<Vec<Activity>>> {
    let window = call.service.activity_at(&call.tree()?.id, query.cursor())?;
    Ok(window.map(|lines| lines.into_iter().map(|(_, activity)| activity).collect()))
}

fn output(call: &Call, query: LogQuery) -> Result<Window<String>> {
    let stream = query.stream.unwrap_or(Transcript::Stdout);
    let window = call.service.transcript(&call.tree()?.id, stream, query.cursor())?;
    Ok(window.map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

fn send(call: &Call, body: SendBody) -> Result<Noted> {
    let tree = call.tree()?;
    let request = SendRequest {
        text: body.text,
        comments: body.comments,
        attach: call.paths(&body.attach),
        access: body.access,
        reviewer: body.reviewer,
        accept_loss: body.accept_loss.into_iter().map(Into::into).collect(),
    };
    let sent = call.service.send(&tree, request, None, |_| ())?;
    Ok(Noted {
        entry: call.service.entry(&tree.id)?,
        remarks: sent.notes.into_iter().map(Into::into).collect(),
    })
}

fn stop(call: &Call, StopBody { expect }: StopBody) -> Result<Vec<Outcome<Entry>>> {
    let trees = call.named_trees()?;
    let results = call.service.stop(&trees, &StopRequest { expected: expect })?;
    outcomes(&trees, results.into_iter().map(|result| result.map(|stopped| stopped.entry)))
}

fn check(call: &Call, body: CheckBody) -> Result<Entry> {
    let tree = call.tree()?;
    let request = body.request()?;
    let (begun, has_begun) = mpsc::channel();
    body.expect.require_trees([&tree])?;
    let id = tree.id.clone();
    in_background(call, move |service| {
        let checked = service.check(&tree, &request, |_, _| _ = begun.send(Ok(())));
        let _ = begun.send(checked.map(drop));
    })?;
    has_begun.recv().unwrap_or(Ok(()))?;
    call.service.entry(&id)
}

fn check_convoy(call: &Call, body: CheckBody) -> Result<Vec<Entry>> {
    let trees = call.service.checkable(&call.convoy()?)?;
    let request = body.request()?;
    body.expect.require_trees(&trees)?;
    let entries = call.service.entries_of(&trees)?;
    in_background(call, move |service| {
        service.check_all(&trees, &request, |tree, outcome| {
            if let Err(error) = outcome {
                term::warn(format_args!("{} was not checked: {error}", tree.name));
            }
        });
    })?;
    Ok(entries)
}

fn resume(call: &Call, ResumeBody { jobs }: ResumeBody) -> Result<Vec<Entry>> {
    call.service.resume(&jobs)
}

/// Runs `work` beyond the end of this request. It is cancelled when the server ends.
fn in_background(call: &Call, work: impl FnOnce(&Service) + Send + 'static) -> Result<()> {
    let service = Service::open(call.app.caller.clone())?;
    tokio::task::spawn_blocking(move || work(&service));
    Ok(())
}
