//! Allow and deny rules, which decide requests without asking. The syntax is the same for every
//! agent.

use std::str::FromStr;
use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use crate::Access;

/// With any of these characters, a command line may do more than run its first command.
const SHELL_SYNTAX: &[char] = &[';', '&', '|', '<', '>', '(', ')', '{', '}', '`', '$', '\n', '\r'];
/// Words that run the command that follows them.
pub(crate) const LEADING_WORDS: [&str; 14] = [
    "!", "command", "do", "elif", "else", "env", "exec", "if", "nohup", "sudo", "then", "time",
    "until", "while",
];
/// How many suffixes of a command or a name are tried. Trying all would take quadratic time.
const MAX_SUFFIXES: usize = 32;
const MAX_RULE_BYTES: usize = 1024;

/// A pattern for requests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Rule {
    /// `shell`: any command.
    Shell,
    /// `shell:PATTERN`
    Command(String),
    /// `SERVER.TOOL`, each a pattern.
    Tool { server: String, tool: String },
}

/// What a request is about, as far as rules can tell requests apart.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A command line, without the `bash -c` around it.
    Shell(String),
    /// A call of an MCP tool, with the names as the agent spells them.
    Tool {
        server: String,
        tool: String,
    },
    /// A call of an MCP tool, from an agent that joins the names with `_` or `-`.
    JoinedTool(String),
    /// An action that the agent's own reviewer has refused. Only a supervisor can allow it.
    Review,
    /// A question, or a request that Withy has read only in part. No earlier answer applies to it.
    Unique,
    Other,
}

/// All rules of a job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
}

impl Rules {
    /// The first deny rule that covers `subject`. Deny rules take precedence over allow rules.
    pub fn denying(&self, subject: &Subject) -> Option<&Rule> {
        self.deny.iter().find(|rule| match (rule, subject) {
            // Any part of a longer line counts.
            (Rule::Command(pattern), Subject::Shell(line)) => line
                .split(SHELL_SYNTAX)
                // A variable's value may contain the other shell characters.
                .chain(line.split([';', '&', '|', '\n']))
                .chain([line.as_str()])
                .flat_map(commands_in)
                .any(|command| matches_command(pattern, command)),
            _ => rule.covers(subject),
        })
    }

    /// The first allow rule that covers `subject`. Under read access, no rule allows a command.
    pub fn allowing(&self, subject: &Subject, access: Access) -> Option<&Rule> {
        let is_forbidden = access == Access::Read && matches!(subject, Subject::Shell(_));
        self.allow.iter().find(|rule| !is_forbidden && rule.covers(subject))
    }

    /// Whether every shell command is allowed without asking.
    pub fn allows_all_commands(&self, access: Access) -> bool {
        let is_about_commands = |rule: &Rule| matches!(rule, Rule::Shell | Rule::Command(_));
        access != Access::Read
            && self.allow.contains(&Rule::Shell)
            && !self.deny.iter().any(is_about_commands)
    }
}

impl Rule {
    /// Whether this rule obviously allows everything that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Shell, Self::Command(_)))
    }

    fn covers(&self, subject: &Subject) -> bool {
        match (self, subject) {
            (Self::Shell, Subject::Shell(_)) => true,
            (Self::Command(pattern), Subject::Shell(line)) => {
                pattern == line || (!line.contains(SHELL_SYNTAX) && matches_command(pattern, line))
            }
            (Self::Tool { server, tool }, Subject::Tool { server: called, tool: name }) => {
                let is_server = |name: &str| glob(&normalize(server), &normalize(name));
                // Claude Code calls the server of a plugin `plugin_PLUGIN_SERVER`.
                let rest = called.strip_prefix("plugin_").unwrap_or_default();
                let mut endings =
                    rest.match_indices('_').take(MAX_SUFFIXES).map(|(at, _)| &rest[at + 1..]);
                (is_server(called) || endings.any(is_server))
                    && glob(&normalize(tool), &normalize(name))
            }
            (Self::Tool { server, tool }, Subject::JoinedTool(name)) => {
                glob(&normalize(&format!("{server}_{tool}")), &normalize(name))
            }
            _ => false,
        }
    }
}

/// Returns each command that `line` may run.
pub(crate) fn commands_of(line: &str) -> impl Iterator<Item = &str> {
    line.split(SHELL_SYNTAX).flat_map(commands_in)
}

