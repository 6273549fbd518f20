//! Proving that a submodule holds no work of its own, which a push of the tree would not publish.

use std::collections::HashSet;

use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};

use crate::base::{Home, IoContext, Result, ancestors, files};
use crate::snapshot::Inventory;
use crate::tree::{Checkout, GitData, Owned, gitlink};

/// Returns the entries of the clean submodules: those with only committed files, and only commits
/// that their remote or the source has too. The tree must be at its usual path.
pub(super) fn clean_submodule_entries<'a>(
    home: &Home,
    owned: &Owned,
    inventory: &'a Inventory,
    git: &Git,
) -> Result<HashSet<&'a Bytes>> {
    let entry = &inventory.scan.entries;
    let roots: HashSet<_> =
        entry.iter().filter_map(|entry| entry.path.strip_suffix(b"/.git")).collect();
    let owner = |path| ancestors(path).skip(1).find(|up| roots.contains(up));
    let mut clean = HashSet::new();
    // A job may have written their config.
    let git = &if roots.is_empty() { git.clone() } else { git.without_submodule_filters()? };
    for &root in &roots {
        let own: Vec<_> = entry
            .iter()
            .filter(|entry| entry.stat.kind != Kind::Dir || roots.contains(&entry.path[..]))
            .map(|entry| &entry.path)
            .filter(|&path| owner(&path[..]) == Some(root))
            .collect();
        let is_tracked = owner(root).is_some() || inventory.admin.tracked.has(&root.into());
        if is_tracked && is_clean_submodule(home, owned, &root.into(), &own, git)? {
            clean.extend(own);
        }
    }
    Ok(clean)
}

fn is_clean_submodule(
    home: &Home,
    owned: &Owned,
    root: &Bytes,
    entries: &[&Bytes],
    git: &Git,
) -> Result<bool> {
    let record = &owned.record;
    let [path, original] = [&record.path, &record.source].map(|top| top.join(root.as_path()));
    let git_dir =
        gitlink::git_dir_of(&path).filter(|dir| dir.starts_with(owned.git_data.git_dir()));
    let (Some(git_dir), true) = (git_dir, files::exists(&original.join(".git"))?) else {
        return Ok(false);
    };
    let git_data = GitData::of_repository(&git_dir);
    let own = git_data.git(git, &path);
    let dir = owned.dir.descend(root).at("open", &path)?;
    let status =
        Checkout { git: own.clone(), git_data: &git_data, dir: &dir }.inspect(home)?.status;
    let tracked: HashSet<_> =
        own.index_entries()?.into_iter().map(|(path, _)| root.join(&path)).collect();
    let is_known = |path: &&Bytes| tracked.contains(*path) || split_path(path).1 == b".git";
    Ok(status.dirty.is_empty()
        && status.read_error.is_none()
        && entries.iter().all(is_known)
        && git_data.operation(&own)?.is_none()
        && !git.in_dir(&original).look_up(&own.unpushed()?)?.contains(&None))
}
