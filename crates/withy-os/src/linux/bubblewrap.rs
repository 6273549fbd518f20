//! Running a program that can write only to some paths, by bubblewrap.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::fence::{Step, Tool};
use crate::{Environment, Fence, LogFailure};

const PROGRAM: &str = "bwrap";
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

impl Fence {
    pub(crate) const TOOL: Option<Tool> = Some(Tool { name: "bubblewrap", program: PROGRAM });
    /// Advice for the user when the fence is unavailable.
    pub const SETUP_HINT: &str = "install bubblewrap, and allow it user namespaces";

    /// Copies ssh's include files into `dir`, for use inside the fence. There, root's files appear
    /// to belong to nobody, and ssh refuses to include such a file.
    pub fn keep_ssh_working(&mut self, dir: &Path) {
        for entry in fs::read_dir(SSH_INCLUDES).into_iter().flatten().flatten() {
            let copy = dir.join(entry.file_name());
            let copied = crate::create_private_dir(dir)
                .and_then(|()| fs::copy(entry.path(), &copy))
                .and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o600)));
            if copied.or_warn("cannot copy ssh's configuration for the fence").is_some() {
                self.ssh_includes = Some(dir.into());
            }
        }
    }

    /// A command that runs `program` inside the fence, with `environment`.
    pub fn command(&self, environment: &Environment, program: impl AsRef<OsStr>) -> Command {
        let mut command = environment.command(PROGRAM);
        command.args(["--ro-bind", "/", "/"]);
        let mut steps = self.steps();
        // A sandbox inside this one writes its user map to `/proc`.
        steps.extend(["/dev", "/proc"].map(|dir| (Path::new(dir), Step::Open)));
        // A path may be removed before this starts.
        for (path, step) in steps {
            let option = match step {
                Step::Open if path.starts_with("/dev") => "--dev-bind-try",
                // A mount point cannot be renamed.
                Step::Open | Step::Pin => "--bind-try",
                Step::Close => "--ro-bind-try",
            };
            command.arg(option).args([path, path]);
        }
        if let Some(copies) = &self.ssh_includes {
            command.arg("--ro-bind").arg(copies).arg(SSH_INCLUDES);
        }
        command.arg("--").arg(program);
        command
    }
}
