//! A program's output. It goes to files, which unlike pipes need no draining.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::text::{MAX_LINE_BYTES, MIB};

/// Opens a log to append to, so that lines stay in order if a program reopens `/dev/stdout`.
pub fn open(path: &Path, keeps_contents: bool) -> Result<File> {
    let mut file = File::options().create(true).append(true).open(path)?;
    if !keeps_contents {
        File::create(path)?;
    } else if file.metadata()?.len() > 0 {
        // The earlier attempt may have been stopped in the middle of a line.
        file.write_all(b"\n")?;
    }
    Ok(file)
}

/// The last line of a file that is not blank, or an empty one. The rest is not read.
pub fn read_last_line(path: &Path) -> Result<String> {
    read_last_file_line(File::open(path)?)
}

/// The last non-blank line of a stream, which is spooled to a file to bound memory.
pub fn read_last_stream_line(mut stream: impl Read) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    std::io::copy(&mut stream, &mut file)?;
    read_last_file_line(file)
}

fn read_last_file_line(mut file: File) -> Result<String> {
    let length = file.metadata()?.len();
    let mut window = 4096;
    loop {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(window)))?;
        (&file).take(window).read_to_end(&mut tail)?;
        let tail = String::from_utf8_lossy(&tail);
        let trimmed = tail.trim_end();
        // A progress bar ends its lines with a bare carriage return.
        let after_break =
            trimmed.rfind('\n').max(trimmed.rfind('\r')).map(|index| &trimmed[index + 1..]);
        if let Some(line) = after_break.or((window >= length).then_some(&tail)) {
            return Ok(line.trim_start_matches('\u{feff}').trim().into());
        }
        ensure!(window < MAX_LINE_BYTES, "the last line exceeds {} MiB", MAX_LINE_BYTES / MIB);
        window = (window * 8).min(MAX_LINE_BYTES);
    }
}
