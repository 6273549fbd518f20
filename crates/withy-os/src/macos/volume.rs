//! Telling volumes apart. Their device numbers change from one mount to the next.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::{io, mem};

use crate::Dir;

static KNOWN: Mutex<BTreeMap<libc::dev_t, u64>> = Mutex::new(BTreeMap::new());

/// A stable id for the volume that is currently `device`. `open` opens a directory on it.
pub(super) fn identity(device: libc::dev_t, open: impl FnOnce() -> io::Result<Dir>) -> u64 {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&identity) = known.get(&device) {
        return identity;
    }
    let is_on_it = |dir: &Dir| rustix::fs::fstat(&dir.0).is_ok_and(|stat| stat.st_dev == device);
    let number = device.cast_unsigned().into();
    let Some(dir) = open().ok().filter(is_on_it) else { return number };
    *known.entry(device).or_insert(uuid(&dir).unwrap_or(number))
}

pub(super) fn is_apfs(dir: &Dir) -> bool {
    rustix::fs::fstatfs(&dir.0)
        .is_ok_and(|volume| super::table::text(&volume.f_fstypename) == b"apfs")
}

/// The volume's UUID, folded in half.
fn uuid(dir: &Dir) -> Option<u64> {
    #[repr(C)]
    #[derive(Default)]
    struct Reply {
        length: u32,
        uuid: [u8; 16],
    }
    let (root, mut reply) = (rustix::fs::fstatfs(&dir.0).ok()?.f_mntonname, Reply::default());
    // SAFETY: all zeros ask for nothing. The path is null-terminated, and the reply has the given
    // size.
    let code = unsafe {
        let mut wanted: libc::attrlist = mem::zeroed();
        wanted.bitmapcount = libc::ATTR_BIT_MAP_COUNT;
        wanted.volattr = libc::ATTR_VOL_INFO | libc::ATTR_VOL_UUID;
        let (wanted, reply) = ((&raw mut wanted).cast(), (&raw mut reply).cast());
        libc::getattrlist(root.as_ptr(), wanted, reply, size_of::<Reply>(), 0)
    };
    let uuid = u128::from_le_bytes(reply.uuid);
    (code == 0 && reply.length as usize == size_of::<Reply>() && uuid != 0)
        .then_some(uuid as u64 ^ (uuid >> 64) as u64)
}
