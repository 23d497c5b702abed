//! Plays a run of changes over the rows that they touch, and says what the table must become. Versions of a key never
//! overlap, and only a change of a tracked column opens one.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;

use super::batch::{Action, Batch, Staged};
use super::rows::{Row, Rows};
use super::shape::Column;
use super::{OnDelete, Rule};
use crate::value::Kind;

/// A row of a table, with or without history. Times are epoch milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Version {
    pub row: Row,
    /// `None` is the beginning of time.
    pub from: Option<i64>,
    /// When it was closed. Without history, any time means that the row is deleted.
    pub to: Option<i64>,
    pub number: i32,
}

/// Each list is sorted by key, and they are to be applied in this order.
#[derive(Debug, Default)]
pub struct Writes {
    /// Without history: rows to insert, replace or delete.
    pub merged: Vec<Version>,
    /// More of the same, which the source says are new. They most likely are not in the table, but may be.
    pub inserted: Vec<Version>,
    /// Current versions whose values change in place.
    pub amended: Vec<Version>,
    /// Current versions that end.
    pub closed: Vec<Version>,
    pub added: Vec<Version>,
    /// Changes that made a row without knowing one of its values, and that column.
    pub incomplete: Vec<(usize, usize)>,
}

impl Writes {
    pub fn count(&self) -> usize {
        self.merged.len() + self.inserted.len() + self.amended.len() + self.closed.len() + self.added.len()
    }
}

/// One key's row while the changes play.
struct Slot {
    key: Row,
    needs_stored: bool,
    /// Its latest version in the table.
    stored: Option<Version>,
    latest: Option<Version>,
    is_written: bool,
    begins_with_insert: bool,
}

pub struct Plan {
    range: Range<usize>,
    slots: Vec<Slot>,
    /// For each change of the range, its slot and the slot that it takes unknown values from.
    slots_of: Vec<(u32, u32)>,
    by_key: Vec<u32>,
}

impl Plan {
    /// `range` holds no truncate.
    pub fn new(rule: &Rule, columns: &[Column], batch: &Batch, range: Range<usize>) -> Self {
        let (rows, hasher) = (&batch.rows, foldhash::fast::RandomState::default());
        let key = |row: Row| (0..rule.key_len).map(move |column| rows.text(row, column));
        let hash = |row: Row| key(row).fold(0, |before: u64, part| hasher.hash_one((before, part)));
        let (mut slots, mut known) =
            (Vec::<Slot>::with_capacity(range.len()), HashTable::<u32>::with_capacity(range.len()));
        let mut slot_of = |row: Row, needs_stored: bool, begins_with_insert: bool| {
            let found = known.entry(
                hash(row),
                |&slot| key(slots[slot as usize].key).eq(key(row)),
                |&slot| hash(slots[slot as usize].key),
            );
            let slot = *found.or_insert(slots.len() as u32).get();
            if slot as usize == slots.len() {
                slots.push(Slot {
                    key: row,
                    needs_stored,
                    stored: None,
                    latest: None,
                    is_written: false,
                    begins_with_insert,
                });
            }
            slot
        };
        let slots_of = batch.changes[range.clone()].iter().map(|change| {
            let is_whole = || rows.cells(change.row).iter().all(|cell| cell.is_known());
            // Only a key's first change can depend on the table. Most replace the row, and need no read.
            let needs_stored = match change.action {
                Action::Nothing | Action::Truncate => return (u32::MAX, u32::MAX),
                Action::Put | Action::Insert | Action::Snapshot | Action::Move(_) => !is_whole(),
                Action::Remove => rule.on_delete == OnDelete::Soft,
                Action::Patch | Action::Fill | Action::Import => true,
            };
            let slot = slot_of(
                change.row,
                rule.history || needs_stored,
                matches!(change.action, Action::Insert | Action::Import),
            );
            (slot, if let Action::Move(from) = change.action { slot_of(from, true, false) } else { slot })
        });
        let slots_of = slots_of.collect();
        let mut by_key: Vec<u32> = (0..slots.len() as u32).collect();
        let first = |slot: &u32| rows.text(slots[*slot as usize].key, 0);
        match columns[0].kind {
            Kind::Integer => by_key.sort_by_cached_key(|slot| first(slot).and_then(|text| text.parse::<i64>().ok())),
            _ => by_key.sort_by_cached_key(first),
        }
        Self { range, slots, slots_of, by_key }
    }

    fn to_read(&self) -> impl Iterator<Item = usize> {
        self.by_key.iter().map(|&slot| slot as usize).filter(|&slot| self.slots[slot].needs_stored)
    }

