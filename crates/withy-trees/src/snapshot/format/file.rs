//! Reading and writing a snapshot's JSON file. It has a checksum, since one wrong digit could make
//! the snapshot expire.

use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::summary::{FORMAT, Snapshot};
use crate::base::{Code, Error, IoContext, Result, files};

const CHECKSUM: &str = "checksum";

pub(crate) fn write(path: &Path, snapshot: &Snapshot) -> Result<()> {
    let mut fields = serde_json::to_value(snapshot).map_err(io::Error::from).at("write", path)?;
    fields[CHECKSUM] = checksum(&mut fields).into();
    files::write_json(path, &fields)
}

pub(crate) fn read(path: &Path) -> Result<Option<Snapshot>> {
    let Some(bytes) = files::if_present(withy_os::file::read(path)).at("read", path)? else {
        return Ok(None);
    };
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::failed(Code::DamagedSnapshot, format!("{} is damaged: {cause}", path.display()))
            .hint("put a backup in its place, or delete it to give that one snapshot up")
    };
    let mut fields: Map<_, _> = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    // The oldest snapshots have no checksum.
    let stated = fields.remove(CHECKSUM);
    let mut fields = Value::Object(fields);
    if stated.is_some_and(|stated| stated != checksum(&mut fields)) {
        return Err(damaged(&"its checksum is wrong"));
    }
    if fields["format"].as_u64() > Some(FORMAT.into()) {
        let message = format!("{} was written by a newer Withy", path.display());
        return Err(Error::refused(Code::NewerSnapshot, message).hint("upgrade Withy"));
    }
    Snapshot::deserialize(fields).map(Some).map_err(|error| damaged(&error))
}

fn checksum(fields: &mut Value) -> String {
    fields.sort_all_objects();
    blake3::hash(fields.to_string().as_bytes()).to_hex().to_string()
}
