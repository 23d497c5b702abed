//! Holds changes until the watermark says that all they can join has arrived, and then makes each fact once.
//!
//! A fact depends only on which changes there are and on their times, never on their order of arrival. Emitting on
//! arrival was rejected: an optional side or a newer version of a looked-up row could still come.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::cells::{Cell, match_key};
use super::erased::{self, Erased};
use super::ledger::{Records, Writer};
use super::lookup::LookupTable;
use super::original::Original;
use super::rule::{Join, Rule, Side};
use super::waiting::{Row, Waiting};
use crate::expression::Outcome;
use crate::pipeline::UnreadableState;
use crate::refusal::Refusal;

const PROGRESS: &str = "joins";
const DRIVERS: &str = "/.";

/// The record that says how far the joins are.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Progress {
    pub watermark: i64,
    pub next_number: u64,
    /// Rows numbered below this were there when the input last fell silent.
    pub flushed: u64,
    /// By topic, what `flushed` is for the rules that a pause has kept out of a flush.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub paused: BTreeSet<String>,
    /// By name, for each set of waiting rows that has pages.
    released: BTreeMap<String, i64>,
    filled_lookups: BTreeSet<String>,
}

/// What waits for one rule.
pub struct Held {
    pub drivers: Waiting,
    pub sides: Vec<Waiting>,
}

pub struct Joiner {
    /// Each comes after those whose facts it joins.
    pub rules: Vec<Rule>,
    pub held: Vec<Held>,
    /// For each rule, the rules and joins that take its facts.
    pub followers: Vec<Vec<(usize, usize)>>,
    pub lookups: Vec<LookupTable>,
    pub erased: Erased,
    pub progress: Progress,
    saved: Option<Progress>,
    /// Driving changes of rules that are gone, by topic, until they have been reported.
    pub orphans: Vec<(String, Waiting)>,
    obsolete: Vec<String>,
}

impl Joiner {
    pub fn new(rules: Vec<Rule>, lookups: Vec<LookupTable>) -> Self {
        let held = |rule: &Rule| {
            let side = |join: &Join| Waiting::new(format!("{}/{}", rule.topic, join.name), &join.kept);
            let drivers = Waiting::new(format!("{}{DRIVERS}", rule.topic), &[]);
            Held { drivers, sides: rule.joins.iter().map(side).collect() }
        };
        let (left_out, paused, released, filled_lookups) = Default::default();
        let progress =
            Progress { watermark: i64::MIN, next_number: 0, flushed: 0, left_out, paused, released, filled_lookups };
        let held = rules.iter().map(held).collect();
        let mut followers = vec![Vec::new(); rules.len()];
        for (index, rule) in rules.iter().enumerate() {
            for (place, join) in rule.joins.iter().enumerate() {
                if let Side::Fact(fact) = join.side {
                    followers[fact].push((index, place));
                }
            }
        }
        Self {
            rules,
            held,
            followers,
            lookups,
            erased: Erased::default(),
            progress,
            saved: None,
            orphans: Vec::new(),
            obsolete: Vec::new(),
        }
    }

    /// About how much memory the waiting rows and the look-up tables take.
    pub fn bytes(&self) -> usize {
        let waiting = self.held.iter().flat_map(|held| held.sides.iter().chain([&held.drivers]));
        waiting.map(|waiting| waiting.bytes).chain(self.lookups.iter().map(|lookup| lookup.bytes)).sum()
    }

    /// A late change waits as if it had come on time, so that the rest of its transaction can still meet it.
    pub fn since(&self, time: i64) -> i64 {
        time.max(self.progress.watermark.saturating_add(1))
    }

    fn numbered(&mut self, row: Row) -> Row {
        self.progress.next_number += 1;
        Row { number: self.progress.next_number - 1, ..row }
    }

    pub fn hold_driver(&mut self, rule: usize, time: i64, original: Rc<Original>, change: u32) {
        let row =
            Row { time, since: self.since(time), is_owed: true, change, original: Some(original), ..Row::default() };
        let row = self.numbered(Row { is_unjudged: self.is_frozen(rule), ..row });
        self.held[rule].drivers.insert(row);
    }

    pub fn hold_side(&mut self, rule: usize, join: usize, row: Row) {
        let row = self.numbered(row);
        self.held[rule].sides[join].insert(row);
    }

    pub fn save(&mut self, writer: &mut Writer) {
        std::mem::take(&mut self.obsolete).iter().for_each(|name| writer.remove(name));
        self.erased.save(writer);
        self.progress.released.clear();
        let orphans = self.orphans.iter_mut().map(|(_, drivers)| drivers);
        for waiting in all_waiting(&mut self.held).chain(orphans) {
            waiting.save(writer);
            self.progress.released.extend(waiting.has_pages().then(|| (waiting.name.clone(), waiting.released)));
        }
        self.lookups.iter_mut().for_each(|lookup| lookup.save(writer));
        let filled = self.lookups.iter().filter(|lookup| lookup.has_had_row);
        self.progress.filled_lookups = filled.map(LookupTable::prefix).collect();
        if self.saved.as_ref() != Some(&self.progress) {
            writer.write_json(PROGRESS, self.saved.insert(self.progress.clone()));
        }
    }

    pub fn restore(&mut self, mut records: Records) -> Result<(), UnreadableState> {
        self.saved = records.take_json(PROGRESS)?;
        self.progress = self.saved.clone().unwrap_or_else(|| self.progress.clone());
        let mut released = self.progress.released.clone();
        for waiting in all_waiting(&mut self.held) {
            waiting.restore(&mut records, released.remove(&waiting.name).unwrap_or(i64::MIN))?;
        }
        for (name, released) in released {
            let Some(topic) = name.strip_suffix(DRIVERS) else { continue };
            let mut drivers = Waiting::new(name.clone(), &[]);
            drivers.restore(&mut records, released)?;
            self.orphans.push((topic.into(), drivers));
        }
        for lookup in &mut self.lookups {
            lookup.restore(&mut records)?;
            lookup.has_had_row |= self.progress.filled_lookups.contains(&lookup.prefix());
        }
        self.erased.restore(&mut records)?;
        self.obsolete = records.left_over();
        Ok(())
    }

    /// Whether a state record's key is of a kind that is written here.
    pub fn owns(key: &[u8]) -> bool {
        [PROGRESS, "rows/", "lookup/", erased::PREFIX].iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    }
}

fn all_waiting(held: &mut [Held]) -> impl Iterator<Item = &mut Waiting> {
    held.iter_mut().flat_map(|held| held.sides.iter_mut().chain([&mut held.drivers]))
}

impl Join {
    /// What the join keeps of a row, or `None` if its key is NULL. A value that cannot be read is kept as unknown, so
    /// that the fact which needs it is refused, not written without it.
    pub fn keep<'a>(
        &'a self,
        zone: &jiff::tz::TimeZone,
        read: impl Fn(&str) -> Outcome<'a>,
        refused: &mut Option<Refusal>,
    ) -> Result<Option<Row>, Refusal> {
        let key = self.side_key.iter().map(|part| part.evaluate(zone, &mut |index| read(&part.columns()[index].name)));
        let Some(key) = match_key(key)? else { return Ok(None) };
        let mut cell = |name: &String| {
            read(name).map(Cell::Known).unwrap_or_else(|refusal| {
                refused.get_or_insert(refusal);
                Cell::Unknown
            })
        };
        Ok(Some(Row { key: key.into(), cells: self.kept.iter().map(&mut cell).collect(), ..Row::default() }))
    }
}
