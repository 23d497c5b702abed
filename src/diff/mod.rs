//! Compares two bags of JSON values. A first reading counts hashes, and a second keeps only the records that were left
//! over, so memory does not grow with the records' size. Those are paired up, and their differences grouped by field.

mod fields;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use fields::{Fields, Reading};
use hashbrown::HashMap;
use serde::Serialize;

/// How many left-over records of each side are looked into.
const KEPT: usize = 20_000;
/// Among how many records with the same key the nearest is looked for.
const CANDIDATES: usize = 64;
const EXAMPLES: usize = 3;

#[derive(Default)]
pub struct Comparison {
    /// By hash, how many more the left side has.
    surplus: HashMap<u128, i64>,
    kept: [Vec<(Fields, String)>; 2],
    report: Report,
}

/// Pairs are the left side's, then the right side's.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub records: [u64; 2],
    /// Those that have no equal on the other side.
    pub unequal: [u64; 2],
    /// Whether all of those are accounted for below.
    pub is_whole: bool,
    pub fields: BTreeMap<String, Group<Example>>,
    /// Those that have no counterpart either.
    pub alone: [Group<String>; 2],
}

#[derive(Debug, Serialize)]
pub struct Group<T> {
    pub count: u64,
    pub examples: Vec<T>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Example {
    pub key: String,
    /// As JSON. `None` where the field is absent.
    pub values: [Option<String>; 2],
}

impl<T> Default for Group<T> {
    fn default() -> Self {
        Self { count: 0, examples: Vec::new() }
    }
}

impl<T> Group<T> {
    fn add(&mut self, example: T) {
        self.count += 1;
        self.examples.extend((self.examples.len() < EXAMPLES).then_some(example));
    }
}

fn sign(side: usize) -> i64 {
    [1, -1][side]
}

impl Comparison {
    pub fn count(&mut self, side: usize, fields: &Fields) {
        self.report.records[side] += 1;
        *self.surplus.entry(fields.hash()).or_default() += sign(side);
    }

    /// Ends the first reading, and says whether a second is needed.
    pub fn differs(&mut self) -> bool {
        self.surplus.retain(|_, surplus| *surplus != 0);
        for surplus in self.surplus.values() {
            self.report.unequal[usize::from(*surplus < 0)] += surplus.unsigned_abs();
        }
        !self.surplus.is_empty()
    }

    /// With too many left over, the same share of the keys is kept on each side, so that counterparts stay together.
    pub fn keep(&mut self, side: usize, (fields, text): (Fields, &str), key: &[String]) {
        let Some(surplus) = self.surplus.get_mut(&fields.hash()).filter(|surplus| surplus.signum() == sign(side))
        else {
            return;
        };
        *surplus -= sign(side);
        let share = (self.report.unequal[0].max(self.report.unequal[1]) as usize).div_ceil(KEPT);
        let key = fields.key(key);
        let is_chosen = key.is_empty() || (xxhash_rust::xxh3::xxh3_64(key.as_bytes()) as usize).is_multiple_of(share);
        if is_chosen && self.kept[side].len() < 2 * KEPT {
            self.kept[side].push((fields, text.into()));
        }
    }

    /// Records are counterparts if they agree in those fields of `key` that they have.
    pub fn report(self, key: &[String]) -> Report {
        let (mut report, [left, right]) = (self.report, self.kept);
        report.is_whole = [left.len() as u64, right.len() as u64] == report.unequal;
        let mut others = BTreeMap::<String, Vec<(Fields, String)>>::new();
        right.into_iter().rev().for_each(|record| others.entry(record.0.key(key)).or_default().push(record));
        for (fields, text) in left {
            let name = fields.key(key);
            let candidates = others.entry(name.clone()).or_default();
            let recent = candidates.iter().enumerate().rev().take(CANDIDATES);
            let nearest =
                recent.map(|(at, (other, _))| (fields.differences(other).count(), at)).min_by_key(|(count, _)| *count);
            // With no key to go by, only a record that is mostly the same is a counterpart.
            let Some((_, at)) = nearest.filter(|(count, _)| !name.is_empty() || 2 * count <= fields.len()) else {
                report.alone[0].add(text);
                continue;
            };
            let ((other, _), mut seen) = (candidates.remove(at), BTreeSet::new());
            for (path, values) in fields.differences(&other).filter(|(path, _)| seen.insert(*path)) {
                let values = values.map(|value| value.map(String::from));
                report.fields.entry(path.into()).or_default().add(Example { key: name.clone(), values });
            }
        }
        others.into_values().flatten().for_each(|(_, text)| report.alone[1].add(text));
        report
    }
}
