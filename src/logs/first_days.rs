//! Each device's first day. Ids are kept whole, packed end to end: a hash alone could confuse two devices, and a
//! string for each would double the memory.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::pipeline::{Put, UnreadableState};

pub const MAX_DEVICE_BYTES: usize = 1024;
/// A state key is this byte and the device's id. The value is the day as four big-endian bytes.
pub const TAG: u8 = b'd';
/// An entry is the day, the id's length, then the id.
const HEAD: usize = 4 + 2;

#[derive(Default)]
pub struct FirstDays {
    entries: Vec<u8>,
    /// Offsets into `entries`.
    index: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
    unsaved: Vec<usize>,
}

fn device_at(entries: &[u8], entry: usize) -> &[u8] {
    let length = u16::from_ne_bytes([entries[entry + 4], entries[entry + 5]]);
    &entries[entry + HEAD..][..length.into()]
}

impl FirstDays {
    /// The offset of a device's entry, and its first day.
    #[inline]
    fn find(&self, device: &[u8]) -> Option<(usize, i32)> {
        let entry =
            *self.index.find(self.hasher.hash_one(device), |&entry| device_at(&self.entries, entry) == device)?;
        Some((entry, i32::from_be_bytes(*self.entries[entry..].first_chunk()?)))
    }

    fn set(&mut self, device: &[u8], known: Option<usize>, day: i32) -> usize {
        let Self { entries, index, hasher, .. } = self;
        let entry = known.unwrap_or_else(|| {
            let entry = entries.len();
            entries.extend_from_slice(&[0; 4]);
            entries.extend_from_slice(&(device.len() as u16).to_ne_bytes());
            entries.extend_from_slice(device);
            index.insert_unique(hasher.hash_one(device), entry, |&entry| hasher.hash_one(device_at(entries, entry)));
            entry
        });
        entries[entry..entry + 4].copy_from_slice(&day.to_be_bytes());
        entry
    }

    /// Notes that a device was seen on `day`, and says whether its claim to be new is false.
    #[inline]
    pub fn is_false_claim(&mut self, device: &[u8], day: i32, claims_new: bool) -> bool {
        match self.find(device) {
            Some((_, first)) if first <= day => claims_new && first < day,
            known => {
                let entry = self.set(device, known.map(|(entry, _)| entry), if claims_new { day } else { day - 1 });
                self.unsaved.push(entry);
                false
            }
        }
    }

    pub fn save(&mut self, put: &mut Put) {
        let mut key = vec![TAG];
        for entry in self.unsaved.drain(..) {
            key.truncate(1);
            key.extend_from_slice(device_at(&self.entries, entry));
            put(&key, Some(&self.entries[entry..entry + 4]));
        }
    }

    pub fn restore(&mut self, device: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let day = value
            .filter(|_| device.len() <= MAX_DEVICE_BYTES)
            .and_then(|day| day.try_into().ok())
            .ok_or(UnreadableState)?;
        self.set(device, self.find(device).map(|(entry, _)| entry), i32::from_be_bytes(day));
        Ok(())
    }
}
