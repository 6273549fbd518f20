//! The `[hosts.NAME]` tables. Their values are passed to `ssh`, so they are validated as they are
//! parsed.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HostTable {
    pub(crate) ssh: Destination,
    #[serde(default)]
    pub(crate) withy: RemoteCommand,
    /// Maps local directories to directories on the host.
    #[serde(default)]
    pub(crate) repos: BTreeMap<String, String>,
}

/// An `ssh` destination. It cannot be mistaken for an option, and has no characters that are
/// special to the shell that runs a `ProxyCommand`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Destination(String);

/// The command that starts Withy in the host's shell.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RemoteCommand(String);

impl Destination {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl RemoteCommand {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for RemoteCommand {
    fn default() -> Self {
        Self("withy".into())
    }
}

impl TryFrom<String> for Destination {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "@.:_-+/[]%\\".contains(c));
        if text.is_empty() || !is_plain || text.split(['@', '/']).any(|part| part.starts_with('-'))
        {
            return Err(
                "`ssh` is one destination, such as \"me@big\"; options go into ~/.ssh/config",
            );
        }
        Ok(Self(text))
    }
}

impl TryFrom<String> for RemoteCommand {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() || text.starts_with('-') || text.contains(['\0', '\n']) {
            return Err("`withy` is one line for the host's shell, such as \"~/.cargo/bin/withy\"");
        }
        Ok(Self(text))
    }
}
