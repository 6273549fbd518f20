//! Requests raised by the user's own `ask` rules and hooks. Only a supervisor can answer them.

use serde::Deserialize;

use super::hook;
use super::tool::{EDIT_TOOLS, OTHER_SHELL_TOOLS, SHELL_TOOL, ToolCall};
use super::wire::RuleListing;

/// The source of the rules that Withy adds.
pub(super) const FLAG_SETTINGS: &str = "flagSettings";

/// Why Claude Code asks.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reason {
    decision_reason_type: Option<String>,
    decision_reason: Option<String>,
    /// Older versions leave it out.
    decision_reason_rule_source: Option<String>,
    /// A rule that matched besides the main reason.
    matched_ask_rule: Option<MatchedRule>,
    /// Whether a hook asked, besides the main reason.
    hook_asked: bool,
    hook_ask_reason: Option<String>,
}

#[derive(Deserialize)]
struct MatchedRule {
    source: String,
}

/// The user's `ask` rules, such as `Bash(git push *)`.
#[derive(Debug, Default)]
pub(super) struct AskRules(Vec<String>);

impl AskRules {
    /// Reads the rules from `listing`, which must predate Withy's own.
    pub(super) fn new(listing: &RuleListing) -> Self {
        let rules = listing.state.rules.iter().filter(|rule| rule.behavior == "ask");
        Self(rules.map(|rule| rule.rule.clone()).collect())
    }

    /// Whether the user wants to be asked about this call of `tool`. True in case of doubt.
    pub(super) fn covers(&self, tool: &str, call: &ToolCall, reason: &Reason) -> bool {
        let kind = reason.decision_reason_type.as_deref();
        let is_users_hook = |why: &Option<String>| !why.as_deref().is_some_and(hook::is_own_reason);
        let by_hook = (kind == Some("hook") && is_users_hook(&reason.decision_reason))
            || (reason.hook_asked && is_users_hook(&reason.hook_ask_reason));

        let matched = reason.matched_ask_rule.as_ref().map(|rule| &rule.source);
        let mut sources = reason.decision_reason_rule_source.iter().chain(matched);
        let by_named_rule = sources.any(|source| source != FLAG_SETTINGS);

        // It names no rule if several parts of a command line need approval, and only one if
        // several match.
        let may_hide_rule = matches!(kind, Some("rule" | "subcommandResults")) || matched.is_some();
        by_hook
            || by_named_rule
            || (may_hide_rule && self.0.iter().any(|rule| may_match(rule, tool, call)))
    }
}

/// Whether `rule` may match. Errs towards yes: Claude Code sees through quotes, variables and
/// wrappers like `timeout`.
fn may_match(rule: &str, tool: &str, call: &ToolCall) -> bool {
    let (name, pattern) = rule.split_once('(').unwrap_or((rule, ""));
    match call {
        ToolCall::Command(line) if name == SHELL_TOOL || OTHER_SHELL_TOOLS.contains(&name) => {
            has_words(line, pattern)
        }
        // A command may name a file that a rule is about.
        ToolCall::Command(line) if name == "Read" || name == "Edit" => {
            !pattern.is_empty() && has_words(line, pattern)
        }
        ToolCall::Edit { .. } => EDIT_TOOLS.contains(&name),
        _ => tool.starts_with(name.split('*').next().unwrap_or(name)),
    }
}

/// Whether `line` has each word of `pattern`. A word with a `*` may be part of a longer one.
fn has_words(line: &str, pattern: &str) -> bool {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '*';
    let line = line.replace(['\'', '"', '\\'], "");
    pattern.split(is_separator).filter(|word| !word.is_empty()).all(|word| {
        if word.contains('*') {
            word.split('*').all(|piece| line.contains(piece))
        } else {
            line.split(|c: char| !c.is_alphanumeric()).any(|other| other == word)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_may_match_a_line_that_has_its_words() {
        for (rule, line, expected) in [
            ("Bash(git push *)", "make; A=1 timeout 4 git 'push' x", true),
            ("Bash(git push:*)", "make && git push", true),
            ("Bash(git push *)", "make; git status", false),
            ("Bash(rm *)", "npm run format; make", false),
            ("Bash(deploy*)", "make; ./deploy-all", true),
            ("Bash", "make; ls", true),
            ("Read(./.env)", "make; cat .env", true),
            ("WebFetch", "make; ls", false),
        ] {
            let call = ToolCall::Command(line.into());
            assert_eq!(may_match(rule, SHELL_TOOL, &call), expected, "{rule}: {line}");
        }
    }
}
