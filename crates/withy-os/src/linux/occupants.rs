//! Which processes are working in a folder.

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;

use crate::process::{Process, Row};
use crate::raw;

/// The processes, apart from `spared`, whose working folder, program, an open file or a shared
/// mapping is in `folder`. Those of other users cannot be seen.
pub fn occupants(folder: &Path, spared: &[Process]) -> io::Result<Vec<Process>> {
    let leads_inside = |link: &Path| fs::read_link(link).is_ok_and(|to| to.starts_with(folder));
    let is_occupant = |process: &Process| {
        let entry = Path::new("/proc").join(process.pid().to_string());
        let mut open_files = fs::read_dir(entry.join("fd")).into_iter().flatten().flatten();
        ["cwd", "exe"].iter().any(|link| leads_inside(&entry.join(link)))
            || open_files.any(|file| leads_inside(&file.path()))
            || fs::read(entry.join("maps")).is_ok_and(|maps| can_write_inside(&maps, folder))
    };
    let others = Row::all()?.into_iter().map(|row| row.process);
    Ok(others
        .filter(|process| !spared.iter().any(|one| one.is(process)) && is_occupant(process))
        .collect())
}

/// Whether a mapping in `maps` writes through to a file in `folder`. It needs no open descriptor.
fn can_write_inside(maps: &[u8], folder: &Path) -> bool {
    maps.lines().any(|line| {
        let path = line.find_byte(b'/').map(|start| raw::path(&line[start..]));
        matches!(line.split_str(" ").nth(1), Some([_, b'w', _, b's']))
            && path.is_some_and(|path| path.starts_with(folder))
    })
}
