//! The user's `config.toml`, and a repository's: parsing, listing and editing them.
//!
//! Uses `model`.

mod edit;
mod explain;
mod hosts;
pub(crate) mod keys;
pub(crate) mod rewrite;
mod tables;

use crate::model::SenderPolicy;
use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use withy_agents::Agent;
use withy_git::Repository;
use withy_os::Environment;
use withy_trees::{Code, Error, IoContext, RepositoryFile, Result, Settings, Trees, read_text};

pub use edit::{Edited, Scope};
pub(crate) use explain::keys;
pub use explain::{Origin, Setting, settings};
pub(crate) use hosts::{HostTable, SshConfig, TransportConfig};
pub(crate) use rewrite::rewrite;
pub(crate) use tables::{AgentTable, Protocol, RepositoryConfig};
use tables::{
    ApprovalsTable, CheckTable, CloseTable, ConfigDuration, DelegationTable, DiskTable, FenceTable,
    GcTable, JobsTable, NotifyTable, SetupTable, SnapshotsTable, TreesTable,
};

pub(crate) const REPOSITORY_CONFIG: &str = ".withy/config.toml";

const MAX_BYTES: u64 = 1 << 20;

const DEFAULT_JOB_LIMIT: u32 = 4;

const MAX_SPARES: usize = 64;

pub(crate) const LIMIT: Duration = Duration::from_secs(120);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    trees: TreesTable,
    pub(crate) jobs: JobsTable,
    pub(crate) agents: BTreeMap<String, AgentTable>,
    pub(crate) approvals: ApprovalsTable,
    pub(crate) notify: NotifyTable,
    pub(crate) fence: FenceTable,
    pub(crate) delegation: DelegationTable,
    pub(crate) setup: SetupTable,
    pub(crate) checks: BTreeMap<String, CheckTable>,
    pub(crate) hosts: BTreeMap<String, HostTable>,
    disk: DiskTable,
    snapshots: SnapshotsTable,
    gc: GcTable,
    pub(crate) close: CloseTable,
}

/// A TOML file, whose errors name their line.
struct Document<'a> {
    path: &'a Path,
    text: String,
}

/// A mistake in a config file.
struct Problem {
    offset: usize,
    error: Error,
    /// Whether a value has the wrong type, rather than being a bad value of the right one.
    is_wrong_type: bool,
}

/// How many jobs may hold a slot at once. Convoys bring their own limits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) global: u32,
    pub(crate) agents: BTreeMap<String, u32>,
}

impl Config {
    pub(crate) fn load(path: &Path, environment: &Environment) -> Result<Self> {
        Self::of(&Document::read(path)?, environment)
    }

    fn of(document: &Document<'_>, environment: &Environment) -> Result<Self> {
        Self::validate(document, environment).map_err(|problem| document.locate(problem))
    }

    fn validate(document: &Document<'_>, environment: &Environment) -> Result<Self, Problem> {
        let mut config: Self = document.try_parse()?;
        if let Some(spares) =
            config.trees.spares.as_ref().filter(|spares| *spares.get_ref() > MAX_SPARES)
        {
            return Err(Problem::new(
                spares.span().start,
                format!("`spares` is at most {MAX_SPARES}"),
            ));
        }
        if let Some(agent) = &config.jobs.agent
            && !config.agent_names().contains(&agent.get_ref().as_str())
        {
            let names = config.agent_names().join(", ");
            return Err(Problem::new(agent.span().start, format!("`agent` is one of {names}")));
        }
        if let Some(root) = &mut config.trees.root {
            make_absolute(root, "`root`", environment)?;
        }
        for path in &mut config.fence.writable {
            make_absolute(path, "each path in `writable`", environment)?;
        }
        Ok(config)
    }

    /// Returns the names of the built-in agents, then those that the config adds.
    pub(crate) fn agent_names(&self) -> Vec<&str> {
        let known: Vec<_> = Agent::built_in().map(Agent::name).collect();
        let added = self.agents.keys().map(String::as_str).filter(|name| !known.contains(name));
        known.iter().copied().chain(added).collect()
    }

    pub(crate) fn default_agent(&self) -> Option<&str> {
        self.jobs.agent.as_ref().map(|agent| agent.get_ref().as_str())
    }

    pub(crate) fn limits(&self) -> Limits {
        let agents = self.agents.iter();
        Limits {
            global: self.jobs.limit.map_or(DEFAULT_JOB_LIMIT, Into::into),
            agents: agents
                .filter_map(|(name, table)| Some((name.clone(), table.limit?.into())))
                .collect(),
        }
    }

    /// Returns the restrictions to send along with a remote job.
    pub(crate) fn sender_policy(&self) -> SenderPolicy {
        SenderPolicy {
            deny: self.approvals.deny.clone(),
            allow_read: self.approvals.allow_read.clone(),
            is_supervised: self.approvals.enabled,
            approval_timeout: self.approvals.timeout.0,
            requires_fence: self.fence.required,
        }
    }

    /// Makes a host's config at least as strict as the sender's.
    pub(crate) fn restrict(&mut self, policy: &SenderPolicy) {
        let approvals = &mut self.approvals;
        approvals.deny.extend(policy.deny.iter().cloned());
        approvals.allow_read.retain(|rule| policy.allow_read.contains(rule));
        approvals.enabled &= policy.is_supervised;
        approvals.timeout.0 = approvals.timeout.0.min(policy.approval_timeout);
        self.fence.required |= policy.requires_fence;
    }

