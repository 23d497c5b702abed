//! Interleaves stories, such as a visit or an order, into one stream that is sorted by time and has an exact length.
//! A story is told whole when its turn comes, and its records wait here until they are due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Mocked;
use super::day::Day;

/// Records with the epoch millisecond at which each is due. Those that tie keep their order.
pub type Story = Vec<(i64, Mocked)>;

/// `tell(now, room, story)` adds at least one record, none of them due before the second in which `now` falls.
/// Those beyond `room` are dropped.
pub fn interleave(day: Day, count: u64, mut tell: impl FnMut(i64, u64, &mut Story)) -> impl Iterator<Item = Mocked> {
    // The order of telling is unique, so a comparison never reaches the texts.
    let mut waiting: BinaryHeap<Reverse<(i64, u64, String, String)>> = BinaryHeap::new();
    let mut story = Story::new();
    let (mut told, mut now) = (0, day.start);
    std::iter::from_fn(move || {
        while told < count && waiting.peek().is_none_or(|Reverse((due, ..))| *due > now) {
            tell(now, count - told, &mut story);
            for (order, (due, record)) in (told..count).zip(story.drain(..)) {
                waiting.push(Reverse((due, order, record.key, record.value)));
                told += 1;
            }
            now = day.moment(told as f64 / count as f64);
        }
        waiting.pop().map(|Reverse((_, _, key, value))| Mocked { key, value })
    })
}
