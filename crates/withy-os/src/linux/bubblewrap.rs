//! Running a program that can write only to some paths, by bubblewrap.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use crate::fence::{StandIn, Step, Tool, lasting_entries};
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
        let mut has_copies = false;
        for entry in fs::read_dir(SSH_INCLUDES).into_iter().flatten().flatten() {
            let copy = dir.join(entry.file_name());
            let copied = crate::create_private_dir(dir)
                .and_then(|()| fs::copy(entry.path(), &copy))
                .and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o600)));
            has_copies |= copied.or_warn("cannot copy ssh's configuration for the fence").is_some();
        }
        if has_copies {
            let original = SSH_INCLUDES.into();
            self.stand_ins.push(StandIn {
                dir: dir.into(),
                original,
                is_writable: false,
                kept: Vec::new(),
            });
        }
    }

    /// Lets the program make locks and sockets in the read-only `dir`, whose files stay read-only.
    /// What it makes goes to `scratch`, which is emptied first. It may also write to the file
    /// `index`, in a copy.
    pub fn allow_locks_in(&mut self, dir: &Path, index: &str, scratch: &Path) {
        let stand_in = || {
            if scratch.exists() {
                fs::remove_dir_all(scratch)?;
            }
            crate::create_private_dir(scratch)?;
            let original = crate::real_path(dir)?;
            let mut kept = Vec::new();
            for entry in lasting_entries(&original) {
                let kind = entry.file_type()?;
                if entry.file_name() == index {
                    fs::copy(entry.path(), scratch.join(index))?;
                } else if kind.is_symlink() {
                    symlink(fs::read_link(entry.path())?, scratch.join(entry.file_name()))?;
                // A dead socket would keep a new server from starting.
                } else if !kind.is_socket() || UnixStream::connect(entry.path()).is_ok() {
                    kept.push(entry.path());
                }
            }
            io::Result::Ok(StandIn { dir: scratch.into(), original, is_writable: true, kept })
        };
        self.stand_ins.extend(stand_in().or_warn("cannot make room for locks in the fence"));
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
        for StandIn { dir, original, is_writable, kept } in &self.stand_ins {
            command.arg(if *is_writable { "--bind" } else { "--ro-bind" }).args([dir, original]);
            for path in kept {
                command.arg("--ro-bind-try").args([path, path]);
            }
        }
        command.arg("--").arg(program);
        command
    }
}
