//! The `[hosts.NAME]` tables. Their words go to `ssh`, so they are checked as they are read.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HostTable {
    pub(crate) ssh: Destination,
    #[serde(default)]
    pub(crate) withy: Invocation,
    /// From folders here to folders there.
    #[serde(default)]
    pub(crate) repos: BTreeMap<String, String>,
}

/// What `ssh` is to connect to. It cannot be taken for an option, nor mean anything to the shell
/// that runs a `ProxyCommand` with it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Destination(String);

/// How the host's shell starts Withy.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Invocation(String);

impl Destination {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Invocation {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Invocation {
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

impl TryFrom<String> for Invocation {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() || text.starts_with('-') || text.contains(['\0', '\n']) {
            return Err("`withy` is one line for the host's shell, such as \"~/.cargo/bin/withy\"");
        }
        Ok(Self(text))
    }
}
