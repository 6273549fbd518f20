//! The config of a private git directory: the settings that the tree has in its repository, and
//! those that its turns have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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

/// The settings of one worktree.
pub(super) const WORKTREE_FILE: &str = "config.worktree";
/// The keys of that file which pass into the admin directory. They describe the index.
const SPARSE_KEYS: [&str; 3] = ["core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse"];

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
    // Without these, git could not open the next directory.
    let is_format =
        |key: &[u8]| matches!(key, b"core.repositoryformatversion" | b"extensions.objectformat");
    let mut changed = changed_keys(&start.settings, &now);
    changed.retain(|it| !is_format(&it.key));
    changed
}

/// A job's `config.worktree`, in two parts. Git reads the one in the admin directory between turns,
/// outside the fence, so it must name no program of the job's.
pub(super) struct WorktreeConfig {
    /// The text for the admin directory.
    pub(super) text: Vec<u8>,
    pub(super) kept: Vec<KeptKey>,
}

impl WorktreeConfig {
    /// Splits the file of the private git directory. If it is broken, all stays as `before`.
    pub(super) fn read(site: &Site<'_>, admin: &Path, before: &Kept) -> Result<Self> {
        let was = worktree_settings(site, admin)?;
        let now = worktree_settings(site, &site.git_dir).or_warn("cannot read a job's config");
        let changed = now.map_or(before.worktree_config.clone(), |now| changed_keys(&was, &now));
        let is_sparse = |it: &KeptKey| SPARSE_KEYS.iter().any(|key| key.as_bytes() == &it.key[..]);
        let (sparse, kept): (Vec<_>, _) = changed.into_iter().partition(is_sparse);
        Ok(Self { text: Setting::to_text(&with_changes(&was, &sparse)), kept })
    }

    /// Puts the two parts together again, in the private git directory.
    pub(super) fn write(site: &Site<'_>, admin: &Path, kept: &Kept) -> Result<()> {
        if kept.worktree_config.is_empty() {
            return Ok(());
        }
        let settings = with_changes(&worktree_settings(site, admin)?, &kept.worktree_config);
        let file = site.git_dir.join(WORKTREE_FILE);
        withy_os::file::write(&file, Setting::to_text(&settings)).at("write", &file)
    }
}

fn worktree_settings(site: &Site<'_>, git_dir: &Path) -> Result<Vec<Setting>> {
    let file = git_dir.join(WORKTREE_FILE);
    Ok(if file.is_file() { site.git.settings_in(&file)? } else { Vec::new() })
}

/// Returns the portable keys whose values in `now` are not those in `was`.
fn changed_keys(was: &[Setting], now: &[Setting]) -> Vec<KeptKey> {
    let [was, mut now] = [was, now].map(|all| values(all.iter().filter(|it| is_portable(it))));
    was.keys().for_each(|key| _ = now.entry(key).or_default());
    let changed = now.into_iter().filter(|(key, values)| was.get(key) != Some(values));
    changed.map(|(key, values)| KeptKey { key: key.clone(), values }).collect()
}

fn with_changes(base: &[Setting], changes: &[KeptKey]) -> Vec<Setting> {
    let unchanged = base.iter().filter(|setting| changes.iter().all(|it| it.key != setting.key));
    let changed = changes.iter().flat_map(|KeptKey { key, values }| {
        values.iter().map(|value| Setting { key: key.clone(), value: value.clone() })
    });
    unchanged.cloned().chain(changed).collect()
}

fn write_file(site: &Site<'_>, base: &[Setting], kept: &Kept) -> Result<Digest> {
    let mut settings = vec![Setting::new("core.bare", &b"false"[..])];
    // The user's own files may name one storage for all repositories.
    settings.push(Setting::new(lfs::STORAGE_KEY, lfs::STORAGE.as_bytes()));
    settings.extend(with_changes(base, &kept.config));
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
