//! Forgets devices for good. Only a hash of each is kept, by which its logs are passed over from then on.

use super::Logs;
use super::devices::{Known, hash_of};
use crate::pipeline::{Put, UnreadableState};

/// A state key is this byte and the hash, in eight big-endian bytes.
pub const TAG: u8 = b'e';

impl Logs {
    pub(super) fn erase(&mut self, hash: u64) {
        if self.devices.borrow_mut().erased.insert(hash) {
            self.newly_erased.push(hash);
        }
    }

    pub(super) fn restore_erased(&mut self, hash: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let hash = u64::from_be_bytes(hash.try_into().map_err(|_| UnreadableState)?);
        self.devices.borrow_mut().erased.extend(value.map(|_| hash));
        Ok(())
    }

    /// Clears all that is known of the erased devices, and returns what that was. It reads every device.
    pub(super) fn clear_erased(&mut self) -> Vec<(Vec<u8>, Known)> {
        let mut devices = self.devices.borrow_mut();
        if devices.erased.is_empty() {
            return Vec::new();
        }
        let found =
            devices.iter().filter(|(_, id, known)| *known != Known::default() && devices.erased.contains(&hash_of(id)));
        let found: Vec<_> = found.map(|(entry, id, known)| (entry, id.to_vec(), known)).collect();
        found.iter().for_each(|(entry, ..)| devices.set(*entry, Known::default()));
        found.into_iter().map(|(_, id, known)| (id, known)).collect()
    }

    pub(super) fn save_erased(&mut self, put: &mut Put) {
        if self.newly_erased.is_empty() {
            return;
        }
        self.newly_erased.drain(..).for_each(|hash| put(&[&[TAG][..], &hash.to_be_bytes()].concat(), Some(b"1")));
        for (device, known) in self.clear_erased() {
            put(&[&[super::first_days::TAG][..], &device].concat(), None);
            self.event_time.iter_mut().for_each(|event_time| event_time.forget_visits(known));
        }
    }
}
