//! Configuration as an ordered list of settings, which can be written out again; see git-config(1).

use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;

use crate::call::records;
use crate::{Git, Result};

/// One line of a config file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    /// Its section and name are in lower case.
    pub key: Bytes,
    /// A key without a value means true.
    pub value: Option<Bytes>,
}

/// Where a setting comes from, in rising precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigScope {
    /// The system's or the user's files.
    User,
    Repository,
    Worktree,
}

impl Setting {
    pub fn new(key: &str, value: impl Into<Bytes>) -> Self {
        Self { key: key.as_bytes().into(), value: Some(value.into()) }
    }

    /// Writes `settings` as the text of a config file.
    pub fn to_text(settings: &[Self]) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let text = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b"\"", &text[..], b"\""].concat()
        };
        let mut text = Vec::new();
        let mut open = None;
        for Self { key, value } in settings {
            let Some((header, name)) = key.rsplit_once_str(".") else { continue };
            if open.replace(header) != Some(header) {
                text.extend(match header.split_once_str(".") {
                    Some((section, inner)) => {
                        [b"[", section, b" ", &quoted(inner), b"]\n"].concat()
                    }
                    None => [b"[", header, b"]\n"].concat(),
                });
            }
            text.extend(match value {
                Some(value) => [b"\t", name, b" = ", &quoted(value), b"\n"].concat(),
                None => [b"\t", name, b"\n"].concat(),
            });
        }
        text
    }

    fn parse(record: &[u8]) -> Self {
        match record.split_once_str("\n") {
            Some((key, value)) => Self { key: key.into(), value: Some(value.into()) },
            None => Self { key: record.into(), value: None },
        }
    }
}

impl Git {
    /// The settings in this checkout's config files, each included file's after its directive.
    pub fn settings(&self) -> Result<Vec<(ConfigScope, Setting)>> {
        let output = self.call("config --list --show-scope -z").run()?;
        let mut records = records(&output);
        let mut settings = Vec::new();
        while let (Some(scope), Some(record)) = (records.next(), records.next()) {
            let scope = match scope {
                b"command" => continue,
                b"local" => ConfigScope::Repository,
                b"worktree" => ConfigScope::Worktree,
                _ => ConfigScope::User,
            };
            settings.push((scope, Setting::parse(record)));
        }
        Ok(settings)
    }

    /// The settings in `file` itself.
    pub fn settings_in(&self, file: &Path) -> Result<Vec<Setting>> {
        let output = self.call("config --list -z --no-includes --file").arg(file).run()?;
        Ok(records(&output).map(Setting::parse).collect())
    }
}
