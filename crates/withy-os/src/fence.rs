//! Running a program with some folders read-only.
//!
//! It guards against accidents. The program keeps the network, the other processes and every socket.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Cancel, Child, Environment, Exit};

const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// Folders, each with whether it may be written to. The innermost one that holds a path decides.
#[derive(Debug, Clone, Default)]
pub struct Fence {
    pub(crate) folders: BTreeMap<PathBuf, bool>,
    /// Stands in for the folder of files that ssh includes.
    #[cfg(target_os = "linux")]
    pub(crate) ssh_includes: Option<PathBuf>,
}

/// The program that puts a fence up.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) program: &'static str,
}

impl Fence {
    /// Whether a program inside it can start a sandbox of its own.
    pub const NESTS: bool = !cfg!(target_os = "macos");

    /// Sets the rule for `folder`, in place of an earlier one. One that is not there gets none.
    pub fn set(&mut self, folder: &Path, is_writable: bool) {
        self.folders.extend(crate::real_path(folder).map(|real| (real, is_writable)));
    }

    /// Only bubblewrap gets in the way of ssh.
    #[cfg(not(target_os = "linux"))]
    pub fn keep_ssh_working(&mut self, _: &Path) {}

    pub fn is_installed(environment: &Environment) -> bool {
        Self::TOOL.is_some_and(|tool| environment.locate(tool.program).is_some())
    }

    /// Tries it, and says why it cannot be had.
    pub fn probe(&self, environment: &Environment) -> Result<(), String> {
        let Tool { name, .. } = Self::TOOL.ok_or("this system has none")?;
        let mut command = self.command(environment, environment.shell());
        command.args(["-c", ""]);
        match Child::ask(command, &Cancel::default().within(PROBE_LIMIT)) {
            Ok((Some(Exit::Code(0)), ..)) => Ok(()),
            Ok((_, _, said)) => Err(format!("{name} does not work here: {}", said.trim())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(format!("{name} is not installed"))
            }
            Err(error) => Err(format!("{name} cannot be started: {error}")),
        }
    }
}
