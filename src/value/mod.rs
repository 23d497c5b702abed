//! A column's value, the same whichever envelope carried it. Values are held as canonical text, so no decimal
//! or 64-bit id ever passes through a float, and equal values of one kind (decimals aside) have equal bytes.

mod convert;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use convert::{MAX_DIGITS, decimal_text, format_millis, format_timestamp, parse_decimal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `true` or `false`.
    Boolean,
    /// Fits 64 signed bits.
    Integer,
    /// Plain digits with no exponent, keeping the scale: `1.10`. PostgreSQL's `NaN` and `Infinity` too.
    Decimal,
    /// The shortest text that reads back as the same double.
    Float,
    Text,
    /// `2024-06-15`.
    Date,
    /// A wall clock time, `2024-06-15 08:00:00.25`, to the microsecond.
    Timestamp,
    /// A point in time, in UTC: `2024-06-15 00:00:00.25+00`.
    Instant,
    Json,
    /// `\x` and hexadecimal digits.
    Bytes,
}

/// A value that is not NULL. `Option<Value>` is one that may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
}

impl<'a> Value<'a> {
    pub fn new(kind: Kind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into() }
    }

    /// Reads a JSON value for what it is: a string stays text.
    pub fn from_json(raw: &'a str) -> Result<Option<Self>, crate::refusal::Refusal> {
        Ok(Some(match raw.as_bytes().first() {
            None | Some(b'n') => return Ok(None),
            Some(b'"') => Self::new(Kind::Text, crate::json::text(raw)),
            Some(b't' | b'f') => Self::new(Kind::Boolean, raw),
            Some(b'{' | b'[') => Self::new(Kind::Json, raw),
            Some(_) => convert::number(raw.into())?,
        }))
    }

    /// Appends the value as JSON. Numbers and booleans stay bare.
    pub fn push_json(&self, out: &mut Vec<u8>) {
        let is_digits = self.text.ends_with(|last: char| last.is_ascii_digit());
        match self.kind {
            Kind::Boolean | Kind::Json => out.extend_from_slice(self.text.as_bytes()),
            Kind::Integer | Kind::Decimal | Kind::Float if is_digits => out.extend_from_slice(self.text.as_bytes()),
            _ => crate::json::push_string(out, &self.text),
        }
    }

    pub fn borrowed(&self) -> Value<'_> {
        Value::new(self.kind, &*self.text)
    }

    pub fn into_owned(self) -> Value<'static> {
        Value::new(self.kind, self.text.into_owned())
    }
}

const NAMES: [(Kind, &[&str]); 10] = [
    (Kind::Boolean, &["boolean", "bool"]),
    (Kind::Integer, &["integer", "int", "bigint", "smallint"]),
    (Kind::Decimal, &["decimal", "numeric"]),
    (Kind::Float, &["double", "float", "real", "double precision"]),
    (Kind::Text, &["text", "string", "varchar"]),
    (Kind::Date, &["date"]),
    (Kind::Timestamp, &["timestamp", "datetime"]),
    (Kind::Instant, &["timestamptz"]),
    (Kind::Json, &["json", "jsonb"]),
    (Kind::Bytes, &["bytes", "bytea", "binary"]),
];

impl Kind {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
            .map(|(kind, _)| *kind)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|(_, names)| names[0])
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// The narrowest kind that holds the values of both without loss.
    pub fn widened(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            _ if self.is_number() && other.is_number() => Self::Decimal,
            (Self::Date, Self::Timestamp) | (Self::Timestamp, Self::Date) => Self::Timestamp,
            _ => Self::Text,
        }
    }
}
