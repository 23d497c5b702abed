//! Finds a column by name without searching a wide row once for each of its columns.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::bad_envelope;
use super::envelope::is_null;
use crate::json::{self, Cursor};
use crate::refusal::Refusal;

/// Up to this width, a search is quicker than building an index.
const NARROW: usize = 32;

#[derive(Clone, Debug)]
pub struct Columns<'a, T> {
    entries: Vec<(Cow<'a, str>, T)>,
    /// Case-blind hashes and their positions, sorted. Built by the first look-up in a wide row.
    index: OnceLock<Box<[(u32, u32)]>>,
}

impl<T> Default for Columns<'_, T> {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl<'a, T> Columns<'a, T> {
    pub fn new(entries: Vec<(Cow<'a, str>, T)>) -> Self {
        Self { entries, index: OnceLock::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.entries.iter().map(|(name, value)| (&**name, value))
    }

    pub fn exact(&self, name: &str) -> Option<&T> {
        self.find(name).filter(|(found, _)| *found == name).map(|(_, value)| value)
    }

    /// The column of that name, or else the only one that differs from it just in ASCII case.
    pub fn find(&self, name: &str) -> Option<(&str, &T)> {
        if self.entries.len() <= NARROW {
            return best_match(self.entries.iter(), name);
        }
        let index = self.index.get_or_init(|| {
            let mut index: Box<[_]> = self.iter().map(|(name, _)| case_blind_hash(name)).zip(0..).collect();
            index.sort_unstable();
            index
        });
        let hash = case_blind_hash(name);
        let alike = index[index.partition_point(|entry| entry.0 < hash)..].iter().take_while(|entry| entry.0 == hash);
        best_match(alike.map(|entry| &self.entries[entry.1 as usize]), name)
    }
}

fn best_match<'c, T>(
    candidates: impl Iterator<Item = &'c (Cow<'c, str>, T)> + Clone,
    name: &str,
) -> Option<(&'c str, &'c T)> {
    let only_alike = || {
        let mut alike = candidates.clone().filter(|entry| entry.0.eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    };
    candidates.clone().find(|entry| entry.0 == name).or_else(only_alike).map(|(name, value)| (&**name, value))
}

/// FNV-1a.
fn case_blind_hash(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193))
}

/// A row as the producer wrote it.
#[derive(Clone, Debug, Default)]
pub struct Row<'a> {
    pub raw: &'a str,
    pub columns: Columns<'a, &'a str>,
}

impl<'a> Row<'a> {
    /// Reads the object that `cursor`, which walks `text`, has peeked at.
    pub fn read(cursor: &mut Cursor<'a>, text: &'a str) -> Result<Self, Refusal> {
        let start = cursor.position();
        let mut entries = Vec::with_capacity(16);
        let mut key = cursor.first_key()?;
        while let Some(name) = key {
            entries.push((name, cursor.raw()?));
            key = cursor.next_key()?;
        }
        Ok(Self { raw: &text[start..cursor.position()], columns: Columns::new(entries) })
    }

    /// Reads the raw value of the envelope's key `key`, which may be null or absent.
    pub fn parse(raw: &'a str, key: &str) -> Result<Option<Self>, Refusal> {
        match raw.as_bytes() {
            [b'{', ..] => Self::read(&mut Cursor::new(raw), raw).map(Some),
            [first, ..] if !is_null(raw) => {
                Err(bad_envelope(format!("\"{key}\" holds {} where a row belongs", json::kind_of(*first))))
            }
            _ => Ok(None),
        }
    }
}
