//! The events that wait: pages for the watermark, and after that entries for their device's next page. Taking them in
//! order of time is what makes the results the same however the logs arrived.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::event::{Event, Kind, Parts, Turn};
use super::journal::Journal;
use crate::pipeline::Put;

#[derive(Default)]
pub struct Timeline {
    waiting: BTreeMap<Turn, Event>,
    /// Entries that the watermark has passed and that may yet bounce.
    undecided: BTreeMap<Turn, Event>,
    /// Each device's undecided entries. Several share one time.
    by_device: HashMap<Box<[u8]>, Vec<Turn>>,
    weight: usize,
    arrivals: u64,
    /// What came since the last save. Most of a backlog has left again by the next.
    unsaved: Vec<Turn>,
    pub journal: Journal,
}

impl Timeline {
    /// Roughly the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    #[inline]
    pub fn hold(&mut self, time: i64, kind: Kind, event: Event) -> Turn {
        let turn = Turn::new(time, kind, self.arrivals);
        self.arrivals += 1;
        self.weight += event.weight();
        self.waiting.insert(turn, event);
        if self.unsaved.len() > 4 * (self.waiting.len() + self.undecided.len()) + 1024 {
            self.drop_departed();
        }
        self.unsaved.push(turn);
        turn
    }

    fn drop_departed(&mut self) {
        let Self { waiting, undecided, unsaved, .. } = self;
        let has = |events: &BTreeMap<Turn, Event>, first: Option<Turn>, turn: &Turn| {
            first.is_some_and(|first| first <= *turn) && events.contains_key(turn)
        };
        let firsts = (waiting.keys().next().copied(), undecided.keys().next().copied());
        unsaved.retain(|turn| has(waiting, firsts.0, turn) || has(undecided, firsts.1, turn));
    }

    #[inline]
    pub fn first_waiting(&self) -> Option<i64> {
        self.waiting.first_key_value().map(|(turn, _)| turn.time)
    }

    pub fn last_waiting(&self) -> Option<i64> {
        self.waiting.last_key_value().map(|(turn, _)| turn.time)
    }

    #[inline]
    pub fn first_undecided(&self) -> Option<i64> {
        self.undecided.first_key_value().map(|(turn, _)| turn.time)
    }

    /// The caller passes it on to `leave_undecided` or `let_go`, as for all that is taken out.
    #[inline]
    pub fn next_waiting(&mut self) -> Option<(Turn, Event)> {
        self.waiting.pop_first()
    }

    pub fn withdraw(&mut self, turn: Turn) -> Option<Event> {
        self.waiting.remove(&turn)
    }

    pub fn leave_undecided(&mut self, turn: Turn, entry: Event) {
        self.by_device.entry(entry.parts().device.into()).or_default().push(turn);
        self.undecided.insert(turn, entry);
    }

    /// Takes out a device's undecided entries, if they are from before `time`.
    #[inline]
    pub fn decide(&mut self, device: &[u8], time: i64) -> Vec<(Turn, Event)> {
        if self.by_device.get(device).is_none_or(|turns| turns[0].time >= time) {
            return Vec::new();
        }
        let turns = self.by_device.remove(device).unwrap_or_default();
        turns.iter().filter_map(|turn| self.undecided.remove_entry(turn)).collect()
    }

    /// Takes out the oldest undecided entry, and any that tie with it on its device.
    pub fn decide_oldest(&mut self) -> Vec<(Turn, Event)> {
        let Some((turn, entry)) = self.undecided.pop_first() else { return Vec::new() };
        let mut entries = self.decide(entry.parts().device, i64::MAX);
        entries.insert(0, (turn, entry));
        entries
    }

    #[inline]
    pub fn let_go(&mut self, event: Event) {
        self.weight -= event.weight();
        self.journal.forget(&event);
    }

    pub fn save(&mut self, put: &mut Put) {
        self.drop_departed();
        // Events of like times leave together, so their batch is soon deleted.
        self.unsaved.sort_unstable();
        let mut bytes = Vec::new();
        for turn in self.unsaved.drain(..) {
            if let Some(event) = self.waiting.get_mut(&turn).or_else(|| self.undecided.get_mut(&turn)) {
                self.journal.append(turn, event, &mut bytes, put);
            }
        }
        self.journal.save(bytes, put);
    }

    /// Every event, with the kind that it must have to wait for a watermark that may be further back.
    pub fn into_events(self) -> impl Iterator<Item = (i64, Kind, Event)> {
        let undecided = self.undecided.into_iter().map(|(turn, event)| (turn.time, Kind::Summed, event));
        undecided.chain(self.waiting.into_iter().map(|(turn, event)| (turn.time, turn.kind(), event)))
    }

    /// Sorts the restored events by the watermark that was saved with them. Returns those in doubt, and their lanes.
    pub fn open(&mut self, watermark: i64) -> Vec<(Turn, usize)> {
        let (mut events, mut doubted) = (self.journal.open(), Vec::new());
        events.sort_unstable_by_key(|(turn, _)| *turn);
        for (turn, event) in events {
            self.arrivals = self.arrivals.max(turn.arrival() + 1);
            self.weight += event.weight();
            if turn.time <= watermark {
                self.leave_undecided(turn, event);
                continue;
            }
            let Parts { log, lane, .. } = event.parts();
            doubted.extend((!log.is_empty()).then_some((turn, lane)));
            self.waiting.insert(turn, event);
        }
        doubted
    }
}
