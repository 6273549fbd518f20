//! Starts each agent so that it asks for approval even where the user's own settings allow an
//! action.

use std::ffi::OsString;
use std::path::PathBuf;

pub(super) use agent_client_protocol_schema::v1::SessionConfigOption as Setting;
use agent_client_protocol_schema::v1::{SessionConfigKind, SessionConfigOptionCategory, SessionId};
use serde_json::{Value, json};

use super::action::denies_commands;
use super::{Method, user_rules};
use crate::driver::path_option;
use crate::turn::Task;
use crate::{Access, Agent, Launch, Rule};

const GEMINI_POLICY: &str = "gemini-policy.toml";
const COPILOT_HOOKS: &str = "copilot-hooks.json";
pub(super) const OPENCODE_MODE: &str = "build";

pub(super) fn launch(agent: Agent, task: &Task) -> Launch {
    let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
    let model = task.model.iter().map(|model| OsString::from(format!("--model={model}")));
    let mut args = Vec::new();
    let mut env = Vec::new();
    match agent {
        Agent::Opencode => {
            args = words(&["acp", "--hostname=127.0.0.1", "--port=0", "--mdns=false"]);
            env.push(("OPENCODE_SERVER_PASSWORD", task.password.clone()));
            env.push(("OPENCODE_CONFIG_CONTENT", opencode_config(task).to_string()));
        }
        Agent::Copilot => {
            // It still asks about each edit and command, but not a second time about its paths.
            args = words(&["--acp", "--allow-all-paths", "--no-ask-user"]);
            args.push(path_option("--plugin-dir=", &task.scratch));
            args.extend(task.inherited.args("--additional-mcp-config=@", &task.scratch));
            if task.access == Access::Read {
                // An approval that the user has saved would let these through unasked.
                args.extend(words(&["--deny-tool=write", "--deny-tool=shell"]));
            }
            args.extend(model);
            env.push(("COPILOT_ALLOW_ALL", "false".to_owned()));
        }
        Agent::Gemini => {
            args = words(&["--acp", "--skip-trust", "--approval-mode=default"]);
            args.push(path_option("--admin-policy=", &task.scratch.join(GEMINI_POLICY)));
            let of_user = gemini_user_policies(task).into_iter();
            args.extend(of_user.map(|(path, _)| path_option("--admin-policy=", &path)));
            let dirs = (task.cwd != task.tree)
                .then_some(&task.tree)
                .into_iter()
                .chain(&task.inherited.dirs);
            args.extend(dirs.map(|dir| path_option("--include-directories=", dir)));
            args.extend(model);
        }
        // The config has its arguments.
        Agent::Acp => {}
        // These do not speak ACP.
        Agent::Codex | Agent::CodexExec | Agent::Claude => {}
    }
    let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Launch { program: agent.name().into(), args, env, ..Launch::default() }
}

pub(super) fn files(agent: Agent, task: &Task) -> Vec<(PathBuf, String)> {
    let files = match agent {
        Agent::Gemini => vec![(GEMINI_POLICY, gemini_policy(task))],
        Agent::Copilot => vec![
            ("plugin.json", json!({ "name": "withy", "hooks": COPILOT_HOOKS }).to_string()),
            (COPILOT_HOOKS, copilot_hooks(task).to_string()),
        ],
        Agent::Opencode | Agent::Acp | Agent::Codex | Agent::CodexExec | Agent::Claude => {
            Vec::new()
        }
    };
    let mut files: Vec<_> =
        files.into_iter().map(|(name, text)| (task.scratch.join(name), text)).collect();
    files.extend(task.inherited.mcp_file(&task.scratch));
    if agent == Agent::Gemini {
        files.extend(gemini_user_policies(task));
    }
    files
}

fn gemini_user_policies(task: &Task) -> Vec<(PathBuf, String)> {
    let path = |number| task.scratch.join(format!("gemini-user-policy-{number}.toml"));
    (1..).map(path).zip(user_rules::gemini(task)).collect()
}

/// Returns the calls that set a session's model and mode. A loaded session may have other ones.
pub(super) fn settings(
    agent: Agent,
    task: &Task,
    session: &SessionId,
    offered: &[Setting],
) -> Vec<(Method, Value)> {
    // Categories are optional. Of several options in one category, the first counts.
    let is_of_models = |it: &&Setting| it.category == Some(SessionConfigOptionCategory::Model);
    let by_name = || offered.iter().find(|setting| &*setting.id.0 == "model");
    let for_model = offered.iter().find(is_of_models).or_else(by_name);
    let is_model = |setting: &Setting| for_model.is_some_and(|it| it.id == setting.id);
    let changes = offered.iter().filter_map(|setting| {
        let wanted = match (agent, &*setting.id.0) {
            (Agent::Opencode, "mode") => OPENCODE_MODE,
            (Agent::Copilot, "allow_all") => "off",
            _ if is_model(setting) => task.model.as_deref()?,
_ => return None,
        };
        let is_set = matches!(&setting.kind, SessionConfigKind::Select(list) if *list.current_value.0 == *wanted);
        let params = json!({ "sessionId": session, "configId": setting.id, "value": wanted });
        (!is_set).then_some((Method::SetOption, params))
    });
    let mut calls: Vec<_> = changes.collect();
    if let (Agent::Opencode | Agent::Acp, Some(model)) = (agent, &task.model)
        && for_model.is_none()
    {
        calls.push((Method::SetModel, json!({ "sessionId": session, "modelId": model })));
    }
    calls
}

