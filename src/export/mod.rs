//! Reads the rows that another system has exported, as CSV or JSON Lines, in flat memory. A file as people save it
//! gives what a clean one gives, or an error with line and cause.

mod csv;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::{BufRead, Cursor, Read};

use jiff::tz::TimeZone;

use crate::error::Error;
use crate::json;
use crate::record::MAX_RECORD_BYTES;
use crate::refusal::Refusal;
use crate::value::{Kind, Value};

/// How much of the beginning decides the format.
const HEAD_BYTES: u64 = 64 << 10;

pub struct Export {
    /// The file or the query, for messages.
    pub name: String,
    pub input: Box<dyn Read + Send>,
    /// What a CSV writes for NULL.
    pub nulls: Vec<String>,
}

/// A column to look for, under any of its names and in any letter case.
pub struct Wanted {
    pub names: Vec<String>,
    /// Whether a CSV's header must have it.
    pub is_needed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field<'a> {
    Absent,
    Null,
    /// From a CSV, which does not say what kind of value it is.
    Text(&'a str),
    Json(&'a str),
}

/// Takes a line's number and a field for each wanted column.
pub type Visit<'v> = dyn FnMut(u64, &[Field]) -> Result<(), Stop> + 'v;

pub enum Stop {
    /// The row is at fault.
    Refused(Refusal),
    Failed(Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub fn bad_line(name: &str, line: u64, cause: impl Display) -> Error {
    Error::BadInput(format!("{name}, line {line}: {cause}"))
}

fn unreadable(name: &str, cause: impl Display) -> Error {
    Error::NoInput(format!("cannot read {name}: {cause}"))
}

impl Stop {
    fn at(self, name: &str, line: u64) -> Error {
        match self {
            Self::Refused(refusal) => bad_line(name, line, refusal.message),
            Self::Failed(error) => error,
        }
    }
}

impl Wanted {
    fn is(&self, name: &str) -> bool {
        self.names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Its first name goes before the others.
    fn among<'a>(&self, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
        let first = names.clone().position(|name| name.eq_ignore_ascii_case(&self.names[0]));
        first.or_else(|| names.position(|name| self.is(name)))
    }
}

impl Export {
    pub fn read(mut self, wanted: &[Wanted], visit: &mut Visit) -> Result<(), Error> {
        let (name, mut head) = (&*self.name, Vec::new());
        (&mut self.input).take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| unreadable(name, error))?;
        json::refuse_utf16(&head).map_err(|cause| bad_line(name, 1, cause))?;
        match head[..] {
            [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] | [b'P', b'A', b'R', b'1', 0x15, ..] => {
                return Err(bad_line(name, 1, "it is packed or binary; give CSV or JSON Lines"));
            }
            [0xef, 0xbb, 0xbf, ..] => drop(head.drain(..3)),
            _ => {}
        }
        let input = Cursor::new(&head).chain(self.input);
        match head.trim_ascii_start().first() {
            Some(b'{' | b'[') => read_lines(name, input, wanted, visit),
            Some(_) => csv::read((name, &self.nulls), (&head, input), wanted, visit),
            None => Err(bad_line(name, 1, "it is empty")),
        }
    }
}

fn read_lines(name: &str, input: impl Read, wanted: &[Wanted], visit: &mut Visit) -> Result<(), Error> {
    let (mut input, mut bytes) = (std::io::BufReader::with_capacity(256 << 10, input), Vec::new());
    let mut is_seen = vec![false; wanted.len()];
    for line in 1.. {
        bytes.clear();
        let read = (&mut input).take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut bytes);
        if read.map_err(|error| unreadable(name, error))? == 0 {
            break;
        }
        let refused = |refusal: Refusal| bad_line(name, line, refusal.message);
        let text = json::utf8(&bytes).map_err(refused)?;
        if text.is_empty() {
            continue;
        }
        let members = json::members(text).map_err(refused)?;
        if !matches!(serde_json::from_str(text), Ok(serde::de::IgnoredAny)) {
            return Err(bad_line(name, line, "something follows its object; write one object a line"));
        }
        let field = |(wanted, is_seen): (&Wanted, &mut bool)| {
            let found = wanted.among(members.iter().map(|(name, _)| &**name));
            *is_seen |= found.is_some();
            found.map_or(Field::Absent, |at| Field::Json(members[at].1))
        };
        let fields: Vec<_> = wanted.iter().zip(&mut is_seen).map(field).collect();
        visit(line, &fields).map_err(|stop| stop.at(name, line))?;
    }
    for (wanted, _) in wanted.iter().zip(is_seen).filter(|(wanted, is_seen)| wanted.is_needed && !is_seen) {
        tracing::warn!(column = wanted.names[0], "no line has this column, so it was imported as NULL");
    }
    Ok(())
}

impl<'a> Field<'a> {
    /// Without a kind, a CSV's field is a number only if that keeps its text: `007` is not.
    pub fn value(self, kind: Option<Kind>, zone: &TimeZone) -> Result<Option<Value<'a>>, Refusal> {
        let value = match self {
            Self::Absent | Self::Null => None,
            Self::Json(raw) => Value::from_json(raw)?,
            Self::Text(text) => {
                let may_be_number = kind.is_none() && text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
                let is_padded = matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
                let number = (may_be_number && !is_padded).then(|| Value::from_json(text).ok()?).flatten();
                number.filter(|number| number.text == text).or(Some(Value::new(Kind::Text, text)))
            }
        };
        match (value, kind) {
            // As PostgreSQL exports them.
            (Some(value), Some(Kind::Bytes)) if value.text.starts_with("\\x") => {
                Ok(Some(Value { kind: Kind::Bytes, ..value }))
            }
            (Some(value), Some(kind)) => value.convert(kind, zone),
            (value, _) => Ok(value),
        }
    }
}
