//! Opening and migrating the database, and running statements and transactions.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
use rusqlite::config::DbConfig;
use rusqlite::{
    CachedStatement, Connection, OpenFlags, Params, Row, Transaction, TransactionBehavior,
};
use withy_os::{Cancel, Dir, FileId, FileLock, Sharing};

use crate::copies::Table;
use crate::{Error, Result};

/// The format version is the number of migrations that have run. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];
pub(crate) const VERSION: u32 = MIGRATIONS.len() as u32;
const FILE: &str = "withy.db";
/// Transactions wait only for the disk, so this is far longer than any of them takes.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// A connection to the database of one home.
#[derive(Debug)]
pub struct Store {
    pub(crate) connection: Connection,
    is_in_transaction: Cell<bool>,
    /// A write of the open transaction has failed on a full or failing disk.
    must_roll_back: Cell<bool>,
    pub(crate) home: PathBuf,
    /// The identity of the database file when it was opened.
    file: Option<FileId>,
    /// The tables that hold the records of trees, cached on first use.
    pub(crate) tables: OnceCell<Vec<Table>>,
}

impl Store {
    /// Opens the database in the existing directory `home`, creating or migrating it if needed.
    pub fn open(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let (connection, found) =
            connect(home).map_err(|source| Error::Open { path: path.clone(), source })?;
        if found > VERSION {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            return Err(Error::TooNew { path, found, known: VERSION });
        }
        // On macOS, a plain sync leaves the data in the drive's cache.
        connection.execute_batch(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON",
        )?;
        connection.set_prepared_statement_cache_capacity(64);
        let store = Self::new(connection, home);
        store.restore_from_copies()?;
        Ok(store)
    }

    fn new(connection: Connection, home: &Path) -> Self {
        Self {
            connection,
            is_in_transaction: Cell::default(),
            must_roll_back: Cell::default(),
            home: home.into(),
            file: file_id(home),
            tables: OnceCell::new(),
        }
    }

    /// Whether the database file has been replaced or deleted since it was opened.
    pub fn is_replaced(&self) -> bool {
        self.file.is_some_and(|ours| !file_id(&self.home).is_some_and(|now| now.is_same(&ours)))
    }

    /// Moves the database of `home` into `dir`, so that the next connection creates a new one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn move_aside(home: &Path, dir: &Path) -> Result<()> {
        // The database goes last: a new one must not find the old WAL.
        for name in ["-wal", "-shm", ""].map(|suffix| format!("{FILE}{suffix}")) {
            match std::fs::rename(home.join(&name), dir.join(&name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                moved => moved?,
            }
        }
        Ok(())
    }

    /// Whether `dir` contains a database.
    pub fn is_in(dir: &Path) -> bool {
        dir.join(FILE).is_file()
    }

    /// Whether `path` is named like a file that SQLite locks. Nothing else may open it: closing any
    /// descriptor of a file releases all the POSIX locks that the process has on it.
    pub fn may_lock(path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(FILE));
        matches!(name, Some("" | "-shm"))
    }

    /// Opens the database read-only, if there is one. It waits only briefly for a writer.
    pub fn open_read_only(home: &Path) -> Option<Self> {
        let connection =
            Connection::open_with_flags(home.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        connection.busy_timeout(Duration::from_millis(100)).ok()?;
        (version(&connection).ok()? <= VERSION).then(|| Self::new(connection, home))
    }

    /// Commits all of the writes in `body` or none, and syncs them to disk before it returns.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn transaction<T, E: From<Error>>(
        &self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let set_sync = |level: &str| self.connection.pragma_update(None, "synchronous", level);
        set_sync("FULL").map_err(Error::from)?;
        let value = self.atomically(body);
        let relaxed = set_sync("NORMAL");
        let value = value?;
        relaxed.map_err(Error::from)?;
        self.try_save_copies();
        Ok(value)
    }

    /// Commits all of the writes in `body` or none, without waiting for the disk. Inside a
    /// transaction, they become part of that.
    pub fn batch<T, E: From<Error>>(&self, body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.is_in_transaction.get() {
            return body();
        }
        let value = self.atomically(body)?;
        self.try_save_copies();
        Ok(value)
    }

    /// Runs `body` under the write lock, and commits its writes if it succeeds.
    pub(crate) fn atomically<T, E: From<Error>>(
        &self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
                .map_err(Error::from)?;
        self.is_in_transaction.set(true);
        let value = body();
        self.is_in_transaction.set(false);
        let value = if self.must_roll_back.take() {
            value.and(Err(Error::RolledBack.into()))
        } else {
            value
        };
        let ended = if value.is_ok() { transaction.commit() } else { transaction.finish() };
        value.and_then(|value| Ok(ended.map(|()| value).map_err(Error::from)?))
    }

    /// The problems that SQLite's integrity check finds.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn integrity_errors(&self) -> Result<Vec<String>> {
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

    /// Runs a statement, and returns whether it changed a row.
    pub(crate) fn write(&self, sql: &str, params: impl Params) -> Result<bool> {
        let count = self.prepare(sql)?.execute(params).inspect_err(|error| {
            let is_disk = matches!(error.sqlite_error_code(), Some(DiskFull | SystemIoFailure));
            self.must_roll_back.set(is_disk && self.is_in_transaction.get());
        })?;
        let has_changed = count > 0;
        if has_changed && !self.is_in_transaction.get() {
            self.try_save_copies();
        }
        Ok(has_changed)
    }

    pub(crate) fn read<T>(
        &self,
        sql: &str,
        params: impl Params,
        convert: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.prepare(sql)?;
        let rows = statement.query_map(params, convert)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        // On a full or failing disk, SQLite rolls back either the statement or the transaction. If
        // the caller goes on after that error, only some of its writes would be committed.
        if self.must_roll_back.get()
            || (self.is_in_transaction.get() && self.connection.is_autocommit())
        {
            return Err(Error::RolledBack);
        }
        Ok(self.connection.prepare_cached(sql)?)
    }
}

