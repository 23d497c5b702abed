//! Named state records of any size. One that the broker might refuse goes in parts, which commit together.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::pipeline::{Put, UnreadableState};

const PART_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Ledger {
    /// By key, until `assemble`.
    restored: BTreeMap<Vec<u8>, Vec<u8>>,
    /// For the records that have more than one.
    parts: HashMap<String, usize>,
}

/// Restored records by name. Each part of the state takes its own.
pub struct Records(BTreeMap<String, Vec<u8>>);

pub struct Writer<'a, 'p> {
    parts: &'a mut HashMap<String, usize>,
    put: &'a mut Put<'p>,
}

impl Ledger {
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.restored.insert(key.to_vec(), value.to_vec()),
            None => self.restored.remove(key),
        };
    }

    pub fn assemble(&mut self) -> Result<Records, UnreadableState> {
        let mut records = BTreeMap::<String, Vec<u8>>::new();
        for (key, value) in std::mem::take(&mut self.restored) {
            let key = String::from_utf8(key).map_err(|_| UnreadableState)?;
            let Some((name, _)) = key.split_once('\0') else {
                records.insert(key, value);
                continue;
            };
            records.get_mut(name).ok_or(UnreadableState)?.extend(value);
            *self.parts.entry_ref(name).or_insert(1) += 1;
        }
        Ok(Records(records))
    }

    pub fn writer<'a, 'p>(&'a mut self, put: &'a mut Put<'p>) -> Writer<'a, 'p> {
        Writer { parts: &mut self.parts, put }
    }
}

impl Records {
    /// Those whose names start with `prefix`, in order, with the rest of the name.
    pub fn take(&mut self, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let taken = self.0.extract_if(prefix.to_owned().., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].into(), value)).collect()
    }

    pub fn take_json<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, UnreadableState> {
        self.0.remove(name).map(|stored| from_json(&stored)).transpose()
    }

    /// What nothing has taken belongs to rules that are gone.
    pub fn left_over(self) -> Vec<String> {
        self.0.into_keys().collect()
    }
}

pub fn from_json<T: DeserializeOwned>(stored: &[u8]) -> Result<T, UnreadableState> {
    serde_json::from_slice(stored).map_err(|_| UnreadableState)
}

/// A number in a record's name, which sorts as text.
pub fn numbered(prefix: &str, number: u64) -> String {
    format!("{prefix}{number:020}")
}

impl Writer<'_, '_> {
    /// No bytes remove the record.
    pub fn write(&mut self, name: &str, bytes: &[u8]) {
        let (had, mut parts) = (self.parts.remove(name).unwrap_or(1), bytes.chunks(PART_BYTES));
        let count = parts.len();
        (self.put)(name.as_bytes(), parts.next());
        (1..count.max(had)).for_each(|part| (self.put)(format!("{name}\0{part:06}").as_bytes(), parts.next()));
        if count > 1 {
            self.parts.insert(name.into(), count);
        }
    }

    pub fn write_json(&mut self, name: &str, value: &impl Serialize) {
        self.write(name, &serde_json::to_vec(value).expect("state holds only strings, numbers and lists"));
    }

    pub fn remove(&mut self, name: &str) {
        self.write(name, &[]);
    }
}
