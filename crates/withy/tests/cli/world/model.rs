//! The real agents, set up to talk to the scripted model.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::World;

/// Serves until it is dropped.
pub(crate) struct Model(Child);

impl World {
    pub(crate) fn install_agents(&mut self) -> Model {
        let default = || kit("../../target/agents/node_modules/.bin");
        let bin = env::var_os("WITHY_TEST_AGENTS").map_or_else(default, PathBuf::from);
        for program in ["codex", "claude"].map(|agent| bin.join(agent)) {
            assert!(program.exists(), "{program:?} is missing: run scripts/test");
        }
        self.prepend_path(&bin);

        let mut command = Command::new("python3");
        command.arg(kit("mock_model.py")).stdout(Stdio::piped());
        let mut model = Model(command.spawn().unwrap());
        let port = BufReader::new(model.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let scratch = self.path("agents");
        let exports = self.run(Command::new(kit("env")).arg(&scratch).arg(port)).ok().stdout;
        let words = shlex::split(&exports).unwrap();
        let assignments = words.iter().filter_map(|word| word.split_once('='));
        let assignments = assignments.chain([("CLAUDE_CODE_TMPDIR", scratch.to_str().unwrap())]);
        self.variables.extend(assignments.map(|(name, value)| (name.into(), value.into())));
        model
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn kit(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/agents").join(name)
}
