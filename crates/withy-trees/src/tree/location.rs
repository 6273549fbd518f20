//! The directories in which new trees are created.

use std::path::{Path, PathBuf};

use withy_git::Repository;
use withy_store::TreeRecord;

use super::naming::slug;
use crate::base::{Code, Context, Error, IoContext, Result, digest};

pub(crate) fn trees_root(cx: &Context) -> PathBuf {
    cx.settings.root.clone().unwrap_or_else(|| cx.home.path().join("trees"))
}

/// Creates and returns the directory for the trees of one repository.
pub(crate) fn trees_dir_for(cx: &Context, repository: &Repository) -> Result<PathBuf> {
    let root = trees_root(cx);
    let nearest =
        root.ancestors().find_map(|path| withy_os::real_path(path).ok()).unwrap_or_default();
    if nearest.starts_with(repository.root()) || nearest.starts_with(&repository.common_dir) {
        let root = root.display();
        let source = repository.root().display();
        return Err(Error::usage(
            Code::RootInSource,
            format!("trees would go to {root}, inside the source {source}"),
        )
        .hint("set `[trees] root` in the config, or WITHY_HOME, to a place outside it"));
    }
    let common = &repository.common_dir;
    let mut names = common.iter().rev().map(|name| name.to_string_lossy());
    let label = names.find(|name| !name.starts_with('.')).unwrap_or_default();
    let label = slug(label.trim_end_matches(".git")).unwrap_or_else(|| "repo".into());
    let directory = root.join(label + &dir_suffix(common));
    withy_os::create_private_dir(&directory).at("create", &directory)?;
    withy_os::real_path(&directory).at("find", &directory)
}

/// Returns a tree's parent directory, if Withy created it for that repository. The parent of an
/// adopted tree is the user's.
pub(crate) fn trees_dir_of(record: &TreeRecord) -> Option<&Path> {
    let directory = record.path.parent()?;
    directory.file_name()?.to_str()?.ends_with(&dir_suffix(&record.repo)).then_some(directory)
}

fn dir_suffix(repo: &Path) -> String {
    format!("-{}", &digest(repo)[..6])
}
