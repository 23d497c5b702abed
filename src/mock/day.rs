//! One calendar day in one zone, and how a shop's traffic is spread over it.

use jiff::civil::Date;
use jiff::tz::TimeZone;

const USUAL_LENGTH_MS: i64 = 86_400_000;

/// Traffic in each hour, in percent: quiet at night, with peaks at lunch and in the evening.
const HOURLY_SHARE: [f64; 24] = [
    3.0, 1.5, 1.0, 0.5, 0.5, 1.0, 1.5, 3.0, 4.0, 5.0, 5.5, 5.5, // from midnight
    6.5, 5.5, 5.0, 4.5, 4.5, 4.5, 5.0, 6.5, 8.0, 8.0, 6.0, 4.0, // from noon
];

/// Days since 1970.
pub fn number(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24
}

/// In epoch milliseconds, start included and end excluded.
#[derive(Clone, Copy)]
pub struct Day {
    pub start: i64,
    pub end: i64,
}

impl Day {
    /// The fallbacks serve the two ends of the calendar, and a date that the zone skipped.
    pub fn new(date: Date, zone: &TimeZone) -> Self {
        let midnight = |date: Date| Some(zone.to_timestamp(date.into()).ok()?.as_millisecond());
        let start = midnight(date).unwrap_or(number(date) * USUAL_LENGTH_MS);
        let end = date.tomorrow().ok().and_then(midnight).filter(|end| *end > start);
        Self { start, end: end.unwrap_or(start + USUAL_LENGTH_MS) }
    }

    /// When this fraction of the day's traffic has passed.
    pub fn moment(self, fraction: f64) -> i64 {
        let (mut left, mut hours) = (fraction * 100.0, 0.0);
        for share in HOURLY_SHARE {
            hours += (left / share).clamp(0.0, 1.0);
            left -= share;
        }
        (self.start + (hours / 24.0 * (self.end - self.start) as f64) as i64).min(self.end - 1)
    }
}
