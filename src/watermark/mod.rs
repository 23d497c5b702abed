//! How far a stream's own time has certainly come. It never goes back, also not across a restart, and neither a wrong
//! clock, a quiet lane nor a backlog makes the other records late.
//!
//! A lane's time is its highest while clocks are few, and what a share of them agree on when there is a crowd. The
//! watermark is the lowest time of the lanes that are not idle, and no later than all clocks together vouch for.

mod ballot;
mod stored;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use ballot::Ballot;
pub use ballot::voter;
pub use stored::TAG;
use stream::Stream;

use crate::pipeline::{Gauges, LaneStatus, Tick};

/// Up to this many clocks, any one of them moves time.
const FEW: u32 = 10;
const LANE_SEATS: usize = 32;
/// A crowd's votes are counted after this many, or at once for a time this many milliseconds past the last count.
const COUNT_EVERY: (u32, i64) = (32, 5_000);

/// In milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How far behind its lane's time a record may be and not be late.
    pub disorder: i64,
    /// How long a lane must be caught up and silent to be left out.
    pub idle_after: i64,
    /// Whether time follows the wall clock while every lane is idle.
    pub runs_on: bool,
}

/// What one record says about the time.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub lane: usize,
    /// A stable hash of whose clock it is. Records that share one clock, as a database's do, give any constant.
    pub clock: u32,
    pub time: i64,
    /// When it reached Kafka. A time well after that is not believed; `None` believes any.
    pub arrived: Option<i64>,
}

pub struct Watermark {
    policy: Policy,
    stream: Stream,
    is_unsaved: bool,
    lanes: Vec<Lane>,
    /// Restored lanes that `open` has not claimed.
    unclaimed: BTreeMap<String, Ballot>,
    /// A bit for each clock that has a record waiting for its turn.
    foreseen: u64,
    is_crowded: bool,
    uncounted: u32,
    last_tick: i64,
}

struct Lane {
    name: String,
    ballot: Ballot,
    /// The ballot's result, unless there has been a vote since.
    counted: Option<Option<i64>>,
    is_unsaved: bool,
    /// The first tick since its last record that found it caught up.
    quiet_since: Option<i64>,
    is_idle: bool,
    has_ended: bool,
}

