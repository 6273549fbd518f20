//! Moving commits between repositories that have no remote for each other.

use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;

use crate::{Error, Git, Oid, Result};

/// A history sample has all of this many newest commits, and one in `SPACING` of the older ones.
const DENSE: usize = 256;
const SPACING: usize = 64;

impl Git {
    /// Samples the history of `commit`, newest first, to find out what another repository lacks.
    pub fn sample_history(&self, commit: &Oid) -> Result<Vec<Oid>> {
        let output =
            self.call("rev-list --max-count=100000").args([commit.as_str(), "--"]).run()?;
        let last = output.lines().count().saturating_sub(1);
        let lines = output.lines().enumerate();
        let chosen = lines.filter(|&(at, _)| at < DENSE || at % SPACING == 0 || at == last);
        Ok(chosen.filter_map(|(_, line)| Oid::parse(line)).collect())
    }

    /// The `objects` that exist in this repository.
    pub fn present(&self, objects: &[Oid]) -> Result<Vec<Oid>> {
        let names: Vec<_> = objects.iter().map(Oid::as_str).collect();
        Ok(self.look_up(&names)?.into_iter().flatten().map(|object| object.oid).collect())
    }

    /// Writes a bundle of every object that `commit` reaches and the commits `known` do not.
    ///
    /// `git bundle create` takes only refs, and its prerequisites would have to be on a ref of the
    /// receiver. So the header of gitformat-bundle(5) is written here, without any.
    pub fn write_bundle(&self, commit: &Oid, known: &[Oid], sink: &mut dyn Write) -> Result<()> {
        let format = if commit.raw_len() == 20 { "sha1" } else { "sha256" };
        write!(sink, "# v3 git bundle\n@object-format={format}\n{commit} HEAD\n\n")
            .map_err(|source| Error::Io { place: "a bundle".into(), source })?;
        let known: String = known.iter().map(|oid| format!("^{oid}\n")).collect();
        let call = self.call("pack-objects --revs --delta-base-offset --quiet --stdout");
        call.input(format!("{commit}\n{known}")).stream(sink)?.success().map(drop)
    }

    /// Imports the objects of the bundle `file`. No ref changes.
    pub fn unbundle(&self, file: &Path) -> Result<()> {
        self.call("bundle unbundle").arg(file).run().map(drop)
    }

    /// Fails unless every object that `commit` reaches exists, like the check after a fetch.
    pub fn check_connectivity(&self, commit: &Oid) -> Result<()> {
        let call = self.call("rev-list --objects --quiet").arg(commit.as_str());
        call.args(["--not", "--all", "--"]).run().map(drop)
    }
}
