//! Notices that are waiting for the user's notify command.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::Json;
use crate::{Result, Store};

impl Store {
    pub fn add_notice(&self, notice: &impl Serialize) -> Result<()> {
        self.write("INSERT INTO notices VALUES (?)", [Json(notice)]).map(drop)
    }

    /// Removes and returns the oldest notice.
    pub fn take_notice<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        // Reading first avoids a write in the usual case, where there is none.
        let sql = "SELECT rowid, notice FROM notices ORDER BY rowid LIMIT 1";
        let oldest = self
            .read(sql, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Json<_>>(1)?.0)))?
            .pop();
        let Some((row, notice)) = oldest else { return Ok(None) };
        Ok(self.write("DELETE FROM notices WHERE rowid = ?", [row])?.then_some(notice))
    }
}
