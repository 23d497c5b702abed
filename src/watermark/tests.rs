//! The watermark by example, in seconds, with no disorder but the last millisecond.

use std::collections::BTreeMap;

use super::*;
use LaneStatus::{Behind, CaughtUp, Ended};

const POLICY: Policy = Policy { disorder: 0, idle_after: 10_000, runs_on: false };

fn opened(policy: Policy, lanes: &[&str]) -> Watermark {
    let mut watermark = Watermark::new(policy);
    watermark.open(&Vec::from_iter(lanes.iter().map(|name| name.to_string())));
    watermark
}

impl Watermark {
    fn second(&self) -> Option<i64> {
        (self.get() != i64::MIN).then(|| (self.get() + 1) / 1000)
    }

    fn hear(&mut self, lane: usize, clock: u32, second: i64) -> Option<i64> {
        self.observe(Reading { lane, clock, time: second * 1000, arrived: None });
        self.second()
    }

    fn at(&mut self, second: i64, lanes: &[LaneStatus]) -> Option<i64> {
        self.tick(Tick { now: second * 1000, lanes });
        self.second()
    }
}

#[test]
fn the_slowest_lane_sets_the_time_and_it_never_goes_back() {
    let mut watermark = opened(POLICY, &["a", "b"]);
    let heard = [(0, 10), (0, 50), (1, 20), (1, 5), (1, 90)].map(|(lane, second)| watermark.hear(lane, 0, second));
    assert_eq!(heard, [None, None, Some(20), Some(20), Some(50)]);
}

#[test]
fn a_lane_is_idle_only_once_it_has_been_caught_up_for_the_idle_time() {
    let mut watermark = opened(POLICY, &["a", "b"]);
    watermark.hear(0, 0, 10);
    watermark.hear(0, 0, 50);
    let ticks = [(0, Behind), (100, Behind), (101, CaughtUp), (105, Behind), (106, CaughtUp), (115, CaughtUp)];
    assert_eq!(ticks.map(|(second, status)| watermark.at(second, &[Behind, status])), [None; 6]);
    assert_eq!(watermark.at(116, &[Behind, CaughtUp]), Some(50));
    assert!(!watermark.is_idle());
    watermark.hear(1, 0, 60);
    assert_eq!(watermark.hear(0, 0, 99), Some(60));
}

#[test]
fn with_every_lane_idle_time_stands_still_unless_it_may_run_on() {
    for (runs_on, expected) in [(false, 50), (true, 80)] {
        let mut watermark = opened(Policy { runs_on, ..POLICY }, &["a", "b"]);
        watermark.hear(0, 0, 10);
        watermark.hear(1, 0, 50);
        let seconds = [0, 10, 40].map(|second| watermark.at(second, &[CaughtUp; 2]));
        assert_eq!(seconds, [Some(10), Some(50), Some(expected)]);
        assert!(watermark.is_idle());
    }
}

#[test]
fn after_a_silence_the_first_lane_to_speak_waits_for_the_others() {
    let mut watermark = opened(POLICY, &["a", "b"]);
    watermark.hear(0, 0, 10);
    watermark.hear(1, 0, 20);
    watermark.at(0, &[CaughtUp; 2]);
    watermark.at(10, &[CaughtUp; 2]);
    assert_eq!(watermark.hear(0, 0, 500), Some(20));
}

#[test]
fn a_file_that_has_ended_holds_nothing_back() {
    let mut watermark = opened(POLICY, &["a", "b"]);
    watermark.hear(0, 0, 10);
    watermark.hear(1, 0, 50);
    assert_eq!(watermark.at(0, &[Ended, Behind]), Some(50));
}

#[test]
fn the_very_first_clock_is_not_taken_at_its_word() {
    let mut watermark = opened(POLICY, &["a"]);
    let heard = [(1, 9999), (1, 9999), (2, 10), (3, 11), (1, 10_005)];
    assert_eq!(
        heard.map(|(clock, second)| watermark.hear(0, clock, second)),
        [None, None, Some(10), Some(11), Some(11)]
    );
}

#[test]
fn a_leap_of_months_needs_a_second_reading_to_bear_it_out() {
    let mut watermark = opened(POLICY, &["a"]);
    let heard = [(1, 10), (2, 20), (3, 9_000_000), (3, 9_000_000), (1, 30), (3, 9_000_005), (1, 9_000_006)];
    let seconds = heard.map(|(clock, second)| watermark.hear(0, clock, second).unwrap_or(0));
    assert_eq!(seconds, [0, 20, 20, 20, 30, 30, 9_000_006]);
}

#[test]
fn among_a_few_live_clocks_none_is_believed_to_reach_kafka_sooner_than_the_others() {
    let mut watermark = opened(POLICY, &["a"]);
    for (clock, second, arrived) in [(1, 10, 15), (2, 11, 16), (3, 16, 17), (4, 99, 17)] {
        watermark.observe(Reading { lane: 0, clock, time: second * 1000, arrived: Some(arrived * 1000) });
    }
    assert_eq!(watermark.second(), Some(12));
}

#[test]
fn one_of_a_crowd_cannot_move_time_however_much_it_sends() {
    let mut watermark = opened(POLICY, &["a"]);
    (0..100).for_each(|clock| watermark.foresee(clock));
    for clock in 0..100 {
        watermark.hear(0, clock, if clock == 2 { 9999 } else { 10 });
    }
    assert!((0..10_000).all(|step| watermark.hear(0, 7, 9999 + step) == Some(10)));
}

#[test]
fn a_crowd_that_has_left_does_not_hold_back_the_last_device() {
    let mut watermark = opened(POLICY, &["a"]);
    let live = |clock, second: i64| Reading { lane: 0, clock, time: second * 1000, arrived: Some(second * 1000 + 50) };
    (0..100).for_each(|clock| watermark.observe(live(clock, 10)));
    (2..20).for_each(|step| watermark.observe(live(7, step * 10)));
    assert_eq!(watermark.second(), Some(190));
}

#[test]
fn lanes_are_restored_by_name_and_a_new_one_is_waited_for() {
    let mut before = opened(POLICY, &["b", "gone"]);
    before.hear(1, 0, 10);
    before.hear(0, 0, 50);
    let mut state = BTreeMap::new();
    before.save(&mut |key, value| drop(state.insert(key.to_vec(), value.unwrap().to_vec())));
    let mut after = Watermark::new(POLICY);
    state.iter().for_each(|(key, value)| after.restore(&key[1..], Some(value)).unwrap());
    after.open(&["a".into(), "b".into()]);
    assert_eq!([after.at(0, &[Behind; 2]), after.hear(0, 0, 70)], [Some(10), Some(50)]);
    let mut deleted = Vec::new();
    after.save(&mut |key, value| deleted.extend(value.is_none().then(|| key.to_vec())));
    assert_eq!(deleted, [b"wgone"]);
}
