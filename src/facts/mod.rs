//! Turns changes of business tables into fact topics. Each fact is written once and is final. A change that one rule
//! cannot use is that rule's dead letter, and the other rules still see it.

mod cells;
mod clock;
mod emit;
mod erased;
mod explain;
mod history;
mod intake;
mod joiner;
mod ledger;
mod letters;
mod lookup;
mod orders;
mod original;
mod output;
mod pause;
mod release;
mod resends;
mod rule;
mod rulebook;
mod selection;
mod settings;
mod term;
#[cfg(test)]
mod tests;
mod waiting;

use std::rc::Rc;

use clock::Clock;
use intake::{Intake, Listener};
use joiner::Joiner;
use ledger::Ledger;
use lookup::LookupTable;
use release::Rereader;
use resends::Resends;
pub use rulebook::{RefusedRow, RuleRow};
pub use settings::Settings;

use crate::changes::{Decoded, Decoder, Operation};
use crate::config::{self, Fault};
use crate::counts::Counter;
use crate::merge::Stamp;
use crate::order::Order;
use crate::outbox::Outbox;
use crate::pipeline::{Gauges, Pace, Pipeline, Put, Tick, UnreadableState};
use crate::record::Record;
use crate::refusal::Refusal;
use crate::sources::Router;
use crate::watermark;

/// Rows for a look-up table from outside the topic, each a JSON object.
pub struct Fill {
    pub lookup: String,
    /// The file or table, for messages.
    pub place: String,
    pub rows: Vec<String>,
}

pub struct Facts {
    joiner: Joiner,
    refused_rows: Vec<RefusedRow>,
    /// In the order of the router's patterns.
    listeners: Vec<Listener>,
    router: Router,
    decoder: Decoder,
    rereader: Rereader,
    resends: Resends,
    clock: Clock,
    ledger: Ledger,
    fills: Rc<[Fill]>,
    state_bytes: usize,
    max_state_mib: usize,
    /// Why it could not be opened.
    fault: Option<String>,
}

impl Facts {
    /// With the rules of the config alone.
    pub fn new(settings: &config::Settings) -> Result<Self, Fault> {
        Self::with(settings, &[], Rc::default())
    }

    pub fn with(settings: &config::Settings, rows: &[RuleRow], fills: Rc<[Fill]>) -> Result<Self, Fault> {
        let facts = &settings.facts;
        for (key, limit) in [("max_state_mib", facts.max_state_mib), ("remember_changes", facts.remember_changes)] {
            if limit == 0 {
                return Err(Fault::new(key, "it must be at least 1"));
            }
        }
        let (rules, refused_rows) = rulebook::compile(settings, rows)?;
        let lookups = facts.enabled_lookups().map(|(name, table)| {
            LookupTable::new(name, table, settings).map_err(|fault| fault.under(&format!("lookups.{name}")))
        });
        let (rereader, joiner) = (Rereader::new(&rules), Joiner::new(rules, lookups.collect::<Result<_, _>>()?));
        let (listeners, patterns): (_, Vec<_>) = intake::listeners(&joiner, &refused_rows).into_iter().unzip();
        Ok(Self {
            joiner,
            refused_rows,
            listeners,
            router: Router::new(patterns),
            decoder: Decoder::default(),
            rereader,
            resends: Resends::new(facts.remember_changes as usize),
            clock: Clock::new(facts),
            ledger: Ledger::default(),
            fills,
            state_bytes: 0,
            max_state_mib: facts.max_state_mib as usize,
            fault: None,
        })
    }

    pub fn refused_rows(&self) -> &[RefusedRow] {
        &self.refused_rows
    }

    /// Adds a row from outside the topic, as a JSON object, to a look-up table.
    pub fn fill(&mut self, lookup: &str, row: &str) -> Result<(), Refusal> {
        let Joiner { lookups, erased, .. } = &mut self.joiner;
        lookups.iter_mut().find(|table| table.name == lookup).map_or(Ok(()), |table| table.fill(row, erased))
    }

