//! Reads several backlogs as one, in order of time, so that catching up gives what running live would have.
//! Each lane keeps its own order, and a record with a wild time holds up nothing.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// How many following records judge a leap in time.
const LOOKAHEAD: usize = 48;
/// A step forward of more milliseconds than this is either a gap in the traffic or a wrong clock.
const LEAP: i64 = 2_000;

#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    time: i64,
    /// Tells clocks apart: a device cannot vouch for itself.
    clock: u64,
    /// Whether the time is later than the moment the record reached Kafka.
    is_ahead: bool,
}

impl Stamp {
    /// For a record with no time, which goes as soon as it is first in its lane.
    pub const NONE: Self = Self { time: i64::MIN, clock: 0, is_ahead: false };

    pub fn new(time: i64, clock: u64, arrived: Option<i64>) -> Self {
        Self { time, clock, is_ahead: arrived.is_some_and(|arrived| time.saturating_sub(LEAP) > arrived) }
    }

    /// Orders records as they reached Kafka.
    pub fn of_arrival(timestamp: Option<i64>) -> Self {
        timestamp.map_or(Self::NONE, |time| Self::new(time, time as u64, None))
    }
}

pub struct Merge<T> {
    lanes: Vec<Lane<T>>,
    /// When the first record of each judged lane is due, and the lane.
    due: BinaryHeap<Reverse<(i64, usize)>>,
    unjudged: Vec<usize>,
}

struct Lane<T> {
    waiting: VecDeque<(Stamp, T)>,
    is_behind: bool,
    /// The time of the last record that went in its turn.
    reached: i64,
    /// Whether it is among the due or the unjudged. One that is empty and not behind need not be.
    is_listed: bool,
}

impl<T> Merge<T> {
    pub fn new(lanes: usize) -> Self {
        let lane = |_| Lane { waiting: VecDeque::new(), is_behind: true, reached: i64::MIN, is_listed: true };
        Self { lanes: (0..lanes).map(lane).collect(), due: BinaryHeap::new(), unjudged: (0..lanes).collect() }
    }

    pub fn push(&mut self, lane: usize, stamp: Stamp, item: T) {
        self.lanes[lane].waiting.push_back((stamp, item));
        self.list(lane);
    }

    fn list(&mut self, lane: usize) {
        if !std::mem::replace(&mut self.lanes[lane].is_listed, true) {
            self.unjudged.push(lane);
        }
    }

    /// Says whether a lane's source holds more than has been pushed. Others wait for a lane that is behind.
    pub fn set_behind(&mut self, lane: usize, is_behind: bool) {
        self.lanes[lane].is_behind = is_behind;
        if is_behind {
            self.list(lane);
        }
    }

    pub fn wants_more(&self, lane: usize) -> bool {
        self.lanes[lane].waiting.len() <= LOOKAHEAD
    }

    pub fn is_empty(&self, lane: usize) -> bool {
        self.lanes[lane].waiting.is_empty()
    }

    /// The earliest record and its lane, or `None` when a lane must be fed first or all are empty.
    pub fn pop(&mut self) -> Option<(usize, T)> {
        while let Some(&index) = self.unjudged.last() {
            let lane = &mut self.lanes[index];
            lane.is_listed = !lane.waiting.is_empty() || lane.is_behind;
            if lane.is_listed {
                self.due.push(Reverse((lane.judge_first()?, index)));
            }
            self.unjudged.pop();
        }
        let Reverse((due, index)) = self.due.pop()?;
        self.unjudged.push(index);
        let lane = &mut self.lanes[index];
        if due != i64::MIN {
            lane.reached = due;
        }
        lane.waiting.pop_front().map(|(_, item)| (index, item))
    }
}

impl<T> Lane<T> {
    fn judge_first(&self) -> Option<i64> {
        let (first, _) = self.waiting.front()?;
        if first.time <= self.reached.saturating_add(LEAP) {
            return Some(first.time);
        }
        if self.is_behind && self.waiting.len() <= LOOKAHEAD {
            return None;
        }
        let others = self
            .waiting
            .iter()
            .map(|(stamp, _)| stamp)
            .filter(|next| next.clock != first.clock && next.time != i64::MIN);
        let (judges, earlier) = others
            .take(LOOKAHEAD)
            .fold((0, 0), |(judges, earlier), next| (judges + 1, earlier + usize::from(next.time < first.time - LEAP)));
        let is_wild = if judges == 0 { first.is_ahead } else { 2 * earlier > judges };
        Some(if is_wild { i64::MIN } else { first.time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(lanes: &[&[i64]]) -> Vec<i64> {
        let mut merge = Merge::new(lanes.len());
        for (lane, seconds) in lanes.iter().enumerate() {
            seconds.iter().for_each(|&second| merge.push(lane, Stamp::new(second * 1000, second as u64, None), second));
            merge.set_behind(lane, false);
        }
        std::iter::from_fn(|| merge.pop()).map(|(_, second)| second).collect()
    }

    #[test]
    fn lanes_interleave_by_time() {
        assert_eq!(merged(&[&[10, 40, 500], &[20, 30, 600], &[]]), [10, 20, 30, 40, 500, 600]);
    }

    #[test]
    fn wild_times_hold_up_nothing() {
        assert_eq!(merged(&[&[9999, 10, 9998, 30, 50], &[20, 40, 60]]), [9999, 10, 9998, 20, 30, 40, 50, 60]);
        assert_eq!(merged(&[&[10, 30, 1, 50, 70], &[20, 40, 60]]), [10, 20, 30, 1, 40, 50, 60, 70]);
    }

    #[test]
    fn a_device_cannot_vouch_for_its_own_clock() {
        let flood: Vec<i64> = [9999; 100].into_iter().chain([10, 30]).collect();
        assert_eq!(merged(&[&flood, &[20, 40]])[100..], [10, 20, 30, 40]);
    }

    #[test]
    fn a_lane_that_is_behind_is_waited_for() {
        let mut merge = Merge::new(2);
        merge.push(0, Stamp::NONE, "first");
        assert_eq!(merge.pop(), None);
        merge.set_behind(1, false);
        assert_eq!(merge.pop(), Some((0, "first")));
    }
}
