//! Transactions on a store.
//!
//! It keeps SQLite's rollback journal, since the write-ahead log needs shared memory and so cannot
//! work on a network file system. Between writes the journal is invalidated and not deleted, which
//! spares each write the syncs of a new file.

use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use rusqlite::OpenFlags;

use super::connection::Connection;
use super::error::{StoreError, StoreResult};
use super::event::Event;
use super::format::{self, APPLICATION_ID, CURRENT_FORMAT, Head, compute_checksum};
use super::update::{Access, StrategyState, Update};
use super::wait::retry_while_locked;

/// Byte 19 of a SQLite file that has a write-ahead log.
const WAL_READ_VERSION: u8 = 2;

pub struct Store {
    path: PathBuf,
    connection: Connection,
    /// The device and inode that `connection` has open.
    file_identity: (u64, u64),
    /// The format of the file in the latest transaction, or 0 if it had no tables.
    format: i32,
    /// The events that have been read or written.
    head: Head,
    /// Whether `connection` leaves the journal in place after a write.
    keeps_journal: bool,
}

impl Store {
    /// Connects to the file at `path`, without reading or changing it. It may create an empty one.
    pub fn open(path: &Path, may_create: bool) -> StoreResult<Self> {
        let path = std::path::absolute(path).map_err(StoreError::from_cause)?;
        match path.metadata() {
            // SQLite takes a file of one byte for an empty one.
            Ok(file) if !file.is_file() || file.len() == 1 => return Err(StoreError::Foreign),
            Err(cause) if !may_create => return Err(StoreError::from_cause(cause)),
            _ => {}
        }
        if let Some(directory) = path.parent().filter(|directory| !directory.exists()) {
            let directory = directory.display();
            return Err(StoreError::Other(format!("the directory {directory} does not exist")));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let connection = Connection::open(&path, flags)?;
        // Processes that reach the file through different links must find the same leases.
        let path = path.canonicalize().map_err(StoreError::from_cause)?;
        let file_identity = read_file_identity(&path)?;
        let (format, head, keeps_journal) = Default::default();
        Ok(Self { path, connection, file_identity, format, head, keeps_journal })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether no event has been read or written.
    pub fn is_empty(&self) -> bool {
        self.head.event_count == 0
    }

    /// Starts a transaction, and reads the new events, if there are any.
    pub fn begin(&mut self, access: Access) -> StoreResult<Option<Update>> {
        let file_identity = read_file_identity(&self.path)?;
        if self.connection.is_inherited() || file_identity != self.file_identity {
            self.connection = Connection::open(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            (self.file_identity, self.keeps_journal) = (file_identity, false);
        }
        // SQLite keeps cached pages while the file's change counter is the same, as it may be in a
        // file that was copied over this one.
        self.run(rusqlite::Connection::release_memory)?;
        if access == Access::Write && !self.keeps_journal {
            // On macOS, fsync stops at the drive's cache without `fullfsync`.
            self.execute("PRAGMA fullfsync = ON; PRAGMA synchronous = EXTRA")?;
            // The journal of an upgrade holds the command of format 1, and must not stay.
            if self.format == CURRENT_FORMAT {
                self.execute("PRAGMA journal_mode = PERSIST")?;
                self.keeps_journal = true;
            }
        }
        // Taking the write lock at once makes it safe to wait for, which it is not after a read.
        self.execute(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        self.format = self.read_format().map_err(|error| self.diagnose_wal_mode(error))?;
        let (events, head) = self.read_events(self.head)?;
        if events.is_empty() {
            return Ok(None);
        }
        let strategy_state = self.read_strategy_state()?;
        self.head = head;
        Ok(Some(Update { events, strategy_state }))
    }

    /// The whole log, within a transaction.
    pub fn read_all_events(&self) -> StoreResult<Vec<Event>> {
        Ok(self.read_events(Head::default())?.0)
    }

    /// The number of events that the file should hold, if that is readable.
    pub fn read_event_count(&self) -> Option<i64> {
        // This makes SQLite tolerate a file that is shorter than its header says.
        self.execute("PRAGMA writable_schema = ON").ok()?;
        self.run(Head::read).ok().map(|head| head.event_count)
    }

    /// The state after the latest proposal. A damaged one counts as none, which costs a new fit.
    fn read_strategy_state(&self) -> StoreResult<Option<StrategyState>> {
        if self.format < CURRENT_FORMAT {
            return Ok(None);
        }
        let query = "SELECT CAST(state AS BLOB), version, checksum FROM memory";
        let row = self.run(|db| db.prepare_cached(query)?.query_one([], |row| row.try_into()));
        let row: (Option<Vec<u8>>, Option<i64>, Option<i64>) = row?;
        let (Some(text), Some(version), Some(checksum)) = row else { return Ok(None) };
        if checksum != compute_checksum(version, &text) {
            log::warn!("the strategy state in {} is damaged, and is rebuilt", self.path.display());
            return Ok(None);
        }
        Ok(serde_json::from_slice(&text).ok().map(|json| StrategyState { version, json }))
    }

    /// Appends encoded events and ends the transaction. A new definition clears the strategy state,
    /// unless `strategy_state` replaces it.
    pub fn commit(
        &mut self,
        rows: &[&str],
        strategy_state: Option<&StrategyState>,
    ) -> StoreResult<()> {
        if rows.is_empty() {
            return self.execute("COMMIT");
        }
        match self.format {
            0 => self.run(format::create_schema)?,
            1 => self.run(format::upgrade_schema)?,
            _ => self.run(rusqlite::Connection::release_memory)?,
        }
        // Programs such as `cp` ignore locks, and the proposal since `begin` may have taken long.
        if self.run(Head::read)? != self.head
            || read_file_identity(&self.path)? != self.file_identity
        {
            return Err(StoreError::Replaced("replaced"));
        }
        let head = self.run(|db| {
            let mut head = self.head;
            rows.iter().try_for_each(|text| head.append(db, text))?;
            head.write(db).map(|()| head)
        })?;
        if strategy_state.is_some() || rows.iter().any(|text| Event::is_definition(text)) {
            self.write_strategy_state(strategy_state)?;
        }
        self.execute("COMMIT")?;
        (self.head, self.format) = (head, CURRENT_FORMAT);
        Ok(())
    }

    pub fn roll_back(&self) {
        // After a failure, the next connection to the file rolls back from the journal.
        let _ =
            self.run(|db| if db.is_autocommit() { Ok(()) } else { db.execute_batch("ROLLBACK") });
    }

    /// Removes the idle journal, unless another process is writing, which then removes it itself.
    pub fn remove_journal(&mut self) {
        // Beside another file, the journal belongs to that file.
        if std::mem::take(&mut self.keeps_journal)
            && read_file_identity(&self.path).ok() == Some(self.file_identity)
        {
            let _ = self.connection.run(|db| db.execute_batch("PRAGMA journal_mode = DELETE"));
        }
    }

    fn write_strategy_state(&self, state: Option<&StrategyState>) -> StoreResult<()> {
        let (text, version) = state.map(|state| (state.json.get(), state.version)).unzip();
        let checksum = text.zip(version).map(|(text, v)| compute_checksum(v, text.as_bytes()));
        let update = "UPDATE memory SET state = ?, version = ?, checksum = ?";
        self.run(|db| db.prepare_cached(update)?.execute((text, version, checksum))).map(drop)
    }

    fn read_format(&self) -> StoreResult<i32> {
        let read_pragma =
            |pragma| self.run(|db| db.prepare_cached(pragma)?.query_one([], |row| row.get(0)));
        match (read_pragma("PRAGMA application_id")?, read_pragma("PRAGMA user_version")?) {
            (APPLICATION_ID, format @ 1..=CURRENT_FORMAT) => Ok(format),
            (APPLICATION_ID, format @ 1..) => Err(StoreError::Other(format!(
                "a newer fobo wrote it in format {format}, and this one reads up to format \
                 {CURRENT_FORMAT}: upgrade fobo"
            ))),
            (0, 0) if read_pragma("PRAGMA schema_version")? == 0 => Ok(0),
            _ => Err(StoreError::Foreign),
        }
    }

    /// The OFD locks do not extend to a write-ahead log, so SQLite cannot open a file that has one.
    fn diagnose_wal_mode(&self, error: StoreError) -> StoreError {
        let mut header = [0; 72];
        let is_readable =
            File::open(&self.path).and_then(|mut f| f.read_exact(&mut header)).is_ok();
        match error {
            StoreError::Other(_) if is_readable && header[19] == WAL_READ_VERSION => {
                if !format::has_application_id(&header) {
                    return StoreError::Foreign;
                }
                StoreError::from_cause(
                    "it is in WAL mode: run `PRAGMA journal_mode = DELETE` on it",
                )
            }
            error => error,
        }
    }

    /// The events after `start`, verified, and the head that they lead to.
    fn read_events(&self, start: Head) -> StoreResult<(Vec<Event>, Head)> {
        let (mut events, mut head) = (Vec::new(), start);
        let stored_head = match self.format {
            0 => Some(Head::default()),
            1 => None,
            _ => Some(self.run(Head::read)?),
        };
        if self.format > 0 {
            let query = match self.format {
                1 => "SELECT id, event, NULL FROM events WHERE id > ? ORDER BY id",
                _ => "SELECT id, event, checksum FROM events WHERE id > ? ORDER BY id",
            };
            let rows: Vec<(i64, String, Option<i64>)> = self.run(|db| {
                db.prepare_cached(query)?
                    .query_map([start.event_count], |r| r.try_into())?
                    .collect()
            })?;
            for (id, text, checksum) in rows {
                events.push(self.decode_event(&mut head, id, text, checksum)?);
            }
        }
        if stored_head.is_some_and(|stored_head| stored_head != head) {
            return Err(match start.event_count {
                0 => StoreError::Damaged("the log does not match its checksum".into()),
                _ => StoreError::Replaced("replaced or altered"),
            });
        }
        Ok((events, head))
    }

    fn decode_event(
        &self,
        head: &mut Head,
        id: i64,
        text: String,
        stored_checksum: Option<i64>,
    ) -> StoreResult<Event> {
        let has_checksums = self.format > 1;
        let text = if has_checksums { text } else { format::upgrade_event(text, *head) };
        let checksum = head.advance(&text);
        if id != head.event_count {
            return Err(StoreError::Damaged(format!("event {} is missing", head.event_count)));
        }
        if has_checksums && stored_checksum != Some(checksum) {
            return Err(StoreError::Damaged(format!("event {id} does not match its checksum")));
        }
        serde_json::from_str(&text).map_err(|cause| {
            if has_checksums {
                StoreError::Other(format!(
                    "a newer fobo wrote event {id}, which this one cannot read: upgrade fobo \
                     ({cause})"
                ))
            } else {
                StoreError::Damaged(format!("event {id}: {cause}"))
            }
        })
    }

    fn execute(&self, statements: &str) -> StoreResult<()> {
        self.run(|db| db.execute_batch(statements))
    }

    fn run<T>(
        &self,
        query: impl Fn(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        retry_while_locked(|| self.connection.run(&query))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.remove_journal();
    }
}

fn read_file_identity(path: &Path) -> StoreResult<(u64, u64)> {
    match path.metadata() {
        Ok(metadata) => Ok(get_device_and_inode(&metadata)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            Err(StoreError::Replaced("moved or deleted"))
        }
        Err(cause) => Err(StoreError::from_cause(cause)),
    }
}

#[cfg(unix)]
fn get_device_and_inode(metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

/// Windows neither renames nor deletes a file that SQLite has open.
#[cfg(not(unix))]
fn get_device_and_inode(_: &Metadata) -> (u64, u64) {
    (0, 0)
}
