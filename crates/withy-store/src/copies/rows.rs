//! Reading and restoring the rows of one copy, for any tables and columns.

use std::collections::BTreeMap;

use rusqlite::params_from_iter;
use rusqlite::types::Value;
use serde::{Deserialize, Serialize};

use crate::{Id, Name, Result, Store, TreeRecord};

/// The tables whose rows belong to no tree. Each condition is bound to the empty owner.
const SHARED: [(&str, &str); 4] = [
    ("trust", "? = ''"),
    ("members", "? = ''"),
    ("templates", "? = ''"),
    ("remembered", "? = '' AND job IS NULL"),
];

/// A table, and the condition that picks the rows of one owner.
#[derive(Debug, Clone)]
pub(crate) struct Table {
    name: String,
    condition: String,
}

type Row = BTreeMap<String, Cell>;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

/// The rows of one owner, by table name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rows(BTreeMap<String, Vec<Row>>);

impl Rows {
    pub(super) fn select(store: &Store, owner: Option<&Id>) -> Result<Self> {
        let mut rows = BTreeMap::new();
        for Table { name, condition } in tables(store, owner)? {
            let sql = format!("SELECT * FROM {name} WHERE {condition}");
            let found = store.read(&sql, [owner.map_or("", Id::as_str)], |row| {
                let cell = |(at, name): (usize, &str)| Ok((name.into(), Cell::new(row.get(at)?)));
                row.as_ref().column_names().enumerate().map(cell).collect::<rusqlite::Result<Row>>()
            })?;
            rows.insert(name, found);
        }
        Ok(Self(rows))
    }

    /// Replaces the owner's rows with these, in the caller's transaction.
    pub(super) fn insert(&self, store: &Store, owner: Option<&Id>) -> Result<()> {
        let key = owner.map_or("", Id::as_str);
        for Table { name, condition } in tables(store, owner)? {
            // The copy may be older than the table.
            let Some(rows) = self.0.get(&name) else { continue };
            // These are updated in place: other rows refer to them, and their row ids give their
            // order.
            let is_updated_in_place = matches!(name.as_str(), "convoys" | "trees" | "jobs");
            if !is_updated_in_place {
                store.write(&format!("DELETE FROM {name} WHERE {condition}"), [key])?;
            }
            for row in rows {
                let columns = list(row, |column| column);
                let on_conflict = if is_updated_in_place && name != "convoys" {
                    format!(
                        "(id) DO UPDATE SET {}",
                        list(row, |it| format!("{it} = excluded.{it}"))
                    )
                } else {
                    "DO NOTHING".into()
                };
                let marks = list(row, |_| "?".into());
                let sql = format!(
                    "INSERT INTO {name} ({columns}) VALUES ({marks}) ON CONFLICT {on_conflict}"
                );
                store.write(&sql, params_from_iter(row.values().map(Cell::value)))?;
            }
        }
        // No keeper holds an environment for a job of this database.
        store.write("UPDATE jobs SET has_environment = 0 WHERE id = ?", [key]).map(drop)
    }

    pub(super) fn tree(&self, store: &Store) -> Result<Option<TreeRecord>> {
        let Some(row) = self.0.get("trees").and_then(|rows| rows.first()) else { return Ok(None) };
        let sql = format!("SELECT 0 AS has_unique_name, {}", list(row, |it| format!("? AS {it}")));
        let values = params_from_iter(row.values().map(Cell::value));
        Ok(store.read(&sql, values, TreeRecord::from_row)?.pop())
    }

    pub(super) fn renamed(&self, name: &Name) -> Self {
        let mut rows = self.clone();
        for row in rows.0.get_mut("trees").into_iter().flatten() {
            row.insert("name".into(), Cell::Text(name.to_string()));
        }
        rows
    }
}

/// The tables of a tree, or the shared ones, each after those that it refers to.
fn tables(store: &Store, owner: Option<&Id>) -> Result<Vec<Table>> {
    let table =
        |(name, condition): (&str, &str)| Table { name: name.into(), condition: condition.into() };
    if owner.is_none() {
        return Ok(SHARED.map(table).into());
    }
    if let Some(known) = store.tables.get() {
        return Ok(known.clone());
    }
    // From the schema, so that no new table is forgotten.
    let sql = r#"SELECT name, min("from") || ' = ?' FROM sqlite_schema, pragma_foreign_key_list(name)
                 WHERE type = 'table' AND "table" IN ('trees', 'jobs')
                 GROUP BY name ORDER BY name != 'jobs', name"#;
    let first = [("convoys", "id = (SELECT convoy FROM jobs WHERE id = ?)"), ("trees", "id = ?")];
    let mut all = Vec::from(first.map(table));
    all.extend(store.read(sql, [], |row| Ok(Table { name: row.get(0)?, condition: row.get(1)? }))?);
    Ok(store.tables.get_or_init(|| all).clone())
}

/// Maps each quoted column name of `row` through `item`, and joins the results with commas.
fn list(row: &Row, item: impl Fn(String) -> String) -> String {
    let quoted = row.keys().map(|column| format!("\"{}\"", column.replace('"', "\"\"")));
    quoted.map(item).collect::<Vec<_>>().join(", ")
}

impl Cell {
    fn new(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Real(number) => Self::Real(number),
            Value::Text(text) => Self::Text(text),
            Value::Blob(bytes) => Self::Blob(bytes),
        }
    }

    fn value(&self) -> Value {
        match self.clone() {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(text) => Value::Text(text),
            Self::Blob(bytes) => Value::Blob(bytes),
        }
    }
}
