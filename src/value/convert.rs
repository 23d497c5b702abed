//! Turns a value into another kind, exactly or not at all.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::BigDecimal;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{Kind, Value};
use crate::json::Cursor;
use crate::refusal::{Reason, Refusal, excerpt};

/// PostgreSQL's limit on declared precision. Without one, `1e999999999` would be spelt out.
pub const MAX_DIGITS: usize = 1000;

impl<'a> Value<'a> {
    /// `zone` relates wall clock times to instants. MySQL's zero dates become NULL.
    pub fn convert(self, kind: Kind, zone: &TimeZone) -> Result<Option<Self>, Refusal> {
        if self.kind == kind || kind == Kind::Text {
            return Ok(Some(Self { kind, text: self.text }));
        }
        let text = match kind {
            Kind::Boolean => boolean(&self.text).map(Cow::Borrowed),
            Kind::Integer => integer(&self),
            Kind::Decimal => decimal(&self),
            Kind::Float => float(&self.text).map(Cow::Owned),
            Kind::Json => Some(json(&self)),
            Kind::Bytes => STANDARD.decode(&*self.text).ok().map(|bytes| Value::bytes(&bytes).text),
            _ if is_zero_date(&self.text) => return Ok(None),
            _ => temporal(&self, kind, zone),
        };
        let unfit =
            || Refusal::new(Reason::BadValue, format!("{} is not a valid {}", excerpt(&self.text), kind.name()));
        Ok(Some(Self { kind, text: text.ok_or_else(unfit)? }))
    }

    pub fn bytes(bytes: &[u8]) -> Value<'static> {
        let mut text = String::with_capacity(2 + 2 * bytes.len());
        text.push_str("\\x");
        for byte in bytes {
            let _ = write!(text, "{byte:02x}");
        }
        Value::new(Kind::Bytes, text)
    }
}

/// The narrowest kind for a JSON number.
pub(super) fn number(text: Cow<'_, str>) -> Result<Value<'_>, Refusal> {
    if text.parse::<i64>().is_ok() && text != "-0" {
        return Ok(Value::new(Kind::Integer, text));
    }
    let value = Value::new(Kind::Text, text);
    let too_long = || Refusal::new(Reason::BadValue, format!("{} has over {MAX_DIGITS} digits", excerpt(&value.text)));
    Ok(Value::new(Kind::Decimal, decimal(&value).ok_or_else(too_long)?))
}

/// Reads a decimal of a sane size.
pub fn parse_decimal(text: &str) -> Option<BigDecimal> {
    let is_numeric = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
    // bigdecimal drops the point before it parses, so it would take `.-5` for a number.
    let is_sane =
        text.len() <= MAX_DIGITS && text.bytes().all(is_numeric) && !text.contains(".-") && !text.contains(".+");
    let number: BigDecimal = is_sane.then(|| text.parse().ok())??;
    (number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then_some(number)
}

pub fn decimal_text(number: &BigDecimal) -> String {
    if number.fractional_digit_count() < 0 { number.with_scale(0).to_plain_string() } else { number.to_plain_string() }
}

fn boolean(text: &str) -> Option<&'static str> {
    let is = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is(["1", "true", "t", "yes", "y"]) {
        Some("true")
    } else {
        is(["0", "false", "f", "no", "n"]).then_some("false")
    }
}

fn integer<'a>(value: &Value<'a>) -> Option<Cow<'a, str>> {
    let number: i64 = match value.text.parse() {
        Ok(number) => number,
        Err(_) if value.kind == Kind::Boolean => i64::from(value.text == "true"),
        Err(_) => decimal_text(&parse_decimal(value.text.trim()).filter(BigDecimal::is_integer)?.with_scale(0))
            .parse()
            .ok()?,
    };
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(number);
    Some(if text == value.text { value.text.clone() } else { text.to_owned().into() })
}

fn decimal<'a>(value: &Value<'a>) -> Option<Cow<'a, str>> {
    let (whole, fraction) = value.text.split_once('.').unwrap_or((&value.text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    if is_plain && value.text.len() <= MAX_DIGITS {
        return Some(value.text.clone());
    }
    not_a_number(&value.text)
        .map(Cow::Borrowed)
        .or_else(|| Some(decimal_text(&parse_decimal(value.text.trim())?).into()))
}

fn not_a_number(text: &str) -> Option<&'static str> {
    match text {
        "NaN" | "NAN" => Some("NaN"),
        "Infinity" | "POSITIVE_INFINITY" => Some("Infinity"),
        "-Infinity" | "NEGATIVE_INFINITY" => Some("-Infinity"),
        _ => None,
    }
}

