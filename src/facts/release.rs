//! Ends the waits: for good as the watermark passes, or provisionally while the input is silent.

use std::rc::Rc;

use super::emit::{Driver, Matches};
use super::joiner::Joiner;
use super::letters::{Letters, Role};
use super::original::Original;
use super::rule::Rule;
use super::waiting::Row;
use crate::changes::{Change, Decoded, Decoder};
use crate::outbox::Outbox;
use crate::refusal::{Reason, Refusal};
use crate::sources::Router;

/// For how many milliseconds past the longest wait a looked-up row's old versions are kept, for late facts.
const OLD_VERSIONS: i64 = 3_600_000;

/// Reads a waiting change again from its original, so that it is the rule of today that shapes it.
pub struct Rereader {
    decoder: Decoder,
    /// Over the rules' own sources.
    router: Router,
}

impl Rereader {
    pub fn new(rules: &[Rule]) -> Self {
        let router = Router::new(rules.iter().map(|rule| rule.selection.table.pattern.clone()));
        Self { decoder: Decoder::default(), router }
    }

    /// None if the rule has been given another source.
    fn changes<'a>(&mut self, rule: usize, original: &'a Original) -> Vec<Change<'a>> {
        let (record, wanted) = (original.record(), |table: &_| self.router.route(table).contains(&rule));
        match self.decoder.decode(record.value, record.origin.implied_table(), wanted) {
            Ok(Decoded::Changes(changes)) => changes,
            _ => Vec::new(),
        }
    }
}

struct Round<'a> {
    rereader: &'a mut Rereader,
    letters: Letters<'a>,
    /// Whether this is a driving change's last chance.
    is_final: bool,
    /// Whether the change at hand joins a required row that came after the last flush.
    has_new_rows: bool,
}

fn rule_gone() -> Refusal {
    Refusal::new(Reason::BadRule, "the rule was removed or given another source while this change waited")
}

impl Joiner {
    /// Rules come after those whose facts they join, so one pass settles them all.
    pub fn advance(&mut self, watermark: i64, rereader: &mut Rereader, outbox: &mut Outbox) {
        if watermark > self.progress.watermark {
            self.progress.watermark = watermark;
            self.release_due(rereader, outbox);
        }
    }

    pub(super) fn release_due(&mut self, rereader: &mut Rereader, outbox: &mut Outbox) {
        let watermark = self.progress.watermark;
        let behind = |span: i64| if watermark == i64::MAX { watermark } else { watermark.saturating_sub(span) };
        let mut round = Round { rereader, letters: Letters::new(outbox), is_final: true, has_new_rows: false };
        for index in 0..self.rules.len() {
            if self.is_frozen(index) {
                continue;
            }
            let delay = self.rules[index].delay;
            // A rule that waits for nothing holds only what came during a pause.
            let until = if self.rules[index].waits() { behind(delay) } else { i64::MAX };
            let mut due = std::iter::from_fn(|| self.held[index].drivers.release(until)).collect::<Vec<_>>();
            self.resolve(index, &mut due, &mut round);
            let rule = &self.rules[index];
            for (join, side) in rule.joins.iter().zip(&mut self.held[index].sides) {
                while let Some(row) = side.release(behind(delay.saturating_add(join.before))) {
                    round.letters.unused(rule, join, &row);
                }
            }
        }
        if (0..self.rules.len()).any(|rule| self.is_frozen(rule)) {
            return;
        }
        let longest = self.rules.iter().map(|rule| rule.delay).max().unwrap_or(0).saturating_add(OLD_VERSIONS);
        self.lookups.iter_mut().for_each(|lookup| lookup.forget_before(watermark.saturating_sub(longest)));
    }

    /// Writes the rows whose required sides are there, and expires nothing: a stalled source looks just like a quiet one.
    pub fn flush(&mut self, rereader: &mut Rereader, outbox: &mut Outbox) {
        if self.progress.flushed == self.progress.next_number && self.progress.left_out.is_empty() {
            return;
        }
        let mut round = Round { rereader, letters: Letters::new(outbox), is_final: false, has_new_rows: false };
        for index in 0..self.rules.len() {
            if self.is_frozen(index) {
                self.progress.left_out.entry(self.rules[index].topic.clone()).or_insert(self.progress.flushed);
                continue;
            }
            let mut waiting: Vec<Row> = self.held[index].drivers.iter().cloned().collect();
            self.resolve(index, &mut waiting, &mut round);
            self.progress.left_out.remove(&self.rules[index].topic);
            let (rule, held) = (&self.rules[index], &mut self.held[index]);
            waiting.iter().filter(|row| !row.is_owed).for_each(|row| held.drivers.settle(row.number));
            for (join, side) in rule.joins.iter().zip(&mut held.sides).filter(|(join, _)| join.is_optional) {
                let late = side.iter().filter(|row| row.is_owed && row.came_late());
                let late = late.inspect(|row| round.letters.unused(rule, join, row)).map(|row| row.number);
                late.collect::<Vec<_>>().into_iter().for_each(|number| side.settle(number));
            }
        }
        self.progress.flushed = self.progress.next_number;
    }

