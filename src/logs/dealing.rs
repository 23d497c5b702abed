//! Moves the logs' state to the shards of another layout.

use super::Logs;
use super::event_time::EventTime;
use crate::shard::Shard;

impl Logs {
    /// `old` are restored and opened, and `new` are fresh; both are in shard order. All that `new` gain is unsaved.
    pub fn deal(mut old: Vec<Self>, new: &mut [Self]) {
        let (layout, count) = (new[0].shard, old.len());
        for (index, old) in old.iter_mut().enumerate() {
            let was = Shard { index, count, ..layout };
            let first_day = old.event_time.as_ref().and_then(EventTime::first_day);
            old.devices.borrow().erased.iter().for_each(|hash| new.iter_mut().for_each(|new| new.erase(*hash)));
            // Until its topic is compacted, a shard also restores the devices that it once had.
            for (_, device, known) in std::mem::take(&mut *old.devices.borrow_mut()).iter() {
                let Some(owner) = was.owns(device).then(|| &mut new[layout.owner(device)]) else { continue };
                owner.first_days.adopt(device, known);
                if let Some((event_time, first_day)) = owner.event_time.as_mut().zip(first_day) {
                    event_time.adopt(device, known, first_day);
                }
            }
            old.gap.take().into_iter().for_each(|time| new.iter_mut().for_each(|new| new.gap.extend_to(time)));
        }
        let mut timed: Vec<_> = new.iter_mut().filter_map(|new| new.event_time.as_mut()).collect();
        EventTime::deal(old.into_iter().filter_map(|old| old.event_time).collect(), &mut timed, layout);
    }
}
