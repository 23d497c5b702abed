//! Recognises changes that a producer sends again at new offsets, by the fingerprints of the latest changes.
//!
//! A dimension also passes over a change that is merely older than its row. A fact cannot: every change is one, in
//! whatever order it comes. So only a change that has been seen is a resend.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::ledger::{self, Records, Writer};
use crate::changes::{Change, Operation, Trace};
use crate::pipeline::UnreadableState;

const PAGES: &str = "seen/";
const PAGE_BYTES: usize = 64 << 10;
const TABLES: &str = "tables";
/// A change that is older than the memory is believed if its table is no more milliseconds ahead than this: a long
/// transaction looks so.
const LONGEST_TRANSACTION: i64 = 3_600_000;
const IS_DELETE: u64 = 1;
const HAS_ROW: u64 = 2;

pub enum Verdict {
    New,
    Resent,
    /// Its table went back to before what is remembered.
    Unknowable,
}

/// A row's table and key, hashed.
#[derive(Clone, Copy)]
pub struct RowKey {
    pub hash: u64,
    /// Whether the key is known to be the table's own, so that no other row has it.
    pub is_unique: bool,
}

#[derive(Clone, Copy)]
struct Mark {
    time: i64,
    fingerprint: u64,
    is_delete: bool,
    /// Only for changes that nothing but a time tells apart.
    row: Option<u64>,
}

impl Mark {
    /// Sorts by the second, so the oldest is first. Three words keep the tree small.
    fn entry(&self) -> [u32; 3] {
        [second(self.time), (self.fingerprint >> 32) as u32, self.fingerprint as u32]
    }
}

fn second(time: i64) -> u32 {
    (time / 1000).clamp(0, u32::MAX.into()) as u32
}

pub struct Resends {
    limit: usize,
    seen: BTreeSet<[u32; 3]>,
    /// The last change of each row.
    last: HashMap<u64, (i64, u64, bool)>,
    /// The latest time of each table.
    tables: BTreeMap<u64, i64>,
    /// The latest second and the number of each stored page.
    pages: BTreeSet<(u32, u64)>,
    next_page: u64,
    /// The latest second and the bytes of each new page.
    unsaved: Vec<(u32, Vec<u8>)>,
}

impl Resends {
    pub fn new(limit: usize) -> Self {
        let (seen, last, tables, pages, unsaved) = Default::default();
        Self { limit, seen, last, tables, pages, next_page: 0, unsaved }
    }

    /// The second before which changes may have been forgotten.
    fn horizon(&self) -> u32 {
        self.seen.first().filter(|_| self.seen.len() >= self.limit).map_or(0, |oldest| oldest[0])
    }

    /// Remembers the change unless it is a resend. `row` is asked only when there is no better evidence.
    pub fn judge(&mut self, change: &Change, table: u64, row: impl FnOnce() -> RowKey) -> Verdict {
        let time = match (change.trace, change.time) {
            (Trace::None, _) => return Verdict::New,
            (Trace::Snapshot { clock }, _) => clock,
            (_, time) => time.unwrap_or(0),
        };
        let row = (change.trace == Trace::Time).then(row);
        let is_delete = change.operation == Operation::Delete;
        let mark = Mark { time, fingerprint: change.fingerprint(), is_delete, row: row.map(|row| row.hash) };
        if self.seen.contains(&mark.entry()) && row.is_none_or(|row| self.cannot_recur(&mark, change.operation, row)) {
            return Verdict::Resent;
        }
        if change.operation != Operation::Snapshot {
            let latest = self.tables.entry(table).or_insert(time);
            *latest = time.max(*latest);
            if time < *latest - LONGEST_TRANSACTION && second(time) < self.horizon() {
                return Verdict::Unknowable;
            }
        }
        self.note(mark);
        self.append(mark);
        Verdict::New
    }

    /// With only a time to go by, a row may really return to the same values within its last second. But it cannot take
    /// the same change twice running, nor be inserted while it exists.
    fn cannot_recur(&self, mark: &Mark, operation: Operation, row: RowKey) -> bool {
        self.last.get(&row.hash).is_some_and(|&(time, fingerprint, is_deleted)| {
            let is_impossible = fingerprint == mark.fingerprint || operation == Operation::Insert && !is_deleted;
            time != mark.time || row.is_unique && is_impossible
        })
    }

    fn note(&mut self, mark: Mark) {
        self.seen.insert(mark.entry());
        if self.seen.len() > self.limit {
            self.seen.pop_first();
        }
        self.last.extend(mark.row.map(|row| (row, (mark.time, mark.fingerprint, mark.is_delete))));
        if self.last.len() > self.limit + self.limit / 2 {
            let seen = &self.seen;
            self.last
                .retain(|_, &mut (time, fingerprint, _)| seen.contains(&Mark { time, fingerprint, ..mark }.entry()));
        }
    }

    /// A page holds big-endian words. Each change has its time with two flags below it, its fingerprint, and if
    /// flagged, its row.
    fn append(&mut self, mark: Mark) {
        if self.unsaved.last().is_none_or(|(_, page)| page.len() + 24 > PAGE_BYTES) {
            // Pages that are forgotten already need never be written.
            let horizon = self.horizon();
            self.unsaved.retain(|(latest, _)| *latest >= horizon);
            self.unsaved.push((0, Vec::with_capacity(PAGE_BYTES)));
        }
        let Some((latest, page)) = self.unsaved.last_mut() else { return };
        let flags = u64::from(mark.is_delete) * IS_DELETE + u64::from(mark.row.is_some()) * HAS_ROW;
        let words = [(mark.time as u64) << 2 | flags, mark.fingerprint].into_iter().chain(mark.row);
        page.extend(words.flat_map(u64::to_be_bytes));
        *latest = second(mark.time).max(*latest);
    }

    pub fn save(&mut self, writer: &mut Writer) {
        if self.unsaved.is_empty() {
            return;
        }
        for (latest, page) in std::mem::take(&mut self.unsaved) {
            writer.write(&ledger::numbered(PAGES, self.next_page), &page);
            self.pages.insert((latest, self.next_page));
            self.next_page += 1;
        }
        let kept = self.pages.split_off(&(self.horizon(), 0));
        for (_, page) in std::mem::replace(&mut self.pages, kept) {
            writer.remove(&ledger::numbered(PAGES, page));
        }
        writer.write_json(TABLES, &self.tables);
    }

    /// Whether a state record's key is of a kind that is written here.
    pub fn owns(key: &[u8]) -> bool {
        [PAGES, TABLES].iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    }

    pub fn restore(&mut self, records: &mut Records) -> Result<(), UnreadableState> {
        self.tables = records.take_json(TABLES)?.unwrap_or_default();
        for (number, page) in records.take(PAGES) {
            let (mut words, mut latest) = (page.as_chunks().0.iter().map(|word| u64::from_be_bytes(*word)), 0);
            while let Some(head) = words.next() {
                let mut next = || words.next().ok_or(UnreadableState);
                let (time, fingerprint) = ((head >> 2) as i64, next()?);
                let row = (head & HAS_ROW != 0).then(next).transpose()?;
                self.note(Mark { time, fingerprint, is_delete: head & IS_DELETE != 0, row });
                latest = latest.max(second(time));
            }
            let number: u64 = number.parse().map_err(|_| UnreadableState)?;
            self.pages.insert((latest, number));
            self.next_page = number.saturating_add(1);
        }
        Ok(())
    }
}
