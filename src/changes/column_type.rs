//! How an envelope says that a column is written. The kind of a value follows from this alone, never from the value.
//! Flink CDC declares Debezium's types and then writes plain numbers and dates, so the JSON type is looked at first.

use jiff::tz::TimeZone;

use super::columns::Columns;
use super::declared::Unit;
use super::encodings;
use crate::json;
use crate::refusal::{Reason, Refusal, excerpt};
use crate::value::{Kind, Value};

pub type ColumnTypes = Columns<'static, ColumnType>;

#[derive(Clone, Debug)]
pub enum ColumnType {
    /// Written as people would write it, in a string or not.
    Plain(Kind),
    /// JSON inside a string.
    JsonText,
    /// The place of a label, from 1.
    Enum(Box<[String]>),
    /// A bit for each label.
    Set(Box<[String]>),
    /// One character for each byte.
    Latin1Bytes,
    /// The unscaled integer, in base64.
    Decimal { scale: i64 },
    /// An object of `scale` and `value`.
    VariableDecimal,
    /// An unsigned little-endian integer, in base64.
    Bits(Kind),
    /// Days since 1970.
    Days,
    /// A wall clock time, counted from 1970 as if it were in UTC.
    Timestamp(Unit),
    /// A time of day, counted from midnight.
    Time(Unit),
    /// Text with a `Z` that does not mean UTC.
    Zoneless(Kind),
}

impl ColumnType {
    /// Reads a raw value that is not null. `None` is a zero date.
    pub fn read<'a>(&self, raw: &'a str, zone: &TimeZone) -> Result<Option<Value<'a>>, Refusal> {
        let is_string = raw.starts_with('"');
        let text = json::text(raw);
        let plain = |kind| {
            let written = if matches!(raw, "true" | "false") { Kind::Boolean } else { Kind::Text };
            Value::new(written, text.clone()).convert(kind, zone)
        };
        let (value, expected) = match self {
            Self::Plain(kind) => return plain(*kind),
            // MySQL reads an empty JSON column as JSON's null.
            Self::JsonText if text.is_empty() => return Ok(Some(Value::new(Kind::Json, "null"))),
            Self::JsonText => (plain(Kind::Json)?.filter(|json| json.text == text), "JSON"),
            Self::Enum(labels) => (enum_label(&text, labels), "a label of the enum, or the number of one"),
            Self::Set(labels) => (set_labels(&text, labels), "a mask of the set's labels"),
            Self::Latin1Bytes => (encodings::latin1_bytes(&text), "bytes written as ISO-8859-1"),
            Self::Decimal { scale } if is_string => (encodings::base64_decimal(&text, *scale), "a decimal in base64"),
            Self::VariableDecimal if raw.starts_with('{') => {
                (encodings::variable_decimal(raw), "a decimal with a scale and a base64 value")
            }
            Self::Decimal { .. } | Self::VariableDecimal => return plain(Kind::Decimal),
            Self::Bits(kind) if is_string => {
                (encodings::base64_bits(&text).map(|digits| Value::new(*kind, digits)), "bits in base64")
            }
            Self::Bits(kind) => return plain(*kind),
            Self::Days if is_string => return plain(Kind::Date),
            Self::Days => (encodings::days(raw), "a count of days from 1970 to a year between 1 and 9999"),
            Self::Timestamp(_) if is_string => return plain(Kind::Timestamp),
            Self::Timestamp(unit) => return encodings::epoch(raw, *unit, Kind::Timestamp).map(Some),
            Self::Time(_) if is_string => return plain(Kind::Text),
            Self::Time(unit) => (encodings::time_of_day(raw, *unit), "a time of day"),
            Self::Zoneless(kind) => {
                let bare = text.strip_suffix('Z').unwrap_or(&text);
                return Value::new(Kind::Text, bare.to_owned()).convert(*kind, zone);
            }
        };
        value.map(Some).ok_or_else(|| Refusal::new(Reason::BadValue, format!("{} is not {expected}", excerpt(&text))))
    }
}

fn enum_label(text: &str, labels: &[String]) -> Option<Value<'static>> {
    let label = match text.parse::<usize>() {
        // What MySQL stores for a value that is not in the list.
        Ok(0) => "",
        Ok(place) => labels.get(place - 1)?,
        Err(_) => labels.iter().find(|label| *label == text)?,
    };
    Some(Value::new(Kind::Text, label.to_owned()))
}

fn set_labels(text: &str, labels: &[String]) -> Option<Value<'static>> {
    // Java has no unsigned integers, so the 64th label may make the mask negative.
    let mask = text.parse().or_else(|_| text.parse().map(i64::cast_unsigned)).ok()?;
    let chosen = (0..64).filter(|bit| mask >> bit & 1 == 1).map(|bit| labels.get(bit).map(String::as_str));
    Some(Value::new(Kind::Text, chosen.collect::<Option<Vec<_>>>()?.join(",")))
}
