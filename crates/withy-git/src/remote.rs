//! Publishing commits, and reading back what a remote has.

use std::collections::HashMap;

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::{Git, Oid, Result};

impl Git {
    /// Where a push to `remote` goes; nowhere if there is no such remote.
    pub fn push_urls(&self, remote: &str) -> Result<Vec<Bytes>> {
        if !self.call("remote").run()?.lines().any(|name| name == remote.as_bytes()) {
            return Ok(Vec::new());
        }
        Ok(self
            .call("remote get-url --push --all")
            .arg(remote)
            .run()?
            .lines()
            .map(Bytes::from)
            .collect())
    }

    /// Pushes each commit to its full ref name, and nothing else. It never forces.
    pub fn push(&self, remote: &str, refs: &[(String, Oid)]) -> Result<()> {
        let not_a_mirror = format!("-c remote.{remote}.mirror=false");
        let call = self
            .call(&format!("{not_a_mirror} push --quiet --no-follow-tags --recurse-submodules=no"));
        call.arg(remote)
            .args(refs.iter().map(|(name, oid)| format!("{oid}:{name}")))
            .run()
            .map(drop)
    }

    /// What the repository at `url` has at `names`.
    pub fn remote_refs<'a>(
        &self,
        url: &[u8],
        names: impl Iterator<Item = &'a String>,
    ) -> Result<HashMap<String, Oid>> {
        let output = self.call("ls-remote --refs --").arg(raw::path(url)).args(names).run()?;
        let parse = |line: &[u8]| {
            let (oid, name) = line.split_once_str("\t")?;
            Some((name.to_str_lossy().into_owned(), Oid::parse(oid)?))
        };
        Ok(output.lines().filter_map(parse).collect())
    }
}
