//! Dead letters for rows that have waited in vain.

use std::rc::Rc;

use super::original::Original;
use super::rule::{Join, Rule};
use super::waiting::Row;
use crate::outbox::Outbox;
use crate::refusal::{Reason, Refusal};

pub struct Letters<'a> {
    pub outbox: &'a mut Outbox,
    /// The changes of one record share a letter, which holds them all.
    last: Option<(String, Reason, Rc<Original>)>,
}

impl<'a> Letters<'a> {
    pub fn new(outbox: &'a mut Outbox) -> Self {
        Self { outbox, last: None }
    }

    pub fn send(&mut self, topic: &str, row: &Row, refusal: &Refusal) {
        let Some(original) = &row.original else { return };
        let is_sent =
            |last: &(String, Reason, _)| last.0 == topic && last.1 == refusal.reason && Rc::ptr_eq(&last.2, original);
        if !self.last.as_ref().is_some_and(is_sent) {
            self.outbox.dead_letter(&original.record(), topic, refusal);
            self.last = Some((topic.into(), refusal.reason, original.clone()));
        }
    }

    /// Reports a joined row that no fact has taken, if one should have.
    pub fn unused(&mut self, rule: &Rule, join: &Join, row: &Row) {
        if !row.is_owed {
            return;
        }
        let message = format!("this row of the join {} met no driving change within its interval", join.name);
        let refusal = if row.came_late() { join.after_its_row() } else { Refusal::new(Reason::Unmatched, message) };
        self.send(&rule.topic, row, &refusal);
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