/// Builds OpenCode's config. The last matching key wins, and a key that the user also has keeps its
/// position. So these keys end in a redundant `*`, which makes them new.
fn opencode_config(task: &Task) -> Value {
    let mut permission = json!({});
    if task.access != Access::Full {
        // An MCP tool is called `SERVER_TOOL`.
        for key in ["*_**", "bash*", "edit*", "webfetch*"] {
            permission[key] = "ask".into();
        }
    }
    for rule in &task.rules.deny {
        let key = match rule {
            Rule::Tool { server, tool } => joined(server, tool, '?'),
            Rule::Shell | Rule::Command(_) => "bash*".to_owned(),
        };
        permission[key] = "ask".into();
    }
    // The edit or command itself is asked about next.
    permission["external_directory*"] = "allow".into();
    // A sub-agent's requests never reach the client, so it would wait for ever. The `?` makes a
    // new key that hides no MCP tool.
    let mut denied = vec!["tas?"];
    if task.access == Access::Read {
        // It does not ask about a line without a program, such as `> file`.
        denied.push("bas?");
    }
    if let Some(own) = permission.as_object_mut() {
        user_rules::add_opencode(own, &denied, OPENCODE_MODE, task);
    }
    for key in denied {
        permission[key] = "deny".into();
    }
    // An agent's own rules come after the general ones.
    json!({ "default_agent": OPENCODE_MODE, "agent": { OPENCODE_MODE: { "permission": permission } } })
}

/// Builds hooks for the deny rules. Copilot never asks again about an approved tool, but a hook can
/// refuse it.
fn copilot_hooks(task: &Task) -> Value {
    let hooks = task.rules.deny.iter().filter_map(|rule| {
        let Rule::Tool { server, tool } = rule else { return None };
        let verdict = json!({
            "permissionDecision": "deny",
            "permissionDecisionReason": "a deny rule of this job covers the tool",
        });
        let matcher = joined(server, tool, '.').replace('*', ".*");
        Some(json!({ "type": "command", "matcher": matcher, "bash": format!("echo '{verdict}'") }))
    });
    json!({ "version": 1, "hooks": { "preToolUse": Vec::from_iter(hooks) } })
}

/// Joins a rule's patterns into one name, with `any` for each character that agents spell
/// differently.
fn joined(server: &str, tool: &str, any: char) -> String {
    let spell = |c: char| if c.is_ascii_alphanumeric() || c == '*' { c } else { any };
    format!("{server}_{tool}").chars().map(spell).collect()
}

/// Builds Gemini's admin policy, since only such a policy outranks all that the user has allowed.
fn gemini_policy(task: &Task) -> String {
    let is_limited = task.access != Access::Full;
    let denies_tools = task.rules.deny.iter().any(|rule| matches!(rule, Rule::Tool { .. }));
    let asked = [
        ("run_shell_command", is_limited || denies_commands(task)),
        ("mcp_*", is_limited || denies_tools),
        ("write_file", is_limited),
        ("replace", is_limited),
        ("web_fetch", is_limited),
    ];
    // Without a pattern, it would run the commands that it finds harmless, denied or not.
    let pattern = if denies_commands(task) { "argsPattern = '.'\n" } else { "" };
    let rule = |tool: &str, decision: &str, more: &str| {
        // The user's deny rules go in between.
        let tool = json!(tool);
        let priority = if decision == "deny" { 999 } else { 0 };
        format!(
            "[[rule]]\ntoolName = {tool}\ndecision = '{decision}'\npriority = {priority}\n{more}"
        )
    };
    let asking = asked.into_iter().filter(|(_, is_asked)| *is_asked);
    let rules = asking.map(|(tool, _)| rule(tool, "ask_user", pattern));
    // It never asks about a server marked `trust`. Its patterns have `*` only for a whole name.
    let refusals = task.rules.deny.iter().filter_map(|denied| match denied {
        Rule::Tool { server, tool }
            if !server.contains('*') && (tool == "*" || !tool.contains('*')) =>
        {
            Some(rule(tool, "deny", &format!("mcpName = {}\n", json!(server))))
        }
        _ => None,
    });
    // Nobody is there to approve a plan.
    rules.chain(refusals).chain([rule("enter_plan_mode", "deny", "")]).collect()
}
