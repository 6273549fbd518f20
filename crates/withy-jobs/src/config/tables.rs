//! The tables of the config files, and their defaults.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Spanned;
use withy_agents::{Access, Reviewer, Rule, WindowsSandbox};
use withy_trees::CacheRule;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TreesTable {
    pub(super) root: Option<Spanned<PathBuf>>,
    pub(super) spares: Option<Spanned<usize>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct AgentTable {
    pub(crate) protocol: Option<Protocol>,
    pub(crate) program: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) model: Option<String>,
    pub(crate) access: Option<Access>,
    pub(crate) reviewer: Option<Reviewer>,
    pub(crate) windows_sandbox: WindowsSandbox,
    pub(crate) allow: Vec<Rule>,
    pub(super) limit: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    Acp,
    CodexExec,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ApprovalsTable {
    pub(crate) enabled: bool,
    pub(crate) timeout: ConfigDuration,
    pub(crate) allow: Vec<Rule>,
    /// Added to `allow` for jobs with read access.
    pub(crate) allow_read: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NotifyTable {
    pub(crate) command: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FenceTable {
    pub(crate) required: bool,
    pub(super) writable: Vec<Spanned<PathBuf>>,
}

impl FenceTable {
    pub(crate) fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().map(Spanned::get_ref)
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DelegationTable {
    pub(crate) depth: usize,
    pub(crate) children: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SetupTable {
    pub(crate) timeout: Option<ConfigDuration>,
    pub(crate) env: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DiskTable {
    pub(super) reserve: Option<ByteSize>,
}

/// A repository's config. It has no key that would give its scripts more access.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RepositoryConfig {
    pub(crate) defaults: DefaultsTable,
    pub(crate) setup: RepositorySetupTable,
    pub(crate) checks: BTreeMap<String, CheckTable>,
}

/// The options that apply in a repository unless others are given.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DefaultsTable {
    pub(crate) base: Option<String>,
    pub(crate) check: Option<String>,
    pub(crate) check_preset: Option<Spanned<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckTable {
    pub(crate) command: String,
    pub(crate) timeout: Option<ConfigDuration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RepositorySetupTable {
    pub(crate) timeout: Option<ConfigDuration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JobsTable {
    pub(crate) agent: Option<Spanned<String>>,
    pub(super) limit: Option<NonZeroU32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct SnapshotsTable {
    pub(super) keep: Option<ConfigDuration>,
    pub(super) ignored_budget: Option<ByteSize>,
    pub(super) caches: Vec<CacheRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct GcTable {
    pub(super) idle: Option<ConfigDuration>,
    pub(super) landed: Option<ConfigDuration>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CloseTable {
    pub(crate) enabled: bool,
    pub(crate) idle: ConfigDuration,
}

/// A duration, such as `"30d"`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ConfigDuration(pub(crate) Duration);

impl Default for ApprovalsTable {
    fn default() -> Self {
        let of_pair_desk = |tool: String| Rule::Tool { server: "pair-desk".into(), tool };
        let writes = ["set", "write", "update", "append", "create", "clear", "delete"];
        Self {
            enabled: true,
            timeout: ConfigDuration(Duration::from_mins(30)),
            allow: Vec::new(),
            allow_read: ["get_*", "list_*"].map(String::from).map(of_pair_desk).into(),
            deny: writes.map(|verb| format!("{verb}_*handoff*")).map(of_pair_desk).into(),
        }
    }
}

impl Default for DelegationTable {
    fn default() -> Self {
        Self { depth: 2, children: 8 }
    }
}

impl Default for CloseTable {
    fn default() -> Self {
        Self { enabled: false, idle: ConfigDuration(Duration::from_hours(24)) }
    }
}

impl TryFrom<String> for ConfigDuration {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}
