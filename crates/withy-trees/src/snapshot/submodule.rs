//! Reading a submodule's HEAD from a snapshot, without writing its repository out.

use bstr::ByteSlice;
use withy_git::Oid;
use withy_os::raw::Bytes;

use super::format::{Manifest, SavedEntry};
use super::object_store::ObjectStore;
use crate::tree::{admin_root, gitlink};

/// Returns the commit that the submodule at `path` was on, if the snapshot has its refs as files.
pub(crate) fn submodule_head(
    manifest: &Manifest,
    path: &Bytes,
    object_store: &ObjectStore,
) -> Option<Oid> {
    let read = |files: &[SavedEntry], path: &Bytes| {
        object_store.bytes(files.iter().find(|file| file.path == *path)?.digest()?).ok()
    };
    let link = path.join(b".git");
    let (files, git_dir) = match read(&manifest.files, &link) {
        Some(text) => {
            let target = gitlink::target(&manifest.path.as_path().join(link.as_path()), &text)?;
            let admin = admin_root(manifest.repo.as_path()).join(manifest.admin.name.as_path());
            (&manifest.admin.files, target.strip_prefix(admin).ok()?.into())
        }
        None => (&manifest.files, link),
    };
    let read = |name: &[u8]| read(files, &git_dir.join(name));
    let head = read(b"HEAD")?;
    let Some(branch) = head.trim_ascii_end().strip_prefix(b"ref: ") else {
        return Oid::parse(head.trim_ascii_end());
    };
    if let Some(tip) = read(branch) {
        return Oid::parse(tip.trim_ascii_end());
    }
    let packed = read(b"packed-refs")?;
    let mut refs = packed.lines().filter_map(|line| line.split_once_str(" "));
    Oid::parse(refs.find(|(_, name)| *name == branch)?.0)
}
