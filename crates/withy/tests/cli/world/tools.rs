//! Programs that Debian lacks or has too old, which `tests/tools/install` provides.

use std::env;
use std::path::{Path, PathBuf};

use super::World;

impl World {
    /// Puts the pinned `program` first on PATH. A test that calls this is marked `#[ignore]`, and
    /// `scripts/test` runs it once the tools are installed.
    pub(crate) fn use_pinned(&mut self, program: &str) {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools/bin");
        let pinned =
            env::var_os("WITHY_TEST_TOOLS").map_or_else(default, PathBuf::from).join(program);
        assert!(pinned.exists(), "{pinned:?} is missing: run scripts/test");
        // Not a link: `pwsh` finds its files relative to the path that it was started by.
        let pinned = shlex::try_quote(pinned.to_str().unwrap()).unwrap();
        self.program(&format!("tools/{program}"), &format!("#!/bin/sh\nexec {pinned} \"$@\"\n"));
        self.prepend_path(&self.path("tools"));
    }
}
