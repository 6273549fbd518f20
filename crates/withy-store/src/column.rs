//! Conversions between Rust values and columns.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

/// A value as JSON text.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(to)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// A value that serde reads from a string: an id, a name, or a plain enum.
pub(crate) struct Word<T>(pub(crate) T);

impl<T: DeserializeOwned> FromSql for Word<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let word = T::deserialize(value.as_str()?.into_deserializer());
        word.map(Self).map_err(|error: serde::de::value::Error| FromSqlError::other(error))
    }
}

/// A path as its bytes.
pub(crate) struct Blob(pub(crate) PathBuf);

impl FromSql for Blob {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Self(withy_os::raw::path(value.as_blob()?).into()))
    }
}

/// A time as milliseconds since 1970.
pub(crate) struct Millis(pub(crate) Timestamp);

impl Millis {
    pub(crate) fn now() -> Self {
        Self(Timestamp::now())
    }
}

impl ToSql for Millis {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        self.0.as_millisecond().to_sql(to)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_millisecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}
