//! Listing the settings, each with its value and the place that sets it.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use toml_edit::{Item, Key};
use withy_git::Git;
use withy_trees::{Code, Error, Hint, RepositoryFile, Result, Verb, hint};

use super::keys::known;
use super::tables::RepositoryConfig;
use super::{Config, Document, REPOSITORY_CONFIG};
use crate::model::Caller;

/// The effective value of one key.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Setting {
    pub key: String,
    /// Null if the key is not set and has no fixed default.
    pub value: Value,
    /// `None` if the default applies.
    pub origin: Option<Origin>,
    pub default: Value,
    pub about: &'static str,
    /// The line of the user's config that the repository's config overrides.
    pub overrides: Option<Origin>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Origin {
    pub file: String,
    pub line: usize,
}

/// A key's parts, the value that a file gives it, and where.
type Assignment = (Vec<String>, Value, Origin);

/// Returns the settings at or below `key`. Without a key, returns all but the unset keys of agents,
/// presets and hosts.
pub fn settings(caller: &Caller, key: Option<&str>) -> Result<Vec<Setting>> {
    let wanted = key.map(parts).transpose()?.unwrap_or_default();
    let user = Document::read(&caller.config_file)?;
    let config = Config::of(&user, &caller.environment)?;
    let repository = match repository_file(caller)? {
        Some(file) => {
            RepositoryConfig::parse(&file)?;
            Document::of(&file)?.assignments()?
        }
        None => Vec::new(),
    };
    let mut all = explain(&caller.home, &config, &user.assignments()?, &repository);
    let keys: Vec<_> = all.iter().map(|(parts, _)| parts.clone()).collect();
    all.retain(|(parts, setting)| {
        parts.starts_with(&wanted)
            && (parts.len() < 3 || wanted.len() > 1 || setting.origin.is_some())
    });
    if !keys.iter().any(|parts| parts.starts_with(&wanted))
        && wanted != ["checks"]
        && wanted != ["hosts"]
    {
        return Err(unknown_key(&wanted, &keys));
    }
    Ok(all.into_iter().map(|(_, setting)| setting).collect())
}

/// Returns every key that could be set, with its description. Reads no file.
pub(crate) fn keys(home: &Path, config: &Config) -> Vec<(String, String)> {
    let all = explain(home, config, &[], &[]).into_iter();
    all.map(|(_, setting)| (setting.key, setting.about.into())).collect()
}

fn explain(
    home: &Path,
    config: &Config,
    user: &[Assignment],
    repository: &[Assignment],
) -> Vec<(Vec<String>, Setting)> {
    let names = |table: &str| {
        let set = user.iter().chain(repository).filter(|(parts, ..)| parts[0] == table);
        let mut names: Vec<_> = set.filter_map(|(parts, ..)| parts.get(1).cloned()).collect();
        match table {
            "agents" => names.extend(config.agent_names().into_iter().map(String::from)),
            "checks" => names.extend(config.checks.keys().cloned()),
            _ => {}
        }
        names.sort();
        names.dedup();
        names
    };
    let mut all = Vec::new();
    for known in known(home) {
        let pattern: Vec<_> = known.key.split('.').map(String::from).collect();
        let keys = match &pattern[..] {
            [table, _, last] => {
                let key = |name| vec![table.clone(), name, last.clone()];
                names(table).into_iter().map(key).collect()
            }
            _ => vec![pattern],
        };
        for parts in keys {
            let find = |file: &[Assignment]| file.iter().find(|(key, ..)| *key == parts).cloned();
            // A repository's preset replaces the user's as a whole.
            let is_from_repository =
                repository.iter().any(|(key, ..)| key.get(..2) == parts.get(..2));
            let (effective, overridden) = if is_from_repository {
                (find(repository), find(user))
            } else {
                (find(user), None)
            };
            let (value, origin) = effective.map(|(_, value, origin)| (value, origin)).unzip();
            let setting = Setting {
                key: dotted(&parts),
                value: value.unwrap_or(known.default.clone()),
                origin,
                default: known.default.clone(),
                about: known.about,
                overrides: overridden.map(|(.., origin)| origin),
            };
            all.push((parts, setting));
        }
    }
    // Stable, so that the keys of one agent or preset keep their order.
    all.sort_by_key(|(parts, _)| parts.get(2).map(|_| parts[..2].to_vec()));
    all
}

impl Document<'_> {
    fn assignments(&self) -> Result<Vec<Assignment>> {
        let (values, syntax): (Value, _) = (self.parse()?, self.syntax()?);
        let mut found = Vec::new();
        let mut pending = vec![(Vec::new(), syntax.as_item(), &values)];
        while let Some((parts, item, value)) = pending.pop() {
            // No key has more than three parts, so a table there is a value.
            let table = if parts.len() < 3 { item.as_table_like() } else { None };
            let Some(table) = table else {
                let first = match item.as_table_like() {
                    Some(table) => table.iter().find_map(|(_, item)| item.span()),
                    None => item.as_array_of_tables().and_then(|tables| tables.get(0)?.span()),
                };
                let line = self.line_at(first.or(Item::span(item)).unwrap_or_default().start);
                let origin = Origin { file: self.path.display().to_string(), line };
                found.push((parts, value.clone(), origin));
                continue;
            };
            let inner = |(name, item): (&str, _)| {
                ([&parts[..], &[name.to_owned()]].concat(), item, &value[name])
            };
            pending.extend(table.iter().map(inner));
        }
        Ok(found)
    }
}

/// Reads the config of the caller's repository, if it has one.
fn repository_file(caller: &Caller) -> Result<Option<RepositoryFile>> {
    let git = Git::new(&caller.environment, caller.cancel.clone());
    let Some(Ok(repository)) = caller.cwd.as_ref().map(|cwd| git.discover(cwd)) else {
        return Ok(None);
    };
    RepositoryFile::read(&git, &repository, REPOSITORY_CONFIG)
}

/// Returns the path of the config in the caller's checkout, whether or not it exists.
pub(super) fn repository_path(caller: &Caller) -> Result<PathBuf> {
    let git = Git::new(&caller.environment, caller.cancel.clone());
    let root = git
        .discover(caller.cwd.as_deref().unwrap_or(Path::new(".")))?
        .work_tree
        .ok_or_else(|| {
            Error::usage(Code::BareSource, "a bare repository has no files to change")
                .hint("change into a checkout")
        })?;
    Ok(root.join(REPOSITORY_CONFIG))
}

/// Splits a dotted key as TOML does.
pub(super) fn parts(key: &str) -> Result<Vec<String>> {
    let parts = Key::parse(key).map_err(|_| {
        Error::usage(Code::UnknownKey, format!("`{key}` is not a key")).hint(key_hint())
    })?;
    Ok(parts.iter().map(|part| part.get().into()).collect())
}

pub(super) fn key_hint() -> Hint {
    hint!["a key is written as in `jobs.limit`; ", Verb::Config, " lists them"]
}

pub(super) fn dotted(parts: &[String]) -> String {
    parts.iter().map(|part| Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}

fn unknown_key(wanted: &[String], keys: &[Vec<String>]) -> Error {
    let typed = dotted(wanted);
    let starts = keys.iter().map(|parts| dotted(&parts[..wanted.len().min(parts.len())]));
    let nearest = starts.min_by_key(|key| strsim::damerau_levenshtein(&typed, key));
    Error::usage(Code::UnknownKey, format!("there is no key `{typed}`"))
        .hint(format!("the nearest known key is `{}`", nearest.unwrap_or_default()))
}
