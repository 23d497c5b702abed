//! The values of a kept row in one string, which is also how they are stored, and the text that rows are matched by.

use serde::{Deserialize, Serialize};

use crate::expression::Outcome;
use crate::refusal::{Reason, Refusal};
use crate::value::{Kind, Value};

/// The letters are stored.
const KINDS: [(char, Kind); 10] = [
    ('b', Kind::Boolean),
    ('i', Kind::Integer),
    ('n', Kind::Decimal),
    ('f', Kind::Float),
    ('s', Kind::Text),
    ('d', Kind::Date),
    ('t', Kind::Timestamp),
    ('z', Kind::Instant),
    ('j', Kind::Json),
    ('x', Kind::Bytes),
];
const NULL: char = '-';
const UNKNOWN: char = '?';

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Known(Option<Value<'a>>),
    /// The value could not be read, or no rule asked for it when the row was kept.
    Unknown,
}

/// Each cell is `-`, `?`, or a kind's letter, a length in bytes, a colon and the text.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Cells(Box<str>);

impl<'a> FromIterator<Cell<'a>> for Cells {
    fn from_iter<I: IntoIterator<Item = Cell<'a>>>(cells: I) -> Self {
        let mut text = String::with_capacity(256);
        for cell in cells {
            match cell {
                Cell::Unknown => text.push(UNKNOWN),
                Cell::Known(None) => text.push(NULL),
                Cell::Known(Some(value)) => {
                    text.extend(KINDS.iter().find(|(_, kind)| *kind == value.kind).map(|(letter, _)| letter));
                    push_measured(&mut text, &value.text);
                }
            }
        }
        Self(text.as_str().into())
    }
}

fn push_measured(out: &mut String, text: &str) {
    out.push_str(itoa::Buffer::new().format(text.len()));
    out.push(':');
    out.push_str(text);
}

impl Cells {
    fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let letter = char::from(*rest.as_bytes().first()?);
            rest = rest.get(1..)?;
            match letter {
                NULL => return Some(Cell::Known(None)),
                UNKNOWN => return Some(Cell::Unknown),
                _ => {}
            }
            let colon = rest.bytes().position(|byte| byte == b':')?;
            let text;
            (text, rest) = rest[colon + 1..].split_at_checked(rest[..colon].parse().ok()?)?;
            Some(Cell::Known(Some(Value::new(KINDS.iter().find(|(known, _)| *known == letter)?.1, text))))
        })
    }

    pub fn get(&self, index: usize) -> Cell<'_> {
        self.iter().nth(index).unwrap_or(Cell::Unknown)
    }

    pub fn has_unknown(&self) -> bool {
        self.iter().any(|cell| cell == Cell::Unknown)
    }

    pub fn value(&self, index: usize, name: &str) -> Outcome<'_> {
        let Cell::Known(value) = self.get(index) else {
            let message = "its value was unusable, or no rule asked for it when the joined or looked-up row arrived";
            return Err(Refusal::new(Reason::MissingValue, message).in_column(name));
        };
        Ok(value)
    }

    /// The same row under another list of columns, as after a change of the rules.
    pub fn rearranged(self, from: &[String], to: &[String]) -> Self {
        if from == to {
            return self;
        }
        let cell = |name| from.iter().position(|known| known == name).map_or(Cell::Unknown, |index| self.get(index));
        to.iter().map(cell).collect()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// Equal for values that read the same, so that `7` meets Canal's `"7"`. `None` when a part is NULL, which meets nothing.
pub fn match_key<'a>(parts: impl IntoIterator<Item = Outcome<'a>>) -> Result<Option<String>, Refusal> {
    let mut key = String::new();
    for part in parts {
        let Some(value) = part? else { return Ok(None) };
        let has_fraction = value.kind == Kind::Decimal && value.text.contains('.');
        let text = if has_fraction { value.text.trim_end_matches('0').trim_end_matches('.') } else { &value.text };
        push_measured(&mut key, text);
    }
    Ok(Some(key))
}

/// The texts that `match_key` was given.
pub fn key_parts(mut key: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (length, rest) = key.split_once(':')?;
        let (part, rest) = rest.split_at_checked(length.parse().ok()?)?;
        key = rest;
        Some(part)
    })
}
