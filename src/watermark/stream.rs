//! All lanes' clocks together. A crowd outvotes a wrong clock. While clocks are few any one of them moves time, so
//! each reading is first judged by what little else is known.

use serde::{Deserialize, Serialize};

use super::Reading;
use super::ballot::{Ballot, MAX_SEATS};

/// A lone clock that jumps by more milliseconds than this is not believed at once.
const LEAP: i64 = 31 * 86_400_000;
/// Records that reach Kafka within this many milliseconds are live, and their delay is the collector's.
const LIVE: i64 = 10_000;

#[derive(Deserialize, Serialize)]
pub struct Stream {
    pub watermark: i64,
    pub ballot: Ballot,
    /// The first clock ever heard and its first time, until something bears it out.
    pub doubted: Option<(u32, i64)>,
    /// A clock that has just leapt and where to, until the next reading.
    leapt: Option<(u32, i64)>,
}

impl Stream {
    pub fn new() -> Self {
        Self { watermark: i64::MIN, ballot: Ballot::new(MAX_SEATS), doubted: None, leapt: None }
    }

    pub fn doubted_clock(&self) -> Option<u32> {
        self.doubted.map(|(clock, _)| clock)
    }

    /// The time of a lane's ballot, or of its own.
    pub fn read(&self, ballot: &Ballot, is_crowded: bool) -> Option<i64> {
        if is_crowded { ballot.agreed() } else { ballot.highest(self.doubted_clock()) }
    }

    /// The time that one of a few clocks may vote for, if any.
    pub fn judge(&mut self, Reading { clock, time, arrived, .. }: Reading, disorder: i64) -> Option<i64> {
        if arrived.is_some_and(|arrived| time.saturating_sub(disorder) > arrived) {
            return None;
        }
        let leapt = self.leapt.take();
        if self.ballot.highest(None).is_some_and(|highest| time.saturating_sub(highest) > LEAP) {
            let (first, since) = leapt.unwrap_or((clock, time));
            if clock == first && time.saturating_sub(since) <= disorder {
                self.leapt = Some((first, since));
                return None;
            }
        }
        // A clock that runs ahead looks like a faster way to Kafka than anyone else has.
        let delay = self.ballot.least_delay([Some(clock), self.doubted_clock()]).filter(|delay| *delay <= LIVE);
        let time = arrived.zip(delay).map_or(time, |(arrived, delay)| time.min(arrived.saturating_sub(delay)));
        self.weigh_doubt(clock, time, disorder);
        Some(time)
    }

    /// The very first clock has nothing to be judged by. It counts once another reaches it, or it runs on unopposed.
    fn weigh_doubt(&mut self, clock: u32, time: i64, disorder: i64) {
        let voters = self.ballot.voters().count_ones();
        if voters == 0 {
            self.doubted = Some((clock, time));
        } else {
            self.doubted.take_if(|&mut (first, since)| match time.saturating_sub(since) {
                lead if clock == first => lead > disorder && voters <= 2,
                lead => lead >= 0,
            });
        }
    }
}
