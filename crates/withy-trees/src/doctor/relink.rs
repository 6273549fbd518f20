//! Making a tree and its git data lead to each other again, after one of them has moved.

use std::fs;
use std::path::Path;

use withy_os::{Dir, Kind};
use withy_store::{Proof, TreeRecord};

use super::places::is_the_tree;
use crate::owned::admin_path;
use crate::snapshot::{Scan, Walk};
use crate::{Context, Error, Result, Trees, gitlink};

impl Trees {
    /// Makes the record, the tree and its git data agree on the places in `now`. The record comes
    /// last, so that an interrupted mend is found again.
    pub(super) fn relink(&self, was: &TreeRecord, now: &TreeRecord, proof: &Proof) -> Result<()> {
        let is_there = is_the_tree(&now.path, proof);
        // It was examined without its lease, and a tree that is being removed looks moved.
        if self.record(&was.id)?.state != was.state || (now.path != was.path && !is_there) {
            return Err(Error::refused("changed", "it changed meanwhile"));
        }
        if is_there && !now.state.is_gone() {
            let admin = admin_path(now, proof);
            gitlink::point_back(&admin, &now.path)?;
            if !now.path.join(".git").is_dir() {
                gitlink::point_at(&now.path, &admin)?;
            }
            self.relink_submodules(&now.path, &admin, proof)?;
        }
        self.set_proof(now, proof)?;
        Ok(self.store.set_places(now)?)
    }

    fn relink_submodules(&self, tree: &Path, admin: &Path, proof: &Proof) -> Result<()> {
        let scan = Dir::open(tree).and_then(|dir| Scan::new(&dir, Walk::default()));
        let scan = scan.at("read", tree)?;
        let modules = Path::new("worktrees").join(proof.admin.as_path()).join("modules");
        let links = scan.found.iter().filter(|found| {
            gitlink::is_nested(&found.path)
                && found.stat.kind == Kind::File
                && found.stat.size <= gitlink::MOST_BYTES
        });
        for file in links.map(|found| tree.join(found.path.as_path())) {
            if let Some(old) = gitlink::target(&file, &fs::read(&file).at("read", &file)?)
                && let Some(old_modules) = old.ancestors().find(|up| up.ends_with(&modules))
                && let (Ok(name), Some(folder)) = (old.strip_prefix(old_modules), file.parent())
                && let new = admin.join("modules").join(name)
                && new.join("config").is_file()
                // A link that still leads to some other repository is not ours to change.
                && (old == new || !old.exists())
            {
                self.git.set_work_tree(&new, folder)?;
                gitlink::point_at(folder, &new)?;
            }
        }
        Ok(())
    }
}
