//! Calling a forge's REST API through `gh api` or `glab api`, which have the user's login.
//!
//! All text goes to the program's standard input, as JSON, and none to its arguments.

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use withy_os::{Child, Exit, Session};
use withy_trees::{Code, Error, Flag, IoContext, Lease, Result, hint};

use super::Forge;
use super::project::Project;
use crate::model::Caller;

const CALL_TIMEOUT: Duration = Duration::from_mins(2);

const MAX_RESPONSE_BYTES: usize = 16 << 20;

const MAX_QUOTED_BYTES: usize = 2 << 10;

pub(super) struct Client<'a> {
    pub(super) forge: Forge,
    program: PathBuf,
    host: Option<String>,
    caller: &'a Caller,
    lease: &'a Lease,
}

impl Forge {
    fn program(self) -> &'static str {
        match self {
            Self::Gh => "gh",
            Self::Glab => "glab",
        }
    }
}

impl<'a> Client<'a> {
    /// Finds the program to call: `via`, else the one that the host name suggests, else whichever
    /// is installed.
    pub(super) fn find(
        caller: &'a Caller,
        lease: &'a Lease,
        via: Option<Forge>,
        project: &Project,
    ) -> Result<Self> {
        let host = project.host.as_deref().unwrap_or_default();
        let forges = match via {
            Some(forge) => vec![forge],
            None if host.contains("github") => vec![Forge::Gh],
            None if host.contains("gitlab") => vec![Forge::Glab],
            None => vec![Forge::Gh, Forge::Glab],
        };
        let locate = |&forge: &Forge| {
            Some((
                forge,
                which::which_in(forge.program(), caller.environment.get("PATH"), "/").ok()?,
            ))
        };
        let (forge, program) = forges.iter().find_map(locate).ok_or_else(|| {
            let names: Vec<_> = forges.iter().map(|forge| forge.program()).collect();
            Error::failed(
                Code::NoForgeProgram,
                format!("{} was not found on PATH", names.join(" or ")),
            )
            .hint("install it, and log in with its `auth login`")
        })?;
        Ok(Self { forge, program, host: project.host.clone(), caller, lease })
    }

    #[tracing::instrument(level = "debug", skip_all, fields(forge = self.forge.program(), %method))]
    pub(super) fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let name = self.forge.program();
        let (exit, stdout, stderr) = self.run(method, path, body)?;
        let quote = |bytes: &[u8]| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED_BYTES)]).trim().to_owned()
        };
        if exit != Exit::Code(0) {
            // The server's error message is on standard output.
            let output = format!("{}\n{}", quote(&stderr), quote(&stdout));
            return Err(Error::failed(
                Code::Forge,
                format!("`{name} api` failed: {}", output.trim()),
            )
            .hint(hint![
                format!("see `{name} auth status`; "),
                Flag::Via,
                " chooses between gh and glab"
            ]));
        }
        serde_json::from_slice(&stdout).map_err(|error| {
            Error::failed(
                Code::Forge,
                format!("the answer of `{name} api` cannot be read: {error}"),
            )
        })
    }

    fn run(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(Exit, Vec<u8>, Vec<u8>)> {
        let mut command = self.caller.environment.command(&self.program);
        command.current_dir("/").args(["api", "--method", method]);
        command.args(self.host.iter().map(|host| format!("--hostname={host}")));
        if body.is_some() {
            command.args(["--header", "Content-Type: application/json", "--input", "-"]);
        }
        command
            .arg(path)
            .env("NO_COLOR", "1")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("GH_FORCE_TTY");
        // The child inherits the lease, so that the next run waits for a request that outlives a
        // killed Withy.
        let mut child =
            Child::spawn(command, Session::Own, &[self.lease.lock()]).at("run", &self.program)?;
        child.send(body.map(Value::to_string).unwrap_or_default().as_bytes());
        let finished =
            child.wait_with_output(MAX_RESPONSE_BYTES, &self.caller.cancel.within(CALL_TIMEOUT));
        let (exit, stdout, stderr) = finished.at("read from", &self.program)?;
        let call = format!("`{} api`", self.forge.program());
        Ok((exit.map_err(|interrupted| Error::from(interrupted).during(call))?, stdout, stderr))
    }
}
