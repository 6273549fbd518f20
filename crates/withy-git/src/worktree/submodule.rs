//! Creating a submodule from a local copy of it, and reading one whose config is not trusted.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::call::line;
use crate::{ConfigScope, Error, Git, Oid, Result, Setting};

/// What a `.gitmodules` file says about one submodule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Submodule {
    pub name: Bytes,
    pub path: Bytes,
}

impl Git {
    /// The submodules in the `.gitmodules` at `file`. Like git, it skips those whose name would
    /// escape the `modules` directory.
    pub fn submodules(&self, file: &Path) -> Result<Vec<Submodule>> {
        let submodule = |(key, path): (&Bytes, &Bytes)| {
            let name = key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?;
            let mut parts = name.split(|byte| b"/\\".contains(byte));
            let is_safe = parts.all(|part| !matches!(part, b"" | b"." | b".."));
            is_safe.then(|| Submodule { name: name.into(), path: path.clone() })
        };
        Ok(self.config_in(file)?.entries().filter_map(submodule).collect())
    }

    /// Keeps [`Self::status`] from running the filters that submodules define for themselves. They
    /// get this checkout's filter of the same name, or none.
    pub fn without_submodule_filters(&self) -> Result<Self> {
        let (mut git, keys) = (self.clone(), self.submodule_filter_keys()?);
        if !keys.is_empty() {
            let config = self.config()?;
            let value = |key: &Bytes| Some(config.get(&key[..]).cloned().unwrap_or_default());
            git.overrides =
                keys.into_iter().map(|key| Setting { value: value(&key), key }).collect();
        }
        Ok(git)
    }

    /// The keys for filters in the config of each submodule, at any depth.
    fn submodule_filter_keys(&self) -> Result<BTreeSet<Bytes>> {
        let mut keys = BTreeSet::new();
        for path in self.submodule_paths()? {
            let place = self.resolve_path(&Path::new(".").join(path.as_path()));
            if place.is_symlink() || !place.join(".git").exists() {
                continue;
            }
            match self.in_submodule(&place).own_filter_keys() {
                // Git cannot read it, so it runs no filter there either.
                Err(Error::Failed { .. }) => {}
                found => keys.extend(found?),
            }
        }
        Ok(keys)
    }

    /// The keys for filters in the config of this repository and of its submodules.
    fn own_filter_keys(&self) -> Result<impl Iterator<Item = Bytes> + use<>> {
        let own = self.settings()?.into_iter().filter(|(scope, _)| *scope != ConfigScope::User);
        let keys = own.map(|(_, setting)| setting.key).filter(|key| key.starts_with(b"filter."));
        Ok(keys.chain(self.submodule_filter_keys()?))
    }

    /// Creates the repository `git_dir` for the empty directory `work_tree`, with the objects and
    /// the origin of `original`, and checks out `commit`. Only a partial clone may need the
    /// network.
    pub fn copy_repository(
        &self,
        original: &Path,
        git_dir: &Path,
        work_tree: &Path,
        commit: &Oid,
    ) -> Result<()> {
        // The path is the user's own repository, not a URL that a repository supplied.
        let local = "-c protocol.file.allow=always";
        let options = "--quiet --no-checkout --no-reject-shallow --origin origin";
        let clone = format!("{local} clone {options} --separate-git-dir");
        self.in_dir(Path::new("/")).call(&clone).args([git_dir, original, work_tree]).run()?;
        self.set_work_tree(git_dir, work_tree)?;

        let copy = self.in_worktree(git_dir, work_tree);
        let original = self.in_git_dir(original);
        let config = original.config()?;
        let adopt = |key: &str| {
            config.get(key).map_or(Ok(()), |value| copy.set_config(key.as_bytes(), value))
        };
        ["remote.origin.promisor", "remote.origin.partialclonefilter"]
            .into_iter()
            .try_for_each(adopt)?;
        // A clone treats the original's own branches as origin's. From a shallow original, it gets
        // only what those branches reach.
        copy.call("remote set-head origin --delete").output()?;
        copy.call(&format!("{local} fetch --quiet --prune --no-tags --no-write-fetch-head"))
            .args(["--update-shallow", "--no-recurse-submodules", "--refmap=", "origin"])
            .args(["+refs/remotes/origin/*:refs/remotes/origin/*", commit.as_str()])
            .run()?;
        copy.pin("HEAD", commit)?;
        // LFS files come from the original, but what a partial clone lacks must come from its
        // remote.
        if config.is_partial_clone() {
            adopt("remote.origin.url")?;
        }
        copy.check_out(commit)?;
        // `git submodule update --remote` follows this, so it must not be a plain ref.
        if let Some(branch) = original.call("symbolic-ref -q refs/remotes/origin/HEAD").ask()? {
            copy.call("symbolic-ref refs/remotes/origin/HEAD")
                .arg(raw::path(line(&branch)))
                .run()?;
        }
        adopt("remote.origin.url")
    }

    /// The commits that a ref or reflog reaches, and no remote-tracking branch does.
    pub fn unpushed(&self) -> Result<Vec<String>> {
        let output = self.call("rev-list --all --reflog --not --remotes").run()?;
        Ok(output.lines().map(|oid| oid.to_str_lossy().into_owned()).collect())
    }

    /// Sets a key in the config of a repository that Withy created.
    pub fn set_config(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.call("config --local --").args([key, value].map(raw::path)).run().map(drop)
    }
}
