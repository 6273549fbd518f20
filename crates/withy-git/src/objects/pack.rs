//! Keeping objects without a ref, because `git push --mirror` would publish a ref.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use bstr::ByteSlice;
use withy_os::Dir;

use super::bundle::revisions;
use super::holder::{LINKED, remove_pack};
use crate::call::{SMALL_WINDOWS, line, records};
use crate::{Error, Git, Oid, Result};

impl Git {
    /// The trees and blobs that the second tree of each pair has, and the first does not.
    pub fn new_objects(&self, pairs: &[(&Oid, &Oid)]) -> Result<Vec<Oid>> {
        let mut found = BTreeSet::new();
        for &(old, new) in BTreeSet::from_iter(pairs).into_iter().filter(|(old, new)| old != new) {
            let call = self.call("diff-tree -r -t --raw -z --no-renames --ignore-submodules=all");
            let output = call.args([old.as_str(), new.as_str()]).run()?;
            let after = |fields: &[u8]| Oid::parse(fields.split_str(" ").nth(3)?);
            found.extend(records(&output).step_by(2).filter_map(after).chain([new.clone()]));
        }
        // A partial clone may not have fetched them all.
        self.present(&Vec::from_iter(found))
    }

    /// The commits, trees and blobs that `until` reaches, and `since` does not.
    pub fn objects_between(&self, since: &Oid, until: &Oid) -> Result<Vec<Oid>> {
        let call = self.call("rev-list --objects --no-object-names --missing=allow-any");
        let output = call.args([&format!("{since}..{until}"), "--"]).run()?;
        Ok(output.lines().filter_map(Oid::parse).collect())
    }

    /// Puts `objects` into a pack of the repository at `common_dir` that `git gc` leaves alone,
    /// until [`Self::release_packs`] is called for `owner`.
    pub fn keep_pack(&self, common_dir: &Path, owner: &str, objects: &[Oid]) -> Result<()> {
        let dir = common_dir.join("objects/pack");
        let call = self.call(&format!("{SMALL_WINDOWS} pack-objects --quiet")).arg(dir.join(owner));
        let output = call.input(revisions(objects, &[])).run()?;
        // With `pack.packSizeLimit` there may be several.
        line(&output).lines().try_for_each(|hash| {
            let place = dir.join(format!("{owner}-{}.keep", hash.as_bstr()));
            withy_os::file::write(&place, "kept by Withy\n")
                .map_err(|source| Error::Io { place, source })
        })
    }

    /// Turns the packs that were kept for `owner` into ordinary packs. They are not deleted,
    /// because git may have found an object there and written no other copy.
    pub fn release_packs(common_dir: &Path, owner: &str) -> Result<()> {
        let place = common_dir.join("objects/pack");
        let prefix = format!("{owner}-");
        let release = |dir: Dir| -> io::Result<()> {
            let mut names = dir.names()?;
            names.retain(|name| name.starts_with(prefix.as_bytes()) && name.ends_with(b".keep"));
            for keep in names {
                let stem = keep.strip_suffix(b"keep").unwrap_or_default();
                let [index, pack, promisor] =
                    [&b"idx"[..], b"pack", b"promisor"].map(|last| [stem, last].concat());
                // Git never saw a pack that has no index.
                for file in [pack, promisor] {
                    if dir.stat(&index)?.is_none() && dir.stat(&file)?.is_some() {
                        dir.remove_file(&file)?;
                    }
                }
                if let Some(stem) = keep.strip_suffix(b".keep")
                    && stem.ends_with(LINKED.as_bytes())
                {
                    remove_pack(&dir, stem)?;
                }
                dir.remove_file(&keep)?;
            }
            Ok(())
        };
        match Dir::open(&place).and_then(release) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            released => released.map_err(|source| Error::Io { place, source }),
        }
    }
}