/// Returns `part`, and its remainder after each leading word or `NAME=value`.
fn commands_in(part: &str) -> impl Iterator<Item = &str> {
    let is_variable = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let rests = iter::successors(Some(part), move |rest| {
        let (word, rest) = rest.trim_ascii_start().split_once([' ', '\t'])?;
        let is_assignment = word.split_once('=').is_some_and(|(name, _)| is_variable(name));
        (is_assignment || LEADING_WORDS.contains(&word)).then_some(rest)
    });
    rests.take(MAX_SUFFIXES + 1)
}

/// Whether `line` matches `pattern`. `cargo test *` also matches `cargo test` alone.
pub(crate) fn matches_command(pattern: &str, line: &str) -> bool {
    let line = line.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    glob(pattern, &line) || pattern.strip_suffix(" *") == Some(&line)
}

/// Removes the differences in how agents spell a name.
fn normalize(name: &str) -> String {
    name.chars().map(|c| if c.is_alphanumeric() || c == '*' { c } else { '_' }).collect()
}

/// Whether `text` matches `pattern`, in which `*` stands for anything.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
        match (text, text.strip_prefix("shell:").map(str::trim), text.split_once('.')) {
            _ if text.len() > MAX_RULE_BYTES => Err("a rule is at most 1,024 bytes long"),
            ("shell", ..) => Ok(Self::Shell),
            (_, Some(pattern), _) if !pattern.is_empty() => Ok(Self::Command(pattern.into())),
            (_, None, Some((server, tool))) if is_name(server) && is_name(tool) => {
                Ok(Self::Tool { server: server.into(), tool: tool.into() })
            }
            _ => Err(
                "a rule is `shell`, `shell:PATTERN` or `SERVER.TOOL`, where `*` stands for anything",
            ),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell => f.write_str("shell"),
            Self::Command(pattern) => write!(f, "shell:{pattern}"),
            Self::Tool { server, tool } => write!(f, "{server}.{tool}"),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `rule` covers `subject` as an allow rule, and as a deny rule.
    fn covers(rule: &str, subject: Subject) -> (bool, bool) {
        let rule = vec![rule.parse::<Rule>().unwrap()];
        let rules = Rules { allow: rule.clone(), deny: rule };
        (rules.allowing(&subject, Access::Write).is_some(), rules.denying(&subject).is_some())
    }

    #[test]
    fn a_command_pattern_allows_one_command_and_denies_any_line_that_has_it() {
        for (line, expected) in [
            ("cargo test", (true, true)),
            ("cargo  test -p 'my crate'", (true, true)),
            ("cargo testify", (false, false)),
            ("cargo test; other", (false, true)),
            ("cargo test x && other", (false, true)),
            ("cargo test x\nother", (false, true)),
            ("cargo test $(other)", (false, true)),
            ("cargo test `other`", (false, true)),
            ("cargo test > file", (false, true)),
            ("other | cargo test x", (false, true)),
            ("A=1 B_2=x cargo test", (false, true)),
            ("if true; then cargo test; fi", (false, true)),
            ("for a in b; do env A=1 time cargo test x; done", (false, true)),
            ("A=$b cargo test", (false, true)),
            ("make && A=\"$b\" cargo test", (false, true)),
            ("echo A=1 cargo test", (false, false)),
        ] {
            assert_eq!(
                covers("shell:cargo test *", Subject::Shell(line.into())),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn one_spelling_matches_every_agents_names() {
        let tool =
            |server: &str, tool: &str| Subject::Tool { server: server.into(), tool: tool.into() };
        for (subject, expected) in [
            (tool("pair-desk", "get_note"), true),
            (tool("pair_desk", "get_note"), true),
            (tool("plugin_team_pair-desk", "get_note"), true),
            (Subject::JoinedTool("pair-desk_get_note".into()), true),
            (Subject::JoinedTool("pair-desk-get_note".into()), true),
            (tool("pair-desk", "forget_note"), false),
            (tool("my-pair-desk", "get_note"), false),
            (tool("plugin_team_my-pair-desk", "get_note"), false),
            (Subject::Review, false),
        ] {
            assert_eq!(
                covers("pair-desk.get_*", subject.clone()),
                (expected, expected),
                "{subject:?}"
            );
        }
    }

    #[test]
    fn no_rule_lets_a_command_out_of_read_access() {
        let rules = Rules { allow: vec![Rule::Shell], deny: Vec::new() };
        assert_eq!(rules.allowing(&Subject::Shell("touch x".into()), Access::Read), None);
    }
}
