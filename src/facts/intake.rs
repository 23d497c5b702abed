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
use super::selection::Selection;
use super::waiting::Row;
use crate::changes::{Change, Field, Table, Trace};
use crate::counts::Counter;
use crate::dead_letter::Scope;
use crate::gate::Phase;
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

impl Listener {
    /// What its dead letters call it: the rule or look-up table, and the join.
    pub fn name<'a>(self, joiner: &'a Joiner, refused: &'a [RefusedRow]) -> (&'a str, Option<&'a str>) {
        match self {
            Self::Lookup(index) => (&joiner.lookups[index].name, None),
            Self::Side { rule, join } => (&joiner.rules[rule].topic, Some(&joiner.rules[rule].joins[join].name)),
            Self::Rule(rule) => (&joiner.rules[rule].topic, None),
            Self::Refused(index) => (&refused[index].topic, None),
        }
    }

    pub fn selection(self, joiner: &Joiner) -> Option<&Selection> {
        match self {
            Self::Rule(rule) => Some(&joiner.rules[rule].selection),
            Self::Side { rule, join } => match &joiner.rules[rule].joins[join].side {
                Side::Table(selection) => Some(selection),
                Side::Fact(_) => None,
            },
            Self::Lookup(_) | Self::Refused(_) => None,
        }
    }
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

/// For each listener, its first refusal and all the changes that it refused.
#[derive(Default)]
struct Refusals(Vec<(Listener, Refusal, Vec<u32>)>);

impl Refusals {
    fn note(&mut self, listener: Listener, change: usize, taken: Result<(), Refusal>) {
        let Err(refusal) = taken else { return };
        match self.0.iter_mut().find(|(other, ..)| *other == listener) {
            Some((.., changes)) => changes.push(change as u32),
            None => self.0.push((listener, refusal, vec![change as u32])),
        }
    }
}

impl Intake<'_> {
    /// A listener gets one dead letter for the record, which holds all its changes.
    pub fn take(mut self, changes: &[Change], listeners: impl Iterator<Item = Listener> + Clone) {
        let (record, original) = (self.record, OnceCell::new());
        let original = || Rc::clone(original.get_or_init(|| Rc::new(Original::of(record, changes.len()))));
        let (mut refusals, mut skipped) = (Refusals::default(), Some("filtered"));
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
                refusals.note(listener, index, taken);
            }
        }
        skipped
            .filter(|_| refusals.0.is_empty())
            .into_iter()
            .for_each(|cause| self.outbox.counts.one(Counter::Skipped, cause));
        self.report(refusals, changes);
    }

    /// Offers one listener the changes that it once refused. They were remembered then, and are no producer's resend.
    pub fn take_again(mut self, changes: &[Change], listener: Listener, scope: &Scope) {
        let original = Rc::new(Original::of(self.record, changes.len()));
        let mut refusals = Refusals::default();
        for (index, change) in changes.iter().enumerate().filter(|(index, _)| scope.covers(*index)) {
            let taken = self.wants(listener, change).and_then(|is_wanted| {
                let time = self.time_of(change);
                if !is_wanted || !self.joiner.make_way(listener, (change, index), self.record, time)? {
                    self.outbox.counts.one(Counter::Skipped, if is_wanted { "superseded" } else { "filtered" });
                    return Ok(());
                }
                self.give(listener, change, index, &|| original.clone())
            });
            refusals.note(listener, index, taken);
        }
        self.report(refusals, changes);
    }

    fn report(self, refusals: Refusals, changes: &[Change]) {
        for (listener, refusal, refused) in refusals.0 {
            let (name, join) = listener.name(self.joiner, self.refused_rows);
            let scope = Scope {
                changes: if changes.len() > 1 { refused } else { Vec::new() },
                join: join.map(String::from),
                timestamp: self.record.timestamp.filter(|_| changes.iter().any(|change| change.time.is_none())),
                is_final: false,
            };
            self.outbox.dead_letter_for(self.record, name, &refusal, &scope);
        }
    }

    fn wants(&self, listener: Listener, change: &Change) -> Result<bool, Refusal> {
        let (erased, selection) = (&self.joiner.erased, listener.selection(self.joiner));
        match (listener, selection) {
            (Listener::Lookup(table), _) => Ok(!erased.covers_change(&self.joiner.lookups[table].source, change)),
            (_, Some(selection)) if erased.covers_change(&selection.table, change) => Ok(false),
            (Listener::Rule(rule), _) if self.joiner.is_frozen(rule) => Ok(true),
            (_, selection) => selection.map_or(Ok(true), |selection| selection.wants(change)),
        }
    }

    fn time_of(&self, change: &Change) -> i64 {
        change.time.or(self.record.timestamp).unwrap_or_else(|| self.joiner.since(0))
    }

    fn give(
        &mut self,
        listener: Listener,
        change: &Change,
        index: usize,
        original: &impl Fn() -> Rc<Original>,
    ) -> Result<(), Refusal> {
        let (time, joiner, record) = (self.time_of(change), &mut *self.joiner, self.record);
        match listener {
            Listener::Lookup(table) => joiner.lookups[table].apply(change, time)?,
            Listener::Rule(rule) if joiner.rules[rule].waits() || joiner.is_frozen(rule) => {
                joiner.hold_driver(rule, time, original(), index as u32)
            }
            Listener::Rule(rule) => {
                let driver = Driver { rule, change, record, time, since: joiner.since(time) };
                let passed = joiner.emit(&driver, &Vec::new(), None, self.outbox)?;
                passed.into_iter().for_each(|(rule, join, row)| joiner.hold_side(rule, join, row));
            }
            Listener::Side { rule, join } => {
                let phase = self.outbox.gate.phase(&joiner.rules[rule].topic, record.origin);
                return hold_side(joiner, (rule, join), (change, index), (time, phase), original);
            }
            Listener::Refused(row) => return Err(self.refused_rows[row].refusal()),
        }
        Ok(())
    }
}

const UNKNOWABLE: &str = "the producer has gone back to before the changes that are remembered (facts.remember_changes), \
    so this one may have been a fact already";

fn hold_side(
    joiner: &mut Joiner,
    (rule, place): (usize, usize),
    (change, index): (&Change, usize),
    (time, phase): (i64, Phase),
    original: &impl Fn() -> Rc<Original>,
) -> Result<(), Refusal> {
    let (delay, join, since) = (joiner.rules[rule].delay, &joiner.rules[rule].joins[place], joiner.since(time));
    let Side::Table(selection) = &join.side else { return Ok(()) };
    let mut refused = None;
    if let Some(row) = join.keep(&selection.table.zone, |name| selection.table.value(change, name), &mut refused)? {
        let may_have_missed = since > time.saturating_add(delay - join.after);
        let is_owed = refused.is_none() && (join.reports_unused || may_have_missed);
        let original = (is_owed || join.is_optional).then(original);
        joiner.hold_side(rule, place, Row { time, since, is_owed, phase, original, change: index as u32, ..row });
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
