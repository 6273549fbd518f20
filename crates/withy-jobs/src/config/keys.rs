//! The list of all config keys, with their defaults and descriptions.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::hosts::RemoteCommand;
use super::{Config, LIMIT};
use crate::model::DEFAULT_CHECK_TIMEOUT;

/// One config key. Its default is null if there is no fixed one.
#[derive(Debug)]
pub(super) struct KeyInfo {
    /// `*` stands for any name.
    pub(super) key: &'static str,
    pub(super) default: Value,
    pub(super) about: &'static str,
}

/// Returns all keys. The defaults come from the code that applies them.
#[rustfmt::skip]
pub(super) fn known(home: &Path) -> Vec<KeyInfo> {
    let config = Config::default();
    let trees = config.tree_settings();
    let approvals = &config.approvals;
    let span = |span: Duration| json!(humantime::format_duration(span).to_string());
    let none = || Value::Null;
    let empty = || json!([]);
    let keys = [
        ("trees.root", json!(home.join("trees").to_string_lossy()), "Where new trees go"),
        ("trees.spares", json!(trees.spares), "Checkouts kept ready for each slow repository"),
        ("setup.timeout", span(LIMIT), "How long the setup script may run"),
        ("setup.env", empty(), "Extra environment variables for the setup script"),
        ("disk.reserve", none(), "Space to leave free; else 10% of the volume, 4 to 16 GiB"),
        ("jobs.agent", none(), "The default agent; else the first on PATH"),
        ("jobs.limit", json!(config.limits().global), "How many jobs run at once"),
        ("approvals.enabled", json!(approvals.enabled), "Whether requests wait for an answer"),
        ("approvals.timeout", span(approvals.timeout.0), "How long a request waits"),
        ("approvals.allow", json!(approvals.allow), "What every job may do without asking"),
        ("approvals.allow-read", json!(approvals.allow_read), "Extra allow rules for jobs with read access"),
        ("approvals.deny", json!(approvals.deny), "What no job may do"),
        ("notify.command", empty(), "The command to run when a job asks or ends"),
        ("fence.required", json!(config.fence.required), "Fail a job that cannot have its fence"),
        ("fence.writable", empty(), "Extra files and directories that jobs may write to"),
        ("delegation.depth", json!(config.delegation.depth), "How deep jobs may start jobs"),
        ("delegation.children", json!(config.delegation.children), "How many unfinished jobs one job may have"),
        ("snapshots.keep", span(trees.keep), "How long a snapshot is kept"),
        ("snapshots.ignored-budget", json!(ByteSize(trees.ignored_budget)), "The maximum size of the ignored files in a snapshot"),
        ("snapshots.caches", empty(), "Extra directories that count as caches"),
        ("gc.idle", span(trees.idle), "How long a job's tree is idle before `gc` takes it"),
        ("gc.landed", span(trees.landed_idle), "The same as gc.idle, once its changes have landed"),
        ("close.enabled", json!(config.close.enabled), "Allow `close`, which pushes to origin"),
        ("close.idle", span(config.close.idle.0), "How long a job is idle before it is closed"),
        ("defaults.base", none(), "In a repository's config: what new trees start from; else HEAD"),
        ("defaults.check", none(), "In a repository's config: the check of jobs that are given none"),
        ("defaults.check-preset", none(), "The same as defaults.check, as the name of a preset"),
        ("checks.*.command", none(), "The command line of this preset"),
        ("checks.*.timeout", span(DEFAULT_CHECK_TIMEOUT), "How long this preset may run"),
        ("agents.*.program", none(), "The agent's program; else its name, on PATH"),
        ("agents.*.args", empty(), "Arguments that follow Withy's own"),
        ("agents.*.model", none(), "The model; else the agent's choice"),
        ("agents.*.access", none(), "read, write or full; else write"),
        ("agents.*.reviewer", none(), "Who judges Codex's requests first; else auto_review"),
        ("agents.*.allow", empty(), "What its jobs may do without asking"),
        ("agents.*.limit", none(), "How many of its jobs run at once; else only jobs.limit"),
        ("agents.*.protocol", none(), "acp or codex-exec; else the agent's usual one"),
        ("agents.*.windows-sandbox", none(), "Codex's sandbox on Windows; else unelevated"),
        ("hosts.*.ssh", none(), "Where ssh connects to"),
        ("hosts.*.withy", json!(RemoteCommand::default().as_str()), "How the host's shell starts Withy"),
        ("hosts.*.repos", json!({}), "Maps local directories to directories on the host"),
    ];
    keys.map(|(key, default, about)| KeyInfo { key, default, about }).into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fmt::Debug;

    use serde::de::DeserializeOwned;

    use super::*;
    use crate::config::RepositoryConfig;

    /// Returns the keys that the parser accepts below `table`, which it lists when given an unknown
    /// one.
    fn parsed_keys<T: DeserializeOwned + Debug>(table: &str) -> Vec<String> {
        let text = format!("{}wrong = {{ wrong = 0 }}", table.replace('*', "any"));
        let error = toml::from_str::<T>(&text).unwrap_err();
        let Some((_, names)) = error.message().split_once("field `wrong`, expected ") else {
            return vec![table.trim_end_matches('.').into()];
        };
        let is_map = error.span().unwrap().start > table.len() + "any".len();
        let names = if is_map { vec!["*"] } else { names.split('`').skip(1).step_by(2).collect() };
        names.iter().flat_map(|name| parsed_keys::<T>(&format!("{table}{name}."))).collect()
    }

    #[test]
    fn the_list_has_every_key_and_the_parser_takes_every_default() {
        let known = known(Path::new("/home"));
        let mut listed: BTreeSet<_> = known.iter().map(|known| known.key.to_owned()).collect();
        // Only test builds have this key, so the manual does not list it.
        if cfg!(feature = "local-transport") {
            listed.insert("hosts.*.local".into());
        }
        let own = parsed_keys::<RepositoryConfig>("");
        assert_eq!(listed, parsed_keys::<Config>("").into_iter().chain(own).collect());

        let plain = known.iter().filter(|it| !it.default.is_null() && !it.key.contains('*'));
        let text: String = plain.map(|it| format!("{} = {}\n", it.key, it.default)).collect();
        let config: Config = toml::from_str(&text).unwrap();
        let mut settings = config.tree_settings();
        settings.root = None;
        assert_eq!(format!("{settings:?}"), format!("{:?}", Config::default().tree_settings()));
    }
}
