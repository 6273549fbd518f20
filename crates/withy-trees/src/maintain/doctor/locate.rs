//! Finding the directory of a tree that has been moved, or copied back from a backup.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use withy_os::Dir;
use withy_store::{Proof, TreeRecord};

use crate::base::Context;
use crate::tree::gitlink;
use crate::tree::{admin_path, has_token, relative_admin_path, trees_root};

/// Finds the current path of a tree's files. `here` is the caller's working directory.
pub(super) fn locate(
    cx: &Context,
    record: &TreeRecord,
    proof: &Proof,
    here: Option<&Path>,
) -> Option<PathBuf> {
    if is_tree_dir(&record.path, proof) {
        return Some(record.path.clone());
    }
    let mut expected = vec![record.path.clone()];
    expected.extend(paths_in_this_home(cx, &record.path));
    let mut elsewhere = Vec::from_iter(gitlink::registered_worktree(&admin_path(record, proof)));
    elsewhere.extend(here.into_iter().flat_map(Path::ancestors).map(Path::to_owned));

    // Prefer the original directory to any copy of it.
    let siblings = expected.iter().flat_map(|path| entries(&path.with_file_name("")));
    let mut all = siblings.chain(elsewhere.iter().cloned());
    if let Some(moved) = all.find(|path| is_tree_dir(path, proof)) {
        return Some(moved);
    }
    let is_linked =
        |path: &PathBuf| linked_admin(path, proof).is_some_and(|admin| has_token(&admin, proof));
    // Its git data may be gone as well. Then it is enough that no other worktree is registered
    // there.
    let was_linked = |path: &PathBuf| {
        linked_admin(path, proof)
            .is_some_and(|admin| gitlink::registered_worktree(&admin).as_ref() != Some(path))
    };
    let copy = expected.into_iter().find(|path| is_linked(path) || was_linked(path));
    copy.or_else(|| elsewhere.into_iter().find(is_linked))
}

/// Returns where the tree or trash at `path` would be, had its home or trees root been moved to
/// this one.
pub(super) fn paths_in_this_home(cx: &Context, path: &Path) -> Vec<PathBuf> {
    let (Some(dir), Some(name)) = (path.parent().and_then(Path::file_name), path.file_name())
    else {
        return Vec::new();
    };
    let roots = [cx.home.path().join("trees"), trees_root(cx)];
    let dirs = roots.iter().filter_map(|root| withy_os::real_path(&root.join(dir)).ok());
    let mut places: Vec<_> = dirs.map(|dir| dir.join(name)).collect();
    places.dedup();
    places.retain(|place| place != path);
    places
}

pub(super) fn is_tree_dir(path: &Path, proof: &Proof) -> bool {
    Dir::open(path).and_then(|dir| dir.own_stat()).is_ok_and(|stat| stat.id.is_same(&proof.dir_id))
}

/// Returns the git directory that the `.git` file in `path` names. Follows no symbolic link.
pub(super) fn git_dir_of(path: &Path) -> Option<PathBuf> {
    let stat = Dir::open(path).ok()?.stat(b".git").ok()??;
    let is_link_file = stat.kind == withy_os::Kind::File && stat.size <= gitlink::MAX_BYTES;
    is_link_file.then(|| gitlink::git_dir_of(path))?
}

/// Like [`git_dir_of`], but only if the result has the name of the tree's admin directory.
fn linked_admin(path: &Path, proof: &Proof) -> Option<PathBuf> {
    git_dir_of(path).filter(|admin| admin.ends_with(relative_admin_path(proof)))
}

/// Lists the paths in `dir`, sorted. An unreadable directory counts as empty.
pub(super) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: BTreeSet<_> =
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.into_iter()
}
