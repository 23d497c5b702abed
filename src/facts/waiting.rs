//! Rows that wait for the watermark: the driving changes of one rule, or one side of a join.
//!
//! They are stored in pages, in order of arrival, and a page is deleted once all its rows have gone. A record for each
//! row was rejected: it writes two messages for every row, also for the many that come and go between two commits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::cells::Cells;
use super::ledger::{self, Records, Writer};
use super::original::Original;
use crate::gate::Phase;
use crate::pipeline::UnreadableState;

const PAGE_ROWS: usize = 256;
/// What the three trees spend on a row, about.
const ROW_BYTES: usize = 256;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Row {
    /// Counts arrivals, across all rules.
    pub number: u64,
    pub time: i64,
    /// Its wait is measured from here: its time or, if it came late, the watermark that it met.
    pub since: i64,
    /// Whether leaving as it is, with no fact made of it, would be a loss to report.
    pub is_owed: bool,
    /// It came while its rule was paused, so the rule has yet to say whether it wants it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unjudged: bool,
    /// Of a joined row, for the rule that joins it.
    #[serde(default, skip_serializing_if = "Phase::is_within")]
    pub phase: Phase,
    /// Which of the original's changes it is.
    pub change: u32,
    pub key: Box<str>,
    pub cells: Cells,
    #[serde(skip)]
    pub original: Option<Rc<Original>>,
}

impl Row {
    fn bytes(&self) -> usize {
        ROW_BYTES + self.key.len() + self.cells.bytes() + self.original.as_ref().map_or(0, |original| original.share())
    }

    fn place(&self) -> (u64, i64, u64) {
        (xxh3_64(self.key.as_bytes()), self.time, self.number)
    }

    pub fn came_late(&self) -> bool {
        self.since > self.time
    }

    pub fn shares_original(&self, other: &Self) -> bool {
        self.original.as_ref().zip(other.original.as_ref()).is_some_and(|(one, other)| Rc::ptr_eq(one, other))
    }
}

#[derive(Deserialize, Serialize)]
struct Page<'a> {
    columns: Cow<'a, [String]>,
    originals: Vec<Cow<'a, Original>>,
    /// Each with the index of its original.
    rows: Vec<(Cow<'a, Row>, Option<usize>)>,
}

pub struct Waiting {
    pub name: String,
    columns: Vec<String>,
    rows: BTreeMap<u64, Row>,
    by_key: BTreeSet<(u64, i64, u64)>,
    by_age: BTreeSet<(i64, u64)>,
    /// Rows that had waited since this time or before have gone, though their page may still hold them.
    pub released: i64,
    pub bytes: usize,
    /// By its first number, how many rows each stored page has left.
    pages: BTreeMap<u64, usize>,
    stale_pages: BTreeSet<u64>,
    first_unsaved: u64,
}

impl Waiting {
    pub fn new(name: String, columns: &[String]) -> Self {
        Self {
            name,
            columns: columns.to_vec(),
            rows: BTreeMap::new(),
            by_key: BTreeSet::new(),
            by_age: BTreeSet::new(),
            released: i64::MIN,
            bytes: 0,
            pages: BTreeMap::new(),
            stale_pages: BTreeSet::new(),
            first_unsaved: 0,
        }
    }

    pub fn insert(&mut self, mut row: Row) {
        row.since = row.since.max(self.released.saturating_add(1));
        self.bytes += row.bytes();
        if !row.key.is_empty() {
            self.by_key.insert(row.place());
        }
        self.by_age.insert((row.since, row.number));
        self.rows.insert(row.number, row);
    }

