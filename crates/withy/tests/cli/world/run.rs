//! The result of a command, with assertions.

use std::fmt;
use std::path::Path;
use std::process::Output;

use serde_json::Value;

/// A finished command. It displays as its exit code, stdout and stderr, with the world's root as
/// `$WORLD`.
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    root: String,
}

impl Run {
    pub(super) fn new(output: Output, root: &Path) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            root: root.display().to_string(),
        }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that `text` is on stdout or stderr.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{self}"
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// The displayed form, with what differs between runs replaced, for an inline snapshot.
    pub(crate) fn normalized(&self) -> String {
        let replacements = [
            (r"\bapp-[0-9a-f]{6}\b", "app-HASH"),
            (r"\b[0-9a-f]{40}\b|\b[0-9a-f]{10}\b", "COMMIT"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME"),
            (r"\b\d+s\b", "Ns"),
        ];
        replacements.into_iter().fold(self.to_string(), |text, (pattern, replacement)| {
            regex::Regex::new(pattern).unwrap().replace_all(&text, replacement).into()
        })
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code.map_or("by signal".into(), |code| code.to_string());
        let text = format!("exit {code}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr);
        f.write_str(&text.replace(&self.root, "$WORLD"))
    }
}
