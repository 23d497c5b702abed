//! Recognises changes that a producer sends again at new offsets.
//!
//! Every applied change leaves a short entry in an append-only page. A change that is later than all before it cannot
//! be a resend, so pages are read back only where a batch overlaps the past. A position column in each table was
//! rejected: it dies with a deleted row, cannot be added to a table that is not ours, and tells nothing about
//! Maxwell's transaction ids, which have no order.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::batch::{Action, Batch};
use crate::changes::{Change, Trace};
use crate::counts::Counter;

const PAGE_ENTRIES: usize = 4096;
/// A lower position with a time this much later, in milliseconds, comes from a log that was started afresh.
const LOG_RESET: i64 = 60_000;
/// The key of a truncate, which has no key columns.
pub const EVERY_KEY: u64 = 0;

/// What tells a change from others. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    Position = 0,
    Transaction = 1,
    Snapshot = 2,
    Time = 3,
}

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// Marks compare only within a stream. Its two lowest bits are the evidence.
    stream: u64,
    key: u64,
    identity: u64,
    time: i64,
    /// A log position or, without one, the time. Two halves keep a staged change small.
    order: [u64; 2],
}

fn evidence(stream: u64) -> Evidence {
    [Evidence::Position, Evidence::Transaction, Evidence::Snapshot, Evidence::Time][stream as usize & 3]
}

impl Mark {
    /// A fill reads old changes on purpose, so each `generation` of fills has a memory of its own.
    pub fn new<'a>(change: &Change, key: impl Iterator<Item = &'a str>, generation: u32) -> Option<Self> {
        let (evidence, log, time, position) = match change.trace {
            Trace::Position { log, order } => (Evidence::Position, log, change.time.unwrap_or(0), Some(order)),
            Trace::Transaction => (Evidence::Transaction, 0, change.time?, None),
            Trace::Snapshot { clock } => (Evidence::Snapshot, 0, clock, None),
            Trace::Time => (Evidence::Time, 0, change.time?, None),
            Trace::None => return None,
        };
        let stream = log.wrapping_add(generation.into()) << 2 | evidence as u64;
        let key = crate::erasure::key_hash(key);
        let order = position.map_or([0, time as u64], |order| [(order >> 64) as u64, order as u64]);
        // The time sets a snapshot apart from an earlier one of the same rows.
        Some(Self {
            stream,
            key,
            identity: xxh3_64_with_seed(&time.to_le_bytes(), change.fingerprint() ^ key),
            time,
            order,
        })
    }

    fn write(&self, page: &mut Vec<u8>) {
        let words = [self.key, self.identity, self.time as u64, self.order[0], self.order[1]];
        words[..entry_words(self.stream)].iter().for_each(|word| page.extend_from_slice(&word.to_be_bytes()));
    }

    fn read(stream: u64, entry: &[[u8; 8]]) -> Self {
        let word = |index: usize| entry.get(index).map(|word| u64::from_be_bytes(*word));
        let [key, identity, time] = [0, 1, 2].map(|index| word(index).unwrap_or(0));
        Self { stream, key, identity, time: time as i64, order: [word(3).unwrap_or(0), word(4).unwrap_or(time)] }
    }
}

fn entry_words(stream: u64) -> usize {
    if evidence(stream) == Evidence::Position { 5 } else { 3 }
}

/// The source time and the key's hash of each change in a page.
pub fn changes_in(stream: u64, entries: &[u8]) -> impl Iterator<Item = (i64, u64)> {
    let marks = entries.as_chunks().0.chunks_exact(entry_words(stream)).map(move |entry| Mark::read(stream, entry));
    marks.map(|mark| (mark.time, mark.key))
}

/// For each stream, the highest order that a table has applied.
pub type Highs = BTreeMap<u64, [u64; 2]>;

/// An order as bytes that sort as it does.
fn sortable(order: [u64; 2]) -> Vec<u8> {
    order.iter().flat_map(|half| half.to_be_bytes()).collect()
}

pub struct Page {
    pub stream: u64,
    /// No entry has a higher order.
    pub high: Vec<u8>,
    pub latest_time: i64,
    pub entries: Vec<u8>,
}

/// Judges one batch. Streams are folded into the keys of its maps.
pub struct Recall {
    /// For each key that may have a resend in the batch, its last change that was applied.
    last: HashMap<u64, Option<Applied>>,
    /// For the changes of those keys, the turn in which each was applied.
    seen: HashMap<u64, u64>,
    turn: u64,
    /// Changes up to this source time may be in no page.
    forgotten_to: Option<i64>,
}

#[derive(Clone, Copy)]
struct Applied {
    time: i64,
    order: [u64; 2],
    turn: u64,
}

