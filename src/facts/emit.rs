//! Makes the facts of one driving change: a row for each combination of the rows that it joins, all or none.

use std::rc::Rc;

use super::cells::{Cells, match_key};
use super::joiner::Joiner;
use super::original::Original;
use super::output;
use super::rule::Rule;
use super::term::{Inputs, Term};
use super::waiting::Row;
use crate::changes::Change;
use crate::counts::Counter;
use crate::dead_letter::Scope;
use crate::gate::{Gate, Phase};
use crate::outbox::Outbox;
use crate::record::Record;
use crate::refusal::{Reason, Refusal};

const MAX_ROWS: usize = 100_000;

pub struct Driver<'a> {
    pub rule: usize,
    pub change: &'a Change<'a>,
    pub record: &'a Record<'a>,
    pub time: i64,
    pub since: i64,
}

/// For each join, the rows that match. An optional join with none gives NULLs.
pub type Matches<'a> = Vec<Vec<&'a Row>>;

/// A fact as a later rule's join keeps it: the rule, the join and the row.
pub type Passed = (usize, usize, Row);

fn key_of<'a>(terms: &'a [Term], inputs: Inputs<'a>) -> Result<Option<String>, Refusal> {
    match_key(terms.iter().map(|term| term.value(inputs)))
}

impl Joiner {
    pub fn inputs<'a>(&'a self, driver: &Driver<'a>, others: &'a [Option<&'a Cells>]) -> Inputs<'a> {
        let (table, change) = (&self.rules[driver.rule].selection.table, driver.change);
        Inputs { table, change, time: change.time.or(driver.record.timestamp), others }
    }

    pub fn matches(&self, driver: &Driver) -> Result<Matches<'_>, Refusal> {
        let sides = self.rules[driver.rule].joins.iter().zip(&self.held[driver.rule].sides);
        let matching = sides.map(|(join, side)| {
            let times = driver.time.saturating_sub(join.before)..=driver.time.saturating_add(join.after);
            let key = key_of(&join.own_key, self.inputs(driver, &[]))?;
            Ok(key.map_or(Vec::new(), |key| side.matching(&key, times)))
        });
        matching.collect()
    }

    /// Leaves out the combinations whose required rows are all numbered below `written_below`: they have gone out.
    pub fn emit(
        &self,
        driver: &Driver,
        matches: &Matches,
        written_below: Option<u64>,
        outbox: &mut Outbox,
    ) -> Result<Vec<Passed>, Refusal> {
        let rule = &self.rules[driver.rule];
        let count = matches.iter().fold(1, |count: usize, rows| count.saturating_mul(rows.len().max(1)));
        if count > MAX_ROWS {
            return Err(Refusal::new(Reason::TooManyElements, format!("its joins give over {MAX_ROWS} rows")));
        }
        let (mut passed, mut missed, mut muted) = (Vec::new(), Vec::new(), 0);
        let own_phase = outbox.gate.phase(&rule.topic, driver.record.origin);
        outbox.all_or_nothing(|draft| {
            let source = draft.hold(driver.record.origin.to_string().as_bytes());
            for mut combination in 0..count {
                let (mut others, mut is_new, mut phase) = (Vec::new(), written_below.is_none(), own_phase);
                for (join, rows) in rule.joins.iter().zip(matches) {
                    let row = rows.get(combination % rows.len().max(1));
                    combination /= rows.len().max(1);
                    is_new |= !join.is_optional && row.map(|row| row.number) >= written_below;
                    phase = row.filter(|_| !join.is_optional).map_or(phase, |row| row.phase.max(phase));
                    others.push(row.map(|row| &row.cells));
                }
                if !is_new {
                    continue;
                }
                for lookup in &rule.lookups {
                    let (table, key) =
                        (&self.lookups[lookup.table], key_of(&lookup.key, self.inputs(driver, &others))?);
                    let found = table.get(key.as_deref(), driver.time)?;
                    missed.extend((found.is_none() && key.is_some()).then_some(&table.name));
                    others.push(found);
                }
                let inputs = self.inputs(driver, &others);
                let (key, row) = (draft.hold(rule.output.key(inputs)?.as_bytes()), rule.output.row(inputs)?);
                muted += u64::from(!phase.is_within());
                if let Some(topic) = rule.written_to.filter(|_| phase.is_within()) {
                    draft.write(topic, &key, &source, |out| {
                        output::write(&row, out);
                        Ok(())
                    })?;
                }
                self.pass_on((driver, &row), (draft.gate(), phase), &mut passed);
            }
            Ok(())
        })?;
        if muted > 0 {
            outbox.counts.add(Counter::Skipped, "muted", muted);
        }
        missed.into_iter().for_each(|table| outbox.counts.add(Counter::LookupMisses, table.clone(), 1));
        let mut kept = Vec::with_capacity(passed.len());
        for (rule, join, row) in passed {
            match row {
                Ok(row) => kept.push((rule, join, row)),
                Err(refusal) => {
                    let Rule { topic, joins, .. } = &self.rules[rule];
                    let scope = Scope { join: Some(joins[join].name.clone()), is_final: true, ..Scope::default() };
                    outbox.dead_letter_for(driver.record, topic, &refusal, &scope);
                }
            }
        }
        Ok(kept)
    }

    fn pass_on(
        &self,
        (driver, fact): (&Driver, &output::Row),
        (gate, phase): (&Gate, Phase),
        passed: &mut Vec<(usize, usize, Result<Row, Refusal>)>,
    ) {
        let read = |name: &str| {
            let alike = || fact.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            let column = fact.iter().find(|(known, _)| *known == name).or_else(alike);
            Ok(column.and_then(|(_, value)| value.as_ref()).map(|value| value.borrowed()))
        };
        for &(index, place) in &self.followers[driver.rule] {
            let (rule, join) = (&self.rules[index], &self.rules[index].joins[place]);
            let kept = join.keep(&rule.selection.table.zone, read, &mut None).transpose();
            let is_same_cut = gate.span(&rule.topic) == gate.span(&self.rules[driver.rule].topic);
            let timed = |row| Row {
                phase: if is_same_cut { phase } else { gate.phase(&rule.topic, driver.record.origin) },
                time: driver.time,
                since: driver.since,
                is_owed: join.reports_unused,
                original: join.reports_unused.then(|| Rc::new(Original::of(driver.record, 1))),
                ..row
            };
            passed.extend(kept.map(|row| (index, place, row.map(timed))));
        }
    }
}
