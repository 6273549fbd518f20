//! The user's own deny rules, repeated where they outrank the rules that make an agent ask.
//!
//! Exceptions to them are repeated too, but as rules that ask, so that they do not widen the access.

use serde_json::{Map, Value};

use super::action::denies_commands;
use crate::config::{merged, to_toml};
use crate::turn::Task;

/// Adds OpenCode's `permission` entries to `own`, from the first that denies. The last match wins.
///
/// A key that the user's `agent` also has would keep its position there, so each entry gets a new
/// key, which is also not in `reserved`.
pub(super) fn add_opencode(
    own: &mut Map<String, Value>,
    reserved: &[&str],
    agent: &str,
    task: &Task,
) {
    let config = merged(&task.agent_config);
    let general = patterns(&config["permission"]);
    let of_agent = patterns(&config["agent"][agent]["permission"]);
    let denies = |entry: &Value| patterns(entry).values().any(|action| action == "deny");

    for (tool, entry) in general.iter().chain(&of_agent).skip_while(|(_, entry)| !denies(entry)) {
        let mut key = tool.clone();
        while own.contains_key(&key) || of_agent.contains_key(&key) || reserved.contains(&&*key) {
            if key.ends_with(['*', '?']) {
                key.push('*');
            } else {
                key.pop();
                key.push('?');
            }
        }
        // Any other name may be an MCP tool's, or a pattern.
        let is_within_access = tool == "external_directory"
            || (tool.bytes().all(|byte| byte.is_ascii_lowercase())
                && !["bash", "edit", "webfetch"].contains(&tool.as_str())
                && !key.ends_with('*'));
        let mut entry = patterns(entry);
        for action in entry.values_mut().filter(|action| !is_within_access && *action != "deny") {
            *action = "ask".into();
        }
        own.insert(key, entry.into());
    }
}

/// Returns an entry's table of patterns. A bare action applies to everything.
pub(super) fn patterns(entry: &Value) -> Map<String, Value> {
    match entry {
        Value::Object(table) => table.clone(),
        Value::String(_) => Map::from_iter([("*".to_owned(), entry.clone())]),
        _ => Map::new(),
    }
}

/// Rewrites Gemini's policy files with priorities from 1 to 998. They stay separate, since Gemini
/// skips the whole of a file that has a mistake.
pub(super) fn gemini(task: &Task) -> Vec<String> {
    let priority = |rule: &Value| rule["priority"].as_u64().unwrap_or_default();
    let all = || task.agent_config.iter().flat_map(rules_in);
    let lowest_denial = all().filter(|rule| rule["decision"] == "deny").map(priority).min();
    let Some(lowest_denial) = lowest_denial else { return Vec::new() };
    let mut priorities: Vec<_> = all().map(priority).collect();
    priorities.sort_unstable();
    priorities.dedup();

    let repeat = |rule: &Value| {
        let rank = priorities.partition_point(|other| *other <= priority(rule));
        let mut fields = rule.as_object().cloned().unwrap_or_default();
        fields.insert("priority".into(), rank.min(998).into());
        if rule["decision"] != "deny" && !is_about_reading(rule) {
            fields.insert("decision".into(), "ask_user".into());
            // Without a pattern, it would run the commands that it finds harmless, denied or not.
            let patterns = ["argsPattern", "commandPrefix", "commandRegex"];
            if denies_commands(task) && !patterns.iter().any(|key| fields.contains_key(*key)) {
                fields.insert("argsPattern".into(), ".".into());
            }
        }
        fields.into()
    };
    let file = |file| {
        let rules = rules_in(file).filter(|rule| priority(rule) >= lowest_denial).map(repeat);
        format!("rule = {}\n", to_toml(&Value::Array(rules.collect())))
    };
    task.agent_config.iter().map(file).collect()
}

pub(super) fn rules_in(file: &Value) -> impl Iterator<Item = &Value> {
    file["rule"].as_array().into_iter().flatten()
}

fn is_about_reading(rule: &Value) -> bool {
    let tools = ["glob", "grep_search", "list_directory", "read_file", "read_many_files"];
    let reads = |name: &Value| name.as_str().is_some_and(|name| tools.contains(&name));
    let names = &rule["toolName"];
    rule["mcpName"].is_null() && names.as_array().map_or(reads(names), |all| all.iter().all(reads))
}
