//! Btrfs subvolumes: directories that can be copied whole in one step. See `linux/btrfs.h`.
//!
//! Any user can make and snapshot one. Few may destroy one, so it is emptied like any directory.

use std::io;
use std::os::fd::AsRawFd;

use rustix::ioctl::{Opcode, Setter, Updater, ioctl, opcode};

use crate::Dir;
use crate::fs::require_file_name;

/// The inode number of the top directory of every subvolume.
pub(super) const TOP_INODE: u64 = 256;

const MAGIC: u8 = 0x94;
const SNAP_CREATE: Opcode = opcode::write::<VolumeArgs>(MAGIC, 1);
const SUBVOL_CREATE: Opcode = opcode::write::<VolumeArgs>(MAGIC, 14);
const INO_LOOKUP: Opcode = opcode::read_write::<LookupArgs>(MAGIC, 18);

#[repr(C)]
struct VolumeArgs {
    descriptor: i64,
    name: [u8; 4088],
}

#[repr(C)]
struct LookupArgs {
    subvolume: u64,
    inode: u64,
    name: [u8; 4080],
}

impl VolumeArgs {
    fn new(descriptor: i32, name: &[u8]) -> io::Result<Self> {
        let mut args = Self { descriptor: descriptor.into(), name: [0; _] };
        // One byte short, so that the name ends in a zero.
        let place = args.name[..4087].get_mut(..name.len());
        place.ok_or(io::ErrorKind::InvalidFilename)?.copy_from_slice(require_file_name(name)?);
        Ok(args)
    }
}

impl Dir {
    /// Creates the empty subvolume `name`. Other file systems refuse.
    pub fn create_subvolume(&self, name: &[u8]) -> io::Result<()> {
        let args = VolumeArgs::new(0, name)?;
        // SAFETY: the opcode reads exactly one `VolumeArgs`.
        Ok(unsafe { ioctl(&self.0, Setter::<SUBVOL_CREATE, _>::new(args)) }?)
    }

    /// Creates `name` as a copy of the subvolume `original`, with the same inodes and ctimes.
    pub fn create_snapshot(&self, name: &[u8], original: &Self) -> io::Result<()> {
        let args = VolumeArgs::new(original.0.as_raw_fd(), name)?;
        // SAFETY: the opcode reads exactly one `VolumeArgs`, whose descriptor is open.
        Ok(unsafe { ioctl(&self.0, Setter::<SNAP_CREATE, _>::new(args)) }?)
    }

    /// The id of the subvolume that contains this directory. Ids are never reused.
    pub(super) fn subvolume(&self) -> Option<u64> {
        let mut args = LookupArgs { subvolume: 0, inode: TOP_INODE, name: [0; _] };
        // SAFETY: the opcode reads and writes exactly one `LookupArgs`.
        unsafe { ioctl(&self.0, Updater::<INO_LOOKUP, _>::new(&mut args)) }.ok()?;
        Some(args.subvolume)
    }
}
