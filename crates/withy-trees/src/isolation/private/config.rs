//! The config of a private git directory: the settings that the tree has in its repository, and
//! those that its turns have changed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use withy_git::{ConfigScope, Setting};
use withy_os::LogFailure;
use withy_os::raw::Bytes;

use super::site::{Site, Start};
use super::{files, lfs};
use crate::base::{IoContext, Result};
use crate::snapshot::Digest;
use crate::tree::{GitData, Kept, KeptKey};

const HOOKS_PATH: &str = "core.hookspath";

/// These describe one git directory, so they pass neither into a private one nor out of it.
const LAYOUT_KEYS: [&str; 4] =
    ["core.bare", "core.worktree", "extensions.refstorage", lfs::STORAGE_KEY];

type Values<'a> = BTreeMap<&'a Bytes, Vec<Option<Bytes>>>;

/// Returns the directory whose hooks are copied. One outside the repository is used where it is.
pub(super) fn hooks_dir(site: &Site<'_>, settings: &[(ConfigScope, Setting)]) -> PathBuf {
    let mut paths = settings.iter().filter_map(|(_, setting)| inner_hooks_dir(site, setting));
    paths.next_back().unwrap_or_else(|| GitData::of_repository(&site.record.repo).hooks())
}

/// Writes the config file, given the `settings` of the tree. Returns what stands in for the
/// repository's settings, and the digest of the file.
pub(super) fn write(
    site: &Site<'_>,
    settings: &[(ConfigScope, Setting)],
    kept: &Kept,
) -> Result<(Vec<Setting>, Digest)> {
    let of_scope =
        |wanted| settings.iter().filter(move |(scope, _)| *scope == wanted).map(|it| &it.1);
    // An included file is listed as if it were inline, which frees the copy of relative paths.
    let copied = of_scope(ConfigScope::Repository).filter(|it| is_portable(it) && !is_include(it));
    let mut base: Vec<_> = copied.cloned().collect();
    for setting in base.iter_mut().filter(|setting| inner_hooks_dir(site, setting).is_some()) {
        *setting = Setting::new(HOOKS_PATH, site.git_dir.join("hooks").as_path());
    }
    let mut digest = write_file(site, &base, kept)?;

    // A condition such as `gitdir:~/work/` holds for the repository, and not for its stand-in.
    if of_scope(ConfigScope::User).any(|setting| setting.key.starts_with(b"includeif.")) {
        let seen = site.git.in_worktree(&site.git_dir, &site.record.path).settings()?;
        let seen = values(seen.iter().filter(|it| it.0 == ConfigScope::User).map(|it| &it.1));
        let wanted = values(of_scope(ConfigScope::User));
        let is_lost = |it: &&Setting| seen.get(&it.key) != wanted.get(&it.key);
        let lost = of_scope(ConfigScope::User).filter(|it| is_portable(it) && !is_include(it));
        base.splice(..0, lost.filter(is_lost).cloned());
        digest = write_file(site, &base, kept)?;
    }
    Ok((base, digest))
}

/// Returns the keys that now differ from the repository's. If the file is gone or broken, they are
/// those from `before`.
pub(super) fn changes(site: &Site<'_>, start: &Start, before: &Kept) -> Vec<KeptKey> {
    let file = site.git_dir.join("config");
    let is_changed = files::digest(&file).is_ok_and(|digest| digest != start.config);
    let now = is_changed.then(|| site.git.settings_in(&file).or_warn("cannot read a job's config"));
    let Some(now) = now.flatten() else { return before.config.clone() };
    let (was, mut is) = (values(&start.settings), values(now.iter().filter(|it| is_portable(it))));
    was.keys().for_each(|key| _ = is.entry(key).or_default());
    // Without these, git could not open the next directory.
    let is_format =
        |key: &[u8]| matches!(key, b"core.repositoryformatversion" | b"extensions.objectformat");
    let changed =
        is.into_iter().filter(|(key, values)| was.get(key) != Some(values) && !is_format(key));
    changed.map(|(key, values)| KeptKey { key: key.clone(), values }).collect()
}

fn write_file(site: &Site<'_>, base: &[Setting], kept: &Kept) -> Result<Digest> {
    let is_replaced = |setting: &&Setting| kept.config.iter().any(|it| it.key == setting.key);
    let mut settings = vec![Setting::new("core.bare", &b"false"[..])];
    // The user's own files may name one storage for all repositories.
    settings.push(Setting::new(lfs::STORAGE_KEY, lfs::STORAGE.as_bytes()));
    settings.extend(base.iter().filter(|setting| !is_replaced(setting)).cloned());
    for KeptKey { key, values } in &kept.config {
        settings
            .extend(values.iter().map(|value| Setting { key: key.clone(), value: value.clone() }));
    }
    if kept.config.iter().any(|it| it.key.starts_with(b"extensions.")) {
        settings.push(Setting::new("core.repositoryformatversion", &b"1"[..]));
    }
    let (file, text) = (site.git_dir.join("config"), Setting::to_text(&settings));
    withy_os::file::write(&file, &text).and_then(|()| Digest::of(&text[..])).at("write", &file)
}

fn inner_hooks_dir(site: &Site<'_>, setting: &Setting) -> Option<PathBuf> {
    let path = setting.value.as_ref()?.as_path();
    let is_inner = &setting.key[..] == HOOKS_PATH.as_bytes() && path.starts_with(&site.record.repo);
    is_inner.then(|| path.into())
}

fn values<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Values<'a> {
    let mut values = Values::new();
    for Setting { key, value } in settings {
        values.entry(key).or_default().push(value.clone());
    }
    values
}

fn is_portable(setting: &Setting) -> bool {
    !LAYOUT_KEYS.iter().any(|key| key.as_bytes() == &setting.key[..])
}

fn is_include(setting: &Setting) -> bool {
    setting.key.starts_with(b"include.") || setting.key.starts_with(b"includeif.")
}