impl Watermark {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            stream: Stream::new(),
            is_unsaved: false,
            lanes: Vec::new(),
            unclaimed: BTreeMap::new(),
            foreseen: 0,
            is_crowded: false,
            uncounted: 0,
            last_tick: 0,
        }
    }

    /// Names the lanes, after any `restore`. A new one holds time back until it has a record or is idle.
    pub fn open(&mut self, names: &[String]) {
        let lane = |name: &String| Lane {
            name: name.clone(),
            ballot: self.unclaimed.remove(name).unwrap_or_else(|| Ballot::new(LANE_SEATS)),
            counted: None,
            is_unsaved: false,
            quiet_since: None,
            is_idle: false,
            has_ended: false,
        };
        self.lanes = names.iter().map(lane).collect();
        self.is_crowded = self.stream.ballot.voters().count_ones() > FEW;
    }

    /// A record at or before this time is late. It is `i64::MIN` until the time is known, and `i64::MAX` after `finish`.
    #[inline]
    pub fn get(&self) -> i64 {
        self.stream.watermark
    }

    /// Where the watermark would be if no lane held it back.
    pub fn vouched(&self) -> i64 {
        self.result().map_or(i64::MIN, |time| self.behind(time)).max(self.get())
    }

    /// The same, or as far as this lane has come if that is further.
    pub fn vouched_in(&self, lane: usize) -> i64 {
        let own = self.lanes.get(lane).and_then(|lane| self.stream.read(&lane.ballot, self.is_crowded));
        own.map_or(i64::MIN, |time| self.behind(time)).max(self.vouched())
    }

    pub fn gauges(&self) -> Gauges {
        let counted = self.lanes.iter().enumerate().filter(|(_, lane)| !lane.is_idle && !lane.has_ended);
        let slowest = counted.min_by_key(|(_, lane)| self.stream.read(&lane.ballot, self.is_crowded));
        let watermark = Some(self.get()).filter(|time| *time != i64::MIN);
        Gauges { watermark, slowest_lane: slowest.map(|(lane, _)| lane), ..Gauges::default() }
    }

    /// Whether every lane has been caught up and silent for the idle time.
    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.is_idle)
    }

    /// Notes a clock whose record is yet to be observed, so that the first few of a crowd are not taken for all there are.
    #[inline]
    pub fn foresee(&mut self, clock: u32) {
        self.foreseen |= voter(clock);
    }

    /// Notes that a foreseen record will not be observed after all.
    #[inline]
    pub fn pass_over(&mut self, clock: u32) {
        self.foreseen &= !voter(clock);
    }

    #[inline]
    pub fn observe(&mut self, reading: Reading) {
        self.pass_over(reading.clock);
        let Some(time) = self.believed(reading) else { return };
        let lane = reading.lane;
        // The silence of the whole stream says nothing of one lane, and the others' records may be just behind this one.
        if self.lanes.get(lane).is_some_and(|lane| lane.is_idle) && self.is_idle() {
            self.lanes.iter_mut().for_each(Lane::wake);
        }
        let Some(lane) = self.lanes.get_mut(lane) else { return };
        lane.wake();
        lane.ballot.cast(reading, time);
        (lane.counted, lane.is_unsaved, self.is_unsaved) = (None, true, true);
        self.stream.ballot.cast(reading, time);
        self.uncounted += 1;
        let leap = time.saturating_sub(self.get()).saturating_sub(self.policy.disorder);
        if !self.is_crowded || self.uncounted >= COUNT_EVERY.0 || leap > COUNT_EVERY.1 {
            self.count();
        }
    }

    #[inline]
    fn believed(&mut self, reading: Reading) -> Option<i64> {
        if self.is_crowded {
            // Capped, not passed over: if the whole crowd is ahead, it is the collector's clock that is wrong.
            let is_ahead = |arrived: &i64| reading.time.saturating_sub(self.policy.disorder) > *arrived;
            return reading.arrived.filter(is_ahead).or(Some(reading.time));
        }
        let doubted = self.stream.doubted;
        let time = self.stream.judge(reading, self.policy.disorder);
        if doubted != self.stream.doubted {
            self.lanes.iter_mut().for_each(|lane| lane.counted = None);
        }
        self.is_unsaved = true;
        time
    }

    /// Finds the idle lanes, and says whether the watermark moved.
    pub fn tick(&mut self, Tick { now, lanes }: Tick) -> bool {
        let (before, was_idle) = (self.get(), self.is_idle());
        for (lane, status) in self.lanes.iter_mut().zip(lanes) {
            match status {
                LaneStatus::Behind => lane.wake(),
                LaneStatus::CaughtUp => {
                    lane.is_idle = now - *lane.quiet_since.get_or_insert(now) >= self.policy.idle_after
                }
                LaneStatus::Ended => lane.has_ended = true,
            }
        }
        if was_idle && !self.is_idle() {
            self.lanes.iter_mut().for_each(Lane::wake);
        }
        self.count();
        if self.policy.runs_on && was_idle && self.is_idle() {
            self.run_on(now - self.last_tick);
        }
        self.last_tick = now;
        self.get() > before
    }

    fn run_on(&mut self, elapsed: i64) {
        let lone = self.stream.doubted.map(|(_, time)| time);
        let from = Some(self.get()).filter(|time| *time != i64::MIN).or(lone.map(|time| self.behind(time)));
        from.into_iter().for_each(|from| self.advance_to(from.saturating_add(elapsed)));
    }

    /// The input has ended for good, so every time has passed.
    pub fn finish(&mut self) {
        self.advance_to(i64::MAX);
    }

    /// Moves the watermark on by decree, for a pipeline that cannot hold any more.
    pub fn advance_to(&mut self, time: i64) {
        if time > self.get() {
            (self.stream.watermark, self.is_unsaved) = (time, true);
        }
    }

    fn behind(&self, time: i64) -> i64 {
        time.saturating_sub(self.policy.disorder.saturating_add(1))
    }

    /// The time of all clocks together. A crowd has none until more than a few of it have been heard.
    fn result(&self) -> Option<i64> {
        let Stream { ballot, .. } = &self.stream;
        self.stream.read(ballot, self.is_crowded).filter(|_| !self.is_crowded || ballot.voters().count_ones() > FEW)
    }

    fn count(&mut self) {
        self.uncounted = 0;
        let is_crowded = (self.stream.ballot.voters() | self.foreseen).count_ones() > FEW;
        if is_crowded != std::mem::replace(&mut self.is_crowded, is_crowded) {
            self.lanes.iter_mut().for_each(|lane| lane.counted = None);
        }
        let Some(vouched) = self.result() else { return };
        let (mut slowest, mut fastest) = (None, None);
        for lane in &mut self.lanes {
            let time = *lane.counted.get_or_insert_with(|| self.stream.read(&lane.ballot, is_crowded));
            fastest = fastest.max(time);
            if !lane.is_idle && !lane.has_ended {
                slowest = Some(slowest.map_or(time, |slowest: Option<i64>| slowest.min(time)));
            }
        }
        // With every lane idle the fastest counts, as it would had it been the last to fall silent.
        if let Some(time) = slowest.unwrap_or(fastest) {
            self.advance_to(self.behind(time.min(vouched)));
            self.stream.doubted.take_if(|_| is_crowded);
        }
    }
}

impl Lane {
    #[inline]
    fn wake(&mut self) {
        (self.quiet_since, self.is_idle) = (None, false);
    }
}
