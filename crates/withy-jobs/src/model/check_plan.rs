//! The command that a check runs, as it is requested and as it is resolved.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_trees::{Code, Error, Result};

use super::spec::shell_quote;

pub(crate) const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_mins(30);

/// What a check is to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckCommand {
    /// A line for `sh`.
    Line(String),
    /// A program and its arguments.
    Words(Vec<Bytes>),
    /// The name of a `[checks.NAME]`, in the repository's config or else the user's.
    Preset(String),
}

/// A resolved check. Later changes to a config do not affect it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CheckPlan {
    /// The command, as one would type it.
    pub(crate) command: String,
    pub(crate) preset: Option<String>,
    /// The arguments of `/bin/sh`.
    pub(crate) args: Vec<Bytes>,
    #[serde(rename = "limit")]
    pub(crate) timeout: Duration,
    /// The digest of the trusted file that it comes from.
    pub(crate) digest: Option<String>,
}

impl CheckPlan {
    /// Returns this plan for a host, which has no record of what the user trusts.
    pub(crate) fn without_trust(self) -> Self {
        Self { digest: None, ..self }
    }
}

impl CheckCommand {
    /// Refuses a command that could not run in any repository.
    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::Line(line) => CheckPlan::line(line).map(drop),
            Self::Words(words) => CheckPlan::words(words).map(drop),
            Self::Preset(_) => Ok(()),
        }
    }
}

impl CheckPlan {
    pub(crate) fn line(line: &str) -> Result<Self> {
        if line.trim().is_empty() || line.contains('\0') {
            return Err(Error::usage(Code::BadCheck, "the check is empty, or has a NUL in it")
                .hint("give a command, such as `make test`"));
        }
        Ok(Self::new(line.into(), ["-c", "--", line].map(|arg| arg.as_bytes().into()).into()))
    }

    /// Plans a program with arguments, which the shell does not interpret. The shell is there to
    /// tell a missing program from a failing one, which the fence cannot.
    pub(crate) fn words(words: &[Bytes]) -> Result<Self> {
        if words.is_empty() {
            return Self::line("");
        }
        let start = ["-c", r#"exec "$@""#, "sh"].map(|arg| arg.as_bytes().into());
        Ok(Self::new(shell_quote(words), [&start, words].concat()))
    }

    pub(crate) fn new(command: String, args: Vec<Bytes>) -> Self {
        Self { command, preset: None, args, timeout: DEFAULT_CHECK_TIMEOUT, digest: None }
    }

    pub(crate) fn within(self, timeout: Option<Duration>) -> Self {
        Self { timeout: timeout.unwrap_or(self.timeout), ..self }
    }
}
