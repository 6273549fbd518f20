//! Estimating the cost of a checkout.

use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
use withy_git::{Git, IndexFile, Oid};
use withy_os::raw::Bytes;

use super::sparse::Cone;
use crate::base::{Result, SizeEstimate};
use crate::tree::GitData;

/// A filter or a remote that takes longer is assumed to hang.
pub(crate) const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The assumed size of a file whose size only a remote knows.
const DEFAULT_SIZE: u64 = 32 << 10;

/// Estimates the checkout of `commit` in the repository `git_dir`, limited to `cone`.
///
/// The repository's index already has the sizes of most files, after filters such as LFS.
pub(crate) fn estimate_checkout(
    git: &Git,
    git_dir: &Path,
    commit: &Oid,
    cone: &Cone,
) -> Result<SizeEstimate> {
    let git = git.in_git_dir(git_dir);
    let bytes = withy_os::file::read(GitData::of_repository(git_dir).index()).unwrap_or_default();
    let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
    let known = index.files.iter().filter(|file| file.stat.size() > 0);
    let known: HashMap<_, _> = known.map(|file| (&file.path[..], file)).collect();

    let noted = if index.is_partial { None } else { index.tree.and_then(Oid::from_raw) };
    let files: Vec<(Bytes, Oid)> = if noted.is_some() && noted == git.tree_of(commit).ok() {
        let files = index.files.iter();
        files.filter_map(|it| Some((it.path[..].into(), Oid::from_raw(it.object?)?))).collect()
    } else {
        git.list_tree(commit)?.into_iter().map(|(path, entry)| (path, entry.oid)).collect()
    };
    let mut estimate = SizeEstimate::default();
    let mut unknown = Vec::new();
    for (path, blob) in files.into_iter().filter(|(path, _)| cone.has(path)) {
        let file = known.get(&path[..]);
        let size = file.map_or(0, |file| file.stat.size().into());
        match file.and_then(|file| Oid::from_raw(file.object?)) {
            Some(oid) if oid == blob => estimate = estimate + SizeEstimate::of_file(size),
            _ => unknown.push((blob, size)),
        }
    }
    // In a partial clone, an older git would fetch each missing object separately.
    let sizes: Vec<_> = if unknown.is_empty() || git.config()?.is_partial_clone() {
        vec![DEFAULT_SIZE; unknown.len()]
    } else {
        let names: Vec<_> = unknown.iter().map(|(oid, _)| oid.as_str()).collect();
        git.look_up(&names)?
            .iter()
            .map(|found| found.as_ref().map_or(0, |found| found.size))
            .collect()
    };
    let others = sizes
        .into_iter()
        .zip(&unknown)
        .map(|(size, (_, before))| SizeEstimate::of_file(size.max(*before)));
    Ok(estimate + others.sum())
}
