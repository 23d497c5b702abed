//! Says what one change means for one rule, and puts that in the rule's batch.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::batch::{Action, Batch, Description, Place, Staged, Step};
use super::memory::Mark;
use super::rows::{Cell, Row};
use super::{OnDelete, Rule};
use crate::changes::{Change, Declared, Field, Operation, Reading};
use crate::counts::Counter;
use crate::record::Record;
use crate::refusal::{Reason, Refusal};
use crate::value::{Kind, Value};

/// A rule and its place in the input.
pub struct Feed {
    pub rule: Arc<Rule>,
    /// For each column: what the rule declares or, failing that, what an existing table does.
    pub declared: Vec<Declared>,
    /// By lane, the first offset that is new to the table. Empty for files.
    pub start: Vec<i64>,
    pub fill: Option<Fill>,
    pub batch: Batch,
}

/// Input that the table has had already is read again, for the sake of its new columns.
pub struct Fill {
    pub is_filled: Vec<bool>,
    /// By lane, where the table had got to.
    pub until: Vec<i64>,
    pub generation: u32,
}

/// A change and what surrounds it.
pub struct Arrival<'r, 'a> {
    pub change: &'r Change<'a>,
    /// Which of the record's changes it is.
    pub number: usize,
    pub record: &'r Record<'a>,
    pub source: u32,
    pub time: i64,
    pub zone: &'r TimeZone,
}

impl<'a> Arrival<'_, 'a> {
    fn get(&self, column: &str, declared: Declared) -> Result<Field<'a>, Refusal> {
        self.change.get(column, &Reading { declared, zone: self.zone })
    }

    fn old(&self, column: &str, declared: Declared) -> Result<Field<'a>, Refusal> {
        self.change.old(column, &Reading { declared, zone: self.zone })
    }
}

impl Feed {
    pub fn from_beginning(rule: Arc<Rule>) -> Self {
        let declared = rule.columns.iter().map(|column| column.declared).collect();
        Self { declared, start: Vec::new(), fill: None, batch: Batch::new(&rule), rule }
    }

    pub(super) fn is_filling(&self, lane: usize, offset: i64) -> bool {
        self.fill.as_ref().is_some_and(|fill| offset < fill.until[lane])
    }

    pub(super) fn stage(&mut self, arrival: &Arrival) {
        let Arrival { change, record, .. } = arrival;
        if self.batch.places.get(record.lane).is_none_or(|place| place.name.is_empty()) {
            self.batch.places.resize_with(self.batch.places.len().max(record.lane + 1), Place::default);
            self.batch.places[record.lane] = Place::of(record.origin).0;
        }
        let (row, changes) = (self.batch.rows.next_row(), self.batch.changes.len());
        let is_filling = self.is_filling(record.lane, record.origin.offset());
        let Err(refusal) = (if is_filling { self.stage_fill(arrival) } else { self.stage_live(arrival) }) else {
            return;
        };
        self.batch.rows.truncate(row);
        self.batch.changes.truncate(changes);
        // A row with no key was reported when the table first met it.
        if is_filling && refusal.reason == Reason::NoKey {
            return;
        }
        let as_sent =
            self.rule.columns.iter().filter_map(|column| match arrival.get(&column.source, Declared::default()) {
                Ok(Field::Value(value)) => Some((&*column.source, Some(value))),
                Ok(Field::Null | Field::ZeroDate) => Some((&*column.source, None)),
                _ => None,
            });
        let action = if change.operation == Operation::Delete { Action::Remove } else { Action::Put };
        let step = if is_filling { Step::Fill } else { Step::Read };
        let original = Description { ts: arrival.time, change: arrival.number as u32, step }.with_row(action, as_sent);
        self.batch.dead_letter(refusal, Place::of(record.origin), original);
    }

