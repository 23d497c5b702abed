//! A paused rule keeps every change of its source, unjudged, and all that those may join. On resuming, the rule as it is
//! then makes their facts. Rules that join its facts wait with it.

use super::joiner::Joiner;
use super::release::Rereader;
use super::rule::Side;
use crate::outbox::Outbox;

impl Joiner {
    #[inline]
    pub fn is_frozen(&self, rule: usize) -> bool {
        let (paused, rule) = (&self.progress.paused, &self.rules[rule]);
        let joins_frozen =
            || rule.joins.iter().any(|join| matches!(join.side, Side::Fact(fact) if self.is_frozen(fact)));
        !paused.is_empty() && (paused.contains(&rule.topic) || joins_frozen())
    }

    pub fn pause(&mut self, rule: &str) {
        self.progress.paused.insert(rule.into());
    }

    pub fn resume(&mut self, rule: &str, rereader: &mut Rereader, outbox: &mut Outbox) {
        if self.progress.paused.remove(rule) {
            self.release_due(rereader, outbox);
        }
    }
}
