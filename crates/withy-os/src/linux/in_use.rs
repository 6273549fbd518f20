//! Finding the processes that use a directory.

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;

use crate::process::{Process, Row};
use crate::raw;

/// The processes, apart from `excluded`, whose working directory, program, open file or shared
/// mapping is in `dir`. Those of other users cannot be seen.
#[tracing::instrument(level = "debug", skip_all)]
pub fn processes_using(dir: &Path, excluded: &[Process]) -> io::Result<Vec<Process>> {
    let leads_inside = |link: &Path| fs::read_link(link).is_ok_and(|to| to.starts_with(dir));
    let uses_dir = |process: &Process| {
        let entry = Path::new("/proc").join(process.pid().to_string());
        let mut open_files = fs::read_dir(entry.join("fd")).into_iter().flatten().flatten();
        ["cwd", "exe"].iter().any(|link| leads_inside(&entry.join(link)))
            || open_files.any(|file| leads_inside(&file.path()))
            || fs::read(entry.join("maps")).is_ok_and(|maps| can_write_inside(&maps, dir))
    };
    let others = Row::all()?.into_iter().map(|row| row.process);
    Ok(others
        .filter(|process| !excluded.iter().any(|one| one.is(process)) && uses_dir(process))
        .collect())
}

/// Whether a mapping in `maps` writes through to a file in `dir`. It needs no open descriptor.
fn can_write_inside(maps: &[u8], dir: &Path) -> bool {
    maps.lines().any(|line| {
        let path = line.find_byte(b'/').map(|start| raw::path(&line[start..]));
        matches!(line.split_str(" ").nth(1), Some([_, b'w', _, b's']))
            && path.is_some_and(|path| path.starts_with(dir))
    })
}