impl Recall {
    /// Also returns the pages to `absorb` first, in the order they were written: those of each stream that reach an order.
    pub fn new(batch: &Batch, highs: &Highs, forgotten_to: Option<i64>) -> (Self, Vec<(u64, Vec<u8>)>) {
        let (mut from, mut last, mut reached) = (Highs::new(), HashMap::new(), highs.clone());
        let mut identities = HashSet::with_capacity(batch.changes.len());
        for mark in batch.changes.iter().filter_map(|change| change.mark.as_ref()) {
            let overlaps_past = highs.get(&mark.stream).is_some_and(|high| mark.order <= *high);
            if overlaps_past {
                from.entry(mark.stream).and_modify(|from| *from = mark.order.min(*from)).or_insert(mark.order);
            }
            let high = reached.entry(mark.stream).or_insert(mark.order);
            let is_overtaken = match evidence(mark.stream) {
                Evidence::Position => mark.order < *high,
                _ => Some(mark.time) <= forgotten_to,
            };
            *high = mark.order.max(*high);
            if !identities.insert(mark.identity) || overlaps_past || is_overtaken {
                last.extend([(mark.stream ^ mark.key, None), (mark.stream ^ EVERY_KEY, None)]);
            }
        }
        let recall = Self { last, seen: HashMap::new(), turn: 0, forgotten_to };
        (recall, from.into_iter().map(|(stream, order)| (stream, sortable(order))).collect())
    }

    pub fn absorb(&mut self, stream: u64, entries: &[u8]) {
        entries.as_chunks().0.chunks_exact(entry_words(stream)).for_each(|entry| self.note(&Mark::read(stream, entry)));
    }

    fn note(&mut self, mark: &Mark) {
        if let Some(last) = self.last.get_mut(&(mark.stream ^ mark.key)) {
            self.turn += 1;
            *last = Some(Applied { time: mark.time, order: mark.order, turn: self.turn });
            self.seen.insert(mark.stream ^ mark.identity, self.turn);
        }
    }

    fn is_resent(&self, mark: &Mark, high: [u64; 2]) -> bool {
        let last_of = |key: u64| self.last.get(&(mark.stream ^ key)).copied().flatten();
        let seen = self.seen.get(&(mark.stream ^ mark.identity));
        let latest_time = high[1] as i64;
        match (evidence(mark.stream), seen) {
            (Evidence::Position, None) => {
                let mut applied = [mark.key, EVERY_KEY].into_iter().filter_map(last_of);
                applied.any(|last| mark.order < last.order && mark.time <= last.time + LOG_RESET)
            }
            // Older than the memory: if this applied, its remembered successors would be dropped and leave it standing.
            (_, None) => {
                Some(mark.time) <= self.forgotten_to && last_of(mark.key).is_some_and(|last| last.time > mark.time)
            }
            // With only a time to go by, a row may really return to the same values within its last second.
            (Evidence::Time, Some(&turn)) => {
                let is_truncated = last_of(EVERY_KEY).is_some_and(|truncate| truncate.turn >= turn);
                last_of(mark.key).is_some_and(|last| last.time != mark.time) || is_truncated && mark.time < latest_time
            }
            (_, Some(_)) => true,
        }
    }

    /// Takes the resent changes out of the batch, and returns the pages that remember the others.
    pub fn screen(mut self, batch: &mut Batch, highs: &mut Highs) -> Vec<Page> {
        let mut pages: Vec<Page> = Vec::new();
        let mut open: BTreeMap<u64, (usize, [u64; 2])> = BTreeMap::new();
        for change in &mut batch.changes {
            let Some(mark) = change.mark else { continue };
            let high = highs.entry(mark.stream).or_insert(mark.order);
            if mark.order <= *high && self.is_resent(&mark, *high) {
                change.action = Action::Nothing;
                batch.counts.one(Counter::Skipped, "resent");
                continue;
            }
            *high = mark.order.max(*high);
            self.note(&mark);
            let is_full =
                |(page, _): &(usize, _)| pages[*page].entries.len() >= PAGE_ENTRIES * 8 * entry_words(mark.stream);
            if open.get(&mark.stream).is_none_or(is_full) {
                open.insert(mark.stream, (pages.len(), [0, 0]));
                pages.push(Page {
                    stream: mark.stream,
                    high: sortable([0, 0]),
                    latest_time: mark.time,
                    entries: Vec::new(),
                });
            }
            let Some((page, page_high)) = open.get_mut(&mark.stream) else { continue };
            // By time alone, a key's last change must be recalled even when its clock went back.
            let order = if evidence(mark.stream) == Evidence::Time { *high } else { mark.order };
            let page = &mut pages[*page];
            if order > *page_high {
                (*page_high, page.high) = (order, sortable(order));
            }
            page.latest_time = page.latest_time.max(mark.time);
            mark.write(&mut page.entries);
        }
        pages
    }
}
