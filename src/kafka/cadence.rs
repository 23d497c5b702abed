//! When a task commits.

use std::time::{Duration, Instant};

/// An idle transactional id expires, and so do a group's offsets.
const HEARTBEAT: Duration = Duration::from_secs(60);
/// How far a backlog may put off a commit. It is well within the transaction's time-out.
const LONGEST_REST: Duration = Duration::from_secs(3);

pub struct Cadence {
    interval: Duration,
    work_due: Instant,
    backlog_due: Instant,
    heartbeat_due: Instant,
}

impl Cadence {
    /// The first work is due at once, as it is after any quiet spell: readers have waited through the start.
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self { interval, work_due: now, backlog_due: now, heartbeat_due: now + HEARTBEAT }
    }

    pub fn due(&self, has_work: bool, is_caught_up: bool) -> Instant {
        match (has_work, is_caught_up) {
            (true, true) => self.work_due,
            (true, false) => self.backlog_due,
            (false, _) => self.heartbeat_due,
        }
    }

    pub fn note_commit(&mut self, began: Instant, ended: Instant) {
        (self.work_due, self.heartbeat_due) = (began + self.interval, began + HEARTBEAT);
        // Commits that take as long as the interval would leave no time to work off a backlog.
        self.backlog_due = self.work_due.max(ended + (2 * (ended - began)).min(LONGEST_REST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In how many milliseconds from its start work, a backlog and a heartbeat are due after a commit.
    fn after(interval: u64, commit: Option<u64>) -> [u128; 3] {
        let began = Instant::now();
        let mut cadence = Cadence::new(Duration::from_millis(interval), began);
        commit.into_iter().for_each(|took| cadence.note_commit(began, began + Duration::from_millis(took)));
        [(true, true), (true, false), (false, true)]
            .map(|(work, caught_up)| (cadence.due(work, caught_up) - began).as_millis())
    }

    #[test]
    fn only_the_first_work_is_due_at_once() {
        assert_eq!(after(600_000, None), [0, 0, 60_000]);
        assert_eq!(after(600_000, Some(10)), [600_000, 600_000, 60_000]);
    }

    #[test]
    fn slow_commits_leave_time_for_a_backlog() {
        assert_eq!(after(100, Some(30)), [100, 100, 60_000]);
        assert_eq!(after(20, Some(30)), [20, 90, 60_000]);
        assert_eq!(after(500, Some(4000)), [500, 7000, 60_000]);
    }
}
