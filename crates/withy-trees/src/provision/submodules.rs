//! Initialising a tree's submodules from the source's, without the network.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use withy_git::{Git, Submodule};
use withy_os::Dir;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::disk_space::claim_space_for;
use super::estimate::estimate_checkout;
use super::sparse::Cone;
use crate::base::{Context, IoContext, Result, files};

/// A checkout that may have submodules, and its counterpart in the source.
struct Superproject {
    directory: PathBuf,
    git_dir: PathBuf,
    source: PathBuf,
    source_git_dir: PathBuf,
}

/// Recursively initialises each submodule that the source has. Returns a warning for each one
/// that stays empty, unless it is empty in the source too.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn init_submodules(
    cx: &Context,
    git: &Git,
    record: &TreeRecord,
    admin: &Path,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let mut open = vec![Superproject {
        directory: record.path.clone(),
        git_dir: admin.into(),
        source: record.source.clone(),
        source_git_dir: record.repo.clone(),
    }];
    while let Some(parent) = open.pop() {
        let list = parent.directory.join(".gitmodules");
        if !list.symlink_metadata().is_ok_and(|file| file.is_file()) {
            continue;
        }
        let in_parent = git.in_worktree(&parent.git_dir, &parent.directory);
        let entries = in_parent.index_entries()?.into_iter();
        let commits: HashMap<_, _> = entries.filter(|(_, entry)| entry.is_submodule()).collect();
        let config = git.in_git_dir(&parent.source_git_dir).config()?;
        for submodule in in_parent.submodules(&list)? {
            let key = [b"submodule.", &submodule.name[..], b".url"].concat();
            let Some(entry) = commits.get(&submodule.path) else { continue };
            let [directory, in_source] =
                [&parent.directory, &parent.source].map(|top| top.join(submodule.path.as_path()));
            let empty = |lack: &str| {
                format!(
                    "the submodule {} is empty, because the source lacks {lack}; \
                     `git submodule update --init --recursive` in the tree fetches it",
                    Bytes::from(directory.strip_prefix(&record.path).unwrap_or(&directory)),
                )
            };
            let (Some(url), Some(child)) = (config.get(&key), parent.child(git, &submodule)?)
            else {
                notes.extend((directory.is_dir() && !in_source.is_dir()).then(|| empty("it")));
                continue;
            };
            if git.in_git_dir(&child.source_git_dir).look_up(&[entry.oid.as_str()])?.contains(&None)
            {
                notes.push(empty(&format!("its commit {}", entry.oid.short())));
                continue;
            }
            let bytes =
                estimate_checkout(git, &child.source_git_dir, &entry.oid, &Cone::default())?.bytes;
            let _claim = claim_space_for(cx, record, bytes)?;
            files::create_parent(&child.git_dir)?;
            git.copy_repository(
                &child.source_git_dir,
                &child.git_dir,
                &child.directory,
                &entry.oid,
            )?;
            // At the top level, the config is the source's own, which has this already.
            if parent.git_dir != admin {
                in_parent.set_config(&key, url)?;
            }
            open.push(child);
        }
    }
    Ok(notes)
}

impl Superproject {
    /// Returns the paths of `submodule`, if it has an empty directory here and a repository in the
    /// source.
    fn child(&self, git: &Git, submodule: &Submodule) -> Result<Option<Self>> {
        let name = submodule.name.as_path();
        let path = submodule.path.as_path();
        let directory = self.directory.join(path);
        let source = self.source.join(path);
        let names = || {
            Dir::open(&self.directory)?
                .try_descend(&submodule.path)?
                .map(|dir| dir.names())
                .transpose()
        };
        let git_dir = self.git_dir.join("modules").join(name);
        // A name such as `a/hooks` would put one repository inside another's git directory.
        let is_nested = git_dir
            .ancestors()
            .take_while(|up| *up != self.git_dir)
            .any(|up| up.join("HEAD").exists());
        if is_nested || !names().is_ok_and(|names| names.is_some_and(|names| names.is_empty())) {
            return Ok(None);
        }
        let source_git_dir = match files::exists(&source.join(".git")) {
            Ok(true) => git.discover(&source)?.common_dir,
            _ => self.source_git_dir.join("modules").join(name),
        };
        let is_there = source_git_dir.join("HEAD").try_exists().at("read", &source_git_dir)?;
        Ok(is_there.then_some(Self { directory, git_dir, source, source_git_dir }))
    }
}
