//! Resolving a requested check or preset to the command that it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_git::Repository;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::RepositoryFile;

use crate::config::{REPOSITORY_CONFIG, RepositoryConfig};
use crate::job::shell_quote;
use crate::{Code, Error, Result, Service, Verb, hint};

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
pub(crate) struct Plan {
    /// The command, as one would type it.
    pub(crate) command: String,
    pub(super) preset: Option<String>,
    /// The arguments of `/bin/sh`.
    pub(super) args: Vec<Bytes>,
    #[serde(rename = "limit")]
    pub(super) timeout: Duration,
    /// The digest of the trusted file that it comes from.
    pub(super) digest: Option<String>,
}

impl CheckCommand {
    /// Refuses a command that could not run in any repository.
    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::Line(line) => Plan::line(line).map(drop),
            Self::Words(words) => Plan::words(words).map(drop),
            Self::Preset(_) => Ok(()),
        }
    }
}

impl Plan {
    fn line(line: &str) -> Result<Self> {
        if line.trim().is_empty() || line.contains('\0') {
            return Err(Error::usage(Code::BadCheck, "the check is empty, or has a NUL in it")
                .hint("give a command, such as `make test`"));
        }
        Ok(Self::new(line.into(), ["-c", "--", line].map(|arg| arg.as_bytes().into()).into()))
    }

    /// Plans a program with arguments, which the shell does not interpret. The shell is there to
    /// tell a missing program from a failing one, which the fence cannot.
    fn words(words: &[Bytes]) -> Result<Self> {
        if words.is_empty() {
            return Self::line("");
        }
        let start = ["-c", r#"exec "$@""#, "sh"].map(|arg| arg.as_bytes().into());
        Ok(Self::new(shell_quote(words), [&start, words].concat()))
    }

    fn new(command: String, args: Vec<Bytes>) -> Self {
        Self { command, preset: None, args, timeout: DEFAULT_CHECK_TIMEOUT, digest: None }
    }

    fn within(self, timeout: Option<Duration>) -> Self {
        Self { timeout: timeout.unwrap_or(self.timeout), ..self }
    }
}

impl Service {
    /// Resolves a check for the trees of `repository`. Refuses a preset that is not trusted.
    pub(crate) fn plan_check(
        &self,
        repository: &Repository,
        command: &CheckCommand,
        timeout: Option<Duration>,
    ) -> Result<Plan> {
        let plan = match command {
            CheckCommand::Line(line) => Plan::line(line),
            CheckCommand::Words(words) => Plan::words(words),
            CheckCommand::Preset(name) => self.preset(repository, name),
        };
        Ok(plan?.within(timeout))
    }

    /// Returns the check that the job of `tree` was launched with, or else the tree's last one.
    pub(super) fn plan_repeat(&self, tree: &TreeRecord, timeout: Option<Duration>) -> Result<Plan> {
        let own = self.job(&tree.id)?.and_then(|job| job.spec.check);
        let last = self.check_record(&tree.id)?.map(|record| record.run.plan);
        let plan = own.or(last).ok_or_else(|| self.no_check_error(tree))?;
        Ok(plan.within(timeout))
    }

    pub(super) fn no_check_error(&self, tree: &TreeRecord) -> Error {
        Error::usage(Code::NoCheck, format!("{} has had no check", tree.name))
            .hint(hint!["run ", Verb::Check.on(tree.handle()).value("--").value("COMMAND")])
    }

    /// Returns the config file of `repository`, if it has presets.
    pub(crate) fn presets_file(&self, repository: &Repository) -> Result<Option<RepositoryFile>> {
        let file = self.trees.repository_file(repository, REPOSITORY_CONFIG)?;
        let config = file.as_ref().map(RepositoryConfig::parse).transpose()?;
        let has_presets = config.is_some_and(|config| !config.checks.is_empty());
        Ok(if has_presets { file } else { None })
    }

    fn preset(&self, repository: &Repository, name: &str) -> Result<Plan> {
        let file = self.trees.repository_file(repository, REPOSITORY_CONFIG)?;
        let own =
            file.as_ref().map(RepositoryConfig::parse).transpose()?.unwrap_or_default().checks;
        let Some(table) = own.get(name).or(self.config.checks.get(name)) else {
            let config = self.caller.config_file.display();
            let mut known: Vec<_> = own.keys().chain(self.config.checks.keys()).collect();
            known.sort();
            known.dedup();
            let but = if known.is_empty() { "" } else { ", only these" };
            let root = repository.root().display();
            return Err(Error::usage(
                Code::UnknownPreset,
                format!("{root} has no preset called `{name}`{but}"),
            )
            .listing(known)
            .hint(format!(
                "put a `command` under `[checks.{name}]` in {config}, or in the repository's {REPOSITORY_CONFIG}"
            )));
        };
        let file = if own.contains_key(name) { file } else { None };
        if let Some(file) = &file
            && !self.trees.is_trusted(file)?
        {
            let path = file.path.display();
            return Err(Error::refused(
                Code::UntrustedPreset,
                format!("{path} is new or has changed, and its checks are not trusted"),
            )
            .hint(hint!["read it, then run ", Verb::Trust, " in the repository"]));
        }
        let plan = Plan::line(&table.command)
            .map_err(|error| error.during(format_args!("`[checks.{name}]`")))?
            .within(table.timeout.map(|span| span.0));
        Ok(Plan { preset: Some(name.into()), digest: file.map(|file| file.digest()), ..plan })
    }
}