/// Identifies the database file without opening it, which would release SQLite's locks.
fn file_id(home: &Path) -> Option<FileId> {
    Some(Dir::open(home).ok()?.stat(FILE.as_bytes()).ok()??.id)
}

fn connect(home: &Path) -> Result<(Connection, u32), AnyError> {
    create(home)?;
    let mut connection = Connection::open(home.join(FILE))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let found = version(&connection)?;
    // A backup by `VACUUM INTO` has lost its WAL mode.
    if found < VERSION || (found == VERSION && !is_in_wal_mode(&connection)?) {
        // The switch to WAL fails rather than waits when another process makes it too.
        let take = || {
            Ok::<_, AnyError>(FileLock::try_take(&home.join("migrate.lock"), Sharing::Exclusive)?)
        };
        let _lock = Cancel::default().within(BUSY_TIMEOUT).poll(take)?;
        migrate(&mut connection)?;
    }
    let found = version(&connection)?;
    Ok((connection, found))
}

/// Creates the database file privately. SQLite would make it, and the WAL, readable by all.
fn create(home: &Path) -> std::io::Result<()> {
    // Closing the new file would release the locks of a thread that had connected meanwhile.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    match Dir::open(home)?.create_file(FILE.as_bytes(), 0o600).map(drop) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

fn is_in_wal_mode(connection: &Connection) -> rusqlite::Result<bool> {
    connection.pragma_query_value(None, "journal_mode", |row| Ok(row.get::<_, String>(0)? == "wal"))
}

#[tracing::instrument(level = "debug", skip_all)]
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

#[cfg(test)]
mod tests {
    use super::{Connection, Error, FILE, MIGRATIONS, Store, is_in_wal_mode};
    use crate::EventKind::{Expired, Restored};

    const ADD: &str = "INSERT INTO templates VALUES (?, ?)";

    fn number(store: &Store, sql: &str) -> i64 {
        store.read(sql, [], |row| row.get(0)).unwrap()[0]
    }

    #[test]
    fn a_transaction_that_goes_on_after_a_full_disk_writes_nothing() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        number(&store, "PRAGMA max_page_count = 1");
        let outcome = store.transaction(|| {
            store.write(ADD, ["before", ""])?;
            assert!(store.write(ADD, ["large", &"x".repeat(1 << 20)]).is_err());
            store.write(ADD, ["after", ""])
        });
        assert_eq!(number(&store, "SELECT count(*) FROM templates"), 0);
        assert!(matches!(outcome, Err(Error::RolledBack)));
    }

    #[test]
    fn only_transactions_wait_for_the_disk() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        for sql in ["DELETE FROM templates", "nonsense"] {
            let _ = store.transaction(|| {
                assert_eq!(number(&store, "PRAGMA synchronous"), 2);
                store.write(sql, [])
            });
            assert_eq!(number(&store, "PRAGMA synchronous"), 1);
        }
    }

    #[test]
    fn the_events_of_format_3_are_linked_to_their_snapshots() {
        let home = tempfile::tempdir().unwrap();
        let old = Connection::open(home.path().join(FILE)).unwrap();
        old.execute_batch(&MIGRATIONS[..3].concat()).unwrap();
        let events = "PRAGMA user_version = 3; PRAGMA foreign_keys = OFF;
                      INSERT INTO events VALUES
                          ('tttttttt', 0, 'restored', 'from the snapshot aaaaaaaa'),
                          ('tttttttt', 0, 'expired', 'the snapshot bbbbbbbb'),
                          ('tttttttt', 0, 'restored', 'only its record')";
        old.execute_batch(events).unwrap();
        drop(old);

        let store = Store::open(home.path()).unwrap();
        let [tree, a, b] = ["tttttttt", "aaaaaaaa", "bbbbbbbb"].map(|id| id.parse().unwrap());
        let found = [(Restored, &a), (Restored, &b), (Expired, &a), (Expired, &b)]
            .map(|(kind, snapshot)| store.has_snapshot_event(&tree, kind, snapshot).unwrap());
        assert_eq!(found, [true, false, false, true]);
        assert_eq!(number(&store, "SELECT count(snapshot) FROM events"), 2);
    }

    #[test]
    fn a_pause_of_format_3_holds_every_model_of_its_agent() {
        let home = tempfile::tempdir().unwrap();
        let old = Connection::open(home.path().join(FILE)).unwrap();
        old.execute_batch(&MIGRATIONS[..3].concat()).unwrap();
        let pause = "PRAGMA user_version = 3; INSERT INTO pauses VALUES ('claude', 4000000000000)";
        old.execute_batch(pause).unwrap();
        drop(old);

        let store = Store::open(home.path()).unwrap();
        let until = "SELECT until FROM pauses WHERE agent = 'claude' AND model = '*'";
        assert_eq!(number(&store, until), 4_000_000_000_000);
    }

    #[test]
    fn a_backup_is_put_into_wal_mode_again() {
        let [home, backup] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let copy = backup.path().join(FILE);
        Store::open(home.path()).unwrap().write("VACUUM INTO ?", [copy.to_str()]).unwrap();
        assert!(is_in_wal_mode(&Store::open(backup.path()).unwrap().connection).unwrap());
    }
}
