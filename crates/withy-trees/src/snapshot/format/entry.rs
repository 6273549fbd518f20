//! One entry of a manifest. It is stored with postcard, so any change is a new format.

use serde::{Deserialize, Serialize};
use withy_os::Time;
use withy_os::raw::Bytes;

use crate::snapshot::object_store::Digest;
use crate::snapshot::scan::Layout;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedEntry {
    /// Empty for the root.
    pub(crate) path: Bytes,
    pub(crate) mode: u32,
    pub(crate) modified: Time,
    pub(crate) content: Content,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Content {
    Dir,
    File(Digest),
    Link(Bytes),
    Fifo,
    /// A sparse file. The stored object has only its data, without the holes.
    Sparse(Digest, Layout),
}

impl SavedEntry {
    pub(crate) fn digest(&self) -> Option<Digest> {
        match self.content {
            Content::File(digest) | Content::Sparse(digest, _) => Some(digest),
            _ => None,
        }
    }
}
