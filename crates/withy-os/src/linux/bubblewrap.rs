//! Running a program with some folders read-only, by bubblewrap.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::fence::Tool;
use crate::{Environment, Fence};

const PROGRAM: &str = "bwrap";
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

impl Fence {
    pub(crate) const TOOL: Option<Tool> = Some(Tool { name: "bubblewrap", program: PROGRAM });
    /// What to do where it cannot be had.
    pub const REMEDY: &str = "install bubblewrap, and allow it user namespaces";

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
}
