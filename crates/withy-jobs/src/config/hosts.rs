//! The `[hosts.NAME]` tables. Values that reach a command line are validated as they are parsed.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(try_from = "HostKeys")]
pub(crate) struct HostTable {
    pub(crate) transport: TransportConfig,
    /// Maps local directories to directories on the host.
    pub(crate) repos: BTreeMap<String, String>,
}

/// How to reach a host. Each variant has a file in `remote/transport`.
#[derive(Debug)]
pub(crate) enum TransportConfig {
    Ssh(SshConfig),
    #[cfg(feature = "local-transport")]
    Local {
        home: std::path::PathBuf,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct SshConfig {
    pub(crate) destination: Destination,
    pub(crate) withy: RemoteCommand,
}

/// A host's table as it is written. One of its keys selects the transport.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostKeys {
    ssh: Option<Destination>,
    #[serde(default)]
    withy: RemoteCommand,
    #[cfg(feature = "local-transport")]
    local: Option<std::path::PathBuf>,
    #[serde(default)]
    repos: BTreeMap<String, String>,
}

/// An `ssh` destination. It cannot be mistaken for an option, and has no characters that are
/// special to the shell that runs a `ProxyCommand`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Destination(String);

/// The command that starts Withy in the host's shell.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RemoteCommand(String);

impl TryFrom<HostKeys> for HostTable {
    type Error = &'static str;

    fn try_from(keys: HostKeys) -> Result<Self, Self::Error> {
        let transport = match keys {
            HostKeys { ssh: Some(destination), withy, .. } => {
                TransportConfig::Ssh(SshConfig { destination, withy })
            }
            #[cfg(feature = "local-transport")]
            HostKeys { local: Some(home), .. } => TransportConfig::Local { home },
            _ => return Err("missing field `ssh`"),
        };
        Ok(Self { transport, repos: keys.repos })
    }
}

impl TransportConfig {
    /// Where the host is, for display.
    pub(crate) fn address(&self) -> String {
        match self {
            Self::Ssh(ssh) => ssh.destination.as_str().into(),
            #[cfg(feature = "local-transport")]
            Self::Local { home } => home.display().to_string(),
        }
    }
}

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
