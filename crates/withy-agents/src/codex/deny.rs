//! Deny rules as a hook, for the commands and MCP calls that Codex would not ask about.
//!
//! Codex cannot call its client before a tool runs, and its own rules come only from files. It does
//! take a `PreToolUse` hook on the command line. That runs once its hash is given as trusted, which
//! `hooks/list` tells and the thread's config carries, so nothing is written and no other hook gains
//! trust. The hook is `sh` and `grep` on the call's JSON, with [`Rules::denying`] as its model.
//!
//! [`Rules::denying`]: crate::Rules::denying

use serde_json::{Value, json};

use super::wire::HookListing;
use crate::action::denial_reason;
use crate::rule::LEADING_WORDS;
use crate::{Launch, Rule};

/// The environment variable that holds the script. The user's own shell reads the command, and may
/// have other quoting rules.
const VARIABLE: &str = "WITHY_DENY_HOOK";
const COMMAND: &str = r#"sh -c 'eval "${WITHY_DENY_HOOK:?}"'"#;
const PRELUDE: &str = r#"export LC_ALL=C
call="{$(grep -ao '"tool_name":.*')"
deny() {
  if printf %s "$call" | grep -aEq -e "$1"; then printf '%s\n%s\n' "$2" "$call" >&2; exit 2; fi
}
"#;

/// The source of a hook from the command line.
pub(super) const SOURCE: &str = "sessionFlags";

// Regular expressions for the inside of a JSON string.
const CHARACTER: &str = r#"([^"\\]|\\.)"#;
const SPACE: &str = r"( |\\t)";
const ASSIGNMENT: &str = r#"[a-zA-Z_][a-zA-Z0-9_]*=([^"\\ ]|\\[^tnr])*"#;
const SHELL_SYNTAX: &str = r"([;&|<>(){}`$]|\\[nr])";

/// Adds the hook to the `config` for the command line, after any that are in it.
pub(super) fn add_hook(rules: &[Rule], config: &mut Value, launch: &mut Launch) {
    if rules.is_empty() {
        return;
    }
    let names: Vec<_> = rules.iter().map(tool_name).collect();
    let matcher = format!("^({})$", names.join("|"));
    let hook = json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": COMMAND }] });
    let hooks = &mut config["hooks"]["PreToolUse"];
    *hooks = hooks.as_array().into_iter().flatten().cloned().chain([hook]).collect();

    let quoted = |text: String| format!("'{}'", text.replace('\'', r"'\''"));
    let checks = rules
        .iter()
        .map(|rule| format!("deny {} {}\n", quoted(call(rule)), quoted(denial_reason(rule))));
    launch.env.push((VARIABLE.into(), (PRELUDE.to_owned() + &checks.collect::<String>()).into()));
}

/// The value of `hooks.state` under which the hook runs, if Codex has accepted it.
pub(super) fn trust(listing: HookListing) -> Option<Value> {
    let mut hooks = listing.data.into_iter().flat_map(|entry| entry.hooks);
    let hook =
        hooks.find(|hook| hook.source == SOURCE && hook.command.as_deref() == Some(COMMAND))?;
    Some(json!({ hook.key: { "enabled": true, "trusted_hash": hook.current_hash } }))
}

/// A regular expression for the names of the tools that `rule` is about.
fn tool_name(rule: &Rule) -> String {
    let name = |pattern: &str| -> String {
        let piece = |c: char| match c {
            '*' => r#"[^"]*"#.to_owned(),
            _ if c.is_ascii_alphanumeric() => c.to_string(),
            _ => "[^a-zA-Z0-9]".to_owned(),
        };
        pattern.chars().map(piece).collect()
    };
    match rule {
        Rule::Shell | Rule::Command(_) => "Bash".to_owned(),
        Rule::Tool { server, tool } => format!("mcp__{}__{}", name(server), name(tool)),
    }
}