    fn stage_live(&mut self, arrival: &Arrival) -> Result<(), Refusal> {
        let (action, old_key) = match arrival.change.operation {
            Operation::Delete | Operation::Truncate if self.rule.on_delete == OnDelete::Ignore => {
                self.batch.counts.one(Counter::Skipped, "ignored_delete");
                return Ok(());
            }
            Operation::Truncate => (Action::Truncate, None),
            Operation::Delete => (Action::Remove, None),
            operation => {
                let old_key = if operation == Operation::Update { self.old_key(arrival)? } else { None };
                let action = match (self.passes_filter(arrival, old_key.is_some())?, old_key) {
                    (Some(false), _) => Action::Remove,
                    (None, _) => Action::Patch,
                    (_, Some(old_key)) => Action::Move(old_key),
                    _ if operation == Operation::Snapshot => Action::Snapshot,
                    _ if operation == Operation::Insert => Action::Insert,
                    _ => Action::Put,
                };
                (action, old_key)
            }
        };
        let wanted = match action {
            Action::Truncate => 0,
            Action::Remove => self.rule.key_len,
            _ => self.rule.columns.len(),
        };
        let row = self.read_row(arrival, |column| column < wanted)?;
        self.push(action, row, arrival, 0);
        old_key.into_iter().for_each(|old_key| self.push(Action::Remove, old_key, arrival, 0));
        Ok(())
    }

    fn stage_fill(&mut self, arrival: &Arrival) -> Result<(), Refusal> {
        let Some(fill) = self.fill.take() else { return Ok(()) };
        let staged = match arrival.change.operation {
            Operation::Delete | Operation::Truncate => Ok(()),
            _ => self
                .read_row(arrival, |column| fill.is_filled[column])
                .map(|row| self.push(Action::Fill, row, arrival, fill.generation)),
        };
        self.fill = Some(fill);
        staged
    }

    fn push(&mut self, action: Action, row: Row, arrival: &Arrival, generation: u32) {
        let key = (0..self.rule.key_len).filter_map(|column| self.batch.rows.text(row, column));
        let mark = Mark::new(arrival.change, key, generation);
        self.batch.changes.push(Staged {
            action,
            row,
            time: arrival.time,
            mark,
            source: arrival.source,
            lane: arrival.record.lane as u32,
            number: arrival.number as u32,
            offset: arrival.record.origin.offset(),
        });
    }

    fn read_row(&mut self, arrival: &Arrival, is_wanted: impl Fn(usize) -> bool) -> Result<Row, Refusal> {
        let row = self.batch.rows.next_row();
        for (index, column) in self.rule.columns.iter().enumerate() {
            let field = match index {
                _ if !is_wanted(index) => Field::Missing,
                _ if index < self.rule.key_len => {
                    Field::Value(key_part(arrival, &column.source, self.declared[index])?)
                }
                _ => arrival.get(&column.source, self.declared[index])?,
            };
            let cell = match field {
                Field::Value(value) => storable(value, &mut self.batch),
                // A new row has nothing to keep. The count is how a misspelt name shows.
                Field::Missing if is_wanted(index) && arrival.change.operation != Operation::Update => {
                    self.batch.counts.add(Counter::Repaired, format!("absent_column.{}", column.source), 1);
                    Cell::Null
                }
                Field::Missing => Cell::Missing,
                Field::Unavailable => Cell::Unavailable,
                Field::Null => Cell::Null,
                Field::ZeroDate => {
                    self.batch.counts.one(Counter::Repaired, "zero_date");
                    Cell::Null
                }
            };
            self.batch.rows.push(cell);
        }
        Ok(row)
    }

    /// A row that holds the key from before the update, if that was another.
    fn old_key(&mut self, arrival: &Arrival) -> Result<Option<Row>, Refusal> {
        if !self.rule.key().iter().any(|column| arrival.change.may_have_changed(&column.source)) {
            return Ok(None);
        }
        let (mut old_key, mut has_changed) = (Vec::new(), false);
        for (column, &declared) in self.rule.key().iter().zip(&self.declared) {
            let new = key_part(arrival, &column.source, declared)?;
            match arrival.old(&column.source, declared)? {
                Field::Value(old) => {
                    has_changed |= old.text != new.text;
                    old_key.push(old);
                }
                Field::Null | Field::ZeroDate => return Ok(None),
                Field::Missing | Field::Unavailable => old_key.push(new),
            }
        }
        let row = self.batch.rows.next_row();
        let mut parts = old_key.into_iter();
        for _ in self.rule.columns.iter().filter(|_| has_changed) {
            let cell = parts.next().map_or(Cell::Missing, |part| storable(part, &mut self.batch));
            self.batch.rows.push(cell);
        }
        Ok(has_changed.then_some(row))
    }

