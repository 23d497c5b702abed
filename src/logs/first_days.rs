//! Each device's first day, kept for ever or until the device has been away for a set time.

use super::devices::{Entry, Known, MAX_DEVICE_BYTES, SharedDevices};
use crate::config::Period;
use crate::pipeline::{Put, UnreadableState};

/// A state key is this byte and the device's id. The value is the first day and, where devices expire, the day on which
/// it was last seen, as four big-endian bytes each.
pub const TAG: u8 = b'd';
const DAY: i64 = 86_400_000;
/// Today is the earliest day on which this many logs in a row reached Kafka, so that no wrong clock expires anyone.
const WITNESSES: u32 = 1000;

pub struct FirstDays {
    devices: SharedDevices,
    unsaved: Vec<Entry>,
    expiry: Option<Expiry>,
}

struct Expiry {
    days: i32,
    /// How many logs have been heard on what day it is, and the earliest day that they gave.
    heard: (u32, i32),
    today: Option<i32>,
    swept_on: Option<i32>,
}

impl Expiry {
    fn hear(&mut self, arrived: i64) -> i32 {
        let day = (arrived / DAY) as i32;
        self.heard = (self.heard.0 + 1, self.heard.1.min(day));
        if self.heard.0 == WITNESSES {
            (self.today, self.heard) = (Some(self.heard.1), (0, i32::MAX));
        }
        day.max(self.today.unwrap_or(day))
    }
}

impl FirstDays {
    pub fn new(devices: SharedDevices, expiry: Option<Period>) -> Self {
        let days = expiry.map(|period| (period.millis() / DAY) as i32);
        let expiry = days.map(|days| Expiry { days, heard: (0, i32::MAX), today: None, swept_on: None });
        Self { devices, unsaved: Vec::new(), expiry }
    }

    #[inline]
    fn update(&mut self, device: &[u8], change: impl FnOnce(Known) -> Known) -> Known {
        let mut devices = self.devices.borrow_mut();
        let entry = devices.entry(device);
        let before = devices.get(entry);
        let after = change(before);
        if after != before {
            devices.set(entry, after);
            self.unsaved.push(entry);
        }
        before
    }

    /// Notes that a device was seen on `day`, and says whether its claim to be new is false.
    #[inline]
    pub fn is_false_claim(&mut self, device: &[u8], day: i32, arrived: Option<i64>, claims_new: bool) -> bool {
        let seen = self.expiry.as_mut().zip(arrived).map(|(expiry, arrived)| expiry.hear(arrived));
        let before = self.update(device, |known| Known {
            first_day: known.first_day.filter(|first| *first <= day).or(Some(day - i32::from(!claims_new))),
            last_seen: seen.and(seen.max(known.last_seen)),
            ..known
        });
        claims_new && before.first_day.is_some_and(|first| first < day)
    }

    /// The earlier day holds, so neither the order nor a second import matters.
    pub fn import(&mut self, device: &[u8], day: i32) {
        if !self.devices.borrow().is_erased(device) {
            self.update(device, |known| Known { first_day: Some(known.first_day.unwrap_or(day).min(day)), ..known });
        }
    }

    /// Takes over a device from another shard.
    pub fn adopt(&mut self, device: &[u8], Known { first_day, last_seen, .. }: Known) {
        self.update(device, |known| Known { first_day, last_seen, ..known });
    }

    /// Once a day, expires the devices that have been away too long. Says whether it looked.
    fn sweep(&mut self) -> bool {
        let Some(Expiry { days, today: Some(today), swept_on, .. }) = &mut self.expiry else { return false };
        if swept_on.replace(*today) == Some(*today) {
            return false;
        }
        let mut devices = self.devices.borrow_mut();
        let is_due =
            |known: &Known| known.first_day.is_some() && known.last_seen.is_none_or(|seen| *today - seen > *days);
        let swept = self.unsaved.len();
        self.unsaved.extend(devices.iter().filter(|(.., known)| is_due(known)).map(|(entry, ..)| entry));
        for &entry in &self.unsaved[swept..] {
            let known = devices.get(entry);
            // One that has not been seen since expiry was turned on counts from today.
            devices
                .set(entry, known.last_seen.map_or(Known { last_seen: Some(*today), ..known }, |_| Known::default()));
        }
        true
    }

    /// Says whether devices may have expired.
    pub fn save(&mut self, put: &mut Put) -> bool {
        let (has_swept, devices, mut key) = (self.sweep(), self.devices.borrow(), vec![TAG]);
        for entry in std::mem::take(&mut self.unsaved) {
            key.truncate(1);
            key.extend_from_slice(devices.id(entry));
            let Known { first_day, last_seen, .. } = devices.get(entry);
            let days = [first_day, last_seen].map(|day| day.unwrap_or(0).to_be_bytes());
            put(&key, first_day.map(|_| days[..1 + usize::from(last_seen.is_some())].as_flattened()));
        }
        has_swept
    }

    pub fn restore(&mut self, device: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let mut devices = self.devices.borrow_mut();
        let day = |bytes: &[u8; 4]| Some(i32::from_be_bytes(*bytes));
        let (first_day, last_seen) = match value.map(<[u8]>::as_chunks) {
            _ if device.len() > MAX_DEVICE_BYTES => return Err(UnreadableState),
            Some(([first], [])) => (day(first), None),
            Some(([first, seen], [])) => (day(first), day(seen)),
            Some(_) => return Err(UnreadableState),
            None => {
                devices.find(device).into_iter().for_each(|entry| devices.set(entry, Known::default()));
                return Ok(());
            }
        };
        let entry = devices.entry(device);
        let known = devices.get(entry);
        devices.set(entry, Known { first_day, last_seen, ..known });
        Ok(())
    }
}
