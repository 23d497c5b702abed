//! What is known of each device, in under 64 bytes for an id of 36. Ids are kept whole, packed end to end: a hash alone
//! could confuse two devices, and a string for each would double the memory.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;

pub const MAX_DEVICE_BYTES: usize = 1024;
/// How many days of visits a device's entry holds.
pub const VISIT_DAYS: u32 = 22;

/// Three days, the visits and the id's length.
const HEAD: usize = 12;
const DAY_BITS: u32 = 21;
const LENGTH_SHIFT: u32 = 3 * DAY_BITS + VISIT_DAYS;
/// Entries fill chunks, since one vector would be copied whole to grow.
const CHUNK: usize = 256 << 10;
/// Entries start at multiples of this, which lets 32 bits reach 16 GiB.
const ALIGN: usize = 4;

/// First days and visitors share one table, so that an id is held once.
pub type SharedDevices = Rc<RefCell<Devices>>;

#[derive(Default)]
pub struct Devices {
    chunks: Vec<Vec<u8>>,
    index: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
    /// The hashes of the devices of which nothing may be kept.
    pub erased: hashbrown::HashSet<u64>,
}

/// It is stored, so its recipe never changes.
#[inline]
pub fn hash_of(device: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(device)
}

/// Holds until the next `retain`.
#[derive(Clone, Copy)]
pub struct Entry(u32);

/// Days count from 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Known {
    pub first_day: Option<i32>,
    /// Kept only where devices expire.
    pub last_seen: Option<i32>,
    pub last_visit: Option<i32>,
    /// Bit n is a visit n days before the last.
    pub visits: u32,
}

fn head(entry: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..HEAD].copy_from_slice(&entry[..HEAD]);
    u128::from_le_bytes(bytes)
}

#[inline]
fn id(entry: &[u8]) -> &[u8] {
    &entry[HEAD..][..(head(entry) >> LENGTH_SHIFT) as usize]
}

impl Known {
    #[inline]
    fn unpack(head: u128) -> Self {
        let bits = |shift: u32, count: u32| (head >> shift) as u32 & ((1 << count) - 1);
        let day = |place: u32| Some(bits(place * DAY_BITS, DAY_BITS) as i32).filter(|day| *day > 0);
        Self { first_day: day(0), last_seen: day(1), last_visit: day(2), visits: bits(3 * DAY_BITS, VISIT_DAYS) }
    }

    fn pack(self, length: usize) -> [u8; HEAD] {
        let day = |day: Option<i32>, place: u32| {
            day.map_or(0, |day| day.clamp(1, (1 << DAY_BITS) - 1) as u128) << (place * DAY_BITS)
        };
        let visits = u128::from(self.visits & ((1 << VISIT_DAYS) - 1)) << (3 * DAY_BITS);
        let days = day(self.first_day, 0) | day(self.last_seen, 1) | day(self.last_visit, 2);
        let bytes = (days | visits | (length as u128) << LENGTH_SHIFT).to_le_bytes();
        std::array::from_fn(|at| bytes[at])
    }
}

impl Entry {
    #[inline]
    fn place(self) -> (usize, usize) {
        (self.0 as usize * ALIGN / CHUNK, self.0 as usize * ALIGN % CHUNK)
    }

    #[inline]
    fn within(self, chunks: &[Vec<u8>]) -> &[u8] {
        &chunks[self.place().0][self.place().1..]
    }
}

/// Each entry of a chunk, after its offset.
fn entries(chunk: &[u8]) -> impl Iterator<Item = (usize, &[u8], Known)> {
    let next = |at: &usize| Some(at + (HEAD + id(&chunk[*at..]).len()).next_multiple_of(ALIGN));
    let offsets = std::iter::successors(Some(0), move |at| next(at).filter(|at| *at < chunk.len()));
    offsets.map(|at| (at, id(&chunk[at..]), Known::unpack(head(&chunk[at..]))))
}

impl Devices {
    /// A margin below what an `Entry` can address.
    pub const MAX_BYTES: usize = 15 << 30;

