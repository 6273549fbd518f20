//! Running a program that can write only to some paths, by bubblewrap.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use crate::fence::{StandIn, StandInKind, Step, Tool, lasting_entries};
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
                kind: StandInKind::ReadOnly,
                kept: Vec::new(),
            });
        }
    }

    /// Lets the program make locks and sockets in the read-only `dir`, whose files stay read-only.
    /// What it makes goes to `scratch`, which is emptied first. It may also write to the file
    /// `index`, in a copy.
    pub fn allow_locks_in(&mut self, dir: &Path, index: &str, scratch: &Path) {
        let stand_in = StandIn::writable(dir, scratch, |name| name == index);
        self.stand_ins.extend(stand_in.or_warn("cannot make room for locks in the fence"));
    }

    /// Lets the program change the files of the read-only `dir` in a copy, which is made in
    /// `scratch`.
    pub fn give_copy_of(&mut self, dir: &Path, scratch: &Path) {
        let copy = StandIn::writable(dir, scratch, |_| true).or_warn("cannot copy into the fence");
        self.stand_ins.extend(copy.map(|copy| StandIn { kind: StandInKind::Copy, ..copy }));
    }

    /// The directories whose files now differ from those of their [copy](Self::give_copy_of).
    pub fn changed_copies(&self) -> impl Iterator<Item = &Path> {
        let copies = self.stand_ins.iter().filter(|it| it.kind == StandInKind::Copy);
        copies.filter(|it| files_in(&it.dir) != files_in(&it.original)).map(|it| &*it.original)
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
        for StandIn { dir, original, kind, kept } in &self.stand_ins {
            let option = if *kind == StandInKind::ReadOnly { "--ro-bind" } else { "--bind" };
            command.arg(option).args([dir, original]);
            for path in kept {
                command.arg("--ro-bind-try").args([path, path]);
            }
        }
        command.arg("--").arg(program);
        command
    }
}

impl StandIn {
    /// Fills `scratch` so that it looks like `dir`. The files that are not copied show through.
    fn writable(
        dir: &Path,
        scratch: &Path,
        is_copied: impl Fn(&OsStr) -> bool,
    ) -> io::Result<Self> {
        if scratch.exists() {
            fs::remove_dir_all(scratch)?;
        }
        crate::create_private_dir(scratch)?;
        let original = crate::real_path(dir)?;
        let mut kept = Vec::new();
        for entry in lasting_entries(&original) {
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            if kind.is_symlink() {
                symlink(fs::read_link(entry.path())?, scratch.join(name))?;
            } else if kind.is_file() && is_copied(&name) {
                fs::copy(entry.path(), scratch.join(name))?;
            // A dead socket would keep a new server from starting.
            } else if !kind.is_socket() || UnixStream::connect(entry.path()).is_ok() {
                kept.push(entry.path());
            }
        }
        Ok(Self { dir: scratch.into(), original, kind: StandInKind::Scratch, kept })
    }
}

/// The content of the files in `dir`, by their names.
fn files_in(dir: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let read =
        |entry: fs::DirEntry| Some((entry.file_name(), crate::file::read(entry.path()).ok()?));
    let files = lasting_entries(dir).filter(|it| it.file_type().is_ok_and(|kind| kind.is_file()));
    files.filter_map(read).collect()
}
