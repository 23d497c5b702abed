//! The sums of the windows that are still open. Groups past the limit share one row, so that the totals stay right.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;

use super::event::take;
use super::settings;
use crate::pipeline::{Put, UnreadableState};
use crate::shard::Shard;

/// A key is this byte, the window's end and start, and the group. The value is the five sums.
pub const TAG: u8 = b's';
pub const BOUNDS: [&str; 2] = ["window_start", "window_end"];
pub const PART: [&str; 2] = ["shard", "shards"];
pub const MEASURES: [&str; 5] = ["pv_ct", "sv_ct", "uv_ct", "uj_ct", "dur_sum"];

#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub pages: i64,
    pub entries: i64,
    pub visitors: i64,
    pub bounces: i64,
    pub duration: i64,
}

pub struct Windows {
    size: i64,
    max_groups: usize,
    shard: Shard,
    /// The group of all that have no row of their own.
    others: Box<[u8]>,
    /// By end and start.
    open: BTreeMap<(i64, i64), Window>,
    /// The keys of stored rows that have been written out.
    closed: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Window {
    rows: HashMap<Vec<u8>, Row>,
    /// The groups that have changed since the last save.
    unsaved: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Row {
    sums: [i64; 5],
    is_stored: bool,
    is_unsaved: bool,
}

fn key((end, start): (i64, i64), group: &[u8]) -> Vec<u8> {
    [&[TAG][..], &end.to_be_bytes(), &start.to_be_bytes(), group].concat()
}

impl Windows {
    pub fn new(settings: &settings::Windows, shard: Shard, others: &[u8]) -> Self {
        let (size, max_groups) = (settings.size.millis(), settings.max_groups.get() as usize);
        Self { size, max_groups, shard, others: others.into(), open: BTreeMap::new(), closed: Vec::new() }
    }

    /// Says whether the group has a row of its own.
    #[inline]
    pub fn add(&mut self, time: i64, group: &[u8], sums: Sums) -> bool {
        let start = time - time.rem_euclid(self.size);
        let amounts = [sums.pages, sums.entries, sums.visitors, sums.bounces, sums.duration];
        self.add_to((start.saturating_add(self.size), start), group, amounts)
    }

    /// Takes over another shard's part of each open window.
    pub fn absorb(&mut self, other: Self) {
        for (bounds, window) in other.open {
            window.rows.into_iter().for_each(|(group, row)| _ = self.add_to(bounds, &group, row.sums));
        }
    }

    #[inline]
    fn add_to(&mut self, bounds: (i64, i64), group: &[u8], amounts: [i64; 5]) -> bool {
        let Window { rows, unsaved } = self.open.entry(bounds).or_default();
        let has_room = rows.len() < self.max_groups || rows.contains_key(group);
        let is_own = *group == *self.others || has_room && !group.is_empty();
        let group = if is_own { group } else { &self.others };
        let row = rows.entry_ref(group).or_default();
        row.sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum = sum.saturating_add(amount));
        if !std::mem::replace(&mut row.is_unsaved, true) {
            unsaved.push(group.into());
        }
        is_own
    }

    /// Closes the windows that end by `time`, and hands over each row: its window, its key and its JSON. Those that
    /// start by `parted_until` have parts from earlier shards.
    #[inline]
    pub fn close(&mut self, time: i64, parted_until: Option<i64>, mut write: impl FnMut(Range<i64>, &[u8], &[u8])) {
        while let Some(window) = self.open.first_entry().filter(|window| window.key().0 <= time) {
            let ((end, start), window) = window.remove_entry();
            let mut rows = Vec::from_iter(window.rows);
            rows.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
            let (mut name, mut json) = (Vec::new(), Vec::new());
            for (group, row) in rows {
                object(&mut name, |name| name.extend_from_slice(&group));
                object(&mut json, |json| {
                    push_numbers(json, BOUNDS, [start, end]);
                    json.extend_from_slice(&group);
                    push_numbers(json, MEASURES, row.sums);
                    if self.shard.count > 1 || Some(start) <= parted_until {
                        push_numbers(json, PART, [self.shard.index as i64, self.shard.count as i64]);
                    }
                });
                write(start..end, &name, &json);
                self.closed.extend(row.is_stored.then(|| key((end, start), &group)));
            }
        }
    }

    pub fn save(&mut self, put: &mut Put) {
        self.closed.drain(..).for_each(|key| put(&key, None));
        for (&bounds, Window { rows, unsaved }) in &mut self.open {
            for group in unsaved.drain(..) {
                let Some(row) = rows.get_mut(&group) else { continue };
                (row.is_stored, row.is_unsaved) = (true, false);
                put(&key(bounds, &group), Some(row.sums.map(i64::to_be_bytes).as_flattened()));
            }
        }
    }

    pub fn restore(&mut self, mut group: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let number = |bytes: &mut &[u8]| take(bytes).map(i64::from_be_bytes).ok_or(UnreadableState);
        let bounds = (number(&mut group)?, number(&mut group)?);
        let rows = &mut self.open.entry(bounds).or_default().rows;
        if let Some(mut value) = value {
            let mut row = Row { is_stored: true, ..Row::default() };
            row.sums.iter_mut().try_for_each(|sum| number(&mut value).map(|stored| *sum = stored))?;
            rows.insert(group.into(), row);
        } else {
            rows.remove(group);
        }
        if rows.is_empty() {
            self.open.remove(&bounds);
        }
        Ok(())
    }
}

/// Makes `out` an object of the members that `push` adds, each with a comma after it.
fn object(out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>)) {
    out.clear();
    out.push(b'{');
    push(out);
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

fn push_numbers<const N: usize>(out: &mut Vec<u8>, names: [&str; N], numbers: [i64; N]) {
    for (name, number) in names.into_iter().zip(numbers) {
        ["\"", name, "\":", itoa::Buffer::new().format(number), ","]
            .iter()
            .for_each(|part| out.extend_from_slice(part.as_bytes()));
    }
}
