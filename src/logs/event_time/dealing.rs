//! Moves event time's state to the shards of another layout, so that the results add up as if nothing had happened.

use super::EventTime;
use super::event::{Event, Parts};
use super::visitors::visits;
use crate::logs::devices::Known;
use crate::shard::Shard;

impl EventTime {
    /// Every new shard starts from the slowest old one's time, so that nothing becomes late. `old` is in shard order.
    pub fn deal(old: Vec<Self>, new: &mut [&mut Self], layout: Shard) {
        let (slowest, was_parted) =
            (old.iter().map(|old| old.watermark.get()).min().unwrap_or(i64::MIN), old.len() > 1);
        for (index, Self { watermark, results, .. }) in old.into_iter().enumerate() {
            for new in new.iter_mut() {
                new.watermark.advance_to(slowest);
                new.results.coverage.absorb(&results.coverage, was_parted.then_some(watermark.get()));
            }
            new[index % layout.count].results.windows.absorb(results.windows);
            for (time, kind, event) in results.timeline.into_events() {
                // No doubt about its time goes with it: beside a slower shard's logs, any would look far ahead.
                let parts = Parts { log: &[], ..event.parts() };
                new[layout.owner(parts.device)].results.timeline.hold(time, kind, Event::new(parts));
            }
        }
    }

    /// Takes over a device's visits from `first_day` on.
    pub fn adopt(&mut self, device: &[u8], known: Known, first_day: i32) {
        visits(known).filter(|day| *day >= first_day).for_each(|day| _ = self.results.visitors.admit(day, device));
    }
}
