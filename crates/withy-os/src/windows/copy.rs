//! Copying single files: by sharing their blocks on ReFS, else byte by byte.

use std::fs::File;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_SPARSE_FILE, GetVolumeInformationByHandleW,
};
use windows_sys::Win32::System::Ioctl::{
    DUPLICATE_EXTENTS_DATA, FSCTL_DUPLICATE_EXTENTS_TO_FILE, FSCTL_GET_INTEGRITY_INFORMATION,
    FSCTL_SET_INTEGRITY_INFORMATION, FSCTL_SET_SPARSE,
};

use super::{Dir, entry};
use crate::Time;

const FILE_SUPPORTS_BLOCK_REFCOUNTING: u32 = 0x0800_0000;
/// One request takes less than 4 GiB.
const CHUNK: u64 = 1 << 30;

/// Copies files from one volume to one volume. A copy never shares its id with the original.
#[derive(Debug)]
pub struct Copier {
    can_clone: AtomicBool,
}

impl Copier {
    pub fn new() -> io::Result<Self> {
        Ok(Self { can_clone: AtomicBool::new(true) })
    }

    /// Whether every file so far was cloned.
    pub fn has_cloned(&self) -> bool {
        self.can_clone.load(Ordering::Relaxed)
    }

    /// Copies the file `name` from `from` to `to`, where it must not exist yet.
    pub fn copy(&self, from: &Dir, to: &Dir, name: &[u8], mode: u32, time: Time) -> io::Result<()> {
        let (mut original, mut copy) = (from.open_file(name)?, to.create_file(name, mode)?);
        if !self.has_cloned() || !to.can_clone() || clone(&original, &copy).is_err() {
            self.can_clone.store(false, Ordering::Relaxed);
            let size =
                io::copy(&mut io::BufReader::with_capacity(256 << 10, &mut original), &mut copy)?;
            copy.set_len(size)?;
        }
        entry::set_modified(&copy, time)
    }
}

impl Dir {
    /// Whether files in this directory can share their blocks.
    pub fn can_clone(&self) -> bool {
        let (handle, mut flags) = (self.0.as_raw_handle(), 0);
        let (no_text, no_number) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: only the flags are asked for.
        unsafe {
            GetVolumeInformationByHandleW(
                handle,
                no_text,
                0,
                no_number,
                no_number,
                &raw mut flags,
                no_text,
                0,
            )
        };
        flags & FILE_SUPPORTS_BLOCK_REFCOUNTING != 0
    }
}

fn clone(original: &File, copy: &File) -> io::Result<()> {
    // The checksum, a reserve and the flags; the checksum's chunk size; the cluster size.
    let mut integrity = [0; 16];
    entry::control(original, FSCTL_GET_INTEGRITY_INFORMATION, &(), &mut integrity)?;
    let cluster = u64::from(u32::from_le_bytes(integrity.as_chunks().0[3]).max(1));
    // Both must agree in these. A Dev Drive refuses the first, and agrees anyway.
    let _ = entry::control(copy, FSCTL_SET_INTEGRITY_INFORMATION, &integrity[..8], &mut []);
    if entry::attributes(original)? & FILE_ATTRIBUTE_SPARSE_FILE != 0 {
        entry::control(copy, FSCTL_SET_SPARSE, &(), &mut [])?;
    }
    let size = original.metadata()?.len();
    copy.set_len(size)?;
    for start in (0..size).step_by(CHUNK as usize) {
        let extent = DUPLICATE_EXTENTS_DATA {
            FileHandle: original.as_raw_handle(),
            SourceFileOffset: start.cast_signed(),
            TargetFileOffset: start.cast_signed(),
            ByteCount: (size - start).min(CHUNK).next_multiple_of(cluster).cast_signed(),
        };
        entry::control(copy, FSCTL_DUPLICATE_EXTENTS_TO_FILE, &extent, &mut [])?;
    }
    Ok(())
}
