//! The tools that start jobs, talk to them and watch them.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_agents::{Access, Event, Reviewer, Rule};
use withy_jobs::{
    ActivityKind, ActivityReader, Answer, CheckCommand, Code, Error, Launch, NewMessage, Result,
    StartPoint, Work,
};
use withy_store::{Id, Name};

use super::tool::{Arguments, Call, Effect, ToolEntry, entry};

const DEFAULT_WAIT: Duration = Duration::from_mins(10);
/// Clients treat a longer silence as a hang.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![
        entry::<Ask>(),
        entry::<Spawn>(),
        entry::<Message>(),
        entry::<Status>(),
        entry::<Wait>(),
        entry::<Stop>(),
        entry::<ListApprovals>(),
        entry::<AnswerApproval>(),
        entry::<AnswerQuestion>(),
    ]
}

/// Give a task to another agent in a new git worktree, and wait up to ten minutes for its answer.
/// Returns early if the job needs an approval or has a question. The job keeps running after this call.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Ask(NewTask);

/// Give a task to another agent in a new git worktree, and return at once.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Spawn(NewTask);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct NewTask {
    /// Everything the agent needs to know; it sees nothing of your conversation.
    task: String,
    /// codex, claude, opencode, copilot, gemini, or one from the user's config.
    agent: Option<String>,
    model: Option<String>,
    #[schemars(with = "Option<String>")]
    name: Option<Name>,
    /// A directory in the repository, if not the current one.
    repo: Option<PathBuf>,
    /// Another machine to run on, by its name in the user's config. The result comes back here.
    host: Option<String>,
    /// The commit, branch or tag to start from, if not HEAD.
    base: Option<String>,
    /// Also start from the checkout's uncommitted changes.
    #[serde(default)]
    carry: bool,
    /// What it may do without asking: read, write (the default) or full.
    #[schemars(with = "Option<String>", extend("enum" = ["read", "write", "full", null]))]
    access: Option<Access>,
    /// What else it may do without asking: `shell`, `shell:PATTERN` or `SERVER.TOOL`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    allow: Vec<Rule>,
    /// Who reviews Codex's requests first.
    #[schemars(with = "Option<String>", extend("enum" = ["auto_review", "user", null]))]
    reviewer: Option<Reviewer>,
    /// Text files and images to attach.
    #[serde(default)]
    attach: Vec<PathBuf>,
    /// A shell command, such as the tests, that checks the work after each turn.
    check: Option<String>,
    /// How many times a failing check's output is sent back to the agent.
    #[serde(default)]
    fix: u32,
}

/// Continue a job's conversation in its worktree, or steer it while it runs. Returns at once; use
/// `wait` for the answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    /// The job's name or id.
    job: String,
    text: String,
    /// The job's access level, from its next turn on.
    #[schemars(with = "Option<String>", extend("enum" = ["read", "write", "full", null]))]
    access: Option<Access>,
    #[schemars(with = "Option<String>", extend("enum" = ["auto_review", "user", null]))]
    reviewer: Option<Reviewer>,
    #[serde(default)]
    attach: Vec<PathBuf>,
}

/// Show one job with its answer and open requests, or list all jobs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    /// The job's name or id.
    job: Option<String>,
}

/// Wait until a job has ended, needs an approval or has a question, and show it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// The job's name or id.
    job: String,
    /// The maximum time to wait; 600 by default.
    timeout_seconds: Option<u32>,
}

/// Stop a job and all its processes. Its work is kept.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// The job's name or id.
    job: String,
}

/// List the requests of agents that wait for an answer, each with its exact action or its
/// `questions`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListApprovals {}

/// Allow one request of an agent once, or deny it. Only the first answer counts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerApproval {
    /// The request's id.
    id: String,
    allow: bool,
    /// The reason to give the agent for a denial.
    reason: Option<String>,
}

/// Answer a request that has `questions`. To leave them to the agent, deny it with `answer_approval`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerQuestion {
    /// The request's id.
    id: String,
    /// One for each question, in their order: an option's label, several labels, or any other text.
    answers: Vec<String>,
}

impl NewTask {
    fn submit(self, call: &Call) -> Result<(Id, Vec<String>)> {
        let bytes = |path: PathBuf| path.as_path().into();
        let mut launch = Launch::new(Work::Task(self.task));
        launch.agents.extend(self.agent);
        launch.repos.extend(self.repo.map(bytes));
        launch.attach.extend(self.attach.into_iter().map(bytes));
        let placement = &mut launch.placement;
        (placement.name, placement.base, placement.carry) = (self.name, self.base, self.carry);
        (launch.model, launch.reviewer) = (self.model, self.reviewer);
        (launch.access, launch.allow) = (self.access, self.allow);
        (launch.check, launch.fixes) = (self.check.map(CheckCommand::Line), self.fix);
        launch.host = self.host;
        let plan = call.service.plan(launch)?;
        let id = call.service.launch(&plan)?.trees.remove(0).id;
        let left_behind = (call.service.left_behind(&plan) != [Some(0)])
            .then(|| "uncommitted changes stay out of it, unless `carry` is set".into());
        let notes =
            plan.sources.iter().flat_map(|source| &source.start).flat_map(StartPoint::notes);
        Ok((id, notes.cloned().chain(left_behind).collect()))
    }
}

