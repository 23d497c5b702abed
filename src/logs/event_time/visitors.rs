//! Which devices have been a visitor on each of the last few days. A day is let go whole.

use std::collections::BTreeMap;

use super::event::take;
use crate::logs::devices::{Known, MAX_DEVICE_BYTES, SharedDevices, VISIT_DAYS};
use crate::pipeline::{Put, UnreadableState};

/// A key is this byte, the day and a list's number. The value is device ids, each after its length in two bytes.
pub const TAG: u8 = b'v';
/// A list is written again with each addition until it is this long, so that quiet hours do not leave a key a commit.
const LIST_BYTES: usize = 2048;

pub struct Visitors {
    devices: SharedDevices,
    days: BTreeMap<i32, Day>,
    /// Days that were let go since the last save, and how many lists each has stored.
    expired: Vec<(i32, u32)>,
}

#[derive(Default)]
struct Day {
    /// How many lists have been stored.
    stored: u32,
    /// The lists that have changed, then the one that is still growing. The first has the number `first`.
    lists: Vec<Vec<u8>>,
    first: u32,
    is_unsaved: bool,
}

impl Day {
    fn add(&mut self, device: &[u8]) {
        let mut list = self.lists.pop_if(|list| list.len() < LIST_BYTES).unwrap_or_default();
        list.extend_from_slice(&(device.len() as u16).to_be_bytes());
        list.extend_from_slice(device);
        self.lists.push(list);
        self.is_unsaved = true;
    }
}

fn key(day: i32, list: u32) -> Vec<u8> {
    [&[TAG][..], &day.to_be_bytes(), &list.to_be_bytes()].concat()
}

/// The days on which a device was a visitor.
pub fn visits(known: Known) -> impl Iterator<Item = i32> {
    let agos = (0..VISIT_DAYS).filter(move |ago| known.visits >> ago & 1 == 1);
    agos.filter_map(move |ago| Some(known.last_visit? - ago as i32))
}

impl Visitors {
    pub fn new(devices: SharedDevices) -> Self {
        Self { devices, days: BTreeMap::new(), expired: Vec::new() }
    }

    /// Says whether the visit was not known yet.
    fn mark(&self, day: i32, device: &[u8]) -> bool {
        let mut devices = self.devices.borrow_mut();
        let entry = devices.entry(device);
        let known = devices.get(entry);
        let last = known.last_visit.unwrap_or(day);
        let (latest, ago) = (last.max(day), last.max(day).abs_diff(day));
        let visits = known.visits.unbounded_shl(latest.abs_diff(last));
        let is_new = ago < VISIT_DAYS && visits >> ago & 1 == 0;
        if is_new {
            devices.set(entry, Known { last_visit: Some(latest), visits: visits | 1 << ago, ..known });
        }
        is_new
    }

    /// Says whether this is the device's first visit of the day.
    pub fn admit(&mut self, day: i32, device: &[u8]) -> bool {
        let is_first = !self.devices.borrow().is_erased(device) && self.mark(day, device);
        if is_first {
            self.days.entry(day).or_default().add(device);
        }
        is_first
    }

    /// Replaces a day's stored lists by the visitors that are known now.
    pub fn list_again(&mut self, number: i32) {
        let Some(day) = self.days.get_mut(&number) else { return };
        self.expired.push((number, std::mem::take(day).stored));
        let devices = self.devices.borrow();
        let visitors = devices.iter().filter(|(.., known)| visits(*known).any(|visit| visit == number));
        visitors.for_each(|(_, device, _)| day.add(device));
    }

    pub fn expire_before(&mut self, oldest: i32) {
        while let Some(day) = self.days.first_entry().filter(|day| *day.key() < oldest) {
            self.expired.push((*day.key(), day.remove().stored));
        }
    }

    pub fn first_day(&self) -> Option<i32> {
        self.days.keys().next().copied()
    }

    /// Says whether a day has been let go.
    pub fn save(&mut self, put: &mut Put) -> bool {
        let has_expired = !self.expired.is_empty();
        for (day, lists) in self.expired.drain(..) {
            (0..lists).for_each(|list| put(&key(day, list), None));
        }
        for (&number, day) in self.days.iter_mut().filter(|(_, day)| day.is_unsaved) {
            (day.first..).zip(&day.lists).for_each(|(list, ids)| put(&key(number, list), Some(ids)));
            day.stored = day.first + day.lists.len() as u32;
            day.lists = Vec::from_iter(day.lists.pop_if(|list| list.len() < LIST_BYTES));
            (day.first, day.is_unsaved) = (day.stored - day.lists.len() as u32, false);
        }
        has_expired
    }

    pub fn restore(&mut self, mut key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let number = i32::from_be_bytes(take(&mut key).ok_or(UnreadableState)?);
        let list = u32::from_be_bytes(key.try_into().map_err(|_| UnreadableState)?);
        let Some(mut ids) = value else {
            self.days.remove(&number);
            return Ok(());
        };
        let day = self.days.entry(number).or_default();
        day.stored = day.stored.max(list.checked_add(1).ok_or(UnreadableState)?);
        day.first = day.stored;
        while !ids.is_empty() {
            let length = take(&mut ids).map(u16::from_be_bytes).map(usize::from);
            let id = length.filter(|length| *length <= MAX_DEVICE_BYTES).and_then(|length| ids.split_off(..length));
            self.mark(number, id.ok_or(UnreadableState)?);
        }
        Ok(())
    }
}
