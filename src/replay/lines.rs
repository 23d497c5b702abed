//! Reads a JSON Lines file as records.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use indicatif::ProgressBar;

use crate::error::Error;
use crate::record::{MAX_RECORD_BYTES, Origin, Record};

pub struct Lines {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    read: u64,
}

pub struct Line {
    number: u64,
    bytes: Vec<u8>,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path, progress: &ProgressBar) -> Result<Self, Error> {
        let name = path.display().to_string();
        let unreadable = |cause: &dyn std::fmt::Display| Error::NoInput(format!("cannot read {name}: {cause}"));
        let file: Box<dyn Read> = match &*name {
            "-" => Box::new(progress.wrap_read(std::io::stdin())),
            _ => Box::new(progress.wrap_read(File::open(path).map_err(|error| unreadable(&error))?)),
        };
        let mut reader = BufReader::with_capacity(256 << 10, file);
        let head = reader.fill_buf().map_err(|error| unreadable(&error))?;
        crate::json::refuse_utf16(head).map_err(|cause| unreadable(&cause))?;
        // Read line by line, these would be nothing but dead letters.
        match head {
            [0x1f, 0x8b, ..] => Err(unreadable(&"it is compressed; pipe it through zcat, and give - as the file")),
            start if !start.contains(&b'\n') && start.trim_ascii().windows(2).any(|pair| pair == b"\r{") => {
                Err(unreadable(&"its lines end in CR alone; save it with LF or CRLF"))
            }
            _ => Ok(Self { name, reader, read: 0 }),
        }
    }

    pub fn next(&mut self) -> Result<Option<Line>, Error> {
        // The standard search for the line's end is several times slower.
        let whole = memchr::memchr(b'\n', self.reader.buffer());
        let mut bytes = whole.map_or(Vec::new(), |end| self.reader.buffer()[..=end].to_vec());
        self.reader.consume(bytes.len());
        let read = match whole {
            Some(_) => Ok(bytes.len()),
            None => self.reader.by_ref().take(MAX_RECORD_BYTES as u64 + 2).read_until(b'\n', &mut bytes),
        };
        if read.map_err(|error| Error::Io(format!("cannot read {}: {error}", self.name)))? == 0 {
            return Ok(None);
        }
        self.read += 1;
        bytes.pop_if(|last| *last == b'\n');
        bytes.pop_if(|last| *last == b'\r');
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Error::NoInput(format!(
                "line {} of {} is longer than 64 MiB; each record needs a line of its own",
                self.read, self.name
            )));
        }
        Ok(Some(Line { number: self.read, bytes }))
    }

    pub fn record<'a>(&'a self, lane: usize, line: &'a Line) -> Record<'a> {
        Record {
            origin: Origin::File { file: &self.name, line: line.number },
            lane,
            timestamp: None,
            value: Some(&line.bytes),
        }
    }
}
