//! Moves the logs' state to the shards of another layout.

use super::Logs;
use super::event_time::EventTime;

impl Logs {
    /// `old` are restored and opened, and `new` are fresh; both are in shard order. All that `new` gain is unsaved.
    pub fn deal(mut old: Vec<Self>, new: &mut [Self]) {
        let layout = new[0].shard;
        for old in &mut old {
            let first_day = old.event_time.as_ref().and_then(EventTime::first_day);
            old.devices.borrow().erased.iter().for_each(|hash| new.iter_mut().for_each(|new| new.erase(*hash)));
            // Where a device was is not asked, since the partitioner may have changed. One that a shard has handed on
            // before has no first day there, and its visits are still true.
            for (_, device, known) in std::mem::take(&mut *old.devices.borrow_mut()).iter() {
                let owner = &mut new[layout.owner(device)];
                if known.first_day.is_some() {
                    owner.first_days.adopt(device, known);
                }
                if let Some((event_time, first_day)) = owner.event_time.as_mut().zip(first_day) {
                    event_time.adopt(device, known, first_day);
                }
            }
            old.gap.take().into_iter().for_each(|time| new.iter_mut().for_each(|new| new.gap.extend_to(time)));
        }
        let mut timed: Vec<_> = new.iter_mut().filter_map(|new| new.event_time.as_mut()).collect();
        EventTime::deal(old.into_iter().filter_map(|old| old.event_time).collect(), &mut timed, layout);
    }

    /// Frees the devices that have expired or been handed on, which a restore brings back until the topic is compacted.
    pub(super) fn free_devices(&mut self) {
        let first_day = self.event_time.as_ref().and_then(EventTime::first_day).unwrap_or(i32::MAX);
        self.devices.borrow_mut().retain(|device, known| {
            known.first_day.is_some() || known.last_visit >= Some(first_day) && self.shard.owns(device)
        });
    }

    /// Whether the state was dealt out by another partitioner, so that other shards would take its devices for new.
    pub(super) fn has_foreign_devices(&self) -> bool {
        self.shard.count > 1
            && self
                .devices
                .borrow()
                .iter()
                .any(|(_, device, known)| known.first_day.is_some() && !self.shard.owns(device))
    }
}
