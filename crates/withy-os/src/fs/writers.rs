//! Detecting whether a process could still write to a file after it is unlinked.

use crate::Dir;

impl Dir {
    /// Whether any process has the file `name` open or mapped for writing. Linux grants a read
    /// lease only if none has. False where that cannot be told, as for another user's file.
    #[cfg(target_os = "linux")]
    pub fn is_open_for_writing(&self, name: &[u8]) -> bool {
        use std::os::fd::AsRawFd;

        const F_SETSIG: libc::c_int = 10;
        /// NFS, CIFS and SMB2 also deny a lease that their server has not granted.
        const NETWORK: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

        let Ok(file) = self.open_file(name) else { return false };
        // SAFETY: these commands take an integer, and the descriptor is open.
        let fcntl = |command, value: libc::c_int| unsafe {
            libc::fcntl(file.as_raw_fd(), command, value) == 0
        };
        // A writer that comes during the lease sends a signal, and SIGIO would end this process.
        if !fcntl(F_SETSIG, libc::SIGURG) {
            return false;
        }
        if fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
            fcntl(libc::F_SETLEASE, libc::F_UNLCK);
            return false;
        }
        std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
            && rustix::fs::fstatfs(&file).is_ok_and(|it| !NETWORK.contains(&(it.f_type as u32)))
    }

    /// Other systems have no such test.
    #[cfg(not(target_os = "linux"))]
    pub fn is_open_for_writing(&self, _name: &[u8]) -> bool {
        false
    }
}
