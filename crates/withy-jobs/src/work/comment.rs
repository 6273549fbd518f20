//! Turning comments on the lines of a diff into one message to the agent.

use schemars::JsonSchema;
use serde::Deserialize;

/// A comment on one line.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Comment {
    pub path: String,
    /// The line's number, from 1.
    pub line: u32,
    #[serde(default)]
    pub side: Side,
    /// The line itself, by which the agent finds it if it has moved.
    pub code: Option<String>,
    pub text: String,
}

/// The version of the file that a line number refers to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Before,
    #[default]
    After,
}

impl Comment {
    /// Builds a message of `text`, followed by `comments` in the order of their files and lines.
    pub fn into_message(mut comments: Vec<Self>, text: &str) -> String {
        if comments.is_empty() {
            return text.into();
        }
        comments.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        let opening = [text.trim(), "These are review comments on your changes. Address each."];
        let opening = opening.into_iter().filter(|part| !part.is_empty()).map(String::from);
        opening.chain(comments.iter().map(Self::paragraph)).collect::<Vec<_>>().join("\n\n")
    }

    fn paragraph(&self) -> String {
        let side = if self.side == Side::Before { ", as it was before your change" } else { "" };
        let code = self.code.iter().flat_map(|code| code.lines());
        let quote: String = code.map(|line| format!("> {line}\n")).collect();
        format!("{}, line {}{side}:\n{quote}{}", self.path, self.line, self.text.trim())
    }
}
