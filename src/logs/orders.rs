//! Carries out an operator's orders on the logs.

use super::Logs;
use crate::order::{Action, Order, Resend};
use crate::outbox::{Held, Outbox};
use crate::pipeline::Pipeline;
use crate::record::Record;
use crate::refusal::{Reason, Refusal};

impl Logs {
    pub(super) fn carry_out(&mut self, order: &Order, outbox: &mut Outbox) {
        match &order.action {
            Action::Resend(resend) if resend.source.partition < 0 => self.write_again(resend, order.body, outbox),
            Action::Resend(resend) => {
                let record = resend.record(order.body);
                // Every shard reads the inbox. A log that is still bad has no device, and is the first shard's.
                let is_own = match self.validate(order.body) {
                    Ok(Some(log)) => self.shard.owns(log.device.id(order.body)),
                    _ => self.shard.index == 0,
                };
                if is_own {
                    let (_, parsed) = self.parse(&record);
                    self.process(&record, parsed, outbox);
                }
            }
            Action::FirstDays => {
                let days = serde_json::Deserializer::from_slice(order.body).into_iter::<(String, i32)>();
                let own = days.map_while(Result::ok).filter(|(device, _)| self.shard.owns(device.as_bytes()));
                own.for_each(|(device, day)| self.first_days.import(device.as_bytes(), day));
            }
            // Every shard keeps the hash, which does not say whose the device is.
            Action::EraseDevice { hash } => self.erase(*hash),
            Action::Fill { .. } | Action::EraseKey { .. } | Action::Pause { .. } => {}
        }
    }

    /// The letter holds a result of event time that its topic would not take, and not a log that was read.
    fn write_again(&mut self, resend: &Resend, output: &[u8], outbox: &mut Outbox) {
        let record: Record = resend.record(output);
        let text = crate::json::utf8(output).unwrap_or_default();
        let spans = self.layout.scan(text).ok();
        let device = spans.and_then(|spans| spans.range(self.device)).map(|range| crate::json::text(&text[range]));
        let topic = outbox.topics().iter().position(|topic| topic.name == resend.source.topic);
        let written = outbox.all_or_nothing(|draft| {
            let topic = topic.ok_or_else(|| Refusal::new(Reason::BadRule, "its topic is no longer written"))?;
            let key = draft.hold(device.unwrap_or_default().as_bytes());
            draft.write(topic, &key, &Held::default(), |out| {
                out.extend_from_slice(output);
                Ok(())
            })
        });
        written.err().iter().for_each(|refusal| outbox.dead_letter(&record, Self::NAME, refusal));
    }
}