    fn load(&mut self) -> Result<(), String> {
        let restored = self.ledger.assemble().and_then(|mut records| {
            self.resends.restore(&mut records)?;
            self.joiner.restore(records)
        });
        restored.map_err(
            |_| "the facts' state topic has a record that terrace did not write; nothing else may write to it",
        )?;
        for Fill { lookup, place, rows } in &*std::mem::take(&mut self.fills) {
            for (row, number) in rows.iter().zip(1..).filter(|(row, _)| !row.is_empty()) {
                self.fill(lookup, row).map_err(|refusal| {
                    format!("cannot fill the look-up table {lookup} from row {number} of {place}: {}", refusal.message)
                })?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, time: i64, outbox: &mut Outbox) {
        self.joiner.report_orphans(outbox);
        if time > self.joiner.progress.watermark {
            self.joiner.advance(time, &mut self.rereader, outbox);
            self.state_bytes = self.joiner.bytes();
        }
    }
}

impl Pipeline for Facts {
    const NAME: &str = "facts";
    /// The decoded changes borrow from the record, so only a record that no rule reads is done with: this is its time.
    type Parsed = Option<Option<i64>>;

    fn outputs(&self) -> Vec<&str> {
        self.joiner.rules.iter().filter(|rule| rule.written_to.is_some()).map(|rule| &*rule.topic).collect()
    }

    fn parse(&mut self, record: &Record) -> (Stamp, Self::Parsed) {
        let mut is_wanted = true;
        let only_header = |table: &_| {
            is_wanted = !self.router.route(table).is_empty();
            false
        };
        let (time, is_change) = match self.decoder.decode(record.value, record.origin.implied_table(), only_header) {
            Ok(Decoded::OtherTable { time }) => (time, true),
            _ => (None, false),
        };
        self.clock.expect(record.lane, time);
        (Stamp::of_arrival(time), (is_change && !is_wanted).then_some(time))
    }

    fn process(&mut self, record: &Record, parsed: Self::Parsed, outbox: &mut Outbox) {
        outbox.counts.one(Counter::Read, "");
        self.clock.take(record.lane);
        let mut routed = None;
        let wanted = |table: &_| !routed.insert((self.router.route(table), intake::table_hash(table))).0.is_empty();
        let decoded = match parsed {
            Some(time) => Ok(Decoded::OtherTable { time }),
            None => self.decoder.decode(record.value, record.origin.implied_table(), wanted),
        };
        let mut time = None;
        match (decoded, routed) {
            (Ok(Decoded::Changes(changes)), Some((routed, table))) => {
                let Self { joiner, resends, refused_rows, listeners, .. } = self;
                let intake = Intake { joiner, resends, refused_rows, record, table, outbox };
                intake.take(&changes, routed.iter().map(|&index| listeners[index]));
                self.state_bytes = self.joiner.bytes();
                match changes.last().filter(|change| change.operation != Operation::Snapshot) {
                    Some(live) => time = live.time.or(record.timestamp),
                    None => self.clock.hear_snapshot(),
                }
            }
            (Ok(Decoded::OtherTable { time: other }), _) => {
                outbox.counts.one(Counter::Skipped, "other_table");
                time = other;
            }
            (Ok(Decoded::Changes(_)), None) => outbox.counts.one(Counter::Skipped, "other_table"),
            (Ok(Decoded::Skipped(what)), _) => outbox.counts.one(Counter::Skipped, what),
            (Err(refusal), _) => outbox.dead_letter(record, Self::NAME, &refusal),
        }
        if let Some(time) = time {
            self.clock.observe(record, time, self.state_bytes);
            self.advance(self.clock.reached(), outbox);
        }
    }

    fn obey(&mut self, order: &Order, outbox: &mut Outbox) {
        self.carry_out(order, outbox);
    }

    fn keeps_time(&self) -> bool {
        !self.joiner.orphans.is_empty() || self.state_bytes > 0 || self.joiner.rules.iter().any(rule::Rule::waits)
    }

    fn open(&mut self, lanes: &[String]) {
        self.fault = self.load().err();
        self.state_bytes = self.joiner.bytes();
        self.clock.open(lanes, self.state_bytes);
    }

    fn pace(&self) -> Pace {
        match &self.fault {
            Some(fault) => Pace::Stop(fault.clone()),
            None if self.state_bytes >> 20 >= self.max_state_mib => Pace::Stop(format!(
                "the waiting rows and look-up tables of the facts have reached facts.max_state_mib = {}; nothing has been \
                 dropped, so raise it or shorten the joins' intervals, and start again",
                self.max_state_mib
            )),
            None if self.clock.is_paused() => Pace::Pause,
            None => Pace::Go,
        }
    }

    fn gauges(&self) -> Gauges {
        Gauges { state_bytes: self.state_bytes, ..self.clock.watermark.gauges() }
    }

    fn refused_rules(&self) -> Vec<(&str, &str)> {
        let paused = self.joiner.progress.paused.iter().map(|rule| (&**rule, "it is paused; see `terrace resume`"));
        self.refused_rows.iter().map(|row| (&*row.topic, &*row.cause)).chain(paused).collect()
    }

    fn tick(&mut self, tick: Tick, outbox: &mut Outbox) -> bool {
        let before = (self.clock.watermark.get(), self.joiner.progress.clone());
        let is_silent = self.clock.tick(tick, self.state_bytes);
        self.advance(self.clock.reached(), outbox);
        if is_silent {
            self.joiner.flush(&mut self.rereader, outbox);
        }
        before.0 != self.clock.watermark.get() || before.1 != self.joiner.progress
    }

    fn finish(&mut self, outbox: &mut Outbox) {
        self.advance(i64::MAX, outbox);
    }

    fn save(&mut self, put: &mut Put) {
        // What was restored only in part must not replace the whole.
        if self.fault.is_none() {
            self.clock.watermark.save(put);
            let mut writer = self.ledger.writer(put);
            self.resends.save(&mut writer);
            self.joiner.save(&mut writer);
        }
    }

    fn is_lasting(key: &[u8]) -> bool {
        ["lookup/", erased::PREFIX].iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    }

    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        match key {
            [watermark::TAG, name @ ..] => self.clock.watermark.restore(name, value)?,
            _ if Resends::owns(key) || Joiner::owns(key) => self.ledger.restore(key, value),
            _ => return Err(UnreadableState),
        }
        Ok(())
    }
}