fn float(text: &str) -> Option<String> {
    let finite =
        || text.trim().parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number.to_string());
    not_a_number(text).map(str::to_owned).or_else(finite)
}

/// Text that is JSON is taken as that, since Canal and Debezium send JSON columns inside strings.
fn json<'a>(value: &Value<'a>) -> Cow<'a, str> {
    let mut cursor = Cursor::new(&value.text);
    if value.kind == Kind::Text && cursor.skip().and_then(|_| cursor.finish()).is_ok() {
        return value.text.clone();
    }
    let mut out = Vec::new();
    value.push_json(&mut out);
    String::from_utf8_lossy(&out).into_owned().into()
}

fn is_zero_date(text: &str) -> bool {
    let is_zero = |part| text.get(part).is_some_and(|digits: &str| digits.bytes().all(|digit| digit == b'0'));
    let is_date = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..])
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:. TZ+".contains(&byte));
    is_date && (is_zero(0..4) || is_zero(5..7) || is_zero(8..10))
}

fn temporal<'a>(value: &Value<'a>, kind: Kind, zone: &TimeZone) -> Option<Cow<'a, str>> {
    if matches!(&*value.text, "infinity" | "-infinity") {
        return Some(value.text.clone());
    }
    if value.kind.is_number() {
        return None;
    }
    // Debezium's ISO mode marks even plain dates with a Z.
    let text = value.text.strip_suffix('Z').filter(|date| date.len() == 10).unwrap_or(&value.text);
    let pieces = Pieces::parse(text).ok()?;
    let wall = pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN));
    let offset = pieces.to_numeric_offset();
    if kind == Kind::Instant {
        let utc = to_utc(wall, offset.unwrap_or_else(|| offset_at_wall_time(zone, wall)))?;
        return Some((format_timestamp(utc) + "+00").into());
    }
    let is_canonical = offset.is_none() && text.as_bytes().get(4) == Some(&b'-') && text.len() == value.text.len();
    let wall = offset.map_or(Some(wall), |offset| from_utc(to_utc(wall, offset)?, zone))?;
    match kind {
        Kind::Date if is_canonical && text.len() == 10 => Some(value.text.clone()),
        Kind::Date => (wall.time() == Time::MIN).then(|| wall.date().to_string().into()),
        _ if is_canonical && matches!(text.as_bytes(), [.., b' ', _, _, b':', _, _, b':', b'0'..=b'5', _]) => {
            Some(value.text.clone())
        }
        _ => Some(format_timestamp(wall).into()),
    }
}

/// Shifts on the calendar, because jiff's instants end a day before the much used `9999-12-31`.
fn to_utc(wall: DateTime, offset: Offset) -> Option<DateTime> {
    wall.checked_sub(SignedDuration::from_secs(offset.seconds().into())).ok()
}

fn from_utc(utc: DateTime, zone: &TimeZone) -> Option<DateTime> {
    let offset = zone.to_offset(Offset::UTC.to_timestamp(utc).unwrap_or(Timestamp::MAX));
    utc.checked_add(SignedDuration::from_secs(offset.seconds().into())).ok()
}

/// A time that a clock change skips or repeats is read with the offset from before the change.
fn offset_at_wall_time(zone: &TimeZone, wall: DateTime) -> Offset {
    match zone.to_ambiguous_timestamp(wall).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    }
}

pub fn format_timestamp(wall: DateTime) -> String {
    const PRINTER: jiff::fmt::temporal::DateTimePrinter = jiff::fmt::temporal::DateTimePrinter::new().separator(b' ');
    let micros = wall.subsec_nanosecond() / 1000 * 1000;
    let wall = wall.date().at(wall.hour(), wall.minute(), wall.second(), micros);
    PRINTER.datetime_to_string(&wall)
}

pub fn format_instant(instant: Timestamp) -> String {
    format_timestamp(Offset::UTC.to_datetime(instant)) + "+00"
}

pub fn format_millis(since_epoch: i64) -> String {
    format_instant(Timestamp::from_millisecond(since_epoch).unwrap_or(Timestamp::MAX))
}
