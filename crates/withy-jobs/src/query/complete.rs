//! Candidates for shell completion.
//!
//! This must be fast. So it creates no home, recovers nothing, starts no keeper and reads no tree,
//! and only [`Topic::Revisions`] runs git.

use std::time::Duration;

use withy_git::Git;
use withy_store::{Store, TreeFilter};
use withy_trees::Result;

use crate::config::{Config, keys};
use crate::model::Caller;

/// More than anyone reads, and few enough for a shell to lay out at once.
const MAX_SUGGESTIONS: u32 = 200;

const GIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The kind of word to complete.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Topic {
    Trees(TreeFilter),
    TreesOrConvoys(TreeFilter),
    Convoys,
    Approvals,
    Groups,
    Templates,
    Agents,
    Hosts,
    Presets,
    Revisions,
    Keys,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Suggestion {
    pub word: String,
    /// A description, which may quote an agent.
    pub about: String,
}

/// The words of `topic` that start with `start`.
pub fn suggest(caller: &Caller, topic: &Topic, start: &str) -> Result<Vec<Suggestion>> {
    let config = || Config::load(&caller.config_file, &caller.environment);
    let found = match topic {
        Topic::Agents => plain(config()?.agent_names()),
        Topic::Hosts => config()?
            .hosts
            .into_iter()
            .map(|(name, host)| (name, host.transport.address()))
            .collect(),
        Topic::Presets => {
            config()?.checks.into_iter().map(|(name, check)| (name, check.command)).collect()
        }
        Topic::Keys => keys(&caller.home, &config().unwrap_or_default()),
        Topic::Revisions => revisions(caller)?,
        _ => match Store::open_read_only(&caller.home) {
            Some(store) => from_store(&store, topic, start)?,
            None => Vec::new(),
        },
    };
    let fitting = found.into_iter().filter(|(word, _)| word.starts_with(start));
    Ok(fitting.map(|(word, about)| Suggestion { word, about }).collect())
}

fn from_store(store: &Store, topic: &Topic, start: &str) -> Result<Vec<(String, String)>> {
    Ok(match *topic {
        Topic::Trees(among) | Topic::TreesOrConvoys(among) => {
            let mut found = store.complete_names(start, among, MAX_SUGGESTIONS)?;
            // Ids are random, so beside names they would only be in the way.
            if found.is_empty() && !start.is_empty() {
                found = store.complete_ids(start, among, MAX_SUGGESTIONS)?;
                if matches!(topic, Topic::TreesOrConvoys(_)) {
                    found.extend(store.complete_convoys(start, MAX_SUGGESTIONS)?);
                }
            }
            found
        }
        Topic::Convoys => store.complete_convoys(start, MAX_SUGGESTIONS)?,
        Topic::Approvals => {
            let open = store.approvals(false)?.into_iter();
            open.map(|request| (request.id.to_string(), request.action)).collect()
        }
        Topic::Groups => plain(store.group_names()?),
        Topic::Templates => {
            store.templates()?.into_iter().map(|(name, text)| (name.to_string(), text)).collect()
        }
        _ => Vec::new(),
    })
}

fn revisions(caller: &Caller) -> Result<Vec<(String, String)>> {
    let Some(cwd) = &caller.cwd else { return Ok(Vec::new()) };
    let prefixes = ["refs/heads/", "refs/remotes/", "refs/tags/"];
    let git = Git::new(&caller.environment, caller.cancel.clone());
    let refs = git.in_dir(cwd).within(GIT_TIMEOUT).refs_of(&prefixes)?;
    let short = |name| prefixes.iter().find_map(|prefix| str::strip_prefix(name, prefix));
    Ok(plain(refs.iter().filter_map(|(name, _)| short(name))))
}

fn plain(words: impl IntoIterator<Item = impl ToString>) -> Vec<(String, String)> {
    words.into_iter().map(|word| (word.to_string(), String::new())).collect()
}
