//! Says what each route makes of one log.

use super::{Logs, Settings};
use crate::explanation::{Outcome, Verdict};
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;
use crate::refusal::Reason;

impl Logs {
    /// The outputs keep the log's own new-user flag, since no device is known here.
    pub fn explain(&self, settings: &Settings, log: &[u8], outbox: &mut Outbox) -> Vec<Verdict> {
        let mut verdicts = match self.validate(log) {
            Ok(Some(_)) => Vec::new(),
            Ok(None) => return vec![Verdict::new(Self::NAME, Outcome::Skips, "the record is blank")],
            Err(refusal) if refusal.reason == Reason::NoContent => vec![Verdict::refusal(Self::NAME, &refusal)],
            Err(refusal) => return vec![Verdict::refusal(Self::NAME, &refusal)],
        };
        let text = crate::json::utf8(log).unwrap_or_default();
        let Ok(spans) = self.layout.scan(text) else { return verdicts };
        for ((name, configured), route) in settings.routes.iter().zip(&self.routes) {
            if let Some(why) = route.why_not(text.as_bytes(), &spans, &self.layout) {
                verdicts.push(Verdict::new(name, Outcome::Skips, why));
                continue;
            }
            outbox.clear();
            let written =
                outbox.all_or_nothing(|draft| route.write(text.as_bytes(), &spans, &Default::default(), draft));
            verdicts.push(match (written, outbox.outputs().next()) {
                // A log's outputs go whole or not at all.
                (Err(refusal), _) => return vec![Verdict::refusal(name, &refusal)],
                (Ok(()), Some(first)) => {
                    Verdict::new(name, Outcome::Writes, format!("to {}", outbox.topics()[first.topic].name))
                        .with_outputs(outbox.outputs().map(|output| output.value))
                }
                (Ok(()), None) => match configured.each.as_ref().filter(|_| configured.enabled) {
                    Some(array) => Verdict::new(name, Outcome::Skips, format!("{} has no elements", array.0)),
                    None => Verdict::new(name, Outcome::Skips, "the route is turned off"),
                },
            });
        }
        verdicts
    }
}
