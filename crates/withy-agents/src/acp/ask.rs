//! Requests raised by the user's own `ask` rules. Only a supervisor can answer them.
//!
//! A request does not say why it is made, so the rules are matched here. A rule that asks about all
//! commands or all edits is the agent's default, which the job's access and rules replace.

use serde_json::Value;

use super::action::Action;
use super::policy::OPENCODE_MODE;
use super::user_rules::{patterns, rules_in};
use crate::Agent;
use crate::config::merged;
use crate::rule::{commands_of, glob, matches_command};
use crate::turn::Task;

/// The user's rules for commands and for edits. In each list, the last match wins.
#[derive(Debug, Default)]
pub(super) struct AskRules {
    commands: Vec<UserRule>,
    edits: Vec<UserRule>,
}

#[derive(Debug)]
struct UserRule {
    pattern: String,
    asks: bool,
}

impl AskRules {
    pub(super) fn new(agent: Agent, task: &Task) -> Self {
        match agent {
            Agent::Opencode => {
                let config = merged(&task.agent_config);
                Self { commands: opencode(&config, "bash"), edits: opencode(&config, "edit") }
            }
            Agent::Gemini => Self { commands: gemini(&task.agent_config), edits: Vec::new() },
            Agent::Copilot | Agent::Acp | Agent::Codex | Agent::CodexExec | Agent::Claude => {
                Self::default()
            }
        }
    }

    /// Whether the user wants to be asked about `action`.
    pub(super) fn covers(&self, action: &Action, task: &Task) -> bool {
        match action {
            Action::Command(line) => {
                commands_of(line).any(|command| asks(&self.commands, matches_command, command))
            }
            Action::Edit(paths) => {
                paths.iter().any(|path| asks(&self.edits, glob, &task.display_path(path)))
            }
            _ => false,
        }
    }
}

fn asks(rules: &[UserRule], matches: fn(&str, &str) -> bool, text: &str) -> bool {
    rules.iter().rfind(|rule| matches(&rule.pattern, text)).is_some_and(|rule| rule.asks)
}

fn opencode(config: &Value, tool: &str) -> Vec<UserRule> {
    let tables = [&config["permission"], &config["agent"][OPENCODE_MODE]["permission"]];
    let entries = tables.into_iter().flat_map(|table| patterns(&table[tool]));
    let rules = entries.map(|(pattern, action)| UserRule {
        asks: action == "ask" && pattern.contains(|c| c != '*'),
        pattern: pattern.replace('?', "*"),
    });
    rules.collect()
}

/// Returns Gemini's rules that have a `commandPrefix`, which is a string or a list.
fn gemini(files: &[Value]) -> Vec<UserRule> {
    let mut rules: Vec<_> = files.iter().flat_map(rules_in).collect();
    rules.sort_by_key(|rule| rule["priority"].as_u64());
    let mut found = Vec::new();
    for rule in rules {
        let prefix = &rule["commandPrefix"];
        let prefixes = prefix.as_array().into_iter().flatten().chain([prefix]);
        found.extend(prefixes.filter_map(Value::as_str).map(|prefix| UserRule {
            pattern: format!("{} *", prefix.trim()),
            asks: rule["decision"] == "ask_user",
        }));
    }
    found
}