    pub fn report_orphans(&mut self, outbox: &mut Outbox) {
        let mut letters = Letters::new(outbox);
        for (topic, drivers) in &mut self.orphans {
            let owed = std::iter::from_fn(|| drivers.release(i64::MAX)).filter(|row| row.is_owed);
            owed.for_each(|row| letters.send(topic, Role::Driver, &row, &rule_gone()));
        }
    }

    fn resolve(&mut self, rule: usize, drivers: &mut [Row], round: &mut Round) {
        for drivers in drivers.chunk_by_mut(Row::shares_original) {
            let Some(original) = drivers[0].original.as_ref().map(Rc::clone) else { continue };
            let (record, changes) = (original.record(), round.rereader.changes(rule, &original));
            for row in drivers {
                let driver = |change| Driver { rule, change, record: &record, time: row.time, since: row.since };
                let outcome = match changes.get(row.change as usize).map(driver) {
                    Some(driver) => match row.is_unjudged.then(|| self.rules[rule].selection.wants(driver.change)) {
                        None | Some(Ok(true)) => self.resolve_one(&driver, row.is_owed, round),
                        Some(unwanted) => unwanted.map(|_| true),
                    },
                    None => Err(rule_gone()),
                };
                match outcome {
                    Ok(is_complete) => row.is_owed &= !is_complete,
                    // From here on the letter alone stands for the change, or sending it again could write it twice.
                    Err(refusal) if row.is_owed => {
                        round.letters.send(&self.rules[rule].topic, Role::Driver, row, &refusal);
                        self.held[rule].drivers.remove(row.number);
                    }
                    // A change that has been settled is looked at again, but is reported only for a new row's sake.
                    Err(refusal) if round.has_new_rows => {
                        round.letters.send(&self.rules[rule].topic, Role::SpentDriver, row, &refusal)
                    }
                    Err(_) => {}
                }
                round.has_new_rows = false;
            }
        }
    }

    /// Says whether the change has what it needs.
    fn resolve_one(&mut self, driver: &Driver, is_owed: bool, round: &mut Round) -> Result<bool, Refusal> {
        let rule = &self.rules[driver.rule];
        let flushed = *self.progress.left_out.get(&rule.topic).unwrap_or(&self.progress.flushed);
        let matches = self.matches(driver)?;
        let joins = || rule.joins.iter().zip(&matches);
        if let Some((join, _)) = joins().find(|(join, rows)| !join.is_optional && rows.is_empty()) {
            return if round.is_final { Err(join.unmatched(driver.since > driver.time)) } else { Ok(false) };
        }
        if is_owed {
            check_late(rule, driver, &matches)?;
        }
        round.has_new_rows =
            joins().any(|(join, rows)| !join.is_optional && rows.iter().any(|row| row.number >= flushed));
        let mut used = Vec::new();
        for (place, (join, rows)) in joins().enumerate() {
            used.extend(rows.iter().filter(|row| row.is_owed).map(|row| (place, row.number)));
            let too_late = rows.iter().filter(|row| !is_owed && join.is_optional && row.number >= flushed);
            too_late.for_each(|row| round.letters.send(&rule.topic, Role::Side(join), row, &join.after_its_row()));
        }
        let passed = self.emit(driver, &matches, (!is_owed).then_some(flushed), round.letters.outbox)?;
        used.into_iter().for_each(|(place, number)| self.held[driver.rule].sides[place].settle(number));
        passed.into_iter().for_each(|(rule, join, row)| self.hold_side(rule, join, row));
        Ok(true)
    }
}

/// A change so late that its sides may have expired cannot tell a missing optional side from a forgotten one, unless a
/// required side came late along with it.
fn check_late(rule: &Rule, driver: &Driver, matches: &Matches) -> Result<(), Refusal> {
    let joins = || rule.joins.iter().zip(matches);
    let has_company = || joins().any(|(join, rows)| !join.is_optional && rows.iter().any(|row| row.came_late()));
    let is_too_late = driver.since > driver.time.saturating_add(rule.delay);
    match joins().find(|(_, rows)| is_too_late && rows.is_empty() && !has_company()) {
        Some((join, _)) => Err(join.unmatched(true)),
        None => Ok(()),
    }
}
