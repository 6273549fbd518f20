//! Finding out whether a repository has lost objects.

use bstr::ByteSlice;

use super::bundle::revisions;
use crate::{Error, Git, Oid, Result};

impl Git {
    /// Whether all of `objects` exist.
    pub fn has_all(&self, objects: &[Oid]) -> Result<bool> {
        Ok(objects.is_empty() || self.present(objects)?.len() == objects.len())
    }

    /// Whether every object exists that `tips` reach and the `complete` ones do not. An object that
    /// a partial clone can fetch counts.
    pub fn is_connected(&self, tips: &[Oid], complete: &[Oid]) -> Result<bool> {
        if tips.is_empty() {
            return Ok(true);
        }
        // With `--missing`, git passes over a tip that is gone.
        if !self.has_all(tips)? {
            return Ok(false);
        }
        // The commit graph may list commits that are gone.
        let call =
            self.call("-c core.commitGraph=false --no-replace-objects rev-list --objects --quiet");
        match call
            .args(["--missing=allow-promisor", "--stdin"])
            .input(revisions(tips, complete))
            .run()
        {
            Ok(_) => Ok(true),
            Err(Error::Failed { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The objects that `index`, the content of a pack's `.idx` file, lists.
    pub fn objects_in_pack(&self, index: Vec<u8>, sample: &Oid) -> Result<Vec<Oid>> {
        let format = if sample.raw_len() == 20 { "sha1" } else { "sha256" };
        let call = self.call("show-index --object-format").arg(format);
        let output = call.input(index).run()?;
        Ok(output.lines().filter_map(|line| Oid::parse(line.split_str(" ").nth(1)?)).collect())
    }
}
