//! Offers the changes of one record to all that listen to their table: rules, joins and look-ups.

use std::cell::OnceCell;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::emit::Driver;
use super::joiner::Joiner;
use super::original::Original;
use super::resends::{Resends, RowKey, Verdict};
use super::rule::Side;
use super::rulebook::RefusedRow;
use super::waiting::Row;
use crate::changes::{Change, Field, Table, Trace};
use crate::counts::Counter;
use crate::outbox::Outbox;
use crate::record::Record;
use crate::refusal::{Reason, Refusal};
use crate::sources::SourcePattern;

#[derive(Clone, Copy, PartialEq)]
pub enum Listener {
    Lookup(usize),
    Side { rule: usize, join: usize },
    Rule(usize),
    Refused(usize),
}

pub fn listeners(joiner: &Joiner, refused: &[RefusedRow]) -> Vec<(Listener, SourcePattern)> {
    let lookups = joiner.lookups.iter().enumerate();
    let mut all: Vec<_> = lookups.map(|(index, table)| (Listener::Lookup(index), &table.source.pattern)).collect();
    for (index, rule) in joiner.rules.iter().enumerate() {
        all.push((Listener::Rule(index), &rule.selection.table.pattern));
        for (place, join) in rule.joins.iter().enumerate() {
            if let Side::Table(selection) = &join.side {
                all.push((Listener::Side { rule: index, join: place }, &selection.table.pattern));
            }
        }
    }
    all.extend(refused.iter().enumerate().map(|(index, row)| (Listener::Refused(index), &row.unserved)));
    all.into_iter().map(|(listener, pattern)| (listener, pattern.clone())).collect()
}

pub fn table_hash(table: &Table) -> u64 {
    let parts = [table.database.as_deref(), table.schema.as_deref(), Some(&*table.name)];
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.unwrap_or_default().as_bytes(), seed))
}

pub struct Intake<'a> {
    pub joiner: &'a mut Joiner,
    pub resends: &'a mut Resends,
    pub refused_rows: &'a [RefusedRow],
    pub record: &'a Record<'a>,
    pub table: u64,
    pub outbox: &'a mut Outbox,
}

