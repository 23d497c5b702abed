//! Routes changes of business tables to fact topics. A change that one rule cannot use is that rule's dead letter,
//! and the other rules still see it.

mod rule;
mod settings;
#[cfg(test)]
mod tests;

use rule::Rule;
pub use settings::Settings;

use crate::changes::{Change, Decoded, Decoder};
use crate::config::{self, Fault};
use crate::counts::Counter;
use crate::merge::Stamp;
use crate::outbox::Outbox;
use crate::pipeline::{Pipeline, Put, UnreadableState};
use crate::record::Record;
use crate::sources::Router;

pub struct Facts {
    /// Each writes the output of the same index.
    rules: Vec<Rule>,
    router: Router,
    decoder: Decoder,
}

impl Facts {
    pub fn new(settings: &config::Settings) -> Result<Self, Fault> {
        let enabled = || settings.facts.rules.iter().filter(|(_, rule)| rule.enabled);
        let rules = enabled().map(|(topic, rule)| {
            Rule::new(topic, rule, &settings.time_zone).map_err(|fault| fault.under(&format!("rules.{topic}")))
        });
        let router = Router::new(enabled().map(|(_, rule)| rule.source.clone()));
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, router, decoder: Decoder::default() })
    }

    /// Says whether the rule wanted any of the changes. They share one dead letter, which holds them all.
    fn apply(&self, index: usize, changes: &[Change], record: &Record, outbox: &mut Outbox) -> bool {
        let (rule, mut is_wanted, mut refused) = (&self.rules[index], false, None);
        for change in changes {
            let written = outbox.all_or_nothing(|draft| {
                if !rule.wants(change)? {
                    return Ok(());
                }
                is_wanted = true;
                let (key, source) =
                    (draft.hold(rule.key(change)?.as_bytes()), draft.hold(record.origin.to_string().as_bytes()));
                draft.write(index, &key, &source, |out| rule.write(change, change.time.or(record.timestamp), out))
            });
            refused = refused.or(written.err());
        }
        refused.iter().for_each(|refusal| outbox.dead_letter(record, &rule.topic, refusal));
        is_wanted || refused.is_some()
    }
}

impl Pipeline for Facts {
    const NAME: &str = "facts";
    type Parsed = ();

    fn outputs(&self) -> Vec<&str> {
        self.rules.iter().map(|rule| &*rule.topic).collect()
    }

    fn parse(&mut self, record: &Record) -> (Stamp, ()) {
        (Stamp::of_arrival(record.timestamp), ())
    }

    fn process(&mut self, record: &Record, (): (), outbox: &mut Outbox) {
        outbox.counts.one(Counter::Read, "");
        let mut rules = None;
        let wanted = |table: &_| !rules.insert(self.router.route(table)).is_empty();
        match self.decoder.decode(record.value, record.origin.implied_table(), wanted) {
            Ok(Decoded::Changes(changes)) => {
                let wanting = rules
                    .iter()
                    .flat_map(|rules| rules.iter())
                    .filter(|&&rule| self.apply(rule, &changes, record, outbox));
                if wanting.count() == 0 {
                    outbox.counts.one(Counter::Skipped, "filtered");
                }
            }
            Ok(Decoded::OtherTable { .. }) => outbox.counts.one(Counter::Skipped, "other_table"),
            Ok(Decoded::Skipped(what)) => outbox.counts.one(Counter::Skipped, what),
            Err(refusal) => outbox.dead_letter(record, Self::NAME, &refusal),
        }
    }

    fn save(&mut self, _: &mut Put) {}

    fn restore(&mut self, _: &[u8], _: Option<&[u8]>) -> Result<(), UnreadableState> {
        Err(UnreadableState)
    }
}
