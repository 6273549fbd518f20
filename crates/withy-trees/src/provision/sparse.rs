//! Sparse trees.
//!
//! `git sparse-checkout` would add an extension to the repository's config. So Withy writes the
//! patterns itself, and turns the setting on only where a worktree can have its own config.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::{Config, Git, Oid};
use withy_os::raw::Bytes;
use withy_os::split_path;

use crate::base::{Code, Error, Flag, IoContext, Result, ancestors, files, hint};
use crate::tree::Source;

/// The directories that a sparse tree is limited to. An empty cone includes all files. As in git's
/// cone mode, it also includes the files directly in each parent directory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cone(BTreeSet<Bytes>);

/// Builds the cone of `directories`, which are relative to the user's current directory and must
/// exist in `base`.
pub(crate) fn sparse_cone(
    git: &Git,
    source: &Source,
    base: &Oid,
    directories: &[PathBuf],
) -> Result<Cone> {
    let root = source.repository.root();
    let mut cone = BTreeSet::new();
    for given in directories {
        let mut place = root.join(&source.subdir);
        for component in given.components() {
            match component {
                Component::ParentDir => _ = place.pop(),
                _ => place.push(component),
            }
        }
        let directory = place
            .strip_prefix(root)
            .ok()
            .map(|directory| Bytes::from(directory.components().as_path()));
        let git = git.in_git_dir(&source.repository.common_dir);
        match directory {
            Some(directory) if directory.is_empty() => return Ok(Cone::default()),
            Some(directory) if !directory.contains(&b'\n') && git.has_dir(base, &directory)? => {
                cone.insert(directory)
            }
            _ => {
                let message = format!("the base has no directory {}", Bytes::from(given.as_path()));
                return Err(Error::usage(Code::UnknownFolder, message)
                    .hint(hint![Flag::Sparse, " takes a tracked directory"]));
            }
        };
    }
    let is_outermost =
        |directory: &&Bytes| !ancestors(directory).skip(1).any(|up| cone.contains(up));
    Ok(Cone(cone.iter().filter(is_outermost).cloned().collect()))
}

impl Cone {
    pub(crate) fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, path: &[u8]) -> bool {
        let directory = split_path(path).0;
        self.is_whole()
            || directory.is_empty()
            || ancestors(path).any(|up| self.0.contains(up))
            || self.0.iter().any(|chosen| ancestors(chosen).any(|up| up == directory))
    }

    /// Checks out the cone of `commit` in the empty worktree whose admin directory is `admin`.
    pub(crate) fn check_out(
        &self,
        git: &Git,
        admin: &Path,
        config: &Config,
        commit: &Oid,
    ) -> Result<()> {
        let file = admin.join("info/sparse-checkout");
        files::create_parent(&file)?;
        withy_os::file::write(&file, self.patterns()).at("write", &file)?;
        if config.is_on("extensions.worktreeconfig") {
            git.enable_sparse_cone()?;
        }
        Ok(git.check_out_cone(commit)?)
    }

    /// Returns the sparse-checkout file. See "Cone pattern set" in git-sparse-checkout(1).
    fn patterns(&self) -> Vec<u8> {
        let escaped = |directory: &[u8]| -> Vec<u8> {
            let escape =
                |&byte: &u8| b"*?[\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
            directory.iter().flat_map(escape).collect()
        };
        let above: BTreeSet<_> =
            self.0.iter().flat_map(|directory| ancestors(directory).skip(1)).collect();
        let mut text = b"/*\n!/*/\n".to_vec();
        for directory in above.into_iter().map(escaped) {
            text.extend([b"/", &directory[..], b"/\n!/", &directory, b"/*/\n"].concat());
        }
        for directory in self.0.iter().map(|directory| escaped(directory)) {
            text.extend([b"/", &directory[..], b"/\n"].concat());
        }
        text
    }
}
