//! Resolving a program's name, which may be that of a `.cmd` file.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use crate::Environment;
use crate::dos::shim::{self, Target};

/// `Command` alone finds only `.exe` files. It does quote the arguments of a batch file, and
/// refuses those that cannot be quoted.
pub(crate) fn command(environment: &Environment, program: &OsStr) -> Command {
    let path = Path::new(program);
    let found = match program.to_str() {
        Some(name) if path.file_name() == Some(program) => environment.locate(name),
        _ => path.is_absolute().then(|| environment.executable(path)).flatten(),
    };
    let Some(found) = found else { return Command::new(program) };
    resolve_launcher(environment, &found).unwrap_or_else(|| Command::new(found))
}

fn resolve_launcher(environment: &Environment, launcher: &Path) -> Option<Command> {
    launcher.extension().filter(|extension| extension.eq_ignore_ascii_case("cmd"))?;
    let (text, dir) = (std::fs::read_to_string(launcher).ok()?, launcher.parent()?);
    Some(match shim::target(&text)? {
        Target::Program(program) => Command::new(dir.join(program)),
        Target::NodeScript(script) => {
            let beside = Some(dir.join("node.exe")).filter(|node| node.is_file());
            let mut command = Command::new(beside.or_else(|| environment.locate("node"))?);
            command.arg(dir.join(script));
            command
        }
    })
}
