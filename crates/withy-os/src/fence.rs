//! Running a program with some folders read-only, by bubblewrap.
//!
//! It guards against accidents. The program keeps the network, the other processes and every socket.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{Cancel, Child, Environment, Exit};

const PROGRAM: &str = "bwrap";
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";
const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// Folders, each with whether it may be written to. The innermost one that holds a path decides.
#[derive(Debug, Clone, Default)]
pub struct Fence {
    folders: BTreeMap<PathBuf, bool>,
    /// Stands in for [`SSH_INCLUDES`].
    ssh_includes: Option<PathBuf>,
}

impl Fence {
    /// Sets the rule for `folder`, in place of an earlier one. One that is not there gets none.
    pub fn set(&mut self, folder: &Path, is_writable: bool) {
        self.folders.extend(folder.canonicalize().map(|real| (real, is_writable)));
    }

    /// Inside, root's files seem to be nobody's, and ssh refuses to include such a file. So this has
    /// it see copies, which it makes in `folder`.
    pub fn keep_ssh_working(&mut self, folder: &Path) {
        for entry in fs::read_dir(SSH_INCLUDES).into_iter().flatten().flatten() {
            let copy = folder.join(entry.file_name());
            let copied = crate::create_private_dir(folder)
                .and_then(|()| fs::copy(entry.path(), &copy))
                .and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o600)));
            if copied.is_ok() {
                self.ssh_includes = Some(folder.into());
            }
        }
    }

    /// A command that runs `program` inside it, with `environment`.
    pub fn command(&self, environment: &Environment, program: impl AsRef<OsStr>) -> Command {
        let mut command = environment.command(PROGRAM);
        command.args(["--dev-bind", "/", "/"]);
        // Outer folders sort first. Another tree may be removed before this starts.
        for (folder, &is_writable) in &self.folders {
            command
                .arg(if is_writable { "--bind" } else { "--ro-bind-try" })
                .args([folder, folder]);
        }
        if let Some(copies) = &self.ssh_includes {
            command.arg("--ro-bind").arg(copies).arg(SSH_INCLUDES);
        }
        command.arg("--").arg(program);
        command
    }

    pub fn is_installed(environment: &Environment) -> bool {
        environment.locate(PROGRAM).is_some()
    }

    /// Tries it, and says why it cannot be had.
    pub fn probe(&self, environment: &Environment) -> Result<(), String> {
        let mut command = self.command(environment, "/bin/sh");
        command.args(["-c", ""]);
        match Child::ask(command, &Cancel::default().within(PROBE_LIMIT)) {
            Ok((Some(Exit::Code(0)), ..)) => Ok(()),
            Ok((_, _, said)) => Err(format!("bubblewrap does not work here: {}", said.trim())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err("bubblewrap is not installed".into())
            }
            Err(error) => Err(format!("bubblewrap cannot be started: {error}")),
        }
    }
}
