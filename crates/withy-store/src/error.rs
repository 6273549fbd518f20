use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the database.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "{} was written by a newer Withy (format {found}; this one reads up to {known})",
        path.display()
    )]
    TooNew { path: PathBuf, found: u32, known: u32 },
    #[error("cannot open the database {}: {source}", path.display())]
    Open { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the database could not be written: its disk is full or failing")]
    RolledBack,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether a constraint rejected a row, such as one with a duplicate name.
    pub(crate) fn is_conflict(&self) -> bool {
        let violation = Some(rusqlite::ErrorCode::ConstraintViolation);
        matches!(self, Self::Sqlite(cause) if cause.sqlite_error_code() == violation)
    }

    /// Whether the file is corrupt, or not a database.
    pub fn is_corruption(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let cause = match self {
            Self::Sqlite(cause) => Some(cause),
            Self::Open { source, .. } => source.downcast_ref(),
            _ => None,
        };
        matches!(
            cause.and_then(rusqlite::Error::sqlite_error_code),
            Some(DatabaseCorrupt | NotADatabase)
        )
    }
}
