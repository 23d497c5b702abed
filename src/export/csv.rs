//! CSV with a header, as spreadsheets and databases write it.

use std::io::Read;

use csv::{ByteRecord, Terminator};

use super::{Field, Visit, Wanted, bad_line, unreadable};
use crate::error::Error;
use crate::record::MAX_RECORD_BYTES;

/// Follows the input as a last row. The parser ends a quote that is never closed in silence, and then swallows this.
const END: &[u8] = b"\0end\0";

struct Rows<'a, R> {
    name: &'a str,
    reader: csv::Reader<std::io::Take<R>>,
    line_break: u8,
    record: ByteRecord,
    next_line: u64,
}

impl<R: Read> Rows<'_, R> {
    /// The next row that is not blank, after its first line's number.
    fn next(&mut self) -> Result<Option<(u64, Vec<&str>)>, Error> {
        let Self { name, reader, record, line_break, next_line } = self;
        let mut line;
        loop {
            reader.get_mut().set_limit(MAX_RECORD_BYTES as u64);
            reader.read_byte_record(record).map_err(|error| unreadable(name, error))?;
            let bytes = record.as_slice();
            if bytes == END {
                return Ok(None);
            }
            let is_open = bytes.trim_ascii_end().ends_with(END) || reader.get_ref().limit() == 0;
            let breaks = memchr::memchr_iter(*line_break, bytes).count() as u64 + u64::from(!is_open);
            // The parser counts line feeds, also those of the blank lines that it passes over.
            line = reader.position().line().saturating_sub(breaks).max(*next_line);
            *next_line = line + breaks;
            if is_open {
                return Err(bad_line(name, line, "a quote is never closed"));
            }
            if !bytes.trim_ascii().is_empty() {
                break;
            }
        }
        let not_utf8 = || bad_line(name, line, "it is not UTF-8; save it as UTF-8");
        let text = simdutf8::basic::from_utf8(record.as_slice()).map_err(|_| not_utf8())?;
        let mut fields = Vec::with_capacity(record.len());
        for at in 0..record.len() {
            fields.push(record.range(at).and_then(|range| text.get(range)).ok_or_else(not_utf8)?);
        }
        fields.last_mut().into_iter().for_each(|last| *last = last.strip_suffix('\r').unwrap_or(last));
        Ok(Some((line, fields)))
    }
}

/// `head` is how `input` begins.
pub fn read(
    (name, nulls): (&str, &[String]),
    (head, input): (&[u8], impl Read),
    wanted: &[Wanted],
    visit: &mut Visit,
) -> Result<(), Error> {
    let head = head.trim_ascii_start();
    let first = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let line_break = if matches!(head[first.len()..], [b'\r', next, ..] if next != b'\n') { b'\r' } else { b'\n' };
    let unquoted = || first.split(|byte| *byte == b'"').step_by(2).flatten();
    let delimiter = b"\x01|\t;,".iter().max_by_key(|mark| unquoted().filter(|byte| byte == mark).count());
    let end = [&[line_break], END, &[line_break]].concat();
    let reader = csv::ReaderBuilder::new()
        .delimiter(*delimiter.unwrap_or(&b','))
        .terminator(Terminator::Any(line_break))
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(256 << 10)
        .from_reader(input.chain(&end[..]).take(0));
    let mut rows = Rows { name, reader, line_break, record: ByteRecord::new(), next_line: 1 };
    // Excel's way of naming the delimiter.
    if first.len() == 5 && first.starts_with(b"sep=") {
        rows.next()?;
    }
    let Some((line, header)) = rows.next()? else { return Err(bad_line(name, 1, "it has no header")) };
    let (width, places) = (header.len(), places(&header, wanted).map_err(|cause| bad_line(name, line, cause))?);
    while let Some((line, row)) = rows.next()? {
        if row.len() != width {
            return Err(bad_line(name, line, format!("it has {} fields, and the header has {width}", row.len())));
        }
        let field = |place: &Option<usize>| match place.map(|at| row[at]) {
            None => Field::Absent,
            Some(text) if nulls.iter().any(|null| null == text) => Field::Null,
            Some(text) => Field::Text(text),
        };
        visit(line, &places.iter().map(field).collect::<Vec<_>>()).map_err(|stop| stop.at(name, line))?;
    }
    Ok(())
}

fn places(header: &[&str], wanted: &[Wanted]) -> Result<Vec<Option<usize>>, String> {
    let names = header.iter().map(|name| name.trim());
    let place = |wanted: &Wanted| {
        // Hive puts the table's name before each column's.
        let unqualified = names.clone().map(|name| name.rsplit('.').next().unwrap_or(name));
        match wanted.among(names.clone()).or_else(|| wanted.among(unqualified)) {
            Some(at) if names.clone().skip(at + 1).any(|name| name.eq_ignore_ascii_case(header[at].trim())) => {
                Err(format!("the header has {:?} twice", header[at]))
            }
            None if wanted.is_needed => {
                let near = crate::suggest::nearest(&wanted.names[0], names.clone());
                let near = near.map(|name| format!("; the nearest is {name:?}")).unwrap_or_default();
                Err(format!("the header has no column {:?}{near}", wanted.names[0]))
            }
            place => Ok(place),
        }
    };
    wanted.iter().map(place).collect()
}
