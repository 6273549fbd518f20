//! Which processes are working in a folder.

use std::path::Path;
use std::{fs, io};

use crate::process::{Process, Row};

/// The processes, apart from `spared`, whose working folder, program or an open file is in
/// `folder`. Those of other users cannot be seen.
pub fn occupants(folder: &Path, spared: &[Process]) -> io::Result<Vec<Process>> {
    let leads_inside = |link: &Path| fs::read_link(link).is_ok_and(|to| to.starts_with(folder));
    let is_occupant = |process: &Process| {
        let entry = Path::new("/proc").join(process.pid().to_string());
        let mut open_files = fs::read_dir(entry.join("fd")).into_iter().flatten().flatten();
        ["cwd", "exe"].iter().any(|link| leads_inside(&entry.join(link)))
            || open_files.any(|file| leads_inside(&file.path()))
    };
    let others = Row::all()?.into_iter().map(|row| row.process);
    Ok(others
        .filter(|process| !spared.iter().any(|one| one.is(process)) && is_occupant(process))
        .collect())
}
