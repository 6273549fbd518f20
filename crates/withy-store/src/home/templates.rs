//! Templates: saved task texts.

use rusqlite::params;

use crate::column::Word;
use crate::{Name, Result, Store};

impl Store {
    pub fn set_template(&self, name: &Name, text: &str) -> Result<()> {
        self.write("REPLACE INTO templates VALUES (?, ?)", params![name, text]).map(drop)
    }

    pub fn remove_template(&self, name: &str) -> Result<()> {
        self.write("DELETE FROM templates WHERE name = ?", [name]).map(drop)
    }

    pub fn template(&self, name: &str) -> Result<Option<String>> {
        Ok(self.read("SELECT text FROM templates WHERE name = ?", [name], |row| row.get(0))?.pop())
    }

    /// Each name with its text, in the order of the names.
    pub fn templates(&self) -> Result<Vec<(Name, String)>> {
        self.read("SELECT name, text FROM templates ORDER BY name", [], |row| {
            Ok((row.get::<_, Word<_>>(0)?.0, row.get(1)?))
        })
    }
}
