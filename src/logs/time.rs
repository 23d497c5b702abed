//! Reads a log's time, and finds its day in the configured zone.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::settings::TimeUnit;
use crate::json;
use crate::refusal::{Reason, Refusal, excerpt};

/// From 1973 to 5138, in milliseconds. The span is a factor of 1,000, so a time fits one unit only.
pub const PLAUSIBLE: Range<i64> = 100_000_000_000..100_000_000_000_000;
const DAY: i64 = 86_400_000;

/// Epoch milliseconds from the JSON of the field at `path`.
#[inline]
pub fn read(raw: &str, unit: TimeUnit, path: &str) -> Result<i64, Refusal> {
    let text = json::text(raw);
    millis(&text, unit).ok_or_else(|| misread(&text, unit, path))
}

#[inline]
fn millis(text: &str, unit: TimeUnit) -> Option<i64> {
    let scale = match unit {
        TimeUnit::Iso8601 => {
            return Some(text.parse::<Timestamp>().ok()?.as_millisecond()).filter(|time| PLAUSIBLE.contains(time));
        }
        TimeUnit::Seconds => -3,
        TimeUnit::Milliseconds => 0,
        TimeUnit::Microseconds => 3,
        TimeUnit::Nanoseconds => 6,
    };
    let time = match text.parse::<i64>() {
        Ok(whole) if scale < 0 => whole.checked_mul(1000)?,
        Ok(whole) => whole / 10_i64.pow(scale as u32),
        Err(_) => {
            let (digits, exponent) = crate::value::parse_decimal(text.trim())?.into_bigint_and_exponent();
            bigdecimal::ToPrimitive::to_i64(&bigdecimal::BigDecimal::new(digits, exponent + scale))?
        }
    };
    PLAUSIBLE.contains(&time).then_some(time)
}

#[cold]
fn misread(text: &str, unit: TimeUnit, path: &str) -> Refusal {
    use TimeUnit::{Iso8601, Microseconds, Milliseconds, Nanoseconds, Seconds};
    let name = |unit: TimeUnit| format!("{unit:?}").to_lowercase();
    let likely = [Seconds, Milliseconds, Microseconds, Nanoseconds, Iso8601]
        .into_iter()
        .find(|&unit| millis(text, unit).is_some());
    let hint = likely.map(|unit| format!("; it looks like {}", name(unit))).unwrap_or_default();
    let message =
        format!("{path} is {}, not a time in {} as logs.fields.time_unit says{hint}", excerpt(text), name(unit));
    Refusal::new(Reason::BadTime, message)
}

/// Numbers days from 1970-01-01.
pub struct Calendar {
    zone: TimeZone,
    /// The last day asked for and times known to lie in it: nearly every log shares its day with the one before.
    recent: (i32, Range<i64>),
}

impl Calendar {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, recent: (0, 0..0) }
    }

    #[inline]
    pub fn day(&mut self, time: i64) -> i32 {
        if !self.recent.1.contains(&time) {
            let instant = Timestamp::from_millisecond(time).unwrap_or_default();
            let offset = i64::from(self.zone.to_offset(instant).seconds()) * 1000;
            let day = (time + offset).div_euclid(DAY);
            let midnight = day * DAY - offset;
            let shift = self.zone.following(instant).next().map_or(i64::MAX, |next| next.timestamp().as_millisecond());
            let began = self.zone.to_timestamp(self.zone.to_datetime(instant).date().to_datetime(civil::Time::MIN));
            let is_plain_day = began.is_ok_and(|began| began.as_millisecond() == midnight);
            self.recent = (day as i32, if is_plain_day { midnight } else { time }..shift.min(midnight + DAY));
        }
        self.recent.0
    }
}
