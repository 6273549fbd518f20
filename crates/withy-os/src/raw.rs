//! Names and paths as bytes, which need not be UTF-8.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The bytes of a path or an argument.
pub fn bytes(text: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    text.as_ref().as_encoded_bytes()
}

/// The bytes of a path as git spells it, with `/` between its names. Equal paths then have equal
/// bytes on Windows too.
pub fn slashed(path: &Path) -> Cow<'_, [u8]> {
    if cfg!(windows) { bytes(path).replace("\\", "/").into() } else { bytes(path).into() }
}

/// Converts `bytes` to a path.
#[cfg(unix)]
pub fn path(bytes: &[u8]) -> &Path {
    Path::new(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// Converts `bytes` to a path. If they are not UTF-8, the result is a path that no file can have.
#[cfg(windows)]
pub fn path(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("<not Unicode>"))
}

/// An owned name, path or argument. In JSON it is a string if it can be, else an array of bytes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(BString);

impl Bytes {
    pub fn as_path(&self) -> &Path {
        path(&self.0)
    }

    pub fn to_os_string(&self) -> OsString {
        self.as_path().into()
    }

    /// The path of `name` in this directory; the empty path is the root.
    pub fn join(&self, name: &[u8]) -> Self {
        if self.is_empty() { name.into() } else { [&self[..], name].join(&b'/').into() }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::borrow::Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&Path> for Bytes {
    fn from(path: &Path) -> Self {
        slashed(path).into_owned().into()
    }
}

impl From<&OsStr> for Bytes {
    fn from(text: &OsStr) -> Self {
        bytes(text).into()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// Plain text as it is; anything else quoted and escaped, so that it stays on its line.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_str() {
            Ok(text) if !text.contains(char::is_control) => f.pad(text),
            _ => fmt::Debug::fmt(BStr::new(&self.0), f),
        }
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_str() {
            Ok(text) if serializer.is_human_readable() => serializer.serialize_str(text),
            _ => serializer.serialize_bytes(self),
        }
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A name or path: a string if it is UTF-8, else an array of its bytes.",
            "type": ["string", "array"],
            "items": { "type": "integer" },
        })
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BString::deserialize(deserializer).map(Self)
    }
}
