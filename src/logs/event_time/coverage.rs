//! From when on the results are whole. Logs that went by while event time was off, or were summed under other
//! settings, would leave a window short or make an entry look like a bounce; such results are withheld.

use serde::{Deserialize, Serialize};

use crate::pipeline::{Put, UnreadableState};

/// The key of the `Coverage`, as JSON.
pub const TAG: u8 = b'c';
/// The key of the `Gap`, whose value is a time in eight big-endian bytes.
pub const GAP_TAG: u8 = b'g';
/// How many logs it takes to tell the present from a wrong clock.
const SAMPLE: usize = 33;

/// The highest time of any log that went by with event time off.
#[derive(Default)]
pub struct Gap {
    until: Option<i64>,
    is_unsaved: bool,
}

impl Gap {
    #[inline]
    pub fn extend_to(&mut self, time: i64) {
        if Some(time) > self.until {
            (self.until, self.is_unsaved) = (Some(time), true);
        }
    }

    pub fn take(&mut self) -> Option<i64> {
        self.is_unsaved = self.until.is_some();
        self.until.take()
    }

    pub fn save(&mut self, put: &mut Put) {
        if std::mem::take(&mut self.is_unsaved) {
            put(&[GAP_TAG], self.until.map(i64::to_be_bytes).as_ref().map(|until| &until[..]));
        }
    }

    pub fn restore(&mut self, value: Option<&[u8]>) -> Result<(), UnreadableState> {
        self.until = value.map(<[u8; 8]>::try_from).transpose().map_err(|_| UnreadableState)?.map(i64::from_be_bytes);
        Ok(())
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Coverage {
    /// The settings that the open windows were summed under.
    definition: String,
    /// Bounces of entries up to this time are withheld.
    bounces_after: Option<i64>,
    /// Windows that start by this time are withheld.
    windows_after: Option<i64>,
    /// Whether those times may still come from a wrong clock.
    is_unchecked: bool,
    /// The first day whose visitors are all still known. Keeping more days does not bring back earlier ones.
    first_day: Option<i32>,
    /// Windows that start by this time may have parts from the shards of an earlier layout.
    parted_until: Option<i64>,
    #[serde(skip)]
    sample: Vec<i64>,
    #[serde(skip)]
    is_unsaved: bool,
}

impl Coverage {
    /// `held_until` is the highest time of what earlier lives have summed or left waiting.
    pub fn open(&mut self, definition: &str, gap: Option<i64>, held_until: i64) {
        let is_redefined = !self.definition.is_empty() && self.definition != definition;
        self.bounces_after = self.bounces_after.max(gap);
        self.windows_after = self.windows_after.max(gap).max(is_redefined.then_some(held_until));
        self.is_unchecked |= gap.is_some() || is_redefined;
        self.is_unsaved = gap.is_some() || self.definition != definition;
        self.definition = definition.into();
    }

    /// A log from further ahead than `max_ahead` would not have counted, so it must not withhold a year of windows.
    #[inline]
    pub fn check(&mut self, time: i64, max_ahead: i64) {
        if !self.is_unchecked {
            return;
        }
        self.sample.push(time);
        if self.sample.len() == SAMPLE {
            let limit = Some(self.sample.select_nth_unstable(SAMPLE / 2).1.saturating_add(max_ahead));
            (self.bounces_after, self.windows_after) = (self.bounces_after.min(limit), self.windows_after.min(limit));
            (self.is_unchecked, self.is_unsaved) = (false, true);
        }
    }

    /// Takes on all that another shard withholds. `reached` is that shard's watermark, if there were several shards.
    pub fn absorb(&mut self, other: &Self, reached: Option<i64>) {
        *self = Self {
            definition: other.definition.clone(),
            bounces_after: self.bounces_after.max(other.bounces_after),
            windows_after: self.windows_after.max(other.windows_after),
            is_unchecked: self.is_unchecked || other.is_unchecked,
            first_day: self.first_day.max(other.first_day),
            parted_until: self.parted_until.max(other.parted_until).max(reached),
            sample: Vec::new(),
            is_unsaved: true,
        };
    }

    pub fn parted_until(&self) -> Option<i64> {
        self.parted_until
    }

    pub fn forget_days_before(&mut self, day: i32) {
        if Some(day) > self.first_day {
            (self.first_day, self.is_unsaved) = (Some(day), true);
        }
    }

    pub fn has_day(&self, day: i32) -> bool {
        Some(day) >= self.first_day
    }

    pub fn has_bounce_at(&self, time: i64) -> bool {
        Some(time) > self.bounces_after
    }

    pub fn has_window_from(&self, start: i64) -> bool {
        Some(start) > self.windows_after
    }

    pub fn save(&mut self, put: &mut Put) {
        if std::mem::take(&mut self.is_unsaved) {
            put(&[TAG], Some(&serde_json::to_vec(self).expect("it holds only text and numbers")));
        }
    }

    pub fn restore(&mut self, value: Option<&[u8]>) -> Result<(), UnreadableState> {
        *self = value.map_or(Ok(Self::default()), serde_json::from_slice).map_err(|_| UnreadableState)?;
        Ok(())
    }
}
