//! Finding the processes that use a directory.

use std::ffi::{c_char, c_int};
use std::path::Path;
use std::{io, mem, ptr};

use super::table::{self, text};
use crate::{Process, raw};

const PROC_PIDFDVNODEPATHINFO: c_int = 2;

/// `struct vnode_fdinfowithpath` of `sys/proc_info.h`.
#[repr(C)]
struct OpenFile {
    flags: u32,
    _status_offset_type_and_guards: [u32; 5],
    node: libc::vnode_info_path,
}

const _: () = assert!(size_of::<OpenFile>() == 1200);

/// The processes, apart from `excluded`, whose working directory, program or open file is in `dir`.
/// Those of other users cannot be seen.
pub fn processes_using(dir: &Path, excluded: &[Process]) -> io::Result<Vec<Process>> {
    let uses_dir = |process: &Process| {
        let pid = process.pid();
        let mut paths = working_dir(pid).into_iter().chain([program(pid)]).chain(open_files(pid));
        paths.any(|path| raw::path(&path).starts_with(dir))
    };
    let others = table::all()?.into_iter().map(|(row, _)| row.process);
    Ok(others
        .filter(|process| !excluded.iter().any(|one| one.is(process)) && uses_dir(process))
        .collect())
}

fn working_dir(pid: i32) -> Option<Vec<u8>> {
    // SAFETY: that flavor fills this structure of plain numbers.
    let info: libc::proc_vnodepathinfo =
        unsafe { table::info(pid, libc::PROC_PIDVNODEPATHINFO) }.ok()?;
    Some(text(info.pvi_cdir.vip_path.as_flattened()))
}

fn program(pid: i32) -> Vec<u8> {
    let mut path: [c_char; 4096] = [0; _];
    // SAFETY: the buffer has the given size.
    unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), 4096) };
    text(&path)
}

fn open_files(pid: i32) -> impl Iterator<Item = Vec<u8>> {
    // SAFETY: with no buffer, this only tells the size. Then it writes at most that much.
    let descriptors = unsafe {
        let size = libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, ptr::null_mut(), 0).max(0);
        let count = |bytes: c_int| bytes.max(0) as usize / size_of::<libc::proc_fdinfo>();
        let mut all = vec![mem::zeroed::<libc::proc_fdinfo>(); count(size) + 1];
        let written =
            libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, all.as_mut_ptr().cast(), size);
        all.truncate(count(written));
        all
    };
    let files =
        descriptors.into_iter().filter(|it| it.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32);
    files.filter_map(move |libc::proc_fdinfo { proc_fd, .. }| {
        let size = size_of::<OpenFile>() as c_int;
        // SAFETY: the structure holds plain numbers, and has `size` bytes.
        let (file, written) = unsafe {
            let mut file: OpenFile = mem::zeroed();
            let buffer = (&raw mut file).cast();
            let written = libc::proc_pidfdinfo(pid, proc_fd, PROC_PIDFDVNODEPATHINFO, buffer, size);
            (file, written)
        };
        // Finder and editors open directories only to watch for changes.
        (written == size && file.flags & libc::O_EVTONLY as u32 == 0)
            .then(|| text(file.node.vip_path.as_flattened()))
    })
}
