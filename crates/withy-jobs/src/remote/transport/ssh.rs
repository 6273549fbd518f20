//! Reaching a host through the user's own `ssh`.

use std::process::Command;
use std::time::Duration;

use withy_os::{Child, Exit, LogFailure};
use withy_trees::{Code, Error, Hint, IoContext, Result};

use super::pipes::Pipes;
use super::{Closed, StartFailure, Transport};
use crate::config::SshConfig;
use crate::model::{Caller, HOST_COMMAND};

/// These come before the user's `~/.ssh/config`, which decides everything else.
const OPTIONS: &[&str] = &[
    // Nobody is there to answer a prompt.
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // The jobs on the host could use anything that is forwarded.
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    // Use a shared connection, but start none: its other users would be cut off with this one.
    "ControlMaster=no",
    "RemoteCommand=none",
    "RequestTTY=no",
];
const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(super) struct Ssh {
    pipes: Pipes,
    host: String,
    config: SshConfig,
    caller: Caller,
}

impl Ssh {
    pub(super) fn connect(caller: &Caller, host: &str, config: &SshConfig) -> Result<Self> {
        let pipes = Pipes::spawn(command(caller, config, HOST_COMMAND))
            .cannot("run ssh")
            .map_err(|error| error.hint("install OpenSSH's client"))?;
        Ok(Self { pipes, host: host.into(), config: config.clone(), caller: caller.clone() })
    }

    /// Asks the host for its version of Withy, over a second connection.
    fn version_on_host(&self) -> Option<String> {
        let command = command(&self.caller, &self.config, "--version");
        let (_, output, _) = Child::ask(command, &self.caller.cancel.within(VERSION_TIMEOUT))
            .or_debug("cannot ask the host for its version")?;
        output.lines().find_map(|line| line.strip_prefix("withy ")).map(String::from)
    }
}

impl Transport for Ssh {
    fn send(&mut self, bytes: &[u8]) {
        self.pipes.send(bytes);
    }

    fn receive(&mut self, timeout: Duration) -> Result<&[u8], Closed> {
        self.pipes.receive(timeout)
    }

    fn unreachable_hint(&self) -> Hint {
        "`ssh DESTINATION withy --version` must work without a prompt, so use a key or an ssh agent"
            .into()
    }

    fn diagnose_start(&self) -> Option<StartFailure> {
        let host = &self.host;
        let output = self.pipes.error_output();
        let error = match self.pipes.exit()? {
            // The host's shell could not find or run the command.
            Exit::Code(126 | 127) => {
                Error::failed(Code::NoWithy, format!("{host} cannot run Withy: {output}")).hint(
                    format!("install it there, or give its path as `withy` under `[hosts.{host}]`"),
                )
            }
            // ssh itself fails with 255, so any other code is Withy's.
            Exit::Code(..255) => match self.version_on_host() {
                Some(version) if version != env!("CARGO_PKG_VERSION") => {
                    return Some(StartFailure::OtherVersion(version));
                }
                _ => Error::failed(Code::OnHost, format!("Withy on {host} fails: {output}")),
            },
            _ => return None,
        };
        Some(StartFailure::Failed(error))
    }
}

/// The host's shell reads the command, so it holds only the config's words and a fixed `argument`.
fn command(caller: &Caller, config: &SshConfig, argument: &'static str) -> Command {
    let mut command = caller.environment.command("ssh");
    command.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
    let remote_command = format!("{} {argument}", config.withy.as_str());
    command.args(["--", config.destination.as_str(), &remote_command]);
    command
}
