//! Taking objects over from an object directory that borrows from this repository.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use withy_os::Dir;

use super::bundle::{HeaderCapture, revisions};
use crate::call::SMALL_WINDOWS;
use crate::{Error, Git, Oid, Result};

impl Git {
    /// Whether every object that `wanted` reaches and `known` does not is there, and readable.
    pub fn has_history(&self, wanted: &[Oid], known: &[Oid]) -> Result<bool> {
        match self.write_own_objects(wanted, known, &mut io::sink()) {
            Err(Error::Failed { .. }) => Ok(false),
            written => written.map(|_| true),
        }
    }

    /// Copies the objects that `wanted` reaches and `known` does not from the directory of
    /// [`Self::with_scratch_objects`] into the repository at `common_dir`. Copies nothing and
    /// returns false unless it [has their history](Self::has_history).
    ///
    /// They go into a pack that is kept for `owner`, like that of [`Self::keep_pack`]. A `git gc`
    /// that began earlier would prune loose ones, even after a ref leads to them.
    pub fn import_objects(
        &self,
        repository: &Self,
        common_dir: &Path,
        owner: &str,
        (wanted, known): (&[Oid], &[Oid]),
    ) -> Result<bool> {
        let failed = |source| Error::Io { place: common_dir.into(), source };
        let (pack, mut file) = create_pack(common_dir, owner, &["keep"]).map_err(failed)?;
        match self.write_own_objects(wanted, known, &mut file) {
            Err(Error::Failed { .. }) => return Ok(false),
            Err(error) => return Err(error),
            Ok(false) => return Ok(true),
            Ok(true) => withy_os::sync_file(&file).map_err(failed)?,
        }
        // This computes each id anew, so a damaged object cannot pass for a sound one.
        repository.call("index-pack").arg(pack).run().map(|_| true)
    }

    /// Copies `pack`, which a partial clone has fetched, into this repository at `common_dir`. It
    /// stays a promisor pack, so what it refers to may be missing. A damaged one is left out.
    pub fn import_promisor_pack(&self, common_dir: &Path, owner: &str, pack: &Path) -> Result<()> {
        let copy = || {
            let (path, mut file) = create_pack(common_dir, owner, &["keep", "promisor"])?;
            io::copy(&mut withy_os::file::open(pack)?, &mut file)?;
            withy_os::sync_file(&file).map(|()| path)
        };
        let copy = copy().map_err(|source| Error::Io { place: pack.into(), source })?;
        self.call("index-pack").arg(copy).output().map(drop)
    }

    /// Writes a pack without the borrowed objects. Returns whether it has any.
    fn write_own_objects(
        &self,
        wanted: &[Oid],
        known: &[Oid],
        sink: &mut dyn Write,
    ) -> Result<bool> {
        let call = self
            .call_without_refs(&format!("{SMALL_WINDOWS} pack-objects --revs --local --window=0"));
        let call = call.args(["--missing=allow-promisor", "--delta-base-offset", "-q", "--stdout"]);
        let mut sink = HeaderCapture::new(sink);
        call.input(revisions(wanted, known)).stream(&mut sink)?.success()?;
        Ok(sink.has_objects())
    }
}

/// Creates an empty pack of `owner`, and before it an empty file for each extension in `marks`.
fn create_pack(common_dir: &Path, owner: &str, marks: &[&str]) -> io::Result<(PathBuf, File)> {
    let place = common_dir.join("objects/pack");
    std::fs::create_dir_all(&place)?;
    let dir = Dir::open(&place)?;
    let name = format!("{owner}-{}", withy_os::random_name(12)?);
    for mark in marks {
        dir.create_file(format!("{name}.{mark}").as_bytes(), 0o644)?;
    }
    let pack = format!("{name}.pack");
    Ok((place.join(&pack), dir.create_file(pack.as_bytes(), 0o444)?))
}
