//! Keeps what waits for the watermark within bounds: in how far ahead it is, and in memory. What it turns away goes to
//! the late topic.

use foldhash::HashMap;

use super::event::Turn;
use super::{Seen, Settings};
use crate::watermark::{Watermark, voter};

/// More devices than it takes to move time. Once they have followed a log and time is still far short of it, it is wrong.
const JURY: u32 = 16;
/// When memory is short: how many more bytes a device may hold, and how many milliseconds ahead of the others.
const RATION: (usize, i64) = (64 << 10, 60_000);

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Believable,
    /// Far ahead of the others, which is either a wrong clock or the end of a long pause.
    InDoubt,
    FarAhead,
}

pub struct Guard {
    pub max_ahead: i64,
    limit: usize,
    /// One for each lane. Only a log's own lane can judge it, since the others may just be further back.
    trials: Vec<Trial>,
    /// The bytes that each clock has added since memory became short.
    added: HashMap<u32, usize>,
}

#[derive(Clone, Default)]
struct Trial {
    /// Logs in doubt that came before the present jury began, and those that have come since.
    on_trial: Vec<Turn>,
    accused: Vec<Turn>,
    /// A bit for each device that has followed those on trial.
    jury: u64,
}

impl Guard {
    pub fn new(settings: &Settings) -> Self {
        Self {
            max_ahead: settings.max_ahead.millis(),
            limit: (settings.memory_mib.get() as usize).saturating_mul(1 << 20),
            trials: vec![Trial::default()],
            added: HashMap::default(),
        }
    }

    pub fn open(&mut self, lanes: usize) {
        self.trials = vec![Trial::default(); lanes.max(1)];
    }

    /// A log whose lane is gone, or that has none, goes before the last.
    #[inline]
    fn trial(&mut self, lane: usize) -> &mut Trial {
        let last = self.trials.len() - 1;
        &mut self.trials[lane.min(last)]
    }

    #[inline]
    pub fn timing(&self, Seen { time, arrived, .. }: &Seen, watermark: &Watermark) -> Timing {
        match arrived.map(|arrived| time.saturating_sub(arrived)) {
            Some(lead) if lead > self.max_ahead => Timing::FarAhead,
            Some(lead) if lead >= -self.max_ahead && lead != 0 => Timing::Believable,
            // An old log, or one whose producer copied its time into Kafka's: only the other devices can tell.
            _ if self.is_past(*time, watermark.get()) && self.is_past(*time, watermark.vouched()) => Timing::InDoubt,
            _ => Timing::Believable,
        }
    }

    #[inline]
    fn is_past(&self, time: i64, present: i64) -> bool {
        time > present.saturating_add(self.max_ahead)
    }

    pub fn accuse(&mut self, turn: Turn, lane: usize, watermark: i64) {
        let accused = &mut self.trial(lane).accused;
        // With few devices no jury ever forms, and the watermark itself clears them.
        if accused.len() == accused.capacity() {
            accused.retain(|turn| turn.time > watermark);
            accused.reserve(accused.len());
        }
        accused.push(turn);
    }

    /// Notes a log that is not late. Returns the logs in doubt that have turned out to be far ahead.
    #[inline]
    pub fn hear(&mut self, &Seen { lane, clock, .. }: &Seen, watermark: &Watermark) -> Vec<Turn> {
        let trial = self.trial(lane);
        if trial.on_trial.is_empty() {
            trial.jury = 0;
            std::mem::swap(&mut trial.on_trial, &mut trial.accused);
        }
        trial.jury |= voter(clock);
        if trial.jury.count_ones() < JURY {
            return Vec::new();
        }
        let (mut wrong, present) = (std::mem::take(&mut trial.on_trial), watermark.vouched_in(lane));
        wrong.retain(|turn| self.is_past(turn.time, present));
        wrong
    }

    /// From half of the limit on, time no longer waits for a slow partition, and devices are rationed.
    #[inline]
    pub fn is_short(&self, held: usize) -> bool {
        held > self.limit / 2
    }

    /// Whether an event of `weight` may join those `held`. The other half of memory is kept for devices that behave.
    #[inline]
    pub fn has_room(&mut self, seen: &Seen, weight: usize, held: usize, watermark: &Watermark) -> bool {
        if !self.is_short(held) {
            if !self.added.is_empty() {
                self.added = HashMap::default();
            }
            return true;
        }
        let present = watermark.vouched();
        if held + weight > self.limit || present != i64::MIN && seen.time > present.saturating_add(RATION.1) {
            return false;
        }
        // Rations begin afresh before their record becomes a burden itself.
        if self.added.len() > self.limit / 1024 {
            self.added.clear();
        }
        let added = self.added.entry(seen.clock).or_default();
        *added = added.saturating_add(weight);
        *added <= RATION.0
    }
}