impl Intake<'_> {
    /// A listener gets one dead letter for the record, which holds all its changes.
    pub fn take(mut self, changes: &[Change], listeners: impl Iterator<Item = Listener> + Clone) {
        let (record, original) = (self.record, OnceCell::new());
        let original = || Rc::clone(original.get_or_init(|| Rc::new(Original::of(record, changes.len()))));
        let (mut refusals, mut skipped) = (Vec::new(), Some("filtered"));
        for (index, change) in changes.iter().enumerate() {
            let wishes = listeners.clone().map(|listener| (listener, self.wants(listener, change)));
            let wishes: Vec<_> = wishes.filter(|(_, wish)| *wish != Ok(false)).collect();
            // With only times to go by, a row's unwanted changes help to judge its wanted ones.
            if wishes.is_empty() && change.trace != Trace::Time {
                continue;
            }
            let row = || row_key(self.joiner, self.table, change, listeners.clone());
            let verdict = match self.resends.judge(change, self.table, row) {
                Verdict::New => Ok(()),
                Verdict::Resent => {
                    skipped = skipped.map(|_| "resent");
                    continue;
                }
                Verdict::Unknowable => Err(Refusal::new(Reason::TooLate, UNKNOWABLE)),
            };
            for (listener, wish) in wishes {
                skipped = match listener {
                    Listener::Lookup(_) | Listener::Side { .. } => skipped.map(|_| "kept_for_other_facts"),
                    _ => None,
                };
                let taken = verdict.clone().and(wish).and_then(|_| self.give(listener, change, index, &original));
                if refusals.iter().all(|(other, _)| *other != listener) {
                    refusals.extend(taken.err().map(|refusal| (listener, refusal)));
                }
            }
        }
        skipped
            .filter(|_| refusals.is_empty())
            .into_iter()
            .for_each(|cause| self.outbox.counts.one(Counter::Skipped, cause));
        for (listener, refusal) in refusals {
            let name = match listener {
                Listener::Lookup(index) => &self.joiner.lookups[index].name,
                Listener::Side { rule, .. } | Listener::Rule(rule) => &self.joiner.rules[rule].topic,
                Listener::Refused(index) => &self.refused_rows[index].topic,
            };
            self.outbox.dead_letter(record, name, &refusal);
        }
    }

    fn wants(&self, listener: Listener, change: &Change) -> Result<bool, Refusal> {
        match listener {
            Listener::Lookup(_) | Listener::Refused(_) => Ok(true),
            Listener::Rule(rule) => self.joiner.rules[rule].selection.wants(change),
            Listener::Side { rule, join } => match &self.joiner.rules[rule].joins[join].side {
                Side::Table(selection) => selection.wants(change),
                Side::Fact(_) => Ok(false),
            },
        }
    }

    fn give(
        &mut self,
        listener: Listener,
        change: &Change,
        index: usize,
        original: &impl Fn() -> Rc<Original>,
    ) -> Result<(), Refusal> {
        let (joiner, record) = (&mut *self.joiner, self.record);
        let time = change.time.or(record.timestamp).unwrap_or_else(|| joiner.since(0));
        match listener {
            Listener::Lookup(table) => joiner.lookups[table].apply(change, time)?,
            Listener::Rule(rule) if joiner.rules[rule].waits() => {
                joiner.hold_driver(rule, time, original(), index as u32)
            }
            Listener::Rule(rule) => {
                let driver = Driver { rule, change, record, time, since: joiner.since(time) };
                let passed = joiner.emit(&driver, &Vec::new(), None, self.outbox)?;
                passed.into_iter().for_each(|(rule, join, row)| joiner.hold_side(rule, join, row));
            }
            Listener::Side { rule, join } => return hold_side(joiner, (rule, join), change, time, original),
            Listener::Refused(row) => {
                let message =
                    format!("its row of terrace.table_process_dwd is refused: {}", self.refused_rows[row].cause);
                return Err(Refusal::new(Reason::BadRule, message));
            }
        }
        Ok(())
    }
}

const UNKNOWABLE: &str = "the producer has gone back to before the changes that are remembered (facts.remember_changes), \
    so this one may have been a fact already";

fn hold_side(
    joiner: &mut Joiner,
    (rule, place): (usize, usize),
    change: &Change,
    time: i64,
    original: &impl Fn() -> Rc<Original>,
) -> Result<(), Refusal> {
    let (delay, join, since) = (joiner.rules[rule].delay, &joiner.rules[rule].joins[place], joiner.since(time));
    let Side::Table(selection) = &join.side else { return Ok(()) };
    let mut refused = None;
    if let Some(row) = join.keep(&selection.table.zone, |name| selection.table.value(change, name), &mut refused)? {
        let may_have_missed = since > time.saturating_add(delay - join.after);
        let is_owed = refused.is_none() && (join.reports_unused || may_have_missed);
        let original = (is_owed || join.is_optional).then(original);
        joiner.hold_side(rule, place, Row { time, since, is_owed, original, ..row });
    }
    refused.map_or(Ok(()), Err)
}

/// Envelopes do not all name a table's key. `id` is taken for it, or else the key of the table's first rule.
fn row_key(joiner: &Joiner, table: u64, change: &Change, mut listeners: impl Iterator<Item = Listener>) -> RowKey {
    let reading = crate::changes::Reading { declared: Default::default(), zone: &jiff::tz::TimeZone::UTC };
    let mix = |seed, column: &str| match change.get(column, &reading) {
        Ok(Field::Value(value)) => Some(xxh3_64_with_seed(value.text.as_bytes(), seed)),
        _ => None,
    };
    if let Some(hash) = mix(table, "id") {
        return RowKey { hash, is_unique: true };
    }
    let rule = listeners.find_map(|listener| if let Listener::Rule(rule) = listener { Some(rule) } else { None });
    let hash = rule.and_then(|rule| joiner.rules[rule].output.key_columns().try_fold(table, mix));
    RowKey { hash: hash.unwrap_or(table), is_unique: false }
}
