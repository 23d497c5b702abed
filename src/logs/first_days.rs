//! Each device's first day.

use super::devices::{Devices, Entry, MAX_DEVICE_BYTES};
use crate::pipeline::{Put, UnreadableState};

/// A state key is this byte and the device's id. The value is the day as four big-endian bytes.
pub const TAG: u8 = b'd';

#[derive(Default)]
pub struct FirstDays {
    days: Devices<4>,
    unsaved: Vec<Entry>,
}

impl FirstDays {
    fn set(&mut self, device: &[u8], known: Option<Entry>, day: i32) -> Entry {
        let entry = known.unwrap_or_else(|| self.days.add(device));
        self.days.set(entry, day.to_be_bytes());
        entry
    }

    /// Notes that a device was seen on `day`, and says whether its claim to be new is false.
    #[inline]
    pub fn is_false_claim(&mut self, device: &[u8], day: i32, claims_new: bool) -> bool {
        let known = self.days.find(device);
        match known.map(|entry| i32::from_be_bytes(self.days.value(entry))) {
            Some(first) if first <= day => claims_new && first < day,
            _ => {
                let entry = self.set(device, known, if claims_new { day } else { day - 1 });
                self.unsaved.push(entry);
                false
            }
        }
    }

    pub fn save(&mut self, put: &mut Put) {
        let mut key = vec![TAG];
        for entry in self.unsaved.drain(..) {
            key.truncate(1);
            key.extend_from_slice(self.days.id(entry));
            put(&key, Some(&self.days.value(entry)));
        }
    }

    pub fn restore(&mut self, device: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let day = value
            .filter(|_| device.len() <= MAX_DEVICE_BYTES)
            .and_then(|day| day.try_into().ok())
            .ok_or(UnreadableState)?;
        self.set(device, self.days.find(device), i32::from_be_bytes(day));
        Ok(())
    }
}
