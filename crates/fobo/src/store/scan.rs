//! Reads the events of a damaged store straight from its pages.
//!
//! SQLite reaches a row only through the header, the schema and the pages above it, so one bad page
//! can hide every row. A leaf page describes itself, and a checksum tells an event from anything
//! else. The layout is that of <https://www.sqlite.org/fileformat.html#b_tree_pages>.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::event::Event;
use super::format::{compute_checksum, has_application_id};

const DEFAULT_PAGE_SIZE: usize = 4096;
const TABLE_LEAF_PAGE: u8 = 0x0d;
/// A store has an event within its first pages, so a large foreign file is rejected quickly.
const PROBE_PAGE_COUNT: u64 = 64;

/// The intact events of a file, by id.
#[derive(Default)]
pub struct ScannedLog {
    pub events: BTreeMap<i64, Event>,
    /// False for format 1, whose events are taken as intact if they parse.
    pub has_checksums: bool,
}

/// Tries the page size of the header, and the default in case that field is damaged.
pub fn scan_file(path: &Path) -> io::Result<ScannedLog> {
    let file = File::open(path)?;
    let file_size = file.metadata()?.len();
    let header = PageReader { file: &file, file_size, page_size: 100 }.read_page(1)?;
    let page_size = match u16::from_be_bytes([header[16], header[17]]) {
        1 => 65_536,
        size => usize::from(size),
    };
    if page_size.is_power_of_two() && page_size >= 512 && page_size != DEFAULT_PAGE_SIZE {
        let log = PageReader { file: &file, file_size, page_size }.scan_pages()?;
        if !log.events.is_empty() {
            return Ok(log);
        }
    }
    PageReader { file: &file, file_size, page_size: DEFAULT_PAGE_SIZE }.scan_pages()
}

struct PageReader<'a> {
    file: &'a File,
    file_size: u64,
    page_size: usize,
}

impl PageReader<'_> {
    fn scan_pages(&self) -> io::Result<ScannedLog> {
        let (mut verified, mut unverified) = (BTreeMap::new(), BTreeMap::new());
        let is_marked = has_application_id(&self.read_page(1)?);
        // Page 1 holds the schema.
        for page_number in 2..=self.file_size.div_ceil(self.page_size as u64) {
            let is_empty = verified.is_empty() && unverified.is_empty();
            if page_number > PROBE_PAGE_COUNT && is_empty && !is_marked {
                break;
            }
            // A bad sector costs only its own page.
            let Ok(page) = self.read_page(page_number) else { continue };
            if page[0] != TABLE_LEAF_PAGE {
                continue;
            }
            let cell_count = usize::from(u16::from_be_bytes([page[3], page[4]]));
            for pointer in page[8..].as_chunks().0.iter().take(cell_count) {
                let offset = usize::from(u16::from_be_bytes(*pointer));
                let Some((id, record)) = self.read_cell(&page, offset) else { continue };
                let Some((text, checksum)) = split_record(&record) else { continue };
                let events = match checksum {
                    None => &mut unverified,
                    Some(checksum) if checksum == compute_checksum(id, text) => &mut verified,
                    Some(_) => continue,
                };
                if let (1.., Ok(event)) = (id, serde_json::from_slice(text)) {
                    events.insert(id, event);
                }
            }
        }
        let has_checksums = !verified.is_empty();
        Ok(ScannedLog { events: if has_checksums { verified } else { unverified }, has_checksums })
    }

    /// Pages count from 1. What lies past the end of the file reads as zeros.
    fn read_page(&self, page_number: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut page) = (self.file, Vec::with_capacity(self.page_size));
        file.seek(SeekFrom::Start((page_number - 1) * self.page_size as u64))?;
        file.take(self.page_size as u64).read_to_end(&mut page)?;
        page.resize(self.page_size, 0);
        Ok(page)
    }

    /// The rowid and the record of the cell at `offset`, joined with its overflow pages.
    fn read_cell(&self, page: &[u8], offset: usize) -> Option<(i64, Vec<u8>)> {
        let mut cell = page.get(offset..)?;
        let size = read_varint(&mut cell).filter(|&size| size <= self.file_size)? as usize;
        let id = read_varint(&mut cell)?.cast_signed();
        let max_local_size = self.page_size - 35;
        if size <= max_local_size {
            return Some((id, cell.get(..size)?.to_vec()));
        }
        let min_local_size = (self.page_size - 12) * 32 / 255 - 23;
        let local_size = min_local_size + (size - min_local_size) % (self.page_size - 4);
        let local_size = if local_size <= max_local_size { local_size } else { min_local_size };
        let (local, rest) = cell.split_at_checked(local_size)?;
        let (mut record, mut next_page) =
            (local.to_vec(), u32::from_be_bytes(*rest.first_chunk()?));
        while record.len() < size && next_page > 0 {
            let page = self.read_page(next_page.into()).ok()?;
            next_page = u32::from_be_bytes(*page.first_chunk()?);
            record.extend(&page[4..]);
        }
        record.truncate(size);
        (record.len() == size).then_some((id, record))
    }
}

/// The text and the checksum of a record with the columns `(NULL, text)` or `(NULL, text, integer)`.
fn split_record(record: &[u8]) -> Option<(&[u8], Option<i64>)> {
    let (mut header, body) = record.split_at_checked(usize::from(*record.first()?))?;
    let (_header_size, id_type) = (read_varint(&mut header)?, read_varint(&mut header)?);
    let text_type = read_varint(&mut header).filter(|&text_type| text_type % 2 == 1)?;
    let (text, integer) = body.split_at_checked(text_type.checked_sub(13)? as usize / 2)?;
    let sign = i64::from(integer.first().map_or(0, |byte| byte.cast_signed() >> 7));
    let checksum = integer.iter().fold(sign, |high, &byte| high << 8 | i64::from(byte));
    (id_type == 0).then_some((text, (!header.is_empty()).then_some(checksum)))
}

/// SQLite's big-endian varint. Its 9-byte form does not occur in a store.
fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}
