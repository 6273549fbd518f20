//! A checkout's configuration, and the other inputs that decide which files git writes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::call::records;
use crate::{Error, Git, Result};

/// The prefixes of the keys that can change the files or the index of a checkout.
const CONTENT_KEYS: &[&str] =
    &["attr.", "core.", "feature.", "filter.", "index.", "lfs.fetch", "lfs.skip"];
/// These keys locate a checkout, and do not affect its content.
const LOCATION_KEYS: &[&str] = &["core.bare", "core.worktree"];
const CONTENT_VARIABLES: &[&str] =
    &["GIT_ATTR_NOSYSTEM", "GIT_LFS_SKIP_SMUDGE", "GIT_LFS_SKIP_DOWNLOAD_ERRORS"];

/// The last value of each key. Section and name are in lower case.
#[derive(Debug, Clone, Default)]
pub struct Config(BTreeMap<Bytes, Bytes>);

impl Config {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&Bytes> {
        self.0.get(key.as_ref())
    }

    pub fn is_on(&self, key: &str) -> bool {
        let off = ["", "0", "false", "no", "off"];
        self.get(key)
            .is_some_and(|value| !off.iter().any(|off| value.eq_ignore_ascii_case(off.as_bytes())))
    }

    /// Whether the repository fetches objects from its remote only on demand.
    pub fn is_partial_clone(&self) -> bool {
        self.0
            .keys()
            .any(|key| key.ends_with(b".promisor") || &key[..] == b"extensions.partialclone")
    }

    /// The filter name of each `filter.NAME.*` key.
    pub fn filters(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().filter_map(|key| Some(key.strip_prefix(b"filter.")?.rsplit_once_str(".")?.0))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Bytes, &Bytes)> {
        self.0.iter()
    }
}

impl Git {
    /// The configuration of this checkout, without Withy's own settings.
    pub fn config(&self) -> Result<Config> {
        Ok(parse(&self.call_with_hooks("config --list -z").run()?))
    }

    pub fn config_in(&self, file: &Path) -> Result<Config> {
        Ok(parse(&self.call("config --list -z --no-includes --file").arg(file).run()?))
    }

    /// Every input of a checkout under `config`, apart from the commit: settings, attribute files
    /// outside the commit, and environment variables. The result is only for comparing.
    pub fn checkout_inputs(&self, config: &Config, common_dir: &Path) -> Result<Vec<Bytes>> {
        let affects_content = |(key, _): &(&Bytes, &Bytes)| {
            CONTENT_KEYS.iter().any(|start| key.starts_with_str(start))
                && !LOCATION_KEYS.iter().any(|location| location.as_bytes() == &key[..])
        };
        let settings =
            config.entries().filter(affects_content).flat_map(|(key, value)| [key, value]);
        let mut conditions: Vec<_> = settings.cloned().collect();
        let variables =
            CONTENT_VARIABLES.iter().map(|name| self.variable(name).unwrap_or_default());
        conditions.extend(variables.map(Bytes::from));
        let system = ["/etc/gitattributes", "/usr/local/etc/gitattributes"].map(PathBuf::from);
        let own = [common_dir.join("info/attributes"), self.user_attributes(config)];
        for place in system.into_iter().chain(own) {
            conditions.push(match withy_os::file::read(&place) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Bytes::default(),
                content => content.map_err(|source| Error::Io { place, source })?.into(),
            });
        }
        Ok(conditions)
    }

    /// See `core.attributesFile` in git-config(1).
    fn user_attributes(&self, config: &Config) -> PathBuf {
        let dir = |name| self.variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = PathBuf::from(self.home().unwrap_or_default());
        match config.get("core.attributesfile") {
            Some(file) => file
                .strip_prefix(b"~/")
                .map_or(file.as_path().into(), |rest| home.join(raw::path(rest))),
            None => dir("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("git/attributes"),
        }
    }
}

fn parse(output: &[u8]) -> Config {
    let entry = |record: &[u8]| {
        // A key without a value means true.
        let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
        (key.into(), value.into())
    };
    Config(records(output).map(entry).collect())
}
