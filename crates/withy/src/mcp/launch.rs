//! The tools that start jobs and send them messages.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use withy_agents::{Access, Reviewer, Rule};
use withy_jobs::{CheckCommand, LaunchRequest, Placement, Result, SendRequest, WorkRequest};
use withy_store::{Name, TreeRecord};

use super::control::wait;
use super::tool::{Arguments, Call, Effect, ToolEntry, entry};

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Ask>(), entry::<Spawn>(), entry::<Message>()]
}

/// Give a task to another agent in a new git worktree, and wait for its answer. Returns early if
/// the job needs an approval, has a question, or takes too long for one call. It then keeps running:
/// use `wait`, and do not ask again.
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
    /// The commit, branch or tag to start from, if not the repository's default or HEAD.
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
    /// Leave out the check that the repository's config names as its default.
    #[serde(default)]
    no_check: bool,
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
    /// Launches the job. Returns its tree, and notes for the client.
    fn submit(self, call: &Call) -> Result<(TreeRecord, Vec<String>)> {
        let request = LaunchRequest {
            work: Some(WorkRequest::Task(self.task)),
            repos: Vec::from_iter(self.repo),
            host: self.host,
            agents: Vec::from_iter(self.agent),
            model: self.model,
            attach: self.attach,
            placement: Placement {
                name: self.name,
                base: self.base,
                carry: self.carry,
                ..Placement::default()
            },
            access: self.access,
            reviewer: self.reviewer,
            allow: self.allow,
            check: self.check.map(CheckCommand::Line),
            no_check: self.no_check,
            fixes: Some(self.fix),
            ..LaunchRequest::default()
        };
        let plan = call.service.plan(&request, None)?;
        let tree = call.service.launch(&plan)?.trees.remove(0);
        let mut notes: Vec<_> = plan.all_notes().cloned().collect();
        if call.service.left_behind(&plan) != [Some(0)] {
            notes.push("uncommitted changes stay out of it, unless `carry` is set".into());
        }
        Ok((tree, notes))
    }
}

impl Arguments for Ask {
    const NAME: &str = "ask";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (tree, mut notes) = self.0.submit(call)?;
        // For a client that gives the call up all the same.
        call.say(&format!("started the job {}, with the id {}", tree.name, tree.id));
        notes.extend(wait(call, &tree, call.service.activity(&tree.id)?, None)?);
        call.show(&tree.id, &notes)
    }
}

impl Arguments for Spawn {
    const NAME: &str = "spawn";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let (tree, notes) = self.0.submit(call)?;
        call.show(&tree.id, &notes)
    }
}

impl Arguments for Message {
    const NAME: &str = "message";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let tree = call.service.resolve(Some(&self.job))?;
        let request = SendRequest {
            text: self.text,
            attach: self.attach,
            access: self.access,
            reviewer: self.reviewer,
            ..SendRequest::default()
        };
        let sent = call.service.send(&tree, request, None, |step| call.say(step))?;
        call.show(&tree.id, &sent.notes)
    }
}
