//! Running a program with some directories read-only.
//!
//! It guards against accidents. The program keeps the network, the other processes and every
//! socket.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Cancel, Child, Environment, Exit};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Directories, each marked writable or read-only. The innermost one that contains a path decides.
#[derive(Debug, Clone, Default)]
pub struct Fence {
    pub(crate) dirs: BTreeMap<PathBuf, bool>,
    /// Replaces the directory of files that ssh includes.
    #[cfg(target_os = "linux")]
    pub(crate) ssh_includes: Option<PathBuf>,
}

/// The program that implements the fence.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) program: &'static str,
}

impl Fence {
    /// Whether a program inside it can start a sandbox of its own.
    pub const NESTS: bool = !cfg!(target_os = "macos");

    /// Sets the rule for `dir`, replacing an earlier one. A missing directory gets no rule.
    pub fn set(&mut self, dir: &Path, is_writable: bool) {
        self.dirs.extend(crate::real_path(dir).map(|real| (real, is_writable)));
    }

    /// Only bubblewrap gets in the way of ssh.
    #[cfg(not(target_os = "linux"))]
    pub fn keep_ssh_working(&mut self, _: &Path) {}

    pub fn is_installed(environment: &Environment) -> bool {
        Self::TOOL.is_some_and(|tool| environment.locate(tool.program).is_some())
    }

    /// Tests the fence, and returns the reason if it is unavailable.
    #[tracing::instrument(name = "probe_fence", level = "debug", skip_all)]
    pub fn probe(&self, environment: &Environment) -> Result<(), String> {
        let Tool { name, .. } = Self::TOOL.ok_or("this system has no fence")?;
        let mut command = self.command(environment, environment.shell());
        command.args(["-c", ""]);
        match Child::ask(command, &Cancel::default().within(PROBE_TIMEOUT)) {
            Ok((Some(Exit::Code(0)), ..)) => Ok(()),
            Ok((_, _, stderr)) => Err(format!("{name} does not work here: {}", stderr.trim())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(format!("{name} is not installed"))
            }
            Err(error) => Err(format!("{name} cannot be started: {error}")),
        }
    }
}