    /// The keys whose latest version `decide` must be given, sorted.
    pub fn keys_to_read(&self) -> Vec<Row> {
        self.to_read().map(|slot| self.slots[slot].key).collect()
    }

    /// `stored` pairs places in `keys_to_read` with versions whose rows are in the batch's `rows`.
    pub fn decide(
        mut self,
        rule: &Rule,
        columns: &[Column],
        batch: &mut Batch,
        stored: Vec<(usize, Version)>,
    ) -> Writes {
        let read: Vec<usize> = self.to_read().collect();
        for (place, version) in stored {
            let slot = &mut self.slots[read[place]];
            (slot.stored, slot.latest) = (Some(version), Some(version));
        }
        let mut writes = Writes::default();
        let mut superseded: Vec<(u32, Version)> = Vec::new();
        for (index, &(own, base)) in self.range.clone().zip(&self.slots_of) {
            let change = batch.changes[index];
            let Some(base) = self.slots.get(base as usize).map(|base| base.latest) else { continue };
            let slot = &mut self.slots[own as usize];
            if change.action == Action::Import && slot.latest.is_some() {
                batch.changes[index].action = Action::Nothing;
                continue;
            }
            let Some(next) = play(rule, columns, &mut batch.rows, &change, slot.latest, base) else { continue };
            if let Some(mut before) = slot.latest.filter(|before| before.number != next.number) {
                before.to = before.to.or(next.from);
                superseded.push((own, before));
            }
            let has_no_base = base.is_none_or(|base| base.to.is_some());
            if has_no_base && let Some(column) = batch.unavailable_column(change.row) {
                writes.incomplete.push((index, column));
            }
            (slot.latest, slot.is_written) = (Some(next), true);
        }
        superseded.sort_by_key(|(slot, _)| *slot);
        for &index in &self.by_key {
            let slot = &self.slots[index as usize];
            let Some(latest) = slot.latest.filter(|_| slot.is_written) else { continue };
            if !rule.history {
                let is_new = slot.begins_with_insert && latest.to.is_none() && rule.on_delete == OnDelete::Remove;
                if is_new { &mut writes.inserted } else { &mut writes.merged }.push(latest);
                continue;
            }
            let own = superseded[superseded.partition_point(|(slot, _)| *slot < index)..]
                .iter()
                .take_while(|(slot, _)| *slot == index);
            for version in own.map(|(_, version)| *version).chain([latest]) {
                match slot.stored.filter(|stored| stored.number == version.number) {
                    None => writes.added.push(version),
                    Some(Version { to: Some(_), .. }) => {}
                    Some(stored) => {
                        writes.amended.extend((stored.row != version.row).then_some(version));
                        writes.closed.extend(version.to.map(|_| version));
                    }
                }
            }
        }
        writes
    }
}

/// A key's latest version after one change, or `None` if nothing changes. Unknown values come from `base`.
fn play(
    rule: &Rule,
    columns: &[Column],
    rows: &mut Rows,
    change: &Staged,
    latest: Option<Version>,
    base: Option<Version>,
) -> Option<Version> {
    let current = latest.filter(|latest| latest.to.is_none());
    // Source clocks go back, but a version cannot end before it began.
    let time = latest.and_then(|latest| latest.to.or(latest.from)).map_or(change.time, |bound| bound.max(change.time));
    let keeps_removed = rule.history || rule.on_delete == OnDelete::Soft;
    let base = match change.action {
        Action::Remove if keeps_removed => return current.map(|current| Version { to: Some(time), ..current }),
        Action::Remove => return Some(Version { row: change.row, to: Some(time), ..Version::default() }),
        Action::Patch | Action::Fill => Some(current?),
        _ => base.filter(|base| base.to.is_none()),
    };
    let is_whole = rows.cells(change.row).iter().all(|cell| cell.is_known());
    let row = base.filter(|_| !is_whole).map_or(change.row, |base| rows.overlay(change.row, base.row));
    if !rule.history {
        return Some(Version { row, ..Version::default() });
    }
    let number = latest.map_or(1, |latest| latest.number + 1);
    let Some(current) = current else {
        let is_timeless = matches!(change.action, Action::Snapshot | Action::Import) && latest.is_none();
        return Some(Version { row, from: (!is_timeless).then_some(time), to: None, number });
    };
    let mut changed = (rule.key_len..columns.len())
        .filter(|&at| !columns[at].is_same(rows.text(row, at), rows.text(current.row, at)))
        .peekable();
    changed.peek()?;
    let opens_version = change.action != Action::Fill && changed.any(|at| rule.columns[at].is_tracked);
    Some(if opens_version { Version { row, from: Some(time), to: None, number } } else { Version { row, ..current } })
}
