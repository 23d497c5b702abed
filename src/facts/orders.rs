//! Carries out an operator's orders on the facts.

use super::Facts;
use super::intake::{self, Intake, Listener};
use super::joiner::Joiner;
use super::waiting::Row;
use crate::changes::{Change, Decoded};
use crate::counts::Counter;
use crate::dead_letter::Scope;
use crate::order::{Action, Order, Resend};
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;
use crate::record::{Origin, Record};
use crate::refusal::{Reason, Refusal};

impl Facts {
    pub(super) fn carry_out(&mut self, order: &Order, outbox: &mut Outbox) {
        // More orders may be on their way, with the rest of a join.
        self.clock.hear_snapshot();
        match &order.action {
            Action::Resend(resend) => self.resend(resend, &resend.record(order.body), outbox),
            Action::Fill { lookup } => {
                for row in order.body.split(|byte| *byte == b'\n').filter(|row| !row.is_empty()) {
                    // The command has tried the row, so only a config that differs from the command's refuses it.
                    if let Err(refusal) = crate::json::utf8(row).and_then(|row| self.fill(lookup, row)) {
                        let origin = Origin::Kafka { topic: lookup, partition: -1, offset: -1 };
                        let record = Record { origin, lane: usize::MAX, timestamp: None, value: Some(row) };
                        outbox.dead_letter_for(
                            &record,
                            lookup,
                            &refusal,
                            &Scope { is_final: true, ..Scope::default() },
                        );
                    }
                }
            }
            Action::EraseKey { subject, hash } => self.joiner.erase(subject, *hash),
            Action::Pause { rule, is_paused: true } => self.joiner.pause(rule),
            Action::Pause { rule, is_paused: false } => self.joiner.resume(rule, &mut self.rereader, outbox),
            Action::FirstDays | Action::EraseDevice { .. } => {}
        }
        self.state_bytes = self.joiner.bytes();
    }

    fn resend(&mut self, Resend { rule, scope, .. }: &Resend, record: &Record, outbox: &mut Outbox) {
        let mut routed = None;
        let wanted = |table: &_| {
            routed = Some((self.router.route(table), intake::table_hash(table)));
            true
        };
        let (changes, (routed, table)) =
            match (self.decoder.decode(record.value, record.origin.implied_table(), wanted), routed) {
                (Ok(Decoded::Changes(changes)), Some(routed)) => (changes, routed),
                (Err(refusal), _) => return outbox.dead_letter_for(record, rule, &refusal, scope),
                _ => return outbox.counts.one(Counter::Skipped, "no_change"),
            };
        let Self { joiner, resends, refused_rows, listeners, .. } = self;
        let listeners = routed.iter().map(|&index| listeners[index]);
        let named = listeners.clone().find(|one| one.name(joiner, refused_rows) == (rule, scope.join.as_deref()));
        let intake = Intake { joiner, resends, refused_rows, record, table, outbox };
        match named {
            Some(listener) => intake.take_again(&changes, listener, scope),
            // No rule has seen a record that could not be decoded.
            None if rule == Self::NAME => intake.take(&changes, listeners),
            None => {
                let refusal = Refusal::new(Reason::BadRule, "the rule is gone, or no longer reads this table");
                outbox.dead_letter_for(record, rule, &refusal, scope);
            }
        }
    }
}

impl Joiner {
    /// Drops what a refused change has left in the state, and says whether it may be given again.
    pub fn make_way(
        &mut self,
        listener: Listener,
        (change, index): (&Change, usize),
        record: &Record,
        time: i64,
    ) -> Result<bool, Refusal> {
        match (listener, listener.selection(self)) {
            (Listener::Lookup(table), _) => return self.lookups[table].make_way(change, time),
            (Listener::Side { rule, join }, Some(selection)) => {
                let read = |name: &str| selection.table.value(change, name);
                let Some(kept) = self.rules[rule].joins[join].keep(&selection.table.zone, read, &mut None)? else {
                    return Ok(true);
                };
                let is_copy = |row: &&Row| match &row.original {
                    Some(original) => original.record().origin == record.origin && row.change as usize == index,
                    None => row.cells.has_unknown(),
                };
                let side = &mut self.held[rule].sides[join];
                let copy = side.matching(&kept.key, time..=time).into_iter().find(is_copy).map(|row| row.number);
                copy.into_iter().for_each(|number| side.remove(number));
            }
            _ => {}
        }
        Ok(true)
    }
}