    /// The keys that a change touches, each as one text: its own, and the one that it had before.
    pub(super) fn keys(&self, arrival: &Arrival) -> Vec<String> {
        let parts = || self.rule.key().iter().zip(&self.declared);
        let new = parts().map(|(column, &declared)| key_part(arrival, &column.source, declared).ok());
        let old = parts().map(|(column, &declared)| match arrival.old(&column.source, declared) {
            Ok(Field::Value(value)) => Some(value),
            _ => key_part(arrival, &column.source, declared).ok(),
        });
        let text = |parts: Vec<Value>| parts.iter().flat_map(|part| [&part.text, "\0"]).collect();
        let keys = [new.collect::<Option<_>>(), old.collect()];
        let mut keys: Vec<String> = keys.into_iter().flatten().map(text).collect();
        keys.dedup();
        keys
    }

    /// For a change whose row does not pass the filter.
    pub(super) fn why_filtered(&self, arrival: &Arrival) -> Option<String> {
        let (filter, declared) = self.rule.filter.as_ref().filter(|_| arrival.change.operation != Operation::Delete)?;
        let read = filter.columns().iter().zip(declared).map(|(column, &declared)| {
            match arrival.get(&column.name, declared) {
                Ok(Field::Value(value)) => (column.name.clone(), Some(value)),
                _ => (column.name.clone(), None),
            }
        });
        Some(crate::explanation::filtered(filter.source(), read))
    }

    /// `None` when the update touches no column that the filter reads, so that the row stays in or stays out.
    fn passes_filter(&self, arrival: &Arrival, has_moved: bool) -> Result<Option<bool>, Refusal> {
        let Some((filter, declared)) = &self.rule.filter else { return Ok(Some(true)) };
        let read = |index: usize| {
            let name = &filter.columns()[index].name;
            match arrival.get(name, declared[index])? {
                Field::Value(value) => Ok(Some(value)),
                Field::Null | Field::ZeroDate => Ok(None),
                Field::Missing if arrival.change.operation != Operation::Update => Ok(None),
                Field::Missing | Field::Unavailable => Err(Refusal::not_carried(name)),
            }
        };
        let is_untouched = |index| read(index).is_err_and(|refusal| refusal.reason == Reason::MissingValue);
        match filter.holds(arrival.zone, &mut { read }) {
            Err(refusal)
                if refusal.reason == Reason::MissingValue && !has_moved && (0..declared.len()).all(is_untouched) =>
            {
                Ok(None)
            }
            verdict => verdict.map(Some),
        }
    }
}

/// A minimal row image has an unchanged key only among the old values.
fn key_part<'a>(arrival: &Arrival<'_, 'a>, column: &str, declared: Declared) -> Result<Value<'a>, Refusal> {
    let field = match arrival.get(column, declared)? {
        Field::Missing => arrival.old(column, declared)?,
        field => field,
    };
    match field {
        Field::Value(value) => Ok(value),
        _ => Err(Refusal::new(Reason::NoKey, "it is part of the key, but is null or missing").in_column(column)),
    }
}

/// PostgreSQL holds no NUL character, in text or in JSON.
#[inline]
pub(super) fn storable(value: Value, batch: &mut Batch) -> Cell {
    let repaired = match value.kind {
        Kind::Text if value.text.as_bytes().contains(&0) => value.text.replace('\0', "\u{fffd}"),
        Kind::Json if value.text.contains(r"\u0000") => {
            value.text.split(r"\\").map(|part| part.replace(r"\u0000", r"\ufffd")).collect::<Vec<_>>().join(r"\\")
        }
        _ => return batch.rows.hold(value.kind, &value.text),
    };
    batch.counts.add(Counter::Repaired, "nul_character", (repaired != value.text).into());
    batch.rows.hold(value.kind, &repaired)
}
