//! Dead letters for rows that have waited in vain.

use std::rc::Rc;

use super::original::Original;
use super::rule::{Join, Rule, Side};
use super::waiting::Row;
use crate::dead_letter::Scope;
use crate::outbox::Outbox;
use crate::refusal::{Reason, Refusal};

pub struct Letters<'a> {
    pub outbox: &'a mut Outbox,
    /// The changes of one record share a letter, which is written once no more can come.
    open: Option<Letter>,
}

struct Letter {
    topic: String,
    refusal: Refusal,
    original: Rc<Original>,
    scope: Scope,
}

/// What a row was to its rule.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Driver,
    /// A driver of which some facts have gone out.
    SpentDriver,
    Side(&'a Join),
}

impl Drop for Letters<'_> {
    fn drop(&mut self) {
        self.write();
    }
}

impl<'a> Letters<'a> {
    pub fn new(outbox: &'a mut Outbox) -> Self {
        Self { outbox, open: None }
    }

    pub fn send(&mut self, topic: &str, role: Role, row: &Row, refusal: &Refusal) {
        let Some(original) = &row.original else { return };
        let (join, is_final) = match role {
            Role::Driver => (None, false),
            Role::SpentDriver => (None, true),
            // A joined fact cannot be made again without writing it again.
            Role::Side(join) => (Some(join.name.clone()), matches!(join.side, Side::Fact(_))),
        };
        let is_same = |open: &Letter| {
            Rc::ptr_eq(&open.original, original)
                && (&*open.topic, open.refusal.reason) == (topic, refusal.reason)
                && (&open.scope.join, open.scope.is_final) == (&join, is_final)
        };
        if !self.open.as_ref().is_some_and(is_same) {
            self.write();
        }
        let open = self.open.get_or_insert_with(|| {
            let timestamp = original.record().timestamp.filter(|timestamp| *timestamp == row.time);
            let scope = Scope { changes: Vec::new(), join, timestamp, is_final };
            Letter { topic: topic.into(), refusal: refusal.clone(), original: original.clone(), scope }
        });
        open.scope.changes.extend((original.changes > 1).then_some(row.change));
    }

    fn write(&mut self) {
        if let Some(Letter { topic, refusal, original, mut scope }) = self.open.take() {
            scope.changes.sort_unstable();
            scope.changes.dedup();
            self.outbox.dead_letter_for(&original.record(), &topic, &refusal, &scope);
        }
    }

    /// Reports a joined row that no fact has taken, if one should have.
    pub fn unused(&mut self, rule: &Rule, join: &Join, row: &Row) {
        if !row.is_owed {
            return;
        }
        let message = format!("this row of the join {} met no driving change within its interval", join.name);
        let refusal = if row.came_late() { join.after_its_row() } else { Refusal::new(Reason::Unmatched, message) };
        self.send(&rule.topic, Role::Side(join), row, &refusal);
    }
}

impl Join {
    pub fn unmatched(&self, is_late: bool) -> Refusal {
        let Self { name, before, after, .. } = self;
        let remark =
            if is_late { "; it came behind the watermark, so they may have expired (facts.disorder)" } else { "" };
        let message =
            format!("no row of the join {name} matches from {before} ms before to {after} ms after it{remark}");
        Refusal::new(Reason::Unmatched, message)
    }

    pub fn after_its_row(&self) -> Refusal {
        let message = format!("this row of the join {} came after any fact that it belongs to had gone out", self.name);
        Refusal::new(Reason::TooLate, message)
    }
}
