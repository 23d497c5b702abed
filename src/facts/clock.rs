//! How far the source's time has come, as the joins may believe it. It guards the watermark against what is peculiar
//! to a database's changes: they share one clock, and a producer that catches up sends hours in seconds.

use std::collections::VecDeque;

use super::settings::Settings;
use crate::pipeline::{LaneStatus, Tick};
use crate::record::Record;
use crate::watermark::{Policy, Reading, Watermark};

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;
/// A leap is believed once its lane has shown this many different times beyond it in a row.
const WITNESSES: u8 = 3;
/// For how many milliseconds a producer's writes to one partition may trail those to another.
const SKEW: i64 = 2_000;
/// A lane is brought along once it trails by this many milliseconds.
const STEP: i64 = 5_000;
/// State may grow by this much while time stands still, before reading pauses for quiet lanes to turn idle.
const PATIENCE_BYTES: usize = 8 << 20;
/// Idleness is found by ticks, which come this many milliseconds apart or a little more.
const TICKS: i64 = 3 * 2_000;

#[derive(Clone, Default)]
struct Lane {
    believed: Option<i64>,
    /// The times of the records that wait for their turn in the merge.
    coming: VecDeque<Option<i64>>,
    /// The latest time that was not believed, and how many in a row.
    doubted: (i64, u8),
    /// Since the last tick.
    is_heard: bool,
}

enum Stall {
    /// With how much state it began.
    Reading(usize),
    Paused {
        since: Option<i64>,
    },
    /// The pause did not help, so something else holds time back.
    Over,
}

pub struct Clock {
    pub watermark: Watermark,
    lanes: Vec<Lane>,
    has_quiet_lane: bool,
    /// Since the last tick.
    has_heard_snapshot: bool,
    last_tick: i64,
    /// Milliseconds in which there was traffic. A lane's silence says something only while others speak.
    traffic: i64,
    /// The first tick since the last record that found every lane caught up.
    silent_since: Option<i64>,
    /// Watermarks that a record on its way to a quiet lane may yet precede, each with the Kafka timestamp that gave it.
    recent: VecDeque<(i64, i64)>,
    /// The watermark at the last tick.
    ticked: i64,
    reached: i64,
    stall: Stall,
    idle: i64,
}

impl Clock {
    pub fn new(settings: &Settings) -> Self {
        let (disorder, idle) = (settings.disorder.millis(), settings.idle.millis());
        Self {
            watermark: Watermark::new(Policy { disorder, idle_after: idle, runs_on: false }),
            lanes: Vec::new(),
            has_quiet_lane: false,
            has_heard_snapshot: false,
            last_tick: 0,
            traffic: 0,
            silent_since: None,
            recent: VecDeque::new(),
            ticked: i64::MIN,
            reached: i64::MIN,
            stall: Stall::Reading(0),
            idle,
        }
    }

    pub fn open(&mut self, lanes: &[String], state_bytes: usize) {
        self.watermark.open(lanes);
        (self.lanes, self.stall) = (vec![Lane::default(); lanes.len()], Stall::Reading(state_bytes));
    }

    /// No change with this time or an earlier one is still expected.
    pub fn reached(&self) -> i64 {
        self.reached
    }

    /// Notes a record ahead of its turn.
    pub fn expect(&mut self, lane: usize, time: Option<i64>) {
        self.lanes.get_mut(lane).into_iter().for_each(|lane| lane.coming.push_back(time));
    }

    /// Its turn has come.
    pub fn take(&mut self, lane: usize) {
        self.lanes.get_mut(lane).and_then(|lane| lane.coming.pop_front());
    }

