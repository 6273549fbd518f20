//! Pushing commits, and listing a remote's refs.

use std::collections::HashMap;

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::{Git, Oid, Result};

impl Git {
    /// The push URLs of `remote`; empty if there is no such remote.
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
        self.call(&push_command(remote))
            .arg(remote)
            .args(refs.iter().map(|(name, oid)| format!("{oid}:{name}")))
            .run()
            .map(drop)
    }

    /// Like [`Self::push`] for one commit, as the user would: with their hooks, by which Git LFS
    /// uploads its objects, and with a chance to type a password.
    pub fn push_with_hooks(&self, remote: &str, name: &str, commit: &Oid) -> Result<()> {
        let call = self.call_with_hooks(&push_command(remote)).args(["--", remote]);
        call.arg(format!("{commit}:{name}")).run().map(drop)
    }

    /// How many commits up to `tip` are in no remote-tracking branch.
    pub fn count_unpublished(&self, tip: &Oid) -> Result<usize> {
        let output =
            self.call("rev-list").args([tip.as_str(), "--not", "--remotes", "--"]).run()?;
        Ok(output.lines().count())
    }

    /// Finds an unpublished commit whose message has a line that matches the pattern `subject`.
    pub fn find_unpublished(&self, tip: &Oid, subject: &str) -> Result<Option<Oid>> {
        let call = self.call("rev-list -1").arg(format!("--grep=^{subject}$"));
        let output = call.args([tip.as_str(), "--not", "--remotes", "--"]).run()?;
        Ok(Oid::parse(output.trim_ascii()))
    }

    /// The values of the refs `names` in the repository at `url`.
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

fn push_command(remote: &str) -> String {
    format!("-c remote.{remote}.mirror=false push --quiet --no-follow-tags --recurse-submodules=no")
}
