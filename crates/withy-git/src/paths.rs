//! What a checkout's ignore rules and attributes say about paths.

use std::collections::HashSet;

use withy_os::raw::Bytes;

use crate::call::records;
use crate::{Git, Result};

impl Git {
    /// Those of `paths` that match the ignore rules, tracked or not.
    pub fn ignored<'a>(&self, paths: impl Iterator<Item = &'a Bytes>) -> Result<HashSet<Bytes>> {
        // The prefix keeps a name that starts with `:` from being read as pathspec magic.
        let input: Vec<u8> = paths.flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
        if input.is_empty() {
            return Ok(HashSet::new());
        }
        let call = self.call("check-ignore --no-index -z --stdin").env("GIT_FLUSH", "0");
        let output = call.input(input).ask()?.unwrap_or_default();
        Ok(records(&output).filter_map(|path| path.strip_prefix(b"./")).map(Bytes::from).collect())
    }

    /// The tracked files that a checkout changes in nothing but, perhaps, their line ends.
    pub fn unfiltered_files(&self) -> Result<HashSet<Bytes>> {
        let call = self.call("ls-files -z --").arg(":(attr:!filter !ident !working-tree-encoding)");
        Ok(records(&call.run()?).map(Bytes::from).collect())
    }
}