    /// A lane whose next record is later still has reached this time too. Otherwise a table that changes once a day
    /// would hold back a whole day of a backlog.
    fn bring_along(&mut self, time: i64) {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if lane.believed < Some(time - STEP) && lane.coming.front().is_some_and(|next| *next >= Some(time)) {
                lane.believed = Some(time);
                self.watermark.observe(Reading { lane: index, clock: 0, time, arrived: None });
            }
        }
    }

    /// Snapshot rows move no time, but while they come the source is not silent.
    pub fn hear_snapshot(&mut self) {
        self.has_heard_snapshot = true;
    }

    pub fn observe(&mut self, record: &Record, time: i64, state_bytes: usize) {
        let before = self.watermark.get();
        let Some(lane) = self.lanes.get_mut(record.lane) else { return };
        let is_repeated = std::mem::replace(&mut lane.is_heard, true) && lane.believed == Some(time);
        if !is_repeated && lane.believes(time, before, record.timestamp) {
            self.watermark.observe(Reading { lane: record.lane, clock: 0, time, arrived: None });
            self.bring_along(time);
        }
        let now = self.watermark.get();
        if now > before {
            self.stall = Stall::Reading(state_bytes);
            match record.timestamp.filter(|_| self.has_quiet_lane) {
                Some(arrived) => self.recent.push_back((arrived, now)),
                None => self.reached = now,
            }
        } else if matches!(self.stall, Stall::Reading(began) if state_bytes > began + PATIENCE_BYTES)
            && time.saturating_sub(now) > MINUTE
        {
            self.stall = Stall::Paused { since: None };
        }
        let settled = record.timestamp.map_or(i64::MAX, |arrived| arrived.saturating_sub(SKEW));
        while let Some((_, time)) = self.recent.pop_front_if(|(arrived, _)| *arrived <= settled) {
            self.reached = self.reached.max(time);
        }
    }

    /// Says whether the whole input has been caught up and silent for the idle time.
    pub fn tick(&mut self, tick: Tick, state_bytes: usize) -> bool {
        let is_caught_up = tick.lanes.iter().all(|status| *status == LaneStatus::CaughtUp);
        let is_heard = std::mem::take(&mut self.has_heard_snapshot) || self.lanes.iter().any(|lane| lane.is_heard);
        let elapsed = tick.now - std::mem::replace(&mut self.last_tick, tick.now);
        if is_heard || !is_caught_up || self.is_paused() {
            self.traffic += elapsed;
            self.silent_since = is_caught_up.then_some(tick.now);
        }
        let has_moved = self.watermark.tick(Tick { now: self.traffic, ..tick });
        let mut lanes = self.lanes.iter().zip(tick.lanes);
        self.has_quiet_lane = lanes.any(|(lane, status)| !lane.is_heard && *status == LaneStatus::CaughtUp);
        self.lanes.iter_mut().for_each(|lane| lane.is_heard = false);
        let (ticked, now) = (std::mem::replace(&mut self.ticked, self.watermark.get()), self.watermark.get());
        self.reached = self.reached.max(ticked);
        self.recent.retain(|(_, time)| *time > ticked);
        if has_moved {
            (self.reached, self.stall) = (now, Stall::Reading(state_bytes));
        } else if let Stall::Paused { since } = &mut self.stall
            && tick.now - *since.get_or_insert(tick.now) > self.idle + TICKS
        {
            self.stall = Stall::Over;
        }
        is_caught_up && tick.now - *self.silent_since.get_or_insert(tick.now) >= self.idle
    }

    /// A backlog beside an empty partition would otherwise pour into the state for as long as idleness takes to show.
    pub fn is_paused(&self) -> bool {
        matches!(self.stall, Stall::Paused { .. })
    }
}

impl Lane {
    /// One wrong time must not end every wait at once, and make all that follows late.
    fn believes(&mut self, time: i64, watermark: i64, arrived: Option<i64>) -> bool {
        let known = self.believed.max(Some(watermark).filter(|time| *time != i64::MIN));
        let is_ahead = arrived.is_some_and(|arrived| time.saturating_sub(arrived) > MINUTE);
        let is_leap = known.map_or(is_ahead, |known| time.saturating_sub(known) > if is_ahead { MINUTE } else { DAY });
        let (doubted, count) = self.doubted;
        self.doubted = if is_leap { (time, count + u8::from(time != doubted)) } else { (0, 0) };
        if is_leap && self.doubted.1 < WITNESSES {
            return false;
        }
        (self.believed, self.doubted) = (Some(time), (0, 0));
        true
    }
}
