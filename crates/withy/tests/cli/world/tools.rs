//! Programs that Debian lacks or has too old, which `tests/tools/install` provides.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::World;

impl World {
    /// Puts the pinned `program` first on PATH. A test that calls this is marked `#[ignore]`, and
    /// `scripts/test` runs it once the tools are installed.
    pub(crate) fn use_pinned(&mut self, program: &str) {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools/bin");
        let pinned =
            env::var_os("WITHY_TEST_TOOLS").map_or_else(default, PathBuf::from).join(program);
        assert!(pinned.exists(), "{pinned:?} is missing: run scripts/test");
        let bin = self.path("tools");
        fs::create_dir_all(&bin).unwrap();
        symlink(pinned, bin.join(program)).unwrap();
        self.prepend_path(&bin);
    }
}
