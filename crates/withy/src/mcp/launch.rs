//! The tools that start jobs and send them messages.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use withy_agents::{Access, Reviewer, Rule};
use withy_jobs::{CheckCommand, Launch, NewMessage, Result, StartPoint, Work};
use withy_store::{Id, Name};

use super::control::{DEFAULT_WAIT, wait};
use super::tool::{Arguments, Call, Effect, ToolEntry, entry};

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Ask>(), entry::<Spawn>(), entry::<Message>()]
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
        wait(call, &id, call.service.activity(&id)?, DEFAULT_WAIT)?;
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
