//! Times as people type and read them, in the configured zone.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::config::{Period, Settings, Start};
use crate::error::Error;
use crate::failure::Failure;
use crate::progress::{InputTopic, Progress};

/// A time on the command line.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Instant(Timestamp),
    Wall(DateTime),
}

impl std::str::FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let ago = || Timestamp::now().checked_sub(Period::try_from(text.to_owned()).ok()?.0).ok();
        let instant = text.parse().ok().or_else(ago).map(Self::Instant);
        instant.or_else(|| text.parse().ok().map(Self::Wall)).ok_or_else(|| {
            "write a time such as \"2024-06-15\", \"2024-06-15 08:30\" or \"2024-06-15 00:30Z\", or how long ago, as in \"2h\"".into()
        })
    }
}

impl When {
    /// In epoch milliseconds.
    pub fn millis(self, zone: &TimeZone) -> i64 {
        match self {
            Self::Instant(instant) => instant,
            Self::Wall(wall) => {
                zone.to_timestamp(wall).unwrap_or(if wall.year() > 0 { Timestamp::MAX } else { Timestamp::MIN })
            }
        }
        .as_millisecond()
    }
}

/// A place in some topics: a time, or anything that `start` takes.
#[derive(Clone, Debug)]
pub enum Place {
    Time(When),
    Start(Start),
}

impl std::str::FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Time).or_else(|_| Start::try_from(text.to_owned()).map(Self::Start))
    }
}

impl Place {
    /// Messages call it by `option`.
    pub fn offsets(&self, settings: &Settings, option: &str, topics: &[InputTopic]) -> Result<Progress, Error> {
        let start = match self {
            Self::Time(time) => Start::Time(
                Timestamp::from_millisecond(time.millis(&settings.time_zone).max(1)).unwrap_or(Timestamp::MAX),
            ),
            Self::Start(start) => start.clone(),
        };
        let found = crate::kafka::locate(settings, option, &start, topics).map_err(|failure| match failure {
            Failure::NeedsPerson(cause) => Error::Usage(cause),
            outage => outage.into(),
        });
        Ok(found?.resume(topics, Default::default())?)
    }
}

/// As RFC 3339 has it, with the zone's offset.
pub fn shown(millis: i64, zone: &TimeZone) -> String {
    let instant = Timestamp::from_millisecond(millis).unwrap_or_default();
    format!("{:.3}", instant.display_with_offset(zone.to_offset(instant)))
}

/// Of epoch seconds or milliseconds. From 1973 on, no number can be both.
pub fn epoch_millis(number: i64) -> i64 {
    if number < 100_000_000_000 { number.saturating_mul(1000) } else { number }
}
