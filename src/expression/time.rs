//! Date and time functions. They see the wall clock of the configured zone, and give NULL for MySQL's zero dates.

use bigdecimal::{RoundingMode, ToPrimitive};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::cast::convert;
use super::number::{Number, integer};
use super::{Outcome, refuse};
use crate::refusal::{Refusal, excerpt};
use crate::value::{Kind, Value, format_timestamp};

/// In microseconds.
pub const SECOND: i64 = 1_000_000;
pub const MILLISECOND: i64 = 1_000;

fn read<T: std::str::FromStr>(value: Value, kind: Kind, zone: &TimeZone) -> Result<Option<T>, Refusal> {
    if value.kind.is_number() {
        let number = excerpt(&value.text);
        return Err(refuse(format!("{number} is a number, not a time: use from_unixtime or from_unix_millis")));
    }
    convert(value, kind, zone)?.map(|time| time.text.parse().map_err(|_| out_of_range(&time))).transpose()
}

fn out_of_range(value: &Value) -> Refusal {
    refuse(format!("{} is outside the range of dates", excerpt(&value.text)))
}

pub fn wall_clock(value: Value, zone: &TimeZone) -> Result<Option<DateTime>, Refusal> {
    read(value, Kind::Timestamp, zone)
}

pub fn date<'a>(value: Value<'a>, zone: &TimeZone) -> Outcome<'a> {
    if value.kind == Kind::Date {
        return Ok(Some(value));
    }
    Ok(wall_clock(value, zone)?.map(|wall| Value::new(Kind::Date, wall.date().to_string())))
}

pub fn field<'a>(value: Value<'a>, zone: &TimeZone, pick: fn(DateTime) -> i64) -> Outcome<'a> {
    Ok(wall_clock(value, zone)?.map(pick).map(integer))
}

pub fn to_unix<'a>(value: Value<'a>, zone: &TimeZone, unit: i64) -> Outcome<'a> {
    let instant: Option<Timestamp> = read(value, Kind::Instant, zone)?;
    Ok(instant.map(|instant| integer(instant.as_microsecond().div_euclid(unit))))
}

pub fn from_unix<'a>(value: Value<'a>, zone: &TimeZone, unit: i64) -> Outcome<'a> {
    let micros = match Number::of(&value)? {
        Number::Integer(count) => count.checked_mul(unit),
        Number::Decimal(count) => (count * unit).with_scale_round(0, RoundingMode::Floor).to_i64(),
    };
    let wall = micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).map(|at| zone.to_datetime(at));
    let wall = wall.filter(|wall| wall.year() > 0).ok_or_else(|| out_of_range(&value))?;
    Ok(Some(Value::new(Kind::Timestamp, format_timestamp(wall))))
}