    pub(crate) fn tree_settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.root = self.trees.root.clone().map(Spanned::into_inner);
        settings.spares = self.trees.spares.clone().map_or(settings.spares, Spanned::into_inner);
        // A spare is swapped for an empty worktree in one step, which Windows cannot do.
        settings.spares = if withy_os::IS_WINDOWS { 0 } else { settings.spares };
        settings.reserve = self.disk.reserve.map(|size| size.0);
        let or = |span: Option<ConfigDuration>, default| span.map_or(default, |span| span.0);
        settings.keep = or(self.snapshots.keep, settings.keep);
        settings.ignored_budget =
            self.snapshots.ignored_budget.map_or(settings.ignored_budget, |size| size.0);
        settings.caches = self.snapshots.caches.clone();
        settings.idle = or(self.gc.idle, settings.idle);
        settings.landed_idle = or(self.gc.landed, settings.landed_idle);
        settings
    }
}

impl RepositoryConfig {
    pub(crate) fn parse(file: &RepositoryFile) -> Result<Self> {
        let document = Document::of(file)?;
        Self::validate(&document).map_err(|problem| document.locate(problem))
    }

    /// Reads the config of `repository`, with its file, if it has one.
    pub(crate) fn load(
        trees: &Trees,
        repository: &Repository,
    ) -> Result<Option<(Self, RepositoryFile)>> {
        let file = trees.repository_file(repository, REPOSITORY_CONFIG)?;
        file.map(|file| Ok((Self::parse(&file)?, file))).transpose()
    }

    /// Whether it has commands to run, which need trust.
    pub(crate) fn has_checks(&self) -> bool {
        let defaults = &self.defaults;
        !self.checks.is_empty() || defaults.check.is_some() || defaults.check_preset.is_some()
    }

    fn validate(document: &Document<'_>) -> Result<Self, Problem> {
        let config: Self = document.try_parse()?;
        if let (Some(_), Some(preset)) = (&config.defaults.check, &config.defaults.check_preset) {
            let message = "`check` and `check-preset` exclude each other";
            return Err(Problem::new(preset.span().start, message));
        }
        Ok(config)
    }
}

impl<'a> Document<'a> {
    /// Reads the file at `path`. A missing file is empty.
    fn read(path: &'a Path) -> Result<Self> {
        let text = match withy_os::file::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            file => read_text(file.at("read", path)?, MAX_BYTES, &path.display().to_string())?,
        };
        Ok(Self { path, text })
    }

    fn of(file: &'a RepositoryFile) -> Result<Self> {
        let text = read_text(&file.content[..], MAX_BYTES, &file.path.display().to_string())?;
        Ok(Self { path: &file.path, text })
    }

    /// Parses the file, keeping positions and comments.
    fn syntax(&self) -> Result<toml_edit::Document<&str>> {
        toml_edit::Document::parse(self.text.as_str()).map_err(|error| {
            self.locate(Problem::new(error.span().unwrap_or_default().start, error.message()))
        })
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.try_parse().map_err(|problem| self.locate(problem))
    }

    fn try_parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        Ok(toml::from_str(&self.text)?)
    }

    /// Returns the error for `problem`, with its file and line.
    fn locate(&self, problem: Problem) -> Error {
        let line = self.line_at(problem.offset);
        problem.error.during(format_args!("{}, line {line}", self.path.display()))
    }
}

impl Problem {
    fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, error: Error::usage(Code::BadConfig, message), is_wrong_type: false }
    }
}

/// Serde reports its findings only as text, so this is the one place that reads them.
impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let message = error.message();
        let Some((unknown, nearest)) = nearest_key(message) else {
            return Self {
                is_wrong_type: message.contains("invalid type"),
                ..Self::new(offset, message)
            };
        };
        let problem = Self::new(offset, format!("unknown key `{unknown}`"));
        let hint = match unknown {
            "defaults" => format!("it is a table of {REPOSITORY_CONFIG}, which `--local` changes"),
            _ => format!("the nearest known key is `{nearest}`"),
        };
        Self { error: problem.error.hint(hint), ..problem }
    }
}

/// Expands the `~` and `..` in the setting `name`. Refuses a relative path.
fn make_absolute(
    setting: &mut Spanned<PathBuf>,
    name: &str,
    environment: &Environment,
) -> Result<(), Problem> {
    let start = setting.span().start;
    let path = setting.get_mut();
    if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), environment.home()) {
        *path = Path::new(home).join(rest);
    }
    if !path.is_absolute() {
        return Err(Problem::new(start, format!("{name} must start with `/` or `~/`")));
    }
    *path = resolve_parent_dirs(path);
    Ok(())
}

/// Resolves each `..` in `path`. After a directory that does not exist yet, one would hide where
/// the path leads.
fn resolve_parent_dirs(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut resolved, step| {
        if step == Component::ParentDir {
            resolved = withy_os::real_path(&resolved).unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(step);
        }
        resolved
    })
}

/// Returns the unknown key and the nearest known one from serde's message, which quotes them all.
fn nearest_key(message: &str) -> Option<(&str, &str)> {
    let (unknown, known) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let known = known.split('`').skip(1).step_by(2);
    Some((unknown, known.min_by_key(|key| strsim::damerau_levenshtein(unknown, key))?))
}
