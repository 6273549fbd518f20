//! What a job in one tree must not write to.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use bstr::ByteSlice;
use withy_os::Fence;
use withy_os::LogFailure;
use withy_store::TreeRecord;

use crate::reserve::folder_of_trees;
use crate::{Result, Trees};

impl Trees {
    /// The source's files and hooks, those of the trees `above` from which its job was started, the
    /// home and all other trees. The rest of the repository's git directory stays writable, because
    /// no commit could be made otherwise.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub fn fence(
        &self,
        record: &TreeRecord,
        above: &[TreeRecord],
        may_write: bool,
    ) -> Result<Fence> {
        let home = self.home.path();
        let siblings = self.store.live_trees_of(&record.repo)?;
        let related = || siblings.iter().chain(above);
        let sources = related().map(|tree| tree.source.as_path());
        let mains =
            related().filter_map(|tree| tree.repo.parent().filter(|_| tree.repo.ends_with(".git")));
        let outside = self.store.live_trees_outside(home)?;
        // Not their root, which may be a folder with much else in it.
        let own_trees = outside.iter().filter(|other| !other.is_direct());
        let folders = own_trees.map(|other| folder_of_trees(other).unwrap_or(&other.path));
        let closed: BTreeSet<_> = sources.chain(mains).chain(folders).collect();

        let mut fence = Fence::default();
        for folder in closed.into_iter().filter(|folder| !folder.starts_with(home)).chain([home]) {
            fence.set(folder, false);
        }
        fence.set(&record.repo, true);
        // Only a folder that is there can be made read-only.
        if let Err(error) = fs::create_dir(record.repo.join("hooks"))
            && error.kind() != std::io::ErrorKind::AlreadyExists
        {
            tracing::warn!("cannot create the hooks directory, so it is not fenced: {error}");
        }
        fence.set(&record.repo.join("hooks"), false);
        self.moved_hooks(record).inspect(|folder| fence.set(folder, false));
        fence.set(&record.path, may_write);
        fence.keep_ssh_working(&self.home.data(&record.id).join("ssh"));
        Ok(fence)
    }

    /// The folder that the repository's config names for hooks, unless that is among its files.
    fn moved_hooks(&self, record: &TreeRecord) -> Option<PathBuf> {
        // Few repositories name one, so this spares most jobs a call of git.
        withy_os::file::read(record.repo.join("config"))
            .ok()?
            .to_ascii_lowercase()
            .find("hookspath")?;
        let folder = self
            .git
            .in_folder(&record.source)
            .hooks_folder()
            .or_warn("cannot find the hooks directory")?;
        let is_apart = folder.starts_with(&record.repo) || !folder.starts_with(&record.source);
        (is_apart && folder.is_dir() && !record.repo.starts_with(&folder)).then_some(folder)
    }
}
