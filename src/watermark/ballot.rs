//! The times that recently heard clocks have reached. A clock has one vote however much it sends, and its hash picks
//! its seat, so a newcomer unseats an older vote and the size is fixed.

use serde::{Deserialize, Serialize};

use super::Reading;

pub const MAX_SEATS: usize = 64;
/// A vote lapses after this many milliseconds of traffic, so that a crowd which has left does not hold time back.
const RECENT: i64 = 120_000;
/// The most that one pause counts towards that: after an outage, the first clock to speak is not the only one.
const LONGEST_PAUSE: i64 = 20_000;
/// A clock that steps back by more than this was corrected. A smaller step is disorder.
const CORRECTION: i64 = 60_000;
/// A lane's first three clocks speak for it only once they have run this long: they may all be wrong.
const PROBATION: u64 = 5_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ballot {
    seats: Vec<Option<Vote>>,
    /// Milliseconds of traffic so far, by Kafka's timestamps.
    age: i64,
    /// The time of the first vote ever.
    began: Option<i64>,
    #[serde(skip)]
    last_arrival: Option<i64>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Vote {
    clock: u32,
    time: i64,
    /// The ballot's age when it was cast.
    cast: i64,
    /// How long its record took to reach Kafka.
    delay: Option<i64>,
}

impl Ballot {
    /// `seats` is a power of two.
    pub fn new(seats: usize) -> Self {
        Self { seats: vec![None; seats], age: 0, began: None, last_arrival: None }
    }

    pub fn is_sound(&self) -> bool {
        self.seats.len().is_power_of_two() && self.seats.len() <= MAX_SEATS
    }

    #[inline]
    pub fn cast(&mut self, Reading { clock, time: claimed, arrived, .. }: Reading, time: i64) {
        if arrived > self.last_arrival {
            let pause = arrived.zip(self.last_arrival).map_or(0, |(now, last)| now.saturating_sub(last));
            (self.age, self.last_arrival) = (self.age.saturating_add(pause.min(LONGEST_PAUSE)), arrived);
        }
        self.began.get_or_insert(time);
        let seat = clock as usize & (self.seats.len() - 1);
        let own = self.seats[seat].filter(|vote| vote.clock == clock && vote.time.saturating_sub(time) <= CORRECTION);
        let delay = arrived.map(|arrived| arrived.saturating_sub(claimed));
        self.seats[seat] =
            Some(Vote { clock, time: own.map_or(time, |vote| vote.time.max(time)), cast: self.age, delay });
    }

    fn recent(&self) -> impl Iterator<Item = &Vote> {
        self.seats.iter().flatten().filter(|vote| self.age.saturating_sub(vote.cast) <= RECENT)
    }

    /// A bit for each recent clock.
    pub fn voters(&self) -> u64 {
        self.recent().fold(0, |voters, vote| voters | voter(vote.clock))
    }

    /// The highest time of any clock but `doubted`.
    pub fn highest(&self, doubted: Option<u32>) -> Option<i64> {
        self.recent().filter(|vote| Some(vote.clock) != doubted).map(|vote| vote.time).max()
    }

    /// The shortest way to Kafka that any clock but those in `except` has had.
    pub fn least_delay(&self, except: [Option<u32>; 2]) -> Option<i64> {
        self.recent().filter(|vote| !except.contains(&Some(vote.clock))).filter_map(|vote| vote.delay).min()
    }

    /// The time that about a fifth of the clocks have reached, or most of them when they are only a handful.
    pub fn agreed(&self) -> Option<i64> {
        let (mut times, mut count) = ([0; MAX_SEATS], 0);
        for (time, vote) in times.iter_mut().zip(self.recent()) {
            (*time, count) = (vote.time, count + 1);
        }
        let quorum = (3 + count / 7).min(count / 2 + 1);
        let time = *times[..count].select_nth_unstable(count.checked_sub(quorum)?).1;
        (count > 3 || self.began.is_none_or(|began| time.abs_diff(began) > PROBATION)).then_some(time)
    }
}

/// A clock as a member of a set of 64 bits.
#[inline]
pub fn voter(clock: u32) -> u64 {
    1 << (clock as usize % MAX_SEATS)
}
