//! Carries out an operator's orders on the logs.

use super::Logs;
use crate::order::{Action, Order};
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;

impl Logs {
    pub(super) fn carry_out(&mut self, order: &Order, outbox: &mut Outbox) {
        match &order.action {
            Action::Resend(resend) => {
                let record = resend.record(order.body);
                let (_, parsed) = self.parse(&record);
                self.process(&record, parsed, outbox);
            }
        }
    }
}