    pub fn matching(&self, key: &str, times: RangeInclusive<i64>) -> Vec<&Row> {
        let hash = xxh3_64(key.as_bytes());
        let places = self.by_key.range((hash, *times.start(), 0)..=(hash, *times.end(), u64::MAX));
        places.map(|(.., number)| &self.rows[number]).filter(|row| *row.key == *key).collect()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Row> {
        self.by_age.iter().map(|(_, number)| &self.rows[number])
    }

    pub fn has_pages(&self) -> bool {
        !self.pages.is_empty()
    }

    fn page_of(&mut self, number: u64) -> Option<(u64, &mut usize)> {
        let is_saved = number < self.first_unsaved;
        self.pages.range_mut(..=number).next_back().filter(|_| is_saved).map(|(first, left)| (*first, left))
    }

    /// The row has been used or reported.
    pub fn settle(&mut self, number: u64) {
        if self.rows.get_mut(&number).is_some_and(|row| std::mem::take(&mut row.is_owed)) {
            let page = self.page_of(number).map(|(first, _)| first);
            self.stale_pages.extend(page);
        }
    }

    /// Takes out the oldest row, if it has waited since `time` or before.
    pub fn release(&mut self, time: i64) -> Option<Row> {
        self.by_age.first().filter(|(since, _)| *since <= time)?;
        let row = self.take_out(self.by_age.first()?.1)?;
        self.released = row.since;
        Some(row)
    }

    /// Takes out a row before its time, so its page must be written again.
    pub fn remove(&mut self, number: u64) {
        if self.take_out(number).is_some() {
            let page = self.page_of(number).map(|(first, _)| first);
            self.stale_pages.extend(page);
        }
    }

    fn take_out(&mut self, number: u64) -> Option<Row> {
        let row = self.rows.remove(&number)?;
        self.by_age.remove(&(row.since, number));
        self.by_key.remove(&row.place());
        self.bytes -= row.bytes();
        if let Some((first, left)) = self.page_of(number) {
            *left -= 1;
            if *left == 0 {
                self.stale_pages.insert(first);
            }
        }
        Some(row)
    }

    fn prefix(&self) -> String {
        format!("rows/{}/", self.name)
    }

    pub fn save(&mut self, writer: &mut Writer) {
        for first in std::mem::take(&mut self.stale_pages) {
            let rows: Vec<&Row> = self.rows.range(first..).take(self.pages[&first]).map(|(_, row)| row).collect();
            self.write_page(first, &rows, writer);
            if rows.is_empty() {
                self.pages.remove(&first);
            }
        }
        let unsaved: Vec<&Row> = self.rows.range(self.first_unsaved..).map(|(_, row)| row).collect();
        let mut rest = &unsaved[..];
        while !rest.is_empty() {
            let end = (PAGE_ROWS..rest.len()).find(|&at| !rest[at].shares_original(rest[at - 1])).unwrap_or(rest.len());
            self.write_page(rest[0].number, &rest[..end], writer);
            self.pages.insert(rest[0].number, end);
            self.first_unsaved = rest[end - 1].number + 1;
            rest = &rest[end..];
        }
    }

    fn write_page(&self, first: u64, rows: &[&Row], writer: &mut Writer) {
        let mut page = Page { columns: (&self.columns).into(), originals: Vec::new(), rows: Vec::new() };
        for &row in rows {
            if page.rows.last().is_none_or(|(last, _)| !last.shares_original(row)) {
                page.originals.extend(row.original.as_deref().map(Cow::Borrowed));
            }
            page.rows.push((Cow::Borrowed(row), row.original.as_ref().map(|_| page.originals.len() - 1)));
        }
        let name = ledger::numbered(&self.prefix(), first);
        if rows.is_empty() { writer.remove(&name) } else { writer.write_json(&name, &page) }
    }

    pub fn restore(&mut self, records: &mut Records, released: i64) -> Result<(), UnreadableState> {
        self.released = released;
        for (first, stored) in records.take(&self.prefix()) {
            let (page, before): (Page, _) = (ledger::from_json(&stored)?, self.rows.len());
            let originals: Vec<_> = page.originals.into_iter().map(|original| Rc::new(original.into_owned())).collect();
            for (row, original) in page.rows {
                let (row, original) = (row.into_owned(), original.and_then(|index| originals.get(index).cloned()));
                self.first_unsaved = row.number.saturating_add(1);
                if row.since > released {
                    self.insert(Row { original, cells: row.cells.rearranged(&page.columns, &self.columns), ..row });
                }
            }
            self.pages.insert(first.parse().map_err(|_| UnreadableState)?, self.rows.len() - before);
        }
        Ok(())
    }
}