    pub fn len(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub fn is_erased(&self, device: &[u8]) -> bool {
        !self.erased.is_empty() && self.erased.contains(&hash_of(device))
    }

    pub fn bytes(&self) -> usize {
        self.chunks.len() * CHUNK + self.index.allocation_size()
    }

    #[inline]
    pub fn find(&self, device: &[u8]) -> Option<Entry> {
        self.index.find(self.hasher.hash_one(device), |&entry| self.id(entry) == device).copied()
    }

    /// Adds the device if it is not there, with nothing known.
    #[inline]
    pub fn entry(&mut self, device: &[u8]) -> Entry {
        self.find(device).unwrap_or_else(|| self.add(device, Known::default()))
    }

    fn add(&mut self, device: &[u8], known: Known) -> Entry {
        if self.index.len() == self.index.capacity() {
            self.reindex(2 * self.index.len().max(8));
        }
        let size = (HEAD + device.len()).next_multiple_of(ALIGN);
        if self.chunks.last().is_none_or(|chunk| chunk.len() + size > CHUNK) {
            self.chunks.push(Vec::with_capacity(CHUNK));
        }
        let last = self.chunks.len() - 1;
        let (at, chunk) = (self.chunks[last].len(), &mut self.chunks[last]);
        chunk.extend_from_slice(&known.pack(device.len()));
        chunk.extend_from_slice(device);
        chunk.resize(at + size, 0);
        let entry = Entry(((last * CHUNK + at) / ALIGN) as u32);
        *self.index.insert_unique(self.hasher.hash_one(device), entry, |_| unreachable!("there is room")).get()
    }

    /// Frees the old index first and reads the ids in order. The table's own growth would hold both, and jump about.
    fn reindex(&mut self, capacity: usize) {
        self.index = HashTable::new();
        let mut index = HashTable::with_capacity(capacity);
        for (entry, device, _) in self.iter() {
            index.insert_unique(self.hasher.hash_one(device), entry, |_| unreachable!("there is room"));
        }
        self.index = index;
    }

    #[inline]
    pub fn id(&self, entry: Entry) -> &[u8] {
        id(entry.within(&self.chunks))
    }

    #[inline]
    pub fn get(&self, entry: Entry) -> Known {
        Known::unpack(head(entry.within(&self.chunks)))
    }

    pub fn set(&mut self, entry: Entry, known: Known) {
        let ((chunk, at), head) = (entry.place(), known.pack(self.id(entry).len()));
        self.chunks[chunk][at..at + HEAD].copy_from_slice(&head);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Entry, &[u8], Known)> {
        self.chunks.iter().enumerate().flat_map(|(number, chunk)| {
            entries(chunk).map(move |(at, id, known)| (Entry(((number * CHUNK + at) / ALIGN) as u32), id, known))
        })
    }

    /// Frees the devices that are not wanted, once they are enough to pay for moving the others.
    pub fn retain(&mut self, is_wanted: impl Fn(&[u8], Known) -> bool) {
        let wanted = self.iter().filter(|(_, id, known)| is_wanted(id, *known)).count();
        if 8 * wanted >= 7 * self.len() {
            return;
        }
        let chunks = std::mem::take(&mut self.chunks);
        self.reindex(wanted);
        for chunk in chunks {
            entries(&chunk)
                .filter(|(_, id, known)| is_wanted(id, *known))
                .for_each(|(_, id, known)| _ = self.add(id, known));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uuid(number: u32) -> String {
        format!("{number:08x}-0000-4000-8000-000000000000")
    }

    #[test]
    fn a_device_with_a_uuid_takes_at_most_64_bytes() {
        let mut devices = Devices::default();
        for number in 0..240_000 {
            devices.entry(uuid(number).as_bytes());
            assert!(number < 100_000 || devices.bytes() <= 64 * devices.len(), "at {number}");
        }
        assert_eq!(devices.len(), 240_000);
    }

    #[test]
    fn devices_stay_apart_through_growing_and_freeing() {
        let known = |number: i32| Known {
            first_day: Some(number + 1),
            last_seen: (number % 2 == 0).then_some(1_157_407),
            last_visit: Some(20_000),
            visits: (1 << VISIT_DAYS) - 1 - number as u32,
        };
        // Each id is the start of the next.
        let name = |number: i32| vec![b'a'; number as usize + 1];
        let mut devices = Devices::default();
        for number in 0..MAX_DEVICE_BYTES as i32 {
            let entry = devices.entry(&name(number));
            devices.set(entry, known(number));
        }
        devices.retain(|_, known| known.last_seen.is_none());
        for number in 0..MAX_DEVICE_BYTES as i32 {
            let found = devices.find(&name(number)).map(|entry| devices.get(entry));
            assert_eq!(found, (number % 2 == 1).then(|| known(number)));
        }
    }
}
