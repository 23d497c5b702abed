//! Undoes the ways in which producers pack numbers, times and bytes, exactly or not at all.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, BigUint};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use super::declared::Unit;
use super::envelope::pick;
use crate::json;
use crate::refusal::{Reason, Refusal, excerpt};
use crate::value::{Kind, Value, decimal_text, format_timestamp};

/// The largest scale that PostgreSQL lets a column declare.
pub const MAX_SCALE: u64 = 1000;
/// Spelling a number out takes quadratic time. This much base64 holds 1,800 digits.
const MAX_BASE64_BYTES: usize = 1000;
const NANOSECONDS_A_SECOND: i128 = 1_000_000_000;

/// The bytes of a number in base64.
pub fn base64_number(text: &str) -> Option<Vec<u8>> {
    (1..=MAX_BASE64_BYTES).contains(&text.len()).then(|| STANDARD.decode(text).ok())?
}

pub fn base64_decimal(text: &str, scale: i64) -> Option<Value<'static>> {
    let number = BigDecimal::new(BigInt::from_signed_bytes_be(&base64_number(text)?), scale);
    (scale.unsigned_abs() <= MAX_SCALE).then(|| Value::new(Kind::Decimal, decimal_text(&number)))
}

pub fn variable_decimal(object: &str) -> Option<Value<'static>> {
    let [scale, value] = pick(object, ["scale", "value"]).ok()?;
    base64_decimal(&json::string(value)?, scale.parse().ok()?)
}

pub fn base64_bits(text: &str) -> Option<String> {
    let bytes = if text.is_empty() { Vec::new() } else { base64_number(text)? };
    Some(BigUint::from_bytes_le(&bytes).to_string())
}

pub fn latin1_bytes(text: &str) -> Option<Value<'static>> {
    let bytes: Option<Vec<u8>> = text.chars().map(|character| u8::try_from(character).ok()).collect();
    Some(Value::bytes(&bytes?))
}

pub fn hex_bytes(text: &str) -> Result<Value<'static>, Refusal> {
    if text.len().is_multiple_of(2) && text.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(Value::new(Kind::Bytes, format!("\\x{}", text.to_ascii_lowercase())));
    }
    Err(Refusal::new(Reason::BadValue, format!("{} is not bytes in hexadecimal", excerpt(text))))
}

pub fn days(count: &str) -> Option<Value<'static>> {
    let wall = after_1970(count.parse::<i64>().ok()?.checked_mul(86_400)?, Unit::Seconds)?;
    Some(Value::new(Kind::Date, wall.date().to_string()))
}

/// A count from 1970 as a `Kind::Timestamp` or a `Kind::Instant`.
pub fn epoch(count: &str, unit: Unit, kind: Kind) -> Result<Value<'static>, Refusal> {
    let text = match count.parse().ok() {
        // How Debezium writes PostgreSQL's infinite timestamps, whatever the unit.
        Some(9_223_372_036_825_200_000) => Some("infinity".to_owned()),
        Some(-9_223_372_036_832_400_000) => Some("-infinity".to_owned()),
        count => count
            .and_then(|count| after_1970(count, unit))
            .map(|wall| format_timestamp(wall) + if kind == Kind::Instant { "+00" } else { "" }),
    };
    text.map(|text| Value::new(kind, text)).ok_or_else(|| {
        let (count, unit) = (excerpt(count), unit.name());
        Refusal::new(
            Reason::BadValue,
            format!("{count} is not a count of {unit} from 1970 to a year between 1 and 9999"),
        )
    })
}

/// MySQL's times may be negative, and longer than a day.
pub fn time_of_day(count: &str, unit: Unit) -> Option<Value<'static>> {
    let signed = unit.nanoseconds(count.parse().ok()?);
    let (seconds, fraction) = (signed.abs() / NANOSECONDS_A_SECOND, signed.abs() % NANOSECONDS_A_SECOND);
    let sign = if signed < 0 { "-" } else { "" };
    let text = format!("{sign}{:02}:{:02}:{:02}.{fraction:09}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    Some(Value::new(Kind::Text, text.trim_end_matches('0').trim_end_matches('.').to_owned()))
}

/// Counts on the calendar, because jiff's instants end a day before the much used `9999-12-31`.
fn after_1970(count: i64, unit: Unit) -> Option<DateTime> {
    let nanoseconds = unit.nanoseconds(count);
    let seconds = i64::try_from(nanoseconds / NANOSECONDS_A_SECOND).ok()?;
    let elapsed = SignedDuration::new(seconds, i32::try_from(nanoseconds % NANOSECONDS_A_SECOND).ok()?);
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(elapsed).ok().filter(|wall| wall.year() >= 1)
}
