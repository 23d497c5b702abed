//! Gives a raw value the kind that its rule declares, else the envelope's, else its own. A value that can be read in
//! two ways is refused with the declaration that would settle it; a guess would be a wrong number in a table.

use jiff::tz::TimeZone;

use super::change::Format;
use super::column_type::ColumnType;
use super::declared::{Declared, Encoding};
use super::{encodings, unavailable};
use crate::json;
use crate::refusal::{Reason, Refusal, excerpt};
use crate::value::{Kind, Value};

static UTC: TimeZone = TimeZone::UTC;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// The change does not carry the column.
    Missing,
    /// The column is unchanged, and Debezium sent its placeholder.
    Unavailable,
    Null,
    /// MySQL's `0000-00-00`, which stands for NULL.
    ZeroDate,
    Value(Value<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Reading<'z> {
    pub declared: Declared,
    /// The zone of the source's wall clock times.
    pub zone: &'z TimeZone,
}

pub(super) fn read<'a>(
    raw: &'a str,
    column_type: Option<&ColumnType>,
    format: Format,
    how: &Reading,
) -> Result<Field<'a>, Refusal> {
    if raw == "null" {
        return Ok(Field::Null);
    }
    if format == Format::Debezium && unavailable::is_placeholder(raw) {
        return Ok(Field::Unavailable);
    }
    let value = match (unpack_as_declared(raw, column_type, format, how.declared)?, column_type) {
        (Some(value), _) => Some(value),
        (None, Some(column_type)) => column_type.read(raw, how.zone)?,
        (None, None) => Value::from_json(raw)?,
    };
    let value = match (value, how.declared.kind) {
        (Some(value), Some(kind @ (Kind::Timestamp | Kind::Instant))) if value.kind.is_number() => {
            return Err(unknown_unit(&value.text, kind));
        }
        // Maxwell writes a TIMESTAMP in UTC, and does not say so.
        (Some(value), Some(Kind::Instant)) if format == Format::Maxwell => value.convert(Kind::Instant, &UTC)?,
        (Some(value), Some(kind)) => value.convert(kind, how.zone)?,
        (value, _) => value,
    };
    Ok(value.map_or(Field::ZeroDate, Field::Value))
}

/// Reads a value that only the declaration explains. A scale or a unit that the envelope gives is believed first,
/// and a value that is not packed is left alone, so that one rule serves every format.
fn unpack_as_declared(
    raw: &str,
    column_type: Option<&ColumnType>,
    format: Format,
    declared: Declared,
) -> Result<Option<Value<'static>>, Refusal> {
    let Some(kind) = declared.kind else { return Ok(None) };
    let is_debezium = format == Format::Debezium;
    let is_bare_debezium = is_debezium && column_type.is_none();
    let is_unexplained = matches!(column_type, None | Some(ColumnType::Plain(_)));
    match declared.encoding {
        Some(Encoding::Epoch(unit)) => {
            let count = json::text(raw);
            let is_count = count.parse::<f64>().is_ok_and(f64::is_finite);
            let unit = match column_type {
                Some(ColumnType::Timestamp(given)) => Some(*given),
                _ => is_unexplained.then_some(unit),
            };
            unit.filter(|_| is_count).map(|unit| encodings::epoch(&count, unit, kind)).transpose()
        }
        Some(Encoding::Hex) if is_unexplained => json::string(raw).map(|text| encodings::hex_bytes(&text)).transpose(),
        _ if is_bare_debezium && kind == Kind::Decimal && raw.starts_with('{') => Ok(encodings::variable_decimal(raw)),
        Some(Encoding::Base64 { scale }) if is_debezium && is_unexplained && !is_text(column_type) => {
            Ok(json::string(raw).and_then(|text| encodings::base64_decimal(&text, scale.into())))
        }
        None if is_bare_debezium && kind == Kind::Decimal => match json::string(raw) {
            Some(text) if encodings::base64_number(&text).is_some() => Err(unknown_scale(&text)),
            _ => Ok(None),
        },
        None if is_bare_debezium && kind == Kind::Date => Ok(encodings::days(raw)),
        _ => Ok(None),
    }
}

/// A decimal that the schema calls a string is in digits.
fn is_text(column_type: Option<&ColumnType>) -> bool {
    matches!(column_type, Some(ColumnType::Plain(Kind::Text)))
}

fn unknown_scale(text: &str) -> Refusal {
    let message = format!(
        "{} may be a decimal in base64, and no schema gives its scale; in `types`, declare the column as \
         \"decimal(base64, 2)\" with its scale in place of 2, or as \"decimal(text)\" if decimal.handling.mode is string",
        excerpt(text)
    );
    Refusal::new(Reason::AmbiguousValue, message)
}

fn unknown_unit(count: &str, kind: Kind) -> Refusal {
    let name = kind.name();
    let message = format!(
        "{} is a time in an unknown unit; in `types`, declare the column as \
         \"{name}(s)\", \"{name}(ms)\", \"{name}(us)\" or \"{name}(ns)\"",
        excerpt(count)
    );
    Refusal::new(Reason::AmbiguousValue, message)
}
