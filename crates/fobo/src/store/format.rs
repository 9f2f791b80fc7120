//! The layout of a store: its tables, their checksums, and the upgrade from format 1.

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::digest::compute_digest;
use super::event::Event;

/// "fobo" in ASCII, which marks the file as a store.
pub const APPLICATION_ID: i32 = 0x666f_626f;
/// The format that this release writes. Every later release must read every earlier format.
pub const CURRENT_FORMAT: i32 = 2;

/// `definitions` repeats the `define` events, without which no trial could be salvaged. `head`
/// summarizes the log, so that a missing end or a replaced file shows. The trigger's message is the
/// one that a running process of format 1 shows, since it checks the format only when it opens.
const SCHEMA: &str = "
    CREATE TABLE events (id INTEGER PRIMARY KEY, event TEXT NOT NULL, checksum INTEGER) STRICT;
    CREATE TABLE definitions (id INTEGER PRIMARY KEY, event TEXT NOT NULL, checksum INTEGER) STRICT;
    CREATE TABLE head (event_count INTEGER NOT NULL, checksum INTEGER NOT NULL) STRICT;
    CREATE TABLE memory (state TEXT, version INTEGER, checksum INTEGER) STRICT;
    CREATE TRIGGER reject_format_1 BEFORE INSERT ON events WHEN NEW.checksum IS NULL BEGIN
        SELECT RAISE(ABORT, 'a newer fobo has upgraded it to format 2, and this process writes format 1: upgrade fobo and run again');
    END;
    INSERT INTO head VALUES (0, 0);
    INSERT INTO memory VALUES (NULL, NULL, NULL);";

/// Whether the header of a SQLite file marks it as a store.
pub fn has_application_id(header: &[u8]) -> bool {
    header.get(68..72) == Some(&APPLICATION_ID.to_be_bytes())
}

/// The checksum of a row. The id is its seed, so a row with an altered id fails too.
pub fn compute_checksum(id: i64, text: &[u8]) -> i64 {
    xxh3_64_with_seed(text, id.cast_unsigned()).cast_signed()
}

/// A summary of the events of a log so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub event_count: i64,
    /// Depends on the checksum of every event, in order.
    pub checksum: i64,
}

impl Head {
    pub fn read(db: &Connection) -> rusqlite::Result<Self> {
        let mut query = db.prepare_cached("SELECT event_count, checksum FROM head")?;
        query.query_one([], |row| Ok(Self { event_count: row.get(0)?, checksum: row.get(1)? }))
    }

    pub fn write(self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached("UPDATE head SET event_count = ?, checksum = ?")?;
        update.execute([self.event_count, self.checksum]).map(drop)
    }

    /// Accounts for one more event, and returns the checksum of its row.
    pub fn advance(&mut self, text: &str) -> i64 {
        self.event_count += 1;
        let row_checksum = compute_checksum(self.event_count, text.as_bytes());
        self.checksum = compute_checksum(self.checksum, &row_checksum.to_le_bytes());
        row_checksum
    }

    /// Inserts one more event, and accounts for it.
    pub fn append(&mut self, db: &Connection, text: &str) -> rusqlite::Result<()> {
        let checksum = self.advance(text);
        let row = (self.event_count, text, checksum);
        db.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(row)?;
        if Event::is_definition(text) {
            db.prepare_cached("INSERT INTO definitions VALUES (?, ?, ?)")?.execute(row)?;
        }
        Ok(())
    }
}

/// Creates the tables in a file that has none of them.
pub fn create_schema(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {CURRENT_FORMAT}; {SCHEMA}"
    ))
}

/// An event of format 1 as format 2 holds it, given the `head` of the events before it. The only
/// change is that the command line's command, which may hold secrets, becomes a digest.
pub fn upgrade_event(text: String, head: Head) -> String {
    if text.starts_with("{\"tag\"")
        && let Ok(Event::Tag { key, text: command }) = serde_json::from_str(&text)
        && key == "command"
        && serde_json::from_str::<Vec<String>>(&command).is_ok()
    {
        let digest = compute_digest(&command, head.checksum.cast_unsigned());
        return serde_json::json!(Event::Tag { key, text: digest }).to_string();
    }
    text
}

/// Rewrites a store of format 1 within the current transaction. Its strategy state is dropped.
pub fn upgrade_schema(db: &Connection) -> rusqlite::Result<()> {
    // Without `secure_delete`, the command would stay in the pages that the old table frees.
    db.execute_batch(
        "PRAGMA secure_delete = ON; ALTER TABLE events RENAME TO old_events; DROP TABLE memory",
    )?;
    create_schema(db)?;
    let mut head = Head::default();
    for text in
        db.prepare("SELECT event FROM old_events ORDER BY id")?.query_map([], |r| r.get(0))?
    {
        let text = upgrade_event(text?, head);
        head.append(db, &text)?;
    }
    head.write(db)?;
    db.execute_batch("DROP TABLE old_events; PRAGMA secure_delete = OFF")
}
