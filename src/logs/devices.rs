//! A map from device ids to a few bytes each. Ids are kept whole, packed end to end: a hash alone could confuse two
//! devices, and a string for each would double the memory.

use std::hash::BuildHasher;

use hashbrown::HashTable;

pub const MAX_DEVICE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Devices<const VALUE: usize> {
    /// Each is the value, the id's length, then the id.
    entries: Vec<u8>,
    index: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
}

/// An offset into `entries`.
#[derive(Clone, Copy)]
pub struct Entry(usize);

impl<const VALUE: usize> Devices<VALUE> {
    fn id_in(entries: &[u8], Entry(at): Entry) -> &[u8] {
        let length = u16::from_ne_bytes([entries[at + VALUE], entries[at + VALUE + 1]]);
        &entries[at + VALUE + 2..][..length.into()]
    }

    #[inline]
    pub fn find(&self, id: &[u8]) -> Option<Entry> {
        self.index.find(self.hasher.hash_one(id), |&entry| self.id(entry) == id).copied()
    }

    /// Adds an id that is not there yet, with a value of zeros.
    pub fn add(&mut self, id: &[u8]) -> Entry {
        let Self { entries, index, hasher } = self;
        let entry = Entry(entries.len());
        entries.extend_from_slice(&[0; VALUE]);
        entries.extend_from_slice(&(id.len() as u16).to_ne_bytes());
        entries.extend_from_slice(id);
        index.insert_unique(hasher.hash_one(id), entry, |&entry| hasher.hash_one(Self::id_in(entries, entry)));
        entry
    }

    #[inline]
    pub fn id(&self, entry: Entry) -> &[u8] {
        Self::id_in(&self.entries, entry)
    }

    #[inline]
    pub fn value(&self, Entry(at): Entry) -> [u8; VALUE] {
        std::array::from_fn(|index| self.entries[at + index])
    }

    pub fn set(&mut self, Entry(at): Entry, value: [u8; VALUE]) {
        self.entries[at..at + VALUE].copy_from_slice(&value);
    }
}