impl Arguments for Ask {
    const NAME: &str = "ask";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (id, notes) = self.0.submit(call)?;
        call.wait(&id, call.service.activity(&id)?, DEFAULT_WAIT)?;
        call.show(&id, &notes)
    }
}

impl Arguments for Spawn {
    const NAME: &str = "spawn";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (id, notes) = self.0.submit(call)?;
        call.show(&id, &notes)
    }
}

impl Arguments for Message {
    const NAME: &str = "message";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (tree, mut message) = (call.service.resolve(Some(&self.job))?, NewMessage::default());
        (message.text, message.attach, message.access, message.reviewer) =
            (self.text, self.attach, self.access, self.reviewer);
        call.service.send(&tree, message, |step| call.say(step))?;
        call.show(&tree.id, &[])
    }
}

impl Arguments for Status {
    const NAME: &str = "status";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        if let Some(job) = &self.job {
            return call.show(&call.service.resolve(Some(job))?.id, &[]);
        }
        let newest_first = call.service.list(false, false)?.into_iter().rev();
        let jobs = newest_first.filter_map(|entry| {
            let job = entry.job?;
            let (id, name, repo) = (entry.id, entry.name, entry.repo.display());
            let check = entry.check.map(|check| check.state);
            Some(json!({ "id": id, "name": name, "repo": repo.to_string(), "changes": entry.changes, "agent": job.agent, "status": job.status, "check": check }))
        });
        Ok(json!({ "jobs": jobs.collect::<Vec<_>>() }))
    }
}

impl Arguments for Wait {
    const NAME: &str = "wait";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        let id = call.service.resolve(Some(&self.job))?.id;
        let mut activity = call.service.activity(&id)?;
        while activity.next_activity()?.is_some() {}
        call.wait(
            &id,
            activity,
            self.timeout_seconds
                .map_or(DEFAULT_WAIT, |seconds| Duration::from_secs(seconds.into())),
        )?;
        call.show(&id, &[])
    }
}

impl Arguments for Stop {
    const NAME: &str = "stop";
    const EFFECT: Effect = Effect::Sets;

    fn run(self, call: &Call) -> Result<Value> {
        let id = call.service.resolve(Some(&self.job))?.id;
        call.service.request_stop(&id)?;
        call.service.finish_stop(&id)?;
        call.show(&id, &[])
    }
}

impl Arguments for ListApprovals {
    const NAME: &str = "list_approvals";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        Ok(json!({ "approvals": call.service.approvals(false)? }))
    }
}

impl Arguments for AnswerApproval {
    const NAME: &str = "answer_approval";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let answer = if self.allow { Answer::Once } else { Answer::Deny(self.reason) };
        Ok(json!(call.service.answer(&self.id, &answer)?))
    }
}

impl Arguments for AnswerQuestion {
    const NAME: &str = "answer_question";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        Ok(json!(call.service.answer(&self.id, &Answer::Reply(self.answers))?))
    }
}

impl Call {
    /// Returns the entry of a job, with its open requests.
    pub(super) fn show(&self, id: &Id, notes: &[String]) -> Result<Value> {
        let mut shown = json!(self.service.entry(id)?);
        let open =
            self.service.approvals(false)?.into_iter().filter(|open| open.approval.job == *id);
        shown["approvals"] = json!(open.collect::<Vec<_>>());
        shown["notes"] = json!(notes);
        Ok(shown)
    }

    /// Waits until a job has ended or asks something, and reports its activity as progress.
    fn wait(&self, id: &Id, mut activity: ActivityReader, limit: Duration) -> Result<()> {
        let (service, mut last_progress) = (&self.service, Instant::now());
        let waited = service.caller().cancel.within(limit).poll(|| {
            let mut latest =
                (last_progress.elapsed() > HEARTBEAT).then(|| "still at work".to_owned());
            while let Some(line) = activity.next_activity()? {
                latest = match line.what {
                    ActivityKind::Withy(text)
                    | ActivityKind::Agent(
                        Event::Message { text } | Event::Command { command: text },
                    ) => Some(text),
                    ActivityKind::Agent(_) => latest,
                };
            }
            if let Some(step) = latest {
                self.say(&step);
                last_progress = Instant::now();
            }
            let asks = service.approvals(false)?.iter().any(|open| open.approval.job == *id);
            Ok::<_, Error>((asks || service.has_ended(id)?).then_some(()))
        });
        waited.or_else(|error| if error.code == Code::TimedOut { Ok(()) } else { Err(error) })
    }
}
