//! A sealed environment for one test: a home, a repository with a worktree, and a scripted model.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;
use withy_agents::{Access, Agent, Reviewer, Rules, Turn, Usage, Work};

pub(crate) struct World {
    pub(crate) agent: Agent,
    pub(crate) variables: Vec<(String, String)>,
    /// Where in its tree a turn starts.
    pub(crate) subdirectory: &'static str,
    root: PathBuf,
    _model: Model,
    _scratch: TempDir,
}

struct Model(Child);

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn kit(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/agents").join(name)
}

pub(crate) fn rules(allow: &[&str], deny: &[&str]) -> Rules {
    let parse = |rules: &[&str]| rules.iter().map(|rule| rule.parse().unwrap()).collect();
    Rules { allow: parse(allow), deny: parse(deny) }
}

fn installed(agent: Agent) -> PathBuf {
    let default = || kit("../../target/agents/node_modules/.bin");
    let bin = env::var_os("WITHY_TEST_AGENTS").map_or_else(default, PathBuf::from);
    let program = bin.join(agent.name());
    assert!(program.exists(), "{program:?} is missing: run scripts/test, or set WITHY_TEST_AGENTS");
    bin
}

impl World {
    /// Creates `home`, the repository `source`, and its worktree `tree`.
    pub(crate) fn new(agent: Agent) -> Self {
        let path = format!("{}:{}", installed(agent).display(), env::var("PATH").unwrap());
        // Dots and spaces trip up config keys and permission rules.
        let scratch = TempDir::with_prefix("withy v1.2 ").unwrap();
        let root = scratch.path().canonicalize().unwrap();

        let mut command = Command::new("python3");
        command.arg(kit("mock_model.py")).arg("--log").arg(root.join("requests.jsonl"));
        let mut model = Model(command.stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(model.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let exports = Command::new(kit("env")).arg(&root).arg(port).output().unwrap();
        assert!(exports.status.success(), "{exports:?}");
        let words = shlex::split(str::from_utf8(&exports.stdout).unwrap()).unwrap();
        let assignments = words.iter().filter_map(|word| word.split_once('='));
        let variables = assignments
            .chain([("PATH", &*path), ("CLAUDE_CODE_TMPDIR", root.to_str().unwrap())])
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();

        let world =
            Self { agent, variables, subdirectory: "", root, _model: model, _scratch: scratch };
        world.write("source/folder/file", "base\n");
        world.write("source/AGENTS.md", "Mind the gap.\n");
        world.shell("cd source && git init -q && git add . && git commit -qm base");
        world.shell("git -C source worktree add -q ../tree");
        world
    }

    /// A turn with write access at the root of the tree.
    pub(crate) fn turn(&self, script: &str) -> Turn {
        Turn {
            work: Work::Task { agent: self.agent, text: script.to_owned(), model: None },
            access: Access::Write,
            rules: Rules::default(),
            reviewer: Reviewer::User,
            agent_config: Vec::new(),
            inherited: Default::default(),
            own_dirs: Vec::new(),
            windows_sandbox: None,
            has_only_fence: false,
            is_supervised: true,
            session: None,
            used_before: Usage::default(),
            attachments: Vec::new(),
            cwd: self.path("tree").join(self.subdirectory).components().collect(),
            password: "password".to_owned(),
            scratch: self.path("scratch"),
            instructions: "Withy commits for you.".to_owned(),
            tree: self.path("tree"),
            source: self.path("source"),
            home: Some(self.root.clone()),
        }
    }

    /// A line of script that creates `path` with the agent's own editing tool.
    pub(crate) fn edit(&self, path: &str) -> String {
        let path = self.path(path).display().to_string();
        if matches!(self.agent, Agent::Codex | Agent::CodexExec) {
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch");
            let input = serde_json::json!({ "cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF") });
            format!("TOOL: exec_command {input}\n")
        } else {
            format!(
                "TOOL: Write {}\n",
                serde_json::json!({ "file_path": path, "content": "new\n" })
            )
        }
    }

    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.root);
        command
    }

    pub(crate) fn shell(&self, script: &str) {
        assert!(self.command("sh").args(["-c", script]).status().unwrap().success(), "{script}");
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} lacks {old}");
        self.write(path, &text.replacen(old, new, 1));
    }

    /// Whether `text` was in any request to the model.
    pub(crate) fn model_saw(&self, text: &str) -> bool {
        self.read("requests.jsonl").contains(text)
    }
}
