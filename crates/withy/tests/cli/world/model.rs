//! The real agents, set up to talk to the scripted model.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{Run, World, until};

/// The scripted model's server, which runs until it is dropped.
pub(crate) struct Model(Child);

impl World {
    pub(crate) fn install_agents(&mut self) -> Model {
        let default = || kit("../../target/agents/node_modules/.bin");
        let bin = env::var_os("WITHY_TEST_AGENTS").map_or_else(default, PathBuf::from);
        for program in
            ["codex", "claude", "opencode", "copilot", "gemini"].map(|agent| bin.join(agent))
        {
            assert!(program.exists(), "{program:?} is missing: run scripts/test");
        }
        self.prepend_path(&bin);

        let (model, port) = serve(Command::new("python3").arg(kit("mock_model.py")));
        let scratch = self.path("agents");
        let exports = self.run(Command::new(kit("env")).arg(&scratch).arg(port)).ok().stdout;
        let words = shlex::split(&exports).unwrap();
        let assignments = words.iter().filter_map(|word| word.split_once('='));
        let assignments = assignments.chain([("CLAUDE_CODE_TMPDIR", scratch.to_str().unwrap())]);
        self.environment.extend(assignments.map(|(name, value)| (name.into(), value.into())));
        model
    }

    /// Starts a token server, which gets all that the agents would send to their providers.
    pub(crate) fn serve_logins(&mut self) -> Model {
        let scratch = self.path("agents");
        let (server, port) = serve(Command::new("python3").arg(kit("mock_login.py")).arg(&scratch));
        let url = format!("http://127.0.0.1:{port}");
        let variables = [
            ("NODE_EXTRA_CA_CERTS", scratch.join("certificate.pem").display().to_string()),
            ("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{url}/token")),
            ("CODE_ASSIST_ENDPOINT", url.clone()),
            ("HTTPS_PROXY", url),
            ("NO_PROXY", "127.0.0.1".into()),
        ];
        self.environment.extend(variables.map(|(name, value)| (name.into(), value)));
        server
    }
}

impl World {
    /// A world with gates, the real agents and their model.
    pub(crate) fn with_agents() -> (Self, Model) {
        let mut world = Self::with_gates();
        let model = world.install_agents();
        (world, model)
    }

    /// Runs `withy ARGS TEXT`, where `text` is a script for the model.
    pub(crate) fn tell(&self, args: &str, text: &str) -> Run {
        self.run(self.withy_command(args).arg(text))
    }

    /// Waits until the job `name` makes a request, and returns it.
    #[track_caller]
    pub(crate) fn request_of(&self, name: &str) -> Value {
        let mut request = None;
        until(&format!("{name} asks something"), || {
            let open = self.withy("approvals --json").ok().json();
            request = open.as_array().unwrap().iter().find(|open| open["name"] == name).cloned();
            let job = &self.withy(&format!("show {name} --recorded --json")).json()["job"];
            assert!(request.is_some() || job["ended_at"].is_null(), "{name} has ended: {job:#}");
            request.is_some()
        });
        request.unwrap()
    }

    /// Answers the next request of the job `name` with `command`, such as `approve --job`.
    #[track_caller]
    pub(crate) fn answer(&self, name: &str, command: &str) -> Value {
        let request = self.request_of(name);
        self.withy(&format!("{command} {}", request["id"].as_str().unwrap())).ok();
        request
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts one of the kit's servers, and returns it with its port.
fn serve(command: &mut Command) -> (Model, String) {
    let mut server = Model(command.stdout(Stdio::piped()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, port)
}

fn kit(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/agents").join(name)
}