/// A regular expression for the calls that `rule` covers.
fn call(rule: &Rule) -> String {
    let tool = format!(r#"^\{{"tool_name":"{}""#, tool_name(rule));
    let Rule::Command(pattern) = rule else { return tool };
    let (pattern, arguments) = match pattern.strip_suffix(" *") {
        Some(start) => (start, format!("({SPACE}{CHARACTER}*)?")),
        None => (pattern.as_str(), String::new()),
    };
    let piece = |c: char| match c {
        '*' => format!("{CHARACTER}*"),
        ' ' => format!("{SPACE}+"),
        '"' => r#"\\""#.to_owned(),
        '\\' => r"\\\\".to_owned(),
        '\n' => r"\\n".to_owned(),
        '\r' => r"\\r".to_owned(),
        '\t' => r"\\t".to_owned(),
        '.' | '[' | '(' | ')' | '+' | '?' | '{' | '|' | '^' | '$' => format!(r"\{c}"),
        _ => c.to_string(),
    };
    let command = pattern.chars().map(piece).collect::<String>() + &arguments;
    let start = format!("({CHARACTER}*{SHELL_SYNTAX})?{SPACE}*");
    let leading = format!("(({}|{ASSIGNMENT}){SPACE}+)*", LEADING_WORDS.join("|"));
    let part = format!(r#"{start}{leading}{command}{SPACE}*({SHELL_SYNTAX}|")"#);
    format!(r#"{tool}.*"command":"{part}"#)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::{Rules, Subject};

    fn is_blocked(rule: &Rule, tool: &str, command: &str) -> bool {
        let mut launch = Launch { program: "sh".into(), ..Launch::default() };
        add_hook(std::slice::from_ref(rule), &mut Value::Null, &mut launch);
        let mut shell = Command::new("sh");
        shell.args(["-c", COMMAND]).envs(launch.env).stdin(Stdio::piped()).stderr(Stdio::null());
        let mut hook = shell.spawn().unwrap();
        let input = json!({ "command": command });
        let call = format!(r#"{{"cwd":"/","tool_name":"{tool}","tool_input":{input}}}"#);
        hook.stdin.take().unwrap().write_all(call.as_bytes()).unwrap();
        hook.wait().unwrap().code() == Some(2)
    }

    #[test]
    fn the_hook_denies_the_commands_that_the_rules_deny() {
        let odd = r#"echo "it's" [a].b+ \ $(x) é"#;
        let rules = ["shell", "shell:git push *", "shell:rm * /", &format!("shell:{odd}")];
        let lines = [
            "git push",
            " git \t push origin 'a b'",
            "git pushy",
            "echo git push",
            "make && git push -f",
            "a\ngit push\nb",
            r#"echo "$(git push)""#,
            r"echo \\ngit push",
            "A=1 b_2= git push",
            "if ! git push; then sudo  rm -r /; fi",
            r#"make && A="$b" git push"#,
            "2=1 git push",
            "undo git push",
            "echo then git push",
            "rm -rf /",
            "rm -rf /tmp",
            odd,
        ];
        for (rule, line) in rules.iter().flat_map(|rule| lines.map(|line| (rule, line))) {
            let rules = Rules { allow: Vec::new(), deny: vec![rule.parse().unwrap()] };
            let is_denied = rules.denying(&Subject::Shell(line.into())).is_some();
            assert_eq!(is_blocked(&rules.deny[0], "Bash", line), is_denied, "{rule}: {line}");
        }
    }

    #[test]
    fn the_hook_knows_codexs_spelling_of_a_tool() {
        let rule = "pair-desk.put_*".parse().unwrap();
        assert!(is_blocked(&rule, "mcp__pair_desk__put_note", ""));
        assert!(!is_blocked(&rule, "mcp__pair_desk__get_note", ""));
        assert!(!is_blocked(&rule, "Bash", r#""tool_name":"mcp__pair_desk__put_note""#));
    }
}
