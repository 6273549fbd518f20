//! Opening the database, and bringing its format up to date.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior};
use withy_os::{Cancel, Dir, FileLock, Sharing};

use crate::{Error, Result};

/// The format's version is the number of these that have run. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const VERSION: u32 = MIGRATIONS.len() as u32;
const FILE: &str = "withy.db";
/// No transaction waits for anything but the disk, so this is far more than any of them takes.
const PATIENCE: Duration = Duration::from_secs(60);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// A connection to the database of one home.
#[derive(Debug)]
pub struct Store {
    pub(crate) connection: Connection,
}

impl Store {
    /// Opens the database in the existing folder `home`, creating or migrating it if need be.
    pub fn open(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let (connection, found) =
            connect(home).map_err(|source| Error::Open { path: path.clone(), source })?;
        if found > VERSION {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            return Err(Error::TooNew { path, found, known: VERSION });
        }
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
        Ok(Self { connection })
    }

    /// Makes all of the writes in `body` or none, and has them on disk before it returns.
    pub fn transaction<T, E: From<Error>>(
        &self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let set_sync = |level: &str| self.connection.pragma_update(None, "synchronous", level);
        let transaction = set_sync("FULL")
            .and_then(|()| {
                Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
            })
            .map_err(Error::from)?;
        let value = body()?;
        transaction.commit().and_then(|()| set_sync("NORMAL")).map_err(Error::from)?;
        Ok(value)
    }

    /// What SQLite finds wrong with the database's own structure.
    pub fn damage(&self) -> Result<Vec<String>> {
        let lines: Vec<String> = self.read("PRAGMA integrity_check(5)", [], |row| row.get(0))?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    }

    /// A number that changes whenever another connection has written.
    pub fn version_of_others(&self) -> Result<i64> {
        Ok(self.read("PRAGMA data_version", [], |row| row.get(0))?.pop().unwrap_or_default())
    }

    /// How many rows this connection has changed.
    pub fn own_changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Runs a statement, and says whether it changed a row.
    pub(crate) fn write(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)? > 0)
    }

    pub(crate) fn read<T>(
        &self,
        sql: &str,
        params: impl Params,
        convert: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(params, convert)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

fn connect(home: &Path) -> Result<(Connection, u32), AnyError> {
    // SQLite would make it readable by all, and gives the WAL the same mode.
    match Dir::open(home)?.create_file(FILE.as_bytes(), 0o600) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut connection = Connection::open(home.join(FILE))?;
    connection.busy_timeout(PATIENCE)?;
    if version(&connection)? < VERSION {
        // The switch to WAL fails rather than waits when another process makes it too.
        let take = || {
            Ok::<_, AnyError>(FileLock::try_take(&home.join("migrate.lock"), Sharing::Exclusive)?)
        };
        let _lock = Cancel::default().within(PATIENCE).poll(take)?;
        migrate(&mut connection)?;
    }
    let found = version(&connection)?;
    Ok((connection, found))
}

fn migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (migration, number) in MIGRATIONS.iter().zip(1..).skip(version(&transaction)? as usize) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
    }
    transaction.commit()
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}
